//! The plain files that a finished task leaves for the user. All are drawn from the archive.

use std::fs;
use std::path::{Path, PathBuf};

use lorimer_core::harness::{self, File, Filter};
use lorimer_core::{Digest, InputError};
use lorimer_engine::EngineError;
use lorimer_engine::archive::{Archive, remove_path};

use super::run::RefineRun;
use super::{Attempt, Ending, Refinement, Status, Tasks, library, store, transcript};

pub(super) const DELIVERABLE: &str = "deliverable";
pub(super) const EXECUTIONS: &str = "executions";
const HARNESS: &str = "harness";
const SUMMARY: &str = "summary.json";
const ANSWER: &str = "ANSWER.md";

pub(super) fn check_empty(folder: &Path) -> Result<(), InputError> {
    if folder.exists() && !folder.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(InputError::new("it already exists", "Name a new or empty folder.").in_file(folder));
    }
    Ok(())
}

/// Lets the run write to its output folder: one that is new or empty, or that the run itself wrote before.
pub(super) fn check_output(run: &RefineRun) -> Result<(), EngineError> {
    let Some(output) = &run.plan.output else { return Ok(()) };
    let name = Digest::of([output.as_os_str().as_encoded_bytes()]);
    let mark = run.engine.archive.run_folder(run.engine.run.id).join(format!("wrote-{name}"));
    if !mark.exists() {
        check_empty(output)?;
        fs::create_dir_all(output).map_err(|error| InputError::unwritable(output, &error))?;
    }
    Ok(fs::write(mark, "")?)
}

/// Where the user finds a task's deliverable.
pub(super) fn place_of(run: &RefineRun, task: Digest) -> PathBuf {
    match (&run.plan.output, &run.plan.tasks) {
        (Some(output), Tasks::Job(_)) => output.clone(),
        (Some(output), _) => output.join(task.short()),
        (None, _) => run.folder_of(task).join(DELIVERABLE),
    }
}

/// Writes what an execution handed in: its files, and its answer as `ANSWER.md`.
pub fn write_deliverable(archive: &Archive, attempt: &Attempt, folder: &Path) -> Result<(), EngineError> {
    let (mut files, output) = (archive.made(attempt.key)?, archive.step(attempt.key)?.output);
    let large = archive.large_files(attempt.key);
    let mut names = (0..).map(|clashes| format!("{}{ANSWER}", "_".repeat(clashes)));
    let name = names.find(|name| {
        !files.keys().any(|path| path.split('/').next() == Some(name)) && !large.join(name).exists()
    });
    files.extend(
        name.filter(|_| !output.trim().is_empty())
            .map(|name| (name, File::new(format!("{}\n", output.trim_end())))),
    );
    fs::create_dir_all(folder)?;
    files.iter().try_for_each(|(path, file)| file.write_to(&folder.join(path)))?;
    if large.exists() {
        lorimer_runtime::Workspace::at(large).keep_at(folder)?;
    }
    Ok(())
}

/// Removes the files left by an earlier completion of the task.
pub(super) fn clear(run: &RefineRun, task: Digest) -> Result<(), EngineError> {
    let folder = run.folder_of(task);
    Ok([SUMMARY, HARNESS, DELIVERABLE, EXECUTIONS]
        .iter()
        .try_for_each(|name| remove_path(&folder.join(name)))?)
}

/// Writes whatever is missing. A folder that is there stays as it is, since the user may have worked on it.
pub(super) fn write(run: &RefineRun, record: &Refinement) -> Result<(), EngineError> {
    let (archive, folder) = (&run.engine.archive, run.folder_of(record.task));
    // Each folder appears whole, so that a kill cannot leave one that looks altered.
    let fill = |name: &str, write: &dyn Fn(&Path) -> Result<(), EngineError>| {
        let (place, draft) = (folder.join(name), folder.join("draft"));
        if !place.exists() {
            remove_path(&draft)?;
            write(&draft)?;
            fs::rename(draft, place)?;
        }
        Ok::<_, EngineError>(())
    };
    if let Some(chosen) = record.chosen() {
        fill(DELIVERABLE, &|draft| write_deliverable(archive, chosen, draft))?;
        if record.stages.iter().any(|stage| stage.label == chosen.label) {
            fill(HARNESS, &|draft| Ok(archive.harness(chosen.harness)?.write_to(draft)?))?;
        }
        let place = place_of(run, record.task);
        if run.plan.output.is_some() && check_empty(&place).is_ok() {
            write_deliverable(archive, chosen, &place)?;
        }
    }
    if record.ending.status != Status::Complete {
        let write_one = |attempt: &Attempt, folder: &Path| {
            write_deliverable(archive, attempt, &folder.join(&attempt.label))?;
            let page = transcript::trajectory(&archive.step(attempt.key)?);
            Ok(fs::write(folder.join(format!("{}.md", attempt.label)), page)?)
        };
        fill(EXECUTIONS, &|draft| {
            record.executions.iter().try_for_each(|attempt| write_one(attempt, draft))
        })?;
    }
    let _ = fs::remove_dir(folder.join("stages"));
    Ok(File::new(format!("{:#}\n", serde_json::json!(record))).write_to(&folder.join(SUMMARY))?)
}

/// If the user has edited a task's adopted harness, reopens the task with the edited files, so that they are executed
/// and selected from again.
pub(super) fn take_in_alterations(run: &RefineRun, record: &mut Refinement) -> Result<(), EngineError> {
    let (engine, folder) = (&run.engine, run.folder_of(record.task).join(HARNESS));
    let Some(chosen) = record.chosen().filter(|_| folder.is_dir()).cloned() else { return Ok(()) };
    let found = harness::load(&folder, &Filter::default())
        .map_err(|error| lorimer_engine::in_folder(error, &folder))?
        .harness;
    let Some(stage) =
        record.stages.iter_mut().find(|stage| stage.label == chosen.label && stage.harness != found.id())
    else {
        return Ok(());
    };
    (stage.harness, stage.kept_base, stage.fell_back) = (found.id(), false, false);
    stage.notes += "\n\nThe user has since altered this harness.";
    engine.archive.put_harness(&found)?;
    let entry: Vec<&str> = record.entry.iter().map(String::as_str).collect();
    library::delete(&engine.archive, run.library_owner(), &entry)?;
    (record.ending, record.entry) = (Ending::default(), None);
    run.warn_of(
        record.task,
        &format!("its adopted harness was altered, so {} is executed and judged again", chosen.label),
    );
    if run.plan.output.is_some() {
        let (old, new) = (place_of(run, record.task), run.folder_of(record.task).join(DELIVERABLE));
        let what = format!("{} stays as it is. The new deliverable goes to {}", old.display(), new.display());
        run.warn_of(record.task, &what);
    }
    Ok(engine.archive.transact(|transaction| store::put(transaction, engine.run.id, record))?)
}
