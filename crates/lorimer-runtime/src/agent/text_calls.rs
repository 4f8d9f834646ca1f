//! Tool calls as plain text, for models that have no native ones.
//!
//! The tags and the JSON are those that SmolLM2-1.7B-Instruct was tuned on: tools in `<tools>`, and a
//! list of calls in `<tool_call>`.

use lorimer_core::chat::{Message, Request, Speaker, ToolCall, ToolSpec};
use serde_json::{Value, json};

const OPEN: &str = "<tool_call>";
const CLOSE: &str = "</tool_call>";

/// The same request, with its tools, calls and results written into the messages.
pub(super) fn render(request: &Request) -> Request {
    let mut messages: Vec<Message> = Vec::with_capacity(request.messages.len() + 1);
    let mut calls: &[ToolCall] = &[];
    for message in &request.messages {
        let text = if message.role == Speaker::Tool {
            // In words, since a small model that is shown result tags writes them itself.
            let call = calls.iter().find(|call| Some(&call.id) == message.tool_call_id.as_ref());
            format!("Result of {}: {}", call.map_or("the call", |call| &call.name), message.content)
        } else {
            calls = &message.tool_calls;
            text_of(message)
        };
        match (message.role, messages.last_mut()) {
            (Speaker::Tool | Speaker::User, Some(last)) if last.role == Speaker::User => {
                last.content = format!("{}\n\n{text}", last.content);
            }
            (Speaker::Tool, _) => messages.push(Message::user(text)),
            (role, _) => messages.push(Message::new(role, text)),
        }
        messages.last_mut().into_iter().for_each(|last| last.attachments.extend(message.attachments.clone()));
    }
    if !request.tools.is_empty() {
        match messages.first_mut().filter(|first| first.role == Speaker::System) {
            Some(system) => {
                system.content = format!("{}\n\n{}", system.content, instructions(&request.tools))
            }
            None => messages.insert(0, Message::system(instructions(&request.tools))),
        }
    }
    if let Some(last) = messages.last_mut().filter(|_| request.require_tool) {
        last.content += "\n\nYour next reply must be a tool call.";
    }
    Request { max_tokens: request.max_tokens, ..Request::new(messages) }
}

fn instructions(tools: &[ToolSpec]) -> String {
    let tools: Vec<Value> =
        tools.iter().map(|tool| json!({ "type": "function", "function": tool })).collect();
    format!(
        "You can call these tools:\n<tools>{}</tools>\n\nOnce a tool has given you what you need, answer in plain \
         text. To call tools, your reply must have exactly this format, and no other text:\n{OPEN}[\n\
         {{\"name\": \"tool_name\", \"arguments\": {{\"argument_name\": \"value\"}}}}\n]{CLOSE}",
        spaced(&tools.into())
    )
}

fn text_of(message: &Message) -> String {
    if message.tool_calls.is_empty() {
        return message.content.clone();
    }
    let calls =
        message.tool_calls.iter().map(|call| json!({ "name": call.name, "arguments": call.arguments }));
    format!("{}\n{OPEN}{}{CLOSE}", message.content, spaced(&calls.collect())).trim_start().to_owned()
}

/// JSON with a space after each comma and colon, as these models saw it in training.
fn spaced(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", items.iter().map(spaced).collect::<Vec<_>>().join(", ")),
        Value::Object(pairs) => {
            let pairs = pairs.iter().map(|(key, value)| format!("{}: {}", json!(key), spaced(value)));
            format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
        }
        other => other.to_string(),
    }
}

/// Moves the calls out of a reply's text. One that cannot be read is kept as a call, so that the model is told.
pub(super) fn parse(message: &mut Message) {
    let Some((before, rest)) = message.content.split_once(OPEN) else { return };
    let mut calls = Vec::new();
    for block in rest.split(OPEN) {
        // Whatever follows the JSON, such as a result that the model made up, is dropped.
        match serde_json::Deserializer::from_str(block).into_iter().next() {
            Some(Ok(Value::Array(items))) => calls.extend(items.iter().map(call_of)),
            Some(Ok(item)) => calls.push(call_of(&item)),
            _ => calls.push(broken(block.split(CLOSE).next().unwrap_or_default())),
        }
    }
    let after = rest.rsplit_once(CLOSE).filter(|_| calls.is_empty()).map_or("", |(_, after)| after);
    message.content = format!("{before}{after}").trim().to_owned();
    message.tool_calls.extend(calls);
}

fn call_of(item: &Value) -> ToolCall {
    let Some(name) = item["name"].as_str() else { return broken(&item.to_string()) };
    let arguments = item.get("arguments").or(item.get("parameters")).cloned().unwrap_or_else(|| json!({}));
    ToolCall { id: String::new(), name: name.to_owned(), arguments }
}

fn broken(text: &str) -> ToolCall {
    let name = text.split_once("\"name\"").and_then(|(_, rest)| rest.split('"').nth(1));
    ToolCall { id: String::new(), name: name.unwrap_or("unnamed").to_owned(), arguments: text.trim().into() }
}
