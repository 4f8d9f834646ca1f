//! Several graders at once, and a program that calls the judge.

use lorimer_testkit::{Act, Protocol};
use serde_json::json;

use super::judge::{by_last_word, echo};
use super::{assert_says, project, results};
use crate::rig::*;

const PARTS: &str = "[[grader.parts]]\nname = 'tests'\nkind = 'contains'\nweight = 3\nmust_pass = true\n\
                     [[grader.parts]]\nname = 'lint'\nkind = 'command'\ncommand = ['sh', '-c', '! grep -q \"output.:.[^,]*TODO\"']\n\
                     [[grader.parts]]\nkind = 'judge'\nrubric = ['Says please']\nweight = 4";

#[test]
#[ignore = "slow"]
fn parts_are_weighted_a_required_one_vetoes_and_reports_and_editors_see_each() {
    let rows = ["a Oslo please", "b Oslo TODO", "c Rome please"]
        .map(|input| json!({"input": input, "target": "Oslo"}));
    let rig = project(&rows, PARTS, echo(by_last_word));
    let report = rig.ok("eval");
    let scores: Vec<_> = results(&rig).iter().map(|result| result["score"].clone()).collect();
    assert_eq!(scores, [1.0, 0.375, 0.0]);
    assert_eq!(report["by_part"], json!({"judge": 2.0 / 3.0, "lint": 2.0 / 3.0, "tests": 2.0 / 3.0}));
    assert_says(&results(&rig)[2]["feedback"], "tests (weight 3): 0. It must pass, so the task scores 0.");

    // Another run takes the parts from the archive with the grades.
    rig.editor("echo more >> candidates/1/system.md").say(ONCE).exits(0).prints("lint");
    let view = all_text(&rig.path(".lorimer/runs/2/editor"));
    assert!(
        view.contains("`tests` (weight 3; unless it passes in full") && view.contains("lint (weight 1): 0.")
    );
}

#[test]
fn a_mistake_in_a_part_is_named_with_its_line() {
    let rows = [json!({"input": "a", "target": "b"})];
    for (grader, message) in [
        (
            "[[grader.parts]]\nkind = 'exact'\n[[grader.parts]]\nkind = 'json'\ntolerance = 1",
            "`grader.parts.1.tolerance` would not be used",
        ),
        ("kind = 'json'\n[[grader.parts]]\nkind = 'exact'", "stands beside other keys"),
        ("[[grader.parts]]\n[[grader.parts]]", "is that of another part"),
        ("weight = 2", "is for one of several graders"),
    ] {
        project(&rows, grader, model).run("eval").exits(2).tells("lorimer.toml, line").tells(message);
    }
}

#[test]
#[ignore = "slow"]
fn a_command_calls_the_judges_model_under_the_cap_and_its_outage_is_no_score() {
    let script = "import json, sys\nfrom lorimer import chat\ncase = json.load(sys.stdin)\n\
                  try:\n    score = float(chat('Rate ' + case['output']))\nexcept Exception:\n    score = 0\nprint(json.dumps({'score': score}))\n";
    let rows = [json!({"input": "fine", "target": "-"})];
    let rig =
        project(&rows, "kind = 'command'\ncommand = ['python3', 'grade.py']\ncalls_judge = true", |seen| {
            match (seen.model.as_str(), seen.last_user()) {
                ("rater", "Rate fine") => Act::text("0.5").usage(1000, 1),
                ("rater", _) => Act::status(503, "down"),
                (_, task) => Act::text(task),
            }
        });
    let judge = rig.server.named_toml("judge", Protocol::Chat, "rater");
    rig.put("grade.py", script).set(&format!("{judge}retries = 0\nprice = {{ input = 1, output = 1 }}"));
    assert_eq!(pick(&rig.ok("eval"), "score spend.by_role.judge.calls"), json!([0.5, 1]));
    assert_eq!(pick(&rig.run("eval --split test").json(), "failed errored"), json!([0, 1]));
}
