//! The effect of each of many changes, from rollouts that each left some of them out.
//!
//! The expected score is `sigmoid(level + the task's ease - the effects of what was left out)`. Every rollout bears on
//! every change, so the cost hardly grows with their number. It only decides what to keep: verdicts never use it.

use super::regression::{Normal, Regression, Row};

/// The spreads, in log-odds, that are expected before any rollout.
const LEVEL_SPREAD: f64 = 3.0;
const EFFECT_SPREAD: f64 = 1.0;
const MAX_STEPS: usize = 30;

/// One rollout.
#[derive(Clone, Debug)]
pub struct Omission {
    pub task: usize,
    /// In ascending order.
    pub left_out: Vec<usize>,
    pub score: f64,
}

/// A fitted model of how much each change adds to the score. Its coefficients are the level, and then the effects.
pub struct Effects(Regression);

impl Effects {
    pub fn fit(changes: usize, tasks: usize, rollouts: &[Omission]) -> Self {
        let mut by_task: Vec<Vec<Row>> = (0..tasks).map(|_| Vec::new()).collect();
        rollouts.iter().for_each(|it| by_task[it.task].push(row(&it.left_out, it.score)));
        let mut priors = vec![Normal::around_zero(EFFECT_SPREAD); changes + 1];
        priors[0] = Normal::around_zero(LEVEL_SPREAD);
        let mut fit = Regression::new(tasks);
        (0..MAX_STEPS).find(|_| fit.step(&by_task, &priors, &[], 1.0) < 0.01);
        Self(fit)
    }

    pub fn expected(&self, task: usize, left_out: &[usize]) -> f64 {
        self.0.expected(task, &row(left_out, 0.0))
    }

    /// A change's effect in log-odds, and its standard error.
    pub fn of(&self, change: usize) -> (f64, f64) {
        self.0.effect(&[(change + 1, 1.0)])
    }
}

fn row(left_out: &[usize], score: f64) -> Row {
    let effects = left_out.iter().map(|change| (change + 1, -1.0));
    Row {
        features: [(0, 1.0)].into_iter().chain(effects).collect(),
        local: vec![(0, 1.0)],
        offset: 0.0,
        score,
    }
}
