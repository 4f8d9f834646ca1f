//! Reads the transcripts, logs and reviews that people have, as ATIF trajectories with their secrets redacted.
//!
//! Whatever the format:
//!
//! - a step is [`Source::User`](lorimer_core::atif::Source::User) only if a person wrote it, or in a sub-agent's
//!   trajectory its parent. What a CLI sends in the user's name is a system step;
//! - each model call is one agent step, and its tokens are in that step alone;
//! - steps that a forked session took over from another are `is_copied_context`, and have no tokens;
//! - [`calls`] says what a tool call did.

mod atif;
pub mod calls;
mod chat;
mod claude;
mod codex;
mod codex_events;
mod conversations;
mod corrections;
mod find;
mod injected;
mod input;
mod messages;
mod opencode;
mod otel;
mod records;
mod reviews;
pub mod shell;
mod sniff;
mod steps;
mod transcript;

use std::path::PathBuf;

use lorimer_core::InputError;

pub use self::corrections::Corrected;
pub use self::find::{Found, find};
pub use self::input::Input;
pub use self::sniff::log_format;
pub use self::transcript::{Format, Transcript};

/// Hands `each` the transcripts in these files and folders, one at a time, and returns what could not be read.
///
/// It fails before the first if a path holds no transcript. A session that is in two of the files comes twice, with
/// the same [`Transcript::id`].
pub fn read<E: From<InputError>>(
    paths: &[PathBuf],
    mut each: impl FnMut(Transcript) -> Result<(), E>,
) -> Result<Vec<InputError>, E> {
    let Found { inputs, mut unreadable } = find(paths)?;
    for input in &inputs {
        unreadable.extend(input.read(&mut each)?);
    }
    Ok(unreadable)
}
