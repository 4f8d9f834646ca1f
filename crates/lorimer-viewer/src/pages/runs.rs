//! The list of runs.

use lorimer_engine::EngineError;
use lorimer_engine::archive::{Archive, Run};
use serde::Serialize;
use serde_json::{Value, json};

/// Whether a run is at work, and if not, how it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    Running,
    Finished,
    Stopped,
    /// It has no report, and no process.
    Killed,
}

impl State {
    /// Also drops the report of a run that has since been resumed, which no longer describes it.
    pub fn of(run: &mut Run, running: bool) -> Self {
        run.report.take_if(|_| running);
        match &run.report {
            None if running => Self::Running,
            None => Self::Killed,
            Some(report) if report["finished"] == true => Self::Finished,
            Some(_) => Self::Stopped,
        }
    }
}

pub fn list(project: &str, archive: Option<&Archive>) -> Result<Value, EngineError> {
    let mut runs = Vec::new();
    if let Some(archive) = archive {
        let running = archive.running()?;
        for mut run in archive.runs()? {
            let is_running = running.contains(&run.id);
            let state = State::of(&mut run, is_running);
            let report = run.report.as_ref().unwrap_or(&Value::Null);
            let spend = archive.bill(run.id)?.total;
            let mut row = json!({"name": run.name(), "started": run.started, "state": state, "spend": spend});
            // Reports such as `eval`'s nest the verdict under `comparison`.
            let found = Some(&report["comparison"]).filter(|it| it.is_object()).unwrap_or(report);
            for field in ["verdict", "gain", "interval", "score"] {
                row[field] = found[field].clone();
            }
            row["model"] = report["model"].clone();
            runs.push(row);
        }
    }
    Ok(json!({"project": project, "runs": runs}))
}
