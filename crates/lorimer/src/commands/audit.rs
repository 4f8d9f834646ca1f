//! `lorimer audit`.

use std::path::{Path, PathBuf};

use lorimer_audit::{Model, Survey, Target};
use lorimer_core::InputError;
use lorimer_core::config::{self, Config};
use lorimer_core::figures::dollars;
use lorimer_core::spend::Role;
use lorimer_core::task::Split;
use lorimer_engine::{EngineError, Evaluation, Project, Selection};
use lorimer_gateway::{Gateway, is_on_this_machine};

use super::init::{Server, Settings};
use crate::context::{Context, Spending, Status, between};

/// The most that the model spends, unless the user says otherwise or the project's cap is lower.
const DOLLARS: f64 = 5.0;

#[derive(clap::Args)]
pub struct Args {
    /// Transcripts, or a folder of them, in any format that `import` reads. May be given more than once
    #[arg(long, value_name = "PATH", num_args = 1..)]
    transcripts: Vec<PathBuf>,
    /// Have this model read the rules and the transcripts, as openai/NAME, anthropic/NAME or gemini/NAME [default:
    /// the project's editor model, if its key is set]
    #[arg(long)]
    model: Option<String>,
    #[command(flatten)]
    server: Server,
    /// Call no model, even in a project that has one
    #[arg(long, conflicts_with = "model")]
    no_model: bool,
    /// The most that the model may spend on reading, in US dollars [default: 5, or the project's cap if that is lower]
    #[arg(long, value_name = "USD", value_parser = super::train::number(0.0, 1e6))]
    usd: Option<f64>,
    /// Compare the agent with and without its files, on the project's search tasks and under its cap
    #[arg(long)]
    measure: bool,
    /// With --measure: rollouts of each task on each side
    #[arg(long, default_value_t = 1, value_name = "N", requires = "measure", value_parser = clap::value_parser!(u32).range(1..=500))]
    trials: u32,
    /// With --measure: use only this many tasks
    #[arg(long, value_name = "N", requires = "measure", value_parser = between(1, u32::MAX.into()))]
    limit: Option<usize>,
    #[command(flatten)]
    spending: Spending,
}

pub async fn run(args: Args, context: &Context) -> Result<Status, EngineError> {
    let named = context.globals.config.as_deref();
    let path =
        context.config_path().ok().filter(|path| path.exists() || named.is_some_and(|it| !it.is_dir()));
    let config = path.map(|path| Config::load(&path)).transpose()?;
    let start = named.map(|named| config.as_ref().map_or(named, |config| &config.root));
    let start = start.unwrap_or(Path::new(".")).to_owned();
    let target = Target::find(&start, config)?;
    let selection = Selection { group: None, limit: args.limit };
    let evaluation = Evaluation { split: Split::Search, selection, trials: args.trials };
    let project = args.measure.then(|| with_tasks(&target, &evaluation, context)).transpose()?;
    let model = model(&args, &target, context)?;
    let has_model = model.is_some();
    let survey = Survey::take(target, &args.transcripts, model)?;
    // Until here nothing is spent, and Ctrl-C ends the process at once.
    let options = context.options(&args.spending);
    let mut report = survey.conclude(&options).await?;
    if let Some(project) = project.filter(|_| report.halt.is_none()) {
        lorimer_audit::measure(project, &evaluation, &mut report, options).await?;
    }
    report.warnings.iter().for_each(|warning| context.terminal.tell(&format!("warning: {warning}")));
    let more = [
        (
            report.findings.sessions.read == 0,
            "`--transcripts PATH` adds what agents keep getting wrong, and what that costs.\n",
        ),
        (
            !has_model && !args.no_model,
            "`--model NAME` adds rules that conflict or are broken, and corrections that people repeat.\n",
        ),
    ];
    let more: String = more.iter().filter(|(is_missing, _)| *is_missing).map(|(_, line)| *line).collect();
    Ok(context.conclude(&report, || {
        format!("{}\n{more}", lorimer_audit::text(&report, false)).trim_end().to_owned() + "\n"
    }))
}

/// The project, once it is sure that it can be measured.
fn with_tasks(target: &Target, evaluation: &Evaluation, context: &Context) -> Result<Project, InputError> {
    let config = target.config.clone().filter(|config| config.tasks.is_some()).ok_or_else(|| {
        InputError::new(
            "--measure needs tasks, and there are none",
            "Run `lorimer init` to draft them, or leave out --measure.",
        )
    })?;
    let project = Project::load(config)?;
    project.select(evaluation.split, &evaluation.selection)?;
    project.validate(context.globals.no_sandbox)?;
    Ok(project)
}

/// The model that is named, or else the project's. An audit is still of use without that one, so it may be unusable.
fn model(args: &Args, target: &Target, context: &Context) -> Result<Option<Model>, InputError> {
    let own = target.config.as_ref();
    let usd = args
        .usd
        .unwrap_or_else(|| own.and_then(|config| config.budget.usd).map_or(DOLLARS, |cap| cap.min(DOLLARS)));
    let model = match (&args.model, own) {
        (Some(name), _) => {
            let mut settings = Settings { text: String::new() };
            settings.model(name, &args.server, None);
            let config = settings.load(Path::new(config::FILE_NAME), &target.root);
            let remedy =
                "Give its rates with --price, in US dollars for a million tokens, such as --price 2,0.2,10.";
            config.and_then(|config| capped(config, usd, remedy)).map_err(|it| InputError {
                file: None,
                line: None,
                ..it
            })?
        }
        _ if args.server.base_url.is_some() || args.server.price.is_some() => {
            return Err(InputError::new(
                "--base-url and --price are for a model that --model names",
                "Add --model NAME.",
            ));
        }
        // A model that runs in this process is too small for this work.
        (None, Some(own))
            if !args.no_model
                && own.model(Role::Editor).is_some_and(|it| !it.model.starts_with("local/")) =>
        {
            let remedy = "Add `price` to its table in lorimer.toml.";
            match lorimer_runtime::clis::check_agent_editor(own)
                .and_then(|()| capped(own.clone(), usd, remedy))
            {
                Ok(model) => model,
                Err(error) => {
                    context
                        .terminal
                        .tell(&format!("warning: the project's model is not used: {}", error.problem));
                    return Ok(None);
                }
            }
        }
        _ => return Ok(None),
    };
    let cap = model.usd.map_or("It is on this machine, and taken to be free".to_owned(), |usd| {
        format!("The cap is {}", dollars(usd))
    });
    context
        .terminal
        .tell(&format!("{} will read the instructions and any transcripts. {cap}.", model.name()));
    Ok(Some(model))
}

/// As in `init`, a server on this machine whose price is not known is taken to be free.
fn capped(config: Config, usd: f64, price_remedy: &str) -> Result<Model, InputError> {
    let is_priced = Gateway::keyless(&config)?.price(Role::Editor).is_some();
    match config.model(Role::Editor) {
        Some(model) if !is_priced && !is_on_this_machine(model) => Err(InputError::new(
            format!("the price of {} is unknown, so the cap cannot be kept", model.model),
            price_remedy,
        )),
        _ => Model::new(config, is_priced.then_some(usd)),
    }
}
