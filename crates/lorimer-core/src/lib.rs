//! Lorimer's nouns, configuration, task files and statistics. No network and no processes.

pub mod data;
mod digest;
mod error;
pub mod task;

pub use digest::Digest;
pub use error::{InputError, nearest, root_cause};

pub mod answer;
pub mod assertion;
pub mod atif;
pub mod attachment;
pub mod chat;
pub mod config;
pub mod decode;
pub mod figures;
pub mod harness;
pub mod patch;
pub mod race;
pub mod reward;
pub mod rollout;
pub mod spend;
pub mod stats;
pub mod task_environment;
pub mod text;
pub mod toml_file;
pub mod trace;
pub mod tree;
pub mod yaml;
