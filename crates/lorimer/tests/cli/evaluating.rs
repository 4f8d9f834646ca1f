use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use lorimer_testkit::Act;
use serde_json::json;

use crate::rig::*;

#[test]
fn eval_reports_the_contract_and_repeats_for_nothing() {
    let rig = Rig::new(8, 4, model);
    let report = rig.ok("eval --trials 2");
    let fields = "run stopped score passed failed errored spend.calls spend.rollouts spend.input_tokens spend.by_role.main.calls";
    assert_eq!(pick(&report, fields), json!(["eval-1", null, 0.25, 4, 12, 0, 16, 16, 160, 16]));
    assert!(report["interval"][0].as_f64() < Some(0.25) && report["interval"][1].as_f64() > Some(0.25));
    assert_eq!(rig.ok("eval --trials 2"), report);
    let again = rig.ok("eval");
    assert_eq!(pick(&again, "run spend.rollouts spend.saved.rollouts"), json!(["eval-2", 0, 8]));
    assert_eq!(rig.server.received(), 16);
}

#[test]
fn an_outage_is_missing_and_is_run_again_while_an_honest_zero_stays() {
    let down = Arc::new(AtomicBool::new(true));
    let is_down = down.clone();
    let rig = Rig::new(8, 4, move |seen| match number(seen) {
        1 | 2 if is_down.load(SeqCst) => Act::status(503, "overloaded"),
        _ => model(seen),
    });
    assert_eq!(pick(&rig.ok("eval"), "passed failed errored tasks"), json!([2, 4, 2, 6]));
    rig.say("show").prints("2 passed, 4 failed, 2 errored");
    down.store(false, SeqCst);
    assert_eq!(pick(&rig.ok("eval"), "passed failed errored spend.rollouts"), json!([2, 6, 0, 8]));
    assert_eq!(rig.server.answered(), 8);
}

#[test]
fn a_server_that_is_down_stops_the_run_early() {
    let rig = Rig::new(400, 4, |_| Act::status(503, "overloaded"));
    let report = rig.run("eval --jobs 2").exits(3).tells("Repeat the command").json();
    assert_eq!(pick(&report, "score failed"), json!([null, 0]));
    assert!(rig.server.received() < 40);
}

#[test]
fn exhausted_credit_stops_at_once_and_names_the_cause() {
    let rig = Rig::new(8, 4, |_| {
        Act::status(429, json!({"error": {"code": "insufficient_quota", "message": "no quota"}}))
    });
    rig.replace("lorimer.toml", "retries = 0", "");
    let report = rig.run("eval --jobs 1").exits(3).json();
    assert!(report["stopped"].as_str().unwrap().contains("out of credit"));
    assert_eq!((rig.server.received(), &report["failed"]), (1, &json!(0)));
}

#[test]
#[ignore = "slow"]
fn a_changed_target_or_grader_regrades_the_recorded_outputs() {
    let rig = Rig::new(8, 4, model);
    assert_eq!(rig.ok("eval")["score"], 0.25);
    rig.replace("search.jsonl", "\"yes\"", "\"no\"");
    assert_eq!(pick(&rig.ok("eval"), "score spend.rollouts"), json!([0.75, 0]));
    rig.put("grade.sh", "echo '{\"score\": 0.5}'")
        .set("[grader]\nkind = 'command'\ncommand = ['sh', 'grade.sh']");
    assert_eq!(rig.ok("eval")["score"], 0.5);
    rig.put("grade.sh", "true");
    assert_eq!(rig.ok("eval")["score"], 1.0);
    assert_eq!(rig.server.received(), 8);
    rig.replace("search.jsonl", "question 7", "query 7");
    assert_eq!(rig.ok("eval")["spend"]["calls"], 1);
}

#[test]
fn a_new_grader_sees_the_files_that_the_agent_left() {
    let rig = Rig::new(2, 2, model);
    rig.put("harness/harness.toml", "runner = 'command'\ncommand = ['sh', '-c', 'echo 7 > made.txt']");
    rig.put("grade.sh", "grep -q 8 made.txt").set("[grader]\nkind = 'command'\ncommand = ['sh', 'grade.sh']");
    assert_eq!(rig.ok("eval")["score"], 0.0);
    rig.put("grade.sh", "grep -q 7 made.txt");
    assert_eq!(pick(&rig.ok("eval"), "score spend.rollouts"), json!([1.0, 0]));
}

#[test]
fn a_failing_grader_scores_nothing_and_loses_no_output() {
    let rig = Rig::new(4, 4, model);
    rig.put("grade.sh", "echo not json").set("[grader]\nkind = 'command'\ncommand = ['sh', 'grade.sh']");
    assert_eq!(pick(&rig.run("eval").exits(3).json(), "failed errored"), json!([0, 4]));
    rig.put("grade.sh", "true");
    assert_eq!(pick(&rig.ok("eval"), "passed spend.calls"), json!([4, 0]));
}

#[test]
fn data_sets_score_as_an_unweighted_mean_and_groups_can_be_picked() {
    let rig = Rig::new(0, 0, model);
    rig.put("small.csv", "input,target,team\neasy a 1,yes,x\n");
    rig.put("large.csv", "input,target,team\nred a 1,yes,x\nred a 2,yes,y\nred a 3,yes,y\n");
    let sets = "group = 'team'\n[[tasks.sets]]\nname = 's'\nsearch = 'small.csv'\n[[tasks.sets]]\nname = 'l'\nsearch = 'large.csv'";
    rig.replace("lorimer.toml", "search = 'search.jsonl'\ntest = 'test.jsonl'", sets);
    assert_eq!(pick(&rig.ok("eval"), "score by_set"), json!([0.5, {"l": 0.0, "s": 1.0}]));
    assert_eq!(pick(&rig.ok("eval --group y"), "score tasks"), json!([0.0, 2]));
    assert_eq!(pick(&rig.ok("eval --limit 2"), "score tasks"), json!([0.5, 2]));
    rig.run("eval --group z").exits(2).tells("Did you mean --group");
}

#[test]
fn label_tasks_report_recall_confusions_and_the_no_model_score() {
    let rig = Rig::new(0, 2, |_| Act::text("common"));
    let row =
        |n| if n < 27 { format!("my card is late {n},common\n") } else { format!("stolen money {n},rare\n") };
    rig.put("search.csv", format!("input,target\n{}", (0..30).map(row).collect::<String>()));
    rig.replace("lorimer.toml", "search.jsonl", "search.csv");
    let report = rig.ok("eval");
    assert_eq!(report["labels"]["recall"][0], json!({"label": "rare", "recall": 0.0, "rollouts": 3}));
    assert_eq!(report["labels"]["confusions"], json!([{"target": "rare", "output": "common", "count": 3}]));
    assert_eq!(pick(&report, "score no_model_score"), json!([0.9, 1.0]));
}

#[test]
fn a_key_reaches_no_file_even_when_the_server_repeats_it() {
    let rig = Rig::new(4, 4, |seen| match number(seen) {
        0 => Act::status(500, format!("bad key {KEY}")),
        _ => Act::text(seen.headers["authorization"].clone()),
    });
    rig.put("harness/.env", format!("KEY={KEY}"));
    let ran = rig.run("eval").exits(0).tells(".env is left out");
    assert!(!(all_text(&rig.path(".lorimer")) + &ran.stdout + &ran.stderr).contains(KEY));
}

#[test]
#[ignore = "slow"]
fn a_python_grader_can_import_its_neighbours_and_fail_by_assert() {
    let rig = Rig::new(4, 4, model);
    rig.put("grade.py", "import json, sys\nfrom rules import same\nd = json.load(sys.stdin)\nassert same(d['output'], d['target'])");
    rig.put("rules/__init__.py", "from more import same").put("more.py", "def same(a, b): return a == b");
    rig.set("[grader]\nkind = 'command'\ncommand = ['python3', 'grade.py']");
    assert_eq!(pick(&rig.ok("eval"), "passed failed errored"), json!([1, 3, 0]));
    rig.put("more.py", "def same(a, b): return a != b");
    assert_eq!(pick(&rig.ok("eval"), "passed spend.calls"), json!([3, 0]));
    rig.put("more.py", "import not_installed").run("check --offline").exits(2).tells("`read` under [grader]");
}

#[test]
fn the_project_can_be_its_own_harness_and_hold_saved_reports() {
    let rig = Rig::new(4, 4, model);
    rig.put("system.md", "Answer.")
        .put("lorimer.toml", format!("harness = '.'\n{}", rig.get("lorimer.toml")));
    for name in ["first.json", "second.json"] {
        let file = std::fs::File::create(rig.path(name)).unwrap();
        assert!(rig.command(["eval", "--json"]).stdout(file).output().unwrap().status.success());
    }
    assert_eq!(rig.get("first.json"), rig.get("second.json"));
    let folder = rig.ok("show")["path"].as_str().unwrap().to_owned();
    assert!(!all_text(folder.as_ref()).contains(CANARY));
}

#[test]
fn the_users_own_harness_that_never_started_is_tried_again() {
    let broken = Arc::new(AtomicBool::new(true));
    let is_broken = broken.clone();
    let rig = Rig::new(4, 4, move |seen| {
        if is_broken.load(SeqCst) && !seen.is_plain() {
            Act::status(400, "unsupported parameter")
        } else {
            model(seen)
        }
    });
    assert_eq!(rig.run("eval").exits(0).tells("unsupported parameter").json()["failed"], 4);
    broken.store(false, SeqCst);
    assert_eq!(pick(&rig.ok("eval"), "passed spend.rollouts"), json!([1, 4]));
}

#[test]
fn a_module_that_agent_and_grader_share_stays_in_the_harness_and_a_group_column_needs_no_setting() {
    let rig = Rig::new(0, 2, model);
    rig.put(
        "search.jsonl",
        "{\"input\": \"a\", \"target\": \"yes\", \"group\": \"x\"}\n{\"input\": \"b\", \"target\": \"yes\"}",
    );
    rig.put(
        "lorimer.toml",
        format!(
            "harness = '.'\n{}[grader]\nkind = 'command'\ncommand = ['python3', 'grade.py']",
            rig.get("lorimer.toml")
        ),
    );
    rig.put("harness.toml", "runner = 'command'\ncommand = ['python3', 'agent.py']")
        .put("agent.py", "import words\nprint(words.YES)");
    rig.put("grade.py", "import sys, words, answers\nassert words.YES in sys.stdin.read()")
        .put("words.py", "YES = 'aye'")
        .put("answers.py", "");
    let report = rig.ok("eval --group x");
    assert_eq!(pick(&report, "score tasks"), json!([1.0, 1]));
    assert!(!std::path::Path::new(report["path"].as_str().unwrap()).join("answers.py").exists());
}

#[test]
fn a_comparison_judges_cost_and_steps_and_says_what_an_answer_would_take() {
    let rig = Rig::new(4, 24, |seen| model(seen).usage(1000 * seen.system.len() as u64, 0));
    rig.put("other/system.md", "Answer, and take the greatest care.\n").put("test.jsonl", rows(CANARY, 12));
    rig.put("harness/system.md", "know red\n");
    let line = "eval --split test --against other";
    let comparison = rig.ok(line)["comparison"].clone();
    let fields = "verdict costs.usd.verdict costs.steps.verdict needed.difference needed.trials";
    assert_eq!(pick(&comparison, fields), json!(["inconclusive", "better", "unchanged", 0.25, 1]));
    let tasks = comparison["needed"]["tasks"].as_u64().unwrap();
    let sentence = format!("a new test with about {tasks} tasks: {} rollouts, or about $", 2 * tasks);
    rig.say(line).prints("The test rules out a gain above").prints(&sentence).prints("0.03500");
    rig.put("test.jsonl", rows(CANARY, tasks as usize));
    assert_eq!(rig.ok(line)["comparison"]["verdict"], "better");
}
