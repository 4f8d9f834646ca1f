//! `optimize`, and the commands around it.

mod comparing;
mod fitting;
mod pruning;

use lorimer_testkit::{Act, Protocol, Seen, Server};
use serde_json::{Value, json};

use crate::rig::*;

const BRIEFLY: &str = "optimize --iterations 1 --candidates 1";
/// Two rules that help, among two that do nothing.
const PADDED: &str = "printf 'know red\\nBe kind.\\nknow green\\nBe calm.\\n' >> candidates/1/system.md";

fn states(report: &Value) -> Vec<String> {
    let state = |it: &Value| format!("{} {}", it["name"].as_str().unwrap(), it["state"].as_str().unwrap());
    report["plan"].as_array().unwrap().iter().map(state).collect()
}

fn note<'a>(report: &'a Value, stage: &str) -> &'a str {
    report["plan"].as_array().unwrap().iter().find(|it| it["name"] == stage).unwrap()["note"]
        .as_str()
        .unwrap()
}

fn best_prompt(report: &Value) -> String {
    std::fs::read_to_string(format!("{}/system.md", report["best"]["path"].as_str().unwrap())).unwrap()
}

/// As `model`, and a call costs by the length of its prompt.
fn by_length(seen: &Seen) -> Act {
    model(seen).usage(seen.system.len() as u64, 1)
}

#[test]
#[ignore = "slow"]
fn it_explores_consolidates_prunes_and_tests_once() {
    let rig = Rig::new(24, 24, model);
    rig.editor(&format!(
        "case $LORIMER_ITERATION in 1) {PADDED};; 2) echo 'know blue' >> candidates/1/system.md;; esac"
    ));
    let report = rig.run(BRIEFLY).exits(0).tells("Plan\n").json();
    let wanted =
        "baseline done,explore done,consolidate done,variants skipped,prune done,patches skipped,test done";
    assert_eq!(states(&report).join(","), wanted);
    assert_eq!(pick(&report, "verdict gain test_tasks test_uses"), json!(["better", 0.75, 24, 1]));
    assert_eq!(best_prompt(&report), "Answer.\nknow red\nknow green\nknow blue\n");
    let changes: Vec<Value> =
        report["changes"].as_array().unwrap().iter().map(|it| pick(it, "added kept worth tokens")).collect();
    assert_eq!(changes[..2], [json!(["know red", true, 0.25, 2.0]), json!(["Be kind.", false, 0.0, 2.0])]);
    let used: u64 =
        report["plan"].as_array().unwrap().iter().map(|it| it["rollouts"].as_u64().unwrap()).sum();
    assert_eq!(report["spend"]["rollouts"], used);
    let held_out = |seen: &Seen| seen.last_user().contains(CANARY);
    assert!(rig.server.seen().iter().skip_while(|seen| !held_out(seen)).all(held_out), "the test came last");

    let calls = rig.server.received();
    assert_eq!(pick(&rig.ok(BRIEFLY), "run plan changes best"), pick(&report, "run plan changes best"));
    assert_eq!(rig.server.received(), calls);
    rig.say("show")
        .exits(0)
        .prints("system.md: know red")
        .prints("+25.0")
        .prints("there is no [models.patcher]");
    rig.ok("apply");
    assert_eq!(rig.get("harness/system.md"), best_prompt(&report));
}

#[test]
fn a_dry_run_needs_no_key_and_leaves_nothing_and_a_small_budget_skips_stages() {
    let rig = Rig::new(40, 24, model);
    rig.editor(PADDED).set("[budget]\nrollouts = 330");
    let ran: Ran = rig
        .command(["optimize", "--dry-run", "--json"])
        .env_remove("OPENAI_API_KEY")
        .output()
        .unwrap()
        .into();
    let plan = ran.exits(0).json();
    assert!(plan["rollouts"] == 330 && plan["usd"].as_f64() > Some(0.0), "{plan}");
    assert!(note(&plan, "consolidate").contains("it needs about 180 rollouts"), "{plan}");
    rig.say("optimize --dry-run").exits(0).prints("One cap of 330 rollouts");
    assert_eq!((rig.server.received(), rig.path(".lorimer").exists()), (0, false));

    let report =
        rig.run(BRIEFLY).exits(0).tells("About 192 rollouts").tells("cost: about 192 rollouts").json();
    assert!(report["spend"]["rollouts"].as_u64() <= Some(330) && rig.server.received() <= 330);
    assert_eq!((&report["verdict"], &states(&report)[2][..]), (&json!("better"), "consolidate skipped"));
}

#[test]
fn what_exploring_leaves_pays_for_a_stage_that_the_plan_ruled_out() {
    let rig = Rig::new(24, 8, model);
    rig.editor("[ $LORIMER_ITERATION = 1 ] && echo 'know red' >> candidates/1/system.md; true");
    rig.set("[budget]\nrollouts = 500");
    assert_eq!(states(&rig.ok("optimize --dry-run"))[2], "consolidate skipped");
    assert_eq!(states(&rig.ok("optimize"))[2], "consolidate done");
}

#[test]
fn an_editor_that_only_talks_and_a_baseline_that_only_crashes_are_named() {
    let rig = Rig::new(4, 4, model);
    rig.put("harness/harness.toml", "runner = 'command'\ncommand = ['sh', '-c', 'exit 1']");
    rig.run(BRIEFLY)
        .exits(0)
        .tells("no rollout of the baseline ended well")
        .tells("the editor called no tool");
}

#[test]
fn a_dry_run_refuses_an_editor_that_cannot_change_the_harness() {
    let rig = Rig::new(8, 8, model);
    rig.set("[editor]\nkind = 'catalog'");
    rig.put("harness/harness.toml", "runner = 'command'\ncommand = ['echo', 'yes']");
    rig.run("optimize --dry-run").exits(2).tells("runs a command of its own");
}

#[test]
fn with_nothing_to_grade_by_it_points_to_refine() {
    let rig = Rig::new(4, 4, model);
    rig.put("search.jsonl", "{\"input\": \"a\"}\n").run("optimize").exits(2).tells("lorimer refine");
    rig.replace("lorimer.toml", "[tasks]\nsearch = 'search.jsonl'\ntest = 'test.jsonl'\n", "");
    rig.run("optimize").exits(2).tells("lorimer refine");
}

#[test]
#[ignore = "slow"]
fn a_kill_at_any_stage_is_resumed_to_the_same_result() {
    let rig = Rig::new(24, 24, model);
    rig.editor(&format!("[ $LORIMER_ITERATION = 1 ] && {PADDED}; true"));
    for calls in [10, 40, 75, 110, 150, 190] {
        let mut child = rig.start(&format!("{BRIEFLY} --jobs 1"));
        wait_for(&rig.server, calls);
        child.kill().unwrap();
        child.wait().unwrap();
    }
    let report = rig.ok(BRIEFLY);
    assert_eq!(
        (best_prompt(&report), &report["run"]),
        ("Answer.\nknow red\nknow green\n".into(), &json!("optimize-1"))
    );
    assert!(rig.server.received() as u64 <= report["spend"]["calls"].as_u64().unwrap() + 6);
}

/// Only the last rule counts, so red and green tasks cannot both be had.
fn disagreeing() -> Rig {
    let rig = Rig::new(32, 32, |seen| {
        model(&Seen { system: seen.system.lines().last().unwrap().into(), ..seen.clone() })
    });
    rig.editor("[ $LORIMER_ITERATION = 1 ] || exit 0\necho 'know red' >> candidates/1/system.md; echo 'know green' >> candidates/2/system.md");
    rig
}

#[test]
fn tasks_that_disagree_get_variants() {
    let rig = disagreeing();
    let report = rig.ok("optimize --iterations 1 --candidates 2");
    assert_eq!(pick(&report, "verdict best.score"), json!(["better", 0.75]), "{report}");
    assert!(
        note(&report, "variants").contains("another harness takes")
            && report["diff"].as_str().unwrap().contains("variants.toml")
    );
}

#[test]
#[ignore = "slow"]
fn where_variants_cannot_be_used_a_patcher_is_tried_and_its_playbook_is_left_for_adapt() {
    let rig = disagreeing();
    rig.put("lorimer.toml", format!("include = ['system.md']\n{}", rig.get("lorimer.toml")));
    let patcher = Server::start(|seen| {
        let wanted = ["red", "green"]
            .iter()
            .any(|it| seen.last_user().contains(it) && seen.system.contains(&format!("such as: {it}")));
        Act::text(if wanted { "APPLY s1" } else { "NO_PATCH_NEEDED" })
    });
    rig.set(&patcher.model_toml("patcher", Protocol::Chat));
    let report = rig.ok("optimize --iterations 1 --candidates 2");
    assert_eq!(report["best"]["score"], 0.5);
    assert!(note(&report, "patches").starts_with("+25.0 points on 32 search tasks"), "{report}");
    let command = note(&report, "patches")
        .split('`')
        .nth(1)
        .unwrap()
        .replace("lorimer adapt", "adapt")
        .replace('"', "");
    assert_eq!(pick(&rig.ok(&command), "score comparison.verdict"), json!([0.75, "better"]));
}

#[test]
#[ignore = "slow"]
fn a_dearer_winner_is_set_beside_retrying_the_baseline() {
    // It gets each task wrong on its first try alone, unless it knows the kind.
    let met = std::sync::Mutex::new(std::collections::HashSet::new());
    let rig = Rig::new(24, 24, move |seen| {
        match knows(seen)
            || seen.system == "Answer."
                && !met.lock().unwrap().insert(seen.last_user().to_owned())
                && seen.last_user().contains(CANARY)
        {
            true => Act::text("yes").usage(seen.system.len() as u64 + 9, 0),
            false => Act::text("no").usage(seen.system.len() as u64 + 9, 0),
        }
    });
    rig.editor(&format!("[ $LORIMER_ITERATION = 1 ] && {TEACH_ALL}; true"));
    let report = rig.ok(BRIEFLY);
    assert_eq!(report["verdict"], "better");
    assert_eq!(
        pick(&report["alternative"], "tries vote best_of comparison.gain"),
        json!([3, 1.0, 1.0, 0.0]),
        "{report}"
    );
    rig.say("show").exits(0).prints("Given 3 tries");

    let steady = Rig::new(24, 24, by_length);
    steady.editor(&format!("[ $LORIMER_ITERATION = 1 ] && {TEACH_ALL}; true"));
    assert!(steady.ok(BRIEFLY)["alternative"]["note"].as_str().unwrap().contains("same answer on every try"));
}

#[test]
#[ignore = "slow"]
fn the_cheapest_and_the_fastest_harness_that_scores_no_worse_can_be_the_goal() {
    let rig = Rig::new(16, 100, |seen| {
        by_length(seen).after(std::time::Duration::from_millis(if seen.system.contains("hurry") {
            0
        } else {
            300
        }))
    });
    rig.put("harness/system.md", "Answer with the greatest care, as you always do.\nknow red\n");
    let edits = "cp brief.md reports/; echo hurry > candidates/1/system.md; printf 'know red\\nBe sure to hurry, please.\\n' > candidates/2/system.md";
    rig.editor(edits);
    let cheapest = rig.ok("optimize --iterations 1 --candidates 2 --goal cheapest --jobs 100");
    assert_eq!(
        (best_prompt(&cheapest), pick(&cheapest, "gain saving.unit saving.met")),
        ("know red\n".into(), json!([0.0, "usd", true]))
    );
    assert!(all_text(&rig.editor_folder()).contains("cheaper to run"));
    let fastest = rig.ok("optimize --iterations 1 --candidates 2 --goal fastest --jobs 100 --test-limit 8");
    assert_eq!(best_prompt(&fastest), "know red\nBe sure to hurry, please.\n");
    assert_eq!(
        pick(&fastest, "saving.unit saving.met"),
        json!(["seconds", false]),
        "8 tasks rule out no loss"
    );
}

#[test]
fn what_is_kept_for_later_stages_does_not_cost_the_first_winner() {
    let rig = Rig::new(30, 12, model);
    rig.editor(TEACH_ALL).set("[budget]\nrollouts = 100");
    assert_eq!(pick(&rig.ok(BRIEFLY), "verdict best.score"), json!(["better", 1.0]));
}

#[test]
fn the_plan_is_priced_by_the_rollouts_that_the_archive_has_measured() {
    let rig = Rig::new(8, 8, |seen| model(seen).usage(500_000, 0));
    let each = |plan: Value| plan["usd"].as_f64().unwrap() / plan["rollouts"].as_f64().unwrap();
    assert!(each(rig.editor(PADDED).ok("optimize --dry-run")) < 0.001);
    rig.ok("eval");
    assert_eq!(each(rig.ok("optimize --dry-run")), 0.5);
    rig.set("[budget]\nusd = 50").say("optimize --dry-run").prints("About 100 rollouts, or about $50.00");
}

#[test]
fn a_person_who_edits_again_gets_another_iteration() {
    let rig = Rig::new(12, 12, model);
    rig.set("[editor]\nkind = 'manual'").run("optimize").exits(3);
    for (prompt, score) in [("know red\n", 0.5), ("know red, know blue\n", 0.75)] {
        std::fs::write(rig.editor_folder().join("candidates/1/system.md"), prompt).unwrap();
        assert_eq!(rig.ok("optimize")["best"]["score"], score);
    }
}
