//! What a processor may read about its rollout, and the few services that it may use.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use lorimer_core::chat::{Message, Reply, Request, Speaker, ToolSpec};
use lorimer_core::config::{ModelSettings, Provider};
use lorimer_core::spend::Spend;
use lorimer_core::task::{Example, canonical_input};
use lorimer_core::trace::{Event, Tracer};
use lorimer_gateway::{CallError, Session};
use serde_json::Value;
use tokio::time::Instant;

use super::hooks::{Fault, TextChange};
use super::shared::lock;
use super::{Plan, Shared, text_calls};
use crate::RunError;
use crate::spec::ToolFormat;
use crate::tools::Tool;

/// A rollout in progress, as a processor sees it.
pub struct Context<'a> {
    pub(crate) shared: Arc<Shared<'a>>,
    pub(crate) plan: &'a Plan,
    pub(crate) session: Session,
    pub(crate) tools: Vec<Tool>,
    /// The conversation is kept as the next request, so that a step copies nothing.
    pub(super) request: Request,
    /// Where the history starts: past the system message, if there is one.
    pub(super) first: usize,
    pub(super) model: Option<String>,
    pub(super) step: u32,
    /// The index of the task's own message in the history.
    pub(super) task: usize,
    /// This step's reply, before any processor changed it.
    pub(super) raw: Message,
    /// The last call did not fit in the model's context, and nothing has been sent since.
    pub(super) overflow: Option<Overflow>,
    /// 0 for the main agent, 1 for its sub-agents, and so on.
    pub(crate) depth: u32,
    input: String,
    slots: Mutex<Slots>,
}

pub(super) struct Overflow {
    /// The size of the conversation then, by [`Context::tokens`].
    pub tokens: u64,
    pub cause: String,
}

/// What built-in processors leave for one another.
#[derive(Default)]
pub(crate) struct Slots {
    /// The total for each step that earned any.
    pub rewards: BTreeMap<u32, f64>,
    /// What `extract_notes` has noted.
    pub facts: Vec<String>,
    /// The template of `wrap_task`.
    pub template: Option<String>,
}

impl<'a> Context<'a> {
    pub(crate) fn new(
        shared: Arc<Shared<'a>>,
        plan: &'a Plan,
        session: Session,
        turns: Vec<Message>,
    ) -> Self {
        let input = turns.last().map(|turn| turn.content.clone()).unwrap_or_default();
        let task = turns.len().saturating_sub(1);
        let request = Request { max_tokens: plan.limits.max_tokens, ..Request::new(turns) };
        let (tools, first, model, step, raw, depth, slots) = Default::default();
        let overflow = None;
        Self {
            shared,
            plan,
            session,
            tools,
            request,
            first,
            model,
            step,
            task,
            raw,
            overflow,
            depth,
            input,
            slots,
        }
    }

    /// The task, as it was given. Of a conversation, it is the last turn.
    pub fn input(&self) -> &str {
        &self.input
    }

    /// Counted from 1. It is 0 at `task_start`.
    pub fn step(&self) -> u32 {
        self.step
    }

    /// How many more steps there can be after this one.
    pub fn steps_left(&self) -> u32 {
        self.plan.limits.steps.saturating_sub(self.step)
    }

    /// Empty at `task_start`, where the event has it.
    pub fn system(&self) -> &str {
        self.request.messages[..self.first].first().map_or("", |message| &message.content)
    }

    /// The history, without the system prompt.
    pub fn messages(&self) -> &[Message] {
        &self.request.messages[self.first..]
    }

    /// Every tool that the agent has, on offer or not. Empty at `task_start`.
    pub fn tools(&self) -> impl Iterator<Item = &ToolSpec> {
        self.tools.iter().map(|tool| &tool.spec)
    }

    /// The pool's labels. Empty unless the targets are labels.
    pub fn labels(&self) -> &[String] {
        self.shared.pool.labels()
    }

    /// The pool's examples most like `query`, nearest first. The task itself is never among them.
    pub fn nearest(&self, query: &str, count: usize) -> Vec<&Example> {
        let (pool, task) = (self.shared.pool, self.shared.task);
        if query == task {
            return pool.nearest(task, count);
        }
        let task = canonical_input(task);
        let all = pool.nearest(query, pool.examples().len()).into_iter();
        all.filter(|example| canonical_input(&example.input) != task).take(count).collect()
    }

    /// What the rollout has cost so far, side calls and sub-agents included.
    pub fn spend(&self) -> Spend {
        // Not this agent's own session, or each sub-agent would get a whole cost cap to itself.
        self.shared.session.tally().spend
    }

    /// A rough count of the tokens in the conversation: one for every four bytes.
    pub fn tokens(&self) -> u64 {
        self.request.messages.iter().map(bytes_in).sum::<usize>() as u64 / 4
    }

    /// Attaches a value to the trace. The model does not see it.
    pub fn note(&self, name: &str, value: impl Into<Value>) {
        self.session.tracer().record(Event::Note { name: name.to_owned(), value: value.into() });
    }

    /// Credits the current step with a reward, for the `trajectory` processor.
    pub fn reward(&self, amount: f64) {
        *self.slots().rewards.entry(self.step).or_default() += amount;
    }

    /// Makes a call apart from the conversation, to `model` or else the main one. It is traced as `purpose`.
    pub async fn ask(&self, purpose: &str, model: Option<&str>, request: &Request) -> Result<Reply, Fault> {
        // In a trace of its own, since one between two steps would make the second repeat the whole history.
        let aside = self.session.child(Tracer::default());
        let reply = send(&aside, model, request).await.map_err(fault_of);
        let (events, spend) = (aside.tracer().take(), aside.tally().spend);
        if !events.is_empty() {
            self.session.tracer().record(Event::SubAgent {
                name: purpose.into(),
                task: String::new(),
                events,
                spend,
            });
        }
        reply
    }

    pub(crate) fn task_index(&self) -> usize {
        self.task.min(self.messages().len().saturating_sub(1))
    }

    /// The size at which the conversation has just overflowed the model's context, if it has.
    pub(crate) fn overflowed_at(&self) -> Option<u64> {
        self.overflow.as_ref().map(|overflow| overflow.tokens)
    }

    /// Whether this step's model reasons by itself before it answers.
    pub(crate) fn model_thinks(&self) -> bool {
        self.session.thinks(self.model.as_deref())
    }

    pub(crate) fn raw_reply(&self) -> &Message {
        &self.raw
    }

    pub(crate) fn slots(&self) -> MutexGuard<'_, Slots> {
        lock(&self.slots)
    }

    pub(crate) fn has_text_calls(&self) -> bool {
        match self.shared.agent.spec.tool_format {
            ToolFormat::Auto => {
                let model =
                    self.shared.isolation.config().models.get(self.model.as_deref().unwrap_or("main"));
                matches!(model.and_then(ModelSettings::provider), Some((Provider::Local, _)))
            }
            format => format == ToolFormat::Text,
        }
    }

    /// `None` when the task has no interactive environment, or this is a sub-agent, which cannot act in it.
    pub(super) async fn episode_done(&self) -> Option<bool> {
        self.shared.progress().await.filter(|_| self.depth == 0).map(|(_, done)| done)
    }

    /// Resolves once `seconds` have passed, not counting waits for the model or for a person.
    pub(super) fn deadline(&self, seconds: u64) -> impl Future<Output = Duration> + use<'a> {
        let (session, shared, limit) =
            (self.session.clone(), self.shared.clone(), Duration::from_secs(seconds));
        let waited = move || session.waited() + shared.time_asking();
        let (start, before) = (Instant::now(), waited());
        async move {
            loop {
                match limit.checked_sub(start.elapsed().saturating_sub(waited().saturating_sub(before))) {
                    Some(left) if !left.is_zero() => tokio::time::sleep(left).await,
                    _ => return limit,
                }
            }
        }
    }

    /// A caller's own system messages join the prompt, since many chat templates refuse a second one.
    pub(super) fn freeze_system(&mut self, mut system: String) {
        let given = self.request.messages.iter().take_while(|it| it.role == Speaker::System).count();
        for message in self.request.messages.drain(..given).filter(|it| !it.content.is_empty()) {
            TextChange::Append(message.content).apply_to(&mut system);
        }
        self.task -= given;
        if !system.is_empty() {
            self.request.messages.insert(0, Message::system(system));
            self.first = 1;
        }
    }

    pub(crate) fn offered(&self) -> &[ToolSpec] {
        &self.request.tools
    }

    pub(super) fn offer(&mut self, names: &[String]) {
        if !self.request.tools.iter().map(|tool| &tool.name).eq(names) {
            self.request.tools = self.tools().filter(|tool| names.contains(&tool.name)).cloned().collect();
        }
        self.request.require_tool &= !names.is_empty();
    }

    /// The step's own call.
    pub(super) async fn call_model(&self) -> Result<Reply, CallError> {
        let model = self.model.as_deref();
        if self.tools.is_empty() || !self.has_text_calls() {
            return send(&self.session, model, &self.request).await;
        }
        let mut reply = send(&self.session, model, &text_calls::render(&self.request)).await?;
        text_calls::parse(&mut reply.message);
        Ok(reply)
    }
}

fn bytes_in(message: &Message) -> usize {
    fn size(value: &Value) -> usize {
        match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(size).sum(),
            Value::Object(pairs) => pairs.iter().map(|(key, value)| key.len() + size(value)).sum(),
            _ => 4,
        }
    }
    message.content.len() + message.tool_calls.iter().map(|call| size(&call.arguments)).sum::<usize>()
}

async fn send(session: &Session, model: Option<&str>, request: &Request) -> Result<Reply, CallError> {
    match model {
        Some(name) => session.call_model(name, request).await,
        None => session.call(request).await,
    }
}

pub(crate) fn fault_of(error: CallError) -> Fault {
    match error {
        CallError::Rejected { .. } => Fault::error(error.to_string()),
        CallError::Outage(_) => Fault::Run(RunError::Outage(error.to_string())),
        CallError::Stop(stop) => Fault::Run(RunError::Stop(stop)),
    }
}
