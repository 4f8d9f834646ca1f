//! `show` for a refine run: the run, one task, or one step of a task.

use std::fmt::Write;

use lorimer_core::InputError;
use lorimer_core::figures::price;
use lorimer_core::text::{clip, fence, one_line};
use lorimer_engine::archive::{Archive, Run};
use lorimer_engine::{EngineError, transcript};
use lorimer_viewer::document::terminal::table;
use lorimer_viewer::pages::{Asked, Shown};
use serde_json::json;

use super::{REFINE, Refinement, handover, store};

const INPUT_SHOWN: usize = 2000;

/// One step or one task. What follows the run's name is a step's label, or the start of a task's id.
pub(super) fn part(
    archive: &Archive,
    run: &Run,
    &Asked { word, task, .. }: &Asked,
) -> Result<Option<Shown>, EngineError> {
    let records = store::all(archive, run.id, "")?;
    let is_label =
        |word: &&str| task.is_some() || records.iter().any(|record| labels(record).any(|it| it == *word));
    match (word.filter(is_label), task.or(word)) {
        (Some(label), _) => show_step(archive, run, &arms_of(run, &records, task)?, label).map(Some),
        (None, Some(start)) => show_task(archive, run, &arms_of(run, &records, Some(start))?).map(Some),
        (None, None) => Ok(None),
    }
}

/// Lists the steps of a run that has one task, or no report.
pub(super) fn add_steps(archive: &Archive, run: &Run, shown: &mut Shown) -> Result<(), EngineError> {
    let records = store::all(archive, run.id, "")?;
    let refined: Vec<_> = records.iter().filter(|it| it.arm == REFINE).collect();
    for record in refined.iter().filter(|_| run.report.is_none() || refined.len() == 1) {
        let _ = write!(
            shown.text,
            "\nTask {}: {}\n{}",
            record.task.short(),
            record.ending.status.name(),
            steps(record)
        );
    }
    shown.object["refinements"] = json!(records);
    Ok(())
}

/// Every arm's work on the task whose id starts so, or on the run's only task. The refinement comes first.
pub fn arms_of<'a>(
    run: &Run,
    records: &'a [Refinement],
    start: Option<&str>,
) -> Result<Vec<&'a Refinement>, InputError> {
    let arms: Vec<_> =
        records.iter().filter(|it| it.task.to_string().starts_with(start.unwrap_or_default())).collect();
    if arms.iter().filter(|it| it.arm == REFINE).count() == 1 {
        return Ok(arms);
    }
    let problem = match start {
        Some(start) => format!("`{start}` is not the start of exactly one task of {}", run.name()),
        None => format!("{} does not have exactly one task", run.name()),
    };
    Err(InputError::new(problem, format!("Name one by its id. `lorimer show {}` lists them.", run.name())))
}

fn labels(record: &Refinement) -> impl Iterator<Item = &String> {
    let stages = record.stages.iter().map(|it| &it.label);
    record
        .executions
        .iter()
        .map(|it| &it.label)
        .chain(stages)
        .chain(record.opinions.iter().map(|it| &it.label))
}

fn steps(record: &Refinement) -> String {
    let executions = record.executions.iter().map(|it| {
        let made = if it.files.is_empty() { it.output.clone() } else { it.files.join(", ") };
        (&it.label, it.part, it.exit.name(), it.cost, it.cause.clone().unwrap_or(made))
    });
    let stages = record.stages.iter().map(|it| {
        let ended = if it.fell_back {
            "fell back"
        } else if it.kept_base {
            "kept base"
        } else {
            "edited"
        };
        (
            &it.label,
            it.part,
            ended,
            it.cost,
            if it.fell_back { it.problems.join("; ") } else { it.notes.clone() },
        )
    });
    let opinions = record.opinions.iter().map(|it| {
        (&it.label, it.part, if it.failure.is_some() { "failed" } else { "done" }, it.cost, it.reply.clone())
    });
    let mut steps: Vec<_> = executions.chain(stages).chain(opinions).collect();
    steps.sort_by_key(|step| step.1);
    let rows = steps.into_iter().map(|(label, part, ended, cost, said)| {
        [
            label.clone(),
            part.name().into(),
            ended.into(),
            cost.tokens().to_string(),
            price(cost.spend.usd, &cost.spend),
            one_line(&said, 60),
        ]
    });
    table(["step", "role", "ended", "tokens", "cost", ""], rows)
}

fn show_task(archive: &Archive, run: &Run, arms: &[&Refinement]) -> Result<Shown, EngineError> {
    let record = arms[0];
    let adopted = record.chosen().map(|chosen| archive.harness(chosen.harness)).transpose()?;
    let diff = archive.harness(record.base)?.diff(&adopted.map_or_else(|| archive.harness(record.base), Ok)?);
    let mut text = format!(
        "Task {}: {}\n\n{}\n",
        record.task.short(),
        record.ending.status.name(),
        fence(&clip(&record.input, INPUT_SHOWN))
    );
    for arm in arms {
        let _ = write!(text, "\n{}\n{}", arm.arm, steps(arm));
        if let Some(choice) = &arm.ending.selection {
            let _ =
                writeln!(text, "Chosen: {}. {}", choice.chosen.as_deref().unwrap_or("nothing"), choice.why);
        }
    }
    if let Some(experience) = record.ending.reflection.as_ref().and_then(|it| it.experience.as_ref()) {
        let _ = writeln!(text, "\nLesson: {}", experience.lesson);
    }
    let _ = writeln!(
        text,
        "\n{diff}`lorimer show {} STEP --task {}` prints one step in full.",
        run.name(),
        record.task.short()
    );
    let mut object = json!(record);
    (object["run"], object["diff"], object["baselines"]) = (json!(run.name()), json!(diff), json!(arms[1..]));
    Ok(Shown { object, text })
}

fn show_step(archive: &Archive, run: &Run, arms: &[&Refinement], label: &str) -> Result<Shown, EngineError> {
    let Some(record) = arms.iter().find(|record| labels(record).any(|it| it == label)) else {
        let all: Vec<&str> = labels(arms[0]).map(String::as_str).collect();
        return Err(InputError::new(
            format!("that task has no step `{label}`"),
            format!("It has: {}.", all.join(", ")),
        )
        .into());
    };
    let (mut object, mut text) =
        (json!({"run": run.name(), "task": record.task, "label": label}), String::new());
    if let Some(stage) = record.stages.iter().find(|it| it.label == label) {
        let (harness, trace) = (archive.harness(stage.harness)?, archive.step(stage.key)?.trace);
        let (diff, path) = (archive.harness(stage.parent)?.diff(&harness), archive.harness_folder(&harness)?);
        let _ = write!(
            text,
            "# {label}: editing\n{}\n## Notes\n{}\n\n## Changes\n{}\n\n",
            transcript::events(&trace),
            fence(&stage.notes),
            fence(&diff)
        );
        object["stage"] = json!({"record": stage, "diff": diff, "path": path, "transcript": trace});
    }
    if let Some(opinion) = record.opinions.iter().find(|it| it.label == label) {
        let trace = archive.step(opinion.key)?.trace;
        let _ = writeln!(text, "# {label}\n{}", transcript::events(&trace));
        object["opinion"] = json!({"record": opinion, "transcript": trace});
    }
    if let Some(attempt) = record.execution(label) {
        let (execution, folder) =
            (archive.step(attempt.key)?, archive.run_folder(run.id).join("shown").join(attempt.key.short()));
        handover::write_deliverable(archive, attempt, &folder)?;
        let (steps, made) = (
            super::transcript::trajectory(&execution),
            super::evidence::deliverable(archive, attempt, false)?,
        );
        let _ =
            writeln!(text, "# {label}: execution\n\n{steps}\n{made}\nIts files are in {}", folder.display());
        object["execution"] = json!({"record": attempt, "deliverable": folder, "detail": execution});
    }
    Ok(Shown { object, text })
}
