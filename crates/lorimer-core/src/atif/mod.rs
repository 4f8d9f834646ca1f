//! The Agent Trajectory Interchange Format: a run as steps, each reply with its calls and their results.
//!
//! Fields that Lorimer has no use for are passed over when a file is read.

mod from_trace;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub const VERSION: &str = "ATIF-v1.8";

/// One agent's run, as a list of steps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trajectory {
    #[serde(default)]
    pub schema_version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trajectory_id: Option<String>,
    pub agent: Agent,
    pub steps: Vec<Step>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub final_metrics: Option<Value>,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub extra: Value,
    #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")]
    pub subagent_trajectories: Vec<Trajectory>,
}

/// The agent and the model that made a trajectory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Agent {
    pub name: String,
    #[serde(default)]
    pub version: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_name: Option<String>,
}

/// Who a step comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    System,
    User,
    #[default]
    Agent,
}

/// One message, with any tool calls and their results.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Step {
    #[serde(default)]
    pub step_id: usize,
    pub source: Source,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model_name: Option<String>,
    #[serde(default, deserialize_with = "words")]
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_content: Option<String>,
    #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")]
    pub tool_calls: Vec<Call>,
    #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "Observation::is_empty")]
    pub observation: Observation,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metrics: Option<Value>,
    /// It was given to the model as history, such as an example, and did not happen in this run.
    #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "std::ops::Not::not")]
    pub is_copied_context: bool,
    /// 0 for an agent's step that code made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub llm_call_count: Option<u32>,
}

/// A tool call within a step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub tool_call_id: String,
    pub function_name: String,
    #[serde(default, deserialize_with = "or_empty")]
    pub arguments: Map<String, Value>,
}

/// The results of a step's tool calls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Observation {
    pub results: Vec<Outcome>,
}

/// The result of one tool call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_call_id: Option<String>,
    #[serde(default, deserialize_with = "words")]
    pub content: String,
    #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")]
    pub subagent_trajectory_ref: Vec<Reference>,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub extra: Value,
}

/// Points to a sub-agent's trajectory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reference {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trajectory_id: Option<String>,
}

impl Observation {
    fn is_empty(&self) -> bool {
        self.results.is_empty()
    }
}

impl Step {
    pub fn new(source: Source, message: impl Into<String>) -> Self {
        Self { source, message: message.into(), ..Self::default() }
    }

    pub fn result_of(&self, call: &Call) -> Option<&Outcome> {
        self.observation.results.iter().find(|it| it.source_call_id.as_ref() == Some(&call.tool_call_id))
    }
}

impl Trajectory {
    /// The embedded sub-agents that `result` refers to.
    pub fn sub_agents<'a>(&'a self, result: &'a Outcome) -> impl Iterator<Item = &'a Trajectory> {
        let names = |it: &&Trajectory| {
            it.trajectory_id.is_some()
                && result.subagent_trajectory_ref.iter().any(|named| named.trajectory_id == it.trajectory_id)
        };
        self.subagent_trajectories.iter().filter(names)
    }

    /// Numbers the steps from 1, as the format demands.
    pub fn renumber(&mut self) {
        self.steps.iter_mut().zip(1..).for_each(|(step, number)| step.step_id = number);
    }
}

/// Writers put null for what is absent.
fn or_empty<'de, D: serde::Deserializer<'de>, T: Deserialize<'de> + Default>(from: D) -> Result<T, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or_default())
}

/// Text, or a list of parts, of which an image or a sound leaves only its kind.
fn words<'de, D: serde::Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    let part = |part: &Value| match part["text"].as_str() {
        Some(text) => text.to_owned(),
        None => format!("[{}]", part["type"].as_str().unwrap_or("part")),
    };
    Ok(match Value::deserialize(from)? {
        Value::Null => String::new(),
        Value::String(text) => text,
        Value::Array(parts) => parts.iter().map(part).collect::<Vec<_>>().join("\n"),
        other => other.to_string(),
    })
}
