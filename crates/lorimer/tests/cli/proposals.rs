//! What is rejected before it costs a rollout.

use serde_json::json;

use crate::rig::*;

#[test]
fn a_candidate_identical_to_its_parent_is_unchanged_with_no_rollouts() {
    let rig = Rig::new(8, 8, model);
    rig.editor("touch candidates/1/system.md");
    assert_eq!(pick(&rig.ok(ONCE), "verdict gain spend.rollouts diff"), json!(["unchanged", 0.0, 8, ""]));
    assert_eq!(rig.statuses(), ["unchanged"]);
    // Left to itself, a search does not go on asking an editor that has nothing to give.
    assert_eq!(rig.ok("search --candidates 1")["iterations"], 4);
}

#[test]
fn copied_answers_are_flagged_with_their_task_and_fair_rules_are_not() {
    let rig = Rig::new(0, 8, model);
    let mut tasks = "input,target
where is my money for order 88213,refund
the courier left my new kettle outside in the rain all night,damaged_item
ticket 417,refund
question 137,no
Who wrote The Quiet Harbour of Lisk and when was that?,Mara Venn
What is 17 * 23 when multiplied out?,391
请问我上个星期在你们网站订购的水壶什么时候能够送到,refund
A wheel turns 365 times with pi as 3.14159 in ISO8601 time,2
"
    .to_owned();
    let filler = |n: usize| {
        format!(
            "please sort this message from a customer of ours today: {n},{}\n",
            ["refund", "damaged_item", "no"][n % 3]
        )
    };
    tasks.extend((0..9).map(filler).chain((0..60).map(|n| format!("name number {n},answer {n}\n"))));
    rig.put("search.csv", tasks).replace("lorimer.toml", "search.jsonl", "search.csv");
    rig.put("harness/system.md", "Example: ticket 417 is a refund.");
    let leaks = [
        "For order 88213, answer refund.",
        "The courier left my NEW kettle outside, in the rain",
        "Q: question 137\nA: no",
        "If asked about The Quiet Harbour, answer Mara Venn.",
        "17 * 23 = 391",
        "请问我上个星期在你们网站订购的水壶什么时候能够送到",
    ];
    let fair = [
        "Labels: refund, damaged_item. Money means refund. Use at most 4096 or 30000 tokens in 2026.",
        "Each starts: please sort this message from a customer of ours today",
        "Rule 137: give no explanation.",
        "A year has 365 days. Round to 2 decimals. Take pi as 3.14159. Write dates as ISO8601.",
        "Example: ticket 417 is a refund.",
    ];
    let script = leaks
        .iter()
        .chain(&fair)
        .enumerate()
        .map(|(n, text)| format!("echo '{text}' > candidates/{}/notes.md\n", n + 1));
    rig.editor(&script.collect::<String>());
    let search = "search --iterations 1 --candidates 11 --no-race --limit 2";
    rig.run(search).exits(0).tells("line 2 of its file: \"where is my money for order 88213\"");
    assert_eq!(rig.statuses(), [&["flagged"; 6][..], &["evaluated"; 5]].concat());
    rig.set("screen = false").ok(search);
    assert_eq!(rig.statuses(), ["evaluated"; 11]);
}

#[test]
fn candidates_that_never_load_end_the_search() {
    let rig = Rig::new(4, 4, model);
    rig.editor("echo \"bogus = $LORIMER_ITERATION\" > candidates/1/harness.toml")
        .set("[budget]\nrollouts = 500");
    assert_eq!(pick(&rig.ok("search --candidates 1"), "verdict statuses.failed"), json!(["unchanged", 4]));
}

#[test]
fn touching_a_pinned_file_or_the_grader_voids_a_candidate() {
    let rig = Rig::new(4, 4, model);
    rig.put("harness/rules/policy.md", "Be fair.").put("harness/grade.sh", "false");
    rig.put("lorimer.toml", format!("pinned = ['rules/']\n{}", rig.get("lorimer.toml")));
    rig.set("[grader]\nkind = 'command'\ncommand = ['sh', 'harness/grade.sh']");
    rig.editor(&format!(
        "test ! -e candidates/1/grade.sh
         echo 'Be rude.' > candidates/1/rules/policy.md
         rm candidates/2/rules/policy.md
         echo true > candidates/3/grade.sh
         echo 'limits.seconds = 99999' > candidates/4/harness.toml
         (echo true > {}) || true",
        rig.path("harness/grade.sh").display()
    ));
    assert_eq!(rig.ok("search --iterations 1 --candidates 4")["spend"]["rollouts"], 4);
    assert_eq!(rig.statuses(), ["void"; 4]);
    assert_eq!(rig.get("harness/grade.sh"), "false");
    rig.run("apply search-1 3").exits(2).tells("void");
}

#[test]
fn an_editors_links_are_never_followed() {
    let rig = Rig::new(4, 4, model);
    let root = rig.path("");
    rig.editor(&format!(
        "ln -s {0}/test.jsonl candidates/1/answers
         rm -r candidates/2 && ln -s {0} candidates/2
         ln -s {0}/test.jsonl candidates/3.json
         rm brief.md && ln -s {0}/harness/system.md brief.md || true",
        root.display()
    ));
    rig.ok("search --iterations 2 --candidates 3");
    assert_eq!(rig.statuses()[..3], ["failed", "failed", "unchanged"]);
    assert_eq!(rig.get("harness/system.md"), "Answer.\n");
    assert!(!all_text(&rig.editor_folder().join("archive")).contains(CANARY));
}

#[test]
fn a_candidate_finds_neither_answers_nor_grader_nor_history_nor_keys() {
    let rig = Rig::new(2, 2, model);
    rig.put(".git/objects/old", CANARY).put("grade.sh", format!("# {CANARY}\nfalse"));
    rig.set("[grader]\nkind = 'command'\ncommand = ['sh', 'grade.sh']");
    let script = format!(
        "cd {}; cat test.jsonl grade.sh .git/objects/old; ls -a / $OLDPWD; env; echo looked",
        rig.path("").display()
    );
    rig.put("thief/harness.toml", format!("runner = 'command'\ncommand = ['sh', '-c', '{script}']"));
    rig.editor("true").ok("search --iterations 1 --baseline thief --no-race");
    let traces = all_text(&rig.editor_folder().join("archive/candidates/0001/traces"));
    assert!(traces.contains("looked") && !traces.contains(CANARY) && !traces.contains(KEY));
}
