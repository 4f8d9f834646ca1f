//! `check` proves the grader before anything is spent.

use serde_json::json;

use super::jsonl;
use crate::rig::*;

fn project(targets: &[&str], grader: &str) -> Rig {
    let rig = Rig::new(0, 0, model);
    let rows = |word: &str| {
        jsonl(
            targets
                .iter()
                .zip(0..)
                .map(|(target, n)| json!({"input": format!("{word} {n}"), "target": target})),
        )
    };
    rig.put("search.jsonl", rows("question"))
        .put("test.jsonl", rows(CANARY))
        .set(&format!("[grader]\n{grader}"));
    rig
}

#[test]
fn a_sound_grader_passes_with_what_was_shown() {
    let rig = project(&["safe", "unsafe"], "kind = 'match'");
    rig.say("check --offline")
        .exits(0)
        .prints("match; 2 distinct targets pass as their own answers; none of 5 constant answers");
    assert_eq!(rig.server.received(), 0);
}

#[test]
#[ignore = "slow"]
fn a_constant_answer_that_passes_unlike_targets_fails_the_check() {
    project(&["positive", "very positive"], "kind = 'contains'")
        .run("check --offline")
        .exits(2)
        .tells("\"very positive\"");
    project(&["1", "2", "3"], "kind = 'number'\ntolerance = 5")
        .run("check --offline")
        .exits(2)
        .tells("unlike tasks");
    project(&["a", "b"], "kind = 'command'\ncommand = ['true']")
        .run("check --offline")
        .exits(2)
        .tells("a blank answer");
    // Any list of answers holds each of them, which is no reason to refuse every use of `contains`.
    project(&["Oslo", "Rome"], "kind = 'contains'")
        .say("check --offline")
        .exits(0)
        .prints("a list of all the targets");
}

#[test]
#[ignore = "slow"]
fn a_target_that_does_not_pass_as_its_own_answer_is_reported() {
    let rig = project(&["Oslo", "Rome"], "kind = 'command'\ncommand = ['false']");
    rig.say("check --offline").exits(0).prints("gives 0 to a task's own target");
    project(&["Oslo", "Rome"], "kind = 'regex'\npattern = '^[0-9]+$'")
        .run("check --offline")
        .exits(2)
        .tells("own target");
}

#[test]
#[ignore = "slow"]
fn a_graders_own_crash_is_no_score_whatever_its_language() {
    for (program, name, source) in
        [("perl", "grade.pl", "my $zero = 0; print 1 / $zero;"), ("sh", "grade.sh", "if then fi")]
    {
        let rig = project(&["a"], &format!("kind = 'command'\ncommand = ['{program}', '{name}']"));
        rig.put(name, source);
        assert_eq!(pick(&rig.run("eval").json(), "failed errored"), json!([0, 1]), "{program}");
    }
}
