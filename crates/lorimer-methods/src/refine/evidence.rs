//! The `archive/` of a role's folder. It is built from the visible task and ungraded steps alone.

use std::fmt::Write;

use lorimer_core::Digest;
use lorimer_core::harness::{File, Files};
use lorimer_core::text::{clip, fence};
use lorimer_core::tree::Tree;
use lorimer_engine::EngineError;
use lorimer_engine::archive::Archive;
use lorimer_runtime::documents;

use super::task_context::TaskContext;
use super::{Attempt, Stage, library, transcript};

/// Every role gets its own copy of the task's files, so these bound what is copied.
const SOURCE_BYTES: u64 = 64 << 20;
const SOURCE_FILES: usize = 5000;
const DOCUMENT_CHARS: usize = 400_000;
const DOCUMENTS: [&str; 4] = ["docx", "xlsx", "pptx", "pdf"];
const NO_SOURCES: [&str; 4] = [".git", ".venv", "node_modules", "__pycache__"];

/// A harness that was proposed, and its execution.
#[derive(Clone, Debug)]
pub struct Tried {
    pub stage: Stage,
    pub attempt: Option<Attempt>,
}

/// What a role is shown, beyond the task.
pub struct Evidence<'a> {
    pub references: &'a [Attempt],
    pub pool: &'a [Tried],
    pub library: bool,
    /// Counted from 1.
    pub round: usize,
}

impl Evidence<'_> {
    pub(super) fn attempts(&self) -> impl Iterator<Item = &Attempt> {
        self.references.iter().chain(self.pool.iter().flat_map(|tried| &tried.attempt))
    }

    /// A hash of the evidence. It leaves out the library, which does not change during a task.
    pub(super) fn id(&self) -> Digest {
        let stages = self.pool.iter().flat_map(|tried| [tried.stage.key, tried.stage.harness]);
        Digest::of(self.attempts().map(|attempt| attempt.key).chain(stages))
    }
}

/// What an execution handed in, as text.
pub fn deliverable(archive: &Archive, attempt: &Attempt, names_only: bool) -> Result<String, EngineError> {
    Ok(transcript::deliverable(&archive.step(attempt.key)?, &archive.made(attempt.key)?, names_only))
}

impl TaskContext<'_> {
    pub fn deliverable(&self, attempt: &Attempt) -> Result<String, EngineError> {
        if let Some(page) = self.pages.borrow().get(&attempt.key) {
            return Ok(page.clone());
        }
        let page = deliverable(&self.run.engine.archive, attempt, false)?;
        Ok(self.pages.borrow_mut().entry(attempt.key).or_insert(page).clone())
    }

    pub fn trajectory(&self, attempt: &Attempt) -> Result<String, EngineError> {
        Ok(transcript::trajectory(&self.run.engine.archive.step(attempt.key)?))
    }

    /// The task and its sources, and then whatever else a role may see.
    pub(super) fn context(&self, evidence: Option<&Evidence>) -> Result<Files, EngineError> {
        let mut files = Files::from([("task.md".to_owned(), File::new(&self.task().input))]);
        let attached = self.task().attachments();
        files.extend(attached.map(|it| (format!("attachments/{}", it.file_name()), File::new(it.bytes()))));
        if let Some(tree) = &self.task().files {
            put_under(&mut files, "source", self.sources.get_or_init(|| sources(tree)));
        }
        let Some(evidence) = evidence else { return Ok(files) };
        let (run, archive) = (self.run, &self.run.engine.archive);
        let produced = |attempt| match run.plan.names_only {
            true => deliverable(archive, attempt, true).map(File::new),
            false => self.deliverable(attempt).map(File::new),
        };
        put_under(&mut files, "base", run.base().files());
        for attempt in evidence.references {
            files.insert(format!("rollouts/{}.md", attempt.label), File::new(self.trajectory(attempt)?));
            files.insert(format!("deliverables/{}.md", attempt.label), produced(attempt)?);
        }
        for Tried { stage, attempt } in evidence.pool {
            let (folder, harness) = (format!("pool/{}", stage.label), self.harness(stage.harness)?);
            put_under(&mut files, &format!("{folder}/harness"), harness.files());
            files.insert(
                format!("{folder}/harness.diff"),
                File::new(self.harness(stage.parent)?.diff(&harness)),
            );
            files.insert(format!("decisions/{}.md", stage.label), File::new(decision(stage)));
            if let Some(attempt) = attempt {
                files.insert(format!("{folder}/rollout.md"), File::new(self.trajectory(attempt)?));
                files.insert(format!("{folder}/produced.md"), produced(attempt)?);
            }
        }
        if evidence.library {
            put_under(&mut files, "library", self.library()?);
        }
        Ok(files)
    }

    fn library(&self) -> Result<&Files, EngineError> {
        if let Some(files) = self.library.get() {
            return Ok(files);
        }
        let entries = self.entries(self.record.borrow().library_mark)?;
        let files = library::files(&self.run.engine.archive, &entries)?;
        Ok(self.library.get_or_init(|| files))
    }

    /// The entries that this task's editors may read, of those up to `mark`.
    pub(super) fn entries(&self, mark: i64) -> Result<Vec<library::Entry>, EngineError> {
        let (run, engine) = (self.run, &self.run.engine);
        let mut entries =
            library::ENTRIES.as_of(&engine.archive, [engine.run.id, run.library_owner()], mark)?;
        entries.retain(|entry| entry.domain == self.domain());
        entries.retain(|entry| !(run.plan.leave_one_out && entry.task == self.task().id));
        if run.plan.is_of_search_split() && entries.iter().any(|entry| entry.saw_search_targets) {
            entries.retain(|entry| !entry.saw_search_targets);
            engine.warn("some of the library's entries are hidden from this run, since their editors had these tasks as examples, with their targets");
        }
        Ok(entries)
    }
}

fn put_under(files: &mut Files, folder: &str, more: &Files) {
    files.extend(more.iter().map(|(path, file)| (format!("{folder}/{path}"), file.clone())));
}

fn decision(stage: &Stage) -> String {
    let mut page = format!("# {} ({})\n\n", stage.label, stage.part.name());
    if stage.fell_back {
        let problems = fence(&stage.problems.join("\n"));
        let _ = write!(
            page,
            "Its edits were rejected, so its harness is the one that it started from:\n\n{problems}\n\n"
        );
    } else if stage.kept_base {
        page += "It changed nothing.\n\n";
    }
    page + "Its notes:\n\n" + &fence(&stage.notes) + "\n"
}

/// The task's plain files, with each document's text beside it. What is not copied is listed.
fn sources(tree: &Tree) -> Files {
    let (mut files, mut left_out, mut bytes) = (Files::new(), String::new(), 0);
    for entry in tree.list().unwrap_or_default().into_iter().filter(|entry| !entry.metadata.is_dir()) {
        if entry.name.iter().any(|part| NO_SOURCES.iter().any(|name| part == *name)) {
            continue;
        }
        let (name, size) = (entry.name.to_string_lossy().into_owned(), entry.metadata.len());
        let fits = entry.metadata.is_file() && bytes + size <= SOURCE_BYTES && files.len() < SOURCE_FILES;
        let Some(file) = fits.then(|| File::read(&entry.source).ok()).flatten() else {
            let _ = writeln!(left_out, "{name} ({size} bytes)");
            continue;
        };
        bytes += size;
        let ending = entry.name.extension().unwrap_or_default();
        if DOCUMENTS.iter().any(|kind| ending.eq_ignore_ascii_case(kind)) {
            let text = documents::as_text(&name, &file.bytes, DOCUMENT_CHARS);
            files.entry(format!("{name}.txt")).or_insert(File::new(text));
        }
        files.insert(name, file);
    }
    if !left_out.is_empty() {
        let list =
            format!("The agent has these too. They are links, or past the limit of this copy.\n\n{left_out}");
        files.entry("NOT-COPIED.txt".to_owned()).or_insert(File::new(&*clip(&list, DOCUMENT_CHARS)));
    }
    files
}
