//! Trajectories in and out of the archive, as ATIF.

mod dataset;
mod exchanges;
mod export;
mod import;
mod screen;
mod served;
mod show;
mod words;

use lorimer_archive::{Record, Run};

pub use self::dataset::export_dataset;
pub use self::exchanges::{Exchange, exchanges, turns};
pub use self::export::{Exported, export};
pub use self::import::{Imports, import};
use crate::contest::DRAFT_TRIALS;

/// Leaves out the rollouts on which the run's editor tried a draft. Only a contest has an editor that can.
pub fn without_drafts(run: &Run, mut records: Vec<Record>) -> Vec<Record> {
    records.retain(|record| !(run.is_contest() && DRAFT_TRIALS.contains(&record.trial)));
    records
}
