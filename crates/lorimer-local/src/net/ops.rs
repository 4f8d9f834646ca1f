//! Element-wise steps, written as plain loops that the compiler vectorises.

use std::array::from_fn;

use super::kernel::{Floats, Matrix, WIDTH};

/// Compiles the body once for each instruction set, and runs the best that the processor has.
macro_rules! vectorised {
    ($body:block) => {
        pulp::Arch::new().dispatch(
            #[inline(always)]
            || $body,
        )
    };
}

impl Floats {
    #[inline(always)]
    fn update(&mut self, other: &Self, combine: impl Fn(f32, f32) -> f32) {
        for (value, other) in self.0.iter_mut().zip(other.0) {
            *value = combine(*value, other);
        }
    }

    /// Folds by halves, which vectorises where a running total would not.
    #[inline(always)]
    fn reduce(&self, combine: impl Fn(f32, f32) -> f32) -> f32 {
        let half: [f32; 16] = from_fn(|i| combine(self.0[i], self.0[i + 16]));
        let quarter: [f32; 4] =
            from_fn(|i| combine(combine(half[i], half[i + 8]), combine(half[i + 4], half[i + 12])));
        combine(combine(quarter[0], quarter[2]), combine(quarter[1], quarter[3]))
    }
}

/// `e^x` to about seven digits, without the library call that would keep a loop scalar.
#[inline(always)]
fn exp(x: f32) -> f32 {
    // Adding this rounds to an integer and leaves it in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    // Smaller results become 0, which keeps slow subnormal numbers out of later products.
    const FLOOR: f32 = -60.0;
    let bounded = x.clamp(FLOOR, 60.0);
    let rounded = bounded * std::f32::consts::LOG2_E + ROUNDER;
    let twos = rounded - ROUNDER;
    // ln 2 is split in two so that the first product is exact.
    let r = bounded - twos * (355.0 / 512.0) + twos * 2.121_944_4e-4;
    let series =
        1.0 + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * (1.0 / 24.0 + r * (1.0 / 120.0 + r / 720.0)))));
    let scale = f32::from_bits(rounded.to_bits().wrapping_add(127) << 23);
    if x < FLOOR { 0.0 } else { series * scale }
}

pub fn add(target: &mut Matrix, other: &Matrix) {
    vectorised!({
        for (target, other) in target.strips.iter_mut().zip(&other.strips) {
            target.update(other, |a, b| a + b);
        }
    });
}

pub fn add_bias(strips: &mut [Floats], bias: &Floats) {
    for strip in strips {
        strip.update(bias, |a, b| a + b);
    }
}

/// RMS normalisation of each run of columns as long as `weight`: a whole row, or one head.
/// `size` counts the columns of a run that are not padding.
pub fn normalise(input: &Matrix, weight: &[Floats], size: usize, epsilon: f32) -> Matrix {
    let mut output = Matrix { rows: input.rows, strips: input.strips.clone() };
    vectorised!({
        for first in (0..input.width()).step_by(weight.len()) {
            for row in 0..input.rows {
                let mut squares = Floats::default();
                for strip in first..first + weight.len() {
                    squares.update(input.at(row, strip), |sum, x| sum + x * x);
                }
                let mean = squares.reduce(|a, b| a + b) / size as f32;
                let scale = 1.0 / (mean + epsilon).sqrt();
                for (strip, weight) in (first..).zip(weight) {
                    output.at_mut(row, strip).update(weight, |x, weight| x * scale * weight);
                }
            }
        }
    });
    output
}

/// Takes each row's mean from its first `size` columns. The rest are padding, and stay 0.
pub fn centre(matrix: &mut Matrix, size: usize) {
    vectorised!({
        for row in 0..matrix.rows {
            let mut sum = Floats::default();
            (0..matrix.width()).for_each(|strip| sum.update(matrix.at(row, strip), |a, b| a + b));
            let mean = sum.reduce(|a, b| a + b) / size as f32;
            for strip in 0..matrix.width() {
                matrix.at_mut(row, strip).0.iter_mut().take(size - strip * WIDTH).for_each(|x| *x -= mean);
            }
        }
    });
}

/// `x` times the chance that a standard normal lies below it, by formula 7.1.26 of Abramowitz and Stegun.
pub fn gelu(matrix: &mut Matrix) {
    vectorised!({
        for strip in &mut matrix.strips {
            for x in &mut strip.0 {
                let z = x.abs() * std::f32::consts::FRAC_1_SQRT_2;
                let t = 1.0 / (1.0 + 0.327_591_1 * z);
                let series =
                    0.254_829_6 + t * (-0.284_496_7 + t * (1.421_413_8 + t * (-1.453_152 + t * 1.061_405_4)));
                let tail = 0.5 * t * series * exp(-z * z);
                *x *= if *x < 0.0 { tail } else { 1.0 - tail };
            }
        }
    });
}

/// SwiGLU: leaves `silu(gate) * up` in `gate`.
pub fn swiglu(gate: &mut [Floats], up: &[Floats]) {
    vectorised!({
        for (gate, up) in gate.iter_mut().zip(up) {
            for (gate, up) in gate.0.iter_mut().zip(up.0) {
                *gate = *gate / (1.0 + exp(-*gate)) * up;
            }
        }
    });
}

/// Rotary position embedding. `cos` and `sin` are half a head wide.
pub fn rotate(heads: &mut Matrix, cos: &Matrix, sin: &Matrix) {
    let size = cos.strips.len();
    vectorised!({
        for head in heads.strips.chunks_exact_mut(2 * size) {
            let (first, second) = head.split_at_mut(size);
            for ((x, y), (cos, sin)) in first.iter_mut().zip(second).zip(cos.strips.iter().zip(&sin.strips)) {
                for i in 0..WIDTH {
                    (x.0[i], y.0[i]) =
                        (x.0[i] * cos.0[i] - y.0[i] * sin.0[i], y.0[i] * cos.0[i] + x.0[i] * sin.0[i]);
                }
            }
        }
    });
}

/// Softmax of the first `visible` columns of a row, times `scale`; the others become 0.
pub fn softmax(scores: &mut Matrix, row: usize, visible: usize, scale: f32) {
    let width = scores.width();
    vectorised!({
        for strip in visible / WIDTH..width {
            scores.at_mut(row, strip).0[visible.saturating_sub(strip * WIDTH)..].fill(f32::NEG_INFINITY);
        }
        let larger = |a, b| if a > b { a } else { b };
        let mut highest = *scores.at(row, 0);
        for strip in 1..width {
            highest.update(scores.at(row, strip), larger);
        }
        let highest = highest.reduce(larger);
        let mut total = Floats::default();
        for strip in 0..width {
            let strip = scores.at_mut(row, strip);
            for score in &mut strip.0 {
                *score = exp((*score - highest) * scale);
            }
            total.update(strip, |a, b| a + b);
        }
        let share = Floats([1.0 / total.reduce(|a, b| a + b); WIDTH]);
        for strip in 0..width {
            scores.at_mut(row, strip).update(&share, |a, b| a * b);
        }
    });
}

#[cfg(test)]
mod tests {
    #[test]
    fn exp_agrees_with_the_library() {
        for x in (-5900..5900).map(|step| step as f32 / 100.0) {
            assert!((super::exp(x) / x.exp() - 1.0).abs() < 1e-6, "{x}");
        }
        assert_eq!(super::exp(f32::NEG_INFINITY), 0.0);
    }
}
