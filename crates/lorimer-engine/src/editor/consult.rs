//! Model calls for the roles that read and judge, and edit no files.

use std::path::Path;

use lorimer_core::chat::{Ending, Message, Reply, Request};
use lorimer_core::harness::Harness;
use lorimer_core::rollout::{Execution, Exit};
use lorimer_core::spend::{Role, Spend};
use lorimer_core::trace::{Event, Tracer};
use lorimer_core::{Digest, text};
use lorimer_gateway::{CallError, Scope, Session};
use lorimer_runtime::{Agent, Pool, Setting, Workspace};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::COMPACTION;
use crate::{Engine, EngineError, Halt};

/// The most of a faulty reply that is shown to its author again.
const ECHOED: usize = 8000;

impl Engine {
    /// Asks the editor's model for a JSON object that `check` accepts. A reply that is cut off, unreadable or refused
    /// gets one more try, with the fault. The inner error is what was wrong with that one too.
    pub async fn consult<T: DeserializeOwned>(
        &self,
        prompt: &str,
        check: impl Fn(&T) -> Result<(), String>,
    ) -> Result<Result<T, String>, EngineError> {
        self.consult_once(&self.run.name(), prompt, check).await
    }

    /// As [`Self::consult`], and also returns the calls, for an iteration's transcript.
    pub async fn consult_traced<T: DeserializeOwned>(
        &self,
        prompt: &str,
        check: impl Fn(&T) -> Result<(), String>,
    ) -> Result<(Result<T, String>, Vec<Event>), EngineError> {
        let session = self.consulting(&self.run.name());
        Ok((self.ask_for_json(&session, prompt, check).await?, session.tracer().take()))
    }

    /// As [`Self::consult`]. Callers that pass the same `record` share the reply to a prompt, across runs too unless
    /// replay is off.
    pub async fn consult_once<T: DeserializeOwned>(
        &self,
        record: &str,
        prompt: &str,
        check: impl Fn(&T) -> Result<(), String>,
    ) -> Result<Result<T, String>, EngineError> {
        self.ask_for_json(&self.consulting(record), prompt, check).await
    }

    fn consulting(&self, record: &str) -> Session {
        let own = self.run.name();
        let key = Digest::of(["consult", if self.options.replay { record } else { &own }]);
        self.gateway.session(Scope { role: Role::Editor, record: key, owner: key }, Tracer::default())
    }

    async fn ask_for_json<T: DeserializeOwned>(
        &self,
        session: &Session,
        prompt: &str,
        check: impl Fn(&T) -> Result<(), String>,
    ) -> Result<Result<T, String>, EngineError> {
        let call = |request: Request| async move {
            self.check_interrupt()?;
            let reply = self.unless_interrupted(session.call(&request)).await?;
            self.pass_on_warnings();
            Ok(reply)
        };
        Ok(ask_for_json(call, prompt, check).await?)
    }

    /// Has the editor's model answer `brief`, with tools that can read `folder` and change nothing.
    pub async fn consult_in(
        &self,
        folder: &Path,
        brief: &str,
        key: Digest,
    ) -> Result<Execution, EngineError> {
        let settings = &self.project.config.editor;
        let spec = format!(
            "tools = ['read', 'glob', 'grep']\nlimits = {{ steps = {}, seconds = {} }}\n{COMPACTION}",
            settings.steps, settings.seconds,
        );
        let reader = Agent::new(&Harness::from_texts([
            ("system.md", include_str!("reader.md")),
            ("harness.toml", &spec),
        ]))?;
        let (pool, workspace) = (Pool::default(), Workspace::at(folder));
        let session =
            self.gateway.session(Scope { role: Role::Editor, record: key, owner: key }, Tracer::default());
        let setting = Setting::new(brief, &pool, &session, self.runtime.isolation(), &workspace);
        let ended = self.unless_interrupted(reader.run(setting)).await??;
        let is_unfinished = ended.exit != Exit::Done || ended.truncated;
        Ok(Execution {
            output: ended.output,
            exit: ended.exit,
            cause: is_unfinished.then(|| ended.cause.unwrap_or_default()),
            spend: session.tally().spend,
            trace: session.tracer().take(),
            ..Execution::default()
        })
    }

    /// What the run has spent on the editor's model, and in all.
    pub fn spent(&self) -> Result<(Spend, f64), EngineError> {
        let bill = self.archive.bill(self.run.id)?;
        let editor = bill.by_role.get(Role::Editor.name()).map(|account| account.spend);
        Ok((editor.unwrap_or_default(), bill.total.spend.usd))
    }
}

/// As [`Engine::consult`], for a caller that has no engine and makes each `call` itself.
pub async fn ask_for_json<T, F>(
    call: impl Fn(Request) -> F,
    prompt: &str,
    check: impl Fn(&T) -> Result<(), String>,
) -> Result<Result<T, String>, Halt>
where
    T: DeserializeOwned,
    F: Future<Output = Result<Result<Reply, CallError>, Halt>>,
{
    let mut request = Request::new(vec![Message::user(prompt)]);
    loop {
        let reply = match call(request.clone()).await? {
            Ok(reply) => reply,
            Err(rejected @ CallError::Rejected { .. }) => return Ok(Err(rejected.to_string())),
            Err(CallError::Outage(cause)) => return Err(Halt::Outage(cause)),
            Err(CallError::Stop(stop)) => return Err(stop.into()),
        };
        let read = match reply.ending {
            Ending::Refused | Ending::Filtered => {
                return Ok(Err(format!("it {}", reply.shortfall().unwrap_or_default())));
            }
            Ending::CutOff => Err("it was cut off at the length limit, so it must be shorter".to_owned()),
            _ => read_reply(&reply.message.content).and_then(|value| check(&value).map(|()| value)),
        };
        match read {
            Err(fault) if request.messages.len() == 1 => {
                let said = text::clip(reply.message.content.trim(), ECHOED);
                request.messages.extend([
                    Message::assistant(if said.is_empty() { "(nothing)" } else { &said }),
                    Message::user(format!(
                        "That reply cannot be used:\n\n{}\n\nSend the whole JSON object again, fixed, and nothing else.",
                        text::fence(&fault)
                    )),
                ]);
            }
            read => return Ok(read),
        }
    }
}

/// The last JSON object of the wanted form in a reply, which may have prose or a fence around it.
fn read_reply<T: DeserializeOwned>(reply: &str) -> Result<T, String> {
    /// Each try may parse to the end of the reply, so their number is limited.
    const MAX_TRIES: usize = 200;
    let (mut rest, mut found, mut fault) = (reply, None, (0, "it holds no JSON object".to_owned()));
    for _ in 0..MAX_TRIES {
        let Some(start) = rest.find('{') else { break };
        let mut values = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<serde_json::Value>();
        // Report the error of the longest try, which is most likely the intended object.
        let (length, read) = match values.next() {
            Some(Ok(value)) => (values.byte_offset(), T::deserialize(without_nulls(value))),
            Some(Err(error)) => {
                fault = fault.max((rest.len() - start, format!("it is not valid JSON: {error}")));
                rest = &rest[start + 1..];
                continue;
            }
            None => break,
        };
        match read {
            Ok(value) => found = Some(value),
            Err(error) => fault = fault.max((length, error.to_string())),
        }
        rest = &rest[start + length..];
    }
    found.ok_or(fault.1)
}

/// Models write `null` for a key that does not apply, which is the same as leaving it out.
pub fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(keys) => {
            let given = keys.into_iter().filter(|(_, value)| !value.is_null());
            Value::Object(given.map(|(key, value)| (key, without_nulls(value))).collect())
        }
        Value::Array(items) => Value::Array(items.into_iter().map(without_nulls).collect()),
        other => other,
    }
}
