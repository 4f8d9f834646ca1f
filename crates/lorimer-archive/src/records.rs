//! A method's own records: JSON under a run, a kind and a key. A new kind needs no migration.

use std::marker::PhantomData;

use rusqlite::{Connection, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Archive, ArchiveError, Json, RunId, execute, json};

/// The records of one kind, which are read in the order in which they were first written.
///
/// They are stored as JSON, so `T` may gain fields with defaults, and must rename none.
pub struct Collection<T> {
    kind: &'static str,
    record: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned> Collection<T> {
    pub const fn new(kind: &'static str) -> Self {
        Self { kind, record: PhantomData }
    }

    pub fn get(&self, archive: &Archive, run: RunId, key: impl ToString) -> Result<Option<T>, ArchiveError> {
        let sql = "SELECT json FROM records WHERE run = ? AND kind = ? AND key = ?";
        Ok(archive.one(sql, params![run, self.kind, key.to_string()], |row| json(row, 0))?)
    }

    pub fn all(&self, archive: &Archive, run: RunId) -> Result<Vec<T>, ArchiveError> {
        self.page(archive, run, 0, usize::MAX)
    }

    pub fn count(&self, archive: &Archive, run: RunId) -> Result<usize, ArchiveError> {
        let sql = "SELECT count(*) FROM records WHERE run = ? AND kind = ?";
        Ok(archive.one(sql, params![run, self.kind], |row| row.get(0))?.unwrap_or(0))
    }

    /// Up to `limit` records, after the first `skip`.
    pub fn page(
        &self,
        archive: &Archive,
        run: RunId,
        skip: usize,
        limit: usize,
    ) -> Result<Vec<T>, ArchiveError> {
        let sql = "SELECT json FROM records WHERE run = ? AND kind = ? ORDER BY id LIMIT ? OFFSET ?";
        let [limit, skip] = [limit, skip].map(|it| i64::try_from(it).unwrap_or(i64::MAX));
        Ok(archive.all(sql, params![run, self.kind, limit, skip], |row| json(row, 0))?)
    }

    pub fn with_key_prefix(
        &self,
        archive: &Archive,
        run: RunId,
        prefix: &str,
    ) -> Result<Vec<T>, ArchiveError> {
        let sql = "SELECT json FROM records WHERE +run = ? AND kind = ? AND key BETWEEN ? AND ? ORDER BY id";
        let last = format!("{prefix}{}", char::MAX);
        Ok(archive.all(sql, params![run, self.kind, prefix, last], |row| json(row, 0))?)
    }

    /// Every run's record under one key.
    pub fn in_every_run(&self, archive: &Archive, key: impl ToString) -> Result<Vec<T>, ArchiveError> {
        let sql = "SELECT json FROM records WHERE kind = ? AND key = ? ORDER BY id";
        Ok(archive.all(sql, params![self.kind, key.to_string()], |row| json(row, 0))?)
    }

    /// The records of either of `runs` that existed at `mark`, which [`Archive::records_mark`] gave.
    pub fn as_of(&self, archive: &Archive, runs: [RunId; 2], mark: i64) -> Result<Vec<T>, ArchiveError> {
        let sql =
            "SELECT json FROM records WHERE run IN (?, ?) AND kind = ? AND id <= ? GROUP BY key ORDER BY id";
        Ok(archive.all(sql, params![runs[0], runs[1], self.kind, mark], |row| json(row, 0))?)
    }
}

/// Changes that are saved together or not at all, so that a kill cannot separate a step from its records.
pub struct Transaction<'a> {
    pub(crate) db: &'a Connection,
}

impl Archive {
    /// `change` must not read the archive, which is locked meanwhile.
    pub fn transact<T>(
        &self,
        change: impl FnOnce(&Transaction) -> Result<T, ArchiveError>,
    ) -> Result<T, ArchiveError> {
        self.in_transaction(|db| change(&Transaction { db }))
    }

    /// A number that is lower than that of any record yet to be written.
    pub fn records_mark(&self) -> Result<i64, ArchiveError> {
        Ok(self.one("SELECT ifnull(max(id), 0) FROM records", [], |row| row.get(0))?.unwrap_or(0))
    }
}

impl Transaction<'_> {
    /// Adds a record, or replaces the one under its key, which keeps its place in the order.
    pub fn put<T: Serialize>(
        &self,
        collection: &Collection<T>,
        run: RunId,
        key: impl ToString,
        record: &T,
    ) -> Result<(), ArchiveError> {
        let sql = "INSERT INTO records (run, kind, key, json) VALUES (?1, ?2, ?3, ?4)
                   ON CONFLICT DO UPDATE SET json = ?4";
        execute(self.db, sql, params![run, collection.kind, key.to_string(), Json(record)])?;
        Ok(())
    }

    /// Adds a record, unless there is one under its key. Returns whether it was added.
    pub fn add<T: Serialize>(
        &self,
        collection: &Collection<T>,
        run: RunId,
        key: impl ToString,
        record: &T,
    ) -> Result<bool, ArchiveError> {
        let sql = "INSERT OR IGNORE INTO records (run, kind, key, json) VALUES (?, ?, ?, ?)";
        Ok(execute(self.db, sql, params![run, collection.kind, key.to_string(), Json(record)])? > 0)
    }

    pub fn remove<T>(&self, collection: &Collection<T>, run: RunId, key: &str) -> Result<(), ArchiveError> {
        let sql = "DELETE FROM records WHERE run = ? AND kind = ? AND key = ?";
        execute(self.db, sql, params![run, collection.kind, key])?;
        Ok(())
    }

    /// Removes the record under `key`, and every later one.
    pub fn truncate<T>(
        &self,
        collection: &Collection<T>,
        run: RunId,
        key: impl ToString,
    ) -> Result<(), ArchiveError> {
        let sql = "DELETE FROM records WHERE run = ?1 AND kind = ?2
                   AND id >= (SELECT id FROM records WHERE run = ?1 AND kind = ?2 AND key = ?3)";
        execute(self.db, sql, params![run, collection.kind, key.to_string()])?;
        Ok(())
    }
}
