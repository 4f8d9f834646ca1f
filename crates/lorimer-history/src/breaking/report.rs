//! The bug report for a break: what goes wrong, and never where.

use std::collections::{BTreeSet, HashSet};
use std::ops::RangeInclusive;

use lorimer_core::text;
use lorimer_engine::EngineError;
use lorimer_engine::brief::render;
use serde::Serialize;

use crate::outcome::{Tests, is_named};

const MAX_CASES: usize = 3;
const SYMPTOM_LINES: usize = 20;
const SYMPTOM_CHARS: usize = 1500;

/// Where a break is. A report names neither.
pub(super) struct Place<'a> {
    pub path: &'a str,
    /// Its own name, without its class.
    pub function: &'a str,
    /// Those of the function.
    pub lines: RangeInclusive<usize>,
}

#[derive(Serialize)]
pub(super) struct Report {
    /// A model's, if one wrote any.
    pub words: Option<String>,
    pub cases: Vec<String>,
    has_more: bool,
    /// Fenced, or empty.
    pub symptom: String,
}

impl Place<'_> {
    fn file(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or(self.path)
    }

    /// Whether a traceback or a compiler's error in `output` leads into the function.
    pub fn is_shown_in(&self, output: &str) -> bool {
        self.after_file(output).any(|rest| {
            let number = [":", "\", line ", "("].iter().find_map(|mark| rest.strip_prefix(mark));
            let number = number.and_then(|it| it.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok());
            number.is_some_and(|line| self.lines.contains(&line))
        })
    }

    pub fn is_named_in(&self, text: &str) -> bool {
        self.after_file(text).next().is_some()
            || text.split(|c| !is_in_name(c)).any(|word| word == self.function)
    }

    /// What follows each mention of the file, and not of one such as `test_core.py` for `core.py`.
    fn after_file<'t>(&'t self, text: &'t str) -> impl Iterator<Item = &'t str> {
        let mentions =
            text.match_indices(self.file()).filter(|(start, _)| !text[..*start].ends_with(is_in_name));
        mentions.map(|(start, file)| &text[start + file.len()..])
    }
}

impl Report {
    /// `output` is that of the tests with the break, and `usual` theirs without it.
    pub fn new(failed: &Tests, output: &str, usual: &str, place: &Place) -> Self {
        let usual: HashSet<&str> = usual.lines().collect();
        let lines = output.lines().skip_while(|line| usual.contains(line) || !opens_failure(line));
        let mut lines = lines.peekable();
        let is_pytest = lines.peek().is_some_and(|line| line.starts_with("E "));
        let lines = lines.enumerate().take_while(|(number, line)| match is_pytest {
            true => line.starts_with("E ") || *line == "E",
            false => *number == 0 || !ends_failure(line),
        });
        let lines = lines.map(|(_, line)| if is_pytest { line.get(4..).unwrap_or_default() } else { line });
        let lines = lines
            .filter(|line| !place.is_named_in(line) && !line.contains("Use -v") && !line.contains("'-vv'"));
        let symptom = lines.take(SYMPTOM_LINES).map(str::trim_end).collect::<Vec<_>>().join("\n");
        let symptom = text::printable(&text::clip(symptom.trim_matches('\n'), SYMPTOM_CHARS));
        let all = cases(failed);
        let shown: Vec<String> =
            all.iter().filter(|it| !place.is_named_in(it)).take(MAX_CASES).cloned().collect();
        Self {
            words: None,
            has_more: all.len() > shown.len(),
            cases: shown,
            symptom: if symptom.is_empty() { symptom } else { text::fence(&symptom) },
        }
    }

    pub fn render(&self) -> Result<String, EngineError> {
        render(include_str!("report.md"), self)
    }
}

/// The tests in plain words, without their files. Those that differ only in their parameters are one.
pub(super) fn cases(tests: &Tests) -> BTreeSet<String> {
    let case = |test: &String| {
        let test = test.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix(" #").unwrap_or(test);
        let words = match test.split_once(" > ").filter(|_| !test.contains(".py::")) {
            Some((_, titles)) => titles.replace(" > ", ": "),
            None if test.contains("::") || test.starts_with(['t', 'T']) && test[1..].starts_with("est") => {
                let name = test.split(['[', ' ', '/']).find(|it| it.contains("::") || !test.contains("::"));
                let name = name.unwrap_or(test).rsplit("::").next().unwrap_or(test);
                name.trim_start_matches("test").trim_start_matches("Test").replace('_', " ")
            }
            None => test.to_owned(),
        };
        text::one_line(&words, 200)
    };
    tests.iter().filter(|test| is_named(test)).map(case).filter(|it| !it.is_empty()).collect()
}

fn opens_failure(line: &str) -> bool {
    let first = line.split_whitespace().next().unwrap_or_default().trim_end_matches(':');
    line.starts_with("E ")
        || first.ends_with("Error")
        || first.ends_with("Exception")
        || first.ends_with("_test.go")
        || first.contains("_test.go:")
        || first.starts_with("expect(")
        || first == "assertion"
}

/// A frame of a stack, a line of the test's source, or a rule between two failures.
fn ends_failure(line: &str) -> bool {
    let starts = ["at ", "❯", "⎯", "===", "---", "note:", "FAIL", "Traceback", "stack backtrace", "●"];
    let first = line.split_whitespace().take(3).collect::<String>();
    starts.iter().any(|start| line.trim_start().starts_with(start))
        || first
            .trim_start_matches('>')
            .split_once('|')
            .is_some_and(|(number, _)| number.parse::<u32>().is_ok())
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLACE: Place = Place { path: "src/core.py", function: "_pad", lines: 10..=20 };

    #[test]
    fn a_frame_inside_the_broken_function_points_at_it() {
        let shown = ["src/core.py:12: in _pad", "File \"/workspace/src/core.py\", line 20, in x"];
        assert!(shown.iter().all(|output| PLACE.is_shown_in(output)));
        assert!(!PLACE.is_shown_in("src/core.py:21: in other\ntests/test_core.py:12: in test"));
    }

    #[test]
    fn a_report_has_the_new_failure_and_not_the_place() {
        let failed = [
            "tests/a.py::T::test_wide_text[a > b]",
            "tests/a.py::T::test_wide_text[2]",
            "a.test.ts > rows > sort #2",
        ];
        let output = "E   OSError: always\n\ntests/a.py:3: in test\nE   assert 1 == 2\nE    +  where 1 = _pad()\n\
                      E     - two\nFAILED tests/a.py";
        let report = Report::new(&failed.map(String::from).into(), output, "E   OSError: always", &PLACE);
        assert_eq!(report.cases, ["rows: sort", "wide text"]);
        assert_eq!(report.symptom, "```text\nassert 1 == 2\n  - two\n```");
    }
}
