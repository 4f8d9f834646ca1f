//! `init` on tasks that the user has: a file of examples, a folder of task folders, or none.

use std::fs;
use std::path::Path;

use lorimer_core::InputError;
use lorimer_core::data::{self, Guess, Kind};
use lorimer_core::harness::{SPEC_FILE, SYSTEM_FILE};
use lorimer_engine::EngineError;
use lorimer_history::{RUBRIC_KEY, Repository, Tooling};
use serde_json::json;

use super::adopt::Adoption;
use super::runner::{Cli, Runner};
use super::settings::{DOLLARS, Settings, put, relative};
use super::{Args, already_exists, logs, skill, table};
use crate::context::{Context, Status};

pub const LOCAL_MODEL: &str = "local/HuggingFaceTB/SmolLM2-135M-Instruct";
/// A file with fewer rows may have none on one side of the split.
const TOO_FEW_TO_COUNT_ON: usize = 30;
const NOT_SPLIT: &str = "there are too few tasks to hold some out. `eval` works, and `optimize` needs more: add rows, \
                         and change `search` to `path` under [tasks]";
const WORKER_PROMPT: &str = "Do the task with the tools that you have, in the working directory. Look at what is \
                             there first, and check your work by running it before you finish.\n";
const WORKER_SPEC: &str = "tools = [\"shell\"]\n";

pub fn run(
    args: &Args,
    repository: Option<&Repository>,
    path: &Path,
    folder: &Path,
    context: &Context,
) -> Result<Status, EngineError> {
    if path.exists() {
        return Err(already_exists(path));
    }
    let root = fs::create_dir_all(folder)
        .and_then(|()| folder.canonicalize())
        .map_err(|error| InputError::unwritable(folder, &error))?;
    let (folders, file) = match args.file.as_deref() {
        Some(folders) if folders.is_dir() => (Some(folders), None),
        file => (None, file),
    };
    let own = args.own.find(&root)?;
    let (guess, fields) = file.map(|file| own.guess(file, args)).transpose()?.unzip();
    let fields = fields.unwrap_or_default();
    let adoption = repository.map(|repository| Adoption::of(repository, args.runner)).transpose()?;
    let cli = adoption.as_ref().map(|it| it.cli).or(args.runner.and_then(Runner::cli));
    let model = args.model.clone().or(cli.map(|cli| cli.model(&root))).unwrap_or(LOCAL_MODEL.to_owned());

    let adapter = own.adapter(args.file.as_deref(), &fields)?;
    let skill = file.and_then(skill::tested_by).filter(|_| adapter.is_none());
    let opening = match (&adapter, &skill) {
        (Some(adapter), _) => adapter.settings.clone(),
        (None, Some(skill)) => skill::settings(skill, &root).text,
        (None, None) => adoption.as_ref().map_or_else(Settings::with_harness_folder, Settings::adopting).text,
    };
    let mut warnings = Vec::new();
    let mut settings = Settings { text: opening };
    if let Some((file, guess)) = file.zip(guess.as_ref()) {
        let is_split = guess.rows >= TOO_FEW_TO_COUNT_ON || can_be_split(file, guess, args, &root);
        table::describe(
            &mut settings,
            if is_split { "path" } else { "search" },
            file,
            guess,
            &args.reading,
            &root,
        );
        warnings.extend((!is_split).then(|| NOT_SPLIT.to_owned()));
    } else if let Some(folders) = folders {
        describe_folders(&mut settings, folders, &root);
    }
    if !fields.is_empty() {
        settings.edit(|document| document["tasks"]["input_format"] = toml_edit::value("json"));
    }
    if let Some(grader) = &own.grader {
        settings.edit(|document| drop(document.remove("grader")));
        settings.table("grader", grader.keys());
        // The settings name its files, so they are checked only once those are there.
        grader.write(guess.as_ref().map_or(&[], |it| &it.columns))?;
    }
    // A small model that is lost goes on and on, and a label needs few tokens.
    let has_labels =
        guess.as_ref().is_some_and(|it| matches!(it.kind, Kind::Labels(_)) && !it.is_conversation);
    let short = model.starts_with("local/") && has_labels && cli.is_none() && adapter.is_none();
    settings.model(&model, &args.server, short.then_some(32));
    match cli {
        Some(cli) => settings.search_with_cli(cli, path, &root)?,
        None if args.file.is_some() => {
            settings.search_with(&model, adapter.is_none() && skill.is_none(), path, &root)?
        }
        None => settings.budget(DOLLARS, None, path, &root)?,
    }
    args.usd.into_iter().for_each(|usd| settings.cap(usd));
    if let Some(repository) = repository.filter(|_| folders.is_some_and(logs::is_judged))
        && let Ok(Some(tooling)) = Tooling::find(repository, None)
    {
        settings.edit(|document| super::repository::equip(document, &tooling, &root, &mut warnings));
    }
    let config = settings.load(path, &root)?;
    let load = |tasks| data::load(tasks, &root, config.grader.needs_target());
    let data = config.tasks.as_ref().map(load).transpose().map_err(|error| logs::explain(error, folders))?;
    let data = data.unwrap_or_default();

    let harness = if let Some(adoption) = &adoption {
        warnings.extend(adoption.settle(&config)?);
        adoption.summary()
    } else if let Some(adapter) = &adapter {
        warnings.extend(adapter.warnings.clone());
        adapter.write()?;
        adapter.check(&settings.load(path, &root)?, &data.test)?;
        adapter.summary.clone()
    } else if let Some(skill) = &skill {
        let spec = cli.map(Cli::spec).filter(|_| !skill.join(SPEC_FILE).exists());
        spec.iter().try_for_each(|spec| put(&skill.join(SPEC_FILE), spec))?;
        "took the skill as the harness.".to_owned()
    } else if config.harness_folder().read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        "kept the harness folder that was here.".to_owned()
    } else {
        let prompt = folders.map_or_else(|| table::prompt(guess.as_ref(), &data), |_| WORKER_PROMPT.into());
        put(&config.harness_folder().join(SYSTEM_FILE), &prompt)?;
        let has_files = folders.is_some() || guess.as_ref().is_some_and(|guess| guess.files.is_some());
        let spec = cli.map(Cli::spec).or(has_files.then(|| WORKER_SPEC.to_owned()));
        spec.iter().try_for_each(|spec| put(&config.harness_folder().join(SPEC_FILE), spec))?;
        if spec.is_some() { "harness/." } else { "harness/system.md." }.to_owned()
    };
    settings.write(path)?;
    warnings.extend(settings.price_warning());

    if (folders.is_some() || adapter.is_some()) && model == LOCAL_MODEL {
        warnings
            .push("the default model is too small for work with tools. Set `model` in lorimer.toml".into());
    }
    let is_judged = |guess: &Guess| {
        own.grader.is_none() && matches!(guess.kind, Kind::Prose | Kind::Assertions { needs_judge: true })
    };
    let has_attachments = data.search.iter().any(|task| task.visible.attachments().next().is_some());
    if model == LOCAL_MODEL && (has_attachments || guess.as_ref().is_some_and(is_judged)) {
        warnings.push(
            "the default model can neither see images nor judge prose. Set `model` in lorimer.toml".into(),
        );
    }
    let notes = guess.iter().flat_map(|guess| &guess.notes);
    let notes = notes.filter(|note| !data.warnings.iter().any(|it| it.ends_with(*note)));
    warnings.extend(notes.chain(&data.warnings).cloned());
    warnings.iter().for_each(|warning| context.terminal.tell(&format!("warning: {warning}")));
    let (input, target) =
        (guess.as_ref().map(|it| &it.input), guess.as_ref().and_then(|it| it.target.as_ref()));
    let (search, test) = (data.search.len(), data.test.len());
    let grader = args.file.as_ref().map(|_| config.grader.label());
    let object = json!({"config": path, "input": input, "target": target, "grader": grader, "search_tasks": search, "test_tasks": test, "warnings": warnings});
    context.show(&object, || {
        let wrote = format!("Wrote {} and {harness}\n", path.display());
        let out = target.map(|target| format!(", `{target}` out")).unwrap_or_default();
        let columns = input.map(|input| format!("`{}` in{out}; ", input.join("`, `")));
        match args.file {
            Some(_) => format!(
                "{wrote}Tasks: {}{search} for search and {test} for test. Grader: {}.\n\
                 Read what it wrote, then run `lorimer check` and `lorimer optimize`.\n",
                columns.unwrap_or_default(),
                config.grader.label(),
            ),
            None => format!("{wrote}Try `lorimer run \"a task\"`. To score and improve it, add [tasks].\n"),
        }
    });
    Ok(Status::Finished)
}

/// Whether some rows of a small file fall on each side of the split.
fn can_be_split(file: &Path, guess: &Guess, args: &Args, root: &Path) -> bool {
    let mut trial = Settings { text: String::new() };
    table::describe(&mut trial, "path", file, guess, &args.reading, root);
    let tasks =
        trial.text.parse::<toml::Table>().ok().and_then(|mut all| all.remove("tasks")?.try_into().ok());
    tasks.is_some_and(|tasks: data::TaskSettings| data::load(&tasks, root, false).is_ok())
}

/// Whether task folders lie directly in `folder`.
pub fn holds_tasks(folder: &Path) -> bool {
    let mut entries = folder.read_dir().into_iter().flatten().flatten();
    entries.any(|entry| entry.path().join("instruction.md").is_file())
}

fn describe_folders(settings: &mut Settings, folder: &Path, root: &Path) {
    let folder = folder.canonicalize().unwrap_or_else(|_| folder.to_owned());
    let sides = ["search", "test"];
    let keys = match sides.iter().all(|side| holds_tasks(&folder.join(side))) {
        true => sides.map(|side| (side, Some(relative(&folder.join(side), root)))).into(),
        false => vec![("path", Some(relative(&folder, root)))],
    };
    settings.table("tasks", keys);
    let grader = match logs::is_judged(&folder) {
        true => vec![("kind", Some("judge".into())), ("rubric_column", Some(RUBRIC_KEY.into()))],
        false => vec![("kind", Some("harbor".into()))],
    };
    settings.table("grader", grader);
}
