//! Lorimer's scheduling, racing, verdicts and editors: everything that a method is a short loop over.

/// The archive, without [`lorimer_archive::Targets`].
pub mod archive {
    pub use lorimer_archive::{
        Account, Application, Archive, ArchiveError, Bill, Collection, Figures, JobLedger, Mark, Memory,
        OpenRemoteJob, Outcome, Pairing, Record, Run, RunId, RunState, Statement, Step, Transaction,
        remove_path,
    };
}

pub mod apply;
pub mod brief;
mod bundle;
pub mod calibration;
mod compare;
pub mod contest;
pub mod costs;
pub mod editor;
mod engine;
mod error;
mod evaluate;
pub mod failures;
mod forecast;
mod held_out;
mod identity;
pub mod judged;
mod learning;
mod news;
mod notes;
mod options;
mod progress;
mod project;
mod proposed;
mod replay;
pub mod report;
mod rollout;
mod schedule;
mod sealed;
mod solve;
pub mod trajectories;
pub mod transcript;
pub mod unscored;
pub mod view;
mod weights;
pub mod work;

pub use bundle::{input_settings, is_bundle};
pub use compare::{Compared, Design, judge_scores};
pub use engine::{Engine, fingerprint, no_cluster};
pub use error::{EngineError, Halt};
pub use evaluate::{Evaluation, Sheet, halt_of};
pub use forecast::{Forecast, reprice};
pub use lorimer_runtime::Prepared;
pub use options::{Options, PartOf};
pub use progress::{Progress, Silent};
pub use project::{Project, Selection, in_folder};
pub use rollout::{Purpose, RolloutRequest};
pub use schedule::Batch;
pub use sealed::SealedTask;
pub use solve::{Answer, Question, Solver};

/// Ignores poisoning: no lock here guards a change that a panic could leave half made.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// The folder that `variable` names, or else `name` in the user's home.
pub fn under_home(variable: &str, name: &str) -> std::path::PathBuf {
    let given = std::env::var_os(variable).map(std::path::PathBuf::from).filter(|path| path.is_absolute());
    given.unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(name))
}
