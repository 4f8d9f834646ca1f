//! Drafts tasks from a repository's history: commits whose tests fail before them and pass after.

mod cargo;
mod change;
mod command;
mod folder;
mod git;
mod imported;
mod instruction;
mod interface;
mod paths;
mod record;
mod reword;
mod store;
mod tooling;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use lorimer_core::spend::Spend;
use lorimer_core::text::{self, count};
use lorimer_core::{InputError, data};
use lorimer_gateway::Gateway;
use lorimer_runtime::Runtime;
use serde::Serialize;

use self::change::Change;
pub use self::change::Reason;
use self::folder::Folder;
use self::git::Commit;
pub use self::git::Repository;
pub use self::imported::{ImportedTasks, RUBRIC_KEY};
use self::instruction::Instruction;
pub use self::paths::{AGENT_NAMES, agent_place};
use self::record::Record;
pub use self::record::{SEARCH_FOLDER, TEST_FOLDER, last_command, rewording_dollars};
use self::reword::Reworder;
use self::store::Store;
pub use self::tooling::Tooling;
use lorimer_engine::{EngineError, Progress};

/// After this many in a row, either the command is wrong or the history has outgrown what is installed.
const FAILURES_IN_A_ROW: usize = 10;

/// When drafting stops, and which commits are too large.
pub struct Limits {
    pub commits: usize,
    pub tasks: usize,
    /// Of code that one commit changes.
    pub lines: usize,
    pub time: Duration,
}

/// One pass over a history. It goes on from the last, and runs no commit's tests a second time.
pub struct Drafting<'a> {
    pub repository: &'a Repository,
    pub tooling: &'a Tooling,
    /// Its grader is `harbor`, and its sandbox shows what `tooling` reads.
    pub runtime: &'a Runtime,
    pub limits: Limits,
    /// Try again the commits that gave no task.
    pub retry: bool,
    /// Has a model reword each new instruction.
    pub reword: Option<Gateway>,
    pub progress: &'a dyn Progress,
}

/// What drafting came to.
#[derive(Default, Serialize)]
pub struct Drafted {
    /// Those looked at, from the newest back.
    pub commits: usize,
    /// Of those, how many gave a task.
    pub tasks: usize,
    pub passed_over: BTreeMap<Reason, usize>,
    pub ended: End,
    /// The output of the newest commit whose tests did not pass.
    pub failure_log: Option<PathBuf>,
    #[serde(skip)]
    pub search_tasks: usize,
    #[serde(skip)]
    pub test_tasks: usize,
    #[serde(skip)]
    pub spend: Spend,
}

/// Why drafting stopped.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    #[default]
    History,
    Commits,
    Tasks,
    Time,
    Failures,
    Interrupted,
}

impl Drafting<'_> {
    /// Ends early, with what it has, when `stop` does.
    pub async fn run(&self, stop: impl Future<Output = ()>) -> Result<Drafted, EngineError> {
        let mut record = Record::open(self.repository.root(), self.tooling, self.retry)?;
        let (commits, store) = (self.repository.commits(self.limits.commits)?, Store::new(&record.folder));
        let mut drafted = Drafted::default();
        let ended = tokio::select! {
            biased;
            () = stop => Ok(End::Interrupted),
            () = tokio::time::sleep(self.limits.time) => Ok(End::Time),
            ended = self.walk(&commits, &store, &mut record, &mut drafted) => ended,
        };
        (drafted.search_tasks, drafted.test_tasks) = record.split(&commits)?;
        lorimer_engine::archive::remove_path(&record.draft_folder())?;
        store.sweep();
        drafted.ended = ended?;
        // With no task at all, the likely fault is in what is installed, so the next pass starts afresh.
        if drafted.tasks == 0 && !matches!(drafted.ended, End::Interrupted | End::Time) {
            record.forget_failures()?;
        }
        Ok(drafted)
    }

    async fn walk(
        &self,
        commits: &[Commit],
        store: &Store,
        record: &mut Record,
        drafted: &mut Drafted,
    ) -> Result<End, EngineError> {
        let mut reworder = self.reword.clone().map(Reworder::new);
        let (mut failures, mut is_warm) = (0, false);
        for commit in commits {
            if drafted.tasks >= self.limits.tasks {
                return Ok(End::Tasks);
            }
            if failures >= FAILURES_IN_A_ROW {
                return Ok(End::Failures);
            }
            tokio::task::yield_now().await;
            let outcome = match record.outcome(commit) {
                Some(outcome) => outcome,
                None => match Change::read(self.repository, commit, self.tooling, self.limits.lines)? {
                    Err(reason) => Err(reason),
                    Ok(change) => {
                        if !std::mem::replace(&mut is_warm, true) {
                            cargo::warm(self, &commits[0], store, &record.draft_folder()).await?;
                        }
                        let outcome = self.draft(&change, store, record, reworder.as_mut()).await?;
                        drafted.spend = reworder.as_ref().map(Reworder::spend).unwrap_or_default();
                        record.note(commit, outcome, commits)?;
                        failures = if outcome == Err(Reason::FailsAfter) { failures + 1 } else { 0 };
                        self.tell(commit, outcome, drafted);
                        outcome
                    }
                },
            };
            drafted.commits += 1;
            match outcome {
                Ok(()) => drafted.tasks += 1,
                Err(reason) => *drafted.passed_over.entry(reason).or_default() += 1,
            }
            if outcome == Err(Reason::FailsAfter) {
                drafted.failure_log.get_or_insert_with(|| record.log(commit));
            }
        }
        let is_cut = commits.len() == self.limits.commits && commits.iter().all(|it| !it.parents.is_empty());
        Ok(if is_cut { End::Commits } else { End::History })
    }

    /// Leaves a verified task in the record's draft folder, or says why the commit gives none.
    async fn draft(
        &self,
        change: &Change<'_>,
        store: &Store,
        record: &mut Record,
        reworder: Option<&mut Reworder>,
    ) -> Result<Result<(), Reason>, EngineError> {
        let folder = Folder::lay_out(record.draft_folder(), change, self.repository, self.tooling, store)?;
        let text = change.text(self.repository)?;
        // Whether to run the solution, and what it means if the tests then do not fail or pass as they should.
        let trials = [
            (false, Reason::PassesBefore),
            (true, Reason::FailsAfter),
            (true, Reason::Flaky),
            (false, Reason::Flaky),
        ];
        let mut failure = String::new();
        for (solve, reason) in trials {
            let task = match data::read_folder(&folder.path) {
                Ok(task) => task,
                Err(InputError { problem, .. }) => {
                    fs::write(record.log(change.commit), problem)?;
                    return Ok(Err(Reason::Unreadable));
                }
            };
            let tried = self.runtime.try_task(&task, solve).await?;
            let is_slow = tried.timed_out || tried.output.trim_end().ends_with(folder::TOO_SLOW);
            if is_slow || tried.score != Some(f64::from(u8::from(solve))) {
                fs::write(record.log(change.commit), text::clip(&tried.output, 100_000).as_bytes())?;
                return Ok(Err(if is_slow { Reason::Slow } else { reason }));
            }
            match reason {
                Reason::PassesBefore => failure = tried.output,
                Reason::FailsAfter => folder.expect(&tried.output, &text, self.tooling)?,
                _ => {}
            }
        }
        let mut instruction = Instruction::new(change.commit, &text, &failure, self.repository.root());
        if let Some(reworder) = reworder {
            reworder.improve(&mut instruction, change.commit, &text, self.progress).await?;
            record.dollars = reworder.dollars();
        }
        if !instruction.says_enough() {
            return Ok(Err(Reason::Unclear));
        }
        folder.instruct(&instruction.render()?)?;
        Ok(Ok(()))
    }

    fn tell(&self, commit: &Commit, outcome: Result<(), Reason>, drafted: &Drafted) {
        let tasks = count(drafted.tasks + usize::from(outcome.is_ok()), "task");
        self.progress.note(&format!(
            "[{}, {tasks}] {} {}: {}",
            count(drafted.commits + 1, "commit"),
            commit.short(),
            text::one_line(commit.subject(), 50),
            outcome.map_or_else(Reason::describe, |()| "a task")
        ));
    }
}
