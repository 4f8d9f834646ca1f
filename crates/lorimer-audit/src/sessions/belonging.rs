//! Whether a session ran in this repository: here, in another checkout, or on someone else's machine.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use lorimer_history::Repository;
use lorimer_transcripts::{Format, Transcript, calls};

use crate::tree::{self, Tree};

/// What a transcript shows of where it ran, the least wanted first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Belonging {
    Elsewhere,
    /// Its folder is unknown here, and it read no file that would tell.
    Doubtful,
    /// It names no folder, and nothing speaks against it.
    Unplaced,
    Here,
}

pub(super) struct Judge<'a> {
    tree: &'a Tree,
    /// For each folder on this machine that is under git, whether it is a checkout of this repository.
    checkouts: HashMap<String, Option<bool>>,
    commits: HashMap<String, bool>,
    /// The last part of each remote's address.
    remotes: Vec<String>,
}

impl<'a> Judge<'a> {
    pub fn new(tree: &'a Tree) -> Self {
        let listed = tree
            .repository
            .as_ref()
            .and_then(|it| it.read(&["remote", "--verbose"]).ok())
            .unwrap_or_default();
        let addresses = listed.lines().filter_map(|line| line.split_whitespace().nth(1));
        let name =
            |address: &str| tree::name(address.trim_end_matches('/').trim_end_matches(".git")).to_owned();
        Self {
            tree,
            checkouts: HashMap::new(),
            commits: HashMap::new(),
            remotes: addresses.map(name).collect(),
        }
    }

    pub fn of(&mut self, transcript: &Transcript) -> Belonging {
        let is = |is_here| if is_here { Belonging::Here } else { Belonging::Elsewhere };
        let pull =
            transcript.trajectory.session_id.as_deref().filter(|_| transcript.format == Format::Review);
        if let Some((_, name)) = pull.and_then(|pull| pull.split('#').next()?.split_once('/')) {
            let has_commit = transcript.commit.as_ref().is_some_and(|it| self.has_commit(it));
            let is_other = !self.remotes.is_empty() && !self.is_own_name(name) && !has_commit;
            return if is_other { Belonging::Elsewhere } else { Belonging::Unplaced };
        }
        let Some(folder) = &transcript.folder else { return Belonging::Unplaced };
        let real = Path::new(folder).canonicalize().unwrap_or_else(|_| folder.into());
        if real.starts_with(&self.tree.root)
            || transcript.commit.as_ref().is_some_and(|it| self.has_commit(it))
        {
            return Belonging::Here;
        }
        if let Some(is_ours) = self.is_checkout(folder) {
            return is(is_ours);
        }
        let is_namesake = folder.split(['/', '\\']).any(|part| self.is_own_name(part));
        let steps = transcript.agents().into_iter().flat_map(|agent| &agent.steps);
        let read = steps.flat_map(|step| {
            let worked =
                step.tool_calls.iter().filter(|call| !step.result_of(call).is_some_and(calls::failed));
            worked.flat_map(calls::files_read)
        });
        // Every repository has a README.md, so only what lies in a folder tells.
        let read: BTreeSet<String> =
            read.filter_map(|path| relative(&path, Some(folder))).filter(|it| it.contains('/')).collect();
        let there = read.iter().filter(|path| self.tree.ending_in(path).next().is_some()).count();
        match read.len() {
            0 if is_namesake => Belonging::Here,
            0 => Belonging::Doubtful,
            all => is(2 * there > all || (is_namesake && there > 0)),
        }
    }

    fn is_own_name(&self, name: &str) -> bool {
        let folder = self.tree.root.file_name().and_then(|name| name.to_str());
        self.remotes.iter().map(String::as_str).chain(folder).any(|own| own.eq_ignore_ascii_case(name))
    }

    fn has_commit(&mut self, commit: &str) -> bool {
        let is_hash = commit.len() >= 7 && commit.chars().all(|c| c.is_ascii_hexdigit());
        let repository = self.tree.repository.as_ref().filter(|_| is_hash);
        let look_up = || {
            repository.is_some_and(|it| it.read(&["cat-file", "-e", &format!("{commit}^{{commit}}")]).is_ok())
        };
        *self.commits.entry(commit.to_owned()).or_insert_with(look_up)
    }

    /// Two checkouts of one repository share its first commit.
    fn is_checkout(&mut self, folder: &str) -> Option<bool> {
        if let Some(known) = self.checkouts.get(folder) {
            return *known;
        }
        let path = Some(Path::new(folder)).filter(|path| path.is_absolute() && path.is_dir());
        let other = path.and_then(|path| Repository::around(path).ok().flatten());
        let firsts =
            other.map(|other| other.read(&["rev-list", "--max-parents=0", "HEAD"]).unwrap_or_default());
        let is_ours = firsts.map(|firsts| firsts.lines().any(|first| self.has_commit(first)));
        self.checkouts.insert(folder.to_owned(), is_ours);
        is_ours
    }
}

/// A path that a session named, from its working folder. `None` if it lies outside.
pub(super) fn relative(path: &str, folder: Option<&str>) -> Option<String> {
    let (path, folder) = (path.replace('\\', "/"), folder.map(|it| it.replace('\\', "/")));
    let inner = folder.and_then(|folder| {
        Some(path.strip_prefix(folder.trim_end_matches('/'))?.strip_prefix('/')?.to_owned())
    });
    let path = inner.unwrap_or(path);
    tree::join("", &path).filter(|_| !path.starts_with(['/', '~']) && !path.contains(':'))
}
