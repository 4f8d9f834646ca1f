//! What `playbook` and `adapt` need of the engine, and the records that they keep there.

mod past;
mod patching;
mod playbook;
mod records;
mod tricks;

pub use self::past::{Edit, Past, Showing, Tried, best_so_far};
pub use self::patching::{Asked, guide};
pub use self::playbook::default_path;
pub use self::records::*;
pub use self::tricks::{is_brittle, is_exploit};
