//! The `command` runner.

use std::sync::atomic::{AtomicBool, Ordering};

use lorimer_core::harness::Harness;
use lorimer_core::rollout::Exit;
use lorimer_gateway::Stop;
use lorimer_runtime::{Job, Pool, RunError};
use lorimer_testkit::Act;

use crate::project::{Draft, PYTHON, Project, assert_has, examples, logs, outage, task};

const SWALLOWS_ERRORS: &str =
    "import lorimer\ntry:\n    print(lorimer.chat('hi'))\nexcept lorimer.ModelError:\n    print('a guess')";

#[tokio::test]
async fn a_program_gets_its_task_its_own_files_and_the_model() {
    for project in Project::in_each_sandbox("", &[]) {
        let agent = "import os, sys, lorimer, prefix\n\
                 assert os.listdir('.') == []\n\
                 open('left.txt', 'w').write(open(os.environ['LORIMER_HARNESS'] + '/data/note').read())\n\
                 print('thinking', file=sys.stderr)\n\
                 print(' ', lorimer.chat(prefix.TEXT + lorimer.task_input()), '\\n')";
        let files = [
            ("harness.toml", PYTHON),
            ("agent.py", agent),
            ("prefix.py", "TEXT = 'Q: '"),
            ("data/note", "n"),
        ];
        let prepared = project.candidate(&files);
        let (task, pool) = (task("é \"$(x)\"\n2", ""), Pool::default());
        let finished = project.execute(&prepared, Job::new(&task.visible, &pool)).await.unwrap();

        let execution = &finished.execution;
        assert_eq!(
            (execution.exit, execution.output.as_str()),
            (Exit::Done, "echo Q: é \"$(x)\"\n2"),
            "{execution:?}"
        );
        assert_eq!((execution.spend.calls, execution.context_chars, execution.replayed), (1, 3, false));
        assert_eq!(logs(execution), "thinking");
        assert_eq!(finished.files.keys().collect::<Vec<_>>(), ["left.txt"]);
        assert!(prepared.runs_code() && !prepared.uses_pool() && !prepared.learns());
    }
}

#[tokio::test]
async fn a_crash_or_a_limit_has_a_clear_cause_and_scores_nothing() {
    let project = Project::new("[sandbox]\noutput_mb = 1\nmemory_mb = 200\n", &[]);
    for (code, cause) in [
        ("print('42'); 1 / 0", "ZeroDivisionError"),
        ("print('42'); exit(3)", "the command exited with status 3"),
        ("while True: print('42' * 999)", "passed the limit on output"),
        ("import time; x = b'1' * (600 << 20); time.sleep(500)", "emory"),
    ] {
        let grade = project.score(&project.python("", code), &task("q", "42")).await.unwrap();
        assert_eq!(grade.score, 0.0);
        assert_has(&grade.feedback, cause);
    }
}

#[tokio::test]
#[ignore = "slow"]
async fn what_a_program_left_at_its_deadline_is_kept_and_graded() {
    let project = Project::new("", &[]);
    let script = "trap '' TERM; echo 42; echo slow >&2; sleep 500";
    let toml = "runner = \"command\"\ncommand = [\"sh\", \"agent.sh\"]\n[limits]\nseconds = 2";
    let prepared = project.candidate(&[("harness.toml", toml), ("agent.sh", script)]);
    let (task, pool) = (task("q", "42"), Pool::default());
    let finished = project.execute(&prepared, Job::new(&task.visible, &pool)).await.unwrap();
    assert_eq!((finished.execution.exit, logs(&finished.execution).as_str()), (Exit::TimedOut, "slow"));
    let grade = project
        .runtime
        .grade(&task, &finished.execution, &finished.workspace, Default::default())
        .await
        .unwrap();
    assert_eq!(grade.score, 1.0);
    assert_has(&grade.feedback, "ran past its limit of 2 seconds");
}

#[tokio::test]
#[ignore = "slow"]
async fn back_off_does_not_count_against_the_limit() {
    let first = AtomicBool::new(true);
    let project = Project::scripted(move |_| match first.swap(false, Ordering::SeqCst) {
        true => Act::status(429, "{}").header("retry-after", 9),
        false => Act::text("late"),
    });
    let execution = project.run(&project.python("[limits]\nseconds = 8", SWALLOWS_ERRORS), "q").await;
    assert_eq!((execution.exit, execution.output.as_str()), (Exit::Done, "late"));
}

#[tokio::test]
async fn an_outage_or_a_stop_is_never_an_answer_whatever_was_printed() {
    let (task, pool) = (task("q", "a guess"), Pool::default());
    let down = Draft::new(&[]).open("retries = 0\n", |_| Act::status(503, "{}")).unwrap();
    let result = down.execute(&down.python("", SWALLOWS_ERRORS), Job::new(&task.visible, &pool)).await;
    assert_has(&outage(result), "503");

    let capped = Project::new("price = { input = 1.0, output = 1.0 }\n[budget]\nusd = 0.0\n", &[]);
    let result = capped.execute(&capped.python("", SWALLOWS_ERRORS), Job::new(&task.visible, &pool)).await;
    assert!(matches!(result, Err(RunError::Stop(Stop::Budget))), "{result:?}");

    let refusing = Project::scripted(|seen| match seen.last_user().ends_with("ready") {
        true => Act::text("ready"),
        false => Act::status(400, r#"{"error": {"message": "bad request"}}"#),
    });
    assert_eq!(refusing.run(&refusing.python("", SWALLOWS_ERRORS), "q").await.output, "a guess");
}

#[tokio::test]
async fn the_pool_is_given_without_the_task_being_solved() {
    for project in Project::in_each_sandbox("", &[]) {
        let prepared =
            project.python("", "import lorimer\nprint(*[e['target'] for e in lorimer.examples()])");
        assert!(prepared.uses_pool());
        let pool = Pool::new(examples(&[("one", "1"), ("Two ", "2"), ("a\u{2028}\nb", "3")]), Vec::new());
        for (input, pool, expected) in
            [("two", &pool, "1 3"), ("four", &pool, "1 2 3"), ("two", &Pool::default(), "")]
        {
            let execution =
                project.execute(&prepared, Job::new(&task(input, "").visible, pool)).await.unwrap().execution;
            assert_eq!((execution.exit, execution.output.as_str()), (Exit::Done, expected));
        }
    }
}

#[tokio::test]
async fn a_harness_that_cannot_load_is_found_before_any_call() {
    let project = Project::new("", &[]);
    for (command, problem) in [
        (r#"["python3", "agnet.py"]"#, "`agnet.py`, which is not in the harness"),
        (r#"["python3", "../agent.py"]"#, "which is not in the harness"),
        (r#"["./agent.py"]"#, "which is not executable"),
    ] {
        let toml = format!("runner = \"command\"\ncommand = {command}");
        let error = project
            .prepare(&Harness::from_texts([("harness.toml", &*toml), ("agent.py", "")]))
            .err()
            .unwrap();
        assert_has(&error.to_string(), "harness.toml, line 2");
        assert_has(&error.problem, problem);
    }
    let broken =
        project.candidate(&[("harness.toml", PYTHON), ("agent.py", ""), ("lib/util.py", "\ndef f(:")]);
    assert_has(&project.runtime.load_check(&broken).await.unwrap().unwrap_err(), "\"lib/util.py\", line 2");
    assert_eq!(project.runtime.load_check(&project.python("", SWALLOWS_ERRORS)).await.unwrap(), Ok(()));
    assert_eq!(project.server.received(), 0);
}

#[tokio::test]
async fn rollouts_can_be_spawned() {
    let project = Project::new("", &[]);
    let prepared = project.candidate(&[("system.md", "Be brief.")]);
    let rollout = async move {
        assert_eq!(project.runtime.load_check(&prepared).await.unwrap(), Ok(()));
        assert!(project.learn(&prepared, &[]).await.is_err());
        project.score(&prepared, &task("hi", "echo hi")).await
    };
    assert_eq!(tokio::spawn(rollout).await.unwrap().unwrap().score, 1.0);
}

#[tokio::test]
async fn a_program_that_passes_its_steps_is_ended_and_gives_no_answer() {
    let project = Project::new("", &[]);
    let run = async |turns: &str| {
        let code = format!("import lorimer\nprint('42', flush=True)\nfor _ in {turns}: lorimer.chat('more')");
        project.run(&project.python("limits.steps = 3", &code), "q").await
    };
    let within = run("range(3)").await;
    assert_eq!((within.exit, within.output.as_str()), (Exit::Done, "42"));
    for turns in ["range(4)", "iter(int, 1)"] {
        let past = run(turns).await;
        assert_eq!((past.exit, past.output.as_str()), (Exit::BudgetExceeded, ""));
        assert_has(&past.cause.unwrap(), "more than 3 model calls");
    }
    assert_eq!(project.python("limits.seconds = 9", "").spec.limits.steps, 500);
}
