//! What an agent finds in a drafted task: git, the team's tools, and nothing that holds the fix.

use std::path::Path;
use std::process::Command;

use lorimer_core::harness::File;
use lorimer_testkit::Act;
use serde_json::json;

use super::drafting::{MEAN, UNITTEST};
use crate::clis::{self, Cli};
use crate::rig::*;

const FIX: &str = "echo ONE = 1 >> stats.py";

/// Its search task is to add `ONE`.
fn two_constants(rig: &Rig) {
    rig.put("stats.py", MEAN).commit("Start").add("one", "stats.ONE").add("two", "stats.TWO");
}

/// Its search task is to export `first`.
fn two_exports(rig: &Rig, scripts: serde_json::Value) {
    let manifest =
        json!({"name": "calc", "main": "index.js", "packageManager": "pnpm@8.0.0", "scripts": scripts});
    rig.put("package.json", manifest.to_string()).put(".gitignore", "node_modules").put("pnpm-lock.yaml", "");
    rig.put("index.js", "").commit("Start");
    for name in ["first", "second"] {
        rig.put("index.js", format!("{}exports.{name} = 1\n", rig.get("index.js")));
        let test =
            format!("require('node:test')('has a {name}', () => require('assert')(require('./').{name}))");
        rig.put(&format!("{name}.test.js"), test).commit(name);
    }
    // The tasks name a version of pnpm that is not installed.
    rig.replace("package.json", r#""packageManager":"pnpm@8.0.0","#, "");
}

fn program(path: &Path, script: &str) {
    File { executable: true, ..File::new(format!("#!/bin/sh\n{script}\n")) }.write_to(path).unwrap();
}

/// Runs `init` with the programs of `folder` ahead of any others.
fn init_with(rig: &Rig, folder: &Path) -> Ran {
    let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
    Ran::from(rig.init(&[]).env("PATH", path).output().unwrap())
}

/// Makes `.venv`, and returns its folder of packages.
fn environment(rig: &Rig) -> String {
    let venv = Command::new("python3").args(["-m", "venv", "--without-pip"]).arg(rig.path(".venv")).output();
    Ran::from(venv.unwrap()).exits(0);
    let library =
        rig.put(".gitignore", ".venv/").path(".venv/lib").read_dir().unwrap().next().unwrap().unwrap();
    format!("{}/site-packages", library.path().display())
}

#[test]
#[ignore = "slow"]
fn git_has_one_commit_of_the_starting_files_and_is_not_the_agents_work() {
    let rig = Rig::repository(model);
    rig.put("kept.log", "")
        .put("AGENTS.md", "Be brief.")
        .commit("Begin")
        .put(".gitignore", "*.log\ncoverage");
    two_constants(&rig);
    rig.drafts(&UNITTEST);
    let agent = format!(
        r#"set -ex
        test -z "$(git status --porcelain)$(git remote)$(git fsck --unreachable 2>&1)"
        test "$(git log --all --format='%an %as %s')" = 'Developer 2020-01-01 Import the project'
        test "$(git ls-files | xargs)" = '.gitignore kept.log stats.py'
        {FIX}; git diff | grep '^+ONE'
        git stash; test -z "$(grep ONE stats.py)"; git stash pop
        git commit --all --message 'Offer one'; test -z "$(git status --porcelain)"
        mkdir coverage; touch coverage/index.html"#
    );
    assert_eq!(rig.score_of(&agent), 1.0);
    let results = rig.ok("show --results");
    let shown = rig.ok(&format!("show --task {}", results["results"][0]["task"].as_str().unwrap()));
    let produced = &shown["rollouts"][0]["execution"]["produced"];
    assert_eq!(pick(produced, "written left_out"), json!([["stats.py"], ["coverage/ (ignored by git)"]]));
    assert!(!rig.path(&rig.task_of("one")).join("workspace/.git").exists());
}

#[test]
#[ignore = "needs npm, pnpm"]
fn a_test_script_that_calls_pnpm_gives_tasks_and_the_agent_has_pnpm_but_no_newer_release() {
    let rig = Rig::repository(model);
    two_exports(&rig, json!({"test": "pnpm lint && pnpm unit", "lint": "oxlint .", "unit": "node --test"}));
    program(&rig.path("node_modules/.bin/oxlint"), "! grep var index.js");
    let release = "node_modules/.pnpm/calc@2.0.0/node_modules/calc";
    rig.put(&format!("{release}/package.json"), r#"{"name": "calc"}"#);
    rig.put(&format!("{release}/index.js"), "exports.first = 1");
    rig.link("node_modules/calc-latest", ".pnpm/calc@2.0.0/node_modules/calc");

    let tools = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.tools/pnpm/bin");
    let report = init_with(&rig, &tools).exits(0).tells(&format!("{release} is hidden")).json();
    assert_eq!(pick(&report, "test_command history.tasks"), json!(["CI=true node --test", 2]));
    let agent = format!(
        r#"set -ex
        test -z "$(grep -Rs first node_modules/calc-latest node_modules/.pnpm/ {:?})"
        echo 'exports.first = 1' > index.js; pnpm test; node -e 'require("assert")(require("calc-latest").first)'
        test "$(git status --porcelain)" = ' M index.js'"#,
        rig.path("node_modules"),
    );
    assert_eq!(rig.score_of(&agent), 1.0);
    assert_eq!(rig.score_of("echo 'var a = exports.first = 1' > index.js"), 0.0);
}

#[test]
#[ignore = "needs npm"]
fn what_the_tests_need_and_is_not_installed_gets_one_message_with_the_remedy() {
    let (rig, broken) = (Rig::repository(model), tempfile::tempdir().unwrap());
    program(&broken.path().join("pnpm"), "exit 127");
    two_exports(&rig, json!({"test": "pnpm --recursive test"}));
    init_with(&rig, broken.path()).exits(2).tells("npm install --global pnpm");
    rig.replace("package.json", r#""scripts""#, r#""devDependencies":{"a":"1"},"scripts""#);
    init_with(&rig, broken.path()).exits(2).tells("Run `pnpm install`");
    assert!(!rig.path(".lorimer").exists());

    let rig = Rig::repository(model);
    environment(&rig);
    rig.put("uv.lock", "").put("tests/test_a.py", "import pytest\n").commit("Start");
    init_with(&rig, broken.path()).exits(2).tells("Run `uv sync`");
}

#[test]
#[ignore = "needs Python packages"]
fn uv_runs_offline_and_editable_installs_at_src_and_inside_it_both_import() {
    let (rig, tools) = (Rig::repository(model), tempfile::tempdir().unwrap());
    std::os::unix::fs::symlink(lorimer_testkit::python_env().join("bin/uv"), tools.path().join("uv"))
        .unwrap();
    let folders = ["src", "src/lib"].map(|folder| rig.path(folder).display().to_string());
    rig.put(&format!("{}/editable.pth", environment(&rig)), folders.join("\n"));
    rig.put("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\ndependencies = ['absent']")
        .put("uv.lock", "");
    rig.put("src/stats.py", "from inner import *").put("src/lib/inner.py", "").commit("Start");
    for name in ["ONE", "TWO"] {
        rig.put("src/lib/inner.py", format!("{}{name} = 1\n", rig.get("src/lib/inner.py")));
        rig.test_file(name, &format!("stats.{name}")).commit(name);
    }
    assert_eq!(init_with(&rig, tools.path()).exits(0).json()["history"]["tasks"], 2);
    let agent = r#"set -ex
        uv run python -c 'import stats'
        .venv/bin/python -c 'import stats; assert not hasattr(stats, "ONE")'
        test -z "$(git status --porcelain)"; echo ONE = 1 > src/lib/inner.py"#;
    assert_eq!(rig.score_of(agent), 1.0);
}

#[test]
fn every_kind_of_copy_of_the_project_is_found_and_no_other_package() {
    let rig = Rig::empty(model);
    rig.put("package.json", r#"{"name": "calc", "repository": "acme/calc"}"#);
    rig.put("parts/ui/package.json", r#"{"name": "@acme/ui"}"#)
        .link("node_modules/@acme/ui", "../../parts/ui");
    let nightly =
        r#"{"name": "calc-nightly", "repository": {"url": "git+https://example.com/Acme/calc.git"}}"#;
    let mut copies = Vec::new();
    for (folder, manifest) in [
        ("alias", r#"{"name": "calc"}"#),
        ("@old/one", "\u{feff}{\"name\": \"calc\"}\r\n"),
        ("calc-nightly", nightly),
        ("tool/node_modules/@acme/ui", r#"{"name": "@acme/ui"}"#),
        (".pnpm/calc@2.0.0/node_modules/calc", r#"{"name": "calc"}"#),
    ] {
        copies.push(
            rig.put(&format!("node_modules/{folder}/package.json"), manifest)
                .path("node_modules")
                .join(folder),
        );
    }
    rig.put("node_modules/tool/package.json", r#"{"name": "tool", "repository": "acme/tool"}"#);

    rig.put("pyproject.toml", "[project]\nname = 'Py-Calc'")
        .put("src/calc/__init__.py", "")
        .put("tests/__init__.py", "");
    let (own, base) = (".venv/lib/python3.11/site-packages", "base/lib/python3.11/site-packages");
    rig.put(
        &format!("{own}/py_calc-2.0.dist-info/RECORD"),
        "acme/calc/a.py,,\r\nlone.py,,\r\n../../../bin/calc,,\r\n",
    );
    for file in [
        "acme/calc/a.py",
        "acme/other/a.py",
        "lone.py",
        "__pycache__/lone.cpython-311.pyc",
        "tests/__init__.py",
    ] {
        rig.put(&format!("{own}/{file}"), "");
    }
    rig.put(&format!("{own}/pip/_vendor/calc/__init__.py"), "").put(&format!("{base}/calc/__init__.py"), "");
    let hidden = ["acme/calc", "lone.py", "__pycache__/lone.cpython-311.pyc", "pip/_vendor/calc"];
    copies.extend(hidden.map(|it| rig.path(own).join(it)).into_iter().chain([rig.path(base).join("calc")]));
    copies.sort();

    let readable = ["node_modules", ".venv", "base/lib"].map(|folder| rig.path(folder));
    assert_eq!(lorimer_runtime::copies_of_project(&rig.path(""), &readable), copies);
}

#[test]
#[ignore = "slow"]
fn a_commit_whose_fix_todays_agent_files_describe_gives_no_task() {
    let rig = Rig::repository(model);
    two_constants(rig.put("AGENTS.md", "Be brief.\n"));
    rig.put("AGENTS.md", "Be brief.\nThe number after two is kept at the module's end.\n")
        .add("three", "stats.THREE");
    rig.put(
        ".agents/skills/sums/SKILL.md",
        "---\nname: sums\ndescription: Sums.\n---\nStart from `stats.TWO`.",
    );
    rig.commit("Add a skill").add("four", "stats.FOUR");
    let report = rig.drafts(&UNITTEST).json();
    assert_eq!(pick(&report, "history.tasks history.passed_over.described"), json!([2, 2]));
    assert!(rig.task_of("one").contains("/search/") && rig.task_of("four").contains("/test/"));
    assert!(all_text(&rig.path(".lorimer/history/logs")).contains("(the commit adds `TWO`):\nStart from"));
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn a_clis_harness_is_no_change_in_git_and_its_editor_is_told_what_differs() {
    let rig = Rig::repository(|seen| match seen.tool_results().is_empty() {
        true => {
            Cli::Codex.shell(&format!("changes=$(git status --porcelain) && test -z \"$changes\" && {FIX}"))
        }
        false => Act::text("Done."),
    });
    two_constants(
        rig.put("AGENTS.md", "Be brief.\n")
            .put(".agents/skills/a/SKILL.md", "---\nname: a\ndescription: Sums.\n---\n"),
    );
    let init = format!("init --only history --runner codex --model openai/m --base-url {}", rig.server.url());
    clis::run(&rig, &init).exits(0);
    assert_eq!(clis::run(&rig, "eval").exits(0).json()["score"], 1.0);
    let config = lorimer_core::config::Config::load(&rig.path("lorimer.toml")).unwrap();
    let project = lorimer_engine::Project::load(config).unwrap();
    let guide = lorimer_engine::brief::guide(&project, &project.harness);
    assert!(
        ["no network", "one commit", "Write no rule about it"].iter().all(|it| guide.contains(it)),
        "{guide}"
    );
}
