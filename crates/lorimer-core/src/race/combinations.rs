//! Which combinations of edits to run next, and which to hand over.

use std::collections::{BTreeMap, HashMap};

use super::FRESH_TRIALS;
use super::edit_model::{Carried, EditModel};
use crate::harness::{Constraints, EditSet};
use crate::stats::Estimate;

/// Every edit is more for the user to read and for the model to carry. So one is handed over only if it is `SURE` to
/// help, or is expected to add this much to the score.
const WORTH_KEEPING: f64 = 0.012;
/// In standard errors above zero.
const SURE: f64 = 2.0;
const SAFE: f64 = 0.7;
/// A draw is held to the same bar, but to no more than this many standard errors, so that every edit gets tried.
const WORTH_TRYING: f64 = 0.5;

/// An edit is decided once it is this many standard errors from changing sides.
const DECIDED: f64 = 2.5;
/// Or once the most that it could add, or cost, is under this much of the score.
pub const NEGLIGIBLE: f64 = 0.02;
/// Even a task whose outcome seems certain is drawn as one of this variance is, in case an edit surprises.
const LEAST_VARIANCE: f64 = 0.05;
/// This share of rollouts lacks one of the leader's edits that is not yet decided. Thompson sampling alone would carry
/// it nearly always, and so never learn that it had only been lucky.
const CHALLENGED: f64 = 0.4;
const MAX_PASSES: usize = 3;

/// The most rollouts that are spent for each edit, where an evaluation takes `complete`.
pub fn enough_for_an_edit(complete: u64) -> u64 {
    complete.max(64)
}

/// About how many rollouts so many candidates take, if scores vary and no cap stops them. A lone one is raced.
pub fn likely_rollouts(candidates: u64, complete: u64) -> u64 {
    match candidates {
        0 | 1 => candidates * (complete + FRESH_TRIALS as u64),
        _ => (candidates + 2).saturating_mul(enough_for_an_edit(complete)).saturating_add(complete),
    }
}

/// Whether `rollouts` are too few to measure each candidate by itself, and then again. `None`: there is no end to them.
pub fn is_scarce(rollouts: u64, candidates: Option<u64>, complete: u64) -> bool {
    candidates.is_none_or(|count| count > 1 && rollouts / count < enough_for_an_edit(2 * complete))
}

impl EditModel {
    /// Thompson sampling: each rollout carries the set that would be best under one draw from the posterior, so an
    /// edit's chance of being carried is its chance of being worth keeping. Its task is drawn by how uncertain the outcome is.
    pub fn plan(&self, constraints: &Constraints, count: usize, seed: u64) -> Vec<(EditSet, usize)> {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut met: HashMap<EditSet, Vec<usize>> = HashMap::new();
        for it in &self.experiment.rollouts {
            met.entry(it.edits.clone()).or_default().push(it.task);
        }
        let is_doubted = |edit: &usize| !self.is_decided(constraints, *edit);
        let doubted: Vec<usize> = self.experiment.leader.iter().copied().filter(is_doubted).collect();
        let bars = self.bars(constraints, [0.0, WORTH_TRYING]);
        let mut planned = Vec::new();
        for _ in 0..count {
            let coefficients = self.fit.draw(&mut random);
            let mut edits = self.climb(constraints, &coefficients, &bars);
            if let Some(&edit) = random.choice(&doubted).filter(|_| random.f64() < CHALLENGED) {
                edits = constraints.without(&edits, edit);
            }
            let met = met.entry(edits.clone()).or_default();
            let mut chances: Vec<f64> = (self.expected(&edits, 0.0).iter().zip(&self.experiment.weights))
                .map(|(expected, weight)| weight * (expected * (1.0 - expected)).max(LEAST_VARIANCE).powi(2))
                .collect();
            // A repeat teaches nothing if the model is deterministic.
            met.iter().for_each(|&task| chances[task] *= 0.5);
            let mut left = random.f64() * chances.iter().sum::<f64>();
            let is_drawn = |chance: &f64| {
                left -= chance;
                left <= 0.0
            };
            let task = chances.iter().position(is_drawn).unwrap_or(0);
            met.push(task);
            planned.push((edits, task));
        }
        planned
    }

    /// The rollouts whose scores were furthest from what the model expects.
    pub fn surprises(&self, count: usize) -> Vec<(EditSet, usize)> {
        let surprise =
            |it: &Carried| (it.score - self.fit.expected(it.task, &self.row(&it.edits, Some(it.task)))).abs();
        let mut rollouts: Vec<(f64, &Carried)> =
            self.experiment.rollouts.iter().map(|it| (surprise(it), it)).collect();
        rollouts.sort_by(|a, b| b.0.total_cmp(&a.0));
        rollouts.into_iter().take(count).map(|(_, it)| (it.edits.clone(), it.task)).collect()
    }

    /// The best set that holds only edits which probably help. Those in `proven` need only look better than nothing.
    pub fn best(&self, constraints: &Constraints, proven: &EditSet) -> EditSet {
        self.best_above(constraints, proven, 0.0)
    }

    /// As [`Self::best`], for an editor to build on. An edit that has hardly been tried is left out, however it looks.
    pub fn safest(&self, constraints: &Constraints, proven: &EditSet) -> EditSet {
        self.best_above(constraints, proven, SAFE)
    }

    fn best_above(&self, constraints: &Constraints, proven: &EditSet, errors: f64) -> EditSet {
        let mut bars = self.bars(constraints, [errors, SURE]);
        bars.retain(|edit, _| !proven.contains(edit));
        let mut best = self.climb(constraints, &self.fit.coefficients, &bars);
        // Log-odds can rise where the score cannot, as when a second edit fixes the same tasks.
        for &edit in self.experiment.open.iter().rev().filter(|edit| !proven.contains(edit)) {
            let without = constraints.without(&best, edit);
            if without.len() < best.len() && self.score(&best) - self.score(&without) < WORTH_KEEPING {
                let (mean, error) = self.contrast(&without, &best, None);
                if mean < SURE * error {
                    best = without;
                }
            }
        }
        best
    }

    /// What an edit adds to the leader, or what the leader would lose without it. Any of the leader's edits that it
    /// cannot be with are left out of both sides.
    pub fn worth(&self, constraints: &Constraints, edit: usize) -> Estimate {
        let [_, with] = self.sides(constraints, edit);
        self.gain(&constraints.without(&with, edit), &with)
    }

    /// [`Self::worth`] for a reader. Shrinkage spends rollouts well, but where most edits do nothing it is sure that the
    /// next does nothing too. So the interval also spans what this edit's own rollouts leave open.
    pub fn reported_worth(&self, constraints: &Constraints, edit: usize) -> Estimate {
        let Estimate { mean, interval: [low, high] } = self.worth(constraints, edit);
        let [_, with] = self.sides(constraints, edit);
        // The leader's own score is the better known of the two.
        let moved = |shift: f64| match self.experiment.leader.contains(&edit) {
            true => {
                let without = constraints.without(&with, edit);
                self.score(&without) - self.shifted_score(&without, -shift)
            }
            false => self.shifted_score(&with, shift) - self.score(&with),
        };
        let [least, most] = self.unshrunk(edit).unwrap_or_default().map(|shift| mean + moved(shift));
        Estimate { mean, interval: [low.min(least), high.max(most)] }
    }

    /// Whether more rollouts are unlikely to show that the leader is wrong to hold this edit, or to lack it.
    pub fn is_decided(&self, constraints: &Constraints, edit: usize) -> bool {
        let [without, with] = self.sides(constraints, edit);
        let ((mean, error), [low, high]) =
            (self.contrast(&without, &with, None), self.gain(&without, &with).interval);
        match self.experiment.leader.contains(&edit) {
            true => mean > DECIDED * error || (low > -NEGLIGIBLE && high < NEGLIGIBLE),
            false => high < NEGLIGIBLE,
        }
    }

    /// The sets nearest the leader's that lack an edit, and that hold it.
    fn sides(&self, constraints: &Constraints, edit: usize) -> [EditSet; 2] {
        let leader = &self.experiment.leader;
        [constraints.without(leader, edit), constraints.with(leader, edit).unwrap_or_else(|| leader.clone())]
    }

    /// The log-odds that each open edit must add: `WORTH_KEEPING`, kept between two numbers of standard errors.
    fn bars(&self, constraints: &Constraints, [least, most]: [f64; 2]) -> BTreeMap<usize, f64> {
        let worth_keeping = WORTH_KEEPING / self.slope(&self.experiment.leader);
        let bar = |&edit: &usize| {
            let [without, with] = self.sides(constraints, edit);
            let (_, error) = self.contrast(&without, &with, None);
            (edit, worth_keeping.max(least * error).min(most * error))
        };
        self.experiment.open.iter().map(bar).collect()
    }

    /// From the leader's set, adds and removes open edits for as long as that raises its log-odds beyond their bars.
    fn climb(&self, constraints: &Constraints, coefficients: &[f64], bars: &BTreeMap<usize, f64>) -> EditSet {
        let value = |edits: &EditSet| {
            self.value(edits, coefficients) - edits.iter().filter_map(|edit| bars.get(edit)).sum::<f64>()
        };
        let mut best = constraints.allowed(&self.experiment.leader);
        let mut highest = value(&best);
        for _ in 0..MAX_PASSES {
            let before = highest;
            for &edit in &self.experiment.open {
                let other = constraints.toggle(&best, edit);
                if let Some((value, other)) = other.map(|it| (value(&it), it)).filter(|it| it.0 > highest) {
                    (highest, best) = (value, other);
                }
            }
            if highest == before {
                break;
            }
        }
        best
    }
}
