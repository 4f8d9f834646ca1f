//! Small systems of linear equations.

/// The lower triangle `L` for which `L * transpose(L)` is a given positive definite matrix.
#[derive(Clone, Debug, Default)]
pub struct Cholesky(Vec<Vec<f64>>);

impl Cholesky {
    /// Only the lower triangle of `matrix` is read.
    pub fn of(mut matrix: Vec<Vec<f64>>) -> Self {
        for index in 0..matrix.len() {
            let (above, below) = matrix.split_at_mut(index);
            let row = &mut below[0];
            for (column, other) in above.iter().enumerate() {
                row[column] = (row[column] - dot(&row[..column], other)) / other[column];
            }
            row[index] = (row[index] - dot(&row[..index], row)).max(1e-12).sqrt();
        }
        Self(matrix)
    }

    /// The `x` for which `matrix * x = vector`.
    pub fn solve(&self, vector: Vec<f64>) -> Vec<f64> {
        self.backward(self.forward(vector))
    }

    /// Where the matrix is a precision: the variance of the sum of the variables, each times its weight.
    pub fn variance(&self, weights: Vec<f64>) -> f64 {
        let solved = self.forward(weights);
        dot(&solved, &solved)
    }

    /// Solves with `transpose(L)`. It turns standard normal draws into draws that have the matrix as their precision.
    pub fn backward(&self, mut vector: Vec<f64>) -> Vec<f64> {
        for (index, row) in self.0.iter().enumerate().rev() {
            let solved = vector[index] / row[index];
            vector[index] = solved;
            vector[..index].iter_mut().zip(row).for_each(|(value, factor)| *value -= factor * solved);
        }
        vector
    }

    /// As [`Self::forward`], for each column of a matrix.
    pub fn forward_each(&self, mut matrix: Vec<Vec<f64>>) -> Vec<Vec<f64>> {
        for (index, factors) in self.0.iter().enumerate() {
            let (above, below) = matrix.split_at_mut(index);
            for (solved, factor) in above.iter().zip(factors) {
                below[0].iter_mut().zip(solved).for_each(|(value, other)| *value -= factor * other);
            }
            below[0].iter_mut().for_each(|value| *value /= factors[index]);
        }
        matrix
    }

    /// Solves with `L`.
    pub fn forward(&self, mut vector: Vec<f64>) -> Vec<f64> {
        let first = vector.iter().position(|value| *value != 0.0).unwrap_or(vector.len());
        for (index, row) in self.0.iter().enumerate().skip(first) {
            vector[index] = (vector[index] - dot(&row[first..index], &vector[first..])) / row[index];
        }
        vector
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}
