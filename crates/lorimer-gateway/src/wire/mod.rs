//! The providers' wire formats, one file a protocol.
//!
//! These are written on plain JSON and not on a client library such as genai. The proxy must read and write
//! each format in both directions, and pass bodies through with fields that no library knows yet; a client
//! library covers one direction, and only the fields that it has types for.

mod attachment;
pub(crate) mod caching;
mod chat;
mod chat_stream;
pub(crate) mod crossing;
pub(crate) mod dialect;
mod embeddings;
mod gemini;
mod gemini_schema;
pub(crate) mod history;
mod inbound;
mod messages;
mod responses;
mod responses_tools;
pub(crate) mod sse;
mod tool_schema;

use lorimer_core::Digest;
use lorimer_core::chat::{Ending, Message, Reply, Request, Speaker, ToolCall, Usage, without_thinking};
use lorimer_core::config::Effort;
use lorimer_core::text::one_line;
use serde_json::{Value, json};

use self::caching::Caching;
pub(crate) use self::gemini::ACCOUNT_DISABLED;
use self::tool_schema::schema;
use crate::profile::Profile;
use crate::wire::dialect::{Dialect, Feature};

pub(crate) use self::chat::Chat;
pub(crate) use self::embeddings::Embedding;
pub(crate) use self::inbound::{Extras, Format, Front, Inbound};
pub(crate) use self::messages::Messages;
pub(crate) use self::responses::Responses;

/// Begins the ids that we give to tool calls that came without one.
const OWN_ID: &str = "call_lorimer_";
const DETAIL_CHARS: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    Chat,
    Responses,
    Messages,
    Gemini,
}

/// A protocol, as spoken to a provider.
pub(crate) trait Wire: Sync {
    /// The error names what the protocol cannot express.
    fn write(&self, request: &Request, target: &Target) -> Result<Value, &'static str>;
    /// Joins a stream's events into the body that a plain request would have got. `None` if it was cut short.
    fn fold(&self, events: Vec<Value>) -> Option<Value>;
    /// `None` if the body is not a reply. Its ending is the one that the provider names, and its message's `opaque` is
    /// the whole turn, if that holds more than text and calls.
    fn read(&self, body: &Value) -> Option<Reply>;
}

impl Protocol {
    pub fn wire(self) -> &'static dyn Wire {
        match self {
            Self::Chat => &Chat,
            Self::Responses => &Responses,
            Self::Messages => &Messages,
            Self::Gemini => &gemini::Gemini,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Chat => "chat",
            Self::Responses => "responses",
            Self::Messages => "messages",
            Self::Gemini => "gemini",
        }
    }

    /// As its vendor names it.
    pub fn title(self) -> &'static str {
        match self {
            Self::Chat => "Chat Completions",
            Self::Responses => "Responses",
            Self::Messages => "Messages",
            Self::Gemini => "generateContent",
        }
    }

    /// A stream shows that a long reply is still coming. Gemini is asked for one by its address.
    pub fn ask_for_stream(self, body: &mut Value, dialect: &Dialect) {
        remove(body, "stream");
        remove(body, "stream_options");
        if self != Self::Gemini && dialect.takes(Feature::Streaming) {
            body["stream"] = true.into();
            set(body, "stream_options", (self == Self::Chat).then(|| json!({"include_usage": true})));
        }
    }

    /// Reads the reply to the call with this `key`.
    pub fn read(self, body: &Value, key: Digest, keeps_inline_thinking: bool) -> Result<Reply, String> {
        let mut reply = (self.wire().read(body))
            .ok_or_else(|| format!("the reply is not in the {} protocol: {body}", self.name()))?;
        let message = &mut reply.message;
        for (place, call) in message.tool_calls.iter_mut().enumerate().filter(|(_, call)| call.id.is_empty())
        {
            call.id = own_id(key, place);
        }
        if !keeps_inline_thinking {
            message.content = without_thinking(&message.content).to_owned();
        }
        // Providers ask that nothing of such a reply is used.
        if matches!(reply.ending, Ending::Refused | Ending::Filtered | Ending::Malformed) {
            *message = Message::assistant("");
        }
        let is_empty = message.content.trim().is_empty() && message.tool_calls.is_empty();
        if is_empty {
            // Reasoning that led to nothing is refused if it is sent back.
            message.opaque = None;
        }
        let has_broken_call = message.tool_calls.iter().any(|call| !call.arguments.is_object());
        reply.ending = match reply.ending {
            Ending::Complete if is_empty => Ending::Empty,
            Ending::Complete if has_broken_call => Ending::Malformed,
            named => named,
        };
        reply.detail =
            reply.detail.filter(|detail| !detail.is_empty()).map(|detail| one_line(&detail, DETAIL_CHARS));
        // Some servers write zeros where they have no counts.
        reply.usage = reply.usage.filter(|usage| *usage != Usage::default());
        Ok(reply)
    }
}

/// The model that a request is written for, and the settings that it is sent with.
pub(crate) struct Target<'a> {
    pub name: &'a str,
    pub profile: &'a Profile,
    pub dialect: &'a Dialect,
    pub limit: u64,
    /// A level that the model takes.
    pub effort: Option<Effort>,
    /// The effort is from the model's table, and not from the client.
    pub effort_is_users: bool,
    /// The model takes `temperature` and `top_p`.
    pub samples: bool,
    pub temperature: Option<f64>,
    /// The model takes a forced tool choice.
    pub forces_tools: bool,
    pub extras: Option<&'a Extras>,
    pub caching: Caching,
}

impl Target<'_> {
    fn format(&self) -> Option<&Format> {
        self.extras?.format.as_ref()
    }

    fn top_p(&self) -> Option<f64> {
        self.extras?.top_p.filter(|_| self.samples)
    }

    fn one_tool_at_a_time(&self) -> bool {
        self.extras.is_some_and(|extras| extras.one_tool_at_a_time)
    }
}

/// Adds the fields of `extra` to `body`, table by table. Where both have a value, that of `extra` stands.
pub(crate) fn merge_into(body: &mut Value, extra: &Value) {
    for (field, value) in extra.as_object().into_iter().flatten() {
        match body.get_mut(field) {
            Some(inner) if inner.is_object() && value.is_object() => merge_into(inner, value),
            _ => set(body, field, Some(value.clone())),
        }
    }
}

/// A client's word for an effort.
fn read_effort(level: &Value) -> Option<Effort> {
    serde_json::from_value(level.clone()).ok()
}

fn own_id(key: Digest, place: usize) -> String {
    format!("{OWN_ID}{}_{place}", key.short())
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A count of tokens, bounded so that no sum of them overflows.
fn count(value: &Value) -> Option<u64> {
    value.as_f64().filter(|count| (0.0..1e12).contains(count)).map(|count| count as u64)
}

/// Sets a field of `object` when there is a value for it.
fn set(object: &mut Value, field: &str, value: Option<impl Into<Value>>) {
    if let (Some(object), Some(value)) = (object.as_object_mut(), value) {
        object.insert(field.to_owned(), value.into());
    }
}

fn remove(object: &mut Value, field: &str) -> Option<Value> {
    object.as_object_mut()?.shift_remove(field)
}

/// Adds a streamed piece of text to a field of `object`.
fn append(object: &mut Value, field: &str, piece: &str) {
    match object.get_mut(field) {
        Some(Value::String(text)) => text.push_str(piece),
        _ => set(object, field, Some(piece)),
    }
}

fn some<T>(items: Vec<T>) -> Option<Vec<T>> {
    Some(items).filter(|items| !items.is_empty())
}

/// A tool call whose arguments may be an object, JSON text, nothing, or text that was cut short.
fn tool_call(id: &Value, name: &Value, arguments: &Value) -> ToolCall {
    let arguments = match arguments {
        Value::Object(_) => arguments.clone(),
        Value::Null => json!({}),
        Value::String(text) if text.trim().is_empty() => json!({}),
        Value::String(text) => {
            serde_json::from_str(text).ok().filter(Value::is_object).unwrap_or_else(|| arguments.clone())
        }
        other => other.to_string().into(),
    };
    ToolCall { id: text(id).to_owned(), name: text(name).to_owned(), arguments }
}

/// Arguments for a field that must hold an object. Servers refuse a history with broken JSON in it.
fn arguments_object(call: &ToolCall) -> Value {
    match &call.arguments {
        Value::Object(_) => call.arguments.clone(),
        broken => json!({"invalid_json": broken}),
    }
}

/// Arguments as the model wrote them, for a client that parses them itself.
fn arguments_text(call: &ToolCall) -> String {
    call.arguments.as_str().map_or_else(|| call.arguments.to_string(), str::to_owned)
}

/// Splits off the system messages that open a conversation, as one text. The others come with their places.
fn opening(messages: &[Message]) -> (Option<String>, Vec<(usize, &Message)>) {
    let length = messages.iter().take_while(|message| message.role == Speaker::System).count();
    // These protocols need at least one turn, so a lone system prompt becomes it.
    let (system, rest) = messages.split_at(length.min(messages.len().saturating_sub(1)));
    let texts = system.iter().map(|message| message.content.as_str()).filter(|text| !text.trim().is_empty());
    (some(texts.collect()).map(|texts| texts.join("\n\n")), (system.len()..).zip(rest).collect())
}

/// A message's content: plain text, unless there are `more` parts. `kind` is the type of a part that holds text.
fn with_parts(text: &str, kind: &str, more: Vec<Value>) -> Value {
    if more.is_empty() {
        return text.into();
    }
    (!text.is_empty()).then(|| json!({"type": kind, "text": text})).into_iter().chain(more).collect()
}

/// Adds `parts` to the last turn if it is `role`'s, for protocols whose speakers must alternate.
fn extend_turns(turns: &mut Vec<(&'static str, Vec<Value>)>, role: &'static str, parts: Vec<Value>) {
    match turns.last_mut() {
        Some((last, earlier)) if *last == role => earlier.extend(parts),
        _ => turns.push((role, parts)),
    }
}

/// The usage of OpenAI's two protocols, which differ only in their names for `input` and `output`.
fn openai_usage(usage: &Value, input: &str, output: &str, details: &str) -> Option<Usage> {
    let (input_tokens, output_tokens) = (count(&usage[input])?, count(&usage[output])?);
    // Some compatible servers count reasoning in the total alone.
    let rest = count(&usage["total_tokens"]).unwrap_or(0).saturating_sub(input_tokens);
    Some(Usage {
        input_tokens,
        cached_tokens: count(&usage[details]["cached_tokens"]).unwrap_or(0),
        // The second is LiteLLM's name for it.
        cache_write_tokens: count(&usage[details]["cache_write_tokens"])
            .or(count(&usage["cache_creation_input_tokens"]))
            .unwrap_or(0),
        output_tokens: output_tokens.max(rest),
    })
}

fn now() -> u64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs())
}
