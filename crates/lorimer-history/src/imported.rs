//! Writes imported transcripts as task folders: the request, the commit that it began from, and the user's later
//! corrections as a judge's criteria.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use lorimer_core::InputError;
use lorimer_core::text::{clip, one_line};
use lorimer_engine::EngineError;
use lorimer_engine::archive::{Archive, remove_path};
use lorimer_transcripts::{Corrected, Format, Transcript};
use serde::Serialize;
use toml::toml;

use super::git::Repository;
use super::store::Store;
use super::tooling::{Tooling, WORKDIR};

/// The key under `[metadata]` that holds a task's criteria.
pub const RUBRIC_KEY: &str = "rubric";
/// Each is a copy of the repository, and somebody has to read its criteria.
const MAX_TASKS: usize = 200;
/// A shorter request, such as "continue", means nothing by itself.
const MIN_REQUEST_WORDS: usize = 3;
const MAX_REQUEST_BYTES: usize = 100_000;
const MAX_CRITERIA: usize = 30;
const CRITERION_CHARS: usize = 1500;
/// Without its first half, an agent that did nothing would meet every criterion.
const CORRECTION: &str =
    "The work carries out the task, and gives no cause for this correction, which an earlier attempt drew:";
const ADVICE: &str =
    "# A judge scores the work by these criteria. Reword any that makes no sense by itself, and delete any
# that nobody could have known from the request and the repository's conventions.";

/// What came of turning imports into tasks.
#[derive(Default, Serialize)]
pub struct ImportedTasks {
    pub written: usize,
    /// Those that the folder held already. They are left as the user reviewed them.
    pub kept: usize,
    /// How many imports gave no task, for each reason. A reason ends the sentence "Passed over 3".
    pub passed_over: BTreeMap<&'static str, usize>,
    /// The folder is full, and older imports were not looked at.
    pub is_full: bool,
}

/// The commit that a task starts from.
struct Start {
    commit: String,
    /// The transcript names none, so this is the last before it began.
    is_by_date: bool,
}

impl ImportedTasks {
    /// Writes a folder in `folder` for each import that has a correction, newest first.
    pub fn write(
        archive: &Archive,
        repository: Option<&Repository>,
        folder: &Path,
    ) -> Result<Self, EngineError> {
        // The tasks quote people, and hold copies of the agent files.
        let is_new = fs::read_dir(folder).map_or(true, |mut entries| entries.next().is_none());
        fs::create_dir_all(folder)
            .and_then(|()| if is_new { fs::write(folder.join(".gitignore"), "*\n") } else { Ok(()) })
            .map_err(|error| InputError::unwritable(folder, &error))?;
        let (store, mut tasks) = (Store::new(&folder.join(".store")), Self::default());
        // No test is run to grade these, so they do without tools that cannot be found.
        let tooling = repository.and_then(|repository| Tooling::find(repository, None).ok()?);
        for id in archive.import_ids()? {
            tasks.is_full = tasks.written + tasks.kept == MAX_TASKS;
            if tasks.is_full {
                break;
            }
            let Some(transcript) = archive.import(id)? else { continue };
            let day = transcript.started.as_deref().and_then(|time| time.get(..10)).unwrap_or("undated");
            let path = folder.join(format!("{day}-{}", id.short()));
            let (corrected, start) = match draft(&transcript, repository) {
                _ if path.exists() => {
                    tasks.kept += 1;
                    continue;
                }
                Ok(draft) => draft,
                Err(reason) => {
                    *tasks.passed_over.entry(reason).or_default() += 1;
                    continue;
                }
            };
            // A folder appears whole, or not at all.
            let partial = folder.join(".partial");
            remove_path(&partial)?;
            fs::create_dir(&partial)?;
            if let Some((repository, start)) = repository.zip(start.as_ref()) {
                store.place(repository, &repository.tree(&start.commit)?, &partial.join("workspace"))?;
                tooling
                    .iter()
                    .try_for_each(|it| it.furnish(repository.root(), &partial.join("workspace")))?;
            }
            fs::write(partial.join("instruction.md"), format!("{}\n", corrected.request.replace('\0', "")))?;
            let tooling = tooling.as_ref().filter(|_| start.is_some());
            fs::write(partial.join("task.toml"), settings(&transcript, &corrected, start.as_ref(), tooling))?;
            fs::rename(partial, path)?;
            tasks.written += 1;
        }
        remove_path(&folder.join(".store"))?;
        Ok(tasks)
    }
}

/// A task's text and its start, or why there is no task.
fn draft<'a>(
    transcript: &'a Transcript,
    repository: Option<&Repository>,
) -> Result<(Corrected<'a>, Option<Start>), &'static str> {
    let stands_alone = |it: &Corrected| {
        let is_command = it
            .request
            .strip_prefix('/')
            .is_some_and(|rest| !rest.split(' ').next().unwrap_or("").contains('/'));
        it.request.split_whitespace().count() >= MIN_REQUEST_WORDS
            && it.request.len() <= MAX_REQUEST_BYTES
            && !is_command
    };
    let corrected =
        transcript.corrected().filter(stands_alone).ok_or("with no request that stands by itself")?;
    if corrected.corrections.is_empty() {
        return Err("with no correction");
    }
    if transcript.folder.is_none() && transcript.format != Format::Review {
        return Ok((corrected, None));
    }
    let start = repository.and_then(|repository| start(transcript, repository));
    Ok((corrected, Some(start.ok_or("that began from no commit of this repository")?)))
}

fn start(transcript: &Transcript, repository: &Repository) -> Option<Start> {
    let ask = |arguments: &[&str]| {
        Some(repository.read(arguments).ok()?.trim().to_owned()).filter(|it| !it.is_empty())
    };
    let resolve = |name: &str| {
        ask(&["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{name}^{{commit}}")])
    };
    if let Some(commit) = &transcript.commit {
        let is_hash = commit.chars().all(|c| c.is_ascii_hexdigit());
        return Some(Start { commit: resolve(commit).filter(|_| is_hash)?, is_by_date: false });
    }
    // A colleague's checkout lies elsewhere, under the same name. A pull request's date says too little.
    let (folder, root) = (Path::new(transcript.folder.as_ref()?), repository.root());
    if !folder.starts_with(root) && folder.file_name() != root.file_name() {
        return None;
    }
    let branch = transcript.branch.as_ref().and_then(|branch| resolve(&format!("refs/heads/{branch}")));
    let (tip, before) =
        (branch.or_else(|| resolve("HEAD"))?, format!("--before={}", transcript.started.as_ref()?));
    Some(Start { commit: ask(&["rev-list", "-1", "--first-parent", &before, &tip, "--"])?, is_by_date: true })
}

fn settings(
    transcript: &Transcript,
    corrected: &Corrected,
    start: Option<&Start>,
    tooling: Option<&Tooling>,
) -> String {
    // A JSON string on one line is a TOML string too, and can be commented out.
    let quoted = |text: &str| serde_json::Value::from(one_line(text, usize::MAX)).to_string();
    let criterion = |turn: &str| quoted(&format!("{CORRECTION} “{}”", clip(turn, CRITERION_CHARS)));
    let mut text = format!("[metadata]\nsource = {}\n", quoted(&transcript.source));
    if let Some(Start { commit, is_by_date }) = start {
        let note = if *is_by_date { " # the last before the session began, which names none" } else { "" };
        let _ = writeln!(text, "commit = \"{commit}\"{note}");
    }
    let _ = writeln!(text, "\n{ADVICE}\n{RUBRIC_KEY} = [");
    for turn in corrected.corrections.iter().take(MAX_CRITERIA) {
        let _ = writeln!(text, "    {},", criterion(turn));
    }
    if !corrected.others.is_empty() {
        text += "    # The user's other turns did not read as corrections of this request:\n";
    }
    for turn in corrected.others.iter().take(MAX_CRITERIA) {
        let _ = writeln!(text, "    # {},", criterion(turn));
    }
    let env: toml::Table = tooling
        .into_iter()
        .flat_map(|it| &it.env)
        .map(|(name, it)| (name.clone(), it.as_str().into()))
        .collect();
    let environment = toml! {
        [environment]
        workdir = WORKDIR
        network_mode = "no-network"
        env = env
    };
    format!("{text}]\n\n{environment}")
}
