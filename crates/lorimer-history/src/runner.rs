//! The commands that grade a task: the test runner with the flags that make it name each test, and the linters.

use std::path::Path;

use lorimer_engine::EngineError;
use lorimer_engine::brief::render;
use minijinja::context;
use serde_json::Value;

use super::command::{PLACEHOLDER, narrowed};
use super::outcome::SUCCESS;
use super::paths::named;
use super::tooling::{Scripts, Tooling, is_check, read};

/// What linters obey. These are put back for grading, as a test runner's settings are.
pub(crate) const LINTER_NAMES: [&str; 16] = [
    "ruff.toml",
    ".ruff.toml",
    ".flake8",
    ".pylintrc",
    "mypy.ini",
    ".eslintrc*",
    ".eslintignore",
    "eslint.config.*",
    ".oxlintrc.*",
    ".oxfmtrc.*",
    ".prettierrc*",
    ".prettierignore",
    "biome.json*",
    "clippy.toml",
    ".clippy.toml",
    ".golangci.*",
];
const SCRIPT_TESTS: [&str; 3] = ["*.test.*", "*.spec.*", "__tests__"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Pytest,
    Unittest,
    Vitest,
    Jest,
    Mocha,
    Node,
    Cargo,
    Go,
}

/// A repository's test command, taken apart for grading.
#[derive(Debug)]
pub(crate) struct Runner {
    /// It holds the placeholder if it can run some test files alone.
    template: String,
    /// `None` if the command has no known runner, or several.
    kind: Option<Kind>,
    /// The repository's linter, and the linters and type checkers that its test command would call.
    pub linters: Vec<String>,
}

impl Runner {
    pub fn find(tooling: &Tooling, root: &Path) -> Self {
        let manifest = serde_json::from_str(&read(root, "package.json")).unwrap_or_default();
        Self::new(&tooling.command, tooling.lint.as_deref(), &Scripts::of(&manifest))
    }

    fn new(command: &str, lint: Option<&str>, scripts: &Scripts) -> Self {
        // Each is judged apart, so that one that the real fix fails does not hide the next.
        let mut linters = lint.map(|lint| scripts.written_out(lint)).unwrap_or_default();
        let mut all = scripts.written_out(command);
        // After a `cd`, the scripts are those of another package.
        if command.contains("cd ") {
            all = Scripts::of(&Value::Null).written_out(command);
        }
        if command.starts_with("CI=true ") && !all.concat().contains("CI=true") {
            all.insert(0, "export CI=true".to_owned());
        }
        let kinds: Vec<Kind> = all.iter().filter_map(|step| Some(Kind::of(step)?.0)).collect();
        if kinds.is_empty() {
            return Self { template: command.to_owned(), kind: None, linters };
        }
        let stays_at_top = !all.iter().any(|step| step.starts_with("cd "));
        let kind = Some(kinds[0]).filter(|_| kinds.len() == 1);
        let may_narrow = kind.is_some() && stays_at_top && !command.contains(PLACEHOLDER);
        let mut kept = Vec::new();
        for step in all {
            let is_linter = stays_at_top && is_check(&step);
            match Kind::of(&step) {
                Some((kind, place)) => kept.push(kind.reporting(&step, place, may_narrow)),
                None if !is_linter => kept.push(step),
                None if linters.contains(&step) => {}
                None => linters.push(step),
            }
        }
        Self { template: kept.join(" && "), kind, linters }
    }

    /// The command for these files among the tests. `None` if it could run none of them.
    pub fn own(&self, files: &[&str]) -> Option<String> {
        if !self.prints_ticks() {
            return narrowed(&self.template, files);
        }
        // A change to shared cases or to a snapshot can show in any test.
        let tests = files.iter().copied().filter(|it| named(it, &SCRIPT_TESTS) && !it.ends_with(".snap"));
        let whole = || (!files.is_empty()).then(|| self.whole(&[]));
        narrowed(&self.template, &tests.collect::<Vec<_>>()).or_else(whole)
    }

    /// The command for the whole suite, which has these files.
    pub fn whole(&self, files: &[&str]) -> String {
        let with = |words: &str| self.template.replace(PLACEHOLDER, words).trim_end().to_owned();
        match self.kind {
            Some(Kind::Go) => with("./..."),
            // Left to itself, unittest finds nothing in a folder that is no package.
            Some(Kind::Unittest) | None => narrowed(&self.template, files).unwrap_or_else(|| with("")),
            Some(_) => with(""),
        }
    }

    /// The shell functions `run` and `lint`.
    pub fn functions(&self) -> Result<String, EngineError> {
        render(
            include_str!("run.sh"),
            context! { ticks => u8::from(self.prints_ticks()), success => SUCCESS },
        )
    }

    /// Under flags that are not ours, a tick may mark only the tests that happened to be slow.
    fn prints_ticks(&self) -> bool {
        matches!(self.kind, Some(Kind::Vitest | Kind::Jest | Kind::Mocha | Kind::Node))
    }
}

impl Kind {
    /// The runner that one step starts, and the place of the word after which its flags go.
    fn of(step: &str) -> Option<(Self, usize)> {
        let words: Vec<&str> = step.split_whitespace().collect();
        if step.contains([';', '|', '\n', '`', '>']) {
            return None;
        }
        let mut unquoted = words.iter().take_while(|word| !word.starts_with(['\'', '"'])).enumerate();
        unquoted.find_map(|(place, word)| {
            let before = place.checked_sub(1).map_or("", |place| words[place]);
            let kind = match (before, word.rsplit('/').next()?) {
                ("make" | "cd" | "-e" | "run-s" | "npm-run-all", _) => return None,
                (_, "pytest") => Self::Pytest,
                ("-m", "unittest") => Self::Unittest,
                (_, "vitest" | "vitest.mjs") => Self::Vitest,
                (_, "jest" | "jest.js") => Self::Jest,
                (_, "mocha" | "_mocha") => Self::Mocha,
                (_, "--test") if words.contains(&"node") || words.contains(&"tsx") => Self::Node,
                ("cargo", "test") => Self::Cargo,
                ("go", "test") => Self::Go,
                _ => return None,
            };
            Some((kind, place))
        })
    }

    /// `step`, made to name each test, to go on after a failure, and to measure no coverage.
    fn reporting(self, step: &str, place: usize, may_narrow: bool) -> String {
        let words: Vec<&str> = step.split_whitespace().collect();
        let (flags, replaced): (&str, &[&str]) = match self {
            // It takes its flags from the environment, where they also reach it through a Makefile.
            Self::Pytest => ("", &["-r", "--no-summary"]),
            Self::Unittest => ("-v", &["-v", "-q", "--quiet", "-f", "--failfast"]),
            Self::Vitest => (
                "--run --reporter=verbose --coverage.enabled=false",
                &["--run", "--reporter", "--coverage", "--watch", "--bail"],
            ),
            Self::Jest => (
                "--ci --verbose --coverage=false",
                &["--ci", "--verbose", "--coverage", "--watch", "--bail", "--reporters", "--silent"],
            ),
            Self::Mocha => ("--reporter=spec", &["--reporter", "-R", "--bail", "-b", "--watch"]),
            Self::Node => ("--test-reporter=spec", &["--test-reporter", "--watch"]),
            Self::Cargo => ("--no-fail-fast", &["--no-fail-fast", "-q", "--quiet"]),
            Self::Go => ("-v", &["-v", "-failfast"]),
        };
        let is_subcommand = |word: &&str| ["run", "discover"].contains(word);
        let (start, rest) =
            words.split_at(place + 1 + usize::from(words.get(place + 1).is_some_and(is_subcommand)));
        let (mut kept, mut rest) = (Vec::new(), rest.iter().copied().peekable());
        while let Some(word) = rest.next() {
            let is_it = |flag: &&str| {
                word == *flag || (word.starts_with(flag) && (flag.starts_with("--") || *flag == "-r"))
            };
            if !replaced.iter().any(is_it) {
                kept.push(word);
            } else if !word.contains('=') && (word.contains("reporter") || ["-R", "-r"].contains(&word)) {
                rest.next();
            } else {
                rest.next_if(|value| value.parse::<u32>().is_ok());
            }
        }
        // Where the command names tests of its own, more names would only add to them.
        let takes_files = !matches!(self, Self::Unittest | Self::Cargo | Self::Go);
        let is_open = may_narrow && takes_files && kept.iter().all(|word| word.starts_with('-'));
        let all = [start, &[flags], &kept, &[if is_open { PLACEHOLDER } else { "" }]].concat();
        all.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::outcome::Outcome;

    #[test]
    fn each_runner_is_made_to_name_its_tests() {
        let cases = [
            ("pytest -q -rs", "pytest -q {tests}"),
            ("pytest tests/unit", "pytest tests/unit"),
            ("python3 -m unittest -f {tests}", "python3 -m unittest -v {tests}"),
            ("python3 -m unittest discover -s t", "python3 -m unittest discover -v -s t"),
            ("jest --coverage --bail 1", "jest --ci --verbose --coverage=false {tests}"),
            ("tsc && mocha -R dot 'a/*.js'", "tsc && mocha --reporter=spec 'a/*.js'"),
            ("node --import tsx --test", "node --import tsx --test --test-reporter=spec {tests}"),
            ("cargo test -q -p a -- --skip b", "cargo test --no-fail-fast -p a -- --skip b"),
            ("go test -v {tests}", "go test -v {tests}"),
            ("cd web && jest", "cd web && jest --ci --verbose --coverage=false"),
            ("make pytest", "make pytest"),
            ("jest | tee log", "jest | tee log"),
        ];
        for (command, template) in cases {
            assert_eq!(Runner::new(command, None, &Scripts::of(&Value::Null)).template, template);
        }
    }

    #[test]
    fn a_test_script_is_taken_apart_into_its_runner_and_its_linters() {
        let scripts = Scripts::of(&json!({"scripts": {
            "lint": "oxlint . && oxfmt --check src", "types": "tsgo --noEmit", "loop": "pnpm loop",
            "pretest": "node generate.js", "test": "pnpm lint && npm run types && vitest run --coverage",
        }}));
        let runner = Runner::new("CI=true npm test", Some("pnpm run lint"), &scripts);
        assert_eq!(runner.linters, ["oxlint .", "oxfmt --check src", "tsgo --noEmit"]);
        let whole = "export CI=true && node generate.js && vitest run --run --reporter=verbose --coverage.enabled=false";
        assert_eq!(runner.own(&["test/a.test.ts", "test/cases.ts"]), Some(format!("{whole} test/a.test.ts")));
        assert_eq!(runner.own(&["test/cases.ts"]).as_deref(), Some(whole));
        assert_eq!(Runner::new("pnpm loop", None, &scripts).whole(&[]), "pnpm loop");
    }

    /// The tests that `run` takes to have passed, when a command prints `output`.
    fn passed(runner: &str, output: &str, status: u8) -> String {
        let functions = Runner::new(runner, None, &Scripts::of(&Value::Null)).functions().unwrap();
        let script = format!("{functions}run 9 'echo \"$OUTPUT\"; exit {status}'");
        let mut bash = std::process::Command::new("bash");
        let printed = bash.args(["-c", &script]).env("OUTPUT", output).output().unwrap().stdout;
        Vec::from_iter(Outcome::read(&String::from_utf8(printed).unwrap()).own).join("|")
    }

    #[test]
    fn each_runners_output_gives_the_tests_that_passed() {
        let cases = [
            (
                "pytest",
                "PASSED a.py::t[x y]\nFAILED a.py::u - PASSED\n@passed forged\n1 passed",
                "a.py::t[x y]",
            ),
            (
                "python3 -m unittest",
                "a (m.C.a) ... ok\nb (m.C.b)\nIts words. ... ok\nc (m.C.c) ... said\nok\nd (m.C.d) ... skipped 'no'\nok",
                "a (m.C.a)|b (m.C.b)|c (m.C.c)",
            ),
            (
                "vitest",
                " ✓ a.ts > t 15ms\n \x1b[32m✓\x1b[39m a.ts > t 0ms\n × a.ts > u 1ms\n ↓ a.ts > v",
                "a.ts > t|a.ts > t #2",
            ),
            (
                "jest",
                "FAIL ./a.js (5.1 s)\n  d\n    ✓ t (3 ms)\n    ✕ u\nPASS ./b.js\n  ✓ t",
                "./a.js > t|./b.js > t",
            ),
            ("mocha", "  d\n    ✔ t (52ms)\n    1) u\n    - v", "t"),
            ("node --test", "✔ t (0.93ms)\r\n✖ u (1.2ms)\n﹣ v (0.1ms) # SKIP", "t"),
            (
                "cargo test",
                "test m::t ... ok\ntest u ... FAILED\ntest src/a.rs - f (line 3) ... ok",
                "m::t|src/a.rs - f",
            ),
            (
                "go test",
                "--- FAIL: TestA (0.00s)\n    --- PASS: TestA/b (0.00s)\n--- SKIP: TestC (0.00s)",
                "TestA/b",
            ),
            ("make test", "ok 1 - t\nnot ok 2 - u\nok 3 - v # SKIP\n ✓ slow 400ms", "t"),
        ];
        for (runner, output, expected) in cases {
            assert_eq!(passed(runner, output, 1), expected, "{runner}");
        }
        assert_eq!(passed("make test", "12 passing (3ms)", 0), "(12 passing)|(the command succeeds)");
        assert_eq!(passed("make test", "12 passing (3ms)", 2), "");
    }
}
