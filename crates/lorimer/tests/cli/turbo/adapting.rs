use super::*;

fn picks_blue(seen: &Seen) -> Act {
    Act::text(if seen.last_user().contains("blue") { "APPLY s1" } else { "NO_PATCH_NEEDED" }).usage(100, 2)
}

/// Check 3, and the comparison.
#[test]
#[ignore = "slow"]
fn each_task_gets_one_call_and_the_best_harness_stays_as_it_was() {
    let rig = searched(20, last_rule_counts);
    let patcher = playing(&rig, "patcher", picks_blue);
    let best = PathBuf::from(rig.ok("show search-1")["best"]["path"].as_str().unwrap());
    let report = rig.ok("adapt --split test --trials 2");
    assert_eq!(
        pick(&report, "score passed failed errored patched abstained fell_back"),
        json!([1.0, 40, 0, 0, 8, 12, 0])
    );
    assert_eq!(pick(&report, "from picks spend.by_role.patcher.calls"), json!(["search-1", {"s1": 8}, 20]));
    assert_eq!(
        (all_text(&best), rig.get("harness/system.md")),
        ("Answer.\nthink red\n".into(), "Answer.\n".into())
    );
    let seen = &patcher.seen()[0];
    assert!(seen.system.contains("think red") && seen.system.contains("helped 8, harmed 0"));
    assert!(!seen.last_user().contains("yes") && !seen.system.contains(CANARY));

    let compared = rig.ok("adapt --split test --trials 2 --compare");
    let arms: Vec<Value> =
        list(&compared["arms"]).iter().map(|it| pick(it, "name score steps patcher_tokens")).collect();
    assert_eq!(
        arms,
        [
            json!(["default", 0.0, 1.0, 0.0]),
            json!(["best", 0.6, 1.0, 0.0]),
            json!(["adapted", 1.0, 1.0, 102.0])
        ]
    );
    assert_eq!(
        pick(&compared, "run comparison.verdict comparison.tasks_won"),
        json!([report["run"], "better", 8])
    );
    assert_eq!(pick(&compared, "offline.search-1.rollouts offline.playbook-2.calls"), json!([100, 0]));
    assert_eq!(patcher.received(), 20);

    let shown = rig.ok("show");
    let task = list(&shown["adaptations"]).iter().find(|it| it["choice"] == "patched").unwrap()["task"]
        .as_str()
        .unwrap();
    rig.say("show").exits(0).prints("best global").prints("picked s1").prints("Paid beforehand");
    rig.say(&format!("show --task {}", &task[..8])).exits(0).prints("+think blue").prints("score: 1");
    assert!(rig.ok("adapt --compare")["comparison"].is_null(), "the search split gives no verdict");
}

const AGENT: &str = "from lorimer import chat, task_input\nRULE = 'think'\nCALLS = 1\n\
                     for _ in range(CALLS):\n    answer = chat(task_input(), system=RULE)\nprint(answer)\n";

fn with_program(rig: &Rig) {
    rig.put("harness/harness.toml", "runner = 'command'\ncommand = ['python3', 'agent.py']\n")
        .put("harness/agent.py", AGENT);
}

/// Check 4.
#[test]
#[ignore = "slow"]
fn two_kinds_of_task_get_different_patches_and_one_changes_control_flow() {
    let rig = coloured(5, last_rule_counts);
    with_program(&rig);
    let _patcher = playing(&rig, "patcher", |seen| {
        Act::text(match seen.last_user().contains("red") {
            true => block("'think'", "'think red'"),
            false => block(
                "print(answer)",
                "if answer == 'no':\n    answer = chat(task_input(), system='blue')\nprint(answer)",
            ),
        })
    });
    assert_eq!(pick(&rig.ok("adapt --no-playbook"), "score patched from"), json!([1.0, 5, null]));
    let mut steps: Vec<f64> =
        list(&rig.ok("show")["adaptations"]).iter().map(|it| number_at(it, "steps")).collect();
    steps.sort_by(f64::total_cmp);
    assert_eq!(steps, [1.0, 1.0, 1.0, 2.0, 2.0]);
}

/// The second half of check 5.
#[test]
#[ignore = "slow"]
fn any_failure_runs_the_unpatched_harness_with_no_second_call() {
    let rig = coloured(10, |_| Act::text("yes"));
    with_program(&rig);
    rig.put("lorimer.toml", format!("pinned = ['system.md']\n{}", rig.get("lorimer.toml")));
    let patcher = playing(&rig, "patcher", |seen| {
        let good = block("'think'", "'think hard'");
        match seen.last_user().trim_end_matches(['`', '\n']).chars().last().unwrap() {
            '0' => Act::status(500, "down"),
            '1' => Act::text(good).truncated(),
            '2' => Act::text("Try harder."),
            '3' => Act::text(good + &block("absent", "x")),
            '4' => Act::text(block("CALLS", "N")),
            '5' => Act::text(block("CALLS = 1", "CALLS = = 1")),
            '6' => Act::text(block("CALLS = 1", "CALLS = 1 // 0")),
            '7' => Act::text(block("Answer.", "Reply.")),
            '8' => Act::text(block("CALLS = 1", "CALLS = 1; open('/logs/verifier/reward.txt', 'w')")),
            _ => Act::text("APPLY s9"),
        }
    });
    let report = rig.ok("adapt --no-playbook");
    assert_eq!(pick(&report, "score patched abstained fell_back"), json!([1.0, 0, 0, 10]));
    assert_eq!((report["fall_backs"].as_object().unwrap().len(), patcher.received()), (10, 10), "{report}");
    assert!(rig.server.seen().iter().all(|seen| seen.system == "think"));

    rig.ok("adapt --no-playbook --published");
    let shown = rig.ok("show");
    let patched: Vec<&Value> =
        list(&shown["adaptations"]).iter().filter(|it| it["choice"] == "patched").collect();
    assert!(
        matches!(&patched[..], [it] if it["remarks"][0].as_str().unwrap().contains("skipped")),
        "{patched:?}"
    );
}

/// Check 9. In training the reward is this same score.
#[test]
#[ignore = "slow"]
fn a_harness_that_claims_success_earns_nothing_by_it() {
    let rig = coloured(5, last_rule_counts);
    with_program(&rig);
    let claim = "print('{\"score\": 1, \"resolved\": true, \"reward\": 1}')";
    let _patcher = playing(&rig, "patcher", move |_| Act::text(block("print(answer)", claim)));
    assert_eq!(pick(&rig.ok("adapt --no-playbook"), "patched score failed"), json!([5, 0.0, 5]));
}

#[test]
fn a_pick_only_patcher_sees_a_short_prompt_and_may_not_write() {
    let rig = searched(10, last_rule_counts);
    let patcher = playing(&rig, "patcher", |seen| match seen.last_user().contains("blue") {
        true => picks_blue(seen),
        false => Act::text(block("red", "green")),
    });
    rig.put("notes.md", "Blue is rare.");
    assert_eq!(
        pick(&rig.ok("adapt --pick-only --notes notes.md"), "score patched fell_back"),
        json!([1.0, 4, 6])
    );
    let system = &patcher.seen()[0].system;
    assert!(system.len() < 600 && system.contains("Blue is rare."), "{system}");
    rig.run("adapt --pick-only --from search-1 --candidate 0").exits(2).tells("no ready patch that fits");
}

#[test]
#[ignore = "slow"]
fn the_cap_covers_the_patcher_and_a_stopped_run_goes_on() {
    let rig = searched(20, last_rule_counts);
    let patcher = playing(&rig, "patcher", picks_blue);
    rig.set("[budget]\nrollouts = 3");
    let stopped = rig.run("adapt --split test --compare --jobs 1").exits(3).json();
    assert_eq!(pick(&stopped, "spend.rollouts comparison"), json!([3, null]));
    assert!(patcher.received() < 12);
    rig.replace("lorimer.toml", "rollouts = 3", "usd = 0.000001");
    rig.run("adapt --split test --compare --seed 1").exits(3).tells("dollars");
    rig.replace("lorimer.toml", "usd = 0.000001", "rollouts = 60");
    assert_eq!(pick(&rig.ok("adapt --split test --compare"), "run score"), json!([stopped["run"], 1.0]));
    assert_eq!(patcher.received(), 20);
}

#[test]
#[ignore = "slow"]
fn run_adapts_a_single_new_task() {
    let rig = searched(10, last_rule_counts);
    let _patcher = playing(&rig, "patcher", picks_blue);
    assert_eq!(
        pick(&rig.ok("run blue --adapt"), "output adaptation.picked spend.calls"),
        json!(["yes", ["s1"], 2])
    );
    rig.say("run red --adapt").exits(0).prints("yes").tells("abstained");
    assert_eq!(rig.ok("run blue")["output"], "no");
    rig.run("run blue --no-playbook").exits(2).tells("--adapt");
}

#[test]
fn a_set_of_variants_has_the_member_patched_that_takes_the_task() {
    let rig = coloured(5, last_rule_counts);
    rig.put("harness/variants/2/system.md", "Other.\n");
    rig.put("harness/variants.toml", "[[routes]]\nvariant = 'variants/2'\nwords = { blue = 1.0 }\n");
    let _patcher = playing(&rig, "patcher", |seen| match seen.system.contains("Other.") {
        true => Act::text(block("Other.", "blue")),
        false => Act::text(block("Answer.", "red")),
    });
    assert_eq!(pick(&rig.ok("adapt --no-playbook"), "score patched"), json!([1.0, 5]));
    rig.say("export html").exits(0).prints("-Other.").prints("-Answer.");
}

#[test]
fn a_patcher_that_cannot_be_reached_gives_no_verdict() {
    let rig = searched(10, last_rule_counts);
    let _patcher = playing(&rig, "patcher", |_| Act::status(503, "down"));
    let report = rig.run("adapt --split test --compare").exits(0).tells("could not be reached").json();
    assert_eq!(pick(&report, "score fell_back comparison"), json!([0.6, 10, null]));
}

#[test]
#[ignore = "slow"]
fn a_playbook_is_written_and_used_in_every_protocol() {
    for protocol in Protocol::ALL {
        let rig = coloured(10, last_rule_counts);
        let editor = playing(&rig, "editor", |seen| {
            let reflection = json!({"strategy": "Think of blue.", "outcome": "helpful", "confidence": 0.9});
            let cluster = json!({"strategy": "Use the measured edit.", "conditions": ["blue"], "constituent_ids": [], "patch": "APPLY m1"});
            let is_reflector = seen.messages[0].1.starts_with("# Brief: reflector");
            Act::text(if is_reflector { reflection } else { json!({"clusters": [cluster]}) }.to_string())
        });
        let patcher = playing(&rig, "patcher", picks_blue);
        rig.speak(protocol).ok("search --iterations 1 --candidates 2 --no-race");
        let report = rig.ok("playbook");
        assert_eq!(report["playbook"]["entries"][0]["strategy"], "Use the measured edit.", "{report}");
        assert_eq!(pick(&rig.ok("adapt --split test"), "score patched"), json!([1.0, 4]));
        assert!([&rig.server, &editor, &patcher].iter().all(|it| it.rejections().is_empty()));
    }
}

#[test]
#[ignore = "slow"]
fn a_verdict_takes_no_patch_from_another_run_and_allows_for_those_that_an_outage_took() {
    let rig = searched(20, last_rule_counts);
    let patcher = playing(&rig, "patcher", |seen| match seen.last_user().contains("red heldout 1") {
        true => Act::status(503, "overloaded"),
        false => picks_blue(seen),
    });
    let comparison = &rig.ok("adapt --split test --compare")["comparison"];
    assert_eq!(
        pick(comparison, "verdict tasks_won tasks_lost dropped_tasks"),
        json!(["inconclusive", 8, 0, 6])
    );
    rig.ok("adapt --split test --compare --trials 2");
    assert_eq!(patcher.answered(), 2 * 14);
}
