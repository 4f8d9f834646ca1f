//! One try of a call: written for a model, bounded in cost, sent and read.

use std::borrow::Cow;

use lorimer_core::chat::{Ending, Reply};
use reqwest::header::HeaderMap;
use serde_json::{Value, json};

use crate::CallError;
use crate::call::PendingCall;
use crate::fault::{Fault, Kind};
use crate::http::Endpoint;
use crate::model::{Backend, Bound, Model, default_limit};
use crate::profile::{Family, MIN_THINKING};
use crate::wire::caching::Caching;
use crate::wire::dialect::{Dialect, Feature};
use crate::wire::history::{Binding, History};
use crate::wire::{ACCOUNT_DISABLED, Protocol, Target, crossing};

/// No model writes more. Reserving for such a request would stop the run, for a fault of one harness.
const MAX_OUTPUT: u64 = 1_000_000;
/// Responses refuses a lower limit.
const MIN_RESPONSES_LIMIT: u64 = 16;
/// A token is at least one byte, so the request's length bounds its tokens but for what the server adds.
const TEMPLATE_TOKENS: u64 = 128;
const TOOL_TEMPLATE_TOKENS: u64 = 1024;
const ATTACHMENT_TOKENS: u64 = 50_000;
/// A few kilobytes of PDF can be hundreds of pages, so only the largest context window bounds a request that has one.
const DOCUMENT_TOKENS: u64 = 1_000_000;

/// A request written for one model. For a local model it is empty.
#[derive(Default)]
pub(crate) struct Draft {
    pub body: String,
    pub bound: Bound,
    /// The limit on the reply.
    pub limit: u64,
    /// The client's own body, passed through.
    native: bool,
    binding: Binding,
}

impl PendingCall<'_> {
    /// The settings that the request is sent with, as far as the model takes them.
    fn target<'a>(&'a self, model: &'a Model, dialect: &'a Dialect) -> Target<'a> {
        let (settings, profile) = (&model.settings, &model.profile);
        let extras = self.inbound.map(|inbound| &inbound.extras);
        let clients_effort = extras.and_then(|it| it.effort).filter(|_| dialect.takes(Feature::ClientEffort));
        let effort = settings.effort.or(clients_effort).and_then(|effort| profile.nearest_effort(effort));
        let asked = self.request.max_tokens.into_iter().chain(settings.max_tokens).min();
        // The user may know better than the profile how much the model can write.
        let max_output = dialect.max_output.filter(|_| settings.max_tokens.is_none());
        let limit =
            max_output.into_iter().chain(dialect.room).fold(asked.unwrap_or(default_limit(effort)), u64::min);
        let samples = profile.takes_sampling(effort) && dialect.takes(Feature::Sampling);
        if !samples && settings.temperature.is_some() {
            self.gateway
                .warn(model, "sampling", || "rejects `temperature`, so none is sent. Remove it.".into());
        }
        if settings.effort.is_some() && effort.is_none() {
            self.gateway
                .warn(model, "effort", || "does not reason, so no `effort` is sent. Remove it.".into());
        }
        let thinks_on_budget =
            profile.family == Family::Claude && profile.takes_budget && profile.thinks(effort);
        if settings.effort.is_some() && thinks_on_budget && limit < 2 * MIN_THINKING {
            self.gateway.warn(model, "room", || {
                format!(
                    "has no room to think within {limit} tokens, so no `effort` is sent. Raise `max_tokens`."
                )
            });
        }
        if !dialect.takes(Feature::PastReasoning) {
            self.gateway.warn(model, "past reasoning", || {
                "rejects its own earlier thinking, so turns go back without it. Behind a gateway, use its route for the \
                 vendor's own protocol."
                    .into()
            });
        }
        Target {
            name: &model.name,
            profile,
            dialect,
            limit: if dialect.protocol == Protocol::Responses {
                limit.max(MIN_RESPONSES_LIMIT)
            } else {
                limit
            },
            effort,
            effort_is_users: settings.effort.is_some(),
            samples,
            temperature: self.request.temperature.or(settings.temperature).filter(|_| samples),
            forces_tools: profile.takes_forced_tool(effort) && dialect.takes(Feature::ForcedTool),
            extras,
            caching: Caching::default(),
        }
    }

    /// `dialect` is `None` for a local model.
    pub fn draft(&self, model: &Model, dialect: Option<&Dialect>) -> Result<Draft, CallError> {
        let protocol = dialect.map(|dialect| dialect.protocol);
        let native = self.inbound.filter(|inbound| Some(inbound.front.protocol()) == protocol);
        let extras = self.inbound.map(|inbound| &inbound.extras);
        let untranslatable = |what: &str| {
            CallError::rejected(format!(
                "{what} cannot be translated for {}. Leave that out, or use a client of its own protocol.",
                model.label()
            ))
        };
        if let (None, Some(what)) = (native, extras.and_then(|extras| extras.untranslatable.as_ref())) {
            return Err(untranslatable(what));
        }
        let Some((endpoint, dialect)) = model.endpoint().zip(dialect) else {
            crate::local::accept(self.request, extras)?;
            return Ok(Draft::default());
        };
        if let Some(embedding) = self.embedding {
            let mut body = embedding.write(dialect.protocol, &model.name).map_err(untranslatable)?;
            endpoint.complete(&mut body);
            let body = body.to_string();
            let bound = Bound { input: body.len() as u64 + TEMPLATE_TOKENS, output: 0 };
            return Ok(Draft { body, bound, ..Draft::default() });
        }
        let target = self.target(model, dialect);
        let limit = target.limit;
        let (mut body, binding) = match native {
            Some(inbound) => (inbound.pass(&target), Binding::default()),
            None => self.write(model, target).map_err(untranslatable)?,
        };
        dialect.protocol.ask_for_stream(&mut body, dialect);
        // The trainer never sees a model's thinking, so a model that it may train does none.
        if model.settings.weights.is_some() {
            body["chat_template_kwargs"] = json!({"enable_thinking": false});
        }
        endpoint.complete(&mut body);
        let body = body.to_string();
        let bound = self.bound(&body, limit);
        if bound.output > MAX_OUTPUT {
            let message = format!("it allows {} tokens of reply, and the most is {MAX_OUTPUT}", bound.output);
            return Err(CallError::rejected(message));
        }
        Ok(Draft { body, bound, limit, native: native.is_some(), binding })
    }

    /// The body of a request that is our own, or is translated from a client's.
    fn write(&self, model: &Model, target: Target) -> Result<(Value, Binding), &'static str> {
        let protocol = target.dialect.protocol;
        let request = match self.inbound {
            Some(_) => Cow::Owned(crossing::outward(self.request, protocol)),
            None => Cow::Borrowed(self.request),
        };
        let History { request, binding } = History::prepare(request, &target);
        let caching = Caching::plan(&request, &binding.prefixes, &model.prefixes, &target);
        Ok((protocol.wire().write(&request, &Target { caching, ..target })?, binding))
    }

    fn bound(&self, body: &str, limit: u64) -> Bound {
        let own = || self.request.attachments();
        let own_bytes = own().map(|it| it.data.len() as u64).sum();
        let (attachments, attached_bytes, choices) =
            self.inbound.map_or((own().count() as u64, own_bytes, 1), |inbound| {
                (inbound.attachments, inbound.image_bytes, inbound.extras.choices.max(1))
            });
        let template = if self.request.tools.is_empty() { TEMPLATE_TOKENS } else { TOOL_TEMPLATE_TOKENS };
        let has_document =
            self.inbound.is_some_and(|inbound| inbound.extras.has_document) || own().any(|it| it.is_pdf());
        Bound {
            input: (body.len() as u64).saturating_sub(attached_bytes)
                + template
                + attachments * ATTACHMENT_TOKENS
                + if has_document { DOCUMENT_TOKENS } else { 0 },
            output: limit.saturating_mul(choices),
        }
    }

    /// The reply, with the provider's own body if the request was passed through, or the vectors of an embedding.
    pub async fn exchange(
        &self,
        model: &Model,
        dialect: Option<&Dialect>,
        draft: &Draft,
    ) -> Result<(Reply, Option<Value>), Fault> {
        let protocol = dialect.map_or(Protocol::Chat, |dialect| dialect.protocol);
        let Some(embedding) = self.embedding else {
            return match &model.backend {
                Backend::Http(endpoint) => self.converse(model, endpoint, protocol, draft).await,
                Backend::Local(local) => Ok((local.complete(self, &model.settings).await?, None)),
            };
        };
        let (vectors, usage) = match &model.backend {
            Backend::Local(local) => local.embed(embedding).await?,
            Backend::Http(endpoint) => {
                let body = endpoint
                    .send(protocol, draft.body.clone(), &HeaderMap::new(), &self.gateway.secrets)
                    .await?;
                embedding.read(protocol, &body).map_err(Fault::lost)?
            }
        };
        Ok((Reply { usage, ..Reply::default() }, Some(embedding.as_kept(vectors))))
    }

    async fn converse(
        &self,
        model: &Model,
        endpoint: &Endpoint,
        protocol: Protocol,
        draft: &Draft,
    ) -> Result<(Reply, Option<Value>), Fault> {
        let secrets = &self.gateway.secrets;
        let forwarded = self.inbound.filter(|_| draft.native).map(|inbound| inbound.headers.clone());
        let body =
            endpoint.send(protocol, draft.body.clone(), &forwarded.unwrap_or_default(), secrets).await?;
        // The trainer must see all that a model wrote.
        let keeps_inline_thinking = model.settings.weights.is_some();
        let mut reply = protocol.read(&body, self.key, keeps_inline_thinking).map_err(Fault::lost)?;
        if reply.detail.as_deref() == Some(ACCOUNT_DISABLED) {
            let message =
                format!("the provider has limited this account under its policy ({ACCOUNT_DISABLED})");
            return Err(Fault::new(Kind::Auth, message));
        }
        // Arguments and text may have been unescaped or joined since the body was redacted.
        secrets.redact(&mut reply.message.content);
        for call in &mut reply.message.tool_calls {
            secrets.redact_json(&mut call.arguments);
        }
        match draft.native {
            // A client that speaks the protocol sends its turns back itself.
            true => reply.message.opaque = None,
            false => draft.binding.seal(&mut reply.message, protocol, &model.name),
        }
        model.prefixes.note(&draft.binding.prefixes, protocol, &model.profile);
        if self.inbound.is_some() && !draft.native {
            crossing::homeward(&mut reply, self.request, self.key);
        }
        // Responses has no stop sequences, and the others limit theirs.
        let stops = self.request.stop.iter().filter(|stop| !draft.native && !stop.is_empty());
        if let Some(end) = stops.filter_map(|stop| reply.message.content.find(stop)).min() {
            reply.message.content.truncate(end);
            (reply.ending, reply.detail) = (Ending::Complete, None);
        }
        Ok((reply, draft.native.then_some(body)))
    }
}
