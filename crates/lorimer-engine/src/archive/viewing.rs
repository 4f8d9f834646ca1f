//! What the viewer and the reports ask of the archive. Nothing here writes.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lorimer_core::config::STATE_FOLDER;
use lorimer_core::rollout::Grade;
use lorimer_core::task::Split;
use lorimer_core::{Digest, InputError};
use regex::RegexBuilder;
use rusqlite::{Connection, OpenFlags, params};

use super::{Archive, FILE_NAME, Record, RunId, digest, json};
use crate::EngineError;
use crate::adaptation::{Adaptation, Choice};
use crate::unscored::{REFINE, Refinement};

const LONGEST_SEARCH: usize = 1000;

/// A rollout's place and score, without its text.
pub struct Mark {
    /// Later ones have higher numbers.
    pub id: i64,
    pub harness: Digest,
    pub task: Digest,
    pub trial: u32,
    pub split: Split,
    pub score: Option<f64>,
    /// What this run paid for its calls. `None`: the archive supplied it whole, or prices were not asked for.
    pub paid: Option<f64>,
}

/// What the patcher did with a task, without its words.
pub struct Patched {
    pub task: Digest,
    pub choice: Choice,
    /// The harness before the patch, and the one that ran.
    pub harnesses: [Digest; 2],
}

impl Archive {
    /// Where the project at `root` keeps its archive.
    pub fn file(root: &Path) -> PathBuf {
        root.join(STATE_FOLDER).join(FILE_NAME)
    }

    /// Opens the project's archive, if it has one, through a connection that cannot change it. An older format is
    /// read as it is, so ask for what a later one added only about runs that need it.
    pub fn read_only(root: &Path) -> Result<Option<Self>, EngineError> {
        let file = Self::file(root);
        if !file.exists() {
            return Ok(None);
        }
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(&file, flags)?;
        connection.busy_timeout(Duration::from_secs(10))?;
        let archive = Self { connection: Arc::new(Mutex::new(connection)), folder: root.join(STATE_FOLDER) };
        // At format 0, a first run is making it.
        Ok((archive.format()? > 0).then_some(archive))
    }

    /// A number that changes whenever another process writes.
    pub fn version(&self) -> Result<i64, EngineError> {
        Ok(self.connection().pragma_query_value(None, "data_version", |row| row.get(0))?)
    }

    /// The runs that have a process at work on them.
    pub fn running(&self) -> Result<Vec<RunId>, EngineError> {
        let mut runs = self.all("SELECT id FROM runs", [], |row| row.get(0).map(RunId))?;
        runs.retain(|run| self.is_running(*run));
        Ok(runs)
    }

    /// A run's rollouts after the one numbered `id`, oldest first. Reading prices takes most of the time.
    pub fn marks_after(&self, run: RunId, id: i64, priced: bool) -> Result<Vec<Mark>, EngineError> {
        // The table is read in its own order, which is far quicker than going through an index.
        let sql = "SELECT id, harness, task, trial, split = 'search', score,
                          CASE WHEN charged AND ? THEN iif(json ->> 'replayed', 0, json ->> 'usd') END
                   FROM results WHERE id > ? AND +run = ? ORDER BY id";
        Ok(self.all(sql, params![priced, id, run], |row| {
            Ok(Mark {
                id: row.get(0)?,
                harness: digest(row, 1)?,
                task: digest(row, 2)?,
                trial: row.get(3)?,
                split: if row.get(4)? { Split::Search } else { Split::Test },
                score: row.get(5)?,
                paid: row.get(6)?,
            })
        })?)
    }

    /// The whole of a rollout's answer, of which its record holds the start.
    pub fn output(&self, record: &Record) -> Result<Option<String>, EngineError> {
        let sql = "SELECT json ->> 'output' FROM executions WHERE id = ?";
        Ok(self.one(sql, [record.execution], |row| row.get(0))?)
    }

    /// The tasks whose input or target holds these words, in any letter case.
    pub fn tasks_holding(&self, words: &str) -> Result<HashSet<Digest>, EngineError> {
        let pattern = RegexBuilder::new(&regex::escape(words)).case_insensitive(true).build().ok();
        let too_long =
            || InputError::new(format!("the search is over {LONGEST_SEARCH} bytes"), "Use fewer words.");
        let pattern = pattern.filter(|_| words.len() <= LONGEST_SEARCH).ok_or_else(too_long)?;
        // SQLite sifts them quickly, but knows the letter case only of ASCII, so it lets any other character by.
        let like: String = words.chars().map(|c| if c.is_ascii() && c != '%' { c } else { '_' }).collect();
        let sql = "SELECT id, input, target FROM tasks WHERE input LIKE ?1 OR target LIKE ?1";
        let found = self.all(sql, [format!("%{like}%")], |row| {
            let holds =
                |column| row.get_ref(column).is_ok_and(|it| it.as_str().is_ok_and(|it| pattern.is_match(it)));
            (holds(1) || holds(2)).then(|| digest(row, 0)).transpose()
        })?;
        Ok(found.into_iter().flatten().collect())
    }

    /// What the editor's calls cost in each iteration after the one numbered `after`.
    pub fn editing_costs(&self, run: RunId, after: u32) -> Result<Vec<(u32, f64)>, EngineError> {
        let sql = "SELECT number, (SELECT total(event.value ->> 'usd') FROM json_each(iterations.json, '$.transcript') AS event)
                   FROM iterations WHERE run = ? AND number > ? ORDER BY number";
        Ok(self.all(sql, params![run, after], |row| row.try_into())?)
    }

    /// In the order in which the tasks were first patched.
    pub fn patched(&self, run: RunId) -> Result<Vec<Patched>, EngineError> {
        let sql = "SELECT task, json -> 'choice', json -> 'base', json -> 'harness' FROM adaptations
                   WHERE +run = ? ORDER BY rowid";
        Ok(self.all(sql, [run], |row| {
            Ok(Patched {
                task: digest(row, 0)?,
                choice: json(row, 1)?,
                harnesses: [json(row, 2)?, json(row, 3)?],
            })
        })?)
    }

    pub fn adaptation(&self, run: RunId, task: Digest) -> Result<Option<Adaptation>, EngineError> {
        let sql = "SELECT json FROM adaptations WHERE run = ? AND task = ?";
        Ok(self.one(sql, params![run, task.0], |row| json(row, 0))?)
    }

    /// The rollout that a playbook cites as `RUN/HARNESS/TASK/TRIAL`. A person may have edited it to anything.
    pub fn cited(&self, citation: &str) -> Result<Option<Record>, EngineError> {
        let [run, harness, task, trial] = citation.split('/').collect::<Vec<_>>()[..] else {
            return Ok(None);
        };
        let whole = |table: &str, start: &str| {
            let ends = [format!("{start:0<32}"), format!("{start:f<32}")].map(|end| end.parse::<Digest>());
            let [Ok(low), Ok(high)] = ends else { return Ok(None) };
            self.one(&format!("SELECT id FROM {table} WHERE id BETWEEN ? AND ?"), [low.0, high.0], |row| {
                digest(row, 0)
            })
        };
        let run = run.rsplit('-').next().and_then(|number| number.parse().ok()).map(RunId);
        match (run, whole("trees", harness)?, whole("tasks", task)?, trial.parse()) {
            (Some(run), Some(harness), Some(task), Ok(trial)) => self.record(run, harness, task, trial),
            _ => Ok(None),
        }
    }

    /// How many tasks a `refine` has begun, and `limit` of them after the first `skip`.
    pub fn refinements_from(
        &self,
        run: RunId,
        skip: usize,
        limit: usize,
    ) -> Result<(usize, Vec<Refinement>), EngineError> {
        let sql = "SELECT count(*) FROM refinements WHERE run = ? AND arm = ?";
        let total = self.one(sql, params![run, REFINE], |row| row.get(0))?.unwrap_or(0);
        let sql = "SELECT json FROM refinements WHERE id IN
                   (SELECT id FROM refinements WHERE run = ? AND arm = ? ORDER BY id LIMIT ? OFFSET ?) ORDER BY id";
        Ok((total, self.all(sql, params![run, REFINE, limit, skip.min(total)], |row| json(row, 0))?))
    }

    /// Every arm's work on one task.
    pub fn refinements_of(&self, run: RunId, task: Digest) -> Result<Vec<Refinement>, EngineError> {
        let sql = "SELECT json FROM refinements WHERE run = ? AND task = ? ORDER BY id";
        Ok(self.all(sql, params![run, task.0], |row| json(row, 0))?)
    }

    /// The grade of a refinement's step. One that graders have disagreed on has none.
    pub fn step_grade(&self, key: Digest) -> Result<Option<Grade>, EngineError> {
        let sql = "SELECT score, feedback FROM grades JOIN executions ON execution = id WHERE key = ?";
        let mut grades = self.all(sql, [key.0], |row| Ok(Grade::new(row.get(0)?, row.get(1)?)))?;
        grades.dedup_by_key(|grade| grade.score);
        Ok(grades.pop().filter(|_| grades.is_empty()))
    }
}
