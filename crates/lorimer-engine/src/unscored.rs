//! Executions with no network and no score, for a method that may see none. Each can be graded afterwards.

use lorimer_archive::Step;
use lorimer_core::harness::Harness;
use lorimer_core::rollout::Exit;
use lorimer_core::spend::Role;
use lorimer_core::{Digest, text};
use lorimer_gateway::Scope;
use lorimer_runtime::{Pool, Prepared, Workspace};

use crate::learning::{LearnedBy, MemoryExamples};
use crate::work::{Assignment, Graded, Grading, Performed};
use crate::{Engine, EngineError, Purpose, SealedTask};

/// A request for one execution.
pub struct Request<'a> {
    /// Its key in the archive. Cached model replies are not shared with any other key.
    pub key: Digest,
    pub harness: Digest,
    pub task: SealedTask<'a>,
    /// Put before the task.
    pub preface: &'a str,
    /// The examples that the harness may use.
    pub pool: &'a Pool,
    pub may_be_graded: bool,
    /// How many rollouts it counts against the cap: 1, or 0 for a retry.
    pub rollouts: u64,
}

/// What an execution leaves for a grader that reads files. A method can only hand it back.
pub struct Ungraded {
    workspace: Option<Workspace>,
    /// The grade, if a worker has already graded it because the workspace would not survive.
    grade: Option<Graded>,
}

impl Ungraded {
    /// For an execution that is not to be graded after all.
    pub async fn discard(self) {
        if let Some(workspace) = self.workspace {
            workspace.close().await;
        }
    }
}

impl Engine {
    /// Runs one execution within the cap, and has `save` put it in the archive.
    pub async fn execute_unscored<T>(
        &self,
        request: &Request<'_>,
        save: impl FnOnce(Step) -> Result<T, EngineError>,
    ) -> Result<(T, Ungraded), EngineError> {
        let claim = self.allowance.claim(request.rollouts)?;
        let performed = self.unless_interrupted(self.perform_unscored(request)).await?;
        // An interrupt can surface as a failure of the harness, which must not be saved as one.
        if performed.as_ref().map_or(true, |it| it.execution.exit == Exit::Error) {
            self.check_interrupt()?;
        }
        let performed = performed?;
        performed.check_disk()?;
        let Performed { execution, files, workspace, graded, .. } = performed;
        let files = Harness::new(files);
        let saved =
            save(Step { key: request.key, execution, tree: Some(&files), rollouts: request.rollouts })?;
        claim.keep();
        self.progress().advance(self.allowance.used(), self.gateway.spent());
        Ok((saved, Ungraded { workspace, grade: graded }))
    }

    async fn perform_unscored(&self, request: &Request<'_>) -> Result<Performed, EngineError> {
        let Request { key, task, preface, pool, .. } = *request;
        let harness = match self.prepare(&self.archive.harness(request.harness)?)? {
            Ok(prepared) => prepared.route(&task.visible.with_preface(preface)).clone(),
            Err(error) => return Ok(Performed::crashed(format!("the harness does not load: {error}"))),
        };
        let memory = match lesson(&harness, pool) {
            Some(lesson) => Some(self.memory_of(&harness, &lesson, LearnedBy::ThisRun).await?),
            None => None,
        };
        if let Some(crashed) = memory.as_deref().and_then(Performed::unless_learned) {
            return Ok(crashed);
        }
        let needs_workspace = request.may_be_graded && self.project.config.grader.reads_files();
        let assignment = || Assignment {
            harness: &harness,
            task: task.whole,
            preface,
            pool,
            memory: memory.as_ref().and_then(|memory| memory.state.as_deref().ok()),
            scope: Scope { role: Role::Main, record: key, owner: key },
            weights: None,
            offline: true,
            is_edit: self.is_edit(&harness),
            grading: if needs_workspace { Grading::Later } else { Grading::Never },
            judge_record: self.judge_record(self.unscored_purpose()),
            large_files: Some(self.archive.large_files(key)),
        };
        self.perform(assignment, memory.as_deref()).await
    }

    /// A hash of all that shapes what a harness does with a task. `None` if it does not load.
    pub fn unscored_id(
        &self,
        harness: Digest,
        task: SealedTask,
        pool: &Pool,
    ) -> Result<Option<Digest>, EngineError> {
        let Ok(harness) = self.prepare(&self.archive.harness(harness)?)? else { return Ok(None) };
        let harness = harness.route(task.visible);
        let lesson = lesson(harness, pool).map(|lesson| lesson.id);
        Ok(Some(self.execution_id(harness, task.whole, 0, pool, lesson)))
    }

    /// Grades the execution under `key`. If the grader fails, it stays ungraded, and never scores 0. Returns false if
    /// the grader needs a workspace that is gone.
    pub async fn grade_unscored(
        &self,
        key: Digest,
        task: SealedTask<'_>,
        left: Option<Ungraded>,
    ) -> Result<bool, EngineError> {
        let execution = self.archive.step(key)?;
        let workspace = match left {
            Some(Ungraded { grade: Some(graded), .. }) => {
                return self.keep_grade(key, task, graded).map(|()| true);
            }
            Some(Ungraded { workspace: Some(workspace), .. }) => Some(workspace),
            _ if self.project.config.grader.reads_files() => {
                self.runtime.restore(task.visible, &execution.produced, &self.archive.made(key)?).await?
            }
            _ => Some(Workspace::new()),
        };
        let Some(workspace) = workspace else { return Ok(false) };
        let grading = self.grade(task.whole, &execution, &workspace, self.unscored_purpose());
        let graded = self.unless_interrupted(grading).await?;
        workspace.close().await;
        self.keep_grade(key, task, graded).map(|()| true)
    }

    fn keep_grade(&self, key: Digest, task: SealedTask, graded: Graded) -> Result<(), EngineError> {
        let by_main_judge = graded?.and_then(|grade| match grade.fallbacks.first() {
            Some(model) => Err(format!("the fall-back {model} judged it")),
            None => Ok(grade),
        });
        match by_main_judge {
            Ok(grade) => self.archive.put_step_grade(key, self.grader_id(task.whole), &grade)?,
            Err(cause) => self.warn(format!(
                "the grader failed, and what it could not grade is left out: {}",
                text::one_line(&cause, 300)
            )),
        }
        Ok(())
    }

    /// The score of the execution under `key`, if it has been graded.
    pub fn later_score(&self, key: Digest, task: SealedTask) -> Result<Option<f64>, EngineError> {
        let stored = self.archive.stored(key, self.grader_id(task.whole))?;
        Ok(stored.and_then(|stored| stored.grade).map(|grade| grade.score))
    }

    /// The grades go into a verdict, so none of the judge's replies comes from an earlier run.
    fn unscored_purpose(&self) -> Purpose {
        Purpose::Verdict(self.pairing([self.project.in_use().id(); 2]))
    }
}

/// What a memory harness learns from.
fn lesson(harness: &Prepared, pool: &Pool) -> Option<MemoryExamples> {
    harness.learns().then(|| MemoryExamples::new(harness, pool.examples()))
}
