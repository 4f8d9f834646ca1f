//! How the engine tells a front end what it is doing.

/// Receives news of a run, to show it to the user.
pub trait Progress: Send + Sync {
    /// What is being done now. It replaces the last stage.
    fn stage(&self, _what: &str) {}
    /// Work of a new kind begins, which will take about this many rollouts. Its pace is measured from here.
    fn expect(&self, _rollouts: u64) {}
    /// The work in hand now looks like taking this many more rollouts.
    fn revise(&self, _rollouts: u64) {}
    /// The run stops when it has spent this much.
    fn cap(&self, _usd: f64) {}
    /// The archive has supplied one of the rollouts that were expected.
    fn reuse(&self) {}
    /// A rollout has ended, and the run has now spent this much.
    fn advance(&self, _rollouts: u64, _usd: f64) {}
    /// How many workers of a cluster are serving the run.
    fn workers(&self, _count: usize) {}
    /// Something worth keeping on the screen.
    fn note(&self, _text: &str) {}
    fn warn(&self, _text: &str) {}
}

/// Shows nothing.
pub struct Silent;

impl Progress for Silent {}
