//! `lorimer prune`.

use std::path::{Path, PathBuf};

use lorimer_core::harness::Patterns;
use lorimer_core::{InputError, nearest};
use lorimer_engine::{EngineError, Project};
use lorimer_methods::optimize::{Optimize, Prune, StageKind};
use lorimer_methods::search::Goal;

use super::optimize::{Testing, carry_out};
use crate::context::{Context, Spending, Status};

/// `guardrails.md` is not among them: its lines are there for the cases that tasks seldom hold.
const INSTRUCTIONS: [&str; 5] =
    ["system.md", "systemprompt.md", "LongTermMEMORY.md", "AGENTS.md", "CLAUDE.md"];

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Files of the harness to trim [default: its instructions, such as system.md and AGENTS.md]
    files: Vec<PathBuf>,
    /// Prune the diff of this run's best harness, and leave your own text alone unless files are named
    #[arg(long, value_name = "RUN")]
    from: Option<String>,
    /// With --from: use this candidate
    #[arg(long, value_name = "N", requires = "from")]
    candidate: Option<String>,
    #[command(flatten)]
    testing: Testing,
    #[command(flatten)]
    spending: Spending,
}

/// The files of the user's harness that a model reads on every task, and that are not pinned.
pub fn instructions(project: &Project) -> Result<Vec<String>, InputError> {
    let pinned = Patterns::new(&project.config.pinned)?;
    let is_read = |path: &&String| INSTRUCTIONS.contains(&path.rsplit('/').next().unwrap_or_default());
    let paths = project.harness.files().keys().filter(is_read);
    Ok(paths.filter(|path| !pinned.matches(path) && !path.starts_with("variants/")).cloned().collect())
}

/// A file that the user named, by its path from here or from the harness's folder.
fn locate(project: &Project, file: &Path) -> Result<String, InputError> {
    let (folder, files) = (project.config.harness_folder(), project.harness.files());
    let inside = file
        .canonicalize()
        .ok()
        .and_then(|path| Some(path.strip_prefix(folder.canonicalize().ok()?).ok()?.to_owned()));
    let path = inside.as_deref().unwrap_or(file).to_string_lossy().into_owned();
    match project.harness.text(&path) {
        None => {
            let remedy =
                nearest(&path, files.keys().map(String::as_str)).map(|best| format!("Did you mean {best}?"));
            Err(InputError::new(
                format!("the harness has no text file {path}"),
                remedy.unwrap_or_else(|| "Name one of its files.".into()),
            ))
        }
        Some(_) if Patterns::new(&project.config.pinned)?.matches(&path) => Err(project.config.error(
            "pinned",
            format!("{path} is pinned"),
            "Take it out of `pinned` to have it trimmed.",
        )),
        Some(_) => Ok(path),
    }
}

pub async fn run(args: Args, context: &Context) -> Result<Status, EngineError> {
    let project = Project::load(context.config()?)?;
    let mut trim = args.files.iter().map(|file| locate(&project, file)).collect::<Result<Vec<_>, _>>()?;
    let mut start = None;
    if let Some(run) = &args.from {
        let searched = context.searched(Some(run))?;
        start = Some(searched.harness(searched.candidate(args.candidate.as_deref())?)?);
        if searched.candidates[0].harness != Some(project.harness.id()) {
            let remedy =
                "Undo the change, or run `lorimer prune` with no --from on the harness as it stands.";
            return Err(InputError::new(
                format!("your harness has changed since {}", searched.run.name()),
                remedy,
            )
            .into());
        }
    } else if trim.is_empty() {
        trim = instructions(&project)?;
        if trim.is_empty() {
            return Err(InputError::new(
                "the harness has no file of instructions that may be changed",
                "Name the files to trim.",
            )
            .into());
        }
    }
    let prune = Optimize {
        rules: args.testing.rules(true),
        candidates: 0,
        iterations: None,
        goal: if start.is_some() { Goal::Score } else { Goal::Cheapest },
        tolerance: args.testing.tolerance,
        stages: vec![StageKind::Prune],
        trim,
        start,
        proposed: Default::default(),
    };
    carry_out(Prune, prune, project, (&args.testing, &args.spending), context).await
}
