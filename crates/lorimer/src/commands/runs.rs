//! `lorimer runs`.

use lorimer_core::figures::{dollars, percent, points};
use lorimer_engine::EngineError;
use lorimer_engine::archive::Run;
use lorimer_viewer::document::terminal::table;
use serde_json::{Value, json};

use crate::context::{Context, Status};

/// The fields of a run's report that are worth a place in the list.
const FIELDS: [&str; 7] = ["finished", "stopped", "verdict", "gain", "interval", "score", "candidates"];

pub fn run(context: &Context) -> Result<Status, EngineError> {
    let (mut objects, mut rows) = (Vec::new(), Vec::new());
    if let Some(archive) = context.archive()? {
        for run in archive.runs()? {
            let (bill, report) = (archive.bill(run.id)?, run.report.as_ref().unwrap_or(&Value::Null));
            let (rollouts, usd) = (bill.total.rollouts.to_string(), dollars(bill.total.spend.usd));
            rows.push([run.name(), run.started.clone(), result(&run), rollouts, usd]);
            let mut object =
                json!({"run": run.name(), "command": run.command, "started": run.started, "spend": bill});
            FIELDS.iter().for_each(|field| object[field] = report[field].clone());
            objects.push(object);
        }
    }
    context.show(&json!({"runs": objects}), || match rows.is_empty() {
        true => "There are no runs yet. Try `lorimer eval` or `lorimer search`.\n".to_owned(),
        false => table(["run", "started (UTC)", "result", "rollouts", "spent"], rows),
    });
    Ok(Status::Finished)
}

fn result(run: &Run) -> String {
    let Some(report) = &run.report else { return "running, or killed".to_owned() };
    match (report["finished"].as_bool(), report["verdict"].as_str(), report["score"].as_f64()) {
        (Some(false), ..) => {
            format!("stopped: {}", lorimer_core::text::one_line(report["stopped"].as_str().unwrap_or(""), 50))
        }
        _ if report["chosen_step"].is_u64() => format!("weights of step {}", report["chosen_step"]),
        (_, Some("unchanged"), _) => "unchanged".to_owned(),
        (_, Some(verdict), _) => format!("{verdict}, {} points", points(report["gain"].as_f64())),
        (_, _, Some(score)) => percent(score),
        _ => "finished".to_owned(),
    }
}
