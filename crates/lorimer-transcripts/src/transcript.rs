//! What every reader makes.

use chrono::{DateTime, SecondsFormat};
use lorimer_core::Digest;
use lorimer_core::atif::{Source, Step, Trajectory};
use lorimer_core::harness::secrets::{redact_json, redact_object, redact_text};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What a step or a call takes in memory besides its text, roughly.
pub(crate) const OVERHEAD_BYTES: usize = 600;

/// Where a transcript comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    #[default]
    Atif,
    ClaudeCode,
    Codex,
    #[serde(rename = "opencode")]
    OpenCode,
    /// OpenTelemetry's GenAI spans.
    Otel,
    /// A log of chat requests.
    Chat,
    /// A pull request with its reviews.
    Review,
}

impl Format {
    /// As people call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Atif => "ATIF",
            Self::ClaudeCode => "Claude Code",
            Self::Codex => "Codex",
            Self::OpenCode => "OpenCode",
            Self::Otel => "OpenTelemetry",
            Self::Chat => "chat requests",
            Self::Review => "pull requests",
        }
    }
}

/// One session, conversation or pull request, with what is known of where it ran and how it went.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Transcript {
    /// It stays the same when the file is moved, or the session grows.
    pub id: Digest,
    /// Its file, under the name of the folder that the user gave.
    pub source: String,
    pub format: Format,
    /// The agent's working folder.
    pub folder: Option<String>,
    /// The commit that it began from, perhaps abbreviated.
    pub commit: Option<String>,
    pub branch: Option<String>,
    /// In UTC, as `2026-01-31T09:30:00Z`.
    pub started: Option<String>,
    /// It lacks its beginning: it is a later part of a very long session, or a sub-agent whose parent was not found.
    pub is_fragment: bool,
    pub task: Option<String>,
    pub score: Option<f64>,
    pub feedback: Option<String>,
    pub trajectory: Trajectory,
}

impl Transcript {
    /// Its own trajectory, and then its sub-agents' at any depth.
    pub fn agents(&self) -> Vec<&Trajectory> {
        agents(&self.trajectory)
    }

    /// What the user wrote, in order, with each step's place. What a fork took over is left out.
    pub fn user_turns(&self) -> impl Iterator<Item = (usize, &Step)> {
        let steps = self.trajectory.steps.iter().enumerate();
        steps.filter(|(_, step)| step.source == Source::User && !step.is_copied_context)
    }

    /// Roughly its bytes in memory. It rises as a session grows.
    pub fn size(&self) -> usize {
        size(&self.trajectory)
    }

    /// For a chat, a hash of what was said and when. A log's rows often have no id, so a copy of it under another name is
    /// known only by this.
    pub fn chat_content(&self) -> Option<Digest> {
        let said = self.trajectory.steps.iter().flat_map(|step| {
            let calls = step.tool_calls.iter().flat_map(|call| [&call.tool_call_id, &call.function_name]);
            let results = step.observation.results.iter().map(|result| &result.content);
            calls.chain(results).chain([&step.message])
        });
        (self.format == Format::Chat).then(|| Digest::of(self.started.iter().chain(said)))
    }

    /// Removes whatever looks like a secret. The readers have done so already.
    pub fn redact(&mut self) {
        let Self { source, folder, commit, branch, task, feedback, trajectory, .. } = self;
        [folder, commit, branch, task, feedback].into_iter().flatten().chain([source]).for_each(redact_text);
        redact(trajectory);
    }
}

pub(crate) fn agents(trajectory: &Trajectory) -> Vec<&Trajectory> {
    let inner = trajectory.subagent_trajectories.iter().flat_map(agents);
    [trajectory].into_iter().chain(inner).collect()
}

pub(crate) fn size(trajectory: &Trajectory) -> usize {
    let of_step = |step: &Step| {
        let calls = step.tool_calls.iter().flat_map(|call| call.arguments.values()).map(json_size);
        let results = step.observation.results.iter().map(|result| OVERHEAD_BYTES + result.content.len());
        let words = step.message.len() + step.reasoning_content.as_ref().map_or(0, String::len);
        OVERHEAD_BYTES + words + calls.chain(results).sum::<usize>()
    };
    agents(trajectory).iter().flat_map(|agent| &agent.steps).map(of_step).sum()
}

pub(crate) fn json_size(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(json_size).sum(),
            Value::Object(fields) => fields.iter().map(|(key, value)| key.len() + json_size(value)).sum(),
            _ => 0,
        }
}

fn redact(trajectory: &mut Trajectory) {
    let Trajectory { schema_version, session_id, trajectory_id, agent, steps, final_metrics, extra, .. } =
        trajectory;
    let names = [session_id, trajectory_id, &mut agent.model_name].into_iter().flatten();
    names.chain([schema_version, &mut agent.name, &mut agent.version]).for_each(redact_text);
    final_metrics.iter_mut().chain([extra]).for_each(redact_json);
    for step in steps {
        let texts = [&mut step.reasoning_content, &mut step.model_name].into_iter().flatten();
        texts.chain([&mut step.message]).for_each(redact_text);
        step.metrics.iter_mut().for_each(redact_json);
        for call in &mut step.tool_calls {
            [&mut call.tool_call_id, &mut call.function_name].into_iter().for_each(redact_text);
            redact_object(&mut call.arguments);
        }
        for result in &mut step.observation.results {
            let references = result.subagent_trajectory_ref.iter_mut().flat_map(|it| &mut it.trajectory_id);
            references.chain(&mut result.source_call_id).chain([&mut result.content]).for_each(redact_text);
            redact_json(&mut result.extra);
        }
    }
    trajectory.subagent_trajectories.iter_mut().for_each(redact);
}

/// A time as [`Transcript::started`] has it, from RFC 3339 or from seconds, or any finer unit, since 1970.
pub(crate) fn time(value: &Value) -> Option<String> {
    /// The year 5138 in seconds, and 1973 in milliseconds.
    const MAX_SECONDS: f64 = 1e11;
    let number = value.as_f64().or_else(|| value.as_str()?.parse().ok()).filter(|it: &f64| it.is_finite());
    let time = match number {
        Some(mut seconds) => {
            while seconds > MAX_SECONDS {
                seconds /= 1000.0;
            }
            DateTime::from_timestamp(seconds as i64, 0)?
        }
        None => DateTime::parse_from_rfc3339(value.as_str()?).ok()?.to_utc(),
    };
    Some(time.to_rfc3339_opts(SecondsFormat::Secs, true))
}
