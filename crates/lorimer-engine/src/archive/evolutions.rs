//! The rounds of `evolve`.

use rusqlite::{Connection, params};

use super::{Archive, Json, RunId, execute, json};
use crate::EngineError;
use crate::evolution::Round;

impl Archive {
    /// In order, from round 0. Empty for a run that has not evolved anything.
    pub fn rounds(&self, run: RunId) -> Result<Vec<Round>, EngineError> {
        Ok(self.all("SELECT json FROM rounds WHERE run = ? ORDER BY number", [run], |row| json(row, 0))?)
    }
}

pub(super) fn put_round(db: &Connection, run: RunId, round: &Round) -> rusqlite::Result<()> {
    execute(db, "REPLACE INTO rounds VALUES (?, ?, ?)", params![run, round.number, Json(round)]).map(drop)
}
