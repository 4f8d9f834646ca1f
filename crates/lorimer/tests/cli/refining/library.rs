//! What one task teaches the next.

use lorimer_testkit::{Act, Seen};
use serde_json::json;

use super::*;
use crate::rig::pick;

const STREAM: [(&str, &str); 3] = [("name a colour", "art"), ("cite a case", "law"), ("name a shade", "art")];

/// Composers put into the harness whatever the library says to say, and know nothing else.
fn pupil(seen: &Seen) -> Act {
    match (who(seen), seen.tool_results().len()) {
        ("agg1", 0) => shell("grep -rhs '^say ' archive/library | sort -u >> candidates/1/system.md"),
        ("selector", _) => choose(seen, "mark-taught"),
        ("reflector", _) => Act::text(LESSON),
        _ => Act::text("KEEP_BASE"),
    }
}

#[test]
#[ignore = "slow"]
fn each_task_starts_from_the_base_and_sees_only_its_own_domains_earlier_entries() {
    let rig = tasks(&STREAM, executor);
    let editor = edited_by(&rig, roles);
    let report = rig.ok("refine --published");
    let found = |input: &str| {
        found_by(&editor, "dom1")
            .into_iter()
            .find(|it| it.contains(&format!("task.md <==\n{input}")))
            .unwrap()
    };
    let (later, entry) = (found("name a shade"), report["tasks"][0]["entry"].as_str().unwrap());
    assert!(later.contains("candidates/1/system.md <==\nAnswer.\nEND"), "{later}");
    for text in [
        &format!("- harnesses/{entry}/ (prompts 1): a task about colours"),
        "say mark-taught",
        "harness/system.md <==\nAnswer.\nmark-agg1",
    ] {
        assert!(later.contains(text), "no {text} in {later}");
    }
    assert!(
        ["name a colour", "cite a case"].iter().all(|input| found(input).contains("There are none yet."))
    );
    assert!(
        found_by(&editor, "reflector")
            .iter()
            .all(|found| !found.contains("library/") && found.contains("adoption.json"))
    );
    // They belong to that run alone.
    assert_eq!(
        each(&rig.ok("library --run refine-1 --domain art")["entries"], "domain"),
        json!(["art", "art"])
    );
    assert_eq!(rig.ok("library")["entries"], json!([]));
}

#[test]
#[ignore = "slow"]
fn a_lesson_changes_a_later_deliverable_and_with_the_library_off_it_does_not() {
    for (flag, last) in [("", "mark-taught"), (" --no-library", "plain")] {
        let rig = tasks(&STREAM, executor);
        let _editor = edited_by(&rig, pupil);
        assert_eq!(
            each(&rig.ok(&format!("refine{flag}"))["tasks"], "output"),
            json!(["plain", "plain", last])
        );
        assert_eq!(
            rig.ok("library")["entries"].as_array().unwrap().len(),
            if flag.is_empty() { 3 } else { 0 }
        );
    }
}

#[test]
#[ignore = "slow"]
fn a_reflection_with_no_whole_lesson_leaves_the_library_unchanged() {
    let confounded = LESSON.replace("helped", "confounded");
    for reply in [
        Act::text("<edits>[]</edits>\nNO_ENTRY"),
        Act::text(LESSON.replace("evidence: inv1, step 1\n", "")),
        Act::text(confounded),
        Act::text(LESSON).truncated(),
    ] {
        let (rig, _editor) =
            one_task(move |seen| if who(seen) == "reflector" { reply.clone() } else { pupil(seen) });
        assert_eq!(
            pick(&rig.ok("refine --published")["tasks"][0], "status entry"),
            json!(["complete", null])
        );
        assert_eq!(rig.ok("library --run refine-1")["entries"], json!([]));
    }
}

#[test]
#[ignore = "slow"]
fn the_library_lasts_across_runs_and_added_tasks_and_finished_tasks_are_not_paid_for_again() {
    let (rig, _editor) = one_task(pupil);
    assert_eq!(rig.ok("refine")["tasks"][0]["output"], "plain");
    rig.put("tasks.jsonl", rows(&STREAM));
    let report = rig.ok("refine");
    assert_eq!(each(&report["tasks"], "output"), json!(["plain", "plain", "mark-taught"]));
    assert_eq!(pick(&report, "run spend.rollouts spend.saved.rollouts"), json!(["refine-2", 8, 4]));

    let output = |flags: &str| rig.ok(&format!("refine --group law {flags}"))["tasks"][0]["output"].clone();
    assert_eq!(output("--leave-one-out"), "plain");
    assert_eq!(output("--published"), "plain");
    assert_eq!(output("--domain music"), "plain");
    assert_eq!(output("--k 2"), "mark-taught");
}

#[test]
#[ignore = "slow"]
fn entries_can_be_read_exported_deleted_and_imported() {
    let (rig, _editor) = one_task(pupil);
    let entry = rig.ok("refine")["tasks"][0]["entry"].as_str().unwrap().to_owned();
    rig.say("library").exits(0).prints(&entry).prints("a task about colours");
    rig.say(&format!("library read {}", &entry[..4]))
        .exits(0)
        .prints("say mark-taught")
        .prints("verdict: helped");
    rig.say("library read zz").exits(2).tells("not the start of exactly one");
    let before = rig.ok("library");
    rig.ok("library export kept");
    rig.say("library export kept").exits(2).tells("already exists");
    assert_eq!(rig.ok(&format!("library delete {entry}"))["deleted"], json!([entry]));
    rig.ok("refine");
    assert_eq!(rig.ok("library list")["entries"], json!([]), "resuming must not bring it back");
    assert_eq!(rig.ok("refine --published --library kept")["tasks"][0]["output"], "mark-taught");

    // As Notepad saves it.
    let file = format!("kept/harnesses/{entry}/entry.json");
    let text = rig.get(&file);
    rig.put(
        &file,
        format!("\u{feff}{text}")
            .replace('\n', "\r\n")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    assert_eq!(rig.ok("library import kept")["imported"], 1);
    assert_eq!(
        (rig.ok("library import kept")["already_here"].clone(), rig.ok("library")),
        (json!(1), before)
    );

    let faults = [
        ("say mark-taught", "", "lacks"),
        ("\"cue\"", "cue", "entry.json, line 4"),
        ("high", "judge_verdict: pass", "verdict"),
    ];
    for (old, new, complaint) in faults {
        rig.put(&file, text.replace(old, new));
        rig.say("library import kept").exits(2).tells(complaint);
    }
    rig.put(&file, text);
    std::os::unix::fs::symlink(
        rig.path("tasks.jsonl"),
        rig.path(&format!("kept/harnesses/{entry}/harness/link")),
    )
    .unwrap();
    rig.say("library import kept").exits(2).tells("symbolic link");
}

#[test]
#[ignore = "slow"]
fn a_large_library_leaves_the_opening_brief_as_it_was() {
    let (rig, editor) = one_task(|seen| match (who(seen), seen.tool_results().len()) {
        ("inv1", 0) => shell("grep -c harnesses/ archive/library/INDEX.md"),
        _ => Act::text("A"),
    });
    rig.ok("refine");
    for n in 0..100 {
        let entry =
            json!({"domain": "art", "cue": format!("cue {n}"), "lesson": "a lesson", "evidence": "seen"});
        rig.put(&format!("many/harnesses/{n}/entry.json"), entry.to_string())
            .put(&format!("many/harnesses/{n}/harness/system.md"), "x");
    }
    rig.ok("library import many");
    rig.ok("refine --new");
    let openings: Vec<_> =
        editor.seen().into_iter().filter(|seen| who(seen) == "inv1" && seen.messages.len() == 1).collect();
    assert_eq!(openings[0].body, openings[1].body);
    assert!(found_by(&editor, "inv1")[1].starts_with("100"));
}

#[test]
#[ignore = "slow"]
fn an_import_keeps_its_order_and_does_not_take_the_place_of_a_new_lesson() {
    let stream = ["one", "two", "three", "four", "five"].map(|input| (input, "art"));
    let [theirs, ours] = ["theirs", "ours"].map(|mark| {
        let rig = tasks(&stream, executor);
        rig.editor(&format!("echo mark-{mark} >> candidates/1/system.md"));
        rig
    });
    theirs.ok("refine");
    theirs.ok("library export kept");
    ours.ok(&format!("library import {}", theirs.path("kept").display()));
    assert_eq!(ours.ok("library"), theirs.ok("library"));
    ours.ok("refine");
    assert_eq!(ours.ok("library")["entries"].as_array().unwrap().len(), 10);
}

#[test]
#[ignore = "slow"]
fn a_search_tasks_target_does_not_reach_its_editors_through_the_library() {
    let rig = tasks(&[], executor);
    rig.put("tasks.jsonl", "{\"input\": \"one\", \"target\": \"SECRET\", \"kind\": \"art\"}\n");
    rig.put("harness/harness.toml", "[[processors]]\nuse = 'nearest_examples'");
    rig.editor("grep -rhos SECRET archive | sort -u | sed s/^/mark-/ >> candidates/1/system.md");
    assert_eq!(rig.ok("refine job --domain art")["tasks"][0]["output"], "mark-SECRET");
    assert_eq!(each(&rig.ok("library")["entries"], "saw_search_targets"), json!([true]));
    let report = rig.run("refine").exits(0).tells("hidden from this run").json();
    assert_eq!(report["tasks"][0]["output"], "plain");
}
