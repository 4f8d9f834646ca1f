//! Which rollouts to buy next: in a race, until a challenger has lost or won, and in combinations of edits.
//!
//! Each decision is a pure function of the scores so far, so it is the same on any number of jobs.
//! `docs/selection.md` gives the reasoning.

mod ability;
mod combinations;
mod edit_model;
mod effects;
mod evidence;
mod interactions;
mod pairs;
mod planned_trials;
mod population;
mod regression;
mod shrinkage;

use self::ability::EDIT_SPREAD;
pub use self::combinations::{NEGLIGIBLE, enough_for_an_edit, is_scarce, likely_rollouts};
pub use self::edit_model::{Carried, EditModel, Experiment};
pub use self::effects::{Effects, Omission};
use self::evidence::{Evidence, Repeats};
pub use self::interactions::Interaction;
use self::pairs::Pairs;
pub use self::planned_trials::PlannedTrial;
pub use self::population::{FIRST_FRESH_TRIAL, Population, Sample, ScoredCandidate};

/// A challenger on less than this share of another's context is much cheaper than it.
const MUCH_CHEAPER: f64 = 0.8;
/// The chance of winning below which even a patient race gives up.
const HOPELESS: f64 = 0.05;
/// In log-odds, about 25 points. In a hurry, being cheap does not save a challenger that is surely this far behind.
const FAR_BEHIND: f64 = 1.0;
/// The fresh trials that a challenger must stay ahead through.
pub const FRESH_TRIALS: usize = 16;

/// What a race should do next: run more rollouts, or end.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Run(Vec<PlannedTrial>),
    /// Dropped early, with this chance left of being worth keeping.
    RacedOut {
        chance: f64,
    },
    /// Measured on every task, and not shown to be better than the leader.
    Trails,
    /// Still ahead after fresh trials. In a hurried race it may not have tried every task.
    Leads,
}

/// How freely rollouts may be spent on a doubtful challenger: 0 when the next candidate is a better use of
/// them, and 1 when the budget could evaluate every candidate whole.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Patience(f64);

impl Patience {
    pub const FULL: Self = Self(1.0);

    /// From the rollouts on hand for each candidate still to come, and those in a complete evaluation.
    pub fn given(allowance: f64, complete: usize) -> Self {
        /// What a hurried race spends on the average candidate, winners included.
        const HURRIED: f64 = 16.0;
        let complete = complete as f64;
        Self(if allowance >= complete {
            1.0
        } else {
            (allowance - HURRIED).max(0.0) / (complete - HURRIED).max(1.0)
        })
    }

    /// Whether a challenger may take the lead before it has tried every task.
    pub fn is_hurried(self) -> bool {
        self.0 < 0.5
    }

    fn between(self, hurried: f64, patient: f64) -> f64 {
        hurried + self.0.sqrt() * (patient - hurried)
    }

    fn batch(self) -> usize {
        self.between(4.0, 8.0) as usize
    }

    /// A challenger is dropped when its chance of winning by `margin` falls below this.
    fn drop_below(self) -> f64 {
        self.between(0.25, HOPELESS)
    }

    /// In a hurry, a challenger that would win by too little to measure is no use either.
    fn margin(self) -> f64 {
        self.between(0.5 * EDIT_SPREAD, 0.0)
    }

    fn lead_above(self) -> f64 {
        self.between(0.75, 0.9)
    }
}

/// How many of `available` search tasks a run should use, when it has `rollouts` for one trial of each by
/// about `candidates` (`None` for as many as they buy). The baseline and the winner try all of them.
pub fn affordable_tasks(available: usize, rollouts: u64, candidates: Option<u64>) -> usize {
    const FEWEST: u64 = 30;
    const MAX_EVALUATIONS: u64 = 14;
    // Racing spends about a third of an evaluation on the average candidate.
    let evaluations = candidates.map_or(MAX_EVALUATIONS, |count| (2 + count / 3).min(MAX_EVALUATIONS));
    available.min((rollouts / evaluations).max(FEWEST) as usize)
}

impl Population {
    /// About how many more rollouts `challenger` needs to take the lead.
    pub fn needs(&self, challenger: usize, patience: Patience) -> usize {
        let complete = self.weights.len() * self.trials as usize;
        let first = if patience.is_hurried() { complete.min(2 * FRESH_TRIALS) } else { complete };
        (first + FRESH_TRIALS).saturating_sub(self.members[challenger].all().count())
    }

    /// What to do next about `challenger`.
    pub fn next(&self, challenger: usize, patience: Patience) -> Step {
        let rival = self.rival(challenger);
        let evidence = Evidence::gather(self, challenger, rival);
        let untried = self.untried(challenger);
        if untried.is_empty() {
            return self.decide_complete(challenger, &evidence, patience);
        }
        let tried = self.members[challenger].all().filter(|sample| sample.score.is_some()).count();
        if tried >= patience.batch() {
            let pairs = evidence.pairs();
            let chance = chance_if_beaten(self.leader, challenger, tried, pairs, &evidence, patience);
            // One that is much cheaper than the leader need only beat the best that is as cheap as itself.
            let dominated = || match rival {
                Some(rival) if rival == self.leader || evidence.chance_ahead(rival, 0.0) < HOPELESS => true,
                _ => patience.is_hurried() && evidence.chance_ahead(self.leader, -FAR_BEHIND) < HOPELESS,
            };
            if let Some(chance) = chance.filter(|_| dominated()) {
                return Step::RacedOut { chance };
            }
            if patience.is_hurried()
                && tried >= FRESH_TRIALS
                && is_ahead(self.leader, pairs, &evidence, patience)
            {
                // Where repeats teach nothing, tasks that it has not met are the fresh measurement.
                let sure = evidence.repeats == Repeats::AlwaysAgree;
                let fresh = if sure { tried - FRESH_TRIALS } else { self.members[challenger].fresh_trials() };
                if fresh >= FRESH_TRIALS {
                    return Step::Leads;
                } else if !sure {
                    return Step::Run(self.fresh_planned_trials(challenger, FRESH_TRIALS / 2, &evidence));
                }
            }
        }
        let mut planned_trials =
            self.most_telling(challenger, untried, patience.batch().max(tried / 4), &evidence);
        planned_trials.extend(self.leader_planned_trials(challenger, &planned_trials, &evidence));
        Step::Run(planned_trials)
    }

    /// For a challenger that has not met every task: its likely score on all of them, and its likely gain over
    /// `leader`. Its plain mean would mislead, since the race picked its tasks.
    pub fn estimate(&self, challenger: usize, leader: usize) -> (f64, f64) {
        let evidence = Evidence::gather(self, challenger, Some(leader));
        let [score, bar] = evidence.estimates([challenger, leader]);
        (score, score - bar)
    }

    /// The candidate to hand over at the end: the leader, unless a ranked one now looks better on every count.
    pub fn winner(&self) -> usize {
        let is_abler = |other: usize| {
            let evidence = Evidence::gather(self, other, None);
            let exact = evidence.repeats.are_steady() && self.members[self.leader].ranked;
            exact || (evidence.chance_ahead(self.leader, 0.0) > 0.5 && !evidence.fresh_trials_refute())
        };
        let overtakes = |&other: &usize| {
            self.gain(other, self.leader).is_some_and(|gain| gain > 0.0) && (other == 0 || is_abler(other))
        };
        self.frontier().into_iter().chain([0]).find(overtakes).unwrap_or(self.leader)
    }

    /// Decides on a challenger that has tried every task. It got here by scoring high, so it is measured again
    /// before it is believed.
    fn decide_complete(&self, challenger: usize, evidence: &Evidence, patience: Patience) -> Step {
        if !self.outscores_leader(challenger) {
            return Step::Trails;
        }
        if evidence.repeats == Repeats::AlwaysAgree || self.gain(challenger, self.leader) == Some(0.0) {
            return Step::Leads;
        }
        let tasks = self.weights.len();
        let least = FRESH_TRIALS.min(tasks);
        let most = FRESH_TRIALS.max(patience.between(0.0, tasks as f64) as usize);
        let fresh = self.members[challenger].fresh_trials();
        let chance = if evidence.repeats.are_steady() {
            evidence.pairs().chance
        } else {
            evidence.chance_ahead(self.leader, 0.0)
        };
        if fresh >= least && evidence.fresh_trials_refute() {
            return Step::Trails;
        }
        if fresh >= least && (fresh >= most || !(0.5..patience.lead_above()).contains(&chance)) {
            return if chance > 0.5 { Step::Leads } else { Step::Trails };
        }
        let count = (FRESH_TRIALS / 2).max(fresh / 3);
        let mut planned_trials = self.fresh_planned_trials(challenger, count, evidence);
        // The leader's own scores may be the lucky or unlucky ones.
        if fresh >= least && evidence.own_samples(self.leader) < evidence.own_samples(challenger) {
            planned_trials.extend(self.fresh_planned_trials(self.leader, count, evidence));
        }
        Step::Run(planned_trials)
    }

    /// The candidate that would keep `challenger` off the frontier: the best that is not much dearer than it.
    fn rival(&self, challenger: usize) -> Option<usize> {
        let member = &self.members[challenger];
        let context = member.context();
        let as_cheap = |other: &usize| context >= MUCH_CHEAPER * self.members[*other].context();
        if member.tasks_scored() == 0 || as_cheap(&self.leader) {
            return Some(self.leader);
        }
        self.frontier().into_iter().find(as_cheap)
    }
}

/// The challenger's remaining chance of a useful gain, when that is too small to be worth more rollouts.
fn chance_if_beaten(
    leader: usize,
    challenger: usize,
    tried: usize,
    pairs: Pairs,
    evidence: &Evidence,
    patience: Patience,
) -> Option<f64> {
    // Where scores vary by chance, a few tasks with no loss are no sign of a sure gain.
    let noisy = evidence.repeats == Repeats::Vary && evidence.own_samples(challenger) > 0;
    let chance = match (pairs.won, pairs.lost) {
        // It may yet fix a rare kind of task, though by the rule of three it differs on under 3 in `tried`.
        (0, 0) if !noisy => 6.0 / tried as f64,
        (_, 0) if !noisy => return None,
        _ if pairs.chance > patience.between(0.9, 0.25) => return None,
        _ if evidence.repeats.are_steady() => {
            pairs.chance.min(evidence.chance_ahead(leader, patience.margin()))
        }
        _ => evidence.chance_ahead(leader, patience.margin()),
    };
    (chance < patience.drop_below()).then_some(chance)
}

fn is_ahead(leader: usize, pairs: Pairs, evidence: &Evidence, patience: Patience) -> bool {
    if evidence.repeats.are_steady() {
        return pairs.chance >= patience.lead_above();
    }
    let plainly = pairs.chance >= 0.99 || (pairs.lost == 0 && pairs.won >= 2);
    (plainly || evidence.chance_ahead(leader, 0.0) >= patience.lead_above())
        && pairs.gain > 0.0
        && !evidence.fresh_trials_refute()
}
