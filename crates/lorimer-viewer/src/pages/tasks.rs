//! The grid of tasks by candidates, and one task's rollouts.

use std::cmp::Ordering;
use std::collections::HashMap;

use lorimer_archive::Targets;
use lorimer_core::InputError;
use lorimer_core::task::Split;
use lorimer_core::text::{clip, one_line};
use lorimer_engine::EngineError;
use lorimer_engine::contest::Candidate;
use lorimer_engine::failures::Cause;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::overview::Brief;
use super::{LINE, Query, Subject, TEXT_SHOWN, no_such, starting};
use crate::sheet::{Row, extreme, score};

/// How many more harnesses a page of the grid shows, besides the two that are compared.
const MORE_COLUMNS: usize = 14;

/// Which tasks the grid lists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Show {
    #[default]
    All,
    Won,
    Lost,
    Flaky,
    Never,
    Always,
    Errored,
}

impl Show {
    const ALL: [Self; 7] =
        [Self::All, Self::Won, Self::Lost, Self::Flaky, Self::Never, Self::Always, Self::Errored];

    fn takes(self, row: &Row, sides: Option<[usize; 2]>) -> bool {
        let change = || sides.and_then(|sides| row.change(sides)).unwrap_or(0.0);
        match self {
            Self::All => true,
            Self::Won => change() > 0.0,
            Self::Lost => change() < 0.0,
            Self::Flaky => row.is_flaky(),
            Self::Never => row.always(false),
            Self::Always => row.always(true),
            Self::Errored => row.has_errors(),
        }
    }
}

impl Subject<'_> {
    /// The search split, unless the query names the other or the run has only that.
    pub(super) fn split_asked(&self, query: &Query) -> Split {
        let usual = || [Split::Search, Split::Test].into_iter().find(|it| self.rows(*it).next().is_some());
        query.split.or_else(usual).unwrap_or(Split::Search)
    }

    pub(super) fn grid(&self, query: &Query) -> Result<Value, EngineError> {
        let sizes = [Split::Search, Split::Test].map(|split| self.rows(split).count());
        let split = self.split_asked(query);
        let named = |number: Option<usize>| {
            let find = |number: usize| {
                self.candidates.get(number).ok_or_else(|| no_such("candidate", &number.to_string()))
            };
            number.map(find).transpose()
        };
        let pair = [named(query.against)?.or(self.candidates.first()), named(query.of)?.or(self.best())];
        let first = pair[0].zip(pair[1]).and_then(|pair| self.sides(pair.into(), split));
        let first = first.or_else(|| self.compared(split));
        let sides = first.filter(|[before, after]| before != after);

        let picked = self.pick(split, &query.filter, first.map(|[_, after]| after))?;
        let mut rows: Vec<&Row> = self.rows(split).filter(|row| picked.takes(row)).collect();
        let (owners, mut columns) = (self.owners(), first.into_iter().flatten().collect::<Vec<_>>());
        columns.dedup();
        let others = self.other_columns(split, &columns, &owners);
        let skipped = query.columns.saturating_sub(1).saturating_mul(MORE_COLUMNS);
        let more = if query.rows.is_some() { 4 * MORE_COLUMNS } else { MORE_COLUMNS };
        columns.extend(others.iter().skip(skipped).take(more));

        let (words, mut found) = (query.q.trim(), HashMap::new());
        if !words.is_empty() {
            found = self.answers_holding(words, &picked.focus, &columns)?;
            let (holding, by_id) = (
                self.archive.tasks_holding(self.run.id, words)?,
                starting(words).filter(|_| words.len() >= 6),
            );
            rows.retain(|row| {
                holding.contains(&row.id)
                    || found.contains_key(&row.id)
                    || by_id.as_ref().is_some_and(|matches| matches(row.id))
            });
        }
        let count = |show: Show| (show, rows.iter().filter(|row| show.takes(row, sides)).count());
        let counts: Map<_, _> = (Show::ALL.map(count).into_iter())
            .filter_map(|(show, count)| Some((json!(show).as_str()?.to_owned(), json!(count))))
            .collect();
        rows.retain(|row| query.show.takes(row, sides));
        let sort = query.sort.as_deref().unwrap_or(if sides.is_some() { "change" } else { "score" });
        let total = rows.len();
        let (skip, size) = query.span();
        let rows = self.sorted(rows, sort, sides)?.skip(skip).take(size);
        let column = |&place: &usize| {
            json!({
                "key": self.sheet.key(place),
                "harness": self.harness_in_address(place),
                "label": self.label(place, owners[place]),
                "candidate": owners[place].map(Brief::of),
                "weights": self.sheet.weights[place],
            })
        };
        let row = |row: &Row| {
            let mut drawn = self.grid_row(row, &columns, sides)?;
            drawn["answer"] = self.answer_in_row(row, &picked, found.get(&row.id))?;
            Ok::<_, EngineError>(drawn)
        };
        Ok(json!({
            "split": split,
            "answers": self.about_answers(split, &picked),
            "splits": {"search": sizes[0], "test": sizes[1]},
            "sealed": !self.shows_test && self.sheet.tasks.iter().any(|row| row.split == Split::Test),
            "best": self.best().map(|best| best.number),
            "compared": sides.map(|sides| sides.map(|place| self.label(place, owners[place]))),
            "columns": columns.iter().map(column).collect::<Vec<_>>(),
            "column_pages": if query.rows.is_some() { 1 } else { others.len().div_ceil(MORE_COLUMNS) },
            "sort": sort,
            "counts": counts,
            "total": total,
            "size": size,
            "rows": rows.map(row).collect::<Result<Vec<_>, _>>()?,
        }))
    }

    /// The other harnesses that ran on these tasks: those that led, and then the rest, the highest scores first.
    fn other_columns(&self, split: Split, taken: &[usize], owners: &[Option<&Candidate>]) -> Vec<usize> {
        let mut others: Vec<usize> = (0..owners.len())
            .filter(|place| self.sheet.ran_on(*place, split) && !taken.contains(place))
            .collect();
        let merit = |place: usize| owners[place].map(|it| (it.led, it.score));
        others.sort_by(|&a, &b| merit(b).partial_cmp(&merit(a)).unwrap_or(Ordering::Equal));
        others
    }

    /// Lowest first, or highest first after a `-`. Tasks with nothing to go by come last.
    fn sorted<'r>(
        &self,
        rows: Vec<&'r Row>,
        sort: &str,
        sides: Option<[usize; 2]>,
    ) -> Result<impl Iterator<Item = &'r Row> + use<'r>, EngineError> {
        let (sign, by) = sort.strip_prefix('-').map_or((1.0, sort), |by| (-1.0, by));
        let column = (0..self.sheet.harnesses.len()).find(|&place| self.sheet.key(place) == by);
        if column.is_none() && !["change", "score", "order"].contains(&by) {
            let remedy = "Sort by `change`, `score`, `order`, or a column.";
            return Err(
                InputError::new(format!("tasks cannot be sorted by `{}`", one_line(by, 80)), remedy).into()
            );
        }
        let key = |place: usize, row: &Row| match (by, column) {
            // Losses, then wins, each the largest first, and then the tasks that did not move.
            ("change", _) => row.change(sides?).map(|change| {
                if change > 0.0 {
                    2.0 - change
                } else if change < 0.0 {
                    change
                } else {
                    3.0
                }
            }),
            ("score", _) => row.score(),
            (_, Some(column)) => score(row.of(column)),
            _ => Some(place as f64),
        };
        let mut keyed: Vec<(f64, &Row)> = (rows.into_iter().enumerate())
            .map(|(place, row)| (key(place, row).map_or(f64::INFINITY, |key| sign * key), row))
            .collect();
        keyed.sort_by(|a, b| a.0.total_cmp(&b.0));
        Ok(keyed.into_iter().map(|(_, row)| row))
    }

    fn grid_row(
        &self,
        row: &Row,
        columns: &[usize],
        sides: Option<[usize; 2]>,
    ) -> Result<Value, EngineError> {
        let cell = |&column: &usize| {
            // A cell opens beside the first column's rollout, where there is one to compare with.
            let (trials, beside) = (row.of(column), columns.first().filter(|first| **first != column));
            let traces = match beside.and_then(|first| self.telling_pair(row, [*first, column])) {
                Some(pair) => pair.to_vec(),
                None => {
                    // Trials that disagree open beside each other.
                    let mut ends = vec![extreme(trials, false)?, extreme(trials, true)?];
                    ends.dedup_by_key(|it| it.number);
                    ends.into_iter().map(|it| self.trace_name(row, it)).collect()
                }
            };
            let scores: Vec<_> = trials.iter().map(|it| it.score).collect();
            Some(json!({"scores": scores, "traces": traces}))
        };
        let task = self.archive.task(self.run.id, row.id)?;
        Ok(json!({
            "task": row.id.short(),
            "input": self.input_line(row.id)?,
            "target": task.as_ref().map(|it| one_line(&it.target, 60)),
            "leads_to": format!("tasks/{}", row.id.short()),
            "score": row.score(),
            "marks": Show::ALL.into_iter().filter(|show| show.takes(row, sides)).collect::<Vec<_>>(),
            "cells": columns.iter().map(cell).collect::<Vec<_>>(),
        }))
    }

    pub(super) fn task_page(&self, id: &str, query: &Query) -> Result<Value, EngineError> {
        let (row, owners) = (self.row(id)?, self.owners());
        let best = self.best().map(|best| best.number);
        let mut trials: Vec<_> = row.trials.iter().collect();
        trials.sort_by_key(|it| {
            owners[it.harness].map(|it| (it.number != 0, Some(it.number) != best, it.number))
        });
        let ((skip, size), mut rollouts) = (query.span(), Vec::new());
        for trial in trials.into_iter().skip(skip).take(size) {
            let Some(outcome) = self.record(row, trial)?.map(|it| it.outcome) else { continue };
            rollouts.push(json!({
                "trace": self.trace_name(row, trial),
                "label": self.label(trial.harness, owners[trial.harness]),
                "candidate": owners[trial.harness].map(|it| it.number),
                "trial": trial.number,
                "score": trial.score,
                "exit": outcome.exit,
                "cause": Cause::of(&outcome).map(Cause::name),
                "output": one_line(&outcome.output, LINE),
                "feedback": one_line(&outcome.feedback, LINE),
            }));
        }
        let task = self.archive.task(self.run.id, row.id)?.ok_or_else(|| no_such("task", id))?;
        Ok(json!({
            "task": row.id.short(),
            "split": row.split,
            "input": clip(&task.input, TEXT_SHOWN),
            "turns": self.turns(row.id)?,
            "target": clip(&task.target, TEXT_SHOWN),
            "marks": Show::ALL.into_iter().filter(|show| show.takes(row, None)).collect::<Vec<_>>(),
            "total": row.trials.len(),
            "size": size,
            "rollouts": rollouts,
        }))
    }

    /// What a reader calls one of the sheet's harnesses.
    pub fn label(&self, place: usize, owner: Option<&Candidate>) -> String {
        let harness = self.sheet.harnesses[place];
        let name = match owner.map(|it| it.number) {
            Some(0) => "Baseline".to_owned(),
            Some(number) => format!("Candidate {number}"),
            None => {
                let names = self.names.get_or_init(|| self.method.pages.harness_names(self));
                names.get(&harness).cloned().unwrap_or_else(|| format!("Harness {}", place + 1))
            }
        };
        match self.sheet.weights[place] {
            0 => name,
            version => format!("{name}, with weights {version}"),
        }
    }
}
