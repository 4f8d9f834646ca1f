//! Our requests against the types of the vendors' own SDKs.

use lorimer_core::chat::{Message, Request};
use lorimer_testkit::{Act, Protocol, python_env};
use serde_json::{Value, json};

use crate::rig::*;

/// A conversation with thinking, tools, an edited turn and a stop sequence, and a translated one with an image.
async fn requests(protocol: Protocol, name: &str, settings: &str) -> Vec<Value> {
    let server = in_turn([looks_up(), looks_up(), Act::text("It is cold.")]);
    let rig = Rig::named(&server, protocol, name, &format!("{PRICE}{settings}"));
    let opening = Request::new(vec![Message::system("Be brief."), Message::user("weather?")]);
    rig.session.call(&opening).await.unwrap();
    let mut request = Request { require_tool: true, stop: vec!["END".into()], ..with_tool(opening) };
    rig.step(&mut request).await;
    request.require_tool = false;
    rig.step(&mut request).await;
    request.messages.push(Message::user("Sure?"));
    rig.step(&mut request).await;
    request.messages[2].content = "Edited.".into();
    request.messages.push(Message::user("Really?"));
    rig.step(&mut request).await;

    let (schema, image) = (json!({"type": "object", "properties": {}}), "data:image/png;base64,AAAA");
    let (path, body) = match protocol {
        Protocol::Responses => (
            "chat/completions",
            json!({
                "messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": image}}]}],
                "response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}},
            }),
        ),
        _ => (
            "responses",
            json!({
                "input": [{"role": "user", "content": [{"type": "input_image", "image_url": image}]}],
                "text": {"format": {"type": "json_schema", "name": "a", "schema": schema}},
            }),
        ),
    };
    assert_eq!(rig.guest().await.post(path, &body).await.0, 200);
    assert_eq!(server.rejections(), [""; 0]);
    server
        .seen()
        .into_iter()
        .map(|seen| json!({"protocol": format!("{protocol:?}"), "body": seen.body}))
        .collect()
}

#[tokio::test]
#[ignore = "needs Python packages"]
async fn every_request_fits_its_vendors_types() {
    let environment = python_env();
    let mut all = Vec::new();
    for (protocol, name, settings) in [
        (Protocol::Chat, "gpt-4.1", "temperature = 0.5"),
        (Protocol::Chat, "gpt-5.6-sol", "api = 'chat'\neffort = 'none'"),
        (Protocol::Responses, "gpt-4.1", "temperature = 0.5"),
        (Protocol::Responses, "gpt-6.2-sol", "effort = 'max'"),
        (Protocol::Messages, "claude-haiku-4-5", ""),
        (Protocol::Messages, "claude-haiku-4-5", "effort = 'low'"),
        (Protocol::Messages, "claude-opus-5-6", "effort = 'xhigh'"),
        (Protocol::Gemini, "gemini-2.5-flash", "effort = 'low'"),
        (Protocol::Gemini, "gemini-4-neon", "effort = 'high'\ntemperature = 0.5"),
    ] {
        all.extend(requests(protocol, name, settings).await);
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, Value::from(all).to_string()).unwrap();
    let mut python = tokio::process::Command::new(environment.join("bin/python"));
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/gateway/sdk_types.py")).arg(file.path());
    let output = python.env_clear().output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(String::from_utf8_lossy(&output.stdout), "54 requests fit\n");
}
