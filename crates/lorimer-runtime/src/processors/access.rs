//! Built-ins that decide which tool calls run, with what arguments, and under what limits.

use std::time::Duration;

use async_trait::async_trait;
use lorimer_core::harness::Harness;
use lorimer_sandbox::Policy;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::options::{Pattern, missing};
use super::{Builtin, Dimension, Needs};
use crate::Isolation;
use crate::hooks::*;
use crate::spec::Flaw;

/// A name that ends in `*` stands for all that start like it.
fn listed(names: &[String], tool: &str) -> bool {
    names.iter().any(|name| name.strip_suffix('*').map_or(name == tool, |start| tool.starts_with(start)))
}

/// Withholds tools from the model, for every task or only for some. A name may end in `*`.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct ToolFilter {
    /// Offer only these.
    allow: Option<Vec<String>>,
    /// Never offer these.
    deny: Vec<String>,
    /// Filter only when the task's text matches.
    when: Option<Pattern>,
}

impl Builtin for ToolFilter {
    const NAME: &'static str = "tool_filter";
    const DIMENSION: Dimension = Dimension::Tools;
    const ORDER: i64 = 10;
    const NEEDS: Needs = Needs::TOOLS;
    const REPEATS: bool = true;
    const GUARDS: bool = true;
    const TRIALS: &'static [&'static str] = &["deny = ['glob', 'grep']"];

    fn prepare(&mut self, _: &Harness) -> Result<(), Flaw> {
        if self.allow.is_none() && self.deny.is_empty() {
            Err(missing("deny", "[\"shell\"]"))
        } else {
            Ok(())
        }
    }
}

#[async_trait]
impl Processor for ToolFilter {
    async fn step_start(&mut self, event: &StepStart, context: &Context<'_>) -> Reaction<StepStart> {
        if self.when.as_ref().is_some_and(|when| !when.0.is_match(context.shared.task)) {
            return Ok(Outcome::Pass);
        }
        let stays = |tool: &&String| {
            self.allow.as_ref().is_none_or(|allow| listed(allow, tool)) && !listed(&self.deny, tool)
        };
        let kept: Vec<String> = event.tools.iter().filter(stays).cloned().collect();
        if kept.len() == event.tools.len() {
            return Ok(Outcome::Pass);
        }
        Ok(Outcome::Transform(StepChange { only_tools: Some(kept), ..StepChange::default() }))
    }
}

/// Lets listed calls run, and asks a person about every other. Where there is no one to ask, as in an
/// evaluation, those are refused.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct Approval {
    /// Tools that need no approval. A name may end in `*`.
    allow: Vec<String>,
    /// Shell commands that need none. A pattern must match the whole command.
    commands: Vec<Pattern>,
}

impl Default for Approval {
    fn default() -> Self {
        let allow = ["read", "glob", "grep", "calculator", "skill", "act"].map(String::from).into();
        Self { allow, commands: Vec::new() }
    }
}

impl Builtin for Approval {
    const NAME: &'static str = "approval";
    const DIMENSION: Dimension = Dimension::Tools;
    // Last, so that it judges the arguments that will really be used.
    const ORDER: i64 = 100;
    const NEEDS: Needs = Needs::TOOLS;
    const GUARDS: bool = true;

    fn prepare(&mut self, _: &Harness) -> Result<(), Flaw> {
        for pattern in &mut self.commands {
            *pattern = pattern.anchored("commands")?;
        }
        Ok(())
    }
}

#[async_trait]
impl Processor for Approval {
    async fn before_tool(&mut self, event: &BeforeTool, context: &Context<'_>) -> Reaction<BeforeTool> {
        let command =
            event.arguments.get("command").and_then(Value::as_str).filter(|_| event.name == "shell");
        let known =
            command.is_some_and(|command| self.commands.iter().any(|it| it.0.is_match(command.trim())));
        if known || listed(&self.allow, &event.name) {
            return Ok(Outcome::Pass);
        }
        let reason = match context.shared.approve(event).await {
            Some(true) => return Ok(Outcome::Pass),
            Some(false) => "The user refused this call.",
            None => "This call needs a person's approval, and there is no one to ask.",
        };
        Ok(Outcome::Intercept(Instead::Deny(format!("{reason} Do not repeat it; go on without it."))))
    }
}

/// Converts a call's arguments to the types that its tool declares: "3" to 3, "true" to true, a list written as
/// text to a list.
#[derive(Clone, Deserialize, JsonSchema)]
pub(super) struct CoerceArguments {}

impl Builtin for CoerceArguments {
    const NAME: &'static str = "coerce_arguments";
    const DIMENSION: Dimension = Dimension::Tools;
    const ORDER: i64 = 0;
    const NEEDS: Needs = Needs::TOOLS;
    const GUARDS: bool = true;
}

#[async_trait]
impl Processor for CoerceArguments {
    async fn before_tool(&mut self, event: &BeforeTool, context: &Context<'_>) -> Reaction<BeforeTool> {
        let Some(tool) = context.tools().find(|tool| tool.name == event.name) else {
            return Ok(Outcome::Pass);
        };
        let mut changed = None;
        for (name, value) in &event.arguments {
            if let Some(new) =
                tool.parameters["properties"][name]["type"].as_str().and_then(|kind| coerce(value, kind))
            {
                changed.get_or_insert_with(|| event.arguments.clone()).insert(name.clone(), new);
            }
        }
        Ok(changed.map_or(Outcome::Pass, Outcome::Transform))
    }
}

/// `None` when it is of that type already, or cannot be made so without a guess.
fn coerce(value: &Value, kind: &str) -> Option<Value> {
    let parsed = |text: &str| serde_json::from_str::<Value>(text).ok();
    let whole =
        |number: f64| (number.fract() == 0.0 && number.abs() < 9e15).then(|| Value::from(number as i64));
    match (kind, value) {
        (_, Value::Null) | ("string", Value::String(_)) | ("array", Value::Array(_)) => None,
        ("string", other) => Some(other.to_string().into()),
        ("integer", Value::String(text)) => {
            text.trim().parse::<i64>().ok().map(Value::from).or_else(|| whole(text.trim().parse().ok()?))
        }
        ("integer", Value::Number(number)) if number.is_f64() => whole(number.as_f64()?),
        ("number", Value::String(text)) => parsed(text).filter(Value::is_number),
        ("boolean", Value::String(text)) => parsed(&text.to_lowercase()).filter(Value::is_boolean),
        ("object", Value::String(text)) => parsed(text).filter(Value::is_object),
        ("array", other) => {
            other.as_str().and_then(parsed).filter(Value::is_array).or(Some(vec![other.clone()].into()))
        }
        _ => None,
    }
}

/// Tightens the sandbox for every program of the rollout. A value looser than the user's has no effect.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Sandbox {
    /// The back ends on which the harness may run. On any other, or with none, it does not load.
    kinds: Vec<Kind>,
    /// The memory of each program, with its children.
    #[schemars(range(min = 32, max = 1_000_000))]
    memory_mb: Option<u64>,
    /// The time of each shell command.
    #[schemars(range(min = 1, max = 600))]
    command_seconds: Option<u64>,
    /// The size of each file that a program writes.
    #[schemars(range(min = 1, max = 1024))]
    file_mb: Option<u64>,
    /// Makes the workspace read-only.
    read_only: bool,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Bubblewrap,
    Landlock,
    Seatbelt,
}

impl Sandbox {
    pub(crate) fn tighten(&self, policy: &mut Policy) {
        let limits = &mut policy.limits;
        limits.memory_mb = limits.memory_mb.min(self.memory_mb.unwrap_or(u64::MAX));
        limits.file_mb = limits.file_mb.min(self.file_mb.unwrap_or(u64::MAX));
        limits.time = limits.time.min(self.command_seconds.map_or(Duration::MAX, Duration::from_secs));
        if self.read_only {
            policy.protect.push(policy.workspace.host.clone());
        }
    }
}

impl Builtin for Sandbox {
    const NAME: &'static str = "sandbox";
    const DIMENSION: Dimension = Dimension::Environment;
    const ORDER: i64 = 0;
    const NEEDS: Needs = Needs { sandbox: true, ..Needs::TOOLS };
    const TRIALS: &'static [&'static str] = &["command_seconds = 30"];

    fn fits(&self, isolation: &Isolation) -> Result<(), Flaw> {
        let in_use = isolation.sandbox().map_or("none", |sandbox| sandbox.name());
        if self.kinds.is_empty()
            || self.kinds.iter().any(|kind| format!("{kind:?}").eq_ignore_ascii_case(in_use))
        {
            return Ok(());
        }
        let remedy =
            "Choose one of them with `kind` under [sandbox] in lorimer.toml, or add this one to the list.";
        Err(Flaw::new(
            "kinds",
            format!("the sandbox in use is `{in_use}`, which `kinds` does not list"),
            remedy,
        ))
    }
}

/// Its limits are read when the harness is composed, so that they hold whatever runs before it.
impl Processor for Sandbox {}
