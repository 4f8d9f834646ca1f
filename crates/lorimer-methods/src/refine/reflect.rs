//! Draws a lesson from a finished task, if the evidence holds one.

use lorimer_core::text::{clip, count, one_line};
use lorimer_engine::EngineError;
use minijinja::context;
use serde_json::{Value, json};

use super::evidence::{Evidence, Tried};
use super::run::tagged;
use super::task_context::TaskContext;
use super::{Attempt, Choice, Component, Decider, EditRow, Experience, Part, Reflection, Settings, decider};

const FIELD_CHARS: usize = 4000;
const MAX_ROWS: usize = 50;
const FIELDS: [&str; 4] = ["cue", "lesson", "evidence", "confidence"];
const CONFOUNDED: &str = "confounded";

impl Settings {
    pub(super) async fn reflect(
        &self,
        task_context: &TaskContext<'_>,
        references: &[Attempt],
        pool: &[Tried],
        choice: &Choice,
    ) -> Result<Reflection, EngineError> {
        let adopted = pool.iter().find(|it| Some(&it.stage.label) == choice.chosen.as_ref());
        if decider(task_context) == Decider::Code {
            return by_code(task_context, references, adopted);
        }
        let adoption = json!({
            "adopted": choice.chosen,
            "harness": adopted.map_or("base/".to_owned(), |it| format!("pool/{}/harness/", it.stage.label)),
            "shown_to_the_selector_as_A_B_and_so_on": choice.offered,
            "selectors_reason": choice.why,
        });
        let brief =
            self.brief(task_context, include_str!("reflector.md"), context! { adopted => choice.chosen })?;
        let evidence = Evidence { references, pool, library: false, round: self.k };
        let files = vec![("adoption.json".to_owned(), format!("{adoption:#}\n"))];
        let opinion =
            task_context.consult("reflector", Part::Reflector, &brief, Some(&evidence), files).await?;
        let edits = tagged(&opinion.reply, "edits").map(rows).unwrap_or_default();
        let confounded =
            !edits.is_empty() && edits.iter().all(|row| row.verdict.eq_ignore_ascii_case(CONFOUNDED));
        let experience = tagged(&opinion.reply, "experience").map(experience);
        let experience = experience.filter(|it| it.is_whole() && !confounded && opinion.failure.is_none());
        Ok(Reflection { edits, experience, by: Decider::Model })
    }
}

/// With no model: a row for each changed file, and a lesson only if the edit changed what happened.
fn by_code(
    task_context: &TaskContext<'_>,
    references: &[Attempt],
    adopted: Option<&Tried>,
) -> Result<Reflection, EngineError> {
    let mut reflection = Reflection { edits: Vec::new(), experience: None, by: Decider::Code };
    let Some(Tried { stage, attempt: Some(attempt) }) = adopted else { return Ok(reflection) };
    let (base, harness) = (task_context.harness(task_context.base())?, task_context.harness(stage.harness)?);
    let paths = base.changed_paths(&harness);
    let same = references.iter().filter(|it| it.deliverable == attempt.deliverable).count();
    let smoother = references.iter().all(|it| attempt.trouble() < it.trouble());
    let observed = format!(
        "{} ended `{}` after {}, of which {} failed. Of {}, {same} gave the same deliverable.",
        attempt.label,
        attempt.exit.name(),
        count(attempt.signs.tool_calls, "tool call"),
        attempt.signs.tool_failures,
        count(references.len(), "base execution"),
    );
    let verdict = match (smoother, same) {
        (true, _) => "helped",
        (_, 0) => "changed the deliverable",
        _ => "no observed effect",
    };
    let row = |path: &&str| EditRow {
        component: Component::of(path).map_or("program", |(component, _)| component.name()).to_owned(),
        candidates: vec![stage.label.clone()],
        change: (*path).to_owned(),
        observed: observed.clone(),
        verdict: verdict.to_owned(),
    };
    reflection.edits = paths.iter().take(MAX_ROWS).map(row).collect();
    reflection.experience = (!paths.is_empty() && (smoother || same == 0)).then(|| Experience {
        cue: format!("A task like: {}", one_line(&task_context.task().input, 200)),
        lesson: clip(format!("{}\n\n{}", stage.notes, base.diff(&harness)).trim(), FIELD_CHARS).into_owned(),
        evidence: observed,
        confidence: "low: drawn by code, which cannot tell a better deliverable from a different one"
            .to_owned(),
    });
    Ok(reflection)
}

/// The JSON in `text`, whatever fence is around it.
fn json_in(text: &str, open: char, close: char) -> Option<Value> {
    serde_json::from_str(text.get(text.find(open)?..=text.rfind(close)?)?).ok()
}

fn field(value: &Value) -> String {
    let text =
        if value.is_null() { String::new() } else { value.as_str().map_or(value.to_string(), str::to_owned) };
    clip(text.trim(), FIELD_CHARS).into_owned()
}

fn rows(text: &str) -> Vec<EditRow> {
    let row = |row: &Value| EditRow {
        component: field(&row["component"]),
        candidates: match &row["candidates"] {
            Value::Array(labels) => labels.iter().take(MAX_ROWS).map(field).collect(),
            other => vec![field(other)],
        },
        change: field(&row["change"]),
        observed: field(&row["observed"]),
        verdict: field(&row["verdict"]),
    };
    let rows = json_in(text, '[', ']').unwrap_or_default();
    rows.as_array().into_iter().flatten().take(MAX_ROWS).map(row).collect()
}

/// Reads the fields as `name: text` lines, which is what is asked for, or else as tags or JSON.
fn experience(text: &str) -> Experience {
    let (mut lined, mut open) = (FIELDS.map(|_| String::new()), None);
    for line in text.lines() {
        let named = line.split_once(':').and_then(|(name, rest)| {
            let name = name.trim_matches(|c: char| " *-".contains(c));
            Some((
                FIELDS.iter().position(|field| field.eq_ignore_ascii_case(name))?,
                rest.trim_start_matches('*'),
            ))
        });
        open = named.map(|(place, _)| place).or(open);
        open.into_iter()
            .for_each(|place| lined[place] += &format!("{}\n", named.map_or(line, |(_, rest)| rest)));
    }
    let object = json_in(text, '{', '}').unwrap_or_default();
    let [cue, lesson, evidence, confidence] = std::array::from_fn(|place| {
        let name = FIELDS[place];
        let text = Some(lined[place].as_str()).filter(|text| !text.is_empty()).or_else(|| tagged(text, name));
        text.map_or_else(|| field(&object[name]), |text| field(&text.into()))
    });
    Experience { cue, lesson, evidence, confidence }
}
