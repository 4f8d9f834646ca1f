//! OpenTelemetry's GenAI spans in OTLP's JSON, as a collector's file exporter writes them.
//!
//! A span of a model's call is a request like any other. Its messages are in `gen_ai.input.messages` and
//! `gen_ai.output.messages`, or in the numbered attributes that older instrumentation writes.

use std::collections::HashSet;
use std::path::PathBuf;

use lorimer_core::InputError;
use lorimer_core::atif::Source;
use lorimer_core::chat::Usage;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::conversations::{Conversations, Request};
use crate::input::Out;
use crate::messages::{self, Piece, items, take, take_any, unwrapped, words};
use crate::transcript::time;

/// Their spans repeat what those of the calls inside them hold, or hold no conversation.
const OTHER_OPERATIONS: [&str; 6] =
    ["invoke_agent", "invoke_workflow", "create_agent", "execute_tool", "embeddings", "retrieval"];
/// The highest number that an attribute's name may hold.
const MAX_INDEX: usize = 10_000;

#[derive(Deserialize)]
struct Batch<'a> {
    #[serde(rename = "resourceSpans", alias = "resource_spans", borrow, default)]
    resources: Vec<Resource<'a>>,
}

#[derive(Deserialize)]
struct Resource<'a> {
    #[serde(default)]
    resource: Value,
    #[serde(rename = "scopeSpans", alias = "scope_spans", borrow, default)]
    scopes: Vec<Scope<'a>>,
}

#[derive(Deserialize)]
struct Scope<'a> {
    #[serde(borrow, default)]
    spans: Vec<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Start {
    #[serde(rename = "startTimeUnixNano", alias = "start_time_unix_nano")]
    nanos: Value,
}

pub(crate) fn read(files: &[(PathBuf, String)], out: &mut Out) {
    let (mut conversations, mut failed_calls) = (Conversations::default(), HashSet::new());
    for (path, source) in files {
        let mut has_messages = false;
        out.each_record(path, |record, out| {
            let mut spans = Vec::new();
            for mut resource in record.parse::<Batch>("OTLP JSON")?.resources {
                let service = attributes(take(&mut resource.resource, "attributes"))["service.name"].clone();
                for span in resource.scopes.into_iter().flat_map(|scope| scope.spans) {
                    let start: Start = serde_json::from_str(span.get()).unwrap_or_default();
                    spans.push((number(&start.nanos), service.clone(), span));
                }
            }
            spans.sort_by_key(|(start, ..)| *start);
            for (start, service, span) in spans {
                let span = serde_json::from_str(span.get());
                let span = span.map_err(|_| record.error("it nests more than the limit of 127 deep"))?;
                let Some(mut request) = request(span, &mut failed_calls) else { continue };
                request.agent = request.agent.or(service.as_str().map(str::to_owned));
                (request.started, request.source) =
                    (time(&start.into()), format!("{source}:{}", record.line));
                has_messages = true;
                conversations.add(request, out);
            }
            Ok(())
        });
        if !has_messages {
            let remedy = "Record them on spans, with OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental and \
                          OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY.";
            out.note(InputError::new("none of its spans holds a model's messages", remedy).in_file(path));
        }
    }
    conversations.finish(out);
}

/// The request that a span records, if any. A span of a tool that failed adds to `failed_calls`.
fn request(mut span: Value, failed_calls: &mut HashSet<String>) -> Option<Request> {
    let events =
        items(take(&mut span, "events")).into_iter().flat_map(|mut it| items(take(&mut it, "attributes")));
    let mut known = attributes(events.chain(items(take(&mut span, "attributes"))).collect());
    let status = &span["status"]["code"];
    if *status == 2 || *status == "STATUS_CODE_ERROR" || !known["error.type"].is_null() {
        failed_calls.extend(known["gen_ai.tool.call.id"].as_str().map(str::to_owned));
    }
    if OTHER_OPERATIONS.iter().any(|name| known["gen_ai.operation.name"] == *name) {
        return None;
    }
    let text = |keys: &[&str]| keys.iter().find_map(|key| known[key].as_str()).map(str::to_owned);
    let count = |names: &[&str]| names.iter().find_map(|name| number(&known[format!("gen_ai.usage.{name}")]));
    let mut request = Request {
        model: text(&["gen_ai.response.model", "gen_ai.request.model"]),
        agent: text(&["gen_ai.agent.name"]),
        usage: count(&["input_tokens", "prompt_tokens"]).map(|input_tokens| Usage {
            input_tokens,
            cached_tokens: count(&["cache_read.input_tokens", "cache_read_input_tokens"]).unwrap_or(0),
            cache_write_tokens: count(&["cache_write.input_tokens", "cache_creation.input_tokens"])
                .unwrap_or(0),
            output_tokens: count(&["output_tokens", "completion_tokens"]).unwrap_or(0),
        }),
        place: [["traceId", "trace_id"], ["spanId", "span_id"]]
            .map(|it| words(take_any(&mut span, &it)))
            .join("-"),
        ..Request::default()
    };
    let system = unwrapped(take(&mut known, "gen_ai.system_instructions"));
    messages::read(json!({"role": "system", "parts": system}), Source::System, &mut request.sent);
    for message in turns(&mut known, "gen_ai.input.messages", "gen_ai.prompt") {
        messages::read(message, Source::User, &mut request.sent);
    }
    // The others are further choices.
    if let Some(reply) = turns(&mut known, "gen_ai.output.messages", "gen_ai.completion").into_iter().next() {
        messages::read(reply, Source::Agent, &mut request.reply);
    }
    for piece in &mut request.sent {
        if let Piece::Result { id, failed, .. } = piece {
            *failed |= failed_calls.contains(id);
        }
    }
    (!request.sent.is_empty()).then_some(request)
}

/// The messages in the attribute `name`, or in `old`, or in attributes such as `old.0.tool_calls.1.name`.
fn turns(known: &mut Value, name: &str, old: &str) -> Vec<Value> {
    let mut turns = unwrapped(take_any(known, &[name, old]));
    if turns.is_null() {
        for (key, value) in known.as_object_mut().into_iter().flatten() {
            if let Some(path) = key.strip_prefix(old).and_then(|rest| rest.strip_prefix('.')) {
                put(&mut turns, &path.splitn(6, '.').collect::<Vec<_>>(), value.take());
            }
        }
    }
    // Such as `gen_ai.prompt.name`, which names a template.
    if turns.is_object() && turns["role"].is_null() {
        turns = take(&mut turns, "messages");
    }
    items(turns).into_iter().filter(|turn| !turn.is_null()).collect()
}

fn put(place: &mut Value, path: &[&str], value: Value) {
    let [first, rest @ ..] = path else { return *place = value };
    let index = first.parse::<usize>().ok();
    if place.is_null() {
        *place = if index.is_some() { json!([]) } else { json!({}) };
    }
    match (place, index) {
        (Value::Array(items), Some(index)) if index <= MAX_INDEX => {
            items.resize(items.len().max(index + 1), Value::Null);
            put(&mut items[index], rest, value);
        }
        (Value::Object(fields), None) => put(fields.entry(*first).or_insert(Value::Null), rest, value),
        _ => {}
    }
}

/// A list of OTLP's keys and values as an object.
fn attributes(list: Value) -> Value {
    let field = |mut pair: Value| (words(take(&mut pair, "key")), plain(take(&mut pair, "value")));
    items(list).into_iter().map(field).collect::<Map<_, _>>().into()
}

/// OTLP wraps each value in an object that names its type.
fn plain(value: Value) -> Value {
    let Value::Object(fields) = value else { return value };
    let Some((kind, mut inner)) = fields.into_iter().next() else { return Value::Null };
    match kind.as_str() {
        "arrayValue" | "array_value" => items(take(&mut inner, "values")).into_iter().map(plain).collect(),
        "kvlistValue" | "kvlist_value" => attributes(take(&mut inner, "values")),
        _ => inner,
    }
}

/// OTLP writes 64-bit numbers as text.
fn number(value: &Value) -> Option<u64> {
    value.as_u64().or_else(|| value.as_str()?.parse().ok())
}
