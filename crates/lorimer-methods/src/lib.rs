//! Lorimer's optimisation methods. Each is a short loop over the engine, with its prompts beside it.

pub mod adapt;
pub mod evolve;
mod grading;
pub mod optimize;
pub mod playbook;
pub mod refine;
pub mod search;
pub mod train;
