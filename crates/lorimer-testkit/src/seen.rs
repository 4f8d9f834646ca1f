//! A request as a script sees it, the same in every protocol.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::Protocol;
use crate::prompt::{Prompt, tokens};
use crate::reply::COMMENTARY;

/// One request that the server received.
#[derive(Clone, Debug)]
pub struct Seen {
    pub protocol: Protocol,
    pub path: String,
    pub model: String,
    /// By their names in lower case.
    pub headers: BTreeMap<String, String>,
    pub body: Value,
    /// Every system message, joined by blank lines.
    pub system: String,
    /// The other messages as role and text. The roles are `user`, `assistant` and `tool`.
    pub messages: Vec<(String, String)>,
    /// The names of the tools on offer.
    pub tools: Vec<String>,
}

impl Seen {
    pub(crate) fn read(
        protocol: Protocol,
        path: &str,
        headers: BTreeMap<String, String>,
        body: Value,
    ) -> Self {
        let (mut all, mut tools) = (Vec::new(), Vec::new());
        // Google names the model in the path.
        let in_path = || path.rsplit('/').next().and_then(|last| last.split(':').next()).unwrap_or("");
        let model = body["model"].as_str().unwrap_or_else(in_path).to_owned();
        match protocol {
            Protocol::Chat => {
                all.extend(
                    items(&body["messages"]).map(|each| (words(&each["role"]), words(&each["content"]))),
                );
                tools.extend(items(&body["tools"]).map(|tool| words(&tool["function"]["name"])));
            }
            Protocol::Responses => {
                all = responses_messages(&body);
                tools.extend(items(&body["tools"]).map(|tool| words(&tool["name"])));
            }
            Protocol::Messages => {
                all.push(("system".into(), words(&body["system"])));
                for turn in items(&body["messages"]) {
                    let results = items(&turn["content"]).filter(|block| block["type"] == "tool_result");
                    let results = results.map(|block| words(&block["content"])).collect();
                    add_turn(&mut all, words(&turn["role"]), &turn["content"], results);
                }
                tools.extend(items(&body["tools"]).map(|tool| words(&tool["name"])));
            }
            Protocol::Gemini => {
                all.push(("system".into(), words(&body["systemInstruction"]["parts"])));
                for turn in items(&body["contents"]) {
                    let results = items(&turn["parts"]).filter_map(|part| part.get("functionResponse"));
                    let results = results.map(|result| words(&result["response"]["output"])).collect();
                    add_turn(
                        &mut all,
                        words(&turn["role"]).replace("model", "assistant"),
                        &turn["parts"],
                        results,
                    );
                }
                tools.extend(
                    items(&body["tools"][0]["functionDeclarations"]).map(|tool| words(&tool["name"])),
                );
            }
        }
        let (system, messages): (Vec<_>, _) =
            all.into_iter().partition(|(role, _)| role == "system" || role == "developer");
        let system: Vec<_> =
            system.into_iter().map(|(_, text)| text).filter(|text| !text.is_empty()).collect();
        Self {
            protocol,
            path: path.into(),
            model,
            headers,
            body,
            system: system.join("\n\n"),
            messages,
            tools,
        }
    }

    /// The text of the last user message.
    pub fn last_user(&self) -> &str {
        self.messages.iter().rfind(|(role, _)| role == "user").map_or("", |(_, text)| text)
    }

    /// Whether this is the plain request by which the gateway tells a refused request from a refusing server.
    pub fn is_plain(&self) -> bool {
        self.last_user().ends_with("ready")
    }

    /// Every tool result so far, oldest first.
    pub fn tool_results(&self) -> Vec<&str> {
        self.messages.iter().filter(|(role, _)| role == "tool").map(|(_, text)| text.as_str()).collect()
    }

    /// The size of the prompt, as the server counts it.
    pub fn tokens(&self) -> u64 {
        tokens(Prompt::of(self).bytes())
    }

    /// The limit on the reply, under whichever name it was sent.
    pub fn limit(&self) -> Option<u64> {
        let places = [
            "/max_completion_tokens",
            "/max_tokens",
            "/max_output_tokens",
            "/generationConfig/maxOutputTokens",
        ];
        places.into_iter().find_map(|place| self.body.pointer(place)?.as_u64())
    }
}

fn responses_messages(body: &Value) -> Vec<(String, String)> {
    let mut all = vec![("system".to_owned(), words(&body["instructions"]))];
    all.extend(body["input"].as_str().map(|text| ("user".to_owned(), text.to_owned())));
    for item in items(&body["input"]) {
        let kind = words(&item["type"]);
        if kind.ends_with("_call_output") {
            all.push(("tool".into(), words(&item["output"])));
        } else if item["role"].is_string() && words(&item["content"]) != COMMENTARY {
            all.push((words(&item["role"]), words(&item["content"])));
        } else if kind.ends_with("_call") && all.last().is_none_or(|(role, _)| role != "assistant") {
            all.push(("assistant".into(), String::new()));
        }
    }
    all
}

/// Adds a turn of a protocol that packs tool results, and the messages of one speaker, together.
fn add_turn(all: &mut Vec<(String, String)>, role: String, content: &Value, results: Vec<String>) {
    let mut texts: Vec<_> =
        items(content).filter_map(|part| part["text"].as_str()).map(str::to_owned).collect();
    if role == "assistant" || (texts.is_empty() && results.is_empty()) {
        texts = vec![words(content)];
    }
    all.extend(results.into_iter().map(|result| ("tool".to_owned(), result)));
    all.extend(texts.into_iter().map(|text| (role.clone(), text)));
}

pub(crate) fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// A string, or the text of a list of parts.
pub(crate) fn words(value: &Value) -> String {
    match value.as_str() {
        Some(text) => text.to_owned(),
        None => items(value).filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n"),
    }
}
