//! Builds a transcript from what was said and done, in order.

use std::collections::HashMap;
use std::mem::take;

use lorimer_core::Digest;
use lorimer_core::atif::{Agent, Call, Outcome, Reference, Source, Step, Trajectory, VERSION};
use lorimer_core::chat::Usage;
use serde_json::{Value, json};

use crate::input::Out;
use crate::messages::Piece;
use crate::transcript::{OVERHEAD_BYTES, agents, json_size, size};
use crate::{Transcript, calls};

/// A session that is larger than this in memory is handed over in parts.
const MAX_PART_BYTES: usize = 24 << 20;

/// One agent's steps so far.
#[derive(Default)]
pub(crate) struct Steps {
    /// The transcript but for its id and its trajectory.
    pub about: Transcript,
    pub agent: Agent,
    pub session: String,
    pub steps: Vec<Step>,
    pub bytes: usize,
    sub_agents: Vec<Trajectory>,
    /// The step that made each call.
    calls: HashMap<String, usize>,
    /// The last agent step, while its reply may go on.
    reply: Option<usize>,
    /// A hash of how it began, once that is settled.
    opening: Option<Digest>,
    parts: usize,
}

impl Steps {
    pub fn new(agent: &str, session: &str, source: &str) -> Self {
        let agent = Agent { name: agent.to_owned(), ..Agent::default() };
        let about = Transcript { source: source.to_owned(), ..Transcript::default() };
        Self { about, agent, session: session.to_owned(), ..Self::default() }
    }

    /// A piece of the agent's joins the reply that is under way, and any other ends it.
    pub fn add(&mut self, piece: Piece) {
        if !piece.is_agents() {
            self.end_reply();
        }
        self.add_within_reply(piece);
    }

    /// For a format that says itself where a reply ends.
    pub fn add_within_reply(&mut self, piece: Piece) {
        self.bytes += OVERHEAD_BYTES;
        match piece {
            Piece::Text(Source::Agent, text) => {
                self.bytes += text.len();
                join(&mut self.reply().message, text);
            }
            Piece::Text(source, text) => {
                self.bytes += text.len();
                match self.steps.last_mut() {
                    // The parts of one turn, such as a text and an image.
                    Some(last)
                        if source == Source::User && last.source == source && !last.is_copied_context =>
                    {
                        join(&mut last.message, text);
                    }
                    _ => self.steps.push(Step::new(source, text)),
                }
            }
            Piece::Reasoning(text) => {
                self.bytes += text.len();
                join(self.reply().reasoning_content.get_or_insert_default(), text);
            }
            Piece::Call(call) => {
                let step = self.reply_place();
                self.add_call(step, call);
            }
            Piece::Result { id, content, failed } => {
                self.bytes += content.len();
                let result = self.result(&id);
                join(&mut result.content, content);
                if failed {
                    result.extra = json!({"failed": true});
                }
            }
        }
    }

    /// Adds a call to the step that made the call `outer`, which in turn made this one.
    pub fn add_inner_call(&mut self, outer: &str, call: Call) {
        let step = self.calls.get(outer).copied().unwrap_or_else(|| self.reply_place());
        self.add_call(step, call);
    }

    fn add_call(&mut self, step: usize, mut call: Call) {
        self.bytes += call.arguments.values().map(json_size).sum::<usize>();
        let calls = &mut self.steps[step].tool_calls;
        if self.calls.get(&call.tool_call_id) == Some(&step) {
            call.tool_call_id = format!("{}.{}", call.tool_call_id, calls.len());
        }
        self.calls.insert(call.tool_call_id.clone(), step);
        calls.push(call);
    }

    pub fn has_call(&self, id: &str) -> bool {
        self.calls.contains_key(id)
    }

    pub fn is_replying(&self) -> bool {
        self.reply.is_some()
    }

    pub fn end_reply(&mut self) {
        self.reply = None;
    }

    /// The reply that is under way, or a new one.
    pub fn reply(&mut self) -> &mut Step {
        let place = self.reply_place();
        &mut self.steps[place]
    }

    fn reply_place(&mut self) -> usize {
        *self.reply.get_or_insert_with(|| {
            self.steps.push(Step { model_name: self.agent.model_name.clone(), ..Step::default() });
            self.steps.len() - 1
        })
    }

    /// The result of a call. That of an unknown call goes to the last step.
    fn result(&mut self, id: &str) -> &mut Outcome {
        let known = self.calls.get(id).copied();
        if known.is_none() && self.steps.last().is_none_or(|step| step.source != Source::Agent) {
            self.steps.push(Step { llm_call_count: Some(0), ..Step::default() });
        }
        let (step, id) = (known.unwrap_or(self.steps.len() - 1), known.map(|_| id.to_owned()));
        let results = &mut self.steps[step].observation.results;
        let found = id.as_ref().and_then(|_| results.iter().rposition(|result| result.source_call_id == id));
        let place = found.unwrap_or_else(|| {
            results.push(Outcome { source_call_id: id, ..Outcome::default() });
            results.len() - 1
        });
        &mut results[place]
    }

    /// Embeds a sub-agent, which the call `call` started if that is known.
    pub fn embed(&mut self, call: Option<&str>, mut helper: Steps) {
        let trajectory = helper.take_trajectory();
        if trajectory.steps.is_empty() {
            return;
        }
        if let Some(call) = call.filter(|call| self.has_call(call)) {
            let reference = Reference { trajectory_id: trajectory.trajectory_id.clone() };
            self.result(call).subagent_trajectory_ref.push(reference);
        }
        self.bytes += size(&trajectory);
        self.sub_agents.push(trajectory);
    }

    /// All that it holds was taken over from another session, which paid for it.
    pub fn mark_copied(&mut self) {
        for step in self.steps.iter_mut().rev().take_while(|step| !step.is_copied_context) {
            (step.is_copied_context, step.metrics) = (true, None);
        }
    }

    /// Hands over what it holds if that is much. Call it between replies.
    pub fn emit_if_full(&mut self, out: &mut Out) {
        if self.bytes > MAX_PART_BYTES {
            self.emit(out);
        }
    }

    /// Hands over what it holds, unless no agent did anything.
    pub fn emit(&mut self, out: &mut Out) {
        // Sessions that a program makes may all have one id.
        let opening = *self.opening.get_or_insert_with(|| {
            let request = self.steps.iter().find(|step| step.source == Source::User);
            Digest::of([
                self.about.started.as_deref().unwrap_or(""),
                request.map_or("", |step| &step.message),
            ])
        });
        let id = Digest::of([format!("{} {} {opening} {}", out.format().name(), self.session, self.parts)]);
        let is_fragment = self.about.is_fragment || self.parts > 0;
        let trajectory = self.take_trajectory();
        self.parts += 1;
        if trajectory.steps.iter().any(|step| step.source != Source::System) {
            out.emit(Transcript { is_fragment, trajectory, ..self.about.clone() }, |_| id);
        }
    }

    fn take_trajectory(&mut self) -> Trajectory {
        (self.calls, self.reply, self.bytes) = Default::default();
        let mut trajectory = Trajectory {
            schema_version: VERSION.to_owned(),
            session_id: Some(self.session.clone()),
            trajectory_id: Some(self.session.clone()),
            agent: self.agent.clone(),
            steps: take(&mut self.steps),
            subagent_trajectories: take(&mut self.sub_agents),
            ..Trajectory::default()
        };
        trajectory.renumber();
        trajectory.final_metrics = totals(&trajectory);
        trajectory
    }
}

fn join(text: &mut String, more: String) {
    if text.is_empty() {
        *text = more;
    } else if !more.is_empty() {
        text.push_str("\n\n");
        text.push_str(&more);
    }
}

/// Records that one call of a model made `step`, and what that call used.
pub(crate) fn meter(step: &mut Step, usage: Option<Usage>, usd: Option<f64>) {
    step.llm_call_count = Some(1);
    let Some(Usage { input_tokens, cached_tokens, cache_write_tokens, output_tokens }) = usage else {
        return;
    };
    let mut metrics = json!({"prompt_tokens": input_tokens, "completion_tokens": output_tokens, "cached_tokens": cached_tokens});
    if cache_write_tokens > 0 {
        metrics["extra"] = json!({"cache_creation_input_tokens": cache_write_tokens});
    }
    // Programs write 0 for a model whose price they do not know.
    if let Some(usd) = usd.filter(|usd| *usd > 0.0) {
        metrics["cost_usd"] = usd.into();
    }
    step.metrics = Some(metrics);
}

/// With sub-agents, as in an export.
fn totals(trajectory: &Trajectory) -> Option<Value> {
    let used: Vec<Usage> =
        agents(trajectory).iter().flat_map(|it| &it.steps).filter_map(calls::usage).collect();
    let sum = |count: fn(&Usage) -> u64| used.iter().map(count).fold(0, u64::saturating_add);
    let totals = json!({
        "total_prompt_tokens": sum(|it| it.input_tokens),
        "total_completion_tokens": sum(|it| it.output_tokens),
        "total_cached_tokens": sum(|it| it.cached_tokens),
    });
    (!used.is_empty()).then_some(totals)
}
