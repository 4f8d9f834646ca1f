//! Imported trajectories.

use lorimer_core::Digest;
use lorimer_core::atif::Trajectory;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use crate::{Archive, ArchiveError, Json, RunId, digest, execute, json};

impl Archive {
    /// Returns whether it is new.
    pub fn put_import(&self, imported: &Imported) -> Result<bool, ArchiveError> {
        let values = params![imported.id().0, Json(imported)];
        Ok(self.write(|db| execute(db, "INSERT OR IGNORE INTO imports VALUES (?, ?)", values))? > 0)
    }

    /// Oldest first.
    pub fn import_ids(&self) -> Result<Vec<Digest>, ArchiveError> {
        Ok(self.all("SELECT id FROM imports ORDER BY rowid", [], |row| digest(row, 0))?)
    }

    pub fn import(&self, id: Digest) -> Result<Option<Imported>, ArchiveError> {
        Ok(self.one("SELECT json FROM imports WHERE id = ?", [id.0], |row| json(row, 0))?)
    }

    /// Returns how many there were.
    pub fn clear_imports(&self) -> Result<usize, ArchiveError> {
        Ok(self.write(|db| execute(db, "DELETE FROM imports", []))?)
    }

    /// The harnesses of which a run has rollouts.
    pub fn harnesses_run(&self, run: RunId) -> Result<Vec<Digest>, ArchiveError> {
        Ok(self.all("SELECT DISTINCT harness FROM results WHERE run = ?", [run], |row| digest(row, 0))?)
    }
}

/// A trajectory from elsewhere, with what is known of how it went.
#[derive(Serialize, Deserialize)]
pub struct Imported {
    /// The file that it came from, under the name of the folder that the user gave.
    pub source: String,
    pub task: Option<String>,
    pub score: Option<f64>,
    pub feedback: Option<String>,
    pub trajectory: Trajectory,
}

impl Imported {
    /// A file that is moved or imported twice is still one trajectory.
    pub fn id(&self) -> Digest {
        Digest::of([serde_json::json!([self.trajectory, self.score]).to_string()])
    }
}
