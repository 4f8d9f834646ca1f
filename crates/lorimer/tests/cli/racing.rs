//! Racing and replay, through the whole product.

use std::sync::Mutex;

use lorimer_testkit::Act;
use serde_json::json;

use crate::rig::*;

#[test]
#[ignore = "slow"]
fn a_loser_is_raced_out_with_its_traces_kept_unless_racing_is_off() {
    let rig = Rig::new(100, 8, model);
    rig.editor("echo forget >> candidates/1/system.md");
    rig.ok(ONCE);
    let loser = rig.ok("show search-1 1");
    assert_eq!(loser["status"], "raced_out");
    assert!(loser["rollouts"].as_u64() <= Some(30), "{}", loser["rollouts"]);
    let task = loser["results"][0]["task"].as_str().unwrap();
    rig.say(&format!("show search-1 1 --task {task}")).exits(0).prints("forget");
    rig.ok(&format!("{ONCE} --no-race"));
    assert_eq!(pick(&rig.lineage()[1], "status tasks"), json!(["evaluated", 100]));
}

#[test]
fn one_that_scores_three_points_lower_on_a_fifth_of_the_context_reaches_the_frontier() {
    let rig = Rig::new(100, 8, |seen| {
        Act::text(if number(seen) < 57 + 3 * usize::from(seen.system.len() > 200) { "yes" } else { "no" })
    });
    rig.put("harness/system.md", "word ".repeat(200))
        .editor("head -c 200 candidates/1/system.md > scratch/s; mv scratch/s candidates/1/system.md");
    rig.set("[budget]\nrollouts = 3000").ok("search --candidates 1 --iterations 1");
    let frontier = rig.ok("frontier")["frontier"].clone();
    assert_eq!([pick(&frontier[0], "score"), pick(&frontier[1], "score")], [json!([0.6]), json!([0.57])]);
}

#[test]
fn a_lucky_candidate_is_measured_again_and_does_not_lead() {
    let answered = Mutex::new(std::collections::HashSet::new());
    let rig = Rig::new(40, 8, move |seen| {
        let first_time = answered.lock().unwrap().insert((seen.system.clone(), number(seen)));
        let passes =
            if seen.system.contains("lucky") { first_time && number(seen) < 28 } else { number(seen) < 24 };
        Act::text(if passes { "yes" } else { "no" })
    });
    rig.editor("echo lucky >> candidates/1/system.md");
    assert_eq!(rig.ok(ONCE)["verdict"], "unchanged");
    assert_eq!(rig.ok(&format!("{ONCE} --no-race"))["best_candidate"], 1);
}

#[test]
#[ignore = "slow"]
fn replay_pays_only_from_the_first_step_that_differs_and_tools_still_run() {
    let rig = Rig::new(4, 4, |seen| match seen.tool_results()[..] {
        [] => Act::tool("shell", json!({"command": "cat $LORIMER_HARNESS/word"})),
        [word] => Act::text(if word.contains("yes") { "yes" } else { "no" }),
        _ => unreachable!(),
    });
    rig.put("harness/harness.toml", "tools = ['shell']").put("harness/word", "no");
    assert_eq!(pick(&rig.ok("eval"), "score spend.calls"), json!([0.0, 8]));
    rig.put("harness/word", "yes");
    assert_eq!(
        pick(&rig.ok("eval"), "score spend.calls spend.saved.calls spend.rollouts"),
        json!([1.0, 4, 4, 4])
    );
    rig.say("show").prints("Saved by replay");
    // A new trial is never served from the record.
    assert_eq!(rig.ok("eval --trials 2")["spend"]["calls"], 8);
    rig.put("harness/notes.md", "unread");
    assert_eq!(pick(&rig.ok("eval --no-replay"), "spend.calls spend.saved.calls"), json!([8, 0]));
}

#[test]
fn a_candidate_that_only_replays_its_parent_never_takes_the_lead() {
    let random = Mutex::new(fastrand::Rng::with_seed(1));
    let rig = Rig::new(40, 8, move |seen| {
        Act::text(if random.lock().unwrap().f64() < if seen.system == "good" { 0.6 } else { 0.1 } {
            "yes"
        } else {
            "no"
        })
    });
    rig.editor("echo $LORIMER_ITERATION > candidates/1/notes.md\necho good > candidates/1/system.md");
    let report = rig.ok("search --iterations 5 --candidates 1");
    assert_eq!(pick(&report, "best_candidate spend.saved.calls"), json!([1, 160]));
    assert!(rig.lineage()[2..].iter().all(|it| pick(it, "led delta rollouts") == json!([false, 0.0, 40])));
}

#[test]
#[ignore = "slow"]
fn the_result_does_not_depend_on_the_number_of_jobs() {
    let search = |jobs: usize| {
        let rig = Rig::new(60, 12, |seen| {
            let luck = fastrand::Rng::with_seed((seen.system.len() * 1000 + number(seen)) as u64).f64();
            Act::text(if luck < 0.2 + 0.15 * seen.system.matches("rule 3").count() as f64 {
                "yes"
            } else {
                "no"
            })
        });
        rig.editor("for n in 1 2 3; do echo \"rule $n $(seq $n$LORIMER_ITERATION | xargs)\" >> candidates/$n/system.md; done");
        rig.set("[budget]\nrollouts = 500").ok(&format!("search --jobs {jobs}"));
        rig.lineage()
    };
    assert_eq!(search(1), search(32));
}
