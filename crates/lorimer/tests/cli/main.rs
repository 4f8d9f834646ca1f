//! The real binary, against scripted models over HTTP.
#![allow(clippy::unwrap_used, clippy::expect_used)]

mod applying;
mod budget;
mod chaos;
mod clis;
#[cfg(feature = "temporal")]
mod cluster;
mod combining;
mod editors;
mod evaluating;
mod evolving;
mod folders;
mod grading;
mod judging;
mod memory;
mod optimizing;
mod own_agent;
mod proposals;
mod providers;
mod racing;
mod reading;
mod real_model;
mod refining;
mod repository;
mod retrieving;
mod rig;
mod searching;
mod setting_up;
mod tasks;
mod turbo;
mod upgrading;
mod using;
mod verdicts;
mod viewing;
