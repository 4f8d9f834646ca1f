//! The one place where the user's own files change.

mod files;

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use lorimer_archive::{Application, Archive};
use lorimer_core::config::Config;
use lorimer_core::harness::{File, Harness, Patterns};
use lorimer_core::{InputError, text};

use crate::{EngineError, Project};

/// A checked change to the harness folder, not yet made.
pub struct Change {
    pub folder: PathBuf,
    /// The folder's path from the project's, under which its applications are recorded.
    name: PathBuf,
    /// The project whose whole harness must come out as `to`, if `to` was tested.
    tested_in: Option<Config>,
    pub from: Harness,
    pub to: Harness,
    /// The files that are not yet as `to` has them.
    pub paths: Vec<String>,
    /// The earlier `apply` that this change undoes, if it is an undo.
    undoes: Option<Application>,
}

/// Why an edit of the user's harness could not be applied, or would not work once applied. `None` if it is fine.
pub(crate) fn obstacle(config: &Config, own: &Harness, edited: &Harness) -> Option<String> {
    strays(config, own, edited)
        .or_else(|| parted_links(config, own, edited))
        .or_else(|| own.broken_template(edited))
        .or_else(|| lorimer_runtime::needs_lorimer(own, edited))
}

/// Two paths that are one file in the user's folder, through a link, cannot be given different contents.
fn parted_links(config: &Config, own: &Harness, edited: &Harness) -> Option<String> {
    let folder = config.harness_folder();
    let inode = |path: &str| std::fs::metadata(folder.join(path)).ok().map(|it| (it.dev(), it.ino()));
    own.changed_paths(edited).into_iter().find_map(|path| {
        let (before, after) = (own.files().get(path)?, edited.files().get(path)?);
        let (twin, _) = own.files().iter().find(|&(twin, file)| {
            file == before
                && edited.files().get(twin).is_some_and(|it| it != after)
                && inode(twin).is_some_and(|it| Some(it) == inode(path))
        })?;
        Some(format!(
            "{path} and {twin} are one file in the user's folder, through a link, so both need the same edit"
        ))
    })
}

/// Why the change from `from` to `to` could not be applied, if it reaches files that `include` leaves out.
fn strays(config: &Config, from: &Harness, to: &Harness) -> Option<String> {
    let include = Patterns::new(&config.include).ok().filter(|_| !config.include.is_empty())?;
    let paths: Vec<&str> = from.changed_paths(to).into_iter().filter(|path| !include.matches(path)).collect();
    (!paths.is_empty()).then(|| {
        format!(
            "it writes {}, outside the harness. Only paths that match these patterns count: {}",
            text::one_line(&paths.join(", "), 400),
            config.include.join(" ")
        )
    })
}

impl Change {
    /// Plans the change from `from` to `to`. Fails if the folder has other edits, since only `to` itself was tested.
    pub fn plan(config: &Config, from: Harness, to: Harness) -> Result<Self, EngineError> {
        if let Some(problem) = strays(config, &from, &to) {
            let problem = format!("this change cannot be applied: {problem}");
            return Err(config.error("include", problem, "Add those paths to `include`.").into());
        }
        let change = Self::between(&config.root, &config.harness, from, to)?;
        let change = Self { tested_in: Some(config.clone()), ..change };
        let edited = change.mismatches(config, &change.paths)?;
        if edited.is_empty() {
            return Ok(change);
        }
        let problem = format!(
            "the result would not be the harness that was tested, because of newer edits in {}. Nothing was changed.",
            text::one_line(&edited.join(", "), 400)
        );
        let remedy = "Put those edits aside, apply, and then measure them with `lorimer eval`. List a file that is no \
                      part of the harness under `exclude`.";
        Err(InputError::new(problem, remedy).in_file(&change.folder).into())
    }

    /// Plans a change to some files of the folder `name`, under `root`, and says nothing of its other files. Fails
    /// unless each file that it touches matches either `from` or `to`.
    pub fn between(root: &Path, name: &Path, from: Harness, to: Harness) -> Result<Self, EngineError> {
        let folder: PathBuf = root.join(name).components().collect();
        let (mut paths, mut edited) = (Vec::new(), Vec::new());
        for path in from.changed_paths(&to) {
            let place = folder.join(path);
            let is_as = |harness: &Harness| match harness.files().get(path) {
                Some(file) => File::read(&place).is_ok_and(|found| found == *file),
                None => !place.is_file(),
            };
            if !is_as(&to) {
                (if is_as(&from) { &mut paths } else { &mut edited }).push(path.to_owned());
            }
        }
        if !edited.is_empty() {
            let problem =
                format!("newer edits would be overwritten, in {}. Nothing was changed.", edited.join(", "));
            let remedy =
                "Put those edits aside and try again, or merge by hand: `lorimer diff` prints the patch.";
            return Err(InputError::new(problem, remedy).in_file(folder).into());
        }
        Ok(Self { folder, name: name.to_owned(), tested_in: None, from, to, paths, undoes: None })
    }

    /// The files, apart from those `pending`, in which the user's harness now differs from `to`.
    fn mismatches(&self, config: &Config, pending: &[String]) -> Result<Vec<String>, EngineError> {
        let now = match self.folder.exists() {
            // Loading the tasks is how copies of them are recognised, but `apply` must work if they cannot be loaded.
            true => Project::load(config.clone()).map(|project| project.harness).or_else(|_| {
                Project::read_without_copies(config, &self.folder, &[]).map(|(harness, _)| harness)
            })?,
            false => Harness::new(Default::default()),
        };
        // Ignore a file that is on disk but no longer counts as harness, such as a log that was empty at the start.
        let was_clutter = |path: &str| {
            self.from.files().get(path) == self.to.files().get(path)
                && !now.files().contains_key(path)
                && self.folder.join(path).is_file()
        };
        let paths = now.changed_paths(&self.to).into_iter().filter(|path| !was_clutter(path));
        Ok(paths.map(str::to_owned).filter(|path| !pending.contains(path)).collect())
    }

    /// Plans to reverse the last application to any of the folders `names`. Files that it did not touch may have been
    /// edited since.
    pub fn plan_undo(root: &Path, names: &[PathBuf], archive: &Archive) -> Result<Self, EngineError> {
        let nothing =
            || InputError::new("there is nothing to undo", "`lorimer apply` has not changed this harness.");
        let mut applications = Vec::new();
        for name in names {
            applications.extend(archive.last_application(name)?.map(|last| (name, last)));
        }
        let (name, last) =
            applications.into_iter().max_by_key(|(_, last)| last.number).ok_or_else(nothing)?;
        let change = Self::between(root, name, archive.harness(last.after)?, archive.harness(last.before)?)?;
        Ok(Self { undoes: Some(last), ..change })
    }

    /// Makes the whole change, or puts back what it had written. A kill between two files is finished, or undone, by
    /// running `apply` again.
    pub fn make(&self, archive: &Archive) -> Result<(), EngineError> {
        let found = files::originals(&self.folder, &self.paths);
        let last = archive.last_application(&self.name)?.map(|last| (last.before, last.after));
        let is_new =
            self.undoes.is_none() && !self.paths.is_empty() && last != Some((self.from.id(), self.to.id()));
        let pushed =
            is_new.then(|| archive.push_application(&self.name, &self.from, &self.to, &found)).transpose()?;
        let originals = self.undoes.as_ref().map_or(&[][..], |undone| &undone.originals);
        let written = files::write(&self.folder, &self.paths, &self.to, originals).map_err(EngineError::from);
        match written.and_then(|()| self.check_result()) {
            Ok(()) => {
                self.undoes.as_ref().map_or(Ok(()), |undone| Ok(archive.pop_application(undone.number)?))
            }
            Err(error) => {
                files::write(&self.folder, &self.paths, &self.from, &found)?;
                pushed.into_iter().try_for_each(|number| archive.pop_application(number))?;
                Err(error)
            }
        }
    }

    fn check_result(&self) -> Result<(), EngineError> {
        let Some(config) = &self.tested_in else { return Ok(()) };
        let paths = self.mismatches(config, &[])?;
        if paths.is_empty() {
            return Ok(());
        }
        let problem = format!(
            "the result would not be the harness that was tested: {} would be ignored, excluded, or changed through a \
             link. Nothing was changed.",
            text::one_line(&paths.join(", "), 400)
        );
        let remedy = "Take those paths out of .gitignore and `exclude`, or put copies in place of the links.";
        Err(InputError::new(problem, remedy).in_file(&self.folder).into())
    }
}
