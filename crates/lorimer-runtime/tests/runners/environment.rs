//! Interactive environments.

use std::fs;
use std::process::Command;

use lorimer_core::harness::Harness;
use lorimer_runtime::Step;
use lorimer_testkit::{Act, Seen};
use serde_json::{Value, json};

use crate::project::{Draft, PYTHON, Project, assert_has, example_folder, load, outage, task};

const SETTINGS: &str = "[environment]\ncommand = [\"python3\", \"env.py\"]\n[grader]\nkind = \"reward\"\n";
const GUESS: &str = r#"
from lorimer import Environment, Step
class Guess(Environment):
    def reset(self, text, target, row):
        print("chatter")
        open("secret.txt", "w").write(target)
        return f"{text} {row}"
    def step(self, action):
        if action == "crash": raise RuntimeError("lost my place")
        won = action == open("secret.txt").read()
        return Step("Yes." if won else "No.", {"generous": 5, "warm": 0.5}.get(action, won), won)
Guess().serve()
"#;

#[tokio::test]
async fn an_episode_is_reset_stepped_and_paid() {
    let project = Project::new(SETTINGS, &[("env.py", GUESS)]);
    let mut task = task("Guess.", "teal");
    task.hidden.row.insert("level".into(), 2.into());
    let mut episode = project.runtime.episode(&task).await.unwrap().unwrap();
    assert_eq!(episode.observation(), "Guess. {'level': 2}");
    assert_eq!(episode.step("warm").await.unwrap(), Step { observation: "No.".into(), done: false });
    assert_eq!(episode.reward(), 0.5);
    assert_eq!(episode.step("teal").await.unwrap(), Step { observation: "Yes.".into(), done: true });
    assert!(episode.step("crash").await.unwrap().done);
    assert_eq!((episode.reward(), episode.done()), (1.0, true));

    let changed = Project::new(SETTINGS, &[("env.py", &GUESS.replace("0.5", "0.6"))]);
    assert_ne!(project.runtime.environment_id(), changed.runtime.environment_id());
    assert!(Project::new("", &[]).runtime.episode(&task).await.unwrap().is_none());
}

#[tokio::test]
#[ignore = "slow"]
async fn a_fault_of_the_environment_is_an_outage() {
    for (action, reason) in [("crash", "lost my place"), ("generous", "a reward of 5")] {
        let act = move |_: &Seen| Act::tool("act", json!({ "action": action }));
        let project = Draft::new(&[("env.py", GUESS)]).open(SETTINGS, act).unwrap();
        let prepared = project.candidate(&[("system.md", "Play.")]);
        assert_has(&outage(project.score(&prepared, &task("Guess.", "teal")).await), reason);
    }
}

#[tokio::test]
async fn the_agents_shell_is_apart_from_the_environment() {
    let draft = Draft::new(&[("env.py", GUESS)]);
    let command = format!("cat secret.txt {}/env.py; echo looked", draft.root.display());
    let script = move |seen: &Seen| match seen.tool_results()[..] {
        [] => Act::tool("shell", json!({ "command": command })),
        _ => Act::text("red"),
    };
    let project = draft.open(SETTINGS, script).unwrap();
    let prepared = project.candidate(&[("harness.toml", "tools = [\"shell\"]\n[limits]\nsteps = 3")]);
    assert_eq!(project.score(&prepared, &task("Guess.", "teal")).await.unwrap().score, 0.0);
    let result = project.server.seen()[1].tool_results().concat();
    assert!(
        result.contains("looked") && !result.contains("teal") && !result.contains("class Guess"),
        "{result}"
    );
}

#[test]
fn a_command_harness_cannot_play() {
    let project = Project::new(SETTINGS, &[("env.py", GUESS)]);
    let error =
        project.prepare(&Harness::from_texts([("harness.toml", PYTHON), ("agent.py", "")])).err().unwrap();
    assert_has(&error.to_string(), "cannot play the [environment] in lorimer.toml\nUse runner = \"builtin\"");
}

#[tokio::test]
#[ignore = "needs Python packages"]
async fn a_scripted_model_wins_one_textworld_game_and_loses_another() {
    let venv = lorimer_testkit::python_env();
    let python = venv.join("bin/python");
    let draft = Draft::new(&[]);
    let example = load(&example_folder("textworld"));
    example.write_to(&draft.root).unwrap();
    let made = Command::new(&python).args(["make_games.py", "2"]).current_dir(&draft.root).output().unwrap();
    assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));

    let read = |name: &str| fs::read_to_string(draft.root.join(name)).unwrap();
    let tasks = read("tasks.jsonl");
    let game: Value = serde_json::from_str(&read("games/1.json")).unwrap();
    // It plays the first game's solution in both games.
    let script = move |seen: &Seen| match game["metadata"]["walkthrough"].get(seen.tool_results().len()) {
        Some(action) => Act::tool("act", json!({ "action": action })),
        None => Act::text("I give up."),
    };
    let settings = read("lorimer.toml");
    let settings =
        &settings[settings.find("[environment]").unwrap()..settings.find("[models.main]").unwrap()];
    let project = draft.open(&settings.replace("python3", python.to_str().unwrap()), script).unwrap();

    let mut scores = Vec::new();
    for line in tasks.lines() {
        let row: serde_json::Map<String, Value> = serde_json::from_str(line).unwrap();
        let mut task = task(row["input"].as_str().unwrap(), "");
        task.hidden.row = row;
        scores.push(project.score(&project.own(), &task).await.unwrap().score);
    }
    assert_eq!(scores, [1.0, 0.0]);
    assert_has(&project.server.seen()[0].body.to_string(), "Commands: ");
}
