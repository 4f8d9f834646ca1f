//! Small systems of linear equations.

/// Solves `matrix * x = vector`. The matrix is small and positive definite, so it needs no pivoting.
pub fn solve(mut matrix: Vec<Vec<f64>>, mut vector: Vec<f64>) -> Vec<f64> {
    for pivot in 0..vector.len() {
        let (above, below) = matrix.split_at_mut(pivot + 1);
        for (offset, row) in below.iter_mut().enumerate() {
            let factor = row[pivot] / above[pivot][pivot];
            row[pivot..]
                .iter_mut()
                .zip(&above[pivot][pivot..])
                .for_each(|(value, top)| *value -= factor * top);
            vector[pivot + 1 + offset] -= factor * vector[pivot];
        }
    }
    for row in (0..vector.len()).rev() {
        let known: f64 = matrix[row][row + 1..].iter().zip(&vector[row + 1..]).map(|(a, x)| a * x).sum();
        vector[row] = (vector[row] - known) / matrix[row][row];
    }
    vector
}
