//! What a method adds to `show`, the viewer and the exports. A method that adds nothing still gets the shared pages.

use std::collections::{BTreeMap, HashMap};

use lorimer_core::Digest;
use lorimer_core::config::Config;
use lorimer_core::rollout::Exit;
use lorimer_core::task::Split;
use lorimer_engine::EngineError;
use lorimer_engine::apply::Change;
use lorimer_engine::archive::{Archive, Run};
use lorimer_engine::calibration::{self, Calibration};
use lorimer_engine::failures::Cause;
use lorimer_engine::report::{EvalFindings, Report};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::eval::{self, EvalPages};
use super::{Query, Subject, Trace};
use crate::document::{Describe, Document};

/// How the runs of one command are shown.
#[derive(Clone, Copy)]
pub struct Presenter {
    pub command: &'static str,
    /// Adds a stored report to a document, if it is a report of this command's.
    pub describe: fn(&Value, &mut Document),
    pub pages: &'static dyn Pages,
}

impl Presenter {
    pub const fn new<T: Describe + DeserializeOwned>(
        command: &'static str,
        pages: &'static dyn Pages,
    ) -> Self {
        let describe = |report: &Value, document: &mut Document| {
            Report::<T>::deserialize(report).iter().for_each(|report| document.add(report))
        };
        Self { command, describe, pages }
    }

    /// The presenter of the run's method. Any other run is of `eval`, or measures nothing.
    pub fn of(run: &Run, methods: &[Self]) -> Self {
        let found = methods.iter().find(|it| it.command == run.command);
        found.copied().unwrap_or(match &*run.command {
            calibration::COMMAND => Self::new::<Calibration>(calibration::COMMAND, &NoPages),
            _ => Self::new::<EvalFindings>(eval::COMMAND, &EvalPages),
        })
    }
}

/// For a method whose report is all that it has to show.
pub struct NoPages;

impl Pages for NoPages {}

/// A method's own pages, in the viewer and in `show`.
#[allow(unused_variables)]
pub trait Pages: Sync {
    /// A JavaScript module that draws them, and adds them to the lists in `registry.js`.
    fn script(&self) -> &'static str {
        ""
    }

    /// The pages that a run has beside its overview and its tasks.
    fn tabs(&self, subject: &Subject) -> Vec<&'static str> {
        Vec::new()
    }

    /// The data of the page at `path`, if it is one of the method's.
    fn page(&self, subject: &Subject, path: &[&str], query: &Query) -> Result<Option<Value>, EngineError> {
        Ok(None)
    }

    /// A trace that is neither a rollout's nor an iteration's.
    fn trace(&self, subject: &Subject, name: &str) -> Result<Option<Trace>, EngineError> {
        Ok(None)
    }

    /// What the method knows of a candidate, for its script to add to the candidate's page.
    fn about_candidate(&self, subject: &Subject, number: usize) -> Result<Value, EngineError> {
        Ok(Value::Null)
    }

    /// Adds what no report says: how far a run that has none has got, and what has changed since it made one.
    fn add_to_document(
        &self,
        archive: &Archive,
        run: &Run,
        document: &mut Document,
    ) -> Result<(), EngineError> {
        Ok(())
    }

    /// What each iteration's editing cost, where that is more than the editor's own calls.
    fn editing_costs(&self, subject: &Subject) -> Result<BTreeMap<u32, f64>, EngineError> {
        Ok(BTreeMap::new())
    }

    /// What to call the harnesses that are no candidates.
    fn harness_names(&self, subject: &Subject) -> HashMap<Digest, String> {
        HashMap::new()
    }

    /// For a run that has no candidates: the harness that it compares with, and the one that it tries.
    fn compared(&self, subject: &Subject) -> Option<[Digest; 2]> {
        None
    }

    /// For a method that makes a harness for each task: each task with its harness.
    fn task_harnesses(&self, subject: &Subject) -> Result<Vec<(Digest, Digest)>, EngineError> {
        Ok(Vec::new())
    }

    /// Whether a run with no contest ends in a verdict, so that its test tasks stay hidden until it has finished.
    fn ends_in_verdict(&self) -> bool {
        false
    }

    /// Whether the run did unscored work on the test split.
    fn has_unscored_test(&self, run: &Run) -> bool {
        false
    }

    /// Rows for the CSV export, besides the run's scored rollouts.
    fn csv_rows(&self, subject: &Subject, write: &mut dyn FnMut(CsvRow)) -> Result<(), EngineError> {
        Ok(())
    }

    /// Answers `show` in the place of the shared pages.
    fn show(&self, archive: &Archive, run: &Run, asked: &Asked) -> Result<Option<Shown>, EngineError> {
        Ok(None)
    }

    /// Adds to what `show` prints of a run, a candidate or a task.
    fn add_to_shown(
        &self,
        archive: &Archive,
        run: &Run,
        part: ShownPart,
        shown: &mut Shown,
    ) -> Result<(), EngineError> {
        Ok(())
    }

    /// For a method that makes a harness for each task: the harness of the task whose id starts with `task`.
    fn harness_for(&self, archive: &Archive, run: &Run, task: &str) -> Result<Option<Digest>, EngineError> {
        Ok(None)
    }

    /// What `apply` writes, for a run that has no candidates. `word` is the user's choice among its harnesses.
    fn change(
        &self,
        archive: &Archive,
        run: &Run,
        word: Option<&str>,
        config: &Config,
    ) -> Result<Option<Promotion>, EngineError> {
        Ok(None)
    }
}

/// The arguments of `show`.
pub struct Asked<'a> {
    /// What follows the run's name.
    pub word: Option<&'a str>,
    pub task: Option<&'a str>,
    pub round: Option<u32>,
}

/// What `show` prints: the object under `--json`, and otherwise the text.
pub struct Shown {
    pub object: Value,
    pub text: String,
}

/// What a shared page of `show` is about.
#[derive(Clone, Copy)]
pub enum ShownPart {
    Run,
    Candidate(usize),
    Task(Digest),
}

/// A change to the user's harness, and why they might doubt it.
pub struct Promotion {
    pub change: Change,
    pub warning: Option<&'static str>,
}

/// One row of the CSV export. Only its texts can come from a task or a model.
pub struct CsvRow<'a> {
    pub candidate: &'a str,
    pub harness: String,
    pub task: String,
    pub split: Option<Split>,
    pub trial: Option<u32>,
    pub score: Option<f64>,
    /// `None` after an outage.
    pub exit: Option<Exit>,
    pub usd: f64,
    pub context_chars: u64,
    /// The input, the target, the output and the feedback.
    pub texts: [&'a str; 4],
    /// `None` for a pass, and where there is no grade.
    pub cause: Option<Cause>,
    /// The record's id, which `eval --labels` reads. The column after it is left for the user's label.
    pub rollout: Option<i64>,
}
