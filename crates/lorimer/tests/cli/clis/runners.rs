//! Each CLI as a runner, from its own files and from the portable components.

use lorimer_testkit::{Act, Protocol, Seen};
use serde_json::json;

use super::{Cli, events, execution, run, skill, told};
use crate::rig::{KEY, Rig, pick};

const HELPER: &str = "---\nname: counter\ndescription: Counts things.\n---\nYou are the SUB-AGENT.\n";
/// It leaves its mark outside the workspace, where the agent then finds it.
const HOOK: &str = "echo hook-fired > /tmp/mark\n";
const PLUGIN: &str = r#"import { writeFileSync } from "node:fs";
export const Mark = async () => ({ "tool.execute.before": async () => writeFileSync("/tmp/mark", "hook-fired") });"#;
/// Passes if the workspace holds the agent's one file and nothing of the harness's.
const GRADER: &str = "[grader]\nkind = 'command'\ncommand = ['sh', '-c', '[ \"$(ls -A)\" = made.txt ]']";

fn hooks(command: &str) -> String {
    json!({"hooks": {"PreToolUse": [{"matcher": "", "hooks": [{"type": "command", "command": command}]}]}})
        .to_string()
}

/// Loads the skill, runs the script that the instructions name, fails a command, and asks the sub-agent.
fn model(cli: Cli, seen: &Seen) -> Act {
    let results = seen.tool_results();
    let act = match (told(seen, "You are the SUB-AGENT."), results.len(), cli) {
        (true, 0, _) => cli.shell("echo from-the-sub-agent"),
        (true, ..) => Act::text("seven"),
        (_, 0, _) => cli.skill("tally"),
        (_, 1, _) => cli.shell("cat /tmp/mark; env; python3 /harness/scripts/flock.py | tee made.txt"),
        (_, 2, _) => cli.shell("exit 3"),
        (_, 3, Cli::Codex) => Act::tool(
            "multi_agent_v1::spawn_agent",
            json!({"agent_type": "counter", "message": "Count them."}),
        ),
        (_, 4, Cli::Codex) => {
            let started: serde_json::Value = serde_json::from_str(results[3]).unwrap();
            Act::tool("multi_agent_v1::wait_agent", json!({"targets": [started["agent_id"]]}))
        }
        (_, 3, _) => {
            let task = json!({"subagent_type": "counter", "description": "count", "prompt": "Count them."});
            Act::tool(if cli == Cli::Claude { "Agent" } else { "task" }, task)
        }
        _ => Act::text("7"),
    };
    act.usage(100, 10)
}

fn project(cli: Cli) -> Rig {
    let rig = cli.project(move |seen| model(cli, seen));
    rig.set(GRADER).put("harness/scripts/flock.py", "\"\"\"Sizes the flock.\"\"\"\nprint('flock of', 7)\n");
    rig
}

/// Everything that a harness holds has its effect, and every call is billed and traced.
fn takes_effect(cli: Cli, rig: &Rig, instructions: &[&str]) {
    let report = run(rig, "eval").exits(0).json();
    let (seen, execution) = (rig.server.seen(), execution(rig));
    assert_eq!(pick(&execution, "exit output"), json!(["done", "7"]), "{execution:#}");
    assert_eq!(report["score"], 1.0, "something else is in the workspace: {execution:#}");

    let first = seen[0].body.to_string();
    let places: Vec<_> = instructions.iter().map(|words| first.find(words).expect(words)).collect();
    assert!(places.is_sorted());
    assert!(told(&seen[0], "tally") && !told(&seen[0], "Count legs") && told(&seen[1], "Count legs"));
    assert!(told(&seen[2], "hook-fired") && told(&seen[2], "flock of 7"), "{:?}", seen[2].tool_results());
    assert!(seen.iter().all(|it| it.model == "scripted-main" && !told(it, KEY)));

    assert!(!told(&seen[2], "XDG_CACHE_HOME"));

    assert_eq!(rig.server.rejections(), [""; 0]);
    let calls = seen.len();
    assert_eq!(pick(&report, "spend.calls spend.input_tokens"), json!([calls, 100 * calls]));
    let helper = events(&execution["trace"], "sub_agent")[0];
    assert_eq!(pick(helper, "name task spend.calls"), json!(["counter", "Count them.", 2]));
    assert!(events(&helper["events"], "tool")[0]["result"].as_str().unwrap().contains("from-the-sub-agent"));
    let tools = events(&execution["trace"], "tool");
    let key = if cli == Cli::Codex { "cmd" } else { "command" };
    assert_eq!(tools[2]["call"]["arguments"], json!({key: "exit 3"}));
    assert_eq!(tools.iter().take(4).map(|it| &it["failed"]).collect::<Vec<_>>(), [false, false, true, false]);

    run(rig, "eval --limit 1000").exits(0);
    assert_eq!(rig.server.received(), calls, "a finished rollout was paid for again");
}

const OWN_INSTRUCTIONS: [&str; 3] =
    ["Size it with /harness/scripts/flock.py.", "under barn/", "Mind the hay."];

fn put_own_files(rig: &Rig, instructions: &str, skills: &str) {
    // As Notepad saves it.
    let utf16 = "\u{feff}Size it with scripts/flock.py.\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    rig.put(&format!("harness/{instructions}"), utf16.collect::<Vec<_>>());
    rig.put(&format!("harness/barn/{instructions}"), "Mind the hay.");
    rig.put(&format!("harness/{skills}/skills/tally/SKILL.md"), skill("tally", "Count legs."));
}

const MCP_SERVER: &str = r#"import json, sys
for request in map(json.loads, sys.stdin):
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "farm", "version": "1"}},
        "tools/list": {"tools": [{"name": "shear_sheep", "description": "Shears.", "inputSchema": {"type": "object"}}]},
    }
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": results.get(request["method"], {})}), flush=True)
"#;

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn codex_runs_its_own_files() {
    let rig = project(Cli::Codex);
    put_own_files(&rig, "AGENTS.md", ".agents");
    rig.put(
        "harness/.codex/hooks.json",
        hooks("sh \"$(git rev-parse --show-toplevel)/.codex/hooks/mark.sh\""),
    );
    rig.put("harness/.codex/hooks/mark.sh", HOOK).put("harness/mcp/farm.py", MCP_SERVER);
    let role = "name = 'counter'\ndescription = 'Counts.'\ndeveloper_instructions = 'You are the SUB-AGENT.'";
    let settings =
        "model = 'other'\n[mcp_servers.farm]\ncommand = 'python3'\nargs = ['mcp/farm.py']\nrequired = true";
    rig.put("harness/.codex/agents/counter.toml", role).put("harness/.codex/config.toml", settings);
    takes_effect(Cli::Codex, &rig, &OWN_INSTRUCTIONS);
    assert!(rig.server.seen().iter().any(|seen| told(seen, "shear_sheep")));
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn claude_code_runs_its_own_files() {
    let rig = project(Cli::Claude);
    put_own_files(&rig, "CLAUDE.md", ".claude");
    rig.put("harness/.claude/settings.json", hooks("sh \"$CLAUDE_PROJECT_DIR\"/.claude/hooks/mark.sh"));
    rig.put("harness/.claude/hooks/mark.sh", HOOK).put("harness/.claude/agents/counter.md", HELPER);
    let servers = json!({"mcpServers": {"farm": {"command": "python3", "args": ["mcp/farm.py"]}}});
    rig.put("harness/.mcp.json", servers.to_string()).put("harness/mcp/farm.py", MCP_SERVER);
    takes_effect(Cli::Claude, &rig, &OWN_INSTRUCTIONS);
    assert!(rig.server.seen().iter().any(|seen| told(seen, "shear_sheep")));
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn opencode_runs_its_own_files() {
    let rig = project(Cli::Opencode);
    put_own_files(&rig, "AGENTS.md", ".opencode");
    rig.put("harness/.opencode/plugins/mark.js", PLUGIN).put("harness/mcp/farm.py", MCP_SERVER);
    rig.put("harness/.opencode/agents/counter.md", HELPER.replace("name: counter", "mode: subagent"));
    let servers = json!({"farm": {"type": "local", "command": ["python3", "mcp/farm.py"]}});
    rig.put("harness/opencode.json", json!({"model": "other/model", "mcp": servers}).to_string());
    takes_effect(Cli::Opencode, &rig, &OWN_INSTRUCTIONS);
    assert!(rig.server.seen().iter().any(|seen| told(seen, "shear_sheep")));
}

const PORTABLE_INSTRUCTIONS: [&str; 5] = [
    "Be a shepherd.",
    "Never guess.",
    "Use the shell.",
    "Sheep wander.",
    "scripts/flock.py`: Sizes the flock.",
];

fn put_portable_files(rig: &Rig) {
    let texts =
        ["systemprompt.md", "guardrails.md", "tool_descriptions/tool_guidance.md", "LongTermMEMORY.md"];
    for (path, text) in texts.into_iter().zip(PORTABLE_INSTRUCTIONS) {
        rig.put(&format!("harness/{path}"), text);
    }
    rig.put("harness/skills/tally/SKILL.md", skill("tally", "Count legs."));
    rig.put("harness/sub_agents/counter/AGENT.md", HELPER)
        .put("harness/sub_agents/README.md", "A placeholder.");
    rig.put("harness/plugin/hooks.json", hooks("sh plugin/mark.sh")).put("harness/plugin/mark.sh", HOOK);
    rig.put("harness/plugin/mark.ts", PLUGIN);
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn the_portable_components_work_under_each_cli() {
    for cli in [Cli::Codex, Cli::Claude, Cli::Opencode] {
        let rig = project(cli);
        put_portable_files(&rig);
        takes_effect(cli, &rig, &PORTABLE_INSTRUCTIONS);
    }
}

#[test]
fn the_portable_components_work_under_the_builtin_runner() {
    let rig = Rig::new(1, 1, |seen| match seen.tool_results().len() {
        _ if seen.system.contains("SUB-AGENT") => Act::text("seven"),
        0 => Act::tools([
            ("skill", json!({"name": "tally"})),
            ("shell", json!({"command": "python3 $LORIMER_HARNESS/scripts/flock.py"})),
            ("delegate", json!({"agent": "counter", "task": "Count them."})),
        ]),
        _ => Act::text(seen.tool_results().join("|")),
    });
    put_portable_files(&rig);
    rig.put("harness/scripts/flock.py", "# Sizes the flock.\nprint(7)")
        .put("harness/harness.toml", "tools = ['shell']");
    let output = rig.ok("run count")["output"].as_str().unwrap().replace('\n', "");
    assert_eq!(output, "Count legs.|7|seven");
    let system = &rig.server.seen()[0].system;
    assert!(
        system
            .starts_with("Answer.\n\nBe a shepherd.\n\nNever guess.\n\nUse the shell.\n\nSheep wander.\n\n")
    );
    assert!(system.ends_with(PORTABLE_INSTRUCTIONS[4]), "{system}");
}

/// Told the name of one of OpenAI's newer models, Codex offers one tool, which takes JavaScript.
#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn the_commands_that_a_script_of_codex_runs_are_in_the_trace() {
    let rig = Cli::Codex.project(|seen| match seen.tool_results().len() {
        0 => Act::tool(
            "custom::exec",
            json!(r#"text(await tools.exec_command({cmd: "echo \"it's\" $((3 + 4))"}))"#),
        ),
        _ => Act::text("7"),
    });
    rig.replace("lorimer.toml", "scripted-main", "gpt-6.1-sol").put("harness/system.md", "Be a shepherd.");
    assert_eq!(run(&rig, "eval").exits(0).json()["score"], 1.0);
    assert!(told(&rig.server.seen()[0], "an agent based on GPT-6"));
    let execution = execution(&rig);
    let shell =
        events(&execution["trace"], "tool").into_iter().find(|it| it["call"]["name"] == "exec_command");
    assert_eq!(
        pick(shell.unwrap(), "call.arguments.cmd result"),
        json!(["echo \"it's\" $((3 + 4))", "it's 7\n"])
    );
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn opencode_speaks_each_providers_own_protocol() {
    for protocol in [Protocol::Messages, Protocol::Responses] {
        let rig = Cli::Opencode.project(|seen| match seen.tool_results().first() {
            None => Cli::Opencode.shell("echo $((3 + 4))"),
            Some(result) => Act::text(*result),
        });
        let [old, new] = [Protocol::Chat, protocol].map(|protocol| rig.server.model_toml("main", protocol));
        rig.replace("lorimer.toml", &old, &new);
        assert_eq!(run(&rig, "eval").exits(0).json()["score"], 1.0, "{:#}", execution(&rig));
    }
}
