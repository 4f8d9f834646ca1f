//! Grading, which comes after selection and goes to the report alone.

use std::collections::HashMap;

use lorimer_core::task::Task;
use lorimer_core::{Digest, text};
use lorimer_runtime::Workspace;

use super::{Attempt, Refinement, UnscoredRun, all};
use crate::work::Graded;
use crate::{EngineError, Purpose};

/// What an execution leaves for its grading.
pub(super) enum Left {
    Workspace(Workspace),
    /// From a worker, whose workspace is gone. Nothing reads it before the choice is made.
    Grade(Graded),
}

impl UnscoredRun {
    /// Grades the chosen deliverable and the references. A grader's failure leaves one ungraded, and never 0.
    pub(super) async fn grade(
        &self,
        task: &Task,
        record: &Refinement,
        mut left: HashMap<Digest, Left>,
    ) -> Result<(), EngineError> {
        let chosen = record.chosen().map(|chosen| chosen.key);
        let references = || record.references().filter(|_| record.arm == super::REFINE);
        let wanted = record
            .executions
            .iter()
            .filter(|it| Some(it.key) == chosen || references().any(|base| base.key == it.key));
        let mut ungraded = Vec::new();
        for attempt in wanted.filter(|_| self.graded) {
            if self.score(task, attempt)?.is_none() {
                ungraded.push(self.step(self.grade_one(task, attempt, left.remove(&attempt.key))));
            }
        }
        for unused in left.into_values() {
            if let Left::Workspace(workspace) = unused {
                workspace.close().await;
            }
        }
        all(ungraded).await.map(drop)
    }

    async fn grade_one(&self, task: &Task, attempt: &Attempt, left: Option<Left>) -> Result<(), EngineError> {
        let (engine, execution) = (&self.engine, self.engine.archive.step(attempt.key)?);
        let workspace = match left {
            Some(Left::Grade(graded)) => return self.keep_grade(task, attempt, graded),
            Some(Left::Workspace(workspace)) => Some(workspace),
            None if engine.project.config.grader.reads_files() => {
                engine
                    .runtime
                    .restore(&task.visible, &execution.produced, &engine.archive.made(attempt.key)?)
                    .await?
            }
            None => Some(Workspace::new()),
        };
        let Some(workspace) = workspace else {
            self.warn_of(
                task.visible.id,
                &format!("{} is not graded: its workspace did not outlast the restart", attempt.label),
            );
            return Ok(());
        };
        let grading = engine.grade(task, &execution, &workspace, self.purpose());
        let graded = engine.unless_interrupted(grading).await?;
        workspace.close().await;
        self.keep_grade(task, attempt, graded)
    }

    fn keep_grade(&self, task: &Task, attempt: &Attempt, graded: Graded) -> Result<(), EngineError> {
        let engine = &self.engine;
        let by_main_judge = graded?.and_then(|grade| match grade.fallbacks.first() {
            Some(model) => Err(format!("the fall-back {model} judged it")),
            None => Ok(grade),
        });
        match by_main_judge {
            Ok(grade) => engine.archive.put_step_grade(attempt.key, engine.grader_id(task), &grade),
            Err(cause) => {
                engine.warn(format!(
                    "the grader failed, and what it could not grade is left out: {}",
                    text::one_line(&cause, 300)
                ));
                Ok(())
            }
        }
    }

    pub(super) fn score(&self, task: &Task, attempt: &Attempt) -> Result<Option<f64>, EngineError> {
        let stored = self.engine.archive.stored(attempt.key, self.engine.grader_id(task))?;
        Ok(stored.and_then(|stored| stored.grade).map(|grade| grade.score))
    }

    /// Its grades go into a verdict, so none of the judge's replies comes from an earlier run.
    pub(super) fn purpose(&self) -> Purpose {
        Purpose::Verdict(self.engine.pairing([self.base().id(); 2]))
    }
}
