//! Every harness of a run, with its scores on the search tasks.

use std::collections::BTreeMap;

use crate::stats::{self, Observation, Point};

/// Trials numbered from here are fresh measurements, which are never served from another harness's record.
pub const FIRST_FRESH_TRIAL: u32 = 1000;

/// The score of one trial.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub trial: u32,
    /// The version of the model's weights that answered it.
    pub weights: u32,
    /// `None` after an outage.
    pub score: Option<f64>,
    pub context_chars: u64,
    /// Its replies all came from another harness's record.
    pub replayed: bool,
}

/// One candidate's scores on the search tasks.
#[derive(Clone, Debug, Default)]
pub struct ScoredCandidate {
    pub parent: Option<usize>,
    /// It was measured on every task, so its score can be set beside others'.
    pub ranked: bool,
    /// By task.
    pub(super) samples: BTreeMap<usize, Vec<Sample>>,
}

impl ScoredCandidate {
    pub fn new(parent: Option<usize>, ranked: bool) -> Self {
        Self { parent, ranked, samples: BTreeMap::new() }
    }

    pub fn add(&mut self, task: usize, sample: Sample) {
        let samples = self.samples.entry(task).or_default();
        samples.retain(|old| (old.weights, old.trial) != (sample.weights, sample.trial));
        samples.push(sample);
        samples.sort_by_key(|sample| (sample.weights, sample.trial));
    }

    pub fn on(&self, task: usize) -> &[Sample] {
        self.samples.get(&task).map_or(&[], Vec::as_slice)
    }

    pub fn all(&self) -> impl Iterator<Item = &Sample> {
        self.samples.values().flatten()
    }

    /// The mean of its scored trials of one task.
    pub fn score_on(&self, task: usize) -> Option<f64> {
        stats::mean(self.on(task).iter().filter_map(|sample| sample.score))
    }

    /// Those that have a score.
    pub fn fresh_trials(&self) -> usize {
        self.all().filter(|sample| sample.trial >= FIRST_FRESH_TRIAL && sample.score.is_some()).count()
    }

    /// Whether `least` or more of its first trials, or of its fresh ones, have no score, and they are most of them.
    pub fn keeps_erring(&self, least: usize) -> bool {
        [false, true].into_iter().any(|fresh| {
            let trials = || self.all().filter(|sample| (sample.trial >= FIRST_FRESH_TRIAL) == fresh);
            let errors = trials().filter(|sample| sample.score.is_none()).count();
            errors >= least && 2 * errors > trials().count()
        })
    }

    pub fn tasks_scored(&self) -> usize {
        self.samples.keys().filter(|&&task| self.score_on(task).is_some()).count()
    }

    /// Mean context cost, with each task counted once.
    pub fn context(&self) -> f64 {
        let of_task = |samples: &Vec<Sample>| {
            stats::mean(samples.iter().filter(|it| it.score.is_some()).map(|it| it.context_chars as f64))
        };
        stats::mean(self.samples.values().filter_map(of_task)).unwrap_or(0.0)
    }
}

/// All candidates' scores, and which candidate leads.
#[derive(Clone, Debug)]
pub struct Population {
    /// Each task's weight in a score.
    pub weights: Vec<f64>,
    /// How many trials of every task make a complete evaluation.
    pub trials: u32,
    pub seed: u64,
    /// In order of arrival. The first is the baseline.
    pub members: Vec<ScoredCandidate>,
    pub leader: usize,
}

impl Population {
    /// The earlier candidate that a sample only echoes: the same recorded replies, and the same score for them.
    pub(super) fn echoed(&self, member: usize, task: usize, sample: &Sample) -> Option<usize> {
        const LOOKED_BACK: usize = 32;
        if !sample.replayed {
            return None;
        }
        let line = std::iter::successors(self.members[member].parent, |&it| self.members[it].parent);
        let same = |other: &Sample| {
            (other.weights, other.trial) == (sample.weights, sample.trial) && other.score == sample.score
        };
        line.chain((0..member).rev().take(LOOKED_BACK))
            .find(|&other| self.members[other].on(task).iter().any(same))
    }

    /// Each of a candidate's samples, with its task and whether it only echoes an earlier candidate's.
    pub fn samples(&self, member: usize) -> impl Iterator<Item = (usize, &Sample, bool)> {
        self.members[member].samples.iter().flat_map(move |(&task, samples)| {
            samples.iter().map(move |sample| (task, sample, self.echoed(member, task, sample).is_some()))
        })
    }

    /// A candidate's score on a task. Where it has only echoed another, all of that one's trials speak for it, and
    /// not just the one that it happened to replay.
    pub(super) fn score_on(&self, mut member: usize, task: usize) -> Option<f64> {
        loop {
            let mut sources =
                self.members[member].on(task).iter().map(|sample| self.echoed(member, task, sample));
            match sources.next().flatten().filter(|_| sources.all(|source| source.is_some())) {
                Some(source) => member = source,
                None => return self.members[member].score_on(task),
            }
        }
    }

    /// The score that a candidate is ranked by. Where an outage cost a ranked candidate a task, it takes the
    /// baseline's score there, so that missing a hard task cannot raise a mean.
    pub fn score(&self, member: usize) -> Option<f64> {
        if self.members[member].ranked {
            self.mean(|task| self.score_on(0, task).map(|floor| self.score_on(member, task).unwrap_or(floor)))
        } else {
            self.mean(|task| self.score_on(member, task))
        }
    }

    /// How far `member` is ahead of `other`, on the tasks that both have a score for.
    pub fn gain(&self, member: usize, other: usize) -> Option<f64> {
        let gain = self.mean(|task| Some(self.score_on(member, task)? - self.score_on(other, task)?));
        // Sums of thirds and tenths do not cancel exactly, and a tie must stay a tie.
        gain.map(|gain| if gain.abs() < 1e-9 { 0.0 } else { gain })
    }

    /// Whether `member` scores higher than the leader, or the same on less context.
    pub fn outscores_leader(&self, member: usize) -> bool {
        let cheaper = self.members[member].context() < self.members[self.leader].context();
        self.gain(member, self.leader).is_some_and(|gain| gain > 0.0 || (gain == 0.0 && cheaper))
    }

    /// The ranked candidates that no other beats on both score and context, highest score first.
    pub fn frontier(&self) -> Vec<usize> {
        let point = |index: usize| {
            Some((index, Point { score: self.score(index)?, cost: self.members[index].context() }))
        };
        let (indices, points): (Vec<usize>, Vec<Point>) =
            (0..self.members.len()).filter(|&index| self.members[index].ranked).filter_map(point).unzip();
        stats::frontier(&points).into_iter().map(|place| indices[place]).collect()
    }

    /// The tasks and trials that `member` has yet to try for a complete evaluation.
    pub fn untried(&self, member: usize) -> Vec<(usize, u32)> {
        let tried =
            |task: usize, trial: u32| self.members[member].on(task).iter().any(|it| it.trial == trial);
        let all = (0..self.trials).flat_map(|trial| (0..self.weights.len()).map(move |task| (task, trial)));
        all.filter(|&(task, trial)| !tried(task, trial)).collect()
    }

    pub(super) fn mean(&self, value_of: impl Fn(usize) -> Option<f64>) -> Option<f64> {
        let weighted = |(task, &weight)| Some(Observation { value: value_of(task)?, weight });
        Observation::mean(&self.weights.iter().enumerate().filter_map(weighted).collect::<Vec<_>>())
    }
}
