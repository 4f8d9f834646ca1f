//! A conversation with a model, in a form that belongs to no provider.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::attachment::Attachment;

/// Whose turn a message is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Speaker {
    System,
    #[default]
    User,
    Assistant,
    Tool,
}

impl Speaker {
    pub fn name(self) -> &'static str {
        match self {
            Self::System => "system",
            Self::User => "user",
            Self::Assistant => "assistant",
            Self::Tool => "tool",
        }
    }
}

/// One turn of a conversation.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub role: Speaker,
    pub content: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attachments: Vec<Attachment>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<ToolCall>,
    /// For a tool's result: the call that it answers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_call_id: Option<String>,
    /// The turn as its provider wrote it, where that holds more than the fields above, such as signed thinking.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opaque: Option<Value>,
}

impl Message {
    pub fn new(role: Speaker, content: impl Into<String>) -> Self {
        Self { role, content: content.into(), ..Self::default() }
    }

    pub fn system(content: impl Into<String>) -> Self {
        Self::new(Speaker::System, content)
    }

    pub fn user(content: impl Into<String>) -> Self {
        Self::new(Speaker::User, content)
    }

    pub fn assistant(content: impl Into<String>) -> Self {
        Self::new(Speaker::Assistant, content)
    }

    pub fn tool(call_id: impl Into<String>, content: impl Into<String>) -> Self {
        Self { tool_call_id: Some(call_id.into()), ..Self::new(Speaker::Tool, content) }
    }
}

/// A conversation as one text. `name` says what to call each attachment. A lone turn gets no heading.
pub fn conversation_text(turns: &[Message], name: impl Fn(&Attachment) -> String) -> String {
    let text_of = |turn: &Message| {
        let heading = (turns.len() > 1).then(|| format!("[{}]", turn.role.name()));
        let content = Some(turn.content.clone()).filter(|content| !content.is_empty());
        let placeholders = turn.attachments.iter().map(|it| it.placeholder(&name(it)));
        heading.into_iter().chain(content).chain(placeholders).collect::<Vec<_>>().join("\n")
    };
    turns.iter().map(text_of).collect::<Vec<_>>().join("\n\n")
}

/// A model's request to run a tool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    /// An object. Arguments that were not valid JSON are kept as a string, so the model can be told.
    pub arguments: Value,
}

/// A tool as it is described to a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema for the arguments.
    pub parameters: Value,
}

/// All that one call sends to a model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub messages: Vec<Message>,
    pub tools: Vec<ToolSpec>,
    /// The model must call one of the tools.
    pub require_tool: bool,
    pub max_tokens: Option<u64>,
    pub temperature: Option<f64>,
    pub stop: Vec<String>,
}

impl Request {
    pub fn new(messages: Vec<Message>) -> Self {
        Self { messages, ..Self::default() }
    }

    pub fn attachments(&self) -> impl Iterator<Item = &Attachment> {
        self.messages.iter().flat_map(|message| &message.attachments)
    }

    /// The characters that the model reads, tool definitions included.
    pub fn chars(&self) -> u64 {
        let count = |text: &str| text.chars().count() as u64;
        let calls = self.messages.iter().flat_map(|message| &message.tool_calls);
        self.messages.iter().map(|message| count(&message.content)).sum::<u64>()
            + calls.map(|call| count(&call.name) + count(&call.arguments.to_string())).sum::<u64>()
            + (self.tools.iter())
                .map(|tool| {
                    count(&tool.name) + count(&tool.description) + count(&tool.parameters.to_string())
                })
                .sum::<u64>()
    }
}

/// A model's answer to one call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub message: Message,
    #[serde(default, alias = "truncated", deserialize_with = "read_ending")]
    #[serde(skip_serializing_if = "Ending::is_complete")]
    pub ending: Ending,
    /// What the provider said of an ending that is not complete.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// `None` when the provider did not say, which is not the same as zero.
    pub usage: Option<Usage>,
}

impl Reply {
    /// The `detail` of a reply that was cut off because the conversation filled the model's context.
    pub const CONTEXT_FULL: &str = "model_context_window_exceeded";

    pub fn is_cut_off(&self) -> bool {
        self.ending == Ending::CutOff
    }

    /// What the user can do about its ending.
    pub fn remedy(&self) -> &'static str {
        match self.detail.as_deref() {
            Some(Self::CONTEXT_FULL) => "Send less, or add the `compaction` processor.",
            _ => self.ending.remedy(),
        }
    }

    /// How it fell short, to follow "the reply", as in "was refused (cyber)". `None` if it is complete.
    pub fn shortfall(&self) -> Option<String> {
        let detail = match &self.detail {
            Some(detail) => format!(" ({detail})"),
            None if self.is_cut_off() => " at its length limit".to_owned(),
            None => String::new(),
        };
        (!self.ending.is_complete()).then(|| format!("was {}{detail}", self.ending.name()))
    }
}

/// How a reply ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    #[default]
    Complete,
    /// It reached its length limit, perhaps while the model was still thinking.
    CutOff,
    /// The model declined to answer.
    Refused,
    /// The provider's filter blocked the request or the reply.
    Filtered,
    /// The model stopped with no text and no tool call.
    Empty,
    /// A tool call or a structured output could not be parsed.
    Malformed,
}

impl Ending {
    pub fn is_complete(&self) -> bool {
        *self == Self::Complete
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Complete => "complete",
            Self::CutOff => "cut off",
            Self::Refused => "refused",
            Self::Filtered => "filtered",
            Self::Empty => "empty",
            Self::Malformed => "malformed",
        }
    }

    /// What the user can do about it.
    pub fn remedy(self) -> &'static str {
        match self {
            Self::Complete => "",
            Self::CutOff => "Raise `max_tokens`, in the model's table or the harness, or lower `effort`.",
            Self::Refused => {
                "Reword the prompt, or use another model. Some refuse a prompt that asks to see their reasoning."
            }
            Self::Filtered => "Reword the prompt or the task, or have the provider relax its content filter.",
            Self::Empty => "Have the prompt ask for a final answer in words.",
            Self::Malformed => "Simplify the tools' schemas or the output format, or use a stronger model.",
        }
    }
}

/// Traces in archives of format 3 have `"truncated": true` in its place.
fn read_ending<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Ending, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Bool(true) => Ok(Ending::CutOff),
        name => Ending::deserialize(name).map_err(serde::de::Error::custom),
    }
}

/// `text` without the `<think>` block in which some models reason before they answer.
pub fn without_thinking(text: &str) -> &str {
    const OPEN: &str = "<think>";
    const CLOSE: &str = "</think>";
    let mut answer = match text.split_once(CLOSE) {
        // Some chat templates write the opening tag themselves. An answer that speaks of the tag quotes it.
        Some((thought, rest)) if !thought.contains(OPEN) && !thought.ends_with([' ', '`', '"', '\'']) => {
            rest.trim_start()
        }
        _ => text,
    };
    while answer.trim_start().starts_with(OPEN) {
        answer = answer.split_once(CLOSE).map_or("", |(_, rest)| rest.trim_start());
    }
    answer
}

/// The tokens that one call used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// Every input token, those read from or written to a cache included.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    pub cache_write_tokens: u64,
    /// Reasoning included.
    pub output_tokens: u64,
}
