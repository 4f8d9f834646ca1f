//! The playbook, and what the archive keeps of `playbook` and `adapt`. Add fields with defaults, and rename none.

use std::collections::BTreeMap;
use std::path::PathBuf;

use lorimer_core::Digest;
use lorimer_core::spend::Spend;
use serde::{Deserialize, Serialize};

use crate::report::{Account, Comparison, Measured};

/// Which edits suit which tasks, as earlier runs showed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Playbook {
    pub entries: Vec<Entry>,
    /// What did more harm than good.
    pub anti_patterns: Vec<Entry>,
    pub general_notes: Vec<String>,
    pub metadata: Metadata,
}

/// One strategy, with when to use it and the evidence for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub strategy_id: String,
    /// The tasks that it is for.
    pub condition: String,
    pub strategy: String,
    #[serde(default)]
    pub strategy_type: StrategyType,
    /// The lines of a ready patch, or none.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "super::playbook::lines")]
    pub patch: Vec<String>,
    #[serde(default)]
    pub confidence: Option<f64>,
    #[serde(default)]
    pub evidence: Evidence,
}

/// Whether a strategy adds text or changes the control flow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum StrategyType {
    #[default]
    TextInjection,
    ScaffoldModification,
}

/// Counted by code, in search tasks.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Evidence {
    pub helpful: usize,
    pub harmful: usize,
    /// Each as `RUN/HARNESS/TASK/TRIAL`, with short hashes.
    pub rollouts: Vec<String>,
}

/// Where a playbook came from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Metadata {
    /// The run that wrote it, and those that it was drawn from.
    pub run: Option<String>,
    pub source: Vec<String>,
    /// What its ready patches were made for.
    pub harness: Option<Digest>,
    pub total_reflections: usize,
    pub valid_reflections: usize,
    pub clusters: usize,
    pub min_evidence: usize,
    /// `None` when code built it from measured effects.
    pub curator_model: Option<String>,
}

/// What `playbook` reports.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PlaybookFindings {
    /// Both are `None` when the run stopped first.
    pub path: Option<PathBuf>,
    pub playbook: Option<Playbook>,
    /// How many tasks were `contrastive`, `all_pass` and `all_fail`.
    pub experiences: BTreeMap<String, usize>,
    /// How many reflections, entries and notes were left out, for each reason.
    pub screened: BTreeMap<String, usize>,
}

/// What the patcher did with one task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Choice {
    Patched,
    Abstained,
    FellBack,
}

/// What the patcher did with one task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Adaptation {
    pub task: Digest,
    pub choice: Choice,
    /// Why it fell back.
    pub reason: Option<String>,
    /// The patcher could not be reached, so the task says nothing of it.
    #[serde(default)]
    pub outage: bool,
    pub reply: String,
    /// The harness before the patch, and the one that ran. The run's results hold the latter's rollouts.
    pub base: Digest,
    pub harness: Digest,
    /// The blocks that applied, and the ready patches among them.
    pub edits: usize,
    pub picked: Vec<String>,
    /// Partial and ambiguous matches, under the published rule.
    pub remarks: Vec<String>,
    /// The patcher's call, as first paid for.
    pub patcher: Spend,
    /// Means over its trials, once it has run.
    pub score: Option<f64>,
    pub steps: Option<f64>,
    pub usd: Option<f64>,
}

/// What `adapt` reports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AdaptFindings {
    /// The adapted scores. `harness` and `path` are those of the harness that was patched.
    #[serde(flatten)]
    pub measured: Measured,
    /// The run that found that harness, unless it is the user's own.
    pub from: Option<String>,
    pub patched: usize,
    pub abstained: usize,
    pub fell_back: usize,
    /// How often each kind of failure led to that.
    pub fall_backs: BTreeMap<String, usize>,
    /// How often each ready patch was picked.
    pub picks: BTreeMap<String, usize>,
    pub patcher: String,
    /// The run that trained it.
    pub trained: Option<String>,
    pub playbook: Option<Playbook>,
    /// `adapted`, after `default` and `best` if they were run too.
    pub arms: Vec<Arm>,
    /// The adapted harness against the best global one. Only the test split gives one.
    pub comparison: Option<Comparison>,
    /// What the search, the playbook and the training cost, by run.
    pub offline: BTreeMap<String, Account>,
    pub test_uses: Option<usize>,
}

/// Means for a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arm {
    pub name: String,
    pub score: Option<f64>,
    pub interval: Option<[f64; 2]>,
    pub steps: Option<f64>,
    pub usd: Option<f64>,
    pub patcher_usd: f64,
    pub patcher_tokens: f64,
}
