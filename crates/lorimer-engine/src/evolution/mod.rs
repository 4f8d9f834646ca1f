//! What `evolve` needs of the engine, and the records that it keeps there.

mod change;
mod evidence;
mod manifest;
mod records;
mod replay;
mod report;
mod roles;
mod roster;

pub use lorimer_runtime::variants::{Cues, FILE_NAME as VARIANTS_FILE, MAX_VARIANTS, Set};

pub use self::change::Change;
pub use self::evidence::{Anchor, Attempt};
pub use self::manifest::*;
pub use self::records::*;
pub use self::replay::Replayed;
pub use self::report::{EvolveFindings, RoundSummary, VariantSummary};
pub use self::roster::{Roster, Variant};
