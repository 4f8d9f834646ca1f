//! For a method that takes one contest through several stages, which share its cap.

use lorimer_core::harness::Harness;
use lorimer_core::race::PlannedTrial;

use super::{Contest, Status, is_evidence};
use crate::report::Scores;
use crate::{EngineError, halt_of};

impl Contest<'_> {
    /// Reserves this many rollouts, or their price, for later stages, in addition to the final test's.
    pub fn reserve(&mut self, rollouts: u64) {
        self.reserved = rollouts;
        self.set_aside(false);
    }

    /// How many rollouts may now be made, if there is a cap.
    pub fn left(&self) -> Option<u64> {
        self.set_aside(false);
        self.search_left()
    }

    /// The run's rollouts so far.
    pub fn used(&self) -> u64 {
        self.engine.allowance.used()
    }

    /// A candidate's figures on the search tasks that it has run.
    pub fn scores(&self, number: usize) -> Result<Scores, EngineError> {
        Ok(self.search_sheet(number)?.scores())
    }

    /// Makes a harness built by code the leader. With `measure`, it is run on every search task if the budget allows.
    /// Until then it inherits the previous leader's score.
    pub async fn install(&mut self, harness: Harness, name: &str, measure: bool) -> Result<(), EngineError> {
        let (leader, id) = (self.population.leader, harness.id());
        let number = match self.seen.get(&id) {
            Some(&known) => known,
            None => {
                let number = self.assemble(harness, name.to_owned(), leader, Status::Promoted)?;
                // Pruning may already have run this harness.
                for record in self.engine.archive.records(self.engine.run.id, id)? {
                    let task = self.tasks.iter().position(|it| it.visible.id == record.task);
                    if let Some(task) = task.filter(|_| is_evidence(record.trial)) {
                        self.note(
                            PlannedTrial { member: number, task, trial: record.trial },
                            record.weights,
                            &record.outcome,
                        );
                    }
                }
                number
            }
        };
        self.set_aside(false);
        let planned_trials = self.remaining(number);
        let ran = if measure { halt_of(self.run(&planned_trials).await.map(drop))? } else { None };
        if let Some(halt) = ran.filter(|halt| !halt.is_budget()) {
            return Err(halt.into());
        }
        if self.population.untried(number).is_empty() {
            self.set_status(number, Status::Evaluated, None);
        } else {
            let own = self
                .population
                .score(number)
                .filter(|_| self.population.members[number].tasks_scored() == self.tasks.len());
            let reason = own.is_none().then(|| format!("it is taken to score as candidate {leader} did"));
            self.candidates[number].score = own.or(self.candidates[leader].score);
            self.set_status(number, Status::Promoted, reason);
        }
        self.set_leader(number);
        Ok(())
    }
}
