//! Writes one commit as a task folder.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::{fs, io};

use lorimer_core::harness::File;
use lorimer_engine::EngineError;
use lorimer_engine::archive::remove_path;
use lorimer_engine::brief::render;
use minijinja::context;
use toml::toml;

use super::change::{Change, Text, joined};
use super::command::quote;
use super::git::{Entry, Repository};
use super::interface::found;
use super::paths::{Purpose, RUNNER_NAMES, TEST_NAMES};
use super::store::Store;
use super::tooling::{Tooling, WORKDIR};

const TEST_SECONDS: i64 = 900;
pub(crate) const TOO_SLOW: &str = "The tests ran out of time.";
/// How pytest, Jest, Vitest, Mocha, unittest and Node count what passed, and how Go names it.
const PASSED: &str = r"\b([1-9]\d* pass(?:ed|ing))\b|(?m)^(Ran \d+ tests?|[#ℹ] pass \d+|--- PASS: \w+)\b";
const CARGO_PASSED: &str = r"(?m)^(test \S+ \.\.\. ok)$";

pub(crate) struct Folder {
    pub path: PathBuf,
}

impl Folder {
    /// All of it but the instruction and the expected output, which come from running it.
    pub fn lay_out(
        path: PathBuf,
        change: &Change,
        repository: &Repository,
        tooling: &Tooling,
        store: &Store,
    ) -> Result<Self, EngineError> {
        remove_path(&path)?;
        let (folder, workspace) = (Self { path: path.clone() }, path.join("workspace"));
        store.place(repository, &change.before, &workspace)?;
        tooling.furnish(repository.root(), &workspace)?;

        // A script that the command names decides what is run, just as a runner's settings do.
        let words: Vec<&str> =
            tooling.command.split_whitespace().map(|it| it.trim_start_matches("./")).collect();
        let is_script = |entry: &&Entry| words.contains(&entry.path.as_str());
        let is_restored = |entry: &&Entry| {
            matches!(Purpose::of(&entry.path), Purpose::Test | Purpose::Runner) || is_script(entry)
        };
        store.place(repository, change.after.iter().filter(is_restored), &path.join("tests/files"))?;
        let names = TEST_NAMES.iter().chain(&RUNNER_NAMES).map(|name| format!("-name {}", quote(name)));
        let scripts = change.after.iter().filter(is_script).map(|it| format!("-path ./{}", quote(&it.path)));
        let restored: Vec<String> = names.chain(scripts).collect();
        let restored: Vec<String> = restored.chunks(4).map(|line| line.join(" -o ")).collect();
        let values = context! { restored => restored.join(" \\\n    -o "), command => quote(&change.command), seconds => TEST_SECONDS, too_slow => TOO_SLOW };
        folder.script("tests/test.sh", &render(include_str!("test.sh"), values)?)?;
        fs::write(path.join("tests/expected.txt"), "")?;

        let fix: Vec<&String> =
            change.paths.iter().filter(|path| Purpose::of(path) != Purpose::Test).collect();
        let written = change.after.iter().filter(|entry| fix.contains(&&entry.path));
        store.place(repository, written, &path.join("solution/files"))?;
        let paths = fix.iter().map(|path| quote(path)).collect::<Vec<_>>().join(" ");
        folder.script("solution/solve.sh", &render(include_str!("solve.sh"), context! { paths })?)?;

        let (commit, command) = (change.commit.hash.as_str(), change.command.as_str());
        let env: toml::Table =
            tooling.env.iter().map(|(name, it)| (name.clone(), it.as_str().into())).collect();
        let settings = toml! {
            [metadata]
            commit = commit
            test_command = command

            [verifier]
            timeout_sec = (TEST_SECONDS + 60)

            [environment]
            workdir = WORKDIR
            network_mode = "no-network"
            env = env
        };
        fs::write(path.join("task.toml"), settings.to_string())?;
        folder.instruct("Not yet written.\n")?;
        Ok(folder)
    }

    /// From now on a pass must show what the solution's `output` shows: that the same tests ran.
    pub fn expect(&self, output: &str, text: &Text, tooling: &Tooling) -> io::Result<()> {
        // Rust also has tests inside its code. An agent cannot know those of the fix, so counts would be unfair.
        let signs: BTreeSet<&str> = if tooling.cargo.is_some() {
            let tests = joined(&text.tests, |file| &file.after);
            let is_restored = |line: &&str| {
                let name = line.split(' ').nth(1).and_then(|path| path.rsplit("::").next());
                name.is_some_and(|name| tests.contains(&format!("fn {name}(")))
            };
            found(CARGO_PASSED, output).into_iter().filter(is_restored).collect()
        } else {
            found(PASSED, output).into_iter().collect()
        };
        let lines: String = signs.iter().map(|sign| format!("{sign}\n")).collect();
        fs::write(self.path.join("tests/expected.txt"), lines)
    }

    pub fn instruct(&self, instruction: &str) -> io::Result<()> {
        fs::write(self.path.join("instruction.md"), instruction)
    }

    fn script(&self, name: &str, text: &str) -> io::Result<()> {
        File { executable: true, ..File::new(text) }.write_to(&self.path.join(name))
    }
}
