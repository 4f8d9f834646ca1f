//! Tries one break: first on a bench, against the test files that call its function, and then in the grader.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use lorimer_engine::EngineError;
use toml::toml;

use super::Miss;
use super::bench::{Bench, Swap};
use super::edits::{Edit, line_start};
use super::functions::Function;
use super::model::Model;
use super::original::{Original, Source};
use super::report::{Place, Report, cases};
use super::tokens::Language;
use crate::Pass;
use crate::outcome::{Outcome, Tests, is_named, rust_function};

/// A break is too plain if it fails more cases than this, and more than one in this many of those that were run.
const FEW_CASES: usize = 5;
const FEW_PARTS: usize = 10;
/// A run that takes this many times as long as it does unbroken, and a little more, is taken to hang.
const PATIENCE: u32 = 3;
const SLACK: Duration = Duration::from_secs(3);
/// A slower linter is not asked whether it notices a break.
const LINT_TIME: Duration = Duration::from_secs(10);
/// So many words of the unbroken code stand for a task's answer.
const ANSWER_WORDS: usize = 10;

/// One break of one function.
pub(super) struct Break<'a> {
    pub id: String,
    pub source: &'a Source,
    pub function: &'a Function,
    /// Names the function among all tasks.
    pub unit: String,
    pub edit: Edit,
    /// The test commands to try it with, in turn.
    pub commands: Vec<String>,
}

/// What a command does on a bench with no break.
struct Usual {
    outcome: Outcome,
    time: Duration,
}

pub(super) struct Trials<'a> {
    pub pass: &'a Pass<'a>,
    pub original: Original<'a>,
    /// By test command. The linters' has none.
    usual: RefCell<HashMap<Option<String>, Rc<Usual>>>,
    /// Each function with each set of tests that a task of it fails.
    symptoms: RefCell<Vec<(String, Tests)>>,
}

impl<'a> Trials<'a> {
    pub fn new(pass: &'a Pass<'a>, original: Original<'a>) -> Self {
        Self { pass, original, usual: RefCell::default(), symptoms: RefCell::default() }
    }

    /// Leaves a verified task among the drafts, or says why the break gives none.
    pub async fn run(
        &self,
        it: &Break<'_>,
        bench: &Bench<'_>,
        model: &Model<'_>,
    ) -> Result<Result<(), Miss>, EngineError> {
        let Break { source, function, edit, .. } = it;
        let swaps =
            [Swap { path: &source.path, text: edit.applied_to(&source.text), original: &source.text }];
        let line = |at: usize| source.text[..at].matches('\n').count() + 1;
        let place = Place {
            path: &source.path,
            function: function.name.rsplit('.').next().unwrap_or_default(),
            lines: line(function.span.start)..=line(function.span.end),
        };
        for command in &it.commands {
            let usual = self.usual(bench, Some(command)).await?;
            if usual.outcome.is_slow || usual.outcome.own.is_empty() {
                continue;
            }
            let outcome = bench.test(&swaps, command, usual.time * PATIENCE + SLACK).await?;
            let failed = &usual.outcome.own - &outcome.own;
            let (all, caught) = (cases(&usual.outcome.own).len(), cases(&failed).len());
            let miss = match () {
                () if outcome.is_slow => Miss::Hangs,
                // An example in a comment is the agent's to change, and so proves nothing.
                () if failed
                    .iter()
                    .all(|test| source.language == Language::Rust && rust_function(test).is_none()) =>
                {
                    continue;
                }
                () if place.is_shown_in(&outcome.output) => Miss::Traced,
                () if caught > FEW_CASES.max(all / FEW_PARTS) => Miss::Plain,
                () if self.symptoms.borrow().contains(&(it.unit.clone(), failed.clone())) => Miss::Repeat,
                () if self.is_noticed(bench, &swaps).await? => Miss::Linted,
                () => return self.verify(it, command, &usual.outcome, failed, &place, model).await,
            };
            return Ok(Err(miss));
        }
        Ok(Err(Miss::Uncaught))
    }

    /// Makes the task, and has the grader confirm in a fresh workspace that the same tests fail, and no others.
    async fn verify(
        &self,
        it: &Break<'_>,
        command: &str,
        usual: &Outcome,
        failed: Tests,
        place: &Place<'_>,
        model: &Model<'_>,
    ) -> Result<Result<(), Miss>, EngineError> {
        let (Self { original, pass, .. }, Break { source, edit, .. }) = (self, it);
        let (unit, answer) = (it.unit.as_str(), answer(&source.text, edit));
        let metadata = toml! {
            keep_together = unit
            unbroken_code = answer
        };
        let folder =
            original.lay_out(&it.id, command, Some((source, &edit.applied_to(&source.text))), metadata)?;
        folder.expect(&match command == original.suite_command {
            true => original.expected.clone(),
            false => Outcome {
                own: failed.clone(),
                suite: original.expected.own.clone(),
                ..original.expected.clone()
            },
        })?;
        let is_alike = |it: &Outcome| !it.is_pass && !it.is_slow && &usual.own - &it.own == failed;
        let Some(outcome) = folder.grade(false, pass).await?.ok().filter(is_alike) else {
            return Ok(Err(Miss::Flaky));
        };
        let mut report = Report::new(&failed, &outcome.output, &usual.output, place);
        if report.cases.is_empty() && report.symptom.is_empty() {
            return Ok(Err(Miss::Unclear));
        }
        model.describe(&mut report, &outcome.output, place).await?;
        folder.instruct(&report.render()?)?;
        self.symptoms.borrow_mut().push((it.unit.clone(), failed));
        Ok(Ok(()))
    }

    /// Whether a linter would lead an agent to the break.
    async fn is_noticed(&self, bench: &Bench<'_>, swaps: &[Swap<'_>]) -> Result<bool, EngineError> {
        if self.pass.runner.linters.is_empty() {
            return Ok(false);
        }
        let usual = self.usual(bench, None).await?;
        if usual.time >= LINT_TIME {
            return Ok(false);
        }
        let found = bench.lint(swaps, LINT_TIME * PATIENCE).await?.lint;
        Ok(found.iter().zip(&usual.outcome.lint).any(|(found, usual)| found.is_worse_than(usual)))
    }

    /// Of the tests, only those are kept that also pass in the grader, as part of the suite.
    async fn usual(&self, bench: &Bench<'_>, command: Option<&String>) -> Result<Rc<Usual>, EngineError> {
        if let Some(usual) = self.usual.borrow().get(&command.cloned()) {
            return Ok(Rc::clone(usual));
        }
        let start = Instant::now();
        let mut outcome = match command {
            Some(command) => bench.test(&[], command, self.original.time * PATIENCE + SLACK).await?,
            None => bench.lint(&[], LINT_TIME).await?,
        };
        let has_names = outcome.own.iter().any(|test| is_named(test));
        outcome.own.retain(|test| self.original.expected.own.contains(test) && is_named(test) == has_names);
        let usual = Rc::new(Usual { outcome, time: start.elapsed() });
        self.usual.borrow_mut().insert(command.cloned(), Rc::clone(&usual));
        Ok(usual)
    }
}

/// The unbroken lines, with enough of those after them that no file holds the same by chance.
fn answer(source: &str, edit: &Edit) -> String {
    let (mut words, mut length, least) = (0, 0, edit.lines(source).len());
    let lines = source[line_start(source, edit.range.start)..].split_inclusive('\n').take_while(|line| {
        let is_wanted = words < ANSWER_WORDS || length < least;
        words += line.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).count();
        length += line.len();
        is_wanted
    });
    lines.collect()
}
