//! A task on its way into a split, and where it came from.

use std::path::PathBuf;
use std::rc::Rc;

use super::text::list;
use super::{Numbering, normal_form};
use crate::Digest;
use crate::task::Task;

/// A data file, as messages name it.
pub struct Source {
    pub path: PathBuf,
    pub name: String,
    pub numbering: Numbering,
    /// For task folders: the name of each, which a task's `line` picks.
    pub folders: Vec<String>,
}

impl Source {
    pub fn folders(path: PathBuf, folders: Vec<String>) -> Self {
        Self { path, name: String::new(), numbering: Numbering::default(), folders }
    }

    /// Such as "a.csv, lines 3, 8".
    pub fn places(&self, lines: &[usize]) -> String {
        if !self.folders.is_empty() {
            return list(lines.iter().filter_map(|line| self.folders.get(*line).cloned()), 4);
        }
        format!("{}, {}", self.name, self.numbering.places(lines))
    }
}

/// A task on its way into a split.
pub struct Entry {
    pub task: Task,
    /// The canonical input.
    pub question: String,
    /// The canonical `keep_together` value, unless it is blank.
    pub bond: Option<String>,
    pub source: Rc<Source>,
}

impl Entry {
    pub fn new(mut task: Task, question: String, bond: Option<String>, source: &Rc<Source>) -> Self {
        task.unit = match &bond {
            Some(bond) => Digest::of(["keep_together", bond]),
            None => Digest::of([normal_form(&task.visible.input).as_bytes(), &task.visible.workspace_id().0]),
        };
        Self { task, question, bond, source: Rc::clone(source) }
    }

    pub fn place(&self) -> String {
        self.source.places(&[self.task.line])
    }

    pub fn target(&self) -> &str {
        &self.task.hidden.target
    }
}

/// Where some entries of one file are.
pub fn places(entries: &[&Entry]) -> String {
    let mut lines: Vec<_> = entries.iter().map(|entry| entry.task.line).collect();
    lines.sort_unstable();
    entries.first().map(|entry| entry.source.places(&lines)).unwrap_or_default()
}
