use std::collections::BTreeMap;

use lorimer_core::harness::{Constraints, EditSet};
use lorimer_core::race::{Carried, EditModel, Experiment, Interaction};

const TASKS: usize = 24;

/// Tests edits 1 to `edits` together for up to `rollouts`, or until all are decided. Tasks are of four kinds in turn.
fn search(
    edits: usize,
    rollouts: usize,
    constraints: &Constraints,
    mut score: impl FnMut(&EditSet, usize) -> f64,
) -> EditModel {
    let none = EditSet::new();
    let mut seen: Vec<Carried> =
        (0..TASKS).map(|task| Carried { edits: none.clone(), task, score: score(&none, task) }).collect();
    let mut leader = none.clone();
    loop {
        let mut model = EditModel::fit(Experiment {
            weights: vec![1.0; TASKS],
            kinds: (0..TASKS).map(|task| task % 4).collect(),
            rollouts: seen.clone(),
            open: (1..=edits).collect(),
            retired: BTreeMap::new(),
            leader,
        });
        leader = model.best(constraints, &none);
        model.set_leader(leader.clone());
        if seen.len() >= rollouts || (1..=edits).all(|edit| model.is_decided(constraints, edit)) {
            return model;
        }
        for (edits, task) in model.plan(constraints, 24, seen.len() as u64) {
            seen.push(Carried { score: score(&edits, task), edits, task });
        }
    }
}

/// Passes with the chance that `log_odds` gives, on tasks of several eases.
fn noisy(log_odds: impl Fn(&EditSet) -> f64) -> impl FnMut(&EditSet, usize) -> f64 {
    let mut random = fastrand::Rng::with_seed(1);
    move |edits, task| f64::from(random.f64() < chance(log_odds(edits), task))
}

fn chance(log_odds: f64, task: usize) -> f64 {
    1.0 / (1.0 + (2.0 - 0.1 * task as f64 - log_odds).exp())
}

fn holds(edits: &EditSet, edit: usize) -> f64 {
    f64::from(edits.contains(&edit))
}

#[test]
fn the_few_edits_that_help_are_found_among_many_with_their_worth_and_score() {
    let log_odds =
        |edits: &EditSet| holds(edits, 3) + holds(edits, 11) - holds(edits, 5) - 30.0 * holds(edits, 8);
    let model = search(16, 400, &Constraints::default(), noisy(log_odds));
    let leader = &model.experiment.leader;
    assert!(log_odds(leader) == 2.0 && leader.len() <= 5, "{leader:?}");
    let score = |log_odds: f64| (0..TASKS).map(|task| chance(log_odds, task)).sum::<f64>() / TASKS as f64;
    assert!((model.score(leader) - score(2.0)).abs() < 0.1, "{}", model.score(leader));
    let [low, high] = model.worth(&Constraints::default(), 3).interval;
    assert!(low > 0.0 && (low..high).contains(&(score(2.0) - score(1.0))), "{low} to {high}");
}

#[test]
fn of_two_edits_that_clash_or_that_fix_the_same_failure_one_is_kept() {
    for together in [-1.0, 2.0] {
        let log_odds = |edits: &EditSet| [0.0, 2.0, together][(holds(edits, 1) + holds(edits, 2)) as usize];
        let model = search(3, 400, &Constraints::default(), noisy(log_odds));
        let leader = &model.experiment.leader;
        assert_eq!(holds(leader, 1) + holds(leader, 2), 1.0, "{together}: {leader:?}");
        assert!(
            model.interactions.contains(&Interaction::Pair(1, 2)),
            "{together}: {:?}",
            model.interactions
        );
    }
}

#[test]
fn an_edit_that_fixes_one_kind_of_task_and_breaks_two_is_noticed_and_left_out() {
    let score = |edits: &EditSet, task: usize| match task % 4 {
        0 => holds(edits, 1),
        1 | 2 => 1.0 - holds(edits, 1),
        _ => holds(edits, 2),
    };
    let model = search(3, 300, &Constraints::default(), score);
    assert_eq!([1, 2].map(|edit| holds(&model.experiment.leader, edit)), [0.0, 1.0]);
    assert!(model.interactions.contains(&Interaction::Kind { edit: 1, kind: 0 }), "{:?}", model.interactions);
}

#[test]
fn a_small_gain_in_graded_scores_is_decided_on_few_rollouts() {
    let mut random = fastrand::Rng::with_seed(2);
    let score = |edits: &EditSet, task| chance(0.0, task) + 0.03 * holds(edits, 2) + 0.02 * random.f64();
    let model = search(4, 2000, &Constraints::default(), score);
    assert!(model.experiment.leader.contains(&2) && model.experiment.rollouts.len() < 600);
}

#[test]
fn no_rollout_carries_alternatives_together_or_an_edit_without_what_it_needs() {
    let constraints =
        Constraints { requires: [(3, EditSet::from([1]))].into(), forbidden: vec![EditSet::from([1, 2])] };
    let model = search(3, 200, &constraints, noisy(|edits| 1.0 * holds(edits, 2) + 2.5 * holds(edits, 3)));
    for Carried { edits, .. } in &model.experiment.rollouts {
        assert!(holds(edits, 1) + holds(edits, 2) < 2.0 && holds(edits, 3) <= holds(edits, 1), "{edits:?}");
    }
    assert_eq!(model.experiment.leader, EditSet::from([1, 3]));
}
