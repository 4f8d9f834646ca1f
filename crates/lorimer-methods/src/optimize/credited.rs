//! In place of pruning: the worth of each edit, as testing edits together has already measured it.

use lorimer_core::harness::Changes;
use lorimer_core::text::{CHARS_IN_TOKEN, count};
use lorimer_engine::EngineError;
use lorimer_engine::contest::Candidate;

use super::{OptimizeRun, Worth};

impl OptimizeRun<'_, '_> {
    /// Reports the leader's edits as they stand, and returns a note, unless pruning could tell more. It can where scores
    /// repeat and it can afford to take out each change alone. Otherwise its few rollouts would overrule many.
    pub(super) fn keep_credited_edits(
        &mut self,
        allowed: Option<u64>,
    ) -> Result<Option<String>, EngineError> {
        let (leader, candidates) = (self.contest.leader(), self.contest.candidates());
        let edits: Vec<&Candidate> = leader.edits.iter().map(|&edit| &candidates[edit]).collect();
        if !self.contest.is_combining() || edits.iter().all(|it| it.worth.is_none()) {
            return Ok(None);
        }
        let changes =
            Changes::between(&self.engine.project.harness, &self.contest.harness(leader.number)?).list.len();
        let is_affordable = allowed.is_none_or(|it| it >= (changes as u64 + 2) * self.complete());
        if changes > edits.len() && is_affordable && !self.contest.scores_vary() {
            return Ok(None);
        }
        self.course.changes = edits.iter().map(|edit| self.worth_of(edit)).collect::<Result<_, _>>()?;
        Ok(Some(format!("exploring has already weighed the leader's {}", count(edits.len(), "edit"))))
    }

    fn worth_of(&self, edit: &Candidate) -> Result<Worth, EngineError> {
        let parent = self.contest.harness(edit.parent.unwrap_or(0))?;
        let changes = Changes::between(&parent, &self.contest.harness(edit.number)?).list;
        let mut files: Vec<String> = changes.iter().flat_map(|it| it.paths.clone()).collect();
        files.dedup();
        let (added, removed): (String, String) =
            changes.iter().map(|it| (&*it.added, &*it.removed)).collect();
        let prose = changes.iter().filter(|it| it.is_prose());
        let written: f64 =
            prose.map(|it| it.added.chars().count() as f64 - it.removed.chars().count() as f64).sum();
        Ok(Worth {
            files,
            added: added.trim().to_owned(),
            removed: removed.trim().to_owned(),
            kept: true,
            worth: edit.worth.as_ref().map(|it| it.gain),
            interval: edit.worth.as_ref().map(|it| it.interval),
            tokens: (written / CHARS_IN_TOKEN).round(),
            variant: None,
        })
    }
}
