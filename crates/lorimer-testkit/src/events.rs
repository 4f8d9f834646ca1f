//! A whole reply as its protocol's stream of events. Every text comes in two halves.

use serde_json::{Value, json};

use crate::reply::raw;
use crate::seen::{items, words};
use crate::{Protocol, Seen};

pub(crate) fn stream(seen: &Seen, whole: &Value) -> Vec<String> {
    let events = match seen.protocol {
        Protocol::Chat => chat(whole, seen.body["stream_options"]["include_usage"] == true),
        Protocol::Responses => responses(whole),
        Protocol::Messages => messages(whole),
        Protocol::Gemini => gemini(whole),
    };
    let lines = events.into_iter().map(|event| match event["type"].as_str() {
        Some(name) => format!("event: {name}\ndata: {event}\n\n"),
        None => format!("data: {event}\n\n"),
    });
    lines.chain((seen.protocol == Protocol::Chat).then(|| "data: [DONE]\n\n".into())).collect()
}

fn chat(whole: &Value, includes_usage: bool) -> Vec<Value> {
    let chunk = |choices: Value| json!({"id": whole["id"], "object": "chat.completion.chunk", "created": 1, "model": whole["model"], "choices": choices});
    let choice = &whole["choices"][0];
    let mut deltas = vec![json!({"role": "assistant"})];
    for field in ["reasoning_content", "content", "refusal"] {
        let text = choice["message"][field].as_str();
        deltas.extend(text.into_iter().flat_map(halves).map(|half| json!({field: half})));
    }
    for (index, call) in items(&choice["message"]["tool_calls"]).enumerate() {
        let function = json!({"name": call["function"]["name"], "arguments": ""});
        deltas.push(json!({"tool_calls": [{"index": index, "id": call["id"], "type": "function", "function": function}]}));
        deltas.extend(
            halves(&words(&call["function"]["arguments"]))
                .map(|half| json!({"tool_calls": [{"index": index, "function": {"arguments": half}}]})),
        );
    }
    let mut events: Vec<_> = deltas
        .iter()
        .map(|delta| chunk(json!([{"index": 0, "delta": delta, "finish_reason": null}])))
        .collect();
    events.push(chunk(json!([{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}])));
    if includes_usage {
        let mut last = chunk(json!([]));
        last["usage"] = whole["usage"].clone();
        events.push(last);
    }
    events
}

fn responses(whole: &Value) -> Vec<Value> {
    let mut events = vec![json!({"type": "response.created", "response": {"id": whole["id"], "output": []}})];
    for (index, item) in items(&whole["output"]).enumerate() {
        events.push(json!({"type": "response.output_item.added", "output_index": index, "item": item}));
        events.extend(item["content"][0]["text"].as_str().into_iter().flat_map(halves).map(|half| {
            json!({"type": "response.output_text.delta", "output_index": index, "content_index": 0, "delta": half})
        }));
        events.push(json!({"type": "response.output_item.done", "output_index": index, "item": item}));
    }
    events.push(json!({"type": format!("response.{}", words(&whole["status"])), "response": whole}));
    events
}

fn messages(whole: &Value) -> Vec<Value> {
    let mut start = whole.clone();
    (start["content"], start["stop_reason"], start["stop_details"]) = (json!([]), Value::Null, Value::Null);
    let has_usage = whole["usage"].is_object();
    if has_usage {
        start["usage"]["output_tokens"] = json!(1);
    }
    let mut events = vec![json!({"type": "message_start", "message": start}), json!({"type": "ping"})];
    for (index, block) in items(&whole["content"]).enumerate() {
        let (opening, deltas) = match block["type"].as_str() {
            Some("text") => (
                json!({"type": "text", "text": ""}),
                halves(&words(&block["text"])).map(|half| json!({"type": "text_delta", "text": half})),
            ),
            Some("thinking") => (
                json!({"type": "thinking", "thinking": ""}),
                [
                    json!({"type": "thinking_delta", "thinking": block["thinking"]}),
                    json!({"type": "signature_delta", "signature": block["signature"]}),
                ],
            ),
            _ => (
                json!({"type": "tool_use", "id": block["id"], "name": block["name"], "input": {}}),
                halves(&raw(&block["input"]))
                    .map(|half| json!({"type": "input_json_delta", "partial_json": half})),
            ),
        };
        events.push(json!({"type": "content_block_start", "index": index, "content_block": opening}));
        events.extend(
            deltas.map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})),
        );
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let usage =
        has_usage.then(|| json!({"input_tokens": null, "output_tokens": whole["usage"]["output_tokens"]}));
    let delta = json!({"stop_reason": whole["stop_reason"], "stop_details": whole["stop_details"]});
    events.push(json!({"type": "message_delta", "delta": delta, "usage": usage}));
    events.push(json!({"type": "message_stop"}));
    events
}

/// A text's signature comes after it, in a part of its own.
fn gemini(whole: &Value) -> Vec<Value> {
    let candidate = &whole["candidates"][0];
    let mut parts = Vec::new();
    for part in items(&candidate["content"]["parts"]) {
        let Some(text) = part["text"].as_str() else {
            parts.push(part.clone());
            continue;
        };
        parts.extend(halves(text).map(|half| json!({"text": half})));
        parts.extend(part.get("thoughtSignature").map(|it| json!({"text": "", "thoughtSignature": it})));
    }
    let chunk = |part: &Value| json!({"candidates": [{"content": {"role": "model", "parts": [part]}}]});
    let ending = json!({"candidates": [{"finishReason": candidate["finishReason"]}], "usageMetadata": whole["usageMetadata"]});
    parts.iter().map(chunk).chain([ending]).collect()
}

fn halves(text: &str) -> [&str; 2] {
    text.split_at(text.floor_char_boundary(text.len() / 2)).into()
}
