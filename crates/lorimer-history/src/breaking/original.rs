//! The code of one commit before it is broken: its functions, the tests that pass, and the task that a break of it makes.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use futures::future::try_join;
use lorimer_core::harness::File;
use lorimer_core::{Digest, text};
use lorimer_engine::EngineError;

use super::bench::Bench;
use super::functions::{self, Function};
use super::reach;
use super::tokens::Language;
use crate::change::{self, Change, test_files};
use crate::folder::{Folder, TEST_SECONDS};
use crate::git::{Commit, Entry, Mode};
use crate::outcome::Outcome;
use crate::paths::{Purpose, named};
use crate::{Origin, Pass};

/// Code here is not the project's own work, or not what it is for.
const SPARED: [&str; 19] = [
    "vendor",
    "_vendor",
    "third_party",
    "node_modules",
    "dist",
    "build",
    "generated",
    "example",
    "examples",
    "bench*",
    "scripts",
    "migrations",
    "fixtures",
    "setup.py",
    "noxfile.py",
    "build.rs",
    "*.config.*",
    "*.pb.go",
    "*_pb2.py",
];
/// So much code is read, at the most. It holds far more functions than any set of tasks needs.
const MAX_SOURCE_BYTES: usize = 4 << 20;
const MAX_OTHER_BYTES: usize = 32 << 20;
/// A shorter line turns up by chance.
const TELLING_CHARS: usize = 24;

/// A file of code that may be broken.
pub(super) struct Source {
    pub path: String,
    pub text: String,
    pub language: Language,
    pub functions: Vec<Function>,
    is_executable: bool,
}

pub(super) struct Original<'a> {
    pass: &'a Pass<'a>,
    pub commit: Commit,
    files: Vec<Entry>,
    pub sources: Vec<Source>,
    pub suite_command: String,
    /// What passed twice, in the grader. Undoing any break gives this code, so it holds for all of them.
    pub expected: Outcome,
    /// How long that took.
    pub time: Duration,
    /// For each function of `sources` in turn, the test files that call it, if that is known.
    pub callers: Option<Vec<Vec<String>>>,
    /// The words of the tests.
    pub test_words: HashSet<String>,
    /// The lines of the other files, such as documents and built code, with no spaces.
    other_lines: HashSet<String>,
    pub benches: Vec<Bench<'a>>,
}

impl<'a> Original<'a> {
    /// The inner error is where to read why no test passes. With no code to break, no test is run.
    pub async fn prepare(pass: &'a Pass<'a>, commit: Commit) -> Result<Result<Self, PathBuf>, EngineError> {
        let files = change::files(pass.drafting.repository, &commit.hash)?;
        let mut original = Self {
            pass,
            suite_command: pass.runner.whole(&test_files(&files)),
            commit,
            files,
            sources: Vec::new(),
            expected: Outcome::default(),
            time: Duration::ZERO,
            callers: None,
            test_words: HashSet::new(),
            other_lines: HashSet::new(),
            benches: Vec::new(),
        };
        let lay_out = |name| original.lay_out(name, &original.suite_command, None, toml::Table::new());
        let (first, second) = (lay_out("whole-1")?, lay_out("whole-2")?);
        original.read_files();
        if original.sources.is_empty() {
            return Ok(Ok(original));
        }
        let short = original.commit.short();
        pass.drafting.progress.note(&format!("Running the tests at {short}, whose code is to be broken."));
        let start = Instant::now();
        let (once, again) = try_join(first.grade(true, pass), second.grade(true, pass)).await?;
        let expected = once.and_then(|once| Ok(once.and(&again?)));
        let expected =
            expected.unwrap_or_else(|error| Outcome { output: error.problem, ..Outcome::default() });
        if expected.is_slow || expected.own.is_empty() {
            let log = pass.record.borrow().log(&format!("{short}-unbroken"));
            fs::write(&log, text::clip(&expected.output, 100_000).as_bytes())?;
            return Ok(Err(log));
        }
        (original.expected, original.time) = (expected, start.elapsed());

        let bench = || Bench::new(pass, &first.path.join("workspace"), &reach::HELPERS);
        let (tests, time) = (original.expected.own.len(), original.time * 5 + Duration::from_secs(30));
        let time = time.min(Duration::from_secs(TEST_SECONDS));
        original.callers =
            reach::measure(&bench()?, &original.sources, &original.suite_command, tests, time).await?;
        original.benches = (0..pass.drafting.limits.jobs).map(|_| bench()).collect::<Result<_, _>>()?;
        Ok(Ok(original))
    }

    fn read_files(&mut self) {
        let mut languages: Vec<Language> =
            test_files(&self.files).into_iter().filter_map(Language::of).collect();
        if self.pass.drafting.tooling.cargo.is_some() {
            languages = vec![Language::Rust];
        }
        let packages = &self.pass.drafting.tooling.packages;
        let (mut code_bytes, mut other_bytes) = (0, 0);
        let mut files: Vec<&Entry> = self.files.iter().collect();
        files.sort_by_cached_key(|entry| Digest::of([&entry.path]));
        for entry in files {
            let (path, purpose) = (&entry.path, Purpose::of(&entry.path));
            let is_own = purpose == Purpose::Code
                && !named(path, &SPARED)
                && (packages.is_empty() || packages.iter().any(|it| path.starts_with(it)));
            let language = Language::of(path).filter(|it| is_own && languages.contains(it));
            let (bytes, most) = match language {
                Some(_) => (&mut code_bytes, MAX_SOURCE_BYTES),
                None => (&mut other_bytes, MAX_OTHER_BYTES),
            };
            let Some(text) = (*bytes < most).then(|| self.pass.store.text(entry)).flatten() else { continue };
            *bytes += text.len();
            if let Some(language) = language {
                let is_generated = ["DO NOT EDIT", "@generated"]
                    .iter()
                    .any(|mark| text.lines().take(5).any(|it| it.contains(mark)));
                let functions = if is_generated { Vec::new() } else { functions::find(&text, language) };
                let is_executable = entry.mode == Mode::Executable;
                self.sources.push(Source { path: path.clone(), text, language, functions, is_executable });
                continue;
            }
            if purpose == Purpose::Test {
                self.test_words
                    .extend(text.split(|c: char| !c.is_alphanumeric() && c != '_').map(str::to_owned));
            }
            self.other_lines.extend(text.lines().map(squeezed).filter(|line| line.len() >= TELLING_CHARS));
        }
        self.sources.sort_by(|a, b| a.path.cmp(&b.path));
        if self.sources.iter().all(|source| source.functions.is_empty()) {
            self.sources.clear();
        }
    }

    /// Whether one of these lines stands in some other file too, from which an agent could copy it back.
    pub fn has_copy_of(&self, lines: &str) -> bool {
        lines.lines().any(|line| self.other_lines.contains(&squeezed(line)))
    }

    /// The command that runs one test file, or in Go the tests beside one source file. Failing that, the whole suite's.
    pub fn command_for(&self, file: &str) -> String {
        let folder = |path: &str| path.rsplit_once('/').map_or(0, |(folder, _)| folder.len());
        let is_beside = |it: &&str| {
            file.ends_with(".go") && it.ends_with(".go") && it[..folder(it)] == file[..folder(file)]
        };
        let test = test_files(&self.files).into_iter().find(|it| *it == file || is_beside(it));
        test.and_then(|it| self.pass.runner.own(&[it])).unwrap_or_else(|| self.suite_command.clone())
    }

    /// A task among the drafts, whose own tests `command` runs. `broken` is one file, with the text that the agent gets.
    pub fn lay_out(
        &self,
        name: &str,
        command: &str,
        broken: Option<(&Source, &str)>,
        more: toml::Table,
    ) -> Result<Folder, EngineError> {
        let change = Change {
            commit: &self.commit,
            before: self.files.clone(),
            after: self.files.clone(),
            paths: broken.iter().map(|(source, _)| source.path.clone()).collect(),
            command: command.to_owned(),
            suite_command: self.suite_command.clone(),
        };
        let mut metadata = self.pass.drafting.metadata(Origin::BrokenCode);
        metadata.insert("broken_at".to_owned(), self.commit.hash.as_str().into());
        metadata.extend(more);
        let path = self.pass.record.borrow().drafts().join(name);
        let folder = Folder::lay_out(path, &change, metadata, self.pass)?;
        let Some((broken, text)) = broken else { return Ok(folder) };
        // Tasks share their other files through hard links. Were the broken one alone written afresh, its times, its inode
        // and its count of links would give it away.
        for source in &self.sources {
            let (path, text) = (
                folder.path.join("workspace").join(&source.path),
                if source.path == broken.path { text } else { &source.text },
            );
            fs::remove_file(&path)?;
            File { executable: source.is_executable, ..File::new(text) }.write_to(&path)?;
        }
        for source in self.sources.iter().filter(|it| it.language == Language::Rust) {
            let ending = source.text.find("\n#[cfg(test)]").map(|place| &source.text[place + 1..]);
            if let Some(ending) = ending.filter(|it| {
                it.lines().nth(1).is_some_and(|line| line.ends_with('{') && line.contains("mod "))
            }) {
                File::new(ending).write_to(&folder.path.join("tests/endings").join(&source.path))?;
            }
        }
        Ok(folder)
    }
}

fn squeezed(line: &str) -> String {
    line.split_whitespace().collect()
}
