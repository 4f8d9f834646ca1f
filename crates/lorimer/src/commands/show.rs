//! `lorimer show`.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use lorimer_archive::Targets;
use lorimer_core::figures::{percent, points, range};
use lorimer_core::harness::Harness;
use lorimer_core::task::Split;
use lorimer_core::text::{count, one_line};
use lorimer_core::{Digest, InputError};
use lorimer_engine::archive::{Archive, Record, Run, RunState};
use lorimer_engine::contest::{Candidate, EditWorth};
use lorimer_engine::failures::Cause;
use lorimer_engine::trajectories::without_drafts;
use lorimer_engine::{EngineError, transcript};
use lorimer_viewer::Summary;
use lorimer_viewer::document::Headline;
use lorimer_viewer::document::terminal::{self, table};
use lorimer_viewer::pages::{self, Asked, Presenter, Shown, ShownPart};
use serde::Deserialize;
use serde_json::json;

use crate::context::{Context, Status};

/// Longer lists are cut in the text.
const ROWS_SHOWN: usize = 40;

#[derive(clap::Args)]
pub struct Args {
    /// [default: the newest run]
    run: Option<String>,
    /// A candidate's number, name or hash, or `best`. For `refine`, a step such as agg1, or the start of a task's id
    candidate: Option<String>,
    /// Show the rollouts of the task whose id starts with this, step by step
    #[arg(long, value_name = "ID")]
    task: Option<String>,
    /// With --task: write the files that the agent added or changed into this new folder
    #[arg(long, value_name = "FOLDER", requires = "task")]
    files: Option<PathBuf>,
    /// Show what the editor read and did in this iteration
    #[arg(long, value_name = "N", conflicts_with_all = ["candidate", "task"])]
    iteration: Option<u32>,
    /// For an `evolve`: explain this round, with its manifests and gates
    #[arg(long, value_name = "N", conflicts_with_all = ["candidate", "task", "iteration"])]
    round: Option<u32>,
    /// With --json, for an `eval`: add the result of every rollout
    #[arg(long)]
    results: bool,
}

pub fn run(args: Args, context: &Context) -> Result<Status, EngineError> {
    let (archive, run) = context.run(args.run.as_deref(), false)?;
    let method = Presenter::of(&run, &super::presenters());
    let asked = Asked { word: args.candidate.as_deref(), task: args.task.as_deref(), round: args.round };
    let shown = match (method.pages.show(&archive, &run, &asked)?, args.round, args.iteration) {
        (Some(shown), ..) => shown,
        (_, Some(number), _) => {
            let remedy = format!("`lorimer show {}` lists its rounds, if it has any.", run.name());
            return Err(InputError::new(format!("{} has no round {number}", run.name()), remedy).into());
        }
        (.., Some(number)) => show_iteration(&archive, &run, number)?,
        _ => {
            let (part, mut shown) = show_part(&args, context, &archive, &run, method)?;
            method.pages.add_to_shown(&archive, &run, part, &mut shown)?;
            shown
        }
    };
    context.show(&shown.object, || shown.text);
    Ok(Status::Finished)
}

/// A run, a candidate or a task, before the method adds to it.
fn show_part(
    args: &Args,
    context: &Context,
    archive: &Archive,
    run: &Run,
    method: Presenter,
) -> Result<(ShownPart, Shown), EngineError> {
    let mut harness = evaluated(archive, run)?;
    if run.search_state.is_some() && (args.candidate.is_some() || args.task.is_some()) {
        let searched = context.searched(Some(&run.name()))?;
        let candidate = searched.candidate(args.candidate.as_deref())?;
        if args.task.is_none() {
            let shown = show_candidate(context, archive, run, candidate, &searched.candidates)?;
            return Ok((ShownPart::Candidate(candidate.number), shown));
        }
        harness = candidate.harness;
    }
    let Some(start) = &args.task else {
        return Ok((ShownPart::Run, show_run(context, archive, run, method, args.results)?));
    };
    let harness = method.pages.harness_for(archive, run, start)?.or(harness);
    show_task(archive, run, harness.unwrap_or_default(), start, args.files.as_deref())
}

/// The harness of an `eval`.
fn evaluated(archive: &Archive, run: &Run) -> Result<Option<Digest>, EngineError> {
    let ran = if run.report.is_some() { Vec::new() } else { archive.harnesses_run(run.id)? };
    Ok(pages::evaluated(run, &ran))
}

fn show_iteration(archive: &Archive, run: &Run, number: u32) -> Result<Shown, EngineError> {
    let missing =
        || InputError::new(format!("{} has no iteration {number}", run.name()), "They are counted from 1.");
    let iteration = archive.iteration(run.id, number)?.ok_or_else(missing)?;
    let failure = iteration.failure.as_ref().map(|failure| format!("It was skipped: {failure}\n"));
    let text = format!(
        "# Iteration {number}\n{}{}",
        failure.unwrap_or_default(),
        transcript::events(&iteration.transcript)
    );
    Ok(Shown { object: json!(iteration), text })
}

fn show_run(
    context: &Context,
    archive: &Archive,
    run: &Run,
    method: Presenter,
    with_results: bool,
) -> Result<Shown, EngineError> {
    let (candidates, evaluated) = (archive.lineage(run)?, evaluated(archive, run)?);
    let summary = Summary::whole(archive, run, method, &candidates);
    let document = summary.document()?;
    let mut object = summary.object(&document)?;
    let mut text = format!("{}, started {} UTC\n\n", run.name(), run.started);
    if run.state != RunState::Finished {
        let Headline { sentence, detail, .. } = &document.headline;
        let _ = writeln!(text, "{}\n", format!("Not finished. {sentence} {detail}").trim_end());
    }
    text += &terminal::document(&document, &run.name());
    if let Some(harness) = evaluated.filter(|_| !context.wants_json()) {
        let split = Split::deserialize(&object["split"]).unwrap_or(Split::Search);
        text += &shortfalls(archive, run, &archive.shortfalls(run.id, harness, split, ROWS_SHOWN)?)?;
    }
    if let Some(harness) = evaluated.filter(|_| with_results) {
        object["results"] = json!(archive.records(run.id, harness)?);
    }
    if !candidates.is_empty() {
        let recent = candidates.len().saturating_sub(ROWS_SHOWN);
        text += "\n";
        text += &candidate_table(candidates.iter().filter(|it| it.led || it.number >= recent));
        text += "Delta is against the candidate that led when each was proposed.\n";
        if recent > 0 {
            let _ =
                writeln!(text, "Of the first {recent}, only those that led are listed. --json has them all.");
        }
    }
    if context.wants_json() {
        object["lineage"] = json!(candidates);
    }
    // The pointers of a finished run lead here, or to `apply`.
    if run.state != RunState::Finished || document.headline.is_worth_applying {
        text += &terminal::next(&document);
    }
    Ok(Shown { object, text })
}

fn show_candidate(
    context: &Context,
    archive: &Archive,
    run: &Run,
    it: &Candidate,
    all: &[Candidate],
) -> Result<Shown, EngineError> {
    let load = |candidate: Option<&Candidate>| {
        candidate.and_then(|it| it.harness).map(|id| archive.harness(id)).transpose()
    };
    let (harness, parent) = (load(Some(it))?, load(it.parent.and_then(|parent| all.get(parent)))?);
    let diff = parent.zip(harness.as_ref()).map(|(parent, harness)| parent.diff(harness)).unwrap_or_default();
    let path = harness.as_ref().map(|harness| archive.harness_folder(harness)).transpose()?;
    let line: Vec<usize> = std::iter::successors(Some(it.number), |&number| all[number].parent).collect();
    let id = it.harness.unwrap_or_default();

    let mut text = candidate_table([it]) + "\n";
    let line_text: Vec<String> = line.iter().rev().map(usize::to_string).collect();
    let fate = it.fate(run.search_state.as_ref().map_or(0, |it| it.tasks.len()));
    let facts = [
        ("Hypothesis", Some(it.claim.hypothesis.clone()).filter(|text| !text.is_empty())),
        ("Fate", Some(fate.to_owned())),
        ("Why", it.reason.clone()),
        ("Its edit's worth", it.worth.as_ref().map(worth)),
        ("Detail", it.detail.clone()),
        ("Lineage", Some(line_text.join(" > "))),
        ("Files", path.as_ref().map(|path| path.display().to_string())),
    ];
    facts
        .iter()
        .filter_map(|(name, value)| Some((name, value.as_ref()?)))
        .for_each(|(name, value)| text += &format!("{name}: {value}\n"));
    let mut object = json!(it);

    text += &format!("\n{diff}");
    if context.wants_json() {
        let results =
            if it.tasks > 0 { without_drafts(run, archive.records(run.id, id)?) } else { Vec::new() };
        (object["path"], object["diff"], object["results"]) = (json!(path), json!(diff), json!(results));
        (object["run"], object["ancestors"]) = (json!(run.name()), json!(line[1..]));
    } else if it.tasks > 0 {
        text += &shortfalls(
            archive,
            run,
            &without_drafts(run, archive.shortfalls(run.id, id, Split::Search, ROWS_SHOWN)?),
        )?;
    }
    Ok(Shown { object, text })
}

fn worth(it: &EditWorth) -> String {
    let (gain, interval) = (points(it.gain), range(it.interval, points));
    let figures = format!("about {gain} points ({interval}), from {}", count(it.rollouts, "rollout"));
    [&[figures], &it.notes[..]].concat().join("; ")
}

fn shortfalls(archive: &Archive, run: &Run, records: &[Record]) -> Result<String, EngineError> {
    if records.is_empty() {
        return Ok(String::new());
    }
    let mut rows = Vec::new();
    for record in records {
        let task = archive.task(run.id, record.task)?;
        let cell = |text: Option<&String>| one_line(text.map_or("", String::as_str), 36);
        let (input, target) =
            (cell(task.as_ref().map(|it| &it.input)), cell(task.as_ref().map(|it| &it.target)));
        let score = record.outcome.score.map_or("errored".to_owned(), |score| format!("{score:.2}"));
        let cause = Cause::of(&record.outcome).map_or("", Cause::name).to_owned();
        rows.push([record.task.short(), score, cause, input, target, cell(Some(&record.outcome.output))]);
    }
    let table = table(["task", "score", "cause", "input", "target", "output"], rows);
    let first = if records.len() == ROWS_SHOWN { "The first " } else { "" };
    Ok(format!(
        "\n{first}{} that fell short. Add --task ID for every step of one.\n{table}",
        count(records.len(), "rollout")
    ))
}

fn show_task(
    archive: &Archive,
    run: &Run,
    harness: Digest,
    start: &str,
    files: Option<&Path>,
) -> Result<(ShownPart, Shown), EngineError> {
    let mut records = without_drafts(run, archive.records(run.id, harness)?);
    records.retain(|record| record.task.to_string().starts_with(start));
    let task =
        records.first().map(|first| first.task).filter(|task| records.iter().all(|it| it.task == *task));
    let Some(task) = task.map(|task| archive.task(run.id, task)).transpose()?.flatten() else {
        let problem = format!("`{start}` is not the start of exactly one task that this harness ran");
        return Err(
            InputError::new(problem, "Without --task, `show` lists the tasks that fell short.").into()
        );
    };
    let (mut objects, mut pages) = (Vec::new(), Vec::new());
    files.into_iter().try_for_each(super::export::refuse_to_overwrite)?;
    for record in &records {
        if let Some(folder) = files {
            let inner = if records.len() > 1 {
                folder.join(format!("trial-{}", record.trial))
            } else {
                folder.into()
            };
            let written = Harness::new(archive.produced_files(record)?).write_to(&inner);
            written.map_err(|error| InputError::unwritable(folder, &error))?;
        }
        let execution = archive.execution(record)?;
        pages.push(transcript::rollout(record, &task, execution.as_ref()));
        objects.push(json!({"result": record, "execution": execution}));
    }
    let object = json!({"run": run.name(), "input": task.input, "target": task.target, "rollouts": objects});
    Ok((ShownPart::Task(records[0].task), Shown { object, text: pages.join("\n") }))
}

/// Candidates as a table.
pub fn candidate_table<'a>(candidates: impl IntoIterator<Item = &'a Candidate>) -> String {
    let row = |it: &Candidate| {
        let about = if it.is_estimated() && it.score.is_some() { "~" } else { "" };
        [
            it.number.to_string(),
            it.parent.map_or("-".into(), |parent| parent.to_string()),
            it.status.name().replace('_', " "),
            format!("{about}{}", percent(it.score)),
            format!("{about}{}", points(it.delta)),
            it.tasks.to_string(),
            it.context_chars.map_or("-".into(), |chars| format!("{chars:.0}")),
            one_line(if it.claim.name.is_empty() { &it.claim.hypothesis } else { &it.claim.name }, 50),
        ]
    };
    table(
        ["candidate", "parent", "status", "score", "delta", "tasks", "context (chars)", "name"],
        candidates.into_iter().map(row),
    )
}
