//! `lorimer eval`.

use std::path::{Path, PathBuf};

use lorimer_core::InputError;
use lorimer_core::config::{self, Config};
use lorimer_core::harness::Harness;
use lorimer_core::stats::Verdict;
use lorimer_core::task::Split;
use lorimer_engine::report::{EvalFindings, Report};
use lorimer_engine::{Engine, EngineError, Evaluation, Options, Project, Selection, calibration};
use lorimer_viewer::document::{Document, terminal};
use serde_json::json;

use crate::context::{Choice, Context, Spending, Status, between};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("other").args(["against", "proposed"]))]
pub struct Args {
    /// Each look at the test split is counted
    #[arg(long, default_value = "search", value_parser = ["search", "test"])]
    split: String,
    /// Compare with the harness in this folder, task by task
    #[arg(long, value_name = "FOLDER")]
    against: Option<PathBuf>,
    /// Compare the harness in this checkout of the project, such as a pull request's, with your own. It is confined as an editor's is
    #[arg(long, value_name = "FOLDER", conflicts_with_all = ["harness", "from"])]
    proposed: Option<PathBuf>,
    /// With --proposed: let it use the credentials that the settings give an agent, and run with no dollar cap
    #[arg(long, requires = "proposed", conflicts_with = "against")]
    trust_author: bool,
    /// Exit with status 4 if the verdict is `worse`
    #[arg(long, requires = "other")]
    fail_on_regression: bool,
    /// Run nothing, and measure the grader against the grades that you marked in the viewer, and those in FILE: a CSV from
    /// `export`, with `label` filled in
    #[arg(long, value_name = "FILE", conflicts_with_all = ["other", "split", "trials", "limit", "group"])]
    labels: Option<Option<PathBuf>>,
    #[command(flatten)]
    sample: Sample,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    spending: Spending,
}

/// Which tasks to run, and how often.
#[derive(clap::Args)]
pub struct Sample {
    /// Rollouts of each task
    #[arg(long, default_value_t = 1, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=500))]
    pub trials: u32,
    /// Use only this many tasks, spread over the whole split
    #[arg(long, value_name = "N", value_parser = between(1, u32::MAX.into()))]
    limit: Option<usize>,
    /// Use only the tasks of this group
    #[arg(long, value_name = "G")]
    pub group: Option<String>,
    /// Varies the order in which a search races tasks. The split has its own seed, under [tasks]
    #[arg(long, default_value_t = 0, value_name = "N")]
    pub seed: u64,
}

impl Sample {
    pub fn selection(&self) -> Selection {
        Selection { group: self.group.clone(), limit: self.limit }
    }
}

pub async fn run(args: Args, context: &Context) -> Result<Status, EngineError> {
    let mut project = context.project(&args.choice)?;
    let split = if args.split == "test" { Split::Test } else { Split::Search };
    let evaluation = Evaluation { split, selection: args.sample.selection(), trials: args.sample.trials };
    project.select(split, &evaluation.selection)?;
    let options = context.options(&args.spending);
    if let Some(file) = &args.labels {
        let done = Engine::open(project, calibration::COMMAND, &json!("labels"), options)?
            .calibrate(file.as_deref())
            .await?;
        return Ok(context.conclude(&done, || terminal::document(&Document::of(&done), &done.run)));
    }
    let done = match (&args.against, &args.proposed) {
        (None, None) => Engine::open(project, "eval", &evaluation, options)?.evaluate(&evaluation).await?,
        (None, Some(checkout)) => {
            let (proposed, warnings) = project.read_proposed(checkout)?;
            if proposed == project.harness {
                let object = json!({"run": null, "comparison": {"verdict": Verdict::Unchanged}});
                context.show(&object, || "The two harnesses are the same, so nothing was run.\n".to_owned());
                return Ok(Status::Finished);
            }
            if !args.trust_author {
                project.check_safe_for_strangers()?;
            }
            let own = project.harness.clone();
            project.chosen = Some(proposed);
            project.warnings.extend(warnings.into_iter().map(|it| format!("In the proposed harness, {it}")));
            compare(project, &evaluation, &own, options).await?
        }
        (Some(folder), _) => {
            // Another checkout's copy of the harness is the same part of its folder.
            let folder = harness_in(folder, &project.config);
            let folder = folder.canonicalize().map_err(|error| InputError::unreadable(&folder, &error))?;
            let mut own = project.config.clone();
            own.harness.clone_from(&folder);
            let (against, _) = project.read_harness(&own, &folder)?;
            compare(project, &evaluation, &against, options).await?
        }
    };
    let status = context.report(&done);
    let is_worse = done.findings.comparison.as_ref().is_some_and(|it| it.verdict == Some(Verdict::Worse));
    Ok(if args.fail_on_regression && is_worse { Status::Regressed } else { status })
}

/// `folder` is a harness, or another checkout of the whole project.
fn harness_in(folder: &Path, config: &Config) -> PathBuf {
    match config.harness_folder().strip_prefix(&config.root) {
        Ok(inside) if folder.join(config::FILE_NAME).is_file() => folder.join(inside),
        _ => folder.to_owned(),
    }
}

pub async fn compare(
    project: Project,
    evaluation: &Evaluation,
    against: &Harness,
    options: Options,
) -> Result<Report<EvalFindings>, EngineError> {
    let mut identity = json!({"evaluation": evaluation, "against": against.id()});
    if let Some(whole) = &options.part_of {
        identity["part_of"] = whole.command.into();
    }
    Engine::open(project, "eval", &identity, options)?.compare(evaluation, against).await
}
