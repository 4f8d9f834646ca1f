//! The gain of one harness over another, from their scores on the same tasks.

use std::collections::BTreeMap;

use super::{Estimate, Observation, by_set, mean};
use crate::Digest;
use crate::task::Task;

/// One task's scores before and after, for each trial. `None` is a score that is missing.
#[derive(Clone, Debug)]
pub struct Paired<'a> {
    pub task: &'a Task,
    pub trials: Vec<[Option<f64>; 2]>,
}

impl Paired<'_> {
    /// The mean gain over the trials in which both sides have a score.
    pub fn gain(&self) -> Option<f64> {
        mean(self.trials.iter().filter_map(|&[before, after]| Some(after? - before?)))
    }

    /// The mean gain if each score that only one side lacks were the one given here.
    fn gain_assuming(&self, [missing_before, missing_after]: [f64; 2]) -> Option<f64> {
        let trials = self.trials.iter().filter(|scores| scores.iter().any(Option::is_some));
        mean(trials.map(|&[before, after]| after.unwrap_or(missing_after) - before.unwrap_or(missing_before)))
    }
}

/// The mean gain over whole pairs. Which scores go missing may depend on the harness, so each end of the interval
/// holds even if every score that one side lacks would have told against that end.
pub fn paired_gain(tasks: &[Paired]) -> Option<Estimate> {
    let estimate = |gain: &dyn Fn(&Paired) -> Option<f64>| {
        Estimate::of_gains(&by_unit(tasks.iter().filter_map(|it| Some((it.task, gain(it)?)))))
    };
    let Estimate { mean, interval: [low, high] } = estimate(&|it| it.gain())?;
    let at_worst = estimate(&|it| it.gain_assuming([1.0, 0.0]))?.interval[0];
    let at_best = estimate(&|it| it.gain_assuming([0.0, 1.0]))?.interval[1];
    Some(Estimate { mean, interval: [low.min(at_worst), high.max(at_best)] })
}

/// One observation for each unit of evidence. It weighs as much as its tasks together, so the mean is still over tasks.
pub fn by_unit<'a>(values: impl IntoIterator<Item = (&'a Task, f64)>) -> Vec<Observation> {
    let values: Vec<(&Task, f64)> = values.into_iter().collect();
    let weighted = by_set(values.iter().map(|&(task, value)| (task.set.as_str(), value)));
    let (mut places, mut units) = (BTreeMap::<Digest, usize>::new(), Vec::<Vec<Observation>>::new());
    for ((task, _), observation) in values.iter().zip(weighted) {
        let place = *places.entry(task.unit).or_insert(units.len());
        units.resize_with(units.len().max(place + 1), Vec::new);
        units[place].push(observation);
    }
    let merged = |unit: &Vec<Observation>| match unit[..] {
        [only] => Some(only),
        _ => Some(Observation {
            value: Observation::mean(unit)?,
            weight: unit.iter().map(|it| it.weight).sum(),
        }),
    };
    units.iter().filter_map(merged).collect()
}
