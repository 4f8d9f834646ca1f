//! One try of a call: written for a model, bounded in cost, sent and read.

use lorimer_core::chat::Reply;
use serde_json::Value;

use crate::CallError;
use crate::call::Errand;
use crate::fault::Fault;
use crate::model::{Backend, Bound, Model};
use crate::wire::{Dialect, Protocol, Target, crossing};

/// The limit on a reply where one is needed and nobody gave one.
const DEFAULT_LIMIT: u64 = 4096;
/// Codex gives none, and reasons and writes whole files within it.
const AGENT_LIMIT: u64 = 16_384;
/// No model writes more. Reserving for such a request would stop the run, for a fault of one harness.
const MOST_OUTPUT: u64 = 1_000_000;
/// A token is at least one byte, so the request's length bounds its tokens but for what the server adds.
const TEMPLATE_TOKENS: u64 = 128;
const TOOL_TEMPLATE_TOKENS: u64 = 1024;
const ATTACHMENT_TOKENS: u64 = 50_000;
/// A few kilobytes of PDF can be hundreds of pages, so only the largest context window bounds a request that has one.
const DOCUMENT_TOKENS: u64 = 1_000_000;

/// A request written for one model.
#[derive(Default)]
pub(crate) struct Draft {
    pub body: String,
    pub bound: Bound,
    /// The client's own body, passed through.
    pub native: bool,
}

impl Errand<'_> {
    pub fn target<'a>(&'a self, model: &'a Model) -> Target<'a> {
        let asked = [self.request.max_tokens, model.settings.max_tokens].into_iter().flatten().min();
        let mut limit = asked;
        let mut dialect = Dialect::default();
        if let Backend::Http(endpoint) = &model.backend {
            let needed = self.gateway.budget.is_capped() || endpoint.protocol == Protocol::Messages;
            // Responses refuses a limit under 16.
            let least = if endpoint.protocol == Protocol::Responses { 16 } else { 1 };
            let speaks_responses = self.inbound.is_some_and(|it| it.front.protocol() == Protocol::Responses);
            let default =
                if speaks_responses && !self.request.tools.is_empty() { AGENT_LIMIT } else { DEFAULT_LIMIT };
            limit = asked.or(needed.then_some(default)).map(|limit| limit.max(least));
            dialect = endpoint.dialect();
        }
        Target {
            name: &model.name,
            limit,
            temperature: self.request.temperature.or(model.settings.temperature),
            dialect,
            extras: self.inbound.map(|inbound| &inbound.extras),
        }
    }

    pub fn draft(&self, model: &Model, target: &Target) -> Result<Draft, CallError> {
        let protocol = match &model.backend {
            Backend::Http(endpoint) => Some(endpoint.protocol),
            Backend::Local(_) => None,
        };
        let native = self.inbound.filter(|inbound| Some(inbound.front.protocol()) == protocol);
        let untranslatable = |what: &str| {
            CallError::rejected(format!(
                "{what} cannot be translated for {}. Leave that out, or use a client of its own protocol.",
                model.label()
            ))
        };
        if let (None, Some(what)) = (native, target.extras.and_then(|extras| extras.untranslatable.as_ref()))
        {
            return Err(untranslatable(what));
        }
        let Some(protocol) = protocol else {
            crate::local::accept(self.request, target)?;
            return Ok(Draft::default());
        };
        if let Some(embedding) = self.embedding {
            let body = embedding.write(protocol, target.name).map_err(untranslatable)?.to_string();
            let bound = Bound { input: body.len() as u64 + TEMPLATE_TOKENS, output: 0 };
            return Ok(Draft { body, bound, native: false });
        }
        let body = match (native, self.inbound) {
            (Some(inbound), _) => Ok(inbound.pass(target)),
            (None, Some(_)) => protocol.wire().write(&crossing::outward(self.request, protocol), target),
            (None, None) => protocol.wire().write(self.request, target),
        };
        let mut body = body.map_err(untranslatable)?;
        // The trainer never sees a model's thinking, so a model that it may train does none.
        if model.settings.weights.is_some() {
            body["chat_template_kwargs"] = serde_json::json!({"enable_thinking": false});
        }
        let body = body.to_string();
        let (attachments, attached_bytes, choices) = self.inbound.map_or((0, 0, 1), |inbound| {
            (inbound.attachments, inbound.image_bytes, inbound.extras.choices.max(1))
        });
        let template = if self.request.tools.is_empty() { TEMPLATE_TOKENS } else { TOOL_TEMPLATE_TOKENS };
        let bound = Bound {
            input: (body.len() as u64).saturating_sub(attached_bytes)
                + template
                + attachments * ATTACHMENT_TOKENS
                + if target.extras.is_some_and(|extras| extras.has_document) { DOCUMENT_TOKENS } else { 0 },
            output: target.limit.unwrap_or(DEFAULT_LIMIT).saturating_mul(choices),
        };
        if self.gateway.budget.is_capped() && bound.output > MOST_OUTPUT {
            let message =
                format!("it allows {} tokens of reply, and the most is {MOST_OUTPUT}", bound.output);
            return Err(CallError::rejected(message));
        }
        Ok(Draft { body, bound, native: native.is_some() })
    }

    pub async fn exchange(
        &self,
        model: &Model,
        target: &Target<'_>,
        body: String,
        native: bool,
    ) -> Result<(Reply, Option<Value>), Fault> {
        if let Some(embedding) = self.embedding {
            let (vectors, usage) = match &model.backend {
                Backend::Local(local) => local.embed(embedding).await?,
                Backend::Http(endpoint) => {
                    let body = endpoint.send(body, None, &self.gateway.secrets).await?;
                    embedding.read(endpoint.protocol, &body).map_err(Fault::lost)?
                }
            };
            return Ok((Reply { usage, ..Reply::default() }, Some(embedding.as_kept(vectors))));
        }
        let endpoint = match &model.backend {
            Backend::Http(endpoint) => endpoint,
            Backend::Local(local) => {
                return Ok((local.complete(self.request, target, self.key).await?, None));
            }
        };
        let beta = self.inbound.filter(|_| native).and_then(|inbound| inbound.beta.as_deref());
        let body = endpoint.send(body, beta, &self.gateway.secrets).await?;
        let mut reply = endpoint.protocol.read(&body, self.key, target).map_err(Fault::lost)?;
        if self.inbound.is_some() && !native {
            crossing::homeward(&mut reply, self.request, self.key);
        }
        // Arguments and text may have been unescaped or joined since the body was struck.
        self.gateway.secrets.strike(&mut reply.message.content);
        for call in &mut reply.message.tool_calls {
            self.gateway.secrets.strike_json(&mut call.arguments);
        }
        // Responses has no stop sequences, and the others limit theirs.
        let stops = self.request.stop.iter().filter(|stop| !native && !stop.is_empty());
        if let Some(end) = stops.filter_map(|stop| reply.message.content.find(stop)).min() {
            reply.message.content.truncate(end);
            reply.truncated = false;
        }
        Ok((reply, native.then_some(body)))
    }
}
