//! Audits of small repositories, in process.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod files;
mod habits;
mod model;
mod rig;
mod skills;
