//! Rows that start from files, and what is kept of the work.

use std::fs;

use lorimer_testkit::{Act, Protocol};
use serde_json::json;

use super::{obedient, rollout};
use crate::rig::{Rig, pick, signal, wait_for};

fn rows(rig: &Rig, rows: &[serde_json::Value]) {
    let model = rig.server.model_toml("main", Protocol::Chat);
    rig.put("data/rows.jsonl", rows.iter().map(|row| format!("{row}\n")).collect::<String>());
    rig.put("harness/harness.toml", "tools = ['shell', 'edit']\n");
    rig.put("lorimer.toml", format!("[tasks]\nsearch = 'data/rows.jsonl'\nfiles = 'files'\n{model}"));
}

#[test]
#[ignore = "slow"]
fn a_row_starts_from_its_files_and_its_work_is_kept_as_a_diff_and_as_files() {
    let rig = Rig::empty(obedient);
    for n in 0..100 {
        rig.put(&format!("data/large/{}/{n}.txt", n % 10), "one\n");
    }
    rig.put("data/small/1/1.txt", "one\n")
        .put("data/small/2/2.txt", "one\n")
        .put("notes.md", "n")
        .put(".env", "KEY=1");
    let work = "echo two >> 1/1.txt; rm 2/2.txt; echo new > new.txt; stat -f -c %T .";
    rows(
        &rig,
        &[
            json!({"input": format!("{work} # large"), "target": "overlayfs", "files": "large"}),
            json!({"input": format!("{work} # small"), "target": "x", "files": "small"}),
            json!({"input": "echo * # list", "target": "notes.md small", "files": ["small", "notes.md"]}),
            json!({"input": "ls -A | xargs # all", "target": "data harness notes.md", "files": ".."}),
        ],
    );
    assert_eq!(pick(&rig.ok("eval"), "passed failed"), json!([3, 1]));
    for word in ["large", "small"] {
        let rollout = rollout(&rig, word);
        let produced = &rollout["execution"]["produced"];
        assert_eq!(
            pick(produced, "written deleted left_out"),
            json!([["1/1.txt", "new.txt"], ["2/2.txt"], []])
        );
        let diff = produced["diff"].as_str().unwrap();
        assert!(
            diff.starts_with("--- a/1/1.txt\n+++ b/1/1.txt\n@@ -1 +1,2 @@\n one\n+two\n--- a/2/2.txt"),
            "{diff}"
        );
        rig.ok(&format!("show --task {} --files out-{word}", rollout["result"]["task"].as_str().unwrap()));
        assert_eq!(rig.get(&format!("out-{word}/1/1.txt")), "one\ntwo\n");
        assert_eq!(rig.get(&format!("data/{word}/1/1.txt")), "one\n");
    }
    rig.put("data/small/1/1.txt", "changed");
    assert_eq!(rig.ok("eval")["spend"]["rollouts"], 3);
    fs::remove_file(rig.path("notes.md")).unwrap();
    rig.say("eval").exits(2).tells("rows.jsonl, line 3: this row starts from");
}

#[test]
#[ignore = "slow"]
fn a_row_never_starts_from_a_history_that_holds_the_answers() {
    let rig = Rig::empty(obedient);
    rig.put(".git/HEAD", "").put("data/.git/HEAD", "").put("repo/.git/HEAD", "");
    rows(&rig, &[json!({"input": "find . -name .git", "target": "./repo/.git", "files": ".."})]);
    assert_eq!(rig.ok("eval")["score"], 1.0, "{}", rollout(&rig, "find"));
}

#[test]
#[ignore = "slow"]
fn file_tools_and_the_shell_see_one_overlay() {
    let rig = Rig::empty(|seen| match seen.messages.len() {
        ..=1 => Act::tool("edit", json!({"path": "7.txt", "old": "one", "new": "two"})),
        2..=3 => Act::tool("shell", json!({"command": "cat 7.txt"})),
        _ => obedient(seen),
    });
    for n in 0..100 {
        rig.put(&format!("large/{n}.txt"), "one");
    }
    rows(&rig, &[json!({"input": "Edit it.", "target": "two", "files": "large"})]);
    assert_eq!(rig.ok("eval")["score"], 1.0);
    assert_eq!(rig.get("large/7.txt"), "one");
}

#[test]
#[ignore = "slow"]
fn the_next_start_removes_the_workspaces_that_a_kill_left() {
    let rig =
        Rig::empty(|seen| if seen.tool_results().pop().is_some() { Act::Stall } else { obedient(seen) });
    rig.put("a.txt", "").put("temp/mine.txt", "");
    rows(&rig, &[json!({"input": "touch b", "target": "x", "files": "a.txt"})]);
    let left = || fs::read_dir(rig.path("temp")).unwrap().count() - 1;
    let mut child = rig.command(["eval"]).env("TMPDIR", rig.path("temp")).spawn().unwrap();
    wait_for(&rig.server, 2);
    let check = || rig.command(["check", "--offline"]).env("TMPDIR", rig.path("temp")).output().unwrap();
    let in_use = left();
    check();
    assert!(in_use > 0 && left() == in_use);
    signal(&child, "-9");
    child.wait().unwrap();
    check();
    assert_eq!(left(), 0);
}
