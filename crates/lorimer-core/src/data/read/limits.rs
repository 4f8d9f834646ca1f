//! How large a data file may be. Each limit is checked while reading, before the memory is spent.

use crate::InputError;

const MIB: usize = 1 << 20;
/// Of a file, and of what it unpacks to.
pub const BYTES: usize = 256 * MIB;
pub const CELL_BYTES: usize = 4 * MIB;
pub const ROWS: usize = 1_000_000;
pub const COLUMNS: usize = 1_000;
pub const CELLS: usize = 10_000_000;
pub const DEPTH: usize = 64;

const SMALLER: &str = "Use a smaller sample of the rows, and only the columns that you need.";

/// `verb` is "is" or "unpacks to".
pub fn too_large(verb: &str) -> InputError {
    InputError::new(format!("it {verb} more than the limit of {} MiB", BYTES / MIB), SMALLER)
}

pub fn too_deep() -> InputError {
    let problem = format!("a value is nested deeper than the limit of {DEPTH} levels");
    InputError::new(problem, "Flatten it, or store it as a string.")
}

pub fn check_cell(bytes: usize, line: usize) -> Result<(), InputError> {
    if bytes <= CELL_BYTES {
        return Ok(());
    }
    let problem = format!("a cell is larger than the limit of {} MiB", CELL_BYTES / MIB);
    Err(InputError::new(problem, "Shorten it, or remove the row.").at_line(line))
}

pub fn check_columns(columns: usize, line: usize) -> Result<(), InputError> {
    check(columns, COLUMNS, "columns", line)
}

fn check(count: usize, limit: usize, what: &str, line: usize) -> Result<(), InputError> {
    if count <= limit { Ok(()) } else { Err(too_many(limit, what, line)) }
}

pub fn too_many(limit: usize, what: &str, line: usize) -> InputError {
    InputError::new(format!("it has more than the limit of {limit} {what}"), SMALLER).at_line(line)
}

/// A running count of what has been read.
#[derive(Default)]
pub struct Tally {
    rows: usize,
    cells: usize,
    bytes: usize,
}

impl Tally {
    pub fn row(&mut self, line: usize) -> Result<(), InputError> {
        self.rows += 1;
        check(self.rows, ROWS, "rows", line)
    }

    pub fn cells(&mut self, cells: usize, line: usize) -> Result<(), InputError> {
        self.cells += cells;
        check(self.cells, CELLS, "cells", line)
    }

    /// Counts text that the file stores once and uses many times.
    pub fn copied(&mut self, bytes: usize) -> Result<(), InputError> {
        self.bytes += bytes;
        if self.bytes > BYTES { Err(too_large("unpacks to")) } else { Ok(()) }
    }
}
