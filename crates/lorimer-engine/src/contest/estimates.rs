//! Each edit's estimated worth over time, for the viewer. The search never reads it.

use std::collections::BTreeMap;

use lorimer_archive::{Collection, EditWorth};
use lorimer_core::harness::Constraints;
use lorimer_core::race::EditModel;
use serde::{Deserialize, Serialize};

use super::Contest;
use crate::EngineError;

/// An estimate is kept if the edit's rollouts have grown by one part in this many since the one before.
const GROWTH: usize = 10;

/// By edit.
pub const ESTIMATES: Collection<Estimates> = Collection::new("edit_estimates");

/// What one edit was thought to be worth, as its rollouts came in.
#[derive(Default, Serialize, Deserialize)]
pub struct Estimates {
    pub edit: usize,
    /// Oldest first. Each rests on more rollouts than the one before.
    pub history: Vec<EditWorth>,
}

impl Estimates {
    pub fn add(&mut self, worth: EditWorth) {
        let is_close = matches!(&self.history[..], [.., before, last] if last.rollouts < before.rollouts + before.rollouts / GROWTH);
        self.history.pop_if(|last| is_close || last.rollouts >= worth.rollouts);
        self.history.push(worth);
    }
}

impl Contest<'_> {
    /// For each edit, the scored rollouts that carried it.
    pub(super) fn rollouts_by_edit(&self) -> BTreeMap<usize, usize> {
        let mut counts = BTreeMap::new();
        self.known_rollouts().flat_map(|it| it.edits).for_each(|&edit| *counts.entry(edit).or_default() += 1);
        counts
    }

    pub(super) fn save_estimates(
        &self,
        model: &EditModel,
        constraints: &Constraints,
    ) -> Result<(), EngineError> {
        let (archive, run, counts) = (&self.engine.archive, self.engine.run.id, self.rollouts_by_edit());
        let mut changed = Vec::new();
        for &edit in &model.experiment.open {
            let Some(&rollouts) = counts.get(&edit) else { continue };
            let mut estimates =
                ESTIMATES.get(archive, run, edit)?.unwrap_or(Estimates { edit, history: Vec::new() });
            if estimates.history.last().is_none_or(|last| last.rollouts < rollouts) {
                let worth = model.reported_worth(constraints, edit);
                estimates.add(EditWorth {
                    gain: worth.mean,
                    interval: worth.interval,
                    rollouts,
                    notes: Vec::new(),
                });
                changed.push(estimates);
            }
        }
        Ok(archive.transact(|transaction| {
            changed.iter().try_for_each(|it| transaction.put(&ESTIMATES, run, it.edit, it))
        })?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_history_stays_short_and_ends_on_the_newest_estimate() {
        let mut estimates = Estimates::default();
        (1..=100_000).for_each(|rollouts| estimates.add(EditWorth { rollouts, ..EditWorth::default() }));
        assert!((50..150).contains(&estimates.history.len()), "{}", estimates.history.len());
        assert_eq!(estimates.history.last().map(|it| it.rollouts), Some(100_000));
    }
}
