//! Steps through rollouts, for a person to mark each grade right or wrong and to leave a note.

use lorimer_archive::Review;
use lorimer_core::InputError;
use lorimer_engine::EngineError;
use lorimer_engine::archive::{Archive, Record};
use lorimer_engine::calibration::PASS_MARK;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Query, Subject, no_such};
use crate::sheet::{Row, Trial};

/// In characters.
const LONGEST_NOTE: usize = 2000;

/// One thing that a person says of a rollout.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Remark {
    /// `None` takes the mark away.
    GradeIsRight(Option<bool>),
    Note(String),
}

fn grader_passes(record: &Record) -> bool {
    record.outcome.score >= Some(PASS_MARK)
}

impl Remark {
    /// A mark is stored as the label that it implies, so it still holds after the grader has changed.
    pub(crate) fn save(self, record: &Record, archive: &Archive) -> Result<(), EngineError> {
        match self {
            Self::GradeIsRight(mark) => {
                archive.set_label(record, mark.map(|it| it == grader_passes(record)))?
            }
            Self::Note(text) if text.chars().count() > LONGEST_NOTE => {
                let problem = format!("the note is over {LONGEST_NOTE} characters");
                return Err(InputError::new(problem, "Shorten it.").into());
            }
            Self::Note(text) => archive.set_note(record, text.trim())?,
        }
        Ok(())
    }
}

impl Subject<'_> {
    /// The record of a rollout that may be shown, and that has a grade.
    pub(crate) fn graded(&self, name: &str) -> Result<Record, EngineError> {
        let found = self.rollout_named(name)?.map(|(row, trial)| self.record(row, trial)).transpose()?;
        found.flatten().filter(|it| it.outcome.score.is_some()).ok_or_else(|| no_such("graded rollout", name))
    }

    /// One rollout of those that the query picks: the one that it names or numbers, or else the first with no mark.
    pub(super) fn review_page(&self, query: &Query) -> Result<Value, EngineError> {
        let split = self.split_asked(query);
        let picked = self.pick(split, &query.filter, None)?;
        let all = self.rows(split).flat_map(|row| picked.trials_of(row).map(move |trial| (row, trial)));
        let queue: Vec<(&Row, &Trial)> = all.filter(|(_, trial)| trial.score.is_some()).collect();
        let place = match (&query.rollout, query.page) {
            (Some(name), _) => {
                let named = self.rollout_named(name)?;
                let place =
                    named.and_then(|(_, named)| queue.iter().position(|it| std::ptr::eq(it.1, named)));
                place.ok_or_else(|| no_such("graded rollout", name))?
            }
            (None, 0) => self.first_unmarked(&queue)?.unwrap_or(0),
            (None, number) => number.min(queue.len()).saturating_sub(1),
        };
        let mut page = json!({
            "split": split,
            "answers": self.about_answers(split, &picked),
            "number": place + 1,
            "total": queue.len(),
            "marked": self.archive.labels()?.len(),
            "longest_note": LONGEST_NOTE,
        });
        if let Some((row, trial)) = queue.get(place) {
            let name = self.trace_name(row, trial);
            let record = self.graded(&name)?;
            let Review { passes, note } = self.archive.review(record.execution)?;
            page["rollout"] = self.trace_page(&name)?;
            page["grader_passes"] = grader_passes(&record).into();
            page["grade_is_right"] = json!(passes.map(|passes| passes == grader_passes(&record)));
            page["is_held_out"] = json!(note.as_ref().is_some_and(|it| it.is_held_out));
            page["note"] = note.map(|it| it.text).unwrap_or_default().into();
        }
        Ok(page)
    }

    fn first_unmarked(&self, queue: &[(&Row, &Trial)]) -> Result<Option<usize>, EngineError> {
        for (place, (row, trial)) in queue.iter().enumerate() {
            let execution = self.record(row, trial)?.and_then(|record| record.execution);
            if self.archive.review(execution)?.passes.is_none() {
                return Ok(Some(place));
            }
        }
        Ok(None)
    }
}
