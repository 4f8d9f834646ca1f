//! Every way that a reply can end.

use lorimer_core::chat::{Ending, Reply};
use lorimer_core::spend::Endings;
use lorimer_gateway::{CallError, Stop};
use lorimer_testkit::{self as kit, Act, Protocol, Server};
use serde_json::json;

use crate::rig::*;

async fn reply_to(protocol: Protocol, act: Act) -> Reply {
    let server = in_turn([act]);
    let rig = Rig::new(&server, protocol, "");
    let reply = rig.session.call(&with_tool(ask("a"))).await.unwrap();
    assert_eq!((server.received(), calls(&rig.session)[0].reply.ending), (1, reply.ending));
    assert_says(rig.gateway.take_warnings().concat(), reply.ending.remedy());
    assert_eq!(rig.session.tally().spend.endings.sentences().len(), usize::from(!reply.ending.is_complete()));
    reply
}

#[tokio::test]
async fn each_ending_is_typed_recorded_counted_and_not_retried() {
    use Ending::*;
    // In the order of `Protocol::ALL`. Anthropic has no filter apart from refusals, and Google the reverse.
    for (scripted, endings) in [
        (kit::Ending::CutOff, [CutOff; 4]),
        (kit::Ending::Refused, [Refused, Refused, Refused, Filtered]),
        (kit::Ending::Filtered, [Filtered, Filtered, Refused, Filtered]),
    ] {
        for (protocol, ending) in Protocol::ALL.into_iter().zip(endings) {
            let reply = reply_to(protocol, looks_up().ending(scripted)).await;
            assert_eq!((reply.ending, reply.message.tool_calls.is_empty()), (ending, ending != CutOff));
        }
    }
    for protocol in Protocol::ALL {
        assert_eq!(reply_to(protocol, Act::text("")).await.ending, Empty);
        assert_eq!(reply_to(protocol, Act::tool("weather", json!("{\"city\": "))).await.ending, Malformed);
    }
    let discarded = reply_to(Protocol::Messages, looks_up().ending(kit::Ending::Malformed)).await;
    assert_eq!((discarded.ending, discarded.message.tool_calls), (Malformed, vec![]));
    let refused = reply_to(Protocol::Messages, Act::text("Well").ending(kit::Ending::Refused)).await;
    assert_eq!(
        (&*refused.message.content, refused.detail.unwrap()),
        ("", "cyber: I cannot help with that.".into())
    );
}

#[tokio::test]
async fn only_stop_is_a_finished_answer_from_gemini() {
    let filters =
        "SAFETY RECITATION LANGUAGE OTHER BLOCKLIST PROHIBITED_CONTENT SPII ESCALATION MODEL_ARMOR A_NEW_ONE";
    let malformed = "MALFORMED_FUNCTION_CALL MALFORMED_RESPONSE UNEXPECTED_TOOL_CALL TOO_MANY_TOOL_CALLS MISSING_THOUGHT_SIGNATURE";
    let body = |reason: &str| json!({"candidates": [{"content": {"parts": [{"text": "a"}]}, "finishReason": reason}]});
    for (reasons, ending) in [
        ("STOP", Ending::Complete),
        ("MAX_TOKENS CONTINUATION", Ending::CutOff),
        (filters, Ending::Filtered),
        (malformed, Ending::Malformed),
    ] {
        for reason in reasons.split(' ') {
            assert_eq!(
                reply_to(Protocol::Gemini, Act::status(200, body(reason))).await.ending,
                ending,
                "{reason}"
            );
        }
    }
    let blocked = format!("data: {}\n\n", json!({"promptFeedback": {"blockReason": "JAILBREAK"}}));
    assert_eq!(reply_to(Protocol::Gemini, Act::status(200, blocked)).await.detail.unwrap(), "JAILBREAK");
    let server = in_turn([Act::status(200, body("PUP_LIMITED_DISABLED"))]);
    assert!(matches!(
        Rig::new(&server, Protocol::Gemini, "").session.call(&ask("a")).await,
        Err(CallError::Stop(_))
    ));
}

#[tokio::test]
async fn a_policy_error_is_sent_once_and_stops_the_run_only_if_a_plain_request_meets_it_too() {
    let policy = |code: &str| json!({"code": code, "message": "Not allowed."});
    let failed =
        json!({"type": "response.failed", "response": {"output": [], "error": policy("bio_policy")}});
    for act in [
        Act::status(403, json!({"error": policy("misalignment_policy_violation")})),
        Act::status(400, json!({"error": policy("content_filter")})),
        Act::status(200, format!("data: {failed}\n\n")),
        error(400, "Output blocked by content filtering policy. Not allowed."),
    ] {
        let for_the_task = act.clone();
        let server = Server::start(
            move |seen| if seen.is_plain() { Act::text("ready") } else { for_the_task.clone() },
        );
        let rig = Rig::new(&server, Protocol::Responses, "");
        let reply = rig.session.call(&ask("a")).await.unwrap();
        assert_says(reply.detail.unwrap(), "Not allowed.");
        let spend = rig.session.tally().spend;
        assert_eq!((spend.usd, spend.endings), (0.0, Endings { filtered: 1, ..Endings::default() }));
        assert_eq!((server.received(), rig.session.incidents().allow_reuse()), (2, false));
        assert_eq!(rig.guest().await.post("responses", &json!({"input": "b"})).await.0, 400);

        let server = in_turn([act]);
        let outcome = Rig::new(&server, Protocol::Responses, "").session.call(&ask("a")).await;
        assert!(matches!(outcome, Err(CallError::Stop(Stop::Refused(_)))), "{outcome:?}");
    }
}

#[tokio::test]
async fn reasoning_and_commentary_are_no_part_of_the_answer() {
    for (said, answer) in [
        ("<think>Oslo, perhaps?</think>Bergen", "Bergen"),
        ("\n<think>\na\n</think>\n<think>b</think>\n\nBergen", "Bergen"),
        ("Oslo, perhaps?\n</think>\n\nBergen", "Bergen"),
        ("<think>Oslo, or", ""),
        ("Strip the `</think>` tag.", "Strip the `</think>` tag."),
        ("Write <think>a</think> first.", "Write <think>a</think> first."),
    ] {
        let server = in_turn([Act::text(said)]);
        let (rig, mut request) = (Rig::new(&server, Protocol::Chat, ""), ask("a"));
        assert_eq!(rig.step(&mut request).await.message.content, answer);
        rig.step(&mut request).await;
        assert_eq!(server.seen()[1].messages[1].1, if answer.is_empty() { "" } else { said });
    }
    // This model's replies open with commentary.
    let server = in_turn([Act::text("Bergen")]);
    assert_eq!(Rig::named(&server, Protocol::Responses, "gpt-6.2-sol", "").say("a").await, "Bergen");
}

#[tokio::test]
async fn a_translated_client_is_told_of_a_refusal_in_its_own_protocol() {
    let server = in_turn([Act::text("").ending(kit::Ending::Refused)]);
    for ((_, path, body), (protocol, place)) in fronts(json!({})).into_iter().zip([
        (Protocol::Messages, "/choices/0/message/refusal"),
        (Protocol::Messages, "/output/0/content/0/refusal"),
        (Protocol::Chat, "/stop_reason"),
    ]) {
        let answer = Rig::new(&server, protocol, "").guest().await.post(path, &body).await.1;
        let told = answer.pointer(place).unwrap().as_str().unwrap();
        assert!(told.contains("cannot help") || told == "refusal", "{answer}");
    }
}

#[test]
fn a_trace_of_archive_format_3_keeps_its_cut_off_replies() {
    let stored = json!({"message": {"role": "assistant", "content": "a"}, "truncated": true, "usage": null});
    assert_eq!(serde_json::from_value::<Reply>(stored).unwrap().ending, Ending::CutOff);
}
