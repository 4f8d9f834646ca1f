//! An edit's manifest, which says what it changes and predicts, and the check of those predictions.

use serde::{Deserialize, Serialize};

use super::Anchor;

/// The part of a harness that an edit changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bucket {
    Prompt,
    Tools,
    Config,
    Processor,
}

impl Bucket {
    pub const ALL: [Self; 4] = [Self::Prompt, Self::Tools, Self::Config, Self::Processor];

    pub fn name(self) -> &'static str {
        match self {
            Self::Prompt => "prompt",
            Self::Tools => "tools",
            Self::Config => "config",
            Self::Processor => "processor",
        }
    }
}

/// An edit's own account of what it changes and what it should achieve.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    /// Such as `C-R3-01`. Lorimer assigns it, not the editor.
    pub candidate_id: String,
    pub name: String,
    pub bucket: Vec<Bucket>,
    /// The id of an earlier shipped edit that this one builds on.
    pub iterates_from: Option<String>,
    pub capability_evidence: Vec<Capability>,
    pub file_changes: Vec<FileChange>,
    pub predicted_impact: Impact,
    pub attribution_signature: Option<Signature>,
    pub evidence: Vec<Anchor>,
    pub root_cause: String,
    pub fix: String,
    pub safety: String,
    /// Why the bucket that the Critic asked for cannot help.
    pub infeasible: String,
    /// Lorimer filled in the predictions, so they say nothing of the editor's judgement.
    pub derived: bool,
}

/// Something that an edit relies on, with evidence that it is there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Capability {
    #[serde(rename = "type")]
    pub kind: CapabilityKind,
    pub claim: String,
    pub evidence: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CapabilityKind {
    PythonPackage,
    HttpEndpoint,
    BuiltinTool,
    Filesystem,
    Other,
}

/// What an edit says that it does to one file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileChange {
    pub path: String,
    pub action: Action,
    #[serde(default)]
    pub diff_summary: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Create,
    Modify,
    Delete,
}

/// The tasks that an edit predicts it will fix, stabilise or put at risk, by their short ids.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Impact {
    pub tasks_will_unlock: Vec<String>,
    pub tasks_will_stabilize: Vec<String>,
    pub tasks_at_risk: Vec<String>,
}

impl Impact {
    /// The tasks that it says will improve.
    pub fn predicted(&self) -> impl Iterator<Item = &String> {
        self.tasks_will_unlock.iter().chain(&self.tasks_will_stabilize)
    }
}

/// What a trace shows when the edit has fired.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    #[serde(rename = "type")]
    pub kind: SignatureKind,
    /// The tool's or the processor's name, or the words that the model is sent.
    #[serde(alias = "tool_name", alias = "name")]
    pub marker: String,
    #[serde(default = "once")]
    pub expected_min_calls: usize,
}

fn once() -> usize {
    1
}

/// What in a trace would show that an edit took effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SignatureKind {
    ToolCall,
    ProcessorInvocation,
    PromptFeature,
}

/// How a shipped edit's predictions fared, on trials that had no part in choosing it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attribution {
    pub tasks: Vec<Prediction>,
    /// The share of the predicted tasks that improved. `None` when none of them has a score.
    pub hit_rate: Option<f64>,
}

/// A task that an edit said it would improve, and whether it did.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prediction {
    pub task: String,
    pub improved: bool,
    pub link: Link,
}

/// How surely an improvement can be credited to an edit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Link {
    /// The signature fired on this task.
    Direct,
    /// The signature did not fire, so any gain did not come about as the edit claimed.
    Orphan,
    /// There is no signature to look for.
    Joint,
}

impl Attribution {
    pub fn count(&self, link: Link) -> usize {
        self.tasks.iter().filter(|it| it.link == link).count()
    }
}
