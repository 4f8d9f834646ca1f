//! The loop and its processors on models that think, in every protocol.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use lorimer_core::rollout::Exit;
use lorimer_testkit::{Act, Ending, Protocol, Seen};
use serde_json::json;

use crate::rig::*;

/// Reads a long file `steps` times, and rejects a conversation of more than `window` bytes.
fn reader(steps: usize, window: usize) -> impl Fn(&Seen) -> Act + Send + Sync + 'static {
    let taken = AtomicUsize::new(0);
    move |seen| {
        if seen.messages.iter().map(|(_, text)| text.len()).sum::<usize>() > window {
            return Act::status(400, json!({"error": {"message": "prompt is too long"}}));
        }
        match seen.tools.is_empty() {
            true => Act::text("A summary."),
            false if taken.fetch_add(1, SeqCst) < steps => {
                Act::tool("read", json!({"path": "long.txt"})).saying("Reading.")
            }
            false => Act::text("done"),
        }
    }
}

fn with_long_file(rig: Rig) -> Rig {
    rig.put("long.txt", "A line of the file.\n".repeat(100));
    rig
}

#[tokio::test]
#[ignore = "slow"]
async fn processors_that_rewrite_the_history_or_the_tools_are_never_rejected() {
    for protocol in Protocol::ALL {
        for (name, options) in [
            ("compaction", "messages = 6, keep = 2"),
            ("context_trim", "window = 2000, keep = 2"),
            (
                "phase_budgets",
                "phases = [{ steps = 2, tools = ['read'] }, { steps = 2 }, { steps = 9, tools = ['read'] }]",
            ),
            ("extract_notes", "tokens = 1000"),
        ] {
            let rig = with_long_file(Rig::current(protocol, reader(8, usize::MAX)));
            let ran = rig.run(&using("'read', 'glob'", &format!("use = '{name}', {options}")), "Read.").await;
            assert_eq!((ran.answer(), rig.server.rejections()), ("done", vec![]), "{name} in {protocol:?}");
            assert!(!ran.firings(name).is_empty());
        }
    }
}

#[tokio::test]
#[ignore = "slow"]
async fn an_overflow_is_made_room_for_by_a_harness_that_can_and_ends_any_other() {
    for protocol in Protocol::ALL {
        for processor in ["use = 'compaction'", "use = 'context_trim', keep = 2"] {
            let rig = with_long_file(Rig::current(protocol, reader(12, 12_000)));
            assert_eq!(rig.run(&using("'read'", processor), "Read.").await.answer(), "done");
            // Once it knows the window, it keeps within it.
            assert_eq!(rig.server.received() - rig.server.answered(), 1, "{processor}");
            holds(
                rig.run(&using("'read'", processor), &"Long. ".repeat(3000)).await.cause(Exit::Error),
                ["too long"],
            );
        }
    }
    let rig = with_long_file(Rig::current(Protocol::Messages, reader(12, 12_000)));
    holds(rig.run(&harness("tools = ['read']"), "Read.").await.cause(Exit::Error), ["too long"]);
}

#[tokio::test]
async fn step_by_step_does_not_ask_a_reasoning_model_to_show_its_reasoning() {
    let rig = Rig::current(Protocol::Messages, |_| Act::text("Answer: 4"));
    assert_eq!(rig.run(&using("", "use = 'step_by_step'"), "2 + 2?").await.answer(), "4");
    let ran = rig.run(&harness(""), "Think step by step: 2 + 2?").await;
    holds(ran.cause(Exit::Error), ["was refused", "reasoning_extraction"]);
}

#[tokio::test]
async fn a_filtered_reply_is_no_answer_and_a_malformed_one_gets_one_more_step() {
    let run = async |acts: [Act; 2]| {
        let rig = Rig::current(Protocol::Gemini, in_turn(acts));
        rig.run(&harness("tools = ['calculator']"), "?").await
    };
    let malformed = || Act::text("").ending(Ending::Malformed);
    assert_eq!(run([malformed(), Act::text("4")]).await.answer(), "4");
    holds(run([malformed(), malformed()]).await.cause(Exit::Error), ["MALFORMED_FUNCTION_CALL"]);
    let filtered =
        run([calculate("2 + 2").saying("It may be 4."), Act::text("4").ending(Ending::Filtered)]).await;
    assert_eq!(
        (filtered.cause(Exit::Error), &*filtered.ended.output),
        ("the model's reply was filtered (SAFETY)", "")
    );
}

#[tokio::test]
async fn a_model_whose_calls_are_always_cut_off_is_not_paid_for_every_step() {
    let rig = Rig::current(Protocol::Messages, |_| calculate("2 + 2").truncated());
    holds(rig.run(&harness("tools = ['calculator']"), "?").await.cause(Exit::Error), ["3 replies in a row"]);
    assert_eq!(rig.server.received(), 3);
}
