//! One call, from its first try to its last fall-back.

use std::sync::Arc;
use std::time::Instant;

use lorimer_core::Digest;
use lorimer_core::chat::{Message, Reply, Request, Speaker};
use lorimer_core::spend::{Role, Spend};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::draft::Draft;
use crate::fault::{Fault, Kind};
use crate::gateway::Shared;
use crate::model::{Backend, Model};
use crate::wire::{Dialect, Embedding, Inbound};
use crate::{CallError, Recorded, Scope, Settlement, Stop};

/// What any working model answers.
pub(crate) const PLAIN_REQUEST: &str = "Reply with the one word: ready";
const DEFAULT_RETRIES: u32 = 2;
/// A rate limit passes by itself, so it is retried this many times more often.
const RATE_LIMIT_PATIENCE: u32 = 4;

/// A reply as the ledger keeps it, for good: add optional fields, and rename nothing.
#[derive(Serialize, Deserialize)]
pub(crate) struct Answer {
    version: u32,
    pub model: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attempted_models: Vec<String>,
    pub reply: Reply,
    /// The provider's own body, when the request was passed through. For an embedding, the vectors.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub native: Option<Value>,
    /// How long the try that succeeded took.
    pub millis: u64,
}

impl Answer {
    const VERSION: u32 = 1;

    pub fn decode(body: &str) -> Option<Self> {
        serde_json::from_str::<Self>(body).ok().filter(|answer| answer.version == Self::VERSION)
    }
}

pub(crate) struct Errand<'a> {
    pub gateway: &'a Shared,
    pub scope: Scope,
    pub key: Digest,
    pub request: &'a Request,
    pub inbound: Option<&'a Inbound>,
    /// What to embed, in place of the request, which is then empty.
    pub embedding: Option<&'a Embedding>,
    /// Told of each failed try that is not the request's own fault.
    pub on_trouble: &'a (dyn Fn(CallError) + Sync),
}

impl Errand<'_> {
    pub async fn run(&self, first: &Model, fallbacks: &[Arc<Model>]) -> Result<(Answer, Spend), CallError> {
        let ends_the_call =
            |error: &CallError| matches!(error, CallError::Stop(Stop::Budget | Stop::Ledger(_)));
        let mut failure = match self.try_first_model(first).await {
            Err(error) if !ends_the_call(&error) && !matches!(error, CallError::Rejected { .. }) => error,
            outcome => return outcome,
        };
        let mut attempted = vec![first.settings.model.clone()];
        for model in fallbacks {
            match self.try_model(model, &attempted).await {
                Ok(answered) => {
                    let why = failure.to_string().lines().next().unwrap_or_default().to_owned();
                    self.gateway
                        .warn(first, "fall-back", || format!("fell back to {}: {why}", model.label()));
                    return Ok(answered);
                }
                Err(error) if ends_the_call(&error) => return Err(error),
                // Even a rejection here is part of the outage: the first model might have taken the request.
                Err(error) => {
                    if let CallError::Outage(story) = &mut failure {
                        let why = if let CallError::Outage(why) = error { why } else { error.to_string() };
                        *story += &format!("; then {}", why.lines().next().unwrap_or_default());
                    }
                }
            }
            attempted.push(model.settings.model.clone());
        }
        Err(failure)
    }

    /// A refusal is the request's own fault only if the server then answers a plain request, and refuses this one
    /// again. Its words prove nothing: spending limits and bad settings come with the same status as a bad request.
    async fn try_first_model(&self, model: &Model) -> Result<(Answer, Spend), CallError> {
        let was_sent =
            || matches!(model.backend, Backend::Http(_)) && self.draft(model, &self.target(model)).is_ok();
        match self.try_model(model, &[]).await {
            Err(CallError::Rejected { .. }) if was_sent() => {}
            outcome => return outcome,
        }
        // A server that takes no system message refuses every harness that has a prompt.
        let has_system = self.request.messages.iter().any(|message| message.role == Speaker::System);
        let system = has_system.then(|| Message::system("Follow the instruction."));
        let request = Request::new(system.into_iter().chain([Message::user(PLAIN_REQUEST)]).collect());
        let embedding = Embedding::coarse(&["ready"]);
        let embedding = self.embedding.and(Some(&embedding));
        let plain = Errand { key: unused_key(), request: &request, inbound: None, embedding, ..*self };
        match plain.try_model(model, &[]).await {
            Err(CallError::Rejected { message, .. }) => {
                return Err(Stop::Refused(format!("{}: {message}", model.label())).into());
            }
            outcome => outcome?,
        };
        self.try_model(model, &[]).await
    }

    async fn try_model(&self, model: &Model, attempted: &[String]) -> Result<(Answer, Spend), CallError> {
        let retries = model.settings.retries.unwrap_or(DEFAULT_RETRIES);
        let (mut failures, mut rate_limits, mut adapted) = (0, 0, false);
        loop {
            let (dialect, fault) = match self.try_once(model, attempted).await? {
                Ok(answered) => return Ok(answered),
                Err(failed) => failed,
            };
            if let Backend::Http(endpoint) = &model.backend
                && !adapted
                && endpoint.adapt(dialect, &fault)
            {
                adapted = true;
                continue;
            }
            let error = self.explain(model, &fault);
            let (count, allowed) = match fault.kind {
                Kind::RateLimit => (&mut rate_limits, retries.saturating_mul(RATE_LIMIT_PATIENCE)),
                _ => (&mut failures, retries),
            };
            if !matches!(error, CallError::Rejected { .. }) {
                (self.on_trouble)(error.clone());
            }
            if !fault.retry || *count >= allowed {
                return Err(error);
            }
            tokio::time::sleep(fault.pause(*count)).await;
            *count += 1;
        }
    }

    /// The outer error is ours, and final for this model. The inner one is the server's, and may be retried.
    async fn try_once(
        &self,
        model: &Model,
        attempted: &[String],
    ) -> Result<Result<(Answer, Spend), (Dialect, Fault)>, CallError> {
        let usable = || model.disabled.get().map_or(Ok(()), |stop| Err(stop.clone()));
        let permit = model.limiter.acquire().await;
        usable()?;
        let target = self.target(model);
        let Draft { body, bound, native } = self.draft(model, &target)?;
        if let Backend::Local(local) = &model.backend {
            local
                .load(self.embedding.is_some())
                .await
                .map_err(|why| Stop::Auth(format!("{} cannot be loaded: {why}", model.label())))?;
        }
        let reservation = self.gateway.budget.reserve(self.scope.role, || model.need(bound)).await?;
        if let Err(stop) = usable() {
            reservation.settle(Settlement::Refused)?;
            return Err(stop.into());
        }

        let began = Instant::now();
        let (reply, native) = match self.exchange(model, &target, body, native).await {
            Ok(exchanged) => exchanged,
            Err(fault) => {
                reservation.settle(if fault.lost { Settlement::Lost } else { Settlement::Refused })?;
                if fault.kind == Kind::RateLimit {
                    permit.rate_limited();
                }
                return Ok(Err((target.dialect, fault)));
            }
        };
        let millis = began.elapsed().as_millis() as u64;
        model.learn(bound, reply.usage);
        let spend = self.bill(model, &reply, reservation.usd);
        let (model, attempted_models) = (model.settings.model.clone(), attempted.to_vec());
        let answer = Answer { version: Answer::VERSION, model, attempted_models, reply, native, millis };
        let body = serde_json::to_string(&answer).map_err(|error| Stop::Ledger(error.to_string()))?;
        let recorded = Recorded { owner: self.scope.owner, body, spend };
        // A fall-back's reply must never be replayed as the measured model's. An editor's only resumes its own work.
        let key =
            if attempted.is_empty() || self.scope.role == Role::Editor { self.key } else { unused_key() };
        reservation.settle(Settlement::Answered { key, recorded })?;
        permit.succeeded();
        Ok(Ok((answer, spend)))
    }

    fn bill(&self, model: &Model, reply: &Reply, reserved: f64) -> Spend {
        let mut spend = Spend { calls: 1, unpriced_calls: model.rates.is_none().into(), ..Spend::default() };
        let Some(usage) = reply.usage else {
            let text = || "reports no token counts, so each call is charged at its worst case.".into();
            self.gateway.warn(model, "usage", text);
            return Spend { usd: reserved, ..spend };
        };
        (spend.input_tokens, spend.output_tokens) = (usage.input_tokens, usage.output_tokens);
        spend.usd = model.rates.map_or(0.0, |rates| rates.cost(usage));
        if self.gateway.budget.is_capped() && spend.usd > reserved {
            self.gateway.warn(model, "excess", || {
                "reported more tokens than were sent or allowed. Later calls reserve that much more.".into()
            });
        }
        let least = fewest_tokens(self.request);
        if least >= 1000 && usage.input_tokens < least / 2 {
            self.gateway.warn(model, "truncation", || {
                format!(
                    "was sent about {least} tokens or more and counted {}: the server seems to truncate prompts. \
                     Raise its context length.",
                    usage.input_tokens
                )
            });
        }
        spend
    }

    fn explain(&self, model: &Model, fault: &Fault) -> CallError {
        let story = format!("{}: {}", model.label(), fault.message);
        let stop = match (fault.kind, &model.backend) {
            (Kind::Transient | Kind::RateLimit, _) => return CallError::Outage(story),
            (Kind::Rejected | Kind::Overflow, _) => {
                self.gateway.warn(model, "rejection", || format!("rejected a request: {}", fault.message));
                let context_overflow = fault.kind == Kind::Overflow;
                return CallError::Rejected { context_overflow, message: fault.message.clone() };
            }
            (Kind::Credit, _) => Stop::Credit(story),
            (Kind::Auth, Backend::Http(endpoint)) => Stop::Auth(format!("{story}\n{}", endpoint.key_advice)),
            (Kind::Missing, Backend::Http(endpoint)) => Stop::Auth(format!(
                "{story}\nCheck `model` and `base_url`: the call went to {}.",
                endpoint.place()
            )),
            (Kind::Auth | Kind::Missing, Backend::Local(_)) => Stop::Auth(story),
        };
        model.disabled.get_or_init(|| stop).clone().into()
    }
}

/// A key that no request will look up.
pub(crate) fn unused_key() -> Digest {
    Digest(fastrand::u128(..).to_le_bytes())
}

/// A low guess at a request's tokens: one for each word, and one more for each six bytes of a long word.
fn fewest_tokens(request: &Request) -> u64 {
    let words = request.messages.iter().flat_map(|message| message.content.split_ascii_whitespace());
    words.map(|word| word.len().div_ceil(6) as u64).sum()
}
