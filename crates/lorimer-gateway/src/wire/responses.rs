//! OpenAI's Responses, used without state: every request holds the whole conversation.

use lorimer_core::chat::{Ending, Message, Reply, Request, Speaker};
use serde_json::{Value, json};

use super::history::Turn;

use super::inbound::{Found, content, data_url, positive, refusal};
use super::responses_tools::{answer_call, is_call, names, parse_tools, read_call};
use super::{
    Front, Protocol, Target, Wire, arguments_object, list, merge_into, now, openai_usage, read_effort,
    remove, schema, set, some, sse, text, with_parts,
};
use crate::wire::dialect::Feature;

pub(crate) struct Responses;

impl Wire for Responses {
    fn write(&self, request: &Request, target: &Target) -> Result<Value, &'static str> {
        let mut input = Vec::new();
        for (place, message) in request.messages.iter().enumerate() {
            match message.role {
                Speaker::Assistant => input.extend(write_turn(message, target)),
                Speaker::Tool => {
                    let output = with_parts(
                        &message.content,
                        "input_text",
                        super::attachment::parts(message, Protocol::Responses),
                    );
                    input.push(json!({"type": "function_call_output", "call_id": message.tool_call_id, "output": output}));
                }
                role => {
                    input.push(json!({"role": role.name(), "content": write_content(place, message, target)}))
                }
            }
        }
        let mut body = json!({"model": target.name, "store": false});
        body["input"] = input.into();
        set(&mut body, "prompt_cache_key", target.caching.key.as_deref());
        if target.caching.is_marked {
            // Unless told otherwise, the provider writes the whole prompt to its cache, and charges for that.
            body["prompt_cache_options"] =
                json!({"mode": if target.caching.continues { "implicit" } else { "explicit" }});
        }
        self.set_effort(&mut body, target);
        if target.dialect.takes(Feature::EncryptedReasoning) {
            body["include"] = json!(["reasoning.encrypted_content"]);
        }
        if !request.tools.is_empty() {
            // `strict` is on unless turned off, and makes every optional argument required.
            let tools = request.tools.iter().map(|tool| {
                json!({
                    "type": "function", "name": tool.name, "description": tool.description,
                    "parameters": schema(&tool.parameters), "strict": false,
                })
            });
            body["tools"] = tools.collect();
            set(&mut body, "tool_choice", request.require_tool.then_some("required"));
            set(&mut body, "parallel_tool_calls", target.one_tool_at_a_time().then_some(false));
        }
        body["max_output_tokens"] = target.limit.into();
        set(&mut body, "temperature", target.temperature);
        set(&mut body, "top_p", target.top_p());
        let format = target.format().map(|format| match &format.schema {
            Some(schema) => {
                json!({"type": "json_schema", "name": format.name, "schema": schema, "strict": format.strict})
            }
            None => json!({"type": "json_object"}),
        });
        set(&mut body, "text", format.map(|format| json!({"format": format})));
        Ok(body)
    }

    fn fold(&self, events: Vec<Value>) -> Option<Value> {
        let mut items = Vec::new();
        for mut event in events {
            let status = match text(&event["type"]) {
                "response.completed" => "completed",
                "response.incomplete" => "incomplete",
                "response.failed" => "failed",
                "response.output_item.done" => {
                    items.extend(remove(&mut event, "item"));
                    continue;
                }
                _ => continue,
            };
            let mut body = remove(&mut event, "response")?;
            set(&mut body, "status", Some(status));
            // Some servers do not repeat the items at the end.
            if list(&body["output"]).is_empty() {
                set(&mut body, "output", Some(items));
            }
            return Some(body);
        }
        None
    }

    fn read(&self, body: &Value) -> Option<Reply> {
        if !["", "completed", "incomplete"].contains(&text(&body["status"])) {
            return None;
        }
        let mut message = Message::assistant("");
        let items = body["output"].as_array()?;
        message.tool_calls = items.iter().filter(|item| is_call(item)).map(read_call).collect();
        // Commentary says what the model is about to do. Beside a call it is the turn's text, and it is never an answer.
        let counts = |item: &&Value| item["phase"] != "commentary" || !message.tool_calls.is_empty();
        let parts_of = |field: &str| -> Vec<String> {
            let messages = items.iter().filter(|item| item["type"] == "message").filter(counts);
            let texts =
                messages.map(|item| list(&item["content"]).iter().map(|part| text(&part[field])).collect());
            texts.filter(|text: &String| !text.is_empty()).collect()
        };
        let (content, refusal) = (parts_of("text").join("\n"), parts_of("refusal").join(" "));
        message.content = content;
        let holds_more = items.iter().any(|item| is_reusable_reasoning(item) || item["phase"].is_string());
        message.opaque = holds_more.then(|| body["output"].clone());
        let (ending, detail) = match (text(&body["status"]), text(&body["incomplete_details"]["reason"])) {
            ("incomplete", "content_filter") => (Ending::Filtered, None),
            ("incomplete", "max_output_tokens") => (Ending::CutOff, None),
            ("incomplete", reason) => (Ending::CutOff, Some(reason.to_owned())),
            _ if !refusal.is_empty() => (Ending::Refused, Some(refusal)),
            _ => (Ending::Complete, None),
        };
        Some(Reply {
            message,
            ending,
            detail,
            usage: openai_usage(&body["usage"], "input_tokens", "output_tokens", "input_tokens_details"),
        })
    }
}

/// One with only an id names something that was not stored, and would be refused.
fn is_reusable_reasoning(item: &Value) -> bool {
    item["type"] == "reasoning"
        && (item["encrypted_content"].is_string() || !list(&item["content"]).is_empty())
}

fn write_content(place: usize, message: &Message, target: &Target) -> Value {
    let attached = super::attachment::parts(message, Protocol::Responses);
    // The provider's own breakpoint covers the end of a conversation that goes on.
    if !target.caching.marks(place) || !attached.is_empty() || message.content.is_empty() {
        return with_parts(&message.content, "input_text", attached);
    }
    json!([{"type": "input_text", "text": message.content, "prompt_cache_breakpoint": {"mode": "explicit"}}])
}

fn write_turn(message: &Message, target: &Target) -> Vec<Value> {
    let turn = target.turn(message);
    let earlier = turn.as_ref().map_or(&[][..], |turn| list(turn.data));
    let lost_reasoning =
        earlier.iter().any(|item| item["type"] == "reasoning" && !is_reusable_reasoning(item));
    // An item's id ties it to the reasoning before it, so items go back as they came only if all of them can.
    if matches!(turn, Some(Turn { is_unchanged: true, .. })) && !lost_reasoning {
        return earlier.to_vec();
    }
    let mut items: Vec<Value> =
        earlier.iter().take_while(|item| is_reusable_reasoning(item)).cloned().collect();
    if !message.content.is_empty() || message.tool_calls.is_empty() {
        let mut item = json!({"role": "assistant", "content": message.content});
        let phase = if message.tool_calls.is_empty() { "final_answer" } else { "commentary" };
        set(&mut item, "phase", earlier.iter().any(|item| item["phase"].is_string()).then_some(phase));
        items.push(item);
    }
    items.extend(message.tool_calls.iter().map(|call| {
        let arguments = arguments_object(call).to_string();
        json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments})
    }));
    items
}

impl Front for Responses {
    fn protocol(&self) -> Protocol {
        Protocol::Responses
    }

    fn parse(&self, body: &Value, found: &mut Found) -> Result<Request, String> {
        let mut request = Request::default();
        request.messages.extend(body["instructions"].as_str().map(Message::system));
        request.messages.extend(body["input"].as_str().map(Message::user));
        parse_tools(&body["tools"], &mut request, found)?;
        for item in list(&body["input"]) {
            parse_item(item, &mut request, found)?;
        }
        let choice = &body["tool_choice"];
        found.choose_tool(
            &mut request,
            choice.as_str().unwrap_or(text(&choice["type"])),
            choice["name"].as_str(),
        );
        found.openai_format(&body["text"]["format"]["type"], &body["text"]["format"]);
        found.extras.one_tool_at_a_time = body["parallel_tool_calls"] == false;
        request.max_tokens = positive(body, "max_output_tokens")?;
        found.extras.effort = read_effort(&body["reasoning"]["effort"]);
        Ok(request)
    }

    fn pass(&self, body: &mut Value, target: &Target) {
        body["max_output_tokens"] = target.limit.into();
    }

    fn set_effort(&self, body: &mut Value, target: &Target) {
        match target.effort {
            Some(effort) => merge_into(body, &json!({"reasoning": {"effort": effort}})),
            None => drop(remove(body, "reasoning")),
        }
    }

    fn answer(&self, reply: &Reply, id: &str, model: &str, asked: &Value) -> Value {
        let Message { content, tool_calls, .. } = &reply.message;
        let mut output = Vec::new();
        if !content.is_empty() || tool_calls.is_empty() {
            let part = match reply.ending {
                Ending::Refused => {
                    json!({"type": "refusal", "refusal": reply.detail.as_deref().unwrap_or_default()})
                }
                _ => json!({"type": "output_text", "text": content, "annotations": []}),
            };
            output.push(("msg", json!({"type": "message", "role": "assistant", "content": [part]})));
        }
        output.extend(tool_calls.iter().map(|call| answer_call(call, asked)));
        let output = output.into_iter().enumerate().map(|(place, (prefix, mut item))| {
            item["id"] = format!("{prefix}_{id}{place}").into();
            item["status"] = "completed".into();
            item
        });
        let usage = reply.usage.map(|usage| {
            json!({
                "input_tokens": usage.input_tokens,
                "input_tokens_details": {"cached_tokens": usage.cached_tokens},
                "output_tokens": usage.output_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": usage.input_tokens + usage.output_tokens,
            })
        });
        let incomplete = match reply.ending {
            Ending::CutOff => Some("max_output_tokens"),
            Ending::Filtered => Some("content_filter"),
            _ => None,
        };
        json!({
            "id": format!("resp_{id}"), "object": "response", "created_at": now(), "model": model,
            "status": if incomplete.is_some() { "incomplete" } else { "completed" },
            "incomplete_details": incomplete.map(|reason| json!({"reason": reason})),
            "error": null, "output": output.collect::<Vec<_>>(), "usage": usage,
            "tools": list(&asked["tools"]), "tool_choice": "auto", "parallel_tool_calls": true,
        })
    }

    fn stream(&self, answer: &Value, _: &Value) -> String {
        let mut opening = answer.clone();
        set(&mut opening, "status", Some("in_progress"));
        set(&mut opening, "output", Some(json!([])));
        set(&mut opening, "usage", Some(Value::Null));
        let mut events = vec![
            json!({"type": "response.created", "response": opening}),
            json!({"type": "response.in_progress", "response": opening}),
        ];
        for (index, item) in list(&answer["output"]).iter().enumerate() {
            events.extend(item_events(item).into_iter().map(|mut event| {
                event["output_index"] = index.into();
                event["item_id"] = item["id"].clone();
                event
            }));
        }
        let last =
            if answer["status"] == "incomplete" { "response.incomplete" } else { "response.completed" };
        events.push(json!({"type": last, "response": answer}));
        sse::named(events.into_iter().enumerate().map(|(number, mut event)| {
            event["sequence_number"] = number.into();
            event
        }))
    }
}

fn item_events(item: &Value) -> Vec<Value> {
    let mut empty = item.clone();
    let mut events = Vec::new();
    let mut argument_events = |field: &str, name: &str| {
        set(&mut empty, field, Some(""));
        events.push(json!({"type": format!("response.{name}.delta"), "delta": item[field]}));
        events
            .push(json!({"type": format!("response.{name}.done"), "name": item["name"], field: item[field]}));
    };
    match text(&item["type"]) {
        "function_call" => argument_events("arguments", "function_call_arguments"),
        "custom_tool_call" => argument_events("input", "custom_tool_call_input"),
        "message" => {
            set(&mut empty, "content", Some(json!([])));
            for (index, part) in list(&item["content"]).iter().enumerate() {
                let (kind, field) =
                    if part["type"] == "refusal" { ("refusal", "refusal") } else { ("output_text", "text") };
                let mut blank = part.clone();
                set(&mut blank, field, Some(""));
                let mut steps = [
                    json!({"type": "response.content_part.added", "part": blank}),
                    json!({"type": format!("response.{kind}.delta"), "delta": part[field], "logprobs": []}),
                    json!({"type": format!("response.{kind}.done"), field: part[field], "logprobs": []}),
                    json!({"type": "response.content_part.done", "part": part}),
                ];
                steps.iter_mut().for_each(|step| step["content_index"] = index.into());
                events.extend(steps);
            }
        }
        _ => {}
    }
    events.insert(0, json!({"type": "response.output_item.added", "item": empty}));
    events.push(json!({"type": "response.output_item.done", "item": item}));
    events
}

fn parse_item(item: &Value, request: &mut Request, found: &mut Found) -> Result<(), String> {
    let mut words = |value: &Value| {
        content(value, |part| match text(&part["type"]) {
            "input_text" | "output_text" | "text" => Ok(text(&part["text"]).to_owned()),
            // One agent's words to another are encrypted only where OpenAI's own model wrote them.
            kind @ ("refusal" | "encrypted_content") => Ok(text(&part[kind]).to_owned()),
            "input_image" => {
                found.attach("image", "", data_url(&part["image_url"]).filter(|_| part["file_id"].is_null()))
            }
            "input_file" => {
                let inline = part["file_id"].is_null() && part["file_url"].is_null();
                found.attach("file", "", inline.then(|| text(&part["file_data"])))
            }
            _ => found.stranger(part),
        })
    };
    let message = match (text(&item["type"]), text(&item["role"])) {
        ("message" | "", "system" | "developer") => Message::system(words(&item["content"])?),
        ("message" | "", "user") | ("agent_message", _) => Message::user(words(&item["content"])?),
        ("message" | "", "assistant") => Message::assistant(words(&item["content"])?),
        ("message", other) => return Err(format!("a message has the unknown role `{other}`")),
        ("item_reference" | "", _) => return Err(refusal("an `item_reference`")),
        _ if is_call(item) => {
            let last = request.messages.pop_if(|last| last.role == Speaker::Assistant);
            let mut message = last.unwrap_or_else(|| Message::assistant(""));
            message.tool_calls.push(read_call(item));
            message
        }
        ("function_call_output" | "custom_tool_call_output", _) => {
            Message::tool(text(&item["call_id"]), words(&item["output"])?)
        }
        ("tool_search_output", _) => {
            parse_tools(&item["tools"], request, found)?;
            let result = match some(names(&item["tools"])) {
                Some(names) => format!("These tools can now be called: {}.", names.join(", ")),
                None => "No tool was found.".to_owned(),
            };
            Message::tool(text(&item["call_id"]), result)
        }
        ("additional_tools", _) => return parse_tools(&item["tools"], request, found),
        ("reasoning", _) => return Ok(()),
        _ => return found.stranger(item).map(drop),
    };
    found.push(&mut request.messages, message);
    Ok(())
}
