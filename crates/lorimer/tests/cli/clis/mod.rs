//! The real Codex, Claude Code and OpenCode, against scripted models. They run under bubblewrap alone, where they
//! have no network, none of our environment and no real key.

mod editors;
mod faults;
mod repository;
mod runners;
mod set_ups;
mod subscriptions;

use std::path::{Path, PathBuf};

use lorimer_testkit::{Act, Protocol, Seen};
use serde_json::{Value, json};

use crate::rig::{Ran, Rig};

const TASK: &str = "Count the sheep.";

#[derive(Clone, Copy, PartialEq)]
pub enum Cli {
    Codex,
    Claude,
    Opencode,
}

impl Cli {
    pub fn name(self) -> &'static str {
        ["codex", "claude", "opencode"][self as usize]
    }

    pub fn protocol(self) -> Protocol {
        [Protocol::Responses, Protocol::Messages, Protocol::Chat][self as usize]
    }

    pub fn shell(self, command: &str) -> Act {
        match self {
            Self::Codex => Act::tool("exec_command", json!({"cmd": command})),
            Self::Claude => Act::tool("Bash", json!({"command": command})),
            Self::Opencode => Act::tool("bash", json!({"command": command})),
        }
    }

    /// Codex has no tool for this: its model is told where the file is.
    pub fn skill(self, name: &str) -> Act {
        match self {
            Self::Codex => self.shell(&format!("cat $CODEX_HOME/skills/{name}/SKILL.md")),
            Self::Claude => Act::tool("Skill", json!({"skill": name})),
            Self::Opencode => Act::tool("skill", json!({"name": name})),
        }
    }

    /// A project with one task, whose answer is 7, and a harness that only names this CLI.
    pub fn project(self, script: impl Fn(&Seen) -> Act + Send + Sync + 'static) -> Rig {
        let rig = Rig::empty(script);
        let row = |input| format!("{}\n", json!({"input": input, "target": "7"}));
        rig.put("search.jsonl", row(TASK)).put("test.jsonl", row("Count the goats."));
        rig.put("harness/harness.toml", format!("runner = '{}'\n", self.name()));
        let model = rig.server.model_toml("main", self.protocol());
        let settings =
            "[sandbox]\nkind = 'bubblewrap'\n[tasks]\nsearch = 'search.jsonl'\ntest = 'test.jsonl'\n";
        rig.put(
            "lorimer.toml",
            format!("{settings}{model}retries = 0\nprice = {{ input = 1, output = 1 }}\n"),
        );
        rig
    }
}

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").canonicalize().unwrap()
}

/// A `PATH` with the pinned CLIs ahead of any others.
pub fn path() -> String {
    format!("{}/.tools/bin:{}", repository().display(), std::env::var("PATH").unwrap())
}

/// Runs a command for its JSON.
pub fn run(rig: &Rig, line: &str) -> Ran {
    rig.command(line.split(' ').chain(["--json"])).env("PATH", path()).output().unwrap().into()
}

/// The execution of the newest `eval`'s first task.
fn execution(rig: &Rig) -> Value {
    let task = rig.ok("show --results")["results"][0]["task"].as_str().unwrap().to_owned();
    rig.ok(&format!("show --task {task}"))["rollouts"][0]["execution"].clone()
}

fn events<'a>(trace: &'a Value, kind: &str) -> Vec<&'a Value> {
    trace.as_array().unwrap().iter().filter(|event| event["event"] == kind).collect()
}

/// Whether the model was sent these words, in any place.
fn told(seen: &Seen, words: &str) -> bool {
    seen.body.to_string().contains(words)
}

fn skill(name: &str, body: &str) -> String {
    format!("---\nname: {name}\ndescription: \"How to do it: use it for {name}.\"\n---\n\n{body}\n")
}
