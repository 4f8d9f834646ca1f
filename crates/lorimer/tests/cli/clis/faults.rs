//! What can go wrong with a CLI, and who answers for it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use lorimer_testkit::Act;
use serde_json::json;

use super::{Cli, execution, run, skill};
use crate::rig::{Ran, pick};

#[test]
fn a_missing_cli_gets_its_install_command_and_bad_files_are_named() {
    for (cli, package) in [
        (Cli::Codex, "@openai/codex"),
        (Cli::Claude, "@anthropic-ai/claude-code"),
        (Cli::Opencode, "opencode-ai"),
    ] {
        let rig = cli.project(|_| Act::text("7"));
        let ran: Ran = rig.command(["eval"]).env("PATH", rig.path("nowhere")).output().unwrap().into();
        let stderr =
            ran.exits(2).tells("harness.toml, line 1").tells(&format!("npm install -g {package}@")).stderr;
        // It names the version that these tests install.
        let pinned = stderr.split("-g ").nth(1).unwrap().split('`').next().unwrap();
        assert!(
            std::fs::read_to_string(super::repository().join("scripts/install-clis"))
                .unwrap()
                .contains(pinned)
        );
    }
    let faults = [
        (Cli::Claude, ".claude/settings.json", "{\n\"hooks\": ,}", "settings.json, line 2: it is not JSON"),
        (Cli::Codex, ".codex/config.toml", "a = 1\nb =", "config.toml, line 2"),
        (Cli::Codex, "plugin/hooks.json", "[]", "not a JSON object"),
        (Cli::Opencode, "sub_agents/a/AGENT.md", "Hello.", "AGENT.md, line 1: it has no front matter"),
        (
            Cli::Codex,
            "harness.toml",
            "runner = 'codex'\ntools = ['shell']",
            "line 2: `tools` would not be used",
        ),
    ];
    for (cli, path, text, message) in faults {
        let rig = cli.project(|_| Act::text("7"));
        rig.put(&format!("harness/{path}"), text).run("eval").exits(2).tells(message);
    }
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn a_cli_that_denies_every_call_and_exits_0_stops_the_run() {
    let settings = [
        (Cli::Claude, ".claude/settings.json", r#"{"permissions": {"deny": ["Skill(tally)"]}}"#),
        (Cli::Opencode, "opencode.json", r#"{"permission": {"bash": {"*": "allow", "echo *": "deny"}}}"#),
        (
            Cli::Codex,
            ".codex/rules/default.rules",
            r#"prefix_rule(pattern = ["echo"], decision = "forbidden")"#,
        ),
    ];
    for (cli, path, text) in settings {
        let rig = cli.project(move |seen| match seen.tool_results().len() {
            0 if cli == Cli::Claude => cli.skill("tally"),
            1 if cli == Cli::Claude => cli.shell("true"),
            0 => cli.shell("echo 7"),
            _ => Act::text("7"),
        });
        rig.put(&format!("harness/{path}"), text)
            .put("harness/skills/tally/SKILL.md", skill("tally", "Count."));
        let what =
            if cli == Cli::Claude { "it denied every call for a skill" } else { "it denied every tool call" };
        let report = run(&rig, "eval").exits(3).tells(what).json();
        assert_eq!(pick(&report, "passed failed"), json!([0, 0]));
    }
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn a_harness_that_never_loaded_stops_the_run() {
    let rig = Cli::Codex.project(|_| Act::text("7"));
    rig.put("harness/.agents/skills/tally/SKILL.md", "Count legs, with no front matter.");
    run(&rig, "eval").exits(3).tells("the harness never loaded").tells("none of its skills (tally)");

    let rig = Cli::Claude.project(|_| Act::text("7"));
    rig.put("harness/CLAUDE.md", "Be a shepherd.");
    rig.put("harness/.claude/settings.json", r#"{"claudeMdExcludes": ["**/CLAUDE.md"]}"#);
    run(&rig, "eval").exits(3).tells("its instructions did not reach the model");
    rig.put("harness/.claude/settings.json", "{}");
    assert_eq!(run(&rig, "eval").exits(0).json()["score"], 1.0);
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn an_outage_is_not_scored_and_a_refused_request_is() {
    for cli in [Cli::Codex, Cli::Claude, Cli::Opencode] {
        let down = Arc::new(AtomicBool::new(true));
        let is_down = down.clone();
        let rig = cli.project(move |seen| match is_down.load(SeqCst) {
            true => Act::status(503, "overloaded"),
            false if seen.is_plain() => Act::text("ready"),
            false => Act::status(400, json!({"error": {"message": "sheep are not allowed"}})),
        });
        assert_eq!(pick(&run(&rig, "eval").json(), "passed failed errored"), json!([0, 0, 1]));
        down.store(false, SeqCst);
        assert_eq!(pick(&run(&rig, "eval").exits(0).json(), "passed failed errored"), json!([0, 1, 0]));
        let execution = execution(&rig);
        assert!(execution["cause"].as_str().unwrap().contains("sheep are not allowed"), "{execution:#}");
    }
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn the_limits_on_steps_time_and_dollars_hold() {
    let endless = |_: &lorimer_testkit::Seen| Cli::Codex.shell("sleep 0.2").usage(1000, 10);
    let rig = Cli::Codex.project(endless);
    rig.put("harness/harness.toml", "runner = 'codex'\nlimits.steps = 3");
    assert_eq!(run(&rig, "eval").exits(0).json()["failed"], 1);
    assert_eq!(execution(&rig)["exit"], "budget_exceeded");
    assert!((4..8).contains(&rig.server.received()));

    rig.put("harness/harness.toml", "runner = 'codex'\nlimits.seconds = 2");
    assert_eq!(run(&rig, "eval").exits(0).json()["failed"], 1);
    assert_eq!(execution(&rig)["exit"], "timed_out");

    rig.put("harness/harness.toml", "runner = 'codex'").set("max_tokens = 100\n[budget]\nusd = 0.06");
    let report = run(&rig, "eval").exits(3).tells("budget of dollars").json();
    assert!(report["spend"]["usd"].as_f64().unwrap() <= 0.06 && report["failed"] == 0);
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn check_names_the_version_and_the_pairing_and_tries_the_cli() {
    let rig = Cli::Codex.project(|_| Act::text("ready"));
    rig.replace("lorimer.toml", "api = \"responses\"\n", "").set("[editor]\nkind = 'claude'");
    rig.put("harness/.agents/skills/tally/SKILL.md", skill("tally", "Count."));
    rig.put("harness/.agents/skills/broken/SKILL.md", "No front matter.");
    let checked = run(&rig, "check --offline").exits(0).prints("Codex 0.177.3").prints("Claude Code 2.1.358");
    checked.prints("translated from Responses");
    assert_eq!(rig.server.received(), 0);
    run(&rig, "check")
        .exits(0)
        .prints("a one-word task took 1 call")
        .prints("not told of these skills: broken");

    rig.put("lorimer.toml", "[models.main]\nmodel = 'local/small'");
    run(&rig, "check --offline").exits(2).tells("local/small").tells("Codex");

    let rig = Cli::Codex.project(|_| Act::text("7"));
    run(rig.set("[editor]\nkind = 'catalog'"), "search")
        .exits(2)
        .tells("cannot write the instructions, skills or hooks");
}

/// The stand-in is a script of ours that runs out of time.
#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn another_version_of_the_cli_runs_the_task_again() {
    let (rig, folder) = (Cli::Codex.project(|_| Act::text("7")), tempfile::tempdir().unwrap());
    let path = format!("{}:{}", folder.path().display(), std::env::var("PATH").unwrap());
    let eval_with = |version: &str| {
        let script = lorimer_core::harness::File::new(format!("#!/bin/sh\n# {version}\nsleep 100"));
        lorimer_core::harness::File { executable: true, ..script }
            .write_to(&folder.path().join("codex"))
            .unwrap();
        let ran: Ran = rig.command(["eval", "--json"]).env("PATH", &path).output().unwrap().into();
        ran.exits(0).json()["run"].clone()
    };
    rig.put("harness/harness.toml", "runner = 'codex'\nlimits.seconds = 1");
    assert_eq!([eval_with("1"), eval_with("1"), eval_with("2")], ["eval-1", "eval-1", "eval-2"]);
    assert_eq!(rig.ok("show")["spend"]["rollouts"], 1);
}
