//! `audit` on transcripts that the real CLIs wrote.

use std::process::{Command, Stdio};

use lorimer_testkit::{Act, Server};
use serde_json::{Value, json};

use super::{CLAUDE, CODEX, INSIDE, OPENCODE, PLANTED, PREPARE, confine};
use crate::clis::Cli;
use crate::rig::{Ran, Rig, all_text};

const FARM: &str = "mkdir -p pens; echo 'FLOCK_SIZE=7' > pens/north.sh; echo 'echo counted' > tally.sh\n";
const PLACES: &str = "home/.claude/projects home/.codex/sessions home/.local/share/opencode";

/// Runs in the sandbox. Each CLI has one session, with the same two habits.
fn record() {
    let bash = |script: String| {
        let mut shell = Command::new("bash");
        shell.args(["-ec", &script]).current_dir("/tmp/work").stdin(Stdio::null());
        shell
    };
    Ran::from(bash([FARM, PREPARE].concat()).output().unwrap()).exits(0);
    for (cli, script) in [(Cli::Codex, CODEX), (Cli::Claude, CLAUDE), (Cli::Opencode, OPENCODE)] {
        let server = Server::start(move |seen| {
            let key = format!("echo sk-ant-{PLANTED}");
            let commands = ["grep -rn FLOCK_SIZE pens", "cat pens/north.sh", &key, "tally", "sh tally.sh"];
            commands.get(seen.tool_results().len()).map_or(Act::text("7"), |it| cli.shell(it)).usage(1000, 10)
        });
        let first_turn = script.lines().take_while(|line| !line.contains("$SECOND")).collect::<Vec<_>>();
        let variables = [("URL", &*server.url()), ("MODEL", "scripted"), ("FIRST", "Count the sheep.")];
        Ran::from(bash(first_turn.join("\n")).envs(variables).output().unwrap()).exits(0);
    }
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn an_audit_finds_the_habits_of_all_three() {
    if std::env::var_os(INSIDE).is_some() {
        return record();
    }
    let rig = Rig::empty(|_| Act::text(json!({"conflicts": [], "corrections": [], "rules": []}).to_string()));
    confine("habits::an_audit_finds_the_habits_of_all_three", &rig.path("tmp"));
    let places = PLACES.replace("home/", "tmp/home/");
    let model = format!("--model openai/scripted --base-url {} --price 1,1", rig.server.url());
    let report = rig.ok(&format!("audit -C tmp/work {model} --transcripts {places}"));
    let found =
        |it: &Value| json!([it["kind"], it["evidence"].as_array().unwrap().len(), it["loss"]["calls"]]);
    let found: Vec<Value> = report["findings"].as_array().unwrap().iter().map(found).collect();
    assert_eq!(found, [json!(["failing_command", 3, 3]), json!(["repeated_search", 3, 3])], "{report:#}");
    assert!(report["findings"][0]["loss"]["usd"].as_f64().unwrap() > 0.003);
    let diff = report["diff"].as_str().unwrap();
    assert!(
        diff.contains("+- Run `sh tally.sh`, not `tally`") && diff.contains("look in `pens/north.sh`"),
        "{diff}"
    );
    let requests: String = rig.server.seen().iter().map(|seen| seen.body.to_string()).collect();
    assert_eq!(requests.matches("echo [redacted]").count(), 3);
    assert!(!(requests + &all_text(&rig.path("tmp/work/.lorimer"))).contains(PLANTED));
}
