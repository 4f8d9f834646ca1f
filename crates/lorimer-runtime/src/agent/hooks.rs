//! The eight hooks: each one's event, and the changes that a processor may make there.
//!
//! A processor reads its event and returns an [`Outcome`]. The outcome's type is fixed by the hook, so
//! Rust code cannot ask for a forbidden change, and a script's answer is refused when it does not fit.

use async_trait::async_trait;
pub use lorimer_core::chat::{Message, Reply, Request, Speaker, ToolCall, ToolSpec};
use lorimer_core::rollout::Exit;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use super::context::Context;
use crate::RunError;

/// A tool call's arguments.
pub type Arguments = Map<String, Value>;

/// Watches a rollout and steers it. Each rollout has its own copy, so fields are private state.
#[async_trait]
#[allow(unused_variables)]
pub trait Processor: Send + Sync {
    async fn task_start(&mut self, event: &TaskStart, context: &Context<'_>) -> Reaction<TaskStart> {
        Ok(Outcome::Pass)
    }

    async fn step_start(&mut self, event: &StepStart, context: &Context<'_>) -> Reaction<StepStart> {
        Ok(Outcome::Pass)
    }

    async fn before_model(&mut self, event: &BeforeModel, context: &Context<'_>) -> Reaction<BeforeModel> {
        Ok(Outcome::Pass)
    }

    async fn after_model(&mut self, event: &AfterModel, context: &Context<'_>) -> Reaction<AfterModel> {
        Ok(Outcome::Pass)
    }

    async fn before_tool(&mut self, event: &BeforeTool, context: &Context<'_>) -> Reaction<BeforeTool> {
        Ok(Outcome::Pass)
    }

    async fn after_tool(&mut self, event: &AfterTool, context: &Context<'_>) -> Reaction<AfterTool> {
        Ok(Outcome::Pass)
    }

    async fn step_end(&mut self, event: &StepEnd, context: &Context<'_>) -> Reaction<StepEnd> {
        Ok(Outcome::Pass)
    }

    async fn task_end(&mut self, event: &TaskEnd, context: &Context<'_>) -> Reaction<TaskEnd> {
        Ok(Outcome::Pass)
    }
}

/// A point in the loop, and what may be done there.
pub trait Hook: Serialize + Send + Sync + Sized {
    const NAME: &'static str;
    type Change: Serialize + DeserializeOwned + Send;
    type Split: Serialize + DeserializeOwned + Send;
    type Intercept: Serialize + DeserializeOwned + Send;
}

/// What a processor wants done at a hook.
#[derive(Serialize, Deserialize)]
#[serde(tag = "outcome", content = "change", rename_all = "snake_case", bound = "", deny_unknown_fields)]
pub enum Outcome<H: Hook> {
    Pass,
    /// Changes the event. Later processors see the change.
    Transform(H::Change),
    /// Turns the event into several, each of which goes through the rest of the chain by itself.
    Split(H::Split),
    /// Stops the event here. Later processors do not see it.
    Intercept(H::Intercept),
    /// Ends the rollout.
    Interrupt(Halt),
}

impl<H: Hook<Change = TextChange>> Outcome<H> {
    /// Adds a paragraph, or passes when given `None`.
    pub fn append(text: impl Into<Option<String>>) -> Self {
        text.into().map_or(Self::Pass, |text| Self::Transform(TextChange::Append(text)))
    }
}

/// A processor's outcome, or its fault.
pub type Reaction<H> = Result<Outcome<H>, Fault>;

/// Has no values: it stands where a hook does not permit an outcome.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Never {}

/// Why a rollout ends before the model has finished.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Halt {
    pub exit: Exit,
    pub cause: String,
}

impl Halt {
    pub fn new(exit: Exit, cause: impl Into<String>) -> Self {
        Self { exit, cause: cause.into() }
    }
}

/// Whose fault it is decides whether the rollout is scored.
#[derive(Clone, Debug)]
pub enum Fault {
    /// The harness's own doing. The rollout ends, and is graded.
    Halt(Halt),
    /// An outage, or the end of the budget. The rollout gets no score.
    Run(RunError),
}

impl Fault {
    /// The harness has crashed.
    pub fn error(cause: impl Into<String>) -> Self {
        Self::Halt(Halt::new(Exit::Error, cause))
    }

    /// Starts a halt's cause with who is to blame.
    pub(crate) fn by(self, who: &str) -> Self {
        match self {
            Self::Halt(Halt { exit, cause }) => Self::Halt(Halt::new(exit, format!("{who} {cause}"))),
            outage => outage,
        }
    }
}

impl<E: Into<RunError>> From<E> for Fault {
    fn from(error: E) -> Self {
        Self::Run(error.into())
    }
}

/// A change to a piece of text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TextChange {
    /// Adds a paragraph at the end.
    Append(String),
    Replace(String),
}

/// Once, before the first step. The system prompt can change here, and is then frozen.
#[derive(Clone, Debug, Serialize)]
pub struct TaskStart {
    pub system: String,
}

/// The history can be restructured here, and the step's tools and model chosen.
#[derive(Clone, Debug, Serialize)]
pub struct StepStart {
    /// The names of the tools on offer at this step.
    pub tools: Vec<String>,
}

/// Changes to the history, the tools or the model, before a step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StepChange {
    /// New text for messages, by their index in [`Context::messages`]. Done before `splice`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rewrite: Vec<(usize, String)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub splice: Option<Splice>,
    /// Withholds every other tool, for this step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub only_tools: Option<Vec<String>>,
    /// The model must call a tool, at this step.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub require_tool: bool,
    /// The `[models.*]` table to use from now on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
}

/// Puts `turns` in place of messages `start..end`. Both ends move forward past tool results, so that a
/// call is never parted from its result.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Splice {
    pub start: usize,
    pub end: usize,
    pub turns: Vec<Turn>,
}

/// A message to put into the history.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Turn {
    User(String),
    Assistant(String),
}

/// `Replace` rewrites the last user message. `Append` adds to it when it is the last message of all, and
/// otherwise adds one user message, so two never stand in a row. Intercepting gives the reply without a call.
#[derive(Clone, Debug, Serialize)]
pub struct BeforeModel {
    /// The last user message.
    pub prompt: String,
}

/// Intercepting sends the reply back with feedback: its calls do not run, and it does not end the task.
#[derive(Clone, Debug, Serialize)]
pub struct AfterModel {
    pub content: String,
    pub tool_calls: Vec<ToolCall>,
    /// The reply reached its length limit.
    pub truncated: bool,
}

impl AfterModel {
    /// Whether the reply calls no tool, and so is the model's answer.
    pub fn is_final(&self) -> bool {
        self.tool_calls.is_empty()
    }
}

/// A change to the model's reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReplyChange {
    Content(String),
    ToolCalls(Vec<ToolCall>),
}

/// The arguments can change. A split runs the tool once for each set, and the model gets the results joined.
#[derive(Clone, Debug, Serialize)]
pub struct BeforeTool {
    pub name: String,
    pub arguments: Arguments,
}

/// What the model gets in place of a call that is not run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Instead {
    /// A failure, with the reason.
    Deny(String),
    /// A result, as if the tool had given it.
    Answer(String),
}

/// The result can change. Calls that were denied or malformed come here too, as failures.
#[derive(Clone, Debug, Serialize)]
pub struct AfterTool {
    pub name: String,
    pub arguments: Arguments,
    pub result: String,
    pub failed: bool,
}

/// Read-only.
#[derive(Clone, Debug, Serialize)]
pub struct StepEnd {
    /// This step gave the final answer.
    pub finished: bool,
}

/// Read-only. It comes after every rollout that is graded, however that ended.
#[derive(Clone, Debug, Serialize)]
pub struct TaskEnd {
    pub output: String,
    pub exit: Exit,
}

macro_rules! hooks {
    ($($event:ident $name:literal: $change:ty, $split:ty, $intercept:ty;)*) => {$(
        impl Hook for $event {
            const NAME: &'static str = $name;
            type Change = $change;
            type Split = $split;
            type Intercept = $intercept;
        }
    )*};
}

hooks! {
    TaskStart "task_start": TextChange, Never, Never;
    StepStart "step_start": StepChange, Never, Never;
    BeforeModel "before_model": TextChange, Never, String;
    AfterModel "after_model": ReplyChange, Never, String;
    BeforeTool "before_tool": Arguments, Vec<Arguments>, Instead;
    AfterTool "after_tool": TextChange, Never, Never;
    StepEnd "step_end": Never, Never, Never;
    TaskEnd "task_end": Never, Never, Never;
}
