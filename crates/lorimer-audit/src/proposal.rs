//! An audit's edits as a diff, as a change for `apply`, and as candidates for `optimize`.
//!
//! The archive holds the edits and each file's hash, and not the files, which may hold what it should not.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use lorimer_archive::{Archive, Collection, Run};
use lorimer_core::harness::{File, Files, Harness, Patterns, secrets};
use lorimer_core::text::{count, one_line};
use lorimer_core::{Digest, InputError};
use lorimer_engine::apply::Change;
use lorimer_engine::contest::Claim;
use lorimer_engine::{EngineError, Project};
use serde::Deserialize;

use crate::COMMAND;
use crate::agent_files::AgentFiles;
use crate::edit::{self, Action, Edit};
use crate::finding::{Finding, Kind};
use crate::report::Audit;
use crate::tree::Tree;

/// What people asked in the sessions that an audit's edits were drawn from.
pub(crate) const REQUESTS: Collection<Vec<String>> = Collection::new("audit-requests");

/// An audit's edits of a project's harness, one for each kind of finding.
pub struct Candidates {
    /// The audit's name.
    pub run: String,
    pub edits: Vec<(Claim, Harness)>,
    /// What people asked in the sessions that they were drawn from.
    pub requests: Vec<String>,
}

/// Drops the edits of files that cannot be edited. Returns the hash of each other file, or `None` for a new one.
pub(crate) fn keep_possible(
    tree: &Tree,
    files: &AgentFiles,
    findings: &mut [Finding],
    warnings: &mut Vec<String>,
) -> BTreeMap<String, Option<Digest>> {
    let (mut edited, mut refused) = (BTreeMap::new(), BTreeSet::new());
    for finding in findings {
        finding.edits.dedup();
        finding.edits.retain(|Edit { file, .. }| {
            let digest = files.documents.iter().find(|it| it.path == *file).and_then(|it| it.digest);
            let is_possible = digest.is_some() || tree.root.join(file).symlink_metadata().is_err();
            edited.extend(is_possible.then(|| (file.clone(), digest)));
            refused.extend((!is_possible).then(|| file.clone()));
            is_possible
        });
    }
    let warning =
        |file| format!("the diff leaves out {file}: it holds what looks like a key, or is not plain UTF-8");
    warnings.extend(refused.iter().map(warning));
    edited
}

/// Those of `paths` that exist.
fn read<'a>(folder: &Path, paths: impl IntoIterator<Item = &'a String>) -> Result<Harness, InputError> {
    let mut files = Files::new();
    for (path, place) in paths.into_iter().map(|path| (path, folder.join(path))).filter(|it| it.1.exists()) {
        files.insert(
            path.clone(),
            File::read(&place).map_err(|error| InputError::unreadable(&place, &error))?,
        );
    }
    Ok(Harness::new(files))
}

pub(crate) fn diff(folder: &Path, audit: &Audit) -> Result<String, InputError> {
    let before = read(folder, audit.edited_files.keys())?;
    let after = edit::make(&before, audit.findings.iter().flat_map(|finding| &finding.edits));
    Ok(secrets::redact(&before.diff(&after)))
}

impl Audit {
    /// The audit that a run stored, if the run is one and got that far.
    pub fn of(run: &Run) -> Option<Self> {
        Self::deserialize(run.report.as_ref().filter(|_| run.command == COMMAND)?).ok()
    }

    fn is_as_audited(&self, path: &str, file: Option<&File>) -> bool {
        self.edited_files.get(path) == Some(&file.map(|file| Digest::of([&file.bytes])))
    }
}

/// What `apply` writes for an audit: all of its diff, or that of the findings whose `numbers` are given, as in `2,5`.
pub fn change(root: &Path, run: &Run, numbers: Option<&str>) -> Result<Change, EngineError> {
    let (name, again) = (run.name(), "Run `lorimer audit` again.");
    let audit = Audit::of(run).ok_or_else(|| InputError::new(format!("{name} did not finish"), again))?;
    let pick = |word: &str| {
        let found =
            audit.findings.iter().find(|it| word.trim().parse() == Ok(it.number) && !it.edits.is_empty());
        let remedy =
            format!("`lorimer show {name}` lists the findings, and marks those that are in the diff.");
        found.ok_or_else(|| InputError::new(format!("{name} has no edit for a finding `{word}`"), remedy))
    };
    let mut chosen = match numbers {
        Some(numbers) => numbers.split(',').map(pick).collect::<Result<Vec<_>, _>>()?,
        None => audit.findings.iter().collect(),
    };
    chosen.sort_by_key(|finding| finding.number);
    chosen.dedup_by_key(|finding| finding.number);
    let edits: Vec<&Edit> = chosen.iter().flat_map(|finding| &finding.edits).collect();
    let paths: BTreeSet<&String> = edits.iter().map(|edit| &edit.file).collect();
    let from = read(&root.join(&audit.folder), paths.iter().copied())?;
    if let Some(path) = paths.iter().find(|path| !audit.is_as_audited(path, from.files().get(**path))) {
        let problem = format!("it has changed since {name}, by hand or by `apply`. Nothing was changed.");
        return Err(InputError::new(problem, again).in_file(path).into());
    }
    let to = edit::make(&from, edits);
    Change::between(root, &audit.folder, from, to)
}

/// The newest audit's edits, as far as they are of files that are in the harness, unpinned and unchanged since.
pub fn candidates(project: &Project) -> Result<Option<Candidates>, EngineError> {
    let Some(archive) = Archive::find(&project.config.root)? else { return Ok(None) };
    let newest = archive.runs()?.into_iter().find_map(|run| Some((Audit::of(&run)?, run)));
    let Some((audit, run)) = newest else { return Ok(None) };
    let (config, harness) = (&project.config, &project.harness);
    let (pinned, include) = (Patterns::new(&config.pinned)?, Patterns::new(&config.include)?);
    let real = |folder: &Path, path: &str| folder.join(path).canonicalize().ok();
    let (audited, own) = (config.root.join(&audit.folder), config.harness_folder());
    let is_open = |path: &str| !pinned.matches(path) && (config.include.is_empty() || include.matches(path));
    let in_harness = |edit: &Edit| -> Vec<Edit> {
        // The harness may hold a file under the name of a link to it.
        let names: Vec<&String> = match real(&audited, &edit.file) {
            Some(file) => {
                harness.files().keys().filter(|path| real(&own, path).as_ref() == Some(&file)).collect()
            }
            None => Some(&edit.file).filter(|_| real(&audited, "") == real(&own, "")).into_iter().collect(),
        };
        let is_possible = |path: &&String| {
            let can_move = if let Action::Move { to } = &edit.action {
                **path == edit.file && is_open(to)
            } else {
                true
            };
            can_move && is_open(path) && audit.is_as_audited(&edit.file, harness.files().get(*path))
        };
        names.into_iter().filter(is_possible).map(|path| Edit::new(path, edit.action.clone())).collect()
    };
    let mut by_kind: BTreeMap<Kind, (Vec<&str>, Vec<Edit>)> = BTreeMap::new();
    for finding in &audit.findings {
        let edits: Vec<Edit> = finding.edits.iter().flat_map(in_harness).collect();
        if !edits.is_empty() {
            let (summaries, all) = by_kind.entry(finding.kind).or_default();
            summaries.push(&finding.summary);
            all.extend(edits);
        }
    }
    let candidate = |(kind, (summaries, edits)): (Kind, (Vec<&str>, Vec<Edit>))| {
        let found = count(summaries.len(), "finding");
        let hypothesis = format!("From {found} of {}: {}", run.name(), one_line(&summaries.join(" "), 400));
        let name = format!("audit-{}", kind.name().replace(' ', "-"));
        (Claim { name, hypothesis, ..Claim::default() }, edit::make(harness, &edits))
    };
    let edits: Vec<_> = by_kind.into_iter().map(candidate).collect();
    let requests = REQUESTS.get(&archive, run.id, "")?.unwrap_or_default();
    Ok((!edits.is_empty()).then(|| Candidates { run: run.name(), edits, requests }))
}
