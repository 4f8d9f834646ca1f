//! A repository's agent files as the harness, where they lie.

use lorimer_core::config::Config;
use lorimer_core::harness::Patterns;
use lorimer_engine::Project;
use lorimer_testkit::Protocol;
use serde_json::json;

use crate::rig::*;

const SKILL: &str = "---\nname: tidy\ndescription: Tidies.\n---\nTidy up.\n";

impl Rig {
    fn config(&self) -> Config {
        Config::load(&self.path("lorimer.toml")).unwrap()
    }

    /// The harness's paths, with a `!` after each that is pinned.
    fn adopted(&self) -> String {
        let config = self.config();
        let (harness, _) = Project::read_without_copies(&config, &config.harness_folder(), &[]).unwrap();
        let pinned = Patterns::new(&config.pinned).unwrap();
        let mark = |path: &String| format!("{path}{}", if pinned.matches(path) { "!" } else { "" });
        harness.files().keys().map(mark).collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn the_agent_files_become_the_harness_and_nothing_else_does() {
    let rig = Rig::repository(model);
    let others = "system.md skills/a/SKILL.md src/main.py vendor/lib/AGENTS.md CLAUDE.local.md \
                  .claude/settings.local.json .claude/worktrees/one/CLAUDE.md .claude/.credentials.json";
    others.split_whitespace().for_each(|path| _ = rig.put(path, "no"));
    rig.put("CLAUDE.md", "Be brief.").put("app/[id]/CLAUDE.md", "Routes.").put("AGENTS.md", "For others.");
    rig.put(".claude/skills/tidy/SKILL.md", SKILL).put(".codex/config.toml", "");
    rig.put(".claude/settings.json", r#"{"model": "claude-opus-5-5", "env": {"API_KEY": "${MINE}"}}"#);
    rig.put(".mcp.json", r#"{"mcpServers": {"a": {"env": {"A_TOKEN": "0123456789abcdef"}}}}"#);
    // Many keep the whole folder out of git, and it is their set-up all the same.
    rig.put(".gitignore", ".claude/\n").link("src/broken", "nowhere").commit("Start");

    let report = rig.run("init").exits(0).tells(".mcp.json is left out").json();
    assert_eq!(report["runner"], "claude");
    assert_eq!(
        rig.adopted(),
        ".claude/settings.json .claude/skills/tidy/SKILL.md .codex/config.toml! AGENTS.md! CLAUDE.md \
         app/[id]/CLAUDE.md harness.toml!"
    );
    let config = rig.config();
    assert_eq!((&*config.models["main"].model, config.budget.usd), ("anthropic/claude-opus-5-5", Some(50.0)));
    assert_eq!(rig.git(&["status", "--short"]), "?? harness.toml\n?? lorimer.toml\n");
}

#[test]
#[ignore = "slow"]
fn a_token_in_a_header_is_left_out_and_what_no_runner_loads_is_pinned() {
    let cases = [
        ("Authorization: Bearer 0123456789abcdef0123", ""),
        ("X-Api-Key:0123456789abcdef0123", ""),
        ("Authorization: Bearer ${MY_RATHER_LONG_TOKEN}", ".mcp.json "),
    ];
    for (header, kept) in cases {
        let rig = Rig::repository(model);
        rig.put(".mcp.json", json!({"mcpServers": {"a": {"args": ["--header", header]}}}).to_string());
        rig.put("CLAUDE.md", "Be brief.").put("api/.claude/skills/tidy/SKILL.md", SKILL);
        let init = rig.command(["init"]).env_remove("ANTHROPIC_API_KEY").output().unwrap();
        Ran::from(init).exits(0).tells("api/.claude is pinned and not loaded").tells("under [subscription]");
        assert_eq!(rig.adopted(), format!("{kept}CLAUDE.md api/.claude/skills/tidy/SKILL.md! harness.toml!"));
    }
}

#[test]
#[ignore = "slow"]
fn a_file_with_two_names_is_taken_once_by_the_name_that_the_runner_reads() {
    let cases = [
        ("init", ".claude/skills/tidy/SKILL.md CLAUDE.md harness.toml!"),
        ("init --runner codex", ".agents/skills/tidy/SKILL.md AGENTS.md harness.toml!"),
        ("init --runner opencode", ".agents/skills/tidy/SKILL.md AGENTS.md harness.toml!"),
    ];
    for (line, files) in cases {
        let rig = Rig::repository(model);
        rig.put("AGENTS.md", "Be brief.").put(".agents/skills/tidy/SKILL.md", SKILL);
        rig.link("CLAUDE.md", "AGENTS.md").link(".claude/skills", "../.agents/skills").ok(line);
        assert_eq!(rig.adopted(), files, "{line}");
    }
}

#[test]
fn a_repository_with_no_agent_files_starts_empty_and_other_folders_are_as_before() {
    let rig = Rig::repository(model);
    rig.put("src/a.py", "").commit("Start");
    std::fs::create_dir(rig.path("evals")).unwrap();
    rig.ok("init -C evals");
    assert!(rig.get("evals/harness/system.md").contains("careful assistant"));
    rig.run("init -C src --model gpt").exits(2).tells("openai/NAME");
    assert!(!rig.path("harness.toml").exists() && !rig.path("lorimer.toml").exists());

    rig.say("init -C src --runner codex").exits(0).prints("a search may start AGENTS.md");
    assert_eq!(rig.adopted(), "harness.toml!");
    assert!(Patterns::new(&rig.config().include).unwrap().matches(".agents/skills/new/SKILL.md"));
}

/// The built-in runner stands in for a CLI here: `include` works the same for each.
#[test]
#[ignore = "slow"]
fn apply_writes_to_the_original_places_and_a_file_outside_include_is_turned_away() {
    let rig = Rig::new(12, 12, model);
    let settings = rig.server.model_toml("main", Protocol::Chat);
    let head = "harness = '.'\ninclude = ['/system.md', '/.agents', 'NOTES.md', '!*.local.*']";
    rig.put(
        "lorimer.toml",
        format!("{head}\n[tasks]\nsearch = 'search.jsonl'\ntest = 'test.jsonl'\n{settings}"),
    );
    rig.put("docs/prompt.md", "Answer.\n").link("system.md", "docs/prompt.md").link("broken", "nowhere");
    rig.put("src/main.py", "mine").put("src/NOTES.md", "old");
    rig.editor(&format!(
        "test ! -e candidates/1/src/main.py\n{TEACH_ALL}\ncd candidates\necho new > 1/src/NOTES.md\n\
         mkdir -p 1/.agents/skills/a 3/.agents\necho skill > 1/.agents/skills/a/SKILL.md\n\
         echo theirs > 2/src/main.py\necho on > 3/.agents/settings.local.json"
    ));
    assert_eq!(rig.ok("search --iterations 1 --candidates 3")["verdict"], "better");
    for (candidate, path) in rig.lineage()[2..].iter().zip(["src/main.py", ".agents/settings.local.json"]) {
        assert_eq!(candidate["status"], "void");
        assert!(candidate["reason"].as_str().unwrap().starts_with(&format!("it writes {path}, outside")));
    }

    let applied = rig.ok("apply");
    assert_eq!(applied["files"], json!([".agents/skills/a/SKILL.md", "src/NOTES.md", "system.md"]));
    assert!(rig.path("system.md").is_symlink() && rig.get("docs/prompt.md").contains("know red"));
    assert_eq!(
        (rig.get("src/main.py"), rig.ok("eval")["harness"].clone()),
        ("mine".into(), applied["harness"].clone())
    );
    rig.ok("apply --undo");
    assert!(!rig.path(".agents").exists() && rig.get("docs/prompt.md") == "Answer.\n");
    rig.replace("lorimer.toml", "'NOTES.md', ", "").run("apply").exits(2).tells("src/NOTES.md, outside");
}
