//! A rehearsal of a model's real job: two turns, with the settings that a run would send.

use std::time::Instant;

use lorimer_core::chat::{Ending, Message, Reply, Request, ToolSpec};
use lorimer_core::config::EMBEDDING;
use lorimer_core::spend::{Role, Spend};
use serde_json::{Value, json};

use crate::call::{PLAIN_REQUEST, PendingCall, Purpose, unused_key};
use crate::http::Endpoint;
use crate::model::Model;
use crate::wire::dialect::Feature;
use crate::wire::{Embedding, merge_into};
use crate::{CallError, Gateway, Scope, Stop};

const LOCAL_LIMIT: u64 = 8;
/// Makes some 6,000 tokens, which is above the least that any provider caches.
const STOCK_LINES: usize = 450;
const WITH_TOOL: &str =
    "Multiply 37 by 43. Call the `look_up` tool with that product, and then tell me what it said.";
/// The parts of a body that are the conversation, and not settings.
const CONVERSATION: [&str; 8] =
    ["model", "messages", "system", "input", "contents", "systemInstruction", "tools", "prompt_cache_key"];

/// What trying a model showed, and what that cost.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Probe {
    pub observations: Vec<Observation>,
    pub spend: Spend,
}

/// Each that is not `Ok` ends with its remedy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Observation {
    Ok(String),
    Warning(String),
    Failed(String),
}

struct Rehearsal<'a> {
    gateway: &'a Gateway,
    model: &'a Model,
    probe: Probe,
}

impl Gateway {
    /// Calls the model of the table `[models.<table>]`, without its fall-backs and never from the record.
    /// `max_tokens` is the harness's own limit on replies.
    pub async fn probe(
        &self,
        table: &str,
        with_tools: bool,
        max_tokens: Option<u64>,
    ) -> Result<Probe, CallError> {
        let route = self.0.routes.get(table);
        let model = &route.ok_or_else(|| Stop::Auth(format!("there is no [models.{table}]")))?.first;
        let mut rehearsal = Rehearsal { gateway: self, model, probe: Probe::default() };
        let outcome = match model.endpoint() {
            Some(endpoint) if table != EMBEDDING => {
                rehearsal.converse(endpoint, with_tools, max_tokens).await
            }
            _ => rehearsal.call_once().await,
        };
        let mut probe = rehearsal.probe;
        let warnings = self.0.take_warnings(|warned| warned == table).into_iter();
        outcome?;
        probe.observations.extend(warnings.map(Observation::Warning));
        Ok(probe)
    }
}

impl Rehearsal<'_> {
    fn pending_call<'a>(&'a self, request: &'a Request, embedding: Option<&'a Embedding>) -> PendingCall<'a> {
        let role = Role::ALL.into_iter().find(|role| role.name() == self.model.table).unwrap_or(Role::Main);
        let key = unused_key();
        let scope = Scope { role, record: key, owner: key };
        PendingCall {
            gateway: &self.gateway.0,
            scope,
            key,
            request,
            inbound: None,
            embedding,
            purpose: Purpose::Rehearsal,
            on_trouble: &drop,
        }
    }

    async fn call(&mut self, request: &Request, embedding: Option<&Embedding>) -> Result<Reply, CallError> {
        let (answer, spend) = self.pending_call(request, embedding).run(self.model, &[]).await?;
        self.probe.spend += spend;
        Ok(answer.reply)
    }

    fn observe(&mut self, observation: Observation) {
        self.probe.observations.push(observation);
    }

    fn answered(&mut self, began: Instant) {
        let (model, seconds) = (&self.model.settings.model, began.elapsed().as_secs_f64());
        self.observe(Observation::Ok(format!("{model} answered in {seconds:.1} s")));
    }

    /// For a local model, or one that embeds.
    async fn call_once(&mut self) -> Result<(), CallError> {
        let request =
            Request { max_tokens: Some(LOCAL_LIMIT), ..Request::new(vec![Message::user(PLAIN_REQUEST)]) };
        let embedding = (self.model.table == EMBEDDING).then(|| Embedding::coarse(&["ready"]));
        let began = Instant::now();
        self.call(&request, embedding.as_ref()).await?;
        self.answered(began);
        Ok(())
    }

    async fn converse(
        &mut self,
        endpoint: &Endpoint,
        with_tools: bool,
        max_tokens: Option<u64>,
    ) -> Result<(), CallError> {
        // Where input is free, a cache saves nothing, and a small server may have no room for a long prompt.
        let is_paid = self.model.rates.is_some_and(|rates| rates.base.input > 0.0);
        let mut tries_cache = is_paid && self.model.settings.prompt_caching != Some(false);
        let mut request = Request { max_tokens, ..opening(tries_cache, with_tools) };
        let began = Instant::now();
        let first = match self.call(&request, None).await {
            Err(CallError::Rejected { context_overflow: true, .. }) if tries_cache => {
                self.observe(Observation::Warning(
                    "its context is too short for a prompt of some 6,000 tokens, so its cache was not tried. An editor \
                     needs far more: raise the server's context length."
                        .to_owned(),
                ));
                (tries_cache, request) = (false, Request { max_tokens, ..opening(false, with_tools) });
                self.call(&request, None).await?
            }
            outcome => outcome?,
        };
        self.answered(began);
        self.observe(Observation::Ok(self.settings(endpoint, &request)?));
        if !self.is_whole(&first) {
            return Ok(());
        }

        let calls = first.message.tool_calls.clone();
        let has_thought = first.message.opaque.is_some();
        request.messages.push(first.message);
        request.messages.extend(calls.iter().map(|call| Message::tool(&call.id, "The entry is: ready")));
        if calls.is_empty() {
            request.messages.push(Message::user(PLAIN_REQUEST));
        }
        let second = match self.call(&request, None).await {
            Err(CallError::Rejected { message, .. }) => {
                self.observe(Observation::Failed(format!(
                    "the server rejected the second turn: {message}\nA gateway may be changing the model's replies. \
                     Use its route for the vendor's own protocol, as anthropic/NAME or gemini/NAME with `base_url`."
                )));
                return Ok(());
            }
            outcome => outcome?,
        };
        if self.is_whole(&second) {
            let turn = if calls.is_empty() { "its first reply" } else { "a tool's result" };
            let thinking = match (has_thought, endpoint.dialect().takes(Feature::PastReasoning)) {
                (true, true) => "with its thinking sent back",
                (true, false) => "without its thinking",
                (false, _) => "and showed no thinking",
            };
            self.observe(Observation::Ok(format!("it took a second turn after {turn}, {thinking}")));
        }
        if with_tools && calls.is_empty() {
            self.observe(Observation::Warning(
                "it answered in prose when told to call a tool: the server seems to ignore `tools`. Turn on its tool \
                 calling, or use the harness's text tool format."
                    .to_owned(),
            ));
        }
        if let Some(usage) = second.usage.filter(|_| tries_cache) {
            self.observe(match usage.cached_tokens {
                0 => Observation::Warning(
                    "its second turn read nothing from a prompt cache, so a long conversation may cost several times \
                     more. A cache can miss once, so check again. If it stays so, use a gateway's route for the \
                     vendor's own protocol, and see that it keeps `cache_control`."
                        .to_owned(),
                ),
                cached => Observation::Ok(format!(
                    "its second turn read {cached} of {} input tokens from the prompt cache",
                    usage.input_tokens
                )),
            });
        }
        Ok(())
    }

    /// Notes a reply that fell short.
    fn is_whole(&mut self, reply: &Reply) -> bool {
        let Some(shortfall) = reply.shortfall() else { return true };
        let text = format!("its reply to a one-line task {shortfall}. {}", reply.remedy());
        // A low limit may be meant to cut a wordy model short, and a server may give no words after a tool's result.
        let may_be_usable = reply.ending == Ending::Empty || !reply.message.content.trim().is_empty();
        self.observe(if may_be_usable { Observation::Warning(text) } else { Observation::Failed(text) });
        false
    }

    /// Where calls go, and all that they carry but the conversation. Variables stand by their names.
    fn settings(&self, endpoint: &Endpoint, request: &Request) -> Result<String, CallError> {
        let (dialect, settings) = (endpoint.dialect(), &self.model.settings);
        let draft = self.pending_call(request, None).draft(self.model, Some(&dialect))?;
        let mut body: Value = serde_json::from_str(&draft.body).unwrap_or_default();
        merge_into(&mut body, &settings.extra_body.clone().into());
        if let Some(fields) = body.as_object_mut() {
            fields.retain(|name, _| !CONVERSATION.contains(&name.as_str()));
        }
        let from =
            endpoint.address.variable.map(|variable| format!(" (from {variable})")).unwrap_or_default();
        let headers: String =
            settings.headers.iter().map(|(name, value)| format!("\n{name}: {value}")).collect();
        Ok(format!(
            "it is called in {} at {}{from}, with {}, and these settings:\n{body}{headers}",
            dialect.protocol.title(),
            endpoint.place(dialect.protocol),
            endpoint.credentials.source
        ))
    }
}

fn opening(is_long: bool, with_tools: bool) -> Request {
    let mut system = "This is a test of the connection. Do as the user asks, briefly.".to_owned();
    if is_long {
        system += " The stock list below only makes the prompt long enough to be cached.\n";
        system.extend(
            (1..=STOCK_LINES)
                .map(|shelf| format!("\nShelf {shelf} holds {} boxes of brass buckles.", shelf * 7 % 90)),
        );
    }
    let task = if with_tools { WITH_TOOL } else { PLAIN_REQUEST };
    let mut request = Request::new(vec![Message::system(system), Message::user(task)]);
    if with_tools {
        let parameters =
            json!({"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]});
        let description = "Gives the entry that has this number.".to_owned();
        request.tools = vec![ToolSpec { name: "look_up".to_owned(), description, parameters }];
    }
    request
}
