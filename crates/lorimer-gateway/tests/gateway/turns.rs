//! A model's turns go back as they came, and stay acceptable when the history is rewritten.

use lorimer_core::chat::{Message, Request};
use lorimer_testkit::{Act, Protocol, Server};
use serde_json::{Value, json};

use crate::rig::*;

fn kinds(blocks: &Value) -> Vec<&str> {
    blocks.as_array().unwrap().iter().map(|block| block["type"].as_str().unwrap_or("plain")).collect()
}

fn opening() -> Request {
    with_tool(Request::new(vec![Message::system("Be brief."), Message::user("weather?")]))
}

#[tokio::test]
async fn every_block_signature_and_phase_goes_back_in_order() {
    for protocol in Protocol::ALL {
        let server =
            in_turn([looks_up().thinking("pondered"), Act::text("It is cold.").thinking("concluded")]);
        let (rig, mut request) = (Rig::named(&server, protocol, protocol.current_model(), ""), opening());
        assert_eq!(rig.step(&mut request).await.message.content, "Looking.");
        assert_eq!(rig.step(&mut request).await.message.content, "It is cold.");
        request.messages.push(Message::user("Sure?"));
        rig.step(&mut request).await;
        let body = last_body(&server);
        assert_says(&body, "pondered");
        assert_says(&body, "concluded");
        assert_eq!(server.rejections(), [""; 0]);
        match protocol {
            Protocol::Messages => {
                assert_eq!(
                    kinds(&body["messages"][1]["content"]),
                    ["thinking", "text", "thinking", "tool_use"]
                );
            }
            Protocol::Responses => {
                let phases =
                    body["input"].as_array().unwrap().iter().filter_map(|item| item["phase"].as_str());
                assert_eq!(phases.collect::<Vec<_>>(), ["commentary", "commentary", "final_answer"]);
            }
            Protocol::Gemini => assert_eq!(body["contents"][3]["parts"][1]["text"], ""),
            Protocol::Chat => {}
        }

        // Another model would refuse the signatures.
        Rig::named(&server, protocol, "other", "").step(&mut request).await;
        assert!(!last_body(&server).to_string().contains("pondered") && server.rejections().is_empty());
    }
}

#[tokio::test]
async fn thinking_that_is_bound_to_a_changed_history_is_left_out_and_later_thinking_is_kept() {
    let changes: [fn(&mut Request); 4] = [
        |request| request.messages[0].content = "Be long.".into(),
        |request| request.tools[0].description = "Another.".into(),
        |request| request.messages[1].content = "A summary.".into(),
        |request| drop(request.messages.drain(2..4)),
    ];
    for change in changes {
        // An alias says nothing of binding, which is then learnt from one free rejection.
        for (name, rejections) in [("claude-opus-5-6", 0), ("smart", 1)] {
            let server = in_turn(["first", "second", "third", "fourth"].map(|it| looks_up().thinking(it)));
            let (rig, mut request) = (Rig::named(&server, Protocol::Messages, name, ""), opening());
            rig.step(&mut request).await;
            rig.step(&mut request).await;
            change(&mut request);
            rig.step(&mut request).await;
            rig.step(&mut request).await;
            let sent = last_body(&server).to_string();
            assert!(!sent.contains("second") && sent.contains("third"), "{sent}");
            assert_eq!(server.rejections().len(), rejections);
        }
    }
}

#[tokio::test]
async fn thinking_from_before_a_change_stays_and_an_edited_turn_keeps_what_led_up_to_it() {
    for protocol in Protocol::ALL {
        let server = in_turn(["first", "second", "third"].map(|it| looks_up().thinking(it)));
        let (rig, mut request) = (Rig::named(&server, protocol, protocol.current_model(), ""), opening());
        rig.step(&mut request).await;
        rig.step(&mut request).await;
        request.messages[4].content = "Edited.".into();
        request.messages[4].tool_calls[0].arguments = json!({"city": "Lima"});
        rig.step(&mut request).await;
        let body = last_body(&server);
        ["first", "second", "Edited.", "Lima"].iter().for_each(|part| assert_says(&body, part));
        assert_eq!(server.rejections(), [""; 0]);
    }
}

#[tokio::test]
async fn a_model_that_rejects_a_forced_tool_is_asked_in_words_which_stay_in_its_history() {
    let server = in_turn([looks_up().thinking("pondered"), Act::text("done")]);
    let rig = Rig::named(&server, Protocol::Messages, "claude-sonnet-5-6", "");
    let mut request = Request { require_tool: true, ..opening() };
    rig.step(&mut request).await;
    assert_says(server.seen()[0].last_user(), "must be a call");
    request.require_tool = false;
    rig.step(&mut request).await;
    assert_says(last_body(&server), "pondered");
    assert_eq!(server.rejections(), [""; 0]);
}

#[tokio::test]
async fn a_schema_with_alternatives_at_its_root_becomes_one_object() {
    let by_name = json!({"properties": {"unit": {"type": "string"}, "city": {"type": "string"}}, "required": ["unit", "city"]});
    let by_code = json!({"properties": {"unit": {"type": "string"}, "code": {"type": "integer"}}, "required": ["unit", "code"]});
    let mut request = opening();
    request.tools[0].parameters =
        json!({"anyOf": [by_name, {"$ref": "#/$defs/Code"}], "$defs": {"Code": by_code}});
    for (protocol, place) in
        [(Protocol::Messages, "/tools/0/input_schema"), (Protocol::Responses, "/tools/0/parameters")]
    {
        let server = in_turn([Act::text("a")]);
        Rig::new(&server, protocol, "").session.call(&request).await.unwrap();
        let schema = last_body(&server).pointer(place).unwrap().clone();
        assert_eq!(
            schema["properties"].as_object().unwrap().keys().collect::<Vec<_>>(),
            ["unit", "city", "code"]
        );
        assert_eq!(schema["required"], json!(["unit"]));
    }
}

#[tokio::test]
async fn thinking_blocks_that_a_gateway_streams_in_pieces_go_back_whole() {
    let piece = |fields: Value| json!({"choices": [{"delta": {"reasoning_details": [with(json!({"type": "reasoning.text", "index": 0}), fields)]}}]});
    let last = json!({"choices": [{"delta": {"content": "a"}, "finish_reason": "stop"}]});
    let events = [
        piece(json!({"text": "Let "})),
        piece(json!({"text": "me."})),
        piece(json!({"signature": "s"})),
        last,
    ];
    let server = in_turn([Act::status(200, events.map(|event| format!("data: {event}\n\n")).concat())]);
    let (rig, mut request) =
        (Rig::named(&server, Protocol::Chat, "anthropic/claude-sonnet-5.6", ""), ask("a"));
    rig.step(&mut request).await;
    rig.step(&mut request).await;
    let whole = json!([{"type": "reasoning.text", "index": 0, "text": "Let me.", "signature": "s"}]);
    assert_eq!(last_body(&server)["messages"][1]["reasoning_details"], whole);
}

#[tokio::test]
async fn the_header_that_goes_with_codexs_body_is_forwarded_to_its_own_protocol_alone() {
    const HEADER: &str = "x-openai-internal-codex-responses-lite";
    for protocol in [Protocol::Responses, Protocol::Messages] {
        let server = Server::start(|_| Act::text("a"));
        let guest = Rig::new(&server, protocol, "").guest().await;
        let request =
            guest.request("responses", &json!({"input": "hi"})).header(HEADER, "true").header("x-other", "1");
        assert_eq!(request.send().await.unwrap().status(), 200);
        let headers = &server.seen()[0].headers;
        assert_eq!(
            (headers.contains_key(HEADER), headers.contains_key("x-other")),
            (protocol == Protocol::Responses, false)
        );
    }
}

#[tokio::test]
async fn a_server_that_spoils_all_thinking_gets_none_back_and_the_user_is_told() {
    let server = Server::start(|seen| match seen.body.to_string().contains("pondered") {
        true => error(400, "The block is bound to a different conversation."),
        false => looks_up().thinking("pondered"),
    });
    let (rig, mut request) = (Rig::named(&server, Protocol::Messages, "claude-opus-5-6", ""), opening());
    for _ in 0..3 {
        rig.step(&mut request).await;
    }
    assert_eq!(server.received(), 4);
    assert_says(rig.gateway.take_warnings().concat(), "turns go back without it");
}
