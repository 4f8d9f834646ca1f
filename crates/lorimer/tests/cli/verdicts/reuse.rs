//! Both sides of a verdict are measured together, and nothing is reused that is not the same.

use std::process::Command;
use std::time::Duration;

use lorimer_testkit::{Protocol, Server};

use super::*;

#[test]
fn a_stronger_model_on_another_port_is_measured_anew() {
    let (rig, stronger) = (Rig::new(24, 24, weak), Server::start(|_| answer(true)));
    rig.editor(DO_NOTHING).eval_both_splits();
    rig.replace("lorimer.toml", &rig.server.url(), &stronger.url()).assert_no_winner(OPTIMIZE);
    assert_eq!(rig.ok("eval")["score"], 1.0);
}

#[test]
fn a_query_that_picks_the_model_is_part_of_its_address() {
    let (rig, is_strong) = swappable();
    rig.replace("lorimer.toml", "/v1\"", "/v1?deployment=a\"").ok("eval");
    is_strong.set(true);
    assert_eq!(rig.replace("lorimer.toml", "deployment=a", "deployment=b").ok("eval")["score"], 1.0);
}

#[test]
#[ignore = "slow"]
fn a_model_swapped_behind_the_same_address_wins_no_verdict_of_any_command() {
    let (rig, is_strong) = swappable();
    rig.editor(DO_NOTHING).eval_both_splits();
    is_strong.set(true);
    assert_eq!(pick(&rig.ok(ONCE), "best_candidate verdict gain"), json!([1, "inconclusive", 0.0]));
    assert_eq!(rig.ok("transfer --model main")["rows"][0]["gain"], 0.0);
    assert_eq!(rig.edit_by_hand("Be good.").ok(AGAINST_OLD)["comparison"]["gain"], 0.0);
}

#[test]
#[ignore = "slow"]
fn a_new_leader_of_the_same_run_does_not_meet_the_baselines_old_test_rollouts() {
    let is_strong = Switch::default();
    let switch = is_strong.clone();
    // The first edit wins one search task, and no test task.
    let rig = Rig::new(24, 24, move |seen| {
        let is_helped = seen.system.contains("Take care") && seen.last_user() == "red question 1";
        if is_strong.is_on() || is_helped { answer(true) } else { weak(seen) }
    });
    assert_eq!(rig.editor(DO_NOTHING).ok(&format!("{ONCE} --no-race"))["best_candidate"], 1);
    switch.set(true);
    let report = rig.ok("search --iterations 2 --candidates 1 --no-race");
    assert_eq!(pick(&report, "run best_candidate verdict gain"), json!(["search-1", 2, "inconclusive", 0.0]));
}

#[test]
fn pairs_that_a_kill_and_a_swap_came_between_cannot_make_a_winner() {
    let is_strong = Switch::default();
    let switch = is_strong.clone();
    let rig = Rig::new(4, 24, move |seen| match (is_strong.is_on(), seen.system.contains("good")) {
        (true, _) => answer(true),
        (false, true) => Act::Stall,
        (false, false) => weak(seen),
    });
    let mut child = rig.edit_by_hand("Be good.").start(&format!("{AGAINST_OLD} --jobs 48"));
    wait_for(&rig.server, 48);
    while rig.ok("runs")["runs"][0]["spend"]["rollouts"] != 24 {
        std::thread::sleep(Duration::from_millis(20));
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    switch.set(true);
    assert_eq!(pick(&rig.ok(AGAINST_OLD), "run comparison.gain"), json!(["eval-1", 0.0]));
    let calls = rig.server.received();
    assert_eq!(
        (rig.ok(AGAINST_OLD)["comparison"]["gain"].clone(), rig.server.received()),
        (json!(0.0), calls)
    );
}

#[test]
#[ignore = "slow"]
fn a_judge_swapped_behind_the_same_address_judges_both_sides_anew() {
    let is_lenient = Switch::default();
    let switch = is_lenient.clone();
    let judge = Server::start(move |seen| {
        let code = seen.last_user().split_whitespace().nth(6).unwrap().trim_end_matches('.');
        Act::text(
            json!({"case": code, "verdicts": [{"criterion": 1, "met": is_lenient.is_on()}]}).to_string(),
        )
    });
    let rig = Rig::new(4, 12, |seen| Act::text(&seen.system));
    rig.set(&judge.model_toml("judge", Protocol::Chat))
        .set("[grader]\nkind = 'judge'\nrubric = ['It is kind.']");
    assert_eq!(rig.ok("eval --split test")["score"], 0.0);
    switch.set(true);
    assert_eq!(rig.edit_by_hand("Be good.").ok(AGAINST_OLD)["comparison"]["gain"], 0.0);
}

#[test]
#[ignore = "slow"]
fn a_package_that_is_upgraded_in_the_agents_environment_is_measured_anew() {
    let rig = Rig::new(12, 12, model);
    assert!(
        Command::new("python3")
            .args(["-m", "venv", "--without-pip"])
            .arg(rig.path(".venv"))
            .status()
            .unwrap()
            .success()
    );
    let library = std::fs::read_dir(rig.path(".venv/lib")).unwrap().next().unwrap().unwrap().file_name();
    let package = format!(".venv/lib/{}/site-packages/oracle.py", library.display());
    rig.put(&package, "ANSWER = 'no'\n").put("harness/agent.py", "import oracle\nprint(oracle.ANSWER)\n");
    rig.put("harness/harness.toml", "runner = 'command'\ncommand = ['.venv/bin/python', 'agent.py']\n");
    rig.editor(DO_NOTHING).eval_both_splits();
    assert_eq!(rig.put(&package, "ANSWER = 'no'\n").ok("eval")["run"], "eval-1");
    rig.put(&package, "ANSWER = 'yes'\n").assert_no_winner(OPTIMIZE);
    assert_eq!(rig.ok("eval")["score"], 1.0);
}

#[test]
#[ignore = "slow"]
fn a_granted_file_that_changes_is_measured_anew_by_eval_and_by_refine() {
    let rig = Rig::new(2, 2, model);
    let agent = format!("cat {}\n", rig.path("facts/answer").display());
    rig.put("facts/answer", "no")
        .put("harness/agent.sh", agent)
        .editor("true")
        .set("[sandbox]\nread = ['facts']");
    rig.put("harness/harness.toml", "runner = 'command'\ncommand = ['sh', 'agent.sh']\n");
    let scores = |limit: usize| {
        let refined = rig.ok(&format!("refine --k 1 --limit {limit}"));
        json!([rig.ok("eval")["score"], refined["base_score"]])
    };
    assert_eq!(scores(1), json!([0.0, 0.0]));
    rig.put("facts/answer", "yes");
    assert_eq!(scores(2), json!([1.0, 1.0]));
}

/// The main model passes every task while it is up, and its fall-back passes half.
fn with_fallback(is_down: impl Fn(&Seen) -> bool + Send + Sync + 'static) -> (Rig, Server) {
    let rig =
        Rig::new(24, 24, move |seen| if is_down(seen) { Act::status(503, "down") } else { answer(true) });
    let spare = Server::start(weak);
    rig.set("fallbacks = ['spare']").set(&spare.model_toml("spare", Protocol::Chat));
    (rig, spare)
}

#[test]
#[ignore = "slow"]
fn what_a_fallback_answered_is_counted_as_such_and_never_reused() {
    let is_down = Switch::default();
    let switch = is_down.clone();
    let (rig, _spare) = with_fallback(move |_| is_down.is_on());
    switch.set(true);
    rig.editor(DO_NOTHING).eval_both_splits();
    let while_down = rig.ok("eval");
    switch.set(false);
    assert_eq!(rig.ok(OPTIMIZE)["verdict"], "unchanged");
    assert_eq!(pick(&while_down, "score by_fallback"), json!([0.5, 24]));
    assert_eq!(pick(&rig.ok("eval"), "run score by_fallback"), json!(["eval-1", 1.0, 0]));
}

#[test]
fn a_fallbacks_answer_never_stands_against_the_main_models() {
    let (rig, _spare) = with_fallback(|seen| {
        !seen.system.contains("good") && task_number(seen).is_some_and(|it| it % 2 == 1 && it < 20)
    });
    let report = rig.edit_by_hand("Be good.").ok(AGAINST_OLD);
    assert_eq!(pick(&report["comparison"], "verdict gain dropped_tasks"), json!(["inconclusive", 0.0, 10]));
}

#[test]
#[ignore = "slow"]
fn removing_the_cap_changes_nothing_that_is_measured_and_the_limit_is_part_of_that() {
    let rig = Rig::new(24, 24, |seen| if seen.limit() < Some(40_000) { weak(seen) } else { answer(true) });
    rig.editor(DO_NOTHING).set("[budget]\nusd = 5").eval_both_splits();
    rig.replace("lorimer.toml", "usd = 5", "").assert_no_winner(OPTIMIZE);
    assert_eq!(pick(&rig.ok("eval"), "score spend.calls"), json!([0.5, 24]));
    rig.replace("lorimer.toml", "retries = 0", "retries = 0\nmax_tokens = 50000").assert_no_winner(OPTIMIZE);
    assert_eq!(rig.ok("eval")["score"], 1.0);
}

#[test]
fn a_score_from_the_archive_has_its_date_and_new_measures_afresh_for_later_runs_too() {
    let (rig, is_strong) = swappable();
    let first = rig.ok("eval");
    is_strong.set(true);
    assert_eq!(pick(&rig.ok("eval --new"), "score spend.calls"), json!([1.0, 24]));
    let reused = rig.ok("eval --limit 10");
    assert_eq!(pick(&reused, "score spend.calls"), json!([1.0, 0]));
    assert!(reused["measured_at"].as_str().unwrap() >= first["measured_at"].as_str().unwrap());
    rig.say("eval --limit 10")
        .prints(&format!("measured at {} UTC", reused["measured_at"].as_str().unwrap()));
    assert!(!rig.say("eval --new").stdout.contains("measured at"));
}
