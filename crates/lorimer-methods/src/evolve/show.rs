//! A round and an edit, as `show` prints them.

use std::fmt::Write;

use lorimer_core::figures::percent;
use lorimer_core::text::{count, one_line};
use lorimer_engine::EngineError;
use lorimer_engine::archive::{Archive, Run};
use lorimer_viewer::document::terminal::table;

use super::{Check, Edit, Fate, GateResult, Link, ROUNDS, Round, RoundSummary, TaskDigest, Theme, Variant};

const DIGESTS_SHOWN: usize = 20;
const TASKS_NAMED: usize = 8;

/// What a person needs in order to approve the edit that is held.
pub fn held(archive: &Archive, run: &Run) -> Result<String, EngineError> {
    let (rounds, candidates) = (ROUNDS.all(archive, run.id)?, archive.candidates(run.id)?);
    let Some(held) = rounds.iter().flat_map(|round| &round.edits).find(|edit| edit.fate == Fate::Held) else {
        return Ok(String::new());
    };
    let candidate = &candidates[held.candidate.unwrap_or_default()];
    let [parent, own] = [&candidates[candidate.parent.unwrap_or_default()], candidate]
        .map(|it| it.harness.unwrap_or_default());
    Ok(format!("\n{}\n{}", edit(held), archive.harness(parent)?.diff(&archive.harness(own)?)))
}

pub(super) fn round(it: &Round) -> String {
    let mut text = format!("Round {}: {}\n", it.number, RoundSummary::of(it).outcome);
    if let Some(figures) = it.figures {
        let _ = writeln!(
            text,
            "It leaves candidate {} in service, at {}.",
            it.roster.harness,
            percent(figures.score)
        );
    }
    if it.roster.variants.len() > 1 {
        let row = |variant: &Variant| {
            let note = if variant.id == it.variant { "worked on" } else { "" };
            [
                variant.id.to_string(),
                variant.candidate.to_string(),
                one_line(&it.roster.labels(variant).join("; "), 70),
                note.into(),
            ]
        };
        text += &table(["variant", "candidate", "takes", ""], it.roster.variants.iter().map(row));
    }
    if !it.regressions.is_empty() {
        let _ = writeln!(text, "Regressions: {}", names(it.regressions.iter()));
    }
    if !it.digests.is_empty() {
        let row = |digest: &TaskDigest| {
            let first = digest.diagnosis.findings.first().map_or("", |finding| &finding.observation);
            let class = serde_json::json!(digest.class).as_str().unwrap_or_default().replace('_', " ");
            [digest.task.clone(), class, one_line(&digest.diagnosis.category, 36), one_line(first, 60)]
        };
        let _ = writeln!(text, "\nDigests of {} in need of work", count(it.digests.len(), "task"));
        text += &table(
            ["task", "attempts", "category", "first finding"],
            it.digests.iter().take(DIGESTS_SHOWN).map(row),
        );
    }
    if let Some(landscape) = &it.landscape {
        let row = |it: &Theme| [it.tasks.len().to_string(), one_line(&it.theme, 110)];
        text += &format!("\n{}", table(["tasks", "theme"], landscape.top_themes.iter().map(row)));
    }
    for each in &it.edits {
        text += &format!("\n{}", edit(each));
        for opinion in
            it.reviews.iter().flat_map(|review| &review.verdicts).filter(|it| it.candidate_id == each.id())
        {
            let stance = serde_json::json!(opinion.verdict).as_str().unwrap_or_default().replace('_', " ");
            let _ = writeln!(text, "  Critic: {stance}. {}", one_line(&opinion.reason, 400));
        }
    }
    text += "\n";
    if let Some(concern) = it.reviews.last().and_then(|review| review.strategy_concern.as_ref()) {
        let _ = writeln!(text, "The Critic's concern: {}", one_line(concern, 600));
    }
    for fault in &it.faults {
        let _ = writeln!(
            text,
            "The {}'s work could not be used: {}",
            fault.role.name(),
            one_line(&fault.problem, 300)
        );
    }
    for alarm in &it.alarms {
        let _ = writeln!(text, "A sign of {}: {}.", alarm.pathology.name(), one_line(&alarm.detail, 400));
    }
    if it.turns > 0 {
        let _ = writeln!(
            text,
            "--iteration {} prints what the editor read and did, and --json has the whole record.",
            it.iteration
        );
    }
    text
}

/// An edit's manifest, its way through the gates, and how its predictions fared.
pub fn edit(it: &Edit) -> String {
    let (manifest, impact) = (&it.manifest, &it.manifest.predicted_impact);
    let number = it.candidate.map(|number| format!(", candidate {number}")).unwrap_or_default();
    let mut text = format!("{}{number}: {}\n", it.id(), it.fate.name());
    let buckets: Vec<&str> = manifest.bucket.iter().map(|bucket| bucket.name()).collect();
    let evidence =
        manifest.evidence.iter().map(|it| format!("{} {:?}", it.anchor, one_line(&it.snippet, 60)));
    let attribution = it.attribution.as_ref().map(|it| {
        let [direct, orphan, joint] = [Link::Direct, Link::Orphan, Link::Joint].map(|link| it.count(link));
        format!(
            "{} of the predicted tasks improved; {direct} direct, {orphan} orphan, {joint} joint",
            percent(it.hit_rate)
        )
    });
    let failed_a_gate = it.gates.iter().any(|check| check.result == GateResult::Failed);
    let facts = [
        ("Name", manifest.name.clone()),
        ("Buckets", buckets.join(", ")),
        ("Root cause", manifest.root_cause.clone()),
        ("Fix", manifest.fix.clone()),
        ("Safety", manifest.safety.clone()),
        ("Evidence", evidence.collect::<Vec<_>>().join("; ")),
        (if manifest.derived { "Predicted by code" } else { "Predicted" }, names(impact.predicted())),
        ("At risk", names(impact.tasks_at_risk.iter())),
        ("On new trials", attribution.unwrap_or_default()),
        ("Why", it.reason.clone().filter(|_| !failed_a_gate).unwrap_or_default()),
    ];
    for (name, value) in facts.iter().filter(|(_, value)| !value.is_empty()) {
        let _ = writeln!(text, "  {name}: {}", one_line(value, 600));
    }
    let row = |check: &Check| {
        let result = match check.result {
            GateResult::Passed => "passed",
            GateResult::Failed => "FAILED",
            GateResult::NotApplicable => "does not apply",
        };
        [check.gate.name().to_owned(), result.to_owned(), one_line(&check.reason, 600)]
    };
    if !it.gates.is_empty() {
        text += &table(["gate", "result", ""], it.gates.iter().map(row));
    }
    text
}

fn names<'a>(tasks: impl Iterator<Item = &'a String>) -> String {
    let tasks: Vec<&str> = tasks.map(String::as_str).collect();
    let more = tasks.len().saturating_sub(TASKS_NAMED);
    let named = tasks[..tasks.len() - more].join(", ");
    if more > 0 { format!("{named} and {more} more") } else { named }
}
