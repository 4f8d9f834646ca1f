//! One commit as the makings of a task, or the reason why it is none.

use std::collections::HashMap;

use lorimer_core::{Digest, InputError, tree};
use serde::{Deserialize, Serialize};

use super::git::{Commit, Entry, Mode, Repository};
use super::paths::Purpose;
use super::{Drafting, Pass};

const MAX_CODE_FILES: usize = 20;
/// A larger file is data, and says nothing of names or behaviour.
const MAX_TEXT_BYTES: u64 = 1 << 20;
const MAX_TEXT_FILES: usize = 200;

/// Why a commit gives no task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Merge,
    First,
    NoCode,
    NoTests,
    Huge,
    Submodule,
    Repeat,
    Unreadable,
    PassesBefore,
    FailsAfter,
    Slow,
    Flaky,
    Unclear,
}

impl Reason {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Merge => "a merge",
            Self::First => "no parent to start from",
            Self::NoCode => "only documents, settings or tests change",
            Self::NoTests => "no test file that the command runs changes",
            Self::Huge => "too large",
            Self::Submodule => "a submodule changes",
            Self::Repeat => "the same patch as another task",
            Self::Unreadable => "its files cannot be a task folder",
            Self::PassesBefore => "the tests pass without it",
            Self::FailsAfter => "the tests that fail without it fail with it too",
            Self::Slow => "the tests ran out of time",
            Self::Flaky => "the tests are flaky",
            Self::Unclear => "no fair instruction can be written",
        }
    }
}

pub(crate) struct Change<'a> {
    pub commit: &'a Commit,
    /// Every file but the agent files, at the parent and at the commit.
    pub before: Vec<Entry>,
    pub after: Vec<Entry>,
    /// The paths that differ between the two.
    pub paths: Vec<String>,
    /// The test command, for this commit's tests.
    pub command: String,
    pub suite_command: String,
}

/// The text of what a commit changes.
#[derive(Default)]
pub(crate) struct Text {
    pub code: Vec<Edited>,
    pub tests: Vec<Edited>,
}

#[derive(Default)]
pub(crate) struct Edited {
    pub path: String,
    pub before: String,
    pub after: String,
    /// The lines that the commit adds.
    pub added: String,
}

impl<'a> Change<'a> {
    pub fn read(commit: &'a Commit, pass: &Pass) -> Result<Result<Self, Reason>, InputError> {
        let Drafting { repository, tooling, limits, .. } = pass.drafting;
        let parent = match &commit.parents[..] {
            [] => return Ok(Err(Reason::First)),
            [parent] => parent,
            _ => return Ok(Err(Reason::Merge)),
        };
        let changed = repository.changes(parent, &commit.hash)?;
        let of = |purpose| changed.iter().filter(move |file| Purpose::of(&file.path) == purpose);
        if of(Purpose::Code).next().is_none() {
            return Ok(Err(Reason::NoCode));
        }
        let is_run = |path: &str| {
            tooling.packages.is_empty() || tooling.packages.iter().any(|it| path.starts_with(it))
        };
        if !of(Purpose::Test).any(|file| is_run(&file.path)) {
            return Ok(Err(Reason::NoTests));
        }
        if of(Purpose::Code).count() > MAX_CODE_FILES
            || of(Purpose::Code).map(|file| file.lines).sum::<usize>() > limits.lines
        {
            return Ok(Err(Reason::Huge));
        }
        let (before, after) = (files(repository, parent)?, files(repository, &commit.hash)?);
        let paths =
            changed.into_iter().map(|file| file.path).filter(|path| Purpose::of(path) != Purpose::Agent);
        let paths: Vec<String> = paths.collect();
        if before
            .iter()
            .chain(&after)
            .any(|entry| entry.mode == Mode::Submodule && paths.contains(&entry.path))
        {
            return Ok(Err(Reason::Submodule));
        }
        if before.len() > tree::MAX_ENTRIES || before.iter().map(|it| it.bytes).sum::<u64>() > tree::MAX_BYTES
        {
            return Ok(Err(Reason::Unreadable));
        }
        let mut tests = test_files(&after);
        let suite_command = pass.runner.whole(&tests);
        tests.retain(|path| paths.iter().any(|it| it == path));
        Ok(match pass.runner.own(&tests) {
            Some(command) => Ok(Self { commit, before, after, paths, command, suite_command }),
            None => Err(Reason::NoTests),
        })
    }

    /// The same for two commits that make one change to the code, as when a fix is picked onto another branch.
    pub fn patch_id(&self, repository: &Repository) -> Result<Digest, InputError> {
        let code = self.paths.iter().map(String::as_str).filter(|path| Purpose::of(path) == Purpose::Code);
        repository.patch_id(&self.commit.parents[0], &self.commit.hash, &code.collect::<Vec<_>>())
    }

    pub fn text(&self, repository: &Repository) -> Result<Text, InputError> {
        let [before, after] = [&self.before, &self.after]
            .map(|entries| entries.iter().map(|entry| (&entry.path, entry)).collect::<HashMap<_, _>>());
        let mut text = Text::default();
        for path in &self.paths {
            let list = match Purpose::of(path) {
                Purpose::Code => &mut text.code,
                Purpose::Test => &mut text.tests,
                _ => continue,
            };
            let sides = [before.get(path), after.get(path)];
            if list.len() == MAX_TEXT_FILES || sides.iter().flatten().any(|it| it.bytes > MAX_TEXT_BYTES) {
                continue;
            }
            let [before, after] = sides.map(|side| side.map_or(Ok(String::new()), |it| repository.text(it)));
            let added = repository.added(&self.commit.parents[0], &self.commit.hash, path)?;
            list.push(Edited { path: path.clone(), before: before?, after: after?, added });
        }
        Ok(text)
    }
}

/// A commit's files, less its agent files: the harness under test takes their place.
pub(crate) fn files(repository: &Repository, commit: &str) -> Result<Vec<Entry>, InputError> {
    let mut entries = repository.tree(commit)?;
    entries.retain(|entry| Purpose::of(&entry.path) != Purpose::Agent);
    Ok(entries)
}

pub(crate) fn test_files(entries: &[Entry]) -> Vec<&str> {
    entries.iter().map(|it| it.path.as_str()).filter(|path| Purpose::of(path) == Purpose::Test).collect()
}

/// One part of each file, end to end.
pub(crate) fn joined(files: &[Edited], part: impl Fn(&Edited) -> &String) -> String {
    files.iter().map(|file| part(file).as_str()).collect::<Vec<_>>().join("\n")
}
