//! How good each harness is and how easy each task is, fitted together from every score so far.
//!
//! The model is Rasch's: the expected score is `sigmoid(ability + ease)`. A harness is believed to be near
//! its parent until its scores say otherwise, which is what discounts a lucky start. Because every harness's
//! rollouts teach the tasks' eases, a challenger is compared with far more than the leader's one trial.
//! It only steers spending: verdicts never use it.

use super::regression::sigmoid;
use crate::stats::{Cholesky, normal_cdf};

/// The spread, in log-odds, expected of tasks' eases, and of a harness with no known parent.
const EASE_SPREAD: f64 = 1.5;
const ROOT_SPREAD: f64 = 3.0;
/// The spread expected of one edit's effect. Half a unit moves an even task by 12 points.
pub(super) const EDIT_SPREAD: f64 = 0.5;
const MAX_STEPS: usize = 25;

/// The scores of one harness on one task.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cell {
    pub harness: usize,
    pub count: f64,
    pub total: f64,
}

pub(super) struct Abilities {
    abilities: Vec<f64>,
    eases: Vec<f64>,
    /// The abilities' joint precision, with the eases integrated out.
    precision: Cholesky,
}

impl Abilities {
    /// Finds the most probable abilities and eases by Newton's method. `tasks` holds each task's cells.
    pub fn fit(parents: &[Option<usize>], tasks: &[Vec<Cell>]) -> Self {
        let mut fit = Self {
            abilities: vec![0.0; parents.len()],
            eases: vec![0.0; tasks.len()],
            precision: Cholesky::default(),
        };
        for _ in 0..MAX_STEPS {
            if fit.step(parents, tasks) < 0.02 {
                break;
            }
        }
        fit
    }

    /// Takes one Newton step, and returns its size.
    fn step(&mut self, parents: &[Option<usize>], tasks: &[Vec<Cell>]) -> f64 {
        let (mut slope, mut precision) = self.prior(parents);
        // Each ease touches only its own task, so it is solved for in terms of the abilities.
        let mut eliminated = Vec::with_capacity(tasks.len());
        for (cells, ease) in tasks.iter().zip(&self.eases) {
            let (mut ease_slope, mut ease_precision) = (-ease / EASE_SPREAD.powi(2), EASE_SPREAD.powi(-2));
            let mut links = Vec::with_capacity(cells.len());
            for cell in cells {
                let expected = sigmoid(self.abilities[cell.harness] + ease);
                let (surprise, weight) =
                    (cell.total - cell.count * expected, cell.count * expected * (1.0 - expected));
                slope[cell.harness] += surprise;
                precision[cell.harness][cell.harness] += weight;
                ease_slope += surprise;
                ease_precision += weight;
                links.push((cell.harness, weight));
            }
            for &(a, weight) in &links {
                let share = weight / ease_precision;
                slope[a] -= share * ease_slope;
                links.iter().for_each(|&(b, other)| precision[a][b] -= share * other);
            }
            eliminated.push((ease_slope, ease_precision, links));
        }
        self.precision = Cholesky::of(precision);
        let mut moves = self.precision.solve(slope);
        let ease_moves: Vec<f64> = (eliminated.iter())
            .map(|(slope, precision, links)| {
                (slope - links.iter().map(|&(a, w)| w * moves[a]).sum::<f64>()) / precision
            })
            .collect();
        moves.extend(ease_moves);
        let size = moves.iter().fold(0.0, |size: f64, step| size.max(step.abs()));
        // A full step can overshoot where the sigmoid is flat.
        let damping = (2.0 / size).min(1.0);
        self.abilities
            .iter_mut()
            .chain(&mut self.eases)
            .zip(moves)
            .for_each(|(value, step)| *value += damping * step);

        size
    }

    fn prior(&self, parents: &[Option<usize>]) -> (Vec<f64>, Vec<Vec<f64>>) {
        let mut slope = vec![0.0; parents.len()];
        let mut precision = vec![slope.clone(); parents.len()];
        for (child, parent) in parents.iter().enumerate() {
            let strength = parent.map_or(ROOT_SPREAD, |_| EDIT_SPREAD).powi(-2);
            let pull =
                strength * (parent.map_or(0.0, |parent| self.abilities[parent]) - self.abilities[child]);
            slope[child] += pull;
            precision[child][child] += strength;
            if let Some(parent) = *parent {
                slope[parent] -= pull;
                precision[parent][parent] += strength;
                precision[parent][child] -= strength;
                precision[child][parent] -= strength;
            }
        }
        (slope, precision)
    }

    /// The chance that harness `a` is abler than `b` by more than `margin`.
    pub fn chance_ahead(&self, a: usize, b: usize, margin: f64) -> f64 {
        let mut contrast = vec![0.0; self.abilities.len()];
        (contrast[a], contrast[b]) = (1.0, -1.0);
        let error = self.precision.variance(contrast).sqrt();
        normal_cdf((self.abilities[a] - self.abilities[b] - margin) / error)
    }

    pub fn expected_score(&self, harness: usize, task: usize) -> f64 {
        sigmoid(self.abilities[harness] + self.eases[task])
    }
}
