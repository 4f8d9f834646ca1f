//! Trajectories in and out of the archive, as ATIF.

mod dataset;
mod export;
mod import;
mod screen;
mod show;

use lorimer_core::Digest;
use lorimer_core::atif::Trajectory;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::dataset::export_dataset;
pub use self::export::{Exported, export};
pub use self::import::{Imports, import};

/// A trajectory from elsewhere, with what is known of how it went.
#[derive(Serialize, Deserialize)]
pub(crate) struct Imported {
    /// The file that it came from, under the name of the folder that the user gave.
    source: String,
    task: Option<String>,
    score: Option<f64>,
    feedback: Option<String>,
    pub trajectory: Trajectory,
}

impl Imported {
    /// A file that is moved or imported twice is still one trajectory.
    pub fn id(&self) -> Digest {
        Digest::of([json!([self.trajectory, self.score]).to_string()])
    }
}
