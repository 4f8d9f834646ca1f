//! What each edit is worth, from rollouts that each carried some of them.
//!
//! It is a [`Regression`] on which edits a rollout carried. Little is assumed of how good the editor is: `shrinkage.rs`
//! learns that. The way that edits crowd each other is learned too, and `interactions.rs` adds a term wherever the
//! scores show that effects do not add up. It only steers the search: verdicts never use it.

use std::collections::BTreeMap;

use super::interactions::{self, Interaction};
use super::regression::{Features, Normal, Regression, Row, weigh};
use super::shrinkage;
use crate::harness::EditSet;
use crate::stats::Estimate;

/// The first coefficients: the leader's log-odds, and the effect of any two edits being together. Then come the edits'
/// own effects, and the interactions.
const LEVEL: usize = 0;
const CROWDING: usize = 1;
const FIRST_EDIT: usize = 2;
/// What is expected of those, and of an interaction, in log-odds.
const FIRST_PRIORS: [Normal; FIRST_EDIT] = [Normal::around_zero(4.0), Normal::around_zero(0.02)];
const INTERACTION_SPREAD: f64 = 1.0;
/// An edit that adds this much in log-odds has seldom moved every task alike. More often it has fixed some failure.
const STRONG: f64 = 0.8;
const MAX_STRONG: usize = 6;
/// The spread of a strong edit's effect over tasks, as a multiple of its mean, and at the most.
const UNEVENNESS: f64 = 2.0;
const MAX_UNEVENNESS: f64 = 3.0;
/// In standard errors.
const CLEAR: f64 = 1.5;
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
    interactions: Vec<Interaction>,
    priors: Vec<Normal>,
    /// The edits whose effect may differ on every task, each with what is expected of that.
    strong: Vec<(usize, Normal)>,
    /// The mean over tasks of each of their own coefficients.
    local_means: Vec<f64>,
    pub(super) fit: Regression,
    dispersion: f64,
    /// The set whose log-odds is the level: the leader's, when the model was fitted.
    origin: EditSet,
    /// Each kind's share of the tasks, by weight.
    shares: Vec<f64>,
}

impl EditModel {
    pub fn fit(experiment: Experiment) -> Self {
        let Experiment { weights, kinds, open, .. } = &experiment;
        let mut shares = vec![0.0; kinds.iter().max().map_or(0, |last| last + 1)];
        let total: f64 = weights.iter().sum();
        kinds.iter().zip(weights).for_each(|(&kind, weight)| shares[kind] += weight / total);
        let mut model = Self {
            fit: Regression::new(weights.len()),

            interactions: Vec::new(),
            priors: [&FIRST_PRIORS[..], &vec![shrinkage::FIRST_PRIOR; open.len()]].concat(),
            strong: Vec::new(),
            local_means: Vec::new(),
            origin: experiment.leader.clone(),
            dispersion: 1.0,

            shares,
            experiment,
        };
        let residuals = model.converge();
        model.interactions = interactions::find(&model.experiment, &residuals);
        model.priors.extend(model.interactions.iter().map(|_| Normal::around_zero(INTERACTION_SPREAD)));
        model.doubt_strong_edits();
        if !(model.interactions.is_empty() && model.strong.is_empty()) {
            model.converge();
        }
        model
    }

    /// Lets the strongest edits differ by task, and any two of them overlap, before the scores have shown that they do.
    /// The doubt makes rollouts test it. Without it, an edit would seem to fix the tasks that another had.
    fn doubt_strong_edits(&mut self) {
        let effect = |&edit: &usize| (edit, self.own_effect(edit));
        let mut strong: Vec<(usize, f64)> =
            self.experiment.open.iter().map(effect).filter(|it| it.1 > STRONG).collect();
        strong.sort_by(|a, b| b.1.total_cmp(&a.1));
        strong.truncate(MAX_STRONG);
        for (place, &(weaker, effect)) in strong.iter().enumerate() {
            for &(other, _) in &strong[..place] {
                let pair = Interaction::Pair(weaker.min(other), weaker.max(other));
                if !self.interactions.contains(&pair) {
                    self.interactions.push(pair);
                    self.priors.push(Normal::around_zero(effect));
                }
            }
            self.strong.push((weaker, Normal::around_zero((UNEVENNESS * effect).min(MAX_UNEVENNESS))));
        }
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
        let local_priors: Vec<Normal> = self.strong.iter().map(|(_, prior)| *prior).collect();
        for step in 1..=MAX_STEPS {
            let length = self.fit.step(&by_task, &self.priors, &local_priors, self.dispersion);
            if (length < 0.05 && step > 3) || step == MAX_STEPS {
                break;
            }
            let measured_edits = self.learn_priors();
            if is_graded {
                self.learn_dispersion(&by_task, measured_edits);
            }
        }
        let weights = &self.experiment.weights;
        let mean = |index: usize| {
            self.fit.locals.iter().zip(weights).map(|(local, weight)| local[index] * weight).sum::<f64>()
                / weights.iter().sum::<f64>()
        };
        self.local_means = (0..=self.strong.len()).map(mean).collect();
        let residual = |(task, place): (usize, usize)| {
            let row: &Row = &by_task[task][place];
            let expected = self.fit.expected(task, row);
            [row.score - expected, expected * (1.0 - expected)].map(|it| it / self.dispersion)
        };
        places.into_iter().map(residual).collect()
    }

    fn posterior(&self, index: usize) -> Normal {
        let (mean, error) = self.fit.effect(&[(index, 1.0)]);
        Normal { mean, variance: error * error }
    }

    /// Returns how many edits' worth the scores have determined.
    fn learn_priors(&mut self) -> f64 {
        let places = FIRST_EDIT..FIRST_EDIT + self.experiment.open.len();
        let (posteriors, priors): (Vec<Normal>, _) =
            (places.clone().map(|index| self.posterior(index)).collect(), &mut self.priors[places]);
        let measured = posteriors
            .iter()
            .zip(&*priors)
            .map(|(after, before)| 1.0 - after.variance / before.variance)
            .sum();
        shrinkage::update(priors, &posteriors);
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

        let mut features = vec![(LEVEL, 1.0), (CROWDING, pairs(edits) - pairs(leader))];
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
        let held =
            (1..).zip(&self.strong).filter(|(_, (edit, _))| edits.contains(edit)).map(|(index, _)| index);
        let mut local = Features::new();
        match task {
            Some(_) => local.extend(std::iter::once(0).chain(held).map(|index| (index, 1.0))),
            None => offset += held.map(|index| self.local_means[index]).sum::<f64>(),
        }
        Row { features, local, offset, score: 0.0 }
    }

    /// The log-odds of a set on the average task, if the coefficients were these.
    pub(super) fn value(&self, edits: &EditSet, coefficients: &[f64]) -> f64 {
        let row = self.row(edits, None);
        row.offset + weigh(&row.features, coefficients)
    }

    /// What `after` adds to `before` in log-odds, on tasks of this one's kind or else on average, and its standard error.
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

    /// The 95% interval of an open edit's effect with no shrinkage, in log-odds from its estimate.
    pub(super) fn unshrunk(&self, edit: usize) -> Option<[f64; 2]> {
        let index = FIRST_EDIT + self.experiment.open.binary_search(&edit).ok()?;
        let posterior = self.posterior(index);
        let effect = shrinkage::unshrunk(&self.priors[index], &posterior);
        Some([-1.96, 1.96].map(|z| effect.mean + z * effect.variance.sqrt() - posterior.mean))
    }

    /// The interactions that the scores clearly show, each with whether it adds to the score or takes from it.
    pub fn clear_interactions(&self) -> impl Iterator<Item = (Interaction, bool)> {
        (FIRST_EDIT + self.experiment.open.len()..).zip(&self.interactions).filter_map(
            |(index, &interaction)| {
                let (mean, error) = self.fit.effect(&[(index, 1.0)]);
                (mean.abs() > CLEAR * error).then_some((interaction, mean > 0.0))
            },
        )
    }

    /// A set's expected score on each task, with `shift` added to its log-odds.
    pub fn expected(&self, edits: &EditSet, shift: f64) -> Vec<f64> {
        let mut by_kind: Vec<Option<Row>> = self.shares.iter().map(|_| None).collect();
        let on_task = |(task, &kind): (usize, &usize)| {
            let row = by_kind[kind].get_or_insert_with(|| {
                let row = self.row(edits, Some(task));
                let offset = row.offset + weigh(&row.features, &self.fit.coefficients) + shift;
                Row { features: Features::new(), offset, ..row }
            });
            self.fit.expected(task, row)
        };
        self.experiment.kinds.iter().enumerate().map(on_task).collect()
    }

    /// A set's expected score over all the tasks.
    pub fn score(&self, edits: &EditSet) -> f64 {
        self.shifted_score(edits, 0.0)
    }

    /// How much a set's score moves with its log-odds.
    pub(super) fn slope(&self, edits: &EditSet) -> f64 {
        ((self.shifted_score(edits, 0.1) - self.shifted_score(edits, -0.1)) / 0.2).max(1e-6)
    }

    pub(super) fn shifted_score(&self, edits: &EditSet, shift: f64) -> f64 {
        let weights = &self.experiment.weights;
        let total: f64 =
            self.expected(edits, shift).iter().zip(weights).map(|(score, weight)| score * weight).sum();
        total / weights.iter().sum::<f64>()
    }

    /// The score that `after` adds to `before`, with its 95% credible interval.
    pub fn gain(&self, before: &EditSet, after: &EditSet) -> Estimate {
        // By the delta method, with the doubt put on the side that is further from the leader.
        let distance = |edits: &EditSet| edits.symmetric_difference(&self.experiment.leader).count();
        let (near, far, sign) =
            if distance(after) >= distance(before) { (before, after, 1.0) } else { (after, before, -1.0) };
        let ratio = (self.slope(near) / self.slope(far)).min(1.0);
        let mut features = self.row(far, None).features;
        features.extend(self.row(near, None).features.iter().map(|&(index, value)| (index, -ratio * value)));
        let (error, near_score) = (self.fit.effect(&features).1, self.score(near));
        let gain = |z: f64| sign * (self.shifted_score(far, sign * z * error) - near_score);
        Estimate { mean: gain(0.0), interval: [-1.96, 1.96].map(gain) }
    }
}
