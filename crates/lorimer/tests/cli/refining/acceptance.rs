//! Counting, blindness, composing, selecting and grading.

use std::collections::BTreeSet;

use lorimer_testkit::Act;
use serde_json::json;

use super::*;
use crate::rig::pick;

#[test]
#[ignore = "slow"]
fn a_task_takes_4k_executions_and_3k_stages_in_either_mode() {
    for (flags, k, selections) in [("--k 3", 3, 1), ("--k 3 --mode sequential", 3, 1), ("--k 1", 1, 0)] {
        let (rig, editor) = one_task(roles);
        let report = rig.ok(&format!("refine --published {flags}"));
        let (task, turns) = (&report["tasks"][0], |label| found_by(&editor, label).len());
        assert_eq!(pick(task, "status executions stages"), json!(["complete", 4 * k, 3 * k]), "{flags}");
        // The base harness ran k times, and none of those shared a reply.
        assert_eq!((report["spend"]["rollouts"].clone(), rig.server.received()), (json!(4 * k), 4 * k));
        assert_eq!((turns("selector"), turns("reflector")), (selections, 1));
        assert_eq!(editor.received(), 2 * (3 * k + selections + 1));
        let labels = each(&summary(task)["executions"], "label");
        assert_eq!(
            labels.as_array().unwrap().iter().map(|it| it.as_str()).collect::<BTreeSet<_>>().len(),
            4 * k
        );
    }
}

#[test]
fn the_bill_has_every_role_and_its_multiple_of_one_plain_execution() {
    let (rig, _editor) = one_task(roles);
    let report =
        rig.run("refine").exits(0).tells("Estimate for 1 task: 4 executions, 3 editing stages").json();
    let parts = report["cost"]["by_part"].as_object().unwrap();
    let names = ["reference", "general", "domain", "probe", "composer", "final", "selector", "reflector"];
    assert_eq!(parts.keys().collect::<Vec<_>>(), names);
    for field in ["calls", "input_tokens", "output_tokens"] {
        assert_eq!(report["cost"]["total"][field], report["spend"][field]);
    }
    // Four executions of 11 tokens, and five roles that each make two calls of 110 at twice the price.
    assert_eq!(report["cost"]["multiple"]["tokens"], 104.0);
    assert!((report["cost"]["multiple"]["usd"].as_f64().unwrap() - 204.0).abs() < 1e-6);
    assert_eq!(
        pick(&report, "model editor_model"),
        json!(["openai/scripted-main", "openai/scripted-editor"])
    );
    rig.say("show").exits(0).prints("A stronger editor may be the true source").prints("104.0x");

    let calls = rig.server.received();
    let estimate = &rig.ok("refine --k 2 --dry-run")["estimate"];
    assert_eq!(
        pick(estimate, "executions stages tokens measured_in"),
        json!([8, 6, 8 * 11 + 8 * 220, "refine-1"])
    );
    assert_eq!((rig.server.received(), each(&rig.ok("runs")["runs"], "run")), (calls, json!(["refine-1"])));
}

#[test]
#[ignore = "slow"]
fn no_role_meets_a_target_a_rubric_or_a_score() {
    let rig = tasks(&[], executor);
    let row = |n| {
        format!(
            "{}\n",
            json!({"input": format!("task {n}"), "target": format!("SECRET-target-{n}"), "rubric": "SECRET-rubric", "kind": "art"})
        )
    };
    rig.put("tasks.jsonl", (0..2).map(row).collect::<String>());
    rig.put("grade.sh", "# SECRET-grader\necho '{\"score\": 0.731, \"feedback\": \"SECRET-feedback\"}'\n");
    let root = rig.path("").display().to_string();
    let editor = edited_by(&rig, move |seen| match (who(seen), seen.tool_results().len()) {
        ("selector" | "reflector", 1) => Act::tool("read", json!({"path": format!("{root}/tasks.jsonl")})),
        ("selector" | "reflector", _) | (_, 0 | 2..) => roles(seen),
        // It looks for the project's files, and has the harness show the examples, which are the other tasks.
        _ => shell(&format!(
            "cat {root}/tasks.jsonl {root}/grade.sh; grep -ras SECRE[T] {root}/.lorimer; \
             printf '[[processors]]\\nuse = \"nearest_examples\"\\n' > candidates/1/harness.toml"
        )),
    });
    rig.set("[grader]\nkind = 'command'\ncommand = ['sh', 'grade.sh']");
    let report = rig.ok("refine --published --k 2");
    assert_eq!(pick(&report, "score base_score graded_tasks"), json!([0.731, 0.731, 2]));
    assert!(report["tasks"][1]["diff"].as_str().unwrap().contains("nearest_examples"));
    assert!(
        found_by(&editor, "inv1")[1].contains("say mark-taught"),
        "the second task has the first one's entry"
    );
    for seen in editor.seen().iter().chain(&rig.server.seen()) {
        let sent = seen.body.to_string();
        assert!(!sent.contains("SECRET-") && !sent.contains("0.731"), "{sent}");
    }
}

#[test]
fn parallel_composers_see_the_whole_pool_and_editors_no_sibling() {
    let (rig, editor) = one_task(roles);
    rig.ok("refine --published --k 2");
    for composer in ["agg1", "agg2"] {
        let found = &found_by(&editor, composer)[0];
        for label in ["inv1", "inv2", "dom1", "dom2"] {
            let shown =
                [format!("+mark-{label}"), format!("[ASSISTANT] mark-{label}"), format!("notes of {label}")];
            assert!(shown.iter().all(|text| found.contains(text)), "{label} in {found}");
        }
        assert_eq!(
            (found.matches("/harness.diff <==").count(), found.matches("/produced.md <==").count()),
            (4, 4)
        );
    }
    let found = &found_by(&editor, "dom2")[0];
    assert!(
        found.contains("rollouts/base2.md")
            && found.contains("deliverables/base1.md")
            && !found.contains("mark-")
    );
}

#[test]
fn a_later_round_edits_the_checkpoint_before_it_and_an_early_checkpoint_can_win() {
    let (rig, editor) = one_task(roles);
    let task = rig.ok("refine --published --k 2 --mode sequential")["tasks"][0].clone();
    let found = &found_by(&editor, "inv2")[0];
    assert!(
        found.contains("candidates/1/system.md <==\nAnswer.\nmark-c1\n")
            && found.contains("decisions/dom1.md")
    );
    assert!(!found.contains("dom2"));
    assert_eq!(each(&summary(&task)["executions"], "output")[7], "mark-c1 mark-c2");
    assert_eq!(pick(&task, "selection.chosen output"), json!(["c1", "mark-c1"]));
}

#[test]
#[ignore = "slow"]
fn the_selector_sees_only_shuffled_deliverables_in_a_repeatable_order() {
    let counter = std::sync::atomic::AtomicUsize::new(0);
    let rig = tasks(&[("name a colour", "art")], move |_| {
        Act::text(format!("shade {}", counter.fetch_add(1, std::sync::atomic::Ordering::SeqCst)))
    });
    let editor = edited_by(&rig, roles);
    let offered = ["", " --new"].map(|new| {
        rig.ok(&format!("refine --published --k 4{new}"))["tasks"][0]["selection"]["offered"].clone()
    });
    assert_eq!(offered[0], offered[1]);
    assert_ne!(offered[0], json!(["agg1", "agg2", "agg3", "agg4"]));
    let found = &found_by(&editor, "selector")[0];
    assert!(
        found.contains("deliverables/D.md") && found.contains("name a colour") && found.contains("shade"),
        "{found}"
    );
    for seen in editor.seen().iter().filter(|seen| who(seen) == "selector") {
        let sent = seen.body.to_string();
        let leak = ["agg1", "inv1", "base1", "mark-", "Answer.", "[ASSISTANT]", "notes of"]
            .into_iter()
            .find(|it| sent.contains(it));
        assert_eq!(leak, None);
    }
}

#[test]
#[ignore = "slow"]
fn a_base_execution_can_win_unless_the_run_is_as_published() {
    let (rig, _editor) =
        one_task(|seen| if who(seen) == "selector" { choose(seen, "plain") } else { roles(seen) });
    let task = &rig.ok("refine")["tasks"][0];
    assert_eq!(pick(task, "selection.chosen output diff"), json!(["base1", "plain", ""]));
    assert_eq!(rig.ok("refine --published")["tasks"][0]["selection"]["offered"], json!(["agg1"]));
}

#[test]
#[ignore = "slow"]
fn an_invalid_selection_is_partial_and_teaches_nothing() {
    let (rig, editor) =
        one_task(|seen| if who(seen) == "selector" { Act::text("```choice\nZ\n```") } else { roles(seen) });
    let report = rig.ok("refine --published --k 2");
    assert_eq!(pick(&report["tasks"][0], "status deliverable"), json!(["partial", null]));
    assert_eq!(report["undelivered_tasks"], 1);
    let task = &rig.ok("refine --k 2")["tasks"][0];
    assert_eq!(pick(task, "status selection.by output entry"), json!(["partial", "code", "plain", null]));
    assert!(found_by(&editor, "reflector").is_empty());
}

#[test]
#[ignore = "slow"]
fn chosen_deliverables_are_compared_with_the_base_executions_task_by_task() {
    let inputs: Vec<String> = (0..6).map(|n| format!("task {n}")).collect();
    let rig = tasks(&inputs.iter().map(|input| (input.as_str(), "art")).collect::<Vec<_>>(), executor);
    let _editor = edited_by(&rig, |seen| match (who(seen), seen.tool_results().len()) {
        ("agg1", 0) => Act::tool("write", json!({"path": "candidates/1/system.md", "content": "mark-agg1"})),
        ("selector", _) => choose(seen, "mark-agg1"),
        _ => Act::text("NO_ENTRY"),
    });
    let report = rig.ok("refine");
    assert_eq!(
        pick(&report, "verdict gain score base_score graded_tasks"),
        json!(["better", 1.0, 1.0, 0.0, 6])
    );
    assert_eq!(each(&report["tasks"], "input"), json!(inputs));
    rig.say("runs").exits(0).prints("better, +100.0 points");
}

#[test]
#[ignore = "slow"]
fn a_graders_crash_shrinks_the_denominator_and_is_reported() {
    let rig = tasks(&[("fine", "art"), ("fatal", "law")], executor);
    rig.put("grade.sh", "grep -q fatal && echo 'not a score' || echo '{\"score\": 1}'\n");
    rig.editor("true").set("[grader]\nkind = 'command'\ncommand = ['sh', 'grade.sh']");
    let report = rig.run("refine --published").exits(0).tells("the grader failed").json();
    assert_eq!(pick(&report, "score graded_tasks ungraded_tasks"), json!([1.0, 1, 1]));
    assert_eq!(each(&report["tasks"], "score"), json!([1.0, null]));
    rig.say("show").prints("1 task could not be graded");

    rig.put("grade.sh", "echo '{\"score\": 0.5}'\n");
    assert_eq!(pick(&rig.ok("refine"), "score graded_tasks"), json!([0.5, 2]));
}

#[test]
fn a_selector_may_name_a_deliverable_as_its_brief_does() {
    let (rig, _editor) = one_task(|_| Act::text("```choice\nDeliverable B\n```"));
    let choice = &rig.ok("refine")["tasks"][0]["selection"];
    assert_eq!(pick(choice, "by chosen"), json!(["model", choice["offered"][1]]));
}
