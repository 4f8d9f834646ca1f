//! What a sample earns in training, and how it stands against the others of its group.

use serde::{Deserialize, Serialize};

use crate::stats;

/// Keeps a patcher from settling on never patching.
const ABSTENTION: f64 = 0.05;
const EPSILON: f64 = 1e-6;

/// What a training sample is rewarded for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reward {
    /// The score, less a little for abstaining.
    Outcome,
    /// Half the score outright, and half in proportion to the steps left over.
    Steps,
}

impl Reward {
    /// `limit` is that of the unpatched harness, so that a patch earns nothing by raising it.
    pub fn of(self, score: f64, abstained: bool, steps: u64, limit: u64) -> f64 {
        match self {
            Self::Outcome if abstained => (score - ABSTENTION).max(0.0),
            Self::Outcome => score,
            Self::Steps => score * (0.5 + 0.5 * limit.saturating_sub(steps) as f64 / limit.max(1) as f64),
        }
    }
}

/// Each reward less the group's mean, over the group's standard deviation.
pub fn advantages(rewards: &[f64]) -> Vec<f64> {
    // The mean of equal numbers can round away from them, and that error would then be scaled up.
    if rewards.windows(2).all(|pair| pair[0] == pair[1]) {
        return vec![0.0; rewards.len()];
    }
    let mean = stats::mean(rewards.iter().copied()).unwrap_or_default();
    let deviation = stats::mean(rewards.iter().map(|it| (it - mean).powi(2))).unwrap_or_default().sqrt();
    rewards.iter().map(|reward| (reward - mean) / (deviation + EPSILON)).collect()
}
