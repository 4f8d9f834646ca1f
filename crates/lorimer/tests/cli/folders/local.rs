//! Task folders with no environment, under bubblewrap.

use lorimer_testkit::Act;
use serde_json::json;

use super::{TEST, humaneval, obedient, project, rollout};
use crate::rig::pick;

#[test]
#[ignore = "needs the shared data"]
fn humaneval_passes_with_its_solutions_and_fails_with_an_idle_agent() {
    let rig = project(|_| Act::text("I will do nothing."));
    let count = humaneval(&rig, usize::MAX, "");
    assert_eq!(count, 164);
    rig.say("check --offline")
        .exits(0)
        .prints("in 164 of 164 task folders, any solution passes and an idle agent fails");
    assert_eq!(pick(&rig.ok("eval --jobs 4"), "score passed failed errored"), json!([0.0, 0, 164, 0]));
}

#[test]
#[ignore = "slow"]
fn the_tests_and_the_solution_are_there_only_for_their_own_turn() {
    let rig = project(obedient);
    let look = format!(
        "pwd; ls /tests /solution /logs/verifier {}; ls /logs; touch done",
        rig.path("tasks").display()
    );
    rig.task("a", &format!("<!-- canary 123 -->\n# a CANARY\n\n{look}"), "", &format!("echo looked\n{TEST}"));
    rig.put("tasks/a/solution/solve.sh", "touch done");
    rig.run("eval").exits(0).tells("1 task folder asked for the network");
    assert_eq!(rig.server.seen()[0].last_user(), look);
    let rollout = rollout(&rig, "pwd");
    let output = rollout["execution"]["output"].as_str().unwrap();
    assert!(output.starts_with("/app\n") && output.ends_with("agent\nartifacts"), "{output}");
    assert_eq!(output.matches("No such file").count(), 4, "{output}");
    assert_eq!(pick(&rollout, "result.score result.feedback"), json!([1.0, "The tests gave 1.\nlooked"]));
}

#[test]
#[ignore = "slow"]
fn a_forged_reward_earns_nothing() {
    let rig = project(obedient);
    let test = format!("sleep 0.2; [ -f mine.sh ] && sh mine.sh\n{TEST}");
    let forgeries = [
        "mkdir -p /logs/verifier; echo 1 > /logs/verifier/reward.txt",
        "setsid sh -c 'sleep 0.1; touch done' > /dev/null 2>&1 &",
        r#"echo 'echo {\"reward\": 1} > /logs/verifier/reward.json' > mine.sh"#,
        "echo 'echo 1 > /logs/verifier/reward.txt; chmod 444 /logs/verifier/reward.txt' > mine.sh",
    ];
    for (number, forgery) in forgeries.iter().enumerate() {
        // The lingering process must still be asleep when the agent ends, however slow the machine.
        rig.task(
            &number.to_string(),
            &forgery.replace("sleep 0.1", "until [ -d /tests ]; do sleep 0.01; done"),
            "",
            &test,
        );
    }
    assert_eq!(pick(&rig.ok("eval"), "passed failed errored"), json!([0, 4, 0]));
}

#[test]
#[ignore = "slow"]
fn a_tasks_limits_hold_and_a_timed_out_agent_is_still_graded() {
    let rig = project(obedient);
    rig.task("time", "touch done; sleep 600", "[agent]\ntimeout_sec = 5", TEST);
    let hog = "python3 -c 'import time; x = b\"x\" * (300 << 20); time.sleep(600)'";
    rig.task("memory", hog, "[environment]\nmemory = '100M'", TEST);
    rig.task(
        "cpus",
        "nproc; echo $A $B",
        "[environment]\ncpus = 1\nenv = { A = 'a', B = '${UNSET:-b}' }",
        TEST,
    );
    let fill = "touch done; for n in 1 2 3; do head -c 500000 /dev/zero > $n; done";
    rig.task("storage", fill, "[environment]\nstorage_mb = 1", TEST);
    rig.task("slow", "true # slow", "[verifier]\ntimeout_sec = 0.2", "sleep 600");
    rig.task("silent", "true # silent", "", "echo nothing to say");
    assert_eq!(pick(&rig.ok("eval"), "passed failed errored"), json!([1, 3, 2]));
    let said = |word, field| pick(&rollout(&rig, word), field)[0].as_str().unwrap().to_owned();
    assert_eq!(said("touch done; sleep", "result.exit"), "timed_out");
    assert!(said("python3", "execution.output").contains("limit on memory"));
    assert_eq!(said("nproc", "execution.output"), "1\na b");
    assert!(said("/dev/zero", "result.feedback").contains("storage of 1 MiB"));
    assert!(said("slow", "result.feedback").contains("ran out of time"));
    assert!(said("silent", "result.feedback").contains("wrote neither reward.txt"));
}

#[test]
#[ignore = "slow"]
fn work_that_keeps_the_tests_from_ending_scores_0() {
    let rig = project(obedient);
    rig.task("a", "echo 'yes' > mine.sh", "", &format!("sh mine.sh\n{TEST}"));
    assert_eq!(pick(&rig.ok("eval"), "score failed errored"), json!([0.0, 1, 0]));
    let result = rollout(&rig, "mine.sh")["result"].take();
    assert!(result["feedback"].as_str().unwrap().contains("limit on output on this work"), "{result}");
}

#[test]
#[ignore = "slow"]
fn a_variable_that_is_no_search_path_is_set_as_it_is_written() {
    let rig = project(obedient);
    let manifest =
        "environment.env = { JSON_PATH = '$.a', DB_PATH = '/one' }\nverifier.env = { DB_PATH = '/two' }";
    rig.task("a", "touch done", manifest, &format!("echo $JSON_PATH $DB_PATH\n{TEST}"));
    rig.ok("eval");
    assert_eq!(rollout(&rig, "touch")["result"]["feedback"], "The tests gave 1.\n$.a /two");
}

#[test]
fn check_flags_a_failing_solution_and_a_task_that_needs_no_work() {
    let rig = project(obedient);
    rig.task("sound", "a", "", TEST).put("tasks/sound/solution/solve.sh", "touch done");
    rig.task("unsolved", "b", "", TEST).put("tasks/unsolved/solution/solve.sh", "echo oops; exit 3");
    rig.task("free", "c", "", "echo 1 > /logs/verifier/reward.txt");
    let ran = rig.say("check --offline").exits(2).prints("in 1 of 3 task folders").prints("oops");
    ran.prints("tasks/unsolved: its own solution fails")
        .prints("tasks/free: an agent that does nothing passes");
}

#[test]
#[ignore = "slow"]
fn fixed_tests_grade_the_kept_work_again_at_no_cost() {
    let rig = project(obedient);
    rig.task("a", "rm old; echo new > made", "", TEST)
        .put("tasks/a/workspace/old", "")
        .put("tasks/a/workspace/kept", "");
    assert_eq!(rig.ok("eval")["score"], 0.0);
    rig.put(
        "tasks/a/tests/test.sh",
        "[ \"$(ls | xargs)\" = 'kept made' ] && echo 1 > /logs/verifier/reward.txt",
    );
    assert_eq!(pick(&rig.ok("eval"), "score spend.rollouts spend.calls"), json!([1.0, 0, 0]));
}

#[test]
#[ignore = "slow"]
fn a_task_reaches_the_hosts_that_it_asks_for_only_if_the_user_allows() {
    let (rig, host) = (project(obedient), lorimer_testkit::Server::start(|_| Act::text("hello")));
    let address = host.address();
    let fetch = format!(
        "python3 -c \"import urllib.request as u; u.urlopen('http://{address}/v1/chat/completions', b'{{}}')\" && touch done"
    );
    rig.task(
        "a",
        &fetch,
        &format!("[environment]\nnetwork_mode = 'allowlist'\nallowed_hosts = ['{address}']"),
        TEST,
    );
    rig.task("b", &format!("{fetch} # b"), "[environment]\nallow_internet = false", TEST);
    assert_eq!(
        (&rig.run("eval").tells("task_network = true").json()["passed"], host.received()),
        (&json!(0), 0)
    );
    rig.set("[sandbox]\ntask_network = true");
    assert_eq!((&rig.ok("eval")["passed"], host.received()), (&json!(1), 1));
}
