//! Configuration, harness folders, statistics and racing.
#![allow(clippy::unwrap_used)]

mod answers;
mod changes;
mod combinations;
mod config;
mod harness;
mod hosts;
mod patch;
mod race;
mod stats;
mod weave;

use proptest::test_runner::{Config, RngSeed};

fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}
