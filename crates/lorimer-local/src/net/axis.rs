//! Where a model's columns lie in the kernel's strips.
//!
//! Sizes that do not fill their strips are padded with zeros as the weights load. Zeros add nothing to a
//! product and stay zero through every other step, so the forward pass has no special case for them.

use std::array::from_fn;
use std::ops::Range;

use super::kernel::{Floats, WIDTH};

/// One dimension of a tensor: equal runs of columns, each padded to whole strips.
#[derive(Clone, Copy)]
pub struct Axis {
    runs: usize,
    run: usize,
}

impl Axis {
    pub fn plain(size: usize) -> Self {
        Self { runs: 1, run: size }
    }

    pub fn runs(runs: usize, run: usize) -> Self {
        Self { runs, run }
    }

    /// Each half of a head is a run, so that the columns that rotate together line up. `size` is even.
    pub fn heads(count: usize, size: usize) -> Self {
        Self { runs: 2 * count, run: size / 2 }
    }

    /// Columns, without the padding.
    pub fn size(self) -> usize {
        self.runs * self.run
    }

    pub fn strips(self) -> usize {
        self.runs * self.run.div_ceil(WIDTH)
    }

    /// The columns that a strip starts with; the rest of it is padding.
    pub fn columns(self, strip: usize) -> Range<usize> {
        let per_run = self.run.div_ceil(WIDTH);
        let (run, offset) = (strip / per_run * self.run, strip % per_run * WIDTH);
        run + offset..run + self.run.min(offset + WIDTH)
    }

    /// One strip of a vector that has a value for each column.
    pub fn strip(self, values: &[f32], strip: usize) -> Floats {
        let values = &values[self.columns(strip)];
        Floats(from_fn(|i| values.get(i).copied().unwrap_or(0.0)))
    }
}
