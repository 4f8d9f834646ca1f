//! What an editor is shown of the project's earlier runs.

use std::fs;

use serde_json::{Value, json};

use crate::rig::*;

/// A project whose first search has a winner, a hypothesis and a note.
fn searched() -> Rig {
    let rig = Rig::new(8, 8, model);
    rig.editor(&format!(
        "{TEACH_ALL}; echo '{{\"hypothesis\": \"it lacks colours\"}}' > candidates/1.json; echo 'a lesson' > reports/note.md"
    ));
    assert_eq!(rig.ok("search --iterations 1 --candidates 1 --no-race")["best_candidate"], 1);
    rig
}

/// Runs another search, and gives the text of its `archive/earlier/`, if it has one.
fn shown_to_next(rig: &Rig) -> Option<String> {
    let run = rig.put("edit.sh", "true").ok(&format!("{ONCE} --new"))["run"].as_str().unwrap().to_owned();
    let editor = rig.path(&format!(".lorimer/runs/{}/editor", run.rsplit('-').next().unwrap()));
    let earlier = editor.join("archive/earlier");
    assert_eq!(
        fs::read_to_string(editor.join("brief.md")).unwrap().contains("archive/earlier"),
        earlier.exists()
    );
    earlier.exists().then(|| all_text(&earlier))
}

#[test]
fn an_editor_sees_earlier_candidates_and_notes_and_nothing_of_a_test() {
    let rig = searched();
    let reports = rig.editor_folder().join("reports");
    std::os::unix::fs::symlink(rig.path("test.jsonl"), reports.join("link.md")).unwrap();
    fs::write(reports.join("pasted.md"), rig.get("test.jsonl")).unwrap();
    fs::write(reports.join("huge.md"), "filler ".repeat(100_000)).unwrap();
    let shown = shown_to_next(&rig).unwrap();
    assert!(shown.contains("a lesson") && shown.contains("+know red."), "{shown}");
    assert!([CANARY, "verdict", "better", "filler"].iter().all(|word| !shown.contains(word)), "{shown}");
    let row: Value =
        serde_json::from_str(&rig.get(".lorimer/runs/2/editor/archive/earlier/candidates.jsonl")).unwrap();
    assert_eq!(
        pick(&row, "run hypothesis status score estimated comparable diff"),
        json!([
            "search-1",
            "it lacks colours",
            "evaluated",
            1.0,
            false,
            true,
            "archive/earlier/search-1/0001.diff"
        ])
    );
}

#[test]
fn a_run_that_saw_more_than_this_view_allows_is_not_shown() {
    let rig = searched();
    assert_eq!(shown_to_next(rig.set("view = 'scores'")), None);
}

#[test]
fn a_run_is_not_shown_once_tasks_that_it_read_are_test_tasks_nor_is_one_that_read_its_notes() {
    let rig = searched();
    let first_tasks = rig.get("search.jsonl");
    assert!(shown_to_next(rig.put("search.jsonl", rows("second batch", 8))).is_some());
    assert_eq!(shown_to_next(rig.put("test.jsonl", first_tasks)), None);
}
