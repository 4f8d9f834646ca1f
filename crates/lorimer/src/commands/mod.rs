//! A file for each command.

pub mod adapt;
pub mod apply;
pub mod audit;
pub mod check;
pub mod dataset;
pub mod demo;
pub mod diff;
pub mod eval;
pub mod evolve;
pub mod export;
pub mod fit;
pub mod frontier;
pub mod import;
pub mod init;

pub mod library;
pub mod optimize;
pub mod playbook;
pub mod prune;
pub mod refine;
pub mod reports;
pub mod run;
pub mod runs;
pub mod search;
pub mod serve;
pub mod show;
pub mod train;
pub mod transfer;
pub mod using;
pub mod view;
pub mod worker;

use lorimer_viewer::pages::Presenter;

/// How the runs of each method, and audits, are shown.
pub fn presenters() -> Vec<Presenter> {
    lorimer_methods::presenters().into_iter().chain([lorimer_audit::PRESENTER]).collect()
}
