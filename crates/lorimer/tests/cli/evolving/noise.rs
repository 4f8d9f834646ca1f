//! The seesaw's own code against coins. `benches/seesaw.rs` in `lorimer-methods` has the full figures.

use std::convert::Infallible;

use futures::executor::block_on;
use lorimer_methods::evolve::seesaw::{GateTrial, Ruling, Seesaw};

/// In how many of 200 gates an edit that passes with the chance `after` is said to break a task.
fn refusals(before: impl Fn(usize) -> f64, after: impl Fn(usize) -> f64) -> usize {
    let seesaw = Seesaw { trials: 2, first_trial: 0, first_rerun: 1000, published: false };
    let (mut rng, tasks) = (fastrand::Rng::with_seed(7), (0..60).collect::<Vec<_>>());
    let mut play = async |gate_trials: &[GateTrial]| {
        let mut roll = |chance: f64| f64::from(rng.f64() < chance);
        Ok::<_, Infallible>(
            gate_trials.iter().map(|&(task, _)| Some((roll(before(task)), roll(after(task))))).collect(),
        )
    };
    let mut breaks = |_: &u32| {
        matches!(block_on(seesaw.check_regressions(&tasks, &mut play)).unwrap().ruling, Ruling::Breaks(_))
    };
    (0..200).filter(&mut breaks).count()
}

#[test]
fn the_noisiest_tasks_rarely_refuse_a_harmless_edit_and_one_broken_task_among_them_is_found() {
    assert!(refusals(|_| 0.5, |_| 0.5) <= 8);
    assert!(
        refusals(|task| if task == 0 { 1.0 } else { 0.5 }, |task| if task == 0 { 0.0 } else { 0.5 }) >= 195
    );
}

#[test]
fn a_solved_task_that_now_only_nearly_passes_is_broken() {
    let seesaw = Seesaw { trials: 2, first_trial: 0, first_rerun: 1000, published: false };
    let tasks: Vec<usize> = (0..10).collect();
    for (first, ruling) in [((1.0, 0.8), Ruling::Breaks(vec![0])), ((0.9, 0.7), Ruling::Passes)] {
        let play = async |gate_trials: &[GateTrial]| {
            let pair = |gate_trial: &GateTrial| Some(if gate_trial.0 == 0 { first } else { (0.5, 1.0) });
            Ok::<Vec<Option<(f64, f64)>>, Infallible>(gate_trials.iter().map(pair).collect())
        };
        assert_eq!(block_on(seesaw.weigh(&tasks, play)).unwrap().ruling, ruling);
    }
}
