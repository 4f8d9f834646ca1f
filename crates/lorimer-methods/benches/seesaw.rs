//! The seesaw gate against simulated edits: `cargo bench -p lorimer-methods --bench seesaw`.
//!
//! `docs/evolve.md` describes the simulation. Set `SEED` to draw other edits.
#![allow(clippy::print_stdout)]

use std::convert::Infallible;

use fastrand::Rng;
use futures::executor::block_on;
use lorimer_methods::evolve::seesaw::{GateTrial, Ruling, Seesaw};

const EDITS: u32 = 1000;
/// A task counts as solved, and so can be broken, from this chance of passing up.
const SOLVED: f64 = 0.85;
const BROKEN: f64 = 0.05;

type Edit = fn(&[f64]) -> Vec<f64>;

const KINDS: [(&str, Edit); 7] = [
    ("adds 10 points, harms no task", |chances| lift(chances, &[], 0.1)),
    ("adds 10 points on a few tasks", fix_the_worst),
    ("changes nothing", <[f64]>::to_vec),
    ("loses 5 points", |chances| {
        let kept = 1.0 - 0.05 * chances.len() as f64 / chances.iter().sum::<f64>();
        chances.iter().map(|chance| chance * kept).collect()
    }),
    ("adds 10 in all, breaks 1 task", |chances| damage(chances, 1, |_| BROKEN)),
    ("adds 10 in all, breaks 5 tasks", |chances| damage(chances, 5, |_| BROKEN)),
    ("adds 10 in all, halves an eighth", |chances| damage(chances, chances.len() / 8, |chance| chance / 2.0)),
];

/// Beta(1/3, 1/3), by Jöhnk's method. Two attempts at such a task differ one time in five.
fn chance(rng: &mut Rng) -> f64 {
    loop {
        let (x, y) = (rng.f64().powi(3), rng.f64().powi(3));
        if x + y <= 1.0 && x + y > 0.0 {
            return x / (x + y);
        }
    }
}

/// Adds `gain` to the mean chance, by closing the same share of the gap to 1 on every task but the `spared`.
fn lift(chances: &[f64], spared: &[usize], gain: f64) -> Vec<f64> {
    let lack = |task: usize| if spared.contains(&task) { 0.0 } else { 1.0 - chances[task] };
    let share = gain * chances.len() as f64 / (0..chances.len()).map(lack).sum::<f64>();
    (0..chances.len()).map(|task| chances[task] + share.min(1.0) * lack(task)).collect()
}

fn fix_the_worst(chances: &[f64]) -> Vec<f64> {
    let mut left = 0.1 * chances.len() as f64;
    let fix = |&chance: &f64| {
        let gain = if chance < 0.3 { (0.9 - chance).min(left) } else { 0.0 };
        left -= gain;
        chance + gain
    };
    chances.iter().map(fix).collect()
}

fn damage(chances: &[f64], count: usize, harm: fn(f64) -> f64) -> Vec<f64> {
    let victims: Vec<usize> =
        (0..chances.len()).filter(|&task| chances[task] >= SOLVED).take(count).collect();
    let mut damaged = chances.to_vec();
    victims.iter().for_each(|&task| damaged[task] = harm(chances[task]));
    let lost = (chances.iter().sum::<f64>() - damaged.iter().sum::<f64>()) / chances.len() as f64;
    lift(&damaged, &victims, 0.1 + lost)
}

/// Whether it ships, and the rollouts spent. The parent's first trials are on record before any edit is made.
fn gate(before: &[f64], after: &[f64], published: bool, rng: &mut Rng) -> (bool, u32) {
    let (seesaw, mut spent) = (Seesaw { trials: 2, first_trial: 0, first_rerun: 1000, published }, 0);
    let play = async |gate_trials: &[GateTrial]| {
        spent += gate_trials.iter().map(|(_, trial)| if *trial < seesaw.trials { 1 } else { 2 }).sum::<u32>();
        let mut roll = |chance: f64| f64::from(rng.f64() < chance);
        Ok::<_, Infallible>(
            gate_trials.iter().map(|&(task, _)| Some((roll(before[task]), roll(after[task])))).collect(),
        )
    };
    let Ok(weighing) = block_on(seesaw.weigh(&(0..before.len()).collect::<Vec<_>>(), play));
    (weighing.ruling == Ruling::Passes, spent)
}

fn main() {
    let seed = std::env::var("SEED").ok().and_then(|seed| seed.parse().ok()).unwrap_or(2026);
    let mut rng = Rng::with_seed(seed);
    let flips = (0..100_000).map(|_| chance(&mut rng)).map(|it| 2.0 * it * (1.0 - it)).sum::<f64>() / 1e3;
    println!("Seed {seed}, {EDITS} edits a row. An unchanged harness flips {flips:.1}% of tasks.\n");
    println!(
        "| Tasks | The edit | Ships | Rollouts | Published: ships | Rollouts |\n|---|---|---|---|---|---|"
    );
    for tasks in [100, 50, 25] {
        for (name, edit) in KINDS {
            let mut totals = [(0, 0); 2];
            for _ in 0..EDITS {
                let before: Vec<f64> = (0..tasks).map(|_| chance(&mut rng)).collect();
                let after = edit(&before);
                for (published, (shipped, spent)) in [false, true].into_iter().zip(&mut totals) {
                    let (ships, rollouts) = gate(&before, &after, published, &mut rng);
                    (*shipped, *spent) = (*shipped + u32::from(ships), *spent + rollouts);
                }
            }
            let cells = |(shipped, spent): (u32, u32)| {
                format!("{:.1}% | {}", f64::from(100 * shipped) / f64::from(EDITS), spent / EDITS)
            };
            println!("| {tasks} | {name} | {} |", totals.map(cells).join(" | "));
        }
    }
}
