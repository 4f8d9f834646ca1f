//! The list of runs.

use lorimer_engine::EngineError;
use lorimer_engine::archive::{Archive, Run};
use serde_json::{Value, json};

pub fn list(project: &str, archive: Option<&Archive>) -> Result<Value, EngineError> {
    let rows = |archive: &Archive| -> Result<Vec<Value>, EngineError> {
        archive.runs()?.iter().map(|run| row(archive, run)).collect()
    };
    Ok(json!({"project": project, "runs": archive.map(rows).transpose()?.unwrap_or_default()}))
}

fn row(archive: &Archive, run: &Run) -> Result<Value, EngineError> {
    let mut row = json!(run.figures());
    row["name"] = json!(run.name());
    row["started"] = json!(run.started);
    row["state"] = json!(run.state);
    let bill = archive.bill(run.id)?;
    row["spend"] = json!(bill.total);
    row["reserved_usd"] = json!(bill.lost_usd);
    row["model"] = json!(run.last_report().map(|report| &report["model"]));
    Ok(row)
}
