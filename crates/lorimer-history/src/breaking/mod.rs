//! Makes tasks by breaking working code in small ways that its tests catch.
//!
//! A function's name decides its split. Held-out tasks are made from today's code, and search tasks from the newest code that
//! holds the fix of no held-out commit, since an editor reads what the agent read.

mod bench;
mod edits;
mod functions;
mod model;
mod original;
mod reach;
mod report;
mod tokens;
mod trial;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Instant;

use futures::future::try_join_all;
use lorimer_core::Digest;
use lorimer_core::task::Split;
use lorimer_core::text::{self, count};
use lorimer_engine::EngineError;
use serde::{Deserialize, Serialize};

use self::bench::Bench;
use self::edits::Edit;
use self::functions::Function;
use self::model::Model;
use self::original::{Original, Source};
use self::trial::{Break, Trials};
use super::{End, Pass};

/// Tasks from one function are one unit of evidence, so more of them would add little.
const MAX_TASKS_OF_FUNCTION: usize = 3;
/// A function that has not given a task in this many tries waits with those that have given one.
const TRIES_IN_A_ROUND: usize = 6;
/// After this many in a row, the tests do not run the code that is being broken.
const UNCAUGHT_IN_A_ROW: usize = 50;

/// What breaking the code gave.
#[derive(Default, Serialize)]
pub struct FromBreaks {
    /// In all passes.
    pub tasks: usize,
    /// The breaks of this pass.
    pub tried: usize,
    pub passed_over: BTreeMap<Miss, usize>,
    pub ended: End,
    /// The output of the unbroken code's tests, if none passed.
    pub failure_log: Option<PathBuf>,
}

/// Why a break gives no task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Miss {
    Uncaught,
    Hangs,
    Traced,
    Plain,
    Linted,
    Repeat,
    Flaky,
    Unclear,
}

impl Miss {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Uncaught => "the tests that were run miss it",
            Self::Hangs => "the tests hang",
            Self::Traced => "too easy: a traceback leads to it",
            Self::Plain => "too easy: many tests fail",
            Self::Linted => "too easy: the linter finds it",
            Self::Repeat => "the same failures as another task",
            Self::Flaky => "the tests are flaky",
            Self::Unclear => "no report can be written",
        }
    }
}

/// A function that may give more tasks.
struct Target<'a> {
    source: &'a Source,
    function: &'a Function,
    unit: String,
    /// The files whose tests call it, the likeliest to catch a break first.
    callers: Vec<&'a str>,
    /// Those not yet tried, the next one last.
    edits: Vec<Edit>,
    tries: usize,
    tasks: usize,
    /// Those that no test names come first: a failing test does not lead straight to them.
    rank: (bool, Digest),
}

/// The making of one split's tasks.
struct Round<'a> {
    trials: &'a Trials<'a>,
    model: &'a Model<'a>,
    split: Split,
    deadline: Instant,
    /// Those that no bench is at work on.
    targets: RefCell<Vec<Target<'a>>>,
    /// How many more may be begun. A miss gives one back.
    wanted: Cell<usize>,
    uncaught: Cell<usize>,
}

/// Makes up the number of tasks, half in each split where the code allows it. Begins nothing after `deadline`.
pub(crate) async fn draft(pass: &Pass<'_>, deadline: Instant) -> Result<(), EngineError> {
    pass.drafted.borrow_mut().broken_code.ended = End::Time;
    let ended = fill(pass, deadline).await?;
    pass.drafted.borrow_mut().broken_code.ended = if pass.wanted() == 0 { End::Tasks } else { ended };
    Ok(())
}

async fn fill<'a>(pass: &'a Pass<'a>, deadline: Instant) -> Result<End, EngineError> {
    let (model, mut prepared) = (Model::new(pass), BTreeMap::new());
    let (searched, held_out) = pass.record.borrow().sizes()?;
    let held_out: usize = held_out.iter().sum();
    let share = ((searched + held_out + pass.wanted()) / 2).saturating_sub(held_out);
    let mut ends = Vec::new();
    // The last round makes up for a search split that fell short.
    for (split, most, parts) in
        [(Split::Test, share, 2), (Split::Search, usize::MAX, 1), (Split::Test, usize::MAX, 1)]
    {
        let (wanted, now) = (pass.wanted().min(most), Instant::now());
        let revision = match split {
            Split::Test => "HEAD".to_owned(),
            Split::Search => pass.record.borrow().before_held_out(&pass.commits)?,
        };
        if now >= deadline {
            return Ok(End::Time);
        }
        let commit = pass.drafting.repository.commits(&revision, 1)?.pop();
        let Some(commit) = commit.filter(|_| wanted > 0) else { continue };
        let hash = commit.hash.clone();
        if !prepared.contains_key(&hash) {
            let original = Original::prepare(pass, commit).await?;
            prepared.insert(hash.clone(), original.map(|original| Trials::new(pass, original)));
        }
        ends.push(match &prepared[&hash] {
            Ok(trials) => {
                Round::new(trials, &model, split, wanted, now + (deadline - now) / parts).run().await?
            }
            Err(log) => {
                pass.drafted.borrow_mut().broken_code.failure_log.get_or_insert_with(|| log.clone());
                End::Failures
            }
        });
    }
    Ok([End::Failures].into_iter().find(|it| ends.contains(it)).or(ends.pop()).unwrap_or(End::Code))
}

impl<'a> Round<'a> {
    fn new(
        trials: &'a Trials<'a>,
        model: &'a Model<'a>,
        split: Split,
        wanted: usize,
        deadline: Instant,
    ) -> Self {
        let Trials { pass, original, .. } = trials;
        let functions =
            original.sources.iter().flat_map(|source| source.functions.iter().map(move |it| (source, it)));
        let mut targets = Vec::new();
        for (number, (source, function)) in functions.enumerate() {
            let callers: Vec<&str> = match &original.callers {
                Some(callers) => callers[number].iter().map(String::as_str).collect(),
                None => vec![&source.path],
            };
            if callers.is_empty() || split_of(function) != split {
                continue;
            }
            let mut unit = format!("{}: {}", source.path, function.name);
            if pass.drafting.is_pooled() {
                unit = format!("{}/{unit}", pass.drafting.repository.name());
            }
            let mut edits = function.edits.clone();
            // Missing code is harder to see than wrong code, so it tends to be tried first.
            edits.sort_by_cached_key(|edit| {
                let draw = Digest::of([id(&unit, source, edit)]).to_u64();
                std::cmp::Reverse(if edit.text.is_empty() { draw / 3 } else { draw })
            });
            let (tries, tasks) = pass.record.borrow().breaks_of(&unit);
            let is_named = original.test_words.contains(function.name.rsplit('.').next().unwrap_or_default());
            let rank = (is_named, Digest::of([&unit]));
            targets.push(Target { source, function, unit, callers, edits, tries, tasks, rank });
        }
        let (targets, wanted) = (RefCell::new(targets), Cell::new(wanted));
        Self { trials, model, split, deadline, targets, wanted, uncaught: Cell::new(0) }
    }

    async fn run(&self) -> Result<End, EngineError> {
        try_join_all(self.trials.original.benches.iter().map(|bench| self.work(bench))).await?;
        Ok(self.end().unwrap_or(End::Code))
    }

    fn end(&self) -> Option<End> {
        let ends = [
            (self.wanted.get() == 0, End::Tasks),
            (self.uncaught.get() >= UNCAUGHT_IN_A_ROW, End::Failures),
            (Instant::now() >= self.deadline, End::Time),
        ];
        ends.into_iter().find_map(|(is_so, end)| is_so.then_some(end))
    }

    async fn work(&self, bench: &Bench<'_>) -> Result<(), EngineError> {
        while let Some(mut target) = self.end().is_none().then(|| self.take()).flatten() {
            self.wanted.set(self.wanted.get() - 1);
            let proposed = self.model.propose(target.source, target.function, &target.unit).await?;
            target.edits.extend(proposed.into_iter().rev());
            let Some(it) = self.next_break(&mut target) else {
                self.wanted.set(self.wanted.get() + 1);
                continue;
            };
            let outcome = self.trials.run(&it, bench, self.model).await?;
            self.note(&it, outcome)?;
            target.tries += 1;
            if outcome.is_ok() {
                target.tasks += 1;
                let (source, broken) = (&target.source.text, it.edit.lines(&target.source.text));
                target.edits.retain(|edit| {
                    !broken.contains(edit.lines(source)) && !edit.lines(source).contains(broken)
                });
            }
            self.targets.borrow_mut().push(target);
        }
        Ok(())
    }

    /// Every function gets its turn before any gives a second task.
    fn take(&self) -> Option<Target<'a>> {
        let mut targets = self.targets.borrow_mut();
        let turn = |it: &Target| (it.tasks.max(it.tries / TRIES_IN_A_ROUND), it.tries / 2, it.rank);
        let open = targets.iter().enumerate().filter(|(_, it)| it.tasks < MAX_TASKS_OF_FUNCTION);
        let place = open.min_by_key(|(_, it)| turn(it))?.0;
        Some(targets.swap_remove(place))
    }

    fn next_break(&self, target: &mut Target<'a>) -> Option<Break<'a>> {
        let (Trials { pass, original, .. }, source) = (self.trials, target.source);
        let (id, edit) = std::iter::from_fn(|| target.edits.pop())
            .filter(|edit| !original.has_copy_of(edit.lines(&source.text)))
            .map(|edit| (id(&target.unit, source, &edit), edit))
            .find(|(id, _)| !pass.record.borrow().has_break(id))?;
        // The file with the most tests of the function shows best how many a break fails. The others take turns.
        let (first, others) = target.callers.split_first()?;
        let files = [first].into_iter().chain(others.iter().take(3).cycle().nth(target.tries));
        let mut commands: Vec<String> = files.map(|file| original.command_for(file)).collect();
        commands.truncate(if commands[0] == original.suite_command { 1 } else { 2 });
        Some(Break { id, source, function: target.function, unit: target.unit.clone(), edit, commands })
    }

    fn note(&self, it: &Break, outcome: Result<(), Miss>) -> Result<(), EngineError> {
        let Trials { pass, original, .. } = self.trials;
        pass.record.borrow_mut().note_break(
            &it.id,
            &it.unit,
            &original.commit,
            outcome.map(|()| self.split),
        )?;
        self.uncaught.set(if outcome == Err(Miss::Uncaught) { self.uncaught.get() + 1 } else { 0 });
        let mut drafted = pass.drafted.borrow_mut();
        drafted.broken_code.tried += 1;
        if let Err(miss) = outcome {
            self.wanted.set(self.wanted.get() + 1);
            *drafted.broken_code.passed_over.entry(miss).or_default() += 1;
            return Ok(());
        }
        drafted.broken_code.tasks += 1;
        let (tried, tasks) = (count(drafted.broken_code.tried, "break"), count(drafted.tasks(), "task"));
        pass.drafting.progress.note(&format!("[{tried}, {tasks}] {}: a task", text::one_line(&it.unit, 70)));
        Ok(())
    }
}

/// By the name alone, so that a function stays on its side when its file is moved.
fn split_of(function: &Function) -> Split {
    if Digest::of([function.name.to_lowercase()]).to_u64().is_multiple_of(2) {
        Split::Search
    } else {
        Split::Test
    }
}

/// The same for as long as the broken lines are, wherever they move in their file.
fn id(unit: &str, source: &Source, edit: &Edit) -> String {
    let column = edit.range.start - edits::line_start(&source.text, edit.range.start);
    let place = format!("{column} {}", edit.range.len());
    Digest::of([unit, edit.lines(&source.text), &place, &edit.text]).short()
}
