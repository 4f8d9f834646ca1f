use lorimer_testkit::{Act, Protocol, Server};
use serde_json::json;

use crate::rig::*;

#[test]
fn a_budget_that_buys_no_proposal_is_refused_before_spending() {
    let rig = Rig::new(6, 2, model);
    rig.editor(TEACH_ALL).set("[budget]\nrollouts = 8");
    rig.run(ONCE).exits(2).tells("lorimer.toml, line").tells("buys no proposal");
    assert_eq!(rig.server.received(), 0);
}

#[test]
#[ignore = "slow"]
fn a_cap_in_mid_candidate_leaves_it_partial_and_a_raised_cap_runs_only_the_rest() {
    for flags in ["", " --no-race"] {
        let rig = Rig::new(5, 2, model);
        rig.editor("echo 'more words' >> candidates/1/system.md").set("[budget]\nrollouts = 13");
        let line = format!("{ONCE}{flags}");
        assert!(rig.run(&line).exits(0).tells("no complete proposal").json()["stopped"].is_string());
        assert_eq!(pick(&rig.lineage()[1], "status tasks"), json!(["partial", 4]));
        assert_eq!((rig.ok("frontier")["frontier"].as_array().unwrap().len(), rig.server.received()), (1, 9));
        rig.replace("lorimer.toml", "rollouts = 13", "rollouts = 100");
        assert_eq!(pick(&rig.ok(&line), "run stopped"), json!(["search-1", null]));
        assert_eq!((rig.statuses(), rig.server.received()), (vec!["evaluated".to_owned()], 10));
    }
}

#[test]
fn a_dollar_cap_holds_across_restarts_and_the_report_sums_both_parts() {
    // Each call costs a dollar.
    let rig = Rig::new(8, 2, |seen| model(seen).usage(0, 100));
    rig.replace("lorimer.toml", "input = 1, output = 1", "input = 0, output = 10000")
        .set("max_tokens = 100\n[budget]\nusd = 3");
    assert_eq!(rig.run("eval").exits(3).tells("Raise `usd`").json()["spend"]["usd"], 3.0);
    rig.replace("lorimer.toml", "usd = 3", "usd = 4");
    assert_eq!(pick(&rig.run("eval").exits(3).json(), "spend.usd spend.calls tasks"), json!([4.0, 4, 4]));
    assert_eq!(rig.server.received(), 4);
}

#[test]
#[ignore = "slow"]
fn the_final_tests_share_is_kept_under_either_cap() {
    for budget in ["rollouts = 150", "usd = 1.5"] {
        let rig = Rig::new(16, 12, |seen| model(seen).usage(0, 100));
        rig.replace("lorimer.toml", "input = 1, output = 1", "input = 0, output = 100")
            .set("max_tokens = 100");
        rig.editor(&format!("{TEACH_ALL}\necho $LORIMER_ITERATION >> candidates/1/system.md"))
            .set(&format!("[budget]\n{budget}"));
        let report = rig.ok("search --iterations 500 --candidates 1");
        assert_eq!(pick(&report, "verdict test_tasks finished"), json!(["better", 12, true]));
        assert!(report["stopped"].as_str().unwrap().contains("budget"));
        let calls = rig.server.received();
        assert!((120..=150).contains(&calls), "{calls}");
        assert_eq!(
            (&rig.ok("search --iterations 500 --candidates 1")["spend"], rig.server.received()),
            (&report["spend"], calls)
        );
    }
}

#[test]
fn a_dollar_cap_with_an_unknown_price_is_an_error() {
    let rig = Rig::new(4, 4, model);
    rig.replace("lorimer.toml", "price = { input = 1, output = 1 }", "[budget]\nusd = 1");
    rig.run("eval").exits(2).tells("price");
    assert!(!rig.path(".lorimer").exists());
}

#[test]
#[ignore = "slow"]
fn stopping_after_the_baseline_repeats_no_evaluation() {
    let rig = Rig::new(12, 12, model);
    rig.editor(TEACH_ALL);
    rig.ok("eval");
    assert_eq!(
        pick(&rig.ok("search --iterations 0 --candidates 1"), "verdict spend.rollouts"),
        json!(["unchanged", 0])
    );
    assert_eq!(
        pick(&rig.ok(ONCE), "run verdict spend.calls"),
        json!(["search-2", "better", rig.server.received() - 12])
    );
}

#[test]
#[ignore = "slow"]
fn too_few_rollouts_for_three_candidates_go_to_the_most_promising() {
    let rig = Rig::new(40, 40, model);
    rig.editor(&format!(
        "{TEACH_ALL}\necho 'know red.' >> candidates/2/system.md\necho 'know blue.' >> candidates/3/system.md"
    ));
    assert_eq!(
        pick(&rig.set("[budget]\nrollouts = 200").ok("search"), "verdict gain"),
        json!(["better", 0.75])
    );
}

#[test]
fn a_cap_below_one_reply_of_the_editor_is_refused_and_leaves_no_run() {
    let rig = Rig::new(4, 4, model);
    rig.set(&rig.server.model_toml("editor", Protocol::Chat));
    rig.set("price = { input = 15, output = 75 }\nmax_tokens = 16000\n[budget]\nusd = 1");
    rig.run("search").exits(2).tells("buys no proposal").tells("$1.20");
    assert_eq!((rig.server.received(), rig.ok("runs")), (0, json!({"runs": []})));
}

#[test]
fn a_run_that_inherits_a_cap_of_rollouts_says_so() {
    let rig = Rig::new(8, 4, model);
    rig.set("[budget]\nrollouts = 4").run("eval").exits(3);
    rig.put("harness/system.md", "Reply.")
        .run("eval")
        .exits(3)
        .tells("They spent $0.0000 and 4 rollouts. Pass --new");
    assert_eq!(rig.server.received(), 4);
}

#[test]
fn a_cheap_editor_leaves_room_for_the_final_test_to_reserve_a_whole_reply() {
    let editor = Server::start(|seen| {
        let act = match (seen.messages[0].1.contains("iteration 1"), seen.tool_results().len()) {
            (true, 0) => Act::tool("shell", json!({"command": TEACH_ALL})),
            (true, _) => Act::text("Done."),
            (false, _) => Act::tool("glob", json!({"pattern": "*.md"})),
        };
        act.usage(10, 100)
    });
    // A rollout costs a hundredth of a cent and reserves $3.20. A step of the editor's costs and reserves 20 cents.
    let rig = Rig::new(12, 12, model);
    rig.replace("lorimer.toml", "input = 1, output = 1", "input = 0, output = 100");
    rig.set(&editor.model_toml("editor", Protocol::Chat));
    rig.set("price = { input = 0, output = 2000 }\nmax_tokens = 100\n[budget]\nusd = 5");
    let report = rig.ok("search --iterations 3 --candidates 1");
    assert!(report["verdict"] == "better" && report["spend"]["usd"].as_f64() > Some(0.9), "{report}");
}
