//! Google's generateContent. It is spoken only to providers: the proxy does not serve it.

use lorimer_core::chat::{Ending, Message, Reply, Request, Speaker, Usage};
use lorimer_core::config::Effort;
use serde_json::{Value, json};

use super::gemini_schema::plain;
use super::history::Turn;
use super::{
    OWN_ID, Protocol, Target, Wire, append, arguments_object, count, extend_turns, list, opening, schema,
    set, some, text, tool_call,
};
use crate::profile::budget_of;

/// The one finish reason that is about the account, and not about the request.
pub(crate) const ACCOUNT_DISABLED: &str = "PUP_LIMITED_DISABLED";

/// Google's stand-in for the signature of a call that another model made.
const UNSIGNED: &str = "skip_thought_signature_validator";
const MAX_STOPS: usize = 5;

pub(super) struct Gemini;

impl Wire for Gemini {
    fn write(&self, request: &Request, target: &Target) -> Result<Value, &'static str> {
        let (system, rest) = opening(&request.messages);
        let mut turns = Vec::new();
        for (place, message) in rest {
            let (role, mut parts) = match message.role {
                Speaker::Assistant => ("model", model_parts(message, target)),
                Speaker::Tool => ("user", vec![result_part(message, &request.messages[..place])]),
                _ if message.content.is_empty() && !message.attachments.is_empty() => ("user", Vec::new()),
                _ => ("user", vec![text_part(&message.content)]),
            };
            parts.extend(super::attachment::parts(message, Protocol::Gemini));
            extend_turns(&mut turns, role, parts);
        }
        // Results must come straight after their calls.
        turns
            .iter_mut()
            .for_each(|(_, parts)| parts.sort_by_key(|part| part.get("functionResponse").is_none()));
        let mut body = json!({});
        set(&mut body, "systemInstruction", system.map(|text| json!({"parts": [{"text": text}]})));
        body["contents"] =
            turns.into_iter().map(|(role, parts)| json!({"role": role, "parts": parts})).collect();
        if !request.tools.is_empty() {
            // `parameters` would take a still smaller part of JSON Schema.
            let tools = request.tools.iter().map(|tool| {
                let parameters = plain(&schema(&tool.parameters));
                json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": parameters})
            });
            body["tools"] = json!([{"functionDeclarations": tools.collect::<Vec<_>>()}]);
            let forced = request.require_tool.then(|| json!({"functionCallingConfig": {"mode": "ANY"}}));
            set(&mut body, "toolConfig", forced);
        }
        let mut config = json!({});
        config["maxOutputTokens"] = target.limit.into();
        let thinking = target.effort.map(|effort| match target.profile.takes_budget {
            true => json!({"thinkingBudget": budget_of(effort).min(target.limit / 2)}),
            false => {
                json!({"thinkingLevel": effort.clamp(Effort::Minimal, Effort::Xhigh).name().to_uppercase()})
            }
        });
        set(&mut config, "thinkingConfig", thinking);
        set(&mut config, "temperature", target.temperature);
        set(&mut config, "topP", target.top_p());
        set(&mut config, "stopSequences", some(request.stop.iter().take(MAX_STOPS).cloned().collect()));
        if let Some(format) = target.format() {
            config["responseMimeType"] = "application/json".into();
            set(&mut config, "responseJsonSchema", format.schema.as_ref().map(plain));
        }
        body["generationConfig"] = config;
        Ok(body)
    }

    fn fold(&self, events: Vec<Value>) -> Option<Value> {
        let is_bare_text =
            |part: &Value| part.as_object().is_some_and(|it| it.len() == 1) && part["text"].is_string();
        let mut parts: Vec<Value> = Vec::new();
        for part in events.iter().flat_map(|event| list(&event["candidates"][0]["content"]["parts"])) {
            match parts.last_mut().filter(|last| is_bare_text(last) && is_bare_text(part)) {
                Some(last) => append(last, "text", text(&part["text"])),
                None if is_bare_text(part) && part["text"] == "" => {}
                None => parts.push(part.clone()),
            }
        }
        let ends = |event: &&Value| {
            event["candidates"][0]["finishReason"].is_string()
                || event["promptFeedback"]["blockReason"].is_string()
        };
        let mut body = events.iter().rfind(ends)?.clone();
        if let Some(candidate) = body.pointer_mut("/candidates/0") {
            set(candidate, "content", Some(json!({"role": "model", "parts": parts})));
        }
        let mut counts = events.iter().map(|event| &event["usageMetadata"]);
        set(
            &mut body,
            "usageMetadata",
            counts.rfind(|counts| counts["promptTokenCount"].is_number()).cloned(),
        );
        Some(body)
    }

    fn read(&self, body: &Value) -> Option<Reply> {
        let candidate = &body["candidates"][0];
        let blocked = body["promptFeedback"]["blockReason"].as_str();
        // A blocked prompt has no candidate.
        if !candidate.is_object() && blocked.is_none() {
            return None;
        }
        let mut message = Message::assistant("");
        let parts = list(&candidate["content"]["parts"]);
        for part in parts {
            if let Some(call) = part.get("functionCall") {
                message.tool_calls.push(tool_call(&call["id"], &call["name"], &call["args"]));
            } else if part["thought"] != true {
                message.content += text(&part["text"]);
            }
        }
        message.opaque = parts.iter().any(|part| part["thoughtSignature"].is_string()).then(|| parts.into());
        let reason = blocked.unwrap_or(text(&candidate["finishReason"]));
        let ending = match reason {
            "" | "STOP" | "FINISH_REASON_UNSPECIFIED" => Ending::Complete,
            "MAX_TOKENS" | "CONTINUATION" => Ending::CutOff,
            "UNEXPECTED_TOOL_CALL" | "TOO_MANY_TOOL_CALLS" | "MISSING_THOUGHT_SIGNATURE" => Ending::Malformed,
            _ if reason.starts_with("MALFORMED") => Ending::Malformed,
            // Each of the rest is some filter's.
            _ => Ending::Filtered,
        };
        let detail = (!ending.is_complete() && reason != "MAX_TOKENS").then(|| reason.to_owned());
        let counts = &body["usageMetadata"];
        let optional = |field: &str| count(&counts[field]).unwrap_or(0);
        let usage = count(&counts["promptTokenCount"]).map(|input_tokens| Usage {
            input_tokens,
            cached_tokens: optional("cachedContentTokenCount"),
            cache_write_tokens: 0,
            output_tokens: optional("candidatesTokenCount") + optional("thoughtsTokenCount"),
        });
        Some(Reply { message, ending, detail, usage })
    }
}

fn text_part(text: &str) -> Value {
    // Empty text is refused.
    json!({"text": if text.is_empty() { " " } else { text }})
}

/// The id of a call, unless we made it up.
fn given(id: &str) -> Option<&str> {
    Some(id).filter(|id| !id.starts_with(OWN_ID))
}

fn model_parts(message: &Message, target: &Target) -> Vec<Value> {
    let earlier = match target.turn(message) {
        Some(Turn { data, is_unchanged: true }) => return list(data).to_vec(),
        Some(Turn { data, .. }) => list(data),
        None => &[],
    };
    // Only a step's first call is signed.
    let signature = earlier.iter().find(|part| part["functionCall"].is_object());
    let signature = signature.and_then(|part| part["thoughtSignature"].as_str());
    let mut parts = Vec::new();
    if !message.content.is_empty() || message.tool_calls.is_empty() {
        parts.push(text_part(&message.content));
    }
    let checks_signatures = !["gemini-1", "gemini-2"].iter().any(|old| target.name.starts_with(old));
    for (place, call) in message.tool_calls.iter().enumerate() {
        let mut part = json!({"functionCall": {"name": call.name, "args": arguments_object(call)}});
        set(&mut part["functionCall"], "id", given(&call.id));
        let signature = signature.or(checks_signatures.then_some(UNSIGNED));
        set(&mut part, "thoughtSignature", signature.filter(|_| place == 0));
        parts.push(part);
    }
    parts
}

/// A result is matched to its call by the tool's name.
fn result_part(message: &Message, earlier: &[Message]) -> Value {
    let id = message.tool_call_id.as_deref().unwrap_or_default();
    let call = earlier.iter().rev().flat_map(|message| &message.tool_calls).find(|call| call.id == id);
    let Some(call) = call else { return text_part(&message.content) };
    let mut result = json!({"name": call.name, "response": {"output": message.content}});
    set(&mut result, "id", given(id));
    json!({"functionResponse": result})
}
