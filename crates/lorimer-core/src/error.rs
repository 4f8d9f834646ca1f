//! The error for anything that the user gave us and can fix, and what helps to word one.

use std::error::Error;
use std::fmt;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// Bad usage, configuration or input: where it is, what is wrong, and what to do next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub struct InputError {
    pub file: Option<PathBuf>,
    /// Counted from 1.
    pub line: Option<usize>,
    pub problem: String,
    pub remedy: String,
}

impl InputError {
    pub fn new(problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { file: None, line: None, problem: problem.into(), remedy: remedy.into() }
    }

    /// A file or folder of the user's that could not be read.
    pub fn unreadable(path: &Path, error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Self::new("it does not exist", "Create it, or correct the path."),
            _ => Self::new(format!("it cannot be read: {error}"), "Check the path and its permissions."),
        }
        .in_file(path)
    }

    /// A file or folder of the user's that could not be written.
    pub fn unwritable(path: &Path, error: &io::Error) -> Self {
        Self::new(format!("it cannot be written: {error}"), "Fix that, and repeat the command.").in_file(path)
    }

    pub fn in_file(mut self, file: impl Into<PathBuf>) -> Self {
        self.file = Some(file.into());
        self
    }

    pub fn at_line(mut self, line: impl Into<Option<usize>>) -> Self {
        self.line = line.into();
        self
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.file, self.line) {
            (Some(file), Some(line)) => write!(f, "{}, line {line}: ", file.display())?,
            (Some(file), None) => write!(f, "{}: ", file.display())?,
            (None, Some(line)) => write!(f, "line {line}: ")?,
            (None, None) => {}
        }
        write!(f, "{}\n{}", self.problem, self.remedy)
    }
}

/// The innermost error's message, which is the one that says what happened.
pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

/// The option most like `word`, for "did you mean" remedies.
pub fn nearest<'a>(word: &str, options: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let likeness = |option: &str| strsim::jaro_winkler(&word, &option.to_lowercase());
    options.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}
