//! Files that are read together, and where what is read from them goes.

use std::fs;
use std::path::{Path, PathBuf};

use lorimer_core::{Digest, InputError};

use crate::records::{Record, Records};
use crate::{Format, Transcript, atif, chat, claude, codex, codex_events, opencode, otel, reviews};

/// The most problems that are named for one input.
const MAX_PROBLEMS: usize = 10;

/// What is read in one go: a session with its sub-agents, or a log.
pub struct Input {
    pub(crate) source: String,
    pub(crate) format: Format,
    pub(crate) content: Content,
}

pub(crate) enum Content {
    Session(Session),
    /// A session in OpenCode's database, with a hash of when it last changed.
    Row(Session, Digest),
    /// Each with its name for [`Transcript::source`].
    Files(Vec<(PathBuf, String)>),
}

/// Where a session and its sub-agents are kept.
pub(crate) struct Session {
    pub path: PathBuf,
    pub id: String,
    pub is_sub_agent: bool,
    pub children: Vec<Session>,
}

impl Session {
    fn paths(&self) -> Vec<&Path> {
        [self.path.as_path()].into_iter().chain(self.children.iter().flat_map(Self::paths)).collect()
    }
}

impl Input {
    /// A hash of its files' paths, sizes and times, and of this reader's version. While that stays the same, reading
    /// it gives the same.
    pub fn stamp(&self) -> Digest {
        let harbor_result;
        let paths = match &self.content {
            Content::Row(_, changed) => {
                return Digest::of([env!("CARGO_PKG_VERSION").as_bytes(), &changed.0]);
            }
            Content::Session(session) => session.paths(),
            Content::Files(files) => {
                harbor_result = files.first().and_then(|(path, _)| atif::harbor_result(path));
                files.iter().map(|(path, _)| path).chain(&harbor_result).map(PathBuf::as_path).collect()
            }
        };
        let state = |path: &Path| {
            let known = fs::metadata(path).ok().map(|it| (it.len(), it.modified().ok()));
            format!("{} {} {known:?}", env!("CARGO_PKG_VERSION"), path.display())
        };
        Digest::of(paths.into_iter().map(state))
    }

    /// Hands `each` its transcripts, redacted, and returns what could not be read.
    pub fn read<E>(&self, mut each: impl FnMut(Transcript) -> Result<(), E>) -> Result<Vec<InputError>, E> {
        let mut failure = None;
        let mut take = |transcript| each(transcript).map_err(|error| failure = Some(error)).is_ok();
        let mut out =
            Out { take: &mut take, input: self, problems: Vec::new(), unnamed: 0, is_stopped: false };
        match (&self.content, self.format) {
            (Content::Row(session, _), _) => opencode::read_database(session, &mut out),
            (Content::Session(session), Format::ClaudeCode) => claude::read(session, &mut out),
            (Content::Session(session), Format::Codex) => codex::read(session, &mut out),
            (Content::Session(session), _) => opencode::read_export(session, &mut out),
            (Content::Files(files), Format::Codex) => {
                files.iter().for_each(|it| codex_events::read(&it.0, &mut out))
            }
            (Content::Files(files), Format::OpenCode) => {
                files.iter().for_each(|it| opencode::read_events(&it.0, &mut out))
            }
            (Content::Files(files), Format::Otel) => otel::read(files, &mut out),
            (Content::Files(files), Format::Chat) => chat::read(files, &mut out),
            (Content::Files(files), Format::Review) => reviews::read(files, &mut out),
            (Content::Files(files), _) => files.iter().for_each(|(path, _)| atif::read(path, &mut out)),
        }
        let Out { mut problems, unnamed, .. } = out;
        if let Some(last) = problems.last_mut().filter(|_| unnamed > 0) {
            last.problem += &format!("; and {unnamed} more cannot be read");
        }
        failure.map_or(Ok(problems), Err)
    }
}

/// Takes a reader's transcripts and problems.
pub(crate) struct Out<'a> {
    /// Returns whether to go on.
    take: &'a mut dyn FnMut(Transcript) -> bool,
    input: &'a Input,
    problems: Vec<InputError>,
    unnamed: usize,
    is_stopped: bool,
}

impl Out<'_> {
    pub fn source(&self) -> &str {
        &self.input.source
    }

    pub fn format(&self) -> Format {
        self.input.format
    }

    /// The one way out of the readers, so that nothing leaves them unredacted. `id` is asked once that is done.
    pub fn emit(&mut self, mut transcript: Transcript, id: impl FnOnce(&Transcript) -> Digest) {
        transcript.redact();
        let transcript = Transcript { id: id(&transcript), format: self.format(), ..transcript };
        self.is_stopped = self.is_stopped || !(self.take)(transcript);
    }

    /// The value, or nothing and a note of the problem.
    pub fn check<T>(&mut self, result: Result<T, InputError>) -> Option<T> {
        result.map_err(|problem| self.note(problem)).ok()
    }

    pub fn note(&mut self, problem: InputError) {
        match self.problems.len() < MAX_PROBLEMS {
            true => self.problems.push(problem),
            false => self.unnamed += 1,
        }
    }

    /// Gives `take` each record of a file, and notes those that it or the file cannot read.
    pub fn each_record(
        &mut self,
        path: &Path,
        mut take: impl FnMut(&Record, &mut Self) -> Result<(), InputError>,
    ) {
        for record in self.check(Records::open(path)).into_iter().flatten() {
            if self.is_stopped {
                return;
            }
            let taken = record.and_then(|record| take(&record, self));
            self.check(taken);
        }
    }
}
