//! Writes one task as a task folder, and tries it with the grader that will score the agent.

use std::path::PathBuf;
use std::{fs, io};

use lorimer_core::harness::File;
use lorimer_core::{InputError, data};
use lorimer_engine::EngineError;
use lorimer_engine::archive::remove_path;
use lorimer_engine::brief::render;
use minijinja::context;
use toml::toml;

use super::change::Change;
use super::command::quote;
use super::git::{Entry, Mode};
use super::outcome::{Lint, Outcome, Tests};
use super::paths::{Purpose, RUNNER_NAMES, TEST_NAMES, named};
use super::runner::LINTER_NAMES;
use super::tooling::WORKDIR;
use super::{Drafting, Pass};

pub(crate) const TEST_SECONDS: u64 = 900;

/// A task that is being drafted.
pub(crate) struct Folder {
    pub path: PathBuf,
}

impl Folder {
    /// All of it but the instruction and the tests that must pass, which come from running it.
    pub fn lay_out(
        path: PathBuf,
        change: &Change,
        metadata: toml::Table,
        pass: &Pass,
    ) -> Result<Self, EngineError> {
        let (Drafting { repository, tooling, .. }, store) = (pass.drafting, &pass.store);
        remove_path(&path)?;
        let (folder, workspace) = (Self { path: path.clone() }, path.join("workspace"));
        store.place(repository, &change.before, &workspace)?;
        tooling.furnish(repository.root(), &workspace)?;

        // A script that the command names decides what is run, just as a runner's settings do.
        let words: Vec<&str> =
            tooling.command.split_whitespace().map(|it| it.trim_start_matches("./")).collect();
        let is_script = |entry: &&Entry| words.contains(&entry.path.as_str());
        let is_restored = |entry: &&Entry| {
            matches!(Purpose::of(&entry.path), Purpose::Test | Purpose::Runner)
                || named(&entry.path, &LINTER_NAMES)
                || is_script(entry)
        };
        let (restored, others): (Vec<&Entry>, Vec<&Entry>) = change.after.iter().partition(is_restored);
        store.place(repository, restored, &path.join("tests/files"))?;
        folder.list_kept(&others, change, pass)?;
        let names = TEST_NAMES.iter().chain(&RUNNER_NAMES).chain(&LINTER_NAMES);
        let names = names.map(|name| format!("-name {}", quote(name)));
        let scripts = change.after.iter().filter(is_script).map(|it| format!("-path ./{}", quote(&it.path)));
        let restored: Vec<String> = names.chain(scripts).collect();
        let restored: Vec<String> = restored.chunks(4).map(|line| line.join(" -o ")).collect();
        let values = context! {
            functions => pass.runner.functions()?,
            restored => restored.join(" \\\n    -o "),
            own_command => quote(&change.command),
            suite_command => (change.suite_command != change.command).then(|| quote(&change.suite_command)),
            linters => pass.runner.linters.iter().map(|it| quote(it)).collect::<Vec<_>>().join(" "),
            seconds => TEST_SECONDS,
        };
        folder.script("tests/test.sh", &render(include_str!("test.sh"), values)?)?;
        folder.expect(&Outcome::default())?;

        let fix: Vec<&String> =
            change.paths.iter().filter(|path| Purpose::of(path) != Purpose::Test).collect();
        let written = change.after.iter().filter(|entry| fix.contains(&&entry.path));
        store.place(repository, written, &path.join("solution/files"))?;
        let paths = fix.iter().map(|path| quote(path)).collect::<Vec<_>>().join(" ");
        folder.script("solution/solve.sh", &render(include_str!("solve.sh"), context! { paths })?)?;

        let mut metadata = metadata;
        metadata.insert("test_command".to_owned(), change.command.as_str().into());
        if pass.drafting.is_pooled() {
            metadata.insert("repository".to_owned(), repository.root().to_string_lossy().as_ref().into());
        }
        let env: toml::Table =
            tooling.env.iter().map(|(name, it)| (name.clone(), it.as_str().into())).collect();
        let settings = toml! {
            metadata = metadata

            [verifier]
            timeout_sec = (TEST_SECONDS as i64 + 60)

            [environment]
            workdir = WORKDIR
            network_mode = "no-network"
            env = env
        };
        fs::write(path.join("task.toml"), settings.to_string())?;
        folder.instruct("Not yet written.\n")?;
        Ok(folder)
    }

    /// Lists the files that the agent must not delete, with words of those that it must not overwrite either.
    fn list_kept(&self, files: &[&Entry], change: &Change, pass: &Pass) -> io::Result<()> {
        let mut lines = String::new();
        for entry in files.iter().filter(|it| !it.path.contains(['\t', '\n'])) {
            let is_given = self.path.join("workspace").join(&entry.path).symlink_metadata().is_ok();
            if is_given && entry.mode != Mode::Submodule {
                let is_left_alone = entry.mode != Mode::Link && !change.paths.contains(&entry.path);
                let words = if is_left_alone { pass.store.telling_words(entry) } else { String::new() };
                lines.extend([&entry.path, "\t", &words, "\n"]);
            }
        }
        fs::write(self.path.join("tests/kept.txt"), lines)
    }

    /// From now on, work must pass the tests that `outcome` did, and do as well with the linters.
    pub fn expect(&self, outcome: &Outcome) -> io::Result<()> {
        let lines = |tests: &Tests| tests.iter().flat_map(|test| [test, "\n"]).collect::<String>();
        let limits =
            outcome.lint.iter().map(|Lint([status, places, lines])| format!("{status} {places} {lines}\n"));
        fs::write(self.path.join("tests/own.txt"), lines(&outcome.own))?;
        fs::write(self.path.join("tests/suite.txt"), lines(&outcome.suite))?;
        fs::write(self.path.join("tests/lint.txt"), limits.collect::<String>())
    }

    /// Grades the real fix through every stage, or else the untouched workspace by the task's own tests. The inner
    /// error is that the folder cannot be read as a task.
    pub async fn grade(
        &self,
        solve: bool,
        pass: &Pass<'_>,
    ) -> Result<Result<Outcome, InputError>, EngineError> {
        let survey = self.path.join("tests/survey");
        fs::write(&survey, if solve { "all" } else { "own" })?;
        let task = match data::read_folder(&self.path) {
            Ok(task) => task,
            Err(error) => return Ok(Err(error)),
        };
        let tried = pass.drafting.runtime.try_task(&task, solve).await?;
        fs::remove_file(survey)?;
        let outcome = Outcome::read(&tried.output);
        Ok(Ok(Outcome {
            is_slow: outcome.is_slow || tried.timed_out,
            is_pass: tried.score == Some(1.0),
            ..outcome
        }))
    }

    pub fn instruct(&self, instruction: &str) -> io::Result<()> {
        fs::write(self.path.join("instruction.md"), instruction)
    }

    fn script(&self, name: &str, text: &str) -> io::Result<()> {
        File { executable: true, ..File::new(text) }.write_to(&self.path.join(name))
    }
}
