//! Decides whether a simulated rollout passes. The numbers come from `worlds.py` and `hard_worlds.py` in
//! `benches/rig`, which work out the same chances.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::str::FromStr;
use std::sync::{Mutex, PoisonError};

use crate::draw::{hash, mix, uniform};
use crate::layout::Layout;

/// The simulated tasks, and the rules that help or harm on each.
#[derive(Default)]
pub struct World {
    seed: u64,
    /// Each task's ease and kind.
    tasks: Vec<(f64, usize)>,
    rules: Vec<Rule>,
    /// One pair of rules in so many has this cost, in log-odds.
    clash: Option<(u64, f64)>,
    layout: Layout,
    /// How often each prompt has met each task. Drawing on this, and not on the order of arrival, makes a run
    /// repeatable while every call stays a fresh draw.
    meetings: Mutex<HashMap<u64, u64>>,
}

#[derive(Default)]
struct Rule {
    /// In log-odds, on each kind of task.
    effects: Vec<f64>,
    /// A rule beside which this one adds nothing.
    twin: Option<usize>,
    mends: Share,
    breaks: Share,
}

/// A share of the failures or the passes on some tasks, or on all if none is listed.
#[derive(Default)]
struct Share {
    size: f64,
    tasks: Vec<usize>,
}

impl Share {
    fn left_on(&self, task: usize) -> f64 {
        if self.tasks.is_empty() || self.tasks.contains(&task) { 1.0 - self.size } else { 1.0 }
    }
}

impl World {
    /// Reads the lines below. Tasks and rules are numbered from 0.
    ///
    /// - `seed N`, `task EASE KIND` and `rule EFFECT...`
    /// - `clash ONE_IN COST` and `twins RULE RULE`
    /// - `mends RULE SHARE TASK...` and `breaks RULE SHARE TASK...`
    /// - `fault COST`, `once WORDS`, `never WORDS` and `passage EFFECT LABEL`, for the [`Layout`]
    pub fn parse(text: &str) -> io::Result<Self> {
        let mut world = Self::default();
        for line in text.lines() {
            world.add(line).ok_or_else(|| io::Error::other(format!("cannot read the line {line:?}")))?;
        }
        Ok(world)
    }

    fn add(&mut self, line: &str) -> Option<()> {
        let share = |size: &str, tasks| Some(Share { size: size.parse().ok()?, tasks: numbers(tasks)? });
        let words: Vec<_> = line.split(' ').collect();
        match words[..] {
            ["seed", seed] => self.seed = seed.parse().ok()?,
            ["task", ease, kind] => self.tasks.push((ease.parse().ok()?, kind.parse().ok()?)),
            ["rule", ref effects @ ..] => {
                self.rules.push(Rule { effects: numbers(effects)?, ..Rule::default() })
            }
            ["clash", one_in, cost] => self.clash = Some((one_in.parse().ok()?, cost.parse().ok()?)),
            ["twins", first, second] => self.rule_mut(second)?.twin = Some(first.parse().ok()?),
            ["mends", rule, size, ref tasks @ ..] => self.rule_mut(rule)?.mends = share(size, tasks)?,
            ["breaks", rule, size, ref tasks @ ..] => self.rule_mut(rule)?.breaks = share(size, tasks)?,
            ["fault", cost] => self.layout.fault_cost = cost.parse().ok()?,
            ["once", ref words @ ..] => self.layout.once.push(words.join(" ")),
            ["never", ref words @ ..] => self.layout.never.push(words.join(" ")),
            ["passage", effect, label] => self.layout.passages.push((label.to_owned(), effect.parse().ok()?)),
            _ => return None,
        }
        Some(())
    }

    fn rule_mut(&mut self, number: &str) -> Option<&mut Rule> {
        self.rules.get_mut(number.parse::<usize>().ok()?)
    }

    /// `rules` are those that `text` names. `None` for a task or a rule that this world lacks.
    pub fn passes(&self, task: usize, rules: &[usize], text: &str) -> Option<bool> {
        let chance = self.chance(task, rules, text)?;
        let deletions = self.layout.deleted(text).map(|passage| self.rules.len() + passage);
        let pair = hash(self.seed, rules.iter().copied().chain(deletions).chain([task]));
        let mut meetings = self.meetings.lock().unwrap_or_else(PoisonError::into_inner);
        let count = meetings.entry(pair).or_default();
        *count += 1;
        Some(uniform(mix(pair ^ mix(*count))) < chance)
    }

    fn chance(&self, task: usize, rules: &[usize], text: &str) -> Option<f64> {
        let (ease, kind) = *self.tasks.get(task)?;
        let distinct: BTreeSet<usize> = rules.iter().copied().collect();
        let mut effect = self.layout.effect(text, rules.len() - distinct.len()) - self.clash_cost(&distinct);
        let (mut unmended, mut unbroken) = (1.0, 1.0);
        for &number in &distinct {
            let rule = self.rules.get(number)?;
            if !rule.twin.is_some_and(|twin| distinct.contains(&twin)) {
                effect += rule.effects.get(kind)?;
            }
            unmended *= rule.mends.left_on(task);
            unbroken *= rule.breaks.left_on(task);
        }
        let rate = 1.0 / (1.0 + (-ease - effect).exp());
        Some((rate + (1.0 - rate) * (1.0 - unmended)) * unbroken)
    }

    fn clash_cost(&self, rules: &BTreeSet<usize>) -> f64 {
        let Some((one_in, cost)) = self.clash else { return 0.0 };
        let pairs = rules.iter().flat_map(|&high| rules.range(..high).map(move |&low| [low, high]));
        cost * pairs.filter(|&pair| hash(mix(self.seed), pair).is_multiple_of(one_in)).count() as f64
    }
}

fn numbers<T: FromStr>(words: &[&str]) -> Option<Vec<T>> {
    words.iter().map(|word| word.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "seed 7\ntask -1 0\ntask -1 1\nrule 0 0\nrule 2 -1\n";

    fn draws(task: usize, rules: &[usize]) -> Vec<bool> {
        let world = World::parse(TEXT).unwrap();
        (0..20_000).map(|_| world.passes(task, rules, "").unwrap()).collect()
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
        assert_eq!((world.passes(2, &[], ""), world.passes(0, &[2], "")), (None, None));
        assert!(World::parse("task easy 0").is_err());
    }

    /// A world of one even task, and three rules that each add 1.
    fn even_world(more: &str) -> World {
        World::parse(&format!("seed 7\ntask 0 0\nrule 1\nrule 1\nrule 1\n{more}")).unwrap()
    }

    fn log_odds(world: &World, rules: &[usize], text: &str) -> f64 {
        let chance = world.chance(0, rules, text).unwrap();
        ((chance / (1.0 - chance)).ln() * 1e6).round() / 1e6
    }

    #[test]
    fn a_rule_said_twice_counts_once() {
        assert_eq!(log_odds(&even_world(""), &[0, 1, 0], ""), 2.0);
    }

    #[test]
    fn each_pair_that_clashes_has_a_cost() {
        let world = even_world("clash 1 0.25");
        assert_eq!([&[0][..], &[1, 0], &[0, 1, 2]].map(|it| log_odds(&world, it, "")), [1.0, 1.75, 2.25]);
        let rules = (0..200).collect();
        let share = even_world("clash 5 1").clash_cost(&rules) / 19_900.0;
        assert!((share - 0.2).abs() < 0.01, "{share}");
    }

    #[test]
    fn the_second_of_two_twins_adds_nothing() {
        let world = even_world("twins 0 2");
        assert_eq!([&[2][..], &[2, 0], &[1, 2]].map(|it| log_odds(&world, it, "")), [1.0, 1.0, 2.0]);
    }

    #[test]
    fn a_fatal_rule_fails_whatever_else_helps() {
        assert_eq!(even_world("rule -inf").chance(0, &[0, 1, 3], ""), Some(0.0));
    }

    #[test]
    fn shares_of_failures_are_mended_and_then_shares_of_passes_are_broken() {
        let world = even_world("rule 0\nrule 0\nmends 3 0.5\nbreaks 4 0.25");
        let chances = [&[3][..], &[4], &[4, 3]].map(|rules| world.chance(0, rules, "").unwrap());
        assert_eq!(chances, [0.75, 0.375, 0.5625]);
    }

    #[test]
    fn a_steady_rule_decides_its_own_tasks_and_no_others() {
        let text = "task -inf 0\ntask -inf 0\ntask inf 0\nrule 0\nrule 0\nmends 0 1 0\nbreaks 1 1 0 2";
        let world = World::parse(text).unwrap();
        let passes = |rules: &[usize]| [0, 1, 2].map(|task| world.chance(task, rules, "").unwrap());
        assert_eq!([passes(&[]), passes(&[0]), passes(&[0, 1])], [[0., 0., 1.], [1., 0., 1.], [0., 0., 0.]]);
    }

    #[test]
    fn a_deleted_passage_has_its_effect_and_a_bad_merge_has_a_cost() {
        let world = even_world("fault 2\nonce ## Checking\nnever <<<<<<<\npassage 0.5 Units:");
        for (text, rules, expected) in [
            ("## Checking Units:", &[][..], 0.0),
            ("## Checking", &[], 0.5),
            ("Units:", &[], -2.0),
            ("## Checking Units: Units:", &[], -2.0),
            ("## Checking ## Checking Units:", &[], -2.0),
            ("## Checking <<<<<<< Units:", &[], -2.0),
            ("## Checking Units:", &[0, 0], -1.0),
        ] {
            assert_eq!(log_odds(&world, rules, text), expected, "{text}");
        }
    }
}
