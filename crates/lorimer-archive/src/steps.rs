//! Executions stored under a key that the method chooses, outside the scored results: unscored executions and editors'
//! turns.

use std::path::PathBuf;

use lorimer_core::Digest;
use lorimer_core::harness::{Files, Harness};
use lorimer_core::rollout::{Execution, Grade};
use lorimer_core::spend::{Role, Spend};
use rusqlite::{Row, params};

use crate::ledger::{SAVED, charge};
use crate::results::put_execution;
use crate::trees::put_tree;
use crate::{Archive, ArchiveError, RunId, Transaction, execute, json};

/// One finished step.
pub struct Step<'a> {
    pub key: Digest,
    pub execution: Execution,
    /// The harness that an editor left, or the files that an execution made.
    pub tree: Option<&'a Harness>,
    /// How many rollouts it counts against the cap.
    pub rollouts: u64,
}

impl Transaction<'_> {
    pub fn put_step(&self, run: RunId, step: Step) -> Result<(), ArchiveError> {
        step.tree.iter().try_for_each(|tree| self.put_harness(tree))?;
        put_execution(self.db, step.key, step.execution, step.tree.map(Harness::id))?;
        Ok(charge(self.db, run, Role::Main.name(), Spend::default(), step.rollouts)?)
    }

    pub fn put_harness(&self, harness: &Harness) -> Result<(), ArchiveError> {
        Ok(put_tree(self.db, harness)?)
    }

    /// Bills calls that did not go through the gateway.
    pub fn charge(&self, run: RunId, role: Role, spend: Spend) -> Result<(), ArchiveError> {
        Ok(charge(self.db, run, role.name(), spend, 0)?)
    }

    /// Notes work that the run took from the archive for nothing.
    pub fn note_saved(&self, run: RunId, spend: Spend, rollouts: u64) -> Result<(), ArchiveError> {
        Ok(charge(self.db, run, SAVED, spend, rollouts)?)
    }
}

impl Archive {
    /// The step with this key, with its trace.
    pub fn step(&self, key: Digest) -> Result<Execution, ArchiveError> {
        let read = |row: &Row| Ok(Execution { trace: json(row, 1)?, ..json(row, 0)? });
        let found = self.one("SELECT json, trace FROM executions WHERE key = ?", [key.0], read)?;
        found.ok_or_else(|| ArchiveError::Fault(format!("the archive lacks the step {}", key.short())))
    }

    /// The files that a step made or changed.
    pub fn made(&self, key: Digest) -> Result<Files, ArchiveError> {
        self.files(self.stored(key, Digest::default())?.and_then(|stored| stored.files))
    }

    /// Where the files of a step that are too large to store are kept.
    pub fn large_files(&self, key: Digest) -> PathBuf {
        self.folder.join("large-files").join(key.to_string())
    }

    pub fn put_step_grade(&self, key: Digest, grader: Digest, grade: &Grade) -> Result<(), ArchiveError> {
        let sql = "INSERT OR IGNORE INTO grades (execution, grader, score, feedback)
                   SELECT id, ?, ?, ? FROM executions WHERE key = ?";
        self.write(|db| execute(db, sql, params![grader.0, grade.score, grade.feedback, key.0]))?;
        Ok(())
    }

    /// The grade of a step. One that graders have disagreed on has none.
    pub fn step_grade(&self, key: Digest) -> Result<Option<Grade>, ArchiveError> {
        let sql = "SELECT score, feedback FROM grades JOIN executions ON execution = id WHERE key = ?";
        let mut grades = self.all(sql, [key.0], |row| Ok(Grade::new(row.get(0)?, row.get(1)?)))?;
        grades.dedup_by_key(|grade| grade.score);
        Ok(grades.pop().filter(|_| grades.is_empty()))
    }

    /// What one caller's calls cost, over every start. It reads every call, so ask only after a resume.
    pub fn spend_of(&self, owner: Digest) -> Result<Spend, ArchiveError> {
        let sql = "SELECT spend FROM calls WHERE owner = ?";
        Ok(self.all(sql, [owner.0], |row| json::<Spend>(row, 0))?.into_iter().sum())
    }
}
