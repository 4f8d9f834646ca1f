//! A judge of a team's conventions.

use lorimer_testkit::{Act, Seen};
use serde_json::{Value, json};

use super::{assert_says, project, results};
use crate::rig::{ONCE, Rig};

const RULES: &str = "# Style\r\n\r\n- Never **shout**, whatever\r\n  the task.\r\n- Sign each answer.\r\n";
const GRADER: &str = "kind = 'judge'\nconventions = 'rules.md'";

/// The agent shouts unless it is told not to. The judge first quotes `rule`, and when corrected, the true one.
fn team(rule: &'static str) -> Rig {
    let rig = project(&[json!({"input": "Greet me."})], GRADER, move |seen: &Seen| {
        if !seen.system.contains("<conventions>") {
            return Act::text(if seen.system.contains("Whisper") { "hello" } else { "HELLO" });
        }
        let case = &seen.messages[0].1;
        let code = case.split_whitespace().nth(6).unwrap().trim_end_matches('.');
        let rule = if seen.messages.len() > 1 { "Never shout, whatever the task." } else { rule };
        let mut broken: Vec<Value> = vec![json!({"rule": "Sign each answer", "reason": "It is unsigned."})];
        if case.contains("HELLO") {
            broken.extend(
                [rule, "never shout"].map(|rule| json!({"rule": rule, "reason": "It is in capitals."})),
            );
        }
        Act::text(json!({"case": code, "broken": broken}).to_string())
    });
    rig.put("rules.md", RULES).put("harness/system.md", RULES);
    rig
}

#[test]
fn each_broken_rule_halves_the_score_and_a_rule_that_is_not_there_is_sent_back() {
    let rig = team("Always be quiet.");
    assert_eq!(rig.ok("eval")["score"], 0.25);
    assert_says(&results(&rig)[0]["feedback"], "It breaks 2 conventions.");
    let correction = rig.server.seen().last().unwrap().last_user().to_owned();
    assert!(correction.contains("\"Always be quiet.\" is not a rule"), "{correction}");
}

#[test]
fn an_editor_cannot_lift_a_rule_by_deleting_it() {
    let rig = team("Never shout");
    rig.editor("echo Whisper. > candidates/1/system.md");
    let report = rig.ok(ONCE);
    assert_eq!((&report["baseline"]["score"], &report["best"]["score"]), (&json!(0.25), &json!(0.5)));
    let mut judgements = rig.server.seen().into_iter().filter(|seen| seen.system.contains("<conventions>"));
    assert!(judgements.all(|seen| seen.system.contains("Sign each answer.")));
}

#[test]
fn conventions_that_editors_could_change_or_that_are_blank_are_refused() {
    let rig = team("Never shout");
    rig.put("rules.md", "\n").run("eval").exits(2).tells("it holds no conventions");
    rig.replace("lorimer.toml", "rules.md", "harness/system.md");
    rig.run("eval").exits(2).tells("is part of the harness");
}
