//! What the user is told: endings, the cache's saving, and a price that is wanted.

use lorimer_testkit::{Act, Ending, Protocol};
use serde_json::json;

use crate::rig::*;

#[test]
#[ignore = "slow"]
fn each_reply_that_falls_short_is_counted_with_its_remedy_even_when_it_comes_from_the_archive() {
    let rig = Rig::new(10, 1, |seen| match number(seen) {
        0 | 1 => Act::text("yes").thinking_for(40_000),
        2 => Act::text("yes").ending(Ending::Refused),
        3 => Act::text("yes").ending(Ending::Filtered),
        4 => Act::text(""),
        _ => Act::text("<think>no</think>yes"),
    });
    let report = rig.speak(Protocol::Responses).ok("eval");
    let endings = json!({"cut_off": 2, "refused": 1, "filtered": 1, "empty": 1, "malformed": 0});
    assert_eq!(pick(&report, "score spend.endings"), json!([0.5, endings]));
    assert!(report["warnings"].to_string().contains("lower `effort`"));
    let reused = rig.say("eval --limit 99").exits(0);
    reused
        .prints("In 2 calls, the reply was cut off. Raise `max_tokens`")
        .prints("In 1 call, the reply was refused.");
    assert_eq!(rig.server.received(), 10);
    Ran::from(rig.command(["run", "easy 0"]).output().unwrap()).exits(5).tells("lower `effort`");
}

#[test]
fn the_bill_shows_the_share_that_was_cached_and_what_that_saved() {
    let rig = Rig::new(10, 1, |_| Act::text("yes"));
    rig.replace("lorimer.toml", "price = { input = 1, output = 1 }", "").speak(Protocol::Messages);
    rig.put("harness/system.md", "rule".repeat(10_000));
    // At $2 for a million: one write of 10,000 tokens at $2.50, and nine reads at $0.10.
    rig.say("eval --jobs 1")
        .exits(0)
        .prints("90.0% of the input was read from the prompt cache, which saved $0.17.");
    assert_eq!(rig.ok("eval --jobs 1")["spend"]["cached_tokens"], 90_000);
}

#[test]
fn a_price_that_is_not_listed_is_asked_for_and_the_cap_stays() {
    let init = |flags: &str| {
        let rig = Rig::empty(model);
        rig.put("tasks.jsonl", rows("question", 40));
        let line = format!(
            "init tasks.jsonl --model anthropic/claude-opus-9 --base-url {}{flags}",
            rig.server.url()
        );
        let ran = rig.say(&line).exits(0);
        assert!(rig.get("lorimer.toml").contains("\nusd = 20"));
        (rig, ran)
    };
    let (rig, ran) = init("");
    ran.tells("Fill in `price`");
    rig.run("eval").exits(2).tells("cached_input");
    assert_eq!(rig.server.received(), 0);
    rig.replace("lorimer.toml", "# price =", "price =").ok("eval");

    let (rig, _) = init(" --price 3,0.3,15");
    assert!(rig.get("lorimer.toml").contains("price = { input = 3.0, cached_input = 0.3, output = 15.0 }"));
    rig.ok("eval");
    rig.say("init --price 2,10,0.2").exits(2).tells("in that order, such as 2,0.2,10");
}

#[test]
fn a_secret_in_a_header_stays_out_of_the_archive_though_the_server_repeats_it() {
    let rig = Rig::new(2, 1, |seen| Act::text(&seen.headers["x-gateway-token"]));
    rig.set("headers = { x-gateway-token = '${GATEWAY_TOKEN}' }");
    Ran::from(rig.command(["eval"]).env("GATEWAY_TOKEN", "gateway-secret").output().unwrap()).exits(0);
    let archive = all_text(&rig.path(".lorimer"));
    assert!(!archive.contains("gateway-secret") && archive.contains("[key removed]"));
}
