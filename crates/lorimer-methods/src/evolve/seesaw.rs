//! The seesaw gate: does an edit gain, and does it break any task that its parent solves?
//!
//! It sees only scores, and what it asks for next depends on nothing else. `docs/evolve.md` gives the reasoning.

use std::collections::BTreeMap;

use lorimer_core::stats;

/// A sequential test, in which each look runs every task. After each: the gain, in standard errors, at which an edit is
/// accepted, and at or below which it is rejected.
const LOOKS: [(f64, f64); 3] = [(2.0, 0.0), (1.7, 0.7), (1.4, 1.4)];
/// A task is a suspected regression while the edit's mean score on it trails by at least this much.
const SUSPECT_GAP: f64 = 0.4;
pub const MAX_RERUNS: u32 = 16;
/// The e-value that confirms a regression. A harmless edit reaches it with probability at most 1/25.
const ENOUGH_EVIDENCE: f64 = 25.0;
/// The fraction of a task's e-value that is bet on each rerun.
const STAKE: f64 = 0.8;

/// A task, and a trial of it.
pub type GateTrial = (usize, u32);
/// The parent's score and the edit's. `None` if either is missing.
pub type Pair = Option<(f64, f64)>;

/// The gate's settings.
#[derive(Clone, Copy, Debug)]
pub struct Seesaw {
    /// Trials per task in each look.
    pub trials: u32,
    pub first_trial: u32,
    /// The first trial for reruns. These trials must have had no part in choosing the edit or its parent.
    pub first_rerun: u32,
    /// The paper's rule: refuse if any task that the parent passed once is never passed.
    pub published: bool,
}

/// What the gate decided.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ruling {
    Passes,
    NoGain,
    Breaks(Vec<usize>),
    /// The grader fails on the edit's outputs for these tasks, and not on its parent's.
    Ungraded(Vec<usize>),
    /// Too many scores are missing to say.
    Outage,
}

/// The gate's decision, with the scores behind it.
#[derive(Clone, Debug, PartialEq)]
pub struct Weighing {
    pub ruling: Ruling,
    /// Without the reruns, whose tasks were picked for looking bad.
    pub scores: Scores,
    /// How many apparent regressions were run again.
    pub suspects: usize,
}

/// For each task, the parent's and the edit's scores in the trials that both have.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scores(pub BTreeMap<usize, Vec<(f64, f64)>>);

/// An edit's mean gain over its parent, with its standard error.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Gain {
    pub mean: f64,
    /// The standard error over trials, with the tasks fixed. Only the final test generalises to other tasks.
    pub error: f64,
    pub tasks: usize,
    pub won: usize,
    pub lost: usize,
}

impl Gain {
    /// The z-score of the gain. It is infinite if there is a gain and the trials never vary.
    pub fn sureness(&self) -> f64 {
        if self.mean.abs() < 1e-9 { 0.0 } else { self.mean / self.error }
    }
}

impl Scores {
    pub fn gain(&self) -> Gain {
        self.gain_on(|_| true)
    }

    pub fn gain_on(&self, wanted: impl Fn(usize) -> bool) -> Gain {
        let (mut gain, mut variance) = (Gain::default(), 0.0);
        for (_, pairs) in self.0.iter().filter(|(task, pairs)| wanted(**task) && !pairs.is_empty()) {
            let (mean, count) = (-gap(pairs), pairs.len() as f64);
            let squares: f64 = pairs.iter().map(|(before, after)| (after - before - mean).powi(2)).sum();
            // One trial gives no estimate of variance, so the whole difference is taken as noise.
            variance += if pairs.len() == 1 { mean * mean } else { squares / (count - 1.0) / count };
            gain.mean += mean;
            gain.tasks += 1;
            gain.won += usize::from(mean > 1e-9);
            gain.lost += usize::from(mean < -1e-9);
        }
        let tasks = gain.tasks.max(1) as f64;
        Gain { mean: gain.mean / tasks, error: variance.sqrt() / tasks, ..gain }
    }

    /// The tasks that the parent passed at least once and the edit never did.
    pub fn unsolved(&self) -> Vec<usize> {
        let lost =
            |pairs: &[(f64, f64)]| pairs.iter().any(|it| it.0 >= 1.0) && pairs.iter().all(|it| it.1 < 1.0);
        self.0.iter().filter(|(_, pairs)| lost(pairs)).map(|(task, _)| *task).collect()
    }
}

/// The parent's mean score minus the edit's.
fn gap(pairs: &[(f64, f64)]) -> f64 {
    stats::mean(pairs.iter().map(|(before, after)| before - after)).unwrap_or(0.0)
}

/// If only one side passes, scores the pair as 1 and 0, however near the miss.
fn binarise((before, after): (f64, f64)) -> (f64, f64) {
    match (before >= 1.0, after >= 1.0) {
        (true, false) => (1.0, 0.0),
        (false, true) => (0.0, 1.0),
        _ => (before, after),
    }
}

impl Seesaw {
    /// How many trials per task the looks can use, before any reruns.
    pub fn span(&self) -> u32 {
        LOOKS.len() as u32 * self.trials
    }

    /// An edit must gain, and break nothing. `play` runs parent and edit on each trial.
    pub async fn weigh<E>(
        &self,
        tasks: &[usize],
        mut play: impl AsyncFnMut(&[GateTrial]) -> Result<Vec<Pair>, E>,
    ) -> Result<Weighing, E> {
        let mut scores = Scores::default();
        for (look, (believed, given_up)) in (0..).zip(LOOKS) {
            if !self.look(look, tasks, &mut scores, &mut play).await? {
                return Ok(Weighing { ruling: Ruling::Outage, scores, suspects: 0 });
            }
            match scores.gain().sureness() {
                sureness if sureness >= believed || self.published => break,
                sureness if sureness <= given_up => {
                    return Ok(Weighing { ruling: Ruling::NoGain, scores, suspects: 0 });
                }
                _ => {}
            }
        }
        self.rerun(scores, play).await
    }

    /// As [`Self::weigh`], but checks only for regressions, and requires no gain.
    pub async fn check_regressions<E>(
        &self,
        tasks: &[usize],
        mut play: impl AsyncFnMut(&[GateTrial]) -> Result<Vec<Pair>, E>,
    ) -> Result<Weighing, E> {
        let mut scores = Scores::default();
        if !self.look(0, tasks, &mut scores, &mut play).await? {
            return Ok(Weighing { ruling: Ruling::Outage, scores, suspects: 0 });
        }
        self.rerun(scores, play).await
    }

    /// Runs one look into `scores`. Returns whether at least three quarters of the tasks have a score.
    async fn look<E>(
        &self,
        look: u32,
        tasks: &[usize],
        scores: &mut Scores,
        play: &mut impl AsyncFnMut(&[GateTrial]) -> Result<Vec<Pair>, E>,
    ) -> Result<bool, E> {
        let first = self.first_trial + look * self.trials;
        let gate_trials: Vec<GateTrial> = tasks
            .iter()
            .flat_map(|&task| (first..first + self.trials).map(move |trial| (task, trial)))
            .collect();
        for ((task, _), pair) in gate_trials.iter().zip(play(&gate_trials).await?) {
            scores.0.entry(*task).or_default().extend(pair);
        }
        Ok(4 * scores.gain().tasks >= 3 * tasks.len())
    }

    /// Runs the apparent regressions in `scores` again, until they are shown to be real or have faded.
    ///
    /// Evidence starts at 1, and each rerun is a bet that the parent will beat the edit. If no task is harmed, no such
    /// bet is favourable, so Ville's inequality bounds the chance of a refusal however the reruns are picked. Half is
    /// bet task by task, which finds one broken task, and half on all at once, which finds many that are weakened.
    pub async fn rerun<E>(
        &self,
        scores: Scores,
        mut play: impl AsyncFnMut(&[GateTrial]) -> Result<Vec<Pair>, E>,
    ) -> Result<Weighing, E> {
        if self.published {
            let lost = scores.unsolved();
            let ruling = if lost.is_empty() { Ruling::Passes } else { Ruling::Breaks(lost) };
            return Ok(Weighing { ruling, scores, suspects: 0 });
        }
        let suspect = |(&task, pairs): (&usize, &Vec<(f64, f64)>)| Suspect {
            task,
            pairs: pairs.iter().copied().map(binarise).collect(),
            evidence: 1.0,
            missing: 0,
        };
        let mut suspects: Vec<Suspect> =
            scores.0.iter().map(suspect).filter(|it| gap(&it.pairs) >= SUSPECT_GAP).collect();
        let (count, mut together) = (suspects.len(), 1.0);
        for rerun in 0..MAX_RERUNS {
            let open: Vec<&mut Suspect> = suspects.iter_mut().filter(|it| it.is_open(rerun)).collect();
            if open.is_empty() {
                break;
            }
            let gate_trials: Vec<GateTrial> =
                open.iter().map(|it| (it.task, self.first_rerun + rerun)).collect();
            for (suspect, pair) in open.into_iter().zip(play(&gate_trials).await?) {
                match pair {
                    Some(pair) => together *= suspect.bet(binarise(pair)),
                    None => suspect.missing += 1,
                }
            }
            if suspects.iter().any(|it| it.missing >= 3) {
                return Ok(Weighing { ruling: Ruling::Outage, scores, suspects: count });
            }
            let apart = stats::mean(suspects.iter().map(|it| it.evidence)).unwrap_or(0.0);
            if 0.5 * (together + apart) >= ENOUGH_EVIDENCE {
                let most = suspects.iter().map(|it| it.evidence).fold(0.0, f64::max);
                let broken = suspects.iter().filter(|it| it.evidence >= most.sqrt().min(most));
                let ruling = Ruling::Breaks(broken.map(|it| it.task).collect());
                return Ok(Weighing { ruling, scores, suspects: count });
            }
        }
        Ok(Weighing { ruling: Ruling::Passes, scores, suspects: count })
    }
}

struct Suspect {
    task: usize,
    pairs: Vec<(f64, f64)>,
    evidence: f64,
    missing: u32,
}

impl Suspect {
    /// Whether the task is still suspected. For the first two reruns any gap is enough, so one tie does not clear it.
    fn is_open(&self, reruns: u32) -> bool {
        gap(&self.pairs) >= if reruns < 2 { 1e-9 } else { SUSPECT_GAP }
    }

    /// Updates this task's e-value. Returns the factor for the joint one, which bets more on a task that looks worse.
    fn bet(&mut self, (before, after): (f64, f64)) -> f64 {
        let count = self.pairs.len() as f64;
        let joint = STAKE * gap(&self.pairs) * count / (count + 1.0);
        self.evidence *= 1.0 + STAKE * (before - after);
        self.pairs.push((before, after));
        1.0 + joint * (before - after)
    }
}
