//! One execution and its grade: the unit that runs here, or on a worker.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures::future::BoxFuture;
use lorimer_archive::{JobLedger, Memory};
use lorimer_core::Digest;
use lorimer_core::harness::Files;
use lorimer_core::rollout::{Execution, Exit, Grade, Produced};
use lorimer_core::spend::Spend;
use lorimer_core::task::{Example, Task};
use lorimer_core::trace::Tracer;
use lorimer_gateway::{Gateway, Scope, StandIn};
use lorimer_runtime::{Finished, Job, Pool, Prepared, RunError, Runtime, Workspace};
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::{Engine, EngineError, Halt, Options, Project};

/// The most bytes of large files kept for one execution.
const MAX_LARGE_BYTES: u64 = 1 << 30;

/// All that is needed to run one rollout, here or on a worker.
pub struct Assignment<'a> {
    pub harness: &'a Prepared,
    pub task: &'a Task,
    /// Put before the task's input. The grader does not see it.
    pub preface: &'a str,
    pub pool: &'a Pool,
    pub memory: Option<&'a str>,
    pub scope: Scope,
    pub weights: Option<StandIn>,
    pub offline: bool,
    /// An editor made the harness, and the user has not chosen it.
    pub is_edit: bool,
    pub grading: Grading,
    /// The cache key for the judge's replies, so that the same work is judged once.
    pub judge_record: Digest,
    /// Where to keep the files that are too large for the archive, if anywhere.
    pub large_files: Option<PathBuf>,
}

/// When a rollout is graded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Grading {
    Now,
    /// Perhaps later, from its workspace. A worker grades at once what could not be restored elsewhere.
    Later,
    Never,
}

/// The inner error is the grader's own failure, after a second try. The outer one stops the run.
pub type Graded = Result<Result<Grade, String>, EngineError>;

/// A finished rollout, with its grade and its files.
#[derive(Default, Serialize, Deserialize)]
pub struct Performed {
    pub execution: Execution,
    /// The part of its spend that was replayed.
    pub saved: Spend,
    pub graded: Option<Graded>,
    /// The disk that holds the workspace, if that was full when the rollout ended.
    pub full_disk: Option<String>,
    #[serde(skip)]
    pub files: Files,
    /// Still open, for [`Grading::Later`] on this machine.
    #[serde(skip)]
    pub workspace: Option<Workspace>,
}

/// Workers on other machines. An outage is [`Halt::Outage`], as it is here.
pub trait Executor: Send + Sync {
    fn perform<'a>(&'a self, assignment: Assignment<'a>) -> BoxFuture<'a, Result<Performed, EngineError>>;
    fn teach<'a>(
        &'a self,
        harness: &'a Prepared,
        examples: &'a [Example],
        scope: Scope,
    ) -> BoxFuture<'a, Result<Memory, EngineError>>;
    /// How many rollouts the workers can run at once.
    fn places(&self) -> usize;
    fn take_warnings(&self) -> Vec<String>;
    /// Cancels what is still running, and returns once all that was spent is on the bill.
    fn wind_up(&self);
}

/// Makes the executor of a project that has `[cluster]`.
pub type ExecutorFactory =
    fn(&Project, JobLedger, Gateway, &Options) -> Result<Arc<dyn Executor>, EngineError>;

impl Performed {
    /// A harness that failed before it began.
    pub(crate) fn crashed(cause: String) -> Self {
        let execution = Execution { exit: Exit::Error, cause: Some(cause), ..Execution::default() };
        Self { execution, ..Self::default() }
    }

    /// The crashed rollout to record, if the harness crashed while learning `memory`.
    pub(crate) fn unless_learned(memory: &Memory) -> Option<Self> {
        let cause = memory.state.as_ref().err()?;
        let mut crashed = Self::crashed(format!("it crashed while learning from the examples: {cause}"));
        crashed.execution.incidents = memory.incidents.clone();
        Some(crashed)
    }

    pub(crate) fn check_disk(&self) -> Result<(), Halt> {
        self.full_disk.as_ref().map_or(Ok(()), |disk| Err(Halt::Storage(format!("{disk} is full"))))
    }
}

impl Engine {
    /// Runs a rollout locally or on a worker, with one retry after an outage. The rollout inherits any fall-backs and
    /// refusals from the learning of `memory`.
    pub(crate) async fn perform<'a>(
        &'a self,
        assignment: impl Fn() -> Assignment<'a>,
        memory: Option<&Memory>,
    ) -> Result<Performed, EngineError> {
        let once = || async {
            match &self.executor {
                Some(executor) => executor.perform(assignment()).await,
                // Boxed, to keep this future small: a thousand rollouts may be waiting.
                None => Box::pin(perform(&self.runtime, assignment(), &self.options.interrupt)).await,
            }
        };
        let mut performed = match once().await {
            Err(EngineError::Halt(Halt::Outage(_))) if !self.options.interrupt.is_cancelled() => once().await,
            first => first,
        }?;
        let Execution { incidents, measured_at, .. } = &mut performed.execution;
        *measured_at = Some(self.started.clone());
        if let Some(Memory { incidents: in_learning, .. }) = memory {
            incidents.fallbacks.extend(in_learning.fallbacks.iter().cloned());
            incidents.refused |= in_learning.refused;
        }
        Ok(performed)
    }

    pub(crate) async fn teach(
        &self,
        harness: &Prepared,
        examples: &[Example],
        scope: Scope,
    ) -> Result<Memory, EngineError> {
        let taught = match &self.executor {
            Some(executor) => executor.teach(harness, examples, scope).await,
            None => teach(&self.runtime, harness, examples, scope).await,
        };
        // The interrupt may have killed the program, which must not be recorded as a crash.
        self.check_interrupt()?;
        taught
    }
}

/// Runs a rollout on this machine.
pub async fn perform(
    runtime: &Runtime,
    assignment: Assignment<'_>,
    interrupt: &CancellationToken,
) -> Result<Performed, EngineError> {
    let Assignment {
        harness,
        task,
        preface,
        pool,
        memory,
        scope,
        weights,
        offline,
        is_edit,
        grading,
        judge_record,
        large_files,
    } = assignment;
    let prefaced = (!preface.is_empty()).then(|| task.visible.with_preface(preface));
    let session = runtime.isolation().gateway().session_with(scope, Tracer::default(), weights);
    let episode = runtime.episode(task).await?;
    let job = Job {
        memory,
        episode,
        offline,
        is_edit,
        ..Job::new(prefaced.as_ref().unwrap_or(&task.visible), pool)
    };
    let Finished { execution, workspace, files } = runtime.execute(harness, job, &session).await?;
    // The interrupt may have killed the agent, which must not be recorded as a crash.
    if execution.exit == Exit::Error && interrupt.is_cancelled() {
        return Err(Halt::Interrupted.into());
    }
    let graded = match grading {
        Grading::Now => {
            Some(Box::pin(grade(runtime, task, &execution, &workspace, judge_record, interrupt)).await)
        }
        Grading::Later | Grading::Never => None,
    };
    let full_disk = workspace.disk_is_full().then(|| std::env::temp_dir().display().to_string());
    if let Some(folder) = large_files.filter(|_| full_disk.is_none()) {
        keep_large_files(&folder, &execution.produced, &workspace)?;
    }
    if grading != Grading::Later {
        workspace.close().await;
    }
    let workspace = (grading == Grading::Later).then_some(workspace);
    Ok(Performed { execution, saved: session.tally().saved, graded, full_disk, files, workspace })
}

pub async fn teach(
    runtime: &Runtime,
    harness: &Prepared,
    examples: &[Example],
    scope: Scope,
) -> Result<Memory, EngineError> {
    let session = runtime.isolation().gateway().session(scope, Tracer::default());
    let state = runtime.learn(harness, examples, &session).await?;
    Ok(Memory { state, trace: session.tracer().take(), incidents: session.incidents(), run: String::new() })
}

pub async fn grade(
    runtime: &Runtime,
    task: &Task,
    execution: &Execution,
    workspace: &Workspace,
    judge_record: Digest,
    interrupt: &CancellationToken,
) -> Graded {
    let mut graded = runtime.grade(task, execution, workspace, judge_record).await;
    if matches!(graded, Err(RunError::Outage(_))) {
        if interrupt.is_cancelled() {
            return Err(Halt::Interrupted.into());
        }
        graded = runtime.grade(task, execution, workspace, judge_record).await;
    }
    match graded {
        Ok(grade) => Ok(Ok(grade)),
        Err(RunError::Outage(cause)) => Ok(Err(cause)),
        Err(stop) => Err(stop.into()),
    }
}

/// Copies out files too large for the archive, so that a huge deliverable still reaches the user.
fn keep_large_files(folder: &Path, produced: &Produced, workspace: &Workspace) -> Result<(), EngineError> {
    let mut room = MAX_LARGE_BYTES;
    for (name, _) in produced.left_out.iter().filter_map(|entry| entry.rsplit_once(" (")) {
        let (root, kept) = (workspace.path()?, folder.join(name));
        let source = root.join(name);
        // A file that cannot be kept is skipped. The record still names it.
        let opened =
            (is_real(root, &source) && source.is_file()).then(|| fs::File::open(&source).ok()).flatten();
        if let Some(left) = opened.and_then(|file| room.checked_sub(file.metadata().ok()?.len())) {
            room = left;
            kept.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::copy(source, kept)?;
        }
    }
    Ok(())
}

/// Whether `path` is inside `root`, with no link on the way.
pub fn is_real(root: &Path, path: &Path) -> bool {
    let inner = path.strip_prefix(root).ok().zip(root.canonicalize().ok());
    let expected: Option<PathBuf> = inner.map(|(inner, root)| root.join(inner));
    expected.is_some() && path.canonicalize().ok() == expected
}
