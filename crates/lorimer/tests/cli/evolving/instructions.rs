use super::*;
use crate::clis::{self, Cli};

/// About 70,000 characters, with no two lines alike.
fn long_instructions() -> String {
    (0..1200).map(|n| format!("Rule {n}: keep the shelf that has this number in good order.\n")).collect()
}

/// Rewrites every line of `file`, and cites the first step, which holds the instructions.
fn rewriting(file: &'static str) -> impl Fn(&Seen) -> Act {
    move |seen| {
        if role(seen) != "Evolver" {
            return meta(seen);
        }
        let mut manifest = manifest(seen);
        let anchor = manifest["evidence"][0]["anchor"].as_str().unwrap().replace("#0", "#1");
        manifest["evidence"] = json!([{"anchor": anchor, "snippet": "Rule 600: keep the shelf"}]);
        manifest["file_changes"][0]["path"] = json!(file);
        let text = long_instructions().replace("shelf", "drawer");
        write(seen, &[(&format!("1/{file}"), &text), ("1.json", &manifest.to_string())])
    }
}

fn assert_every_role_sees_them_whole(rig: &Rig, file: &'static str) {
    let instructions = long_instructions();
    rig.put(&format!("harness/{file}"), &instructions);
    let editor = with_meta(rig, rewriting(file));
    clis::run(rig, ONE_ROUND).exits(0);
    for role in ["Digester", "Planner", "Critic"] {
        let prompts = prompts_to(&editor, role);
        assert_eq!(prompts[0].matches(instructions.trim()).count(), 1, "{role}");
    }
    let critic = &prompts_to(&editor, "Critic")[0];
    assert!(
        instructions.lines().all(|line| critic.contains(&format!("+{}", line.replace("shelf", "drawer"))))
    );
    let traces = all_text(&rig.editor_folder().join("archive/candidates/0000/traces"));
    assert!(traces.contains(instructions.trim()));
}

#[test]
fn every_role_sees_a_long_system_prompt_whole() {
    assert_every_role_sees_them_whole(&Rig::new(2, 2, model), "system.md");
}

#[test]
fn every_role_sees_a_long_agents_file_that_a_program_sends_amid_other_text() {
    let rig = Rig::new(2, 2, model);
    let program = "from pathlib import Path\nfrom lorimer import chat, task_input\n\
                   rules = (Path(__file__).parent / 'AGENTS.md').read_text()\n\
                   print(chat('preamble ' * 5000 + '\\n' + rules + 'closing ' * 3000 + task_input()))\n";
    rig.put("harness/agent.py", program)
        .put("harness/harness.toml", "runner = 'command'\ncommand = ['python3', 'agent.py']");
    assert_every_role_sees_them_whole(&rig, "AGENTS.md");
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn every_role_sees_a_long_agents_file_that_a_cli_sends() {
    for cli in [Cli::Codex, Cli::Claude, Cli::Opencode] {
        assert_every_role_sees_them_whole(&cli.project(|_| Act::text("8")), "AGENTS.md");
    }
}
