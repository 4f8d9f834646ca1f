//! Imported trajectories.

use lorimer_core::Digest;
use lorimer_transcripts::Transcript;
use rusqlite::{Connection, OptionalExtension, params};

use crate::{Archive, ArchiveError, Json, RunId, digest, execute, json};

/// What a transcript was to the archive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Novelty {
    New,
    /// It replaced a shorter copy of its session.
    Grown,
    Known,
}

impl Archive {
    /// Stores transcripts in one transaction, with the stamps of the inputs that are now imported whole, and how many
    /// transcripts each of those holds.
    pub fn put_imports(
        &self,
        transcripts: &[Transcript],
        stamps: &[(Digest, usize)],
    ) -> Result<Vec<Novelty>, ArchiveError> {
        Ok(self.write(|db| {
            for (stamp, imports) in stamps {
                execute(db, "REPLACE INTO import_stamps VALUES (?, ?)", params![stamp.0, imports])?;
            }
            transcripts.iter().map(|transcript| put(db, transcript)).collect()
        })?)
    }

    /// How many transcripts the input with this stamp holds, if it was imported whole.
    pub fn imports_stamped(&self, stamp: Digest) -> Result<Option<usize>, ArchiveError> {
        Ok(self.one("SELECT imports FROM import_stamps WHERE stamp = ?", [stamp.0], |row| row.get(0))?)
    }

    pub fn import_count(&self) -> Result<usize, ArchiveError> {
        Ok(self.one("SELECT count(*) FROM imports", [], |row| row.get(0))?.unwrap_or(0))
    }

    /// A hash that changes whenever an import is added or replaced. `None` if there are none.
    pub fn imports_state(&self) -> Result<Option<Digest>, ArchiveError> {
        let states = self.all("SELECT id, ifnull(size, 0) FROM imports ORDER BY rowid", [], |row| {
            Ok(Digest::of([&digest(row, 0)?.0[..], &row.get::<_, i64>(1)?.to_le_bytes()]))
        })?;
        Ok((!states.is_empty()).then(|| Digest::of(states)))
    }

    /// Newest first. Fragments are left out: nothing tells which task they are about.
    pub fn import_ids(&self) -> Result<Vec<Digest>, ArchiveError> {
        let sql = "SELECT id FROM imports WHERE NOT is_fragment ORDER BY started DESC, rowid DESC";
        Ok(self.all(sql, [], |row| digest(row, 0))?)
    }

    pub fn import(&self, id: Digest) -> Result<Option<Transcript>, ArchiveError> {
        Ok(self.one("SELECT json FROM imports WHERE id = ?", [id.0], |row| {
            Ok(Transcript { id, ..json(row, 0)? })
        })?)
    }

    /// Returns how many there were.
    pub fn clear_imports(&self) -> Result<usize, ArchiveError> {
        Ok(self.write(|db| {
            execute(db, "DELETE FROM import_stamps", []).and(execute(db, "DELETE FROM imports", []))
        })?)
    }

    /// The harnesses of which a run has rollouts.
    pub fn harnesses_run(&self, run: RunId) -> Result<Vec<Digest>, ArchiveError> {
        Ok(self.all("SELECT DISTINCT harness FROM results WHERE run = ?", [run], |row| digest(row, 0))?)
    }
}

fn put(db: &Connection, transcript: &Transcript) -> rusqlite::Result<Novelty> {
    let (Transcript { id, started, is_fragment, .. }, size) = (transcript, transcript.size());
    let mut earlier = db.prepare_cached("SELECT ifnull(size < ?, 0) FROM imports WHERE id = ?")?;
    let novelty = match earlier.query_row(params![size, id.0], |row| row.get(0)).optional()? {
        None => Novelty::New,
        Some(true) => Novelty::Grown,
        Some(false) => return Ok(Novelty::Known),
    };
    if let Some(content) = transcript.chat_content() {
        let is_new = execute(db, "INSERT OR IGNORE INTO import_stamps VALUES (?, 1)", [content.0])? > 0;
        if !is_new && novelty == Novelty::New {
            return Ok(Novelty::Known);
        }
    }
    let sql = "REPLACE INTO imports VALUES (?, ?, ifnull(?, strftime('%Y-%m-%dT%H:%M:%SZ')), ?, ?)";
    execute(db, sql, params![id.0, size, started, is_fragment, Json(transcript)])?;
    Ok(novelty)
}
