//! Plays a rollout's recorded replies through another harness's processors. It calls no model and runs no tool.

use lorimer_core::Digest;
use lorimer_core::harness::Harness;
use lorimer_core::rollout::{Execution, Grade};
use lorimer_core::spend::Role;
use lorimer_core::task::Task;
use lorimer_core::trace::{Event, Tracer};
use lorimer_gateway::Scope;
use lorimer_runtime::{Agent, Ended, Setting, Workspace};

use crate::{Engine, EngineError, Purpose};

impl Engine {
    /// How `harness` ends on the replies of `trace`, the rollout called `name`. `None` if it diverges from them.
    pub async fn replay(
        &self,
        harness: &Harness,
        task: &Task,
        name: &str,
        trace: &[Event],
    ) -> Result<Option<Ended>, EngineError> {
        let key = Digest::of(["replay", name]);
        let session =
            self.gateway.session(Scope { role: Role::Main, record: key, owner: key }, Tracer::default());
        let (agent, folder) = (Agent::new(harness)?, self.archive.harness_folder(harness)?);
        let (pool, workspace) = (self.project.pool(&task.set), Workspace::new());
        let setting = Setting::of_task(&task.visible, pool, &session, self.runtime.isolation(), &workspace);
        let ended = self
            .unless_interrupted(agent.replay(trace, Setting { folder: Some(&folder), ..setting }))
            .await??;
        self.check_interrupt()?;
        Ok(ended)
    }

    /// Grades what a replay answered. It left no files.
    pub async fn grade_replay(&self, task: &Task, execution: &Execution) -> Result<Grade, EngineError> {
        let record = self.judge_record(Purpose::Selection);
        Ok(self.runtime.grade(task, execution, &Workspace::new(), record).await?)
    }
}
