//! Task files: their saved forms, what is refused, how they are split and what is guessed of them.

#![allow(clippy::unwrap_used, clippy::print_stderr, reason = "helpers fail and report as tests do")]

mod copies;
mod formats;
mod forms;
mod guessing;
mod loading;
mod public_sets;
mod refusals;
mod splitting;
mod support;
mod workbooks;
