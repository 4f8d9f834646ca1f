//! OpenAI's Chat Completions, which most other servers speak too.

use lorimer_core::chat::{Ending, Message, Reply, Request, Speaker, ToolCall, ToolSpec, without_thinking};
use lorimer_core::config::Effort;
use serde_json::{Value, json};

use super::caching::mark_last;

use super::inbound::{Found, content, data_url, is_set, positive, refusal, strings};
use super::{
    Front, Protocol, Target, Wire, arguments_object, arguments_text, list, now, openai_usage, opening,
    read_effort, remove, schema, set, some, text, tool_call, with_parts,
};
use crate::wire::dialect::Feature;

/// Where compatible servers put the reasoning that they want back.
const REASONING: [&str; 5] =
    ["reasoning_content", "reasoning", "reasoning_details", "thinking_blocks", "extra_content"];
const MAX_STOPS: usize = 4;

pub(crate) struct Chat;

impl Wire for Chat {
    fn write(&self, request: &Request, target: &Target) -> Result<Value, &'static str> {
        let mut body = json!({"model": target.name});
        body["messages"] = match target.extras {
            Some(_) => write_turns(&request.messages, target).into(),
            None => request
                .messages
                .iter()
                .enumerate()
                .map(|(place, it)| write_message(place, it, target))
                .collect(),
        };
        if !request.tools.is_empty() {
            let function = |tool: &ToolSpec| json!({"name": tool.name, "description": tool.description, "parameters": schema(&tool.parameters)});
            body["tools"] = request
                .tools
                .iter()
                .map(|tool| json!({"type": "function", "function": function(tool)}))
                .collect();
            set(&mut body, "tool_choice", request.require_tool.then_some("required"));
            set(&mut body, "parallel_tool_calls", target.one_tool_at_a_time().then_some(false));
        }
        body[target.dialect.limit_field()] = target.limit.into();
        self.set_effort(&mut body, target);
        set(&mut body, "prompt_cache_key", target.caching.key.as_deref());
        set(&mut body, "temperature", target.temperature);
        set(&mut body, "top_p", target.top_p());
        let stops = request.stop.iter().filter(|_| target.dialect.takes(Feature::StopSequences));
        set(&mut body, "stop", some(stops.take(MAX_STOPS).cloned().collect()));
        let format = target.format().map(|format| match &format.schema {
            Some(schema) => json!({"type": "json_schema", "json_schema": {
                "name": format.name, "schema": schema, "strict": format.strict,
            }}),
            None => json!({"type": "json_object"}),
        });
        set(&mut body, "response_format", format);
        Ok(body)
    }

    fn fold(&self, events: Vec<Value>) -> Option<Value> {
        super::chat_stream::fold(events)
    }

    fn read(&self, body: &Value) -> Option<Reply> {
        let choice = &body["choices"][0];
        let message = choice.get("message").filter(|message| message.is_object())?;
        if choice["finish_reason"] == "error" {
            return None;
        }
        let words = match &message["content"] {
            Value::Array(parts) => parts.iter().map(|part| text(&part["text"])).collect(),
            other => text(other).to_owned(),
        };
        let calls = list(&message["tool_calls"]);
        let mut kept = json!({});
        for field in REASONING.into_iter().filter(|field| is_set(&message[*field]) && message[*field] != "") {
            kept[field] = message[field].clone();
        }
        if calls.iter().any(|call| !call["extra_content"].is_null()) {
            kept["calls"] = calls.iter().map(|call| call["extra_content"].clone()).collect();
        }
        if without_thinking(&words) != words {
            kept["content"] = words.as_str().into();
        }
        let (ending, detail) = match (text(&choice["finish_reason"]), text(&message["refusal"])) {
            ("length", _) => (Ending::CutOff, None),
            ("content_filter", _) => (Ending::Filtered, choice["native_finish_reason"].as_str()),
            ("refusal", why) => (Ending::Refused, Some(why)),
            (reason, _) if reason.contains("malformed") => (Ending::Malformed, Some(reason)),
            (_, "") => (Ending::Complete, None),
            (_, why) => (Ending::Refused, Some(why)),
        };
        Some(Reply {
            message: Message {
                tool_calls: calls.iter().map(read_call).collect(),
                opaque: Some(kept).filter(|kept| *kept != json!({})),
                ..Message::assistant(words)
            },
            ending,
            detail: detail.map(str::to_owned),
            usage: openai_usage(
                &body["usage"],
                "prompt_tokens",
                "completion_tokens",
                "prompt_tokens_details",
            ),
        })
    }
}

fn read_call(call: &Value) -> ToolCall {
    tool_call(&call["id"], &call["function"]["name"], &call["function"]["arguments"])
}

fn write_call(call: &ToolCall, arguments: String) -> Value {
    json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}})
}

/// Another protocol's conversation, in the one order that every chat template takes: a single system message, and
/// after each reply its calls' results and then a single user message. Only that one can hold images.
fn write_turns(messages: &[Message], target: &Target) -> Vec<Value> {
    let (system, rest) = opening(messages);
    let system = system.map(|text| write_content(&text, Vec::new(), true, target));
    let mut written = Vec::from_iter(system.map(|content| json!({"role": "system", "content": content})));
    for turn in rest.chunk_by(|a, b| a.1.role != Speaker::Assistant && b.1.role != Speaker::Assistant) {
        let (mut texts, mut attached, mut is_marked) = (Vec::new(), Vec::new(), false);
        for (place, message) in turn {
            match message.role {
                Speaker::Assistant | Speaker::Tool => written.push(write_message(*place, message, target)),
                Speaker::System | Speaker::User => {
                    texts.push(message.content.as_str());
                    is_marked |= target.caching.marks(*place);
                }
            }
            attached.extend(super::attachment::parts(message, Protocol::Chat));
        }
        if !texts.is_empty() || !attached.is_empty() {
            let content = write_content(&texts.join("\n\n"), attached, is_marked, target);
            written.push(json!({"role": "user", "content": content}));
        }
    }
    written
}

/// Where any message may be marked, all are lists of parts, so that none changes its form from one step to the next.
fn write_content(text: &str, attached: Vec<Value>, is_marked: bool, target: &Target) -> Value {
    if !target.caching.is_marked || text.trim().is_empty() {
        return with_parts(text, "text", attached);
    }
    let mut parts: Vec<Value> = [json!({"type": "text", "text": text})].into_iter().chain(attached).collect();
    if is_marked {
        mark_last(&mut parts);
    }
    parts.into()
}

fn write_message(place: usize, message: &Message, target: &Target) -> Value {
    let turn = target.turn(message);
    let with_thinking =
        turn.as_ref().filter(|turn| turn.is_unchanged).and_then(|turn| turn.data["content"].as_str());
    let content = match message.role {
        Speaker::Assistant => with_thinking.unwrap_or(&message.content).into(),
        // A tool's result cannot hold an image, so `write_turns` moves any to the next user message.
        Speaker::Tool => write_content(&message.content, Vec::new(), target.caching.marks(place), target),
        Speaker::System | Speaker::User => {
            let attached = super::attachment::parts(message, Protocol::Chat);
            write_content(&message.content, attached, target.caching.marks(place), target)
        }
    };
    let mut written = json!({"role": message.role.name(), "content": content});
    set(&mut written, "tool_call_id", message.tool_call_id.as_deref());
    let kept = turn.map_or(&Value::Null, |turn| turn.data);
    let calls = message.tool_calls.iter().enumerate().map(|(place, call)| {
        let mut call = write_call(call, arguments_object(call).to_string());
        set(&mut call, "extra_content", kept["calls"].get(place).filter(|extra| !extra.is_null()).cloned());
        call
    });
    set(&mut written, "tool_calls", some(calls.collect()));
    for field in REASONING {
        let mut reasoning = kept.get(field).cloned();
        // A gateway puts every block before the text, and one that came after the text is not valid there.
        if let Some(Value::Array(blocks)) = &mut reasoning
            && target.dialect.binds_thinking
            && !message.content.is_empty()
        {
            blocks.truncate(1);
        }
        set(&mut written, field, reasoning);
    }
    written
}

impl Front for Chat {
    fn protocol(&self) -> Protocol {
        Protocol::Chat
    }

    fn parse(&self, body: &Value, found: &mut Found) -> Result<Request, String> {
        let mut request = Request::default();
        for message in list(&body["messages"]) {
            let message = parse_message(message, found)?;
            found.push(&mut request.messages, message);
        }
        for tool in list(&body["tools"]) {
            let spec = match text(&tool["type"]) {
                "function" => &tool["function"],
                "custom" => {
                    found.untranslatable("a `custom` tool");
                    &tool["custom"]
                }
                other => return Err(refusal(&format!("the tool `{other}`"))),
            };
            let (name, description) = (text(&spec["name"]).into(), text(&spec["description"]).into());
            request.tools.push(ToolSpec { name, description, parameters: spec["parameters"].clone() });
        }
        if strings(&body["modalities"]).iter().any(|modality| modality != "text") {
            return Err("`modalities` may hold only `text`, since Lorimer meters nothing else".into());
        }
        let choice = &body["tool_choice"];
        let mode = choice.as_str().unwrap_or(text(&choice["type"]));
        found.choose_tool(&mut request, mode, choice["function"]["name"].as_str());
        found.openai_format(&body["response_format"]["type"], &body["response_format"]["json_schema"]);
        found.extras.one_tool_at_a_time = body["parallel_tool_calls"] == false;
        found.extras.choices = positive(body, "n")?.unwrap_or(1);
        if found.extras.choices > 1 {
            found.untranslatable("`n` above 1");
        }
        for field in ["logprobs", "logit_bias", "functions"].into_iter().filter(|field| is_set(&body[*field]))
        {
            found.untranslatable(format!("`{field}`"));
        }
        request.max_tokens = positive(body, "max_completion_tokens")?.or(positive(body, "max_tokens")?);
        request.stop = strings(&body["stop"]);
        found.extras.effort =
            read_effort(&body["reasoning_effort"]).or(read_effort(&body["reasoning"]["effort"]));
        Ok(request)
    }

    fn pass(&self, body: &mut Value, target: &Target) {
        body[target.dialect.limit_field()] = target.limit.into();
    }

    fn set_effort(&self, body: &mut Value, target: &Target) {
        remove(body, "reasoning_effort");
        remove(body, "reasoning");
        // OpenAI takes `max` on Responses alone.
        let highest = if target.profile.is_reasoning_gpt() { Effort::Xhigh } else { Effort::Max };
        set(body, "reasoning_effort", target.effort.map(|effort| effort.min(highest).name()));
    }

    fn answer(&self, reply: &Reply, id: &str, model: &str, _: &Value) -> Value {
        let Message { content, tool_calls, .. } = &reply.message;
        let words = Some(content).filter(|content| !content.is_empty() || tool_calls.is_empty());
        let mut message = json!({"role": "assistant", "content": words});
        let calls = tool_calls.iter().map(|call| write_call(call, arguments_text(call)));
        set(&mut message, "tool_calls", some(calls.collect()));
        if reply.ending == Ending::Refused {
            message["refusal"] = reply.detail.as_deref().unwrap_or("The model refused.").into();
        }
        let reason = match reply.ending {
            Ending::CutOff => "length",
            Ending::Filtered => "content_filter",
            _ if tool_calls.is_empty() => "stop",
            _ => "tool_calls",
        };
        let usage = reply.usage.map(|usage| {
            json!({
                "prompt_tokens": usage.input_tokens,
                "completion_tokens": usage.output_tokens,
                "total_tokens": usage.input_tokens + usage.output_tokens,
                "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
            })
        });
        json!({
            "id": format!("chatcmpl-{id}"), "object": "chat.completion", "created": now(), "model": model,
            "choices": [{"index": 0, "message": message, "finish_reason": reason}], "usage": usage,
        })
    }

    fn stream(&self, answer: &Value, asked: &Value) -> String {
        let chunk = |choices: Value, usage: Option<&Value>| {
            let mut chunk = json!({
                "id": answer["id"], "object": "chat.completion.chunk", "created": answer["created"],
                "model": answer["model"], "choices": choices,
            });
            set(&mut chunk, "usage", usage.cloned());
            format!("data: {chunk}\n\n")
        };
        let mut stream = String::new();
        for (index, choice) in list(&answer["choices"]).iter().enumerate() {
            let mut delta = choice["message"].clone();
            let calls = delta.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten();
            calls.enumerate().for_each(|(place, call)| set(call, "index", Some(place)));
            let first = json!({"index": index, "delta": delta, "logprobs": choice["logprobs"], "finish_reason": null});
            let reason = choice["finish_reason"].as_str().unwrap_or("stop");
            stream += &chunk(json!([first]), None);
            stream += &chunk(json!([{"index": index, "delta": {}, "finish_reason": reason}]), None);
        }
        // A client that did not ask for this chunk may not expect its empty `choices`.
        if asked["stream_options"]["include_usage"] == true {
            stream += &chunk(json!([]), answer.get("usage"));
        }
        stream + "data: [DONE]\n\n"
    }
}

fn parse_message(message: &Value, found: &mut Found) -> Result<Message, String> {
    let role = match text(&message["role"]) {
        "system" | "developer" => Speaker::System,
        "user" => Speaker::User,
        "assistant" => Speaker::Assistant,
        "tool" | "function" => Speaker::Tool,
        other => return Err(format!("a message has the unknown role `{other}`")),
    };
    let words = content(&message["content"], |part| match text(&part["type"]) {
        kind @ ("text" | "refusal") => Ok(text(&part[kind]).to_owned()),
        "image_url" => found.attach("image", "", data_url(&part["image_url"]["url"])),
        "input_audio" => found.attach("audio", "", Some("")),
        "file" => {
            let (data, id) = (text(&part["file"]["file_data"]), &part["file"]["file_id"]);
            found.attach("file", "", Some(data).filter(|data| id.is_null() && !data.contains("://")))
        }
        _ => found.stranger(part),
    })?;
    Ok(Message {
        tool_calls: list(&message["tool_calls"]).iter().map(read_call).collect(),
        tool_call_id: message["tool_call_id"].as_str().map(str::to_owned),
        ..Message::new(role, words)
    })
}
