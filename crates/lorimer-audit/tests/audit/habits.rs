//! What transcripts show, with no model.

use lorimer_audit::Kind;
use serde_json::json;

use crate::rig::*;

fn shop() -> Rig {
    Rig::new(&[
        ("CLAUDE.md", "# Shop\n\n- Test with `pytest`.\n"),
        (".claude/skills/ship/SKILL.md", "---\nname: ship\ndescription: Ships a release\n---\nTag it.\n"),
        ("src/settings.py", "DATABASE_URL = 'sqlite://'\n"),
        ("src/cart.py", "def add_item(): pass\n"),
    ])
}

fn with_habits(session: Session, number: usize) -> Session {
    session
        .call("Grep", json!({"pattern": "DATABASE_URL"}), "src/settings.py", false)
        .reads("src/settings.py")
        .edits("src/cart.py")
        .fails(&format!("pytest tests/test_{number}.py"), "/bin/bash: line 1: pytest: command not found")
        .runs("ls", "src")
        .runs(&format!("uv run pytest tests/test_{number}.py 2>&1 | tail"), "1 passed")
        .says("Done.")
}

#[test]
fn planted_habits_are_found_with_their_evidence_and_cost() {
    let rig = shop();
    (0..4).for_each(|number| rig.record(number, with_habits(rig.session("Fix the cart."), number)));
    let audit = rig.audit();
    assert_eq!(
        summaries(&audit),
        [
            "`pytest` failed 4 times in 4 sessions, with \"/bin/bash: line 1: pytest: command not found\". `uv run pytest` worked instead in 4 of them.",
            "The agent searched for `DATABASE_URL` 4 times in 4 sessions, and found it in `src/settings.py`.",
            "The skill `ship` was never opened in 4 sessions that listed it.",
        ]
    );
    let loss = |it: &lorimer_audit::Finding| {
        it.loss.map(|it| (it.calls, it.tokens.unwrap(), (it.usd.unwrap() * 1e6).round()))
    };
    let losses: Vec<_> = audit.findings.iter().filter_map(loss).collect();
    assert_eq!(losses, [(8, 80_800, 84_000.0), (4, 40_400, 42_000.0), (0, 168, 168.0)]);
    let evidence = &audit.findings[0].evidence[2];
    assert_eq!((&*evidence.place(), &*evidence.quote), ("logs/2.jsonl, step 5", "pytest tests/test_2.py"));

    rig.apply(None).unwrap();
    assert_eq!(
        rig.get("CLAUDE.md"),
        "# Shop\n\n- Test with `uv run pytest`.\n\n## Commands that work here\n\n- Run `uv run pytest`, not `pytest`, which fails here.\n\n\
         ## Where things are\n\n- For `DATABASE_URL`, look in `src/settings.py`.\n\n\
         ## Skills to read when they apply\n\n- `.claude/skills/ship/SKILL.md`: Ships a release\n"
    );
    assert_eq!(rig.audit().diff, "");
}

#[test]
fn a_clean_set_gives_no_finding() {
    let rig = shop();
    for number in 0..6 {
        let session = rig
            .session("Fix add_item.")
            .runs("grep -rn 'def add_item' src", "src/cart.py:1:def add_item(): pass")
            .call("Glob", json!({"pattern": "**/*.py"}), "src/cart.py", false)
            .fails(&format!("grep -r helper_{number} src"), "")
            .reads("src/cart.py")
            .fails("pytest", "FAILED tests/test_cart.py - assert 1 == 2\n1 failed")
            .edits("src/cart.py")
            .fails("pytest", "ModuleNotFoundError: No module named 'cart.new'")
            .edits("src/cart.py")
            .runs("pytest", "1 passed")
            .fails("git diff --exit-code", "diff --git");
        let opens = json!({"skill": "ship"});
        rig.record(
            number,
            if number == 0 { session.call("Skill", opens, "Launching", false) } else { session },
        );
    }
    let audit = rig.audit();
    assert_eq!((summaries(&audit), audit.sessions.read, &*audit.diff), (vec![], 6, ""));
}

#[test]
fn a_missing_step_is_found_and_an_unknown_price_is_not_zero() {
    let rig = Rig::new(&[("src/a.js", "")]);
    for number in 0..3 {
        let mut session = rig.session("Work.");
        session.model = if number == 0 { "a-model-of-our-own" } else { PRICED };
        let failed = session.fails("npm test", "Error: Cannot find module 'vitest'");
        rig.record(number, failed.runs("npm ci", "added 9 packages").runs("npm test", "ok"));
    }
    let report = rig.audit_with(None);
    let loss = report.findings.findings[0].loss.unwrap();
    assert_eq!((loss.tokens, loss.usd), (Some(30_300), None));
    assert!(lorimer_audit::text(&report, false).contains("an unknown amount of money"));
    rig.apply(None).unwrap();
    assert_eq!(rig.get("CLAUDE.md"), "## Commands that work here\n\n- Run `npm ci` before `npm test`.\n");
}

#[test]
fn only_this_repositorys_sessions_count() {
    let (rig, other) = (shop(), Rig::new(&[("src/settings.py", "")]));
    let from = |folder: &str| {
        let mut session = rig.session("Work.");
        session.folder = folder.to_owned();
        session
    };
    rig.git(&["clone", "--quiet", ".", "../clone"]);
    rig.record("here", rig.session("Work.").says("Done."));
    rig.record("clone", from(rig.path("../clone").to_str().unwrap()).says("Done."));
    rig.record("colleague", from("/Users/kim/code/checkout").reads("src/cart.py"));
    for number in 0..3 {
        rig.record(format!("other-{number}"), with_habits(other.session("Work."), number));
        rig.record(
            format!("gone-{number}"),
            from("/Users/kim/code/blog").reads("posts/a.md").fails("hugo", "sh: hugo: not found"),
        );
    }
    let audit = rig.audit();
    assert_eq!(
        (audit.sessions.read, audit.sessions.elsewhere, kinds(&audit)),
        (3, 6, vec![Kind::UnopenedSkill])
    );
}

#[test]
fn a_skill_is_not_blamed_for_sessions_before_it() {
    let rig = Rig::new(&[("CLAUDE.md", "")]);
    (0..3).for_each(|number| rig.record(number, rig.session("Work.").says("Done.")));
    rig.put(".claude/skills/new/SKILL.md", "---\nname: new\ndescription: Does it.\n---\n")
        .git(&["add", "--all"]);
    rig.git(&["commit", "--quiet", "--message", "Add a skill", "--date", "2026-03-01T00:00:00Z"]);
    assert_eq!(kinds(&rig.audit()), []);
}

#[test]
fn a_check_that_passes_once_it_is_wrapped_was_run_wrongly() {
    let rig = Rig::new(&[("AGENTS.md", "# Shop\n")]);
    for number in 0..3 {
        rig.record(
            number,
            rig.session("Work.").fails("npm test -s", "2 failing").runs("TZ=UTC npm test -s", "ok"),
        );
    }
    let audit = rig.audit();
    assert!(
        audit.diff.starts_with("--- a/AGENTS.md")
            && audit.diff.contains("Run `TZ=UTC npm test`, not `npm test`")
    );
    assert_eq!(audit.parts[0].sent_by, ["claude", "codex"]);
}
