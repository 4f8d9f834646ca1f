use std::fs;
use std::os::unix::fs::symlink;

use lorimer_core::harness::{self, Filter, Harness};
use proptest::prelude::*;

fn folder(files: &[(&str, &str)]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    Harness::from_texts(files.iter().copied()).write_to(folder.path()).unwrap();
    folder
}

#[test]
fn ignored_excluded_private_and_secret_files_are_left_out() {
    let token = format!("key: sk-proj-{}", "a1".repeat(20));
    let project = folder(&[
        (".gitignore", "*.tmp\n"),
        ("h/.gitignore", "logs/\n"),
        ("h/system.md", "Be brief."),
        ("h/.claude/settings.json", "{}"),
        ("h/.env.example", "KEY="),
        ("h/a.tmp", ""),
        ("h/logs/1.txt", ""),
        ("h/drafts/old.md", ""),
        ("h/test.csv", ""),
        ("h/env/pyvenv.cfg", ""),
        ("h/.git/HEAD", ""),
        ("h/.env", "KEY=1"),
        ("h/notes.md", &token),
    ]);
    let root = project.path().canonicalize().unwrap().join("h");
    let filter =
        Filter { exclude: vec!["drafts/".into()], private: vec![root.join("test.csv")], trusted: true };
    let loaded = harness::load(&root, &filter).unwrap();
    let kept: Vec<_> = loaded.harness.files().keys().collect();
    assert_eq!(kept, [".claude/settings.json", ".env.example", ".gitignore", "system.md"]);
    let warned: Vec<_> = loaded.warnings.iter().map(|warning| warning.split(' ').next().unwrap()).collect();
    assert_eq!(warned, [".env", "notes.md"]);
}

#[test]
fn only_the_users_own_links_are_followed() {
    let project = folder(&[("h/system.md", "a"), ("shared.md", "b"), ("answers.csv", "c")]);
    let root = project.path().canonicalize().unwrap();
    symlink(root.join("shared.md"), root.join("h/shared.md")).unwrap();
    symlink(root.join("answers.csv"), root.join("h/data.csv")).unwrap();
    let own = Filter { private: vec![root.join("answers.csv")], trusted: true, ..Filter::default() };
    let loaded = harness::load(&root.join("h"), &own).unwrap();
    assert_eq!(loaded.harness, Harness::from_texts([("system.md", "a"), ("shared.md", "b")]));
    assert!(
        harness::load(&root.join("h"), &Filter::default()).unwrap_err().problem.contains("symbolic link")
    );
}

#[test]
fn a_folder_past_the_size_limit_is_refused_unread() {
    let project = folder(&[]);
    fs::File::create(project.path().join("weights.bin")).unwrap().set_len(1 << 40).unwrap();
    assert!(harness::load(project.path(), &Filter::default()).unwrap_err().problem.contains("weights.bin"));
}

#[test]
fn a_diff_shows_changed_added_and_removed_files() {
    let old = Harness::from_texts([("a", "1\n2\n"), ("gone", "x\n")]);
    let new = Harness::from_texts([("a", "1\n3\n"), ("new", "y\n")]);
    let expected = "--- a/a\n+++ b/a\n@@ -1,2 +1,2 @@\n 1\n-2\n+3\n--- a/gone\n+++ /dev/null\n@@ -1 +0,0 @@\n-x\n\
                    --- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+y\n";
    assert_eq!(old.diff(&new), expected);
}

proptest! {
    #![proptest_config(crate::seeded(48))]

    #[test]
    fn the_hash_survives_saving_and_changes_with_any_file(
        files in prop::collection::btree_map("([a-c]/){0,2}[d-f]{1,3}", ".{0,20}", 1..6),
    ) {
        let harness = Harness::from_texts(files.iter().map(|(path, text)| (path.as_str(), text.as_str())));
        let saved = folder(&[]);
        harness.write_to(saved.path()).unwrap();
        prop_assert_eq!(harness::load(saved.path(), &Filter::default()).unwrap().harness.id(), harness.id());
        for (path, text) in &files {
            prop_assert_ne!(harness.with(path, format!("{text} ")).id(), harness.id());
        }
    }
}

#[test]
fn a_template_variable_of_any_usual_syntax_may_move_and_may_not_go() {
    use lorimer_core::harness::Harness;
    let broken = |path, before: &str, after: &str| {
        Harness::from_texts([(path, before)]).broken_template(&Harness::from_texts([(path, after)]))
    };
    for variable in [
        "{{name}}",
        "{{ .Name }}",
        "{{$input}}",
        "{{#each orders}}",
        "{% for o in orders %}",
        "<%= c %>",
        "${name}",
        "{name}",
        "{0}",
        "%(name)s",
        "%s",
        "$customer",
        "$ARGUMENTS",
        "\n```\n{context}\n```\n",
    ] {
        let before = format!("Help {variable} now.");
        assert!(broken("system.md", &before, "Help now.").is_some(), "{variable}");
        assert_eq!(broken("system.md", &before, &format!("Be kind. First: {variable}")), None, "{variable}");
    }
    for text in [
        "Prices are in $USD, such as $5.",
        "Call `GET /users/{id}`.",
        "Reply with {\"a\": 1}.",
        "It is 5%shy.",
    ] {
        assert_eq!(broken("system.md", text, "Help."), None, "{text}");
    }
    assert_eq!(broken("system.md", "Help {{name}}.", "Help {{name}}. Reply as Label: {label}"), None);
    let program = "def answer(task, customer: str = ''):\n    return ask(f'Help {customer}: {task}')\n";
    assert!(broken("agent.py", program, &program.replace("{customer}", "them")).is_some());
    assert_eq!(broken("agent.py", program, &program.replace(": {task}')", "', task)")), None);
}
