//! Joins the chunks of a Chat Completions stream.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{append, list, remove, set, some, text};

/// OpenRouter's and LiteLLM's lists of thinking blocks, which are streamed in pieces and must go back whole.
const BLOCKS: [&str; 2] = ["reasoning_details", "thinking_blocks"];
const BLOCK_TEXTS: [&str; 3] = ["text", "thinking", "summary"];

pub(super) fn fold(events: Vec<Value>) -> Option<Value> {
    let mut body = json!({});
    let mut choices = BTreeMap::<u64, Choice>::new();
    for mut event in events {
        for piece in list(&remove(&mut event, "choices").unwrap_or_default()) {
            choices.entry(piece["index"].as_u64().unwrap_or(0)).or_default().add(piece);
        }
        for (field, value) in event.as_object()?.iter().filter(|(_, value)| !value.is_null()) {
            body[field] = value.clone();
        }
    }
    body["object"] = "chat.completion".into();
    let choices = choices.into_iter().map(|(index, choice)| choice.finish(index));
    body["choices"] = some(choices.collect::<Option<Vec<_>>>()?)?.into();
    Some(body)
}

/// One choice of a stream, as far as it has come.
#[derive(Default)]
struct Choice {
    /// Its `delta`, `logprobs` and `finish_reason`, merged.
    merged: Value,
    calls: Vec<Value>,
}

impl Choice {
    fn add(&mut self, piece: &Value) {
        let mut piece = piece.clone();
        let calls = piece.get_mut("delta").and_then(|delta| remove(delta, "tool_calls")).unwrap_or_default();
        merge(&mut self.merged, &piece);
        for call in list(&calls) {
            // Some servers give no index, or the same one to every call; a new id then marks a new call.
            let id = text(&call["id"]);
            let same =
                |earlier: &Value| earlier["index"] == call["index"] && (id.is_empty() || earlier["id"] == id);
            match self.calls.iter_mut().rfind(|earlier| same(earlier)) {
                Some(earlier) => merge(earlier, call),
                None => self.calls.push(call.clone()),
            }
        }
    }

    fn finish(mut self, index: u64) -> Option<Value> {
        self.merged["finish_reason"].as_str().filter(|reason| !reason.is_empty())?;
        let mut message = json!({"role": "assistant", "content": null});
        merge(&mut message, &remove(&mut self.merged, "delta").unwrap_or_default());
        self.calls.iter_mut().for_each(|call| drop(remove(call, "index")));
        set(&mut message, "tool_calls", some(self.calls));
        set(&mut self.merged, "index", Some(index));
        set(&mut self.merged, "message", Some(message));
        Some(self.merged)
    }
}

/// Adds a streamed piece: text and lists grow, while names and the like are only repeated.
fn merge(whole: &mut Value, piece: &Value) {
    let Some(fields) = piece.as_object() else { return };
    if !whole.is_object() {
        *whole = json!({});
    }
    for (field, value) in fields {
        let grows =
            ["content", "refusal", "arguments"].contains(&field.as_str()) || field.starts_with("reasoning");
        match (value, whole.get_mut(field)) {
            (Value::Null, _) => {}
            (Value::String(more), _) if grows => append(whole, field, more),
            (Value::String(more), Some(_)) if more.is_empty() => {}
            (Value::Array(more), Some(Value::Array(blocks))) if BLOCKS.contains(&field.as_str()) => {
                more.iter().for_each(|piece| add_to_blocks(blocks, piece));
            }
            (Value::Array(more), Some(Value::Array(items))) => items.extend(more.iter().cloned()),
            (Value::Object(_), Some(inner)) => merge(inner, value),
            _ => whole[field] = value.clone(),
        }
    }
}

/// A block grows until its signature comes.
fn add_to_blocks(blocks: &mut Vec<Value>, piece: &Value) {
    let is_open = |block: &&mut Value| {
        let has_text = BLOCK_TEXTS.iter().any(|field| block[*field].is_string());
        has_text
            && block["type"] == piece["type"]
            && block["index"] == piece["index"]
            && text(&block["signature"]).is_empty()
    };
    let Some(block) = blocks.last_mut().filter(is_open) else { return blocks.push(piece.clone()) };
    let is_signed = !text(&piece["signature"]).is_empty();
    for (field, value) in piece.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        match value.as_str().filter(|_| BLOCK_TEXTS.contains(&field.as_str())) {
            // LiteLLM repeats the whole text beside the signature.
            Some(whole) if is_signed && block[field] == whole => {}
            Some(more) => append(block, field, more),
            None => block[field] = value.clone(),
        }
    }
}
