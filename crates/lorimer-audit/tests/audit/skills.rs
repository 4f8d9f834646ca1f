//! Skills that cannot load.

use crate::rig::*;

/// Each skill's path and text, and which of the three CLIs were seen to pass it over.
const CASES: [(&str, &str, &str); 13] = [
    ("good/SKILL.md", "---\nname: other\ndescription: Use when: a colon\n---\n", ""),
    ("good/notes/skill.md", "A file of that skill.\n", ""),
    ("lower/skill.md", "---\nname: lower\ndescription: Does it.\n---\n", "Claude Code or Codex or OpenCode"),
    ("loose.md", "---\nname: loose\ndescription: Does it.\n---\n", "Claude Code or Codex or OpenCode"),
    ("group/nested/SKILL.md", "---\nname: nested\ndescription: Does it.\n---\n", "Claude Code"),
    ("bare/SKILL.md", "# Does it\n", "Codex or OpenCode"),
    ("blank/SKILL.md", "\n---\nname: blank\ndescription: Does it.\n---\n", "Codex or OpenCode"),
    ("unclosed/SKILL.md", "---\nname: unclosed\ndescription: Does it.\n", "Codex or OpenCode"),
    ("broken/SKILL.md", "---\nname: broken\ndescription: \"open\nmore\n---\n", "Codex or OpenCode"),
    ("undescribed/SKILL.md", "---\nname: undescribed\n---\nDoes it.\n", "Codex or OpenCode"),
    ("marked/SKILL.md", "\u{feff}---\nname: marked\ndescription: Does it.\n---\n", "Codex"),
    ("unnamed/SKILL.md", "---\ndescription: Does it.\n---\n", "OpenCode"),
    (
        "hinted/SKILL.md",
        "---\nname: hinted\ndescription: Does it.\nargument-hint: [a] [b]\n---\n",
        "OpenCode",
    ),
];

#[test]
fn each_skill_is_judged_as_each_cli_loads_it() {
    let rig = Rig::new(&[("opencode.json", "{}"), (".claude/settings.json", "{}")]);
    for (path, text, _) in CASES {
        rig.put(&format!(".agents/skills/{path}"), text);
    }
    std::os::unix::fs::symlink("../.agents/skills", rig.path(".claude/skills")).unwrap();
    let audit = rig.audit();
    for (path, _, expected) in CASES {
        let finding =
            audit.findings.iter().find(|it| it.evidence[0].file == format!(".agents/skills/{path}"));
        let stopped = finding.map_or("", |it| it.summary.split(" cannot load in ").nth(1).unwrap());
        assert_eq!(stopped.split(':').next().unwrap(), expected, "{path}");
    }
}

#[test]
fn the_diff_makes_skills_load() {
    let rig = Rig::new(&[("opencode.json", "{}")]);
    for (path, text, _) in CASES {
        rig.put(&format!(".agents/skills/{path}"), text);
    }
    rig.audit();
    rig.apply(None).unwrap();
    let left: Vec<String> =
        rig.audit().findings.iter().map(|it| it.evidence[0].file.replace(".agents/skills/", "")).collect();
    assert_eq!(left, ["broken/SKILL.md", "hinted/SKILL.md", "unclosed/SKILL.md"]);
    assert_eq!(
        rig.get(".agents/skills/bare/SKILL.md"),
        "---\nname: bare\ndescription: \"Does it\"\n---\n\n# Does it\n"
    );
}

#[test]
fn a_skill_for_any_project_is_held_only_to_its_own_files() {
    let text = "---\nname: web\ndescription: Sites.\n---\nEdit `src/app/page.tsx`, and run `npm run build`.\n\nRead [more](references/more.md).\n";
    let rig = Rig::new(&[(".claude/skills/web/SKILL.md", text), ("src/main.rs", ""), ("package.json", "{}")]);
    assert_eq!(summaries(&rig.audit()), ["`references/more.md` does not exist."]);
}

#[test]
fn a_sub_agent_is_held_to_the_repositorys_scripts_only_if_it_was_written_for_them() {
    let rig = Rig::new(&[
        ("package.json", r#"{"scripts": {"lint": "", "test:coverage": "", "db:reset": ""}}"#),
        (".claude/agents/any.md", "Run `npm run lint`, `npm run test:coverage` and `npm run ci:lint`.\n"),
        (".claude/agents/ours.md", "Run `npm run lint`, `npm run db:reset` and `npm run db:fill`.\n"),
    ]);
    assert_eq!(summaries(&rig.audit()), ["`npm run db:fill` cannot run: no package.json has that script."]);
}
