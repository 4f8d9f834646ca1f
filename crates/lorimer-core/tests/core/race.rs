use lorimer_core::race::{
    FIRST_FRESH_TRIAL, Patience, PlannedTrial, Population, Sample, ScoredCandidate, Step,
};

const TASKS: usize = 100;

/// Races one challenger against a fully measured baseline. Returns the decision and the challenger.
fn race(patience: Patience, mut play: impl FnMut(PlannedTrial) -> Sample) -> (Step, ScoredCandidate) {
    let members = vec![ScoredCandidate::new(None, true), ScoredCandidate::new(Some(0), false)];
    let mut population = Population { weights: vec![1.0; TASKS], trials: 1, seed: 0, members, leader: 0 };
    let mut planned_trials: Vec<_> =
        (0..TASKS).map(|task| PlannedTrial { member: 0, task, trial: 0 }).collect();
    loop {
        planned_trials
            .iter()
            .for_each(|&planned| population.members[planned.member].add(planned.task, play(planned)));
        match population.next(1, patience) {
            Step::Run(more) => planned_trials = more,
            decision => return (decision, population.members.remove(1)),
        }
    }
}

fn sample(planned: PlannedTrial, passed: bool) -> Sample {
    Sample {
        trial: planned.trial,
        weights: 0,
        score: Some(f64::from(passed)),
        context_chars: 1000,
        replayed: false,
    }
}

fn hurried() -> Patience {
    Patience::given(0.0, TASKS)
}

#[test]
fn a_clear_loser_is_dropped_early() {
    for patience in [hurried(), Patience::FULL] {
        let (step, loser) =
            race(patience, |planned| sample(planned, planned.member == 0 && planned.task.is_multiple_of(2)));
        assert!(matches!(step, Step::RacedOut { .. }), "{step:?}");
        assert!(loser.tasks_scored() <= 20);
    }
}

#[test]
fn with_rollouts_to_spare_a_small_sure_gain_wins() {
    let (step, winner) =
        race(Patience::FULL, |planned| sample(planned, planned.task < 30 + 2 * planned.member));
    assert_eq!((step, winner.tasks_scored()), (Step::Leads, TASKS));
}

#[test]
fn a_lucky_start_does_not_survive_fresh_trials() {
    let lucky = |planned: PlannedTrial| match planned.member {
        0 => planned.task.is_multiple_of(2),
        _ => planned.trial < FIRST_FRESH_TRIAL && planned.task % 10 < 7,
    };
    let (step, member) = race(Patience::FULL, |planned| sample(planned, lucky(planned)));
    assert_eq!(step, Step::Trails);
    assert!(member.fresh_trials() >= 16);
}

#[test]
fn a_hurried_race_promotes_only_after_fresh_trials() {
    let mut random = fastrand::Rng::with_seed(3);
    let (step, winner) =
        race(hurried(), |planned| sample(planned, random.f64() < [0.3, 0.8][planned.member]));
    assert_eq!(step, Step::Leads);
    assert!(winner.fresh_trials() >= 16 && winner.tasks_scored() < TASKS / 2);
}

#[test]
fn a_slightly_worse_but_much_cheaper_challenger_is_measured_whole() {
    let (step, cheap) = race(hurried(), |planned| Sample {
        context_chars: [1000, 200][planned.member],
        ..sample(planned, planned.task < [60, 57][planned.member])
    });
    assert_eq!((step, cheap.tasks_scored()), (Step::Trails, TASKS));
}

#[test]
fn echoes_of_the_parents_luck_are_no_evidence() {
    let echo = |planned: PlannedTrial| Sample {
        replayed: planned.member == 1,
        ..sample(planned, planned.task.is_multiple_of(2))
    };
    let (step, copy) = race(hurried(), echo);
    assert!(matches!(step, Step::RacedOut { .. }), "{step:?}");
    assert_eq!(copy.fresh_trials(), 0);
}

#[test]
fn small_gains_in_graded_scores_are_seen_even_in_a_hurry() {
    let graded =
        |planned: PlannedTrial| Sample { score: Some([0.5, 0.52][planned.member]), ..sample(planned, true) };
    assert_eq!(race(hurried(), graded).0, Step::Leads);
}

#[test]
fn a_sure_gain_on_a_tenth_of_the_tasks_survives_a_hurried_race() {
    let wins = |fixed: usize| {
        race(hurried(), |planned| {
            sample(planned, planned.task % 10 < 5 || (planned.member == 1 && planned.task % 10 == fixed))
        })
        .0
    };
    assert!((5..10).filter(|&fixed| wins(fixed) == Step::Leads).count() >= 4);
}

#[test]
fn fixing_most_failures_does_not_win_when_it_breaks_more_passes() {
    for shift in 0..20 {
        let passes = |planned: PlannedTrial| match (planned.task < 82, planned.member) {
            (passed, 0) => passed,
            (true, _) => (planned.task + shift) % 20 >= 9,
            (false, _) => !(planned.task + shift).is_multiple_of(4),
        };
        assert_ne!(race(hurried(), |planned| sample(planned, passes(planned))).0, Step::Leads, "{shift}");
    }
}

#[test]
fn fresh_trials_lost_to_an_outage_are_no_measurement() {
    let mut member = ScoredCandidate::new(None, false);
    for task in 0..40 {
        member.add(task, sample(PlannedTrial { member: 0, task, trial: 0 }, true));
    }
    for task in 0..8 {
        member.add(
            task,
            Sample {
                score: None,
                ..sample(PlannedTrial { member: 0, task, trial: FIRST_FRESH_TRIAL }, true)
            },
        );
    }
    assert!(member.fresh_trials() == 0 && member.keeps_erring(8));
}

#[test]
fn an_estimate_believes_a_large_gain_once_the_scores_show_it() {
    let members = vec![ScoredCandidate::new(None, true), ScoredCandidate::new(Some(0), false)];
    let mut population = Population { weights: vec![1.0; 200], trials: 1, seed: 0, members, leader: 1 };
    for (member, tasks) in [(0, 200), (1, 35)] {
        for task in 0..tasks {
            let passed = if member == 0 { task == 100 } else { task >= 2 };
            population.members[member].add(task, sample(PlannedTrial { member, task, trial: 0 }, passed));
        }
    }
    let (score, gain) = population.estimate(1, 0);
    assert!((score - 33.0 / 35.0).abs() < 0.04 && (score - gain - 0.005).abs() < 1e-9, "{score}, {gain}");
}
