//! Nothing of the user's is lost or exposed.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

use super::*;

fn mode(rig: &Rig, path: &str) -> u32 {
    fs::metadata(rig.path(path)).unwrap().mode() & 0o7777
}

fn set_mode(rig: &Rig, path: &str, mode: u32) {
    fs::set_permissions(rig.path(path), fs::Permissions::from_mode(mode)).unwrap();
}

#[test]
fn undo_restores_modes_owners_links_and_folders() {
    let rig = Rig::new(12, 12, model);
    rig.put("harness/private/notes.md", "mine").put("shared.md", "shared");
    symlink("../shared.md", rig.path("harness/link.md")).unwrap();
    fs::hard_link(rig.path("harness/system.md"), rig.path("twin.md")).unwrap();
    let modes =
        [("harness/private/notes.md", 0o600), ("harness/private", 0o700), ("harness/system.md", 0o640)];
    // Only root can give a file away, so for anyone else this shows that the owner stays.
    for (path, mode) in modes {
        let _ = chown(rig.path(path), Some(1234), Some(1234));
        set_mode(&rig, path, mode);
    }
    let state =
        || modes.map(|(path, _)| fs::metadata(rig.path(path)).map(|it| (it.mode(), it.uid(), it.gid())).ok());
    let before = state();
    rig.editor(&format!("{TEACH_ALL}\nrm -r candidates/1/private candidates/1/link.md")).ok(ONCE);
    rig.ok("apply");
    assert_eq!(state(), [None, None, before[2]]);
    rig.ok("apply --undo");
    assert_eq!(state(), before);
    assert_eq!(fs::read_link(rig.path("harness/link.md")).unwrap().to_str(), Some("../shared.md"));
    assert_eq!(fs::metadata(rig.path("twin.md")).unwrap().nlink(), 2);
    assert_eq!(
        ["harness/private/notes.md", "shared.md", "twin.md"].map(|it| rig.get(it)),
        ["mine", "shared", "Answer.\n"]
    );
}

#[test]
fn apply_writes_nothing_unless_the_result_is_what_was_tested() {
    let rig = Rig::new(12, 12, model);
    rig.put("harness/other.md", "mine");
    symlink("system.md", rig.path("harness/alias.md")).unwrap();
    rig.editor(&format!(
        "{TEACH_ALL}\ncp candidates/1/system.md candidates/1/alias.md\necho a > candidates/2/notes.txt\necho b > candidates/2/other.md
         echo c >> candidates/3/system.md\necho d > candidates/4/a.md\nmkdir candidates/4/z\necho e > candidates/4/z/b.md"
    ));
    rig.ok("search --iterations 1 --candidates 4");
    let assert_refused = |candidate: usize, cause: &str| {
        let before = all_text(&rig.path("harness"));
        rig.run(&format!("apply search-1 {candidate}")).exits(2).tells(cause);
        assert_eq!(all_text(&rig.path("harness")).len(), before.len());
        rig.run("apply --undo").exits(2).tells("nothing to undo");
    };
    rig.put("harness/other.md", "newer");
    assert_refused(1, "newer edits in other.md");
    rig.put("harness/other.md", "mine").put(".gitignore", "*.txt\nz\n");
    assert_refused(2, "notes.txt would be ignored");
    assert_refused(3, "system.md and alias.md are one file");
    // A file that cannot be written, after one that could.
    rig.put("harness/z", "in the way");
    assert_refused(4, "b.md");
    rig.ok("apply search-1 1");
}

#[test]
fn run_keeps_hand_edits_and_fills_in_the_rows_that_failed() {
    let is_fixed = Switch::default();
    let switch = is_fixed.clone();
    let rig = Rig::new(4, 4, move |seen| match (task_number(seen), is_fixed.is_on()) {
        (Some(3), false) => refusal("no"),
        (Some(4), false) => Act::text(""),
        (number, _) => Act::text(format!("answer {}", number.unwrap_or_default())),
    });
    let line = "run --tasks new.csv --output out.csv";
    rig.put("new.csv", "input\nrow 1\nrow 2\n- row 3\nrow 4\n");
    let status = rig.run(line).status;
    rig.put("out.csv", "note,input,output\n=A1,row 4,\n,row 1,corrected\n,row 2,\n,'- row 3,\n").run(line);
    assert!(rig.get("out.csv").contains("corrected"));
    assert_eq!(status, 5);
    switch.set(true);
    for _ in 0..2 {
        rig.ok(line);
        assert_eq!(
            rig.get("out.csv"),
            "note,input,output\n=A1,row 4,answer 4\n,row 1,corrected\n,row 2,\n,'- row 3,answer 3\n"
        );
    }
    rig.put("out.csv", "input,answer\nrow 1,renamed\n")
        .run(line)
        .exits(2)
        .tells("no longer has the column `output`");
}

#[test]
#[ignore = "slow"]
fn run_exits_5_for_no_answer_and_a_fixed_harness_fills_in_only_the_blank_rows() {
    let rig = Rig::new(4, 4, model);
    rig.put("harness/harness.toml", "runner = 'command'\ncommand = ['sh', 'agent.sh']\n");
    rig.put("harness/agent.sh", "grep -q easy && echo first").put("new.csv", "input\neasy\nhard\n");
    rig.run("run hard").exits(5);
    rig.ok("run easy");
    let line = "run --tasks new.csv --output out.csv";
    rig.run(line).exits(5);
    rig.put("harness/agent.sh", "echo second").ok(line);
    assert_eq!(rig.get("out.csv"), "input,output\neasy,first\nhard,second\n");
    rig.put("new.csv", "input\neasy\n=new\nhard\n").ok(line);
    assert_eq!(rig.get("out.csv"), "input,output\neasy,first\nhard,second\n'=new,second\n");
    rig.put("harness/agent.sh", "true").run("run easy").exits(5);
}

#[test]
fn the_archives_folder_is_for_its_owner_alone() {
    let rig = Rig::new(4, 4, model);
    rig.ok("eval");
    assert_eq!(mode(&rig, ".lorimer"), 0o700);
    set_mode(&rig, ".lorimer", 0o755);
    rig.ok("runs");
    assert_eq!(mode(&rig, ".lorimer"), 0o700);
}

#[test]
#[ignore = "slow"]
fn no_default_export_holds_a_test_task_that_an_error_or_a_warning_quotes() {
    let rig = Rig::new(12, 12, model);
    let grader = format!(
        "import json, sys\ncase = json.load(sys.stdin)\nif '{CANARY}' in case['input']:\n    raise ValueError(case['input'])\n\
         print(json.dumps({{'score': float(case['output'] == 'yes')}}))\n"
    );
    rig.put("test.jsonl", rows(CANARY, 12).replacen("\"yes\"", &format!("\"{CANARY} label\""), 1));
    rig.put("grade.py", grader)
        .editor(TEACH_ALL)
        .set("[grader]\nkind = 'command'\ncommand = ['python3', 'grade.py']");
    for line in [ONCE, "eval --split test", "refine --k 1 --split test --limit 1"] {
        rig.run(line).tells(CANARY);
        for form in ["html", "markdown"] {
            let exported = rig.say(&format!("export {form}")).exits(0).stdout;
            assert!(!exported.contains(CANARY), "{form} of {line}");
        }
    }
}

#[test]
fn a_run_whose_search_tasks_are_test_tasks_now_is_exported_only_on_request() {
    let rig = Rig::new(4, 4, model);
    rig.ok("eval");
    rig.put("search.jsonl", rows("other", 4)).put("test.jsonl", rows("question", 4));
    for form in ["html", "markdown", "csv", "atif out", "dataset out.jsonl"] {
        rig.run(&format!("export {form}")).exits(2).tells("are test tasks now");
    }
    rig.say("export csv --with-test").exits(0).prints("question 1");
}

#[test]
fn keys_stay_out_of_a_tasks_files_and_of_imported_trajectories() {
    let rig = Rig::new(1, 1, model);
    rig.put("job/notes.txt", "").put("job/.env.local", "KEY=1").put("job/deep/credentials.json", "{}");
    rig.put("search.jsonl", json!({"input": "list", "target": "./notes.txt", "files": "job"}).to_string());
    rig.put("test.jsonl", json!({"input": CANARY, "target": "x", "files": "job"}).to_string());
    rig.put("harness/harness.toml", "runner = 'command'\ncommand = ['sh', '-c', 'find . -type f']\n");
    assert_eq!(rig.replace("lorimer.toml", "[tasks]", "[tasks]\nfiles = 'files'").ok("eval")["score"], 1.0);

    let key = format!("sk-ant-{}", "a1".repeat(30));
    let steps = json!([{"source": "user", "message": "Deploy."}, {"source": "agent", "message": format!("The key is {key}")}]);
    let trajectory = json!({"schema_version": "ATIF-v1.4", "session_id": "s", "agent": {"name": "a", "version": "1"}, "steps": steps});
    rig.put("trajectory.json", trajectory.to_string()).ok("import trajectory.json");
    let archive = all_text(&rig.path(".lorimer"));
    assert!(archive.contains("The key is") && !archive.contains("a1a1a1a1"));
}
