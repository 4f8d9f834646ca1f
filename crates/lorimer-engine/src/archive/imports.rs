//! Imported trajectories.

use lorimer_core::Digest;
use rusqlite::params;

use super::{Archive, Json, RunId, digest, execute, json};
use crate::EngineError;
use crate::trajectories::Imported;

impl Archive {
    /// Returns whether it is new.
    pub(crate) fn put_import(&self, imported: &Imported) -> Result<bool, EngineError> {
        let values = params![imported.id().0, Json(imported)];
        Ok(self.write(|db| execute(db, "INSERT OR IGNORE INTO imports VALUES (?, ?)", values))? > 0)
    }

    /// Oldest first.
    pub fn import_ids(&self) -> Result<Vec<Digest>, EngineError> {
        Ok(self.all("SELECT id FROM imports ORDER BY rowid", [], |row| digest(row, 0))?)
    }

    pub(crate) fn import(&self, id: Digest) -> Result<Option<Imported>, EngineError> {
        Ok(self.one("SELECT json FROM imports WHERE id = ?", [id.0], |row| json(row, 0))?)
    }

    /// Returns how many there were.
    pub fn clear_imports(&self) -> Result<usize, EngineError> {
        Ok(self.write(|db| execute(db, "DELETE FROM imports", []))?)
    }

    /// The harnesses of which a run has rollouts.
    pub fn harnesses_run(&self, run: RunId) -> Result<Vec<Digest>, EngineError> {
        Ok(self.all("SELECT DISTINCT harness FROM results WHERE run = ?", [run], |row| digest(row, 0))?)
    }
}
