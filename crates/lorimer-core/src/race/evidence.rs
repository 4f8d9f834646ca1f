//! The scores that bear on one race, with replayed outcomes counted only once.

use std::collections::{BTreeMap, BTreeSet};

use super::ability::{Abilities, Cell};
use super::edit_model::{Carried, EditModel, Experiment};
use super::pairs::{Pairs, Stratum};
use super::population::{FIRST_FRESH_TRIAL, Population};
use crate::harness::EditSet;
use crate::stats;

/// Older candidates add little, and leaving them out keeps each decision's cost the same as a run grows.
const RECENT: usize = 16;
const ANCESTORS: usize = 6;
/// This many repeats with no change of score, on tasks picked for being uncertain, rarely happen by chance.
const REPEATS_NEEDED: usize = 8;

pub(super) struct Evidence<'a> {
    population: &'a Population,
    challenger: usize,
    /// The candidates in the fit, in order.
    members: Vec<usize>,
    fit: Abilities,
    pub repeats: Repeats,
}

/// What running the same harness on the same task again has shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Repeats {
    TooFew,
    /// So more trials would teach nothing.
    AlwaysAgree,
    MostlyAgree,
    Vary,
}

impl Repeats {
    fn of(population: &Population, members: &[usize]) -> Self {
        let (mut repeats, mut changes, mut flips) = (0, 0, 0);
        for samples in members.iter().flat_map(|&member| population.members[member].samples.values()) {
            let mut scores = samples.iter().filter_map(|sample| sample.score);
            let first = scores.next().unwrap_or_default();
            for score in scores {
                repeats += 1;
                changes += usize::from(score != first);
                flips += usize::from((score >= 0.5) != (first >= 0.5));
            }
        }
        match changes {
            0 if repeats < REPEATS_NEEDED.min(population.weights.len()) => Self::TooFew,
            0 => Self::AlwaysAgree,
            _ if flips * REPEATS_NEEDED < repeats => Self::MostlyAgree,
            _ => Self::Vary,
        }
    }

    pub fn are_steady(self) -> bool {
        matches!(self, Self::AlwaysAgree | Self::MostlyAgree)
    }
}

impl<'a> Evidence<'a> {
    pub fn gather(population: &'a Population, challenger: usize, rival: Option<usize>) -> Self {
        let line = |from: usize| std::iter::successors(Some(from), |&it| population.members[it].parent);
        let recent =
            (0..population.members.len()).rev().filter(|&it| !population.members[it].samples.is_empty());
        let members: BTreeSet<usize> = recent
            .take(RECENT)
            .chain(line(population.leader).take(ANCESTORS))
            .chain(line(challenger).take(2))
            .chain(rival)
            .collect();
        let members: Vec<usize> = members.into_iter().collect();
        let parent = |&member: &usize| line(member).skip(1).find_map(|it| members.binary_search(&it).ok());
        let parents: Vec<Option<usize>> = members.iter().map(parent).collect();

        let precision = 1.0 / noise(population, &members);
        let mut tasks = vec![Vec::new(); population.weights.len()];
        for (harness, &member) in members.iter().enumerate() {
            for &task in population.members[member].samples.keys() {
                let (count, total) =
                    own_scores(population, member, task).fold((0.0, 0.0), |(n, sum), it| (n + 1.0, sum + it));
                tasks[task].push(Cell { harness, count: precision * count, total: precision * total });
            }
        }
        Self {
            population,
            challenger,
            fit: Abilities::fit(&parents, &tasks),
            repeats: Repeats::of(population, &members),
            members,
        }
    }

    /// The chance that the challenger is abler than `other` by more than `margin`, in log-odds.
    pub fn chance_ahead(&self, other: usize, margin: f64) -> f64 {
        self.fit.chance_ahead(self.place(self.challenger), self.place(other), margin)
    }

    pub fn expected_score(&self, member: usize, task: usize) -> f64 {
        self.fit.expected_score(self.place(member), task)
    }

    /// Whether the challenger's fresh trials, taken alone, fall clearly short of what the leader would score.
    pub fn fresh_trials_refute(&self) -> bool {
        let (mut surplus, mut variance) = (0.0, 0.0);
        for (&task, samples) in &self.population.members[self.challenger].samples {
            let expected = self.expected_score(self.population.leader, task);
            for score in samples.iter().filter(|it| it.trial >= FIRST_FRESH_TRIAL).filter_map(|it| it.score) {
                surplus += score - expected;
                variance += expected * (1.0 - expected);
            }
        }
        surplus < -2.0 * variance.sqrt()
    }

    /// How many of a candidate's scores are evidence of their own.
    pub fn own_samples(&self, member: usize) -> usize {
        self.population.members[member]
            .samples
            .keys()
            .map(|&task| own_scores(self.population, member, task).count())
            .sum()
    }

    /// The leader's score on a task: as seen, where that is what another trial would give, and else as expected.
    pub fn level(&self, task: usize) -> f64 {
        let seen = self.population.members[self.population.leader]
            .score_on(task)
            .filter(|_| self.repeats != Repeats::Vary);
        seen.unwrap_or_else(|| self.expected_score(self.population.leader, task))
    }

    /// The share of all the tasks, by weight, that the leader passes.
    pub fn share_passed(&self) -> f64 {
        self.population.mean(|task| Some(f64::from(self.level(task) >= 0.5))).unwrap_or(0.0)
    }

    pub fn pairs(&self) -> Pairs {
        let population = self.population;
        // Where scores vary, sorting tasks by the leader's luck would count that luck against the challenger.
        let sorted = self.repeats.are_steady();
        let passed = if sorted { self.share_passed() } else { 0.0 };
        let mut strata = [1.0 - passed, passed].map(|share| Stratum { share, differences: Vec::new() });
        for &task in population.members[self.challenger].samples.keys() {
            if let (Some(score), Some(bar)) =
                (population.score_on(self.challenger, task), population.score_on(population.leader, task))
            {
                strata[usize::from(sorted && bar >= 0.5)].differences.push(score - bar);
            }
        }
        Pairs::of(&strata)
    }

    /// Candidates' likely scores over all the search tasks. The race's own fit doubts a large gain on purpose, so these
    /// come from the model that learns how large edits are, with each candidate as one edit of its parent.
    pub fn estimates<const N: usize>(&self, of: [usize; N]) -> [f64; N] {
        let population = self.population;
        let edits_of = |member: usize| -> EditSet {
            let line = std::iter::successors(Some(member), |&it| population.members[it].parent);
            line.filter(|it| *it > 0 && self.members.contains(it)).collect()
        };
        let mut rollouts = Vec::new();
        for &member in &self.members {
            let edits = edits_of(member);
            // An echo is no evidence of its own, but it does show that the edit changed nothing.
            let scores =
                population.samples(member).filter_map(|(task, sample, _)| Some((task, sample.score?)));
            rollouts.extend(scores.map(|(task, score)| Carried { edits: edits.clone(), task, score }));
        }
        let model = EditModel::fit(Experiment {
            weights: population.weights.clone(),
            kinds: vec![0; population.weights.len()],
            rollouts,
            open: self.members.iter().copied().filter(|it| *it > 0).collect(),
            retired: BTreeMap::new(),
            leader: edits_of(population.leader),
        });
        of.map(|member| {
            let expected = model.expected(&edits_of(member), 0.0);
            let is_whole = population.members[member].tasks_scored() == expected.len();
            let seen = |task| {
                population.score_on(member, task).filter(|_| is_whole || self.repeats != Repeats::Vary)
            };
            population.mean(|task| Some(seen(task).unwrap_or(expected[task]))).unwrap_or(0.0)
        })
    }

    fn place(&self, member: usize) -> usize {
        self.members.binary_search(&member).unwrap_or_default()
    }
}

/// A candidate's scores on a task, less those that only echo an earlier candidate's.
fn own_scores(population: &Population, member: usize, task: usize) -> impl Iterator<Item = f64> {
    let own = population.members[member]
        .on(task)
        .iter()
        .filter(move |it| population.echoed(member, task, it).is_none());
    own.filter_map(|sample| sample.score)
}

/// How noisy scores are beside pass-or-fail ones with the same means: 1 for those, and less for graded scores.
fn noise(population: &Population, members: &[usize]) -> f64 {
    let (mut variance, mut greatest) = (0.0, 0.0);
    for &member in members {
        let scores = || population.members[member].all().filter_map(|sample| sample.score);
        let mean = stats::mean(scores()).unwrap_or(0.0);
        variance += scores().map(|score| (score - mean).powi(2)).sum::<f64>();
        greatest += scores().count() as f64 * mean * (1.0 - mean);
    }
    if greatest > 0.0 { (variance / greatest).clamp(0.05, 1.0) } else { 1.0 }
}
