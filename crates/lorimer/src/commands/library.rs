//! `lorimer library`.

use std::path::PathBuf;

use lorimer_core::InputError;
use lorimer_core::text::{count, one_line};
use lorimer_engine::EngineError;
use lorimer_engine::archive::{Archive, RunId};
use lorimer_methods::refine::library::{self, Entry};
use lorimer_viewer::document::terminal::table;
use serde_json::json;

use crate::context::{Context, Status};

#[derive(clap::Args)]
pub struct Args {
    /// [default: list]
    #[command(subcommand)]
    action: Option<Action>,
    /// Only this domain's entries. For `import`: the domain to put them all in
    #[arg(long, value_name = "NAME", global = true)]
    domain: Option<String>,
    /// The library of this `--published` run, in place of the one that lasts
    #[arg(long, value_name = "RUN", global = true)]
    run: Option<String>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the entries, oldest first
    List,
    /// Print an entry, and say where its harness is
    #[command(alias = "show")]
    Read {
        /// The start of its id
        id: String,
    },
    /// Delete entries, so that no later task sees them
    Delete {
        /// The start of each one's id
        #[arg(required_unless_present = "all")]
        ids: Vec<String>,
        /// Every entry, or with --domain every entry of that
        #[arg(long, conflicts_with = "ids")]
        all: bool,
    },
    /// Write the entries to a new or empty folder
    Export { folder: PathBuf },
    /// Add the entries of an exported folder. One whose id is already here is left as it is
    Import { folder: PathBuf },
}

pub async fn run(args: Args, context: &Context) -> Result<Status, EngineError> {
    if let Some(Action::Import { folder }) = &args.action {
        if args.run.is_some() {
            let remedy = "To give entries to one run, pass --library FOLDER to `refine`.";
            return Err(InputError::new("`import` adds to the library that lasts", remedy).into());
        }
        let (config, mut entries) = (context.config()?, library::read(folder)?);
        for (entry, _) in &mut entries {
            entry.domain = args.domain.clone().unwrap_or(entry.domain.clone());
        }
        let added = library::add(&Archive::open(&config.root)?, RunId::PROJECT, &entries)?;
        let known = entries.len() - added;
        context.show(&json!({"imported": added, "already_here": known}), || {
            format!("Imported {added} of {}; {known} already here.\n", entries.len())
        });
        return Ok(Status::Finished);
    }
    let archive = context.archive()?;
    let run = args
        .run
        .as_deref()
        .map(|name| context.run(Some(name), false))
        .transpose()?
        .map_or(RunId::PROJECT, |(_, run)| run.id);
    let mut entries =
        archive.as_ref().map(|archive| library::ENTRIES.all(archive, run)).transpose()?.unwrap_or_default();
    entries.retain(|entry| args.domain.as_ref().is_none_or(|domain| *domain == entry.domain));
    match (args.action.unwrap_or(Action::List), archive.filter(|_| !entries.is_empty())) {
        (Action::List, _) => context.show(&json!({"entries": entries}), || list(&entries)),
        (Action::Read { id }, Some(archive)) => {
            let entry = find(&entries, &id)?;
            let (mut object, path) =
                (json!(entry), archive.harness_folder(&archive.harness(entry.harness)?)?);
            object["path"] = json!(path);
            context.show(&object, || format!("{}\nIts harness is in {}\n", entry.page(), path.display()));
        }
        (Action::Delete { ids, all }, Some(archive)) => {
            let named = ids.iter().map(|id| find(&entries, id)).collect::<Result<Vec<_>, _>>()?;
            let ids: Vec<&str> =
                entries.iter().filter(|it| all || named.contains(it)).map(|it| it.id.as_str()).collect();
            library::delete(&archive, run, &ids)?;
            context
                .show(&json!({"deleted": ids}), || format!("Deleted {} of {}.\n", ids.len(), entries.len()));
        }
        (Action::Export { folder }, Some(archive)) => {
            library::export(&archive, &entries, &folder)?;
            context.show(&json!({"exported": entries.len(), "path": folder}), || {
                format!("Wrote {} to {}.\n", count(entries.len(), "lesson"), folder.display())
            });
        }
        _ => {
            return Err(
                InputError::new("the library has no such entries", "`lorimer refine` adds them.").into()
            );
        }
    }
    Ok(Status::Finished)
}

fn find<'a>(entries: &'a [Entry], start: &str) -> Result<&'a Entry, InputError> {
    let starting: Vec<_> =
        entries.iter().filter(|entry| !start.is_empty() && entry.id.starts_with(start)).collect();
    let only = starting.first().filter(|_| starting.len() == 1);
    starting.iter().find(|entry| entry.id == start).or(only).copied().ok_or_else(|| {
        InputError::new(
            format!("`{start}` is not the start of exactly one entry's id"),
            "`lorimer library` lists them.",
        )
    })
}

fn list(entries: &[Entry]) -> String {
    let row = |it: &Entry| {
        [it.id.clone(), one_line(&it.domain, 20), one_line(&it.run, 20), one_line(&it.experience.cue, 70)]
    };
    match entries.is_empty() {
        true => "There are no entries. `lorimer refine` adds them.\n".to_owned(),
        false => table(["entry", "domain", "from", "cue"], entries.iter().map(row)),
    }
}
