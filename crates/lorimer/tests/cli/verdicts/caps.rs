//! A cap is renewed only on purpose.

use super::*;

/// Each call costs a tenth of a cent, and the cap is five cents.
fn capped(search: usize, test: usize) -> Rig {
    let rig = Rig::new(search, test, |seen| model(seen).usage(0, 10));
    rig.replace("lorimer.toml", "input = 1, output = 1", "input = 0, output = 100").set("max_tokens = 12");
    rig.editor(DO_NOTHING).set("[budget]\nusd = 0.05");
    rig
}

#[test]
#[ignore = "slow"]
fn more_iterations_go_on_with_an_optimize_under_its_one_cap() {
    let rig = capped(6, 4);
    for iterations in [5, 6, 7] {
        assert_eq!(
            rig.ok(&format!("optimize --candidates 1 --iterations {iterations}"))["run"],
            "optimize-1"
        );
    }
    assert!(rig.server.received() <= 50, "{}", rig.server.received());
}

#[test]
#[ignore = "slow"]
fn more_iterations_explore_prune_and_test_again() {
    let rig = Rig::new(16, 24, model);
    rig.editor("echo \"know $(echo red green blue | cut -d' ' -f$(( $(grep -c know candidates/1/system.md) + 1 ))).\" >> candidates/1/system.md");
    rig.set("view = 'scores'");
    assert_eq!(pick(&rig.ok(OPTIMIZE), "run gain"), json!(["optimize-1", 0.25]));
    let more = "optimize --iterations 3 --candidates 1";
    assert_eq!(pick(&rig.ok(more), "run gain iterations"), json!(["optimize-1", 0.75, 3]));
    let calls = rig.server.received();
    assert_eq!((rig.ok(more)["gain"].clone(), rig.server.received()), (json!(0.75), calls));
}

#[test]
#[ignore = "slow"]
fn a_run_that_replaces_a_capped_one_inherits_its_spend_unless_new() {
    let rig = capped(200, 4);
    rig.run("eval").exits(3);
    rig.put("harness/.system.md.swp", "x").run("eval").exits(3);
    rig.put("search.jsonl", rows("question", 201)).run("eval").exits(3);
    rig.replace("lorimer.toml", "max_tokens = 12", "max_tokens = 11").run("eval").exits(3);
    // A run that finishes for nothing settles no earlier one, and going back to the first renews nothing.
    rig.replace("lorimer.toml", "max_tokens = 11", "max_tokens = 12")
        .put("search.jsonl", rows("question", 200));
    rig.ok("eval --limit 2");
    rig.run("eval").exits(3);
    let last = rig.put("harness/system.md", "Reply.").run("eval --trials 2").exits(3).json();
    assert!(rig.server.received() <= 50, "{}", rig.server.received());
    assert_eq!(pick(&last, "spend.calls spend.inherited.calls"), json!([0, rig.server.received()]));
    assert_eq!(rig.run("eval --new").exits(3).json()["spend"]["calls"], 49);
}

#[test]
#[ignore = "slow"]
fn a_search_that_the_cap_ended_passes_its_spend_on_and_one_that_finished_does_not() {
    let rig = capped(6, 4);
    assert!(rig.ok("search --candidates 1")["stopped"].as_str().unwrap().contains("budget"));
    rig.ok("search --candidates 1");
    rig.put("harness/system.md", "Reply.").run("search --candidates 1");
    assert!(rig.server.received() <= 50, "{}", rig.server.received());

    let rig = capped(40, 4);
    rig.ok("eval");
    assert_eq!(rig.put("harness/system.md", "Reply.").ok("eval")["spend"]["calls"], 40);
}

#[test]
fn a_transfer_has_one_cap_however_often_it_is_repeated() {
    let rig = capped(4, 15);
    rig.put("edit.sh", TEACH_ALL).replace("lorimer.toml", "usd = 0.05", "usd = 1").ok(ONCE);
    rig.replace("lorimer.toml", "usd = 1", "usd = 0.05");
    let other = rig.server.model_toml("patcher", lorimer_testkit::Protocol::Chat);
    rig.set(&format!("{other}price = {{ input = 0, output = 100 }}\nmax_tokens = 12"));
    let before = rig.server.received();
    rig.run("transfer --model patcher").exits(3);
    rig.put("test.jsonl", rows(CANARY, 16)).run("transfer --model patcher").exits(3);
    assert!(rig.server.received() - before <= 50, "{}", rig.server.received() - before);
}

#[test]
#[ignore = "slow"]
fn init_and_refine_write_a_dollar_cap_for_every_hosted_model() {
    for (arguments, is_capped) in [
        ("init all.jsonl --model openai/gpt-4o-mini", true),
        ("init all.jsonl --model anthropic/one-of-unknown-price", true),
        ("init --model openai/other --base-url https://gateway.example/v1", true),
        ("init all.jsonl --model openai/own --base-url http://127.0.0.1:1/v1", false),
        ("init all.jsonl", false),
    ] {
        let rig = Rig::empty(model);
        rig.put("all.jsonl", rows("question", 40)).ok(arguments);
        let config = lorimer_core::config::Config::load(&rig.path("lorimer.toml")).unwrap();
        assert_eq!(config.budget.usd.is_some(), is_capped, "{arguments}");
        let gateway = lorimer_gateway::Gateway::keyless(&config).unwrap();
        let is_priced = gateway.price(lorimer_core::spend::Role::Main).is_some();
        assert_eq!(rig.get("lorimer.toml").contains("# price = "), is_capped && !is_priced, "{arguments}");
    }
    let rig = Rig::empty(|_| Act::text("Done."));
    rig.run(&format!("refine job --k 1 --model openai/m --base-url {}", rig.server.url()));
    assert!(!rig.get("lorimer.toml").contains("usd"));
}
