//! A repository's test command, and what it needs in order to run in the sandbox with no network.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use lorimer_core::{InputError, decode, text};

use super::Repository;
use super::cargo::{self, Cargo};
use super::command::{detect, programs};

/// Where a task's files are, in the sandbox.
pub(crate) const WORKDIR: &str = "/workspace";

/// A repository's test command, and what it must be able to read.
#[derive(Default)]
pub struct Tooling {
    /// For `bash -c`, at the top of the repository.
    pub command: String,
    /// As the user wrote it, if they did.
    pub(crate) given: Option<String>,
    /// For `read` under `[sandbox]`.
    pub read: Vec<PathBuf>,
    pub warnings: Vec<String>,
    /// For the agent and the tests alike.
    pub(crate) env: BTreeMap<String, String>,
    /// Relative to the repository.
    pub(crate) node_modules: Vec<PathBuf>,
    pub(crate) cargo: Option<Cargo>,
    /// The folders whose tests the command runs. Empty means all.
    pub(crate) packages: Vec<String>,
}

impl Tooling {
    /// `None` if no command is given and none can be told from the repository's files.
    pub fn find(repository: &Repository, given: Option<&str>) -> Result<Option<Self>, InputError> {
        let (root, files) = (repository.root(), repository.files()?);
        let has = |name: &str| root.join(name).is_file();
        let launcher = ["uv run ", "poetry run "]
            .into_iter()
            .find(|it| given.is_some_and(|given| given.starts_with(it)));
        let python = python(root, launcher);
        let Some(command) = given.map(str::to_owned).or_else(|| detect(root, &files, &python)) else {
            return Ok(None);
        };
        // Launchers want the network, and a task has no environment among its files. Both are on its PATH.
        let command = command.strip_prefix(launcher.unwrap_or_default()).unwrap_or(&command);
        let in_environment = ["./.venv/bin/", ".venv/bin/", "./venv/bin/", "venv/bin/"];
        let command = in_environment.iter().find_map(|start| command.strip_prefix(start)).unwrap_or(command);
        let mut tooling =
            Self { command: command.trim().to_owned(), given: given.map(Into::into), ..Self::default() };

        if files.iter().any(|file| file.ends_with(".py")) {
            tooling.add_python(root, &python, launcher.is_some())?;
        }
        if has("package.json") {
            tooling.add_node(root, &files);
        }
        // A script or a Makefile may call any compiler that the repository has files for.
        let programs = programs(command);
        let may_call = |name: &str| {
            programs.iter().any(|it| [name, "make", "sh", "bash"].contains(it) || it.contains('/'))
        };
        if has("go.mod") && may_call("go") {
            tooling.add_go(root)?;
        }
        for name in programs
            .iter()
            .filter(|name| !name.contains('/') && !tooling.is_on_path(name))
            .collect::<Vec<_>>()
        {
            if *name != "cargo" && !root.join("node_modules/.bin").join(name).exists() {
                tooling.add(&[(*name).to_owned()], root)?;
            }
        }
        if programs.contains(&"cargo") || (has("Cargo.toml") && may_call("cargo")) {
            tooling.cargo = Some(Cargo::equip(&mut tooling, root)?);
            tooling.packages = cargo::packages(command, root, &files);
        }
        let all = std::mem::take(&mut tooling.read).into_iter().collect::<BTreeSet<_>>();
        let is_covered =
            |path: &PathBuf| path.starts_with("/usr") || path.ancestors().skip(1).any(|it| all.contains(it));
        tooling.read = all.iter().filter(|path| path.exists() && !is_covered(path)).cloned().collect();
        Ok(Some(tooling))
    }

    /// A compiler's output lives in the sandbox's memory.
    pub fn memory_mb(&self) -> Option<u64> {
        self.cargo.as_ref().map(|_| 8192)
    }

    /// Puts a folder first in a variable that lists folders.
    pub(crate) fn prepend(&mut self, name: &str, folder: &str) {
        let old = self.env.remove(name).unwrap_or_default();
        let rest = old.split(':').filter(|it| !it.is_empty() && *it != folder);
        self.env.insert(name.to_owned(), [folder].into_iter().chain(rest).collect::<Vec<_>>().join(":"));
    }

    pub(crate) fn set(&mut self, variables: &[(&str, &str)]) {
        self.env.extend(variables.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())));
    }

    fn is_on_path(&self, name: &str) -> bool {
        self.env.get("PATH").is_some_and(|path| path.split(':').any(|it| Path::new(it).join(name).is_file()))
    }

    /// Grants what a program needs, but no code of the repository: today's code holds every task's fix.
    /// Returns the folders of the repository that it would have read.
    fn add(&mut self, argv: &[String], root: &Path) -> Result<Vec<PathBuf>, InputError> {
        let toolchain = lorimer_sandbox::toolchain(argv, root).map_err(|error| {
            InputError::new(
                format!("the tests cannot run: {error}"),
                "Fix that, or give another command with --test.",
            )
        })?;
        let environment = |path: &Path| {
            let is_one = |it: &&Path| it.join("pyvenv.cfg").exists() || it.join("conda-meta").exists();
            path.ancestors().take_while(|it| *it != root).find(is_one).map(Path::to_owned)
        };
        let (own, outer): (Vec<_>, Vec<_>) = toolchain
            .read
            .into_iter()
            .partition(|path| path.starts_with(root) && environment(path).is_none());
        let whole =
            |path: PathBuf| environment(&path).filter(|it| it.join("pyvenv.cfg").exists()).unwrap_or(path);
        self.read.extend(outer.into_iter().map(whole));
        for (name, value) in toolchain.env {
            if name != "PATH" {
                self.env.entry(name).or_insert(value);
                continue;
            }
            let is_system = |it: &str| {
                matches!(it.trim_start_matches("/usr/local").trim_start_matches("/usr"), "/bin" | "/sbin")
            };
            let known = self.env.remove("PATH").unwrap_or_default();
            let folders = value.split(':').filter(|it| !is_system(it) && !it.contains("node_modules"));
            // What was found first, such as the project's own Python, stays first.
            let all: Vec<&str> = known.split(':').chain(folders).filter(|it| !it.is_empty()).collect();
            all.into_iter().rev().for_each(|folder| self.prepend("PATH", folder));
        }
        Ok(own)
    }

    fn add_python(&mut self, root: &Path, python: &[String], is_needed: bool) -> Result<(), InputError> {
        let own = match self.add(python, root) {
            Ok(own) => own,
            Err(error) => return if is_needed { Err(error) } else { Ok(()) },
        };
        // An editable install points at today's code. The task's own takes its place.
        let source = Some(root.join("src")).filter(|it| it.is_dir() && !it.join("__init__.py").exists());
        self.prepend("PYTHONPATH", WORKDIR);
        for folder in own.iter().chain(&source).filter_map(|folder| folder.strip_prefix(root).ok()) {
            self.prepend("PYTHONPATH", &format!("{WORKDIR}/{}", folder.display()));
        }
        Ok(())
    }

    fn add_node(&mut self, root: &Path, files: &[String]) {
        let packages = files.iter().map(Path::new).filter(|file| file.ends_with("package.json"));
        let folders = packages.map(|manifest| manifest.with_file_name("node_modules"));
        let is_installed = |it: &PathBuf| {
            root.join(it).is_dir()
                && !it.parent().is_some_and(|it| it.iter().any(|part| part == "node_modules"))
        };
        self.node_modules = folders.filter(is_installed).collect();
        self.read.extend(self.node_modules.iter().map(|folder| root.join(folder)));
        // If Node is missing and the command needs it, that is reported with the command.
        let _ = self.add(&["node".to_owned()], root);
        self.prepend("PATH", &format!("{WORKDIR}/node_modules/.bin"));
        self.set(&[("npm_config_offline", "true"), ("npm_config_update_notifier", "false")]);
    }

    fn add_go(&mut self, root: &Path) -> Result<(), InputError> {
        let (home, modules) =
            (ask(&["go", "env", "GOROOT"], root)?, ask(&["go", "env", "GOMODCACHE"], root)?);
        self.prepend("PATH", &format!("{home}/bin"));
        self.set(&[
            ("GOROOT", &home),
            ("GOMODCACHE", &modules),
            ("GOPROXY", "off"),
            ("GOTOOLCHAIN", "local"),
        ]);
        self.read.extend([home.into(), modules.into()]);
        Ok(())
    }
}

/// The words that start the project's own Python.
fn python(root: &Path, launcher: Option<&str>) -> Vec<String> {
    if let Some(launcher) = launcher {
        return launcher.split_whitespace().chain(["python"]).map(str::to_owned).collect();
    }
    let own = [".venv", "venv"].iter().map(|name| root.join(name).join("bin/python3")).find(|it| it.exists());
    vec![own.map_or("python3".to_owned(), |path| path.to_string_lossy().into_owned())]
}

/// What one of the user's own tools prints.
pub(crate) fn ask(argv: &[&str], folder: &Path) -> Result<String, InputError> {
    let output = Command::new(argv[0]).args(&argv[1..]).current_dir(folder).stdin(Stdio::null()).output();
    let cause = match output {
        Ok(output) if output.status.success() => return Ok(decode::lossy(&output.stdout).trim().to_owned()),
        Ok(output) => text::one_line(&decode::lossy(&output.stderr), 300),
        Err(error) => error.to_string(),
    };
    let problem = format!("the tests cannot run: `{}` failed: {cause}", argv.join(" "));
    Err(InputError::new(problem, format!("Install {}, or give another command with --test.", argv[0])))
}
