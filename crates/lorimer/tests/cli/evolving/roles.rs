use std::sync::{Arc, Mutex, mpsc};

use super::*;
use crate::clis::{self, Cli};

/// Whether this request is a role's second try.
fn is_retry(seen: &Seen) -> bool {
    seen.last_user().contains("cannot be used") || prompt(seen).contains("could not be used")
}

#[test]
#[ignore = "slow"]
fn a_faulty_reply_from_any_role_is_retried_once_with_the_error_and_is_then_a_no_op() {
    for faulty in ["Digester", "Planner", "Evolver", "Critic"] {
        for (cut_off, fixes) in [(false, true), (true, true), (false, false), (true, false)] {
            let rig = Rig::new(2, 2, model);
            let editor = with_meta(&rig, move |seen| match faulty {
                _ if role(seen) != faulty || (fixes && is_retry(seen)) => meta(seen),
                _ if cut_off => Act::text("{\"so far\": ").truncated(),
                "Evolver" => write(seen, &[("1/system.md", "know red."), ("1.json", "{\"bucket\": [")]),
                _ => Act::text("{\"unfinished\": [}"),
            });
            let (report, case) = (rig.ok(ONE_ROUND), format!("{faulty}, cut off {cut_off}, fixes {fixes}"));
            assert_eq!(report["best_candidate"], u8::from(fixes), "{case}");
            let mut asked = prompts_to(&editor, faulty);
            asked.dedup();
            let error = if cut_off { "cut off" } else { "at line 1" };
            assert!(asked.len() == 2 && asked[1].contains(error), "{case}: {asked:#?}");
            if !fixes {
                let round = round(&rig, 1);
                assert!(
                    round["no_op"].is_string() && round["faults"][0]["role"] == faulty.to_lowercase(),
                    "{case}"
                );
            }
        }
    }
}

#[test]
fn an_anchor_must_point_at_a_real_step_that_holds_its_snippet() {
    let cases = [
        ("#7", "score:", "past the last step"),
        ("#0", "never said", "word for word"),
        ("#0", "Answer.", "from step 1"),
    ];
    for (step, snippet, error) in cases {
        let rig = Rig::new(2, 2, model);
        let editor = with_meta(&rig, move |seen| match role(seen) {
            "Digester" => {
                Act::text(diagnosis(seen).to_string().replace("#0", step).replace("score:", snippet))
            }
            _ => meta(seen),
        });
        rig.ok(ONE_ROUND);
        assert!(prompts_to(&editor, "Digester")[1].contains(error) && editor.received() == 2, "{error}");
    }
}

#[test]
fn the_critic_may_ask_for_one_revision_and_its_concern_binds_the_next_round() {
    let rig = Rig::new(8, 8, model);
    let editor = with_meta(&rig, |seen| match role(seen) {
        "Critic" => {
            let mut review = review(seen);
            if prompt(seen).contains("In round 1") {
                (review["decision_type"], review["ship_ranking"]) = (json!("no_op"), json!([]));
                (review["verdicts"][0]["verdict"], review["verdicts"][0]["reason"]) =
                    (json!("ask-more"), json!("Why red?"));
                (review["strategy_concern"], review["explore_bucket"]) =
                    (json!("Only prompts!"), json!("tools"));
            }
            Act::text(review.to_string())
        }
        _ => meta(seen),
    });
    assert_eq!(rig.ok("evolve --iterations 2")["verdict"], "unchanged");
    assert_eq!(pick(&round(&rig, 1), "turns no_op"), json!([2, "the Critic let nothing through"]));
    assert!(prompts_to(&editor, "Evolver")[2].contains("The Critic has questions"));
    assert!(prompts_to(&editor, "Planner")[1].contains("Only prompts!"));
    assert_says(&round(&rig, 2)["edits"][0]["reason"], "the Critic asked for a `tools` edit");
}

#[test]
fn a_single_agent_works_with_no_other_role() {
    let rig = Rig::new(8, 8, model);
    let editor = with_meta(&rig, meta);
    assert_eq!(rig.ok("evolve --iterations 1 --single-agent")["best"]["score"], 1.0);
    assert_eq!(prompts_to(&editor, "Evolver").len(), editor.received());
}

#[test]
#[ignore = "slow"]
fn a_kill_at_any_stage_resumes_without_repeating_a_finished_call() {
    let clean = Rig::new(8, 8, model);
    let _editor = with_meta(&clean, meta);
    let expected = clean.ok(ONE_ROUND);

    // One kill each in the baseline, the Digester, the Planner, the Evolver's two calls, the Critic, the smoke test,
    // the seesaw, attribution and the final test. A number counts the requests that reach the models.
    let stalls = [5, 21, 25, 27, 29, 31, 33, 40, 58, 75];
    let (stalled, stall) = mpsc::channel();
    let count = Arc::new(Mutex::new(0));
    let trap = move |script: fn(&Seen) -> Act| {
        let (count, stalled) = (count.clone(), stalled.clone());
        move |seen: &Seen| {
            let mut count = count.lock().unwrap();
            *count += 1;
            if stalls.contains(&*count) {
                stalled.send(()).map(|()| Act::Stall).unwrap()
            } else {
                script(seen)
            }
        }
    };
    let rig = Rig::new(8, 8, trap(model));
    let _editor = with_meta(&rig, trap(meta));
    rig.set("concurrency = 1");
    let mut stages = Vec::new();
    for _ in stalls {
        let mut child = rig.start("evolve --iterations 1 --jobs 1");
        stall.recv_timeout(std::time::Duration::from_secs(300)).unwrap();
        child.kill().unwrap();
        child.wait().unwrap();
        stages.push(round(&rig, 1)["stage"].as_str().unwrap_or("baseline").to_owned());
    }
    assert_eq!(stages.join(" "), "baseline digest plan evolve evolve criticise gate gate attribute done");
    let (report, fields) = (rig.ok(ONE_ROUND), "verdict gain candidates curve spend.calls spend.rollouts");
    assert_eq!(pick(&report, fields), pick(&expected, fields));
    assert_eq!(report["spend"]["lost_calls"], stalls.len());
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn codex_can_be_the_evolver() {
    let editor = Server::start(|seen| {
        let Some((_, brief)) = seen.messages.iter().find(|(_, text)| text.contains("# Brief: round 1"))
        else {
            return meta(seen);
        };
        let manifest = manifest(&Seen { messages: vec![("user".into(), brief.clone())], ..seen.clone() });
        match seen.tool_results().len() {
            0 => Cli::Codex.shell(&format!("{TEACH_ALL}; echo '{manifest}' > candidates/1.json")),
            _ => Act::text("Done."),
        }
    });
    let rig = Rig::new(4, 8, model);
    rig.set(&editor.model_toml("editor", Protocol::Responses));
    rig.set("[editor]\nkind = 'codex'\n[sandbox]\nkind = 'bubblewrap'");
    let report = clis::run(&rig, ONE_ROUND).exits(0).json();
    assert_eq!(pick(&report, "verdict stand_ins spend_by_stage.evolver.calls"), json!(["better", [], 2]));
}

#[test]
fn null_stands_for_a_key_that_does_not_apply_and_every_role_is_told_of_variants() {
    let rig = Rig::new(8, 2, model);
    let editor = with_meta(&rig, |seen| match role(seen) {
        "Critic" => {
            let mut review = review(seen);
            review["justified_regressions"] = Value::Null;
            Act::text(review.to_string())
        }
        "Evolver" => {
            let mut manifest = manifest(seen);
            (manifest["infeasible"], manifest["capability_evidence"]) = (Value::Null, Value::Null);
            write(seen, &[("1/system.md", "know red."), ("1.json", &manifest.to_string())])
        }
        _ => meta(seen),
    });
    assert_eq!(rig.ok("evolve --iterations 1 --variants 2")["best_candidate"], 1);
    assert_eq!(round(&rig, 1)["faults"], json!([]));
    for role in ["Planner", "Evolver", "Critic"] {
        assert!(prompts_to(&editor, role)[0].contains("a variant"), "{role}");
    }
}
