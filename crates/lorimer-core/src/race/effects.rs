//! The effect of each of many changes, from rollouts that each left some of them out.
//!
//! The expected score is `sigmoid(level + the task's ease - the effects of what was left out)`. Every rollout bears on
//! every change, so the cost hardly grows with their number. It only decides what to keep: verdicts never use it.

use super::ability::sigmoid;
use crate::stats::solve;

/// The spreads, in log-odds, that are expected before any rollout.
const LEVEL_SPREAD: f64 = 3.0;
const EASE_SPREAD: f64 = 2.0;
const EFFECT_SPREAD: f64 = 1.0;
const MAX_STEPS: usize = 30;

/// One rollout.
#[derive(Clone, Debug)]
pub struct Omission {
    pub task: usize,
    pub left_out: Vec<usize>,
    pub score: f64,
}

/// A fitted model of how much each change adds to the score.
pub struct Effects {
    /// Each change's effect, and then the level.
    terms: Vec<f64>,
    eases: Vec<f64>,
    /// The terms' joint precision, with the eases integrated out.
    precision: Vec<Vec<f64>>,
}

impl Effects {
    pub fn fit(changes: usize, tasks: usize, rollouts: &[Omission]) -> Self {
        let mut by_task = vec![Vec::new(); tasks];
        rollouts.iter().for_each(|it| by_task[it.task].push(it));
        let mut fit = Self { terms: vec![0.0; changes + 1], eases: vec![0.0; tasks], precision: Vec::new() };
        (0..MAX_STEPS).find(|_| fit.step(&by_task) < 0.01);
        fit
    }

    /// Takes one Newton step, and returns its size.
    fn step(&mut self, by_task: &[Vec<&Omission>]) -> f64 {
        let level = self.terms.len() - 1;
        let strength = |term: usize| if term == level { LEVEL_SPREAD } else { EFFECT_SPREAD }.powi(-2);
        let mut slope: Vec<f64> = (0..=level).map(|term| -self.terms[term] * strength(term)).collect();
        let row = |a: usize| (0..=level).map(|b| if a == b { strength(a) } else { 0.0 }).collect();
        let mut precision: Vec<Vec<f64>> = (0..=level).map(row).collect();
        let mut solved = Vec::new();
        for (task, rollouts) in by_task.iter().enumerate() {
            let (mut pull, mut firmness) = (-self.eases[task] / EASE_SPREAD.powi(2), EASE_SPREAD.powi(-2));
            let mut ties = vec![0.0; level + 1];
            for it in rollouts {
                let expected = self.expected(task, &it.left_out);
                let (surprise, weight) = (it.score - expected, expected * (1.0 - expected));
                let signs = || it.left_out.iter().map(|&term| (term, -1.0)).chain([(level, 1.0)]);
                for (a, sign) in signs() {
                    (slope[a], ties[a]) = (slope[a] + sign * surprise, ties[a] + sign * weight);
                    signs().for_each(|(b, other)| precision[a][b] += sign * other * weight);
                }
                (pull, firmness) = (pull + surprise, firmness + weight);
            }
            for (a, tie) in ties.iter().enumerate() {
                slope[a] -= tie * pull / firmness;
                precision[a].iter_mut().zip(&ties).for_each(|(cell, other)| *cell -= tie * other / firmness);
            }
            solved.push((pull, firmness, ties));
        }
        let moves = solve(precision.clone(), slope);
        let follows = |(pull, firmness, ties): &(f64, f64, Vec<f64>)| {
            (pull - ties.iter().zip(&moves).map(|(tie, step)| tie * step).sum::<f64>()) / firmness
        };
        let moves: Vec<f64> = moves.iter().copied().chain(solved.iter().map(follows)).collect();
        let size = moves.iter().map(|it| it.abs()).fold(0.0, f64::max);
        let values = self.terms.iter_mut().chain(&mut self.eases);
        values.zip(moves).for_each(|(value, step)| *value += step / (size / 2.0).max(1.0));
        self.precision = precision;
        size
    }

    pub fn expected(&self, task: usize, left_out: &[usize]) -> f64 {
        sigmoid(
            self.terms[self.terms.len() - 1] + self.eases[task]
                - left_out.iter().map(|&it| self.terms[it]).sum::<f64>(),
        )
    }

    /// A change's effect in log-odds, and its standard error.
    pub fn of(&self, change: usize) -> (f64, f64) {
        let unit = (0..self.terms.len()).map(|term| f64::from(term == change)).collect();
        (self.terms[change], solve(self.precision.clone(), unit)[change].sqrt())
    }
}
