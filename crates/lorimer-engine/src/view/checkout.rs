//! A repository's files for its editors to check facts in: those of one search task, less any held-out task's fix.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{fs, io};

use lorimer_archive::remove_path;
use lorimer_core::config::ViewLevel;
use lorimer_core::decode;
use lorimer_core::task::Task;
use lorimer_core::tree::Tree;

use crate::{EngineError, Project};

const WITHHELD: &str = "This file is in the repository. Its content is withheld here.\n";
/// A larger file is data, and is only named.
const MAX_FILE_BYTES: u64 = 1 << 20;
/// Git's objects would hold what is withheld.
const LEFT_OUT: [&str; 2] = [".git", "node_modules"];

/// What a held-out task's solution does to one file.
struct Fix {
    added: BTreeSet<String>,
    removed: BTreeSet<String>,
}

/// Whether the project's editors get a checkout.
pub(crate) fn is_offered(project: &Project) -> bool {
    let config = &project.config;
    let has_files = project.search.iter().any(|task| starting_folder(task).is_some());
    !config.include.is_empty() && config.editor.view == ViewLevel::Traces && has_files
}

/// Writes `folder`, unless it is there already. Of the search tasks, it takes the one with least to withhold.
pub(super) fn show(project: &Project, tasks: &[&Task], folder: &Path) -> Result<(), EngineError> {
    if !is_offered(project) || folder.exists() {
        return Ok(());
    }
    let fixes = fixes(&project.test)?;
    let withheld_from = |root: &Path| -> BTreeSet<&Path> {
        let holds_one = |(name, fixes): &(&PathBuf, &Vec<Fix>)| {
            lines(&root.join(name)).is_some_and(|lines| fixes.iter().any(|fix| fix.is_in(&lines)))
        };
        fixes.iter().filter(holds_one).map(|(name, _)| name.as_path()).collect()
    };
    let choices = tasks
        .iter()
        .filter_map(|task| Some((task.visible.files.as_ref()?, withheld_from(starting_folder(task)?))));
    let Some((tree, withheld)) =
        choices.min_by_key(|(tree, withheld)| (withheld.len(), usize::MAX - tree.entries))
    else {
        return Ok(());
    };
    let unfinished = folder.with_extension("unfinished");
    remove_path(&unfinished)?;
    copy(tree, &withheld, &unfinished)?;
    Ok(fs::rename(unfinished, folder)?)
}

fn copy(tree: &Tree, withheld: &BTreeSet<&Path>, folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    for entry in tree.list()? {
        let path = folder.join(&entry.name);
        if entry.name.iter().any(|part| LEFT_OUT.iter().any(|name| part == *name)) {
            continue;
        } else if entry.metadata.is_dir() {
            fs::create_dir_all(path)?;
        } else if entry.metadata.is_symlink() {
            fs::write(path, format!("This is a link to {}.\n", fs::read_link(entry.source)?.display()))?;
        } else if withheld.contains(entry.name.as_path()) || entry.metadata.len() > MAX_FILE_BYTES {
            fs::write(path, WITHHELD)?;
        } else {
            fs::copy(entry.source, path)?;
        }
    }
    Ok(())
}

fn starting_folder(task: &Task) -> Option<&Path> {
    task.visible.files.as_ref()?.folder()
}

/// By the path of each file. A drafted task keeps the files of its solution in `solution/files`.
fn fixes(tasks: &[Task]) -> Result<BTreeMap<PathBuf, Vec<Fix>>, EngineError> {
    let mut fixes = BTreeMap::<_, Vec<_>>::new();
    for task in tasks {
        let solution = task.visible.task_environment.as_ref().map(|it| it.folder.join("solution/files"));
        let Some((solution, start)) = solution.filter(|it| it.is_dir()).zip(starting_folder(task)) else {
            continue;
        };
        for entry in Tree::read(&[solution], &[])?.list()? {
            let Some(after) = lines(&entry.source) else { continue };
            let before = lines(&start.join(&entry.name)).unwrap_or_default();
            fixes
                .entry(entry.name)
                .or_default()
                .push(Fix { added: &after - &before, removed: &before - &after });
        }
    }
    Ok(fixes)
}

/// The lines of a plain file, trimmed.
fn lines(path: &Path) -> Option<BTreeSet<String>> {
    path.symlink_metadata().ok().filter(|it| it.is_file() && it.len() <= MAX_FILE_BYTES)?;
    Some(decode::lossy(&fs::read(path).ok()?).lines().map(|line| line.trim().to_owned()).collect())
}

impl Fix {
    /// Later commits may have changed some of its lines, so half of them are enough.
    fn is_in(&self, lines: &BTreeSet<String>) -> bool {
        match self.added.len() {
            0 => self.removed.is_empty() || !self.removed.is_subset(lines),
            added => 2 * self.added.intersection(lines).count() >= added,
        }
    }
}
