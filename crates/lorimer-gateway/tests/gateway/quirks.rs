//! Servers that keep to their protocol loosely.

use lorimer_core::chat::{Ending, Message, Reply};
use lorimer_gateway::CallError;
use lorimer_testkit::{Act, Protocol, Server};
use serde_json::{Value, json};

use crate::rig::*;

async fn read(protocol: Protocol, body: impl ToString) -> Result<Reply, CallError> {
    let server = in_turn([Act::status(200, body)]);
    Rig::new(&server, protocol, "retries = 0").session.call(&ask("hi")).await
}

fn stream(events: &[Value]) -> String {
    events.iter().map(|event| format!(": comment\r\ndata:{event}\r\n\r\n")).collect()
}

#[tokio::test]
async fn arguments_may_be_an_object_or_empty_or_cut_short() {
    let sent = [json!({"a": 1}), json!(""), json!("{\"a\": \"cut"), json!("[1]")];
    let tool_calls = sent.map(|arguments| json!({"function": {"name": "t", "arguments": arguments}}));
    let body = json!({"choices": [{"message": {"content": null, "tool_calls": tool_calls}, "finish_reason": "stop"}]});
    let message = read(Protocol::Chat, body).await.unwrap().message;
    let arguments: Value = message.tool_calls.iter().map(|call| call.arguments.clone()).collect();
    assert_eq!(arguments, json!([{"a": 1}, {}, "{\"a\": \"cut", "[1]"]));
    assert_ne!(message.tool_calls[0].id, message.tool_calls[1].id);

    // The broken call goes back as valid JSON, so that the model can be told about it.
    let server = in_turn([Act::text("sorry")]);
    let mut request = ask("hi");
    request.messages.push(message.clone());
    request.messages.extend(message.tool_calls.iter().map(|call| Message::tool(&call.id, "not JSON")));
    Rig::new(&server, Protocol::Chat, "").session.call(&request).await.unwrap();
    let returned = server.seen()[0].body["messages"][1]["tool_calls"][2]["function"]["arguments"].clone();
    assert!(serde_json::from_str::<Value>(returned.as_str().unwrap()).unwrap().is_object());
}

#[tokio::test]
async fn reasoning_may_use_up_the_whole_limit() {
    let chat = json!({"choices": [{"message": {"content": null}, "finish_reason": "length"}], "error": {}});
    let responses = json!({"status": "incomplete", "output": [{"type": "reasoning", "id": "rs_1"}]});
    let messages = json!({"content": [], "stop_reason": "model_context_window_exceeded"});
    let gemini = json!({"candidates": [{"content": {"parts": [{"text": "hm", "thought": true}]}, "finishReason": "MAX_TOKENS"}]});
    for (protocol, body) in Protocol::ALL.into_iter().zip([chat, responses, messages, gemini]) {
        let reply = read(protocol, body).await.unwrap();
        assert_eq!((reply.message, reply.ending), (Message::assistant(""), Ending::CutOff));
    }
}

#[tokio::test]
async fn an_error_behind_status_200_is_an_outage_and_not_an_answer() {
    let words = json!({"choices": [{"delta": {"content": "half"}}]});
    let start = json!({"type": "message_start", "message": {}});
    let failed =
        json!({"status": "failed", "output": [], "error": {"code": "server_error", "message": "boom"}});
    for (protocol, body, why) in [
        (Protocol::Chat, json!({"error": {"code": 502, "message": "boom"}}).to_string(), "boom"),
        (Protocol::Chat, stream(&[words.clone(), json!({"error": {"message": "boom"}})]), "boom"),
        (Protocol::Chat, stream(&[words]), "ended before"),
        (Protocol::Chat, json!({"choices": []}).to_string(), "not in the chat protocol"),
        (Protocol::Chat, "[".repeat(100_000), "neither JSON"),
        (Protocol::Responses, failed.to_string(), "boom"),
        (Protocol::Responses, stream(&[json!({"type": "response.failed", "response": failed})]), "boom"),
        (Protocol::Responses, stream(&[json!({"type": "error", "message": "boom"})]), "boom"),
        (
            Protocol::Messages,
            stream(&[start.clone(), json!({"type": "error", "error": {"message": "boom"}})]),
            "boom",
        ),
        (Protocol::Messages, stream(&[start]), "ended before"),
        (Protocol::Gemini, "{}".into(), "not in the gemini protocol"),
    ] {
        let Err(CallError::Outage(story)) = read(protocol, &body).await else { panic!("{body}") };
        assert_says(story, why);
    }
}

#[tokio::test]
async fn streamed_tool_calls_need_no_index() {
    let piece = |call: Value| json!({"choices": [{"delta": {"tool_calls": [call]}}]});
    let events = [
        piece(json!({"id": "a", "function": {"name": "one", "arguments": "{\"n\":"}})),
        piece(json!({"function": {"name": "", "arguments": "1}"}})),
        piece(json!({"id": "b", "function": {"name": "two", "arguments": {"n": 2}}})),
        json!({"choices": [{"finish_reason": "stop"}]}),
    ];
    let calls = read(Protocol::Chat, stream(&events)).await.unwrap().message.tool_calls;
    let expected = json!([{"id": "a", "name": "one", "arguments": {"n": 1}}, {"id": "b", "name": "two", "arguments": {"n": 2}}]);
    assert_eq!(json!(calls), expected);
}

#[tokio::test]
async fn the_limit_goes_under_whichever_name_the_server_knows() {
    for (known, unknown, tries) in
        [("max_tokens", "max_completion_tokens", 2), ("max_completion_tokens", "max_tokens", 3)]
    {
        let server = Server::start(move |seen| match seen.body.get(unknown) {
            Some(_) => error(400, &format!("Unsupported parameter: '{unknown}'")),
            None => Act::text(seen.body[known].to_string()),
        });
        let rig = Rig::new(&server, Protocol::Chat, "max_tokens = 77\nretries = 0");
        assert_eq!([rig.say("a").await, rig.say("b").await], ["77", "77"]);
        assert_eq!(server.received(), tries);
    }
}

#[tokio::test]
async fn encrypted_reasoning_is_not_asked_of_a_model_that_has_none() {
    let server = Server::start(|seen| match seen.body.get("include") {
        Some(_) => error(400, "Encrypted content is not supported with this model."),
        None => Act::text("fine"),
    });
    assert_eq!(Rig::new(&server, Protocol::Responses, "").say("hi").await, "fine");
    assert_eq!(server.seen()[1].body["store"], false);
}

#[tokio::test]
async fn missing_usage_is_charged_at_the_reservation_with_one_warning() {
    for act in [Act::text("a").no_usage(), Act::text("a").usage(0, 0)] {
        for protocol in Protocol::ALL {
            let server = in_turn([act.clone()]);
            let rig = Rig::new(&server, protocol, "max_tokens = 100");
            assert_eq!(rig.session.call(&ask("a")).await.unwrap().usage, None);
            assert!(rig.gateway.spent() > 0.2);
            assert_near(rig.session.tally().spend.usd, rig.ledger.billed());
            rig.say("b").await;
            let [warning] = &rig.gateway.take_warnings()[..] else { panic!() };
            assert_says(warning, "reports no token counts");
        }
    }
}

#[tokio::test]
async fn a_server_that_truncates_prompts_is_named() {
    let server = in_turn([Act::text("a").usage(7900, 1), Act::text("a").usage(2050, 1)]);
    let rig = Rig::new(&server, Protocol::Chat, "");
    let prompt = "The card has not arrived yet, where is it? ".repeat(718);
    rig.say(&prompt).await;
    assert_eq!(rig.gateway.take_warnings(), [""; 0]);
    rig.say(&prompt).await;
    assert_says(rig.gateway.take_warnings().concat(), "counted 2050: the server seems to truncate prompts");
}

#[tokio::test]
async fn a_server_that_closes_the_connections_it_offers_to_keep_costs_one_call_at_most() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    for (name, lost) in [("llama.cpp", 0), ("another", 1)] {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let toml = format!(
            "[models.main]\nmodel = 'openai/m'\nbase_url = 'http://{}'\n{PRICE}",
            listener.local_addr().unwrap()
        );
        let answer_once = move |mut socket: tokio::net::TcpStream| async move {
            let mut request = Vec::new();
            while !request.ends_with(b"}}") {
                assert!(socket.read_buf(&mut request).await.unwrap() > 0);
            }
            let body = json!({"choices": [{"message": {"content": "a"}}]}).to_string();
            let head = format!("HTTP/1.1 200 OK\r\nserver: {name}\r\ncontent-length: {}\r\n\r\n", body.len());
            socket.write_all((head + &body).as_bytes()).await.unwrap();
            // It closes only once the next request is on its way.
            let _ = socket.read_u8().await;
        };
        tokio::spawn(async move {
            loop {
                tokio::spawn(answer_once(listener.accept().await.unwrap().0));
            }
        });
        let rig = Rig::of(&toml, None);
        for text in ["1", "2", "3", "4", "5"] {
            assert_eq!(rig.say(text).await, "a");
        }
        assert_eq!(rig.ledger.lost(), lost, "{name}");
    }
}
