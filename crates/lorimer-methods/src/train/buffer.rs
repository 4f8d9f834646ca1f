//! Rollouts that are already paid for, as calls to learn from.

use std::collections::HashSet;

use lorimer_core::Digest;
use lorimer_engine::archive::{Archive, Collection, Record, Run};
use lorimer_engine::contest::DRAFT_TRIALS;
use lorimer_engine::trajectories::{Exchange, exchanges};
use lorimer_engine::{Engine, EngineError, Options, Project, fingerprint};

/// The behaviour policy's token log-probabilities for each of a rollout's calls. `None` for a call that is too long.
pub type Behaviour = Vec<Option<Vec<f32>>>;

/// By execution.
const BEHAVIOURS: Collection<Behaviour> = Collection::new("behaviour");

/// A scored rollout of the search split.
#[derive(Clone, Debug)]
pub struct BufferedRollout {
    pub task: Digest,
    pub reward: f64,
    /// The version of the weights that made it.
    pub version: u32,
    record: Record,
}

/// The rollouts that the user's model, as it now is, has made on these tasks under this grader. Oldest first.
pub fn paid_for(project: &Project, options: &Options) -> Result<Vec<BufferedRollout>, EngineError> {
    let Some(archive) = Archive::find(&project.config.root)? else { return Ok(Vec::new()) };
    let ours = fingerprint(project, options)?;
    let mut runs = archive.runs()?;
    runs.retain(|run| run.project == ours);
    runs.reverse();
    Ok(buffered(&archive, &runs)?.into_iter().filter(|it| it.version == 0).collect())
}

fn buffered(archive: &Archive, runs: &[Run]) -> Result<Vec<BufferedRollout>, EngineError> {
    let (mut all, mut seen) = (Vec::new(), HashSet::new());
    for run in runs {
        for record in archive.search_records(run)?.into_iter().filter(|it| !DRAFT_TRIALS.contains(&it.trial))
        {
            // A replayed rollout only repeats another's replies, so it is not a new sample.
            let is_own = !record.outcome.replayed && record.outcome.calls > 0;
            if let Some(reward) = record.outcome.score.filter(|_| is_own && seen.insert(record.execution)) {
                all.push(BufferedRollout { task: record.task, reward, version: record.weights, record });
            }
        }
    }
    Ok(all)
}

impl BufferedRollout {
    pub fn id(&self) -> i64 {
        self.record.id
    }
}

/// This run's rollouts, oldest first.
pub fn of_this_run(engine: &Engine) -> Result<Vec<BufferedRollout>, EngineError> {
    buffered(&engine.archive, std::slice::from_ref(&engine.run))
}

/// A rollout's calls, but for those that `others` answered.
pub fn calls_of(
    engine: &Engine,
    rollout: &BufferedRollout,
    others: &[&str],
) -> Result<Vec<Exchange>, EngineError> {
    let trace =
        engine.archive.execution(&rollout.record)?.map(|execution| execution.trace).unwrap_or_default();
    Ok(exchanges(&trace).into_iter().filter(|(model, _)| !others.contains(model)).map(|(_, it)| it).collect())
}

pub fn behaviour(engine: &Engine, rollout: &BufferedRollout) -> Result<Option<Behaviour>, EngineError> {
    Ok(BEHAVIOURS.get(&engine.archive, engine.run.id, rollout.record.execution.unwrap_or_default())?)
}

/// Stores a rollout's log-probabilities, unless it already has some.
pub fn keep_behaviour(
    engine: &Engine,
    rollout: &BufferedRollout,
    behaviour: &Behaviour,
) -> Result<(), EngineError> {
    let execution = rollout.record.execution.unwrap_or_default();
    engine.archive.transact(|it| it.add(&BEHAVIOURS, engine.run.id, execution, behaviour))?;
    Ok(())
}
