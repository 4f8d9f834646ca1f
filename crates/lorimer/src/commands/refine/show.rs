//! `show` for a refine run: the run, one task, or one step of a task.

use std::fmt::Write;

use lorimer_core::InputError;
use lorimer_core::text::{clip, fence, one_line};
use lorimer_engine::EngineError;
use lorimer_engine::archive::{Archive, Run};
use lorimer_engine::unscored::{self, REFINE, Refinement, handover};
use lorimer_engine::view::transcript;
use serde::Deserialize;
use serde_json::json;

use super::render;
use crate::context::{Context, Status};
use crate::render::{bill, table};

const INPUT_SHOWN: usize = 2000;

/// `word` is a step's label, or the start of a task's id.
pub fn show(
    context: &Context,
    archive: &Archive,
    run: &Run,
    word: Option<&str>,
    task: Option<&str>,
) -> Result<Status, EngineError> {
    let records = archive.refinements(run.id)?;
    let is_label =
        |word: &&str| task.is_some() || records.iter().any(|record| labels(record).any(|it| it == *word));
    match (word.filter(is_label), task.or(word)) {
        (Some(label), _) => show_step(context, archive, run, &arms_of(run, &records, task)?, label)?,
        (None, Some(start)) => show_task(context, archive, run, &arms_of(run, &records, Some(start))?)?,
        (None, None) => show_run(context, archive, run, &records)?,
    }
    Ok(Status::Finished)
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

fn show_run(
    context: &Context,
    archive: &Archive,
    run: &Run,
    records: &[Refinement],
) -> Result<(), EngineError> {
    let mut object = run.report.clone().unwrap_or_else(|| json!({"run": run.name(), "finished": false}));
    let spent = archive.bill(run.id)?;
    (object["spend"], object["refinements"]) = (json!(spent), json!(records));
    let mut text = format!("{}, started {} UTC\n\n", run.name(), run.started);
    if object["finished"] != true {
        let _ = writeln!(
            text,
            "Not finished: {}.\n",
            object["stopped"].as_str().unwrap_or("it is running, or was killed")
        );
    }
    let (report, refined) = (Deserialize::deserialize(&object), records.iter().filter(|it| it.arm == REFINE));
    if report.is_err() || refined.clone().count() == 1 {
        for record in refined {
            let _ = writeln!(
                text,
                "Task {}: {}\n{}",
                record.task.short(),
                record.ending.status.name(),
                steps(record)
            );
        }
    }
    text += &report.map_or_else(|_| bill(&spent), |report| render::report(&report));
    context.show(&object, || text);
    Ok(())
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
            render::price(&cost),
            one_line(&said, 60),
        ]
    });
    table(["step", "role", "ended", "tokens", "cost", ""], rows)
}

fn show_task(
    context: &Context,
    archive: &Archive,
    run: &Run,
    arms: &[&Refinement],
) -> Result<(), EngineError> {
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
    context.show(&object, || text);
    Ok(())
}

fn show_step(
    context: &Context,
    archive: &Archive,
    run: &Run,
    arms: &[&Refinement],
    label: &str,
) -> Result<(), EngineError> {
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
        let (steps, made) = (unscored::trajectory(&execution), archive.deliverable(attempt, false)?);
        let _ =
            writeln!(text, "# {label}: execution\n\n{steps}\n{made}\nIts files are in {}", folder.display());
        object["execution"] = json!({"record": attempt, "deliverable": folder, "detail": execution});
    }
    context.show(&object, || text);
    Ok(())
}
