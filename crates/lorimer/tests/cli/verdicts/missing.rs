//! Refused requests, missing scores, and rows that are not independent.

use super::*;

#[test]
fn a_usage_limit_stops_the_run_with_no_score_and_the_true_verdict_follows() {
    let is_limited = Switch::default();
    let switch = is_limited.clone();
    let rig = Rig::new(4, 24, move |seen| match (is_limited.is_on(), seen.system.contains("hasty")) {
        (true, _) => refusal("You have reached your workspace's limits. Access returns next month."),
        (false, true) => weak(seen),
        (false, false) => answer(true),
    });
    switch.set(true);
    let stopped = rig.edit_by_hand("Be hasty.").run(AGAINST_OLD).exits(3).tells("workspace's limits").json();
    assert_eq!(pick(&stopped, "score comparison"), json!([null, null]));
    switch.set(false);
    assert_eq!(pick(&rig.ok(AGAINST_OLD)["comparison"], "verdict gain"), json!(["worse", -0.5]));
}

#[test]
fn a_setting_that_the_server_refuses_stops_optimize_before_any_editing() {
    // Even words that usually mean a prompt that is too long.
    for message in ["temperature is not supported", "max_tokens is beyond this model's context length"] {
        let rig = Rig::new(12, 12, move |_| refusal(message));
        let report = rig.editor(DO_NOTHING).run("optimize").exits(3).tells(message).json();
        assert_eq!(pick(&report, "iterations baseline.score"), json!([0, null]));
    }
}

#[test]
#[ignore = "slow"]
fn a_refusal_that_is_the_requests_own_scores_0_in_its_run_alone() {
    let is_strict = Switch::default();
    let switch = is_strict.clone();
    let rig = Rig::new(8, 4, move |seen| match is_strict.is_on() && task_number(seen) == Some(3) {
        true => refusal("that is too much"),
        false => answer(true),
    });
    rig.put("harness/harness.toml", "runner = 'command'\ncommand = ['python3', 'agent.py']\n");
    rig.put(
        "harness/agent.py",
        "from lorimer import chat, task_input\nchat('hello')\nprint(chat(task_input()))\n",
    );
    switch.set(true);
    assert_eq!(pick(&rig.ok("eval"), "passed failed errored"), json!([7, 1, 0]));
    switch.set(false);
    assert_eq!(pick(&rig.ok("eval --limit 8"), "passed spend.rollouts"), json!([8, 1]));
}

#[test]
fn a_server_that_takes_no_system_message_is_a_bad_setting() {
    let rig =
        Rig::new(4, 4, |seen| if seen.system.is_empty() { answer(true) } else { refusal("no such role") });
    rig.run("eval").exits(3).tells("no such role");
}

#[test]
#[ignore = "slow"]
fn a_finished_comparison_asks_again_for_what_was_refused() {
    let is_short_of_credit = Switch::default();
    let switch = is_short_of_credit.clone();
    let rig = Rig::new(4, 12, move |seen| match is_short_of_credit.is_on() && seen.system == "Answer." {
        true if !seen.last_user().ends_with("ready") && task_number(seen).is_some() => {
            refusal("this needs more credit")
        }
        _ => answer(true),
    });
    rig.put("harness/harness.toml", "runner = 'command'\ncommand = ['python3', 'agent.py']\n");
    rig.put("harness/agent.py", "import lorimer, pathlib\nlorimer.chat('hello')\nprint(lorimer.chat(lorimer.task_input(), system=(pathlib.Path(__file__).parent / 'system.md').read_text().strip()))\n");
    for name in ["harness.toml", "agent.py"] {
        rig.put(&format!("old/{name}"), rig.get(&format!("harness/{name}")));
    }
    switch.set(true);
    assert_eq!(rig.edit_by_hand("Be good.").ok(AGAINST_OLD)["against"]["score"], 0.0);
    switch.set(false);
    assert_eq!(pick(&rig.ok(AGAINST_OLD), "run comparison.gain"), json!(["eval-1", 0.0]));
}

#[test]
fn a_limit_that_lifts_just_after_one_refusal_costs_no_score() {
    let has_refused = Switch::default();
    let rig = Rig::new(4, 4, move |_| match has_refused.0.swap(true, SeqCst) {
        false => refusal("over the limit"),
        true => answer(true),
    });
    assert_eq!(rig.ok("eval")["score"], 1.0);
}

#[test]
fn an_edit_that_always_times_out_where_the_baseline_passes_is_not_better() {
    let rig = Rig::new(4, 100, |seen| match (seen.system.contains("good"), task_number(seen).unwrap()) {
        (true, ..10) => Act::status(504, "timed out"),
        (is_edited, number) => answer(number < 60 || (is_edited && number < 67)),
    });
    let report = rig.edit_by_hand("Be good.").ok(AGAINST_OLD);
    assert_eq!(
        pick(&report["comparison"], "verdict tasks_won dropped_tasks"),
        json!(["inconclusive", 7, 10])
    );
}

#[test]
fn a_baseline_that_has_no_score_where_the_edit_fails_does_not_lose_by_it() {
    let rig = Rig::new(4, 100, |seen| match (seen.system.contains("good"), task_number(seen).unwrap()) {
        (false, ..10) => Act::status(504, "timed out"),
        (true, ..10) => answer(false),
        (is_edited, number) => answer(number < 60 || (is_edited && number < 67)),
    });
    assert_eq!(rig.edit_by_hand("Be good.").ok(AGAINST_OLD)["comparison"]["verdict"], "inconclusive");
}

#[test]
fn a_test_that_the_cap_cuts_short_has_no_verdict() {
    let rig =
        Rig::new(8, 40, |seen| model(seen).usage(0, if seen.last_user().contains(CANARY) { 100 } else { 1 }));
    rig.replace("lorimer.toml", "input = 1, output = 1", "input = 0, output = 100").set("max_tokens = 100");
    let report = rig.editor(TEACH_ALL).set("[budget]\nusd = 0.5").run(ONCE).exits(3).json();
    assert_eq!(pick(&report, "best_candidate verdict"), json!([1, null]));
}

/// The edit helps or harms each customer as a whole, by the toss of a coin.
#[test]
#[ignore = "slow"]
fn rows_that_are_kept_together_are_one_unit_of_evidence() {
    let rig = Rig::new(1, 1, |seen| {
        let (customer, _) = seen.last_user().split_once(' ').unwrap();
        let likes_edit = fastrand::Rng::with_seed(customer.parse().unwrap()).bool();
        answer(likes_edit == seen.system.contains("good"))
    });
    rig.replace("lorimer.toml", "[tasks]", "[tasks]\nkeep_together = 'customer'").edit_by_hand("Be good.");
    rig.put("search.jsonl", json!({"input": "0 0", "target": "yes", "customer": "none"}).to_string());
    let row = |customer: usize, n: usize| json!({"input": format!("{customer} row {n}"), "target": "yes", "customer": customer});
    let decided = (1..=20).filter(|project| {
        let rows: String = (0..100).map(|n| format!("{}\n", row(100 * project + n % 10, n))).collect();
        rig.put("test.jsonl", rows).ok(AGAINST_OLD)["comparison"]["verdict"] != "inconclusive"
    });
    assert!(decided.count() <= 2);
    assert_eq!(pick(&rig.ok(AGAINST_OLD)["comparison"], "test_tasks test_groups"), json!([100, 10]));

    rig.put("more.jsonl", (0..30).map(|n| format!("{}\n", row(n % 3 + 1, n))).collect::<String>());
    rig.editor(DO_NOTHING).ok(ONCE);
    assert_eq!(rig.ok("transfer search-21 1 --tasks more.jsonl")["rows"][1]["test_groups"], 3);
}
