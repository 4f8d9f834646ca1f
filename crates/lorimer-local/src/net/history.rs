//! The keys and values of the tokens that a sequence has read, in pages that sequences share.

use std::collections::HashSet;
use std::sync::Arc;

use super::kernel::{Floats, Matrix, Tile, WIDTH};

/// Keys and values of 32 positions. Each layer has a tile for each strip of its keys, then of its values,
/// laid out as attention multiplies them.
type Page = Arc<[Tile<Floats>]>;

/// One sequence's cache of keys and values.
#[derive(Default)]
pub struct History {
    tokens: Vec<u32>,
    pages: Vec<Page>,
}

impl History {
    pub fn tokens(&self) -> &[u32] {
        &self.tokens
    }

    /// The first `length` tokens. Nothing is copied until one of the two writes to a page that they share.
    pub fn prefix(&self, length: usize) -> Self {
        Self { tokens: self.tokens[..length].to_vec(), pages: self.pages[..length.div_ceil(WIDTH)].to_vec() }
    }

    /// As much of the start as fits in `bytes`.
    pub fn within(&self, bytes: usize) -> Self {
        let pages = self.pages.first().map_or(0, |page| bytes / size_of_val(&**page));
        self.prefix(self.tokens.len().min(pages * WIDTH))
    }

    /// Adds tokens, and room for `store` to fill in at each layer. `width` counts the strips of a key.
    pub(super) fn extend(&mut self, tokens: &[u32], layers: usize, width: usize) {
        self.tokens.extend(tokens);
        let blank = || std::iter::repeat_n(Tile::default(), layers * 2 * width).collect();
        self.pages.resize_with(self.tokens.len().div_ceil(WIDTH), blank);
    }

    /// Keeps one row of `keys` and `values` as those of `position`.
    pub(super) fn store(
        &mut self,
        layer: usize,
        position: usize,
        keys: &Matrix,
        values: &Matrix,
        row: usize,
    ) {
        let (width, slot) = (keys.width(), position % WIDTH);
        let tiles = &mut Arc::make_mut(&mut self.pages[position / WIDTH])[layer * 2 * width..];
        for strip in 0..width {
            for (positions, key) in tiles[strip].iter_mut().zip(keys.at(row, strip).0) {
                positions.0[slot] = key;
            }
            tiles[width + strip][slot] = *values.at(row, strip);
        }
    }

    /// One layer's tiles of keys and of values, for each page up to position `end`.
    pub(super) fn layer(
        &self,
        layer: usize,
        width: usize,
        end: usize,
    ) -> impl Iterator<Item = (&[Tile<Floats>], &[Tile<Floats>])> + Clone {
        let pages = self.pages[..end.div_ceil(WIDTH)].iter();
        pages.map(move |page| page[layer * 2 * width..][..2 * width].split_at(width))
    }
}

pub fn common_prefix(a: &[u32], b: &[u32]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

/// The memory that the histories hold, counting a shared page once.
pub fn distinct_bytes<'a>(histories: impl Iterator<Item = &'a History>) -> usize {
    let mut seen = HashSet::new();
    let pages = histories.flat_map(|history| &history.pages);
    pages.filter(|page| seen.insert(page.as_ptr())).map(|page| size_of_val(&**page)).sum()
}
