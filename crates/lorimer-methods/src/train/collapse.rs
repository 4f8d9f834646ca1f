//! Signs that a patcher has stopped learning.

use lorimer_core::stats;

use super::TrainingStep;

/// The steps that a sign must last for.
const WINDOW: usize = 5;
const NEARLY_ALL: f64 = 0.9;

/// What the latest steps show, if anything is wrong.
pub(super) fn sign(steps: &[TrainingStep]) -> Option<&'static str> {
    let steps: Vec<&TrainingStep> = steps.iter().filter(|it| it.samples > 0).collect();
    let (first, last) = (steps.first_chunk::<WINDOW>()?, steps.last_chunk::<WINDOW>()?);
    let mean = |steps: &[&TrainingStep], figure: fn(&TrainingStep) -> Option<f64>| {
        stats::mean(steps.iter().filter_map(|it| figure(it)))
    };
    let entropy = |steps| mean(steps, |it| Some(it.update?.entropy));
    // Low entropy alone is not collapse: a patcher that has learned is confident too, but varies its patch by task.
    let is_stuck = last.iter().all(|it| it.informative == 0 && it.harnesses == Some(1));
    if mean(last, |it| it.unusable) > Some(NEARLY_ALL) {
        Some(
            "nearly every sampled patch is unusable, so there is little to learn from. Try --pick-only, or a larger model.",
        )
    } else if mean(last, |it| it.abstention) > Some(NEARLY_ALL) {
        Some(
            "the patcher has collapsed into abstaining. Lower --learning-rate, or check that the playbook's patches help.",
        )
    } else if is_stuck && entropy(last).is_none_or(|now| Some(5.0 * now) < entropy(first) || now < 0.01) {
        Some(
            "the patcher's entropy has collapsed: it gives every task the same patch. Lower --learning-rate, or raise --kl.",
        )
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use crate::train::Update;

    use super::*;

    fn steps(entropy: f64, harnesses: usize, abstention: f64) -> Vec<TrainingStep> {
        let update = Some(Update { entropy, ..Update::default() });
        let (harnesses, abstention) = (Some(harnesses), Some(abstention));
        vec![TrainingStep { samples: 8, update, harnesses, abstention, ..TrainingStep::default() }; WINDOW]
    }

    #[test]
    fn one_reply_for_every_task_is_a_collapse_and_a_sure_choice_for_each_is_not() {
        let after = |later| sign(&[steps(0.5, 4, 0.2), later].concat());
        assert!(after(steps(0.02, 1, 0.0)).unwrap().contains("entropy"));
        assert!(after(steps(0.3, 2, 0.95)).unwrap().contains("abstaining"));
        assert_eq!(after(steps(0.02, 3, 0.3)), None);
        assert_eq!(sign(&steps(0.0, 1, 1.0)[1..]), None);
    }
}
