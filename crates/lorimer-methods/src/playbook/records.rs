//! The playbook, and what `playbook` reports. Add fields with defaults, and rename none.

use lorimer_core::Digest;
use serde::{Deserialize, Serialize};

use super::{BTreeMap, PathBuf};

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
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "super::file::lines")]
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
    /// The harness that the ready patches were made for.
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
