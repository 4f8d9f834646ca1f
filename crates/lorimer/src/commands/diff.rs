//! `lorimer diff`.

use lorimer_engine::EngineError;
use serde_json::json;

use crate::context::{Context, Status};

#[derive(clap::Args)]
pub struct Args {
    /// [default: the newest search]
    run: Option<String>,
    /// No candidate: from the baseline to the best. One: from the baseline to it. Two: from the first to the second
    #[arg(num_args = 0..=2)]
    candidates: Vec<String>,
}

pub fn run(args: Args, context: &Context) -> Result<Status, EngineError> {
    let searched = context.searched(args.run.as_deref())?;
    let (from, to) = match &args.candidates[..] {
        [from, to] => (from.as_str(), Some(to.as_str())),
        other => ("0", other.first().map(String::as_str)),
    };
    let (from, to) = (searched.candidate(Some(from))?, searched.candidate(to)?);
    let diff = searched.harness(from)?.diff(&searched.harness(to)?);
    if diff.is_empty() {
        context.terminal.tell(&format!("Candidates {} and {} are the same.", from.number, to.number));
    }
    context.show(
        &json!({"run": searched.run.name(), "from": from.number, "to": to.number, "diff": diff}),
        || diff.clone(),
    );
    Ok(Status::Finished)
}
