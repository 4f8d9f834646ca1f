//! Works out what a command of the user's needs to see in order to run.

mod arguments;
mod launcher;
mod python;

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use self::arguments::Family;
use crate::{SandboxError, layout};

pub(crate) const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin";

/// The parts of an installation that programs load. The rest, such as `etc`, may hold tokens.
const INSTALLED: [&str; 10] =
    ["bin", "conf", "include", "lib", "lib64", "libexec", "share", "ssl", "Python", "Resources"];

/// How deep interpreters may name interpreters, as in the kernel.
const MAX_DEPTH: usize = 4;

/// How much of a script is read, for its `#!` line and the interpreters that it calls.
const SCRIPT_BYTES: u64 = 64 << 10;

/// A command, ready for the sandbox.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Toolchain {
    /// The command, with its program and script as absolute paths.
    pub argv: Vec<String>,
    /// For [`Policy::read`](crate::Policy::read): the script, the interpreter and its environment.
    pub read: Vec<PathBuf>,
    /// For [`Policy::env`](crate::Policy::env): `PATH` and the like.
    pub env: Vec<(String, String)>,
}

/// Resolves a command that is relative to `base`.
///
/// It runs the interpreter or its version manager *outside* the sandbox, to ask where things are, so
/// the command must be one that the user wrote. Call it once for a command, not for each run.
pub fn toolchain(argv: &[String], base: &Path) -> Result<Toolchain, SandboxError> {
    let failed = |reason| SandboxError::Command { command: argv.join(" "), reason };
    let base = base.canonicalize().map_err(|error| failed(format!("{}: {error}", base.display())))?;
    let mut needs = Needs { base, home: layout::home(), read: Vec::new(), path: Vec::new(), env: Vec::new() };
    let argv = needs.command(argv).map_err(failed)?;

    let folders = needs.path.iter().map(|folder| text(folder)).chain([SYSTEM_PATH.to_owned()]);
    needs.env.insert(0, ("PATH".to_owned(), folders.collect::<Vec<_>>().join(":")));
    Ok(Toolchain { argv, read: needs.read, env: needs.env })
}

/// What has been found so far. Its methods fail with a reason for the user.
struct Needs {
    base: PathBuf,
    home: Option<PathBuf>,
    read: Vec<PathBuf>,
    path: Vec<PathBuf>,
    env: Vec<(String, String)>,
}

impl Needs {
    fn command(&mut self, argv: &[String]) -> Result<Vec<String>, String> {
        let argv = launcher::unwrap(self, argv)?;
        let (name, arguments) = argv.split_first().ok_or("the command is empty; name a program")?;
        let mut resolved = self.program(name, MAX_DEPTH)?;
        let mut arguments = arguments.to_vec();

        let family = Family::of(name);
        // The arguments of the user's own script are its data, which may be the answers.
        let is_own_script = family == Family::Other && name.contains('/');
        if !is_own_script && let Some(index) = family.script(&arguments, &self.base)? {
            let script = self.absolute(&arguments[index]);
            self.script(&script, family);
            arguments[index] = text(&script);
        } else if family == Family::Shell {
            self.called_by_shell(&arguments.join(" "));
        }
        if family == Family::Node {
            self.node_modules(&self.base.clone());
        }
        resolved.extend(arguments);
        Ok(resolved)
    }

    /// Grants a program and whatever interprets it. Returns the words that start it.
    fn program(&mut self, name: &str, depth: usize) -> Result<Vec<String>, String> {
        let depth = depth.checked_sub(1).ok_or("its `#!` lines form a loop")?;
        let found = self.find(name)?;
        if Family::of(name) == Family::Python {
            return Ok(vec![text(&python::grant(self, &found)?)]);
        }
        let program = launcher::behind_shim(&found, &self.base)?;
        self.grant(&program);
        let real = program.canonicalize().map_err(|error| format!("{}: {error}", program.display()))?;
        if !name.contains('/') || Family::of(name) != Family::Other {
            self.add_to_path(program.parent());
        }
        let head = head(&real);
        // A script that the user names by its path has no installation, only neighbours.
        if !(head.starts_with("#!") && name.contains('/') && program == found) {
            self.installation(&real);
        }

        let line = head.strip_prefix("#!").and_then(|rest| rest.lines().next()).unwrap_or_default();
        let mut words = line.split_whitespace();
        let Some(mut interpreter) = words.next() else { return Ok(vec![text(&program)]) };
        let through_env = file_name(Path::new(interpreter)) == "env";
        if through_env {
            interpreter =
                words.find(|word| !word.starts_with('-') && !word.contains('=')).unwrap_or(interpreter);
        }
        let rest = words.map(str::to_owned).chain([text(&program)]);
        if interpreter == "uv" {
            return self.command(&[interpreter.to_owned()].into_iter().chain(rest).collect::<Vec<_>>());
        }
        let mut start =
            self.program(interpreter, depth).map_err(|reason| format!("its `#!` line fails: {reason}"))?;
        self.script(&real, Family::of(interpreter));
        if through_env || start == [interpreter] {
            return Ok(vec![text(&program)]);
        }
        // The line names a shim, which is not visible inside.
        start.extend(rest);
        Ok(start)
    }

    fn find(&self, name: &str) -> Result<PathBuf, String> {
        if !name.contains('/') {
            let known = self.path.iter().map(|folder| folder.join(name)).find(|path| is_executable(path));
            return known.or_else(|| find_on_path(name)).ok_or_else(|| {
                match self.base.join(name).is_file() {
                    true => format!("`{name}` is not on PATH; write `./{name}` for the file of that name"),
                    false => format!("`{name}` is not on PATH; install it or give its full path"),
                }
            });
        }
        let path = self.absolute(name);
        if !path.is_file() {
            Err(format!("there is no file {}; check the path", path.display()))
        } else if !is_executable(&path) {
            Err(format!("{} is not executable; run `chmod +x` on it or name its interpreter", path.display()))
        } else {
            Ok(path)
        }
    }

    /// The last link is kept: it is what makes a venv's `python` differ from the one behind it.
    fn absolute(&self, name: &str) -> PathBuf {
        let path = self.base.join(name);
        let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
        folder.zip(path.file_name()).map_or_else(|| path.clone(), |(folder, name)| folder.join(name))
    }

    fn script(&mut self, script: &Path, family: Family) {
        self.grant(script);
        match (family, script.canonicalize()) {
            (Family::Node, Ok(real)) => self.node_modules(real.parent().unwrap_or(&real)),
            (Family::Shell, _) => self.called_by_shell(&head(script)),
            _ => {}
        }
    }

    /// Lets a shell script find the same `python3` or `node` that it would find outside.
    fn called_by_shell(&mut self, source: &str) {
        for name in ["python3", "python", "node"] {
            if source.split(|c: char| !c.is_alphanumeric() && !"/._-".contains(c)).any(|word| word == name) {
                // The word may be no call at all, so failing to find it is no error.
                let _ = self.program(name, 1);
            }
        }
    }

    fn node_modules(&mut self, folder: &Path) {
        for modules in folder.ancestors().map(|folder| folder.join("node_modules")) {
            self.grant(&modules);
            self.add_to_path(Some(&modules.join(".bin")));
        }
        // The nearest one says whether `.js` files are modules.
        if let Some(manifest) =
            folder.ancestors().map(|folder| folder.join("package.json")).find(|p| p.is_file())
        {
            self.grant(&manifest);
        }
    }

    /// Grants the installation that a program belongs to, if it has one to itself.
    fn installation(&mut self, real: &Path) {
        if real.starts_with("/nix/store") {
            self.grant(Path::new("/nix/store"));
        }
        if let Some(homebrew) =
            real.ancestors().find(|folder| folder.ends_with("Cellar")).and_then(Path::parent)
        {
            for part in ["Cellar", "opt", "lib"] {
                self.grant(&homebrew.join(part));
            }
        }
        let prefix = real.parent().filter(|folder| folder.ends_with("bin")).and_then(Path::parent);
        if let Some(prefix) =
            prefix.filter(|prefix| !prefix.starts_with(&self.base) || prefix.join("conda-meta").is_dir())
        {
            self.prefix(prefix);
        }
    }

    fn prefix(&mut self, prefix: &Path) {
        let real = prefix.canonicalize().unwrap_or_else(|_| prefix.to_owned());
        let is_shared =
            real.ends_with(".local") || ["/usr", "/usr/local"].map(Path::new).contains(&real.as_path());
        if !is_shared && !self.is_too_wide(&real) {
            for part in INSTALLED {
                self.grant(&prefix.join(part));
            }
        }
    }

    fn is_too_wide(&self, real: &Path) -> bool {
        self.base.starts_with(real) || self.home.as_ref().is_some_and(|home| home.starts_with(real))
    }

    /// Does nothing for a path that is missing, or that holds the project or the home folder.
    fn grant(&mut self, path: &Path) {
        let Ok(real) = path.canonicalize() else { return };
        let is_covered =
            self.read.iter().any(|known| path == known || (path == real && path.starts_with(known)));
        if !is_covered && !self.is_too_wide(&real) {
            self.read.push(path.to_owned());
        }
    }

    fn add_to_path(&mut self, folder: Option<&Path>) {
        let Some(folder) = folder.filter(|folder| folder.is_dir()) else { return };
        let is_standard = SYSTEM_PATH.split(':').any(|standard| folder == Path::new(standard));
        if !is_standard && !self.path.iter().any(|known| known == folder) {
            self.path.push(folder.to_owned());
        }
    }

    fn set(&mut self, name: &str, value: &str) {
        self.env.retain(|(known, _)| known != name);
        self.env.push((name.to_owned(), value.to_owned()));
    }
}

pub(crate) fn find_on_path(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_else(|| SYSTEM_PATH.into());
    let folders = std::env::split_paths(&path).filter(|folder| folder.is_absolute());
    folders.map(|folder| folder.join(name)).find(|path| is_executable(path))
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
}

fn head(path: &Path) -> String {
    let mut bytes = Vec::new();
    // A program that we may run but not read has no `#!` line for us.
    let _ = File::open(path).and_then(|file| file.take(SCRIPT_BYTES).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).into_owned()
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// What one of the user's own tools prints when run in `base`.
fn ask(command: &mut Command, base: &Path) -> Result<String, String> {
    let program = text(Path::new(command.get_program()));
    // Version managers trust `PWD` over the real working directory.
    let output = command.current_dir(base).env("PWD", base).stdin(Stdio::null()).output();
    let output = output.map_err(|error| format!("{program} does not start: {error}"))?;
    if !output.status.success() {
        return Err(format!("{program} failed: {}", String::from_utf8_lossy(&output.stderr).trim()));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
