//! A weight matrix, packed for the kernel.

use std::array::from_fn;

use rayon::prelude::*;

use super::axis::Axis;
use super::kernel::{Floats, Halves, Matrix, Strip, Tile, WIDTH, product};
use super::ops;
use super::weights::Values;

/// One linear layer.
pub struct Linear {
    tiles: Tiles,
    /// Strips of input and of output.
    depth: usize,
    width: usize,
    bias: Option<Vec<Floats>>,
}

enum Tiles {
    Halves(Vec<Tile<Halves>>),
    Floats(Vec<Tile<Floats>>),
}

impl Linear {
    /// `values` has a row for each output.
    pub fn new(values: &Values, outputs: Axis, inputs: Axis, bias: Option<Vec<Floats>>) -> Self {
        let tiles = match values {
            Values::Bf16(bytes) => Tiles::Halves(pack(bytes.as_chunks().0, outputs, inputs, |column| {
                let bits = |i| u32::from(u16::from_le_bytes(column[i]));
                Halves(from_fn(|i| bits(i) | bits(i + WIDTH / 2) << 16))
            })),
            Values::F32(values) => Tiles::Floats(pack(values, outputs, inputs, Floats)),
        };
        Self { tiles, depth: inputs.strips(), width: outputs.strips(), bias }
    }

    pub fn apply(&self, input: &Matrix) -> Matrix {
        let mut output = Matrix::zeros(input.rows, self.width);
        let strips = output.strips.par_chunks_mut(input.rows).enumerate();
        strips.for_each(|(strip, output)| self.strip(input, strip, output));
        output
    }

    /// `silu(self(input)) * up(input)`, a strip at a time while it is in cache.
    pub fn apply_gated(&self, up: &Self, input: &Matrix) -> Matrix {
        let mut output = Matrix::zeros(input.rows, self.width);
        let scratch = || vec![Floats::default(); input.rows];
        output.strips.par_chunks_mut(input.rows).enumerate().for_each_init(scratch, |ups, (strip, gates)| {
            self.strip(input, strip, gates);
            up.strip(input, strip, ups);
            ops::swiglu(gates, ups);
        });
        output
    }

    /// Reads the matrix as a table of embeddings, so that tied weights are stored once.
    pub fn embed(&self, tokens: &[u32]) -> Matrix {
        Matrix::from_fn(tokens.len(), self.depth, |row, strip| {
            let token = tokens[row] as usize;
            let (tile, column) = (token / WIDTH * self.depth + strip, token % WIDTH);
            Floats(match &self.tiles {
                Tiles::Halves(tiles) => from_fn(|i| tiles[tile][i].get(column)),
                Tiles::Floats(tiles) => from_fn(|i| tiles[tile][i].get(column)),
            })
        })
    }

    fn strip(&self, input: &Matrix, strip: usize, output: &mut [Floats]) {
        let range = strip * self.depth..(strip + 1) * self.depth;
        match &self.tiles {
            Tiles::Halves(tiles) => product(input, tiles[range].iter(), output),
            Tiles::Floats(tiles) => product(input, tiles[range].iter(), output),
        }
        if let Some(bias) = &self.bias {
            ops::add_bias(output, &bias[strip]);
        }
    }
}

fn pack<V: Copy + Default + Sync, S: Strip>(
    values: &[V],
    outputs: Axis,
    inputs: Axis,
    strip: impl Fn([V; WIDTH]) -> S + Sync,
) -> Vec<Tile<S>> {
    let depth = inputs.strips();
    let tile = |index: usize| {
        let (rows, input) = (outputs.columns(index / depth), inputs.columns(index % depth));
        let mut columns = [[V::default(); WIDTH]; WIDTH];
        for (row, output) in rows.enumerate() {
            for (column, &value) in columns.iter_mut().zip(&values[output * inputs.size()..][input.clone()]) {
                column[row] = value;
            }
        }
        columns.map(&strip)
    };
    (0..outputs.strips() * depth).into_par_iter().map(tile).collect()
}
