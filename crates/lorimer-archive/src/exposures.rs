//! The tasks that each run's editors could read.

use lorimer_core::Digest;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use crate::{Archive, ArchiveError, Collection, Json, RunId, Transaction, digest, execute, json};

const EDITED: Collection<Digest> = Collection::new("edited_harness");

/// A task or an example that an editor could read.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ExposedTask {
    pub input: String,
    /// `None` for an example, as are the fields below.
    pub id: Option<Digest>,
    pub row: Option<Digest>,
    pub unit: Option<Digest>,
    pub workspace: Option<Digest>,
}

/// One list of tasks that a run's editors could read.
pub struct Exposure {
    pub run: RunId,
    /// The editors could read scores and targets, and not only inputs.
    pub has_targets: bool,
    pub list: Digest,
    /// The harness that the run began from.
    pub base: Option<Digest>,
}

impl Archive {
    /// `tasks` is asked for only if no run has yet stored the list named `list`.
    pub fn put_exposure(
        &self,
        run: RunId,
        base: Digest,
        list: Digest,
        has_targets: bool,
        tasks: impl FnOnce() -> Result<Vec<ExposedTask>, ArchiveError>,
    ) -> Result<(), ArchiveError> {
        let is_stored = self.one("SELECT 1 FROM task_lists WHERE id = ?", [list.0], |_| Ok(()))?.is_some();
        let tasks = (!is_stored).then(tasks).transpose()?;
        Ok(self.write(|db| {
            if let Some(tasks) = tasks {
                execute(db, "INSERT OR IGNORE INTO task_lists VALUES (?, ?)", params![list.0, Json(tasks)])?;
            }
            execute(
                db,
                "INSERT OR IGNORE INTO exposures VALUES (?, ?, ?, ?)",
                params![run, list.0, base.to_string(), has_targets],
            )
            .map(drop)
        })?)
    }

    /// Newest run first.
    pub fn exposures(&self) -> Result<Vec<Exposure>, ArchiveError> {
        let sql = "SELECT run, has_targets, list, base FROM exposures ORDER BY run DESC";
        Ok(self.all(sql, [], |row| {
            let base = row.get::<_, Option<String>>(3)?.and_then(|base| base.parse().ok());
            Ok(Exposure { run: RunId(row.get(0)?), has_targets: row.get(1)?, list: digest(row, 2)?, base })
        })?)
    }

    pub fn task_list(&self, list: Digest) -> Result<Vec<ExposedTask>, ArchiveError> {
        let sql = "SELECT json FROM task_lists WHERE id = ?";
        Ok(self.one(sql, [list.0], |row| json(row, 0))?.unwrap_or_default())
    }

    /// The harnesses that a run's editors made, whether as candidates or not.
    pub fn edited_harnesses(&self, run: RunId) -> Result<Vec<Digest>, ArchiveError> {
        let mut harnesses = EDITED.all(self, run)?;
        harnesses.extend(self.candidates(run)?.iter().filter_map(|candidate| candidate.harness));
        Ok(harnesses)
    }

    /// The harnesses that `apply` has written, and that have not been undone.
    pub fn applied(&self) -> Result<Vec<Digest>, ArchiveError> {
        Ok(self.all("SELECT after FROM applications", [], |row| digest(row, 0))?)
    }
}

impl Transaction<'_> {
    /// Records a harness that the run's editors made outside a contest, so that it is traced to the tasks they saw.
    pub fn note_edited(&self, run: RunId, harness: Digest) -> Result<(), ArchiveError> {
        self.add(&EDITED, run, harness, &harness).map(drop)
    }
}
