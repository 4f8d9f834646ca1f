//! One rollout as evidence: its steps, the anchors that point into them, and whether an edit fired in it.

use lorimer_core::rollout::Execution;
use lorimer_core::task::{Example, Task};
use lorimer_core::text;
use lorimer_core::trace::Event;
use lorimer_engine::archive::Record;
use lorimer_engine::contest::is_evidence;
use lorimer_engine::{EngineError, transcript};
use serde::{Deserialize, Serialize};

use super::{Evolution, Signature, SignatureKind};

const LONGEST_SNIPPET: usize = 200;

/// Words quoted from one step of one rollout.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Anchor {
    /// `TASK-TRIAL#STEP`. Step N is model call N with what followed it, and step 0 is the task and its result.
    pub anchor: String,
    pub snippet: String,
}

/// One rollout, with its task and its trace.
pub struct Attempt<'a> {
    pub task: &'a Task,
    pub record: Record,
    pub execution: Execution,
}

impl<'a> Evolution<'_, 'a> {
    /// A candidate's rollout on the newest weights, if it has one with a score.
    pub fn attempt(
        &self,
        number: usize,
        task: usize,
        trial: u32,
    ) -> Result<Option<Attempt<'a>>, EngineError> {
        let (engine, task) = (self.engine, self.contest.tasks()[task]);
        let harness = self.contest.candidates()[number].harness.unwrap_or_default();
        let weights = self.contest.search_state().weights;
        let record = engine.archive.record(engine.run.id, harness, task.visible.id, trial, weights)?;
        let Some(record) = record.filter(|record| record.outcome.score.is_some() && is_evidence(trial))
        else {
            return Ok(None);
        };
        Ok(engine.archive.execution(&record)?.map(|execution| Attempt { task, record, execution }))
    }

    /// The index of the search task with this short id.
    pub fn task_named(&self, name: &str) -> Option<usize> {
        self.contest.tasks().iter().position(|task| task.visible.id.short() == name)
    }

    /// Says what is wrong with an anchor into a candidate's rollouts, if anything is.
    pub fn check_anchor(&self, number: usize, given: &Anchor) -> Result<Result<(), String>, EngineError> {
        Ok(given.check(self.attempt_at(number, given)?.as_slice()))
    }

    /// The rollout that an anchor points into, and the text of its step.
    pub fn step_at(
        &self,
        number: usize,
        given: &Anchor,
    ) -> Result<Option<(Attempt<'a>, String)>, EngineError> {
        let step = |(attempt, (.., step)): (Attempt<'a>, (&str, u32, usize))| {
            attempt.steps().into_iter().nth(step).map(|text| (attempt, text))
        };
        Ok(self.attempt_at(number, given)?.zip(given.place()).and_then(step))
    }

    fn attempt_at(&self, number: usize, given: &Anchor) -> Result<Option<Attempt<'a>>, EngineError> {
        let place = given.place().and_then(|(task, trial, _)| Some((self.task_named(task)?, trial)));
        place.map_or(Ok(None), |(task, trial)| self.attempt(number, task, trial))
    }
}

impl Anchor {
    /// The task, the trial and the step. A path to the trace's file will do for the first two.
    fn place(&self) -> Option<(&str, u32, usize)> {
        let (file, step) = self.anchor.trim().split_once('#')?;
        let (task, trial) = file.rsplit('/').next()?.trim_end_matches(".md").split_once('-')?;
        Some((task, trial.parse().ok()?, step.trim_start_matches("step_").parse().ok()?))
    }

    /// Checks that the anchor quotes a step of one of `attempts`. The error says what is wrong.
    pub fn check(&self, attempts: &[Attempt]) -> Result<(), String> {
        let fail =
            |problem: &str| Err(format!("the anchor `{}` {problem}", text::one_line(&self.anchor, 80)));
        let Some((task, trial, step)) = self.place() else {
            return fail("is not of the form TASK-TRIAL#STEP");
        };
        let Some(attempt) = attempts.iter().find(|it| it.name() == format!("{task}-{trial}")) else {
            return fail("names no rollout of the harness in service");
        };
        let (steps, snippet) = (attempt.steps(), squeezed(&self.snippet));
        match steps.get(step) {
            None => fail(&format!("is past the last step, which is {}", steps.len() - 1)),
            Some(_) if !(1..=LONGEST_SNIPPET).contains(&snippet.chars().count()) => {
                fail(&format!("needs a snippet of 1 to {LONGEST_SNIPPET} characters"))
            }
            Some(page) if squeezed(page).contains(&snippet) => Ok(()),
            Some(_) => match steps.iter().position(|page| squeezed(page).contains(&snippet)) {
                Some(other) => fail(&format!("has a snippet from step {other}")),
                None => fail("has a snippet that is not in that step, word for word"),
            },
        }
    }
}

impl Attempt<'_> {
    /// `TASK-TRIAL`, as its file in an editor's view is named.
    pub fn name(&self) -> String {
        format!("{}-{}", self.record.task.short(), self.record.trial)
    }

    pub fn passed(&self) -> bool {
        self.record.outcome.score >= Some(1.0)
    }

    /// The text of each step, as an editor's view shows it.
    pub fn steps(&self) -> Vec<String> {
        let task =
            Example { input: self.task.visible.input.clone(), target: self.task.hidden.target.clone() };
        let mut steps = vec![transcript::result(&self.record, &task, Some(&self.execution))];
        let (trace, is_call) = (&self.execution.trace, |event: &Event| matches!(event, Event::Call(_)));
        let later_calls = (0..trace.len()).filter(|&place| is_call(&trace[place])).skip(1);
        let mut start = 0;
        for end in later_calls.chain(Some(trace.len()).filter(|length| *length > 0)) {
            steps.push(transcript::events_from(&trace[start..end], steps.len() - 1));
            start = end;
        }
        steps
    }

    /// An anchor at its output, or at its input if it gave none.
    pub fn anchor_at_result(&self) -> Anchor {
        let said = [&self.execution.output, &self.task.visible.input].map(|text| squeezed(text));
        let said = said.iter().find(|text| !text.is_empty()).map_or("score", String::as_str);
        Anchor {
            anchor: format!("{}#0", self.name()),
            snippet: said.chars().take(LONGEST_SNIPPET / 2).collect(),
        }
    }

    pub fn shows(&self, signature: &Signature) -> bool {
        firings(&self.execution.trace, signature) >= signature.expected_min_calls.max(1)
    }
}

fn firings(trace: &[Event], signature: &Signature) -> usize {
    let marker = squeezed(&signature.marker);
    let count = |event: &Event| match (signature.kind, event) {
        (SignatureKind::ToolCall, Event::Tool { call, .. }) => usize::from(call.name == marker),
        (SignatureKind::ProcessorInvocation, Event::Processor { name, .. } | Event::Note { name, .. }) => {
            usize::from(*name == marker)
        }
        (SignatureKind::PromptFeature, Event::Call(call)) => {
            usize::from(call.messages.iter().any(|sent| squeezed(&sent.content).contains(&marker)))
        }
        (_, Event::SubAgent { events, .. }) => firings(events, signature),
        _ => 0,
    };
    // A program runs its own tools, so its calls show only in the model's replies.
    let asked = |event: &Event| match (signature.kind, event) {
        (SignatureKind::ToolCall, Event::Call(call)) => {
            call.reply.message.tool_calls.iter().filter(|call| call.name == marker).count()
        }
        _ => 0,
    };
    trace.iter().map(count).sum::<usize>().max(trace.iter().map(asked).sum())
}

fn squeezed(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
