//! Every scored search rollout of a contest, whether of a candidate or of a combination, and what they show together.

use std::collections::{BTreeMap, HashMap};

use lorimer_core::Digest;
use lorimer_core::harness::EditSet;

use super::Contest;

/// One scored rollout on a search task.
#[derive(Clone, Copy)]
pub(crate) struct Known<'c> {
    /// `None` for the rollout of a combination.
    pub candidate: Option<usize>,
    pub edits: &'c EditSet,
    pub harness: Digest,
    /// An index into the search tasks.
    pub task: usize,
    pub trial: u32,
    pub score: f64,
    /// It only replayed another candidate's replies, to the same score.
    pub is_echo: bool,
}

/// How much a score changes when the same harness tries the same task again.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Noise {
    pub variance: f64,
    pub repeats: usize,
}

impl Contest<'_> {
    /// Those on the newest weights.
    pub(crate) fn known_rollouts(&self) -> impl Iterator<Item = Known<'_>> {
        let own = self.candidates.iter().flat_map(move |candidate| {
            let samples = self.population.samples(candidate.number);
            samples.filter(|(_, sample, _)| sample.weights == self.search_state.weights).filter_map(
                |(task, sample, is_echo)| {
                    Some(Known {
                        candidate: Some(candidate.number),
                        edits: &candidate.edits,
                        harness: candidate.harness?,
                        task,
                        trial: sample.trial,
                        score: sample.score?,
                        is_echo,
                    })
                },
            )
        });
        own.chain(self.combined_rollouts().iter().filter_map(|it| {
            let (edits, harness, task, trial) = (&it.edits, it.harness, it.task, it.trial);
            Some(Known { candidate: None, edits, harness, task, trial, score: it.score?, is_echo: false })
        }))
    }

    /// For each search task, the rollouts of the harness most like the leader that has tried it, and how many edits
    /// away that is. A leader that is new has tried few tasks itself. An edit counts by its worth.
    pub(crate) fn nearest_to_leader(&self) -> BTreeMap<usize, (usize, Vec<Known<'_>>)> {
        let leader = self.leader();
        let line: HashMap<usize, usize> =
            std::iter::successors(Some(leader.number), |&it| self.candidates[it].parent).zip(0..).collect();
        let worth =
            |&edit: &usize| self.candidates[edit].worth.as_ref().map_or(1.0, |it| it.gain.abs().max(1e-3));
        let distance = |it: &Known| match it.candidate {
            Some(number) if !self.is_combining() || number == leader.number => {
                line.get(&number).map(|&steps| (steps as f64, steps))
            }
            Some(1..) if it.edits.is_empty() => None,
            _ => {
                let differing = || it.edits.symmetric_difference(&leader.edits);
                Some((differing().map(worth).sum(), differing().count()))
            }
        };
        let mut nearest: BTreeMap<usize, ((f64, usize), Vec<Known>)> = BTreeMap::new();
        for (distance, rollout) in self.known_rollouts().filter_map(|it| Some((distance(&it)?, it))) {
            let best = nearest.entry(rollout.task).or_insert((distance, Vec::new()));
            if distance < best.0 {
                *best = (distance, Vec::new());
            }
            if distance == best.0 {
                best.1.push(rollout);
            }
        }
        nearest.into_iter().map(|(task, ((_, edits), rollouts))| (task, (edits, rollouts))).collect()
    }

    /// Pooled over every harness and task that has been run more than once.
    pub(super) fn noise(&self) -> Noise {
        let mut cells: BTreeMap<(Digest, usize), Vec<f64>> = BTreeMap::new();
        self.known_rollouts().for_each(|it| cells.entry((it.harness, it.task)).or_default().push(it.score));
        let (mut squares, mut repeats) = (0.0, 0);
        for scores in cells.values() {
            let mean = scores.iter().sum::<f64>() / scores.len() as f64;
            squares += scores.iter().map(|score| (score - mean).powi(2)).sum::<f64>();
            repeats += scores.len() - 1;
        }
        // No score from 0 to 1 varies more than a coin does.
        Noise { variance: (squares / repeats.max(1) as f64).min(0.25), repeats }
    }
}
