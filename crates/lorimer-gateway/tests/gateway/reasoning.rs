//! Effort, room to think, and the parameters that reasoning models reject.

use lorimer_core::chat::{Ending, Request};
use lorimer_gateway::{CallError, Stop};
use lorimer_testkit::{Act, Protocol, Server};
use serde_json::{Value, json};

use crate::rig::*;

fn effort_in(body: &Value) -> Value {
    let places = [
        "/reasoning_effort",
        "/reasoning/effort",
        "/output_config/effort",
        "/thinking",
        "/generationConfig/thinkingConfig",
    ];
    places.iter().find_map(|place| body.pointer(place)).cloned().unwrap_or_default()
}

#[tokio::test]
async fn effort_is_sent_in_each_protocols_words_at_a_level_that_the_model_has() {
    for (protocol, name, effort, sent) in [
        (Protocol::Chat, "deepseek-v4-pro", "low", json!("low")),
        (Protocol::Chat, "gpt-5.6-sol", "max", json!("xhigh")),
        (Protocol::Responses, "gpt-6.2-sol", "high", json!("high")),
        (Protocol::Responses, "gpt-6.2-sol", "none", json!("low")),
        (Protocol::Responses, "gpt-5.6-sol", "none", json!("none")),
        (Protocol::Messages, "claude-sonnet-5-6", "xhigh", json!("xhigh")),
        (Protocol::Messages, "claude-sonnet-5-6", "none", json!("low")),
        (Protocol::Messages, "claude-haiku-5-5", "none", json!({"type": "disabled"})),
        (Protocol::Messages, "claude-haiku-4-5", "medium", json!({"type": "enabled", "budget_tokens": 8192})),
        (Protocol::Gemini, "gemini-3.8-flash", "minimal", json!({"thinkingLevel": "LOW"})),
        (Protocol::Gemini, "gemini-4-neon", "max", json!({"thinkingLevel": "XHIGH"})),
        (Protocol::Gemini, "gemini-2.5-flash", "none", json!({"thinkingBudget": 0})),
    ] {
        let server = in_turn([Act::text("a")]);
        let api = if protocol == Protocol::Chat { "api = 'chat'" } else { "" };
        Rig::named(&server, protocol, name, &format!("effort = '{effort}'\n{api}")).say("a").await;
        assert_eq!((effort_in(&last_body(&server)), server.received()), (sent, 1), "{name} at {effort}");
    }
}

#[tokio::test]
async fn a_clients_effort_is_carried_to_every_provider_unless_the_table_sets_one() {
    let asked = [
        json!({"reasoning_effort": "low"}),
        json!({"reasoning": {"effort": "low"}}),
        json!({"output_config": {"effort": "low"}}),
    ];
    for ((_, path, body), asked) in fronts(json!({})).into_iter().zip(asked) {
        for protocol in Protocol::ALL {
            for (settings, sent) in [("", "low"), ("effort = 'high'", "high")] {
                let server = in_turn([Act::text("a")]);
                let guest = Rig::named(&server, protocol, protocol.current_model(), settings).guest().await;
                assert_eq!(guest.post(path, &with(body.clone(), asked.clone())).await.0, 200);
                assert_says(effort_in(&last_body(&server)).to_string().to_lowercase(), sent);
            }
        }
    }
}

#[tokio::test]
async fn a_clients_effort_is_dropped_for_a_model_that_does_not_reason_and_the_users_never_in_silence() {
    let refuses = |seen: &lorimer_testkit::Seen| match seen.body.get("reasoning_effort") {
        Some(_) => error(400, "\"tiny\" does not support thinking"),
        None => Act::text("a"),
    };
    for name in ["gpt-4o", "tiny"] {
        let server = Server::start(refuses);
        let guest = Rig::named(&server, Protocol::Chat, name, "").guest().await;
        for (_, path, body) in fronts(json!({"reasoning_effort": "low", "reasoning": {"effort": "low"}})) {
            assert_eq!(guest.post(path, &body).await.0, 200, "{name} from {path}");
        }
    }
    let server = Server::start(refuses);
    let outcome = Rig::named(&server, Protocol::Chat, "tiny", "effort = 'low'").session.call(&ask("a")).await;
    assert!(matches!(outcome, Err(CallError::Stop(Stop::Refused(_)))), "{outcome:?}");
    let rig = Rig::named(&server, Protocol::Chat, "gpt-4o", "effort = 'low'");
    rig.say("a").await;
    assert_says(rig.gateway.take_warnings().concat(), "does not reason");
}

#[tokio::test]
async fn what_a_model_rejects_is_not_sent_and_under_an_alias_that_is_learnt_once() {
    for (protocol, name, rejections) in [
        (Protocol::Messages, "claude-opus-5-6", 0),
        (Protocol::Messages, "smart", 2),
        (Protocol::Responses, "gpt-6.2-sol", 0),
        (Protocol::Responses, "smart", 1),
    ] {
        let server = in_turn([looks_up()]);
        let rig = Rig::named(&server, protocol, name, "temperature = 0.2");
        for text in ["a", "b"] {
            rig.session.call(&Request { require_tool: true, ..with_tool(ask(text)) }).await.unwrap();
        }
        assert_eq!((server.rejections().len(), server.answered()), (rejections, 2), "{name}");
        assert_says(rig.gateway.take_warnings().concat(), "rejects `temperature`");
    }
}

/// Were it dropped, an edit that adds it could win, and then fail in the user's own program.
#[tokio::test]
async fn a_client_that_names_the_model_meets_its_rejections_and_any_other_is_fitted_to_it() {
    let server = in_turn([Act::text("a")]);
    let guest = Rig::named(&server, Protocol::Messages, "claude-opus-5-6", "").guest().await;
    for (model, status) in [("claude-opus-5-6", 400), ("claude-haiku-4-5", 200)] {
        let [.., (_, path, body)] = fronts(json!({"model": model, "temperature": 0.2}));
        assert_eq!(guest.post(path, &body).await.0, status);
    }
}

#[tokio::test]
async fn by_default_there_is_room_to_think_as_far_as_the_model_allows() {
    for protocol in Protocol::ALL {
        let server = in_turn([Act::text("a").thinking_for(30_000)]);
        let rig = Rig::of(&server.named_toml("main", protocol, protocol.current_model()), Some(5.0));
        assert_eq!(rig.say("a").await, "a");
        let reply = rig.session.call(&Request { max_tokens: Some(4096), ..ask("b") }).await.unwrap();
        assert_eq!((&*reply.message.content, reply.ending), ("", Ending::CutOff));
    }
    for (protocol, name, settings, limit) in [
        (Protocol::Chat, "gpt-4o", "", 16_384),
        (Protocol::Gemini, "gemini-2.0-flash", "", 8192),
        (Protocol::Messages, "claude-opus-5-6", "effort = 'max'", 64_000),
    ] {
        let server = in_turn([Act::text("a")]);
        Rig::named(&server, protocol, name, settings).say("a").await;
        assert_eq!(server.seen().iter().map(|seen| seen.limit().unwrap()).collect::<Vec<_>>(), [limit]);
    }
}

#[tokio::test]
async fn a_limit_that_a_server_finds_too_high_is_halved_and_is_remembered_unless_the_prompt_is_the_cause() {
    for (message, second_call) in [
        ("`max_tokens` must be less than or equal to `8192`", 1),
        (
            "This model's maximum context length is 8192 tokens. However, you requested LIMIT output tokens.",
            3,
        ),
    ] {
        let server = Server::start(move |seen| match seen.limit().unwrap() {
            ..=8192 => Act::text("a"),
            limit => error(400, &message.replace("LIMIT", &limit.to_string())),
        });
        let rig = Rig::new(&server, Protocol::Chat, "");
        assert_eq!([rig.say("a").await, rig.say("b").await], ["a", "a"]);
        assert_eq!((server.received(), server.seen()[2].limit()), (3 + second_call, Some(8000)));
        let outcome = Rig::new(&server, Protocol::Chat, "max_tokens = 9000").session.call(&ask("a")).await;
        assert!(matches!(outcome, Err(CallError::Stop(Stop::Refused(_)))), "{outcome:?}");
    }
}

#[tokio::test]
async fn a_thinking_budget_fits_inside_the_limit_and_the_user_is_told_if_it_cannot() {
    let server = in_turn([Act::text("a")]);
    Rig::named(&server, Protocol::Gemini, "gemini-2.5-flash", "effort = 'high'\nmax_tokens = 4000")
        .say("a")
        .await;
    assert_eq!(effort_in(&last_body(&server)), json!({"thinkingBudget": 2000}));
    let rig =
        Rig::named(&server, Protocol::Messages, "claude-haiku-4-5", "effort = 'high'\nmax_tokens = 2000");
    rig.say("a").await;
    assert_says(rig.gateway.take_warnings().concat(), "no room to think");
}
