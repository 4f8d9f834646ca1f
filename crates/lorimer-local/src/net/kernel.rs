//! The matrix product that all the heavy work goes through, dispatched to the processor's widest vectors.
//!
//! A general library repacks its operands on every call and wants f32 weights. Here the weights are packed
//! once and stay bf16 until they are in a register, which halves the memory read for each generated token.
//! A row's sums run in the same order whatever rows are beside it, so batching never changes a result.

use pulp::{Arch, Simd, WithSimd};

/// Everything is stored in strips of this many columns.
pub const WIDTH: usize = 32;

/// Weights that are stored as 32-bit floats.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Floats(pub [f32; WIDTH]);

/// bf16 values: column `i` in the low half of word `i`, and column `i + 16` in the high half.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Halves(pub [u32; WIDTH / 2]);

/// A square of a right-hand operand: for each of 32 inputs, its weight in 32 outputs.
pub type Tile<S> = [S; WIDTH];

/// A run of packed weights that the kernel can load.
pub trait Strip: Copy + Default + Send + Sync + 'static {
    /// Vector number `part` of each half of the strip.
    fn load<S: Simd>(&self, simd: S, part: usize) -> [S::f32s; 2];
    fn get(&self, column: usize) -> f32;
}

impl Strip for Floats {
    #[inline(always)]
    fn load<S: Simd>(&self, _: S, part: usize) -> [S::f32s; 2] {
        let vectors = S::as_simd_f32s(&self.0).0;
        [vectors[part], vectors[vectors.len() / 2 + part]]
    }

    fn get(&self, column: usize) -> f32 {
        self.0[column]
    }
}

impl Strip for Halves {
    #[inline(always)]
    fn load<S: Simd>(&self, simd: S, part: usize) -> [S::f32s; 2] {
        let words = S::as_simd_u32s(&self.0).0[part];
        let low = simd.wrapping_dyn_shl_u32s(words, simd.splat_u32s(16));
        let high = simd.and_u32s(words, simd.splat_u32s(0xffff_0000));
        [simd.transmute_f32s_u32s(low), simd.transmute_f32s_u32s(high)]
    }

    fn get(&self, column: usize) -> f32 {
        let word = self.0[column % (WIDTH / 2)];
        f32::from_bits(if column < WIDTH / 2 { word << 16 } else { word & 0xffff_0000 })
    }
}

/// Activations, a row for each token. The first 32 columns of every row come first, then the next 32:
/// the product both reads and writes this order, so nothing is rearranged between layers.
pub struct Matrix {
    pub rows: usize,
    pub strips: Vec<Floats>,
}

impl Matrix {
    /// `width` counts strips, and `rows` is not 0.
    pub fn zeros(rows: usize, width: usize) -> Self {
        Self { rows, strips: vec![Floats::default(); rows * width] }
    }

    /// Builds the matrix from a function of row and strip.
    pub fn from_fn(rows: usize, width: usize, strip: impl Fn(usize, usize) -> Floats) -> Self {
        let mut strips = Vec::with_capacity(rows * width);
        for column in 0..width {
            strips.extend((0..rows).map(|row| strip(row, column)));
        }
        Self { rows, strips }
    }

    pub fn width(&self) -> usize {
        self.strips.len() / self.rows
    }

    /// The first `size` columns of a row.
    pub fn row(&self, row: usize, size: usize) -> Vec<f32> {
        let strips: Vec<_> = (0..self.width()).map(|strip| self.at(row, strip).0).collect();
        let mut values = strips.into_flattened();
        values.truncate(size);
        values
    }

    #[inline(always)]
    pub fn at(&self, row: usize, strip: usize) -> &Floats {
        &self.strips[strip * self.rows + row]
    }

    #[inline(always)]
    pub fn at_mut(&mut self, row: usize, strip: usize) -> &mut Floats {
        &mut self.strips[strip * self.rows + row]
    }
}

/// Computes one strip of output for every row of `input`. `tiles` has a tile for each strip of the input.
pub fn product<'a, T: Strip>(
    input: &Matrix,
    tiles: impl Iterator<Item = &'a Tile<T>> + Clone,
    output: &mut [Floats],
) {
    Arch::new().dispatch(Product { input, tiles, output });
}

struct Product<'a, I> {
    input: &'a Matrix,
    tiles: I,
    output: &'a mut [Floats],
}

impl<'a, T: Strip, I: Iterator<Item = &'a Tile<T>> + Clone> WithSimd for Product<'_, I> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        // Each row keeps two registers of sums.
        let most = if S::REGISTER_COUNT >= 32 { 12 } else { 6 };
        let mut row = 0;
        while row < self.input.rows {
            row += match (self.input.rows - row).min(most) {
                12.. => self.rows::<S, 12>(simd, row),
                8.. => self.rows::<S, 8>(simd, row),
                6.. => self.rows::<S, 6>(simd, row),
                4.. => self.rows::<S, 4>(simd, row),
                3 => self.rows::<S, 3>(simd, row),
                2 => self.rows::<S, 2>(simd, row),
                _ => self.rows::<S, 1>(simd, row),
            };
        }
    }
}

impl<'a, T: Strip, I: Iterator<Item = &'a Tile<T>> + Clone> Product<'_, I> {
    #[inline(always)]
    fn rows<S: Simd, const ROWS: usize>(&mut self, simd: S, first: usize) -> usize {
        let parts = WIDTH / 2 / S::F32_LANES;
        for part in 0..parts {
            let mut sums = [[simd.splat_f32s(0.0); 2]; ROWS];
            for (strip, tile) in self.tiles.clone().enumerate() {
                let inputs = &self.input.strips[strip * self.input.rows + first..][..ROWS];
                for (column, weights) in tile.iter().enumerate() {
                    let [low, high] = weights.load(simd, part);
                    for row in 0..ROWS {
                        let value = simd.splat_f32s(inputs[row].0[column]);
                        sums[row][0] = simd.mul_add_e_f32s(value, low, sums[row][0]);
                        sums[row][1] = simd.mul_add_e_f32s(value, high, sums[row][1]);
                    }
                }
            }
            let outputs = &mut self.output[first..][..ROWS];
            for row in 0..ROWS {
                let vectors = S::as_mut_simd_f32s(&mut outputs[row].0).0;
                [vectors[part], vectors[parts + part]] = sums[row];
            }
        }
        ROWS
    }
}

#[cfg(test)]
mod tests {
    use std::array::from_fn;

    use super::*;

    #[test]
    fn every_instruction_set_and_row_count_gives_the_exact_product() {
        let mut sets = vec![Arch::Scalar, Arch::new()];
        #[cfg(target_arch = "x86_64")]
        sets.extend(pulp::x86::V3::try_new().map(Arch::V3));
        // Small whole numbers, so that no order of summing rounds.
        let number = |seed: usize| f32::from(fastrand::Rng::with_seed(seed as u64).i8(-9..=9));
        let word = |seed| number(seed).to_bits() >> 16 | number(seed + 5000).to_bits();
        let tiles: [Tile<Halves>; 2] =
            from_fn(|t| from_fn(|i| Halves(from_fn(|j| word(t * 999 + i * 16 + j)))));
        for rows in 1..=25 {
            let input =
                Matrix::from_fn(rows, 2, |row, strip| Floats(from_fn(|i| number(row * 64 + strip * 32 + i))));
            let term =
                |row, column, i: usize| input.at(row, i / 32).0[i % 32] * tiles[i / 32][i % 32].get(column);
            for &set in &sets {
                let mut output = vec![Floats::default(); rows];
                set.dispatch(Product { input: &input, tiles: tiles.iter(), output: &mut output });
                for (row, strip) in output.iter().enumerate() {
                    let expected: [f32; WIDTH] =
                        from_fn(|column| (0..64).map(|i| term(row, column, i)).sum());
                    assert_eq!(strip.0, expected, "{set:?}, row {row} of {rows}");
                }
            }
        }
    }
}
