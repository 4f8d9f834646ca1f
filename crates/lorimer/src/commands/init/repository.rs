//! `init` in a git repository: its agent files become the harness, and its history the tasks.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use lorimer_core::config::Config;
use lorimer_core::figures::dollars;
use lorimer_core::harness::{Files, Harness};
use lorimer_core::text::{self, count};
use lorimer_core::toml_file::TomlFile;
use lorimer_core::{InputError, decode};
use lorimer_engine::archive::Account;
use lorimer_engine::{EngineError, Halt};
use lorimer_gateway::{Cap, Gateway, MemoryLedger};
use lorimer_history::{Drafted, Drafting, End, Limits, Repository, SEARCH_FOLDER, TEST_FOLDER, Tooling};
use lorimer_runtime::Runtime;
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use toml_edit::{Array, DocumentMut, TableLike, table, value};

use super::adopt::Adoption;
use super::settings::Settings;
use super::{Args, already_exists};
use crate::context::{Context, Status, between};

/// With fewer on a side, only a sweeping gain can be told from chance.
const FEW_TASKS: usize = 10;

#[derive(clap::Args)]
#[command(next_help_heading = "Drafting tasks from a repository's history")]
pub struct History {
    /// The shell command that runs the tests. {tests} in it stands for the test files that a commit changes
    /// [default: the last one given, or else detected]
    #[arg(long, value_name = "COMMAND", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    test: Option<String>,
    /// Look no further back than this many commits
    #[arg(long, default_value_t = 1000, value_name = "N", value_parser = between(1, 1_000_000))]
    commits: usize,
    /// Stop at this many tasks. 0 only adopts the agent files
    #[arg(long, default_value_t = 40, value_name = "N", value_parser = between(0, 10_000))]
    tasks: usize,
    /// Stop after this long
    #[arg(long, default_value_t = 30, value_name = "N", value_parser = between(1, 10_080))]
    minutes: usize,
    /// Pass over a commit that changes more lines of code than this
    #[arg(long, default_value_t = 400, value_name = "N", value_parser = between(1, 1_000_000))]
    lines: usize,
    /// Try again the commits that gave no task, or whose task you deleted
    #[arg(long)]
    new: bool,
    /// Have the editor's model write each new instruction, at one call a task
    #[arg(long)]
    reword: bool,
}

impl History {
    pub fn is_asked_for(&self) -> bool {
        self.test.is_some() || self.new || self.reword
    }

    fn limits(&self) -> Limits {
        let Self { commits, tasks, lines, minutes, .. } = *self;
        Limits { commits, tasks, lines, time: Duration::from_secs(60 * minutes as u64) }
    }
}

pub async fn run(
    args: &Args,
    repository: &Repository,
    path: &Path,
    context: &Context,
) -> Result<Status, EngineError> {
    let (root, flags) = (repository.root(), &args.history);
    let adoption = (!path.exists()).then(|| Adoption::of(repository, args.runner)).transpose()?;
    let mut settings = match &adoption {
        Some(adoption) => begin(args, adoption, path, root)?,
        None => resume(path)?,
    };
    let command = flags.test.clone().or_else(|| lorimer_history::last_command(root));
    let tooling = if flags.tasks == 0 { None } else { Tooling::find(repository, command.as_deref())? };
    let mut warnings = tooling.iter().flat_map(|tooling| tooling.warnings.clone()).collect::<Vec<_>>();
    tooling
        .iter()
        .for_each(|tooling| settings.edit(|document| equip(document, tooling, root, &mut warnings)));
    let config = settings.load(path, root)?;

    // All that can be refused is refused before anything is written.
    let gateway = paying(&config);
    if let Err(error) = &gateway {
        let is_vendors = args.model.is_none() && args.server.base_url.is_none();
        let sign_in = adoption.as_ref().filter(|_| is_vendors).and_then(|it| it.cli.sign_in());
        let other_way = sign_in.map(|file| {
            format!("\nOr, to use your plan, add main = \"{file}\" under [subscription]. Read docs/agent-clis.md first.")
        });
        warnings.push(format!("{}\n{}{}", error.problem, error.remedy, other_way.unwrap_or_default()));
    }
    let reword = flags.reword.then_some(gateway).transpose()?;
    let no_sandbox = context.globals.no_sandbox;
    let start = |_| {
        Runtime::new(
            &config,
            lorimer_gateway::Gateway::keyless(&config)?,
            &Harness::new(Files::new()),
            no_sandbox,
        )
    };
    let runtime = tooling.as_ref().map(start).transpose()?;
    match &adoption {
        Some(adoption) => warnings.extend(adoption.settle(&config)?),
        None if args.model.as_ref().is_some_and(|model| *model != config.models["main"].model) => {
            warnings.push(format!("{} exists, so its model is kept. Edit it there", path.display()));
        }
        None => {}
    }
    settings.write(path)?;
    warnings.iter().for_each(|warning| context.terminal.tell(&format!("warning: {warning}")));

    let mut drafted = None;
    if let Some((tooling, runtime)) = tooling.as_ref().zip(runtime.as_ref()) {
        let stop = interruption();
        context.terminal.tell(&format!(
            "Drafting tasks from the history with `{}`. Ctrl-C stops, and the same command goes on.",
            tooling.command
        ));
        let (limits, retry, progress) = (flags.limits(), flags.new, &*context.terminal);
        let drafting = Drafting { repository, tooling, runtime, limits, retry, reword, progress };
        drafted = Some(drafting.run(stop).await?);
    }
    let (search, test) = drafted.as_ref().map_or((0, 0), |it| (it.search_tasks, it.test_tasks));
    if search > 0 && test > 0 {
        // The user may have edited the file in the meantime.
        let mut settings = Settings { text: TomlFile::read(path)?.text };
        settings.edit(|document| {
            fill(document, "tasks", "search", SEARCH_FOLDER);
            fill(document, "tasks", "test", TEST_FOLDER);
        });
        settings.write(path)?;
    }

    let is_stopped = drafted.as_ref().is_some_and(|it| it.ended == End::Interrupted);
    let spend = Account { spend: drafted.as_ref().map(|it| it.spend).unwrap_or_default(), rollouts: 0 };
    let object = json!({
        "config": path, "input": null, "target": null, "search_tasks": search, "test_tasks": test,
        "warnings": warnings, "runner": adoption.as_ref().map(|it| it.cli.name()),
        "agent_files": adoption.as_ref().map(|it| &it.found), "test_command": tooling.as_ref().map(|it| &it.command),
        "history": drafted, "run": null, "stopped": is_stopped.then(|| Halt::Interrupted.reason()), "spend": spend,
    });
    context.show(&object, || {
        let wrote = adoption.map(|it| format!("Wrote {} and {}\n", path.display(), it.summary()));
        let tasks = match &drafted {
            Some(drafted) => describe(drafted, &config),
            None if flags.tasks == 0 => "No tasks were drafted. `lorimer init` drafts them.\n".to_owned(),
            None => "No tasks yet, since it is not clear how the tests are run. Say so, as in:\n  \
                     lorimer init --test \"make check\"\n"
                .to_owned(),
        };
        wrote.unwrap_or_default() + &tasks
    });
    if is_stopped {
        context.terminal.tell(&format!("Stopped: {}", Halt::Interrupted));
    }
    Ok(if is_stopped { Status::Stopped } else { Status::Finished })
}

fn begin(args: &Args, adoption: &Adoption, path: &Path, root: &Path) -> Result<Settings, InputError> {
    let mut settings = Settings::adopting(adoption);
    settings.model(&args.model.clone().unwrap_or_else(|| adoption.cli.model(root)), &args.server, None);
    settings.search_with_cli(adoption.cli, path, root)?;
    Ok(settings)
}

/// The settings of a project that an earlier `init` began, whose tasks are still the drafted ones.
fn resume(path: &Path) -> Result<Settings, EngineError> {
    let file = TomlFile::read(path)?;
    let keys: toml::Table = file.parse()?;
    let is_drafted =
        |tasks: &toml::Value| tasks.get("search").and_then(|it| it.as_str()) == Some(SEARCH_FOLDER);
    match keys.get("tasks").map_or(keys.contains_key("include"), is_drafted) {
        true => Ok(Settings { text: file.text }),
        false => Err(already_exists(path)),
    }
}

/// Lets every sandbox run the project's tests.
pub fn equip(document: &mut DocumentMut, tooling: &Tooling, root: &Path, warnings: &mut Vec<String>) {
    fill(document, "grader", "kind", "harbor");
    if let Some(megabytes) = tooling.memory_mb() {
        fill(document, "sandbox", "memory_mb", megabytes as i64);
    }
    let listed = document.get("sandbox").and_then(|sandbox| sandbox.get("read")?.as_array());
    let listed: Vec<String> =
        listed.into_iter().flatten().filter_map(|it| Some(it.as_str()?.into())).collect();
    // The file may come from another machine, whose toolchains lie elsewhere.
    let (mut read, gone): (Vec<_>, Vec<_>) = listed.iter().cloned().partition(|it| root.join(it).exists());
    warnings
        .extend(gone.iter().map(|path| format!("{path} does not exist, and is taken off `sandbox.read`")));
    for path in &tooling.read {
        if !read.iter().any(|known| root.join(known) == *path) {
            read.push(path.strip_prefix(root).unwrap_or(path).to_string_lossy().into_owned());
        }
    }
    if let Some(sandbox) = (read != listed).then(|| section(document, "sandbox")).flatten() {
        let mut array: Array = read.into_iter().collect();
        array.iter_mut().for_each(|path| path.decor_mut().set_prefix("\n    "));
        array.set_trailing_comma(true);
        array.set_trailing("\n");
        sandbox.insert("read", value(array));
    }
}

/// Sets a key that the user has not.
fn fill(document: &mut DocumentMut, name: &str, key: &str, default: impl Into<toml_edit::Value>) {
    if let Some(keys) = section(document, name) {
        keys.entry(key).or_insert(value(default));
    }
}

fn section<'a>(document: &'a mut DocumentMut, name: &str) -> Option<&'a mut dyn TableLike> {
    document.entry(name).or_insert_with(table).as_table_like_mut()
}

/// A gateway with the user's keys, under the cap less what rewording has already cost.
fn paying(config: &Config) -> Result<Gateway, InputError> {
    let cap = Cap { usd: config.budget.usd, spent: lorimer_history::rewording_dollars(&config.root) };
    Gateway::new(config, Arc::new(MemoryLedger::default()), cap)
}

/// Ends at the first Ctrl-C or request to terminate from now on.
fn interruption() -> impl Future<Output = ()> {
    let signals = signal(SignalKind::interrupt()).ok().zip(signal(SignalKind::terminate()).ok());
    async move {
        let Some((mut ctrl_c, mut terminate)) = signals else { return std::future::pending().await };
        tokio::select! { _ = ctrl_c.recv() => {}, _ = terminate.recv() => {} }
    }
}

fn describe(drafted: &Drafted, config: &Config) -> String {
    let Drafted { tasks, search_tasks: search, test_tasks: test, .. } = *drafted;
    let mut text = format!("History: {tasks} of {} gave a task.\n", count(drafted.commits, "commit"));
    for (reason, commits) in &drafted.passed_over {
        let _ = writeln!(text, "{commits:>6}  {}", reason.describe());
    }
    text += match drafted.ended {
        End::History if config.root.join(".git/shallow").exists() => {
            "This clone is shallow. For more, run `git fetch --unshallow`.\n"
        }
        End::History | End::Interrupted => "",
        End::Commits => "For more, raise --commits.\n",
        End::Tasks => "For more, raise --tasks.\n",
        End::Time => "The time ran out. Repeat the command for more.\n",
        End::Failures => "It stopped since the tests failed at many commits in a row.\n",
    };
    if drafted.spend.calls > 0 {
        let _ = writeln!(
            text,
            "Rewording: {}, {}.",
            count(drafted.spend.calls, "call"),
            dollars(drafted.spend.usd)
        );
    }
    if let Some(log) = drafted.failure_log.as_ref().filter(|_| tasks == 0) {
        let output = decode::lossy(&fs::read(log).unwrap_or_default());
        let _ = writeln!(
            text,
            "The tests run in a sandbox, with no network and only what git tracks. At the newest commit that \
             failed they said:\n\n{}\n\nInstall what is missing, list it as `read` under [sandbox], or give another \
             command with --test.",
            text::clip(output.trim(), 1200)
        );
    }
    if search == 0 || test == 0 {
        return text + "A search needs at least two tasks. You can also name your own under [tasks].\n";
    }
    let _ = writeln!(
        text,
        "Tasks: the older {search} for search and the newer {test} for test, in .lorimer/tasks/."
    );
    if test < FEW_TASKS {
        text += "With so few, expect an inconclusive verdict.\n";
    }
    let cap =
        config.budget.usd.map(|usd| format!(", which spends at most {}", dollars(usd))).unwrap_or_default();
    text + &format!("Read lorimer.toml and an instruction or two, then run `lorimer optimize`{cap}.\n")
}
