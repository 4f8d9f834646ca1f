//! Tasks made of imported transcripts.

use lorimer_testkit::{Act, Seen};
use serde_json::json;

use crate::importing::session;
use crate::rig::{Rig, pick};

const CORRECTION: &str = "No, don't use \"print\".\nUse the logger.";

/// A judge for whom the only criterion is met if the agent's work has the logger.
fn judge(seen: &Seen) -> Act {
    let case = seen.last_user();
    let code = case.split_once("<task-").unwrap().1.split('>').next().unwrap();
    let verdict = json!({"criterion": 1, "reason": "Seen.", "met": case.contains("+log.info")});
    Act::text(json!({"case": code, "verdicts": [verdict]}).to_string())
}

#[test]
#[ignore = "slow"]
fn a_corrected_session_becomes_a_task_that_a_judge_grades() {
    let rig = Rig::repository(judge);
    rig.put("AGENTS.md", "Mind the hay.\n").put(".gitignore", "logs\n").put("a.txt", "old\n").commit("Start");
    let first = rig.git(&["rev-parse", "HEAD"]).trim().to_owned();
    rig.put("a.txt", "new\n").commit("Go on").drafts(&["--tasks", "0"]);
    let log = |name: &str, day: &str, commit: Option<&str>, turns: &[&str]| {
        let meta = json!({"cwd": rig.path(""), "timestamp": format!("{day}T10:00:00Z"), "git": {"commit_hash": commit}});
        rig.put(&format!("logs/{name}.jsonl"), session(name, meta, turns));
    };
    let later = [
        "Thanks!",
        "Welcome.",
        "Now write a page about the goats for the manual.",
        "Done.",
        "That is wrong.",
    ];
    log(
        "a",
        "2026-01-01",
        Some(&first[..7]),
        &[&["Count the sheep aloud.", "Done.", CORRECTION, "Done."][..], &later].concat(),
    );
    log("undated", "2090-01-01", None, &["Shear all the sheep.", "Done.", "You forgot the lambs."]);
    log("content", "2026-01-01", Some(&first), &["Feed all the sheep.", "Done.", "Thanks, that is it."]);
    log("elsewhere", "2026-01-01", Some("0123abcd"), &["Dip all the sheep.", "Done.", CORRECTION]);
    log("bare", "2026-01-01", Some(&first), &["continue", "Done.", CORRECTION]);
    for number in 0..10 {
        log(
            &number.to_string(),
            "2026-02-01",
            Some(&first),
            &[&format!("Mend gate {number}, of field {number}."), "Done.", CORRECTION],
        );
    }

    let report = rig.ok("import logs --tasks reviewed");
    let passed_over = json!({"with no correction": 1, "that began from no commit of this repository": 1, "with no request that stands by itself": 1});
    assert_eq!(pick(&report, "imported tasks.written tasks.passed_over"), json!([15, 12, passed_over]));
    let of_day = |day: &str| {
        let names =
            rig.path("reviewed").read_dir().unwrap().map(|it| it.unwrap().file_name().into_string().unwrap());
        format!("reviewed/{}", names.into_iter().find(|name| name.starts_with(day)).unwrap())
    };
    let (task, by_date) = (of_day("2026-01"), of_day("2090"));
    assert_eq!(rig.get(&format!("{task}/instruction.md")), "Count the sheep aloud.\n");
    assert_eq!([&task, &by_date].map(|it| rig.get(&format!("{it}/workspace/a.txt"))), ["old\n", "new\n"]);
    let (settings, text) = (format!("{task}/task.toml"), rig.get(&format!("{task}/task.toml")));
    let metadata = json!(text.parse::<toml::Table>().unwrap()["metadata"]);
    assert_eq!((&metadata["commit"], metadata["rubric"].as_array().unwrap().len()), (&json!(first), 1));
    assert!(metadata["rubric"][0].as_str().unwrap().contains("No, don't use \"print\". Use the logger."));
    assert!(text.contains("That is wrong.") && !rig.git(&["status", "--short"]).contains("reviewed"));

    rig.replace(&settings, "Use the logger", "Use our logger");
    rig.say("import --tasks reviewed").exits(0).prints("`lorimer init reviewed -C lorimer.imported.toml`");
    assert!(rig.get(&settings).contains("our logger"));

    let made = rig.drafts(&["reviewed", "-C", "lorimer.imported.toml"]).json();
    assert_eq!(made["grader"], "judge");
    rig.put(".git/agent/harness.toml", "runner = 'command'\ncommand = ['sh', 'agent.sh']");
    for (script, score) in [("echo log.info >> a.txt", 1.0), ("echo print >> a.txt", 0.0)] {
        let eval =
            rig.put(".git/agent/agent.sh", script).run("eval --harness .git/agent -C lorimer.imported.toml");
        assert_eq!(pick(&eval.exits(0).json(), "score errored"), json!([score, 0]));
    }

    // The sessions behind test tasks are kept from editors.
    rig.ok("import --clear");
    let withheld = rig.ok("import logs -C lorimer.imported.toml")["withheld"].as_array().unwrap().len();
    assert!(withheld > 0 && withheld as u64 >= made["test_tasks"].as_u64().unwrap());
}
