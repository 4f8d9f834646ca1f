//! A request as the row of blocks that a model reads, on which signatures and the cache depend.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};

use crate::seen::{items, words};
use crate::{Protocol, Seen};

/// Claude Code opens its system prompt with this, and Anthropic takes it out.
const BILLING_LINE: &str = "x-anthropic-billing-header:";

pub(crate) struct Block {
    /// A hash of the model's name and of the prompt before this block.
    pub before: u64,
    /// The same, with this block.
    pub through: u64,
    /// The size of the prompt up to its end.
    pub bytes: usize,
    /// The request asks for the prompt to be cached up to here.
    pub is_marked: bool,
    pub value: Value,
}

pub(crate) struct Prompt(pub Vec<Block>, u64);

pub(crate) fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Prompt {
    pub fn of(seen: &Seen) -> Self {
        let (mut prompt, body) = (Self(Vec::new(), hash(&seen.model)), &seen.body);
        items(&body["tools"]).for_each(|tool| prompt.push("tool", tool));
        for opening in [&body["system"], &body["instructions"], &body["systemInstruction"]["parts"]] {
            prompt.push_content("system", opening);
        }
        let (turns, content) = match seen.protocol {
            Protocol::Chat | Protocol::Messages => (&body["messages"], "content"),
            Protocol::Responses => (&body["input"], "content"),
            Protocol::Gemini => (&body["contents"], "parts"),
        };
        if turns.is_string() {
            prompt.push_content("user", turns);
        }
        for turn in items(turns) {
            match turn["role"].as_str() {
                Some(role) => prompt.push_content(role, &turn[content]),
                None => prompt.push("item", turn),
            }
            items(&turn["tool_calls"]).for_each(|call| prompt.push("assistant", call));
        }
        prompt
    }

    fn push_content(&mut self, role: &str, content: &Value) {
        match content.as_str() {
            Some(text) => self.push(role, &json!({"text": text})),
            None => items(content).for_each(|block| self.push(role, block)),
        }
    }

    pub fn push(&mut self, role: &str, value: &Value) {
        let (kind, text) = match (value["type"].as_str(), value["text"].as_str()) {
            (_, Some(text)) if text.starts_with(BILLING_LINE) => return,
            (_, Some(text)) => ("text", text.to_owned()),
            (Some("tool_result"), _) => ("result", words(&value["content"])),
            (Some("tool_use"), _) => ("call", sorted(&json!([value["name"], value["input"]]))),
            (Some("thinking"), _) => ("thinking", words(&value["thinking"])),
            _ => ("other", sorted(value)),
        };
        let has_mark =
            |block: &Value| !block["cache_control"].is_null() || !block["prompt_cache_breakpoint"].is_null();
        let (before, through) = (self.end(), hash((self.end(), role, kind, &text)));
        self.0.push(Block {
            before,
            through,
            bytes: self.bytes() + text.len(),
            is_marked: has_mark(value) || items(&value["content"]).any(has_mark),
            value: if kind == "thinking" { value.clone() } else { Value::Null },
        });
    }

    /// A hash of the whole.
    pub fn end(&self) -> u64 {
        self.0.last().map_or(self.1, |block| block.through)
    }

    pub fn bytes(&self) -> usize {
        self.0.last().map_or(0, |block| block.bytes)
    }
}

/// JSON in which neither the order of keys nor a cache mark shows.
fn sorted(value: &Value) -> String {
    let mut value = value.clone();
    value.as_object_mut().map(|fields| fields.remove("cache_control"));
    value.sort_all_objects();
    value.to_string()
}

pub(crate) fn tokens(bytes: usize) -> u64 {
    bytes.div_ceil(4) as u64
}

/// What vouches for `thought`. Where thinking is bound to the conversation, `before` is a hash of that.
pub(crate) fn signature(model: &str, thought: &str, before: Option<u64>) -> String {
    format!("sig-{:x}-{:x}", hash((model, thought)), before.unwrap_or(0))
}
