//! What the archive keeps of the work on one task. None of it holds a target or a score.
//! These are stored as JSON: add fields with defaults, and rename none.

use std::iter::Sum;

use lorimer_core::Digest;
use lorimer_core::rollout::{Exit, Incidents};
use lorimer_core::spend::Spend;
use serde::{Deserialize, Serialize};

/// The arm that refines. Every other is a baseline or an ablation beside it.
pub const REFINE: &str = "refine";

/// What a step is for. The bill is split by this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    Reference,
    General,
    Domain,
    /// An editor with no scope.
    Unscoped,
    Probe,
    Composer,
    Final,
    Selector,
    Reflector,
}

impl Part {
    pub fn name(self) -> &'static str {
        match self {
            Self::Reference => "reference",
            Self::General => "general",
            Self::Domain => "domain",
            Self::Unscoped => "unscoped",
            Self::Probe => "probe",
            Self::Composer => "composer",
            Self::Final => "final",
            Self::Selector => "selector",
            Self::Reflector => "reflector",
        }
    }
}

/// What some steps took, whichever run paid. The times of steps that overlapped are added up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    pub steps: u64,
    #[serde(flatten)]
    pub spend: Spend,
    pub millis: u64,
}

impl Cost {
    pub fn tokens(&self) -> u64 {
        self.spend.input_tokens + self.spend.output_tokens
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), |mut total, cost| {
            total.spend += cost.spend;
            Self { steps: total.steps + cost.steps, millis: total.millis + cost.millis, ..total }
        })
    }
}

/// What code can tell from a trace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TraceCounts {
    pub tool_calls: u32,
    pub tool_failures: u32,
    /// Tool calls that were the same as the one before.
    pub repeats: u32,
    pub cut_off: bool,
}

/// One execution, ungraded. Its trace and its whole output are in the archive under `key`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub key: Digest,
    pub label: String,
    pub part: Part,
    pub harness: Digest,
    pub exit: Exit,
    pub cause: Option<String>,
    /// A hash of its answer and its files. `None` when it left neither.
    pub deliverable: Option<Digest>,
    /// The start of its answer.
    pub output: String,
    /// The first of the files that it made or changed.
    pub files: Vec<String>,
    pub signs: TraceCounts,
    /// A hash of all that shaped it. A later run takes it over only if its own would be the same.
    #[serde(default)]
    pub identity: Option<Digest>,
    #[serde(default, skip_serializing_if = "Incidents::is_empty")]
    pub incidents: Incidents,
    pub cost: Cost,
}

impl Attempt {
    /// It crashed, or met a limit with nothing to show.
    pub fn failed(&self) -> bool {
        self.exit == Exit::Error || (self.exit != Exit::Done && self.deliverable.is_none())
    }

    pub fn delivered(&self) -> bool {
        self.deliverable.is_some() && !self.failed()
    }

    /// How badly it went, by what code can see. Less is better.
    pub fn trouble(&self) -> (bool, bool, u32) {
        let TraceCounts { tool_failures, repeats, cut_off, .. } = self.signs;
        (!self.delivered(), self.exit != Exit::Done || cut_off, tool_failures + repeats)
    }
}

/// One turn of an editor or a composer. Its transcript is in the archive under `key`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stage {
    pub key: Digest,
    pub label: String,
    pub part: Part,
    pub parent: Digest,
    pub harness: Digest,
    pub notes: String,
    /// 2 when the first try was rejected.
    pub attempts: u32,
    /// Why the latest attempt was rejected.
    pub problems: Vec<String>,
    /// It chose to change nothing.
    pub kept_base: bool,
    /// Both tries were rejected, so `harness` is `parent`.
    pub fell_back: bool,
    pub cost: Cost,
}

/// One turn of a role that only reads and judges. Its transcript is in the archive under `key`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Opinion {
    pub key: Digest,
    pub label: String,
    pub part: Part,
    pub reply: String,
    /// Why it gave no finished reply, if it did not.
    pub failure: Option<String>,
    pub cost: Cost,
}

/// Who made a choice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decider {
    Model,
    /// Code stood in for a model.
    Code,
    /// There was nothing to decide.
    Rule,
}

/// Which execution was chosen, from which, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    /// The executions on offer, in the order in which they were called A, B and so on.
    pub offered: Vec<String>,
    pub chosen: Option<String>,
    pub why: String,
    pub by: Decider,
}

impl Choice {
    /// What the selector calls the deliverable at this place: A to Z, and then AA.
    pub fn letters(place: usize) -> String {
        let last = char::from(b'A' + (place % 26) as u8);
        if place < 26 { last.into() } else { format!("{}{last}", Self::letters(place / 26 - 1)) }
    }
}

/// The reflector's account of one edit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EditRow {
    pub component: String,
    pub candidates: Vec<String>,
    pub change: String,
    pub observed: String,
    /// `helped`, `hurt`, `no observed effect` or `confounded`.
    pub verdict: String,
}

/// A lesson, with when it applies.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Experience {
    pub cue: String,
    pub lesson: String,
    pub evidence: String,
    pub confidence: String,
}

impl Experience {
    pub fn is_whole(&self) -> bool {
        [&self.cue, &self.lesson, &self.evidence].iter().all(|field| !field.trim().is_empty())
    }
}

/// What was learned from one task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reflection {
    pub edits: Vec<EditRow>,
    /// `None` when there is no lesson to keep.
    pub experience: Option<Experience>,
    pub by: Decider,
}

/// How far the work on one task got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    #[default]
    Unfinished,
    Complete,
    /// Nothing on offer was delivered, or the selector named none of it.
    Partial,
    BaseFailed,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Unfinished => "unfinished",
            Self::Complete => "complete",
            Self::Partial => "partial",
            Self::BaseFailed => "base-failed",
        }
    }
}

/// How a method leaves a task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub status: Status,
    pub selection: Option<Choice>,
    pub reflection: Option<Reflection>,
    /// What a baseline remembers of the task, for later ones.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub memories: Vec<String>,
}

/// All the work of one arm on one task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refinement {
    pub task: Digest,
    pub input: String,
    pub domain: String,
    pub arm: String,
    pub base: Digest,
    /// A hash of all that shapes the work, except the library. A later run with the same one reuses the whole record.
    #[serde(default)]
    pub cache_key: Digest,
    /// Part of every step's key, so that no cached reply is shared with another refinement.
    pub sample: Digest,
    /// `Archive::records_mark` when the task began. Library entries added later are hidden from it.
    pub library_mark: i64,
    pub executions: Vec<Attempt>,
    pub stages: Vec<Stage>,
    pub opinions: Vec<Opinion>,
    #[serde(flatten)]
    pub ending: Ending,
    /// What it added to the library.
    pub entry: Option<String>,
}

impl Refinement {
    pub fn execution(&self, label: &str) -> Option<&Attempt> {
        self.executions.iter().find(|attempt| attempt.label == label)
    }

    /// The execution whose deliverable was handed over.
    pub fn chosen(&self) -> Option<&Attempt> {
        self.execution(self.ending.selection.as_ref()?.chosen.as_ref()?)
    }

    pub fn references(&self) -> impl Iterator<Item = &Attempt> {
        self.executions.iter().filter(|attempt| attempt.part == Part::Reference)
    }

    pub fn costs(&self) -> impl Iterator<Item = (Part, Cost)> {
        (self.executions.iter().map(|it| (it.part, it.cost)))
            .chain(self.stages.iter().map(|it| (it.part, it.cost)))
            .chain(self.opinions.iter().map(|it| (it.part, it.cost)))
    }
}
