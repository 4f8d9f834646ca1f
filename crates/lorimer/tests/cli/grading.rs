//! What the built-in graders make of answers as models write them.

use lorimer_testkit::Act;
use serde_json::json;

use crate::rig::*;

/// A model that answers with what its task holds after `say `.
fn saying(grader: &str, cases: &[(&str, &str)]) -> Rig {
    let rig = Rig::new(0, 0, |seen| {
        let (_, task) = seen.messages.last().unwrap();
        Act::text(task.split_once("say ").unwrap().1)
    });
    let row = |input: String, target: &str| format!("{}\n", json!({"input": input, "target": target}));
    let rows: String = cases.iter().map(|(answer, target)| row(format!("say {answer}"), target)).collect();
    rig.put("search.jsonl", rows).put("test.jsonl", row("say 0".into(), "0"));
    rig.set(&format!("[grader]\nkind = '{grader}'"));
    rig
}

#[test]
fn exact_stays_strict_and_counts_what_is_right_but_for_its_form() {
    let rig = saying("exact", &[("Oslo", "Oslo"), ("**Bergen**.", "Bergen"), ("Rome", "Paris")]);
    assert_eq!(pick(&rig.ok("eval"), "passed failed wrong_form"), json!([1, 2, 1]));
    Ran::from(rig.command(["eval"]).output().unwrap()).prints("Right but for their form: 1 of the 2");
}

#[test]
fn an_answer_that_is_its_target_passes_whatever_spaces_it_holds() {
    let rig = Rig::new(0, 0, |_| Act::text("10\u{a0}km"));
    let row = |input: &str| json!({"input": input, "target": "10\u{a0}km"}).to_string();
    rig.put("search.jsonl", row("how far?")).put("test.jsonl", row("and back?"));
    assert_eq!(rig.ok("eval")["score"], 1.0);
}

#[test]
fn extracting_a_number_never_changes_its_grade() {
    let cases = [
        (r"So she has \boxed{42} pears after 3 days.", "42"),
        (r"\boxed{1{,}250}", "1250"),
        (r"3 \times 10^{3}", "3000"),
        ("2 1/2", "2.5"),
        ("1,500,000", "1.5 million"),
        ("10-14", "14"),
    ];
    let rig = saying("number", &cases);
    assert_eq!(pick(&rig.ok("eval"), "passed failed"), json!([5, 1]));
    rig.put("harness/harness.toml", "[[processors]]\nuse = 'extract_answer'\nkind = 'number'\n");
    assert_eq!(pick(&rig.ok("eval"), "passed failed"), json!([5, 1]));
    saying("number", &[("1", "(1,234)")]).run("eval").exits(2).tells("in brackets");
}

#[test]
fn one_bad_byte_in_a_prompt_is_an_error_with_its_line() {
    let rig = saying("exact", &[("a", "a")]);
    let skill = b"---\nname: tea\ndescription: Caf\xc3\xa9s\n---\nna\xefve\n";
    rig.put("harness/skills/tea/SKILL.md", skill);
    rig.run("eval").exits(2).tells("SKILL.md, line 5: it has bytes that are not valid UTF-8");
    rig.put("harness/skills/tea/SKILL.md", String::from_utf8_lossy(skill).as_bytes());
    rig.put("harness/system.md", b"Caf\xc3\xa9s.\nBe na\xefve.\n");
    rig.run("eval").exits(2).tells("system.md, line 2: it has bytes that are not valid UTF-8");
}
