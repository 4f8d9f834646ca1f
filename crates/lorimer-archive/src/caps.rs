//! Which runs share one cap. A run that replaces a capped or unfinished one goes on spending what that had left.

use rusqlite::params;
use serde_json::Value;

use crate::{Account, Archive, ArchiveError, Json, RunId, execute};

impl Archive {
    /// The cap that a new run of `command` takes over, named by the first run that had it.
    ///
    /// It replaces the latest run of the command, or the latest with these `settings`, if that run is still open. Runs
    /// that finished without spending are ignored, and so are those running in another process.
    pub fn cap_to_inherit(&self, command: &str, settings: &Value) -> Result<Option<RunId>, ArchiveError> {
        let sql = "SELECT id, ifnull(cap_of, id), is_open, settings = ? FROM runs WHERE ifnull(part_of, command) = ?
                   AND (is_open OR id IN (SELECT run FROM spend WHERE account != 'saved')) ORDER BY turn DESC";
        let mut runs: Vec<(i64, i64, bool, bool)> =
            self.all(sql, params![Json(settings), command], |row| row.try_into())?;
        runs.retain(|&(id, _, is_open, _)| !(is_open && self.is_running(RunId(id))));
        let latest = runs.first().into_iter().chain(runs.iter().find(|(.., is_alike)| *is_alike));
        Ok(latest.filter(|(_, _, is_open, _)| *is_open).map(|&(_, cap, ..)| RunId(cap)).next())
    }

    /// The first of the runs that share this one's cap.
    pub fn cap_of(&self, run: RunId) -> Result<RunId, ArchiveError> {
        let sql = "SELECT ifnull(cap_of, id) FROM runs WHERE id = ?";
        Ok(self.one(sql, [run], |row| row.get(0))?.map_or(run, RunId))
    }

    /// What the other runs that share this one's cap have spent.
    pub fn inherited(&self, run: RunId) -> Result<Account, ArchiveError> {
        let sql = "SELECT id FROM runs WHERE ifnull(cap_of, id) = ? AND id != ?";
        let mut total = Account::default();
        for other in self.all(sql, [self.cap_of(run)?, run], |row| row.get(0))? {
            total += self.bill(RunId(other))?.total;
        }
        Ok(total)
    }

    /// Notes that a run is being started or resumed. Returns whether it was open before.
    pub fn take_turn(&self, run: RunId) -> Result<bool, ArchiveError> {
        Ok(self.write(|db| {
            let was_open = db.query_row("SELECT is_open FROM runs WHERE id = ?", [run], |row| row.get(0))?;
            execute(
                db,
                "UPDATE runs SET is_open = 1, turn = (SELECT max(turn) + 1 FROM runs) WHERE id = ?",
                [run],
            )?;
            Ok(was_open)
        })?)
    }

    /// Marks a run as complete, so that the next run of its command gets a cap of its own.
    pub fn close_run(&self, run: RunId) -> Result<(), ArchiveError> {
        self.write(|db| execute(db, "UPDATE runs SET is_open = 0 WHERE id = ?", [run]))?;
        Ok(())
    }
}
