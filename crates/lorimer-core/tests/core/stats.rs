use lorimer_core::stats::{self, Detectable, Estimate, LabelReport, Observation, Point, Verdict};
use proptest::prelude::*;
use statrs::distribution::{Beta, Binomial, ContinuousCDF, DiscreteCDF};

fn tasks(counts: &[(f64, usize)]) -> Vec<Observation> {
    stats::by_set(counts.iter().flat_map(|&(value, count)| std::iter::repeat_n(("", value), count)))
}

fn verdict(counts: &[(f64, usize)]) -> Verdict {
    Verdict::of(&Estimate::of_gains(&tasks(counts)).unwrap())
}

#[test]
fn pass_or_fail_scores_get_the_clopper_pearson_interval() {
    for (passed, failed) in [(1, 2), (5, 0), (7, 13), (140, 60), (1, 999)] {
        let [low, _] = Estimate::of_scores(&tasks(&[(1.0, passed), (0.0, failed)])).unwrap().interval;
        let tail = Beta::new(passed as f64, failed as f64 + 1.0).unwrap().cdf(low);
        assert!((tail - 0.025).abs() < 0.002, "{passed} of {}: {tail}", passed + failed);
    }
}

#[test]
fn paired_verdicts_agree_with_the_exact_sign_test() {
    for (wins, losses) in (0..24).flat_map(|wins| (0..8).map(move |losses| (wins, losses))) {
        let tail = Binomial::new(0.5, (wins + losses) as u64).unwrap().cdf(losses as u64);
        let better = verdict(&[(1.0, wins), (-1.0, losses), (0.0, 30)]) == Verdict::Better;
        assert_eq!(better, tail < 0.025, "{wins} wins, {losses} losses");
    }
}

#[test]
fn a_few_agreeing_tasks_prove_nothing() {
    assert_eq!(verdict(&[(1.0, 1), (0.0, 2)]), Verdict::Inconclusive);
    assert_eq!(verdict(&[(0.02, 10)]), Verdict::Inconclusive);
    assert_eq!(verdict(&[(0.3, 20)]), Verdict::Better);
    assert_eq!(verdict(&[(-1.0, 6)]), Verdict::Worse);
    assert_eq!(Detectable::with([1.0; 5]), Detectable { at_best: None, usually: None });
    assert_eq!(Detectable::with([1.0; 100]).at_best, Some(0.06));
    assert!(Detectable::with([1.0; 95].into_iter().chain([19.0; 5])).at_best > Some(0.3));
}

#[test]
fn a_small_even_gain_counts_once_there_are_tasks_enough_to_show_a_rare_loss() {
    assert_eq!(verdict(&[(0.1, 34)]), Verdict::Better);
    assert_eq!(verdict(&[(0.02, 33), (1.0, 1)]), Verdict::Better);
    assert_eq!(verdict(&[(0.05, 20)]), Verdict::Inconclusive);
    assert_eq!(verdict(&[(0.05, 33), (-0.6, 1)]), Verdict::Inconclusive);
    let [low, high] = Estimate::of_gains(&tasks(&[(0.0, 34)])).unwrap().interval;
    assert!(low < -0.1 && high > 0.1, "ties rule out no rare loss: {low} to {high}");
}

#[test]
#[ignore = "slow"]
fn gains_that_a_tenth_of_tasks_cancel_are_seldom_better_however_many_tasks_there_are() {
    let mut random = fastrand::Rng::with_seed(1);
    for size in [10, 20, 25, 30, 40, 100] {
        let mut is_better = |_: &u32| {
            let gains = (0..size).map(|_| ("", if random.f64() < 0.1 { -0.45 } else { 0.05 }));
            Verdict::of(&Estimate::of_gains(&stats::by_set(gains)).unwrap()) == Verdict::Better
        };
        let wrong = (0..2000).filter(&mut is_better).count();
        assert!(wrong <= 100, "{wrong} of 2,000 with {size} tasks");
    }
}

#[test]
#[ignore = "slow"]
fn intervals_cover_the_truth_for_few_tasks_and_skewed_fractions() {
    let worlds: [&[(f64, f64)]; 4] = [
        &[(1.0, 0.2), (-1.0, 0.2), (0.0, 0.6)],
        &[(0.1, 0.92), (-1.0, 0.08)],
        &[(0.25, 0.5), (-0.5, 0.2), (0.75, 0.3)],
        &[(1.0, 0.5), (-1.0, 0.5)],
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for (world, size) in worlds.into_iter().flat_map(|world| [3, 10, 40].map(|size| (world, size))) {
        let truth: f64 = world.iter().map(|(value, chance)| value * chance).sum();
        let mut draw = || {
            let mut left = random.f64();
            let mut is_drawn = |chance: f64| {
                left -= chance;
                left <= 0.0
            };
            world.iter().find(|it| is_drawn(it.1)).unwrap_or(&world[0]).0
        };
        let mut covers = |_: &u32| {
            let [low, high] =
                Estimate::of_gains(&stats::by_set((0..size).map(|_| ("", draw())))).unwrap().interval;
            (low..=high).contains(&truth)
        };
        let covered = (0..400).filter(&mut covers).count();
        assert!(covered >= 380, "{covered} of 400 with {size} tasks from {world:?}");
    }
}

#[test]
fn data_sets_count_equally_whatever_their_size() {
    let scores = stats::by_set([("small", 1.0), ("large", 0.0), ("large", 0.0), ("large", 0.0)]);
    assert_eq!(Estimate::of_scores(&scores).unwrap().mean, 0.5);
}

#[test]
fn a_lost_rare_label_is_seen() {
    let before = LabelReport::of([("fraud", "fraud", 1.0), ("card", "fee", 0.0), ("card", "fee", 0.0)]);
    let after = LabelReport::of([("fraud", "card", 0.0), ("card", "card", 1.0), ("card", "card", 1.0)]);
    assert_eq!(after.lost_since(&before), ["fraud"]);
    assert_eq!((&*before.confusions[0].output, before.confusions[0].count), ("fee", 2));
}

proptest! {
    #![proptest_config(crate::seeded(256))]

    #[test]
    fn the_frontier_matches_brute_force_dominance(points in prop::collection::vec((0..6u8, 0..6u8), 0..20)) {
        let points: Vec<_> = points.into_iter().map(|(s, c)| Point { score: s.into(), cost: c.into() }).collect();
        let dominated = |a: &Point| points.iter().any(|b| b.score >= a.score && b.cost <= a.cost && a != b);
        let expected: Vec<_> = (0..points.len()).filter(|&index| !dominated(&points[index])).collect();
        let mut found = stats::frontier(&points);
        found.sort();
        prop_assert_eq!(found, expected);
    }
}
