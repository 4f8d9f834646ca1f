//! The real CLIs write their own transcripts, against a scripted model.
//!
//! Each test starts itself again under bubblewrap, with loopback alone, an empty environment and a fresh home. There it
//! serves the model and runs the CLI.

mod habits;

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use lorimer_core::atif::{Source, Trajectory};
use lorimer_testkit::{Act, Seen, Server, tool};
use lorimer_transcripts::{Transcript, calls};
use serde_json::{Value, json};

use super::stored;
use crate::clis::Cli;
use crate::rig::{Ran, Rig, all_text, pick};

const INSIDE: &str = "LORIMER_TEST_RECORDS";
const TURNS: [&str; 2] = ["Count the sheep.", "No, count them twice."];
const PLANTED: &str = "k3yk3yk3yk3yk3yk3yk3yk3yk3yk3y";
const HELPER: &str = "You are the SUB-AGENT.";
/// With a model of this name, Codex runs its tools from JavaScript, and a sub-agent starts from its parent's history.
const SCRIPTING_MODEL: &str = "gpt-6.1-sol";

const PREPARE: &str = r#"
git init -q -b main .
echo 'Mind the hay.' > AGENTS.md
for cli in .claude .agents; do
    mkdir -p $cli/skills/tally
    printf -- '---\nname: tally\ndescription: Tallies.\n---\nCount legs.\n' > $cli/skills/tally/SKILL.md
done
mkdir -p .claude/agents .opencode/agents .codex/agents ~/.codex
printf -- '---\nname: counter\ndescription: Counts.\n---\n%s\n' "$HELPER" > .claude/agents/counter.md
printf -- '---\nmode: subagent\ndescription: Counts.\n---\n%s\n' "$HELPER" > .opencode/agents/counter.md
printf "name = 'counter'\ndescription = 'Counts.'\ndeveloper_instructions = '%s'\n" "$HELPER" > .codex/agents/counter.toml
git add --all
git -c user.name=Test -c user.email=test@example.com commit -qm Start
git rev-parse HEAD > ../commit
"#;
const CLAUDE: &str = r#"
export ANTHROPIC_BASE_URL=${URL%/v1} ANTHROPIC_API_KEY=dummy CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 IS_SANDBOX=1
claude -p "$FIRST" --model $MODEL --dangerously-skip-permissions --output-format stream-json --verbose > ../events
claude -c -p "$SECOND" --model $MODEL --dangerously-skip-permissions
"#;
const CODEX: &str = r#"
cat > ~/.codex/config.toml <<END
model = "$MODEL"
model_provider = "scripted"
check_for_update_on_startup = false
web_search = "disabled"
model_providers.scripted = { name = "scripted", base_url = "$URL", env_key = "DUMMY", wire_api = "responses" }
analytics.enabled = false
features = { plugins = false, apps = false, api_key_model_discovery = false, daemon_auto_start = false }
END
export DUMMY=dummy
codex exec --trust --dangerously-bypass-approvals-and-sandbox --json "$FIRST" > ../events
codex exec --trust --dangerously-bypass-approvals-and-sandbox resume --last "$SECOND"
"#;
const OPENCODE: &str = r#"
export OPENCODE_DISABLE_MODELS_FETCH=1 OPENCODE_DISABLE_AUTOUPDATE=1 OPENCODE_DISABLE_LSP_DOWNLOAD=1
export OPENCODE_DISABLE_DEFAULT_PLUGINS=1 npm_config_offline=true
export OPENCODE_CONFIG_CONTENT='{"share": "disabled", "model": "it/'$MODEL'", "provider": {"it": {"models": {"'$MODEL'": {}},
    "npm": "@ai-sdk/openai-compatible", "options": {"baseURL": "'$URL'", "apiKey": "dummy"}}}}'
opencode run --format json --auto --title t "$FIRST" > ../events
opencode run -c --auto "$SECOND"
mkdir ../exports
for id in $(grep -o '"ses_[A-Za-z0-9]*"' ../events | tr -d '"' | sort -u); do opencode export $id > ../exports/$id.json; done
"#;

/// Opens the skill, prints a key, fails a command, and asks the sub-agent.
fn model(cli: Cli, seen: &Seen) -> Act {
    let (body, results, is_scripting) =
        (seen.body.to_string(), seen.tool_results(), seen.model == SCRIPTING_MODEL);
    let shell = |cmd: &str| match is_scripting {
        true => Act::tool(
            "custom::exec",
            json!(format!("text(await tools.exec_command({}))", json!({"cmd": cmd}))),
        ),
        false => cli.shell(cmd),
    };
    let act = match (results.len(), cli) {
        _ if body.contains(HELPER) && body.contains("from-the-sub-agent") => Act::text("seven"),
        _ if body.contains(HELPER) => shell("echo from-the-sub-agent"),
        _ if body.contains(TURNS[1]) => Act::text("14"),
        (0, Cli::Codex) => shell("cat .agents/skills/tally/SKILL.md"),
        (0, _) => cli.skill("tally"),
        (1, _) => shell(&format!("echo; echo sk-ant-{PLANTED}")),
        (2, _) => shell("exit 3"),
        (3, Cli::Codex) if is_scripting => Act::tool(
            "collaboration::spawn_agent",
            json!({"agent_type": "counter", "task_name": "count", "message": "Count them."}),
        ),
        (4, Cli::Codex) if is_scripting => {
            Act::tool("collaboration::wait_agent", json!({"timeout_ms": 30_000}))
        }
        (3, Cli::Codex) => Act::tool(
            "multi_agent_v1::spawn_agent",
            json!({"agent_type": "counter", "message": "Count them."}),
        ),
        (4, Cli::Codex) => {
            let started: Value = serde_json::from_str(results[3]).unwrap();
            Act::tool("multi_agent_v1::wait_agent", json!({"targets": [started["agent_id"]]}))
        }
        (3, _) => {
            let task = json!({"subagent_type": "counter", "description": "count", "prompt": "Count them."});
            Act::tool(if cli == Cli::Claude { "Agent" } else { "task" }, task)
        }
        _ => Act::text("7"),
    };
    act.usage(100, 10)
}

/// Runs in the sandbox, and leaves in `/tmp` what the CLI wrote and each request that the model answered.
fn record(cli: Cli, name: &str) {
    let server = Server::start(move |seen| model(cli, seen));
    let mut shell = Command::new("bash");
    shell
        .args(["-ec", &[PREPARE, [CODEX, CLAUDE, OPENCODE][cli as usize]].concat()])
        .current_dir("/tmp/work");
    shell.envs([
        ("URL", &*server.url()),
        ("MODEL", name),
        ("HELPER", HELPER),
        ("FIRST", TURNS[0]),
        ("SECOND", TURNS[1]),
    ]);
    Ran::from(shell.stdin(Stdio::null()).output().unwrap()).exits(0);
    assert_eq!(server.rejections(), [""; 0]);
    fs::write(
        "/tmp/requests.jsonl",
        server.seen().iter().map(|seen| format!("{}\n", seen.body)).collect::<String>(),
    )
    .unwrap();
}

/// Runs the test called `test` in a sandbox whose `/tmp` is `folder`.
fn confine(test: &str, folder: &Path) {
    let mut bwrap = Command::new("bwrap");
    bwrap.args([
        "--unshare-all",
        "--die-with-parent",
        "--clearenv",
        "--cap-drop",
        "ALL",
        "--proc",
        "/proc",
        "--dev",
        "/dev",
    ]);
    for path in ["/usr", "/bin", "/lib", "/lib64", "/etc/passwd", "/etc/alternatives"] {
        bwrap.args(["--ro-bind-try", path, path]);
    }
    let node = std::env::split_paths(&std::env::var("PATH").unwrap())
        .map(|it| it.join("node"))
        .find(|it| it.exists());
    let shown = [
        (tool("bin").join(".."), "/tools"),
        (node.unwrap(), "/node/node"),
        (std::env::current_exe().unwrap(), "/test"),
    ];
    shown.iter().for_each(|(path, place)| _ = bwrap.arg("--ro-bind").arg(path).arg(place));
    for (name, value) in [("HOME", "/tmp/home"), ("PATH", "/tools/bin:/node:/usr/bin:/bin"), (INSIDE, "1")] {
        bwrap.args(["--setenv", name, value]);
    }
    ["home", "work"].iter().for_each(|name| fs::create_dir_all(folder.join(name)).unwrap());
    bwrap.arg("--bind").arg(folder).args([
        "/tmp",
        "/test",
        "--ignored",
        "--exact",
        &format!("importing::clis::{test}"),
    ]);
    Ran::from(bwrap.output().unwrap()).exits(0).prints("1 passed");
}

/// The last line of each step. The scripted model may announce its answer first.
fn said(trajectory: &Trajectory, source: Source) -> Vec<&str> {
    trajectory
        .steps
        .iter()
        .filter(|step| step.source == source)
        .map(|step| step.message.lines().last().unwrap_or(""))
        .collect()
}

fn failed_commands(transcript: &Transcript) -> Vec<String> {
    let steps = transcript.agents().into_iter().flat_map(|agent| &agent.steps);
    let failed = steps.flat_map(|step| {
        step.tool_calls.iter().filter(|call| step.result_of(call).is_some_and(calls::failed))
    });
    failed.map(|call| calls::command(call).unwrap().into_owned()).collect()
}

/// What any record of the session must show of the main agent.
fn assert_has_the_session(transcript: &Transcript, turns: [String; 2]) {
    let trajectory = &transcript.trajectory;
    assert_eq!(said(trajectory, Source::User), turns);
    let all = || {
        trajectory
            .steps
            .iter()
            .flat_map(|step| step.tool_calls.iter().map(move |call| (call, step.result_of(call).unwrap())))
    };
    assert_eq!(all().flat_map(|(call, _)| calls::skills(call)).collect::<Vec<_>>(), ["tally"]);
    assert!(all().any(|(_, result)| calls::output(result).trim() == "[redacted]"));
}

/// `places` are what a user might name, under the sandbox's `/tmp`. Each holds the same session.
fn imports_whole(test: &str, cli: Cli, name: &str, places: &[&str]) {
    if std::env::var_os(INSIDE).is_some() {
        return record(cli, name);
    }
    let rig = Rig::empty(crate::rig::model);
    confine(test, &rig.path("tmp"));
    let calls_made = rig.get("tmp/requests.jsonl").lines().count();
    for place in places {
        let report = rig.ok(&format!("import tmp/{place}"));
        assert_eq!(pick(&report, "imported warnings"), json!([1, []]));
        assert_eq!(
            pick(&rig.ok(&format!("import tmp/{}", places[0])), "imported updated known"),
            json!([0, 0, 1])
        );
        let transcript = &stored(&rig)[0];
        assert_has_the_session(transcript, TURNS.map(String::from));
        let trajectory = &transcript.trajectory;
        assert_eq!(said(trajectory, Source::Agent).last(), Some(&"14"));
        let steps = || transcript.agents().into_iter().flat_map(|agent| &agent.steps);
        let used: Vec<_> =
            steps().filter_map(calls::usage).map(|it| (it.input_tokens, it.output_tokens)).collect();
        assert_eq!(used, vec![(100, 10); calls_made]);
        assert_eq!(failed_commands(transcript), ["exit 3"]);

        let results = trajectory.steps.iter().flat_map(|step| &step.observation.results);
        let helpers: Vec<_> = results.flat_map(|result| trajectory.sub_agents(result)).collect();
        assert_eq!((helpers.len(), &*helpers[0].agent.name), (1, "counter"));
        assert_eq!(
            (said(helpers[0], Source::User).len(), said(helpers[0], Source::Agent)),
            (1, vec!["", "seven"])
        );
        let mut results = helpers[0].steps.iter().flat_map(|step| &step.observation.results);
        assert!(results.any(|result| calls::output(result).trim() == "from-the-sub-agent"));

        assert_eq!((transcript.folder.as_deref(), transcript.started.is_some()), (Some("/tmp/work"), true));
        let commit = transcript.commit.as_ref().map(|commit| rig.get("tmp/commit").starts_with(commit));
        assert_eq!(commit, (cli != Cli::Opencode).then_some(true));
        assert!(
            rig.get("tmp/requests.jsonl").contains(PLANTED)
                && !all_text(&rig.path(".lorimer")).contains("k3yk3y")
        );
        rig.ok("import --clear");
    }
    // What it printed as it ran.
    assert_eq!(pick(&rig.ok("import tmp/events"), "imported warnings"), json!([1, []]));
    let printed = &stored(&rig)[0];
    assert_eq!(
        (failed_commands(printed), said(&printed.trajectory, Source::Agent).pop()),
        (vec!["exit 3".into()], Some("7"))
    );
    rig.ok("import --clear");
    // A proxy's log of the same session. The commands that JavaScript ran are not in it.
    if name != SCRIPTING_MODEL {
        assert_eq!(pick(&rig.ok("import tmp/requests.jsonl"), "imported warnings"), json!([2, []]));
        let sent = TURNS.map(|turn| if cli == Cli::Opencode { format!("{turn:?}") } else { turn.to_owned() });
        assert_has_the_session(stored(&rig).iter().max_by_key(|it| it.trajectory.steps.len()).unwrap(), sent);
    }
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn claude_code_imports_whole() {
    imports_whole("claude_code_imports_whole", Cli::Claude, "scripted", &["home/.claude"]);
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn codex_imports_whole() {
    imports_whole("codex_imports_whole", Cli::Codex, "scripted", &["home/.codex"]);
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn codex_with_tools_in_javascript_imports_whole() {
    imports_whole(
        "codex_with_tools_in_javascript_imports_whole",
        Cli::Codex,
        SCRIPTING_MODEL,
        &["home/.codex/sessions"],
    );
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn opencode_imports_whole() {
    imports_whole(
        "opencode_imports_whole",
        Cli::Opencode,
        "scripted",
        &["home/.local/share/opencode", "exports"],
    );
}
