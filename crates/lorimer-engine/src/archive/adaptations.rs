//! Each task's patch, and the steps of training.

use lorimer_core::spend::{Role, Spend};
use rusqlite::params;

use super::ledger::charge;
use super::{Archive, Json, RunId, execute, json};
use crate::EngineError;
use crate::adaptation::Adaptation;
use crate::training::{Behaviour, TrainingStep};

impl Archive {
    /// In the order in which the tasks were first patched.
    pub fn adaptations(&self, run: RunId) -> Result<Vec<Adaptation>, EngineError> {
        Ok(self.all("SELECT json FROM adaptations WHERE run = ? ORDER BY rowid", [run], |row| json(row, 0))?)
    }

    pub(crate) fn put_adaptation(&self, run: RunId, adaptation: &Adaptation) -> Result<(), EngineError> {
        let sql = "INSERT INTO adaptations VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET json = ?3";
        Ok(self.write(|db| execute(db, sql, params![run, adaptation.task.0, Json(adaptation)]).map(drop))?)
    }

    pub fn training_steps(&self, run: RunId) -> Result<Vec<TrainingStep>, EngineError> {
        Ok(self.all("SELECT json FROM training_steps WHERE run = ? ORDER BY number", [run], |row| {
            json(row, 0)
        })?)
    }

    /// Records a step with the tokens that it sampled, and forgets any later one, which a kill has undone.
    pub(crate) fn put_training_step(
        &self,
        run: RunId,
        step: &TrainingStep,
        sampled: Spend,
    ) -> Result<(), EngineError> {
        Ok(self.write(|db| {
            execute(db, "DELETE FROM training_steps WHERE run = ? AND number >= ?", params![run, step.step])?;
            execute(db, "INSERT INTO training_steps VALUES (?, ?, ?)", params![run, step.step, Json(step)])?;
            if sampled.calls > 0 { charge(db, run, Role::Patcher.name(), sampled, 0) } else { Ok(()) }
        })?)
    }

    pub(crate) fn behaviour(&self, run: RunId, execution: i64) -> Result<Option<Behaviour>, EngineError> {
        let sql = "SELECT json FROM behaviours WHERE run = ? AND execution = ?";
        Ok(self.one(sql, params![run, execution], |row| json(row, 0))?)
    }

    pub(crate) fn put_behaviour(
        &self,
        run: RunId,
        execution: i64,
        behaviour: &Behaviour,
    ) -> Result<(), EngineError> {
        let sql = "INSERT OR IGNORE INTO behaviours VALUES (?, ?, ?)";
        self.write(|db| execute(db, sql, params![run, execution, Json(behaviour)]))?;
        Ok(())
    }
}
