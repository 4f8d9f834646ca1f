//! Agent files as people write them in repositories: they point to each other and to the code, and name models.

use lorimer_testkit::{Act, Seen};
use serde_json::json;

use super::{Cli, TASK, run, told};
use crate::rig::Rig;

/// A project whose one task starts from some documents.
fn project(cli: Cli, script: impl Fn(&Seen) -> Act + Send + Sync + 'static) -> Rig {
    let rig = cli.project(script);
    for side in ["search", "test"] {
        let put = |name: &str, text: &str| rig.put(&format!("{side}/one/{name}"), text);
        put("instruction.md", &format!("{TASK} This is for {side}."));
        put("task.toml", "");
        put("tests/test.sh", "echo 1 > /logs/verifier/reward.txt");
        put("workspace/docs/style.md", "style-of-the-task");
        put("workspace/barn/hay.md", "hay-of-the-task");
        put("workspace/docs/AGENTS.md", "stale-rule");
        rig.replace("lorimer.toml", &format!("'{side}.jsonl'"), &format!("'{side}'"));
    }
    rig.set("[grader]\nkind = 'harbor'");
    rig
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn claude_code_imports_from_the_importing_files_folder_and_from_the_tasks_files() {
    let rig = project(Cli::Claude, |_| Act::text("7"));
    rig.put("harness/CLAUDE.md", "Follow @docs/style.md and ask @someone today.");
    rig.put("harness/AGENTS.md", "top-rule").put("harness/.claude/CLAUDE.md", "@../AGENTS.md");
    rig.put("harness/barn/CLAUDE.md", "@AGENTS.md\n@./hay.md").put("harness/barn/AGENTS.md", "barn-rule");
    run(&rig, "eval").exits(0);
    let seen = rig.server.seen();
    for words in ["style-of-the-task", "hay-of-the-task", "top-rule", "barn-rule", "ask @someone today"] {
        assert!(told(&seen[0], words), "{words}");
    }
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn instructions_that_only_point_to_the_other_file_still_lead_there() {
    let rig = project(Cli::Codex, |seen| match seen.tool_results().len() {
        0 => Cli::Codex.shell("cat /harness/CLAUDE.md"),
        _ => Act::text("7"),
    });
    rig.put("harness/AGENTS.md", "# AGENTS.md\nSee `CLAUDE.md`.").put("harness/CLAUDE.md", "the-real-rules");
    run(&rig, "eval").exits(0);
    let seen = rig.server.seen();
    assert!(told(&seen[0], "# AGENTS.md\\nSee `/harness/CLAUDE.md`.") && told(&seen[1], "the-real-rules"));
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn opencode_finds_its_listed_instructions_and_runs_a_sub_agent_that_names_another_model() {
    let rig =
        project(Cli::Opencode, |seen| match told(seen, "SUB-AGENT") || !seen.tool_results().is_empty() {
            true => Act::text("7"),
            false => {
                Act::tool("task", json!({"subagent_type": "counter", "description": "a", "prompt": "Count."}))
            }
        });
    let helper =
        "---\ndescription: Counts.\nmode: subagent\nmodel: anthropic/other\n---\nYou are the SUB-AGENT.";
    rig.put("harness/.opencode/agents/counter.md", helper).put("harness/.opencode/rules/a.md", "listed-rule");
    rig.put(
        "harness/opencode.json",
        json!({"instructions": ["docs/*.md", ".opencode/rules/*.md"]}).to_string(),
    );
    run(&rig, "eval").exits(0);
    let seen = rig.server.seen();
    assert!(told(&seen[0], "style-of-the-task") && told(&seen[0], "listed-rule"));
    assert!(!told(&seen[0], "stale-rule") && told(&seen[1], "SUB-AGENT"));
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn a_candidate_cannot_change_a_setting_that_a_rollout_overrides() {
    let rig = Cli::Codex.project(|_| Act::text("0"));
    rig.put("harness/.codex/config.toml", "model = 'mine'\n").editor(
        "echo \"sandbox_mode = 'danger-full-access'\" >> candidates/1/.codex/config.toml
         rm candidates/2/.codex/config.toml
         echo \"model_reasoning_effort = 'high'\" >> candidates/3/.codex/config.toml",
    );
    run(&rig, "search --iterations 1 --candidates 3").exits(0);
    let lineage: Vec<String> = rig.lineage().iter().map(ToString::to_string).collect();
    assert!(lineage[1].contains("it changes `sandbox_mode`"), "{}", lineage[1]);
    assert!(lineage[2].contains("it changes `model`"), "{}", lineage[2]);
    assert!(!lineage[3].contains("it changes"), "{}", lineage[3]);
}
