//! What a search aims for.

use lorimer_engine::archive::Outcome;
use lorimer_engine::report::Scores;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Goal {
    #[default]
    Score,
    /// This and `Fastest` choose among the harnesses that score no worse than the baseline.
    Cheapest,
    Fastest,
}

impl Goal {
    /// What one rollout cost, in the terms of [`Self::cost`]. `None` if the goal is the score.
    pub fn cost_of(self, outcome: &Outcome) -> Option<f64> {
        match self {
            Self::Score => None,
            Self::Cheapest if outcome.usd > 0.0 => Some(outcome.usd),
            Self::Cheapest => Some(outcome.tokens as f64),
            Self::Fastest => Some(outcome.millis as f64 / 1e3),
        }
    }

    /// What a task costs, in the unit that the goal cares about. Tokens stand in for an unknown or absent price.
    pub fn cost(self, scores: &Scores) -> Option<(f64, &'static str)> {
        let positive = |value: Option<f64>, unit| Some((value.filter(|it| *it > 0.0)?, unit));
        match self {
            Self::Fastest => positive(scores.seconds_per_rollout, "seconds"),
            _ => positive(scores.usd_per_rollout, "usd").or(positive(scores.tokens_per_rollout, "tokens")),
        }
    }
}
