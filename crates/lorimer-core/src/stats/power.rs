//! How large a test would have to be to settle a comparison that was inconclusive.

use serde::{Deserialize, Serialize};

use super::interval::{largest, least_imagined};
use super::{Observation, Paired, by_unit, mean};

/// No test is sized for a difference below this.
const LEAST_DIFFERENCE: f64 = 0.02;
/// A difference of this many standard errors is found four times in five.
const STANDARD_ERRORS: f64 = 2.8;
const MAX_TRIALS: u32 = 20;
const MAX_TASKS: usize = 100_000;

/// A test that would find a true difference of `difference` four times in five, by the normal approximation.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Needed {
    pub difference: f64,
    pub tasks: usize,
    pub trials: u32,
}

impl Needed {
    /// For the difference that these tasks show: more trials of as many tasks if that is enough, and else more tasks.
    pub fn for_tasks(tasks: &[Paired]) -> Option<Self> {
        let gains = by_unit(tasks.iter().filter_map(|it| Some((it.task, it.gain()?))));
        let (gain, units) = (Observation::mean(&gains)?, gains.len() as f64);
        let (difference, trials) = (gain.abs().max(LEAST_DIFFERENCE), tasks.first()?.trials.len() as u32);
        // Where nothing differed, assume that the difference would come from whole passes and failures.
        let imagined = Some(largest(&gains)).filter(|it| *it > 0.0).unwrap_or(1.0).max(difference);
        let squares: f64 = gains.iter().map(|it| (it.value - gain).powi(2)).sum();
        let variance =
            if squares > 0.0 { squares / (units - 1.0) } else { difference * (imagined - difference) };
        let per_unit = tasks.len() as f64 / units;
        // The part of that variance which more trials would shrink.
        let noise =
            mean(tasks.iter().filter_map(variance_of_mean)).map_or(0.0, |it| (it / per_unit).min(variance));
        let is_enough = |units: f64, more: u32| {
            let variance = variance - noise + noise * f64::from(trials) / f64::from(more);
            let imagined = imagined.max(least_imagined(units));
            let error = ((variance + imagined * imagined / units) / units).sqrt();
            difference - imagined / units >= STANDARD_ERRORS * error
        };
        let by_trials = (trials + 1..=MAX_TRIALS).find(|&more| noise > 0.0 && is_enough(units, more));
        let by_tasks =
            || (tasks.len() + 1..MAX_TASKS).find(|&count| is_enough(count as f64 / per_unit, trials));
        Some(match by_trials {
            Some(trials) => Self { difference, tasks: tasks.len(), trials },
            None => Self { difference, tasks: by_tasks()?, trials },
        })
    }

    pub fn rollouts(&self) -> u64 {
        2 * self.tasks as u64 * u64::from(self.trials)
    }
}

/// The variance of a task's mean gain that is due to chance. It takes two trials to tell.
fn variance_of_mean(task: &Paired) -> Option<f64> {
    let gains: Vec<f64> = task.trials.iter().filter_map(|&[before, after]| Some(after? - before?)).collect();
    let (gain, count) = (task.gain()?, gains.len() as f64);
    (count > 1.0).then(|| gains.iter().map(|it| (it - gain).powi(2)).sum::<f64>() / (count - 1.0) / count)
}
