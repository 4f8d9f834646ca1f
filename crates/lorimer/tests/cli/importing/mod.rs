//! `import` on transcripts and logs. `lorimer-transcripts` has the tests of each format, and `judging::atif` those of ATIF.

mod clis;

use std::fs;

use lorimer_archive::Archive;
use lorimer_transcripts::Transcript;
use serde_json::{Value, json};

use crate::rig::{CANARY, ONCE, Rig, TEACH_ALL, all_text, model, pick};
use crate::using::Serving;

/// A session of Codex in which the user and the agent take turns. A turn that starts with `$` is a command.
pub fn session(id: &str, meta: Value, turns: &[&str]) -> String {
    let mut meta = json!({"type": "session_meta", "payload": meta});
    meta["payload"]["id"] = id.into();
    let items = turns.iter().zip(["user", "assistant"].into_iter().cycle()).map(|(text, role)| {
        let item = match text.strip_prefix("$ ") {
            Some(cmd) => json!({"type": "function_call", "name": "exec_command", "call_id": "c", "arguments": json!({"cmd": cmd}).to_string()}),
            None => json!({"type": "message", "role": role, "content": text}),
        };
        json!({"type": "response_item", "payload": item})
    });
    [meta].into_iter().chain(items).map(|row| format!("{row}\n")).collect()
}

fn stored(rig: &Rig) -> Vec<Transcript> {
    let archive = Archive::open(&rig.path("")).unwrap();
    archive.import_ids().unwrap().into_iter().map(|id| archive.import(id).unwrap().unwrap()).collect()
}

#[test]
fn what_is_known_is_skipped_and_a_session_that_grew_replaces_its_copy() {
    let rig = Rig::empty(model);
    let counts = |line: &str| pick(&rig.ok(line), "imported updated known total");
    let (short, long) =
        (session("a", json!({}), &["Count.", "7"]), session("a", json!({}), &["Count.", "7", "No.", "8"]));
    rig.put("logs/a.jsonl", &short).put("logs/b.jsonl", session("b", json!({}), &["Shear.", "Done."]));
    rig.say("import logs").exits(0).prints("Imported 2 trajectories (Codex: 2).");

    // With its size and time unchanged, a file is not read again.
    let file = rig.path("logs/b.jsonl");
    let written = file.metadata().unwrap().modified().unwrap();
    rig.replace("logs/b.jsonl", "Shear.", "Sheer.");
    fs::File::options().write(true).open(file).unwrap().set_modified(written).unwrap();
    assert_eq!(counts("import logs"), json!([0, 0, 2, 2]));

    rig.put("logs/a.jsonl", format!("{long}{{\"type\": \"resp"));
    let report =
        rig.run("import logs").exits(0).tells("a.jsonl, line 6: it is not JSON: it is cut short").json();
    assert_eq!(pick(&report, "imported updated known total"), json!([0, 1, 1, 2]));
    rig.put("backup/old.jsonl", short);
    assert_eq!(counts("import backup"), json!([0, 0, 1, 2]));
    assert_eq!(stored(&rig).iter().map(|it| it.trajectory.steps.len()).max(), Some(4));
    assert_eq!(rig.ok("import --clear")["cleared"], 2);
    assert_eq!(counts("import logs"), json!([2, 0, 0, 2]));
}

#[test]
#[ignore = "slow"]
fn an_editor_gets_the_newest_of_many_imports_with_no_key_and_no_test_task() {
    let rig = Rig::new(8, 8, model);
    let request = |time: usize, text: &str| {
        format!(
            "{}\n",
            json!({"timestamp": time, "request": {"messages": [{"role": "user", "content": text}]}, "response": "Done."})
        )
    };
    let keys = format!("Deploy with sk-ant-{} or {}.", "a1".repeat(30), crate::rig::KEY);
    let newest = [request(9000, &keys), request(9001, &format!("easy {CANARY} 0"))];
    rig.put(
        "logs/chat.jsonl",
        (1..1100).map(|n| request(n, &format!("Order <{n}>"))).chain(newest).collect::<String>(),
    );
    let filler = "filler ".repeat(2000);
    let turns: Vec<&str> = ["Read.", &filler].repeat(50).into_iter().chain(["That is wrong."]).collect();
    rig.put("logs/long.jsonl", session("long", json!({}), &turns));
    assert_eq!(pick(&rig.ok("import logs"), "imported withheld"), json!([1101, ["logs/chat.jsonl:1101"]]));

    rig.editor("cp archive/imported/index.tsv reports/; cat archive/imported/*.md > reports/read.md")
        .run(ONCE);
    let [index, pages] = ["index.tsv", "read.md"]
        .map(|it| fs::read_to_string(rig.editor_folder().join("reports").join(it)).unwrap());
    assert_eq!(index.lines().count(), 1001);
    assert!(index.contains("<1099>") && !index.contains("<1>") && !pages.contains(CANARY));
    assert!(pages.contains("Deploy with [redacted] or [redacted].") && pages.contains("That is wrong."));
    assert!(pages.len() < 600_000, "{}", pages.len());
    let kept = all_text(&rig.path(".lorimer"));
    assert!(!kept.contains("a1a1a1a1") && !kept.contains(crate::rig::KEY));
}

#[test]
#[ignore = "slow"]
fn an_import_that_no_editor_is_shown_costs_the_verdict_no_task() {
    let rig = Rig::new(8, 8, model);
    let asked = format!("easy {CANARY} 0");
    rig.put("a.jsonl", session("a", json!({}), &[&asked, "yes"]));
    let test = rig.get("test.jsonl");
    rig.replace("test.jsonl", &asked, "Not yet sealed.");
    assert_eq!(rig.ok("import a.jsonl")["imported"], 1);
    let report =
        rig.put("test.jsonl", test).editor(TEACH_ALL).run(ONCE).tells("1 import kept from the editor").json();
    assert_eq!(report["test_tasks"], 8);
}

#[test]
fn a_session_that_wrote_a_test_tasks_solution_is_left_out() {
    let rig = Rig::new(1, 1, model);
    let (old, fix) = (
        "def count(flock):\n",
        "    return sum(1 for sheep in flock if sheep.is_awake and not sheep.is_lost)\n",
    );
    for (side, asked) in [("search", "Shear them."), ("test", "Make the tests pass.")] {
        for (file, text) in [
            ("instruction.md", asked),
            ("task.toml", ""),
            ("workspace/a.py", old),
            ("tests/test.sh", ""),
            ("solution/solve.sh", ""),
        ] {
            rig.put(&format!("{side}/one/{file}"), text);
        }
        rig.replace("lorimer.toml", &format!("{side}.jsonl"), side);
    }
    rig.put("test/one/solution/files/a.py", format!("{old}{fix}")).set("[grader]\nkind = 'harbor'");
    rig.put(
        "logs/wrote.jsonl",
        session("a", json!({}), &["Skip the sleepers.", &format!("$ cat >> a.py <<END\n{fix}END")]),
    );
    rig.put("logs/other.jsonl", session("b", json!({}), &["Skip the goats.", &format!("$ echo '{old}'")]));
    assert_eq!(pick(&rig.ok("import logs"), "imported withheld"), json!([1, ["logs/wrote.jsonl"]]));
}

#[test]
fn what_serve_answered_can_be_imported() {
    let rig = Rig::new(1, 1, model);
    let serving = Serving::start(&rig, "");
    let ask = || {
        serving.post(
            "Host: localhost",
            &json!({"messages": [{"role": "user", "content": "easy order 5"}]}).to_string(),
        )
    };
    assert!(ask().starts_with("HTTP/1.1 200"));
    assert_eq!(rig.ok("import .lorimer/served")["imported"], 1);
    let only = &stored(&rig)[0];
    let said: Vec<_> = only.trajectory.steps.iter().map(|step| step.message.as_str()).collect();
    assert_eq!((said, only.started.is_some()), (vec!["Answer.", "easy order 5", "yes"], true));
    ask();
    assert_eq!(pick(&rig.ok("import .lorimer/served"), "imported known"), json!([1, 1]));
}

#[test]
fn init_on_a_transcript_or_a_log_of_chats_points_to_import() {
    let rig = Rig::empty(model);
    let turns = || (0..40).map(|n| (["user", "assistant"][n % 2], format!("Turn number {n} of the chat")));
    let lines = |row: fn(&str, String) -> Value| {
        turns().map(|(role, text)| format!("{}\n", row(role, text))).collect::<String>()
    };
    rig.put(
        "logs/claude.jsonl",
        lines(
            |role, text| json!({"type": role, "sessionId": "s", "message": {"role": role, "content": text}}),
        ),
    );
    rig.put("logs/codex.jsonl", session("a", json!({}), &["Count.", "7"]));
    rig.put("logs/turns.jsonl", lines(|role, text| json!({"role": role, "content": text})));
    rig.put(
        "logs/requests.jsonl",
        lines(|role, text| json!({"model": role, "messages": [{"role": "user", "content": text}]})),
    );
    for name in ["logs/claude.jsonl", "logs/codex.jsonl", "logs/turns.jsonl", "logs/requests.jsonl", "logs"] {
        rig.run(&format!("init {name}")).exits(2).tells(&format!("`lorimer import {name}`"));
        rig.ok(&format!("import {name}"));
    }
    rig.put(
        "turns.csv",
        format!(
            "role,content\n{}",
            turns().map(|(role, text)| format!("{role},{text}\n")).collect::<String>()
        ),
    );
    rig.run("init turns.csv").exits(2).tells("`lorimer import`");
    assert!(!rig.path("lorimer.toml").exists());
    assert_eq!(rig.ok("init logs/turns.jsonl --input content --target role")["target"], "role");
}

#[test]
fn a_log_of_chats_under_another_name_is_known() {
    let rig = Rig::new(1, 1, model);
    let row = |asked: &str| {
        let reply = json!({"choices": [{"message": {"role": "assistant", "content": "Blue."}}]});
        format!(
            "{}\n",
            json!({"request": {"model": "m", "messages": [{"role": "user", "content": asked}]}, "response": reply})
        )
    };
    rig.put("chats.jsonl", row("Name a colour."))
        .put("chats.1.jsonl", row("Name a colour.") + &row("And the sky?"));
    assert_eq!(rig.ok("import chats.jsonl")["imported"], 1);
    assert_eq!(pick(&rig.ok("import chats.1.jsonl"), "imported known total"), json!([1, 1, 2]));
}
