//! Sends each turn back as it came, where the provider will take it so.
//!
//! Current Claude models sign a thinking block together with all that came before it, and refuse it once the system
//! prompt, the tools or an earlier message has changed. So each reply keeps a hash of what preceded it, and goes back
//! without its thinking when that no longer matches.

use std::borrow::Cow;

use lorimer_core::Digest;
use lorimer_core::chat::{Message, Request};
use serde_json::{Value, json};

use super::{Protocol, Target};
use crate::wire::dialect::Feature;

/// Stands in for a forced tool choice, which some models reject.
const CALL_A_TOOL: &str = "Your next reply must be a call to one of the tools.";

/// A request as it can be sent to one model.
pub(crate) struct History<'a> {
    pub request: Cow<'a, Request>,
    pub binding: Binding,
}

/// What a request's reply will be bound to.
#[derive(Default)]
pub(crate) struct Binding {
    /// For each message, a hash of the tools and of the conversation up to its end.
    pub prefixes: Vec<Digest>,
    /// The request ends with [`CALL_A_TOOL`].
    asks_for_tool: bool,
}

/// An earlier reply, as its provider wrote it.
pub(super) struct Turn<'a> {
    pub data: &'a Value,
    /// Its text and calls are still those of `data`. If not, only the reasoning that led up to them can go back.
    pub is_unchanged: bool,
}

impl<'a> History<'a> {
    pub fn prepare(mut request: Cow<'a, Request>, target: &Target) -> Self {
        let mut prefix = Digest::of([json!(request.tools).to_string()]);
        let mut prefixes = Vec::new();
        let mut place = 0;
        while let Some(message) = request.messages.get(place) {
            let seal = target.seal(message);
            let followed_request = seal.is_some_and(|seal| seal["asked_for_tool"] == true);
            let bound_to = seal.map(|seal| seal["prefix"].clone());
            if followed_request {
                request.to_mut().messages.insert(place, Message::user(CALL_A_TOOL));
                prefix = extend(prefix, &request.messages[place], target);
                prefixes.push(prefix);
                place += 1;
            }
            let is_stale = |bound_to: Value| target.dialect.binds_thinking && bound_to != json!(prefix);
            if bound_to.is_some_and(|it| is_stale(it) || !target.dialect.takes(Feature::PastReasoning)) {
                request.to_mut().messages[place].opaque = None;
            }
            prefix = extend(prefix, &request.messages[place], target);
            prefixes.push(prefix);
            place += 1;
        }
        let asks_for_tool = request.require_tool && !request.tools.is_empty() && !target.forces_tools;
        if asks_for_tool {
            let request = request.to_mut();
            request.require_tool = false;
            request.messages.push(Message::user(CALL_A_TOOL));
            prefixes.push(extend(prefix, &request.messages[place], target));
        }
        Self { request, binding: Binding { prefixes, asks_for_tool } }
    }
}

impl Binding {
    /// Wraps the provider's own form of a reply with what says when it may go back.
    pub fn seal(&self, reply: &mut Message, protocol: Protocol, model: &str) {
        // Servers refuse a history that has broken JSON in it.
        let is_sound = reply.tool_calls.iter().all(|call| call.arguments.is_object());
        let said = is_sound.then(|| said(reply));
        reply.opaque = reply.opaque.take().map(|data| {
            json!({
                "protocol": protocol.name(), "model": model, "prefix": self.prefixes.last(),
                "asked_for_tool": self.asks_for_tool, "said": said, "data": data,
            })
        });
    }
}

impl Target<'_> {
    /// Another model, such as a fall-back, would refuse the signatures.
    fn seal<'m>(&self, message: &'m Message) -> Option<&'m Value> {
        let is_own =
            |seal: &&Value| seal["protocol"] == self.dialect.protocol.name() && seal["model"] == self.name;
        message.opaque.as_ref().filter(is_own)
    }

    pub(super) fn turn<'m>(&self, message: &'m Message) -> Option<Turn<'m>> {
        self.seal(message)
            .map(|seal| Turn { data: &seal["data"], is_unchanged: seal["said"] == json!(said(message)) })
    }
}

/// A hash of a message's text and calls.
fn said(message: &Message) -> Digest {
    Digest::of([message.content.trim(), &json!(message.tool_calls).to_string()])
}

fn extend(prefix: Digest, message: &Message, target: &Target) -> Digest {
    let calls = json!(message.tool_calls).to_string();
    let result_of = message.tool_call_id.as_deref().unwrap_or_default();
    let reasoning = if target.seal(message).is_some() { "with reasoning" } else { "" };
    let text = Digest::of([message.role.name(), &message.content, &calls, result_of, reasoning]);
    Digest::of([prefix, text].into_iter().chain(message.attachments.iter().map(|it| it.id)))
}
