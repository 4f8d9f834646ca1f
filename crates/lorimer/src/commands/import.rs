//! `lorimer import`.

use std::path::PathBuf;

use lorimer_core::config::ViewLevel;
use lorimer_core::text::one_line;
use lorimer_engine::archive::Archive;
use lorimer_engine::trajectories::{self, Imports};
use lorimer_engine::{EngineError, Project};
use serde_json::json;

use crate::context::{Context, Status};

/// Longer lists are cut in the text.
const NAMES_SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// ATIF files, or folders that hold them, such as a Harbor job's
    #[arg(value_name = "PATH", required_unless_present = "clear")]
    paths: Vec<PathBuf>,
    /// Forget every trajectory imported so far
    #[arg(long, conflicts_with = "paths")]
    clear: bool,
}

pub async fn run(args: Args, context: &Context) -> Result<Status, EngineError> {
    if args.clear {
        let cleared = context.archive()?.map(|archive| archive.clear_imports()).transpose()?.unwrap_or(0);
        context.show(&json!({"cleared": cleared}), || format!("Forgot {}.\n", trajectories(cleared)));
        return Ok(Status::Finished);
    }
    let project = Project::load(context.config()?)?;
    let archive = Archive::open(&project.config.root)?;
    let mut imports = trajectories::import(&project, &archive, &args.paths)?;
    if project.config.editor.view != ViewLevel::Traces {
        imports.warnings.push("editors see imports only with view = \"traces\" under [editor]".to_owned());
    }
    imports.warnings.iter().for_each(|warning| context.terminal.tell(&format!("warning: {warning}")));
    let (mut object, total) = (json!(imports), archive.import_ids()?.len());
    object["total"] = total.into();
    context.show(&object, || describe(&imports, total));
    Ok(Status::Finished)
}

fn describe(Imports { imported, known, withheld, .. }: &Imports, total: usize) -> String {
    let mut text = format!("Imported {}", trajectories(*imported));
    if *known > 0 {
        text += &format!(", and had {known} already");
    }
    text += &format!(". The editors of `search` and `evolve` can now read {total}.\n");
    if !withheld.is_empty() {
        text += &format!("Left out {} with text from the test split:\n", withheld.len());
        text.extend(withheld.iter().take(NAMES_SHOWN).map(|source| format!("  {}\n", one_line(source, 200))));
    }
    if withheld.len() > NAMES_SHOWN {
        text += "  --json lists the rest.\n";
    }
    text
}

pub fn trajectories(number: usize) -> String {
    format!("{number} {}", if number == 1 { "trajectory" } else { "trajectories" })
}
