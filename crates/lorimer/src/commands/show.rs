use std::fmt::Write;
use std::path::{Path, PathBuf};

use lorimer_core::harness::Harness;
use lorimer_core::task::Split;
use lorimer_core::text::{count, one_line};
use lorimer_core::{Digest, InputError};
use lorimer_engine::EngineError;
use lorimer_engine::adaptation::Adaptation;
use lorimer_engine::archive::{Archive, Record, Run};
use lorimer_engine::contest::Candidate;
use lorimer_engine::view::transcript;
use serde::Deserialize;
use serde_json::{Value, json};

use super::evolve::explain;
use super::{adapt, eval, optimize, playbook, train};
use crate::context::{Context, Status};
use crate::render;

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
    if run.command == "refine" {
        return super::refine::show(context, &archive, &run, args.candidate.as_deref(), args.task.as_deref());
    }
    if let Some(number) = args.round {
        explain::show_round(context, &archive, &run, number)?;
    } else if let Some(number) = args.iteration {
        let missing = || {
            InputError::new(format!("{} has no iteration {number}", run.name()), "They are counted from 1.")
        };
        let iteration = archive.iteration(run.id, number)?.ok_or_else(missing)?;
        let failure = iteration
            .failure
            .as_ref()
            .map(|failure| format!("It was skipped: {failure}\n"))
            .unwrap_or_default();
        context.show(&iteration, || {
            format!("# Iteration {number}\n{failure}{}", transcript::events(&iteration.transcript))
        });
    } else if run.search_state.is_some() && (args.candidate.is_some() || args.task.is_some()) {
        let searched = context.searched(Some(&run.name()))?;
        let candidate = searched.candidate(args.candidate.as_deref())?;
        match &args.task {
            Some(task) => show_task(
                context,
                &archive,
                &run,
                candidate.harness.unwrap_or_default(),
                task,
                args.files.as_deref(),
            )?,
            None => show_candidate(context, &archive, &run, candidate, &searched.candidates)?,
        }
    } else if let Some(task) = &args.task {
        let harness = adaptation_of(&archive, &run, task)?.map(|it| it.harness).or(evaluated(&run));
        show_task(context, &archive, &run, harness.unwrap_or_default(), task, args.files.as_deref())?;
    } else {
        show_run(context, &archive, &run, args.results)?;
    }
    Ok(Status::Finished)
}

/// The harness of an `eval`.
fn evaluated(run: &Run) -> Option<Digest> {
    run.report.as_ref().filter(|_| run.command != "adapt")?["harness"].as_str()?.parse().ok()
}

/// The patch of the task whose id begins with `start`, in an `adapt`.
fn adaptation_of(archive: &Archive, run: &Run, start: &str) -> Result<Option<Adaptation>, EngineError> {
    Ok(archive.adaptations(run.id)?.into_iter().find(|it| it.task.to_string().starts_with(start)))
}

fn show_run(context: &Context, archive: &Archive, run: &Run, with_results: bool) -> Result<(), EngineError> {
    let (candidates, bill) = (archive.candidates(run.id)?, archive.bill(run.id)?);
    let mut object = run.report.clone().unwrap_or_else(|| json!({"run": run.name(), "finished": false}));
    object["spend"] = json!(bill);
    let mut text = format!("{}, started {} UTC\n\n", run.name(), run.started);
    if object["finished"] != true {
        let _ = writeln!(
            text,
            "Not finished: {}.\n",
            object["stopped"].as_str().unwrap_or("it is running, or was killed")
        );
    }
    let summary = match run.command.as_str() {
        "search" => Deserialize::deserialize(&object).ok().map(|report| render::search(&report)),
        "evolve" => Deserialize::deserialize(&object).ok().map(|report| explain::report(&report)),
        "eval" => Deserialize::deserialize(&object).ok().map(|report| eval::report(&report)),
        "optimize" | "prune" => {
            Deserialize::deserialize(&object).ok().map(|report| optimize::explain::report(&report))
        }
        "playbook" => Deserialize::deserialize(&object).ok().map(|report| playbook::report(&report)),
        "adapt" => Deserialize::deserialize(&object).ok().map(|report| adapt::explain::report(&report)),
        "train" => Deserialize::deserialize(&object).ok().map(|report| train::explain::report(&report)),
        _ => None,
    };
    text += &summary.unwrap_or_else(|| render::bill(&bill));
    if let Some(harness) = evaluated(run).filter(|_| !context.wants_json()) {
        let split = Split::deserialize(&object["split"]).unwrap_or(Split::Search);
        text += &shortfalls(archive, &archive.shortfalls(run.id, harness, split, ROWS_SHOWN)?)?;
    }
    if let Some(harness) = evaluated(run).filter(|_| with_results) {
        object["results"] = json!(archive.records(run.id, harness)?);
    }
    if run.command == "adapt" {
        let adaptations = archive.adaptations(run.id)?;
        text += &adapt::explain::tasks(archive, &adaptations)?;
        object["adaptations"] = json!(adaptations);
    }
    if run.command == "train" && object["finished"] != true {
        object["curve"] = json!(archive.training_steps(run.id)?);
    }
    if run.command == "evolve" {
        object["rounds"] = json!(archive.rounds(run.id)?);
        text += "Add --round N for a round's digests, manifests and gates.\n";
    }
    if !candidates.is_empty() {
        let recent = candidates.len().saturating_sub(ROWS_SHOWN);
        text += "\n";
        text += &render::candidates(candidates.iter().filter(|it| it.led || it.number >= recent));
        if recent > 0 {
            let _ =
                writeln!(text, "Of the first {recent}, only those that led are listed. --json has them all.");
        }
    }
    #[derive(serde::Serialize)]
    struct Shown<'a> {
        #[serde(flatten)]
        report: &'a Value,
        lineage: &'a [Candidate],
    }
    context.show(&Shown { report: &object, lineage: &candidates }, || text);
    Ok(())
}

fn show_candidate(
    context: &Context,
    archive: &Archive,
    run: &Run,
    it: &Candidate,
    all: &[Candidate],
) -> Result<(), EngineError> {
    let load = |candidate: Option<&Candidate>| {
        candidate.and_then(|it| it.harness).map(|id| archive.harness(id)).transpose()
    };
    let (harness, parent) = (load(Some(it))?, load(it.parent.and_then(|parent| all.get(parent)))?);
    let diff = parent.zip(harness.as_ref()).map(|(parent, harness)| parent.diff(harness)).unwrap_or_default();
    let path = harness.as_ref().map(|harness| archive.harness_folder(harness)).transpose()?;
    let line: Vec<usize> = std::iter::successors(Some(it.number), |&number| all[number].parent).collect();
    let id = it.harness.unwrap_or_default();

    let mut text = render::candidates([it]) + "\n";
    let line_text: Vec<String> = line.iter().rev().map(usize::to_string).collect();
    let facts = [
        ("Hypothesis", Some(it.claim.hypothesis.clone()).filter(|text| !text.is_empty())),
        ("Why", it.reason.clone()),
        ("Detail", it.detail.clone()),
        ("Lineage", Some(line_text.join(" > "))),
        ("Files", path.as_ref().map(|path| path.display().to_string())),
    ];
    facts
        .iter()
        .filter_map(|(name, value)| Some((name, value.as_ref()?)))
        .for_each(|(name, value)| text += &format!("{name}: {value}\n"));
    let mut object = json!(it);
    if let Some(edit) = explain::edit_of(archive, run, it.number)? {
        text += &format!("\n{}", explain::edit(&edit));
        object["edit"] = json!(edit);
    }
    text += &format!("\n{diff}");
    if context.wants_json() {
        let results = if it.tasks > 0 { archive.records(run.id, id)? } else { Vec::new() };
        (object["path"], object["diff"], object["results"]) = (json!(path), json!(diff), json!(results));
        (object["run"], object["ancestors"]) = (json!(run.name()), json!(line[1..]));
    } else if it.tasks > 0 {
        text += &shortfalls(archive, &archive.shortfalls(run.id, id, Split::Search, ROWS_SHOWN)?)?;
    }
    context.show(&object, || text);
    Ok(())
}

fn shortfalls(archive: &Archive, records: &[Record]) -> Result<String, EngineError> {
    if records.is_empty() {
        return Ok(String::new());
    }
    let mut rows = Vec::new();
    for record in records {
        let task = archive.task(record.task)?;
        let cell = |text: Option<&String>| one_line(text.map_or("", String::as_str), 36);
        let (input, target) =
            (cell(task.as_ref().map(|it| &it.input)), cell(task.as_ref().map(|it| &it.target)));
        let score = record.outcome.score.map_or("errored".to_owned(), |score| format!("{score:.2}"));
        rows.push([record.task.short(), score, input, target, cell(Some(&record.outcome.output))]);
    }
    let table = render::table(["task", "score", "input", "target", "output"], rows);
    let first = if records.len() == ROWS_SHOWN { "The first " } else { "" };
    Ok(format!(
        "\n{first}{} that fell short. Add --task ID for every step of one.\n{table}",
        count(records.len(), "rollout")
    ))
}

fn show_task(
    context: &Context,
    archive: &Archive,
    run: &Run,
    harness: Digest,
    start: &str,
    files: Option<&Path>,
) -> Result<(), EngineError> {
    let mut records = archive.records(run.id, harness)?;
    records.retain(|record| record.task.to_string().starts_with(start));
    let task =
        records.first().map(|first| first.task).filter(|task| records.iter().all(|it| it.task == *task));
    let Some(task) = task.map(|task| archive.task(task)).transpose()?.flatten() else {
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
    let mut object =
        json!({"run": run.name(), "input": task.input, "target": task.target, "rollouts": objects});
    if let Some(adaptation) = adaptation_of(archive, run, start)? {
        pages.insert(0, adapt::explain::patch(archive, &adaptation)?);
        object["adaptation"] = json!(adaptation);
    }
    context.show(&object, || pages.join("\n"));
    Ok(())
}
