//! The one sandboxed Python process in which a rollout's scripts run.

use std::time::Duration;

use lorimer_core::chat::Message;
use lorimer_core::spend::Spend;
use lorimer_core::text;
use lorimer_core::trace::{Event, Tracer};
use lorimer_gateway::{Pass, Session};
use lorimer_sandbox::Policy;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::context::fault_of;
use super::hooks::{Context, Fault};
use crate::process::Allowance;
use crate::spec::Limits;
use crate::{Isolation, Lines, RunError};

/// The workspace is taken off the import path, since the model writes to it.
const START: &str =
    "import sys; sys.path[:] = filter(None, sys.path); from lorimer._host import Host; Host().serve()";
/// What one call of a script may ask of the runtime, and attach to the trace.
const MAX_NEEDS: usize = 1000;
const MAX_NEED_BYTES: usize = 1 << 20;

pub(crate) struct Host {
    lines: Lines,
    /// The scripts' own session, so that their calls are traced apart from the conversation.
    door: Option<(Session, Pass)>,
    /// How many calls that session may make.
    calls: u64,
    /// How much of that session's spend is in the trace already.
    traced: Spend,
    /// Why it cannot be spoken to again.
    broken: Option<String>,
}

/// What a script may ask for in the middle of a call.
#[derive(Deserialize)]
#[serde(tag = "need", rename_all = "snake_case")]
enum Need {
    Messages,
    Labels,
    Spend,
    Nearest { count: usize, query: Option<String> },
    Note { name: String, value: Value },
    Reward { amount: f64 },
}

impl Host {
    /// With no session, its scripts can call no model.
    pub async fn start(
        isolation: &Isolation,
        mut policy: Policy,
        session: Option<&Session>,
        limits: Limits,
    ) -> Result<Self, RunError> {
        let mut door = None;
        if let Some(session) = session.map(|session| session.child(Tracer::default())) {
            let pass = isolation.admit(&mut policy, &session).await?;
            door = Some((session, pass));
        }
        let argv = ["python3", "-c", START].map(String::from);
        Ok(Self {
            lines: Lines::open(&**isolation.sandbox()?, &policy, &argv).await?,
            door,
            calls: limits.script_calls(),
            traced: Spend::default(),
            broken: None,
        })
    }

    /// One request and its reply. A halt's cause completes a sentence that starts with the script's name.
    pub async fn exchange(&mut self, request: &Value, timeout: Duration) -> Result<Value, Fault> {
        if let Some(cause) = &self.broken {
            return Err(Fault::error(format!("cannot run, since an earlier script {cause}")));
        }
        // It stays set if this future is dropped, which leaves a reply on its way.
        self.broken = Some("was cut short".to_owned());
        let session = self.door.as_ref().map(|(session, _)| session);
        let allowance = session.map(|session| Allowance::in_all(session, self.calls));
        let reply = self.lines.ask_for(Some("reply"), request, timeout, allowance).await;
        self.broken = reply.as_ref().err().map(ToString::to_string);
        // Whatever the script made of an outage, it is not the script's answer.
        if let Some(failure) = session.and_then(Session::failure) {
            return Err(fault_of(failure));
        }
        session.map_or(Ok(()), RunError::check)?;
        match reply {
            Ok(mut reply) => match reply["reply"]["error"].as_str() {
                Some(error) => {
                    self.broken = Some("failed".to_owned());
                    Err(Fault::error(text::clip(error.trim_end(), 4000)))
                }
                None => Ok(reply["reply"].take()),
            },
            Err(crate::Fault::Sandbox(error)) => Err(error.into()),
            Err(fault) => Err(Fault::error(fault.to_string())),
        }
    }

    pub fn is_broken(&self) -> bool {
        self.broken.is_some()
    }

    pub async fn close(&mut self) {
        self.lines.kill().await;
    }
}

/// Has a script do something, serving what it asks for on the way, and returns its value.
pub(crate) async fn call(context: &Context<'_>, name: &str, request: Value) -> Result<Value, Fault> {
    let shared = &context.shared;
    let mut slot = shared.host.lock().await;
    let host = match &mut *slot {
        Some(host) => host,
        None => {
            let limits = shared.agent.plan.limits;
            slot.insert(Host::start(shared.isolation, shared.policy()?, Some(&shared.session), limits).await?)
        }
    };
    let script = request["script"].as_str().unwrap_or(name).to_owned();
    let traced = Traced { host, tracer: context.session.tracer(), name };
    traced.converse(context, request).await.map_err(|fault| fault.by(&script))
}

/// Moves what a script printed and asked of the model into the trace, even when its call is cut short.
struct Traced<'a> {
    host: &'a mut Host,
    tracer: &'a Tracer,
    name: &'a str,
}

impl Traced<'_> {
    async fn converse(self, context: &Context<'_>, mut request: Value) -> Result<Value, Fault> {
        let limit = Duration::from_secs(context.plan.limits.script_seconds);
        let (started, waited, mut noted) = (Instant::now(), context.session.waited(), 0);
        for _ in 0..MAX_NEEDS {
            // The whole seconds that are used, so that a message about the limit names a round figure.
            let used =
                started.elapsed().saturating_sub(context.session.waited().saturating_sub(waited)).as_secs();
            let mut reply =
                self.host.exchange(&request, limit.saturating_sub(Duration::from_secs(used))).await?;
            if reply.get("need").is_none() {
                return Ok(reply.get_mut("value").map(Value::take).unwrap_or_default());
            }
            noted += reply.to_string().len();
            match serde_json::from_value(reply) {
                Ok(need) if noted <= MAX_NEED_BYTES => request = json!({ "value": serve(context, need) }),
                Ok(_) => break,
                Err(error) => return Err(self.abandon(format!("gave `context` a wrong argument: {error}"))),
            }
        }
        Err(self.abandon(format!(
            "used `context` more than {MAX_NEEDS} times, or for more than 1 MiB, in one call"
        )))
    }

    /// Leaves the script waiting for an answer, so nothing else can be asked of it.
    fn abandon(self, cause: String) -> Fault {
        self.host.broken = Some(cause.clone());
        Fault::error(cause)
    }
}

impl Drop for Traced<'_> {
    fn drop(&mut self) {
        let printed = self.host.lines.take_stderr();
        if !printed.is_empty() {
            self.tracer.log(self.name, printed);
        }
        let Some((session, _)) = &self.host.door else { return };
        let events = session.tracer().take();
        if !events.is_empty() {
            let (now, before) = (session.tally().spend, self.host.traced);
            let spend = now - before;
            self.host.traced = now;
            self.tracer.record(Event::SubAgent {
                name: self.name.to_owned(),
                task: String::new(),
                events,
                spend,
            });
        }
    }
}

fn serve(context: &Context<'_>, need: Need) -> Value {
    match need {
        Need::Messages => {
            let as_text = |message: &Message| Message { attachments: Vec::new(), ..message.clone() };
            json!(context.messages().iter().map(as_text).collect::<Vec<_>>())
        }
        Need::Labels => json!(context.labels()),
        Need::Spend => json!(context.spend()),
        Need::Nearest { count, query } => {
            json!(context.nearest(query.as_deref().unwrap_or(context.input()), count))
        }
        Need::Note { name, value } => {
            context.note(&name, value);
            Value::Null
        }
        Need::Reward { amount } => {
            context.reward(amount);
            Value::Null
        }
    }
}
