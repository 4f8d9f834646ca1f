//! The shell and the file tools: what they tell the model, and what they cannot reach.

use std::os::unix::fs::{PermissionsExt, symlink};

use lorimer_runtime::{Setting, Workspace};
use lorimer_testkit::Act;
use serde_json::{Value, json};

use crate::rig::*;

const SIX: &str = "tools = ['shell', 'read', 'write', 'edit', 'glob', 'grep']";

/// The results of these calls, in a workspace that `prepare` has filled and in which `archive` is protected.
async fn call<const N: usize>(prepare: impl FnOnce(&Rig), calls: [(&str, Value); N]) -> (Rig, [String; N]) {
    let rig = Rig::new([Act::tools(calls)]);
    rig.put("archive/score.txt", "0.5\n");
    prepare(&rig);
    let (agent, session) = (compose(&harness(SIX).with("notes/tip.md", "A tip.\n")), rig.session());
    let protect = [rig.path("archive")];
    agent.run(Setting { protect: &protect, ..rig.setting("task", &session) }).await.unwrap();
    let results = rig.results().try_into().unwrap();
    (rig, results)
}

#[tokio::test]
#[ignore = "slow"]
async fn the_shell_reports_both_streams_its_status_and_its_limits() {
    let sh = |command: &str| ("shell", json!({ "command": command }));
    let long = format!("echo {} | wc -c", "x".repeat(200_000));
    let calls = [
        sh("echo out; echo err >&2; cat; exit 3"),
        sh("true"),
        sh("seq 100000"),
        ("shell", json!({ "command": "echo begun; sleep 100", "seconds": 3 })),
        sh("yes"),
        sh("env; cat $LORIMER_HARNESS/notes/tip.md"),
        sh(&long),
        ("shell", json!({ "script": "ls" })),
    ];
    let (_, [failed, quiet, clipped, late, flood, env, long, wrong]) = call(|_| {}, calls).await;
    assert_eq!([failed, quiet, long], ["out\nerr\n[Exit status 3.]", "(no output)", "200001"]);
    holds(&clipped, ["1\n2\n", "left out", "\n100000\n"]);
    holds(late, ["begun", "ran out of time"]);
    holds(&flood, ["limit on output"]);
    assert!(clipped.len().max(flood.len()) < 31_000);
    assert!(env.ends_with("A tip.") && !env.contains("API_KEY") && !env.contains("BASE_URL"), "{env}");
    holds(wrong, ["`command` is required", "[script]"]);
}

#[tokio::test]
async fn read_pages_long_files_and_long_lines() {
    let prepare = |rig: &Rig| {
        rig.put("long.txt", (1..=2500).map(|number| format!("line {number}\r\n")).collect::<String>());
        rig.put("wide.json", format!("{}end", "é".repeat(6000)));
        rig.put("image.png", b"\x89PNG\0\0");
    };
    let calls = [
        ("read", json!({ "file_path": "long.txt" })),
        ("read", json!({ "path": "long.txt", "offset": 2499 })),
        ("read", json!({ "path": "long.txt", "offset": 9999 })),
        ("read", json!({ "path": "wide.json" })),
        ("read", json!({ "path": "wide.json", "offset": 1, "limit": 1, "column": 6000 })),
        ("read", json!({ "path": "." })),
        ("read", json!({ "path": "image.png" })),
        ("read", json!({ "path": "lnog.txt" })),
        ("read", json!({ "path": "$LORIMER_HARNESS/notes/tip.md" })),
    ];
    let (_, [first, last, past, wide, rest, folder, binary, absent, own]) = call(prepare, calls).await;
    assert!(
        first.starts_with("1\tline 1\n2\t")
            && first.ends_with("[Lines 1-2000 of 2500. For more, read with offset=2001.]")
    );
    assert_eq!([last, rest, own], ["2499\tline 2499\n2500\tline 2500\n", "1\téend\n", "1\tA tip.\n"]);
    assert_eq!(folder, "archive/\nimage.png\nlong.txt\nwide.json\n");
    holds(past, ["only 2500 lines"]);
    holds(wide, ["1003 more characters", "column=5001"]);
    holds(binary, ["binary file of 6 bytes"]);
    holds(absent, ["does not exist", "long.txt"]);
}

#[tokio::test]
async fn an_edit_is_made_whole_or_not_at_all() {
    let source = "def f():\n    return 1\n\ndef g():\n    return 1\n";
    let edit = |old: &str| ("edit", json!({ "path": "a.py", "old": old, "new": "x" }));
    let calls =
        [edit("def g():\n     return 1"), edit("return 1"), edit("def g():\n    return 2"), edit("nothing")];
    let (rig, [space, twice, near, absent]) = call(|rig| rig.put("a.py", source), calls).await;
    holds(space, ["Nothing was changed", "line 4", "only in whitespace", "5\t    return 1"]);
    holds(twice, ["2 times", "lines 2, 5", "all=true"]);
    holds(near, ["near line 4"]);
    holds(absent, ["Read the file again"]);
    assert_eq!(rig.get("a.py").unwrap(), source);

    let prepare = |rig: &Rig| {
        rig.put("run.sh", "one\r\ntwo\r\ntwo\r\n");
        std::fs::set_permissions(rig.path("run.sh"), PermissionsExt::from_mode(0o755)).unwrap();
    };
    let calls = [
        ("edit", json!({ "file_path": "run.sh", "old_string": "one\ntwo", "new_string": "1\ntwo" })),
        ("edit", json!({ "path": "run.sh", "old": "two", "new": "2", "replace_all": true })),
        ("write", json!({ "path": "new/deep/b.txt", "content": "b\n" })),
    ];
    let (rig, [once, all, written]) = call(prepare, calls).await;
    holds(once + &all + &written, ["1 place", "1\t1\n", "2 places", "Created new/deep/b.txt: 1 line."]);
    assert_eq!([rig.get("run.sh").unwrap(), rig.get("new/deep/b.txt").unwrap()], ["1\r\n2\r\n2\r\n", "b\n"]);
    assert_ne!(rig.path("run.sh").metadata().unwrap().permissions().mode() & 0o100, 0);
}

#[tokio::test]
async fn glob_and_grep_find_and_page() {
    let prepare = |rig: &Rig| {
        for (name, text) in [
            ("a.py", "one\nTwo\nthree\n"),
            ("src/b.py", "two\n"),
            ("src/c.md", "two\n"),
            (".git/d.py", "two\n"),
        ] {
            rig.put(name, text);
        }
        symlink(".", rig.path("src/again")).unwrap();
    };
    let calls = [
        ("glob", json!({ "pattern": "**/*.py" })),
        ("glob", json!({ "pattern": "src/*.{py,md}", "limit": 1 })),
        ("glob", json!({ "pattern": "*.md" })),
        ("grep", json!({ "pattern": "two", "glob": "*.py", "ignore_case": true })),
        ("grep", json!({ "pattern": "T\\w+", "path": "a.py", "context": 1 })),
        ("grep", json!({ "pattern": "two", "files_only": true, "offset": 2 })),
        ("grep", json!({ "pattern": "f(" })),
    ];
    let (_, [deep, paged, none, found, around, files, invalid]) = call(prepare, calls).await;
    assert_eq!(deep, "a.py\nsrc/b.py\n");
    holds(paged, ["src/b.py\n[Showing 1-1 of 2 files", "offset=2"]);
    holds(none, ["No files match", "`**/`"]);
    assert_eq!(
        [found, around, files],
        ["a.py:2:Two\nsrc/b.py:1:two\n", "a.py-1-one\na.py:2:Two\na.py-3-three\n--\n", "src/c.md (1 line)\n"]
    );
    holds(invalid, ["not a valid regular expression"]);
}

#[tokio::test]
async fn no_path_link_or_pipe_leads_outside_or_into_what_is_protected() {
    let elsewhere = Workspace::new();
    let outside = elsewhere.path().unwrap().to_owned();
    std::fs::write(outside.join("answers.txt"), "the answer").unwrap();
    let prepare = |rig: &Rig| {
        symlink(&outside, rig.path("out")).unwrap();
        symlink(outside.join("made.txt"), rig.path("dangling")).unwrap();
        symlink("archive", rig.path("alias")).unwrap();
        assert!(std::process::Command::new("mkfifo").arg(rig.path("pipe")).status().unwrap().success());
    };
    let (read, write) = (
        |path: &str| ("read", json!({ "path": path })),
        |path: &str| ("write", json!({ "path": path, "content": "1" })),
    );
    let climb = format!("../{}/answers.txt", outside.file_name().unwrap().display());
    let calls = [
        ("shell", json!({ "command": "echo 1 > archive/score.txt" })),
        read(outside.join("answers.txt").to_str().unwrap()),
        read(&climb),
        read(&format!("absent/../{climb}")),
        read("out/answers.txt"),
        read("pipe"),
        write("pipe"),
        write("out/made.txt"),
        write("dangling"),
        write("archive/score.txt"),
        write("alias/new/file"),
        write("$LORIMER_HARNESS/system.md"),
        ("edit", json!({ "path": "alias/score.txt", "old": "0.5", "new": "1" })),
        ("glob", json!({ "pattern": "out/*" })),
        ("grep", json!({ "pattern": "answer" })),
        read("alias/score.txt"),
    ];
    let (rig, [shell, refused @ .., grep, allowed]) = call(prepare, calls).await;
    holds(shell, ["Exit status"]);
    assert!(
        refused.iter().all(|result| result.starts_with("Error: ") && !result.contains("the answer")),
        "{refused:#?}"
    );
    holds(grep, ["No matches"]);
    assert!(!rig.path("archive/new").exists());
    assert_eq!((allowed.as_str(), std::fs::read_dir(&outside).unwrap().count()), ("1\t0.5\n", 1));
}

#[tokio::test]
async fn a_write_does_not_go_through_a_hard_link() {
    let prepare = |rig: &Rig| std::fs::hard_link(rig.path("archive/score.txt"), rig.path("twin")).unwrap();
    let (rig, _) = call(prepare, [("write", json!({ "path": "twin", "content": "1" }))]).await;
    assert_eq!([rig.get("twin").unwrap(), rig.get("archive/score.txt").unwrap()], ["1", "0.5\n"]);
}

#[tokio::test]
async fn a_link_swapped_in_during_a_read_leads_nowhere() {
    let elsewhere = Workspace::new();
    std::fs::write(elsewhere.path().unwrap().join("file"), "the answer").unwrap();
    let rig = Rig::new([Act::tools(vec![("read", json!({ "path": "spot/file" })); 300])]);
    rig.put("folder/file", "harmless");
    symlink(elsewhere.path().unwrap(), rig.path("link")).unwrap();
    let (root, (stop, stopped)) = (rig.path(""), std::sync::mpsc::channel::<()>());
    let swapper = std::thread::spawn(move || {
        for name in ["folder", "link"]
            .iter()
            .cycle()
            .take_while(|_| stopped.try_recv() == Err(std::sync::mpsc::TryRecvError::Empty))
        {
            std::fs::rename(root.join(name), root.join("spot")).unwrap();
            std::fs::rename(root.join("spot"), root.join(name)).unwrap();
        }
    });
    rig.run(&harness(SIX), "task").await;
    drop(stop);
    swapper.join().unwrap();
    assert!(rig.results().len() == 300 && !rig.results().concat().contains("the answer"));
}

#[tokio::test]
async fn the_projects_settings_stay_hidden_when_it_is_the_workspace() {
    let mut rig = Rig::new([Act::tools([
        ("read", json!({ "path": "lorimer.toml" })),
        ("grep", json!({ "pattern": "models" })),
    ])]);
    rig.workspace = Workspace::at(rig.project.path().unwrap());
    rig.run(&harness(SIX), "task").await;
    holds(rig.results().concat(), ["outside what you can reach", "No matches in 0 files"]);
}
