//! Bayesian logistic regression with an ease for each task, fitted by Newton's method.
//!
//! The expected score is `sigmoid(offset + each feature times its coefficient)`. Some coefficients are shared, and some,
//! such as the ease, are each task's own. The posterior is Laplace's: a normal distribution around the most probable values.

use crate::stats::Cholesky;

/// What is expected of a task's ease, in log-odds.
const EASE: Normal = Normal::around_zero(2.0);
/// A full step can overshoot where the sigmoid is flat, so none moves a rollout's log-odds by more than this.
const LONGEST_STEP: f64 = 4.0;

/// Each feature that is not zero, as its coefficient's index and its value, in order of index.
pub(super) type Features = Vec<(usize, f64)>;

#[derive(Clone, Copy, Debug)]
pub(super) struct Normal {
    pub mean: f64,
    pub variance: f64,
}

impl Normal {
    pub const fn around_zero(spread: f64) -> Self {
        Self { mean: 0.0, variance: spread * spread }
    }
}

/// One rollout.
pub(super) struct Row {
    pub features: Features,
    /// The features whose coefficients are the task's own. Index 0 is its ease.
    pub local: Features,
    pub offset: f64,
    pub score: f64,
}

#[derive(Clone, Debug)]
pub(super) struct Regression {
    pub coefficients: Vec<f64>,
    /// Each task's own coefficients.
    pub locals: Vec<Vec<f64>>,
    /// The shared coefficients' joint precision, with the tasks' own integrated out.
    precision: Cholesky,
}

/// The slope and the curvature of the log posterior, for some of the coefficients.
struct Quadratic {
    slope: Vec<f64>,
    /// The lower triangle alone.
    precision: Vec<Vec<f64>>,
}

impl Regression {
    pub fn new(tasks: usize) -> Self {
        Self { coefficients: Vec::new(), locals: vec![Vec::new(); tasks], precision: Cholesky::default() }
    }

    /// Takes one Newton step, and returns the most that it wanted to move any rollout's log-odds. `priors` are for the
    /// shared coefficients, and `local_priors` for each of a task's own after its ease.
    /// `dispersion` is how noisy scores are beside pass-or-fail ones.
    pub fn step(
        &mut self,
        by_task: &[Vec<Row>],
        priors: &[Normal],
        local_priors: &[Normal],
        dispersion: f64,
    ) -> f64 {
        let local_priors = [&[EASE], local_priors].concat();
        self.coefficients.resize(priors.len(), 0.0);
        self.locals.iter_mut().for_each(|local| local.resize(local_priors.len(), 0.0));
        let mut shared = Quadratic::of_prior(&self.coefficients, priors);
        // A task's own coefficients touch no other task, so they are solved for in terms of the shared ones.
        let mut eliminated = Vec::with_capacity(by_task.len());
        for (task, rows) in by_task.iter().enumerate() {
            let mut own = Quadratic::of_prior(&self.locals[task], &local_priors);
            let mut links = vec![vec![0.0; priors.len()]; local_priors.len()];
            for row in rows {
                let expected = self.expected(task, row);
                let (residual, weight) =
                    ((row.score - expected) / dispersion, expected * (1.0 - expected) / dispersion);
                shared.add(&row.features, residual, weight);
                own.add(&row.local, residual, weight);
                for &(local, factor) in &row.local {
                    row.features
                        .iter()
                        .for_each(|&(index, value)| links[local][index] += factor * value * weight);
                }
            }
            let precision = Cholesky::of(own.precision);
            let slope = precision.forward(own.slope);
            let nonzero =
                |row: Vec<f64>| row.into_iter().enumerate().filter(|(_, link)| *link != 0.0).collect();
            let links: Vec<Features> = precision.forward_each(links).into_iter().map(nonzero).collect();
            links.iter().zip(&slope).for_each(|(links, slope)| shared.add(links, -slope, -1.0));
            eliminated.push((precision, slope, links));
        }
        self.precision = Cholesky::of(shared.precision);
        let moves = self.precision.solve(shared.slope);
        let local_moves: Vec<Vec<f64>> = (eliminated.iter())
            .map(|(precision, slope, links)| {
                precision.backward(
                    slope.iter().zip(links).map(|(slope, links)| slope - weigh(links, &moves)).collect(),
                )
            })
            .collect();
        let moved = by_task.iter().zip(&local_moves).flat_map(|(rows, local_moves)| {
            rows.iter().map(|row| (weigh(&row.local, local_moves) + weigh(&row.features, &moves)).abs())
        });
        let length = moved.fold(0.0, f64::max);
        let damping = (LONGEST_STEP / length).min(1.0);
        let values = self.coefficients.iter_mut().chain(self.locals.iter_mut().flatten());
        let steps = moves.iter().chain(local_moves.iter().flatten());
        values.zip(steps).for_each(|(value, step)| *value += damping * step);
        length
    }

    pub fn expected(&self, task: usize, row: &Row) -> f64 {
        sigmoid(row.offset + weigh(&row.local, &self.locals[task]) + weigh(&row.features, &self.coefficients))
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

impl Quadratic {
    fn of_prior(values: &[f64], priors: &[Normal]) -> Self {
        let mut precision = vec![vec![0.0; values.len()]; values.len()];
        priors.iter().enumerate().for_each(|(index, prior)| precision[index][index] = 1.0 / prior.variance);
        let slope =
            values.iter().zip(priors).map(|(value, prior)| (prior.mean - value) / prior.variance).collect();
        Self { slope, precision }
    }

    fn add(&mut self, features: &[(usize, f64)], residual: f64, weight: f64) {
        for (place, &(index, value)) in features.iter().enumerate() {
            self.slope[index] += value * residual;
            let (row, factor) = (&mut self.precision[index], weight * value);
            for &(column, other) in &features[..=place] {
                row[column] += factor * other;
            }
        }
    }
}

pub(super) fn weigh(features: &[(usize, f64)], coefficients: &[f64]) -> f64 {
    features.iter().map(|&(index, value)| value * coefficients[index]).sum()
}

pub(super) fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}
