//! Reads and saves refinements.

use lorimer_core::Digest;
use lorimer_engine::Engine;
use lorimer_engine::archive::{Archive, ArchiveError, Collection, RunId, Transaction};

use super::{REFINE, Refinement};

/// By task.
pub(super) const REFINEMENTS: Collection<Refinement> = Collection::new("refinement");
/// Those of the other arms, by `TASK/ARM`.
const BASELINES: Collection<Refinement> = Collection::new("refinement_baseline");

fn place(task: Digest, arm: &str) -> (Collection<Refinement>, String) {
    if arm == REFINE { (REFINEMENTS, task.to_string()) } else { (BASELINES, format!("{task}/{arm}")) }
}

pub(super) fn get(engine: &Engine, task: Digest, arm: &str) -> Result<Option<Refinement>, ArchiveError> {
    let (collection, key) = place(task, arm);
    collection.get(&engine.archive, engine.run.id, key)
}

/// Every arm's work on the tasks whose ids start so, the refinements first.
pub(super) fn all(archive: &Archive, run: RunId, start: &str) -> Result<Vec<Refinement>, ArchiveError> {
    let mut all = REFINEMENTS.with_key_prefix(archive, run, start)?;
    all.extend(BASELINES.with_key_prefix(archive, run, start)?);
    Ok(all)
}

pub(super) fn put(transaction: &Transaction, run: RunId, it: &Refinement) -> Result<(), ArchiveError> {
    it.executions.iter().try_for_each(|attempt| transaction.note_edited(run, attempt.harness))?;
    let (collection, key) = place(it.task, &it.arm);
    transaction.put(&collection, run, key, it)
}
