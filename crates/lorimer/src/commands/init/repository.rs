//! `init` in a git repository: its agent files become the harness, and its history and code the tasks.

use std::path::Path;
use std::sync::Arc;

use lorimer_core::InputError;
use lorimer_core::config::Config;
use lorimer_core::harness::{Files, Harness};
use lorimer_core::spend::Spend;
use lorimer_core::toml_file::TomlFile;
use lorimer_engine::archive::Account;
use lorimer_engine::{EngineError, Halt};
use lorimer_gateway::{Cap, Gateway, MemoryLedger};
use lorimer_history::{Drafted, Repository, SEARCH_FOLDER, TEST_FOLDER, Tooling};
use lorimer_runtime::Runtime;
use serde_json::json;
use toml_edit::{Array, DocumentMut, TableLike, table, value};

use super::adopt::Adoption;
use super::settings::{CLI_ROLLOUTS, Settings};
use super::size::{self, Size};
use super::{Args, already_exists, summary};
use crate::context::{Context, Status};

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
    let (discussions, mut warnings) = (flags.discussions()?, Vec::new());
    let sources = flags.sources(repository, &mut warnings)?;
    for (_, tooling) in &sources {
        settings.edit(|document| equip(document, tooling, root, &mut warnings));
    }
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
    let gateway = flags.uses_model().then_some(gateway).transpose()?;
    let no_sandbox = context.globals.no_sandbox;
    let start = |_| {
        Runtime::new(
            &config,
            lorimer_gateway::Gateway::keyless(&config)?,
            &Harness::new(Files::new()),
            no_sandbox,
        )
    };
    let runtime = sources.first().map(start).transpose()?;
    match &adoption {
        Some(adoption) => warnings.extend(adoption.settle(&config)?),
        None if args.model.as_ref().is_some_and(|model| *model != config.models["main"].model) => {
            warnings.push(format!("{} exists, so its model is kept. Edit it there", path.display()));
        }
        None => {}
    }
    settings.write(path)?;
    warnings.iter().for_each(|warning| context.terminal.tell(&format!("warning: {warning}")));

    let (size, mut drafted) = (runtime.as_ref().map(|_| Size::of(flags.tasks(), &config)), Vec::new());
    if let Some((runtime, size)) = runtime.as_ref().zip(size.as_ref()) {
        context.terminal.tell(&size.describe(&config, gateway.is_some()));
        drafted = flags.draft(&sources, &discussions, runtime, gateway, context).await?;
    }
    let search: usize = drafted.iter().map(|it| it.search_tasks).sum();
    let test: usize = drafted.iter().flat_map(|it| &it.test_units).sum();
    if search > 0 && test > 0 {
        // The user may have edited the file in the meantime.
        let mut settings = Settings { text: TomlFile::read(path)?.text };
        settings.edit(|document| {
            fill(document, "tasks", "search", SEARCH_FOLDER);
            fill(document, "tasks", "test", TEST_FOLDER);
        });
        settings.write(path)?;
    }

    let is_stopped = drafted.iter().any(|it| it.is_interrupted);
    let spend = Account { spend: drafted.iter().map(|it| it.spend).sum::<Spend>(), rollouts: 0 };
    let all: Vec<(&Repository, &Drafted)> = sources.iter().map(|(it, _)| it).zip(&drafted).collect();
    let (own, pooled): (Vec<_>, Vec<_>) = all.iter().copied().partition(|(it, _)| it.root() == root);
    let pooled = pooled.iter().map(
        |(from, it)| json!({"repository": from.root(), "history": it.history, "broken_code": it.broken_code}),
    );
    let object = json!({
        "config": path, "input": null, "target": null, "search_tasks": search, "test_tasks": test,
        "warnings": warnings, "runner": adoption.as_ref().map(|it| it.cli.name()),
        "agent_files": adoption.as_ref().map(|it| &it.found),
        "test_command": sources.iter().find(|(it, _)| it.root() == root).map(|(_, tooling)| &tooling.command),
        "history": own.first().map(|(_, it)| &it.history), "broken_code": own.first().map(|(_, it)| &it.broken_code),
        "pooled": pooled.collect::<Vec<_>>(), "planned": size, "detectable_gain": summary::detectable(&all),
        "run": null, "stopped": is_stopped.then(|| Halt::Interrupted.reason()), "spend": spend,
    });
    context.show(&object, || {
        let wrote = adoption.map(|it| format!("Wrote {} and {}\n", path.display(), it.summary()));
        let tasks = match all.is_empty() {
            false => summary::describe(&all, &config),
            true if flags.tasks() == 0 => "No tasks were drafted. `lorimer init` drafts them.\n".to_owned(),
            true => "No tasks yet, since it is not clear how the tests are run. Say so, as in:\n  \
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
    let rollouts = size::rollouts(args.history.tasks());
    if rollouts > CLI_ROLLOUTS {
        settings.edit(|document| document["budget"]["rollouts"] = value(rollouts as i64));
    }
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
    if document.get("grader").is_none_or(|grader| grader.get("parts").is_none()) {
        fill(document, "grader", "kind", "harbor");
    }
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

/// A gateway with the user's keys, under the cap less what drafting has already cost.
fn paying(config: &Config) -> Result<Gateway, InputError> {
    let cap = Cap { usd: config.budget.usd, spent: lorimer_history::spent_dollars(&config.root) };
    Gateway::new(config, Arc::new(MemoryLedger::default()), cap)
}
