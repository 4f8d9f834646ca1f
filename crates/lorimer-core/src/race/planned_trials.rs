//! Picks the rollouts that will tell most.

use super::evidence::{Evidence, Repeats};
use super::population::{FIRST_FRESH_TRIAL, Population};
use crate::Digest;

/// One rollout to buy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PlannedTrial {
    pub member: usize,
    pub task: usize,
    pub trial: u32,
}

impl Population {
    /// The `count` choices whose outcome is least certain. Some are always tasks that the leader tends to fail,
    /// and some tasks that it tends to pass, so that both gains and losses can show.
    pub(super) fn most_telling(
        &self,
        member: usize,
        choices: Vec<(usize, u32)>,
        count: usize,
        evidence: &Evidence,
    ) -> Vec<PlannedTrial> {
        let mut sides: [Vec<(f64, PlannedTrial)>; 2] = Default::default();
        // The shuffle keeps a run from judging every candidate on the same few tasks.
        let shuffle = Digest::of([self.seed, member as u64].map(u64::to_le_bytes)).to_u64();
        for (task, trial) in choices {
            let expected = evidence.expected_score(self.leader, task);
            let luck = 1.0 + 0.5 * fastrand::Rng::with_seed(shuffle.wrapping_add(task as u64)).f64();
            let repeats = 1.0 + 0.5 * self.members[member].on(task).len() as f64;
            // A task that the leader has not met costs a rollout of each.
            let price = if self.members[self.leader].on(task).is_empty() { 1.5 } else { 1.0 };
            let worth = self.weights[task] * expected * (1.0 - expected) * luck / repeats / price;
            sides[usize::from(evidence.level(task) >= 0.5)]
                .push((worth, PlannedTrial { member, task, trial }));
        }
        let mut order = Vec::new();
        // Where scores are steady no task is more uncertain than another, and the larger side matters more.
        let passed = evidence.share_passed();
        let shares = if evidence.repeats.are_steady() {
            [1.0 - passed, passed].map(|it| 0.25 + 0.5 * it)
        } else {
            [0.25; 2]
        };
        for (mut side, share) in sides.into_iter().zip(shares) {
            side.sort_by(|a, b| b.0.total_cmp(&a.0));
            let assured = (count as f64 * share).round() as usize;
            order.extend(
                side.into_iter()
                    .enumerate()
                    .map(|(place, (worth, planned_trial))| (place >= assured, worth, planned_trial)),
            );
        }
        order.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
        order.into_iter().take(count).map(|(_, _, planned_trial)| planned_trial).collect()
    }

    /// New trials of tasks that `member` has already met.
    pub(super) fn fresh_planned_trials(
        &self,
        member: usize,
        count: usize,
        evidence: &Evidence,
    ) -> Vec<PlannedTrial> {
        let next = |task: usize| {
            Some((task, FIRST_FRESH_TRIAL.max(self.members[member].on(task).last()?.trial + 1)))
        };
        self.most_telling(member, (0..self.weights.len()).filter_map(next).collect(), count, evidence)
    }

    /// What the leader must run beside a challenger's `planned_trials`: the same tasks, where it has not met them, and
    /// fresh trials once the challenger is nearly as well measured as it is.
    pub(super) fn leader_planned_trials(
        &self,
        challenger: usize,
        planned_trials: &[PlannedTrial],
        evidence: &Evidence,
    ) -> Vec<PlannedTrial> {
        let leader = &self.members[self.leader];
        let unmet = planned_trials.iter().filter(|planned_trial| leader.on(planned_trial.task).is_empty());
        let mut own: Vec<PlannedTrial> = unmet
            .map(|planned_trial| PlannedTrial { member: self.leader, trial: 0, ..*planned_trial })
            .collect();
        let thin = 2 * evidence.own_samples(challenger) > leader.all().count();
        if thin && !leader.ranked && evidence.repeats != Repeats::AlwaysAgree {
            own.extend(self.fresh_planned_trials(
                self.leader,
                planned_trials.len().saturating_sub(own.len()),
                evidence,
            ));
        }
        own
    }
}
