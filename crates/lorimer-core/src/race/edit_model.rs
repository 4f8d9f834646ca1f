//! What each edit is worth, from rollouts that each carried some of them.
//!
//! It is a [`Regression`] on which edits a rollout carried. Nothing is assumed of how good the editor is: the mean and
//! the spread of effects are learned, with heavy tails for the edit that fixes or breaks everything. So is the way
//! that edits crowd each other, and `interactions.rs` adds a term wherever the scores show that effects do not add up.
//! It only steers the search: verdicts never use it.

use std::collections::BTreeMap;

use super::interactions::{self, Interaction};
use super::regression::{Features, Regression, Row, sigmoid, weigh};
use crate::harness::EditSet;
use crate::stats::Estimate;

/// The first coefficients: the leader's log-odds, the mean effect of an edit, and that of any two being together.
/// Then come each edit's own, and the interactions.
const LEVEL: usize = 0;
const MEAN: usize = 1;
const CROWDING: usize = 2;
const FIRST_EDIT: usize = 3;
/// The spreads, in log-odds, that are expected of those before any rollout.
const SPREADS: [f64; FIRST_EDIT] = [4.0, 0.25, 0.02];
const EDIT_SPREAD: f64 = 0.5;
const INTERACTION_SPREAD: f64 = 1.0;
/// `EDIT_SPREAD` counts for as much as this many well-measured edits.
const PRIOR_EDITS: f64 = 1.0;
/// The degrees of freedom of the Student's t distribution that effects are taken to follow.
const TAILS: f64 = 3.0;
const MAX_STEPS: usize = 20;
const MIN_DISPERSION: f64 = 0.02;

/// One scored rollout.
#[derive(Clone, Debug)]
pub struct Carried {
    pub edits: EditSet,
    pub task: usize,
    pub score: f64,
}

/// All that the model is fitted to.
pub struct Experiment {
    /// Each task's weight in a score.
    pub weights: Vec<f64>,
    /// Each task's kind, numbered from 0.
    pub kinds: Vec<usize>,
    pub rollouts: Vec<Carried>,
    /// The edits that are still in question, in ascending order.
    pub open: Vec<usize>,
    /// The other edits' effects in log-odds, which are taken as known so that a fit stays quick.
    pub retired: BTreeMap<usize, f64>,
    pub leader: EditSet,
}

/// A fitted model of the score of any set of edits.
pub struct EditModel {
    pub experiment: Experiment,
    pub interactions: Vec<Interaction>,
    pub(super) fit: Regression,
    pub(super) dispersion: f64,
    /// The set whose log-odds is the level: the leader's, when the model was fitted.
    origin: EditSet,
    /// Each kind's share of the tasks, by weight.
    shares: Vec<f64>,
    /// The variance of the typical edit's effect, and each edit's multiple of it.
    variance: f64,
    scales: Vec<f64>,
}

impl EditModel {
    pub fn fit(experiment: Experiment) -> Self {
        let Experiment { weights, kinds, open, .. } = &experiment;
        let mut shares = vec![0.0; kinds.iter().max().map_or(0, |last| last + 1)];
        let total: f64 = weights.iter().sum();
        kinds.iter().zip(weights).for_each(|(&kind, weight)| shares[kind] += weight / total);
        let mut model = Self {
            fit: Regression::new(FIRST_EDIT + open.len(), weights.len()),
            scales: vec![1.0; open.len()],
            interactions: Vec::new(),
            origin: experiment.leader.clone(),
            dispersion: 1.0,
            variance: EDIT_SPREAD.powi(2),
            shares,
            experiment,
        };
        let residuals = model.converge();
        model.interactions = interactions::find(&model.experiment, &residuals);
        if !model.interactions.is_empty() {
            model.converge();
        }
        model
    }

    /// Returns each rollout's residual and its weight.
    fn converge(&mut self) -> Vec<[f64; 2]> {
        let mut by_task: Vec<Vec<Row>> = self.experiment.weights.iter().map(|_| Vec::new()).collect();
        let mut places = Vec::new();
        for it in &self.experiment.rollouts {
            places.push((it.task, by_task[it.task].len()));
            by_task[it.task].push(Row { score: it.score, ..self.row(&it.edits, Some(it.task)) });
        }
        let is_graded = self.experiment.rollouts.iter().any(|it| it.score > 0.0 && it.score < 1.0);
        for step in 1..=MAX_STEPS {
            let own = self.scales.iter().map(|scale| scale * self.variance);
            let interactions = self.interactions.iter().map(|_| INTERACTION_SPREAD.powi(2));
            let priors: Vec<f64> = SPREADS.iter().map(|it| it * it).chain(own).chain(interactions).collect();
            let length = self.fit.step(&by_task, &priors, self.dispersion);
            if (length < 0.05 && step > 3) || step == MAX_STEPS {
                break;
            }
            let measured_edits = self.learn_spreads();
            if is_graded {
                self.learn_dispersion(&by_task, measured_edits);
            }
        }
        let residual = |(task, place): (usize, usize)| {
            let row: &Row = &by_task[task][place];
            let expected = self.fit.expected(task, row);
            [row.score - expected, expected * (1.0 - expected)].map(|it| it / self.dispersion)
        };
        places.into_iter().map(residual).collect()
    }

    /// One step of empirical Bayes, by MacKay's update. Returns how many edits' worth the scores have determined.
    fn learn_spreads(&mut self) -> f64 {
        let (mut squares, mut measured) = (PRIOR_EDITS * EDIT_SPREAD.powi(2), 0.0);
        for (place, scale) in self.scales.iter_mut().enumerate() {
            let (mean, error) = self.fit.effect(&[(FIRST_EDIT + place, 1.0)]);
            measured += 1.0 - error * error / (*scale * self.variance);
            *scale = (TAILS + (mean * mean + error * error) / self.variance) / (TAILS + 1.0);
            squares += mean * mean / *scale;
        }
        self.variance = squares / (PRIOR_EDITS + measured);
        measured
    }

    /// Pearson's estimate, as if one more rollout had been as noisy as a pass or a failure.
    fn learn_dispersion(&mut self, by_task: &[Vec<Row>], measured_edits: f64) {
        let (mut squares, mut greatest, mut count, mut freedom) = (0.0, 0.0, 0.0, -measured_edits);
        for (task, rows) in by_task.iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
            for row in rows {
                let expected = self.fit.expected(task, row);
                squares += (row.score - expected).powi(2);
                greatest += expected * (1.0 - expected);
            }
            count += rows.len() as f64;
            freedom += rows.len() as f64 - 1.0;
        }
        self.dispersion =
            ((count * squares / greatest + 1.0) / (freedom.max(0.0) + 1.0)).clamp(MIN_DISPERSION, 1.0);
    }

    /// How `edits` differ from the leader's, on one task or else on average. Most sets are near the leader's, so few of
    /// these features are other than zero.
    pub(super) fn row(&self, edits: &EditSet, task: Option<usize>) -> Row {
        let (Experiment { open, retired, kinds, .. }, leader) = (&self.experiment, &self.origin);
        let (mut own, mut offset) = (Features::new(), 0.0);
        for edit in edits.symmetric_difference(leader) {
            let sign = if leader.contains(edit) { -1.0 } else { 1.0 };
            match open.binary_search(edit) {
                Ok(place) => own.push((FIRST_EDIT + place, sign)),
                Err(_) => offset += sign * retired.get(edit).unwrap_or(&0.0),
            }
        }
        let pairs = |set: &EditSet| (set.len() * set.len().saturating_sub(1) / 2) as f64;
        let count = edits.len() as f64 - leader.len() as f64;
        let mut features = vec![(LEVEL, 1.0), (MEAN, count), (CROWDING, pairs(edits) - pairs(leader))];
        features.extend(own);
        for (place, interaction) in self.interactions.iter().enumerate() {
            let value = |set: &EditSet| match *interaction {
                Interaction::Pair(a, b) => f64::from(set.contains(&a) && set.contains(&b)),
                Interaction::Kind { edit, .. } if !set.contains(&edit) => 0.0,
                Interaction::Kind { kind, .. } => {
                    task.map_or(self.shares[kind], |task| f64::from(kinds[task] == kind))
                }
            };
            let value = value(edits) - value(leader);
            features.extend((value != 0.0).then_some((FIRST_EDIT + open.len() + place, value)));
        }
        Row { features, offset, score: 0.0 }
    }

    /// The log-odds of a set on the average task, if the coefficients were these.
    pub(super) fn value(&self, edits: &EditSet, coefficients: &[f64]) -> f64 {
        let row = self.row(edits, None);
        row.offset + weigh(&row.features, coefficients)
    }

    /// What `after` adds to `before` in log-odds, on one task or else on average, and its standard error.
    pub fn contrast(&self, before: &EditSet, after: &EditSet, task: Option<usize>) -> (f64, f64) {
        let [before, mut after] = [before, after].map(|edits| self.row(edits, task));
        after.features.extend(before.features.iter().map(|&(index, value)| (index, -value)));
        let (mean, error) = self.fit.effect(&after.features);
        (mean + after.offset - before.offset, error)
    }

    /// Whether it knows of every one of these edits.
    pub fn covers(&self, edits: &EditSet) -> bool {
        let Experiment { open, retired, .. } = &self.experiment;
        edits.iter().all(|edit| open.binary_search(edit).is_ok() || retired.contains_key(edit))
    }

    /// Makes another set the one that worths are relative to. No estimate changes.
    pub fn set_leader(&mut self, leader: EditSet) {
        self.experiment.leader = leader;
    }

    /// The effect to record for an open edit when it is retired.
    pub fn own_effect(&self, edit: usize) -> f64 {
        let place = self.experiment.open.binary_search(&edit);
        place.map_or(0.0, |place| self.fit.coefficients[FIRST_EDIT + place])
    }

    /// In log-odds. It is negative where edits clash or overlap, or an edit does worse on a kind of task.
    pub fn size_of(&self, interaction: usize) -> f64 {
        self.fit.coefficients[FIRST_EDIT + self.experiment.open.len() + interaction]
    }

    /// A set's expected score on each task, with `shift` added to its log-odds.
    pub fn expected(&self, edits: &EditSet, shift: f64) -> Vec<f64> {
        let mut by_kind = vec![None; self.shares.len()];
        let on_task = |(task, &kind): (usize, &usize)| {
            let level: f64 = *by_kind[kind].get_or_insert_with(|| {
                let row = self.row(edits, Some(task));
                row.offset + weigh(&row.features, &self.fit.coefficients)
            });
            // Averaged over what the ease may be, by the probit approximation.
            let doubt = (1.0 + std::f64::consts::FRAC_PI_8 * self.fit.ease_variances[task]).sqrt();
            sigmoid((level + self.fit.eases[task] + shift) / doubt)
        };
        self.experiment.kinds.iter().enumerate().map(on_task).collect()
    }

    /// A set's expected score over all the tasks.
    pub fn score(&self, edits: &EditSet) -> f64 {
        self.shifted_score(edits, 0.0)
    }

    fn shifted_score(&self, edits: &EditSet, shift: f64) -> f64 {
        let weights = &self.experiment.weights;
        let total: f64 =
            self.expected(edits, shift).iter().zip(weights).map(|(score, weight)| score * weight).sum();
        total / weights.iter().sum::<f64>()
    }

    /// The score that `after` adds to `before`, with its 95% credible interval.
    pub fn gain(&self, before: &EditSet, after: &EditSet) -> Estimate {
        let (_, error) = self.contrast(before, after, None);
        // The doubt belongs to the side that is further from the leader.
        let distance = |edits: &EditSet| edits.symmetric_difference(&self.experiment.leader).count();
        let gain = |shift: f64| match distance(after) >= distance(before) {
            true => self.shifted_score(after, shift) - self.score(before),
            false => self.score(after) - self.shifted_score(before, -shift),
        };
        Estimate { mean: gain(0.0), interval: [-1.96, 1.96].map(|z| gain(z * error)) }
    }
}
