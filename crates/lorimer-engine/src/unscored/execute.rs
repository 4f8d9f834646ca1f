//! One execution, with no network and no grade.

use lorimer_core::harness::Harness;
use lorimer_core::rollout::{Execution, Exit};
use lorimer_core::spend::Role;
use lorimer_core::{Digest, text};
use lorimer_gateway::Scope;
use lorimer_runtime::Pool;

use super::grade::Left;
use super::{Attempt, Cost, Part, REFINE, Refinement, Status, TaskContext, pages};
use crate::EngineError;
use crate::archive::refinements::Step;
use crate::learning::LearnedBy;
use crate::work::{Assignment, Grading, Performed};

const OUTPUT_KEPT: usize = 200;
const FILES_NAMED: usize = 20;

impl TaskContext<'_> {
    /// A fresh sample, whatever other label has run the same harness.
    pub async fn execute(&self, label: &str, part: Part, harness: Digest) -> Result<Attempt, EngineError> {
        self.execute_after("", label, part, harness).await
    }

    /// As [`Self::execute`], with `preface` put before the task.
    pub async fn execute_after(
        &self,
        preface: &str,
        label: &str,
        part: Part,
        harness: Digest,
    ) -> Result<Attempt, EngineError> {
        let key = self.key(label, [harness, Digest::of([preface])]);
        let (unscored_run, engine) = (self.unscored_run, &self.unscored_run.engine);
        let enter = |record: &mut Refinement, attempt: &Attempt| {
            record.executions.retain(|it| it.label != label);
            record.executions.push(attempt.clone());
        };
        // A baseline shares an execution with whichever arm made it. Making it again would take away that arm's grade.
        if self.main.is_some() && engine.archive.stored(key, Digest::default())?.is_some() {
            let (execution, files) = (engine.archive.step(key)?, Harness::new(engine.archive.made(key)?));
            let attempt = attempt_of(key, label, part, harness, &execution, &files);
            enter(&mut self.record.borrow_mut(), &attempt);
            return Ok(attempt);
        }
        let earlier = self.record.borrow().executions.iter().find(|it| it.key == key).cloned();
        if let Some(attempt) = earlier.clone().filter(|it| !self.is_worth_another_try(it)) {
            return Ok(attempt);
        }
        let step = async {
            let rollouts = u64::from(earlier.is_none());
            let claim = engine.allowance.claim(rollouts)?;
            let is_graded =
                unscored_run.graded && part != Part::Probe && engine.project.config.grader.reads_files();
            let grading = if is_graded { Grading::Later } else { Grading::Never };
            let ran = engine.unless_interrupted(self.run(preface, key, harness, grading)).await?;
            if ran.as_ref().map_or(true, |it| it.execution.exit == Exit::Error) {
                engine.check_interrupt()?;
            }
            let ran = ran?;
            ran.check_disk()?;
            let Performed { execution, files, workspace, graded, .. } = ran;
            let files = Harness::new(files);
            let identity = unscored_run.execution_id(harness, self.task)?;
            let attempt = Attempt { identity, ..attempt_of(key, label, part, harness, &execution, &files) };
            self.add(Step { key, execution, tree: Some(&files), rollouts }, |record| {
                enter(record, &attempt)
            })?;
            claim.keep();
            engine.progress().advance(engine.allowance.used(), engine.gateway.spent());
            let left = graded.map(Left::Grade).or(workspace.map(Left::Workspace));
            self.left.borrow_mut().extend(left.map(|left| (key, left)));
            Ok(attempt)
        };
        unscored_run.step(step).await
    }

    async fn run(
        &self,
        preface: &str,
        key: Digest,
        harness: Digest,
        grading: Grading,
    ) -> Result<Performed, EngineError> {
        let (engine, no_pool) = (&self.unscored_run.engine, Pool::default());
        let visible = &self.task().with_preface(preface);
        let prepared = match engine.prepare(&self.harness(harness)?)? {
            Ok(prepared) => prepared.route(visible).clone(),
            Err(error) => return Ok(Performed::crashed(format!("the harness does not load: {error}"))),
        };
        let pool = self.unscored_run.pool(self.task).unwrap_or(&no_pool);
        let memory = match self.unscored_run.lesson(&prepared, self.task) {
            Some(lesson) => Some(engine.memory_of(&prepared, &lesson, LearnedBy::ThisRun).await?),
            None => None,
        };
        if let Some(crashed) = memory.as_deref().and_then(Performed::unless_learned) {
            return Ok(crashed);
        }
        let assignment = || Assignment {
            harness: &prepared,
            task: self.task,
            preface,
            pool,
            memory: memory.as_ref().and_then(|memory| memory.state.as_deref().ok()),
            scope: Scope { role: Role::Main, record: key, owner: key },
            weights: None,
            offline: true,
            is_edit: engine.is_edit(&prepared),
            grading,
            judge_record: engine.judge_record(self.unscored_run.purpose()),
            large_files: Some(engine.archive.large_files(key)),
        };
        engine.perform(assignment, memory.as_deref()).await
    }

    /// When the user's own harness never started, the cause is usually outside it, and trying again costs no call.
    fn is_worth_another_try(&self, attempt: &Attempt) -> bool {
        let record = self.record.borrow();
        let never_started = attempt.exit == Exit::Error && attempt.cost.spend.calls == 0;
        never_started && record.arm == REFINE && record.ending.status == Status::BaseFailed
    }
}

fn attempt_of(
    key: Digest,
    label: &str,
    part: Part,
    harness: Digest,
    execution: &Execution,
    files: &Harness,
) -> Attempt {
    let (answer, produced) = (execution.output.trim(), &execution.produced);
    let named = produced.deleted.iter().chain(&produced.left_out).map(String::as_bytes);
    let left_something = !answer.is_empty() || !produced.is_empty();
    Attempt {
        key,
        label: label.to_owned(),
        part,
        harness,
        exit: execution.exit,
        cause: execution.cause.as_deref().map(|cause| text::clip(cause, 2000).into_owned()),
        deliverable: left_something
            .then(|| Digest::of([answer.as_bytes(), &files.id().0].into_iter().chain(named))),
        output: answer.chars().take(OUTPUT_KEPT).collect(),
        files: produced.written.iter().take(FILES_NAMED).cloned().collect(),
        signs: pages::signs(&execution.trace),
        identity: None,
        incidents: execution.incidents.clone(),
        cost: Cost { steps: 1, spend: execution.spend, millis: execution.millis },
    }
}
