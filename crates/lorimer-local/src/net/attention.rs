//! Causal grouped-query attention, each sequence over its own history.

use rayon::prelude::*;

use super::kernel::{Floats, Matrix, Tile, product};
use super::{Chunk, Config, History, ops};

/// As many tokens as the kernel takes rows at once.
const TASK_TOKENS: usize = 12;

/// A few consecutive tokens of one sequence, and the query heads that share one key head.
struct Task<'a> {
    history: &'a History,
    kv_head: usize,
    row: usize,
    position: usize,
    tokens: usize,
}

/// `queries` has a row for each token of `chunks`, whose keys and values are already stored.
pub fn attend(config: &Config, layer: usize, queries: &Matrix, chunks: &[Chunk]) -> Matrix {
    let mut tasks = Vec::new();
    // Head by head, so that a prefix that sequences share is read from memory once.
    for kv_head in 0..config.kv_heads() {
        let mut row = 0;
        for chunk in chunks {
            for position in chunk.positions().step_by(TASK_TOKENS) {
                let tokens = TASK_TOKENS.min(chunk.positions().end - position);
                tasks.push(Task { history: chunk.history, kv_head, row, position, tokens });
                row += tokens;
            }
        }
    }
    let results: Vec<Matrix> = tasks.par_iter().map(|task| task.run(config, layer, queries)).collect();
    let mut output = Matrix::zeros(queries.rows, queries.width());
    for (task, result) in tasks.iter().zip(results) {
        for row in 0..result.rows {
            let (token, first) = task.place(config, row);
            for strip in 0..result.width() {
                *output.at_mut(token, first + strip) = *result.at(row, strip);
            }
        }
    }
    output
}

impl Task<'_> {
    /// Where one of the task's rows lies among all queries: its token's row and its head's first strip.
    fn place(&self, config: &Config, row: usize) -> (usize, usize) {
        let head = self.kv_head * (config.num_attention_heads / config.kv_heads()) + row / self.tokens;
        (self.row + row % self.tokens, head * config.heads(1).strips())
    }

    fn run(&self, config: &Config, layer: usize, queries: &Matrix) -> Matrix {
        let width = config.heads(1).strips();
        let rows = self.tokens * config.num_attention_heads / config.kv_heads();
        let queries = Matrix::from_fn(rows, width, |row, strip| {
            let (token, first) = self.place(config, row);
            *queries.at(token, first + strip)
        });
        let end = self.position + self.tokens;
        let pages = self.history.layer(layer, config.kv_heads() * width, end);
        let visible = |row| self.position + row % self.tokens + 1;
        blend(&queries, pages, self.kv_head * width, config.head_size(), visible)
    }
}

/// Weighs one head's values by how well their keys match each query. The head starts at the strip `first` of each
/// page, and has `size` columns. A row sees as many positions as `visible` says.
pub(super) fn blend<'a>(
    queries: &Matrix,
    pages: impl Iterator<Item = (&'a [Tile<Floats>], &'a [Tile<Floats>])> + Clone,
    first: usize,
    size: usize,
    visible: impl Fn(usize) -> usize,
) -> Matrix {
    let (rows, width) = (queries.rows, queries.width());
    let mut scores = Matrix::zeros(rows, pages.clone().count());
    for ((keys, _), scores) in pages.clone().zip(scores.strips.chunks_mut(rows)) {
        product(queries, keys[first..first + width].iter(), scores);
    }
    let scale = 1.0 / (size as f32).sqrt();
    for row in 0..rows {
        ops::softmax(&mut scores, row, visible(row), scale);
    }
    let mut output = Matrix::zeros(rows, width);
    for (strip, output) in output.strips.chunks_mut(rows).enumerate() {
        product(&scores, pages.clone().map(|(_, values)| &values[first + strip]), output);
    }
    output
}
