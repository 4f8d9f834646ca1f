//! Runs, with their iterations, candidates and reports.

use std::collections::HashSet;
use std::fmt;

use lorimer_core::{Digest, InputError};
use rusqlite::types::ToSqlOutput;
use rusqlite::{Row, ToSql, params};
use serde_json::Value;

use crate::{
    Archive, ArchiveError, Candidate, Iteration, Json, RunState, SearchState, Transaction, digest, execute,
    json,
};

/// The number of a run within its archive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub struct RunId(pub(crate) i64);

impl RunId {
    /// Stands for the whole project, as the owner of records that every run shares.
    pub const PROJECT: Self = Self(0);
}

impl ToSql for RunId {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        self.0.to_sql()
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// What the archive keeps of one run.
#[derive(Clone, Debug)]
pub struct Run {
    pub id: RunId,
    pub command: String,
    pub settings: Value,
    /// In UTC.
    pub started: String,
    pub search_state: Option<SearchState>,
    pub state: RunState,
    /// What it is doing, or was doing when it stopped or was killed.
    pub stage: Option<String>,
    /// What the command printed when it last ended. A run that has been resumed since then has none.
    pub report: Option<Value>,
    /// For a run that finished, was resumed and has not finished again: its report of that time.
    pub earlier_report: Option<Value>,
    /// A hash of its tasks, grader and model.
    pub project: Digest,
}

/// What a run is begun with.
pub struct NewRun<'a> {
    /// A hash of all that makes two commands the same run.
    pub key: Digest,
    pub project: Digest,
    pub command: &'a str,
    pub settings: &'a Value,
    pub part_of: Option<&'a str>,
    /// The first of the runs whose cap it shares.
    pub cap_of: Option<RunId>,
    /// Begin it even if there is a run with this key.
    pub is_forced: bool,
    pub begins_epoch: bool,
}

impl Run {
    /// Whether it has candidates, or will have. Such a run keeps its contest's `rules` among its settings.
    pub fn is_contest(&self) -> bool {
        self.settings["rules"].is_object()
    }

    /// As the user sees it: `search-3`.
    pub fn name(&self) -> String {
        format!("{}-{}", self.command, self.id)
    }
}

const RUN: &str =
    "SELECT id, command, settings, started, state, report, project, stage, earlier_report FROM runs";

fn run(row: &Row) -> rusqlite::Result<Run> {
    let report: Option<Value> = row.get::<_, Option<Json<_>>>(5)?.map(|Json(report)| report);
    let state = RunState::of(report.as_ref());
    Ok(Run {
        id: RunId(row.get(0)?),
        command: row.get(1)?,
        settings: json(row, 2)?,
        started: row.get(3)?,
        search_state: row.get::<_, Option<Json<_>>>(4)?.map(|Json(search_state)| search_state),
        project: digest(row, 6)?,
        stage: row.get::<_, Option<String>>(7)?.filter(|_| state != RunState::Finished),
        earlier_report: row.get::<_, Option<Json<_>>>(8)?.map(|Json(report)| report),
        state,
        report,
    })
}

impl Archive {
    /// Newest first.
    pub fn runs(&self) -> Result<Vec<Run>, ArchiveError> {
        let runs = self.all(&format!("{RUN} ORDER BY id DESC"), [], run)?;
        runs.into_iter().map(|run| self.with_true_state(run)).collect()
    }

    /// Only its lock tells a run that has no report yet from one that was killed.
    fn with_true_state(&self, read: Run) -> Result<Run, ArchiveError> {
        if read.report.is_some() {
            Ok(read)
        } else if self.is_running(read.id) {
            Ok(Run { state: RunState::Running, ..read })
        } else {
            // It may have ended, and let go of its lock, since it was read.
            Ok(self.one(&format!("{RUN} WHERE id = ?"), [read.id], run)?.unwrap_or(read))
        }
    }

    /// The run called `search-3`, or `3`.
    pub fn run_named(&self, name: &str) -> Result<Run, ArchiveError> {
        let number: Option<i64> = name.rsplit('-').next().and_then(|number| number.parse().ok());
        let found = self.one(&format!("{RUN} WHERE id = ?"), [number], run)?;
        let found = found.filter(|run| run.name() == name || run.id.to_string() == name);
        self.with_true_state(found.ok_or_else(|| {
            InputError::new(format!("there is no run `{name}`"), "`lorimer runs` lists them.")
        })?)
    }

    /// The newest run, or the newest that has candidates. Writing a bundle leaves a run that has only a bill, so those come last.
    pub fn latest_run(&self, with_candidates: bool) -> Result<Option<Run>, ArchiveError> {
        let sql =
            format!("{RUN} WHERE state IS NOT NULL OR NOT ? ORDER BY command = 'export', id DESC LIMIT 1");
        self.one(&sql, [with_candidates], run)?.map(|run| self.with_true_state(run)).transpose()
    }

    /// The newest run with this key, or a new one.
    pub fn begin_run(&self, new: &NewRun) -> Result<Run, ArchiveError> {
        let &NewRun { key, project, command, settings, part_of, cap_of, is_forced, begins_epoch } = new;
        Ok(self.write(|db| {
            let sql = "INSERT INTO runs (key, project, command, settings, part_of, cap_of, epoch)
                       SELECT ?1, ?2, ?3, ?4, ?5, ?6, (SELECT ifnull(max(epoch), 0) FROM runs) + ?7
                       WHERE ?8 OR NOT EXISTS (SELECT 1 FROM runs WHERE key = ?1)";
            execute(
                db,
                sql,
                params![key.0, project.0, command, Json(settings), part_of, cap_of, begins_epoch, is_forced],
            )?;
            db.query_row(&format!("{RUN} WHERE key = ? ORDER BY id DESC LIMIT 1"), [key.0], run)
        })?)
    }

    /// Runs reuse each other's work only within one epoch, and `--new` begins the next.
    pub fn epoch(&self, run: RunId) -> Result<u64, ArchiveError> {
        Ok(self.one("SELECT epoch FROM runs WHERE id = ?", [run], |row| row.get(0))?.unwrap_or(0))
    }

    pub fn forget_if_empty(&self, run: RunId) -> Result<(), ArchiveError> {
        let sql = "DELETE FROM runs WHERE id = ?1 AND state IS NULL AND ifnull(report, earlier_report) IS NULL AND ?1 NOT IN
            (SELECT run FROM spend UNION SELECT run FROM reservations UNION SELECT run FROM test_uses
             UNION SELECT run FROM records UNION SELECT run FROM errands)";
        self.write(|db| match execute(db, sql, [run])? {
            0 => Ok(0),
            _ => {
                execute(db, "DELETE FROM warnings WHERE run = ?", [run])?;
                execute(db, "DELETE FROM exposures WHERE run = ?", [run])
            }
        })?;
        Ok(())
    }

    pub fn candidates(&self, run: RunId) -> Result<Vec<Candidate>, ArchiveError> {
        Ok(self.all("SELECT json FROM candidates WHERE run = ? ORDER BY number", [run], |row| json(row, 0))?)
    }

    pub fn iteration(&self, run: RunId, number: u32) -> Result<Option<Iteration>, ArchiveError> {
        let sql = "SELECT json FROM iterations WHERE run = ? AND number = ?";
        Ok(self.one(sql, params![run, number], |row| json(row, 0))?)
    }

    /// Notes that `harness` is being measured on test `tasks`. Returns how many different harnesses have now been
    /// put forward on any of them. One that `--new` has measured again counts again.
    pub fn use_test(&self, run: RunId, harness: Digest, tasks: &[Digest]) -> Result<usize, ArchiveError> {
        let packed: Vec<u8> = tasks.iter().flat_map(|task| task.0).collect();
        self.write(|db| {
            execute(db, "INSERT OR IGNORE INTO test_uses VALUES (?, ?, ?)", params![run, harness.0, packed])
        })?;
        let ours: HashSet<&[u8]> = packed.chunks(16).collect();
        let sql = "SELECT harness, tasks, epoch FROM test_uses JOIN runs ON runs.id = run";
        let overlapping = self.all(sql, [], |row| {
            let overlaps = row.get_ref(1)?.as_blob()?.chunks(16).any(|task| ours.contains(task));
            Ok(overlaps.then_some((digest(row, 0)?, row.get::<_, u64>(2)?)))
        })?;
        Ok(overlapping.into_iter().flatten().collect::<HashSet<_>>().len())
    }
}

impl Transaction<'_> {
    /// Saves where a contest stands, with the candidates that have changed.
    pub fn put_contest<'a>(
        &self,
        run: RunId,
        state: &SearchState,
        candidates: impl IntoIterator<Item = &'a Candidate>,
    ) -> Result<(), ArchiveError> {
        execute(self.db, "UPDATE runs SET state = ? WHERE id = ?", params![Json(state), run])?;
        for candidate in candidates {
            let values = params![run, candidate.number, Json(candidate)];
            execute(self.db, "REPLACE INTO candidates VALUES (?, ?, ?)", values)?;
        }
        Ok(())
    }

    pub fn put_iteration(&self, run: RunId, iteration: &Iteration) -> Result<(), ArchiveError> {
        let values = params![run, iteration.number, Json(iteration)];
        execute(self.db, "REPLACE INTO iterations VALUES (?, ?, ?)", values)?;
        Ok(())
    }
}
