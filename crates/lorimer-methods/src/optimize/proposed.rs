//! Untested edits from outside the run, such as an audit's. They compete as an editor's do.

use lorimer_core::Digest;
use lorimer_core::harness::Harness;
use lorimer_engine::contest::{Claim, Contest, Draft, Proposal};
use lorimer_engine::{Engine, EngineError};

/// Edits of the baseline, each as a whole harness.
#[derive(Clone, Default)]
pub struct Proposed {
    pub edits: Vec<(Claim, Harness)>,
    /// What people asked in the sessions that the edits were drawn from. A test task among these can show no gain.
    pub requests: Vec<String>,
}

impl Proposed {
    pub(super) fn ids(&self) -> Vec<Digest> {
        self.edits.iter().map(|(_, harness)| harness.id()).collect()
    }

    /// Admits the edits as the contest's first iteration, unless it has had one.
    pub(super) fn enter(&self, engine: &Engine, contest: &mut Contest) -> Result<(), EngineError> {
        if self.edits.is_empty() || contest.search_state().iterations > 0 {
            return Ok(());
        }
        if !self.requests.is_empty() {
            engine.expose_requests(&self.requests)?;
        }
        let draft = |(claim, harness)| Draft { harness: Ok(harness), parent: 0, claim };
        contest.admit(Proposal {
            drafts: self.edits.iter().cloned().map(draft).collect(),
            ..Proposal::default()
        })
    }
}
