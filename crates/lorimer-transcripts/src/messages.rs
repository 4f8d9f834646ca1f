//! Messages in the forms of OpenAI's Chat Completions and Responses, Anthropic's Messages and OpenTelemetry.

use lorimer_core::atif::{Call, Source};
use lorimer_core::chat::Usage;
use serde_json::{Map, Value};

use crate::injected;

/// One thing that was said or done.
pub(crate) enum Piece {
    Text(Source, String),
    Reasoning(String),
    Call(Call),
    Result { id: String, content: String, failed: bool },
}

impl Piece {
    pub fn is_agents(&self) -> bool {
        matches!(self, Self::Text(Source::Agent, _) | Self::Reasoning(_) | Self::Call(_))
    }

    /// Makes a user's text the system's.
    pub fn injected(self) -> Self {
        match self {
            Self::Text(Source::User, text) => Self::Text(Source::System, text),
            other => other,
        }
    }
}

/// Takes a field out of a value. Null if there is none.
pub(crate) fn take(value: &mut Value, key: &str) -> Value {
    value.get_mut(key).map(Value::take).unwrap_or_default()
}

/// Takes the first of these fields that is not null.
pub(crate) fn take_any(value: &mut Value, keys: &[&str]) -> Value {
    keys.iter().map(|key| take(value, key)).find(|it| !it.is_null()).unwrap_or_default()
}

/// The items of a list, or else the value itself.
pub(crate) fn items(value: Value) -> Vec<Value> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items,
        other => vec![other],
    }
}

/// The value that a text holds, since loggers often write JSON as text. Anything else is returned as it is.
pub(crate) fn unwrapped(value: Value) -> Value {
    let text = value.as_str().filter(|text| text.trim_start().starts_with(['{', '[']));
    text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or(value)
}

/// A text, or the text of a list of parts, of which an image or a sound leaves only its kind.
pub(crate) fn words(value: Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text,
        Value::Array(parts) if parts.iter().all(|part| part["type"].is_string()) => {
            parts.into_iter().map(part_words).collect::<Vec<_>>().join("\n")
        }
        other => other.to_string(),
    }
}

fn part_words(mut part: Value) -> String {
    match take_any(&mut part, &["text", "refusal"]) {
        Value::String(text) => text,
        _ if part["type"] == "text" => words(take(&mut part, "content")),
        _ => format!("[{}]", part["type"].as_str().unwrap_or("part")),
    }
}

/// Adds what a message, or an item of the Responses API, holds. With no role it is `unnamed`'s.
pub(crate) fn read(mut message: Value, unnamed: Source, pieces: &mut Vec<Piece>) {
    if let Value::String(text) = message {
        return add_text(unnamed, text, pieces);
    }
    let source = match message["role"].as_str() {
        Some("system" | "developer") => Source::System,
        Some("user" | "human") => Source::User,
        Some("tool" | "function") if !message["parts"].is_array() => {
            let id = take_any(&mut message, &["tool_call_id", "name"]);
            return pieces.push(result(id, take(&mut message, "content"), false));
        }
        Some(_) => Source::Agent,
        None if message["type"].as_str().is_some_and(|kind| kind != "message") => {
            return read_part(message, unnamed, pieces);
        }
        None => unnamed,
    };
    if let Value::String(thought) = take_any(&mut message, &["reasoning_content", "reasoning"]) {
        pieces.push(Piece::Reasoning(thought));
    }
    for part in items(take_any(&mut message, &["content", "parts", "refusal"])) {
        read_part(part, source, pieces);
    }
    let calls = items(take_any(&mut message, &["tool_calls", "function_call"]));
    pieces.extend(calls.into_iter().filter(Value::is_object).map(call));
}

fn read_part(mut part: Value, source: Source, pieces: &mut Vec<Piece>) {
    if let Value::String(text) = part {
        return add_text(source, text, pieces);
    }
    let kind = part["type"].as_str().unwrap_or("text").to_owned();
    if kind == "thinking" || kind == "reasoning" {
        let thoughts = ["thinking", "summary", "content", "text"].map(|key| words(take(&mut part, key)));
        pieces.extend(thoughts.into_iter().filter(|thought| !thought.is_empty()).map(Piece::Reasoning));
    } else if kind.ends_with("tool_use") || kind.ends_with("_call") {
        pieces.push(call(part));
    } else if ["tool_result", "_call_output", "_call_response"].iter().any(|end| kind.ends_with(end)) {
        let id = take_any(&mut part, &["tool_use_id", "call_id", "id"]);
        let content = take_any(&mut part, &["content", "output", "response", "result"]);
        pieces.push(result(id, content, part["is_error"] == true));
    } else if !["redacted_thinking", "compaction", "item_reference", "ghost_snapshot"]
        .contains(&kind.as_str())
    {
        add_text(source, part_words(part), pieces);
    }
}

fn add_text(source: Source, text: String, pieces: &mut Vec<Piece>) {
    match source {
        Source::User => {
            pieces.extend(injected::split(&text).into_iter().map(|(by, text)| Piece::Text(by, text)))
        }
        _ if text.trim().is_empty() => {}
        _ => pieces.push(Piece::Text(source, text)),
    }
}

fn call(mut given: Value) -> Piece {
    let id = words(take_any(&mut given, &["call_id", "id"]));
    // Chat Completions has the name and the arguments one level down.
    if let inner @ Value::Object(_) = take_any(&mut given, &["function", "custom"]) {
        given = inner;
    }
    let kind = given["type"].as_str().unwrap_or_default().trim_end_matches("_call").to_owned();
    let function_name = given["name"].as_str().map_or(kind, str::to_owned);
    let key = if given["input"].is_null() { "invalid_json" } else { "input" };
    let arguments = match unwrapped(take_any(&mut given, &["arguments", "input", "action"])) {
        Value::Object(arguments) => arguments,
        Value::Null => Map::new(),
        other => Map::from_iter([(key.to_owned(), other)]),
    };
    let tool_call_id = if id.is_empty() { function_name.clone() } else { id };
    Piece::Call(Call { tool_call_id, function_name, arguments })
}

fn result(id: Value, content: Value, is_error: bool) -> Piece {
    let content = words(content);
    Piece::Result { id: words(id), failed: is_error || reports_failure(&content), content }
}

/// OpenAI's formats have no field for a failure, so Codex says it at the head of the output, or in its JSON.
fn reports_failure(content: &str) -> bool {
    if content.starts_with("{\"output\":") {
        let output: Value = serde_json::from_str(content).unwrap_or_default();
        return output["metadata"]["exit_code"].as_i64().is_some_and(|status| status != 0);
    }
    let has_head = ["Chunk ID: ", "Exit code: ", "Wall time"].iter().any(|start| content.starts_with(start));
    let mut head = content.lines().take_while(|line| has_head && *line != "Output:");
    let status =
        head.find_map(|it| it.strip_prefix("Exit code: ").or(it.strip_prefix("Process exited with code ")));
    let openings =
        ["Script failed\n", "apply_patch verification failed", "exec_command failed", "unsupported call:"];
    status.is_some_and(|status| status != "0") || openings.iter().any(|start| content.starts_with(start))
}

/// A reply's `usage`, in any of the APIs' forms or in Codex's.
pub(crate) fn usage(usage: &Value) -> Option<Usage> {
    let count = |places: &[&str]| places.iter().find_map(|place| usage.pointer(place)?.as_u64());
    let (read, written) = (count(&["/cache_read_input_tokens"]), count(&["/cache_creation_input_tokens"]));
    // Anthropic alone leaves cached tokens out of its input.
    let input = count(&["/input_tokens"]).map(|it| it.saturating_add(read.unwrap_or(0)));
    let input = input.map(|it| it.saturating_add(written.unwrap_or(0)));
    let cached = [
        "/cached_input_tokens",
        "/prompt_tokens_details/cached_tokens",
        "/input_tokens_details/cached_tokens",
    ];
    let cache_writes = [
        "/cache_write_input_tokens",
        "/prompt_tokens_details/cache_write_tokens",
        "/input_tokens_details/cache_write_tokens",
    ];
    Some(Usage {
        input_tokens: count(&["/prompt_tokens"]).or(input)?,
        cached_tokens: read.or(count(&cached)).unwrap_or(0),
        cache_write_tokens: written.or(count(&cache_writes)).unwrap_or(0),
        output_tokens: count(&["/completion_tokens", "/output_tokens"]).unwrap_or(0),
    })
}
