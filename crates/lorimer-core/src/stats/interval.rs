//! A 95% interval for the mean of bounded values, which holds for few tasks and for fractional scores.
//!
//! This is Gaffke's bound. To find the lower end, add one imagined task with the worst possible value, give
//! the tasks random flat-Dirichlet weights, and take the 2.5% point of the weighted mean; likewise the upper
//! end. For pass-or-fail scores it is the Clopper-Pearson interval, and for their paired differences it
//! leaves out zero just when the exact McNemar test does. Unlike a t or bootstrap interval, it does not
//! shrink to nothing when a handful of tasks happen to agree.
//!
//! For differences, the worst possible value would hide every small, even gain, however many trials confirmed it. So
//! where enough tasks show how large differences are, the imagined task has about the largest, the other way.

use std::f64::consts::PI;

use serde::{Deserialize, Serialize};

use super::normal_cdf;

const TAIL: f64 = 0.025;
const HALVINGS: usize = 48;
/// With fewer tasks than this, a kind that makes up a tenth of all tasks is missed over one time in twenty. So the
/// imagined difference grows, to be the worst possible at `FEW`.
const ENOUGH: f64 = 30.0;
const FEW: f64 = 20.0;

/// One value, with its weight in the mean.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Observation {
    pub value: f64,
    pub weight: f64,
}

/// A mean with its 95% interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    pub mean: f64,
    pub interval: [f64; 2],
}

impl Estimate {
    /// For scores, one for each task.
    pub fn of_scores(scores: &[Observation]) -> Option<Self> {
        Self::within(scores, 0.0, 1.0)
    }

    /// For paired differences of scores, one for each task.
    pub fn of_gains(gains: &[Observation]) -> Option<Self> {
        let values = || gains.iter().map(|it| it.value);
        let size = imagined_size(gains);
        Self::within(gains, values().fold(-size, f64::min), values().fold(size, f64::max))
    }

    /// For paired differences that have no bound, such as of cost.
    pub fn of_differences(differences: &[Observation]) -> Option<Self> {
        let largest = largest(differences);
        Self::within(differences, -largest, largest)
    }

    fn within(values: &[Observation], least: f64, most: f64) -> Option<Self> {
        let mean = Observation::mean(values)?;
        let negated: Vec<_> = values.iter().map(|it| Observation { value: -it.value, ..*it }).collect();
        Some(Self { mean, interval: [lower_end(values, least, mean), -lower_end(&negated, -most, -mean)] })
    }
}

impl Observation {
    pub fn mean(values: &[Self]) -> Option<f64> {
        let total: f64 = values.iter().map(|it| it.weight).sum();
        (total > 0.0).then(|| values.iter().map(|it| it.value * it.weight).sum::<f64>() / total)
    }
}

/// The number of equally weighted values that would be worth as much as these: Kish's effective number.
pub(super) fn effective_count(weights: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, squares) =
        weights.into_iter().fold((0.0, 0.0), |(sum, squares), it| (sum + it, squares + it * it));
    sum * sum / squares
}

/// The imagined task's least difference. It is the second largest, so that one great win does not count against a gain.
/// That says little when few tasks differ at all.
fn imagined_size(gains: &[Observation]) -> f64 {
    let mut sizes: Vec<f64> = gains.iter().map(|it| it.value.abs()).filter(|size| *size > 1e-9).collect();
    sizes.sort_by(|a, b| b.total_cmp(a));
    let least = least_imagined(effective_count(gains.iter().map(|it| it.weight)));
    sizes.get(1).copied().unwrap_or(1.0).max(1.0 / (1.0 + sizes.len() as f64)).max(least)
}

pub(super) fn least_imagined(tasks: f64) -> f64 {
    ((ENOUGH - tasks) / (ENOUGH - FEW)).clamp(0.0, 1.0)
}

pub(super) fn largest(values: &[Observation]) -> f64 {
    values.iter().map(|it| it.value.abs()).fold(0.0, f64::max)
}

fn lower_end(values: &[Observation], least: f64, mean: f64) -> f64 {
    if mean <= least {
        return least;
    }
    let heaviest = values.iter().map(|it| it.weight).fold(0.0, f64::max);
    let mut all: Vec<(f64, f64)> = values.iter().map(|it| (it.value, it.weight)).collect();
    all.push((least, heaviest));
    all.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
    let groups: Vec<_> = all.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as f64)).collect();
    bisect(least, mean, |bound| {
        let terms: Vec<_> =
            groups.iter().map(|&((value, weight), n)| (weight * (value - bound), n)).collect();
        chance_negative(&terms) < TAIL
    })
}

/// The chance that a sum of independent exponential variables is negative, given each one's factor and how
/// many share it. Dirichlet weights are normalised exponentials, so this is the weighted mean's distribution.
/// The Lugannani-Rice saddlepoint formula gives it with no sampling.
fn chance_negative(terms: &[(f64, f64)]) -> f64 {
    let sum = |each: &dyn Fn(f64) -> f64| terms.iter().map(|&(factor, n)| n * each(factor)).sum::<f64>();
    let lowest = terms.iter().map(|term| term.0).fold(0.0, f64::min);
    if lowest >= 0.0 {
        return 0.0;
    }
    let saddle = bisect(1.0 / lowest, 0.0, |t| sum(&|a| a / (1.0 - t * a)) < 0.0);
    let w = -(2.0 * sum(&|a| (1.0 - saddle * a).ln())).max(0.0).sqrt();
    if w > -0.05 {
        // Near the middle the formula divides by zero, and any answer above the tail will do.
        return 0.5;
    }
    let u = saddle * sum(&|a| (a / (1.0 - saddle * a)).powi(2)).sqrt();
    normal_cdf(w) + (-0.5 * w * w).exp() / (2.0 * PI).sqrt() * (1.0 / w - 1.0 / u)
}

/// The point between `low` and `high` at which `is_below` stops being true.
fn bisect(mut low: f64, mut high: f64, is_below: impl Fn(f64) -> bool) -> f64 {
    for _ in 0..HALVINGS {
        let middle = 0.5 * (low + high);
        *(if is_below(middle) { &mut low } else { &mut high }) = middle;
    }
    0.5 * (low + high)
}
