//! `check` rehearses the real job.

use lorimer_testkit::{Act, Protocol, Seen};
use serde_json::json;

use crate::rig::*;

/// Calls the tool that it is offered, once.
pub fn obliging(seen: &Seen) -> Act {
    match seen.tools.first() {
        Some(tool) if seen.tool_results().is_empty() => {
            Act::tool(tool, json!({"number": 1591})).saying("Looking.")
        }
        _ => Act::text("ready"),
    }
}

#[test]
#[ignore = "slow"]
fn it_makes_a_tool_call_with_thinking_hits_the_cache_and_shows_the_settings_for_a_few_cents() {
    for protocol in Protocol::ALL {
        let rig = Rig::new(2, 2, obliging);
        rig.replace("lorimer.toml", "price = { input = 1, output = 1 }", "effort = 'low'").speak(protocol);
        let ran = rig.say("check").exits(0).prints("after a tool's result, with its thinking sent back");
        let ran = ran.prints("input tokens from the prompt cache").prints("32000").prints("with the key in");
        assert!(
            ran.stdout.to_lowercase().contains("\"low\"") && !ran.stdout.contains("warning  models"),
            "{}",
            ran.stdout
        );
        assert_eq!((rig.server.received(), rig.server.rejections()), (2, vec![]));
        assert!(rig.ok("check")["spend"]["usd"].as_f64().unwrap() < 0.05);
    }
}

#[test]
#[ignore = "slow"]
fn each_thing_that_would_go_wrong_in_a_run_is_named_with_its_remedy() {
    type Script = fn(&Seen) -> Act;
    let cases: [(Script, i32, &str); 5] = [
        (
            |seen| if seen.tokens() > 2048 { Act::status(400, "prompt is too long") } else { obliging(seen) },
            0,
            "raise the server's context length",
        ),
        (
            |seen| obliging(seen).thinking_for(40_000),
            2,
            "was cut off at its length limit. Raise `max_tokens`",
        ),
        (|_| Act::text("I would call it."), 0, "seems to ignore `tools`"),
        (|seen| obliging(seen).usage(5000, 9), 0, "read nothing from a prompt cache"),
        (
            |seen| {
                if seen.tool_results().is_empty() {
                    obliging(seen)
                } else {
                    Act::status(400, "Bad signature")
                }
            },
            2,
            "rejected the second turn: HTTP 400: Bad signature\n         A gateway may be",
        ),
    ];
    for (script, status, told) in cases {
        Rig::new(2, 2, script).speak(Protocol::Messages).say("check").exits(status).prints(told);
    }
}

#[test]
fn it_sends_the_harnesss_own_limit() {
    let rig = Rig::new(2, 2, |seen| obliging(seen).thinking_for(3000));
    rig.put("harness/harness.toml", "[limits]\nmax_tokens = 2000").speak(Protocol::Messages);
    rig.say("check").exits(2).prints("\"max_tokens\":2000").prints("was cut off");
}
