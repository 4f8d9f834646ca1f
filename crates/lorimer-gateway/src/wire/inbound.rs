//! A request as a proxied program wrote it.

use lorimer_core::Digest;
use lorimer_core::attachment::Attachment;
use lorimer_core::chat::{Message, Reply, Request, Speaker};
use lorimer_core::config::Effort;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::{Protocol, Target, attachment, list, remove, set, text};
use crate::wire::dialect::Feature;

/// Headers that change how a provider reads a body in its own protocol.
const FORWARDED: [&str; 3] = ["anthropic-beta", "openai-beta", "x-openai-internal-codex-responses-lite"];

/// Fields that differ between two runs of one program and do not shape the reply.
const VOLATILE: &[&str] = &[
    "model",
    "stream",
    "stream_options",
    "metadata",
    "client_metadata",
    "user",
    "safety_identifier",
    "prompt_cache_key",
];

/// Fields that give the provider work of its own, reach other models or stored data, or have no bound in cost.
const REFUSED: &[&str] = &[
    "web_search_options",
    "search_parameters",
    "enable_search",
    "data_sources",
    "plugins",
    "mcp_servers",
    "container",
    "background",
    "previous_response_id",
    "conversation",
    "prompt",
    "models",
    "fallbacks",
    "preset",
    "audio",
    "prediction",
    "best_of",
];
const PLAIN_TIERS: &[&str] = &["auto", "default", "flex", "standard", "standard_only"];

/// A protocol, as spoken to a proxied program.
pub(crate) trait Front: Sync {
    fn protocol(&self) -> Protocol;
    /// Reads `body`, and notes in `found` what a [`Request`] cannot hold. The error says why it is refused.
    fn parse(&self, body: &Value, found: &mut Found) -> Result<Request, String>;
    /// Readies a client's body for a provider of the same protocol. Its model and temperature are set already.
    fn pass(&self, body: &mut Value, target: &Target);
    /// Replaces the effort in a body of this protocol with the target's.
    fn set_effort(&self, body: &mut Value, target: &Target);
    /// The body that answers `asked` with `reply`.
    fn answer(&self, reply: &Reply, id: &str, model: &str, asked: &Value) -> Value;
    /// A whole answer as a stream of events.
    fn stream(&self, answer: &Value, asked: &Value) -> String;
}

/// What a client asked for beyond a [`Request`].
#[derive(Default)]
pub(crate) struct Extras {
    pub format: Option<Format>,
    pub top_p: Option<f64>,
    pub effort: Option<Effort>,
    pub one_tool_at_a_time: bool,
    pub choices: u64,
    /// It holds a file such as a PDF.
    pub has_document: bool,
    /// The first thing in it that only a provider of its own protocol can take.
    pub untranslatable: Option<String>,
}

/// The reply must be JSON.
pub(crate) struct Format {
    pub name: String,
    pub schema: Option<Value>,
    pub strict: bool,
}

#[derive(Default)]
pub(crate) struct Found {
    pub extras: Extras,
    /// Of the message that is being read.
    loose: Vec<Attachment>,
    attachments: u64,
    image_bytes: u64,
}

pub(crate) struct Inbound {
    pub front: &'static dyn Front,
    pub body: Value,
    /// Those of the client's headers that go with its body.
    pub headers: HeaderMap,
    pub extras: Extras,
    /// Images and files, whose tokens their bytes do not bound.
    pub attachments: u64,
    pub image_bytes: u64,
}

impl Inbound {
    pub fn parse(
        front: &'static dyn Front,
        body: Value,
        headers: &HeaderMap,
    ) -> Result<(Self, Request), String> {
        if !body.is_object() {
            return Err("the body must be a JSON object".into());
        }
        if let Some(field) = REFUSED.iter().find(|field| is_set(&body[**field])) {
            return Err(refusal(&format!("`{field}`")));
        }
        for field in ["service_tier", "speed"] {
            if is_set(&body[field]) && !PLAIN_TIERS.contains(&text(&body[field])) {
                return Err(format!(
                    "`{field}` is {}, whose price Lorimer cannot meter. Leave it out.",
                    body[field]
                ));
            }
        }
        let mut found = Found::default();
        let mut request = front.parse(&body, &mut found)?;
        if request.messages.is_empty() {
            return Err("the request has no messages".into());
        }
        request.temperature = body["temperature"].as_f64();
        found.extras.top_p = body["top_p"].as_f64();
        let Found { extras, attachments, image_bytes, .. } = found;
        let headers = headers.iter().filter(|(name, _)| FORWARDED.contains(&name.as_str()));
        let headers = headers.map(|(name, value)| (name.clone(), value.clone())).collect();
        Ok((Self { front, body, headers, extras, attachments, image_bytes }, request))
    }

    /// Names the request for the record.
    pub fn digest(&self) -> Digest {
        let fields = self.body.as_object().into_iter().flatten();
        let mut parts: Vec<_> = (fields.filter(|(field, _)| !VOLATILE.contains(&field.as_str())))
            .map(|(field, value)| match field.as_str() {
                "input" => format!("{field}={}", without_random_ids(value)),
                _ => format!("{field}={value}"),
            })
            .collect();
        parts.sort();
        parts.push(self.front.protocol().name().to_owned());
        Digest::of(parts)
    }

    /// The body for a provider of the client's own protocol.
    ///
    /// One that was written for another model is fitted to this one. One that names this model keeps even what the
    /// model rejects, since the program would meet that rejection where its user runs it.
    pub fn pass(&self, target: &Target) -> Value {
        let mut body = self.body.clone();
        set(&mut body, "model", Some(target.name));
        set(&mut body, "temperature", target.temperature);
        let is_for_another = self.body["model"] != target.name;
        if is_for_another && !target.samples {
            for field in ["temperature", "top_p", "top_k"] {
                remove(&mut body, field);
            }
        }
        let choice = &body["tool_choice"];
        let is_forced = !["", "auto", "none", "allowed_tools"]
            .contains(&choice.as_str().unwrap_or(text(&choice["type"])));
        if is_for_another && is_forced && !target.forces_tools {
            remove(&mut body, "tool_choice");
        }
        let knows_efforts = target.profile.is_known() || !target.dialect.takes(Feature::ClientEffort);
        if target.effort_is_users || (is_for_another && knows_efforts && self.extras.effort.is_some()) {
            self.front.set_effort(&mut body, target);
        }
        // Writing to a longer cache costs more than the one rate that we meter.
        body.get_mut("prompt_cache_options").map(|options| remove(options, "ttl"));
        // Other names for the limit, by which some servers would let a client pass ours.
        for field in ["max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict"] {
            remove(&mut body, field);
        }
        self.front.pass(&mut body, target);
        body
    }
}

impl Found {
    pub(super) fn untranslatable(&mut self, what: impl Into<String>) {
        self.extras.untranslatable.get_or_insert_with(|| what.into());
    }

    /// Notes an image, a file or audio, and gives its stand-in for the trace. `data` is `None` unless it is in the
    /// request itself: as a data URL, or as base64 of `media_type`.
    pub(super) fn attach(
        &mut self,
        kind: &str,
        media_type: &str,
        data: Option<&str>,
    ) -> Result<String, String> {
        let data = data.ok_or_else(|| refusal(&format!("{kind} input by address or id")))?;
        self.attachments += 1;
        if kind == "image" {
            self.image_bytes += data.len() as u64;
        }
        self.extras.has_document |= kind != "image" && kind != "audio";
        match attachment::read(media_type, data) {
            Some(attachment) => self.loose.push(attachment),
            None => self.untranslatable(format!("this kind of {kind} input")),
        }
        Ok(format!("[{kind}]"))
    }

    /// Adds a message, which holds whatever was attached since the last one.
    pub(super) fn push(&mut self, messages: &mut Vec<Message>, message: Message) {
        if !self.loose.is_empty() && matches!(message.role, Speaker::System | Speaker::Assistant) {
            self.untranslatable(format!("an image or a file in a message of the {}", message.role.name()));
        }
        messages.push(Message { attachments: std::mem::take(&mut self.loose), ..message });
    }

    /// Notes a part of a kind that we do not know, and gives its stand-in.
    pub(super) fn stranger(&mut self, part: &Value) -> Result<String, String> {
        if points_outside(part) {
            return Err(refusal(&format!("`{}` content by address or id", text(&part["type"]))));
        }
        self.untranslatable(format!("`{}` content", text(&part["type"])));
        Ok(format!("[{}]", text(&part["type"])))
    }

    /// Reads a response format in the shape that OpenAI's protocols share.
    pub(super) fn openai_format(&mut self, kind: &Value, details: &Value) {
        match text(kind) {
            "" | "text" => {}
            "json_object" | "json_schema" => {
                self.extras.format = Some(Format {
                    name: details["name"].as_str().unwrap_or("reply").to_owned(),
                    schema: details.get("schema").cloned(),
                    strict: details["strict"] == true,
                });
            }
            other => self.untranslatable(format!("the response format `{other}`")),
        }
    }

    /// Applies a `tool_choice`, given as its mode and the tool that it names.
    pub(super) fn choose_tool(&mut self, request: &mut Request, mode: &str, name: Option<&str>) {
        match (mode, name) {
            (_, Some(name)) => {
                request.tools.retain(|tool| tool.name == name);
                request.require_tool = true;
            }
            ("" | "auto", _) => {}
            ("none", _) => request.tools.clear(),
            ("required" | "any", _) => request.require_tool = true,
            (other, _) => self.untranslatable(format!("the tool choice `{other}`")),
        }
    }
}

pub(super) fn refusal(what: &str) -> String {
    format!(
        "{what} is not allowed: it would have the provider reach beyond this request, at a cost that cannot be \
         bounded. Send everything in the request itself, and run tools in your own program."
    )
}

/// Content that is a string, or a list of parts that `read` turns into text.
pub(super) fn content(
    value: &Value,
    read: impl FnMut(&Value) -> Result<String, String>,
) -> Result<String, String> {
    let parts = match value {
        Value::String(text) => return Ok(text.clone()),
        Value::Null | Value::Array(_) => list(value),
        _ => return Err("a message's content must be a string or a list of parts".into()),
    };
    let mut texts = parts.iter().map(read).collect::<Result<Vec<_>, _>>()?;
    texts.retain(|text| !text.is_empty());
    Ok(texts.join("\n"))
}

pub(super) fn positive(body: &Value, field: &str) -> Result<Option<u64>, String> {
    match &body[field] {
        Value::Null => Ok(None),
        value => (value.as_u64().filter(|number| *number > 0).map(Some))
            .ok_or_else(|| format!("`{field}` must be a whole number above 0")),
    }
}

pub(super) fn data_url(url: &Value) -> Option<&str> {
    url.as_str().filter(|url| url.starts_with("data:"))
}

pub(super) fn strings(value: &Value) -> Vec<String> {
    list(value).iter().chain([value]).filter_map(Value::as_str).map(str::to_owned).collect()
}

pub(super) fn is_set(value: &Value) -> bool {
    !matches!(value, Value::Null | Value::Bool(false))
        && value.as_array().is_none_or(|items| !items.is_empty())
}

/// Codex gives each item a new UUID in every run, which would keep its requests from ever being found in the record.
fn without_random_ids(input: &Value) -> Value {
    let is_random =
        |id: &str| id.rsplit('_').next().is_some_and(|end| end.split('-').map(str::len).eq([8, 4, 4, 4, 12]));
    let mut input = input.clone();
    for item in input.as_array_mut().into_iter().flatten().filter(|item| is_random(text(&item["id"]))) {
        remove(item, "id");
    }
    input
}

fn points_outside(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(points_outside),
        Value::Object(fields) => fields.iter().any(|(name, field)| {
            let address = name.ends_with("url") || name.ends_with("uri") || name == "file_id";
            (address && field.is_string() && data_url(field).is_none()) || points_outside(field)
        }),
        _ => false,
    }
}
