use serde_json::json;

use crate::rig::*;

fn searched() -> Rig {
    let rig = Rig::new(12, 12, model);
    rig.put("harness/old/notes.md", "stale").put("harness/other.md", "mine").put("harness/.env", "A=1");
    rig.editor(&format!("{TEACH_ALL}\nrm -r candidates/1/old\nmkdir candidates/1/bin\necho true > candidates/1/bin/go\nchmod +x candidates/1/bin/go"));
    rig.ok(ONCE);
    rig
}

#[test]
#[ignore = "slow"]
fn apply_shows_the_diff_writes_the_tested_bytes_and_can_be_undone() {
    let rig = searched();
    let report = rig.ok("show");
    rig.say("apply --dry-run").exits(0).prints("+know red.");
    assert_eq!(rig.get("harness/system.md"), "Answer.\n");
    rig.say("apply").exits(0).prints("+know red.").prints("Changed 3 files");
    assert!(!rig.path("harness/old").exists());
    assert_eq!(pick(&rig.ok("eval"), "harness spend.rollouts"), json!([report["best"]["harness"], 0]));
    assert_eq!(rig.ok("apply")["applied"], false);
    rig.ok("apply --undo");
    assert_eq!(
        (rig.ok("eval")["harness"].clone(), rig.get("harness/.env")),
        (report["baseline"]["harness"].clone(), "A=1".into())
    );
    rig.run("apply --undo").exits(2).tells("nothing to undo");
}

#[test]
fn newer_edits_are_never_overwritten_in_either_direction() {
    let rig = searched();
    rig.put("harness/system.md", "My newer prompt.").put("harness/bin/go", "mine too");
    rig.run("apply").exits(2).tells("bin/go, system.md");
    assert_eq!(
        (rig.get("harness/system.md"), rig.get("harness/old/notes.md")),
        ("My newer prompt.".into(), "stale".into())
    );

    // An edit made since to a file that the change leaves alone is no obstacle to undoing it, and stays.
    std::fs::remove_file(rig.path("harness/bin/go")).unwrap();
    rig.put("harness/system.md", "Answer.\n").ok("apply");
    let applied = rig.get("harness/system.md");
    rig.put("harness/system.md", "Edited after.").run("apply --undo").exits(2).tells("system.md");
    rig.put("harness/system.md", applied).put("harness/other.md", "newer").ok("apply --undo");
    assert_eq!(rig.get("harness/other.md"), "newer");
}

#[test]
fn a_winner_that_tested_worse_is_applied_only_by_name() {
    let rig = Rig::new(12, 12, |seen| {
        let passes = seen.system.contains("know") != seen.last_user().contains(CANARY);
        lorimer_testkit::Act::text(if passes { "yes" } else { "no" })
    });
    assert_eq!(rig.editor(TEACH_ALL).ok(ONCE)["verdict"], "worse");
    rig.run("apply").exits(2).tells("lorimer apply search-1 1");
    rig.run("apply search-1 1").exits(0).tells("not shown to be better");
}

#[test]
fn one_candidate_replaces_another() {
    let rig = Rig::new(4, 4, model);
    rig.editor(&format!("{TEACH_ALL}\necho a > candidates/2/notes.txt"));
    rig.ok("search --iterations 1 --candidates 2");
    rig.ok("apply search-1 1");
    assert_eq!(rig.ok("apply search-1 2")["files"], json!(["notes.txt", "system.md"]));
    assert_eq!(rig.get("harness/system.md"), "Answer.\n");
}
