//! `export html`, `export markdown` and `export csv`.

use super::*;

/// Reads a file back with a parser that is not ours, and gives what `expression` makes of it.
fn parsed(rig: &Rig, expression: &str) -> Value {
    let script =
        format!("import csv, json; from markdown_it import MarkdownIt; print(json.dumps({expression}))");
    python(rig, &["-c", &script]).json()
}

#[test]
fn markdown_has_the_verdict_the_diff_and_the_bill() {
    let rig = Rig::new(12, 12, model);
    rig.editor(&format!("{TEACH_ALL}\necho '{}' > candidates/1.json", claim("colours", "It lacks colours.")));
    rig.ok(ONCE);
    let text = rig.say("export markdown").exits(0).stdout;
    insta::assert_snapshot!(text.split_once(", started ").unwrap().0);
}

#[test]
#[ignore = "slow"]
fn csv_has_a_row_for_each_rollout_and_the_test_split_only_on_request() {
    let rig = Rig::new(12, 12, model);
    let paid = rig.editor(TEACH_ALL).ok(ONCE)["spend"]["rollouts"].as_u64().unwrap() as usize;
    for form in ["html", "markdown", "csv"] {
        assert!(!rig.say(&format!("export {form}")).exits(0).stdout.contains(CANARY), "{form}");
    }
    rig.say("export html --with-test").prints(CANARY);
    let sealed = rig.say("export csv").tells("--with-test").stdout;
    assert!(sealed.contains(",search,0,1,done,0.000011,40,\"red question 1\",\"yes\",\"yes\","), "{sealed}");
    let whole = rig.say("export csv --with-test").stdout;
    assert_eq!((whole.lines().count(), sealed.lines().count()), (1 + paid, 1 + paid - 24));
}

#[test]
#[ignore = "needs Python packages"]
fn markup_and_formulas_stay_text_in_markdown_and_in_cells() {
    let rig = poisoned();
    rig.ok("export markdown run.md");
    rig.ok("export csv run.csv");
    let rows = parsed(&rig, "list(csv.DictReader(open('run.csv', newline='', encoding='utf-8')))");
    for column in ["input", "target", "output", "feedback"] {
        assert!(rows[0][column].as_str().unwrap().starts_with(&format!("'{HOSTILE}")), "{}", rows[0]);
    }
    let cells = rows.as_array().unwrap().iter().flat_map(|row| row.as_object().unwrap().values());
    assert!(cells.map(|cell| cell.as_str().unwrap()).all(|cell| !cell.starts_with(['=', '+', '-', '@'])));

    let blocks = "MarkdownIt().enable('table').parse(open('run.md', encoding='utf-8').read())";
    let tokens =
        &format!("[(it.type, it.content) for block in {blocks} for it in block.children or [block]]");
    let tokens: Vec<(String, String)> = serde_json::from_value(parsed(&rig, tokens)).unwrap();
    let is_quoted = |(_, text): &&(String, String)| text.contains("planted") || text.contains("@everyone");
    let mut kinds: Vec<&str> = tokens.iter().filter(is_quoted).map(|(kind, _)| kind.as_str()).collect();
    kinds.sort_unstable();
    kinds.dedup();
    assert_eq!(kinds, ["code_inline", "fence"]);
    assert!(!tokens.iter().any(|(kind, _)| ["link_open", "image", "html_inline"].contains(&kind.as_str())));
}

#[test]
fn an_export_names_its_run_and_overwrites_nothing() {
    let rig = Rig::new(4, 4, model);
    rig.run("export html").exits(2).tells("lorimer eval");
    rig.ok("eval");
    rig.ok("eval --split test");
    assert_eq!(pick(&rig.ok("export markdown a.md --from eval-1"), "run path"), json!(["eval-1", "a.md"]));
    assert!(rig.get("a.md").starts_with("## The harness scores 25.0% on 4 search tasks."));
    rig.run("export html a.md").exits(2).tells("already exists");
    rig.run("export csv --from eval-3").exits(2).tells("lorimer runs");
    rig.run("export csv").exits(2).tells("--with-test");
}

#[test]
#[ignore = "slow"]
fn a_graders_error_on_a_test_task_is_counted_and_not_quoted() {
    let rig = Rig::new(4, 4, model);
    let grade = "import json, sys; task = json.load(sys.stdin)['input']; print('{\"score\": 1}' if task[-1] != '3' else task)";
    rig.put("grade.py", grade)
        .set("[grader]\nkind = 'command'\ncommand = ['python3', 'grade.py']")
        .ok("eval --split test");
    for form in ["html", "markdown"] {
        let text = rig
            .say(&format!("export {form}"))
            .exits(0)
            .prints("1 rollout of the test split did not end well")
            .stdout;
        assert!(!text.contains(CANARY), "{form}");
    }
    rig.say("export html --with-test").prints(CANARY);
}

#[test]
fn a_comparison_keeps_its_verdict() {
    let rig = Rig::new(32, 4, model);
    rig.put("old/system.md", "know red").ok("eval --against old");
    rig.say("export markdown")
        .prints("## The harness is worse than the other, by 25.0 points on 32 search tasks.");
}
