//! From a repository with an AGENTS.md to a tested skill in it, with Codex as both the agent and the editor.

use std::path::Path;
use std::process::Command;

use lorimer_testkit::{Act, Seen};
use serde_json::json;

use super::{Cli, repository, run, skill, told};
use crate::rig::{Ran, Rig};

/// Only its complaint says how a note must end.
const TESTS: &str = r#"if [ "$(tail -n 1 note.txt)" = "signed: the shepherd" ] && [ "$(cat AGENTS.md)" = stale-rule ]; then
    echo 1 > /logs/verifier/reward.txt
else
    echo "The last line must be <signed: the shepherd>"
    echo 0 > /logs/verifier/reward.txt
fi"#;
const SKILL: &str = ".agents/skills/sign-notes";

/// As the editor it learns the ending from the traces. As the agent it knows it only from the skill.
fn model(seen: &Seen) -> Act {
    let (codex, results) = (Cli::Codex, seen.tool_results());
    let ending =
        results.first().and_then(|result| result.split_once("be <")?.1.split_once('>')).map(|it| it.0);
    match (told(seen, "# Brief: iteration"), results.len(), ending) {
        (true, 0, _) => codex.shell("grep -rh 'last line must' archive/candidates/0000/traces | head -n 1"),
        (true, 1, Some(ending)) => {
            let text = skill("sign-notes", &format!("The last line of a note should be <{ending}>."));
            codex.shell(&format!(
                "cd candidates/1; mkdir -p {SKILL}; cat > {SKILL}/SKILL.md <<'END'\n{text}END"
            ))
        }
        (false, 0, _) if told(seen, "sign-notes") => codex.skill("sign-notes"),
        (false, 0, _) => codex.shell("echo Hello > note.txt"),
        (false, 1, Some(ending)) => codex.shell(&format!("printf 'Hello\\n{ending}\\n' > note.txt")),
        _ => Act::text("Done."),
    }
}

fn validate(skill: &Path) {
    let environment = lorimer_testkit::python_env();
    let ran = Command::new(environment.join("bin/agentskills")).arg("validate").arg(skill).output().unwrap();
    Ran::from(ran).exits(0);
}

/// What Codex would send to a model if its user started it in `folder`, with no Lorimer and no network.
fn prompt_of_codex_in(folder: &Path) -> String {
    let tools = repository().join(".tools").canonicalize().unwrap();
    let mut command = Command::new("bwrap");
    command
        .args("--unshare-all --ro-bind / / --dev /dev --proc /proc --tmpfs /run --dir /run/home".split(' '));
    command.args([
        "--clearenv",
        "--setenv",
        "HOME",
        "/run/home",
        "--setenv",
        "PATH",
        &std::env::var("PATH").unwrap(),
    ]);
    command.arg("--chdir").arg(folder).arg(tools.join("bin/codex")).args(["debug", "prompt-input", "Hello"]);
    Ran::from(command.output().unwrap()).exits(0).stdout
}

#[test]
#[ignore = "needs Python packages, the agent CLIs, bubblewrap"]
fn a_search_over_codex_on_task_folders_finds_a_skill_and_apply_puts_it_where_codex_reads_it() {
    let rig = Rig::empty(model);
    rig.put("AGENTS.md", "Keep notes short.\n").put("src/main.py", "print(1)\n");
    for number in 0..14 {
        let put = |name: &str, text: &str| rig.put(&format!("tasks/note-{number}/{name}"), text);
        put("instruction.md", &format!("Write note {number} in note.txt."));
        put("task.toml", "");
        put("tests/test.sh", TESTS);
        // As in a task that was made from the repository's history.
        put("workspace/AGENTS.md", "stale-rule");
        put("workspace/.agents/skills/stale-skill/SKILL.md", &skill("stale-skill", "No."));
    }
    assert!(Command::new("git").args(["init", "-q"]).arg(rig.path("")).status().unwrap().success());
    run(&rig, &format!("init tasks --runner codex --model openai/scripted --base-url {}", rig.server.url()))
        .exits(0);
    rig.set("[sandbox]\nkind = 'bubblewrap'");

    let report = run(&rig, "search --iterations 1 --candidates 1 --jobs 3").exits(0).json();
    assert_eq!(
        crate::rig::pick(&report, "verdict baseline.score best.score"),
        serde_json::json!(["better", 0.0, 1.0]),
        "{report:#}"
    );
    let (edits, works): (Vec<_>, Vec<_>) =
        rig.server.seen().into_iter().partition(|it| told(it, "# Brief: iteration"));
    assert!(works.iter().all(|seen| told(seen, "Keep notes short.") && !told(seen, "stale-")));
    assert!(told(&edits[0], ".agents/skills/NAME/SKILL.md") && !told(&edits[0], "loop_guard"));

    assert!(!rig.path(SKILL).exists() && !prompt_of_codex_in(&rig.path("")).contains("sign-notes"));
    run(&rig, "apply").exits(0);
    assert!(rig.get(&format!("{SKILL}/SKILL.md")).contains("signed: the shepherd"));
    assert!(prompt_of_codex_in(&rig.path("")).contains("sign-notes/SKILL.md"));
    validate(&rig.path(SKILL));
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn a_candidate_cannot_change_the_runner_or_add_a_malformed_skill() {
    let rig = Cli::Codex.project(|_| Act::text("0"));
    rig.editor(
        "echo \"runner = 'builtin'\" > candidates/1/harness.toml
         mkdir -p candidates/2/.agents/skills/tally
         printf -- '---\\nname: Tally\\ndescription: Counts.\\n---\\n' > candidates/2/.agents/skills/tally/SKILL.md",
    );
    run(&rig, "search --iterations 1 --candidates 2").exits(0);
    let lineage = rig.lineage();
    assert!(lineage[1].to_string().contains("`runner` differs"), "{:#}", lineage[1]);
    assert!(lineage[2].to_string().contains("`name` is `Tally`"), "{:#}", lineage[2]);
}

#[test]
#[ignore = "needs Python packages, the agent CLIs, bubblewrap"]
fn the_example_harnesses_load_and_the_agent_skills_validator_accepts_their_skills() {
    let skills =
        [("codex-skill", ".agents/skills/reproduce-first"), ("portable-components", "skills/check-figures")];
    for (example, skill) in skills {
        let (folder, rig) =
            (repository().join("examples").join(example), Cli::Codex.project(|_| Act::text("7")));
        rig.put("lorimer.toml", format!("harness = '{}'\n{}", folder.display(), rig.get("lorimer.toml")));
        assert_eq!(run(&rig, "eval").exits(0).json()["score"], 1.0);
        validate(&folder.join(skill));
    }
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn transfer_tests_a_winner_under_another_cli_that_reads_other_files() {
    let rig = Cli::Claude.project(|seen| {
        Act::text(if told(seen, "Animals come in sevens") && told(seen, "tally") { "7" } else { "0" })
    });
    rig.put("harness/CLAUDE.md", "Be brief.\n")
        .put("harness/.claude/skills/tally/SKILL.md", skill("tally", "Count."));
    rig.editor("echo 'Animals come in sevens.' >> candidates/1/CLAUDE.md");
    run(&rig, crate::rig::ONCE).exits(0);
    let report = run(&rig, "transfer --runner codex").exits(0).json();
    let rows = [0, 1].map(|row| crate::rig::pick(&report["rows"][row], "runner baseline score"));
    assert_eq!(rows, [json!(["claude", 0.0, 1.0]), json!(["codex", 0.0, 1.0])]);
}
