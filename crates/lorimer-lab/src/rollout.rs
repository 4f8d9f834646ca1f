//! One rollout: found in the archive, regraded from it, or run.

use std::sync::Arc;

use lorimer_core::harness::Harness;
use lorimer_core::race::FIRST_FRESH_TRIAL;
use lorimer_core::rollout::{Execution, Exit, Grade};
use lorimer_core::spend::{Role, Spend};
use lorimer_core::task::{Split, Task};
use lorimer_core::{Digest, text};
use lorimer_gateway::Scope;
use lorimer_runtime::{Prepared, Workspace};

use crate::archive::{Entry, Outcome, Stored};
use crate::training::TRIALS_FOR_EACH_VERSION;
use crate::work::{self, Assignment, Graded, Grading, Performed};
use crate::{Halt, Lab, LabError};

const OUTPUT_KEPT: usize = 200;
const FEEDBACK_KEPT: usize = 8000;

#[derive(Clone)]
pub struct Order<'a> {
    pub harness: Arc<Prepared>,
    pub task: &'a Task,
    pub split: Split,
    pub trial: u32,
}

impl Lab {
    /// `None` when it would have to be run, and `may_spend` is false.
    pub(crate) async fn rollout(
        &self,
        order: &Order<'_>,
        may_spend: bool,
    ) -> Result<Option<Outcome>, LabError> {
        let Order { task, split, trial, .. } = *order;
        let harness = order.harness.harness.id();
        let earlier = self.archive.record(self.run.id, harness, task.visible.id, trial)?;
        if let Some(earlier) = earlier.as_ref().filter(|earlier| self.is_final(harness, &earlier.outcome)) {
            return Ok(Some(earlier.outcome.clone()));
        }
        if !may_spend {
            return Ok(None);
        }
        // A set of variants shares each execution with the member that takes the task.
        let order = &Order { harness: order.harness.route(&task.visible).clone(), ..*order };
        let key = self.rollout_key(order)?;
        let grader = Digest::of([self.runtime.grader_id(), self.project.hidden_id(task)]);
        let (outcome, saved) = Default::default();
        let mut entry = Entry {
            harness,
            task,
            trial,
            split,
            key,
            grader,
            outcome,
            saved,
            stored: None,
            made: None,
            executed: false,
        };
        // Boxed, so that the thousand rollouts that may be waiting on a model do not each hold room for these.
        let stored = self
            .archive
            .stored(key, grader)?
            .filter(|it| !(never_started(&it.execution) && self.is_own(harness)));
        if let Some(stored) = stored
            && Box::pin(self.reuse(stored, &mut entry)).await?
        {
            entry.saved = if earlier.is_some() { Spend::default() } else { entry.saved };
            return Ok(Some(self.archive.enter(self.run.id, entry, earlier.as_ref())?));
        }

        let memory = Box::pin(self.memory_for(&order.harness, task, split)).await?;
        // A second try of a rollout that an outage took is not counted again.
        let claim =
            self.allowance.claim(u64::from(!earlier.as_ref().is_some_and(|earlier| earlier.charged)))?;
        entry.executed = true;
        let memory = memory.as_deref().map(|memory| &memory.state);
        let mut stop = None::<LabError>;
        let outage = match Box::pin(self.execute(order, key, memory)).await {
            Ok(mut performed) => {
                let graded = performed.graded.take().unwrap_or_else(|| Ok(Err("it was not graded".into())));
                // What stops the run as it grades must not lose the execution, which has been paid for.
                let graded = graded.unwrap_or_else(|error| Err(stop.insert(error).to_string()));
                entry.outcome = outcome_of(&performed.execution, graded);
                entry.outcome.ungraded &= stop.is_none();
                if entry.outcome.score < Some(1.0) {
                    performed.check_disk()?;
                }
                let Performed { execution, files, saved, .. } = performed;
                let files = (!files.is_empty()).then(|| Harness::new(files));
                (entry.made, entry.saved) = (Some((execution, files)), saved);
                None
            }
            Err(LabError::Halt(Halt::Outage(cause))) => {
                entry.outcome.feedback = cause.clone();
                Some(cause)
            }
            Err(stop) => return Err(stop),
        };
        let outcome = self.archive.enter(self.run.id, entry, earlier.as_ref())?;
        claim.keep();
        self.progress().advance(self.allowance.used(), self.gateway.spent());
        self.allowance.watch(outage.as_deref())?;
        stop.map_or(Ok(Some(outcome)), Err)
    }

    /// Whether a recorded outcome stands. When the user's own harness never started, the cause is usually outside it,
    /// such as a missing package or a server's setting, and trying again costs no call.
    pub(crate) fn is_final(&self, harness: Digest, outcome: &Outcome) -> bool {
        outcome.score.is_some() && !(outcome.never_started && self.is_own(harness))
    }

    fn is_own(&self, harness: Digest) -> bool {
        harness == self.project.harness.id()
    }

    /// A hash of all that shapes an execution. The grader and the target are no part of it.
    fn rollout_key(&self, order: &Order) -> Result<Digest, LabError> {
        let Order { harness, task, trial, .. } = order;
        let pool = harness.uses_pool().then(|| self.project.pool(&task.set).id());
        let memory = harness.learns().then(|| self.lesson_id(harness, task, order.split));
        let hidden = self.runtime.environment_id().map(|_| self.project.hidden_id(task));
        let parts = [pool, memory, hidden].map(Option::unwrap_or_default);
        let weights = self.weights_at(*trial)?.map(|weights| weights.identity());
        let trial = Digest::of([trial.to_le_bytes()]);
        // What a live host or service said to an earlier run may not be what it says to this one.
        let run =
            (self.project.config.is_live() && harness.runs_code()).then(|| Digest::of([self.run.name()]));
        Ok(Digest::of(
            [self.world, harness.harness.id(), task.visible.id, trial]
                .into_iter()
                .chain(parts)
                .chain(harness.engine_id())
                .chain(run)
                .chain(weights),
        ))
    }

    /// Fills in `entry` from an execution that is already paid for, grading it again if the grader or the target
    /// has changed. Returns false if that needs a workspace that was not kept.
    async fn reuse(&self, stored: Stored, entry: &mut Entry<'_>) -> Result<bool, LabError> {
        let Stored { id, mut execution, files, grade } = stored;
        let grade = match grade {
            Some(grade) => Ok(grade),
            None => {
                let mut workspace = Some(Workspace::new());
                if self.project.config.grader.reads_files() {
                    let files = self.archive.files(files)?;
                    workspace =
                        self.runtime.restore(&entry.task.visible, &execution.produced, &files).await?;
                }
                let Some(workspace) = workspace else { return Ok(false) };
                execution.trace = self.archive.trace(id)?;
                self.grade(entry.task, &execution, &workspace).await?
            }
        };
        (entry.outcome, entry.stored, entry.saved) =
            (outcome_of(&execution, grade), Some(id), execution.spend);
        Ok(true)
    }

    async fn execute(
        &self,
        order: &Order<'_>,
        key: Digest,
        memory: Option<&Result<String, String>>,
    ) -> Result<Performed, LabError> {
        let Order { task, trial, .. } = *order;
        if let Some(Err(cause)) = memory {
            let crashed = Performed::crashed(format!("it crashed while learning from the examples: {cause}"));
            let graded = Some(self.grade(task, &crashed.execution, &Workspace::new()).await);
            return Ok(Performed { graded, ..crashed });
        }
        // Harnesses share a record only on the same task and trial, and a fresh trial shares with none.
        let shared = self.options.replay && trial % TRIALS_FOR_EACH_VERSION < FIRST_FRESH_TRIAL;
        let record = if shared { Digest::of([&task.visible.id.0[..], &trial.to_le_bytes()]) } else { key };
        let assignment = || Assignment {
            harness: &order.harness,
            task,
            preface: "",
            pool: self.project.pool(&task.set),
            memory: memory.and_then(|state| state.as_deref().ok()),
            scope: Scope { role: Role::Main, record, owner: key },
            weights: self.weights_at(trial).ok().flatten(),
            offline: false,
            grading: Grading::Now,
            large_files: None,
        };
        self.perform(assignment).await
    }

    async fn grade(&self, task: &Task, execution: &Execution, workspace: &Workspace) -> Graded {
        Box::pin(work::grade(&self.runtime, task, execution, workspace, &self.options.interrupt)).await
    }
}

fn never_started(execution: &Execution) -> bool {
    execution.exit == Exit::Error && execution.spend.calls == 0
}

fn outcome_of(execution: &Execution, grade: Result<Grade, String>) -> Outcome {
    let (score, feedback) =
        grade.map_or_else(|cause| (None, cause), |grade| (Some(grade.score), grade.feedback));
    Outcome {
        score,
        ungraded: score.is_none(),
        feedback: text::clip(&feedback, FEEDBACK_KEPT).into_owned(),
        output: execution.output.chars().take(OUTPUT_KEPT).collect(),
        exit: execution.exit,
        never_started: never_started(execution),
        context_chars: execution.context_chars,
        replayed: execution.replayed,
        usd: execution.spend.usd,
        calls: execution.spend.calls,
        tokens: execution.spend.input_tokens + execution.spend.output_tokens,
        millis: execution.millis,
        retrieved: lorimer_runtime::processors::retrieved_label(&execution.trace).map(str::to_owned),
    }
}
