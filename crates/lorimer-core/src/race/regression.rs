//! Bayesian logistic regression with an ease for each task, fitted by Newton's method.
//!
//! The expected score is `sigmoid(offset + the task's ease + each feature times its coefficient)`. The posterior is
//! Laplace's approximation: a normal distribution around the most probable values.

use crate::stats::Cholesky;

/// The spread, in log-odds, that is expected of tasks' eases.
const EASE_SPREAD: f64 = 2.0;
/// A full step can overshoot where the sigmoid is flat, so none moves a rollout's log-odds by more than this.
const LONGEST_STEP: f64 = 4.0;

/// Each feature that is not zero, as its coefficient's index and its value, in order of index.
pub(super) type Features = Vec<(usize, f64)>;

/// One rollout.
pub(super) struct Row {
    pub features: Features,
    pub offset: f64,
    pub score: f64,
}

#[derive(Clone, Debug)]
pub(super) struct Regression {
    pub coefficients: Vec<f64>,
    pub eases: Vec<f64>,
    /// Each ease's variance, given the coefficients.
    pub ease_variances: Vec<f64>,
    /// The coefficients' joint precision, with the eases integrated out.
    precision: Cholesky,
}

impl Regression {
    pub fn new(coefficients: usize, tasks: usize) -> Self {
        Self {
            coefficients: vec![0.0; coefficients],
            eases: vec![0.0; tasks],
            ease_variances: vec![0.0; tasks],
            precision: Cholesky::default(),
        }
    }

    /// Takes one Newton step, and returns the most that it wanted to move any rollout's log-odds. `priors` holds each
    /// coefficient's variance around zero. `dispersion` is how noisy scores are beside pass-or-fail ones.
    pub fn step(&mut self, by_task: &[Vec<Row>], priors: &[f64], dispersion: f64) -> f64 {
        let size = priors.len();
        self.coefficients.resize(size, 0.0);
        let mut slope: Vec<f64> =
            self.coefficients.iter().zip(priors).map(|(it, prior)| -it / prior).collect();
        let mut precision = vec![vec![0.0; size]; size];
        priors.iter().enumerate().for_each(|(index, prior)| precision[index][index] = 1.0 / prior);
        // Each ease touches only its own task, so it is solved for in terms of the coefficients.
        let mut eliminated = Vec::with_capacity(by_task.len());
        for (task, rows) in by_task.iter().enumerate() {
            let mut ease_precision = EASE_SPREAD.powi(-2);
            let mut ease_slope = -self.eases[task] * ease_precision;
            let mut links = vec![0.0; size];
            for row in rows {
                let expected = self.expected(task, row);
                let residual = (row.score - expected) / dispersion;
                let weight = expected * (1.0 - expected) / dispersion;
                for &(index, value) in &row.features {
                    slope[index] += value * residual;
                    links[index] += value * weight;
                }
                add_outer_product(&mut precision, &row.features, weight);
                ease_slope += residual;
                ease_precision += weight;
            }
            let links: Features = links.into_iter().enumerate().filter(|(_, link)| *link != 0.0).collect();
            links.iter().for_each(|&(index, link)| slope[index] -= link * ease_slope / ease_precision);
            add_outer_product(&mut precision, &links, -1.0 / ease_precision);
            self.ease_variances[task] = 1.0 / ease_precision;
            eliminated.push((ease_slope, links));
        }
        self.precision = Cholesky::of(precision);
        let moves = self.precision.solve(slope);
        let ease_moves: Vec<f64> = (eliminated.iter().zip(&self.ease_variances))
            .map(|((slope, links), variance)| (slope - weigh(links, &moves)) * variance)
            .collect();
        let moved = by_task.iter().zip(&ease_moves).flat_map(|(rows, ease_move)| {
            rows.iter().map(|row| (*ease_move + weigh(&row.features, &moves)).abs())
        });
        let length = moved.fold(0.0, f64::max);
        let damping = (LONGEST_STEP / length).min(1.0);
        let values = self.coefficients.iter_mut().chain(&mut self.eases);
        values.zip(moves.into_iter().chain(ease_moves)).for_each(|(value, step)| *value += damping * step);
        length
    }

    pub fn expected(&self, task: usize, row: &Row) -> f64 {
        sigmoid(row.offset + self.eases[task] + weigh(&row.features, &self.coefficients))
    }

    /// The mean and the standard error of the log-odds that these features add.
    pub fn effect(&self, features: &[(usize, f64)]) -> (f64, f64) {
        let mut weights = vec![0.0; self.coefficients.len()];
        features.iter().for_each(|&(index, value)| weights[index] += value);
        (weigh(features, &self.coefficients), self.precision.variance(weights).sqrt())
    }

    /// Coefficients drawn from the posterior.
    pub fn draw(&self, random: &mut fastrand::Rng) -> Vec<f64> {
        let normal =
            |_| (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos();
        let errors = self.precision.backward((0..self.coefficients.len()).map(normal).collect());
        self.coefficients.iter().zip(errors).map(|(mean, error)| mean + error).collect()
    }
}

/// Adds to the lower triangle alone.
fn add_outer_product(matrix: &mut [Vec<f64>], features: &[(usize, f64)], weight: f64) {
    for (place, &(index, value)) in features.iter().enumerate() {
        let (row, factor) = (&mut matrix[index], weight * value);
        for &(column, other) in &features[..=place] {
            row[column] += factor * other;
        }
    }
}

pub(super) fn weigh(features: &[(usize, f64)], coefficients: &[f64]) -> f64 {
    features.iter().map(|&(index, value)| value * coefficients[index]).sum()
}

pub(super) fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}
