//! ATIF files, such as a Harbor job's, and the log of `lorimer serve`.

use std::path::{Path, PathBuf};

use lorimer_core::atif::Trajectory;
use lorimer_core::text::one_line;
use lorimer_core::{Digest, InputError};
use serde_json::Value;

use crate::Transcript;
use crate::input::Out;
use crate::records::{Record, Records};
use crate::transcript::time;

/// Whether a file's first trajectory can be read.
pub(crate) fn check(path: &Path) -> Result<(), InputError> {
    Records::open(path)?.next().map_or(Ok(()), |record| parse(&record?).map(drop))
}

pub(crate) fn read(path: &Path, out: &mut Out) {
    let result = harbor_result(path).and_then(|path| Records::open(&path).ok()?.next()?.ok());
    let trial: Value = result.and_then(|record| record.parse("").ok()).unwrap_or_default();
    let mut number = 0;
    out.each_record(path, |record, out| {
        number += 1;
        let trajectory = parse(record)?;
        let extra = &trajectory.extra;
        let scores = [&trial["verifier_result"]["rewards"]["reward"], &extra["score"], &extra["reward"]];
        let transcript = Transcript {
            source: if number > 1 { format!("{} #{number}", out.source()) } else { out.source().to_owned() },
            task: trial["task_name"].as_str().or(extra["task"].as_str()).map(str::to_owned),
            score: scores.iter().find_map(|score| score.as_f64()),
            feedback: extra["feedback"].as_str().map(str::to_owned),
            started: time(&trial["started_at"]).or(time(&extra["started"])),
            trajectory,
            ..Transcript::default()
        };
        // Writers give many trajectories one `session_id`, so only the content tells them apart.
        out.emit(transcript, |it| Digest::of(serde_json::to_string(&(&it.trajectory, it.score))));
        Ok(())
    });
}

/// Harbor keeps a trial's `agent/trajectory.json` beside its `result.json`.
pub(crate) fn harbor_result(path: &Path) -> Option<PathBuf> {
    Some(path.parent().filter(|folder| folder.ends_with("agent"))?.with_file_name("result.json"))
}

fn parse(record: &Record) -> Result<Trajectory, InputError> {
    let trajectory: Trajectory = record.parse("an ATIF trajectory")?;
    let version = &trajectory.schema_version;
    if !version.is_empty() && !version.starts_with("ATIF-v1.") {
        let error = record.error(format!("its `schema_version` is {:?}", one_line(version, 40)));
        return Err(InputError { remedy: "Lorimer reads ATIF-v1.0 and the later 1.x.".to_owned(), ..error });
    }
    if trajectory.steps.is_empty() {
        return Err(record.error("it has no steps"));
    }
    Ok(trajectory)
}
