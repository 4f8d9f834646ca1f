//! Billing for jobs on a cluster. Each change is atomic, so across restarts every call is billed exactly once.

use lorimer_core::Digest;
use lorimer_core::spend::Role;
use lorimer_gateway::Recorded;
use rusqlite::{Connection, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::ArchiveError;
use crate::ledger::{record, reserve};
use crate::{Archive, Json, RunId, digest, execute, json};

/// One run's part of the archive, as far as a cluster needs it.
pub struct JobLedger {
    pub archive: Archive,
    pub run: RunId,
}

/// Work that was sent to a cluster and has not come back, with what has been billed for it.
pub struct OpenRemoteJob<T> {
    pub remote_job: T,
    pub billed: u64,
    /// The dollars reserved for the job. Until it is settled, the bill counts them as lost.
    pub lease: Option<f64>,
}

/// The spend recorded in some lines of a job's journal.
#[derive(Default)]
pub struct Statement {
    /// The line after the last.
    pub end: u64,
    pub answered: Vec<(Role, Digest, Recorded)>,
    /// Calls that got no answer, each at the dollars reserved for it.
    pub lost: Vec<(Role, f64)>,
}

impl Statement {
    pub fn usd(&self) -> f64 {
        let answered = self.answered.iter().map(|(.., recorded)| recorded.spend.usd);
        answered.chain(self.lost.iter().map(|(_, usd)| *usd)).sum()
    }
}

impl JobLedger {
    /// The archive's random id, which never changes.
    pub fn identity(&self) -> Result<Digest, ArchiveError> {
        Ok(self.archive.one("SELECT id FROM identity", [], |row| digest(row, 0))?.unwrap_or_default())
    }

    pub fn run(&self) -> RunId {
        self.run
    }

    pub fn open_remote_jobs<T: DeserializeOwned>(&self) -> Result<Vec<OpenRemoteJob<T>>, ArchiveError> {
        let sql = "SELECT json, billed, usd FROM errands LEFT JOIN reservations ON id = lease WHERE errands.run = ?";
        Ok(self.archive.all(sql, [self.run], |row| {
            Ok(OpenRemoteJob { remote_job: json(row, 0)?, billed: row.get(1)?, lease: row.get(2)? })
        })?)
    }

    /// The replies that are kept under `owner`, each with its key.
    pub fn recorded_by(&self, owner: Digest) -> Result<Vec<(Digest, Recorded)>, ArchiveError> {
        Ok(self.archive.all("SELECT key, body, spend FROM calls WHERE owner = ?", [owner.0], |row| {
            Ok((digest(row, 0)?, Recorded { owner, body: row.get(1)?, spend: json(row, 2)? }))
        })?)
    }

    pub fn open(&self, name: &str, remote_job: &impl Serialize) -> Result<(), ArchiveError> {
        let sql = "INSERT INTO errands (name, run, json) VALUES (?, ?, ?)";
        execute(&self.archive.connection(), sql, params![name, self.run, Json(remote_job)])?;
        Ok(())
    }

    pub fn lend(&self, name: &str, usd: f64) -> Result<(), ArchiveError> {
        Ok(self.archive.write(|db| {
            let lease = reserve(db, self.run, Role::Main, usd)?;
            execute(db, "UPDATE errands SET lease = ? WHERE name = ?", params![lease, name]).map(drop)
        })?)
    }

    /// Replaces the job's lease with what it really spent.
    pub fn settle(&self, name: &str, statement: &Statement) -> Result<(), ArchiveError> {
        let settle = |db: &Connection| {
            execute(
                db,
                "DELETE FROM reservations WHERE id = (SELECT lease FROM errands WHERE name = ?)",
                [name],
            )?;
            execute(
                db,
                "UPDATE errands SET billed = ?, lease = NULL WHERE name = ?",
                params![statement.end, name],
            )?;
            for (role, key, recorded) in &statement.answered {
                record(db, self.run, role.name(), *key, recorded)?;
            }
            statement.lost.iter().try_for_each(|(role, usd)| reserve(db, self.run, *role, *usd).map(drop))
        };
        Ok(self.archive.write(settle)?)
    }

    /// Deletes a job that is settled, and whose result is recorded or not needed.
    pub fn forget(&self, name: &str) -> Result<(), ArchiveError> {
        execute(&self.archive.connection(), "DELETE FROM errands WHERE name = ?", [name])?;
        Ok(())
    }
}
