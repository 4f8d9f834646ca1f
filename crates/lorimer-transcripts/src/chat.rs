//! Logs of requests to OpenAI's Chat Completions or Responses, or to Anthropic's Messages.
//!
//! A record is a request's body, or holds it under one of a few usual names, perhaps with the response beside it. A
//! log with a line for each turn is read too.

use std::path::PathBuf;

use lorimer_core::atif::Source;
use serde_json::Value;

use crate::conversations::{Conversations, Request};
use crate::input::Out;
use crate::messages::{self, items, take, take_any, unwrapped, words};
use crate::records::Record;
use crate::transcript::time;

pub(crate) const REQUEST_KEYS: [&str; 6] =
    ["request", "request_body", "requestBody", "req", "body", "kwargs"];
const RESPONSE_KEYS: [&str; 6] = ["response", "response_body", "responseBody", "res", "completion", "result"];
const TIME_KEYS: [&str; 7] = ["timestamp", "time", "ts", "startTime", "start_time", "created_at", "created"];
const CONVERSATION_KEYS: [&str; 6] =
    ["conversation_id", "conversationId", "session_id", "thread_id", "chat_id", "conversation"];

pub(crate) fn read(files: &[(PathBuf, String)], out: &mut Out) {
    let mut conversations = Conversations::default();
    for (path, source) in files {
        out.each_record(path, |record, out| {
            let request = request(record, record.parse("a chat request")?, source);
            conversations.add(request.ok_or_else(|| record.error("it is not a chat request"))?, out);
            Ok(())
        });
    }
    conversations.finish(out);
}

/// Whether a record could as well be a row of examples. `None` if it is no request.
pub(crate) fn may_be_example(mut record: Value) -> Option<bool> {
    let is_bare = is_body(&record);
    let mut body = if is_bare { record.clone() } else { body(&mut record)? };
    let has_response = is_response(&response(&mut record));
    let turns = items(take_any(&mut body, &["messages", "input"]));
    let has_answer = turns.last().is_some_and(|turn| turn["role"] == "assistant");
    let has_results =
        turns.iter().any(|turn| turn["role"] == "tool" || turn["content"][0]["type"] == "tool_result");
    Some(is_bare && !has_response && !has_results && (has_answer || !body["model"].is_string()))
}

fn is_body(value: &Value) -> bool {
    let is_turn = |turn: &Value| turn["role"].is_string() || turn["type"].is_string();
    // Any table may have the columns `input` and `model`.
    let is_of_responses = ["instructions", "previous_response_id"].iter().any(|key| value[key].is_string())
        || is_turn(&value["input"][0])
        || is_response(&value["response"]);
    value["messages"][0]["role"].is_string()
        || (value["model"].is_string() && !value["input"].is_null() && is_of_responses)
}

fn is_response(value: &Value) -> bool {
    value["choices"].is_array()
        || value["output"].is_array()
        || (value["content"].is_array() && value["role"].is_string())
}

/// Takes the request's body out of a record that holds it.
fn body(record: &mut Value) -> Option<Value> {
    let mut body = unwrapped(take_any(record, &REQUEST_KEYS));
    let is_one = |body: &Value| is_body(body) || (body["model"].is_string() && body["input"].is_string());
    if !is_one(&body) {
        body = unwrapped(take_any(&mut body, &["body", "json"]));
    }
    is_one(&body).then_some(body)
}

fn response(record: &mut Value) -> Value {
    let mut response = unwrapped(take_any(record, &RESPONSE_KEYS));
    match unwrapped(take_any(&mut response, &["body", "json"])) {
        Value::Null => response,
        body => body,
    }
}

fn request(record: &Record, mut value: Value, source: &str) -> Option<Request> {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let is_bare = is_body(&value);
    let mut response = response(&mut value);
    let moments = TIME_KEYS.iter().flat_map(|key| [&value[key], &response[key]]);
    let moment = moments.into_iter().find(|it| !it.is_null()).cloned().unwrap_or_default();
    let name = record.path.file_name().unwrap_or_default().to_string_lossy();
    let mut request = Request {
        usage: messages::usage(&response["usage"]).or(messages::usage(&value["usage"])),
        usd: ["response_cost", "cost_usd", "cost"].iter().find_map(|key| value[key].as_f64()),
        started: time(&moment),
        reply_id: text(&response["id"]),
        source: format!("{source}:{}", record.line),
        place: match response["id"].as_str().filter(|_| !moment.is_null()) {
            Some(id) => format!("{id} {moment}"),
            None => format!("{name}:{}", record.line),
        },
        ..Request::default()
    };
    if value["role"].is_string() && !is_bare {
        let id = format!("conversation {}", take_any(&mut value, &CONVERSATION_KEYS));
        (request.follows, request.reply_id) = (Some(id.clone()), Some(id));
        let pieces = if value["role"] == "assistant" { &mut request.reply } else { &mut request.sent };
        messages::read(value, Source::User, pieces);
        return Some(request);
    }
    let mut body = if is_bare { value } else { body(&mut value)? };
    request.model = text(&response["model"]).or(text(&body["model"]));
    request.follows = text(&body["previous_response_id"]);
    let system = words(take_any(&mut body, &["system", "instructions"]));
    if request.follows.is_none() {
        messages::read(system.into(), Source::System, &mut request.sent);
    }
    for message in items(take_any(&mut body, &["messages", "input"])) {
        messages::read(message, Source::User, &mut request.sent);
    }
    let reply = match take(&mut response, "choices") {
        Value::Array(choices) => choices.into_iter().take(1).map(|mut it| take(&mut it, "message")).collect(),
        _ if response["output"].is_array() => items(take(&mut response, "output")),
        _ if response["role"].is_string() => vec![response],
        // A stream of events is not read: the next request repeats its reply.
        _ if response.as_str().is_some_and(|it| !it.starts_with("data:") && !it.starts_with("event:")) => {
            vec![response]
        }
        _ => Vec::new(),
    };
    reply.into_iter().for_each(|message| messages::read(message, Source::Agent, &mut request.reply));
    Some(request)
}
