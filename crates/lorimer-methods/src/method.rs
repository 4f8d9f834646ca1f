//! What a method is.

use lorimer_engine::contest::Rules;
use lorimer_engine::report::Report;
use lorimer_engine::{EngineError, Options, Project};
use lorimer_viewer::document::Describe;
use lorimer_viewer::pages::{NoPages, Pages};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// A way to improve a harness. A value of it holds the settings of one run.
pub trait Method: Sized + 'static {
    /// What its runs are called, as in `search-3`.
    const NAME: &'static str;

    /// Its own pages, if its report is not all that it has to show.
    const PAGES: &'static dyn Pages = &NoPages;

    /// For a method with no command of its own: lets `lorimer search --method NAME` run it.
    const FROM_FLAGS: Option<fn(SearchFlags) -> Self> = None;

    /// What it found. This is its `--json` object, and the archive stores it: add fields, and rename none.
    type Findings: Describe + Serialize + DeserializeOwned;

    /// Opens an engine under [`Self::NAME`], which resumes a run that has the same settings, and works within its cap.
    fn run(
        self,
        project: Project,
        options: Options,
    ) -> impl Future<Output = Result<Report<Self::Findings>, EngineError>>;
}

/// The flags of `lorimer search` that any method can use.
pub struct SearchFlags {
    pub rules: Rules,
    /// How many candidates to propose in each iteration.
    pub candidates: usize,
    pub iterations: Option<u32>,
}
