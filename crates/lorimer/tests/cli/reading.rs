//! `runs`, `show` and `diff`, and the archive's format.

use std::fs;

use serde_json::json;

use crate::rig::*;

#[test]
fn an_empty_project_says_what_to_run() {
    let rig = Rig::new(4, 4, model);
    rig.say("runs").exits(0).prints("lorimer eval");
    for command in ["show", "diff", "frontier", "apply"] {
        rig.run(command).exits(2).tells("lorimer search");
    }
    assert!(!rig.path(".lorimer").exists());
}

#[test]
fn runs_show_and_diff_read_the_archive() {
    let rig = Rig::new(12, 12, model);
    let report = rig.editor(TEACH_ALL).ok(ONCE);
    rig.ok("eval --split test --from search-1");
    let runs: Vec<_> =
        rig.ok("runs")["runs"].as_array().unwrap().iter().map(|run| pick(run, "run verdict score")).collect();
    assert_eq!(json!(runs), json!([["eval-2", null, 1.0], ["search-1", "better", null]]));
    assert_eq!(pick(&rig.ok("show 1"), "verdict spend"), pick(&report, "verdict spend"));
    assert_eq!(
        rig.say("diff").stdout,
        "--- a/system.md\n+++ b/system.md\n@@ -1 +1,2 @@\n Answer.\n+know red. know green. know blue.\n"
    );
    rig.say("diff search-1 best baseline").prints("-know red.");
    rig.say("show search-1 0").exits(0).prints("9 rollouts that fell short").prints("red question 1");
    rig.run("show search-9").exits(2).tells("lorimer runs");
    rig.run("show search-1 7").exits(2).tells("no candidate `7`");
}

#[test]
#[ignore = "slow"]
fn uses_of_the_test_split_are_counted_across_runs() {
    let rig = Rig::new(12, 12, model);
    assert_eq!(rig.ok("eval --split test")["test_uses"], 1);
    rig.editor(TEACH_ALL).say(ONCE).prints("have been used 2 times");
    rig.put("test.jsonl", rows("other", 12));
    assert_eq!(rig.ok(ONCE)["test_uses"], 1);
}

#[test]
fn an_archive_from_a_newer_release_or_a_damaged_one_is_refused_untouched() {
    let rig = Rig::new(4, 4, model);
    rig.ok("eval");
    let path = rig.path(".lorimer/archive.sqlite");
    let mut bytes = fs::read(&path).unwrap();
    // SQLite keeps `user_version` at bytes 60 to 63.
    assert_eq!(bytes[60..64], [0, 0, 0, 4]);
    bytes[63] = 99;
    fs::write(&path, &bytes).unwrap();
    rig.run("eval").exits(2).tells("newer Lorimer");
    assert_eq!(fs::read(&path).unwrap(), bytes);
    fs::write(&path, "not a database, but long enough to be taken for one's header".repeat(9)).unwrap();
    rig.run("runs").exits(2).tells("damaged");
}
