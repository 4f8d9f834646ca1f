//! A repository's test command, and what it needs in order to run in the sandbox with no network.

mod lint;
mod node;
mod python;
mod scripts;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use lorimer_core::{InputError, decode, text};
use lorimer_runtime::{GIT_VARIABLE, copies_of_project};

pub(crate) use self::lint::is_check;
use self::node::Manifest;
pub(crate) use self::scripts::Scripts;
use super::Repository;
use super::cargo::{self, Cargo};
use super::command::{detect, programs};

/// Where a task's files are, in the sandbox.
pub(crate) const WORKDIR: &str = "/workspace";
/// Programs that a team has if its repository has the file. An agent is given those that are installed.
const TEAM_TOOLS: [(&str, &str); 7] = [
    (".git", "git"),
    ("uv.lock", "uv"),
    ("poetry.lock", "poetry"),
    ("pdm.lock", "pdm"),
    ("Makefile", "make"),
    ("justfile", "just"),
    ("Justfile", "just"),
];

/// A repository's test command, and what it must be able to read.
#[derive(Default)]
pub struct Tooling {
    /// For `bash -c`, at the top of the repository.
    pub command: String,
    /// For `bash -c` too. It runs offline and changes no file, but an older commit may not pass it.
    pub lint: Option<String>,
    /// As the user wrote it, if they did.
    pub(crate) given: Option<String>,
    /// For `read` under `[sandbox]`.
    pub read: Vec<PathBuf>,
    pub warnings: Vec<String>,
    /// For the agent and the tests alike.
    pub(crate) env: BTreeMap<String, String>,
    /// Relative to the repository.
    node_modules: Vec<PathBuf>,
    /// Scripts for `node_modules/.bin`, by name, such as the one that starts the package manager.
    wrappers: BTreeMap<&'static str, String>,
    /// Releases of the project among what is read, which sandboxes hide.
    hidden: Vec<PathBuf>,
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
        let python = python::interpreter(root, launcher);
        let manifest = Manifest::of(root);
        let script = manifest.test_command(root);
        let Some(command) =
            given.map(str::to_owned).or_else(|| detect(root, &files, &python, script.as_deref()))
        else {
            return Ok(None);
        };
        if script.as_ref() == Some(&command) {
            manifest.check_installed(root)?;
        } else if given.is_none() && command.contains("unittest") {
            python::check_needs_no_pytest(root, &files)?;
        }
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
            tooling.add_node(root, &files, &manifest)?;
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
            if *name != "cargo"
                && !tooling.wrappers.contains_key(*name)
                && !root.join("node_modules/.bin").join(name).exists()
            {
                tooling.add(&[(*name).to_owned()], root)?;
            }
        }
        if programs.contains(&"cargo") || (has("Cargo.toml") && may_call("cargo")) {
            tooling.cargo = Some(Cargo::equip(&mut tooling, root)?);
            tooling.packages = cargo::packages(command, root, &files);
        }
        for (_, program) in TEAM_TOOLS.into_iter().filter(|(file, _)| root.join(file).exists()) {
            if !tooling.is_on_path(program) {
                // The tests do not need it, and editors are told that programs may be missing.
                let _ = tooling.add(&[program.to_owned()], root);
            }
        }
        tooling.set(&[(GIT_VARIABLE, "1")]);
        tooling.lint = lint::detect(&tooling, root, &manifest.scripts);
        let all = std::mem::take(&mut tooling.read).into_iter().collect::<BTreeSet<_>>();
        let is_covered =
            |path: &PathBuf| path.starts_with("/usr") || path.ancestors().skip(1).any(|it| all.contains(it));
        tooling.read = all.iter().filter(|path| path.exists() && !is_covered(path)).cloned().collect();
        tooling.hidden = copies_of_project(root, &tooling.read);
        tooling.warnings.extend(tooling.hidden.iter().filter(|it| it.is_dir()).map(|copy| {
            let copy = copy.strip_prefix(root).unwrap_or(copy).display();
            format!("{copy} is hidden from agents and tests: it is a copy of this project, and may hold tasks' fixes")
        }));
        Ok(Some(tooling))
    }

    /// Adds to a task's starting files what the repository at `root` has and git does not track: links to its packages.
    pub(crate) fn furnish(&self, root: &Path, workspace: &Path) -> io::Result<()> {
        self.link_packages(root, workspace)?;
        self.link_environment(root, workspace)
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
        self.on_path(name).is_some()
    }

    /// Among the folders that have been added to the system's own.
    fn on_path(&self, name: &str) -> Option<PathBuf> {
        self.env.get("PATH")?.split(':').map(|folder| Path::new(folder).join(name)).find(|it| it.is_file())
    }

    /// Grants what a program needs, but no code of the repository: today's code holds every task's fix.
    fn add(&mut self, argv: &[String], root: &Path) -> Result<(), InputError> {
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
        let outer =
            toolchain.read.into_iter().filter(|path| !path.starts_with(root) || environment(path).is_some());
        let whole =
            |path: PathBuf| environment(&path).filter(|it| it.join("pyvenv.cfg").exists()).unwrap_or(path);
        self.read.extend(outer.map(whole));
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
        Ok(())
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

/// The text of a file in `folder`. Empty if there is none.
pub(crate) fn read(folder: &Path, name: &str) -> String {
    decode::lossy(&fs::read(folder.join(name)).unwrap_or_default())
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
