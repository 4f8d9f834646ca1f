//! promptfoo's tests, and skills with their evals.

use lorimer_testkit::Act;
use serde_json::json;

use super::{Quiz, jsonl};
use crate::rig::*;

#[test]
#[ignore = "slow"]
fn promptfoo_assertions_in_a_csv_are_applied() {
    let quiz = Quiz::new(&[
        ["Oslo", "Go to Gate 4.", "Go to gate 45."],
        ["milk", "It is safe.", "It is unsafe."],
        ["colours", "red and blue", "red and blue, sosorry"],
        ["sum", "12", "12 or 13"],
    ]);
    let rows = "question,__expected1,__expected2,__description\nFlight to Oslo?,icontains:gate 4,,gates\n\
                Old milk?,contains:safe,,\nTwo colours?,\"contains-all:red,blue\",not-icontains:Sorry,\nThe sum?,12,,\n";
    quiz.rig.put("tests.csv", rows);
    assert_eq!(quiz.init("tests.csv"), "assertions");
    quiz.grades_rightly();
    assert_eq!(quiz.request("Oslo").last_user(), "Flight to Oslo?");
}

#[test]
fn an_assertion_is_never_taken_for_the_answer_itself() {
    let rig = Rig::new(0, 0, model);
    let row = |input| jsonl([json!({"input": input, "__expected": "icontains:gate 4"})]);
    rig.put("search.jsonl", row("a")).put("test.jsonl", row("b"));
    rig.replace("lorimer.toml", "[tasks]", "[tasks]\ntarget = '__expected'");
    rig.run("eval").exits(2).tells("kind = \"assertions\"");
}

#[test]
#[ignore = "slow"]
fn a_promptfoo_configuration_is_read_with_its_prompt_its_defaults_and_its_other_files() {
    let quiz = Quiz::new(&[
        ["French", "Bonjour, polite", "Bonjour"],
        ["German", "Hallo, polite", "Hello, polite"],
        ["Dutch", "Hoi, polite", "Hoi, polite, as an AI"],
    ]);
    let config = "# yaml-language-server: $schema=config-schema.json\n\
                  prompts:\n  - 'Translate {{text}} into {{ language }}.'\nproviders: [openai:any]\n\
                  defaultTest:\n  vars: {text: hello}\n  assert:\n    - {type: llm-rubric, value: Is polite}\n    - $ref: '#/assertionTemplates/human'\n\
                  assertionTemplates:\n  human: {type: not-contains, value: as an AI}\n\
                  tests:\n  - vars: {language: French, greeting: Bonjour}\n    assert:\n      - {type: starts-with, value: '{{greeting}}'}\n  - file://more.csv\n";
    quiz.rig
        .put("promptfooconfig.yaml", config)
        .put("more.csv", "language,__expected\nGerman,regex:^Hallo\nDutch,icontains:hoi\n");
    assert_eq!(quiz.init("promptfooconfig.yaml"), "assertions");
    quiz.grades_rightly();
    let seen = quiz.request("French");
    assert_eq!(seen.last_user(), "text: hello\nlanguage: French");
    assert!(seen.system.starts_with("Translate {{text}} into {{ language }}."), "{}", seen.system);
}

#[test]
fn an_assertion_that_cannot_be_mapped_is_refused_by_name() {
    let rig = Rig::empty(model);
    rig.put("tests.csv", "question,__expected\nA?,icontains:a\nB?,javascript:output.length < 9\n");
    rig.run("init tests.csv").exits(2).tells("line 3").tells("the assertion `javascript` is not supported");
    rig.put("tests.yaml", "tests:\n- vars: {q: a}\n  assert:\n  - {type: similar, value: b}\n");
    rig.run("init tests.yaml").exits(2).tells("the assertion `similar` is not supported");
    assert!(!rig.path("lorimer.toml").exists());
}

#[test]
#[ignore = "slow"]
fn a_skill_with_evals_is_the_harness_where_it_lies() {
    let quiz = Quiz::new(&[["notes", "A list of three", "Prose."], ["nothing", "I must ask", "Done."]]);
    let evals = json!({"skill_name": "summary", "evals": [
        {"id": 1, "prompt": "Sum up my notes.", "expected_output": "Three bullet points.", "files": ["evals/files/notes.txt"],
         "expectations": ["Is a list", "Has three"]},
        {"id": 2, "prompt": "Sum up nothing.", "expected_output": "A question.", "files": [], "expectations": [{"id": "a", "text": "Chooses to ask"}]},
    ]});
    let skill =
        "---\nname: summary\ndescription: Use when: a text is long\n---\nWrite three bullet points.\n";
    quiz.rig
        .put("SKILL.md", skill)
        .put("evals/evals.json", evals.to_string())
        .put("evals/files/notes.txt", "Buy milk.");
    assert_eq!(quiz.init(".").as_str(), "judge");
    quiz.grades_rightly();
    let seen = quiz.request("Sum up my notes");
    assert!(
        seen.system.contains("Use when: a text is long")
            && seen.system.contains("Write three bullet points.")
    );
    assert!(seen.tools == ["shell"] && !seen.system.contains("evals") && !quiz.rig.path("harness").exists());
    assert!(quiz.rig.server.seen().iter().any(|seen| seen.last_user().contains("Buy milk.")));
}

#[test]
fn skills_that_claude_code_loads_are_loaded() {
    let rig = Rig::new(1, 1, |seen| match seen.tool_results()[..] {
        [] => Act::tool("skill", json!({"name": "Tea Brewing", "file": "times.md"})),
        [result, ..] => Act::text(result),
    });
    let long = "Long. ".repeat(300);
    rig.put(
        "harness/skills/drinks/tea/SKILL.md",
        "---\nname: Tea Brewing\ndescription: Use when: tea is wanted\n---\nSteep.",
    );
    rig.put("harness/skills/drinks/tea/times.md", "yes")
        .put("harness/skills/drinks/README.md", "Skills for drinks.");
    rig.put(
        "harness/skills/long/SKILL.md",
        format!("---\ndescription: >\n  {long}\nargument-hint: [a] [b]\n---\nGo."),
    );
    rig.put("harness/skills/bare/SKILL.md", "# Folding shirts\n\nFold.");
    assert_eq!(rig.ok("eval")["score"], 1.0);
    let offered = rig.server.seen()[0].body["tools"].to_string();
    for line in ["- Tea Brewing: Use when: tea is wanted", "- long: Long. Long.", "- bare: Folding shirts"] {
        assert!(offered.contains(line), "{offered}");
    }
}
