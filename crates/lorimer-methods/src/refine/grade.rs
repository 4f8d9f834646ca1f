//! Grading, which comes after selection and goes to the report alone.

use std::collections::HashMap;

use lorimer_core::Digest;
use lorimer_engine::unscored::Ungraded;
use lorimer_engine::{EngineError, SealedTask};

use super::run::{RefineRun, all};
use super::{Attempt, REFINE, Refinement};

impl RefineRun<'_> {
    /// Grades the chosen deliverable and the references.
    pub(super) async fn grade(
        &self,
        task: SealedTask<'_>,
        record: &Refinement,
        mut left: HashMap<Digest, Ungraded>,
    ) -> Result<(), EngineError> {
        let chosen = record.chosen().map(|chosen| chosen.key);
        let references = || record.references().filter(|_| record.arm == REFINE);
        let wanted = record
            .executions
            .iter()
            .filter(|it| Some(it.key) == chosen || references().any(|base| base.key == it.key));
        let mut ungraded = Vec::new();
        for attempt in wanted.filter(|_| self.graded) {
            if self.engine.later_score(attempt.key, task)?.is_none() {
                ungraded.push(self.step(self.grade_one(task, attempt, left.remove(&attempt.key))));
            }
        }
        for unused in left.into_values() {
            unused.discard().await;
        }
        all(ungraded).await.map(drop)
    }

    async fn grade_one(
        &self,
        task: SealedTask<'_>,
        attempt: &Attempt,
        left: Option<Ungraded>,
    ) -> Result<(), EngineError> {
        if !self.engine.grade_unscored(attempt.key, task, left).await? {
            let what = format!("{} is not graded: its workspace did not outlast the restart", attempt.label);
            self.warn_of(task.visible.id, &what);
        }
        Ok(())
    }
}
