//! Properties of seeded splits and samples, over seeded random files.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use lorimer_core::data::Data;
use lorimer_core::task::{Task, canonical_input};

use crate::support::{Folder, pairs};

/// Rows whose inputs sometimes repeat, in either letter case, and whose customer is sometimes blank.
fn random_rows(rng: &mut Rng, count: usize) -> Vec<String> {
    let row = |_| {
        let (n, case) = (rng.usize(..400), if rng.bool() { "Q" } else { "q" });
        let customer = if rng.u8(..10) == 0 { String::new() } else { format!("c{}", rng.usize(..80)) };
        format!("{case} {n},label{},{customer}", n % 4)
    };
    (0..count).map(row).collect()
}

/// 2,000 rows: 1,400 `common`, 500 `some`, 98 `few` and 2 `rare`, sorted by label.
fn skewed_rows() -> Vec<String> {
    let labels = [("common", 1400), ("some", 500), ("few", 98), ("rare", 2)];
    labels.iter().flat_map(|&(label, n)| (0..n).map(move |i| format!("{label} {i},{label},"))).collect()
}

fn load(rows: &[String], settings: &str) -> Data {
    let folder = Folder::new().with("a.csv", format!("input,target,customer\n{}", rows.join("\n")));
    folder.load(settings).unwrap()
}

fn split(rows: &[String], seed: u64, bonded: bool) -> Data {
    let bond = if bonded { "keep_together = 'customer'" } else { "" };
    load(rows, &format!("path = 'a.csv'\nseed = {seed}\n{bond}"))
}

fn questions(tasks: &[Task]) -> BTreeSet<String> {
    tasks.iter().map(|task| canonical_input(&task.visible.input)).collect()
}

fn counts(tasks: &[Task]) -> BTreeMap<&str, usize> {
    let mut counts = BTreeMap::new();
    for task in tasks {
        *counts.entry(task.hidden.target.as_str()).or_default() += 1;
    }
    counts
}

#[test]
#[ignore = "slow"]
fn adding_rows_anywhere_moves_no_old_row() {
    for seed in 0..30 {
        let (mut rng, bonded) = (Rng::with_seed(seed), seed % 2 == 0);
        let mut rows = random_rows(&mut rng, 120);
        let before = split(&rows, seed, bonded);
        // A new row that joins an old input to a test customer is the one exception, tested below.
        for row in random_rows(&mut rng, 60) {
            rows.insert(rng.usize(..=rows.len()), if bonded { format!("new {row}") } else { row });
        }
        let after = split(&rows, seed, bonded);
        assert!(questions(&before.search).is_subset(&questions(&after.search)), "seed {seed}");
        assert!(questions(&before.test).is_subset(&questions(&after.test)), "seed {seed}");
    }
}

#[test]
fn a_search_row_whose_input_turns_up_in_the_test_is_left_out() {
    let mut rows: Vec<_> = (0..40).map(|n| format!("q {n},a,c{n}")).collect();
    let before = split(&rows, 0, true);
    let (input, customer) = (&before.search[0].visible.input, &before.test[0].hidden.row["customer"]);
    rows.push(format!("{input},a,{}", customer.as_str().unwrap()));
    let after = split(&rows, 0, true);
    assert_eq!(after.search, before.search[1..]);
    assert_eq!((after.test.len(), after.warnings.len()), (before.test.len() + 1, 1));
}

#[test]
#[ignore = "slow"]
fn the_order_of_rows_changes_nothing() {
    let content =
        |tasks: &[Task]| tasks.iter().map(|t| (t.visible.clone(), t.hidden.clone())).collect::<Vec<_>>();
    for seed in 0..20 {
        let mut rng = Rng::with_seed(seed);
        let mut rows = random_rows(&mut rng, 150);
        let settings = format!("path = 'a.csv'\nseed = {seed}\nsearch_limit = 40\ntest_limit = 20");
        let before = load(&rows, &settings);
        rng.shuffle(&mut rows);
        let after = load(&rows, &settings);
        assert_eq!(content(&before.search), content(&after.search));
        assert_eq!((content(&before.test), before.pools), (content(&after.test), after.pools));
    }
}

#[test]
#[ignore = "slow"]
fn no_input_or_customer_is_on_both_sides() {
    let customers = |tasks: &[Task]| -> BTreeSet<_> {
        tasks.iter().map(|task| task.hidden.row["customer"].to_string()).filter(|c| c != "\"\"").collect()
    };
    for seed in 0..30 {
        let bonded = seed % 2 == 0;
        let data = split(&random_rows(&mut Rng::with_seed(seed), 200), seed, bonded);
        let pool: BTreeSet<_> =
            data.pools[""].iter().map(|example| canonical_input(&example.input)).collect();
        assert_eq!(pool, questions(&data.search));
        assert!(pool.is_disjoint(&questions(&data.test)), "seed {seed}");
        assert!(!bonded || customers(&data.search).is_disjoint(&customers(&data.test)), "seed {seed}");
    }
}

#[test]
fn each_label_is_split_within_binomial_error() {
    let rows = skewed_rows();
    for seed in 0..5 {
        let data = split(&rows, seed, false);
        for (label, n) in [("common", 1400.0), ("some", 500.0), ("few", 98.0_f64)] {
            let error = counts(&data.test)[label] as f64 - 0.3 * n;
            assert!(error.abs() < 4.0 * (n * 0.3 * 0.7).sqrt(), "seed {seed}: {label} is off by {error}");
        }
    }
}

#[test]
#[ignore = "slow"]
fn samples_keep_proportions_and_grow_by_adding() {
    let folder = Folder::new()
        .with("all.csv", format!("input,target,customer\n{}", skewed_rows().join("\n")))
        .with("one.csv", "input,target\nother,common\n");
    for seed in 0..3 {
        let load = |settings: &str| folder.load(&format!("seed = {seed}\n{settings}")).unwrap();
        let small = load("search = 'all.csv'\nsearch_limit = 20").search;
        let large = load("search = 'all.csv'\nsearch_limit = 100").search;
        assert_eq!((small.len(), counts(&small).len()), (20, 4));
        assert!(questions(&small).is_subset(&questions(&large)));
        let test = load("search = 'one.csv'\ntest = 'all.csv'\ntest_limit = 100").test;
        for (label, share) in [("common", 70), ("some", 25), ("few", 5)] {
            assert!(counts(&test)[label].abs_diff(share) <= 1, "{:?}", counts(&test));
        }
        assert!(counts(&test[..30]).len() > 1, "a prefix of a file sorted by label is mixed");
    }
}

#[test]
fn a_split_is_the_same_in_every_version() {
    let rows: Vec<_> = (0..12).map(|n| format!("q{n},a,")).collect();
    let test =
        |seed| pairs(&split(&rows, seed, false).test).iter().map(|pair| pair.0).collect::<Vec<_>>().join(" ");
    assert_eq!(test(0), "q3 q5 q6 q7 q9");
    assert_ne!(test(0), test(1));
}
