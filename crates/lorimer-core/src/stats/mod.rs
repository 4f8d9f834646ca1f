//! Scores, intervals, verdicts and the frontier. Models propose; this code decides.

mod frontier;
mod interval;
mod labels;
mod linear;
mod paired;
mod power;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use self::frontier::{Point, frontier};
pub use self::interval::{Estimate, Observation};
pub use self::labels::{Confusion, LabelRecall, LabelReport};
pub use self::linear::Cholesky;
pub use self::paired::{Paired, by_unit, paired_gain};
pub use self::power::Needed;

/// What a paired comparison shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Better,
    Worse,
    Inconclusive,
    /// The best harness is the baseline itself, so there was nothing to compare.
    Unchanged,
}

impl Verdict {
    pub fn of(gain: &Estimate) -> Self {
        match gain.interval {
            [low, _] if low > 0.0 => Self::Better,
            [_, high] if high < 0.0 => Self::Worse,
            _ => Self::Inconclusive,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Better => "better",
            Self::Worse => "worse",
            Self::Inconclusive => "inconclusive",
            Self::Unchanged => "unchanged",
        }
    }
}

/// Weights one value for each task so that every data set counts the same, whatever its size.
pub fn by_set<'a>(values: impl IntoIterator<Item = (&'a str, f64)>) -> Vec<Observation> {
    let values: Vec<(&str, f64)> = values.into_iter().collect();
    let mut sizes: BTreeMap<&str, f64> = BTreeMap::new();
    for (set, _) in &values {
        *sizes.entry(set).or_default() += 1.0;
    }
    // Relative to the largest set, so that a lone set has weights of exactly 1 and an exact mean.
    let largest = sizes.values().copied().fold(0.0, f64::max);
    values.iter().map(|&(set, value)| Observation { value, weight: largest / sizes[set] }).collect()
}

/// The arithmetic mean, unless there is nothing to average.
pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| sum / count)
}

/// The smallest gains that a test of pass-or-fail tasks can call `better`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Detectable {
    /// When no task gets worse. `None`: not even if every task turns from fail to pass.
    pub at_best: Option<f64>,
    /// Four times in five, when a tenth of the tasks also turn from pass to fail, as chance alone can make them.
    pub usually: Option<f64>,
}

impl Detectable {
    /// For test tasks with these weights. Unequal ones are worth fewer tasks: Kish's effective number.
    pub fn with(weights: impl IntoIterator<Item = f64>) -> Self {
        /// Six wins and no loss is the least lopsided record with a two-sided chance under 5%.
        const MIN_WINS: f64 = 6.0;
        const LOSSES: f64 = 0.1;
        /// Normal quantiles: 97.5% for the interval, and 80% for the power.
        const Z: [f64; 2] = [1.96, 0.8416];
        let n = interval::effective_count(weights);
        let shows = |gain: &f64| {
            let changed = gain + 2.0 * LOSSES;
            gain - 1.0 / n >= (Z[0] * changed.sqrt() + Z[1] * (changed - gain * gain).sqrt()) / n.sqrt()
        };
        Self {
            at_best: (n >= MIN_WINS).then(|| MIN_WINS / n),
            usually: (1..=800).map(|step| f64::from(step) / 1000.0).find(shows),
        }
    }
}

/// The chance that a standard normal variable is below `z`.
pub(crate) fn normal_cdf(z: f64) -> f64 {
    0.5 * statrs::function::erf::erfc(-z / std::f64::consts::SQRT_2)
}
