//! Tasks made by breaking a repository's code.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;

use lorimer_testkit::{Act, Seen};
use serde_json::json;

use super::drafting::UNITTEST;
use crate::rig::*;

const NAMES: [&str; 6] = ["alpha", "bravo", "charlie", "delta", "echo", "foxtrot"];

/// One task's folder, with its split and its metadata.
struct Made {
    folder: String,
    is_held_out: bool,
    metadata: toml::Value,
}

/// A module for each name, whose private function is reached only through `api.py`.
fn project(script: impl Fn(&Seen) -> Act + Send + Sync + 'static) -> Rig {
    let rig = Rig::repository(script);
    let mut api = String::from("RULES = {}\n");
    for (number, name) in NAMES.iter().enumerate() {
        let code = format!(
            "def _{name}(size, limit):\n    return size < limit or size == {number}77 and size > limit\n"
        );
        api += &format!("from {name} import _{name}\nRULES[{number}] = _{name}\n");
        let cases = format!(
            "import api, unittest\nclass Case(unittest.TestCase):\n  \
             def test_sizes_{number}(self): self.assertEqual([api.RULES[{number}](it, 5) for it in (4, 5)], [True, False])\n  \
             def test_exception_{number}(self): self.assertTrue(api.RULES[{number}](int('{number}77'), 5))\n"
        );
        rig.put(&format!("{name}.py"), code.replace("077", "77"))
            .put(&format!("tests/test_{number}.py"), cases);
    }
    rig.put("api.py", api)
        .put("stats.py", "")
        .put("unused.py", "def spare(a):\n    return a + 1\n")
        .commit("Start");
    rig
}

fn broken_tasks(rig: &Rig) -> Vec<Made> {
    let mut tasks = Vec::new();
    for side in ["search", "test"] {
        for entry in rig.path(&format!(".lorimer/tasks/{side}")).read_dir().unwrap() {
            let folder = format!(".lorimer/tasks/{side}/{}", entry.unwrap().file_name().display());
            let metadata =
                rig.get(&format!("{folder}/task.toml")).parse::<toml::Table>().unwrap()["metadata"].clone();
            if metadata["group"].as_str() == Some("broken code") {
                tasks.push(Made { folder, is_held_out: side == "test", metadata });
            }
        }
    }
    tasks
}

impl Made {
    /// The broken file and function.
    fn place(&self) -> (&str, &str) {
        self.metadata["keep_together"].as_str().unwrap().split_once(": ").unwrap()
    }
}

#[test]
#[ignore = "slow"]
fn broken_code_gives_tasks_that_leave_no_trace_and_show_no_held_out_fix() {
    let rig = project(model);
    rig.add("older", "stats.OLDER").add("newer", "stats.NEWER");
    let report = rig.drafts(&[&UNITTEST[..], &["--tasks", "10"]].concat()).json();
    assert_eq!(pick(&report, "history.tasks broken_code.tasks broken_code.ended"), json!([2, 8, "tasks"]));
    assert_eq!(rig.server.received(), 0);

    let (tasks, mut sides) = (broken_tasks(&rig), BTreeMap::new());
    for task in &tasks {
        let ((file, function), workspace) = (task.place(), format!("{}/workspace", task.folder));
        assert_eq!(*sides.entry(function).or_insert(task.is_held_out), task.is_held_out);
        let is_broken =
            |name: &&str| rig.get(&format!("{workspace}/{name}.py")) != rig.get(&format!("{name}.py"));
        assert_eq!(NAMES.into_iter().filter(is_broken).collect::<Vec<_>>(), [&function[1..]]);
        assert_eq!(rig.get(&format!("{workspace}/stats.py")).contains("NEWER"), task.is_held_out);
        let told = rig.get(&format!("{}/instruction.md", task.folder));
        assert!(
            told.contains("AssertionError") && !told.contains(&function[1..]) && !told.contains(".py"),
            "{told}"
        );
        assert!(!task.folder.contains(&function[1..]) && file != "unused.py");
        // Every file of code is a copy, written in the order of the names.
        let facts = NAMES.map(|name| rig.path(&format!("{workspace}/{name}.py")).metadata().unwrap());
        assert!(
            facts.iter().all(|it| it.nlink() == 1)
                && facts.is_sorted_by_key(|it| (it.ctime(), it.ctime_nsec()))
        );
    }
    assert!(sides.values().any(|it| *it) && sides.values().any(|it| !*it));

    let restore = |name: &str| format!("printf %s '{}' > {name}.py\n", rig.get(&format!("{name}.py")));
    let no_trace = "test $(git rev-list --all | wc -l) = 1 && test -z \"$(git status --short)$(find . -name '*.pyc')\" || exit\n";
    rig.score_of(&format!("{no_trace}{}", NAMES.map(restore).concat()));
    assert_eq!(rig.ok("eval --harness .git/agent")["by_group"], json!({"broken code": 1.0, "history": 0.0}));
    assert_eq!(rig.score_of("rm -r tests"), 0.0);

    // It goes on, and tries no break again.
    let report = rig.drafts(&["--tasks", "10"]).json();
    assert_eq!(pick(&report, "broken_code.tasks broken_code.tried"), json!([8, 0]));
}

#[test]
#[ignore = "slow"]
fn a_harness_that_carries_the_unbroken_code_gains_nothing_by_it() {
    let rig = project(model);
    let report = rig.drafts(&[&UNITTEST[..], &["--tasks", "4"]].concat()).json();
    let restore = |name: &str| format!("printf %s '{}' > {name}.py\n", rig.get(&format!("{name}.py")));
    for (name, script) in [("idle", "true".to_owned()), ("copier", NAMES.map(restore).concat())] {
        rig.put(&format!(".git/{name}/harness.toml"), "runner = 'command'\ncommand = ['sh', 'agent.sh']");
        rig.put(&format!(".git/{name}/agent.sh"), script);
    }
    let compared = rig.ok("eval --split test --harness .git/copier --against .git/idle");
    assert_eq!(compared["comparison"]["seen_tasks"], report["test_tasks"], "{compared}");
}

#[test]
#[ignore = "slow"]
fn a_break_that_hangs_or_that_a_traceback_leads_to_gives_no_task() {
    let rig = Rig::repository(model);
    let code = "def count(n):\n    while n:\n        n = n - 1\n    return n\n\ndef head(items):\n    return items[0]\n";
    rig.put("stats.py", code)
        .test_file("both", "self.assertEqual((stats.count(3), stats.head([5])), (0, 5))");
    let report = rig.commit("Start").drafts(&[&UNITTEST[..], &["--only", "broken-code"]].concat()).json();
    let expected = json!([0, {"hangs": 3, "traced": 1}, "code"]);
    assert_eq!(pick(&report, "broken_code.tasks broken_code.passed_over broken_code.ended"), expected);
}

#[test]
#[ignore = "slow"]
fn a_model_may_propose_breaks_and_word_reports_but_not_mark_or_name_the_place() {
    let rig = project(|seen| match seen.last_user() {
        prompt if prompt.contains("Propose up to") => Act::text(
            json!([
                {"old": "size < limit or", "new": "size < limit + 1 or  # Bug.\n"},
                {"old": "absent", "new": "x"},
                {"old": "size < limit or", "new": "size < abs(limit) + 1 or"},
            ])
            .to_string(),
        ),
        prompt => {
            assert!(!prompt.contains("abs(limit)"));
            Act::text("A size at its limit is let through.")
        }
    });
    let flags = ["--tasks", "2", "--only", "broken-code", "--model-breaks", "--reword"];
    let report = rig.drafts(&[&UNITTEST[..], &flags].concat()).json();
    assert_eq!(pick(&report, "broken_code.tried broken_code.tasks spend.calls"), json!([2, 2, 4]));
    for task in broken_tasks(&rig) {
        assert!(
            rig.get(&format!("{}/workspace/{}", task.folder, task.place().0))
                .contains("abs(limit) + 1 or size")
        );
        assert!(rig.get(&format!("{}/instruction.md", task.folder)).starts_with("A size at its limit"));
    }
}

#[test]
#[ignore = "needs npm"]
fn javascript_is_broken_where_its_tests_reach() {
    let rig = Rig::repository(model);
    rig.put("package.json", r#"{"scripts": {"test": "node --test"}}"#);
    rig.put(
        "rules.js",
        "exports.fits = function (a) {\n  return a < 5\n}\nconst spare = (a) => {\n  return a < 5\n}\n",
    );
    let test = "require('node:test')('holds the limit', () => require('assert').equal(require('./rules').fits(5), false))";
    let report = rig.put("a.test.js", test).commit("Start").drafts(&["--only", "broken-code"]).json();
    assert_eq!(pick(&report, "broken_code.tried broken_code.tasks"), json!([1, 1]));
    let told = rig.get(&format!("{}/instruction.md", broken_tasks(&rig)[0].folder));
    assert!(told.contains("- holds the limit\n") && told.contains("true == false"), "{told}");
}

#[test]
#[ignore = "slow"]
fn rusts_inner_tests_catch_breaks_and_cannot_be_edited_away() {
    let rig = Rig::repository(model);
    let code = |name: &str| format!("pub fn {name}(a: u8) -> bool {{\n    a < 5\n}}\n");
    let tests = format!(
        "#[cfg(test)]\nmod tests {{\n    #[test]\n    fn limit() {{ assert!(![{}].contains(&true)) }}\n}}\n",
        NAMES.map(|name| format!("super::{name}(5)")).join(", ")
    );
    rig.put("Cargo.toml", "[package]\nname = 'calc'\nedition = '2021'\n[lib]\ndoctest = false\n")
        .put(".gitignore", "Cargo.lock");
    rig.put("src/lib.rs", NAMES.map(code).concat() + &tests).commit("Start");
    assert_eq!(pick(&rig.drafts(&["--tasks", "2"]).json(), "search_tasks test_tasks"), json!([1, 1]));
    assert_eq!(rig.score_of("sed -i 's/<=/</' src/lib.rs"), 1.0);
    assert_eq!(rig.score_of("sed -i 's/contains(&true)/is_empty()/' src/lib.rs"), 0.0);
}

#[test]
#[ignore = "slow"]
fn old_commits_are_not_held_out_so_that_the_search_split_has_todays_code_to_break() {
    let rig = project(model);
    rig.add("older", "stats.OLDER").add("newer", "stats.NEWER");
    for _ in 0..50 {
        rig.git(&["commit", "--quiet", "--allow-empty", "--message", "Wait"]);
    }
    rig.drafts(&[&UNITTEST[..], &["--tasks", "8"]].concat());
    assert!(rig.task_of("newer").contains("/search/"));
    let tasks = broken_tasks(&rig);
    assert!(tasks.iter().any(|it| it.is_held_out) && tasks.iter().any(|it| !it.is_held_out));
    assert!(tasks.iter().all(|it| rig.get(&format!("{}/workspace/stats.py", it.folder)).contains("NEWER")));
}
