//! What the archive keeps of each round. Add fields with defaults, and rename none.

use std::collections::BTreeMap;

use lorimer_core::Digest;
use lorimer_core::spend::Spend;
use lorimer_engine::archive::Collection;
use serde::{Deserialize, Serialize};

use super::{Anchor, Attribution, Bucket, Manifest, Roster};

/// By number, from round 0, which holds the harness that the run started from.
pub(crate) const ROUNDS: Collection<Round> = Collection::new("round");

/// All that happened in one round.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Round {
    pub number: u32,
    /// The contest's iteration that holds the Evolver's transcript.
    pub iteration: u32,
    /// The next stage to run. A resumed run starts there.
    pub stage: Stage,
    /// The id of the variant that it works on.
    pub variant: usize,
    pub digests: Vec<TaskDigest>,
    pub actionability: f64,
    pub landscape: Option<Landscape>,
    /// How many turns the Evolver has taken.
    pub turns: u32,
    /// What was wrong with the Evolver's last turn, kept for the retry's brief.
    #[serde(rename = "to_mend")]
    pub to_fix: Option<String>,
    pub edits: Vec<Edit>,
    /// The Critic's first review, and its second if it asked for more.
    pub reviews: Vec<Review>,
    /// Why nothing shipped, if nothing did.
    pub no_op: Option<String>,
    /// Replies that could not be used.
    pub faults: Vec<Fault>,
    /// What is in service. Once the round is done, what it left in service.
    pub roster: Roster,
    /// The id of the variant that it retired.
    pub retired: Option<usize>,
    pub figures: Option<Figures>,
    /// Tasks that were once solved, and are confirmed to have regressed.
    pub regressions: Vec<String>,
    pub alarms: Vec<Alarm>,
    /// What the editor's model cost, by role.
    pub spend: BTreeMap<Role, Spend>,
    /// The editor model's total spend when `spend` was last updated.
    pub billed: Spend,
}

impl Round {
    /// Its edits that went into service, whether or not they stayed.
    pub fn ships(&self) -> impl Iterator<Item = &Edit> {
        self.edits.iter().filter(|edit| edit.fate.stands() || edit.fate == Fate::RolledBack)
    }

    pub fn is_idle(&self) -> bool {
        !self.edits.iter().any(|edit| edit.fate.stands())
    }
}

/// How far a round has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    #[default]
    Digest,
    Plan,
    Evolve,
    Criticise,
    Gate,
    Attribute,
    Done,
}

/// One of the four models that work in a round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Digester,
    Planner,
    Evolver,
    Critic,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Digester => "Digester",
            Self::Planner => "Planner",
            Self::Evolver => "Evolver",
            Self::Critic => "Critic",
        }
    }
}

/// A role's reply that could not be used.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub role: Role,
    pub problem: String,
}

/// How a task's attempts went.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Class {
    AllFail,
    PartialPass,
    /// Every attempt passed, but with signs of trouble, such as a failed tool call.
    Fragile,
    AllPass,
}

/// A summary of how one task went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TaskDigest {
    pub task: String,
    pub class: Class,
    /// For how many consecutive rounds the task has failed or been fragile, this one included.
    pub rounds: u32,
    /// What code counted in its traces.
    pub facts: Vec<String>,
    /// The version of the weights that made those traces.
    #[serde(default)]
    pub weights: u32,
    pub by_model: bool,
    #[serde(flatten)]
    pub diagnosis: Diagnosis,
}

/// The Digester's reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diagnosis {
    pub category: String,
    #[serde(default)]
    pub components: Vec<Bucket>,
    pub findings: Vec<Finding>,
    /// For a task that passes only sometimes: the step at which its attempts diverge.
    #[serde(default)]
    pub diverges_at: Option<usize>,
}

/// One observation about a trace, with where it was made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(flatten)]
    pub anchor: Anchor,
    pub observation: String,
    pub severity: Severity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Low,
    Medium,
    High,
}

/// The Planner's reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Landscape {
    pub top_themes: Vec<Theme>,
    #[serde(default)]
    pub persistent_failures: Vec<String>,
    #[serde(default)]
    pub unattempted_directions: Vec<Direction>,
}

/// A kind of failure that several tasks share.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Theme {
    pub theme: String,
    pub tasks: Vec<String>,
    #[serde(default)]
    pub buckets: Vec<Bucket>,
}

/// An idea for an edit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Direction {
    pub bucket: Bucket,
    pub idea: String,
}

/// The Critic's reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Review {
    pub verdicts: Vec<Opinion>,
    pub decision_type: Decision,
    #[serde(default)]
    pub ship_ranking: Vec<String>,
    /// Regressions that may be left as they are, each with the reason.
    #[serde(default)]
    pub justified_regressions: BTreeMap<String, String>,
    #[serde(default)]
    pub strategy_concern: Option<String>,
    /// A bucket that the next round must try, or show to be of no use.
    #[serde(default)]
    pub explore_bucket: Option<Bucket>,
}

/// The Critic's view of one edit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Opinion {
    pub candidate_id: String,
    pub verdict: Stance,
    pub reason: String,
    #[serde(default)]
    pub evidence_anchors: Vec<Anchor>,
    #[serde(default)]
    pub reward_hacking: bool,
}

/// Whether the Critic accepts an edit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stance {
    Accept,
    Reject,
    #[serde(alias = "ask-more")]
    AskMore,
}

/// Whether the Critic would ship anything in this round.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Ship,
    NoOp,
}

/// One of the Evolver's candidates, and what became of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Edit {
    #[serde(flatten)]
    pub manifest: Manifest,
    /// `None` when its folder could not be read.
    pub harness: Option<Digest>,
    /// Why its folder or its manifest could not be read.
    pub unreadable: Option<String>,
    /// A hash of what it changes, whatever it was made from and however it is described.
    pub change: Digest,
    /// Its number in the contest, once the Critic is done with it.
    pub candidate: Option<usize>,
    /// The clusters of tasks that it was judged on.
    pub clusters: Vec<usize>,
    pub gates: Vec<Check>,
    pub fate: Fate,
    pub reason: Option<String>,
    pub attribution: Option<Attribution>,
}

impl Edit {
    pub fn id(&self) -> &str {
        &self.manifest.candidate_id
    }

    /// Whether it failed a gate that runs it, was rolled back, or was declined by a person.
    pub fn is_refuted(&self) -> bool {
        let by_running =
            |check: &Check| check.result == GateResult::Failed && check.gate > Gate::Canonicalise;
        matches!(self.fate, Fate::RolledBack | Fate::Declined) || self.gates.iter().any(by_running)
    }
}

/// What became of an edit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    #[default]
    Pending,
    /// It passed the gates, and waits for a person.
    Held,
    Shipped,
    /// It shipped as a new variant, for some of its parent's tasks.
    Forked,
    Rejected,
    Declined,
    /// Another shipped before its turn at the gates.
    PassedOver,
    RolledBack,
}

impl Fate {
    pub fn stands(self) -> bool {
        matches!(self, Self::Shipped | Self::Forked)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Held => "held for approval",
            Self::Shipped => "shipped",
            Self::Forked => "forked",
            Self::Rejected => "rejected",
            Self::Declined => "declined",
            Self::PassedOver => "passed over",
            Self::RolledBack => "rolled back",
        }
    }
}

/// The checks that an edit must pass to ship, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Gate {
    Structure,
    Novelty,
    Canonicalise,
    Counterfactual,
    Smoke,
    Seesaw,
}

impl Gate {
    pub fn name(self) -> &'static str {
        match self {
            Self::Structure => "structure",
            Self::Novelty => "novelty",
            Self::Canonicalise => "canonicalise",
            Self::Counterfactual => "counterfactual",
            Self::Smoke => "smoke",
            Self::Seesaw => "seesaw",
        }
    }
}

/// One gate's result for one edit.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub gate: Gate,
    pub result: GateResult,
    pub reason: String,
}

/// Whether an edit passed a gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GateResult {
    Passed,
    Failed,
    NotApplicable,
}

/// How the harness in service does on the search tasks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Figures {
    pub score: f64,
    /// The share of tasks on which some attempt passed, and on which all did.
    pub pass_at_k: f64,
    pub all_pass: f64,
}

/// A sign that a run is going wrong.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Alarm {
    pub pathology: Pathology,
    pub detail: String,
}

/// A known way in which evolving a harness goes wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pathology {
    RewardHacking,
    Forgetting,
    UnderExploration,
}

impl Pathology {
    pub fn name(self) -> &'static str {
        match self {
            Self::RewardHacking => "reward hacking",
            Self::Forgetting => "forgetting",
            Self::UnderExploration => "under-exploration",
        }
    }
}
