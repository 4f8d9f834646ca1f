//! Cache keys: the hashes that decide when earlier work can be reused.

use std::sync::Arc;

use lorimer_core::spend::Role;
use lorimer_core::task::Task;
use lorimer_core::{Digest, InputError};
use lorimer_gateway::{Gateway, MemoryLedger};
use lorimer_runtime::{Pool, Prepared, Runtime};

use crate::{Engine, Project};

/// A hash of the models and the environment, which are the same for every harness.
pub(crate) fn setting_id(gateway: &Gateway, runtime: &Runtime) -> Digest {
    let always = [gateway.identity(Role::Main), runtime.environment_id().unwrap_or_default()];
    let when_set = [gateway.outside_id(), runtime.isolation().setup_id(), runtime.task_environments_id()];
    Digest::of(always.into_iter().chain(when_set.into_iter().flatten()))
}

/// A hash of all that a score depends on but the harness and its surroundings.
pub(crate) fn project_id(project: &Project, gateway: &Gateway, runtime: &Runtime) -> Digest {
    Digest::of([project.data_id(), runtime.grader_id(), setting_id(gateway, runtime)])
}

impl Engine {
    /// Scopes `id` to this run's epoch, so that nothing from before the last `--new` is found under it.
    pub fn in_epoch(&self, id: Digest) -> Digest {
        if self.epoch == 0 { id } else { Digest::of([&id.0[..], &self.epoch.to_le_bytes()]) }
    }

    /// Scopes `id` to this run.
    pub(crate) fn in_run(&self, id: Digest) -> Digest {
        Digest::of([&id.0[..], self.run.name().as_bytes()])
    }

    /// What a harness can use besides its files and the models, as hashes. It is empty for one that runs no code.
    pub(crate) fn surroundings(&self, harness: &Prepared) -> Vec<Digest> {
        let installation = || *self.installation.get_or_init(|| self.runtime.isolation().installation_id());
        // What a live host or service said to an earlier run may not be what it says to this one.
        let live = || self.project.config.is_live().then(|| self.in_run(Digest::default()));
        let of_code = harness.runs_code().then(|| std::iter::once(installation()).chain(live()));
        self.runtime.surroundings_id(harness).into_iter().chain(of_code.into_iter().flatten()).collect()
    }

    /// A hash of all that shapes what `harness` does with `task`. The grader and the target are no part of it. `lesson`
    /// names the examples that a memory harness has learned from.
    pub(crate) fn execution_id(
        &self,
        harness: &Prepared,
        task: &Task,
        trial: u32,
        pool: &Pool,
        lesson: Option<Digest>,
    ) -> Digest {
        // An environment's behaviour depends on the task's hidden part.
        let hidden = self.runtime.environment_id().map(|_| self.project.hidden_id(task));
        let given = [harness.uses_pool().then(|| pool.id()), lesson, hidden].map(Option::unwrap_or_default);
        let what = [self.setting, harness.harness.id(), task.visible.id, Digest::of([trial.to_le_bytes()])];
        Digest::of(what.into_iter().chain(given).chain(self.surroundings(harness)))
    }

    /// A hash of the grader, and of as much of the task as it reads.
    pub(crate) fn grader_id(&self, task: &Task) -> Digest {
        Digest::of([self.runtime.grader_id(), self.project.hidden_id(task)])
    }
}

impl Project {
    /// A hash of every setting that shapes the replies that `role` gets.
    pub fn model_id(&self, role: Role) -> Result<Digest, InputError> {
        Ok(self.gateway(Arc::new(MemoryLedger::default()), 0.0)?.identity(role))
    }
}
