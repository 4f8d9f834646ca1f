//! The files of the audited folder, and what git knows of those that are not there.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use ignore::gitignore::Gitignore;
use lorimer_core::{InputError, decode};
use lorimer_history::Repository;

/// The largest file that is read.
pub(crate) const MAX_FILE_BYTES: u64 = 1 << 20;
/// The most entries of a folder that is not under git.
const MAX_ENTRIES: usize = 200_000;
/// How far back deleted files are looked for.
const COMMITS: &str = "--max-count=2000";
/// In commits.
const LONG_HISTORY: &str = "20";

/// Paths are relative to the root, and written with `/`.
pub(crate) struct Tree {
    pub root: PathBuf,
    pub files: BTreeSet<String>,
    /// Every file and folder, by its last part.
    by_name: HashMap<String, Vec<String>>,
    pub repository: Option<Repository>,
    /// Each `.gitignore`, after its folder.
    ignores: Vec<(String, Gitignore)>,
    /// Each file that git has seen deleted, with the commit that last did so.
    deleted: OnceCell<BTreeMap<String, String>>,
    has_history: OnceCell<bool>,
}

impl Tree {
    pub fn read(root: &Path) -> Result<Self, InputError> {
        let repository = Repository::around(root)?.filter(|it| it.root() == root);
        let files = match &repository {
            Some(repository) => {
                let gone = repository.read(&["ls-files", "-z", "--deleted"])?;
                let gone: HashSet<&str> = gone.split_terminator('\0').collect();
                repository.files()?.into_iter().filter(|file| !gone.contains(file.as_str())).collect()
            }
            None => walk(root)?,
        };
        let all: BTreeSet<&str> =
            files.iter().flat_map(|file| ancestors(file.trim_end_matches('/'))).collect();
        let mut by_name: HashMap<String, Vec<String>> = HashMap::new();
        for path in all.into_iter().filter(|path| !path.is_empty()) {
            by_name.entry(name(path).to_owned()).or_default().push(path.to_owned());
        }
        let ignores = by_name.get(".gitignore").into_iter().flatten();
        let ignores =
            ignores.map(|file| (parent(file).to_owned(), Gitignore::new(root.join(file)).0)).collect();
        Ok(Self {
            root: root.to_owned(),
            files,
            by_name,
            repository,
            ignores,
            deleted: OnceCell::new(),
            has_history: OnceCell::new(),
        })
    }

    /// Whether it is on disk, ignored or not, or git has it and a sparse checkout leaves it out.
    pub fn has(&self, path: &str) -> bool {
        self.named(name(path)).any(|known| known == path) || self.root.join(path).exists()
    }

    pub fn is_folder(&self, path: &str) -> bool {
        self.root.join(path).is_dir()
    }

    /// The files and folders with this last part.
    pub fn named(&self, name: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.by_name.get(name).into_iter().flatten().map(String::as_str)
    }

    /// The files and folders whose last parts are `ending`.
    pub fn ending_in<'a>(&'a self, ending: &'a str) -> impl Iterator<Item = &'a str> {
        self.named(name(ending)).filter(move |path| ends_in(path, ending))
    }

    /// Whether it lies in a submodule or in another repository, which may not be checked out.
    pub fn is_in_submodule(&self, path: &str) -> bool {
        let is_listed = |above: &str| self.files.contains(above) || self.files.contains(&format!("{above}/"));
        ancestors(path).skip(1).any(|above| is_listed(above) && !self.root.join(above).is_file())
    }

    /// Whether git would ignore it, as a file or as a folder.
    pub fn is_ignored(&self, path: &str) -> bool {
        self.ignores.iter().any(|(folder, patterns)| {
            let inner = if folder.is_empty() { Some(path) } else { path.strip_prefix(&format!("{folder}/")) };
            // A folder is often ignored by what is in it, as in `logs/*`.
            let paths = inner.into_iter().flat_map(|inner| [inner.to_owned(), format!("{inner}/-")]);
            paths.into_iter().any(|path| patterns.matched_path_or_any_parents(path, false).is_ignore())
        })
    }

    /// The deleted files, and folders of them, that `is_it` picks, each after a commit that deleted it.
    pub fn deletions(&self, is_it: impl Fn(&str) -> bool) -> impl Iterator<Item = (&str, &str)> {
        let deleted = self.deleted.get_or_init(|| self.read_deletions()).iter();
        deleted
            .filter_map(move |(file, commit)| Some((commit.as_str(), ancestors(file).find(|it| is_it(it))?)))
    }

    /// Whether git has all of a history that is long enough for a missing path to have been in it.
    pub fn has_history(&self) -> bool {
        let says = |arguments: &[&str], answer: &str| {
            self.repository
                .as_ref()
                .is_some_and(|it| it.read(arguments).is_ok_and(|said| said.trim() == answer))
        };
        *self.has_history.get_or_init(|| {
            says(&["rev-parse", "--is-shallow-repository"], "false")
                && says(&["rev-list", "--count", "--max-count", LONG_HISTORY, "HEAD"], LONG_HISTORY)
        })
    }

    /// Whether a commit added this file, or one in this folder.
    pub fn was_added_by(&self, commit: &str, path: &str) -> bool {
        let arguments =
            ["diff-tree", "-r", "--no-commit-id", "--no-renames", "--diff-filter=A", commit, "--", path];
        self.repository.as_ref().is_some_and(|it| it.read(&arguments).is_ok_and(|added| !added.is_empty()))
    }

    /// Today's file that a commit renamed `path` to, if git sees a rename.
    pub fn renamed_by(&self, commit: &str, path: &str) -> Option<&str> {
        let arguments =
            ["diff-tree", "-r", "-z", "--no-commit-id", "--name-status", "-M", "--diff-filter=R", commit];
        let renames = self.repository.as_ref()?.read(&arguments).ok()?;
        let fields: Vec<&str> = renames.split_terminator('\0').collect();
        let rename = fields.chunks_exact(3).find(|rename| rename[1] == path)?;
        self.files.get(rename[2]).map(String::as_str)
    }

    fn read_deletions(&self) -> BTreeMap<String, String> {
        let Some(repository) = &self.repository else { return BTreeMap::new() };
        let plain = ["--no-renames", "--no-show-signature", "--format=%x01%h"];
        let arguments = [&["log", "-z", "--diff-filter=D", "--name-only", COMMITS][..], &plain].concat();
        let log = repository.read(&arguments).unwrap_or_default();
        let mut deleted = BTreeMap::new();
        for record in log.split('\x01').rev() {
            let mut fields = record.split_terminator('\0').map(str::trim);
            let commit = fields.next().unwrap_or_default();
            deleted.extend(fields.map(|file| (file.to_owned(), commit.to_owned())));
        }
        deleted
    }

    /// Those of `paths` that the repository's code or settings name, and so may make when they run.
    pub fn named_in_code<'a>(&self, paths: &[&'a str]) -> HashSet<&'a str> {
        let Some(repository) = self.repository.as_ref().filter(|_| !paths.is_empty()) else {
            return HashSet::new();
        };
        let patterns = paths.iter().flat_map(|path| ["-e", path]);
        let options = ["grep", "--no-color", "--no-line-number", "--no-column", "-I", "-F", "-o", "-z"];
        // It fails when there is no match.
        let found =
            repository.read(&options.into_iter().chain(patterns).collect::<Vec<_>>()).unwrap_or_default();
        let is_code = |file: &str| {
            lorimer_history::agent_place(file).is_none()
                && ![".md", ".mdc", ".mdx", ".txt", ".rst", "rules"]
                    .iter()
                    .any(|ending| file.ends_with(ending))
        };
        let found = found.lines().filter_map(|line| line.split_once('\0')).filter(|(file, _)| is_code(file));
        let found: HashSet<&str> = found.map(|(_, path)| path).collect();
        paths.iter().copied().filter(|path| found.contains(path)).collect()
    }

    /// The text of a file that is only searched. Empty if it cannot be read, or is too large.
    pub fn text(&self, path: &str) -> String {
        let path = self.root.join(path);
        let is_readable = fs::metadata(&path).is_ok_and(|it| it.is_file() && it.len() <= MAX_FILE_BYTES);
        is_readable
            .then(|| fs::read(path).ok())
            .flatten()
            .map(|bytes| decode::lossy(&bytes))
            .unwrap_or_default()
    }

    /// Where a path leads once links are followed, unless that is nowhere, or outside the root.
    pub fn real(&self, path: &str) -> Option<String> {
        Some(self.root.join(path).canonicalize().ok()?.strip_prefix(&self.root).ok()?.to_str()?.to_owned())
    }
}

fn walk(root: &Path) -> Result<BTreeSet<String>, InputError> {
    let mut walk = WalkBuilder::new(root);
    walk.hidden(false).parents(false).require_git(false).filter_entry(|it| it.file_name() != "node_modules");
    let entries: Vec<_> = walk.build().flatten().take(MAX_ENTRIES + 1).collect();
    if entries.len() > MAX_ENTRIES {
        let problem =
            format!("it is no git repository, and has more than the limit of {MAX_ENTRIES} entries");
        return Err(InputError::new(problem, "Run `lorimer audit` in a repository.").in_file(root));
    }
    let files = entries.iter().filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()));
    Ok(files.filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_str()?.to_owned())).collect())
}

pub(crate) fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Empty at the top.
pub(crate) fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

/// The path itself, and each folder above it, down to the empty path of the top.
pub(crate) fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| (!path.is_empty()).then(|| parent(path)))
}

pub(crate) fn ends_in(path: &str, ending: &str) -> bool {
    path.strip_suffix(ending).is_some_and(|start| start.is_empty() || start.ends_with('/'))
}

/// Where `relative` leads from `folder`, unless that is above the top.
pub(crate) fn join(folder: &str, relative: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(relative.split('/')).filter(|part| !["", "."].contains(part)) {
        if part == ".." {
            parts.pop()?;
        } else {
            parts.push(part);
        }
    }
    Some(parts.join("/"))
}
