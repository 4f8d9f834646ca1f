//! Comparing answers side by side, and checking the judge against the user's labels.

use lorimer_testkit::{Act, Seen};
use serde_json::{Value, json};

use super::judge::{by_last_word, code, echo, is_judge, part};
use super::project;
use crate::rig::*;

/// Twelve tasks. The agent says `done`, and then whatever its prompt says after `Add:`.
fn comparing(grader: &str, better: impl Fn(&str, &str) -> &'static str + Send + Sync + 'static) -> Rig {
    let rows: Vec<Value> = (0..12).map(|n| json!({"input": format!("task {n}"), "target": "done"})).collect();
    let rig = project(&rows, grader, move |seen: &Seen| {
        if seen.system.starts_with("Two AI agents") {
            let better = better(part(seen, "A-answer"), part(seen, "B-answer"));
            return Act::text(json!({"case": code(seen), "reason": "Seen.", "better": better}).to_string());
        }
        if is_judge(seen) {
            by_last_word(seen)
        } else {
            Act::text(format!("done{}", seen.system.split("Add:").nth(1).unwrap_or("")))
        }
    });
    rig.put("old/system.md", "Answer.").put("harness/system.md", "Answer. Add: with a source");
    rig
}

const PAIRWISE: &str = "kind = 'judge'\nrubric = ['Is done']\npairwise = true";

#[test]
fn a_pairwise_judge_decides_what_equal_scores_cannot_and_sees_both_orders_blind() {
    let rig = comparing(PAIRWISE, |a, _| if a.contains("source") { "A" } else { "B" });
    let report = rig.ok("eval --against old");
    let fields = "score against.score comparison.verdict comparison.gain comparison.judge.pairwise";
    assert_eq!(pick(&report, fields), json!([1.0, 1.0, "better", 1.0, true]));
    let cases: Vec<Seen> =
        rig.server.seen().into_iter().filter(|seen| seen.system.starts_with("Two AI")).collect();
    assert_eq!((cases.len(), cases.iter().filter(|seen| part(seen, "A-answer") == "done").count()), (24, 12));
    assert!(
        cases
            .iter()
            .all(|seen| !seen.last_user().contains("Answer.") && !seen.last_user().contains("baseline"))
    );
    let calls = rig.server.received();
    rig.say("eval --against old").exits(0).prints("blind, in both orders");
    assert_eq!(rig.server.received(), calls);
}

#[test]
fn a_judge_that_favours_the_first_place_decides_nothing() {
    let report = comparing(PAIRWISE, |_, _| "A").ok("eval --against old");
    assert_eq!(pick(&report, "comparison.verdict comparison.gain"), json!(["inconclusive", 0.0]));
}

#[test]
fn a_verdict_says_whether_its_judge_was_checked_and_whether_the_winner_is_only_longer() {
    let rig = comparing("kind = 'judge'\nrubric = ['Gives a source']", |_, _| "tie");
    let ran = rig.say("eval --against old").exits(0).prints("Verdict: better");
    ran.prints("has not been checked against your own labels").prints("4.5 times as long");
    rig.put("old/system.md", "Answer. Add: with a sausage");
    rig.say("eval --against old").exits(0).prints("not merely longer");

    let plain = comparing("kind = 'contains'", |_, _| "tie");
    assert_eq!(plain.ok("eval --against old")["comparison"]["judge"], Value::Null);
}

#[test]
fn labels_give_the_agreement_and_the_disagreements_and_follow_a_new_rubric() {
    let inputs = ["one good please", "two good please", "three good", "four bad please", "five bad"];
    let rig = project(
        &inputs.map(|input| json!({"input": input})),
        "kind = 'judge'\nrubric = ['Says please']",
        echo(by_last_word),
    );
    rig.ok("eval");
    rig.ok("export csv rollouts.csv");
    rig.run("eval --labels rollouts.csv").exits(2).tells("no row has a `label`");
    let label = |row: &str| match row {
        _ if row.starts_with("run,") || !row.ends_with(',') => row.to_owned(),
        _ => format!("{row}{}", if row.contains("good") { "pass" } else { "Fail" }),
    };
    let labelled: Vec<String> = rig.get("rollouts.csv").split("\r\n").map(label).collect();
    rig.put("rollouts.csv", labelled.join("\r\n"));
    let report = rig.ok("eval --labels rollouts.csv");
    let fields = "agreement.labels agreement.share agreement.false_passes agreement.false_fails spend.calls";
    assert_eq!(pick(&report, fields), json!([5, 0.6, 1, 1, 0]));
    assert!(report["agreement"]["interval"][0].as_f64().unwrap() < 0.3);
    assert_eq!(report["disagreements"].as_array().unwrap().len(), 2);
    rig.say("eval --labels rollouts.csv")
        .exits(0)
        .prints("you fail it, and the grader gave 100")
        .prints("four bad please");
    rig.put("old/system.md", "Reply.")
        .say("eval --against old")
        .exits(0)
        .prints("agrees with 60.0% of your 5 labels");

    // The labels are kept, and say nothing of another judge until it has graded those rollouts.
    rig.replace("lorimer.toml", "Says please", "Is good");
    assert_eq!(pick(&rig.ok("eval --labels rollouts.csv"), fields), json!([5, 1.0, 0, 0, 5]));
    rig.replace("rollouts.csv", "Fail", "maybe")
        .run("eval --labels rollouts.csv")
        .exits(2)
        .tells("\"maybe\" is not pass, fail");
}
