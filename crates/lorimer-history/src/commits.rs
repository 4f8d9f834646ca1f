//! Walks back through the history, and makes a task of each commit that mends a failing test.

use std::collections::{BTreeMap, VecDeque};
use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use futures::StreamExt;
use futures::stream::FuturesOrdered;
use lorimer_core::Digest;
use lorimer_core::text::{self, count};
use lorimer_engine::EngineError;
use lorimer_engine::archive::remove_path;
use serde::Serialize;

use super::change::{Change, Reason, Text, joined};
use super::folder::Folder;
use super::git::Commit;
use super::instruction::Instruction;
use super::outcome::{Outcome, SUCCESS, rust_function};
use super::reword::Reworder;
use super::{Drafting, End, Origin, Pass};

/// After this many in a row, either the command is wrong or the history has outgrown what is installed.
const FAILURES_IN_A_ROW: usize = 10;

/// What the history gave.
#[derive(Default, Serialize)]
pub struct FromHistory {
    /// Those looked at, from the newest back.
    pub commits: usize,
    /// Of those, how many gave a task.
    pub tasks: usize,
    pub passed_over: BTreeMap<Reason, usize>,
    pub ended: End,
    /// The output of the newest commit whose tests did not pass.
    pub failure_log: Option<PathBuf>,
}

pub(crate) struct Walk<'a> {
    pass: &'a Pass<'a>,
    reworder: Option<Reworder>,
    failures: usize,
}

/// A task that lacks only its instruction.
struct Verified {
    folder: Folder,
    patch: Digest,
    text: Text,
    /// What its tests print before the fix.
    failure: String,
}

/// Why a run gave no task, and what was printed.
type Refusal = (Reason, String);

impl<'a> Walk<'a> {
    pub fn new(pass: &'a Pass<'a>) -> Self {
        Self { pass, reworder: pass.drafting.reword.clone().map(Reworder::new), failures: 0 }
    }

    /// Goes on from where it stopped, and begins no commit after `deadline`.
    pub async fn until(&mut self, deadline: Instant) -> Result<(), EngineError> {
        self.pass.drafted.borrow_mut().history.ended = End::Time;
        let ended = self.walk(deadline).await?;
        self.pass.drafted.borrow_mut().history.ended = ended;
        Ok(())
    }

    /// Several commits run at once, and are taken in order, so what comes of them does not depend on which is quickest.
    async fn walk(&mut self, deadline: Instant) -> Result<End, EngineError> {
        let pass = self.pass;
        let Drafting { repository, limits, .. } = pass.drafting;
        let mut commits = pass.commits[pass.drafted.borrow().history.commits..].iter();
        // Each commit that is waiting for its turn, with what came of it unless it is being run.
        let mut waiting = VecDeque::<(&Commit, Option<Result<(), Reason>>)>::new();
        let mut runs = FuturesOrdered::new();
        loop {
            while let Some(&(commit, Some(outcome))) = waiting.front() {
                self.count(commit, outcome);
                waiting.pop_front();
            }
            let hopes = waiting.iter().filter(|(_, outcome)| !matches!(outcome, Some(Err(_)))).count();
            let end = match () {
                () if hopes >= pass.wanted() => Some(End::Tasks),
                () if self.failures >= FAILURES_IN_A_ROW => Some(End::Failures),
                () if Instant::now() >= deadline => Some(End::Time),
                () => None,
            };
            // One more than `jobs`, since those behind a slow one wait for it.
            if let Some(commit) =
                (end.is_none() && runs.len() <= limits.jobs).then(|| commits.next()).flatten()
            {
                let mut outcome = pass.record.borrow().outcome(commit);
                if outcome.is_none() {
                    match Change::read(commit, pass)? {
                        Err(reason) => outcome = Some(Err(reason)),
                        Ok(change) => match change.patch_id(repository)? {
                            patch if pass.record.borrow().has_patch(patch) => {
                                outcome = Some(Err(Reason::Repeat))
                            }
                            patch => runs.push_back(verify(pass, change, patch)),
                        },
                    }
                }
                waiting.push_back((commit, outcome));
                tokio::task::yield_now().await;
            } else if let Some((verified, (commit, outcome))) = runs.next().await.zip(waiting.front_mut()) {
                *outcome = Some(self.finish(commit, verified?).await?);
            } else {
                let has_first = pass.commits.iter().any(|it| it.parents.is_empty());
                let is_cut = pass.commits.len() == limits.commits && !has_first;
                let at_last = if is_cut { End::Commits } else { End::History };
                return Ok(end.filter(|_| commits.len() > 0).unwrap_or(at_last));
            }
        }
    }

    /// Takes in a commit's task, or keeps the output that turned it down.
    async fn finish(
        &mut self,
        commit: &Commit,
        verified: Result<Verified, Refusal>,
    ) -> Result<Result<(), Reason>, EngineError> {
        let pass = self.pass;
        let patch = match verified {
            Ok(it) if pass.record.borrow().has_patch(it.patch) => Err(Reason::Repeat),
            Ok(verified) => self.instruct(commit, &verified).await?.map(|()| verified.patch),
            Err((reason, output)) => {
                fs::write(pass.record.borrow().log(commit.short()), text::clip(&output, 100_000).as_bytes())?;
                Err(reason)
            }
        };
        let mut record = pass.record.borrow_mut();
        record.note(commit, patch, &pass.commits)?;
        remove_path(&record.drafts().join(commit.short()))?;
        self.failures = if patch == Err(Reason::FailsAfter) { self.failures + 1 } else { 0 };
        let drafted = pass.drafted.borrow();
        pass.drafting.progress.note(&format!(
            "[{}, {}] {} {}: {}",
            count(drafted.history.commits + 1, "commit"),
            count(drafted.tasks() + usize::from(patch.is_ok()), "task"),
            commit.short(),
            text::one_line(commit.subject(), 50),
            patch.map_or_else(Reason::describe, |_| "a task")
        ));
        Ok(patch.map(|_| ()))
    }

    async fn instruct(
        &mut self,
        commit: &Commit,
        verified: &Verified,
    ) -> Result<Result<(), Reason>, EngineError> {
        let (pass, Verified { folder, text, failure, .. }) = (self.pass, verified);
        let Drafting { repository, discussions, progress, reword, .. } = pass.drafting;
        let write = |commit: &Commit| Instruction::new(commit, text, failure, repository.root());
        let (mut instruction, mut commit) = (write(commit), commit.clone());
        let discussion = discussions.of(&commit, &pass.commits);
        if let Some(title) = discussion.title().filter(|_| instruction.goal.is_none()) {
            instruction.goal = write(&Commit { message: title.to_owned(), ..commit.clone() }).goal;
        }
        let paths: Vec<&str> = text.code.iter().map(|file| file.path.as_str()).collect();
        if let Some(report) = discussion.report(&paths, |text| instruction.secrets.are_in(text)) {
            commit.message += &format!("\n\nThe report that it answers:\n\n{report}");
            instruction.goal =
                Some(instruction.goal.iter().chain([&report]).cloned().collect::<Vec<_>>().join("\n\n"));
        }
        if let Some((reworder, gateway)) = self.reworder.as_mut().zip(reword.as_ref()) {
            let before = reworder.spend();
            reworder.improve(&mut instruction, &commit, text, *progress).await?;
            pass.charge(reworder.spend() - before, gateway)?;
        }
        if !instruction.says_enough() {
            return Ok(Err(Reason::Unclear));
        }
        folder.instruct(&instruction.render()?)?;
        Ok(Ok(()))
    }

    fn count(&self, commit: &Commit, outcome: Result<(), Reason>) {
        let history = &mut self.pass.drafted.borrow_mut().history;
        history.commits += 1;
        match outcome {
            Ok(()) => history.tasks += 1,
            Err(reason) => *history.passed_over.entry(reason).or_default() += 1,
        }
        if outcome == Err(Reason::FailsAfter) {
            history.failure_log.get_or_insert_with(|| self.pass.record.borrow().log(commit.short()));
        }
    }
}

/// Grades the commit's parent twice and its fix twice. A test that ends differently the second time counts for nothing.
async fn verify(
    pass: &Pass<'_>,
    change: Change<'_>,
    patch: Digest,
) -> Result<Result<Verified, Refusal>, EngineError> {
    let mut metadata = pass.drafting.metadata(Origin::History);
    metadata.insert("commit".to_owned(), change.commit.hash.as_str().into());
    let path = pass.record.borrow().drafts().join(change.commit.short());
    let (folder, text) =
        (Folder::lay_out(path, &change, metadata, pass)?, change.text(pass.drafting.repository)?);
    let (mut before, mut expected) = (Outcome::default(), Outcome::default());
    for (trial, solve) in [false, true, true, false].into_iter().enumerate() {
        let mut outcome = match folder.grade(solve, pass).await? {
            Ok(outcome) if outcome.is_slow => return Ok(Err((Reason::Slow, outcome.output))),
            Ok(outcome) => outcome,
            Err(error) => return Ok(Err((Reason::Unreadable, error.problem))),
        };
        if pass.drafting.tooling.cargo.is_some() {
            forget_inner_tests(&mut outcome, &text);
        }
        let is_mended = |expected: &Outcome, before: &Outcome| !expected.own.is_subset(&before.own);
        let refusal = match trial {
            0 => {
                before = outcome.clone();
                before.own.contains(SUCCESS).then_some(Reason::PassesBefore)
            }
            1 => {
                expected = outcome.clone();
                (!is_mended(&expected, &before)).then_some(Reason::FailsAfter)
            }
            2 => {
                expected = expected.and(&outcome);
                (!is_mended(&expected, &before)).then_some(Reason::Flaky)
            }
            _ => {
                let unsteady: Vec<&String> = before.own.symmetric_difference(&outcome.own).collect();
                expected
                    .own
                    .retain(|test| !unsteady.contains(&test) && (unsteady.is_empty() || test != SUCCESS));
                (outcome.is_pass || !is_mended(&expected, &before)).then_some(Reason::Flaky)
            }
        };
        if let Some(reason) = refusal {
            return Ok(Err((reason, outcome.output)));
        }
        folder.expect(&expected)?;
    }
    Ok(Ok(Verified { folder, patch, text, failure: before.output }))
}

/// Rust has tests inside its code too. An agent cannot know those that the fix adds, nor the examples in its comments.
fn forget_inner_tests(outcome: &mut Outcome, text: &Text) {
    let added = joined(&text.code, |file| &file.added);
    let is_known = |test: &String| match rust_function(test) {
        Some(name) => !added.contains(&format!("fn {name}(")),
        None => {
            !text.code.iter().any(|file| test.split(' ').next().is_some_and(|it| file.path.ends_with(it)))
        }
    };
    outcome.own.retain(is_known);
    outcome.suite.retain(is_known);
}
