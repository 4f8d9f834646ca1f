//! What the command of the user's own harness needs from outside its folder.
//!
//! Candidates get this and nothing more, whatever their own `command` says: an editor writes that.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use lorimer_core::config::Config;
use lorimer_core::harness::{Harness, SPEC_FILE};
use lorimer_core::{Digest, InputError};
use lorimer_sandbox::Toolchain;

use super::file_named;
use super::standalone::is_standalone;
use crate::isolation::explain;
use crate::setup::Setup;

#[derive(Debug, Default)]
pub(crate) struct OwnTools {
    pub toolchain: Toolchain,
    pub setup: Option<Setup>,
    /// The `node_modules` and `package.json` to use, which Node looks for above a script and nowhere else.
    pub node_files: Vec<PathBuf>,
    /// Words that start the user's command, such as `uv run`, and what stands for them in the sandbox.
    launchers: Vec<(Vec<String>, Vec<String>)>,
    /// The user's own harness, if they run it without Lorimer.
    pub standalone: Option<Digest>,
    pub id: OnceLock<Digest>,
}

impl OwnTools {
    pub fn resolve(config: &Config, own: &Harness, command: &[String]) -> Result<Self, InputError> {
        let setup = Setup::of(config)?;
        let mut tools = match by_name(command).filter(|_| setup.is_some()) {
            Some((words, program)) => {
                // `setup` may be what installs the program, so it need not be found outside.
                let plain = [&program, &command[words..]].concat();
                let toolchain = Self::as_installed(config, own, &plain).unwrap_or_default().toolchain;
                Self { toolchain, launchers: vec![(command[..words].to_vec(), program)], ..Self::default() }
            }
            None => Self::as_installed(config, own, command)?,
        };
        let nearest = |name| tools.toolchain.read.iter().find(|path| path.ends_with(name)).cloned();
        let found = ["node_modules", "package.json"].into_iter().filter_map(nearest).collect();
        tools.node_files = setup.as_ref().and_then(Setup::node_files).unwrap_or(found);
        Ok(Self { setup, standalone: is_standalone(own).then(|| own.id()), ..tools })
    }

    /// With the interpreter and the packages that `command` has outside the sandbox.
    fn as_installed(config: &Config, own: &Harness, command: &[String]) -> Result<Self, InputError> {
        let folder = config.harness_folder().canonicalize().unwrap_or_default();
        if command.is_empty() || !folder.is_absolute() || !folder.join(SPEC_FILE).is_file() {
            return Ok(Self::default());
        }
        let script = command.iter().position(|word| file_named(own, word).is_some());
        let located: Vec<String> = (command.iter().enumerate())
            .map(|(place, word)| {
                // After the harness's own script come its arguments, which grant nothing.
                let is_path = (place > 0 || word.contains('/')) && script.is_none_or(|script| place < script);
                let found = [&folder, &config.root]
                    .map(|base| base.join(word))
                    .into_iter()
                    .find(|path| path.is_file());
                found
                    .filter(|_| is_path)
                    .map_or_else(|| word.clone(), |path| path.to_string_lossy().into_owned())
            })
            .collect();
        let mut toolchain = lorimer_sandbox::toolchain(&located, &folder).map_err(|error| explain(&error))?;

        // A candidate has its own copy of each file of the harness, or has removed it.
        let is_own = |path: &Path| {
            path.strip_prefix(&folder)
                .ok()
                .and_then(Path::to_str)
                .is_some_and(|name| file_named(own, name).is_some())
        };
        toolchain.read.retain(|path| !is_own(path));
        let split = script.unwrap_or(command.len());
        // Resolving leaves the number of words from the script onwards as it was.
        let resolved = &toolchain.argv[..toolchain.argv.len().saturating_sub(command.len() - split)];
        let launchers = if split == 0 {
            vec![(command[..1].to_vec(), [resolved, &command[..1]].concat())]
        } else {
            vec![
                (command[..split].to_vec(), resolved.to_vec()),
                (command[..1].to_vec(), located[..1].to_vec()),
            ]
        };
        Ok(Self { toolchain, launchers, ..Self::default() })
    }

    /// `command`, started as the user's own is, if it begins with the same words.
    pub fn launch(&self, command: &[String]) -> Vec<String> {
        let mut launchers = self.launchers.iter();
        let known = launchers
            .find_map(|(words, resolved)| Some([resolved, command.strip_prefix(&words[..])?].concat()));
        known.unwrap_or_else(|| command.to_vec())
    }
}

/// How many words of `command` choose an environment, and what stands for them where `PATH` does the choosing.
fn by_name(command: &[String]) -> Option<(usize, Vec<String>)> {
    let words: Vec<&str> = command.iter().map(String::as_str).collect();
    match words[..] {
        ["uv" | "poetry" | "pdm" | "pipenv", "run", ref rest @ ..] => {
            let flags = rest.iter().take_while(|word| word.starts_with("--")).count();
            let is_python = rest.get(flags).is_some_and(|word| *word == "-m" || word.ends_with(".py"));
            Some((2 + flags, Vec::from_iter(is_python.then(|| "python3".to_owned()))))
        }
        ["conda" | "mamba" | "micromamba", ..] | [] => None,
        [first, ..] => {
            let (folder, name) = first.rsplit_once('/').unwrap_or(("", first));
            let is_installed = ["venv/bin", "node_modules/.bin"].iter().any(|end| folder.ends_with(end));
            (first == name || (is_installed && !first.starts_with('/'))).then(|| (1, vec![name.to_owned()]))
        }
    }
}
