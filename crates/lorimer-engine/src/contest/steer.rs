//! For a method that decides its candidates itself, in place of racing them.

use lorimer_archive::Outcome;
use lorimer_core::harness::Harness;
use lorimer_core::race::{PlannedTrial, ScoredCandidate};
use lorimer_core::task::Task;
use lorimer_core::{Digest, InputError};

use super::{Candidate, Contest, Draft, Status};
use crate::{EngineError, Halt};

impl<'a> Contest<'a> {
    /// The search tasks in use. A `PlannedTrial` names a task by its index here.
    pub fn tasks(&self) -> &[&'a Task] {
        &self.tasks
    }

    pub fn candidates(&self) -> &[Candidate] {
        &self.candidates
    }

    /// A candidate's scores so far.
    pub fn member(&self, number: usize) -> &ScoredCandidate {
        &self.population.members[number]
    }

    /// The candidate whose folder, in an editor's view, holds this one's traces: the first with the same files.
    pub fn traced_as(&self, number: usize) -> usize {
        self.candidates[number].harness.and_then(|id| self.seen.get(&id).copied()).unwrap_or(number)
    }

    /// Stores a harness that is not yet a candidate.
    pub fn keep(&self, harness: &Harness) -> Result<Digest, EngineError> {
        Ok(self.engine.archive.put_harness(harness).map(|()| harness.id())?)
    }

    /// Enters a draft, which is pending unless it breaks a rule. Returns its number. Unlike [`Self::admit`], it allows
    /// the same files as an earlier candidate.
    pub fn submit(&mut self, draft: Draft, iteration: u32) -> Result<usize, EngineError> {
        let refusal = self.guard(&draft, true)?;
        Ok(self.enter(draft, iteration, refusal))
    }

    /// Enters a harness that code has put together from candidates, or taken out of one.
    pub fn assemble(
        &mut self,
        harness: Harness,
        name: String,
        parent: usize,
        status: Status,
    ) -> Result<usize, EngineError> {
        self.keep(&harness)?;
        let claim = super::Claim { name, ..Default::default() };
        let number =
            self.enter(Draft { harness: Ok(harness), parent, claim }, self.search_state.iterations, None);
        self.candidates[number].assembled = true;
        self.set_status(number, status, None);
        Ok(number)
    }

    /// Sets a candidate's status. `reason` must quote no task or trace. `detail` may.
    pub fn decide(&mut self, number: usize, status: Status, reason: Option<String>, detail: Option<String>) {
        self.set_status(number, status, reason);
        let candidate = &mut self.candidates[number];
        candidate.led |= matches!(status, Status::Shipped | Status::Variant);
        candidate.detail = detail;
    }

    /// Makes a candidate the leader, which is the one that is finally tested.
    pub fn set_leader(&mut self, number: usize) {
        (self.population.leader, self.candidates[number].led) = (number, true);
        self.touch(number);
    }

    /// Builds a candidate's runner from its files, without running it. The inner error is the candidate's fault.
    pub fn compose(&mut self, number: usize) -> Result<Result<(), InputError>, EngineError> {
        Ok(self
            .engine
            .prepare(&self.harness(number)?)?
            .map(|prepared| drop(self.ready.insert(number, prepared))))
    }

    /// Whether its code compiles and starts, in the sandbox.
    pub async fn load(&mut self, number: usize) -> Result<Result<(), String>, EngineError> {
        let prepared = self.prepared(number)?;
        self.engine.load_check(&prepared).await
    }

    /// Runs trials on the newest weights, within what the final test leaves of the cap. Those in the archive are free.
    pub async fn measure(&mut self, planned_trials: &[PlannedTrial]) -> Result<Vec<Outcome>, EngineError> {
        self.set_aside(false);
        self.run_on(self.search_state.weights, planned_trials).await
    }

    /// Advances the count of iterations to `number`. The next save stores it.
    pub fn reach_iteration(&mut self, number: u32) {
        self.search_state.iterations = self.search_state.iterations.max(number);
        self.search_state.last_fruitful = self.search_state.iterations;
    }

    /// Increments the version of the weights. The next save stores it.
    pub fn next_weights_version(&mut self) {
        self.search_state.weights += 1;
    }

    /// Fails if the budget could not buy this many more rollouts, or if the user has interrupted.
    pub fn check_room_for(&self, rollouts: u64) -> Result<(), Halt> {
        self.set_aside(false);
        self.check_left(rollouts)
    }
}
