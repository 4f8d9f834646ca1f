//! Refinements, their steps, and the library.

use std::path::PathBuf;

use lorimer_core::Digest;
use lorimer_core::harness::Harness;
use lorimer_core::rollout::{Execution, Grade};
use lorimer_core::spend::{Role, Spend};
use rusqlite::{Connection, Row, params};

use super::ledger::{SAVED, charge};
use super::trees::put_tree;
use super::{Archive, Json, RunId, execute, json};
use crate::EngineError;
use crate::unscored::library::Entry;
use crate::unscored::{Cost, Refinement};

/// What one finished step adds to the archive, beside its line in the refinement.
pub(crate) struct Step<'a> {
    pub key: Digest,
    pub execution: Execution,
    /// The harness that an editor left, or the files that an execution made.
    pub tree: Option<&'a Harness>,
    pub rollouts: u64,
}

fn put_refinement(db: &Connection, run: RunId, recipe: Digest, it: &Refinement) -> rusqlite::Result<()> {
    let sql = "INSERT INTO refinements (run, task, arm, recipe, json) VALUES (?1, ?2, ?3, ?4, ?5)
               ON CONFLICT DO UPDATE SET json = ?5";
    execute(db, sql, params![run, it.task.0, it.arm, recipe.0, Json(it)]).map(drop)
}

fn put_entry(db: &Connection, shelf: &str, entry: &Entry) -> rusqlite::Result<usize> {
    let sql = "INSERT OR IGNORE INTO library (shelf, domain, id, json) VALUES (?, ?, ?, ?)";
    execute(db, sql, params![shelf, entry.domain, entry.id, Json(entry)])
}

impl Archive {
    /// Every arm's work on every task that a run has begun, oldest first.
    pub fn refinements(&self, run: RunId) -> Result<Vec<Refinement>, EngineError> {
        Ok(self.all("SELECT json FROM refinements WHERE run = ? ORDER BY id", [run], |row| json(row, 0))?)
    }

    pub(crate) fn refinement(
        &self,
        run: RunId,
        task: Digest,
        arm: &str,
    ) -> Result<Option<Refinement>, EngineError> {
        let sql = "SELECT json FROM refinements WHERE run = ? AND task = ? AND arm = ?";
        Ok(self.one(sql, params![run, task.0, arm], |row| json(row, 0))?)
    }

    /// The newest refinement that any run has completed by this recipe.
    pub(crate) fn completed(&self, recipe: Digest) -> Result<Option<Refinement>, EngineError> {
        let sql = "SELECT json FROM refinements WHERE recipe = ? AND json ->> 'status' = 'complete'
                   ORDER BY id DESC LIMIT 1";
        Ok(self.one(sql, [recipe.0], |row| json(row, 0))?)
    }

    /// Takes another run's refinement into this one, for nothing.
    pub(crate) fn take_over(&self, run: RunId, recipe: Digest, it: &Refinement) -> Result<(), EngineError> {
        let saved: Cost = it.costs().map(|(_, cost)| cost).sum();
        Ok(self.write(|db| {
            put_refinement(db, run, recipe, it)?;
            charge(db, run, SAVED, saved.spend, it.executions.len() as u64)
        })?)
    }

    /// Saves a refinement, and with it the step that it has just gained, so that a kill cannot part them.
    pub(crate) fn save_refinement(
        &self,
        run: RunId,
        recipe: Digest,
        refinement: &Refinement,
        step: Option<Step>,
    ) -> Result<(), EngineError> {
        Ok(self.write(|db| {
            if let Some(Step { key, mut execution, tree, rollouts }) = step {
                tree.iter().try_for_each(|tree| put_tree(db, tree))?;
                let (trace, files) = (std::mem::take(&mut execution.trace), tree.map(|tree| tree.id().0));
                // One that never started is tried again under the same key, and its grades must not pass on.
                execute(db, "UPDATE executions SET key = randomblob(17) WHERE key = ?", [key.0])?;
                let sql = "INSERT INTO executions (key, json, files, trace) VALUES (?, ?, ?, ?)";
                execute(db, sql, params![key.0, Json(&execution), files, Json(trace)])?;
                charge(db, run, Role::Main.name(), Spend::default(), rollouts)?;
            }
            put_refinement(db, run, recipe, refinement)
        })?)
    }

    /// Saves a refinement that has ended, with what it adds to the library.
    pub(crate) fn end_refinement(
        &self,
        run: RunId,
        recipe: Digest,
        refinement: &Refinement,
        entry: Option<(&str, &Entry)>,
    ) -> Result<(), EngineError> {
        Ok(self.write(|db| {
            entry.iter().try_for_each(|(shelf, entry)| put_entry(db, shelf, entry).map(drop))?;
            put_refinement(db, run, recipe, refinement)
        })?)
    }

    /// Where the files of an execution that are too large to store are kept.
    pub(crate) fn large_files(&self, key: Digest) -> PathBuf {
        self.folder.join("large-files").join(key.to_string())
    }

    /// The step of a refinement that has this key, with its trace.
    pub fn step(&self, key: Digest) -> Result<Execution, EngineError> {
        let read = |row: &Row| Ok(Execution { trace: json(row, 1)?, ..json(row, 0)? });
        let found = self.one("SELECT json, trace FROM executions WHERE key = ?", [key.0], read)?;
        found.ok_or_else(|| EngineError::Fault(format!("the archive lacks the step {}", key.short())))
    }

    pub(crate) fn put_step_grade(
        &self,
        key: Digest,
        grader: Digest,
        grade: &Grade,
    ) -> Result<(), EngineError> {
        let sql = "INSERT OR IGNORE INTO grades (execution, grader, score, feedback) SELECT id, ?, ?, ? FROM executions WHERE key = ?";
        self.write(|db| execute(db, sql, params![grader.0, grade.score, grade.feedback, key.0]))?;
        Ok(())
    }

    /// What one caller's calls cost, over every start. It reads every call, so ask only after a resume.
    pub(crate) fn spend_of(&self, owner: Digest) -> Result<Spend, EngineError> {
        let spends =
            self.all("SELECT spend FROM calls WHERE owner = ?", [owner.0], |row| json::<Spend>(row, 0))?;
        Ok(spends.into_iter().sum())
    }

    /// The entries that last, or those that only `run` sees, oldest first.
    pub fn library(&self, run: Option<&str>) -> Result<Vec<Entry>, EngineError> {
        let sql = "SELECT json FROM library WHERE shelf = ? ORDER BY number";
        Ok(self.all(sql, [run.unwrap_or_default()], |row| json(row, 0))?)
    }

    /// The number of the library's newest entry.
    pub(crate) fn library_mark(&self) -> Result<i64, EngineError> {
        Ok(self.one("SELECT ifnull(max(number), 0) FROM library", [], |row| row.get(0))?.unwrap_or(0))
    }

    /// A domain's entries on either shelf, as they stood at `mark`.
    pub(crate) fn entries(
        &self,
        shelves: [&str; 2],
        domain: &str,
        mark: i64,
    ) -> Result<Vec<Entry>, EngineError> {
        let sql = "SELECT json FROM library WHERE shelf IN (?, ?) AND domain = ? AND number <= ?
                   GROUP BY id ORDER BY number";
        Ok(self.all(sql, params![shelves[0], shelves[1], domain, mark], |row| json(row, 0))?)
    }

    /// Adds all of the entries or none, to what lasts or for `run` alone. Returns how many were new.
    pub fn add_entries(&self, run: Option<&str>, entries: &[(Entry, Harness)]) -> Result<usize, EngineError> {
        let add = |db: &Connection, (entry, harness): &(Entry, Harness)| {
            put_tree(db, harness)?;
            put_entry(db, run.unwrap_or_default(), entry)
        };
        Ok(self.write(|db| entries.iter().map(|entry| add(db, entry)).sum())?)
    }

    pub fn delete_entries(&self, run: Option<&str>, ids: &[&str]) -> Result<(), EngineError> {
        let sql = "DELETE FROM library WHERE shelf = ? AND id = ?";
        let delete = |db: &Connection, id| execute(db, sql, [run.unwrap_or_default(), id]).map(drop);
        Ok(self.write(|db| ids.iter().try_for_each(|id| delete(db, id)))?)
    }
}
