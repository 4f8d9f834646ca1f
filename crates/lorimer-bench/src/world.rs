//! Decides whether a simulated rollout passes. The numbers come from `benches/rig/worlds.py`.

use std::collections::HashMap;
use std::io;
use std::sync::{Mutex, PoisonError};

/// The simulated tasks, and the rules that help or harm on each.
#[derive(Default)]
pub struct World {
    seed: u64,
    /// Each task's ease and kind.
    tasks: Vec<(f64, usize)>,
    /// Each rule's effect on each kind of task.
    rules: Vec<Vec<f64>>,
    /// How often each prompt has met each task. Drawing on this, and not on the order of arrival, makes a run
    /// repeatable while every call stays a fresh draw.
    meetings: Mutex<HashMap<u64, u64>>,
}

impl World {
    /// Reads lines of `seed N`, `task EASE KIND` and `rule EFFECT...`. Tasks and rules are numbered from 0.
    pub fn parse(text: &str) -> io::Result<Self> {
        let mut world = Self::default();
        for line in text.lines() {
            world.add(line).ok_or_else(|| io::Error::other(format!("cannot read the line {line:?}")))?;
        }
        Ok(world)
    }

    fn add(&mut self, line: &str) -> Option<()> {
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["seed", seed] => self.seed = seed.parse().ok()?,
            ["task", ease, kind] => self.tasks.push((ease.parse().ok()?, kind.parse().ok()?)),
            ["rule", ref effects @ ..] => {
                self.rules.push(effects.iter().map(|effect| effect.parse().ok()).collect::<Option<_>>()?);
            }
            _ => return None,
        }
        Some(())
    }

    /// `None` for a task or a rule that this world lacks.
    pub fn passes(&self, task: usize, rules: &[usize]) -> Option<bool> {
        let (ease, kind) = *self.tasks.get(task)?;
        let effect = rules.iter().map(|&rule| self.rules.get(rule)?.get(kind)).sum::<Option<f64>>()?;
        let pair = rules.iter().chain([&task]).fold(mix(self.seed), |hash, &part| mix(hash ^ part as u64));
        let mut meetings = self.meetings.lock().unwrap_or_else(PoisonError::into_inner);
        let count = meetings.entry(pair).or_default();
        *count += 1;
        let uniform = (mix(pair ^ mix(*count)) >> 11) as f64 / (1u64 << 53) as f64;
        Some(uniform < 1.0 / (1.0 + (-ease - effect).exp()))
    }
}

/// The SplitMix64 step.
fn mix(value: u64) -> u64 {
    let value = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "seed 7\ntask -1 0\ntask -1 1\nrule 0 0\nrule 2 -1\n";

    fn draws(task: usize, rules: &[usize]) -> Vec<bool> {
        let world = World::parse(TEXT).unwrap();
        (0..20_000).map(|_| world.passes(task, rules).unwrap()).collect()
    }

    fn share(outcomes: impl IntoIterator<Item = bool>) -> f64 {
        outcomes.into_iter().filter(|&it| it).count() as f64 / 20_000.0
    }

    #[test]
    fn rollouts_pass_at_the_sigmoid_of_ease_and_effects() {
        for (task, rules, expected) in [(0, &[][..], 0.269), (0, &[0, 1], 0.731), (1, &[1], 0.119)] {
            assert!((share(draws(task, rules)) - expected).abs() < 0.01, "task {task} with {rules:?}");
        }
    }

    #[test]
    fn draws_repeat_with_the_seed_and_are_independent_between_prompts() {
        assert_eq!(draws(0, &[]), draws(0, &[]));
        let both = draws(0, &[]).into_iter().zip(draws(0, &[0])).map(|(a, b)| a && b);
        assert!((share(both) - 0.269 * 0.269).abs() < 0.01);
    }

    #[test]
    fn what_the_world_lacks_is_refused() {
        let world = World::parse(TEXT).unwrap();
        assert_eq!((world.passes(2, &[]), world.passes(0, &[2])), (None, None));
        assert!(World::parse("task easy 0").is_err());
    }
}
