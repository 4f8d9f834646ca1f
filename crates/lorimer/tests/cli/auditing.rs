//! `audit`, and the commands that take up its diff. `lorimer-audit` has the tests of each kind of finding.

use lorimer_testkit::{Act, Seen};
use serde_json::json;

use crate::importing::session;
use crate::rig::*;

const STALE: &str = "# Shop\n\nThe parser is in `src/parser.rs`.\n";

pub fn git_init(rig: &Rig) {
    assert!(
        std::process::Command::new("git")
            .args(["init", "--quiet"])
            .arg(rig.path(""))
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn a_repository_with_no_settings_is_audited_and_the_diff_applied_and_undone() {
    let rig = Rig::empty(model);
    git_init(rig.put("AGENTS.md", STALE).put("src/core/parser.rs", ""));
    let report = rig.ok("audit");
    let evidence = json!([{"file": "AGENTS.md", "line": 3, "quote": "The parser is in `src/parser.rs`."}]);
    assert_eq!(pick(&report["findings"][0], "number kind evidence"), json!([1, "missing_path", evidence]));
    assert_eq!(pick(&report, "run diff_status spend.calls"), json!(["audit-1", "untested", 0]));
    rig.say("audit -C src")
        .exits(0)
        .prints("AGENTS.md:3")
        .prints("Proposed diff (untested)")
        .prints("apply audit-1");
    rig.say("show").exits(0).prints("`src/parser.rs` does not exist");
    rig.say("export markdown").exits(0).prints("untested");
    let shown = rig.ok("show");
    assert!(
        shown["state"] == "finished" && shown["next"].as_str().unwrap().contains("apply audit-1"),
        "{shown}"
    );
    assert_eq!((rig.get("AGENTS.md"), rig.path("lorimer.toml").exists()), (STALE.to_owned(), false));

    rig.run("apply").exits(0).tells("untested");
    assert_eq!(rig.get("AGENTS.md"), STALE.replace("src/", "src/core/"));
    assert_eq!(rig.ok("audit")["findings"], json!([]));
    rig.ok("apply --undo");
    assert_eq!(rig.get("AGENTS.md"), STALE);
}

#[test]
fn what_cannot_be_done_is_refused_before_anything_is_stored() {
    let rig = Rig::empty(model);
    rig.put("AGENTS.md", STALE);
    rig.run("audit --measure").exits(2).tells("lorimer init");
    rig.run("audit --transcripts nowhere").exits(2).tells("nowhere");
    rig.run("audit --model openai/no-such-model").exits(2).tells("--price");
    rig.run("audit --price 1,1").exits(2).tells("--model");
    assert!(!rig.path(".lorimer").exists());
}

#[test]
fn a_project_lends_its_model_and_its_imports_and_needs_no_key() {
    let rig =
        Rig::new(4, 4, |_| Act::text(json!({"conflicts": [], "corrections": [], "rules": []}).to_string()));
    rig.put("logs/a.jsonl", session("a", json!({}), &["Add a cart.", "Done."])).ok("import logs");
    assert_eq!(pick(&rig.ok("audit --no-model"), "sessions.read spend.calls"), json!([1, 0]));
    assert_eq!(pick(&rig.ok("audit"), "model_reading.sessions spend.calls"), json!([1, 2]));
    rig.set("headers = { x-key = '${A_KEY_THAT_IS_NOT_SET}' }");
    assert_eq!(rig.run("audit").exits(0).tells("model is not used").json()["spend"]["calls"], 0);
}

#[test]
fn measuring_compares_the_agent_with_and_without_its_files() {
    let rig = Rig::new(24, 4, |seen| model(seen).usage(10 + seen.system.len() as u64, 1));
    rig.put("harness/system.md", "know red. know green.\n");
    let report = rig.ok("audit --measure --no-model");
    let fields =
        "comparison.verdict comparison.gain comparison.costs.usd.verdict comparison.costs.steps.verdict";
    assert_eq!(pick(&report["measured"], fields), json!(["better", 0.5, "worse", "unchanged"]));
    assert_eq!(report["spend"]["rollouts"], 48);
    rig.say("audit --measure --no-model").exits(0).prints("Verdict: better. +50.0 points on 24 search tasks");
    assert_eq!(rig.server.received(), 48);
    assert!(rig.server.seen().iter().all(|seen| !seen.last_user().contains(CANARY)));
}

#[test]
#[ignore = "slow"]
fn optimize_tests_an_audits_edits_as_candidates() {
    // The agent is confused by a rule that it is told twice.
    let script = |seen: &Seen| {
        Act::text(if seen.system.matches("Never guess").count() == 1 && knows(seen) { "yes" } else { "no" })
    };
    let rig = Rig::new(16, 16, script);
    let twice = "Never guess an answer.\n\nBe brief.\n\nNever guess an answer.\n";
    rig.put("harness/system.md", twice).editor(TEACH_ALL);
    assert_eq!(rig.ok("audit --no-model")["findings"][0]["kind"], "repeated_rule");
    let report = rig
        .run("optimize --iterations 1 --candidates 1")
        .exits(0)
        .tells("1 untested edit from audit-1")
        .json();
    assert_eq!(pick(&report, "verdict gain baseline.score"), json!(["better", 1.0, 0.0]));
    let lineage = rig.lineage();
    assert_eq!(
        (&lineage[1]["name"], &lineage[2]["iteration"]),
        (&json!("audit-repeated-rule"), &json!(2)),
        "{lineage:#?}"
    );
    assert_eq!(rig.get("harness/system.md"), twice);
    assert_eq!(rig.ok("apply")["run"], report["run"]);
}
