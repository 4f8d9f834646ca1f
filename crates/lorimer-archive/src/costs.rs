//! What earlier work took, for forecasts. Nothing here writes.

use lorimer_core::Digest;
use lorimer_core::spend::Spend;
use rusqlite::params;

use crate::{Archive, ArchiveError, RunId, digest, json};

/// What one rollout took when it was run.
#[derive(Clone, Copy, Debug)]
pub struct RolloutCost {
    /// Runs that reuse a rollout share its execution.
    pub execution: i64,
    pub task: Digest,
    pub spend: Spend,
    /// `None` if its replies were replayed, which takes no time.
    pub millis: Option<u64>,
}

/// What a run's editor did, over all its iterations.
#[derive(Clone, Debug)]
pub struct Editing {
    pub iterations: u64,
    pub millis: u64,
    /// The model of its first call, if it made one.
    pub model: Option<String>,
    pub used_tools: bool,
}

impl Archive {
    /// The newest `limit` of a run's rollouts on the user's own weights, of one harness or of any.
    pub fn rollout_costs(
        &self,
        run: RunId,
        harness: Option<Digest>,
        limit: usize,
    ) -> Result<Vec<RolloutCost>, ArchiveError> {
        let sql = "SELECT execution, task, executions.json -> 'spend',
                          iif(executions.json ->> 'replayed', NULL, executions.json ->> 'millis')
                   FROM results JOIN executions ON executions.id = execution
                   WHERE results.id IN (SELECT id FROM results WHERE run = ?1 AND weights = 0
                                        AND (?2 IS NULL OR harness = ?2) ORDER BY id DESC LIMIT ?3)
                   AND results.json ->> 'never_started' IS NULL";
        Ok(self.all(sql, params![run, harness.map(|it| it.0), limit], |row| {
            Ok(RolloutCost {
                execution: row.get(0)?,
                task: digest(row, 1)?,
                spend: json(row, 2)?,
                millis: row.get(3)?,
            })
        })?)
    }

    /// `None` if the run has no iteration on which an editor spent time.
    pub fn editing(&self, run: RunId) -> Result<Option<Editing>, ArchiveError> {
        let sql = "SELECT number, json ->> 'editor_millis' FROM iterations WHERE run = ? ORDER BY number";
        let mut times: Vec<(u32, u64)> = self.all(sql, [run], |row| row.try_into())?;
        times.retain(|(_, millis)| *millis > 0);
        let Some(&(first, _)) = times.first() else { return Ok(None) };
        let sql = "SELECT event.value ->> 'event' = 'tool', event.value ->> 'model'
                   FROM iterations, json_each(iterations.json, '$.transcript') AS event WHERE run = ? AND number = ?";
        let events: Vec<(bool, Option<String>)> = self.all(sql, params![run, first], |row| row.try_into())?;
        Ok(Some(Editing {
            iterations: times.len() as u64,
            millis: times.iter().map(|(_, millis)| millis).sum(),
            used_tools: events.iter().any(|(is_tool, _)| *is_tool),
            model: events.into_iter().find_map(|(_, model)| model),
        }))
    }
}
