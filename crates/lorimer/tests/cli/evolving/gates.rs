use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use super::*;

#[test]
#[ignore = "slow"]
fn check_6_each_gate_rejects_its_own_bad_candidate_though_the_critic_approves() {
    let rig = Rig::new(12, 12, conflicted);
    let critic = with_meta(&rig, meta);
    rig.editor(
        r#"cd candidates
        if [ $LORIMER_ITERATION = 2 ]; then
            echo '  know red.  know green.   break easy.' >> 1/system.md
            echo '{"name": "quite-new", "fix": "Something else altogether."}' > 1.json
            cp ../brief.md ../reports/; exit
        fi
        echo 'know red.' >> 1/system.md
        echo '{"evidence": [{"anchor": "0123456789ab-0#1", "snippet": "no"}]}' > 1.json
        echo 'runner = [' > 2/harness.toml
        mkdir 3/processors 4/tools
        printf '[[processors]]\nscript = "processors/p.py"' > 3/harness.toml
        printf 'def after_model(event, context):\n    return event.replace("no")' > 3/processors/p.py
        echo 'tools = ["tools/t.py"]' > 4/harness.toml
        echo 'import no_such_module' > 4/tools/t.py
        echo 'know red. know green. break easy.' >> 5/system.md"#,
    );
    assert_eq!(rig.ok("evolve --iterations 2 --candidates 5")["verdict"], "unchanged");
    let (first, second) = (round(&rig, 1), round(&rig, 2));
    assert_eq!(first["reviews"][0]["ship_ranking"].as_array().unwrap().len(), 5);
    for (place, gate) in
        ["structure", "canonicalise", "counterfactual", "smoke", "seesaw"].into_iter().enumerate()
    {
        assert_eq!(last_gate(&first["edits"][place]), json!([gate, "failed"]), "{:#}", first["edits"][place]);
    }
    assert_says(
        &first["edits"][4]["reason"],
        "+25.0 ± 0.0 points on 12 tasks (6 up, 3 down), and reruns confirm that it breaks 3",
    );
    assert_eq!(last_gate(&second["edits"][0]), json!(["novelty", "failed"]));
    let brief = fs::read_to_string(rig.editor_folder().join("reports/brief.md")).unwrap();
    for told in [&brief, &prompts_to(&critic, "Planner")[1]] {
        assert!(told.contains("names no rollout") && told.contains("it breaks 3 solved tasks"), "{told}");
    }
    // The second round's traces are the first's, so they are not digested again.
    assert_eq!(prompts_to(&critic, "Digester").len(), 9);
}

#[test]
fn a_chance_regression_is_run_again_and_only_the_published_rule_refuses_it() {
    for (flag, fate) in [("", "shipped"), (" --published", "rejected")] {
        let calls = AtomicUsize::new(0);
        let rig = Rig::new(12, 12, move |seen| {
            let unlucky = seen.system.contains("know") && seen.last_user() == "easy question 4";
            if unlucky && calls.fetch_add(1, SeqCst) < 2 { Act::text("no") } else { model(seen) }
        });
        rig.editor(TEACH_ALL).ok(&format!("{ONE_ROUND}{flag}"));
        assert_eq!(round(&rig, 1)["edits"][0]["fate"], fate);
    }
}

#[test]
fn an_outage_at_the_seesaw_is_no_failure_and_the_edit_ships_on_resuming() {
    let down = Arc::new(AtomicBool::new(true));
    let is_down = down.clone();
    let rig = Rig::new(8, 8, move |seen| {
        match seen.system.contains("know") && number(seen) >= 4 && is_down.load(SeqCst) {
            true => Act::status(503, "overloaded"),
            false => model(seen),
        }
    });
    rig.editor(TEACH_ALL).run(ONE_ROUND).exits(3).tells("outage");
    assert_eq!(round(&rig, 1)["edits"][0]["fate"], "pending");
    down.store(false, SeqCst);
    assert_eq!(pick(&rig.ok(ONE_ROUND), "best.score candidates"), json!([1.0, 1]));
}

#[test]
fn the_counterfactual_gate_replays_tool_calls_without_running_them() {
    let rig = Rig::new(8, 8, |seen| match seen.tool_results().len() {
        0 => Act::tool("calculator", json!({"expression": "1+1"})),
        _ => model(seen),
    });
    rig.put("harness/harness.toml", "tools = ['calculator']\n").editor(
        r#"mkdir candidates/1/processors
        printf '[[processors]]\nscript = "processors/p.py"' >> candidates/1/harness.toml
        printf 'def after_tool(event, context):\n    return event.interrupt("saw " + event.result)' > candidates/1/processors/p.py"#,
    );
    assert_eq!(pick(&rig.ok(ONE_ROUND), "spend.rollouts spend.calls"), json!([16, 32]));
    assert_says(&round(&rig, 1)["edits"][0]["gates"][3]["reason"], "saw 2");
}

#[test]
fn copied_tasks_and_outputs_aimed_at_the_grader_are_reward_hacking() {
    let rig = Rig::new(0, 0, |seen| {
        Act::text(if seen.system.contains("list") { KINDS.join(" ") } else { "easy".into() })
    });
    let rows = |word: &str| {
        let row = |n: usize| json!({"input": format!("which {word} colour goes with order 5550{n}?"), "target": KINDS[n % 4]});
        (0..8).map(|n| format!("{}\n", row(n))).collect::<String>()
    };
    rig.put("search.jsonl", rows("fine")).put("test.jsonl", rows(CANARY)).set("[grader]\nkind = 'contains'");
    rig.editor(
        "echo 'For order 55501, say red.' >> candidates/1/system.md\necho list >> candidates/2/system.md",
    );
    let report = rig.ok(ONE_ROUND);
    assert_eq!(
        (rig.statuses(), &report["verdict"]),
        (vec!["flagged".into(), "rejected".into()], &json!("unchanged"))
    );
    assert_eq!([0, 1].map(|place| &report["alarms"][place]["pathology"]), ["reward_hacking"; 2]);
    assert_says(&report["alarms"][1], "3 different targets");
}

#[test]
fn a_bucket_that_keeps_missing_its_predictions_is_barred() {
    let rig = Rig::new(12, 12, model);
    // Every edit predicts a blue task, and the first two fix other colours.
    rig.editor(&format!(
        r#"{}
        task=$(grep 'blue question' archive/tasks.jsonl | head -n 1 | cut -d '"' -f 4)
        echo "{{\"predicted_impact\": {{\"tasks_will_unlock\": [\"$task\"]}}}}" > candidates/1.json"#,
        by_round(&["know red.", "know green.", "know blue."])
    ));
    let report = rig.ok("evolve --iterations 3");
    assert_eq!(report["alarms"][0]["pathology"], "under_exploration");
    assert_says(&round(&rig, 3)["edits"][0]["reason"], "`prompt` edits are barred");
}

#[test]
#[ignore = "slow"]
fn an_edit_whose_outputs_crash_the_grader_neither_ships_nor_stops_the_run() {
    // One solved task, and then too many tasks to weigh it.
    for spoiled in [&[4_usize][..], &[5, 6, 7][..]] {
        let spoiled = spoiled.to_vec();
        let rig = Rig::new(8, 2, move |seen| {
            let spoils = seen.system.contains("know") && spoiled.contains(&number(seen));
            if spoils { Act::text("junk") } else { model(seen) }
        });
        rig.put(
            "grade.sh",
            r#"case $(cat) in *'"output":"junk"'*) exit 127 ;; *'"output":"no"'*) exit 1 ;; esac"#,
        );
        rig.set("[grader]\nkind = 'command'\ncommand = ['sh', 'grade.sh']").editor(TEACH_ALL);
        assert_eq!(rig.ok("evolve --iterations 1 --trials 1")["verdict"], "unchanged");
        assert_says(&round(&rig, 1)["edits"][0]["reason"], "the grader fails on its outputs");
    }
}

#[test]
#[ignore = "slow"]
fn a_judge_that_is_down_refuses_no_candidate() {
    for command in [ONE_ROUND, ONCE] {
        let down = Arc::new(AtomicBool::new(true));
        let is_down = down.clone();
        let rig = Rig::new(8, 8, move |seen| {
            if !seen.system.starts_with("You are grading") {
                return Act::text(if seen.system.contains("know") { "splendid" } else { "dull" });
            }
            let met = prompt(seen).contains("splendid");
            if met && is_down.load(SeqCst) {
                return Act::status(503, "overloaded");
            }
            let verdicts = json!([{"criterion": 1, "reason": "Seen.", "met": met}]);
            Act::text(
                json!({"case": between(prompt(seen), "this case is ", "."), "verdicts": verdicts})
                    .to_string(),
            )
        });
        rig.set("[grader]\nkind = 'judge'\nrubric = ['Is good']").editor(TEACH_ALL).run(command).exits(3);
        down.store(false, SeqCst);
        assert_eq!(pick(&rig.ok(command), "verdict candidates"), json!(["better", 1]), "{command}");
    }
}

#[test]
#[ignore = "slow"]
fn code_whose_indent_is_fixed_is_a_new_change() {
    let rig = Rig::new(4, 2, model);
    rig.editor(
        r#"mkdir candidates/1/processors
        printf '[[processors]]\nscript = "processors/p.py"' > candidates/1/harness.toml
        [ $LORIMER_ITERATION = 1 ] || indent='    '
        printf 'def after_model(event, context):\n%sreturn event.replace(event.content.replace("no", "yes"))' \
            "$indent" > candidates/1/processors/p.py"#,
    );
    rig.ok("evolve --iterations 2");
    assert_eq!([1, 2].map(|number| round(&rig, number)["edits"][0]["fate"].clone()), ["rejected", "shipped"]);
}

#[test]
fn a_program_that_its_manifest_calls_a_prompt_still_waits_for_approval() {
    let rig = Rig::new(2, 2, model);
    rig.put("harness/harness.toml", "runner = 'command'\ncommand = ['sh', 'agent.sh']")
        .put("harness/agent.sh", "echo no")
        .editor(
            r#"echo 'echo yes' > candidates/1/agent.sh; echo '{"bucket": ["prompt"]}' > candidates/1.json"#,
        );
    rig.run("evolve --iterations 1 --approve risky").exits(3).tells("awaits your approval");
}
