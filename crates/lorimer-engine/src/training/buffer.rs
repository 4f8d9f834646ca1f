//! Rollouts that are already paid for, as calls to learn from.

use std::collections::HashSet;

use lorimer_core::Digest;
use lorimer_core::chat::ToolSpec;
use lorimer_core::trace::{self, Event};

use super::{Exchange, TRIALS_FOR_EACH_VERSION};
use crate::archive::{Archive, Record, Run};
use crate::engine::fingerprint;
use crate::{Engine, EngineError, Options, Project};

/// For each of a rollout's calls, its tokens' log-probabilities. `None` for one that is too long.
pub type Behaviour = Vec<Option<Vec<f32>>>;

/// A scored rollout of the search split.
#[derive(Clone, Debug)]
pub struct Held {
    pub task: Digest,
    pub reward: f64,
    /// Of the weights that made it.
    pub version: u32,
    record: Record,
}

/// The rollouts that the user's model, as it now is, has made on these tasks under this grader. Oldest first.
pub fn paid_for(project: &Project, options: &Options) -> Result<Vec<Held>, EngineError> {
    let Some(archive) = Archive::find(&project.config.root)? else { return Ok(Vec::new()) };
    let ours = fingerprint(project, options)?;
    let mut runs = archive.runs()?;
    runs.retain(|run| run.project == ours);
    runs.reverse();
    Ok(held(&archive, &runs)?.into_iter().filter(|it| it.version == 0).collect())
}

fn held(archive: &Archive, runs: &[Run]) -> Result<Vec<Held>, EngineError> {
    let (mut all, mut seen) = (Vec::new(), HashSet::new());
    for run in runs {
        for record in archive.search_records(run)? {
            // A replayed rollout is another's replies over again.
            let is_own = !record.outcome.replayed && record.outcome.calls > 0;
            if let Some(reward) = record.outcome.score.filter(|_| is_own && seen.insert(record.execution)) {
                all.push(Held {
                    task: record.task,
                    reward,
                    version: record.trial / TRIALS_FOR_EACH_VERSION,
                    record,
                });
            }
        }
    }
    Ok(all)
}

impl Held {
    pub fn id(&self) -> i64 {
        self.record.id
    }
}

impl Engine {
    /// This run's rollouts, oldest first.
    pub fn held(&self) -> Result<Vec<Held>, EngineError> {
        held(&self.archive, std::slice::from_ref(&self.run))
    }

    /// A rollout's calls, but for those that `others` answered.
    pub fn exchanges(&self, held: &Held, others: &[&str]) -> Result<Vec<Exchange>, EngineError> {
        let trace =
            self.archive.execution(&held.record)?.map(|execution| execution.trace).unwrap_or_default();
        Ok(exchanges(&trace)
            .into_iter()
            .filter(|(model, _)| !others.contains(model))
            .map(|(_, it)| it)
            .collect())
    }

    pub fn behaviour(&self, held: &Held) -> Result<Option<Behaviour>, EngineError> {
        self.archive.behaviour(self.run.id, held.record.execution.unwrap_or_default())
    }

    /// The first that is kept for a rollout stays.
    pub fn keep_behaviour(&self, held: &Held, behaviour: &Behaviour) -> Result<(), EngineError> {
        self.archive.put_behaviour(self.run.id, held.record.execution.unwrap_or_default(), behaviour)
    }
}

/// Each call of a trace, and then of its sub-agents, with the model that answered it and all that it was sent.
pub fn exchanges(events: &[Event]) -> Vec<(&str, Exchange)> {
    let mut tools: &[ToolSpec] = &[];
    let own = trace::requests(events).map(|(messages, call)| {
        tools = if call.tools.is_some() { &call.definitions } else { tools };
        let (reply, truncated) = (Some(call.reply.message.clone()), call.reply.is_cut_off());
        (
            call.model.as_str(),
            Exchange { messages, tools: tools.to_vec(), reply, tokens: Vec::new(), truncated },
        )
    });
    let inner = events.iter().flat_map(|event| match event {
        Event::SubAgent { events, .. } => exchanges(events),
        _ => Vec::new(),
    });
    own.chain(inner).collect()
}
