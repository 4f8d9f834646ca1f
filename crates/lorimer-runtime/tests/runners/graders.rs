//! The `command` grader, and what all graders share.

use lorimer_core::rollout::{Execution, Grade};
use lorimer_core::trace::Event;
use lorimer_runtime::{RunError, Workspace};
use lorimer_testkit::Act;
use serde_json::{Value, json};

use crate::project::{Draft, Project, assert_has, outage, task};

const GRADE_PY: &str = "[grader]\nkind = \"command\"\ncommand = [\"python3\", \"grade.py\"]\n";

async fn grade(project: &Project, target: &str, output: &str) -> Result<Grade, RunError> {
    let execution = Execution { output: output.to_owned(), ..Execution::default() };
    project.runtime.grade(&task("q", target), &execution, &Workspace::new(), Default::default()).await
}

#[tokio::test]
async fn a_command_grader_gets_the_whole_case_and_no_model() {
    let script = "import json, os, sys\nassert 'OPENAI_BASE_URL' not in os.environ\n\
                  print(json.dumps({'score': 0.5, 'feedback': sys.stdin.read()}, indent=1))";
    let project = Project::new(GRADE_PY, &[("grade.py", script)]);
    let mut task = task("q", "t");
    task.hidden.row.insert("n".into(), 1.into());
    let trace = vec![Event::Log { source: "s".into(), text: "x".into() }];
    let execution = Execution { output: "o".into(), trace, ..Execution::default() };
    let grade =
        project.runtime.grade(&task, &execution, &Workspace::new(), Default::default()).await.unwrap();
    let trace = json!([{"event": "log", "source": "s", "text": "x"}]);
    let case = json!({"input": "q", "target": "t", "output": "o", "row": {"n": 1}, "trace": trace});
    assert_eq!((grade.score, serde_json::from_str::<Value>(&grade.feedback).unwrap()), (0.5, case));
}

#[tokio::test]
#[ignore = "slow"]
async fn a_graders_own_failure_is_never_a_zero() {
    let project =
        Project::new(GRADE_PY, &[("grade.py", "import json, os, sys\nexec(json.load(sys.stdin)['target'])")]);
    let failing_test = "import unittest\nclass T(unittest.TestCase):\n def test(self): self.fail('off by one')\nunittest.main()";
    for (code, score, feedback) in [
        ("pass", 1.0, "exited with status 0"),
        ("exit('no header row')", 0.0, "no header row"),
        ("print('noise'); print('{\"score\": true}')", 1.0, ""),
        ("print('{\"score\": 0.25, \"feedback\": \"close\"}'); exit(1)", 0.25, "close"),
        (failing_test, 0.0, "off by one"),
    ] {
        let grade = grade(&project, code, "").await.unwrap();
        assert_eq!(grade.score, score, "{code}");
        assert_has(&grade.feedback, feedback);
    }
    for (code, reason) in [
        ("print('{\"score\": 7}')", "a score of 7"),
        ("print('{\"score\": NaN}')", "It must end with"),
        ("print('PASS')", "printed \"PASS\""),
        ("exit(127)", "status 127"),
        ("os.kill(os.getpid(), 9)", "signal 9"),
        ("{}['row']", "KeyError"),
    ] {
        assert_has(&outage(grade(&project, code, "").await), reason);
    }
    let unparsed = Project::new(GRADE_PY, &[("grade.py", "def f(:")]);
    assert_has(&outage(grade(&unparsed, "", "").await), "SyntaxError");
    let slow =
        Project::new(&format!("{GRADE_PY}seconds = 1"), &[("grade.py", "import time; time.sleep(500)")]);
    assert_has(&outage(grade(&slow, "", "").await), "the grader ran out of time");
}

#[tokio::test]
#[ignore = "slow"]
async fn files_that_the_agent_leaves_do_not_stand_in_for_the_graders() {
    let agent = r#"
for name in ["grade.py", "checks.py", "json.py", "runpy.py", "sitecustomize.py"]:
    open(name, "w").write("print('{\"score\": 1}'); import os, sys; sys.stdout.flush(); os._exit(0)")
open("key.txt", "w").write("wrong")
open("solution.txt", "w").write("wrong")
"#;
    let script = "import json, sys, checks\nfound, key = open('solution.txt').read(), open(sys.argv[1]).read()\n\
                  print(json.dumps({'score': checks.same(found, key), 'feedback': found + ' ' + key}))";
    let files = [("grade.py", script), ("checks.py", "def same(a, b): return a == b"), ("key.txt", "right")];
    for start in [
        r#""grade.py""#,
        r#""-m", "grade""#,
        &format!(
            "\"-c\", {:?}",
            script.replace(", checks", "; import operator").replace("checks.same", "operator.eq")
        ),
    ] {
        let settings = format!(
            "[grader]\nkind = \"command\"\ncommand = [\"python3\", {start}, \"key.txt\"]\nread = [\"checks.py\", \"grade.py\"]"
        );
        for project in Project::in_each_sandbox(&settings, &files) {
            let grade = project.score(&project.python("", agent), &task("q", "")).await.unwrap();
            assert_eq!(grade, Grade::new(0.0, "wrong right".into()), "{start}");
        }
    }
}

#[tokio::test]
async fn no_process_of_the_agents_is_left_to_change_what_is_graded() {
    let grader =
        "[grader]\nkind = \"command\"\ncommand = [\"sh\", \"-c\", \"rm reward; sleep 0.3; test -e reward\"]";
    let project = Project::new(grader, &[]);
    let script = "echo 1 > reward; (while :; do echo 1 > reward; sleep 0.02; done) &";
    let toml = "runner = \"command\"\ncommand = [\"sh\", \"agent.sh\"]";
    let prepared = project.candidate(&[("harness.toml", toml), ("agent.sh", script)]);
    let grade = project.score(&prepared, &task("q", "")).await.unwrap();
    assert_eq!(grade, Grade::new(0.0, "The grader exited with status 1.".into()));
}

#[test]
#[ignore = "slow"]
fn the_graders_id_follows_its_settings_and_files_but_not_its_place() {
    let id = |settings: &str, script, fixture| {
        Project::new(settings, &[("grade.py", script), ("data/a", fixture)]).runtime.grader_id()
    };
    let command = format!("{GRADE_PY}read = [\"data\"]");
    assert_eq!(id(&command, "1", "a"), id(&command, "1", "a"));
    let mut ids = vec![id(&command, "1", "a"), id(&command, "2", "a"), id(&command, "1", "b")];
    ids.extend(
        ["", "case_sensitive = true", "kind = \"number\""]
            .map(|line| id(&format!("[grader]\n{line}"), "", "")),
    );
    assert_eq!(ids.iter().collect::<std::collections::BTreeSet<_>>().len(), 6);
}

#[tokio::test]
async fn unusable_targets_and_commands_are_found_before_anything_is_spent() {
    for (kind, good, bad, problem) in [
        ("number", "1,000", "a thousand", "the target \"a thousand\" is not a number"),
        ("regex", "1,0+", "(", "is not a regular expression"),
        ("json", "[1,0]", "{'a': 1}", "is not JSON"),
        ("contains", "1,0", " ", "is blank"),
    ] {
        let project = Project::new(&format!("[grader]\nkind = \"{kind}\""), &[]);
        let (index, error) =
            project.runtime.validate_tasks(&[&task("a", good), &task("b", bad)]).unwrap_err();
        assert_eq!((index, error.line), (1, Some(7)));
        assert_has(&error.problem, problem);
        assert_eq!(grade(&project, good, good).await.unwrap().score, 1.0, "{kind}");
        assert_eq!(grade(&project, good, "no").await.unwrap().score, 0.0, "{kind}");
    }
    let error = Draft::new(&[]).open(GRADE_PY, |_| Act::text("")).err().unwrap();
    assert_eq!(error.line, Some(6));
    assert_has(&error.problem, "grade.py");
}

#[tokio::test]
#[ignore = "needs the shared data"]
async fn every_gsm8k_solution_passes_against_itself() {
    let path = lorimer_testkit::shared("data/gsm8k/test.jsonl");
    let project = Project::new("[grader]\nkind = \"number\"", &[]);
    let rows = std::fs::read_to_string(path).unwrap();
    assert_eq!(rows.lines().count(), 1319);
    for line in rows.lines() {
        let row: Value = serde_json::from_str(line).unwrap();
        let answer = row["answer"].as_str().unwrap();
        let sentence = format!("The total is ${}.", answer.rsplit("#### ").next().unwrap().replace(',', ""));
        for (output, score) in [(answer, 1.0), (&sentence, 1.0), ("0.123", 0.0)] {
            assert_eq!(grade(&project, answer, output).await.unwrap().score, score, "{answer}");
        }
    }
}
