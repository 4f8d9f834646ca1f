//! The candidates and notes of the project's earlier runs, for an editor's view.
//!
//! Whatever an editor wrote may repeat what it read. So a run is shown only if its editors could read no task that is a
//! test task now, and no more of the search tasks than this run's can.

use std::fs;
use std::path::Path;

use lorimer_archive::{Candidate, Collection, Run, remove_path};
use lorimer_core::config::{EditorKind, ViewLevel};
use lorimer_core::data::Quotes;
use lorimer_core::harness::{File, Files, Harness};
use lorimer_core::text::clip;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::folder::Folder;
use super::live_folder::LiveFolder;
use crate::contest::Status;
use crate::view::folder_name;
use crate::{Engine, EngineError};

/// The newest runs are considered, and the newest of those that qualify are shown.
const RUNS_CONSIDERED: usize = 20;
const RUNS_SHOWN: usize = 5;
/// The rest are for each run.
const CANDIDATES_SHOWN: usize = 60;
const DIFF_CHARS: usize = 20_000;
const NOTES_SHOWN: usize = 100;
const NOTES_BYTES: u64 = 256 << 10;

const ACCESS: Collection<Access> = Collection::new("editor_access");

/// What a run's editors may read. It is settled at their first iteration.
#[derive(Serialize, Deserialize)]
struct Access {
    view: ViewLevel,
    earlier: Vec<String>,
}

/// The names of the earlier runs that this run's editors are shown, newest first.
pub(super) fn runs(engine: &Engine) -> Result<Vec<String>, EngineError> {
    let (archive, settings) = (&engine.archive, &engine.project.config.editor);
    if settings.kind == EditorKind::Catalog {
        return Ok(Vec::new());
    }
    if let Some(access) = ACCESS.get(archive, engine.run.id, "")? {
        return Ok(access.earlier);
    }
    let has_edited =
        |run: &&Run| run.id < engine.run.id && run.search_state.as_ref().is_some_and(|it| it.iterations > 0);
    let mut access = Access { view: settings.view, earlier: Vec::new() };
    for run in archive.runs()?.iter().filter(has_edited).take(RUNS_CONSIDERED) {
        let view = ACCESS.get(archive, run.id, "")?.map_or(ViewLevel::Traces, |it| it.view);
        if access.earlier.len() < RUNS_SHOWN && view <= settings.view && engine.expose_work_of(run.id)? {
            access.earlier.push(run.name());
        }
    }
    archive.transact(|transaction| transaction.put(&ACCESS, engine.run.id, "", &access))?;
    Ok(access.earlier)
}

/// Writes `folder`, unless it is there already or there is nothing to show.
pub(super) fn show(engine: &Engine, folder: &Path) -> Result<(), EngineError> {
    let names = runs(engine)?;
    if names.is_empty() || folder.exists() {
        return Ok(());
    }
    // A person may have pasted a test task into a note or a harness.
    let quotes = Quotes::of(engine.project.test.iter());
    let is_clean = |bytes: &[u8]| quotes.find(bytes, false, 1).is_empty();
    let (mut files, mut index) = (Files::new(), String::new());
    for name in names {
        let run = engine.archive.run_named(&name)?;
        let candidates = engine.archive.candidates(run.id)?;
        for candidate in worth_showing(&candidates) {
            let path = format!("{name}/{}.diff", folder_name(candidate.number));
            let (diff, row) = (diff(engine, candidate, &candidates)?, row(engine, &run, candidate, &path));
            if is_clean(diff.as_bytes()) && is_clean(row.as_bytes()) {
                files.insert(path, File::new(&*clip(&diff, DIFF_CHARS)));
                index += &row;
            }
        }
        let editor = Folder::new(&engine.archive.run_folder(run.id));
        let notes = LiveFolder::open(&editor.path, &["reports"]).map(|it| it.snapshot(NOTES_BYTES).files);
        let notes =
            notes.into_iter().flatten().filter(|(_, file)| file.text().is_some() && is_clean(&file.bytes));
        files.extend(notes.take(NOTES_SHOWN).map(|(path, file)| (format!("{name}/reports/{path}"), file)));
    }
    files.insert("candidates.jsonl".into(), File::new(index));
    let unfinished = folder.with_extension("unfinished");
    remove_path(&unfinished)?;
    Harness::new(files).write_to(&unfinished)?;
    Ok(fs::rename(unfinished, folder)?)
}

/// Those that led, and then those that gained most, in the order in which they were proposed.
fn worth_showing(candidates: &[Candidate]) -> Vec<&Candidate> {
    let is_edit =
        |it: &&Candidate| it.harness.is_some() && it.parent.is_some() && it.status != Status::Unchanged;
    let mut shown: Vec<&Candidate> = candidates.iter().filter(is_edit).collect();
    let gain = |it: &Candidate| it.delta.unwrap_or(f64::NEG_INFINITY);
    shown.sort_by(|a, b| b.led.cmp(&a.led).then(gain(b).total_cmp(&gain(a))));
    shown.truncate(CANDIDATES_SHOWN);
    shown.sort_by_key(|it| it.number);
    shown
}

fn diff(engine: &Engine, candidate: &Candidate, all: &[Candidate]) -> Result<String, EngineError> {
    let parent = candidate.parent.and_then(|parent| all.get(parent)?.harness);
    let Some((parent, own)) = parent.zip(candidate.harness) else { return Ok(String::new()) };
    Ok(engine.archive.harness(parent)?.diff(&engine.archive.harness(own)?))
}

/// Only what was measured on the search split. The run's report, which holds its test, is never read.
fn row(engine: &Engine, run: &Run, it: &Candidate, diff: &str) -> String {
    let row = json!({
        "run": run.name(),
        "comparable": run.project == engine.run.project,
        "candidate": it.number,
        "parent": it.parent,
        "name": it.claim.name,
        "hypothesis": it.claim.hypothesis,
        "status": it.status,
        "reason": it.reason,
        "led": it.led,
        "score": it.score,
        "delta": it.delta,
        "estimated": it.is_estimated(),
        "tasks": it.tasks,
        "diff": format!("archive/earlier/{diff}"),
    });
    format!("{row}\n")
}
