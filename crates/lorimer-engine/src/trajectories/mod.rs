//! Trajectories in and out of the archive, as ATIF.

mod dataset;
mod exchanges;
mod export;
mod import;
mod screen;
mod show;

pub use self::dataset::export_dataset;
pub use self::exchanges::{Exchange, exchanges, turns};
pub use self::export::{Exported, export};
pub use self::import::{Imports, import};
