//! The tasks that each run's editors could read.

use lorimer_core::Digest;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{Archive, Json, RunId, digest, execute, json};
use crate::EngineError;

/// A task or an example that an editor could read.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ExposedTask {
    pub input: String,
    /// An example has none of these.
    pub id: Option<Digest>,
    pub row: Option<Digest>,
    pub unit: Option<Digest>,
    pub workspace: Option<Digest>,
}

/// One run's editors, and one list of what they could read.
pub(crate) struct Exposure {
    pub run: RunId,
    pub command: String,
    pub list: Digest,
    /// The harness that the run began from.
    pub base: Option<Digest>,
}

impl Archive {
    /// `tasks` is asked for only if no run has yet stored the list named `list`.
    pub(crate) fn put_exposure(
        &self,
        run: RunId,
        base: Digest,
        list: Digest,
        tasks: impl FnOnce() -> Result<Vec<ExposedTask>, EngineError>,
    ) -> Result<(), EngineError> {
        let is_stored = self.one("SELECT 1 FROM task_lists WHERE id = ?", [list.0], |_| Ok(()))?.is_some();
        let tasks = (!is_stored).then(tasks).transpose()?;
        Ok(self.write(|db| {
            if let Some(tasks) = tasks {
                execute(db, "INSERT OR IGNORE INTO task_lists VALUES (?, ?)", params![list.0, Json(tasks)])?;
            }
            execute(
                db,
                "INSERT OR IGNORE INTO exposures VALUES (?, ?, ?)",
                params![run, list.0, base.to_string()],
            )
            .map(drop)
        })?)
    }

    /// Newest run first.
    pub(crate) fn exposures(&self) -> Result<Vec<Exposure>, EngineError> {
        let sql =
            "SELECT run, command, list, base FROM exposures JOIN runs ON runs.id = run ORDER BY run DESC";
        Ok(self.all(sql, [], |row| {
            let base = row.get::<_, Option<String>>(3)?.and_then(|base| base.parse().ok());
            Ok(Exposure { run: RunId(row.get(0)?), command: row.get(1)?, list: digest(row, 2)?, base })
        })?)
    }

    pub(crate) fn task_list(&self, list: Digest) -> Result<Vec<ExposedTask>, EngineError> {
        let sql = "SELECT json FROM task_lists WHERE id = ?";
        Ok(self.one(sql, [list.0], |row| json(row, 0))?.unwrap_or_default())
    }

    /// The harnesses that `apply` has written, and that have not been undone.
    pub(crate) fn applied(&self) -> Result<Vec<Digest>, EngineError> {
        Ok(self.all("SELECT after FROM applications", [], |row| digest(row, 0))?)
    }
}
