//! What earlier passes over a repository found, and where their tasks lie.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use lorimer_core::config::make_state_folder;
use lorimer_core::task::Split;
use lorimer_core::{Digest, InputError};
use lorimer_engine::EngineError;
use lorimer_engine::archive::{Archive, remove_path};
use serde::{Deserialize, Serialize};

use super::git::Commit;
use super::{Drafting, Miss, Reason};

pub const SEARCH_FOLDER: &str = ".lorimer/tasks/search";
pub const TEST_FOLDER: &str = ".lorimer/tasks/test";
const HISTORY_FOLDER: &str = ".lorimer/history";
/// In each of those three, it holds a folder for each pooled repository.
const POOLED: &str = "pooled";
const FILE_NAME: &str = "record.json";
/// The start of the name of a task made by breaking code.
const BROKEN: &str = "broken-";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Saved {
    repository: PathBuf,
    command: String,
    given: Option<String>,
    /// Each commit whose tests were run, with why it gave no task. A task that the user deletes stays here.
    commits: BTreeMap<String, Option<Reason>>,
    /// The patch of each commit that gave a task.
    patches: BTreeMap<String, Digest>,
    /// Each break that was tried.
    breaks: BTreeMap<String, Break>,
    /// The commits whose code was broken for the search split. Editors can see every fix up to these.
    search_commits: BTreeSet<String>,
    /// The functions that a model has been paid to break.
    asked: BTreeSet<String>,
    dollars: f64,
}

#[derive(Serialize, Deserialize)]
struct Break {
    function: String,
    miss: Option<Miss>,
}

pub(crate) struct Record {
    pub folder: PathBuf,
    saved: Saved,
    search: PathBuf,
    test: PathBuf,
    /// An editor may have seen the search tasks.
    has_run: bool,
    _lock: File,
}

/// The test command that the user gave the last pass.
pub fn last_command(root: &Path) -> Option<String> {
    read(&root.join(HISTORY_FOLDER)).given
}

/// The repositories that earlier passes pooled with this project, and whose tasks are still there.
pub fn pooled(root: &Path) -> Vec<PathBuf> {
    let folders = names(&root.join(SEARCH_FOLDER).join(POOLED)).unwrap_or_default();
    let records = folders.iter().map(|name| read(&root.join(HISTORY_FOLDER).join(POOLED).join(name)));
    records.map(|saved| saved.repository).filter(|it| it.is_absolute()).collect()
}

/// What earlier passes spent on a model.
pub fn spent_dollars(root: &Path) -> f64 {
    let own = root.join(HISTORY_FOLDER);
    let others = names(&own.join(POOLED)).unwrap_or_default().into_iter().map(|it| own.join(POOLED).join(it));
    // Each record has the total at the time of its last call.
    others.map(|folder| read(&folder).dollars).fold(read(&own).dollars, f64::max)
}

/// A record that is missing or damaged costs only the time to run the tests again.
fn read(folder: &Path) -> Saved {
    serde_json::from_slice(&fs::read(folder.join(FILE_NAME)).unwrap_or_default()).unwrap_or_default()
}

impl Record {
    pub fn open(drafting: &Drafting) -> Result<Self, EngineError> {
        let &Drafting { project, repository, tooling, retry, .. } = drafting;
        make_state_folder(project)?;
        let mut folders = [HISTORY_FOLDER, SEARCH_FOLDER, TEST_FOLDER].map(|path| project.join(path));
        if drafting.is_pooled() {
            let place = Digest::of([repository.root().as_os_str().as_encoded_bytes()]).short();
            let name = format!("{POOLED}/{}-{place}", repository.name().trim_start_matches('.'));
            folders.iter_mut().for_each(|folder| folder.push(&name));
        }
        let [folder, search, test] = folders;
        [&folder.join("logs"), &search, &test].into_iter().try_for_each(fs::create_dir_all)?;
        let lock = File::create(folder.join("lock"))?;
        if lock.try_lock().is_err() {
            return Err(
                InputError::new("another `lorimer init` is at work here", "Wait for it to end.").into()
            );
        }
        let has_run = Archive::find(project)?.is_some() && !tasks(&test)?.is_empty();
        let mut record = Self { saved: read(&folder), folder, search, test, has_run, _lock: lock };
        remove_path(&record.drafts())?;
        let is_empty = tasks(&record.search)?.is_empty() && tasks(&record.test)?.is_empty();
        let (on_disk, saved) = ([tasks(&record.search)?, tasks(&record.test)?].concat(), &mut record.saved);
        saved.given.clone_from(&tooling.given);
        saved.repository = repository.root().to_owned();
        // With every task gone, the user has cleared them away and not picked among them.
        if retry || is_empty {
            saved.commits.retain(|_, reason| !retry && reason.is_some_and(|it| it != Reason::Repeat));
            saved.patches.retain(|short, _| on_disk.iter().any(|name| name.ends_with(short)));
            saved
                .breaks
                .retain(|id, it| on_disk.contains(&format!("{BROKEN}{id}")) || (!retry && it.miss.is_some()));
            saved.asked.clear();
        }
        if is_empty {
            saved.search_commits.clear();
        }
        if saved.command != tooling.command {
            saved.command.clone_from(&tooling.command);
            record.forget_failures()?;
        }
        record.save()?;
        Ok(record)
    }

    pub fn outcome(&self, commit: &Commit) -> Option<Result<(), Reason>> {
        if [&self.search, &self.test].iter().any(|side| side.join(name(commit)).exists()) {
            return Some(Ok(()));
        }
        self.saved.commits.get(&commit.hash).map(|reason| reason.map_or(Ok(()), Err))
    }

    pub fn has_patch(&self, patch: Digest) -> bool {
        self.saved.patches.values().any(|it| *it == patch)
    }

    /// Records what came of a commit. Given its patch, it takes in the commit's task from among the drafts.
    pub fn note(
        &mut self,
        commit: &Commit,
        outcome: Result<Digest, Reason>,
        commits: &[Commit],
    ) -> io::Result<()> {
        if let Ok(patch) = outcome {
            let is_shown = |it: &Commit| {
                self.search.join(name(it)).exists() || self.saved.search_commits.contains(&it.hash)
            };
            let mut newer = commits.iter().take_while(|other| other.hash != commit.hash).chain([commit]);
            let side = if self.is_settled() && !newer.any(is_shown) { &self.test } else { &self.search };
            fs::rename(self.drafts().join(commit.short()), side.join(name(commit)))?;
            self.saved.patches.insert(commit.short().to_owned(), patch);
        }
        self.saved.commits.insert(commit.hash.clone(), outcome.err());
        self.save()
    }

    pub fn has_break(&self, id: &str) -> bool {
        let is_there = |side: &PathBuf| side.join(format!("{BROKEN}{id}")).exists();
        self.saved.breaks.contains_key(id) || is_there(&self.search) || is_there(&self.test)
    }

    /// How many breaks of a function have been tried, and how many of those gave a task.
    pub fn breaks_of(&self, function: &str) -> (usize, usize) {
        let tried = self.saved.breaks.values().filter(|it| it.function == function);
        (tried.clone().count(), tried.filter(|it| it.miss.is_none()).count())
    }

    /// Records what came of a break of the code at `commit`. Given a split, it takes in the task from among the drafts.
    pub fn note_break(
        &mut self,
        id: &str,
        function: &str,
        commit: &Commit,
        outcome: Result<Split, Miss>,
    ) -> io::Result<()> {
        if outcome == Ok(Split::Search) {
            self.saved.search_commits.insert(commit.hash.clone());
        }
        self.saved.breaks.insert(id.to_owned(), Break { function: function.to_owned(), miss: outcome.err() });
        self.save()?;
        let side = if outcome == Ok(Split::Search) { &self.search } else { &self.test };
        match outcome {
            Ok(_) => fs::rename(self.drafts().join(id), side.join(format!("{BROKEN}{id}"))),
            Err(_) => remove_path(&self.drafts().join(id)),
        }
    }

    /// Notes that a model is asked to break a function. False if one has been before.
    pub fn ask(&mut self, function: &str) -> bool {
        self.saved.asked.insert(function.to_owned())
    }

    /// `total` is over all passes.
    pub fn note_dollars(&mut self, total: f64) -> io::Result<()> {
        self.saved.dollars = total;
        self.save()
    }

    pub fn forget_failures(&mut self) -> io::Result<()> {
        self.saved.commits.retain(|_, reason| reason.is_none());
        self.saved.breaks.retain(|_, it| it.miss.is_none());
        self.save()
    }

    /// Whether the search split may have shown some fixes, so that no task can change sides any more.
    fn is_settled(&self) -> bool {
        self.has_run || !self.saved.search_commits.is_empty()
    }

    /// Makes the newer half of the history's tasks the test split. A task's workspace holds the fixes of all before it,
    /// so the other way round an editor could read the test split's answers.
    pub fn split(&self, commits: &[Commit]) -> io::Result<()> {
        self.split_within(commits, commits.len())
    }

    /// As [`Self::split`], but a task is not held out if it is known to lie more than `reach` commits back.
    pub fn split_within(&self, commits: &[Commit], reach: usize) -> io::Result<()> {
        if self.is_settled() {
            return Ok(());
        }
        let tasks = newest_first(&[&self.search, &self.test], commits)?;
        for (place, (name, side)) in tasks.iter().enumerate() {
            let is_old = commits.iter().skip(reach).any(|commit| name.ends_with(commit.short()));
            let wanted = if place < tasks.len() / 2 && !is_old { &self.test } else { &self.search };
            fs::rename(side.join(name), wanted.join(name))?;
        }
        Ok(())
    }

    /// The newest revision that holds the fix of no held-out commit.
    pub fn before_held_out(&self, commits: &[Commit]) -> io::Result<String> {
        let oldest = newest_first(&[&self.test], commits)?.pop();
        let hash = oldest.and_then(|(name, _)| Some(name.rsplit_once('-')?.1.to_owned()));
        Ok(hash.map_or("HEAD".to_owned(), |hash| format!("{hash}^")))
    }

    /// How many tasks of the search split, and of the test split, were made by breaking code.
    pub fn broken_tasks(&self) -> io::Result<[usize; 2]> {
        let count =
            |side| Ok::<_, io::Error>(tasks(side)?.iter().filter(|it| it.starts_with(BROKEN)).count());
        Ok([count(&self.search)?, count(&self.test)?])
    }

    /// The number of search tasks, and that of test tasks in each unit of evidence.
    pub fn sizes(&self) -> io::Result<(usize, Vec<usize>)> {
        let mut units = BTreeMap::<String, usize>::new();
        for name in tasks(&self.test)? {
            let tried = name.strip_prefix(BROKEN).and_then(|id| self.saved.breaks.get(id));
            *units.entry(tried.map_or(name.clone(), |it| it.function.clone())).or_default() += 1;
        }
        Ok((tasks(&self.search)?.len(), units.into_values().collect()))
    }

    /// Where tasks lie until they are verified.
    pub fn drafts(&self) -> PathBuf {
        self.folder.join("drafts")
    }

    /// Where the output that turned something down is kept.
    pub fn log(&self, name: &str) -> PathBuf {
        self.folder.join(format!("logs/{name}.txt"))
    }

    fn save(&self) -> io::Result<()> {
        let (path, partial) = (self.folder.join(FILE_NAME), self.folder.join("record.partial"));
        fs::write(&partial, serde_json::to_vec_pretty(&self.saved)?)?;
        fs::rename(partial, path)
    }
}

/// The history's tasks on these sides, each with its side.
fn newest_first<'a>(sides: &[&'a PathBuf], commits: &[Commit]) -> io::Result<Vec<(String, &'a PathBuf)>> {
    let mut found = Vec::new();
    for side in sides {
        found.extend(tasks(side)?.into_iter().filter(|it| !it.starts_with(BROKEN)).map(|name| (name, *side)));
    }
    let order: Vec<String> = commits.iter().map(name).collect();
    let age = |name: &String| order.iter().position(|it| it == name).unwrap_or(usize::MAX);
    found.sort_by(|(a, _), (b, _)| age(a).cmp(&age(b)).then(b.cmp(a)));
    Ok(found)
}

fn name(commit: &Commit) -> String {
    format!("{}-{}", commit.date, commit.short())
}

fn tasks(side: &Path) -> io::Result<Vec<String>> {
    Ok(names(side)?.into_iter().filter(|name| name != POOLED).collect())
}

fn names(folder: &Path) -> io::Result<Vec<String>> {
    let folders = fs::read_dir(folder)?.flatten().filter(|entry| entry.path().is_dir());
    let mut names: Vec<String> = folders.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    names.sort();
    Ok(names)
}
