//! The memory interface: a command harness that learns from labelled examples, over JSON lines.

use std::time::Duration;

use lorimer_core::Digest;
use lorimer_core::rollout::{Execution, Exit};
use lorimer_core::task::{Example, Hidden, Task, Visible, canonical_input};
use lorimer_core::trace::Event;
use lorimer_gateway::{Pass, Session};
use serde_json::{Map, Value, json};

use crate::agent::Ended;
use crate::command::Program;
use crate::graders::Grader;
use crate::lines::Fault;
use crate::process::Allowance;
use crate::spec::{MemoryMode, MemorySpec};
use crate::{Isolation, Lines, RunError, Workspace};

const START_TIMEOUT: Duration = Duration::from_secs(30);
/// Offline, with several epochs, one example in this many is held back to choose among them.
const HOLD_BACK_EVERY: usize = 5;

enum Failure {
    /// The harness's own, with its cause.
    Harness(Exit, String),
    Run(RunError),
}

impl<E: Into<RunError>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Run(error.into())
    }
}

/// Sorts the harness's own failure from ours.
fn settle<T>(result: Result<T, Failure>) -> Result<Result<T, String>, RunError> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(Failure::Harness(_, cause)) => Ok(Err(cause)),
        Err(Failure::Run(error)) => Err(error),
    }
}

/// One process of a memory harness.
struct Memory<'a> {
    lines: Lines,
    time: Duration,
    /// Model calls, for a request or for each example in it.
    calls: u64,
    session: Option<&'a Session>,
    _pass: Option<Pass>,
}

impl<'a> Memory<'a> {
    /// Without a session it can call no model.
    async fn start(
        program: &Program,
        isolation: &Isolation,
        workspace: &Workspace,
        session: Option<&'a Session>,
    ) -> Result<Self, Failure> {
        let mut policy = program.policy(isolation, workspace.path()?);
        let pass = match session {
            Some(session) => Some(isolation.admit(&mut policy, session).await?),
            None => None,
        };
        let lines = Lines::open(&**isolation.sandbox()?, &policy, &program.argv).await?;
        // A rollout has its own limit, which also allows for a machine under load.
        let time = if session.is_some() { program.time.max(START_TIMEOUT) } else { START_TIMEOUT };
        let mut memory = Self { lines, time, calls: program.calls, session, _pass: pass };
        // Anything printed while it loads, even JSON, comes before this reply.
        memory.ask(Some("ready"), json!({ "op": "start" })).await?;
        memory.time = program.time;
        Ok(memory)
    }

    async fn ask(&mut self, key: Option<&str>, request: Value) -> Result<Value, Failure> {
        let examples = request["batch"].as_array().map_or(1, Vec::len) as u64;
        let allowance = self.session.map(|session| Allowance::new(session, self.calls * examples));
        let reply = self.lines.ask_for(key, &request, self.time, allowance).await;
        if let Some(session) = self.session {
            let stderr = self.lines.take_stderr();
            if !stderr.is_empty() {
                session.tracer().log("stderr", stderr);
            }
            RunError::check(session)?;
        }
        let cause = |what| {
            format!("asked to {}, the memory program {what}", request["op"].as_str().unwrap_or_default())
        };
        reply.map_err(|fault| match fault {
            Fault::Hung(what) => Failure::Harness(Exit::TimedOut, cause(what)),
            Fault::Overspent(what) => Failure::Harness(Exit::BudgetExceeded, cause(what)),
            Fault::Broke(what) | Fault::Quit(what) => Failure::Harness(Exit::Error, cause(what)),
            Fault::Sandbox(error) => error.into(),
        })
    }

    /// The answer and its metadata.
    async fn predict(&mut self, input: &str) -> Result<(String, Value), Failure> {
        let mut reply = self.ask(None, json!({ "op": "predict", "input": input })).await?;
        let answer = match reply["answer"].take() {
            Value::Null => return Err(Failure::Harness(Exit::Error, "predict gave no `answer`".to_owned())),
            Value::String(answer) => answer.trim().to_owned(),
            other => other.to_string(),
        };
        Ok((answer, reply["metadata"].take()))
    }

    /// The state stays the text that the program wrote, so that no number is rounded and no key is moved.
    async fn state(&mut self) -> Result<String, Failure> {
        match self.ask(None, json!({ "op": "get_state" })).await?["state"].take() {
            Value::String(state) => Ok(state),
            _ => Err(Failure::Harness(Exit::Error, "get_state must give its `state` as a string".to_owned())),
        }
    }
}

/// Whether the program starts and can save its empty state.
pub(crate) async fn check(program: &Program, isolation: &Isolation) -> Result<Result<(), String>, RunError> {
    let workspace = Workspace::new();
    let start = async {
        let mut memory = Memory::start(program, isolation, &workspace, None).await?;
        memory.time = START_TIMEOUT;
        memory.state().await.map(drop)
    };
    settle(start.await)
}

/// Answers one task in a fresh process, which is never asked to learn or for its state.
pub(crate) async fn answer(
    program: &Program,
    isolation: &Isolation,
    workspace: &Workspace,
    session: &Session,
    state: Option<&str>,
    input: &str,
) -> Result<Ended, RunError> {
    let predict = async {
        let mut memory = Memory::start(program, isolation, workspace, Some(session)).await?;
        if let Some(state) = state {
            memory.ask(None, json!({ "op": "set_state", "state": state })).await?;
        }
        let prediction = memory.predict(input).await;
        memory.lines.kill().await;
        prediction
    };
    match predict.await {
        Ok((output, metadata)) => {
            if !metadata.is_null() {
                session.tracer().record(Event::Note { name: "metadata".to_owned(), value: metadata });
            }
            Ok(Ended { output, ..Ended::default() })
        }
        Err(Failure::Harness(exit, cause)) => {
            Ok(Ended { output: String::new(), exit, cause: Some(cause), truncated: false })
        }
        Err(Failure::Run(error)) => Err(error),
    }
}

/// How many predictions learning from this many examples takes.
pub(crate) fn predictions(spec: &MemorySpec, examples: usize) -> usize {
    let each_epoch = if spec.mode == MemoryMode::Online { examples } else { held_back(spec, examples) };
    each_epoch.saturating_mul(spec.epochs)
}

fn held_back(spec: &MemorySpec, examples: usize) -> usize {
    if spec.mode == MemoryMode::Offline && spec.epochs > 1 { examples / HOLD_BACK_EVERY } else { 0 }
}

pub(crate) struct Teacher<'a> {
    pub program: &'a Program,
    pub spec: &'a MemorySpec,
    pub isolation: &'a Isolation,
    pub grader: &'a Grader,
    pub session: &'a Session,
}

impl Teacher<'_> {
    /// The state to evaluate with, or why the harness failed.
    pub async fn teach(&self, examples: &[Example]) -> Result<Result<String, String>, RunError> {
        settle(self.epochs(examples).await)
    }

    async fn epochs(&self, examples: &[Example]) -> Result<String, Failure> {
        let (lessons, held) = split(examples, held_back(self.spec, examples.len()));
        let workspace = Workspace::new();
        let mut memory = Memory::start(self.program, self.isolation, &workspace, Some(self.session)).await?;
        let mut best: Option<(f64, String)> = None;
        for epoch in 1..=self.spec.epochs {
            for batch in lessons.chunks(self.spec.batch.max(1)) {
                let mut items = Vec::with_capacity(batch.len());
                for example in batch {
                    items.push(self.lesson(&mut memory, example).await?);
                }
                // Only now does a label of this batch enter the sandbox.
                memory.ask(None, json!({ "op": "learn_from_batch", "batch": items })).await?;
            }
            if !held.is_empty() {
                let state = memory.state().await?;
                let score = self.validate(&state, &held).await?;
                let value = json!({ "epoch": epoch, "score": score, "examples": held.len() });
                self.session.tracer().record(Event::Note { name: "validation".to_owned(), value });
                best = best.filter(|(best, _)| *best >= score).or(Some((score, state)));
            }
        }
        match best {
            Some((_, state)) => Ok(state),
            None => memory.state().await,
        }
    }

    async fn lesson(&self, memory: &mut Memory<'_>, example: &Example) -> Result<Value, Failure> {
        let (mut prediction, mut was_correct, mut metadata) = (None, None, Value::Null);
        if self.spec.mode == MemoryMode::Online {
            let (answer, noted) = memory.predict(&example.input).await?;
            was_correct = Some(self.score(example, answer.clone()).await? >= 1.0);
            (prediction, metadata) = (Some(answer), noted);
        }
        Ok(json!({
            "input": example.input,
            "ground_truth": example.target,
            "prediction": prediction,
            "was_correct": was_correct,
            "metadata": metadata,
        }))
    }

    /// The mean score of `state` on `held`, each answered just as evaluation would.
    async fn validate(&self, state: &str, held: &[&Example]) -> Result<f64, RunError> {
        let mut total = 0.0;
        for example in held {
            let workspace = Workspace::new();
            let ended =
                answer(self.program, self.isolation, &workspace, self.session, Some(state), &example.input)
                    .await?;
            if ended.exit == Exit::Done {
                total += self.score(example, ended.output).await?;
            }
        }
        Ok(total / held.len() as f64)
    }

    /// The grader gets an empty workspace. In the learner's, which is still running, it could leave the label.
    async fn score(&self, example: &Example, output: String) -> Result<f64, RunError> {
        let Example { input, target } = example.clone();
        let row = Map::from_iter([("input".to_owned(), json!(input)), ("target".to_owned(), json!(target))]);
        let task = Task::new(Visible::new("", input, None), Hidden { target, row, ..Hidden::default() });
        let execution = Execution { output, ..Execution::default() };
        let work = crate::Work { execution: &execution, workspace: &Workspace::new() };
        Ok(self.grader.grade(self.isolation, &task, work, self.session.record()).await?.score)
    }
}

/// The examples to learn from, in order, and `count` others, chosen by content.
fn split(examples: &[Example], count: usize) -> (Vec<&Example>, Vec<&Example>) {
    let key = |example: &Example| Digest::of([canonical_input(&example.input)]);
    let mut held: Vec<&Example> = examples.iter().collect();
    held.sort_by_cached_key(|example| key(example));
    held.truncate(count);
    // A copy of a held-back example would give its answer away.
    let last = held.last().map(|example| key(example));
    (examples.iter().filter(|example| Some(key(example)) > last).collect(), held)
}
