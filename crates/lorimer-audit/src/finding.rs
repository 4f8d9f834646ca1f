//! What an audit finds, with its evidence. The archive stores these: add fields, and rename none.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use crate::edit::Edit;

/// One thing that is wrong with the agent files, or missing from them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    /// Its rank, from 1.
    pub number: usize,
    pub kind: Kind,
    pub summary: String,
    pub evidence: Vec<Evidence>,
    /// What it wasted in the sessions that were read.
    pub loss: Option<Loss>,
    /// Its part of the proposed diff. Empty where a person must decide.
    pub edits: Vec<Edit>,
}

/// The kinds of finding, the most serious first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    RepeatedCorrection,
    FailingCommand,
    RepeatedSearch,
    BrokenRule,
    ConflictingRules,
    BrokenSkill,
    CutOff,
    MissingCommand,
    MissingPath,
    UnopenedSkill,
    RepeatedRule,
}

/// A place in a file or a transcript, and words that stand there.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    pub file: String,
    /// In an agent file, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session: Option<String>,
    /// In a session, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<usize>,
    pub quote: String,
}

/// Model calls, and what they took.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loss {
    pub calls: u64,
    /// `None` if a transcript does not count them.
    pub tokens: Option<u64>,
    /// `None` if the price of any of the calls is unknown.
    pub usd: Option<f64>,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::RepeatedCorrection => "repeated correction",
            Self::FailingCommand => "failing command",
            Self::RepeatedSearch => "repeated search",
            Self::BrokenRule => "broken rule",
            Self::ConflictingRules => "conflicting rules",
            Self::BrokenSkill => "broken skill",
            Self::CutOff => "cut off",
            Self::MissingCommand => "missing command",
            Self::MissingPath => "missing path",
            Self::UnopenedSkill => "unopened skill",
            Self::RepeatedRule => "repeated rule",
        }
    }
}

impl Finding {
    pub(crate) fn new(kind: Kind, summary: String, evidence: Vec<Evidence>) -> Self {
        Self { number: 0, kind, summary, evidence, loss: None, edits: Vec::new() }
    }

    pub(crate) fn with_edits(self, edits: impl IntoIterator<Item = Edit>) -> Self {
        Self { edits: edits.into_iter().collect(), ..self }
    }
}

impl Evidence {
    /// As a person would look it up.
    pub fn place(&self) -> String {
        match (self.line, self.step) {
            (Some(line), _) => format!("{}:{line}", self.file),
            (None, Some(step)) => format!("{}, step {step}", self.file),
            (None, None) => self.file.clone(),
        }
    }
}

impl Default for Loss {
    fn default() -> Self {
        Self { calls: 0, tokens: Some(0), usd: Some(0.0) }
    }
}

impl std::ops::AddAssign for Loss {
    fn add_assign(&mut self, other: Self) {
        self.calls += other.calls;
        self.tokens = self.tokens.zip(other.tokens).map(|(a, b)| a.saturating_add(b));
        self.usd = self.usd.zip(other.usd).map(|(a, b)| a + b);
    }
}

/// Sorts and numbers findings: by kind, and within a kind by what they waste. Failing commands and repeated searches
/// are ranked together, by dollars if all are known, and otherwise by calls.
pub(crate) fn rank(findings: &mut [Finding]) {
    let is_priced = findings.iter().filter_map(|it| it.loss).all(|loss| loss.usd.is_some());
    let waste = |loss: Loss| if is_priced { (1e6 * loss.usd.unwrap_or(0.0)) as u64 } else { loss.calls };
    let tier = |kind| if kind == Kind::RepeatedSearch { Kind::FailingCommand } else { kind };
    findings.sort_by_key(|it| (tier(it.kind), Reverse(it.loss.map(waste)), Reverse(it.evidence.len())));
    findings.iter_mut().zip(1..).for_each(|(finding, number)| finding.number = number);
}
