//! Lorimer's archive, scheduling, racing, verdicts and editors: everything that a method is a short loop over.

pub mod adaptation;
pub mod apply;
pub mod archive;
pub mod blind;
mod bundle;
pub mod calibration;
mod compare;
pub mod contest;
pub mod editor;
mod error;
mod evaluate;
pub mod evolution;
pub mod figures;
mod held_out;
pub mod history;
mod identity;
pub mod judged;
mod lab;
mod learning;
pub mod optimization;
mod progress;
mod project;
pub mod report;
mod rollout;
mod schedule;
mod solve;
pub mod training;
pub mod trajectories;
pub mod view;
pub mod work;

pub use compare::{Compared, Design};
pub use error::{Halt, LabError};
pub use evaluate::{Evaluation, Sheet, halt_of};
pub use lab::{Lab, Options, PartOf, no_cluster};
pub use lorimer_runtime::Prepared;
pub use progress::{Progress, Silent};
pub use project::{Project, Selection};
pub use rollout::{Order, Purpose};
pub use schedule::Batch;
pub use solve::{Answer, Question, Solver};

/// No lock here guards a change that a panic could leave half made.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// The folder that `variable` names, or else `name` in the user's home.
fn under_home(variable: &str, name: &str) -> std::path::PathBuf {
    let given = std::env::var_os(variable).map(std::path::PathBuf::from).filter(|path| path.is_absolute());
    given.unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(name))
}
