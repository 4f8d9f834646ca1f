//! The rows here have the shapes that the real programs write, less the fields that no reader uses.

#![allow(clippy::unwrap_used)]

mod calls;
mod clis;
mod files;
mod logs;
mod reviews;
mod secrets;

use std::fs;
use std::path::PathBuf;

use lorimer_core::InputError;
use lorimer_core::atif::{Source, Trajectory};
use lorimer_transcripts::Transcript;
use serde_json::Value;

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn put(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    fn try_read(&self, name: &str) -> Result<(Vec<Transcript>, Vec<InputError>), InputError> {
        let mut all = Vec::new();
        let unreadable = lorimer_transcripts::read::<InputError>(&[self.path(name)], |transcript| {
            all.push(transcript);
            Ok(())
        })?;
        Ok((all, unreadable))
    }

    fn read(&self, name: &str) -> Vec<Transcript> {
        let (all, unreadable) = self.try_read(name).unwrap();
        assert_eq!(unreadable, []);
        all
    }
}

fn lines(rows: &[Value]) -> String {
    rows.iter().map(|row| format!("{row}\n")).collect()
}

/// Each step of a person's or the agent's, with its calls, and `!` after one that failed.
fn outline(trajectory: &Trajectory) -> Vec<String> {
    let steps = trajectory.steps.iter().filter(|step| step.source != Source::System);
    let lines = steps.map(|step| {
        let calls = step.tool_calls.iter().map(|call| {
            let result = step.result_of(call).unwrap();
            let mark = if lorimer_transcripts::calls::failed(result) { "!" } else { "" };
            format!(" [{}{mark} {}]", call.function_name, lorimer_transcripts::calls::output(result).trim())
        });
        format!("{:?}: {}{}", step.source, step.message, calls.collect::<String>())
    });
    lines.collect()
}

/// Its prompt, cached and completion tokens, with its sub-agents'.
fn tokens(transcript: &Transcript) -> [u64; 3] {
    let totals = transcript.trajectory.final_metrics.as_ref().unwrap();
    ["prompt", "cached", "completion"].map(|kind| totals[format!("total_{kind}_tokens")].as_u64().unwrap())
}
