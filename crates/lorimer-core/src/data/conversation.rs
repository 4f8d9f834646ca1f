//! Lists of turns, in the shapes of the OpenAI, Anthropic, Inspect, LangChain and ShareGPT formats.

use std::borrow::Cow;

use serde_json::Value;

use super::media::Media;
use super::text::{cell_text, quote, raw_text};
use crate::InputError;
use crate::attachment::Attachment;
use crate::chat::{Message, Speaker};

const MAX_TURNS: usize = 1000;

/// The turns that a cell holds, as JSON or as the text of JSON. `None` if it holds anything else.
pub fn turns_in(cell: &Value) -> Option<Cow<'_, [Value]>> {
    let turns = match cell {
        Value::Array(turns) => Cow::Borrowed(&turns[..]),
        Value::String(text) if text.trim_start().starts_with('[') => {
            Cow::Owned(serde_json::from_str(text).ok()?)
        }
        _ => return None,
    };
    let is_turn = |turn: &Value| speaker_name(turn).is_some() && (content(turn).is_some() || has_calls(turn));
    // A list of people, each with a role and some content, is no conversation.
    let has_speaker = turns.iter().any(|turn| speaker(turn).is_some());
    (has_speaker && turns.iter().all(is_turn)).then_some(turns)
}

/// Whether the last turn is the assistant's, and so is an answer.
pub fn ends_with_reply(turns: &[Value]) -> bool {
    turns.last().and_then(speaker) == Some(Speaker::Assistant)
}

/// A turn's words, without its attachments.
pub fn text_of_turn(turn: &Value) -> String {
    let words = |part: &Value| {
        if part.is_object() { part["text"].as_str().map(str::to_owned) } else { Some(raw_text(part)) }
    };
    cell_text(&parts(turn).iter().filter_map(words).collect::<Vec<_>>().join("\n").into())
}

pub fn read_turns(turns: &[Value], media: &mut Media) -> Result<Vec<Message>, InputError> {
    if turns.len() > MAX_TURNS {
        return Err(InputError::new(
            format!("it has more than the limit of {MAX_TURNS} turns"),
            "Shorten it.",
        ));
    }
    let read = |(turn, number): (&Value, usize)| {
        read_turn(turn, media)
            .map_err(|error| InputError { problem: format!("in turn {number}, {}", error.problem), ..error })
    };
    turns.iter().zip(1..).map(read).collect()
}

fn speaker_name(turn: &Value) -> Option<&str> {
    // OpenAI's evals write the turns of a worked example as the system's, under these names.
    let example = turn["name"].as_str().and_then(|name| name.strip_prefix("example_"));
    example.or_else(|| ["role", "from", "type"].iter().find_map(|key| turn[*key].as_str()))
}

fn speaker(turn: &Value) -> Option<Speaker> {
    match speaker_name(turn)?.trim().to_lowercase().as_str() {
        "system" | "developer" => Some(Speaker::System),
        "user" | "human" => Some(Speaker::User),
        "assistant" | "ai" | "gpt" | "model" => Some(Speaker::Assistant),
        _ => None,
    }
}

fn content(turn: &Value) -> Option<&Value> {
    ["content", "value", "parts"].iter().find_map(|key| turn.get(*key))
}

fn parts(turn: &Value) -> &[Value] {
    let content = content(turn).unwrap_or(&Value::Null);
    content.as_array().map_or(std::slice::from_ref(content), Vec::as_slice)
}

fn has_calls(turn: &Value) -> bool {
    turn["tool_calls"].as_array().is_some_and(|calls| !calls.is_empty()) || turn["function_call"].is_object()
}

fn read_turn(turn: &Value, media: &mut Media) -> Result<Message, InputError> {
    const REMEDY: &str =
        "Keep to turns of the system, the user and the assistant. The harness brings its own tools.";
    let name = speaker_name(turn).unwrap_or_default();
    let role =
        speaker(turn).ok_or_else(|| InputError::new(format!("the role is {}", quote(name)), REMEDY))?;
    if has_calls(turn) {
        return Err(InputError::new("the assistant calls a tool", REMEDY));
    }
    let mut attachments = Vec::new();
    for part in parts(turn).iter().filter(|part| part.is_object()) {
        match part["type"].as_str() {
            None | Some("text" | "input_text" | "output_text") if part["text"].is_string() => {}
            Some("reasoning" | "thinking" | "redacted_thinking") => {}
            Some("image" | "image_url" | "input_image" | "document" | "file" | "input_file") => {
                attachments.push(attachment(part, media)?);
            }
            kind => {
                let problem = format!("a part is of the type {}", quote(kind.unwrap_or_default()));
                return Err(InputError::new(problem, "Keep to text, images and PDFs."));
            }
        }
    }
    if role != Speaker::User && !attachments.is_empty() {
        let problem = format!("the {} has an attachment", role.name());
        return Err(InputError::new(
            problem,
            "Move it to a turn of the user's: providers take it nowhere else.",
        ));
    }
    Ok(Message { attachments, ..Message::new(role, text_of_turn(turn)) })
}

fn attachment(part: &Value, media: &mut Media) -> Result<Attachment, InputError> {
    let at = |places: &[&str]| places.iter().find_map(|place| part.pointer(place)?.as_str());
    if let Some(data) = at(&["/source/data", "/file/file_data", "/file_data", "/image/bytes"]) {
        return media.attach_base64(data);
    }
    let source = at(&["/image_url/url", "/image_url", "/image", "/document", "/source/url", "/url", "/path"]);
    let missing = || InputError::new("an attachment has no content", "Give its path, or a data: URL.");
    media.attach(source.ok_or_else(missing)?)
}
