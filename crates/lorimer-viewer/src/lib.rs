//! Lorimer's web viewer, and a run's reports as HTML, Markdown and CSV. It only reads the archive.
//!
//! Each file of `pages/` makes the JSON that the script of the same name in `web/pages/` draws. The server makes it on
//! request, and an HTML export carries it.

mod assets;
mod export;
mod pages;
mod reader;
mod server;
mod sheet;

pub use export::{Exported, Form};
pub use reader::Reader;
pub use server::{Secret, is_loopback, serve};
