//! What each provider rejects with status 400.
//!
//! A model is taken to be its vendor's newest, unless its name is that of an older one. On Chat Completions, a name
//! that is not OpenAI's is taken for an open model's on a compatible server.

use serde_json::Value;

use crate::prompt::{Prompt, signature};
use crate::seen::{items, words};
use crate::{Protocol, Seen};

/// Google's stand-in for the signature of a call that another model made.
const UNSIGNED: &str = "skip_thought_signature_validator";
const MESSAGES_FIELDS: &str = "model anthropic_version max_tokens messages system tools tool_choice stream thinking \
    output_config stop_sequences metadata cache_control service_tier temperature top_p top_k";

type Verdict = Result<(), String>;

/// From before models thought unasked.
pub(crate) fn is_older(model: &str) -> bool {
    ["-4-5", "gpt-4", "gemini-2.0"].iter().any(|mark| model.contains(mark))
}

pub(crate) fn thinks(seen: &Seen) -> bool {
    let body = &seen.body;
    let is_off = body["thinking"]["type"] == "disabled"
        || body["reasoning"]["effort"] == "none"
        || body["reasoning_effort"] == "none"
        || body["chat_template_kwargs"]["enable_thinking"] == false;
    !is_off && (!is_older(&seen.model) || body["thinking"]["type"] == "enabled")
}

pub(crate) fn check(seen: &Seen, prompt: &Prompt) -> Verdict {
    match seen.protocol {
        Protocol::Chat => chat(seen),
        Protocol::Responses => responses(seen),
        Protocol::Messages => messages(seen, prompt),
        Protocol::Gemini => gemini(seen),
    }
}

fn reject_if(is_wrong: bool, message: impl Into<String>) -> Verdict {
    if is_wrong { Err(message.into()) } else { Ok(()) }
}

fn limit_at_most(seen: &Seen, field: &str, most: u64) -> Verdict {
    let limit = seen.limit().unwrap_or(0);
    reject_if(limit > most, format!("{field}: {limit} > {most}, which is the maximum for {}", seen.model))
}

fn no_sampling(body: &Value) -> Verdict {
    let is_changed = |field: &&str| !body[*field].is_null() && body[*field] != 1 && body[*field] != 1.0;
    match ["temperature", "top_p", "top_k"].into_iter().find(is_changed) {
        Some(field) => Err(format!("Unsupported parameter: '{field}' is not supported with this model.")),
        None => Ok(()),
    }
}

fn tool(name: &Value, schema: &Value) -> Verdict {
    let name = words(name);
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
    reject_if(!is_plain || !(1..=128).contains(&name.len()), format!("the tool name `{name}` is invalid"))?;
    let has_branches = ["anyOf", "oneOf", "allOf"].iter().any(|keyword| schema.get(keyword).is_some());
    reject_if(has_branches, "a tool's schema does not support oneOf, allOf, or anyOf at the top level")?;
    reject_if(schema["type"] != "object", "a tool's schema must have the type `object`")
}

fn each_call_has_its_result(mut calls: Vec<String>, mut results: Vec<String>) -> Verdict {
    calls.sort();
    results.sort();
    reject_if(calls != results, format!("the tool calls {calls:?} are followed by results for {results:?}"))
}

fn chat(seen: &Seen) -> Verdict {
    let (body, is_openais) = (&seen.body, seen.model.contains("gpt-"));
    reject_if(
        body["stream"] != true && !body["stream_options"].is_null(),
        "`stream_options` needs `stream`",
    )?;
    if is_openais && is_older(&seen.model) {
        limit_at_most(seen, "max_tokens", if seen.model.contains("gpt-4.1") { 32_768 } else { 16_384 })?;
        reject_if(!body["reasoning_effort"].is_null(), "Unrecognized request argument: reasoning_effort")?;
    } else if is_openais {
        reject_if(
            thinks(seen) && !seen.tools.is_empty(),
            "Function tools with reasoning are not supported for this model. Use /v1/responses instead.",
        )?;
        reject_if(
            !body["max_tokens"].is_null(),
            "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
        )?;
        reject_if(!body["stop"].is_null(), "Unsupported parameter: 'stop'.")?;
        no_sampling(body)?;
    }
    for declared in items(&body["tools"]).filter(|it| it["type"] == "function" && is_openais) {
        tool(&declared["function"]["name"], &declared["function"]["parameters"])?;
    }
    let messages: Vec<&Value> = items(&body["messages"]).collect();
    for (place, message) in messages.iter().enumerate().filter(|(_, it)| it["role"] != "tool") {
        let results = messages[place + 1..].iter().take_while(|it| it["role"] == "tool");
        let calls: Vec<String> = items(&message["tool_calls"]).map(|call| words(&call["id"])).collect();
        reject_if(
            seen.model.contains("deepseek") && !calls.is_empty() && message["reasoning_content"].is_null(),
            "The `reasoning_content` in the thinking mode must be passed back to the API.",
        )?;
        each_call_has_its_result(calls, results.map(|it| words(&it["tool_call_id"])).collect())?;
    }
    Ok(())
}

fn responses(seen: &Seen) -> Verdict {
    let body = &seen.body;
    reject_if(seen.limit().is_some_and(|limit| limit < 16), "'max_output_tokens' must be 16 or more")?;
    if is_older(&seen.model) {
        reject_if(!body["reasoning"].is_null(), "Unsupported parameter: 'reasoning.effort'.")?;
        reject_if(!body["include"].is_null(), "Encrypted content is not supported with this model.")?;
        reject_if(!body["prompt_cache_options"].is_null(), "Unsupported parameter: 'prompt_cache_options'.")?;
    } else {
        limit_at_most(seen, "max_output_tokens", 128_000)?;
        let effort = words(&body["reasoning"]["effort"]);
        let is_below = effort == "minimal" || (effort == "none" && seen.model.contains("gpt-6.2"));
        reject_if(is_below, format!("Unsupported value: '{effort}' is not a supported 'reasoning.effort'."))?;
        no_sampling(body)?;
    }
    for declared in items(&body["tools"]).filter(|it| it["type"] == "function") {
        tool(&declared["name"], &declared["parameters"])?;
    }
    let input: Vec<&Value> = items(&body["input"]).collect();
    for (place, item) in input.iter().enumerate().filter(|(_, item)| item["type"] == "reasoning") {
        let (id, encrypted) = (words(&item["id"]), words(&item["encrypted_content"]));
        if encrypted.is_empty() && body["store"] != false {
            continue;
        }
        reject_if(encrypted.is_empty(), format!("Item with id '{id}' not found. Items are not persisted."))?;
        let (thought, signed) = encrypted.rsplit_once('|').unwrap_or_default();
        reject_if(
            signed != signature(&seen.model, thought, None),
            "The encrypted content could not be verified.",
        )?;
        let is_followed =
            input.get(place + 1).is_some_and(|next| next["role"] == "assistant" || next["role"].is_null());
        reject_if(!is_followed, format!("Item '{id}' was provided without its required following item."))?;
    }
    let ids = |ending: &str| {
        let of_kind = input.iter().filter(|item| words(&item["type"]).ends_with(ending));
        of_kind.map(|item| words(&item["call_id"])).collect()
    };
    each_call_has_its_result(ids("_call"), ids("_output"))
}

fn messages(seen: &Seen, prompt: &Prompt) -> Verdict {
    let (body, is_old) = (&seen.body, is_older(&seen.model));
    let has_version = seen.headers.contains_key("anthropic-version") || body["anthropic_version"].is_string();
    reject_if(!has_version, "anthropic-version: header is required")?;
    let fields =
        body.as_object().into_iter().flatten().filter(|_| !seen.headers.contains_key("anthropic-beta"));
    for (field, _) in fields {
        let is_known = MESSAGES_FIELDS.split_whitespace().any(|known| known == field);
        reject_if(!is_known, format!("{field}: Extra inputs are not permitted"))?;
    }
    reject_if(seen.limit().is_none(), "max_tokens: Field required")?;
    limit_at_most(seen, "max_tokens", if is_old { 64_000 } else { 128_000 })?;
    let thinking = words(&body["thinking"]["type"]);
    let is_unsupported = match thinking.as_str() {
        "adaptive" => is_old,
        "enabled" | "disabled" => seen.model.contains("-5-6"),
        _ => false,
    };
    reject_if(is_unsupported, format!("\"thinking.type.{thinking}\" is not supported for this model."))?;
    if let Some(budget) = body["thinking"]["budget_tokens"].as_u64() {
        reject_if(
            budget < 1024 || Some(budget) >= seen.limit(),
            "`budget_tokens` must be from 1024 to `max_tokens`",
        )?;
    }
    if !is_old || thinks(seen) {
        no_sampling(body)?;
        let is_forced = ["any", "tool"].contains(&words(&body["tool_choice"]["type"]).as_str());
        reject_if(is_forced, "tool_choice: a forced tool choice is not supported for this model.")?;
    }
    for declared in items(&body["tools"]).filter(|it| it.get("input_schema").is_some()) {
        tool(&declared["name"], &declared["input_schema"])?;
    }
    let marks = prompt.0.iter().filter(|block| block.is_marked).count();
    reject_if(
        marks > 4,
        format!("A maximum of 4 blocks with cache_control may be provided. Found {marks}."),
    )?;

    let turns: Vec<&Value> = items(&body["messages"]).collect();
    let ids = |turn: Option<&&Value>, field: &str, kind: &str| -> Vec<String> {
        let blocks = turn.into_iter().flat_map(|turn| items(&turn["content"]));
        blocks.filter(|block| block["type"] == kind).map(|block| words(&block[field])).collect()
    };
    for (place, turn) in turns.iter().enumerate() {
        let is_blank = |block: &Value| block["type"] == "text" && words(&block["text"]).trim().is_empty();
        reject_if(items(&turn["content"]).any(is_blank), "text content blocks must be non-empty")?;
        each_call_has_its_result(
            ids(Some(turn), "id", "tool_use"),
            ids(turns.get(place + 1), "tool_use_id", "tool_result"),
        )?;
    }
    let drops_stale = body["thinking"]["block_binding"]["prefix_mismatch_behavior"] == "drop_block";
    for block in prompt.0.iter().filter(|block| block.value["type"] == "thinking") {
        let (thought, given) = (words(&block.value["thinking"]), words(&block.value["signature"]));
        let unbound = signature(&seen.model, &thought, None);
        let signed_text = |signature: &str| signature.rsplit_once('-').map(|(start, _)| start.to_owned());
        reject_if(signed_text(&given) != signed_text(&unbound), "Invalid `signature` in `thinking` block")?;
        reject_if(
            !is_old && !drops_stale && given != signature(&seen.model, &thought, Some(block.before)),
            "Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
        )?;
    }
    Ok(())
}

fn gemini(seen: &Seen) -> Verdict {
    let config = &seen.body["generationConfig"];
    limit_at_most(seen, "maxOutputTokens", if is_older(&seen.model) { 8192 } else { 65_536 })?;
    let level = words(&config["thinkingConfig"]["thinkingLevel"]);
    let is_known = ["", "LOW", "MEDIUM", "HIGH", "XHIGH"].contains(&level.as_str());
    reject_if(!is_known, format!("Thinking level {level} is not supported for this model."))?;
    let turns: Vec<&Value> = items(&seen.body["contents"]).collect();
    let names = |turn: Option<&&Value>, kind: &str| -> Vec<String> {
        let parts = turn.into_iter().flat_map(|turn| items(&turn["parts"]));
        parts.filter_map(|part| part.get(kind)).map(|part| words(&part["name"])).collect()
    };
    for (place, turn) in turns.iter().enumerate() {
        each_call_has_its_result(
            names(Some(turn), "functionCall"),
            names(turns.get(place + 1), "functionResponse"),
        )?;
        let first_call = items(&turn["parts"]).find(|part| part["functionCall"].is_object());
        let Some(call) = first_call.filter(|_| !is_older(&seen.model)) else { continue };
        let given = words(&call["thoughtSignature"]);
        reject_if(given.is_empty(), "Function call is missing a thought_signature.")?;
        let (thought, signed) = given.rsplit_once('|').unwrap_or_default();
        reject_if(
            given != UNSIGNED && signed != signature(&seen.model, thought, None),
            "Corrupted thought signature.",
        )?;
    }
    Ok(())
}
