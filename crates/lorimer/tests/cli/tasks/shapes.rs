//! Nested rows, multiple choice, acceptable answers, label sets and prose.

use serde_json::json;

use super::{Quiz, jsonl};

#[test]
#[ignore = "slow"]
fn dotted_paths_reach_into_nested_rows_and_are_also_guessed() {
    for flags in ["rows.jsonl --input inputs.question", "rows.jsonl"] {
        let quiz = Quiz::new(&[["Norway", "Oslo.", "Bergen"], ["Italy", "**Rome**", "Milan"]]);
        let row = |question, answer| json!({"inputs": {"question": question}, "outputs": {"answer": answer}});
        quiz.rig
            .put("rows.jsonl", jsonl([row("Capital of Norway?", "Oslo"), row("Capital of Italy?", "Rome")]));
        assert_eq!(quiz.init(flags), "match");
        quiz.grades_rightly();
        assert_eq!(quiz.request("Norway").last_user(), "Capital of Norway?");
    }
}

#[test]
#[ignore = "slow"]
fn options_are_numbered_as_the_answer_counts_them() {
    let cases = [
        (json!([1, 0]), "0. stone\n1. pear", ["1", "0. hammer"], ["0", "1"]),
        (json!([2, 1]), "1. stone\n2. pear", ["The answer is 2.", "1"], ["1", "2"]),
        (json!(["B", "(A)"]), "A. stone\nB. pear", ["B. pear", "hammer"], ["A stone is hard, so A.", "B"]),
        (json!(["pear", "hammer"]), "A. stone\nB. pear", ["pear", "**A**"], ["stone", "A or B"]),
    ];
    for (answers, listed, right, wrong) in cases {
        let quiz = Quiz::new(&[["fruit", right[0], wrong[0]], ["tool", right[1], wrong[1]]]);
        quiz.rig.put(
            "rows.jsonl",
            jsonl([
                json!({"question": "Which is a fruit?", "choices": ["stone", "pear"], "answer": answers[0]}),
                json!({"question": "Which is a tool?", "choices": ["hammer", "plum"], "answer": answers[1]}),
            ]),
        );
        assert_eq!(quiz.init("rows.jsonl"), "choice");
        quiz.grades_rightly();
        assert!(quiz.request("fruit").last_user().contains(listed), "{}", quiz.request("fruit").last_user());
    }
}

#[test]
#[ignore = "slow"]
fn any_of_a_list_of_acceptable_answers_passes() {
    let quiz = Quiz::new(&[["sit", "couch", "table"], ["drive", "A car.", "sofa"]]);
    let rows = [
        json!({"input": "What do three sit on?", "target": ["sofa", "couch"]}),
        json!({"input": "What does one drive?", "target": ["a car", "an automobile"]}),
    ];
    quiz.rig.put("rows.jsonl", jsonl(rows));
    assert_eq!(quiz.init("rows.jsonl"), "match");
    quiz.grades_rightly();
    quiz.is_right.store(true, super::SeqCst);
    quiz.rig.replace("lorimer.toml", "\"match\"", "\"exact\"");
    assert_eq!(quiz.rig.ok("eval --new")["score"], 0.5);
}

#[test]
#[ignore = "slow"]
fn a_set_of_labels_passes_in_any_order_and_is_no_label_itself() {
    let quiz = Quiz::new(&[
        ["both", "login;billing", "billing"],
        ["charged", "Billing", "billing; login"],
        ["password", "- login", "refund"],
        ["money back", "refund, billing", "refund; login"],
    ]);
    let rows = "text,labels\nboth at once,billing;login\ncharged twice,billing\nmy password,login\nmoney back,billing;refund\n";
    quiz.rig.put("rows.csv", rows);
    assert_eq!(quiz.init("rows.csv"), "labels");
    quiz.grades_rightly();
    let prompt = quiz.rig.get("harness/system.md");
    assert!(prompt.contains("\nbilling\n") && !prompt.contains("billing;"), "{prompt}");
}

#[test]
#[ignore = "slow"]
fn a_description_of_a_good_answer_gets_a_judge() {
    let quiz = Quiz::new(&[["late", "Sorry, whatever its wording.", "No."]]);
    let row = |prompt| json!({"prompt": prompt, "expected_output": format!("A short apology that names {prompt} and offers a refund.")});
    quiz.rig.put("rows.jsonl", jsonl([row("a late parcel"), row("a late train")]));
    assert_eq!(quiz.init("rows.jsonl"), "judge");
    quiz.grades_rightly();
}
