//! `archive/try`: an editor runs a draft before it submits it.

use std::fs;
use std::time::Duration;

use lorimer_testkit::{Act, Protocol, Seen, Server};
use serde_json::json;

use crate::clis::{self, Cli};
use crate::rig::*;

/// Defines `try NAME ARGUMENTS...`, which keeps the output and the exit status in `reports/NAME`, and `$tasks`.
const PRELUDE: &str = r#"try() { name=$1; shift; archive/try "$@" > reports/$name 2>&1 && echo "status 0" >> reports/$name || echo "status $?" >> reports/$name; }
tasks=$(sed 1d archive/candidates/0000/scores.tsv | cut -f 1)"#;

fn report(rig: &Rig, name: &str) -> String {
    fs::read_to_string(rig.editor_folder().join("reports").join(name)).unwrap()
}

#[track_caller]
fn assert_reports(rig: &Rig, name: &str, parts: &[&str]) {
    let text = report(rig, name);
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in {name}:\n{text}"));
}

fn calls_with(rig: &Rig, word: &str) -> usize {
    rig.server.seen().iter().filter(|seen| seen.system.contains(word)).count()
}

#[test]
fn tries_are_graded_billed_and_capped_and_are_no_evidence() {
    let rig = Rig::new(8, 8, model);
    rig.editor(&format!(
        "{PRELUDE}
         echo 'draft. forget' > candidates/1/system.md; try bad 1; try again 1
         echo 'know red. know green. know blue.' > candidates/1/system.md
         try many 1 $tasks; try good 1
         echo 'draft. another' > candidates/2/system.md; try spent 2; rm -r candidates/2"
    ));
    let found = rig.ok("search --iterations 1 --candidates 2 --no-race");
    assert_reports(&rig, "bad", &["Try 2 of 4", "score 0", "Feedback:", "archive/tries/1-2.md", "status 0"]);
    assert_eq!(report(&rig, "again"), report(&rig, "bad"));
    assert_reports(&rig, "good", &["Try 4 of 4", "score 1"]);
    for name in ["many", "spent"] {
        assert_reports(&rig, name, &["more than is left", "status 1"]);
    }
    assert!(rig.get(".lorimer/runs/1/editor/archive/tries/1-1.md").contains("draft. forget"));
    assert_eq!(calls_with(&rig, "draft."), 2);
    // The baseline, the tries, the candidate, and both sides of the test.
    assert_eq!(found["spend"]["rollouts"], 8 + 4 + 8 + 16);
    assert_eq!(pick(&rig.lineage()[1], "rollouts score"), json!([8, 1.0]));
    let shown = rig.ok("show search-1 1");
    assert!(shown["results"].as_array().unwrap().iter().all(|it| it["trial"] == 0), "{shown}");
    assert!(!all_text(&rig.editor_folder()).contains(CANARY));
}

#[test]
fn a_tried_draft_meets_the_guards_of_a_submitted_one() {
    let rig = Rig::new(4, 4, model);
    rig.put("harness/rules.txt", "Mine.")
        .put("lorimer.toml", format!("pinned = ['rules.txt']\n{}", rig.get("lorimer.toml")));
    rig.replace("search.jsonl", "red question 1", "red and a question with many words of its own");
    rig.editor(&format!(
        "{PRELUDE}
         try same 1; try missing 9; try usage one
         echo changed > candidates/1/rules.txt; try pinned 1; try task 1 nothing
         echo 'red and a question with many words of its own' > candidates/2/system.md; try copied 2
         echo 'tool = []' > candidates/3/harness.toml; try broken 3
         ln -s {0}/test.jsonl candidates/4/guardrails.md; try link 4
         rm -r candidates/4; ln -s {0}/harness candidates/4; try linked 4; rm -r candidates/*",
        rig.path("").display()
    ));
    assert_eq!(rig.ok("search --iterations 1 --candidates 4")["spend"]["rollouts"], 4);
    let refusals = [
        ("same", "same as candidate 0"),
        ("missing", "no such folder"),
        ("pinned", "which is pinned"),
        ("task", "no search task `nothing`"),
        ("copied", "specific to search task"),
        ("broken", "does not load"),
        ("link", "symbolic link"),
        ("linked", "no such folder"),
    ];
    refusals.iter().for_each(|(name, reason)| assert_reports(&rig, name, &[reason, "status 1"]));
    assert_reports(&rig, "usage", &["usage:", "status 2"]);
}

#[test]
fn a_try_shows_no_more_than_the_view_allows() {
    let rig = Rig::new(4, 4, |seen| if knows(seen) { model(seen) } else { Act::text("a telling reply") });
    rig.editor(&format!("{PRELUDE}\necho forget > candidates/1/system.md; try it 1"))
        .set("view = 'scores'")
        .ok(ONCE);
    assert_reports(&rig, "it", &["score 0\n"]);
    let all = all_text(&rig.editor_folder());
    assert!(!all.contains("telling reply") && !all.contains("red question"));
}

#[test]
fn the_allowance_is_a_small_share_of_the_budget_and_can_be_turned_off() {
    let script = "cp archive/budget.json brief.md reports/; ls archive > reports/files";
    // Of 72 rollouts, the baseline takes 8 and the test 16.
    let cases = [
        ("[budget]\nrollouts = 72", json!([48, 2])),
        ("[budget]\nrollouts = 40", json!([16, 0])),
        ("tries = 0", json!([null, 0])),
    ];
    for (settings, expected) in cases {
        let rig = Rig::new(8, 8, model);
        rig.editor(script).set(settings).ok("search --iterations 1 --candidates 1 --no-race");
        let budget = serde_json::from_str(&report(&rig, "budget.json")).unwrap();
        assert_eq!(pick(&budget, "rollouts_left tries"), expected);
        let (brief, is_on) = (report(&rig, "brief.md"), expected[1] != 0);
        assert_eq!((brief.contains("archive/try"), report(&rig, "files").contains("try\n")), (is_on, is_on));
        assert_eq!(brief.contains(&format!("about {} more rollouts", expected[0])), !expected[0].is_null());
    }
}

#[test]
fn the_allowance_holds_across_a_kill_and_nothing_is_paid_for_twice() {
    let rig = Rig::new(8, 8, model);
    rig.editor(&format!(
        "{PRELUDE}
         echo 'draft one' > candidates/1/system.md; try first 1; cp brief.md reports/
         test -e reports/resumed || {{ touch reports/tried; sleep 600; }}
         echo 'draft two' > candidates/1/system.md; try second 1; rm -r candidates/1"
    ))
    .set("tries = 2\n[budget]\nrollouts = 200\nusd = 5");
    let mut child = rig.start(ONCE);
    while !rig.editor_folder().join("reports/tried").exists() {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(20));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    let before = ["first", "brief.md"].map(|name| report(&rig, name));
    fs::write(rig.editor_folder().join("reports/resumed"), "").unwrap();
    assert_eq!(rig.ok(ONCE)["spend"]["rollouts"], 8 + 2);
    assert_eq!(["first", "brief.md"].map(|name| report(&rig, name)), before);
    assert_reports(&rig, "second", &["more than is left"]);
    assert_eq!(calls_with(&rig, "draft"), 2);
}

#[test]
fn an_agent_editor_waits_for_a_slow_try_by_repeating_the_command() {
    let rig =
        Rig::new(4, 4, |seen| model(seen).after(Duration::from_secs(seen.system.contains("know").into())));
    let editor = Server::start(|seen: &Seen| match seen.tool_results().len() {
        0 => Act::tool("shell", json!({"command": format!("{TEACH_ALL}; archive/try --wait 0 1")})),
        1 => Act::tool("shell", json!({"command": "archive/try 1"})),
        _ => Act::text("Done."),
    });
    let found = rig
        .set(&editor.model_toml("editor", Protocol::Chat))
        .ok("search --iterations 1 --candidates 1 --no-race");
    let last = editor.seen().pop().unwrap();
    let results = last.tool_results();
    assert!(results[0].contains("still running") && results[1].contains("Try 2 of 4"), "{results:?}");
    assert_eq!(found["spend"]["rollouts"], 4 + 2 + 4 + 8);
}

#[test]
#[cfg(target_os = "linux")]
fn the_evolver_can_try_a_draft_under_landlock_too() {
    let rig = Rig::new(8, 8, model);
    rig.editor(&format!("{PRELUDE}\n{TEACH_ALL}; try it 1; grep -q archive/try brief.md"))
        .set("[sandbox]\nkind = 'landlock'");
    assert_eq!(rig.ok("evolve --iterations 1")["best_candidate"], 1);
    assert_reports(&rig, "it", &["score 1", "status 0"]);
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn each_cli_can_try_a_draft() {
    for cli in [Cli::Codex, Cli::Claude, Cli::Opencode] {
        let editor = Server::start(move |seen| match seen.tool_results().len() {
            0 => cli.shell(&format!("{TEACH_ALL}; archive/try 1")),
            _ => Act::text("Done."),
        });
        let rig = Rig::new(4, 4, model);
        rig.set(&editor.model_toml("editor", cli.protocol()));
        clis::run(
            rig.set(&format!("[editor]\nkind = '{}'\n[sandbox]\nkind = 'bubblewrap'", cli.name())),
            ONCE,
        )
        .exits(0);
        let last = editor.seen().pop().unwrap();
        assert!(last.tool_results()[0].contains("score 1"), "{}: {:?}", cli.name(), last.tool_results());
    }
}
