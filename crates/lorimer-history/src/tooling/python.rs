//! Python in the sandbox: the project's environment, with the task's code in place of today's.

use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use lorimer_core::InputError;

use super::{Tooling, WORKDIR, ask, read};
use crate::paths::Purpose;

const ENVIRONMENTS: [&str; 2] = [".venv", "venv"];
/// Prints where imports are looked for. setuptools keeps some editable installs in a finder, and not on `sys.path`.
const IMPORT_FOLDERS: &str = "import os, sys
finders = [module for name, module in sys.modules.items() if name.startswith('__editable__')]
mapped = [os.path.dirname(path) for finder in finders for path in getattr(finder, 'MAPPING', {}).values()]
print(*sys.path, *mapped, sep='\\n')";

/// The words that start the project's own Python.
pub(super) fn interpreter(root: &Path, launcher: Option<&str>) -> Vec<String> {
    if let Some(launcher) = launcher {
        return launcher.split_whitespace().chain(["python"]).map(str::to_owned).collect();
    }
    let own = ENVIRONMENTS.iter().map(|name| root.join(name).join("bin/python3")).find(|it| it.exists());
    vec![own.map_or("python3".to_owned(), |path| path.to_string_lossy().into_owned())]
}

/// Refuses to run tests that import pytest without it.
pub(super) fn check_needs_no_pytest(root: &Path, files: &[String]) -> Result<(), InputError> {
    let mut tests = files.iter().filter(|file| file.ends_with(".py") && Purpose::of(file) == Purpose::Test);
    if !tests.any(|file| read(root, file).lines().any(|line| line == "import pytest")) {
        return Ok(());
    }
    let remedy = match () {
        () if root.join("uv.lock").exists() => {
            "Run `uv sync`, with the group or extra that holds pytest, and repeat the command."
        }
        () if root.join("poetry.lock").exists() => {
            "Run `poetry install`, and add --test \"poetry run pytest {tests}\"."
        }
        () => "Install the project and its test packages in .venv, and repeat the command.",
    };
    Err(InputError::new("the tests cannot run: they import pytest, which is not installed", remedy))
}

impl Tooling {
    pub(super) fn add_python(
        &mut self,
        root: &Path,
        python: &[String],
        is_needed: bool,
    ) -> Result<(), InputError> {
        if let Err(error) = self.add(python, root) {
            return if is_needed { Err(error) } else { Ok(()) };
        }
        let environment = self.env.get("VIRTUAL_ENV").map(PathBuf::from);
        let program =
            self.on_path("python3").map_or("python3".into(), |it| it.to_string_lossy().into_owned());
        let folders = ask(&[&program, "-B", "-E", "-c", IMPORT_FOLDERS], Path::new("/")).unwrap_or_default();
        let is_installed = |folder: &PathBuf| environment.as_ref().is_some_and(|it| folder.starts_with(it));
        let folders = folders
            .lines()
            .filter(|it| it.starts_with('/'))
            .filter_map(|it| Path::new(it).canonicalize().ok());
        let editable = folders
            .filter(|it| !is_installed(it) && !it.ancestors().any(|it| it.join("conda-meta").exists()));

        // An editable install points at today's code. The task's own takes its place.
        let source = Some(root.join("src")).filter(|it| it.is_dir() && !it.join("__init__.py").exists());
        let own: Vec<PathBuf> = editable.chain(source).chain([root.to_owned()]).collect();
        for folder in own.iter().rev().filter_map(|folder| folder.strip_prefix(root).ok()) {
            self.prepend("PYTHONPATH", format!("{WORKDIR}/{}", folder.display()).trim_end_matches('/'));
        }
        if let Some(environment) = environment {
            // `uv run` then uses the environment as it is.
            let place = environment.to_string_lossy();
            self.set(&[("UV_PROJECT_ENVIRONMENT", &place), ("UV_NO_SYNC", "1"), ("UV_OFFLINE", "1")]);
        }
        Ok(())
    }

    /// Lets `.venv/bin/pytest` and the like work among a task's files.
    pub(super) fn link_environment(&self, root: &Path, workspace: &Path) -> io::Result<()> {
        let used = self.env.get("VIRTUAL_ENV").map(Path::new);
        let is_used =
            |name: &&str| used == Some(&root.join(name)) && workspace.join(name).symlink_metadata().is_err();
        ENVIRONMENTS
            .into_iter()
            .filter(is_used)
            .try_for_each(|name| symlink(root.join(name), workspace.join(name)))
    }
}
