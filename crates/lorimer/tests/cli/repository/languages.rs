//! Each kind of project is detected, and its tools work in the sandbox for the agent and the tests alike.

use std::process::Command;

use serde_json::json;

use crate::rig::*;

/// Drafts from a history whose last two commits give tasks, and returns the older one's instruction.
#[track_caller]
fn drafts_two(rig: &Rig, command: &str) -> String {
    let ran = rig.drafts(&[]);
    let logs = all_text(&rig.path(".lorimer/history/logs"));
    assert_eq!(pick(&ran.json(), "test_command history.tasks"), json!([command, 2]), "{}{logs}", ran.stderr);
    rig.get(&format!("{}/instruction.md", rig.task_of("HEAD~1")))
}

#[test]
#[ignore = "slow"]
fn python_runs_in_its_environment_on_the_tasks_code_and_not_on_todays() {
    let rig = Rig::repository(model);
    let venv = Command::new("python3").args(["-m", "venv", "--without-pip"]).arg(rig.path(".venv")).output();
    Ran::from(venv.unwrap()).exits(0);
    let library = rig.path(".venv/lib").read_dir().unwrap().next().unwrap().unwrap().path();
    let packages = format!("{}/site-packages", library.display());
    rig.put(&format!("{packages}/helper.py"), "ONE = 1");
    rig.put(&format!("{packages}/editable.pth"), rig.path("lib").to_str().unwrap());
    rig.put("try.sh", "python3 -c 'import helper'");
    rig.put(".gitignore", ".venv").put("lib/calc.py", "").commit("Start");
    for name in ["first", "second"] {
        rig.put("lib/calc.py", format!("{}from helper import ONE as {name}\n", rig.get("lib/calc.py")));
        let case = format!("class Case(unittest.TestCase):\n  def test_it(self): calc.{name}");
        rig.put(&format!("tests/test_{name}.py"), format!("import calc, unittest\n{case}")).commit(name);
    }
    drafts_two(&rig, "python3 -m unittest {tests}");
    let today = rig.path("lib/calc.py");
    let origin =
        serde_json::json!({"url": format!("file://{}", rig.path("").components().as_path().display())});
    rig.put(&format!("{packages}/calc-1.dist-info/direct_url.json"), origin.to_string());
    rig.put(&format!("{packages}/calc-1.dist-info/RECORD"), "copy/calc.py,,\n");
    rig.put(&format!("{packages}/copy/calc.py"), "first = 1");
    let agent = format!(
        "test ! -e {today:?} && test ! -e {packages}/copy/calc.py && sh try.sh && echo first = 1 > lib/calc.py"
    );
    assert_eq!(rig.score_of(&agent), 1.0);
}

#[test]
#[ignore = "needs npm"]
fn node_finds_its_packages_and_the_test_script_cannot_be_changed() {
    let rig = Rig::repository(model);
    rig.put("package.json", r#"{"scripts": {"test": "node --test"}}"#).put(".gitignore", "node_modules");
    rig.put("node_modules/@acme/one/index.js", "module.exports = 1").link("node_modules/own", "../own");
    rig.put("own/index.js", "const one = require('@acme/one')\n").commit("Start");
    for name in ["first", "second"] {
        rig.put("own/index.js", format!("{}exports.{name} = one\n", rig.get("own/index.js")));
        let test = format!("test('has a {name}', () => require('assert').equal(require('own').{name}, 1))");
        rig.put(&format!("{name}.test.js"), format!("const test = require('node:test')\n{test}"))
            .commit(name);
    }
    assert!(drafts_two(&rig, "CI=true npm test").contains("- has a first\n"));
    let built = rig.put("node_modules/.cache/built.js", "").path("node_modules/.cache/built.js");
    let agent = format!(
        "test ! -e {built:?} && test ! -e node_modules/.cache/built.js && echo 'exports.first = one' >> own/index.js"
    );
    assert_eq!(rig.score_of(&agent), 1.0);
    assert_eq!(rig.score_of("sed -i 's/node --test/echo \\\\\\\\# pass 1/' package.json"), 0.0);
}

#[test]
#[ignore = "slow"]
fn cargo_builds_offline_on_a_cache_that_holds_none_of_the_projects_code() {
    let rig = Rig::repository(model);
    // Lorimer depends on this crate too, so it has been downloaded.
    let manifest = "[package]\nname = 'calc'\nedition = '2021'\n[dependencies]\nitoa = '1'\n";
    rig.put("Cargo.toml", manifest).put(".gitignore", "Cargo.lock").put("src/lib.rs", "").commit("Start");
    for name in ["first_digit", "second_digit"] {
        let code = format!("pub fn {name}(n: u8) -> String {{ itoa::Buffer::new().format(n).into() }}\n");
        rig.put("src/lib.rs", format!("{}{code}#[test]\nfn inner_{name}() {{}}\n", rig.get("src/lib.rs")));
        let test = format!("#[test]\nfn gives_{name}() {{ assert_eq!(calc::{name}(1), \"1\") }}");
        rig.put(&format!("tests/{name}.rs"), test).commit(name);
    }
    let told = drafts_two(&rig, "cargo test --workspace");
    assert!(
        told.contains("- `first_digit(n: u8) -> String`, in `src/lib.rs`") && !told.contains("Buffer"),
        "{told}"
    );
    let cache = all_text(&rig.path(".git/cache"));
    assert!(cache.contains("itoa") && !cache.contains("second_digit"));
    let fix = "echo 'pub fn first_digit(n: u8) -> String { n.to_string() }' > src/lib.rs";
    assert_eq!(rig.score_of(&format!("cargo build 2> said && ! grep 'Compiling itoa' said && {fix}")), 1.0);
}

#[test]
#[ignore = "slow"]
fn make_runs_the_commits_own_makefile() {
    let rig = Rig::repository(model);
    rig.put("Makefile", "test:\n\tset -e; for it in tests/*; do sh $$it; done\n")
        .put("words", "")
        .commit("Start");
    for name in ["first", "second"] {
        rig.put("words", format!("{}{name}\n", rig.get("words")));
        rig.put(&format!("tests/{name}"), format!("grep {name} words"))
            .commit(&format!("Know the word {name}"));
    }
    drafts_two(&rig, "make test");
    assert_eq!(rig.score_of("echo first > words"), 1.0);
    assert_eq!(rig.score_of("echo test: | tee Makefile > GNUmakefile"), 0.0);
}
