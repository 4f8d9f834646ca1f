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
fn noisy(seed: u64, log_odds: impl Fn(&EditSet) -> f64) -> impl FnMut(&EditSet, usize) -> f64 {
    let mut random = fastrand::Rng::with_seed(seed);
    move |edits, task| f64::from(random.f64() < chance(log_odds(edits), task))
}

fn chance(log_odds: f64, task: usize) -> f64 {
    1.0 / (1.0 + (2.0 - 0.1 * task as f64 - log_odds).exp())
}

fn holds(edits: &EditSet, edit: usize) -> f64 {
    f64::from(edits.contains(&edit))
}

/// In how many of ten seeds `holds_for` is true.
fn in_ten(holds_for: impl Fn(u64) -> bool) -> usize {
    (0..10).filter(|&seed| holds_for(seed)).count()
}

#[test]
fn the_few_edits_that_help_are_found_among_many_with_their_worth_and_score() {
    let log_odds =
        |edits: &EditSet| holds(edits, 3) + holds(edits, 11) - holds(edits, 5) - 30.0 * holds(edits, 8);
    let score = |log_odds: f64| (0..TASKS).map(|task| chance(log_odds, task)).sum::<f64>() / TASKS as f64;
    let free = Constraints::default();
    let models: Vec<EditModel> = (0..10).map(|seed| search(12, 300, &free, noisy(seed, log_odds))).collect();
    let count = |test: &dyn Fn(&EditModel, &EditSet) -> bool| {
        models.iter().filter(|it| test(it, &it.experiment.leader)).count()
    };
    assert!(count(&|_, leader| log_odds(leader) == 2.0) >= 8);
    assert!(count(&|model, leader| (model.score(leader) - score(log_odds(leader))).abs() < 0.1) >= 8);
    let worth = score(2.0) - score(1.0);
    assert!(
        count(
            &|model, _| matches!(model.worth(&free, 3).interval, [low, high] if (low..high).contains(&worth))
        ) >= 8
    );
}

#[test]
fn edits_that_clash_or_overlap_are_noticed_and_never_both_dropped() {
    for together in [-1.0, 2.0] {
        let log_odds = |edits: &EditSet| [0.0, 2.0, together][(holds(edits, 1) + holds(edits, 2)) as usize];
        let noticed = in_ten(|seed| {
            let model = search(3, 400, &Constraints::default(), noisy(seed, log_odds));
            assert_eq!(log_odds(&model.experiment.leader), 2.0, "{together}, {seed}");
            model.clear_interactions().any(|it| it == (Interaction::Pair(1, 2), false))
        });
        assert!(noticed >= 6, "{together}: {noticed} of 10");
    }
}

#[test]
fn of_two_edits_that_fix_the_same_tasks_one_is_kept() {
    let fixes = |edits: &EditSet| holds(edits, 1).max(holds(edits, 2));
    let score = |edits: &EditSet, task: usize| [1.0, 0.0, fixes(edits)][task % 3];
    let leader = search(3, 400, &Constraints::default(), score).experiment.leader;
    assert_eq!(holds(&leader, 1) + holds(&leader, 2), 1.0, "{leader:?}");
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
    let found: Vec<_> = model.clear_interactions().collect();
    assert!(found.contains(&(Interaction::Kind { edit: 1, kind: 0 }, true)), "{found:?}");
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
    let model = search(3, 200, &constraints, noisy(1, |edits| holds(edits, 2) + 2.5 * holds(edits, 3)));
    for Carried { edits, .. } in &model.experiment.rollouts {
        assert!(holds(edits, 1) + holds(edits, 2) < 2.0 && holds(edits, 3) <= holds(edits, 1), "{edits:?}");
    }
    assert_eq!(model.experiment.leader, EditSet::from([1, 3]));
}

#[test]
fn edits_that_each_fix_their_own_tasks_are_each_worth_those_tasks() {
    // A third of the tasks for each, which cuts across the kinds that the model is told of.
    let model = search(8, 300, &Constraints::default(), |edits, task| holds(edits, 1 + task % 3));
    assert_eq!(model.experiment.leader, EditSet::from([1, 2, 3]));
    for edit in 1..=3 {
        let worth = model.worth(&Constraints::default(), edit);
        let [low, high] = worth.interval;
        assert!(low > 0.0 && (low..high).contains(&(1.0 / 3.0)), "{edit}: {worth:?}");
    }
}

#[test]
#[ignore = "slow"]
fn the_reported_interval_allows_for_a_real_effect_among_many_edits_that_do_nothing() {
    let free = Constraints::default();
    let log_odds = |edits: &EditSet| 1.5 * holds(edits, 1) + 0.5 * holds(edits, 2) - 0.5 * holds(edits, 3);
    let score =
        |edits: &EditSet| (0..TASKS).map(|task| chance(log_odds(edits), task)).sum::<f64>() / TASKS as f64;
    let mut covered = [0; 4];
    for seed in 0..200 {
        let model = search(12, 150, &free, noisy(seed, log_odds));
        for edit in 1..=4 {
            let with = &model.experiment.leader | &EditSet::from([edit]);
            let truth = score(&with) - score(&free.without(&with, edit));
            let [low, high] = model.reported_worth(&free, edit).interval;
            covered[edit - 1] += usize::from((low..=high).contains(&truth));
        }
    }
    assert!(covered.iter().all(|&times| times >= 165), "{covered:?} of 200");
}
