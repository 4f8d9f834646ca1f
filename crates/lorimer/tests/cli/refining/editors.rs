//! The editors that need no model, and code in place of the selector and the reflector.

use serde_json::json;

use super::*;
use crate::rig::pick;

#[test]
#[ignore = "slow"]
fn a_command_edits_in_the_usual_folder_and_code_selects_and_reflects() {
    let rig = tasks(&[("one", "art"), ("two", "art")], executor);
    rig.editor(
        "test -f brief.md -a -d scratch -a $LORIMER_CANDIDATES = 1
         touch archive/planted 2>/dev/null && exit 1
         echo mark-agg1 >> candidates/1/system.md
         echo \"{\\\"hypothesis\\\": \\\"$LORIMER_ROLE saw $(ls archive/library/harnesses 2>/dev/null | wc -l)\\\"}\" > candidates/1.json",
    );
    let report = rig.ok("refine --k 2");
    assert_eq!(pick(&report, "code_stands_in editor_model score spend.calls"), json!([true, null, 1.0, 16]));
    let summary = summary(&report["tasks"][1]);
    let notes = ["general", "general", "domain", "domain", "composer", "composer"]
        .map(|role| format!("{role} saw 1"));
    assert_eq!(each(&summary["stages"], "notes"), json!(notes));
    assert_eq!(pick(&summary, "selection.by reflection.by"), json!(["code", "code"]));
    assert!(report["tasks"][0]["lesson"].as_str().unwrap().contains("+mark-agg1"));
    rig.say("show").prints("code stood in for the selector and the reflector");
}

#[test]
#[ignore = "slow"]
fn code_takes_the_most_common_deliverable_and_draws_no_lesson_from_an_edit_with_no_effect() {
    let rig = tasks(&[("one", "art")], executor);
    rig.editor("echo mark-$LORIMER_STAGE >> candidates/1/system.md");
    assert_eq!(pick(&rig.ok("refine --k 2")["tasks"][0], "output entry"), json!(["plain", null]));
    rig.put("edit.sh", "echo Please. >> candidates/1/system.md");
    assert_eq!(pick(&rig.ok("refine")["tasks"][0], "selection.chosen entry"), json!(["agg1", null]));
}

#[test]
fn the_catalog_proposes_a_processor_in_each_scope_and_composes_them() {
    let rig = tasks(&[("one", "art")], executor);
    rig.set("[editor]\nkind = 'catalog'");
    let task = rig.ok("refine --published")["tasks"][0].clone();
    let notes = each(&summary(&task)["stages"], "notes");
    assert!(
        notes[0].as_str().unwrap().starts_with("add second_check")
            && notes[1].as_str().unwrap().starts_with("add step_by_step")
    );
    let spec = read(&task["folder"], "harness/harness.toml");
    assert!(spec.contains("second_check") && spec.contains("step_by_step"), "{spec}");
    assert_eq!(rig.ok("refine --k 2 --mode sequential")["spend"]["rollouts"], 8);
}

#[test]
fn a_person_is_waited_for_at_each_stage() {
    let rig = tasks(&[("one", "art")], executor);
    rig.set("[editor]\nkind = 'manual'");
    let folders = || {
        let report = rig.run("refine").exits(3).tells("waiting for your edits").json();
        report["editor_folders"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it.as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let [general, domain] = <[String; 2]>::try_from(folders()).unwrap();
    assert!(rig.get(&format!("{general}/brief.md")).contains("Write them in `notes.md`"));
    rig.put(&format!("{general}/candidates/1/system.md"), "mark-mine")
        .put(&format!("{domain}/candidates/1/harness.toml"), "tols = 1");
    rig.run("refine").exits(3).tells("dom1: harness.toml, line 1");
    std::fs::remove_file(format!("{domain}/candidates/1/harness.toml")).unwrap();
    rig.put(&format!("{domain}/notes.md"), "Nothing to add.");
    let [composer] = <[String; 1]>::try_from(folders()).unwrap();
    assert!(rig.get(&format!("{composer}/archive/pool/inv1/produced.md")).contains("mark-mine"));
    rig.put(&format!("{composer}/candidates/1/system.md"), "mark-agg1");
    assert_eq!(pick(&rig.ok("refine"), "score spend.rollouts"), json!([1.0, 4]));
}

#[test]
#[ignore = "slow"]
fn a_memory_harness_learns_from_the_examples_and_from_no_task() {
    let rig = tasks(&[("one", "art"), ("two", "art")], executor);
    rig.put("examples.jsonl", rows(&[("two", "art"), ("three", "art")]));
    rig.replace("lorimer.toml", "[tasks]", "[tasks]\nexamples = 'examples.jsonl'").editor("true");
    rig.put(
        "harness/harness.toml",
        "runner = 'command'\ncommand = ['python3', 'agent.py']\n[memory]\nmode = 'offline'",
    );
    rig.put(
        "harness/agent.py",
        "from lorimer import Memory\nclass Seen(Memory):\n    seen = []\n    def predict(self, text): return ' '.join(self.seen)\n    \
         def learn_from_batch(self, batch): self.seen += [it.input for it in batch]\n    def get_state(self): return self.seen\n    \
         def set_state(self, state): self.seen = state\nSeen().serve()\n",
    );
    let report = rig.run("refine --limit 1").exits(0).tells("left out of the harness's examples").json();
    assert_eq!(report["tasks"][0]["output"], "three");
}
