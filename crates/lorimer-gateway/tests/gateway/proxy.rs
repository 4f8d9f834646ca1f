use lorimer_gateway::{CallError, Stop};
use lorimer_testkit::{Act, Protocol, Server};
use serde_json::json;

use crate::rig::*;

#[tokio::test]
async fn a_shared_protocol_passes_through_with_our_model_and_limit() {
    for (protocol, path, body) in fronts(json!({"a_new_field": [1], "max_output_tokens": 900})) {
        let reply =
            json!({"choices": [{"message": {"content": "a"}}], "output": [], "content": [], "novelty": 2});
        let server = in_turn([Act::status(200, &reply)]);
        let rig = Rig::new(&server, protocol, "max_tokens = 100");
        let guest = rig.guest().await;
        let response = guest.request(path, &body).header("anthropic-beta", "new-1").send().await.unwrap();
        assert_eq!(response.text().await.unwrap(), reply.to_string());
        let seen = &server.seen()[0];
        assert_eq!(
            (&*seen.model, seen.limit(), &seen.body["a_new_field"]),
            ("scripted-main", Some(100), &json!([1]))
        );
        assert_eq!(seen.headers["anthropic-beta"], "new-1");
        assert!(!format!("{seen:?}").contains(guest.pass.token()) && !seen.body.to_string().contains("900"));
        assert_eq!(calls(&rig.session)[0].messages[0].content, "hi");
    }
}

#[tokio::test]
async fn thinking_is_lowered_with_the_limit_and_the_dear_cache_is_not_used() {
    let server = in_turn([Act::text("a")]);
    let system = json!([{"type": "text", "text": "s", "cache_control": {"type": "ephemeral", "ttl": "1h"}}]);
    let more = json!({"max_tokens": 32000, "thinking": {"type": "enabled", "budget_tokens": 16000}, "system": system});
    let [.., (protocol, path, body)] = fronts(more);
    let rig = Rig::new(&server, protocol, "max_tokens = 4000");
    rig.guest().await.post(path, &body).await;
    let sent = &server.seen()[0].body;
    assert_eq!(sent["thinking"]["budget_tokens"], 2000);
    assert_eq!(sent["system"][0]["cache_control"], json!({"type": "ephemeral"}));
}

#[tokio::test]
async fn work_for_the_provider_and_malformed_requests_are_refused_before_anything_is_sent() {
    let server = in_turn([Act::text("a")]);
    let address = format!("{}/cat.png", server.url());
    let turn = |part| json!([{"role": "user", "content": [part]}]);
    let remote_image = json!({
        "messages": turn(json!({"type": "image_url", "image_url": {"url": address}})),
        "input": turn(json!({"type": "input_image", "image_url": address})),
    });
    for (more, named) in [
        (json!({"tools": [{"type": "web_search_20250305"}]}), "web_search"),
        (json!({"tools": [{"type": "code_interpreter"}]}), "code_interpreter"),
        (json!({"web_search_options": {}}), "web_search_options"),
        (json!({"mcp_servers": [{}]}), "mcp_servers"),
        (json!({"previous_response_id": "resp_1"}), "previous_response_id"),
        (json!({"service_tier": "priority"}), "service_tier"),
        (remote_image, "by address or id"),
        (json!({"messages": 7, "input": 7}), "no messages"),
        (json!({"max_tokens": -1, "max_output_tokens": -1}), "above 0"),
    ] {
        for (protocol, path, body) in fronts(more) {
            let rig = Rig::new(&server, protocol, "");
            let (status, reply) = rig.guest().await.post(path, &body).await;
            assert_eq!((status, &reply["error"]["type"]), (400, &json!("invalid_request_error")), "{body}");
            assert_eq!(reply["type"] == "error", protocol == Protocol::Messages);
            assert_says(&reply["error"]["message"], named);
            assert_eq!(rig.session.failure(), None);
        }
    }
    let rig = Rig::new(&server, Protocol::Chat, "");
    let guest = rig.guest().await;
    for (body, status) in
        [("{".to_owned(), 400), ("[".repeat(10_000), 400), (" ".repeat((32 << 20) + 1), 413)]
    {
        assert_eq!(guest.request("responses", &json!({})).body(body).send().await.unwrap().status(), status);
    }
    assert_eq!(guest.post("files", &json!({})).await.0, 404);
    assert_eq!(server.received(), 0);
}

#[tokio::test]
async fn what_translation_would_lose_is_refused_by_name_and_is_reserved_for_when_passed() {
    let audio = json!({"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}});
    for (more, named) in [
        (json!({"messages": [{"role": "user", "content": [audio]}]}), "audio input"),
        (json!({"n": 100}), "`n`"),
    ] {
        let (server, body) = (in_turn([Act::text("a")]), chat(more));
        let (status, reply) =
            Rig::new(&server, Protocol::Gemini, "").guest().await.post("chat/completions", &body).await;
        assert_eq!(status, 400);
        assert_says(reply, named);
        for (usd, status) in [(10.0, 402), (100.0, 200)] {
            let rig =
                Rig::of(&(server.model_toml("main", Protocol::Chat) + PRICE + "max_tokens = 100"), Some(usd));
            assert_eq!(rig.guest().await.post("chat/completions", &body).await.0, status);
            assert_eq!(rig.session.failure(), (status == 402).then_some(Stop::Budget.into()));
        }
    }
}

#[tokio::test]
async fn a_small_pdf_is_reserved_for_as_the_many_pages_that_it_may_be() {
    let pdf = json!({"type": "file", "file": {"file_data": "data:application/pdf;base64,AAAA"}});
    let (server, body) =
        (in_turn([Act::text("a")]), chat(json!({"messages": [{"role": "user", "content": [pdf]}]})));
    for (usd, status) in [(900.0, 402), (1100.0, 200)] {
        let rig =
            Rig::of(&(server.model_toml("main", Protocol::Chat) + PRICE + "max_tokens = 100"), Some(usd));
        assert_eq!(rig.guest().await.post("chat/completions", &body).await.0, status);
    }
}

#[tokio::test]
async fn a_json_format_is_translated() {
    let schema = json!({"type": "object"});
    let body = chat(
        json!({"response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": schema}}}),
    );
    for (protocol, place) in [
        (Protocol::Responses, "/text/format/schema"),
        (Protocol::Messages, "/output_config/format/schema"),
        (Protocol::Gemini, "/generationConfig/responseJsonSchema"),
    ] {
        let server = in_turn([Act::text("{}")]);
        Rig::new(&server, protocol, "").guest().await.post("chat/completions", &body).await;
        assert_eq!(server.seen()[0].body.pointer(place), Some(&schema));
    }
}

#[tokio::test]
async fn a_free_text_tool_works_on_a_provider_that_has_only_functions() {
    let server = in_turn([Act::tool("exec", json!({"input": "ls -l"})), Act::text("done")]);
    let rig = Rig::new(&server, Protocol::Chat, "");
    let guest = rig.guest().await;
    let tools = json!({"type": "additional_tools", "tools": [{"type": "custom", "name": "exec"}]});
    let mut input = vec![tools, json!({"role": "user", "content": "list"})];
    let call = guest.post("responses", &json!({"input": input})).await.1["output"][0].clone();
    assert_eq!((&call["type"], &call["input"]), (&json!("custom_tool_call"), &json!("ls -l")));
    let result = json!({"type": "custom_tool_call_output", "call_id": call["call_id"], "output": "a.txt"});
    input.extend([call, result]);
    guest.post("responses", &json!({"input": input})).await;
    assert_eq!(server.seen()[1].tool_results(), ["a.txt"]);
}

#[tokio::test]
async fn a_cut_stream_is_retried_unseen_and_then_replayed() {
    for (protocol, path, body) in fronts(json!({"stream": true, "metadata": {"user_id": "first run"}})) {
        let server = in_turn([Act::Cut, Act::text("whole").usage(3, 2)]);
        let mut rig = Rig::new(&server, protocol, "");
        let (status, stream) = rig.guest().await.post(path, &body).await;
        assert_eq!((status, rig.session.failure(), rig.session.tally().spend.output_tokens), (200, None, 2));
        assert!(stream.to_string().contains("whole") && !stream.to_string().contains("A reply"));
        rig.session = session(&rig.gateway, "task", "candidate");
        assert_eq!(
            rig.guest().await.post(path, &with(body, json!({"metadata": {"user_id": "second run"}}))).await.1,
            stream
        );
        assert_eq!((server.received(), rig.session.tally().replayed_calls), (2, 1));
    }
}

#[tokio::test]
async fn an_outage_stands_until_the_same_request_succeeds() {
    let too_long = error(400, "context window exceeded");
    let server = in_turn([
        error(503, "down"),
        Act::text("a"),
        Act::text("b"),
        too_long.clone(),
        Act::text("ready"),
        too_long,
    ]);
    let rig = Rig::new(&server, Protocol::Gemini, "retries = 0");
    let guest = rig.guest().await;
    for (seed, status, stands) in [(1, 503, true), (2, 200, true), (1, 200, false), (3, 400, false)] {
        let (got, reply) = guest.post("chat/completions", &chat(json!({"seed": seed}))).await;
        assert_eq!((got, matches!(rig.session.failure(), Some(CallError::Outage(_)))), (status, stands));
        assert_eq!(reply["error"]["code"] == "context_length_exceeded", status == 400);
    }
}

#[tokio::test]
async fn dropping_a_pass_cancels_its_calls_and_revokes_its_token() {
    let server = in_turn([error(503, "down"), Act::Stall]);
    let rig = Rig::new(&server, Protocol::Chat, "");
    let guest = rig.guest().await;
    let [during, after] = [(); 2].map(|()| guest.request("chat/completions", &chat(json!({}))));
    let during = tokio::spawn(during.send());
    until(|| server.received() == 2).await;
    drop(guest);
    assert_eq!(during.await.unwrap().unwrap().status(), 401);
    assert_eq!(after.send().await.unwrap().status(), 401);
    assert_eq!((server.received(), rig.ledger.lost()), (2, 1));
    // It was cut off in the middle of an outage, so its rollout is not to be scored.
    assert!(matches!(rig.session.failure(), Some(CallError::Outage(_))));
}

#[tokio::test]
async fn each_pass_has_its_own_token_and_bill() {
    let server = Server::start(|_| Act::text("a"));
    let mut rig = Rig::new(&server, Protocol::Chat, "");
    let (idle, idle_session) = (rig.guest().await, rig.session.clone());
    rig.session = session(&rig.gateway, "other task", "other rollout");
    let busy = rig.guest().await;
    assert_ne!(idle.pass.token(), busy.pass.token());
    busy.post("chat/completions", &chat(json!({}))).await;
    assert_eq!((idle_session.tally().spend.calls, rig.session.tally().spend.calls), (0, 1));
    assert_eq!(busy.client.get(format!("{}/models", busy.root)).send().await.unwrap().status(), 401);
}

#[tokio::test]
#[ignore = "slow"]
async fn a_client_that_streams_hears_from_the_proxy_while_a_long_reply_is_coming() {
    let waits = fronts(json!({"stream": true})).map(|(protocol, path, body)| async move {
        let server = in_turn([Act::text("whole").slowly(std::time::Duration::from_millis(400))]);
        let (status, stream) =
            Rig::new(&server, protocol, "timeout_seconds = 3").guest().await.post(path, &body).await;
        assert!(status == 200 && stream.as_str().unwrap().starts_with(": waiting"), "{stream}");
        assert_says(stream, "whole");
    });
    futures::future::join_all(waits).await;
}
