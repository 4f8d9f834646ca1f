//! What the editors of a repository's agent files have to work with.

use crate::rig::*;

/// A task folder whose one file of code is `before`, and which its solution makes `after`.
fn task(rig: &Rig, folder: &str, [before, after]: [&str; 2], helper: &str) {
    let put = |name: &str, text: &str| rig.put(&format!("tasks/{folder}/{name}"), text);
    put("instruction.md", &format!("Mend {folder}."));
    put("task.toml", "[environment]\nnetwork_mode = 'no-network'\n");
    put("tests/test.sh", "#!/bin/sh\necho 0 > /logs/verifier/reward.txt\n");
    put("workspace/core.py", before);
    put("workspace/helper.py", helper);
    put("workspace/Makefile", "check:\n\tpytest\n");
    put("solution/files/core.py", after);
}

#[test]
#[ignore = "needs bubblewrap"]
fn an_editor_has_a_checkout_without_held_out_fixes_and_its_scripts_run() {
    let rig = Rig::empty(model);
    task(&rig, "search/one", ["low = 1\nhigh = size - 1\n", "low = 0\nhigh = size - 1\n"], "helps = True\n");
    task(&rig, "test/two", ["low = 0\nhigh = size\n", "low = 0\nhigh = size - 1\n"], "helps = True\n");
    rig.put("harness.toml", "tools = ['shell']\n").put("system.md", "Work.\n");
    let model = rig.server.model_toml("main", lorimer_testkit::Protocol::Chat);
    let settings = "harness = '.'\ninclude = ['/system.md', '/harness.toml', '/scripts']\n\
                    [tasks]\nsearch = 'tasks/search'\ntest = 'tasks/test'\n[grader]\nkind = 'harbor'\n";
    rig.put("lorimer.toml", format!("{settings}{model}price = {{ input = 1, output = 1 }}\n"));
    rig.editor("mkdir candidates/1/scripts; echo 'print(6 * 7)' > candidates/1/scripts/answer.py");
    rig.ok(ONCE);

    let folder = rig.editor_folder();
    let checkout = all_text(&folder.join("archive/checkout"));
    assert!(checkout.contains("pytest") && checkout.contains("helps = True"), "{checkout}");
    assert!(checkout.contains("withheld") && !checkout.contains("size - 1"), "{checkout}");
    assert!(std::fs::read_to_string(folder.join("brief.md")).unwrap().contains("`archive/checkout/`"));

    rig.say("apply search-1 1").exits(0);
    assert_eq!(std::process::Command::new(rig.path("scripts/answer.py")).output().unwrap().stdout, b"42\n");
}
