//! `export dataset`.

use std::path::PathBuf;

use lorimer_core::InputError;
use lorimer_core::text::count;
use lorimer_engine::{EngineError, trajectories};
use serde_json::json;

use super::export::{Rollouts, refuse_to_overwrite};
use crate::context::Context;

#[derive(clap::Args)]
pub struct Args {
    /// A new file of JSON Lines
    file: PathBuf,
    /// Leave out rollouts that scored less
    #[arg(long, default_value_t = 0.0, value_name = "SCORE", value_parser = super::train::number(0.0, 1.0))]
    min_reward: f64,
    #[command(flatten)]
    rollouts: Rollouts,
}

pub fn write(args: &Args, context: &Context) -> Result<(), EngineError> {
    refuse_to_overwrite(&args.file)?;
    let (archive, run, harnesses, split) = args.rollouts.find(context)?;
    let written =
        trajectories::export_dataset(&archive, &run, &harnesses, (split, args.min_reward), &args.file)?;
    if written.rows == 0 {
        let problem = format!("{} has no such rollouts on the {} split", run.name(), split.name());
        return Err(InputError::new(problem, "Name another run with --from, or lower --min-reward.").into());
    }
    let mut object = json!(written);
    (object["run"], object["path"]) = (json!(run.name()), json!(args.file));
    context.show(&object, || {
        let (calls, rollouts) = (count(written.rows, "call"), count(written.trajectories, "rollout"));
        format!("Wrote {calls} from {rollouts} of {} to {}.\n", run.name(), args.file.display())
    });
    Ok(())
}
