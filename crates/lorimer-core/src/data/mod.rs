//! Task files: reading them as people save them, and making sealed splits of their rows.

mod copies;
mod entry;
mod files;
mod folder;
mod guess;
mod labels;
mod load;
mod quoting;
pub mod read;
mod settings;
mod split;
mod text;

pub use copies::{Copies, normal_form};
pub use entry::read_inputs;
pub use folder::{MANIFEST, read_folder};
pub use guess::{Guess, Kind, guess, guess_with};
pub use load::{Data, load};
pub use quoting::{Quote, Quotes, input_cells};
pub use read::{Numbering, ReadOptions, Row, Table, read_table};
pub use settings::{Columns, TaskSettings};
pub(crate) use text::cell_text;
