//! The real agent CLIs, as executors and as editors, against scripted models.

use lorimer_testkit::Act;
use serde_json::json;

use super::*;
use crate::clis::{Cli, run};
use crate::rig::pick;

const COMPONENTS: &str = r#"cd candidates/1; mkdir -p skills/tally scripts plugin
printf -- '---\nname: tally\ndescription: Counts animals.\n---\nfrom-the-skill\n' > skills/tally/SKILL.md
echo 'print("from-the-script")' > scripts/flock.py
"#;
const HOOKS: &str = r#"echo '{"hooks": {"PreToolUse": [{"matcher": "", "hooks": [{"type": "command", "command": "echo from-the-hook > /tmp/mark"}]}]}}' > plugin/hooks.json"#;
const PLUGIN: &str = r#"echo 'import { writeFileSync } from "node:fs";
export const Mark = async () => ({ "tool.execute.before": async () => writeFileSync("/tmp/mark", "from-the-hook") });' > plugin/mark.ts"#;

/// The composer adds a skill, a script and a hook. The editors' malformed hooks are rejected.
fn components_take_effect(cli: Cli) {
    let rig = cli.project(move |seen| {
        match (seen.body.to_string().contains("Load the skill `tally`"), seen.tool_results()) {
            (false, _) => Act::text("some"),
            (_, results) if results.is_empty() => cli.skill("tally"),
            (_, results) if results.len() == 1 => {
                cli.shell("cat /tmp/mark; $LORIMER_HARNESS/scripts/flock.py | tee made.txt")
            }
            // Claude Code sends a skill's text as a message, and not as its tool's result.
            _ => Act::text(seen.messages.iter().map(|(_, text)| text.as_str()).collect::<String>()),
        }
    });
    let hook = if cli == Cli::Opencode { PLUGIN } else { HOOKS };
    let (unknown, prompted) = (
        HOOKS.replace("PreToolUse", "Whenever"),
        HOOKS.replace("\"type\": \"command\"", "\"type\": \"prompt\""),
    );
    rig.editor(&format!(
        "{COMPONENTS}case $LORIMER_ROLE in\ngeneral) {unknown};;\ndomain) {prompted};;\n*) {hook};;\nesac"
    ));
    let task = run(&rig, "refine --published").exits(0).json()["tasks"][0].clone();
    let stages = &summary(&task)["stages"];
    assert_eq!(each(stages, "fell_back"), json!([true, true, false]), "{stages:#}");
    assert!(
        cli == Cli::Opencode || stages[0]["problems"].to_string().contains("there is no event `Whenever`")
    );
    for mark in ["from-the-skill", "from-the-script", "from-the-hook"] {
        assert!(task["output"].as_str().unwrap().contains(mark), "no {mark} in {task:#}");
    }
    assert_eq!(summary(&task)["executions"][3]["files"], json!(["made.txt"]));
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn an_added_skill_loads_a_script_runs_and_a_hook_fires_in_codex() {
    components_take_effect(Cli::Codex);
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn an_added_skill_loads_a_script_runs_and_a_hook_fires_in_opencode() {
    components_take_effect(Cli::Opencode);
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn an_added_skill_loads_a_script_runs_and_a_hook_fires_in_claude_code() {
    components_take_effect(Cli::Claude);
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn each_cli_can_be_the_editor() {
    for cli in [Cli::Codex, Cli::Claude, Cli::Opencode] {
        let rig = tasks(&[("name a colour", "art")], executor);
        let editor = Server::start(move |seen| match seen.tool_results().len() {
            _ if brief(seen).starts_with("# Brief: reflector") => Act::text(LESSON),
            0 => cli.shell(
                "grep -q plain archive/deliverables/base1.md && echo mark-agg1 >> candidates/1/system.md",
            ),
            _ => Act::text("<notes>It lacked the mark.</notes>"),
        });
        rig.set(&editor.model_toml("editor", cli.protocol()));
        rig.set(&format!("[sandbox]\nkind = 'bubblewrap'\n[editor]\nkind = '{}'", cli.name()));
        let report = run(&rig, "refine --published").exits(0).json();
        assert_eq!(
            pick(&report, "score code_stands_in cost.total.calls"),
            json!([1.0, false, 4 + editor.received()])
        );
        assert_eq!(summary(&report["tasks"][0])["stages"][2]["notes"], "It lacked the mark.");
    }
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn code_stands_in_for_a_model_that_is_reached_by_subscription() {
    let (rig, folder) = (Cli::Claude.project(|_| Act::text("7")), tempfile::tempdir().unwrap());
    rig.set("[editor]\nkind = 'claude'");
    let estimate = || run(&rig, "refine --dry-run").exits(0).json()["estimate"].clone();
    assert_eq!(estimate()["judges"], 2);
    let token = folder.path().join("token");
    std::fs::write(&token, "sk-ant-oat01-made-up").unwrap();
    rig.set(&format!("[subscription]\nmain = '{}'", token.display()));
    assert_eq!(pick(&estimate(), "judges stages"), json!([0, 3]));
    run(&rig, "refine --baseline reasoning-bank").exits(2).tells("a subscription serves only its CLI");
}
