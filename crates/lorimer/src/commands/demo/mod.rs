//! `lorimer demo`.

use std::path::PathBuf;

use lorimer_core::InputError;
use lorimer_core::config::{self, Config};
use lorimer_core::harness::File;
use lorimer_engine::EngineError;

use super::export::refuse_to_overwrite;
use super::search;
use crate::context::{Context, Status};

/// The settings come last, so that a folder that has them is whole.
const FILES: [(&str, &str); 4] = [
    ("README.md", include_str!("README.md")),
    ("messages.csv", include_str!("messages.csv")),
    ("harness/system.md", include_str!("system.md")),
    (config::FILE_NAME, include_str!("settings.toml")),
];

const ITERATIONS: u32 = 2;

#[derive(clap::Args)]
pub struct Args {
    /// Where to put the demo's project
    #[arg(long, default_value = "lorimer-demo", value_name = "FOLDER")]
    dir: PathBuf,
    #[command(flatten)]
    search: search::Args,
}

pub async fn run(mut args: Args, context: &Context) -> Result<Status, EngineError> {
    let (folder, settings) = (&args.dir, args.dir.join(config::FILE_NAME));
    if !(settings.exists() && folder.join(FILES[1].0).exists()) {
        refuse_to_overwrite(folder)?;
        for (name, text) in FILES {
            File::new(text)
                .write_to(&folder.join(name))
                .map_err(|error| InputError::unwritable(folder, &error))?;
        }
    }
    context.terminal.tell(&format!(
        "This is `lorimer search` on an ordinary project, in {}: routing a bike-hire scheme's support messages.\n\
         The tasks are model-written and model-labelled. The model is real, and runs on this machine; the first run \
         downloads it (269 MB).\nSo small a model tends to answer a message and not route it, whatever its prompt says.\n",
        folder.display()
    ));
    args.search.iterations.get_or_insert(ITERATIONS);
    let status = search::search(args.search, Config::load(&settings)?, context).await?;
    context
        .terminal
        .tell(&format!("Run `lorimer` commands in {0}, or from here with -C {0}.", folder.display()));
    Ok(status)
}
