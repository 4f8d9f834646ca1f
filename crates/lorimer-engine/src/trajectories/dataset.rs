//! A run's rollouts as a data set that TRL loads.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use lorimer_archive::{Archive, Run};
use lorimer_core::task::Split;
use lorimer_core::{Digest, InputError};
use serde::Serialize;
use serde_json::json;

use super::exchanges;
use super::without_drafts;
use crate::EngineError;

/// How many rows were written, and from how many rollouts.
#[derive(Default, Serialize)]
pub struct Rows {
    pub rows: usize,
    pub trajectories: usize,
    /// Rollouts with no score, which have no reward to give.
    pub unscored: usize,
}

/// Writes a line for each call of the run's scored rollouts of `harnesses` on `split`, or no file if there is none.
pub fn export_dataset(
    archive: &Archive,
    run: &Run,
    harnesses: &[Digest],
    (split, least): (Split, f64),
    path: &Path,
) -> Result<Rows, EngineError> {
    let unwritable = |error| InputError::unwritable(path, &error);
    let (mut file, mut written) =
        (BufWriter::new(File::create_new(path).map_err(unwritable)?), Rows::default());
    for &harness in harnesses {
        for record in without_drafts(run, archive.records(run.id, harness)?)
            .iter()
            .filter(|record| record.split == split)
        {
            written.unscored += usize::from(record.outcome.score.is_none());
            let Some(reward) = record.outcome.score.filter(|score| *score >= least) else { continue };
            let trace = archive.execution(record)?.map(|execution| execution.trace).unwrap_or_default();
            let calls = exchanges(&trace);
            for (call, (model, exchange)) in calls.iter().enumerate() {
                let exchange = json!(exchange);
                let row = json!({
                    "prompt": exchange["messages"], "completion": [exchange["reply"]],
                    // As text, since tools' schemas differ and a column has one type.
                    "tools": exchange["tools"].to_string(),
                    "reward": reward, "label": reward >= 1.0,
                    "task": record.task, "harness": harness, "trial": record.trial,
                    "weights": record.weights, "call": call, "model": model,
                });
                writeln!(file, "{row}").map_err(unwritable)?;
            }
            written.rows += calls.len();
            written.trajectories += usize::from(!calls.is_empty());
        }
    }
    file.flush().map_err(unwritable)?;
    if written.rows == 0 {
        fs::remove_file(path).map_err(unwritable)?;
    }
    Ok(written)
}
