//! How a command is run, as against what it does.

use crate::work::ExecutorFactory;
use crate::{Progress, Silent};
use std::path::PathBuf;
use std::sync::Arc;
use tokio_util::sync::CancellationToken;

/// How a command is run. Changing any of these but `replay` still resumes the same run.
#[derive(Clone)]
pub struct Options {
    /// Rollouts in flight at once.
    pub jobs: usize,
    /// The user chose `jobs`, so it does not grow with a cluster.
    pub jobs_are_fixed: bool,
    /// `None` in a build that cannot use a cluster.
    pub executor_factory: Option<ExecutorFactory>,
    /// Start a new run with a cap of its own, even if the same command has been given before.
    pub new: bool,
    /// With `new`: reuse nothing that earlier runs have measured, in this run or in any later one.
    pub afresh: bool,
    pub part_of: Option<PartOf>,
    /// Serve a request from another harness's record when it is the same.
    pub replay: bool,
    pub no_sandbox: bool,
    pub progress: Arc<dyn Progress>,
    /// Cancel this to stop cleanly.
    pub interrupt: CancellationToken,
}

/// A command that makes several runs under one cap.
#[derive(Clone)]
pub struct PartOf {
    pub command: &'static str,
    /// The project whose archive keeps them all.
    pub root: PathBuf,
    /// The name of its first run, once there is one.
    pub first: Option<String>,
}

impl Default for Options {
    fn default() -> Self {
        let (progress, interrupt) = (Arc::new(Silent), CancellationToken::new());
        Self {
            jobs: 16,
            jobs_are_fixed: false,
            executor_factory: None,
            new: false,
            afresh: false,
            part_of: None,
            replay: true,
            no_sandbox: false,
            progress,
            interrupt,
        }
    }
}
