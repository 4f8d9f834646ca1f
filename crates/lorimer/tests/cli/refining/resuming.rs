//! Kills, caps, outages and altered files.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use lorimer_testkit::Act;
use serde_json::json;

use super::*;
use crate::rig::{pick, signal, wait_for};

#[test]
#[ignore = "slow"]
fn a_kill_at_any_role_repeats_no_finished_call() {
    // With one job at a time, the editor's model gets 2 calls from each of 6 stages, the selector and the reflector.
    let (calls, stalls) = (AtomicUsize::new(0), [2, 5, 13, 17, 20]);
    let (rig, editor) = one_task(move |seen| match stalls.contains(&(calls.fetch_add(1, SeqCst) + 1)) {
        true => Act::Stall,
        false => roles(seen),
    });
    const COMMAND: &str = "refine --published --k 2 --jobs 1";
    for stall in stalls {
        let mut child = rig.start(COMMAND);
        wait_for(&editor, stall);
        signal(&child, "-KILL");
        child.wait().unwrap();
    }
    rig.say("show").exits(0).prints("Not finished").prints("agg2");
    let report = rig.ok(COMMAND);
    assert_eq!((rig.server.received(), editor.answered()), (8, 16));
    assert_eq!(
        pick(&report, "run spend.rollouts spend.lost_calls cost.total.calls"),
        json!(["refine-1", 8, 5, 24])
    );
    assert_eq!(report["tasks"][0]["output"], "mark-agg1");
    assert_eq!(rig.ok(COMMAND)["tasks"], report["tasks"]);
    assert_eq!((rig.server.received(), editor.answered()), (8, 16));
}

#[test]
#[ignore = "slow"]
fn altering_an_adopted_file_invalidates_that_task_alone() {
    let rig = tasks(&[("name a colour", "art"), ("cite a case", "law")], executor);
    let editor = edited_by(&rig, roles);
    let before = rig.ok("refine --published");
    let (folder, edits) = (before["tasks"][0]["folder"].as_str().unwrap(), editor.received());
    rig.put(&format!("{folder}/harness/system.md"), "mark-by-hand\n");
    let after = rig.run("refine --published").exits(0).tells("its adopted harness was altered").json();
    assert_eq!(pick(&after["tasks"][0], "output score"), json!(["mark-by-hand", 0.0]));
    assert_eq!(read(&after["tasks"][0]["deliverable"], "ANSWER.md"), "mark-by-hand\n");
    assert_eq!(after["tasks"][1], before["tasks"][1]);
    // One execution, and the reflector's two calls.
    assert_eq!((rig.server.received(), editor.received()), (9, edits + 2));
    let entry = rig.ok("library --run refine-1 --domain art")["entries"].clone();
    assert_eq!(each(&entry, "harness"), json!([after["tasks"][0]["harness"]]));
}

#[test]
#[ignore = "slow"]
fn the_cap_holds_across_starts_and_a_raised_one_goes_on() {
    let rig = tasks(&[("one", "art"), ("two", "law")], executor);
    rig.editor("echo mark-agg1 >> candidates/1/system.md").set("[budget]\nrollouts = 3");
    rig.run("refine").exits(2).tells("this budget refines no task");
    rig.replace("lorimer.toml", "rollouts = 3", "rollouts = 6");
    let report = rig.run("refine").exits(3).json();
    assert_eq!(
        pick(&report, "statuses spend.rollouts verdict"),
        json!([{"complete": 1, "unfinished": 1}, 6, null])
    );
    rig.replace("lorimer.toml", "rollouts = 6", "rollouts = 8");
    assert_eq!(
        pick(&rig.ok("refine"), "run statuses spend.rollouts"),
        json!(["refine-1", {"complete": 2}, 8])
    );
    assert_eq!(rig.server.received(), 8);
}

#[test]
#[ignore = "slow"]
fn an_outage_leaves_its_task_unfinished_and_unscored() {
    let down = Arc::new(AtomicBool::new(true));
    let is_down = down.clone();
    let rig = tasks(&[("one", "art"), ("two", "art")], move |seen| {
        match seen.last_user() == "one" && is_down.load(SeqCst) {
            true => Act::status(503, "busy"),
            false => executor(seen),
        }
    });
    rig.editor("echo mark-agg1 >> candidates/1/system.md");
    let report = rig.run("refine").exits(3).tells("outage").json();
    assert_eq!(pick(&report, "statuses score"), json!([{"complete": 1, "unfinished": 1}, 1.0]));
    down.store(false, SeqCst);
    assert_eq!(pick(&rig.ok("refine"), "statuses spend.rollouts"), json!([{"complete": 2}, 8]));
}

#[test]
#[ignore = "slow"]
fn other_examples_mean_new_executions_only_for_a_harness_that_uses_them() {
    for (spec, rollouts) in [("", 0), ("[[processors]]\nuse = 'nearest_examples'", 4)] {
        let rig = tasks(&[("one", "art")], executor);
        rig.put("examples.jsonl", rows(&[("two", "art")])).put("harness/harness.toml", spec);
        rig.replace("lorimer.toml", "[tasks]", "[tasks]\nexamples = 'examples.jsonl'").editor("true");
        rig.ok("refine");
        rig.put("examples.jsonl", rows(&[("three", "art")]));
        assert_eq!(pick(&rig.ok("refine"), "run spend.rollouts"), json!(["refine-2", rollouts]));
    }
}
