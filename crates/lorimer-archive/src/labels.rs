//! The user's own verdicts on rollouts.

use lorimer_core::Digest;
use lorimer_core::rollout::Grade;
use rusqlite::{Row, params};

use crate::results::put_grade;
use crate::{Archive, ArchiveError, digest, execute};

/// Whether the user would pass one execution.
#[derive(Clone, Copy, Debug)]
pub struct Label {
    pub execution: i64,
    /// The id of the record that the user labelled.
    pub record: i64,
    pub task: Digest,
    pub passes: bool,
}

impl Archive {
    /// Each replaces an earlier label on its execution.
    pub fn put_labels(&self, labels: &[Label]) -> Result<(), ArchiveError> {
        let sql = "REPLACE INTO labels VALUES (?, ?, ?, ?)";
        Ok(self.write(|db| {
            labels.iter().try_for_each(|it| {
                execute(db, sql, params![it.execution, it.record, it.task.0, it.passes]).map(drop)
            })
        })?)
    }

    pub fn labels(&self) -> Result<Vec<Label>, ArchiveError> {
        let read = |row: &Row| {
            Ok(Label {
                execution: row.get(0)?,
                record: row.get(1)?,
                task: digest(row, 2)?,
                passes: row.get(3)?,
            })
        };
        Ok(self.all("SELECT execution, result, task, passes FROM labels ORDER BY result", [], read)?)
    }

    pub fn grade_of(&self, execution: i64, grader: Digest) -> Result<Option<Grade>, ArchiveError> {
        let sql = "SELECT score, feedback FROM grades WHERE execution = ? AND grader = ?";
        Ok(self.one(sql, params![execution, grader.0], |row| Ok(Grade::new(row.get(0)?, row.get(1)?)))?)
    }

    pub fn put_grade(&self, execution: i64, grader: Digest, grade: &Grade) -> Result<(), ArchiveError> {
        self.write(|db| put_grade(db, execution, grader, grade))?;
        Ok(())
    }
}
