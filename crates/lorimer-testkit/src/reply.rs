//! A scripted reply in each protocol.

use serde_json::{Value, json};

use crate::cache::Input;
use crate::prompt::{Prompt, signature, tokens};
use crate::rules::{is_older, thinks};
use crate::seen::items;
use crate::{Ending, Protocol, Said, Seen, events};

/// What one of OpenAI's current models says before its final answer.
pub(crate) const COMMENTARY: &str = "I will give my answer next.";
const THOUGHT: &str = "Let me see.";
const REFUSAL: &str = "I cannot help with that.";
/// Claude refuses a prompt that asks to see its reasoning.
const ASKS_FOR_REASONING: &str = "step by step";

/// The body of the reply in pieces: JSON, or server-sent events.
pub(crate) fn write(
    said: &Said,
    seen: &Seen,
    (prompt, input): (Prompt, Input),
    streamed: bool,
) -> Vec<String> {
    let mut said = said.clone();
    let (limit, thinks) = (seen.limit().unwrap_or(u64::MAX), thinks(seen));
    let thinking = said.thinking_tokens.filter(|_| thinks).unwrap_or(0);
    if thinking >= limit {
        (said.text, said.calls, said.ending) = (String::new(), Vec::new(), Ending::CutOff);
    }
    let is_claude = seen.protocol == Protocol::Messages && !is_older(&seen.model);
    if is_claude && seen.last_user().contains(ASKS_FOR_REASONING) {
        (said.text, said.ending) = (String::new(), Ending::Refused);
    }
    let written =
        said.text.len() + said.calls.iter().map(|(_, arguments)| raw(arguments).len()).sum::<usize>();
    let (input, output) = match said.usage {
        Some((total, output)) => (Input { total, ..Input::default() }, output),
        None => (input, (thinking + tokens(written).max(1)).min(limit)),
    };
    let thought = thinks.then(|| said.thought.as_deref().unwrap_or(THOUGHT));
    let reply = Reply { said: &said, seen, thought, input, output };
    let whole = match seen.protocol {
        Protocol::Chat => reply.chat(),
        Protocol::Responses => reply.responses(),
        Protocol::Messages => reply.messages(prompt),
        Protocol::Gemini => reply.gemini(),
    };
    if streamed { events::stream(seen, &whole) } else { vec![whole.to_string()] }
}

struct Reply<'a> {
    said: &'a Said,
    seen: &'a Seen,
    /// `None` if the model does not think.
    thought: Option<&'a str>,
    input: Input,
    output: u64,
}

impl Reply<'_> {
    /// Ids depend only on the place in the conversation, so that a rerun sees the same ones.
    fn calls(&self) -> impl Iterator<Item = (String, &String, &Value)> {
        let calls = self.said.calls.iter().enumerate();
        calls.map(|(place, (name, arguments))| {
            (format!("call_{}_{place}", self.seen.messages.len()), name, arguments)
        })
    }

    fn text(&self) -> Option<&str> {
        Some(self.said.text.as_str()).filter(|text| !text.is_empty())
    }

    fn usage(&self, counts: Value) -> Value {
        if self.said.no_usage { Value::Null } else { counts }
    }

    /// The thought and its signature in one text, as OpenAI and Google hide them.
    fn sealed_thought(&self) -> Option<String> {
        self.thought.map(|thought| format!("{thought}|{}", signature(&self.seen.model, thought, None)))
    }

    fn openai_usage(&self, input: &str, output: &str) -> Value {
        let Input { total, read, written } = self.input;
        self.usage(json!({
            input: total, output: self.output, "total_tokens": total + self.output,
            format!("{input}_details"): {"cached_tokens": read, "cache_write_tokens": written},
        }))
    }

    fn chat(&self) -> Value {
        let mut message = json!({"role": "assistant", "content": self.text()});
        if !self.said.calls.is_empty() {
            let calls = self.calls().map(|(id, name, arguments)| {
                json!({"id": id, "type": "function", "function": {"name": name, "arguments": raw(arguments)}})
            });
            message["tool_calls"] = calls.collect();
        }
        if let Some(thought) = self.thought.filter(|_| !self.seen.model.contains("gpt-")) {
            message["reasoning_content"] = json!(thought);
        }
        let reason = match self.said.ending {
            Ending::CutOff => "length",
            Ending::Filtered => "content_filter",
            Ending::Refused => {
                message["refusal"] = json!(REFUSAL);
                "stop"
            }
            Ending::Malformed => "malformed_function_call",
            Ending::Complete if self.said.calls.is_empty() => "stop",
            Ending::Complete => "tool_calls",
        };
        json!({
            "id": "chatcmpl-scripted", "object": "chat.completion", "created": 1, "model": self.seen.model,
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
            "usage": self.openai_usage("prompt_tokens", "completion_tokens"),
        })
    }

    fn responses(&self) -> Value {
        let (step, body) = (self.seen.messages.len(), &self.seen.body);
        let mut output = Vec::new();
        if let Some(sealed) = self.sealed_thought() {
            let is_included = items(&body["include"]).any(|it| it == "reasoning.encrypted_content");
            let encrypted = is_included.then_some(sealed);
            output.push(json!({"type": "reasoning", "id": format!("rs_{step}"), "summary": [], "encrypted_content": encrypted}));
        }
        let mut say = |part: Value, phase: &str| {
            let id = format!("msg_{step}_{}", output.len());
            let mut item = json!({"type": "message", "id": id, "role": "assistant", "status": "completed", "content": [part]});
            if !is_older(&self.seen.model) {
                item["phase"] = json!(phase);
            }
            output.push(item);
        };
        let words = |text: &str| json!({"type": "output_text", "text": text, "annotations": []});
        match self.text() {
            _ if self.said.ending == Ending::Refused => {
                say(json!({"type": "refusal", "refusal": REFUSAL}), "final_answer")
            }
            Some(text) if !self.said.calls.is_empty() => say(words(text), "commentary"),
            Some(text) => {
                if self.seen.model.contains("gpt-6") {
                    say(words(COMMENTARY), "commentary");
                }
                say(words(text), "final_answer");
            }
            None => {}
        }
        output.extend(self.calls().map(|(id, name, arguments)| {
            let mut item = json!({"type": "function_call", "id": format!("fc_{id}"), "call_id": id, "name": name, "arguments": raw(arguments), "status": "completed"});
            // A script writes `namespace::name` for a tool in a namespace, and `custom::name` for one that takes text.
            match name.split_once("::") {
                Some(("custom", name)) => item = json!({"type": "custom_tool_call", "call_id": id, "name": name, "input": raw(arguments)}),
                Some((namespace, name)) => (item["namespace"], item["name"]) = (json!(namespace), json!(name)),
                None => {}
            }
            item
        }));
        let incomplete = match self.said.ending {
            Ending::CutOff => Some("max_output_tokens"),
            Ending::Filtered => Some("content_filter"),
            _ => None,
        };
        json!({
            "id": "resp_scripted", "object": "response", "created_at": 1, "model": self.seen.model, "error": null,
            "status": if incomplete.is_some() { "incomplete" } else { "completed" }, "output": output,
            "incomplete_details": incomplete.map(|reason| json!({"reason": reason})),
            "usage": self.openai_usage("input_tokens", "output_tokens"),
        })
    }

    /// It thinks before its text, and again before its calls.
    fn messages(&self, mut prompt: Prompt) -> Value {
        let thinking = self.thought.map(|thought| json!({"type": "thinking", "thinking": thought}));
        let mut blocks = Vec::from_iter(thinking.clone());
        blocks.extend(self.text().map(|text| json!({"type": "text", "text": text})));
        blocks.extend(thinking.filter(|_| self.text().is_some() && !self.said.calls.is_empty()));
        blocks
            .extend(self.calls().map(
                |(id, name, input)| json!({"type": "tool_use", "id": id, "name": name, "input": input}),
            ));
        for block in &mut blocks {
            if let Some(thought) = self.thought.filter(|_| block["type"] == "thinking") {
                block["signature"] = json!(signature(&self.seen.model, thought, Some(prompt.end())));
            }
            prompt.push("assistant", block);
        }
        let category =
            if self.seen.last_user().contains(ASKS_FOR_REASONING) { "reasoning_extraction" } else { "cyber" };
        let refusal = json!({"type": "refusal", "category": category, "explanation": REFUSAL});
        let (reason, details) = match self.said.ending {
            Ending::CutOff => ("max_tokens", None),
            Ending::Refused | Ending::Filtered => ("refusal", Some(refusal)),
            Ending::Malformed => ("schema_enforcement_failed", None),
            Ending::Complete if self.said.calls.is_empty() => ("end_turn", None),
            Ending::Complete => ("tool_use", None),
        };
        let Input { total, read, written } = self.input;
        json!({
            "id": format!("msg_{}", self.seen.messages.len()), "type": "message", "role": "assistant", "model": self.seen.model, "content": blocks,
            "stop_reason": reason, "stop_sequence": null, "stop_details": details,
            "usage": self.usage(json!({
                "input_tokens": total - read - written, "output_tokens": self.output,
                "cache_read_input_tokens": read, "cache_creation_input_tokens": written,
            })),
        })
    }

    fn gemini(&self) -> Value {
        let mut parts = Vec::from_iter(self.text().map(|text| json!({"text": text})));
        let signed = if self.said.calls.is_empty() { 0 } else { parts.len() };
        parts.extend(
            self.calls()
                .map(|(_, name, arguments)| json!({"functionCall": {"name": name, "args": arguments}})),
        );
        if let Some((part, sealed)) = parts.get_mut(signed).zip(self.sealed_thought()) {
            part["thoughtSignature"] = json!(sealed);
        }
        let reason = match self.said.ending {
            Ending::Complete => "STOP",
            Ending::CutOff => "MAX_TOKENS",
            Ending::Refused | Ending::Filtered => "SAFETY",
            Ending::Malformed => "MALFORMED_FUNCTION_CALL",
        };
        json!({
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": reason}],
            "usageMetadata": self.usage(json!({
                "promptTokenCount": self.input.total, "cachedContentTokenCount": self.input.read,
                "candidatesTokenCount": self.output,
            })),
        })
    }
}

pub(crate) fn raw(arguments: &Value) -> String {
    arguments.as_str().map_or_else(|| arguments.to_string(), str::to_owned)
}
