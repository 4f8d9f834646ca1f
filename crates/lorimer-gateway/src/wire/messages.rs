//! Anthropic's Messages.

use lorimer_core::chat::{Ending, Message, Reply, Request, Speaker, ToolCall, ToolSpec, Usage};
use lorimer_core::config::Effort;
use serde_json::{Value, json};

use super::caching::mark_last;
use super::history::Turn;

use super::inbound::{Found, content, positive, refusal, strings};
use super::{
    Format, Front, Protocol, Target, Wire, append, arguments_object, count, extend_turns, list, merge_into,
    opening, read_effort, remove, schema, set, some, sse, text, tool_call, with_parts,
};
use crate::profile::{MIN_THINKING, budget_of, effort_of};

/// Anthropic defines these tools, but the client runs them.
const CLIENT_TOOLS: [&str; 4] = ["bash_", "text_editor_", "memory_", "computer_"];
/// Opens Claude Code's system prompt.
const BILLING_LINE: &str = "x-anthropic-billing-header:";
/// Empty text is refused.
const NOTHING: &str = "(empty)";

pub(crate) struct Messages;

impl Wire for Messages {
    fn write(&self, request: &Request, target: &Target) -> Result<Value, &'static str> {
        let (system, rest) = opening(&request.messages);
        let mut turns = Vec::new();
        for (place, message) in rest {
            let role = if message.role == Speaker::Assistant { "assistant" } else { "user" };
            let mut blocks =
                write_blocks(message, super::attachment::parts(message, Protocol::Messages), target);
            if target.caching.marks(place) {
                mark_last(&mut blocks);
            }
            extend_turns(&mut turns, role, blocks);
        }
        let turns = turns.into_iter().map(|(role, mut blocks)| {
            blocks.sort_by_key(|block| block["type"] != "tool_result");
            if blocks.is_empty() {
                blocks.push(json!({"type": "text", "text": NOTHING}));
            }
            json!({"role": role, "content": blocks})
        });
        let mut body = json!({"model": target.name, "max_tokens": target.limit});
        let has_system = system.is_some();
        let system = system.map(|text| match target.caching.is_marked {
            true => json!([{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]),
            false => text.into(),
        });
        set(&mut body, "system", system);
        body["messages"] = turns.collect();
        if !request.tools.is_empty() {
            let tools = request.tools.iter().map(|tool| {
                json!({"name": tool.name, "description": tool.description, "input_schema": schema(&tool.parameters)})
            });
            let mut tools: Vec<Value> = tools.collect();
            if target.caching.is_marked && !has_system && request.messages[0].role != Speaker::System {
                mark_last(&mut tools);
            }
            body["tools"] = tools.into();
            if request.require_tool || target.one_tool_at_a_time() {
                body["tool_choice"] = json!({
                    "type": if request.require_tool { "any" } else { "auto" },
                    "disable_parallel_tool_use": target.one_tool_at_a_time(),
                });
            }
        }
        // Its range ends at 1, and it takes only one of the two.
        set(&mut body, "temperature", target.temperature.map(|temperature| temperature.min(1.0)));
        set(&mut body, "top_p", target.top_p().filter(|_| target.temperature.is_none()));
        let stops = request.stop.iter().filter(|stop| !stop.trim().is_empty());
        set(&mut body, "stop_sequences", some(stops.cloned().collect()));
        if let Some(format) = target.format() {
            let schema = format.schema.as_ref().ok_or("a JSON response format without a schema")?;
            body["output_config"] = json!({"format": {"type": "json_schema", "schema": schema}});
        }
        self.set_effort(&mut body, target);
        Ok(body)
    }

    fn fold(&self, events: Vec<Value>) -> Option<Value> {
        let mut body = Value::Null;
        let mut blocks: Vec<Value> = Vec::new();
        for mut event in events {
            let index = event["index"].as_u64().unwrap_or(0) as usize;
            match text(&event["type"]) {
                "message_start" => body = remove(&mut event, "message").filter(Value::is_object)?,
                "content_block_start" => blocks.extend(remove(&mut event, "content_block")),
                "content_block_delta" => add_delta(blocks.get_mut(index)?, &event["delta"]),
                "message_delta" => {
                    overwrite(&mut body, &event["delta"]);
                    let mut usage = remove(&mut body, "usage").filter(Value::is_object).unwrap_or(json!({}));
                    overwrite(&mut usage, &event["usage"]);
                    set(&mut body, "usage", Some(usage));
                }
                "message_stop" => {
                    for block in &mut blocks {
                        let input = remove(block, "partial_json").filter(|input| input != "");
                        set(
                            block,
                            "input",
                            input.map(|input| tool_call(&Value::Null, &Value::Null, &input).arguments),
                        );
                    }
                    set(&mut body, "content", Some(blocks));
                    return Some(body);
                }
                _ => {}
            }
        }
        None
    }

    fn read(&self, body: &Value) -> Option<Reply> {
        let mut message = Message::assistant("");
        let blocks = body["content"].as_array()?;
        for block in blocks {
            match text(&block["type"]) {
                "text" => message.content += text(&block["text"]),
                "tool_use" => message.tool_calls.push(read_call(block)),
                _ => {}
            }
        }
        message.opaque = blocks.iter().any(is_thinking).then(|| body["content"].clone());
        let reason = text(&body["stop_reason"]);
        let (ending, detail) = match reason {
            "max_tokens" => (Ending::CutOff, None),
            Reply::CONTEXT_FULL | "pause_turn" => (Ending::CutOff, Some(reason.to_owned())),
            "schema_enforcement_failed" => (Ending::Malformed, Some(reason.to_owned())),
            "refusal" => {
                let given = ["category", "explanation"].map(|field| body["stop_details"][field].as_str());
                (Ending::Refused, Some(given.into_iter().flatten().collect::<Vec<_>>().join(": ")))
            }
            _ => (Ending::Complete, None),
        };
        Some(Reply { message, ending, detail, usage: read_usage(&body["usage"]) })
    }
}

fn is_thinking(block: &Value) -> bool {
    ["thinking", "redacted_thinking"].contains(&text(&block["type"]))
}

fn read_usage(usage: &Value) -> Option<Usage> {
    let cached_tokens = count(&usage["cache_read_input_tokens"]).unwrap_or(0);
    let cache_write_tokens = count(&usage["cache_creation_input_tokens"]).unwrap_or(0);
    let input_tokens = count(&usage["input_tokens"])? + cached_tokens + cache_write_tokens;
    Some(Usage {
        input_tokens,
        cached_tokens,
        cache_write_tokens,
        output_tokens: count(&usage["output_tokens"])?,
    })
}

fn read_call(block: &Value) -> ToolCall {
    tool_call(&block["id"], &block["name"], &block["input"])
}

fn write_call(call: &ToolCall, id: &str) -> Value {
    json!({"type": "tool_use", "id": id, "name": call.name, "input": arguments_object(call)})
}

fn write_blocks(message: &Message, attached: Vec<Value>, target: &Target) -> Vec<Value> {
    // Ids that another provider made may hold characters that this one refuses.
    let plain = |id: &str| id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if message.role == Speaker::Tool {
        let id = plain(message.tool_call_id.as_deref().unwrap_or_default());
        let content = with_parts(&message.content, "text", attached);
        return vec![json!({"type": "tool_result", "tool_use_id": id, "content": content})];
    }
    let mut blocks = match target.turn(message) {
        Some(Turn { data, is_unchanged: true }) => {
            let mut blocks = list(data).to_vec();
            blocks.retain(|block| block["type"] != "text" || !text(&block["text"]).trim().is_empty());
            for call in blocks.iter_mut().filter(|block| block["type"] == "tool_use") {
                call["id"] = plain(text(&call["id"])).into();
            }
            return blocks;
        }
        Some(Turn { data, .. }) => {
            list(data).iter().take_while(|block| is_thinking(block)).cloned().collect()
        }
        None => Vec::new(),
    };
    if !message.content.trim().is_empty() {
        blocks.push(json!({"type": "text", "text": message.content}));
    }
    blocks.extend(attached);
    blocks.extend(message.tool_calls.iter().map(|call| write_call(call, &plain(&call.id))));
    blocks
}

fn add_delta(block: &mut Value, delta: &Value) {
    for (field, piece) in delta.as_object().into_iter().flatten() {
        match piece {
            Value::String(piece) if field != "type" => append(block, field, piece),
            Value::Object(_) if field == "citation" => {
                let citations = [list(&block["citations"]), std::slice::from_ref(piece)].concat();
                set(block, "citations", Some(citations));
            }
            _ => {}
        }
    }
}

/// Streamed figures are running totals, and a null leaves the earlier one standing.
fn overwrite(whole: &mut Value, news: &Value) {
    for (field, value) in news.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null()) {
        set(whole, field, Some(value.clone()));
    }
}

impl Front for Messages {
    fn protocol(&self) -> Protocol {
        Protocol::Messages
    }

    fn parse(&self, body: &Value, found: &mut Found) -> Result<Request, String> {
        let mut request = Request::default();
        let system = content(&body["system"], |block| block_text(block, found))?;
        if !system.is_empty() {
            found.push(&mut request.messages, Message::system(system));
        }
        for message in list(&body["messages"]) {
            parse_message(message, &mut request.messages, found)?;
        }
        for tool in list(&body["tools"]) {
            match text(&tool["type"]) {
                "" | "custom" => {}
                kind if CLIENT_TOOLS.iter().any(|prefix| kind.starts_with(prefix)) => {
                    found.untranslatable(format!("the tool `{kind}`"));
                }
                other => return Err(refusal(&format!("the tool `{other}`"))),
            }
            let (name, description) = (text(&tool["name"]).into(), text(&tool["description"]).into());
            request.tools.push(ToolSpec { name, description, parameters: tool["input_schema"].clone() });
        }
        let choice = &body["tool_choice"];
        found.choose_tool(&mut request, text(&choice["type"]), choice["name"].as_str());
        found.extras.one_tool_at_a_time = choice["disable_parallel_tool_use"] == true;
        let formats = [&body["output_config"]["format"], &body["output_format"]];
        found.extras.format = (formats.into_iter().find_map(|format| format.get("schema")))
            .map(|schema| Format { name: "reply".into(), schema: Some(schema.clone()), strict: false });
        request.max_tokens = positive(body, "max_tokens")?;
        request.stop = strings(&body["stop_sequences"]);
        found.extras.effort = match text(&body["thinking"]["type"]) {
            "disabled" | "between_tools" => Some(Effort::None),
            _ => read_effort(&body["output_config"]["effort"])
                .or(body["thinking"]["budget_tokens"].as_u64().map(effort_of)),
        };
        Ok(request)
    }

    fn pass(&self, body: &mut Value, target: &Target) {
        let limit = target.limit;
        body["max_tokens"] = limit.into();
        // Thinking must fit inside the limit, which we may have lowered.
        if body["thinking"]["budget_tokens"].as_u64().is_some_and(|budget| budget >= limit) {
            match limit / 2 {
                budget @ MIN_THINKING.. => body["thinking"]["budget_tokens"] = budget.into(),
                _ => drop(remove(body, "thinking")),
            }
        }
        if ["enabled", "adaptive"].contains(&text(&body["thinking"]["type"])) {
            remove(body, "temperature");
        }
        shorten_caching(body);
    }

    fn set_effort(&self, body: &mut Value, target: &Target) {
        remove(body, "thinking");
        body.get_mut("output_config").map(|config| remove(config, "effort"));
        // Thinking must fit inside the limit, and leave room for the answer.
        let budget = target.effort.map_or(0, budget_of).min(target.limit / 2);
        let settings = match target.effort {
            None => json!({}),
            Some(Effort::None) => json!({"thinking": {"type": "disabled"}}),
            Some(_) if target.profile.takes_budget && budget < MIN_THINKING => json!({}),
            Some(_) if target.profile.takes_budget => {
                json!({"thinking": {"type": "enabled", "budget_tokens": budget}})
            }
            Some(effort) => json!({"thinking": {"type": "adaptive"}, "output_config": {"effort": effort}}),
        };
        merge_into(body, &settings);
        if !target.profile.thinks(target.effort) {
            // Claude Code asks in it for old thinking to be cleared, which is an error when there is none.
            remove(body, "context_management");
        }
    }

    fn answer(&self, reply: &Reply, id: &str, model: &str, _: &Value) -> Value {
        let Message { content, tool_calls, .. } = &reply.message;
        let words =
            (!content.is_empty() || tool_calls.is_empty()).then(|| json!({"type": "text", "text": content}));
        let blocks: Vec<_> =
            words.into_iter().chain(tool_calls.iter().map(|call| write_call(call, &call.id))).collect();
        let reason = match reply.ending {
            Ending::CutOff => "max_tokens",
            Ending::Refused | Ending::Filtered => "refusal",
            _ if tool_calls.is_empty() => "end_turn",
            _ => "tool_use",
        };
        let usage = reply.usage.unwrap_or_default();
        json!({
            "id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": model, "content": blocks,
            "stop_reason": reason, "stop_sequence": null,
            "usage": {
                "input_tokens": usage.input_tokens.saturating_sub(usage.cached_tokens + usage.cache_write_tokens),
                "cache_read_input_tokens": usage.cached_tokens,
                "cache_creation_input_tokens": usage.cache_write_tokens,
                "output_tokens": usage.output_tokens,
            },
        })
    }

    fn stream(&self, answer: &Value, _: &Value) -> String {
        let mut start = answer.clone();
        set(&mut start, "content", Some(json!([])));
        set(&mut start, "stop_reason", Some(Value::Null));
        let mut events = vec![json!({"type": "message_start", "message": start})];
        for (index, block) in list(&answer["content"]).iter().enumerate() {
            let mut empty = block.clone();
            let mut deltas = Vec::new();
            for field in
                ["text", "thinking", "signature"].into_iter().filter(|field| block[*field].is_string())
            {
                set(&mut empty, field, Some(""));
                deltas.push(json!({"type": format!("{field}_delta"), field: block[field]}));
            }
            if let Some(input) = block.get("input") {
                set(&mut empty, "input", Some(json!({})));
                let input = input.as_str().map_or_else(|| input.to_string(), str::to_owned);
                deltas.push(json!({"type": "input_json_delta", "partial_json": input}));
            }
            events.push(json!({"type": "content_block_start", "index": index, "content_block": empty}));
            events.extend(
                deltas
                    .iter()
                    .map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})),
            );
            events.push(json!({"type": "content_block_stop", "index": index}));
        }
        let ending = json!({"stop_reason": answer["stop_reason"], "stop_sequence": answer["stop_sequence"], "stop_details": answer["stop_details"]});
        events.push(json!({"type": "message_delta", "delta": ending, "usage": answer["usage"]}));
        events.push(json!({"type": "message_stop"}));
        sse::named(events)
    }
}

/// Writing to the hour-long cache costs more than the one rate that we meter.
fn shorten_caching(value: &mut Value) {
    if let Some(control) = value.get_mut("cache_control") {
        remove(control, "ttl");
    }
    for field in ["system", "messages", "tools", "content"] {
        value.get_mut(field).and_then(Value::as_array_mut).into_iter().flatten().for_each(shorten_caching);
    }
}

fn parse_message(message: &Value, messages: &mut Vec<Message>, found: &mut Found) -> Result<(), String> {
    let role = match text(&message["role"]) {
        "system" => Speaker::System,
        "user" => Speaker::User,
        "assistant" => Speaker::Assistant,
        other => return Err(format!("a message has the unknown role `{other}`")),
    };
    let (mut tool_calls, earlier) = (Vec::new(), messages.len());
    let words = content(&message["content"], |block| {
        match text(&block["type"]) {
            "tool_use" => tool_calls.push(read_call(block)),
            "tool_result" => {
                let result = content(&block["content"], |block| block_text(block, found))?;
                found.push(messages, Message::tool(text(&block["tool_use_id"]), result));
            }
            "thinking" | "redacted_thinking" => {}
            _ => return block_text(block, found),
        }
        Ok(String::new())
    })?;
    if !words.is_empty() || messages.len() == earlier {
        found.push(messages, Message { tool_calls, ..Message::new(role, words) });
    }
    Ok(())
}

fn block_text(block: &Value, found: &mut Found) -> Result<String, String> {
    let source = &block["source"];
    match (text(&block["type"]), text(&source["type"])) {
        // It differs from prompt to prompt and means nothing to a model, so it would only spoil a cache.
        ("text", _) if text(&block["text"]).starts_with(BILLING_LINE) => Ok(String::new()),
        ("text", _) => Ok(text(&block["text"]).to_owned()),
        ("tool_reference", _) => Ok(format!("The tool {} can now be called.", text(&block["tool_name"]))),
        ("document", "text") => Ok(text(&source["data"]).to_owned()),
        (kind @ ("image" | "document"), form) => found.attach(
            kind,
            text(&source["media_type"]),
            source["data"].as_str().filter(|_| form == "base64"),
        ),
        _ => found.stranger(block),
    }
}
