//! Paths, commands, repeats and tokens, from the repository alone.

use std::os::unix::fs::symlink;

use lorimer_audit::Kind;

use crate::rig::*;

const PROJECT: [(&str, &str); 9] = [
    ("package.json", r#"{"scripts": {"test": "", "type-check": ""}, "devDependencies": {"vitest": "1"}}"#),
    ("packages/web/package.json", r#"{"scripts": {"dev": ""}}"#),
    ("packages/web/src/pages/home.tsx", ""),
    ("Makefile", "TOOLS := fmt vet\nbuild: deps\n\tcc\n$(TOOLS):\n\tgo $@\ndocker-%:\n\tdocker\n"),
    ("justfile", "set shell := ['sh']\nalias s := serve\nserve port='80':\n  run\n"),
    (".gitignore", "secrets/\n*.gen.ts\n"),
    ("src/core/parser.ts", "write('src/core/report.json')"),
    ("src/util.ts", ""),
    ("docs/guide.md", ""),
];

fn with(instructions: &str) -> Rig {
    Rig::new(&[&PROJECT[..], &[("CLAUDE.md", instructions)]].concat())
}

#[test]
fn what_does_not_exist_is_found_cited_and_put_right() {
    let text = "# Shop\n\n@docs/style.md\n\n- The parser is in `src/parser.ts`, with its tables.\n- See [the plan](docs/plan.md).\n\
                - Check types with `npm run typecheck`.\n\n```sh\nmake build\nmake release # ships it\njust deploy\n./scripts/seed.sh\n```\n\n\
                ```\nsrc/\n├── core/\n│   └── parser.ts\n├── util.ts\n└── cache.ts\n```\n";
    let rig = with(text);
    let audit = rig.audit();
    assert_eq!(
        summaries(&audit),
        [
            "`npm run typecheck` cannot run: no package.json has that script. There is `type-check`.",
            "`make release` cannot run: no Makefile has that target.",
            "`just deploy` cannot run: no justfile has that recipe.",
            "`docs/plan.md` does not exist.",
            "`@docs/style.md` imports nothing: there is no such file.",
            "`scripts/seed.sh` does not exist.",
            "`src/parser.ts` does not exist. There is `src/core/parser.ts`.",
        ]
    );
    for evidence in audit.findings.iter().flat_map(|finding| &finding.evidence) {
        assert!(
            text.lines().nth(evidence.line.unwrap() - 1).unwrap().contains(&evidence.quote),
            "{evidence:?}"
        );
    }
    assert_eq!(rig.git(&["status", "--porcelain"]), "");
    rig.apply(None).unwrap();
    assert!(rig.get("CLAUDE.md").starts_with(
        "# Shop\n\n- The parser is in `src/core/parser.ts`, with its tables.\n- Check types with `npm run type-check`.\n\n```sh\nmake build\n```\n"
    ));
    assert_eq!(kinds(&rig.audit()), []);
}

#[test]
fn what_has_an_innocent_reading_is_no_finding() {
    let innocent = [
        "Pages are in `src/pages/home.tsx`, helpers in `src/util`, and `core/parser.ts:12` parses.",
        "Tests sit beside the code, e.g. `src/core/lexer.test.ts`.",
        "Each feature has `src/features/<name>/index.ts`, `src/foo/bar.ts` or `src/**/*.ts`.",
        "The build leaves `dist/index.js`, `src/routes.gen.ts` and `secrets/key.json`.",
        "The report is `src/core/report.json`.",
        "`src/legacy.ts` was removed.",
        "Do not create `src/helpers.ts`.",
        "Read `docs/local-notes.md` if it exists.",
        "In the upstream repository, see `src/compiler/checker.ts`.",
        "See [`lib/router.js`](https://example.com/lib/router.js) and `example.com/docs/index.html`.",
        "Call `/api/users/`, `tools/list` and `application/json`, on Node.js/TypeScript.",
        "Ask @maria about @types/node, or write to team@example.com. `@docs/none.md` would import.",
        "Use the branch `docs/fix-typo`, and keep keys in `~/.config/shop/keys.json` and `.env`.",
        "<!-- See `src/hidden.ts`. -->",
        "Run `pnpm vitest`, `pnpm install`, `pnpm dev`, `npm run <script>`, `bun test` and `npm run lint --if-present`.",
        "Run `make fmt`, `make docker-up`, `make -j 4 build`, `just s` and `just serve`, and `make sure` of it.",
        "Never run `npm run nuke`.",
        "Call `src/core.ParseAll`, run `python script.py`, and embed with `<!--SNIPPET ./snippets/a.py-->`.",
        "Pages are in `packages/app/pages/`, and plans in `.plans/open/`.",
        "```\nplugin-name/\n├── package.json\n├── util.ts\n└── hooks.json\n```",
        "Each task has a file, `docs/task-1.md`. Naming it instead `docs/tasks.md` breaks the tool.",
        "```sh\ngit clone other && cd other\nnpm run setup\n```",
        "```sh\npytest tests/test_login.py\n```",
    ];
    assert_eq!(summaries(&with(&innocent.join("\n\n")).audit()), [""; 0]);
}

#[test]
fn a_deleted_file_is_found_by_its_bare_name_with_its_commit() {
    let rig = with(
        "Helpers: `util.ts`. Settings: `config.yaml`.\n```\nsrc/\n├── core/\n│   └── parser.ts\n└── util.ts\n```\n",
    );
    rig.git(&["rm", "--quiet", "src/util.ts"]);
    let commit = rig.commit().git(&["log", "-1", "--format=%h"]);
    let summary = format!("`util.ts` does not exist. Commit {} moved or deleted it.", commit.trim());
    let audit = rig.audit();
    assert_eq!(summaries(&audit), [summary]);
    assert_eq!(
        audit.findings[0].evidence.iter().map(|it| it.place()).collect::<Vec<_>>(),
        ["CLAUDE.md:1", "CLAUDE.md:6"]
    );
}

#[test]
fn a_rule_is_repeated_only_if_one_agent_is_sent_it_twice() {
    let rule = "- Never commit to the main branch.\n";
    let rig = Rig::new(&[
        (
            "AGENTS.md",
            &format!(
                "{rule}- Use tabs for Go.\n\n## Git\n\n- Keep it short.\n- **Never** commit to main branch\n"
            ),
        ),
        ("CLAUDE.md", rule),
        ("api/AGENTS.md", "- Use tabs for Go.\n- Keep handlers thin.\n"),
        ("api/CLAUDE.md", ""),
        ("web/AGENTS.md", "- Keep handlers thin.\n"),
    ]);
    let audit = rig.audit();
    let places: Vec<Vec<String>> =
        audit.findings.iter().map(|it| it.evidence.iter().map(|it| it.place()).collect()).collect();
    assert_eq!(places, [["AGENTS.md:1", "AGENTS.md:7"], ["AGENTS.md:2", "api/AGENTS.md:1"]]);
    rig.apply(Some("2")).unwrap();
    assert_eq!(rig.git(&["status", "--porcelain"]), " M api/AGENTS.md\n");
    assert_eq!(rig.get("api/AGENTS.md"), "- Keep handlers thin.\n");
}

#[test]
fn each_cli_is_charged_for_what_it_sends_with_every_call() {
    let rig = Rig::new(&[
        ("AGENTS.md", &format!("# Shop\n## Style\n{}\n", "word ".repeat(78))),
        ("CLAUDE.md", "@AGENTS.md\n"),
        (".claude/rules/sql.md", "---\npaths: ['*.sql']\n---\nQuote names.\n"),
        (
            ".claude/skills/ship/SKILL.md",
            "---\nname: ship\ndescription: Ships a release\n---\nA long body.\n",
        ),
        ("api/AGENTS.md", "Only for the API.\n"),
    ]);
    let audit = rig.audit();
    let parts: Vec<_> = audit.parts.iter().map(|it| (&*it.title, it.tokens, it.sent_by.join(" "))).collect();
    let (both, claude) = (|| "claude codex".to_owned(), || "claude".to_owned());
    assert_eq!(
        parts,
        [("Style", 100, both()), ("skill ship", 6, claude()), ("", 3, claude()), ("Shop", 2, both())]
    );
    assert_eq!((audit.tokens_per_call["claude"], audit.tokens_per_call["codex"]), (111, 102));
}

#[test]
fn what_codex_cuts_off_is_found_unless_its_limit_is_raised() {
    let rig = Rig::new(&[("AGENTS.md", &"0123456789abcde\n".repeat(2050))]);
    let audit = rig.audit();
    assert_eq!((kinds(&audit), audit.findings[0].evidence[0].line), (vec![Kind::CutOff], Some(2049)));
    assert!(rig.put(".codex/config.toml", "project_doc_max_bytes = 65536").audit().findings.is_empty());
}

#[test]
fn a_file_keeps_its_mark_its_line_endings_and_its_link() {
    let rig = Rig::new(&[("AGENTS.md", "\u{feff}See `src/a.ts`.\r\nThen rest.\r\n"), ("src/lib/a.ts", "")]);
    symlink("AGENTS.md", rig.path("CLAUDE.md")).unwrap();
    assert_eq!(rig.audit().findings[0].evidence.len(), 1);
    rig.apply(None).unwrap();
    assert_eq!(rig.get("CLAUDE.md"), "\u{feff}See `src/lib/a.ts`.\r\nThen rest.\r\n");
    assert!(rig.path("CLAUDE.md").is_symlink());
}

#[test]
fn a_file_that_has_changed_since_is_not_overwritten() {
    let rig = with("See `src/parser.ts`.\n");
    rig.audit();
    let error = rig.put("CLAUDE.md", "New.\nSee `src/parser.ts`.\n").apply(None).unwrap_err();
    assert!(error.contains("CLAUDE.md: it has changed since audit-1"), "{error}");
    assert_eq!(rig.get("CLAUDE.md"), "New.\nSee `src/parser.ts`.\n");
}

#[test]
fn files_that_cannot_be_read_or_edited_are_named() {
    let utf16: Vec<u8> = "\u{feff}See `src/parser.ts`.\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let rig = with("");
    rig.put("CLAUDE.md", utf16).put("src/AGENTS.md", "x".repeat(2 << 20)).put("../outside.md", "Private.");
    symlink("../outside.md", rig.path("AGENTS.md")).unwrap();
    symlink("gone.md", rig.path("docs/AGENTS.md")).unwrap();
    let report = rig.audit_with(None);
    assert_eq!((kinds(&report.findings), &*report.findings.diff), (vec![Kind::MissingPath; 2], ""));
    let warnings = report.warnings.join("\n");
    for cause in ["AGENTS.md is not audited: it leads out", "larger than 1 MiB", "leaves out CLAUDE.md"] {
        assert!(warnings.contains(cause), "{warnings}");
    }
}

#[test]
fn a_hook_whose_script_is_gone_is_found() {
    let hook = |command| serde_json::json!({"type": "command", "command": command});
    let hooks = [hook("python3 \"$CLAUDE_PROJECT_DIR\"/.claude/hooks/check.py"), hook("node src/util.ts")];
    let rig = with("");
    rig.put(".claude/settings.json", serde_json::json!({"hooks": {"Stop": [{"hooks": hooks}]}}).to_string());
    assert_eq!(summaries(&rig.audit()), ["A hook runs `.claude/hooks/check.py`, which does not exist."]);
}

#[test]
fn a_moved_file_is_followed_and_a_namesake_is_not() {
    let instructions =
        "Before you write code, read `src/old/a.ts`.\n\nBoth `src/old/b.ts` and `spec.json` matter.\n";
    let files = ["src/old/a.ts", "src/old/b.ts", "other/b.ts", "one/spec.json", "two/spec.json"]
        .map(|path| (path, path));
    let rig = Rig::new(&[&files[..], &[("AGENTS.md", instructions)]].concat());
    rig.git(&["mv", "src/old/a.ts", "src/a.ts"]);
    rig.git(&["rm", "--quiet", "-r", "src/old/b.ts", "one", "two"]);
    assert_eq!(kinds(&rig.commit().audit()), [Kind::MissingPath; 2]);
    rig.apply(None).unwrap();
    assert_eq!(rig.get("AGENTS.md"), instructions.replace("old/a", "a"));
}

#[test]
fn a_copied_file_is_one_finding_and_one_that_the_product_ships_is_none() {
    let rules = "- Use tabs for Go.\n- Keep handlers thin.\n- Never log passwords.\n- Write tests first.\n";
    let rig = Rig::new(&[
        ("AGENTS.md", rules),
        ("api/AGENTS.md", rules),
        ("assets/AGENTS.md", "See `src/app.ts`."),
    ]);
    assert_eq!(summaries(&rig.audit()), ["4 rules of `AGENTS.md` are said again in `api/AGENTS.md`."]);
}

#[test]
fn a_path_that_a_long_history_never_had_needs_more_to_speak_for_it() {
    let rig =
        with("Parsing: `src/parser.ts`, `src/state.json` and `src/lexer.ts`.\n\nSee `docs/api/index.md`.\n");
    assert_eq!(kinds(&rig.audit()), [Kind::MissingPath; 4]);
    for _ in 0..20 {
        rig.git(&["commit", "--quiet", "--allow-empty", "--message", "Work"]);
    }
    assert_eq!(
        summaries(&rig.audit()),
        ["`docs/api/index.md` does not exist.", "`src/lexer.ts` does not exist."]
    );
}

#[test]
fn the_diff_follows_a_rename_and_keeps_a_line_that_says_more() {
    let instructions = "- See `src/error.ts`.\n- Run `make build && make typecheck`.\n\n\
                        ```sh\nmake build\nmake release # never from a dirty tree\n```\n";
    let rig = with(instructions);
    rig.put("src/error.ts", "export class Refused extends Error {}\n").commit();
    rig.git(&["mv", "src/error.ts", "src/failures.ts"]);
    assert_eq!(rig.commit().audit().findings.len(), 3);
    rig.apply(None).unwrap();
    assert_eq!(rig.get("CLAUDE.md"), instructions.replace("error.ts", "failures.ts"));
}
