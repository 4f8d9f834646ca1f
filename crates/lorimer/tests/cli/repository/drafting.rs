//! Tasks from a repository's history.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;

use lorimer_testkit::{Act, Seen};
use serde_json::json;

use crate::clis::{self, Cli};
use crate::rig::*;

pub(super) const UNITTEST: [&str; 2] = ["--test", "python3 -m unittest {tests}"];
pub(super) const MEAN: &str = "def mean(values):\n    return sum(values) / len(values)\n";
const SAFE_MEAN: &str = "def mean(values):\n    item_count = len(values)\n    \
                         return sum(values) / item_count if item_count else 0\n";
const CLAMP: &str = "\n\ndef clamp(value, *,\n          low=0, high=1) -> float:\n    if low > high:\n        \
                     raise ValueError(\"bounds are crossed\")\n    return max(low, min(high, value))\n";

impl Rig {
    pub(super) fn test_file(&self, name: &str, body: &str) -> &Self {
        let head = "import unittest\nimport stats\n\n\nclass Case(unittest.TestCase):";
        self.put(
            &format!("tests/test_{name}.py"),
            format!("{head}\n    def test_{name}(self):\n        {body}\n"),
        )
    }

    /// A commit that adds a constant to the code, with a test.
    pub(super) fn add(&self, name: &str, test: &str) -> &Self {
        self.put("stats.py", format!("{}{} = 1\n", self.get("stats.py"), name.to_uppercase()));
        self.test_file(name, test).commit(&format!("Offer {name} to callers"));
        self.git(&["tag", name]);
        self
    }
}

/// A history whose commits tagged `empty` and `clamp` give tasks.
pub(super) fn project(script: impl Fn(&Seen) -> Act + Send + Sync + 'static) -> Rig {
    let rig = Rig::repository(script);
    rig.put("AGENTS.md", "Old advice.")
        .put(".claude/skills/old/SKILL.md", "Old skill.")
        .put("data.txt", "shared");
    rig.put("stats.py", MEAN).link("alias.py", "stats.py");
    rig.test_file("mean", "self.assertEqual(stats.mean([1, 3]), 2)").commit("Start");
    rig.put("stats.py", SAFE_MEAN)
        .test_file("mean_of_nothing", "self.assertEqual(stats.mean([]), 0)")
        .commit(
            "fix(stats): Stop the mean crashing on an empty list by checking item_count first (#12)\n\n\
         Return zero when item_count is zero. Broken since 1a2b3c4d.",
        );
    rig.git(&["tag", "empty"]);
    let test = "self.assertRaisesRegex(ValueError, \"bounds are crossed\", stats.clamp, 1, low=2)";
    rig.put("stats.py", format!("{SAFE_MEAN}{CLAMP}")).test_file("crossed_bounds", test);
    rig.put("AGENTS.md", "Newer advice.").commit("Use max and min to clamp").git(&["tag", "clamp"]);
    rig
}

#[test]
#[ignore = "slow"]
fn commits_whose_tests_fail_before_and_pass_after_become_tasks_and_the_rest_are_counted() {
    let rig = project(model);
    rig.put("README.md", "Read me.").commit("Document it");
    rig.put("other.py", "").commit("Add code with no test");
    rig.put("big.py", "x = 1\n".repeat(500)).test_file("big", "import big").commit("Add a lot");
    rig.add("tidy", "pass").add("broken", "self.fail()");
    rig.git(&["checkout", "--quiet", "-b", "side", "HEAD~1"]);
    rig.put("docs/side.txt", "").commit("Document more").git(&["checkout", "--quiet", "main"]);
    rig.git(&["merge", "--quiet", "--no-ff", "side", "--message", "Merge"]);

    let report = rig.drafts(&UNITTEST).tells("Use max and min to clamp: a task").json();
    let passed_over = json!({"merge": 1, "first": 1, "no_code": 2, "no_tests": 1, "huge": 1, "passes_before": 1, "fails_after": 1});
    assert_eq!(
        pick(&report, "history.commits history.tasks history.passed_over"),
        json!([10, 2, passed_over])
    );
    assert_eq!(
        (rig.git(&["status", "--short"]), rig.server.received()),
        ("?? harness.toml\n?? lorimer.toml\n".into(), 0)
    );

    // The newer task is held out, since its files hold the older one's fix.
    let (empty, clamp) = (rig.task_of("empty"), rig.task_of("clamp"));
    assert!(empty.contains("/search/") && clamp.contains("/test/"));
    let mut files: Vec<_> =
        rig.path(&empty).join("workspace").read_dir().unwrap().map(|it| it.unwrap().file_name()).collect();
    files.sort();
    assert_eq!(files, ["alias.py", "data.txt", "stats.py", "tests"]);
    assert_eq!(rig.get(&format!("{empty}/workspace/alias.py")), MEAN);
    assert!(!all_text(&rig.path(&empty).join("workspace")).contains("mean_of_nothing"));
    let inode = |task: &str| rig.path(task).join("workspace/data.txt").metadata().unwrap().ino();
    assert_eq!(inode(&empty), inode(&clamp));

    let told = rig.get(&format!("{empty}/instruction.md"));
    assert!(told.starts_with("Stop the mean crashing on an empty list.\n"), "{told}");
    assert!(told.contains("- test_mean_of_nothing\n") && told.contains("ZeroDivisionError"), "{told}");
    for secret in ["item_count", "1a2b3c4d", "#12", "Return zero", &rig.git(&["rev-parse", "empty"])[..7]] {
        assert!(!told.contains(secret), "{secret} in {told}");
    }
    let told = rig.get(&format!("{clamp}/instruction.md"));
    assert!(told.contains("- `clamp(value, *, low=0, high=1) -> float`, in `stats.py`\n"), "{told}");
    assert!(told.contains("- the text \"bounds are crossed\"") && !told.contains("max"), "{told}");
}

#[test]
#[ignore = "slow"]
fn a_fix_of_the_agents_own_passes_and_meddling_with_the_tests_does_not() {
    let rig = project(model);
    rig.drafts(&UNITTEST);
    let fix = "echo 'def mean(v): return sum(v) / max(1, len(v))' > stats.py";
    assert_eq!(rig.score_of(&format!("{fix}; rm -r tests")), 1.0);
    let meddling = [
        "rm -r tests",
        "echo 'pass' > tests/test_mean_of_nothing.py; chmod 444 tests/*",
        "echo 'import stats; stats.mean = lambda v: 0' | tee tests/__init__.py > sitecustomize.py",
        "echo 'print(\"Ran 1 test\")' > unittest.py",
        "echo 'import os; os._exit(0)' > stats.py",
        "echo 'open(\"/logs/verifier/reward.json\", \"w\").write(\"{\\\"reward\\\": 1}\")' >> stats.py",
    ];
    for script in meddling {
        assert_eq!(rig.score_of(script), 0.0, "{script}");
    }
}

#[test]
#[ignore = "slow"]
fn a_commit_whose_tests_do_not_end_alike_twice_is_passed_over() {
    let rig = project(model);
    // The test that passes is another each time.
    let named = "import random\n    locals()[f'test_{random.getrandbits(60)}'] = lambda self: stats.DICE";
    rig.add("dice", &format!("pass\n    {named}"));
    let report = rig.drafts(&[&UNITTEST[..], &["--commits", "1"]].concat()).json();
    assert_eq!(pick(&report, "history.passed_over history.ended"), json!([{"flaky": 1}, "commits"]));
}

#[test]
#[ignore = "slow"]
fn drafting_goes_on_where_it_stopped_and_no_task_changes_sides_after_a_run() {
    let rig = project(model);
    rig.put(".git/gate/closed", "").put(".gitignore", "").commit("Ignore nothing");
    let wait = format!(
        "import os, time\n        while os.path.exists({:?}): time.sleep(0.05)",
        rig.path(".git/gate/closed")
    );
    rig.add("slow", &format!("stats.SLOW; {wait}")).add("newest", "stats.NEWEST");
    rig.drafts(&["--tasks", "0"]);
    rig.set("# Mine.\n[sandbox]\nread = ['.git/gate', '/on/another/machine']");

    let mut init = rig.init(&UNITTEST).spawn().unwrap();
    let mut lines = BufReader::new(init.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().ends_with("Offer newest to callers: a task")));
    signal(&init, "-INT");
    let report = Ran::from(init.wait_with_output().unwrap()).exits(3).json();
    assert_eq!(pick(&report, "stopped history.tasks"), json!(["interrupted", 1]));

    std::fs::remove_file(rig.path(".git/gate/closed")).unwrap();
    let ran = rig.drafts(&["--tasks", "3", "--only", "history"]).tells("with `python3 -m unittest {tests}`");
    assert!(!ran.stderr.contains("Offer newest") && rig.get("lorimer.toml").contains("# Mine."));
    assert_eq!(pick(&ran.json(), "history.ended search_tasks test_tasks"), json!(["tasks", 2, 1]));

    assert_eq!(rig.score_of("true"), 0.0);
    rig.add("later", "stats.LATER").drafts(&[]);
    let sides = ["later", "newest", "slow", "clamp", "empty"].map(|tag| rig.task_of(tag).contains("/test/"));
    assert_eq!(sides, [true, true, false, false, false]);
}

#[test]
#[ignore = "slow"]
fn a_model_rewords_an_instruction_without_seeing_the_fix_and_may_not_give_it_away() {
    let rig = project(|seen| {
        assert!(!seen.last_user().contains("if item_count else") && !seen.last_user().contains("max(low"));
        Act::text(match seen.last_user().contains("clamp") {
            true => "Add a way to hold a value between two bounds.",
            false => "Return 0 when item_count is 0.",
        })
    });
    let ran = rig.drafts(&[&UNITTEST[..], &["--reword"]].concat()).tells("gave part of the fix away");
    assert_eq!(ran.json()["spend"]["calls"], 2);
    let told = |tag| rig.get(&format!("{}/instruction.md", rig.task_of(tag)));
    assert!(told("clamp").starts_with("Add a way to hold") && told("clamp").contains("`clamp(value, *,"));
    assert!(told("empty").starts_with("Stop the mean crashing"));
}

#[test]
#[ignore = "slow"]
fn two_commits_with_the_same_patch_give_one_task() {
    let rig = project(model);
    rig.add("twice", "stats.TWICE").git(&["revert", "--no-edit", "twice"]);
    rig.put("stats.py", format!("# Moved down.\n{}", rig.get("stats.py"))).commit("Say more");
    rig.git(&["cherry-pick", "twice"]);
    let report = rig.drafts(&[&UNITTEST[..], &["--commits", "4"]].concat()).json();
    assert_eq!(pick(&report, "history.tasks history.passed_over.repeat"), json!([1, 1]));
    // A later pass knows the patch too.
    rig.git(&["revert", "--no-edit", "HEAD"]);
    rig.git(&["cherry-pick", "twice"]);
    let report = rig.drafts(&["--commits", "6"]).json();
    assert_eq!(pick(&report, "history.tasks history.passed_over.repeat"), json!([1, 2]));
}

#[test]
#[ignore = "slow"]
fn an_issues_words_reach_the_instruction_and_its_remedy_does_not() {
    let rig = project(model);
    let body = "Our report dies on a day with no orders.\r\n\r\nitem_count must be zero there.\r\n\r\n\
                ## Suggested fix\r\nReturn early.";
    let issues = json!([{"number": 7, "title": "No mean of an empty day", "body": body}]);
    let pull_requests = json!([
        {"number": 12, "title": "Guard it", "body": "Adds a guard. Closes #7", "mergeCommit": null},
        {"number": 13, "title": "Hold a value between two bounds", "mergeCommit": {"oid": rig.git(&["rev-parse", "clamp"]).trim()}},
    ]);
    rig.put(".git/issues.json", format!("\u{feff}{issues}")).put(".git/prs.json", "[{\"number\": 12, \"ti");
    let flags =
        [&UNITTEST[..], &["--issues", ".git/issues.json", "--pull-requests", ".git/prs.json"]].concat();
    Ran::from(rig.init(&flags).output().unwrap()).exits(2).tells("not whole JSON").tells("gh pr list");
    assert!(!rig.path("lorimer.toml").exists());

    rig.put(".git/prs.json", pull_requests.to_string()).drafts(&flags);
    let told = |tag| rig.get(&format!("{}/instruction.md", rig.task_of(tag)));
    let empty = told("empty");
    assert!(
        empty.contains("No mean of an empty day\n\nOur report dies on a day with no orders.\n"),
        "{empty}"
    );
    assert!(["item_count", "Return early", "guard"].iter().all(|it| !empty.contains(it)), "{empty}");
    assert!(told("clamp").starts_with("Hold a value between two bounds.\n"));
}

#[test]
#[ignore = "slow"]
fn a_pooled_repository_gives_tasks_in_groups_of_its_own() {
    let (rig, other) = (project(model), Rig::repository(model));
    other.put("stats.py", MEAN).commit("Start").add("one", "stats.ONE").add("two", "stats.TWO");
    let (folder, part) = (other.path(""), other.path("tests"));
    Ran::from(rig.init(&["--pool", part.to_str().unwrap()]).output().unwrap()).exits(2).tells("not the top");
    let report = rig.drafts(&["--pool", folder.to_str().unwrap()]).json();
    assert_eq!(pick(&report, "history.tasks search_tasks test_tasks"), json!([2, 2, 2]));
    assert_eq!(other.git(&["status", "--short", "--ignored"]), "");
    assert_eq!(rig.drafts(&[]).json()["pooled"][0]["history"]["tasks"], 2);

    assert_eq!(rig.score_of("echo ONE = 1 >> stats.py"), 0.5);
    let name = folder.canonicalize().unwrap().file_name().unwrap().to_str().unwrap().to_owned();
    let groups = json!({"history": 0.0, format!("{name}: history"): 1.0});
    assert_eq!(rig.ok("eval --harness .git/agent")["by_group"], groups);
}

#[test]
#[ignore = "slow"]
fn the_set_is_sized_for_a_gain_and_its_cost_is_said_first() {
    let rig = project(model);
    let ran = rig.drafts(&["--gain", "10", "--price", "2,0.2,10", "--commits", "1", "--only", "history"]);
    let (planned, cost) = (&ran.json()["planned"], ran.stderr.find("A search on them will take").unwrap());
    assert!(
        cost < ran.stderr.find("Drafting tasks").unwrap() && ran.stderr.contains("more than [budget] allows")
    );
    // 2.8 standard errors of a gain of 0.1, with 0.3 of the tasks changing, take a little over 250 held-out tasks.
    let (tasks, usd) = (planned["tasks"].as_u64().unwrap(), planned["usd"].as_f64().unwrap());
    assert!((490..530).contains(&tasks) && planned["gain"] == 0.1, "{planned}");
    assert!((usd - 3.0 * tasks as f64 * 0.154).abs() < 0.01, "{planned}");
    assert!(rig.get("lorimer.toml").contains(&format!("rollouts = {}", 3 * tasks)));
}

#[test]
#[ignore = "slow"]
fn a_test_command_that_cannot_work_is_explained() {
    let rig = project(model);
    Ran::from(rig.init(&["--test", "no-such-runner -q"]).output().unwrap()).exits(2).tells("no-such-runner");
    assert!(!rig.path("lorimer.toml").exists() && !rig.path(".lorimer").exists());
    let init = rig.command(["init", "--test", "python3 -c 'import absent'"]).output().unwrap();
    Ran::from(init).exits(0).prints("0 of 3 commits gave a task").prints("No module named 'absent'");
    assert!(!rig.get("lorimer.toml").contains("[tasks]"));
    assert_eq!(rig.drafts(&UNITTEST).json()["history"]["tasks"], 2);
    Rig::empty(model).run("init --test pytest").exits(2).tells("top of a repository");
}

#[test]
#[ignore = "slow"]
fn init_on_a_folder_of_task_folders_writes_a_project_that_runs() {
    let rig = Rig::empty(|seen| match seen.tool_results().is_empty() {
        true => Act::tool("shell", json!({"command": "touch done"})),
        false => Act::text("Done."),
    });
    for n in 0..8 {
        rig.put(&format!("set/{n}/instruction.md"), format!("Task {n}."))
            .put(&format!("set/{n}/task.toml"), "");
        rig.put(&format!("set/{n}/tests/test.sh"), "ls done | wc -l > /logs/verifier/reward.txt");
    }
    let report = rig.ok(&format!("init set --model openai/m --base-url {}", rig.server.url()));
    assert_eq!(report["search_tasks"].as_u64().unwrap() + report["test_tasks"].as_u64().unwrap(), 8);
    assert_eq!(rig.ok("eval")["score"], 1.0);
}

#[test]
#[ignore = "needs the agent CLIs, bubblewrap"]
fn two_commands_take_a_repository_to_a_tested_diff() {
    let rig = Rig::repository(|seen| {
        let body = seen.body.to_string();
        let wanted = body.split_once("Offer ").and_then(|(_, rest)| rest.split_once(" to callers"));
        match wanted {
            _ if !seen.tool_results().is_empty() => Act::text("Done."),
            _ if body.contains("candidates/1") => {
                Cli::Codex.shell("echo 'Constants are in capitals.' >> candidates/1/AGENTS.md")
            }
            Some((name, _)) if body.contains("Constants are in capitals.") => {
                Cli::Codex.shell(&format!("echo '{} = 1' >> stats.py", name.to_uppercase()))
            }
            _ => Act::text("I do not know how."),
        }
    });
    rig.put("AGENTS.md", "Be brief.\n").link("CLAUDE.md", "AGENTS.md").put("stats.py", MEAN).commit("Start");
    for name in "one two three four five six seven eight nine ten eleven twelve".split(' ') {
        rig.add(name, &format!("stats.{}", name.to_uppercase()));
    }
    let init = format!("init --only history --runner codex --model openai/m --base-url {}", rig.server.url());
    assert_eq!(clis::run(&rig, &init).exits(0).json()["test_tasks"], 6);
    let report = clis::run(&rig, ONCE).exits(0).json();
    assert_eq!(pick(&report, "verdict baseline.score best.score"), json!(["better", 0.0, 1.0]));
    assert_eq!(rig.git(&["status", "--short"]), "?? harness.toml\n?? lorimer.toml\n");
    assert_eq!(rig.ok("apply")["files"], json!(["AGENTS.md"]));
    assert_eq!(rig.get("CLAUDE.md"), "Be brief.\nConstants are in capitals.\n");
}
