//! Drafts tasks from a repository: commits that mend failing tests, and small breaks of its code that the tests catch.

mod breaking;
mod cargo;
mod change;
mod command;
mod commits;
mod discussions;
mod folder;
mod git;
mod imported;
mod instruction;
mod interface;
mod outcome;
mod paths;
mod record;
mod reword;
mod runner;
mod store;
mod tooling;

use std::cell::RefCell;
use std::path::Path;
use std::time::{Duration, Instant};

use lorimer_core::spend::Spend;
use lorimer_engine::{EngineError, Progress};
use lorimer_gateway::Gateway;
use lorimer_runtime::Runtime;
use serde::Serialize;

pub use self::breaking::{FromBreaks, Miss};
pub use self::change::Reason;
pub use self::commits::FromHistory;
pub use self::discussions::Discussions;
use self::git::Commit;
pub use self::git::Repository;
pub use self::imported::{ImportedTasks, RUBRIC_KEY};
pub use self::paths::{AGENT_NAMES, agent_place};
use self::record::Record;
pub use self::record::{SEARCH_FOLDER, TEST_FOLDER, last_command, pooled, spent_dollars};
use self::runner::Runner;
use self::store::Store;
pub use self::tooling::Tooling;

/// The history has one part in this many of the time to itself. Broken code then makes up the number.
const HISTORY_PARTS: u32 = 4;
/// The search split breaks the code as it was before the oldest held-out commit. So that this is much like today's
/// code, commits from further back are not held out beside broken code.
const HELD_OUT_REACH: usize = 50;

/// When drafting stops, and which commits are too large.
pub struct Limits {
    pub commits: usize,
    pub tasks: usize,
    /// Of code that one commit changes.
    pub lines: usize,
    pub time: Duration,
    /// Test runs at once. At least one.
    pub jobs: usize,
}

/// Where a task comes from. Reports keep the two apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    History,
    BrokenCode,
}

/// One pass over a repository. It goes on from the last, and tries no commit and no break a second time.
pub struct Drafting<'a> {
    /// The folder of the project that gets the tasks. If it is not the repository, the repository is pooled with it.
    pub project: &'a Path,
    pub repository: &'a Repository,
    pub tooling: &'a Tooling,
    /// Its grader is `harbor`, and its sandbox shows what `tooling` reads.
    pub runtime: &'a Runtime,
    pub limits: Limits,
    /// Draft this kind of task alone.
    pub only: Option<Origin>,
    /// Try again what gave no task.
    pub retry: bool,
    pub discussions: &'a Discussions,
    /// Has a model reword each new instruction.
    pub reword: Option<Gateway>,
    /// Has a model propose breaks.
    pub break_with: Option<Gateway>,
    pub progress: &'a dyn Progress,
}

/// What drafting came to.
#[derive(Default)]
pub struct Drafted {
    pub history: FromHistory,
    pub broken_code: FromBreaks,
    pub search_tasks: usize,
    /// How many held-out tasks each unit of evidence has: a commit, or a function that was broken.
    pub test_units: Vec<usize>,
    pub is_interrupted: bool,
    pub spend: Spend,
}

/// Why the drafting of one kind of task stopped.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    #[default]
    NotBegun,
    /// There are no more commits.
    History,
    /// There is no more code to break.
    Code,
    Commits,
    Tasks,
    Time,
    Failures,
    Interrupted,
}

/// What the parts of one pass share. Nothing in a cell is borrowed across a wait.
struct Pass<'a> {
    drafting: &'a Drafting<'a>,
    commits: Vec<Commit>,
    runner: Runner,
    store: Store,
    record: RefCell<Record>,
    drafted: RefCell<Drafted>,
}

impl Drafting<'_> {
    /// Ends early, with what it has, when `stop` does.
    pub async fn run(&self, stop: impl Future<Output = ()>) -> Result<Drafted, EngineError> {
        let record = Record::open(self)?;
        let mut drafted = Drafted::default();
        drafted.broken_code.tasks = record.broken_tasks()?.iter().sum();
        let pass = Pass {
            drafting: self,
            commits: self.repository.commits("HEAD", self.limits.commits)?,
            runner: Runner::find(self.tooling, self.repository.root()),
            store: Store::new(&record.folder),
            record: RefCell::new(record),
            drafted: RefCell::new(drafted),
        };
        let ended = tokio::select! {
            biased;
            () = stop => Ok(Some(End::Interrupted)),
            () = tokio::time::sleep(self.limits.time) => Ok(Some(End::Time)),
            result = pass.draft() => result.map(|()| None),
        };
        let (mut record, mut drafted) = (pass.record.into_inner(), pass.drafted.into_inner());
        record.split(&pass.commits)?;
        (drafted.search_tasks, drafted.test_units) = record.sizes()?;
        lorimer_engine::archive::remove_path(&record.drafts())?;
        pass.store.sweep();
        match ended? {
            Some(end) => {
                drafted.is_interrupted = end == End::Interrupted;
                // Each kind says `Time` while it is at work.
                let ends = [&mut drafted.history.ended, &mut drafted.broken_code.ended];
                ends.into_iter().filter(|it| **it == End::Time).for_each(|it| *it = end);
            }
            // With no task at all, the likely fault is in what is installed, so the next pass starts afresh.
            None if drafted.tasks() == 0 => record.forget_failures()?,
            None => {}
        }
        Ok(drafted)
    }

    fn is_pooled(&self) -> bool {
        self.project != self.repository.root()
    }

    /// The start of a task's metadata.
    fn metadata(&self, origin: Origin) -> toml::Table {
        let kind = match origin {
            Origin::History => "history",
            Origin::BrokenCode => "broken code",
        };
        let group =
            if self.is_pooled() { format!("{}: {kind}", self.repository.name()) } else { kind.into() };
        toml::Table::from_iter([("group".to_owned(), group.into())])
    }
}

impl Drafted {
    /// Of both kinds, as they count against [`Limits::tasks`].
    pub fn tasks(&self) -> usize {
        self.history.tasks + self.broken_code.tasks
    }
}

impl Pass<'_> {
    /// Commits are real work, and come first. They get the rest of the time too if the code gives too few tasks.
    async fn draft(&self) -> Result<(), EngineError> {
        let (Drafting { limits, only, .. }, start) = (self.drafting, Instant::now());
        let Some(head) = self.commits.first() else { return Ok(()) };
        let scratch = self.record.borrow().drafts().join("build");
        cargo::warm(self.drafting, head, &self.store, &scratch).await?;
        let (end, mut walk) = (start + limits.time, commits::Walk::new(self));
        if only.is_none() {
            walk.until(start + limits.time / HISTORY_PARTS).await?;
            self.record.borrow().split_within(&self.commits, HELD_OUT_REACH)?;
        }
        if *only != Some(Origin::History) {
            breaking::draft(self, end).await?;
        }
        let has_more = matches!(self.drafted.borrow().history.ended, End::NotBegun | End::Time);
        if *only != Some(Origin::BrokenCode) && has_more {
            walk.until(end).await?;
        }
        Ok(())
    }

    /// How many more tasks are wanted.
    fn wanted(&self) -> usize {
        self.drafting.limits.tasks.saturating_sub(self.drafted.borrow().tasks())
    }

    /// Adds a model's calls to the bill.
    fn charge(&self, spend: Spend, gateway: &Gateway) -> std::io::Result<()> {
        self.drafted.borrow_mut().spend += spend;
        self.record.borrow_mut().note_dollars(gateway.spent())
    }
}
