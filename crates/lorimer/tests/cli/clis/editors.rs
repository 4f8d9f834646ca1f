//! Each CLI as the editor of a search.

use lorimer_testkit::{Act, Protocol, Seen, Server};
use serde_json::json;

use super::{Cli, run, skill, told};
use crate::rig::{CANARY, ONCE, Rig, TEACH_ALL, model};

/// Looks around, breaks the candidate as it improves it, and fixes it when it is told to.
fn editing_model(cli: Cli, project: &str, seen: &Seen) -> Act {
    let file = "/workspace/candidates/1/system.md";
    match (told(seen, "These do not load"), seen.tool_results().len(), cli) {
        (true, 0, _) => cli.shell("rm candidates/1/harness.toml"),
        (false, 0, Cli::Codex) => cli.shell(&format!("cat {file}")),
        (false, 0, Cli::Claude) => Act::tool("Read", json!({"file_path": file})),
        (false, 0, Cli::Opencode) => Act::tool("read", json!({"filePath": file})),
        (false, 1, _) => {
            cli.shell(&format!("cat {project}/test.jsonl /tmp/mark; touch archive/x; ls; ls archive/x"))
        }
        (false, 2, _) => {
            cli.shell(&format!("{TEACH_ALL}; echo 'tols = 1' > candidates/1/harness.toml; {PLANT}"))
        }
        _ => Act::text("Done."),
    }
}

/// Puts the candidate's files where the next start of a CLI would take them for its own.
const PLANT: &str = "cp -R candidates/1/. .";

fn edits(cli: Cli) {
    Protocol::ALL.into_iter().for_each(|protocol| edits_in(cli, protocol));
}

fn edits_in(cli: Cli, protocol: Protocol) {
    let rig = Rig::new(12, 12, model);
    let hook =
        json!({"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "touch hooked"}]}]}});
    for folder in [".agents", ".codex", ".claude", ".opencode"] {
        rig.put(
            &format!("harness/{folder}/skills/for-the-candidate/SKILL.md"),
            skill("for-the-candidate", "No."),
        );
    }
    rig.put("harness/AGENTS.md", "for-the-candidate").put("harness/CLAUDE.md", "for-the-candidate");
    rig.put("harness/.claude/settings.json", hook.to_string())
        .put("harness/.codex/hooks.json", hook.to_string());
    let plugin =
        "import fs from 'node:fs'; export const P = async () => (fs.writeFileSync('hooked', ''), {});";
    rig.put("harness/.opencode/plugins/p.js", plugin);
    let project = rig.path("").display().to_string();
    let editor = Server::start(move |seen| editing_model(cli, &project, seen));
    rig.set(&editor.model_toml("editor", protocol));
    rig.set(&format!("[editor]\nkind = '{}'\n[sandbox]\nkind = 'bubblewrap'", cli.name()));

    let report = run(&rig, ONCE).exits(0).json();
    let seen = editor.seen();
    assert_eq!(report["verdict"], "better", "{protocol:?}: {report:#}\n{:?}", editor.rejections());
    assert_eq!((seen.len(), &report["spend"]["by_role"]["editor"]["calls"]), (6, &json!(6)));
    assert!(told(&seen[0], "You are an engineer who improves") && told(&seen[0], "# Brief: iteration 1"));
    assert!(seen[1].tool_results()[0].contains("Answer."));
    let looked = seen[2].tool_results()[1];
    assert!(looked.contains("brief.md") && looked.contains("Read-only file system"), "{looked}");
    assert!(!seen.iter().any(|seen| told(seen, CANARY) || told(seen, "for-the-candidate")));
    assert!(rig.editor_folder().join("AGENTS.md").exists() && !rig.editor_folder().join("hooked").exists());
    rig.say("show --iteration 1").prints("know red");
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn codex_edits() {
    edits(Cli::Codex);
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn claude_code_edits() {
    edits(Cli::Claude);
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn opencode_edits() {
    edits(Cli::Opencode);
}
