//! A run's first page: the verdict, the diff, the bill, and how the candidates fared.

use std::collections::BTreeMap;

use lorimer_core::text::one_line;
use lorimer_engine::contest::{self, Candidate, Status};
use lorimer_engine::optimization::{Stage, Worth};
use lorimer_engine::report::Bill;
use lorimer_engine::unscored::report::Arm;
use lorimer_engine::{EngineError, adaptation};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Subject;
use super::runs::State;
use super::verdict::Finding;

const HYPOTHESES_SHOWN: usize = 5;

/// The data of a run's first page.
#[derive(Serialize)]
pub struct Overview {
    pub finding: Finding,
    pub model: Option<String>,
    pub bill: Bill,
    pub bill_notes: Vec<String>,
    pub best: Option<usize>,
    /// The hypotheses of the last few candidates from which the best descends, its own last.
    pub hypotheses: Vec<(usize, String)>,
    pub diff: String,
    pub candidates: Vec<Brief>,
    pub frontier: Vec<usize>,
    /// For each candidate that ran: the rollouts, and the dollars, spent by the time that it was decided.
    pub spent: Vec<Option<(u64, f64)>>,
    /// For `refine`: each way of doing the tasks.
    pub arms: Vec<Arm>,
    /// For `adapt`: the adapted harness, after those that it was compared with.
    pub adapted: Vec<adaptation::Arm>,
    /// For `optimize` and `prune`.
    pub stages: Vec<Stage>,
    pub changes: Vec<Worth>,
}

/// A candidate as a list shows it.
#[derive(Serialize)]
pub struct Brief {
    pub number: usize,
    pub parent: Option<usize>,
    pub name: String,
    pub status: Status,
    pub led: bool,
    pub score: Option<f64>,
    pub estimated: bool,
    pub delta: Option<f64>,
    pub tasks: usize,
    pub context_chars: Option<f64>,
}

impl Brief {
    pub fn of(it: &Candidate) -> Self {
        let name = [&it.claim.name, &it.claim.hypothesis].into_iter().find(|text| !text.is_empty());
        Self {
            number: it.number,
            parent: it.parent,
            name: name.map(|name| one_line(name, 80)).unwrap_or_default(),
            status: it.status,
            led: it.led,
            score: it.score,
            estimated: it.status.is_estimated(),
            delta: it.delta,
            tasks: it.tasks,
            context_chars: it.context_chars,
        }
    }
}

impl Subject<'_> {
    pub fn overview(&self) -> Result<Overview, EngineError> {
        let best = self.best();
        let ends = self.candidates.first().and_then(|it| it.harness).zip(best.and_then(|it| it.harness));
        let claims = self.ancestry(best).filter(|it| it.number != 0 && !it.claim.hypothesis.is_empty());
        let mut hypotheses: Vec<_> =
            claims.take(HYPOTHESES_SHOWN).map(|it| (it.number, it.claim.hypothesis.clone())).collect();
        hypotheses.reverse();
        let arms_of = |command: &str| match self.run.command == command && self.state == State::Finished {
            true => &self.report()["arms"],
            false => &Value::Null,
        };
        let course = self.run.search_state.as_ref().and_then(|it| it.course.clone()).unwrap_or_default();
        let bill = self.archive.bill(self.run.id)?;
        Ok(Overview {
            stages: course.stages,
            changes: course.changes,
            finding: self.finding(),
            model: self.report()["model"].as_str().map(str::to_owned),
            bill_notes: bill.notes(),
            bill,
            best: best.map(|it| it.number),
            hypotheses,
            diff: ends.map(|(from, to)| self.diff(from, to)).transpose()?.unwrap_or_default(),
            candidates: self.candidates.iter().map(Brief::of).collect(),
            frontier: contest::frontier(self.candidates).iter().map(|it| it.number).collect(),
            spent: self.spent()?,
            arms: Vec::deserialize(arms_of("refine")).unwrap_or_default(),
            adapted: Vec::deserialize(arms_of("adapt")).unwrap_or_default(),
        })
    }

    /// A leader is run again in later iterations, so only a candidate's own iteration counts towards its place.
    fn spent(&self) -> Result<Vec<Option<(u64, f64)>>, EngineError> {
        let mut editing = self.sheet.editing.clone();
        // A round knows what its other roles cost too.
        let mut by_round = BTreeMap::new();
        for round in self.archive.rounds(self.run.id)? {
            *by_round.entry(round.iteration).or_default() +=
                round.spend.values().map(|it| it.usd).sum::<f64>();
        }
        editing.extend(by_round);
        let (owners, mut spent) = (self.owners(), vec![None; self.candidates.len()]);
        let (mut iteration, mut rollouts, mut usd) = (0, 0, 0.0);
        for &(harness, paid) in &self.sheet.payments {
            (rollouts, usd) = (rollouts + u64::from(paid.is_some()), usd + paid.unwrap_or(0.0));
            let Some(candidate) = owners[harness] else { continue };
            if candidate.iteration > iteration {
                usd += editing.range(iteration + 1..=candidate.iteration).map(|(_, usd)| usd).sum::<f64>();
                iteration = candidate.iteration;
            }
            if candidate.iteration == iteration || spent[candidate.number].is_none() {
                spent[candidate.number] = Some((rollouts, usd));
            }
        }
        Ok(spent)
    }
}
