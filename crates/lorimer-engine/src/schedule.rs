//! Runs many rollouts at once, within the cap, and stops cleanly.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use lorimer_archive::Outcome;

use crate::rollout::RolloutRequest;
use crate::{Engine, EngineError, Halt, lock};

/// How long work in flight may take to finish after an interrupt.
const GRACE: Duration = Duration::from_secs(15);
/// How often the limit on rollouts in flight is read again, so that a cluster's new worker is given work.
const GROWTH: Duration = Duration::from_secs(1);
const MAX_IN_FLIGHT: usize = 10_000;
/// This many rollouts in a row lost to outages mean that the rest would be lost too.
const OUTAGES_IN_A_ROW: u32 = 12;

/// The cap on rollouts, and the count of outages that trips a stop.
pub(crate) struct Allowance {
    cap: Option<u64>,
    counts: Mutex<Counts>,
}

#[derive(Default)]
struct Counts {
    /// Those in flight included.
    used: u64,
    set_aside: u64,
    outages: u32,
    has_met_cap: bool,
}

impl Allowance {
    pub fn new(cap: Option<u64>, used: u64) -> Self {
        Self { cap, counts: Mutex::new(Counts { used, ..Counts::default() }) }
    }

    pub fn used(&self) -> u64 {
        lock(&self.counts).used
    }

    /// What may still be spent, apart from what is set aside.
    pub fn left(&self) -> Option<u64> {
        let counts = lock(&self.counts);
        self.cap.map(|cap| cap.saturating_sub(counts.used + counts.set_aside))
    }

    pub fn set_aside(&self, rollouts: u64) {
        lock(&self.counts).set_aside = rollouts;
    }

    /// Records that the cap has blocked some work, and passes `halt` on.
    pub fn refuse(&self, halt: Halt) -> Halt {
        lock(&self.counts).has_met_cap = true;
        halt
    }

    pub fn has_met_cap(&self) -> bool {
        lock(&self.counts).has_met_cap
    }

    /// Takes rollouts from the cap. They go back unless the claim is kept.
    pub fn claim(&self, rollouts: u64) -> Result<Claim<'_>, Halt> {
        let mut counts = lock(&self.counts);
        if rollouts > 0 && self.cap.is_some_and(|cap| counts.used + counts.set_aside + rollouts > cap) {
            counts.has_met_cap = true;
            return Err(Halt::Rollouts);
        }
        counts.used += rollouts;
        Ok(Claim { allowance: self, rollouts })
    }

    /// Notes how an execution ended. Fails once too many in a row have met an outage.
    pub fn watch(&self, outage: Option<&str>) -> Result<(), Halt> {
        let mut counts = lock(&self.counts);
        counts.outages = if outage.is_some() { counts.outages + 1 } else { 0 };
        match outage {
            Some(cause) if counts.outages >= OUTAGES_IN_A_ROW => Err(Halt::Outage(cause.to_owned())),
            _ => Ok(()),
        }
    }
}

pub(crate) struct Claim<'a> {
    allowance: &'a Allowance,
    rollouts: u64,
}

impl Claim<'_> {
    pub fn keep(mut self) {
        self.rollouts = 0;
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        lock(&self.allowance.counts).used -= self.rollouts;
    }
}

/// The results of a batch. Finished rollouts are here, and in the archive, even if the rest were stopped.
pub struct Batch {
    /// In the requests' order.
    pub outcomes: Vec<Option<Outcome>>,
    pub stop: Result<(), EngineError>,
}

impl Engine {
    pub async fn run_all(&self, requests: &[RolloutRequest<'_>]) -> Batch {
        let mut batch = Batch { outcomes: vec![None; requests.len()], stop: Ok(()) };
        let stopping = AtomicBool::new(false);
        let run = async |index: usize| {
            // After a stop, what the archive holds is still read, since that is free.
            let may_spend = !stopping.load(Ordering::Relaxed) && !self.options.interrupt.is_cancelled();
            (index, self.rollout(&requests[index], may_spend).await)
        };
        let (mut waiting, mut running) = (0..requests.len(), FuturesUnordered::new());
        let gather = async {
            loop {
                running.extend(
                    waiting.by_ref().take(self.concurrency().saturating_sub(running.len())).map(&run),
                );
                let Ok(next) = tokio::time::timeout(GROWTH, running.next()).await else { continue };
                let Some((index, result)) = next else { break };
                match result {
                    Ok(outcome) => batch.outcomes[index] = outcome,
                    Err(error) if !stopping.swap(true, Ordering::Relaxed) => batch.stop = Err(error),
                    Err(_) => {}
                }
                self.pass_on_warnings();
                // Cached rollouts never await, so yield to let signal handlers run.
                tokio::task::consume_budget().await;
            }
        };
        let _ = self.unless_interrupted(gather).await;
        if self.options.interrupt.is_cancelled() && batch.outcomes.iter().any(Option::is_none) {
            batch.stop = Err(Halt::Interrupted.into());
        }
        batch
    }

    /// Rollouts in flight at once. A cluster gets a quarter more than it can run, so that no worker waits for its next.
    pub fn concurrency(&self) -> usize {
        let executor = self.executor.as_ref().filter(|_| !self.options.jobs_are_fixed);
        self.jobs().max(executor.map_or(0, |executor| (executor.places() * 5 / 4).min(MAX_IN_FLIGHT)))
    }

    /// Calls in flight at once.
    pub fn jobs(&self) -> usize {
        self.options.jobs.max(1)
    }

    /// The run's rollouts so far, those in flight included.
    pub fn rollouts_used(&self) -> u64 {
        self.allowance.used()
    }

    /// Keeps this many rollouts of the cap back, until it is set to 0.
    pub fn set_aside(&self, rollouts: u64) {
        self.allowance.set_aside(rollouts);
    }

    /// Waits for `work`, but gives up `GRACE` after an interrupt.
    pub async fn unless_interrupted<T>(&self, work: impl Future<Output = T>) -> Result<T, Halt> {
        let give_up = async {
            self.options.interrupt.cancelled().await;
            tokio::time::sleep(GRACE).await;
        };
        tokio::select! {
            value = work => Ok(value),
            () = give_up => Err(Halt::Interrupted),
        }
    }

    pub fn check_interrupt(&self) -> Result<(), Halt> {
        if self.options.interrupt.is_cancelled() { Err(Halt::Interrupted) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn claims_never_reach_what_is_set_aside_and_dropped_ones_come_back(
            cap in 0..40u64,
            aside in 0..10u64,
            claims in prop::collection::vec((1..6u64, any::<bool>()), 0..30),
        ) {
            let allowance = Allowance::new(Some(cap), 0);
            allowance.set_aside(aside);
            let mut kept = 0;
            for (size, keep) in claims {
                let claim = allowance.claim(size);
                prop_assert_eq!(claim.is_ok(), kept + size + aside <= cap);
                if let (Ok(claim), true) = (claim, keep) {
                    claim.keep();
                    kept += size;
                }
            }
            prop_assert_eq!(allowance.used(), kept);
        }
    }
}
