//! What refining is measured against, on the same tasks and from the same base executions.

use lorimer_core::Digest;
use lorimer_core::text::{clip, fence};
use lorimer_lab::LabError;
use lorimer_lab::blind::{
    Attempt, Choice, Component, Decider, Desk, Ending, Evidence, Part, Shape, Status, Tried,
};
use minijinja::context;

use super::{Refine, references};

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

    pub(super) async fn run(&self, refine: &Refine, desk: &Desk<'_>) -> Result<Ending, LabError> {
        let harness = match *self {
            Self::BestOf(count) => {
                let references = references(desk, count).await?;
                return refine.select(desk, &references.iter().collect::<Vec<_>>()).await;
            }
            Self::ReasoningBank => return reasoning_bank(refine, desk).await,
            Self::HarnessScaling => return harness_scaling(refine, desk).await,
            Self::Found { harness, .. } => harness,
            Self::Stripped(component) => {
                let adopted = desk.harness(desk.adopted().unwrap_or(desk.base()))?;
                desk.keep(&component.strip(&adopted, &desk.harness(desk.base())?))?
            }
        };
        Ok(submit(&desk.execute(&self.name(), Part::Final, harness).await?))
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
async fn reasoning_bank(refine: &Refine, desk: &Desk<'_>) -> Result<Ending, LabError> {
    let memories = desk.nearest_memories()?;
    let preface = match memories.is_empty() {
        true => String::new(),
        false => refine.brief(desk, include_str!("recall.md"), context! { memories })?,
    };
    let attempt = desk.execute_after(&preface, "remembered", Part::Final, desk.base()).await?;
    let (trajectory, deliverable) = (desk.trajectory(&attempt)?, desk.deliverable(&attempt)?);
    let values = context! { most => MEMORIES, trajectory => fence(&clip(&trajectory, TRAJECTORY_SHOWN)) };
    let brief = refine.brief(desk, include_str!("distiller.md"), values)?;
    let files = vec![("rollout.md".to_owned(), trajectory), ("produced.md".to_owned(), deliverable)];
    let reply = desk.consult("distiller", Part::Reflector, &brief, None, files).await?.reply;
    let memories = reply.split("<memory>").skip(1).filter_map(|rest| rest.split_once("</memory>"));
    let memories = memories.map(|(memory, _)| clip(memory.trim(), MEMORY_CHARS).into_owned());
    Ok(Ending { memories: memories.take(MEMORIES).collect(), ..submit(&attempt) })
}

/// One base execution, and then k rounds of revising and executing, with no scopes, composer or library.
async fn harness_scaling(refine: &Refine, desk: &Desk<'_>) -> Result<Ending, LabError> {
    let (references, mut pool, mut start) = (references(desk, 1).await?, Vec::new(), desk.base());
    for round in 1..=refine.k {
        let label = format!("revision{round}");
        let evidence = Evidence { references: &references, pool: &pool, library: false, round };
        let brief = refine.editing_brief(desk, &label, Part::Unscoped, &evidence)?;
        let stage = desk.edit(&label, Part::Unscoped, start, &brief, &evidence).await?;
        start = stage.harness;
        pool.push(Tried { attempt: Some(desk.execute(&label, Part::Final, start).await?), stage });
    }
    let last = pool.last().and_then(|tried| tried.attempt.as_ref()).filter(|last| last.delivered());
    Ok(submit(last.unwrap_or(&references[0])))
}
