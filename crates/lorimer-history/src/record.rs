//! What earlier passes over the history found, and where their tasks lie.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use lorimer_core::InputError;
use lorimer_core::config::make_state_folder;
use serde::{Deserialize, Serialize};

use super::git::Commit;
use super::{Reason, Tooling};
use lorimer_engine::EngineError;
use lorimer_engine::archive::Archive;

pub const SEARCH_FOLDER: &str = ".lorimer/tasks/search";
pub const TEST_FOLDER: &str = ".lorimer/tasks/test";
const HISTORY_FOLDER: &str = ".lorimer/history";
const FILE_NAME: &str = "record.json";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Saved {
    command: String,
    given: Option<String>,
    /// Each commit whose tests were run, with why it gave no task. A task that the user deletes stays here.
    commits: BTreeMap<String, Option<Reason>>,
    dollars: f64,
}

pub(crate) struct Record {
    pub folder: PathBuf,
    /// Spent on rewording, over all passes.
    pub dollars: f64,
    saved: Saved,
    search: PathBuf,
    test: PathBuf,
    /// An editor may have seen the search tasks, so no task changes sides any more.
    is_settled: bool,
    _lock: File,
}

/// The test command that the user gave the last pass.
pub fn last_command(root: &Path) -> Option<String> {
    read(root).given
}

/// What earlier passes spent on rewording.
pub fn rewording_dollars(root: &Path) -> f64 {
    read(root).dollars
}

/// A record that is missing or damaged costs only the time to run the tests again.
fn read(root: &Path) -> Saved {
    let bytes = fs::read(root.join(HISTORY_FOLDER).join(FILE_NAME)).unwrap_or_default();
    serde_json::from_slice(&bytes).unwrap_or_default()
}

impl Record {
    pub fn open(root: &Path, tooling: &Tooling, retry: bool) -> Result<Self, EngineError> {
        make_state_folder(root)?;
        let [folder, search, test] = [HISTORY_FOLDER, SEARCH_FOLDER, TEST_FOLDER].map(|path| root.join(path));
        [&folder.join("logs"), &search, &test].into_iter().try_for_each(fs::create_dir_all)?;
        let lock = File::create(folder.join("lock"))?;
        if lock.try_lock().is_err() {
            return Err(
                InputError::new("another `lorimer init` is at work here", "Wait for it to end.").into()
            );
        }
        let is_settled = Archive::find(root)?.is_some() && !names(&test)?.is_empty();
        let saved = read(root);
        let mut record =
            Self { folder, dollars: saved.dollars, saved, search, test, is_settled, _lock: lock };
        record.saved.given.clone_from(&tooling.given);
        // With every task gone, the user has cleared them away and not picked among them.
        if retry || (names(&record.search)?.is_empty() && names(&record.test)?.is_empty()) {
            record.saved.commits.retain(|_, reason| !retry && reason.is_some());
        }
        if record.saved.command != tooling.command {
            record.saved.command.clone_from(&tooling.command);
            record.forget_failures()?;
        }
        Ok(record)
    }

    pub fn outcome(&self, commit: &Commit) -> Option<Result<(), Reason>> {
        if [&self.search, &self.test].iter().any(|side| side.join(name(commit)).exists()) {
            return Some(Ok(()));
        }
        self.saved.commits.get(&commit.hash).map(|reason| reason.map_or(Ok(()), Err))
    }

    /// Records what came of a commit, and takes in its task from the draft folder.
    pub fn note(
        &mut self,
        commit: &Commit,
        outcome: Result<(), Reason>,
        commits: &[Commit],
    ) -> io::Result<()> {
        if outcome.is_ok() {
            let mut newer = commits.iter().take_while(|other| other.hash != commit.hash);
            let is_newest = !newer.any(|other| self.search.join(name(other)).exists());
            let side = if self.is_settled && is_newest { &self.test } else { &self.search };
            fs::rename(self.draft_folder(), side.join(name(commit)))?;
        }
        self.saved.commits.insert(commit.hash.clone(), outcome.err());
        self.save()
    }

    pub fn forget_failures(&mut self) -> io::Result<()> {
        self.saved.commits.retain(|_, reason| reason.is_none());
        self.save()
    }

    /// Makes the newer half of the tasks the test split, and returns the size of each side. A task's workspace
    /// holds the fixes of all before it, so the other way round an editor could read the test split's answers.
    pub fn split(&self, commits: &[Commit]) -> io::Result<(usize, usize)> {
        if !self.is_settled {
            let mut tasks = Vec::new();
            for side in [&self.search, &self.test] {
                tasks.extend(names(side)?.into_iter().map(|name| (name, side)));
            }
            let order: Vec<String> = commits.iter().map(name).collect();
            let age = |name: &String| order.iter().position(|it| it == name).unwrap_or(usize::MAX);
            tasks.sort_by(|(a, _), (b, _)| age(a).cmp(&age(b)).then(b.cmp(a)));
            for (place, (name, side)) in tasks.iter().enumerate() {
                let wanted = if place < tasks.len() / 2 { &self.test } else { &self.search };
                fs::rename(side.join(name), wanted.join(name))?;
            }
        }
        Ok((names(&self.search)?.len(), names(&self.test)?.len()))
    }

    pub fn draft_folder(&self) -> PathBuf {
        self.folder.join("draft")
    }

    /// Where the output that turned a commit down is kept.
    pub fn log(&self, commit: &Commit) -> PathBuf {
        self.folder.join(format!("logs/{}.txt", commit.short()))
    }

    fn save(&mut self) -> io::Result<()> {
        self.saved.dollars = self.dollars;
        let (path, partial) = (self.folder.join(FILE_NAME), self.folder.join("record.partial"));
        fs::write(&partial, serde_json::to_vec_pretty(&self.saved)?)?;
        fs::rename(partial, path)
    }
}

fn name(commit: &Commit) -> String {
    format!("{}-{}", commit.date, commit.short())
}

fn names(side: &Path) -> io::Result<Vec<String>> {
    let folders = fs::read_dir(side)?.flatten().filter(|entry| entry.path().is_dir());
    Ok(folders.filter_map(|entry| entry.file_name().into_string().ok()).collect())
}
