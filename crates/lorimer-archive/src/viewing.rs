//! What the viewer and the reports ask of the archive. Nothing here writes.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lorimer_core::Digest;
use lorimer_core::config::STATE_FOLDER;
use lorimer_core::task::{Example, Split};
use rusqlite::backup::Backup;
use rusqlite::{Connection, OpenFlags, Row, params};

use crate::search::Search;
use crate::{Archive, ArchiveError, FILE_NAME, NEWEST_FORMAT, Record, RunId, digest};

/// A rollout's identity and score, without its text.
pub struct Mark {
    /// The id of its record, which increases with each.
    pub id: i64,
    pub harness: Digest,
    pub task: Digest,
    pub trial: u32,
    pub weights: u32,
    pub split: Split,
    pub score: Option<f64>,
    /// What this run paid for its calls. `None`: the archive supplied it whole, or prices were not asked for.
    pub paid: Option<f64>,
}

impl Archive {
    /// Where the project at `root` keeps its archive.
    pub fn file(root: &Path) -> PathBuf {
        root.join(STATE_FOLDER).join(FILE_NAME)
    }

    /// Opens the project's archive, if it has one, through a connection that cannot change it. One of an older format
    /// is copied to a temporary file, and the copy is migrated.
    pub fn read_only(root: &Path) -> Result<Option<Self>, ArchiveError> {
        let file = Self::file(root);
        if !file.exists() {
            return Ok(None);
        }
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = Connection::open_with_flags(&file, flags)?;
        connection.busy_timeout(Duration::from_secs(10))?;
        let archive = Self {
            connection: Arc::new(Mutex::new(connection)),
            folder: root.join(STATE_FOLDER),
            original: None,
        };
        match archive.format()? {
            // The first run is still creating the archive.
            0 => Ok(None),
            NEWEST_FORMAT => Ok(Some(archive)),
            _ => archive.migrated_copy().map(Some),
        }
    }

    fn migrated_copy(self) -> Result<Self, ArchiveError> {
        let version = self.version()?;
        let mut connection = Connection::open("")?;
        Backup::new(&self.connection(), &mut connection)?.run_to_completion(
            i32::MAX,
            Duration::ZERO,
            None,
        )?;
        let copy = Self {
            connection: Arc::new(Mutex::new(connection)),
            folder: self.folder.clone(),
            original: Some((Arc::new(self), version)),
        };
        copy.migrate()?;
        Ok(copy)
    }

    /// Whether this is a copy of an older archive that has since changed.
    pub fn is_stale(&self) -> bool {
        self.original.as_ref().is_some_and(|(original, version)| original.version().ok() != Some(*version))
    }

    /// A task's input, which is empty if no run has scored the task.
    pub fn input(&self, task: Digest) -> Result<String, ArchiveError> {
        Ok(self.one("SELECT input FROM tasks WHERE id = ?", [task.0], |row| row.get(0))?.unwrap_or_default())
    }

    /// A number that changes whenever another process writes.
    pub fn version(&self) -> Result<i64, ArchiveError> {
        Ok(self.connection().pragma_query_value(None, "data_version", |row| row.get(0))?)
    }

    /// The runs that have a process at work on them.
    pub fn running(&self) -> Result<Vec<RunId>, ArchiveError> {
        let mut runs = self.all("SELECT id FROM runs", [], |row| row.get(0).map(RunId))?;
        runs.retain(|run| self.is_running(*run));
        Ok(runs)
    }

    /// A run's rollouts after the one numbered `id`, oldest first. Reading prices takes most of the time.
    pub fn marks_after(&self, run: RunId, id: i64, priced: bool) -> Result<Vec<Mark>, ArchiveError> {
        // The table is read in its own order, which is far quicker than going through an index.
        let sql = "SELECT id, harness, task, trial, split = 'search', score,
                          CASE WHEN charged AND ? THEN iif(json ->> 'replayed', 0, json ->> 'usd') END, weights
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
                weights: row.get(7)?,
            })
        })?)
    }

    /// The whole of a rollout's answer, of which its record holds the start.
    pub fn output(&self, record: &Record) -> Result<Option<String>, ArchiveError> {
        let sql = "SELECT json ->> 'output' FROM executions WHERE id = ?";
        Ok(self.one(sql, [record.execution], |row| row.get(0))?)
    }

    /// What the editor's calls cost in each iteration after the one numbered `after`.
    pub fn editing_costs(&self, run: RunId, after: u32) -> Result<Vec<(u32, f64)>, ArchiveError> {
        let sql = "SELECT number, (SELECT total(event.value ->> 'usd') FROM json_each(iterations.json, '$.transcript') AS event)
                   FROM iterations WHERE run = ? AND number > ? ORDER BY number";
        Ok(self.all(sql, params![run, after], |row| row.try_into())?)
    }

    /// The rollout that is cited as `RUN/HARNESS/TASK/TRIAL`. A person may have edited it to anything.
    pub fn cited(&self, citation: &str) -> Result<Option<Record>, ArchiveError> {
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
            (Some(run), Some(harness), Some(task), Ok(trial)) => self.record(run, harness, task, trial, 0),
            _ => Ok(None),
        }
    }
}

/// The queries that can reveal tasks' targets, those of the test split included.
///
/// The engine does not re-export this trait, and methods do not depend on this crate, so they cannot call it.
pub trait Targets {
    /// A task's input, and the target that this run graded it against.
    fn task(&self, run: RunId, id: Digest) -> Result<Option<Example>, ArchiveError>;

    /// The tasks that this run graded against this target.
    fn tasks_with_target(&self, run: RunId, target: &str) -> Result<HashSet<Digest>, ArchiveError>;

    /// The tasks whose input, or whose target in this run, holds these words, in any letter case.
    fn tasks_holding(&self, run: RunId, words: &str) -> Result<HashSet<Digest>, ArchiveError>;
}

impl Targets for Archive {
    fn task(&self, run: RunId, id: Digest) -> Result<Option<Example>, ArchiveError> {
        let read = |row: &Row| Ok(Example { input: row.get(0)?, target: row.get(1)? });
        let sql = "SELECT input, target FROM targets JOIN tasks ON id = task WHERE run = ? AND task = ?";
        Ok(self.one(sql, params![run, id.0], read)?)
    }

    fn tasks_with_target(&self, run: RunId, target: &str) -> Result<HashSet<Digest>, ArchiveError> {
        let sql = "SELECT task FROM targets WHERE run = ? AND target = ?";
        Ok(self.all(sql, params![run, target], |row| digest(row, 0))?.into_iter().collect())
    }

    fn tasks_holding(&self, run: RunId, words: &str) -> Result<HashSet<Digest>, ArchiveError> {
        let search = Search::new(words)?;
        // On texts this long, the pattern is quicker than `LIKE`.
        let sql = "SELECT id, input FROM tasks UNION ALL SELECT task, target FROM targets WHERE +run = ? AND target LIKE ?";
        let found = self.all(sql, params![run, search.like], |row| {
            search.is_in(row, 1).then(|| digest(row, 0)).transpose()
        })?;
        Ok(found.into_iter().flatten().collect())
    }
}
