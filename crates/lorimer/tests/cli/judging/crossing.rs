//! The real agent CLIs, each on a provider whose protocol it does not speak.

use lorimer_testkit::{Act, Protocol, Seen};
use serde_json::json;

use crate::clis::{Cli, run};
use crate::rig::{Rig, pick};

/// Four red pixels.
const PNG: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAIAAAACCAIAAAD91JpzAAAAEElEQVR4nGP4z8AARAwQCgAf7gP9i18U1AAAAABJRU5ErkJggg==";

fn project(cli: Cli, provider: Protocol, script: impl Fn(&Seen) -> Act + Send + Sync + 'static) -> Rig {
    let rig = cli.project(script);
    let [own, other] = [cli.protocol(), provider].map(|protocol| rig.server.model_toml("main", protocol));
    rig.replace("lorimer.toml", &own, &other);
    rig
}

/// The agent runs a command, looks at the image that it made, and answers. Its signed reasoning must come back.
fn crosses(cli: Cli, provider: Protocol) {
    let rig = project(cli, provider, move |seen| {
        let act = match (seen.tool_results().len(), cli) {
            (0, _) => cli
                .shell(&format!("echo {PNG} | base64 -d > a.png; echo flock of $((3 + 4))"))
                .thinking("sealed-1"),
            (1, Cli::Codex) => Act::tool("view_image", json!({"path": "/workspace/a.png"})),
            (1, Cli::Claude) => Act::tool("Read", json!({"file_path": "/workspace/a.png"})),
            _ => Act::text("7"),
        };
        act.usage(100, 10)
    });
    let report = run(&rig, "eval").exits(0).json();
    let seen = rig.server.seen();
    assert_eq!(pick(&report, "score spend.input_tokens"), json!([1.0, 100 * seen.len()]), "{report:#}");
    assert!(seen.iter().all(|it| it.protocol == provider));
    let last = seen.last().unwrap();
    assert!(last.tool_results()[0].contains("flock of 7"), "{:?}", last.tool_results());
    let sent = last.body.to_string();
    assert!(sent.contains("sealed-1"));
    assert!(cli == Cli::Opencode || sent.contains("image/png"), "{:?}", last.tool_results());
    assert!(provider != Protocol::Gemini || !last.body["tools"].to_string().contains("\"$schema\""));
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn codex_runs_on_a_chat_completions_server() {
    crosses(Cli::Codex, Protocol::Chat);
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn codex_runs_on_gemini() {
    crosses(Cli::Codex, Protocol::Gemini);
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn codex_runs_on_anthropic() {
    crosses(Cli::Codex, Protocol::Messages);
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn claude_code_runs_on_a_chat_completions_server() {
    crosses(Cli::Claude, Protocol::Chat);
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn opencode_runs_on_gemini() {
    crosses(Cli::Opencode, Protocol::Gemini);
}

/// Under this name Codex moves its tools into the conversation, and offers its shell only through JavaScript.
#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn codexs_free_text_tool_and_sub_agents_cross_and_its_calls_are_graded_and_exported() {
    let rig = project(Cli::Codex, Protocol::Messages, |seen| {
        let is_helper =
            seen.messages.iter().any(|(_, text)| text.contains("NEW_TASK") && text.contains("Count legs."));
        match seen.tool_results().len() {
            _ if is_helper => Act::text("twenty-eight legs"),
            0 => Act::tool(
                "exec",
                json!({"input": "text(await tools.exec_command({cmd: 'echo flock of $((3 + 4))'}))"}),
            ),
            1 => Act::tool(
                "collaboration__spawn_agent",
                json!({"task_name": "legs", "fork_turns": "none", "message": "Count legs."}),
            ),
            2..5 if !seen.body.to_string().contains("twenty-eight") => Act::tool("wait_agent", json!({})),
            _ => Act::text("7"),
        }
    });
    rig.replace("lorimer.toml", "scripted-main", "gpt-6.1-sol");
    rig.set("[grader]\nkind = 'tool_calls'\nrequired = [{ name = 'exec', patterns = { input = 'echo' } }, '*spawn_agent']");
    assert_eq!(run(&rig, "eval").exits(0).json()["score"], 1.0);
    let seen = rig.server.seen();
    let last = seen.last().unwrap();
    assert!(last.tool_results()[0].contains("flock of 7"), "{:?}", last.tool_results());
    assert!(last.body.to_string().contains("twenty-eight legs"), "{:?}", last.messages);
    rig.ok("export atif out");
    super::atif::validate(&rig, "out");
}
