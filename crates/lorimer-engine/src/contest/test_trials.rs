//! Chooses how many trials of each task the final test runs, from the search's scores and never from the test's.

use lorimer_core::stats;

use super::Contest;

const MAX_TRIALS: u64 = 10;
/// The test takes at most one part in this many of the whole budget, unless one trial does.
const PARTS: u64 = 4;
/// A gain of this many standard errors is found nine times in ten.
const STANDARD_ERRORS: f64 = 3.24;
/// The test is sized for the leader's gain on the search tasks, or for this one if that is more.
const LEAST_GAIN: f64 = 0.05;

impl Contest<'_> {
    /// Lets the final test run more trials than the rules ask for, where scores vary and the budget allows.
    pub fn size_test(&mut self) {
        self.sizes_test = true;
    }

    pub fn test_trials(&self) -> u32 {
        self.search_state.test_trials.max(self.rules.trials)
    }

    /// Once a test has begun the number is fixed, or the user could add trials until the verdict looked good.
    pub(super) fn choose_test_trials(&mut self) {
        if !self.sizes_test || self.search_state.is_tested || self.test.is_empty() {
            return;
        }
        let units = stats::by_unit(self.test.iter().map(|task| (*task, 0.0))).len() as f64;
        let gain =
            self.leader().score.zip(self.candidates[0].score).map_or(0.0, |(after, before)| after - before);
        let variance = 2.0 * self.noise().variance / units;
        let wanted = (variance * (STANDARD_ERRORS / gain.max(LEAST_GAIN)).powi(2)).ceil() as u64;
        self.search_state.test_trials = 0;
        self.set_aside(false);
        let (used, least) = (self.used(), 2 * self.test_arm());
        let spare = self.search_left().map(|left| left.saturating_sub(self.complete()));
        // With no cap, the test may cost as much as the search has.
        let allowed = spare.map_or(used, |spare| {
            ((used + least + self.complete() + spare + self.reserved) / PARTS).min(least + spare)
        });
        self.search_state.test_trials =
            wanted.min(allowed / (2 * self.test.len() as u64)).min(MAX_TRIALS) as u32;
    }
}
