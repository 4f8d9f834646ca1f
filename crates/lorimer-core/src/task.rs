//! A task, with what an agent may see kept apart from what only a grader may see.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::Digest;
use crate::attachment::Attachment;
use crate::chat::{Message, Speaker, conversation_text};
use crate::data::cell_text;
use crate::task_environment::{Image, TaskEnvironment, Verifier};
use crate::tree::Tree;

/// One unit of work. Runners take the [`Visible`] part alone, so they cannot leak a target.
#[derive(Clone, Debug, PartialEq)]
pub struct Task {
    pub visible: Visible,
    pub hidden: Hidden,
    /// The name of the data set that it belongs to; empty when the project has only one.
    pub set: String,
    /// Tasks that share this are one unit of evidence: a `keep_together` group, or copies of one row.
    pub unit: Digest,
    /// The line or row that it came from. For messages only: it is no part of the task's identity.
    pub line: usize,
}

/// What an agent is given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Visible {
    /// The hash of what the agent sees, so that fixing a target keeps the outputs already paid for.
    pub id: Digest,
    /// The whole task as text. A conversation has a heading for each turn, and a placeholder for each attachment.
    pub input: String,
    /// The conversation, which ends with the user's turn. Empty when `input` is all there is to send.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub turns: Vec<Message>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// What its workspace holds at the start.
    #[serde(skip)]
    pub files: Option<Arc<Tree>>,
    #[serde(skip)]
    pub task_environment: Option<Arc<TaskEnvironment>>,
}

/// What only a grader is given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Hidden {
    /// The expected answer as text. A JSON array or object is held in compact form.
    pub target: String,
    /// Every column of the row, under the names that the file gives them.
    pub row: Map<String, Value>,
    /// The options of a multiple-choice question. The target is the name of one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<Choice>,
    #[serde(skip)]
    pub verifier: Option<Arc<Verifier>>,
}

/// One option of a multiple-choice question.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Choice {
    /// Its letter or number.
    pub name: String,
    pub text: String,
}

/// A labelled example that a harness may learn from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Example {
    pub input: String,
    pub target: String,
}

/// Editors may learn from the search split. The test split is sealed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Split {
    Search,
    Test,
}

impl Split {
    pub fn name(self) -> &'static str {
        match self {
            Self::Search => "search",
            Self::Test => "test",
        }
    }
}

impl Task {
    /// A task that comes from no data file, and so is a unit by itself.
    pub fn new(visible: Visible, hidden: Hidden) -> Self {
        Self { unit: visible.id, visible, hidden, set: String::new(), line: 0 }
    }
}

impl Hidden {
    /// A hash of every cell, whatever the order of the columns.
    pub fn row_id(&self) -> Digest {
        let filled = self.row.iter().filter(|(_, cell)| **cell != Value::Null);
        let cells: BTreeMap<_, _> = filled.map(|(name, cell)| (name.clone(), cell_text(cell))).collect();
        Digest::of(cells.into_iter().flat_map(|(name, cell)| [name, cell]))
    }
}

impl Visible {
    pub fn new(set: &str, input: String, group: Option<String>) -> Self {
        Self { id: Digest::of([set, &input]), input, group, ..Self::default() }
    }

    /// A conversation of one turn of plain text is the same task as that text.
    pub fn of_turns(set: &str, turns: Vec<Message>, group: Option<String>) -> Self {
        let plain = Self::new(set, conversation_text(&turns, Attachment::file_name), group);
        if matches!(&turns[..], [only] if only.role == Speaker::User && only.attachments.is_empty()) {
            return plain;
        }
        // A turn's text may look like a heading, so the lengths say where each turn ends.
        let lengths = Digest::of(turns.iter().map(|turn| (turn.content.len() as u64).to_le_bytes()));
        Self { id: Digest::of([plain.id, lengths]), turns, ..plain }
    }

    /// The turns before the one that is to be answered.
    pub fn history(&self) -> &[Message] {
        self.turns.split_last().map_or(&[], |(_, earlier)| earlier)
    }

    /// The text of the turn that is to be answered.
    pub fn last_message(&self) -> &str {
        self.turns.last().map_or(&self.input, |turn| &turn.content)
    }

    /// Those of every turn.
    pub fn attachments(&self) -> impl Iterator<Item = &Attachment> {
        self.turns.iter().flat_map(|turn| &turn.attachments)
    }

    /// The same task, with `preface` before the turn that is to be answered.
    pub fn with_preface(&self, preface: &str) -> Self {
        let mut task = self.clone();
        match task.turns.last_mut() {
            Some(last) => {
                last.content.insert_str(0, preface);
                task.input = conversation_text(&task.turns, Attachment::file_name);
            }
            None => task.input.insert_str(0, preface),
        }
        task
    }

    /// A hash of the files and the image that it starts from. It is zero for a task that is text alone.
    pub fn workspace_id(&self) -> Digest {
        let image = self
            .task_environment
            .as_ref()
            .and_then(|task_environment| task_environment.environment.image.as_ref().map(Image::id));
        let parts: Vec<_> = image.into_iter().chain(self.files.as_ref().map(|files| files.id)).collect();
        if parts.is_empty() { Digest::default() } else { Digest::of(parts) }
    }

    /// The same task, begun from these files. They are part of its identity.
    pub fn starting_from(self, files: Arc<Tree>) -> Self {
        Self { id: Digest::of([self.id, files.id]), files: Some(files), ..self }
    }
}

/// The form in which two inputs count as the same question: no letter case, and no runs of space.
pub fn canonical_input(input: &str) -> String {
    input.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}
