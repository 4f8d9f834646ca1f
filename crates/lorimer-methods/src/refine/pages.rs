//! The pages of `refine`: each task's probes, deliverables and selection, and the library.

use lorimer_core::Digest;
use lorimer_core::config::Config;
use lorimer_core::harness::Files;
use lorimer_core::task::Split;
use lorimer_core::text::{clip, count, one_line};
use lorimer_engine::EngineError;
use lorimer_engine::archive::{Archive, Run, RunId};
use lorimer_engine::failures::Cause;
use lorimer_viewer::document::{Document, Tone};
use lorimer_viewer::pages::{
    Asked, CsvRow, LINE, Pages, Promotion, Query, Shown, ShownPart, Subject, TEXT_SHOWN, Trace, no_such,
    starting,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::library::{self, ENTRIES, Entry};
use super::{Attempt, Refinement, deliverables, failures, promote, show, store};

pub(super) struct RefinePages;

impl Pages for RefinePages {
    fn script(&self) -> &'static str {
        include_str!("pages.js")
    }

    fn tabs(&self, subject: &Subject) -> Vec<&'static str> {
        if is_shown(subject) { vec!["refinements", "library"] } else { Vec::new() }
    }

    fn page(&self, subject: &Subject, path: &[&str], query: &Query) -> Result<Option<Value>, EngineError> {
        Ok(Some(match *path {
            ["refinements"] => refinements_page(subject, query)?,
            ["refinements", task] => refinement_page(subject, task)?,
            ["library"] => library_page(subject, query)?,
            _ => return Ok(None),
        }))
    }

    fn trace(&self, subject: &Subject, name: &str) -> Result<Option<Trace>, EngineError> {
        let ["step", task, key] = name.split('-').collect::<Vec<_>>()[..] else { return Ok(None) };
        task.parse().ok().zip(starting(key)).map_or(Ok(None), |(task, key)| step_trace(subject, task, key))
    }

    fn add_to_document(
        &self,
        archive: &Archive,
        run: &Run,
        document: &mut Document,
    ) -> Result<(), EngineError> {
        if run.report.is_none() && !document.is_sealed {
            failures::describe_so_far(archive, run.id, document)?;
        }
        let tasks = run.report.iter().filter_map(|report| report["tasks"].as_array()).flatten();
        let mut deleted = 0_usize;
        for entry in tasks.filter_map(|task| task["entry"].as_str()) {
            deleted += usize::from(!library::holds(archive, run.id, entry)?);
        }
        if deleted > 0 {
            let lessons = count(deleted, "lesson");
            document.note(Tone::Plain, format!("Since deleted from the library: {lessons} of this run."));
        }
        Ok(())
    }

    fn has_unscored_test(&self, run: &Run) -> bool {
        split_of(run) == Some(Split::Test)
    }

    /// An execution has its arm and label where a rollout has its candidate.
    fn csv_rows(&self, subject: &Subject, write: &mut dyn FnMut(CsvRow)) -> Result<(), EngineError> {
        let (archive, split) = (subject.archive, split_of(&subject.run));
        for it in store::all(archive, subject.run.id, "")?.iter().filter(|_| is_shown(subject)) {
            for attempt in &it.executions {
                let (execution, grade) = (archive.step(attempt.key)?, archive.step_grade(attempt.key)?);
                let chosen = if it.chosen() == Some(attempt) { " (chosen)" } else { "" };
                write(CsvRow {
                    candidate: &format!("{} {}{chosen}", it.arm, attempt.label),
                    harness: attempt.harness.short(),
                    task: it.task.short(),
                    split,
                    trial: None,
                    score: grade.as_ref().map(|grade| grade.score),
                    exit: Some(attempt.exit),
                    usd: attempt.cost.spend.usd,
                    context_chars: execution.context_chars,
                    texts: [
                        &it.input,
                        "",
                        &execution.output,
                        grade.as_ref().map_or("", |grade| &grade.feedback),
                    ],
                    cause: grade.clone().and_then(|grade| Cause::of_execution(&execution, grade)),
                    rollout: None,
                });
            }
        }
        Ok(())
    }

    fn show(&self, archive: &Archive, run: &Run, asked: &Asked) -> Result<Option<Shown>, EngineError> {
        show::part(archive, run, asked)
    }

    fn add_to_shown(
        &self,
        archive: &Archive,
        run: &Run,
        _: ShownPart,
        shown: &mut Shown,
    ) -> Result<(), EngineError> {
        show::add_steps(archive, run, shown)
    }

    fn change(
        &self,
        archive: &Archive,
        run: &Run,
        task: Option<&str>,
        config: &Config,
    ) -> Result<Option<Promotion>, EngineError> {
        promote::promotion(archive, run, task, config).map(Some)
    }
}

/// The split that the run worked on, unless it was given a task of its own.
fn split_of(run: &Run) -> Option<Split> {
    Split::deserialize(&run.settings["plan"]["tasks"]["split"]["split"]).ok()
}

fn is_shown(subject: &Subject) -> bool {
    subject.shows_test || split_of(&subject.run) != Some(Split::Test)
}

pub(super) fn step_name(task: Digest, key: Digest) -> String {
    format!("step-{task}-{}", key.short())
}

fn refinements_page(subject: &Subject, query: &Query) -> Result<Value, EngineError> {
    let (skip, size) = query.span();
    let (total, refinements) = match query.filter.cause {
        Some(cause) => {
            let failed = failures::with_cause(subject.archive, subject.run.id, cause)?;
            (failed.len(), failed.into_iter().skip(skip).take(size).collect())
        }
        None => (
            store::REFINEMENTS.count(subject.archive, subject.run.id)?,
            store::REFINEMENTS.page(subject.archive, subject.run.id, skip, size)?,
        ),
    };
    let reported = subject.report()["tasks"].as_array().map_or(&[][..], Vec::as_slice);
    let row = |it: &Refinement| {
        let id = it.task.to_string();
        let scores = reported.iter().find(|task| task["task"] == id.as_str());
        Ok(json!({
            "task": id,
            "input": one_line(&it.input, LINE),
            "leads_to": format!("refinements/{id}"),
            "domain": it.domain,
            "status": it.ending.status,
            "executions": it.executions.len(),
            "chosen": it.chosen().map(|chosen| &chosen.label),
            "lesson": lesson_fate(subject, it)?,
            "scores": scores.map(|it| [&it["base_score"], &it["score"]]),
        }))
    };
    let rows: Result<Vec<_>, EngineError> = refinements.iter().map(row).collect();
    Ok(json!({"total": total, "size": size, "cause": query.filter.cause.map(Cause::name), "rows": rows?}))
}

/// What has become of the lesson that a task added to the library, if it added one.
fn lesson_fate(subject: &Subject, it: &Refinement) -> Result<Option<&'static str>, EngineError> {
    let is_kept =
        it.entry.as_ref().map(|id| library::holds(subject.archive, subject.run.id, id)).transpose()?;
    Ok(is_kept.map(|is_kept| if is_kept { "kept" } else { "deleted" }))
}

fn refinement_page(subject: &Subject, task: &str) -> Result<Value, EngineError> {
    let id: Digest = task.parse().map_err(|_| no_such("task", task))?;
    let arms = store::all(subject.archive, subject.run.id, &id.to_string())?;
    let first = arms.first().ok_or_else(|| no_such("task", task))?;
    Ok(json!({
        "task": first.task.short(),
        "input": clip(&first.input, TEXT_SHOWN),
        "turns": subject.turns(id)?,
        "domain": first.domain,
        "arms": arms.iter().map(|it| arm(subject, it)).collect::<Result<Vec<_>, _>>()?,
    }))
}

fn arm(subject: &Subject, it: &Refinement) -> Result<Value, EngineError> {
    let traced = |mut step: Value, key: Digest| {
        step["trace"] = step_name(it.task, key).into();
        step
    };
    let execution = |attempt: &Attempt| {
        let mut step = traced(json!(attempt), attempt.key);
        step["score"] = json!(subject.archive.step_grade(attempt.key)?.map(|grade| grade.score));
        step["letter"] = json!(deliverables::letter(it, attempt));
        step["delivered"] = attempt.delivered().into();
        Ok::<_, EngineError>(step)
    };
    let mut stages = Vec::new();
    for stage in &it.stages {
        let mut step = traced(json!(stage), stage.key);
        step["diff"] = subject.diff(stage.parent, stage.harness)?.into();
        stages.push(step);
    }
    Ok(json!({
        "name": it.arm,
        "ending": it.ending,
        "entry": lesson_fate(subject, it)?,
        "deliverables": deliverables::on_offer(subject, it)?,
        "diff": it.chosen().map(|chosen| subject.diff(it.base, chosen.harness)).transpose()?,
        "executions": it.executions.iter().map(execution).collect::<Result<Vec<_>, _>>()?,
        "stages": stages,
        "opinions": it.opinions.iter().map(|it| traced(json!(it), it.key)).collect::<Vec<_>>(),
    }))
}

fn step_trace(
    subject: &Subject,
    task: Digest,
    is_it: impl Fn(Digest) -> bool,
) -> Result<Option<Trace>, EngineError> {
    for it in store::all(subject.archive, subject.run.id, &task.to_string())? {
        let mut steps = (it.executions.iter().map(|it| (it.key, &it.label, it.part)))
            .chain(it.stages.iter().map(|it| (it.key, &it.label, it.part)))
            .chain(it.opinions.iter().map(|it| (it.key, &it.label, it.part)));
        let Some((key, label, part)) = steps.find(|(key, ..)| is_it(*key)) else { continue };
        let grade = subject.archive.step_grade(key)?;
        return Ok(Some(Trace {
            label: if label == part.name() { label.clone() } else { format!("{label} ({})", part.name()) },
            execution: subject.archive.step(key)?,
            about: json!({
                "task": task.short(),
                "page": format!("refinements/{task}"),
                "turns": subject.turns(task)?,
                "graded": grade.is_some(),
                "score": grade.as_ref().map(|grade| grade.score),
            }),
            // The files of an editor's step are the harness that it left.
            files: if it.executions.iter().any(|it| it.key == key) {
                subject.archive.made(key)?
            } else {
                Files::new()
            },
            texts: vec![("input", it.input.clone()), ("feedback", grade.unwrap_or_default().feedback)],
        }));
    }
    Ok(None)
}

/// The lessons that this run can see, its own first. An export has only those.
fn library_page(subject: &Subject, query: &Query) -> Result<Value, EngineError> {
    let (name, (skip, size)) = (subject.run.name(), query.span());
    let mut entries = ENTRIES.all(subject.archive, subject.run.id)?;
    entries.extend(ENTRIES.all(subject.archive, RunId::PROJECT)?);
    entries.retain(|entry| query.rows.is_none() || entry.run == name);
    entries.sort_by_key(|entry| entry.run != name);
    let linked = |entry: &Entry| {
        let mut row = json!(entry);
        row["leads_to"] = json!((entry.run == name).then(|| format!("refinements/{}", entry.task)));
        row
    };
    let shown: Vec<_> = entries.iter().skip(skip).take(size).map(linked).collect();
    Ok(json!({"total": entries.len(), "size": size, "entries": shown}))
}
