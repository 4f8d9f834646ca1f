use lorimer_core::chat::{Ending, Message, Request, Usage};
use lorimer_gateway::CallError;
use lorimer_testkit::{Act, Protocol, Server};
use serde_json::json;

use crate::rig::*;

#[tokio::test]
async fn each_provider_answers_and_is_billed() {
    for protocol in Protocol::ALL {
        let server = in_turn([Act::text("héllo").usage(10, 5)]);
        let rig = Rig::new(&server, protocol, "");
        let request = Request::new(vec![Message::system("Be brief."), Message::user("hi")]);
        let reply = rig.session.call(&request).await.unwrap();
        assert_eq!((&*reply.message.content, reply.ending), ("héllo", Ending::Complete));
        assert_eq!(reply.usage, Some(Usage { input_tokens: 10, output_tokens: 5, ..Usage::default() }));

        let seen = &server.seen()[0];
        assert_eq!((seen.protocol, &*seen.model), (protocol, "scripted-main"));
        assert_eq!((&*seen.system, seen.last_user()), ("Be brief.", "hi"));
        assert!(!seen.body.to_string().contains("temperature"));
        let header = match protocol {
            Protocol::Messages => "x-api-key",
            Protocol::Gemini => "x-goog-api-key",
            _ => "authorization",
        };
        assert_eq!(seen.headers[header].trim_start_matches("Bearer "), KEY);

        let tally = rig.session.tally();
        assert_eq!((tally.spend.calls, tally.prompt_chars), (1, 11));
        for usd in
            [tally.spend.usd, rig.gateway.spent(), rig.ledger.billed(), calls(&rig.session)[0].usd.unwrap()]
        {
            assert_near(usd, 0.02);
        }
        assert_eq!(rig.gateway.take_warnings(), [""; 0]);
    }
}

#[tokio::test]
async fn settings_reach_each_provider_and_the_configured_limit_wins() {
    for (protocol, name) in
        Protocol::ALL.into_iter().zip(["open", "gpt-4.1", "claude-haiku-4-5", "gemini-2.5-pro"])
    {
        let server = in_turn([Act::text("one END two")]);
        let rig = Rig::named(&server, protocol, name, "max_tokens = 100\ntemperature = 0.25");
        let request = Request {
            max_tokens: Some(900),
            stop: vec![" END".into()],
            require_tool: true,
            ..with_tool(ask("a"))
        };
        assert_eq!(rig.session.call(&request).await.unwrap().message.content, "one");
        rig.session
            .call(&Request { max_tokens: Some(50), temperature: Some(0.75), ..ask("b") })
            .await
            .unwrap();
        let seen = server.seen();
        assert_eq!((seen[0].limit(), seen[1].limit()), (Some(100), Some(50)));
        assert_says(&seen[0].body, "\"temperature\":0.25");
        assert_says(&seen[1].body, "\"temperature\":0.75");
        let forced = match protocol {
            Protocol::Messages => r#""tool_choice":{"type":"any""#,
            Protocol::Gemini => r#""mode":"ANY""#,
            _ => r#""tool_choice":"required""#,
        };
        assert_says(&seen[0].body, forced);
    }
}

#[tokio::test]
async fn cached_and_reasoning_tokens_are_counted_by_each_providers_rules() {
    let details = json!({"cached_tokens": 60, "cache_write_tokens": 10});
    let chat = json!({"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": details});
    let responses = json!({"input_tokens": 100, "output_tokens": 7, "input_tokens_details": details});
    let messages = json!({"input_tokens": 30, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 10, "output_tokens": 7});
    let gemini = json!({"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 2, "thoughtsTokenCount": 5});
    for (protocol, body, written) in [
        (Protocol::Chat, json!({"choices": [{"message": {}}], "usage": chat}), 10),
        (Protocol::Responses, json!({"output": [], "usage": responses}), 10),
        (Protocol::Messages, json!({"content": [], "stop_reason": "a_new_one", "usage": messages}), 10),
        (Protocol::Gemini, json!({"candidates": [{}], "usageMetadata": gemini}), 0),
    ] {
        let server = in_turn([Act::status(200, body)]);
        let price = "price = { input = 1e6, cached_input = 1e5, cache_write = 2e6, output = 1e7 }";
        let rig = Rig::of(&(server.model_toml("main", protocol) + price), None);
        let usage =
            Usage { input_tokens: 100, cached_tokens: 60, cache_write_tokens: written, output_tokens: 7 };
        assert_eq!(rig.session.call(&ask("hi")).await.unwrap().usage, Some(usage));
        assert_near(rig.gateway.spent(), 40.0 + 6.0 + written as f64 + 70.0);
    }
}

#[tokio::test]
async fn a_long_anthropic_reply_is_streamed_and_its_usage_is_not_added_up() {
    let server = in_turn([Act::tool("weather", json!({"city": "Oslo"})).saying("Looking.").usage(40, 9)]);
    let rig = Rig::new(&server, Protocol::Messages, "max_tokens = 30000\nanthropic_version = \"2026-10-21\"");
    let reply = rig.session.call(&with_tool(ask("hi"))).await.unwrap();
    assert_eq!(reply.usage, Some(Usage { input_tokens: 40, output_tokens: 9, ..Usage::default() }));
    assert_eq!(
        (&*reply.message.content, &reply.message.tool_calls[0].arguments),
        ("Looking.", &json!({"city": "Oslo"}))
    );
    let seen = &server.seen()[0];
    assert_eq!((&seen.body["stream"], &*seen.headers["anthropic-version"]), (&json!(true), "2026-10-21"));
}

#[tokio::test]
async fn a_thousand_calls_can_be_in_flight() {
    let server = Server::start(|_| Act::Stall).keep_none();
    let rig = Rig::new(&server, Protocol::Chat, "");
    let mut tasks = tokio::task::JoinSet::new();
    for number in 0..1000 {
        let session = session(&rig.gateway, &number.to_string(), "rollout");
        tasks.spawn(async move { session.call(&ask("hi")).await });
    }
    until(|| server.received() == 1000).await;
    tasks.shutdown().await;
    assert_eq!(rig.ledger.lost(), 1000);
}

/// The real model, which the first run downloads.
#[tokio::test]
#[ignore = "needs local models"]
async fn a_local_model_answers_for_nothing_and_reports_an_overflow() {
    let rig = Rig::of("[models.main]\nmodel = \"local/HuggingFaceTB/SmolLM2-135M-Instruct\"", Some(0.0));
    let request = Request { max_tokens: Some(10), ..ask("What is the capital of France?") };
    assert_says(rig.session.call(&request).await.unwrap().message.content, "Paris");
    let spend = rig.session.tally().spend;
    assert_eq!((spend.usd, spend.unpriced_calls, spend.input_tokens > 0), (0.0, 0, true));
    let outcome = rig.session.call(&ask(&"word ".repeat(9000))).await;
    assert!(matches!(outcome, Err(CallError::Rejected { context_overflow: true, .. })), "{outcome:?}");
}
