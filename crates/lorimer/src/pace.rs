//! How long the work in hand has left, going by its own pace so far.

use std::time::Instant;

/// Rollouts end in bursts, so fewer than this say little of the pace.
const LEAST_MEASURED: u64 = 16;

#[derive(Default)]
pub struct Pace {
    /// The rollouts still to come.
    pub expected: u64,
    /// The run's cap in dollars, which may end the work sooner.
    pub cap: Option<f64>,
    /// When the first rollout and the latest ended, with the dollars spent by then. Time before the first, such as a
    /// download, says nothing of the pace.
    span: Option<[(Instant, f64); 2]>,
    /// The rollouts that have ended since the first.
    measured: u64,
}

impl Pace {
    /// Forgets the pace so far, which for a search includes the editor's time and so would not hold for its test.
    pub fn restart(&mut self, expected: u64) {
        *self = Self { expected, cap: self.cap, ..Self::default() };
    }

    pub fn reuse(&mut self) {
        self.expected = self.expected.saturating_sub(1);
    }

    pub fn advance(&mut self, now: Instant, usd: f64) {
        self.expected = self.expected.saturating_sub(1);
        self.measured += u64::from(self.span.is_some());
        self.span.get_or_insert([(now, usd); 2])[1] = (now, usd);
    }

    pub fn seconds_left(&self) -> Option<f64> {
        let [first, latest] = self.span.filter(|_| self.measured >= LEAST_MEASURED && self.expected > 0)?;
        let (seconds, usd) = ((latest.0 - first.0).as_secs_f64(), latest.1 - first.1);
        let by_rollouts = self.expected as f64 / self.measured as f64;
        let by_dollars = self.cap.filter(|_| usd > 0.0).map(|cap| (cap - latest.1).max(0.0) / usd);
        Some(seconds * by_dollars.map_or(by_rollouts, |it| it.min(by_rollouts)))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Ends 21 rollouts, `seconds` apart, that cost a dollar each.
    fn run(pace: &mut Pace, seconds: u64) {
        let start = Instant::now();
        (0..=20).for_each(|n| pace.advance(start + Duration::from_secs(n * seconds), n as f64));
    }

    #[test]
    fn a_test_is_not_timed_at_the_pace_of_the_search_before_it() {
        let mut pace = Pace::default();
        pace.restart(121);
        run(&mut pace, 7);
        assert_eq!(pace.seconds_left(), Some(700.0));
        pace.restart(121);
        assert_eq!(pace.seconds_left(), None);
        run(&mut pace, 1);
        assert_eq!(pace.seconds_left(), Some(100.0));
    }

    #[test]
    fn reused_rollouts_and_a_dollar_cap_both_shorten_the_time_left() {
        let mut pace = Pace { expected: 121, ..Pace::default() };
        run(&mut pace, 1);
        (0..40).for_each(|_| pace.reuse());
        assert_eq!(pace.seconds_left(), Some(60.0));
        pace.cap = Some(30.0);
        assert_eq!(pace.seconds_left(), Some(10.0));
    }
}
