//! What one run of a task's tests showed, read from the lines that `run.sh` and `test.sh` mark with `@`.

use std::collections::BTreeSet;

/// Stands among the tests that passed when the command's exit status was 0. For an unknown runner it is the only test.
pub(crate) const SUCCESS: &str = "(the command succeeds)";

pub(crate) type Tests = BTreeSet<String>;

/// The tests that passed, and what the linters found.
#[derive(Clone, Default)]
pub(crate) struct Outcome {
    /// Under the task's own command.
    pub own: Tests,
    /// Under the whole suite's, where that is another.
    pub suite: Tests,
    pub lint: Vec<Lint>,
    pub is_slow: bool,
    /// The grader gave 1.
    pub is_pass: bool,
    /// All else that the task's own tests printed.
    pub output: String,
}

/// One linter's exit status, the places that it named, and the lines that it printed.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lint(pub [u64; 3]);

impl Outcome {
    pub fn read(output: &str) -> Self {
        let (mut outcome, mut is_suite) = (Self::default(), false);
        for line in output.lines() {
            match line.split_once(' ').unwrap_or((line, "")) {
                ("@stage", name) => is_suite = name == "suite",
                ("@passed", name) => {
                    let tests = if is_suite { &mut outcome.suite } else { &mut outcome.own };
                    tests.insert(name.to_owned());
                }
                ("@slow", _) => outcome.is_slow = true,
                ("@lint", figures) => {
                    let mut figures = figures.split(' ').map(|it| it.parse().unwrap_or(0));
                    outcome.lint.push(Lint([(); 3].map(|()| figures.next().unwrap_or(0))));
                }
                _ => outcome.output.extend([line, "\n"]),
            }
        }
        outcome
    }

    /// What held in both runs. Where some test is flaky, so is the exit status.
    pub fn and(mut self, other: &Self) -> Self {
        for (ours, theirs) in [(&mut self.own, &other.own), (&mut self.suite, &other.suite)] {
            if ours != theirs {
                ours.retain(|test| theirs.contains(test) && test != SUCCESS);
            }
        }
        self.lint.iter_mut().zip(&other.lint).for_each(|(ours, theirs)| *ours = *theirs.max(ours));
        self.is_slow |= other.is_slow;
        self
    }
}

impl Lint {
    /// As `test.sh` decides it.
    pub fn is_worse_than(&self, limit: &Self) -> bool {
        let ([status, places, lines], limit) = (self.0, limit.0);
        status != 0 && (limit[0] == 0 || places > limit[1] || (limit[1] == 0 && lines > limit[2]))
    }
}

/// Whether this is a test, and not the exit status or a count that stands in for tests.
pub(crate) fn is_named(test: &str) -> bool {
    !(test.starts_with('(') && test.ends_with(')'))
}

/// The name of a Rust test's function. An example in a comment has none.
pub(crate) fn rust_function(test: &str) -> Option<&str> {
    let path = test.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix(" #").unwrap_or(test);
    let path = path.strip_suffix(" - should panic").unwrap_or(path);
    path.rsplit("::").next().filter(|_| !path.contains(' '))
}
