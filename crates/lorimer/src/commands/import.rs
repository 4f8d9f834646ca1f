//! `lorimer import`.

use std::path::{Path, PathBuf};

use lorimer_core::InputError;
use lorimer_core::config::ViewLevel;
use lorimer_core::text::{count, one_line, printable};
use lorimer_engine::archive::Archive;
use lorimer_engine::trajectories::{self, Imports};
use lorimer_engine::{EngineError, Project};
use lorimer_history::{ImportedTasks, Repository};
use serde_json::json;

use crate::context::{Context, Status};

/// Longer lists are cut in the text.
const NAMES_SHOWN: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Files or folders: sessions of Claude Code, Codex or OpenCode, OpenTelemetry spans, logs of chat requests, pull
    /// requests from `gh`, ATIF, or .lorimer/served
    #[arg(value_name = "PATH", required_unless_present_any = ["clear", "tasks"])]
    paths: Vec<PathBuf>,
    /// Write a task folder here for each import in which the user corrected the agent
    #[arg(long, value_name = "FOLDER")]
    tasks: Option<PathBuf>,
    /// Forget every trajectory imported so far
    #[arg(long, conflicts_with_all = ["paths", "tasks"])]
    clear: bool,
}

pub async fn run(args: Args, context: &Context) -> Result<Status, EngineError> {
    // Imports may come before any tasks, and so before lorimer.toml.
    let is_project = context.config_path().is_ok();
    let here = || std::env::current_dir().map_err(|error| InputError::unreadable(Path::new("."), &error));
    let folder = if is_project { context.root()? } else { here()? };
    // Only tasks need git.
    let repository =
        Repository::around(&folder).or_else(|it| if args.tasks.is_some() { Err(it) } else { Ok(None) })?;
    let root = repository.as_ref().filter(|_| !is_project).map_or(folder.as_path(), Repository::root);
    if args.clear {
        let cleared = Archive::find(root)?.map(|archive| archive.clear_imports()).transpose()?.unwrap_or(0);
        context.show(&json!({"cleared": cleared}), || format!("Forgot {}.\n", trajectories(cleared)));
        return Ok(Status::Finished);
    }
    let found = lorimer_transcripts::find(&args.paths)?;
    let project =
        (is_project && !args.paths.is_empty()).then(|| Project::load(context.config()?)).transpose()?;
    let archive = Archive::open(root)?;
    let mut imports = trajectories::import(project.as_ref(), &archive, found)?;
    if project.is_some_and(|project| project.config.editor.view != ViewLevel::Traces) {
        imports
            .warnings
            .insert(0, "editors see imports only with view = \"traces\" under [editor]".to_owned());
    }
    let tell = |warning: &str| context.terminal.tell(&format!("warning: {}", printable(warning)));
    imports.warnings.iter().take(NAMES_SHOWN).for_each(|warning| tell(warning));
    if imports.warnings.len() > NAMES_SHOWN {
        tell(&format!("{} more could not be read. --json lists them", imports.warnings.len() - NAMES_SHOWN));
    }
    let write = |folder| ImportedTasks::write(&archive, repository.as_ref(), folder);
    let tasks = args.tasks.as_deref().map(write).transpose()?;
    let (mut object, total) = (json!(imports), archive.import_count()?);
    (object["total"], object["tasks"]) = (total.into(), json!(tasks));
    context.show(&object, || {
        let read = (!args.paths.is_empty()).then(|| describe(&imports, total));
        let made = tasks
            .as_ref()
            .zip(args.tasks.as_deref())
            .map(|(it, folder)| describe_tasks(it, folder, is_project));
        read.into_iter().chain(made).collect()
    });
    Ok(Status::Finished)
}

fn describe(Imports { imported, formats, updated, known, withheld, .. }: &Imports, total: usize) -> String {
    let mut text = format!("Imported {}", trajectories(*imported));
    if !formats.is_empty() {
        let formats: Vec<_> =
            formats.iter().map(|(format, number)| format!("{}: {number}", format.name())).collect();
        text += &format!(" ({})", formats.join(", "));
    }
    if *updated > 0 {
        text += &format!(", updated {updated} that had grown");
    }
    if *known > 0 {
        text += &format!(", and had {known} already");
    }
    text += &format!(". The archive now has {total}, and editors read the newest.\n");
    if !withheld.is_empty() {
        text += &format!("Left out {} with text from the test split:\n", withheld.len());
        text.extend(withheld.iter().take(NAMES_SHOWN).map(|source| format!("  {}\n", one_line(source, 200))));
    }
    if withheld.len() > NAMES_SHOWN {
        text += "  --json lists the rest.\n";
    }
    text
}

fn describe_tasks(tasks: &ImportedTasks, folder: &Path, is_project: bool) -> String {
    let folder = one_line(&folder.display().to_string(), 200);
    let mut text = format!("Wrote {} to {folder}", count(tasks.written, "task"));
    if tasks.kept > 0 {
        text += &format!(", and left as they were the {} that it had", tasks.kept);
    }
    text += if tasks.is_full { ". That is the limit, so older imports were not looked at.\n" } else { ".\n" };
    text.extend(
        tasks.passed_over.iter().map(|(reason, number)| format!("  Passed over {number} {reason}.\n")),
    );
    if tasks.written + tasks.kept > 0 {
        // A project has one grader, and these need a judge.
        let beside = if is_project { " -C lorimer.imported.toml" } else { "" };
        text +=
            &format!("Review the criteria in each task.toml, then run `lorimer init {folder}{beside}`.\n");
    }
    text
}

pub fn trajectories(number: usize) -> String {
    format!("{number} {}", if number == 1 { "trajectory" } else { "trajectories" })
}
