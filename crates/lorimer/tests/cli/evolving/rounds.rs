use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use super::*;

#[test]
#[ignore = "slow"]
fn evolve_hands_back_a_verdict_a_curve_and_a_run_that_other_commands_read() {
    let rig = Rig::new(12, 12, model);
    rig.editor(&by_round(&["know red.", "know green. know blue."]));
    let report = rig.ok("evolve");
    let fields =
        "verdict gain test_tasks candidates baseline.score best.score peak final iterations stand_ins";
    let expected = json!(["better", 0.75, 12, 2, 0.25, 1.0, 1.0, 1.0, 5, ["digester", "planner", "critic"]]);
    assert_eq!(pick(&report, fields), expected);
    assert_eq!(
        pick(&report["curve"][1], "score pass_at_k all_pass shipped"),
        json!([0.5, 0.5, 0.5, ["C-R1-01"]])
    );
    assert_eq!(report["spend"]["calls"], rig.server.answered());
    assert!(!all_text(&rig.path(".lorimer/runs")).contains(CANARY));
    let edit = &round(&rig, 1)["edits"][0];
    assert_eq!(
        pick(edit, "derived bucket attribution_signature.marker"),
        json!([true, ["prompt"], "know red."])
    );
    assert_eq!(edit["attribution"]["hit_rate"], 1.0 / 3.0);

    let calls = rig.server.received();
    assert_eq!((rig.ok("evolve"), rig.server.received()), (report, calls));
    rig.say("evolve")
        .exits(0)
        .prints("pass@2")
        .prints("Code stood in")
        .prints("the edit changes no processor");
    rig.say("runs").prints("better, +75.0 points");
    rig.say("show").prints("C-R2-01 shipped");
    rig.say("show evolve-1 --round 1").exits(0).prints("does not apply").prints("9 direct");
    rig.say("show evolve-1 2").exits(0).prints("seesaw");
    rig.say("show evolve-1 --round 9").exits(2).tells("no round 9");
    rig.say("diff").prints("+know green. know blue.");
    assert_eq!(rig.ok("frontier --test")["tests"][0]["candidate"], 2);
    assert_eq!(rig.ok("eval --from evolve-1")["score"], 1.0);
    rig.ok("apply");
    assert_eq!(rig.get("harness/system.md"), "Answer.\nknow red.\nknow green. know blue.\n");
}

#[test]
fn check_4_clean_passes_call_no_role_and_three_idle_rounds_end_the_run() {
    let rig = Rig::new(8, 8, |_| Act::text("yes"));
    let editor = with_meta(&rig, meta);
    let report = rig.ok("evolve");
    assert_eq!(pick(&report, "verdict iterations spend.rollouts"), json!(["unchanged", 3, 16]));
    assert_says(&report["stopped"], "3 rounds running shipped nothing");
    assert_eq!(editor.received(), 0);
    assert_eq!(pick(&rig.ok("evolve --patience 4"), "run iterations"), json!(["evolve-1", 4]));
}

const TRIM: &str = "def after_model(event, context):
    if event.content.startswith('Well, '):
        return event.replace(event.content[6:])
";

#[test]
#[ignore = "slow"]
fn check_5_a_failing_trace_leads_to_processor_code_that_ships_and_fires() {
    let rig = Rig::new(6, 8, |seen| Act::text(if knows(seen) { "yes" } else { "Well, yes" }));
    let editor = with_meta(&rig, |seen| {
        if role(seen) != "Evolver" {
            return meta(seen);
        }
        let task = first_task(seen).0;
        let Some(trace) = seen.tool_results().first().copied() else {
            return Act::tool("read", json!({"path": format!("archive/candidates/0000/traces/{task}-0.md")}));
        };
        assert!(trace.contains("Well, yes"), "{trace}");
        let mut manifest = manifest(seen);
        manifest["bucket"] = json!(["processor"]);
        manifest["evidence"] = json!([{"anchor": format!("{task}-0#1"), "snippet": "Well, yes"}]);
        manifest["file_changes"] = json!([{"path": "harness.toml", "action": "create"}, {"path": "processors/trim.py", "action": "create"}]);
        manifest["capability_evidence"] =
            json!([{"type": "other", "claim": "It trims.", "evidence": "It ran."}]);
        manifest["attribution_signature"] = json!({"type": "processor_invocation", "tool_name": "trim"});
        let spec = "[[processors]]\nscript = 'processors/trim.py'";
        write(
            seen,
            &[("1/processors/trim.py", TRIM), ("1/harness.toml", spec), ("1.json", &manifest.to_string())],
        )
    });
    let report = rig.ok("evolve --iterations 1 --trials 1");
    assert_eq!(
        pick(&report, "verdict best.score stand_ins gates_not_applied"),
        json!(["better", 1.0, [], []])
    );
    let edit = &round(&rig, 1)["edits"][0];
    assert_eq!(pick(edit, "fate derived attribution.hit_rate"), json!(["shipped", false, 1.0]));
    assert_eq!(edit["attribution"]["tasks"][0]["link"], "direct");
    assert_eq!(edit["gates"].as_array().unwrap().iter().filter(|it| it["result"] == "passed").count(), 6);
    let calls = "spend_by_stage.digester.calls spend_by_stage.planner.calls spend_by_stage.evolver.calls spend_by_stage.critic.calls";
    assert_eq!((pick(&report, calls), editor.answered()), (json!([4, 1, 3, 1]), 9));
    assert!(editor.seen().iter().all(|seen| !seen.body.to_string().contains(CANARY)));
}

#[test]
fn check_5_a_tool_that_is_never_called_is_an_orphan() {
    let rig = Rig::new(8, 8, model);
    rig.editor(&format!("{TEACH_ALL}\necho 'tools = [\"calculator\"]' > candidates/1/harness.toml"));
    rig.run(ONE_ROUND).exits(0).tells("it never fired on 6");
    let edit = &round(&rig, 1)["edits"][0];
    assert_eq!(pick(edit, "bucket attribution_signature.type"), json!([["prompt", "tools"], "tool_call"]));
    assert!(edit["attribution"]["tasks"].as_array().unwrap().iter().all(|it| it["link"] == "orphan"));
}

#[test]
#[ignore = "slow"]
fn check_8_a_harmful_ship_rolls_back_to_the_exact_earlier_hash() {
    // The second edit behaves for just as long as the gates watch it.
    let calls = AtomicUsize::new(0);
    let rig = Rig::new(12, 12, move |seen| {
        match seen.system.contains("know red") && calls.fetch_add(1, SeqCst) >= 24 {
            true => Act::text("no"),
            false => model(seen),
        }
    });
    rig.editor(&by_round(&["know green.", "know red.", "know red."]));
    let report = rig.run("evolve --iterations 3").exits(0).tells("candidate 1 is back in service").json();
    assert_eq!(report["best"]["harness"], rig.lineage()[1]["harness"]);
    assert_eq!(pick(&report, "best.score final"), json!([0.5, 0.5]));
    assert_eq!(rig.statuses(), ["shipped", "rolled_back", "rejected"]);
    assert_eq!(last_gate(&round(&rig, 3)["edits"][0]), json!(["novelty", "failed"]));
}

#[test]
fn a_task_that_decays_past_the_seesaw_is_found_and_leads_the_next_brief() {
    let calls = AtomicUsize::new(0);
    let rig = Rig::new(12, 12, move |seen| {
        let decays = seen.system.contains("know red") && seen.last_user() == "easy question 0";
        if decays && calls.fetch_add(1, SeqCst) >= 2 { Act::text("no") } else { model(seen) }
    });
    rig.editor(&by_round(&["know red.", "know green."]));
    let report = rig.ok("evolve --iterations 3");
    assert_eq!(report["alarms"][0]["pathology"], "forgetting");
    let lost = round(&rig, 2)["regressions"].clone();
    let brief = fs::read_to_string(rig.editor_folder().join("reports/brief-3")).unwrap();
    assert_eq!(json!([between(&brief, "this one does not: ", ".")]), lost);
}

#[test]
#[ignore = "slow"]
fn a_risky_edit_waits_for_a_person_who_may_approve_or_decline_it() {
    let rig = Rig::new(12, 12, model);
    let risky = "[ $LORIMER_ITERATION = 1 ] || echo \"limits.steps = $LORIMER_ITERATION\" > candidates/1/harness.toml";
    rig.editor(&format!("{}\n{risky}", by_round(&["know red.", "know green.", "know blue."])));
    let command = "evolve --iterations 3 --approve risky";
    rig.say(command)
        .exits(3)
        .tells("C-R2-01, which is candidate 2, awaits your approval")
        .prints("+limits.steps = 2");
    let held = rig.run(&format!("{command} --decline")).exits(3).tells("C-R3-01, which").json();
    assert_eq!(pick(&held, "verdict best_candidate"), json!([null, 1]));
    assert_eq!(pick(&rig.ok(command), "run best.score"), json!(["evolve-1", 0.75]));
    assert_eq!(round(&rig, 2)["edits"][0]["fate"], "declined");
}

#[test]
#[ignore = "slow"]
fn a_spent_budget_still_tests_what_has_shipped_and_a_raised_one_goes_on() {
    let rig = Rig::new(12, 12, model);
    rig.editor(&by_round(&["know red.", "know green."])).set("[budget]\nrollouts = 130");
    let report = rig.ok("evolve");
    assert_eq!(pick(&report, "best.score spend.rollouts"), json!([0.5, 120]));
    assert_says(&report["stopped"], "budget of rollouts");
    rig.replace("lorimer.toml", "130", "400");
    assert_eq!(pick(&rig.ok("evolve"), "run best.score"), json!(["evolve-1", 0.75]));
}

#[test]
fn a_cheaper_harness_says_when_it_has_paid_for_the_run() {
    let rig =
        Rig::new(8, 8, |seen| model(seen).usage(if seen.system.contains("know") { 100 } else { 1100 }, 0));
    rig.editor(TEACH_ALL);
    // 32 rollouts of the baseline and 48 of the edit, against a saving of 1,000 tokens on each task.
    let tasks = rig.ok(ONE_ROUND)["payback_tasks"].as_u64().unwrap();
    assert!((40..=41).contains(&tasks), "{tasks}");
}

#[test]
#[ignore = "slow"]
fn ship_all_gates_each_disjoint_survivor_on_top_of_the_last() {
    for (flag, score, fates) in
        [("", 0.5, "shipped passed_over passed_over"), (" --ship-all", 0.75, "shipped passed_over shipped")]
    {
        let rig = Rig::new(12, 12, model);
        rig.editor(
            "echo 'know red.' >> candidates/1/system.md
             echo 'know blue.' >> candidates/2/system.md
             printf '[[processors]]\\nuse = \"system_note\"\\ntext = \"know green.\"' > candidates/3/harness.toml",
        );
        assert_eq!(rig.ok(&format!("{ONE_ROUND}{flag}"))["best"]["score"], score);
        let edits = round(&rig, 1)["edits"].clone();
        assert_eq!([0, 1, 2].map(|place| edits[place]["fate"].as_str().unwrap()).join(" "), fates);
    }
}

#[test]
fn the_catalog_and_a_person_can_be_the_evolver() {
    let rig = Rig::new(8, 8, |seen| Act::text(if knows(seen) { "yes" } else { "Let me see.\nyes" }));
    rig.set("[editor]\nkind = 'catalog'");
    assert_eq!(pick(&rig.ok(ONE_ROUND), "best.score final"), json!([1.0, 1.0]));
    let rig = Rig::new(8, 8, model);
    rig.set("[editor]\nkind = 'manual'");
    rig.run("evolve").exits(3).tells("waiting for your edits");
    fs::write(rig.editor_folder().join("candidates/2/system.md"), "know red.").unwrap();
    assert_eq!(pick(&rig.ok("evolve"), "best.score iterations"), json!([0.5, 1]));
    rig.set("view = 'scores'").run("evolve").exits(2).tells("view = \"traces\"");
}
