//! The baselines that refining is compared with, on the same tasks and from the same base executions.

use lorimer_core::Digest;
use lorimer_core::text::{clip, fence};
use lorimer_engine::EngineError;
use minijinja::context;

use super::estimate::Shape;
use super::evidence::{Evidence, Tried};
use super::task_context::TaskContext;
use super::{Attempt, Choice, Component, Decider, Ending, Part, Settings, Status, references};

const MEMORIES: usize = 3;
const MEMORY_CHARS: usize = 2000;
const TRAJECTORY_SHOWN: usize = 12_000;

/// Another way to spend the same effort on a task.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Baseline {
    /// This many base executions, and the same selector.
    BestOf(usize),
    ReasoningBank,
    HarnessScaling,
    /// The best harness of a search.
    Found {
        run: String,
        harness: Digest,
    },
    /// The adopted harness, with one component put back as it was.
    Stripped(Component),
}

impl Baseline {
    pub fn name(&self) -> String {
        match self {
            Self::BestOf(count) => format!("best-of-{count}"),
            Self::ReasoningBank => "reasoning-bank".to_owned(),
            Self::HarnessScaling => "harness-scaling".to_owned(),
            Self::Found { run, .. } => run.clone(),
            Self::Stripped(component) => format!("without-{}", component.name()),
        }
    }

    /// The steps that it adds to each task.
    pub fn shape(&self, k: usize) -> Shape {
        let (executions, stages, judges) = match *self {
            Self::BestOf(count) => (count.saturating_sub(k), 0, usize::from(count > 1)),
            Self::ReasoningBank => (1, 0, 1),
            Self::HarnessScaling => (k, k, 0),
            Self::Found { .. } | Self::Stripped(_) => (1, 0, 0),
        };
        Shape { executions: executions as u64, stages: stages as u64, judges: judges as u64 }
    }

    pub(super) async fn run(
        &self,
        refine: &Settings,
        task_context: &TaskContext<'_>,
    ) -> Result<Ending, EngineError> {
        let harness = match *self {
            Self::BestOf(count) => {
                let references = references(task_context, count).await?;
                return refine.select(task_context, &references.iter().collect::<Vec<_>>()).await;
            }
            Self::ReasoningBank => return reasoning_bank(refine, task_context).await,
            Self::HarnessScaling => return harness_scaling(refine, task_context).await,
            Self::Found { harness, .. } => harness,
            Self::Stripped(component) => {
                let adopted = task_context.harness(task_context.adopted().unwrap_or(task_context.base()))?;
                task_context.keep(&component.strip(&adopted, &task_context.harness(task_context.base())?))?
            }
        };
        Ok(submit(&task_context.execute(&self.name(), Part::Final, harness).await?))
    }
}

fn submit(attempt: &Attempt) -> Ending {
    let chosen = attempt.delivered().then(|| attempt.label.clone());
    let status = if chosen.is_some() { Status::Complete } else { Status::Partial };
    let choice =
        Choice { offered: vec![attempt.label.clone()], chosen, why: String::new(), by: Decider::Rule };
    Ending { status, selection: Some(choice), ..Ending::default() }
}

/// Starts from the memories of the most similar earlier task, and afterwards judges itself and distils its own.
async fn reasoning_bank(refine: &Settings, task_context: &TaskContext<'_>) -> Result<Ending, EngineError> {
    let memories = task_context.nearest_memories()?;
    let preface = match memories.is_empty() {
        true => String::new(),
        false => refine.brief(task_context, include_str!("recall.md"), context! { memories })?,
    };
    let attempt =
        task_context.execute_after(&preface, "remembered", Part::Final, task_context.base()).await?;
    let (trajectory, deliverable) = (task_context.trajectory(&attempt)?, task_context.deliverable(&attempt)?);
    let values = context! { most => MEMORIES, trajectory => fence(&clip(&trajectory, TRAJECTORY_SHOWN)) };
    let brief = refine.brief(task_context, include_str!("distiller.md"), values)?;
    let files = vec![("rollout.md".to_owned(), trajectory), ("produced.md".to_owned(), deliverable)];
    let reply = task_context.consult("distiller", Part::Reflector, &brief, None, files).await?.reply;
    let memories = reply.split("<memory>").skip(1).filter_map(|rest| rest.split_once("</memory>"));
    let memories = memories.map(|(memory, _)| clip(memory.trim(), MEMORY_CHARS).into_owned());
    Ok(Ending { memories: memories.take(MEMORIES).collect(), ..submit(&attempt) })
}

/// One base execution, and then k rounds of revising and executing, with no scopes, composer or library.
async fn harness_scaling(refine: &Settings, task_context: &TaskContext<'_>) -> Result<Ending, EngineError> {
    let (references, mut pool, mut start) =
        (references(task_context, 1).await?, Vec::new(), task_context.base());
    for round in 1..=refine.k {
        let label = format!("revision{round}");
        let evidence = Evidence { references: &references, pool: &pool, library: false, round };
        let brief = refine.editing_brief(task_context, &label, Part::Unscoped, &evidence)?;
        let stage = task_context.edit(&label, Part::Unscoped, start, &brief, &evidence).await?;
        start = stage.harness;
        pool.push(Tried { attempt: Some(task_context.execute(&label, Part::Final, start).await?), stage });
    }
    let last = pool.last().and_then(|tried| tried.attempt.as_ref()).filter(|last| last.delivered());
    Ok(submit(last.unwrap_or(&references[0])))
}
