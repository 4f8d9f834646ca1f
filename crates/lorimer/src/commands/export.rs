//! `lorimer export`.

use std::path::{Path, PathBuf};

use lorimer_core::harness::File;
use lorimer_core::task::Split;
use lorimer_core::text::count;
use lorimer_core::{Digest, InputError};
use lorimer_engine::archive::{Archive, Run};
use lorimer_engine::{EngineError, Project, trajectories};
use lorimer_methods::search::SKILL;
use lorimer_viewer::Form;
use serde_json::json;

use super::using::Using;
use super::{dataset, reports};
use crate::context::{Context, Status};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    what: What,
}

#[derive(clap::Subcommand)]
enum What {
    /// A run as one self-contained web page
    Html(reports::Args),
    /// A run's verdict, diff and bill, fit for a pull request
    Markdown(reports::Args),
    /// A run's rollouts, a row for each
    Csv(reports::Args),
    /// The same rows as JSON Lines
    Jsonl(reports::Args),
    /// The pool of examples that a harness draws on, as JSON Lines on standard output
    Examples {
        /// The data set, if the project has several
        #[arg(long, value_name = "NAME")]
        set: Option<String>,
    },
    /// A harness with its examples and learned memory, as a project that `run` and `serve` work in
    Bundle {
        /// A folder that is new or empty
        folder: PathBuf,
        #[command(flatten)]
        using: Using,
    },
    /// A run's rollouts as ATIF trajectories, a file for each
    Atif(Atif),
    /// A run's calls with their rewards, as a data set that TRL loads
    Dataset(dataset::Args),
    /// The editor's instructions, to change and name as `skill` under [editor]
    Skill {
        /// [default: standard output]
        file: Option<PathBuf>,
    },
}

#[derive(clap::Args)]
struct Atif {
    /// A folder that is new or empty
    folder: PathBuf,
    #[command(flatten)]
    rollouts: Rollouts,
}

/// Which rollouts to write out.
#[derive(clap::Args)]
pub struct Rollouts {
    /// [default: the newest run that has scored rollouts]
    #[arg(long, value_name = "RUN")]
    from: Option<String>,
    /// Only this candidate: its number, name or hash, or `best`
    #[arg(long, value_name = "N")]
    candidate: Option<String>,
    /// The test split stays sealed unless it is named here
    #[arg(long, default_value = "search", value_parser = ["search", "test"])]
    split: String,
}

pub async fn run(args: Args, context: &Context) -> Result<Status, EngineError> {
    match args.what {
        What::Html(args) => reports::write(Form::Html, &args, context)?,
        What::Markdown(args) => reports::write(Form::Markdown, &args, context)?,
        What::Csv(args) => reports::write(Form::Csv, &args, context)?,
        What::Jsonl(args) => reports::write(Form::JsonLines, &args, context)?,
        What::Examples { set } => examples(set.as_deref(), context)?,
        What::Skill { file: None } => context.show(&json!({"skill": SKILL}), || SKILL.to_owned()),
        What::Skill { file: Some(file) } => {
            refuse_to_overwrite(&file)?;
            File::new(SKILL).write_to(&file).map_err(|error| InputError::unwritable(&file, &error))?;
            context.show(&json!({"path": file}), || {
                format!("Wrote it. Edit it, and add skill = {file:?} under [editor].\n")
            });
        }
        What::Atif(args) => atif(&args, context)?,
        What::Dataset(args) => dataset::write(&args, context)?,
        What::Bundle { folder, using } => {
            if !lorimer_engine::is_bundle(&folder) {
                refuse_to_overwrite(&folder)?;
            }
            let solver = using.solver("export", Some(json!("bundle")), context).await?;
            solver.write_bundle(&folder)?;
            let report = solver.engine.conclude(json!({"path": folder}), None, None)?;
            context.conclude(&report, || {
                format!("Wrote {0}. Try `lorimer -C {0} run \"a task\"`.\n", folder.display())
            });
        }
    }
    Ok(Status::Finished)
}

fn examples(set: Option<&str>, context: &Context) -> Result<(), EngineError> {
    let project = Project::load(context.config()?)?;
    let sets: Vec<&str> = project.sets().collect();
    let set = match (set, &sets[..]) {
        (None, [] | [_]) => sets.first().copied().unwrap_or_default(),
        (Some(set), _) if sets.contains(&set) => set,
        _ => {
            let problem = format!("the examples must come from one of the data sets: {}", sets.join(", "));
            return Err(InputError::new(problem, "Name it with --set.").into());
        }
    };
    let examples = project.pool(set).examples();
    let lines = || examples.iter().map(|example| json!(example).to_string() + "\n").collect();
    context.show(&json!({"examples": examples}), lines);
    Ok(())
}

fn nothing(problem: String) -> InputError {
    InputError::new(problem, "Run `lorimer eval` or `lorimer search`. `lorimer runs` lists the runs.")
}

impl Rollouts {
    pub fn find(&self, context: &Context) -> Result<(Archive, Run, Vec<Digest>, Split), EngineError> {
        let no_run = || nothing("no run in this project has scored rollouts".to_owned());
        let archive = context.archive()?.ok_or_else(no_run)?;
        let run = match &self.from {
            Some(name) => archive.run_named(name)?,
            None => {
                let mut runs = archive.runs()?.into_iter();
                runs.find(|run| archive.harnesses_run(run.id).is_ok_and(|all| !all.is_empty()))
                    .ok_or_else(no_run)?
            }
        };
        if self.split != "test" {
            reports::check_sealed(
                &archive,
                &run,
                "Export a newer run, or put the split back as it was.",
                context,
            )?;
        }
        let harnesses = match self.candidate.as_deref() {
            None => archive.harnesses_run(run.id)?,
            word => context.searched(Some(&run.name()))?.candidate(word)?.harness.into_iter().collect(),
        };
        Ok((archive, run, harnesses, if self.split == "test" { Split::Test } else { Split::Search }))
    }
}

fn atif(args: &Atif, context: &Context) -> Result<(), EngineError> {
    refuse_to_overwrite(&args.folder)?;
    let (archive, run, harnesses, split) = args.rollouts.find(context)?;
    let other = if split == Split::Test { "search" } else { "test" };
    let exported = trajectories::export(&archive, &run, &harnesses, split, &args.folder)?;
    if exported.trajectories == 0 {
        let problem = format!("{} has no such rollouts on the {} split", run.name(), split.name());
        return Err(match exported.other_split {
            0 => nothing(problem),
            _ => InputError::new(problem, format!("Pass --split {other} for those that it has.")),
        }
        .into());
    }
    let mut object = json!(exported);
    (object["run"], object["path"]) = (json!(run.name()), json!(args.folder));
    context.show(&object, || {
        let written = super::import::trajectories(exported.trajectories);
        let mut text = format!("Wrote {written} of {} to {}.\n", run.name(), args.folder.display());
        if exported.other_split > 0 {
            let rollouts = count(exported.other_split, "rollout");
            text += &format!("Left out {rollouts} of the {other} split. --split {other} writes those.\n");
        }
        if exported.outages > 0 {
            text += &format!("Left out {} lost to an outage.\n", count(exported.outages, "rollout"));
        }
        text
    });
    Ok(())
}

pub fn refuse_to_overwrite(path: &Path) -> Result<(), InputError> {
    if path.exists() && !path.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(
            InputError::new("it already exists", "Give another name, or remove it first.").in_file(path)
        );
    }
    Ok(())
}
