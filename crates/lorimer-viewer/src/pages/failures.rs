//! One harness's answers, and those of them that fell short: what the grid shows, and what a count's link narrows it to.

use std::collections::{HashMap, HashSet};

use lorimer_archive::Targets;
use lorimer_core::Digest;
use lorimer_core::task::Split;
use lorimer_core::text::one_line;
use lorimer_engine::EngineError;
use lorimer_engine::contest::is_evidence;
use lorimer_engine::failures::{Cause, Failures};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{LINE, Subject, no_such};
use crate::document::{Document, FailureCounts, Link};
use crate::sheet::{Row, Shortfalls, Trial};

/// The characters of an answer by which confusions are told apart.
const CONFUSION_CHARS: usize = 60;

/// The part of an address that picks some of one harness's rollouts.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    /// `HASH.VERSION`, or `HASH` for the newest weights. By default it is the harness that the run is about.
    harness: Option<String>,
    pub cause: Option<Cause>,
    /// A part of the grader that took marks off.
    part: Option<String>,
    /// A wrong answer, quoted as the table of confusions has it.
    answer: Option<String>,
    target: Option<String>,
    group: Option<String>,
    set: Option<String>,
}

/// What filters need to know of a rollout that fell short.
pub(crate) struct Shortfall {
    task: Digest,
    trial: u32,
    cause: Cause,
    /// The start of its output.
    output: String,
    failed_parts: Vec<String>,
}

/// Whose answers are meant, by index among the sheet's harnesses.
pub(super) enum Focus {
    Harness(usize),
    /// Each task had a harness of its own.
    ByTask(HashMap<Digest, usize>),
}

/// The rollouts that a [`Filter`] picks.
pub(super) struct Picked {
    pub focus: Focus,
    /// `None` for every task.
    tasks: Option<HashSet<Digest>>,
    /// `None` for every trial.
    trials: Option<HashSet<(Digest, u32)>>,
    /// Recall and confusions count no outage, so their links lead to none.
    needs_score: bool,
    /// Of the rollouts that it would pick if it named no cause.
    failures: Failures,
}

impl Focus {
    pub fn place(&self, task: Digest) -> Option<usize> {
        match self {
            Self::Harness(place) => Some(*place),
            Self::ByTask(places) => places.get(&task).copied(),
        }
    }

    fn places(&self) -> HashSet<usize> {
        match self {
            Self::Harness(place) => [*place].into(),
            Self::ByTask(places) => places.values().copied().collect(),
        }
    }
}

impl Picked {
    pub fn takes(&self, row: &Row) -> bool {
        (self.tasks.is_none() && self.trials.is_none()) || self.trials_of(row).next().is_some()
    }

    pub fn trials_of<'r>(&self, row: &'r Row) -> impl Iterator<Item = &'r Trial> {
        let place =
            self.focus.place(row.id).filter(|_| self.tasks.as_ref().is_none_or(|it| it.contains(&row.id)));
        let is_picked = |it: &&Trial| {
            (it.score.is_some() || !self.needs_score)
                && self.trials.as_ref().is_none_or(|all| all.contains(&(row.id, it.number)))
        };
        place.into_iter().flat_map(|place| row.of(place)).filter(is_picked)
    }
}

impl Subject<'_> {
    /// `usual` is the harness to take if the filter names none.
    pub(super) fn pick(
        &self,
        split: Split,
        filter: &Filter,
        usual: Option<usize>,
    ) -> Result<Picked, EngineError> {
        let Filter { harness, cause, part, answer, target, group, set } = filter;
        let focus = match harness {
            Some(name) => {
                Focus::Harness(self.place_named(name, split).ok_or_else(|| no_such("harness", name))?)
            }
            None => self.usual_focus(split, usual)?,
        };
        let named = [
            group.as_ref().map(|name| self.archive.tasks_in(self.run.id, "group", name)).transpose()?,
            set.as_ref().map(|name| self.archive.tasks_in(self.run.id, "set", name)).transpose()?,
            target.as_ref().map(|target| self.archive.tasks_with_target(self.run.id, target)).transpose()?,
        ];
        let tasks = named.into_iter().flatten().reduce(|some, others| &some & &others);
        let needs_score = target.is_some() || answer.is_some();
        let mut trials = (cause.is_some() || part.is_some() || answer.is_some()).then(HashSet::new);
        let mut failures = Failures::new();
        self.each_shortfall(split, &focus, |it| {
            let fits = tasks.as_ref().is_none_or(|tasks| tasks.contains(&it.task))
                && !(needs_score && it.cause == Cause::Outage)
                && part.as_ref().is_none_or(|part| it.failed_parts.contains(part))
                && answer
                    .as_ref()
                    .is_none_or(|answer| *answer == format!("{:?}", one_line(&it.output, CONFUSION_CHARS)));
            if !fits {
                return;
            }
            *failures.entry(it.cause).or_default() += 1;
            if let Some(trials) = trials.as_mut().filter(|_| cause.is_none_or(|cause| cause == it.cause)) {
                trials.insert((it.task, it.trial));
            }
        })?;
        Ok(Picked { focus, tasks, trials, needs_score, failures })
    }

    fn place_named(&self, name: &str, split: Split) -> Option<usize> {
        let (hash, weights) = name.split_once('.').map_or((name, None), |(hash, it)| (hash, Some(it)));
        let (sheet, matches) = (self.sheet, super::starting(hash)?);
        let is_named = |&place: &usize| {
            matches(sheet.harnesses[place]) && weights.is_none_or(|it| it.parse() == Ok(sheet.weights[place]))
        };
        let named = (0..sheet.harnesses.len()).filter(is_named);
        named.max_by_key(|&place| (sheet.ran_on(place, split), sheet.weights[place]))
    }

    /// What a [`Filter`] calls one of the sheet's harnesses.
    pub(super) fn harness_in_address(&self, place: usize) -> String {
        format!("{}.{}", self.sheet.harnesses[place].short(), self.sheet.weights[place])
    }

    /// Each task's own harness, if it has one; else `usual`, the best candidate, the one that is tried, or the newest.
    fn usual_focus(&self, split: Split, usual: Option<usize>) -> Result<Focus, EngineError> {
        let sheet = self.sheet;
        let newest = |harness: Digest| sheet.places_of(harness).rfind(|&place| sheet.ran_on(place, split));
        let own = self.method.pages.task_harnesses(self)?.into_iter();
        let own: HashMap<_, _> = own.filter_map(|(task, harness)| Some((task, newest(harness)?))).collect();
        let candidates = self.ancestry(self.best()).filter_map(|it| it.harness);
        let reported = self.method.pages.compared(self).map(|[_, tried]| tried);
        let place = (usual.or_else(|| candidates.chain(reported).find_map(newest)))
            .or_else(|| (0..sheet.harnesses.len()).rfind(|&place| sheet.ran_on(place, split)));
        Ok(place.filter(|_| own.is_empty()).map_or(Focus::ByTask(own), Focus::Harness))
    }

    fn each_shortfall(
        &self,
        split: Split,
        focus: &Focus,
        each: impl FnMut(&Shortfall),
    ) -> Result<(), EngineError> {
        let places = focus.places().into_iter().filter(|_| split == Split::Search || self.shows_test);
        let lists = places.map(|place| Ok((place, self.shortfalls(place, split)?)));
        let lists = lists.collect::<Result<Vec<_>, EngineError>>()?;
        let meant = lists
            .iter()
            .flat_map(|(place, list)| list.iter().filter(|it| focus.place(it.task) == Some(*place)));
        meant.for_each(each);
        Ok(())
    }

    fn shortfalls(&self, place: usize, split: Split) -> Result<Shortfalls, EngineError> {
        let (sheet, all) = (self.sheet, u32::MAX as usize);
        if let Some(kept) = sheet.details.shortfalls.borrow().get(&(place, split)) {
            return Ok(kept.clone());
        }
        let records = self.archive.shortfalls(self.run.id, sheet.harnesses[place], split, all)?.into_iter();
        let records = records.filter(|it| it.weights == sheet.weights[place] && is_evidence(it.trial));
        let list = records.filter_map(|it| {
            let cause = Cause::of(&it.outcome)?;
            let failed_parts = it.outcome.parts.into_iter().filter(|it| it.1 < 1.0).map(|it| it.0).collect();
            Some(Shortfall { task: it.task, trial: it.trial, cause, output: it.outcome.output, failed_parts })
        });
        Ok(sheet.details.shortfalls.borrow_mut().entry((place, split)).or_insert(list.collect()).clone())
    }

    /// What a reader calls it, and the list of its tasks.
    fn name_and_link(&self, split: Split, focus: &Focus) -> (String, Link) {
        match *focus {
            Focus::Harness(place) => (
                self.label(place, self.owners()[place]),
                Link::tasks(split).with("harness", self.harness_in_address(place)),
            ),
            Focus::ByTask(_) => ("Each task's harness".to_owned(), Link::tasks(split)),
        }
    }

    fn failure_counts(&self, split: Split, focus: &Focus) -> Result<FailureCounts, EngineError> {
        let (name, tasks) = self.name_and_link(split, focus);
        let total = self.rows(split).filter_map(|row| Some(row.of(focus.place(row.id)?).len() as u64)).sum();
        let mut failures = Failures::new();
        self.each_shortfall(split, focus, |it| *failures.entry(it.cause).or_default() += 1)?;
        Ok(FailureCounts { name, failures, total, tasks })
    }

    /// For a run whose report has no table of failures, or that has no report: one from its rollouts so far.
    pub(crate) fn add_failures(&self, document: &mut Document) -> Result<(), EngineError> {
        let split = [Split::Search, Split::Test].into_iter().find(|split| self.rows(*split).next().is_some());
        let Some(split) = split else { return Ok(()) };
        let tried = self.usual_focus(split, None)?;
        let oldest = || (0..self.sheet.harnesses.len()).find(|&place| self.sheet.ran_on(place, split));
        let first = self.compared(split).map(|[other, _]| other).or_else(oldest);
        let first = first.filter(|first| matches!(tried, Focus::Harness(place) if place != *first));
        let sides =
            first.map(Focus::Harness).into_iter().chain([tried]).map(|it| self.failure_counts(split, &it));
        document.failures(
            split,
            &format!("{} rollout", split.name()),
            &sides.collect::<Result<Vec<_>, _>>()?,
        );
        Ok(())
    }

    /// Whose answers a list shows, and the failures among them, each with its link.
    pub(super) fn about_answers(&self, split: Split, Picked { focus, failures, .. }: &Picked) -> Value {
        let (name, tasks) = self.name_and_link(split, focus);
        let cause = |(cause, rollouts): (&Cause, &u64)| json!({"cause": cause, "name": cause.name(), "rollouts": rollouts, "link": tasks.with("cause", cause)});
        let harness =
            if let Focus::Harness(place) = *focus { Some(self.harness_in_address(place)) } else { None };
        json!({"label": name, "harness": harness, "causes": failures.iter().map(cause).collect::<Vec<_>>()})
    }

    /// For each task, a rollout of the focus or of `others` whose answer or feedback holds these words.
    pub(super) fn answers_holding(
        &self,
        words: &str,
        focus: &Focus,
        others: &[usize],
    ) -> Result<HashMap<Digest, (usize, u32)>, EngineError> {
        let (sheet, mut found) = (self.sheet, HashMap::new());
        let places: Vec<usize> = others
            .iter()
            .copied()
            .chain(focus.places().into_iter().filter(|it| !others.contains(it)))
            .collect();
        let harnesses = places.iter().map(|&place| (sheet.harnesses[place], sheet.weights[place]));
        for (&place, holding) in
            places.iter().zip(self.archive.rollouts_holding(self.run.id, harnesses, words)?)
        {
            for (task, trial) in holding.into_iter().filter(|(_, trial)| is_evidence(*trial)) {
                if focus.place(task) == Some(place) || !found.contains_key(&task) {
                    found.insert(task, (place, trial));
                }
            }
        }
        Ok(found)
    }

    /// What a row of the grid shows of one rollout: that which a search `found`, or else the worst that is picked.
    pub(super) fn answer_in_row(
        &self,
        row: &Row,
        picked: &Picked,
        found: Option<&(usize, u32)>,
    ) -> Result<Value, EngineError> {
        let found = found.and_then(|&(place, trial)| row.of(place).iter().find(|it| it.number == trial));
        let rank = |it: &Trial| it.score.unwrap_or(1.0 - f64::EPSILON);
        let trial = found.or_else(|| picked.trials_of(row).min_by(|a, b| rank(a).total_cmp(&rank(b))));
        let Some(trial) = trial else { return Ok(Value::Null) };
        let Some(outcome) = self.record(row, trial)?.map(|it| it.outcome) else { return Ok(Value::Null) };
        let is_of_another = picked.focus.place(row.id) != Some(trial.harness);
        Ok(json!({
            "column": is_of_another.then(|| self.sheet.key(trial.harness)),
            "cause": Cause::of(&outcome).map(Cause::name),
            "output": one_line(&outcome.output, LINE),
            "feedback": one_line(&outcome.feedback, LINE),
        }))
    }
}
