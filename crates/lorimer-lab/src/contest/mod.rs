//! Candidates competing for the lead on the search split: their admission, their races and the final test.
//!
//! Every step is saved as it is taken, so a contest made again from the archive goes on where it stopped.

mod admit;
mod finish;
mod leaks;
mod plan;
mod race;
mod records;
mod stages;
mod start;
mod steer;

use std::cell::Cell;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use lorimer_core::Digest;
use lorimer_core::harness::Harness;
use lorimer_core::race::{Entrant, Field, Heat, Sample};
use lorimer_core::rollout::Exit;
use lorimer_core::stats::{self, Point};
use lorimer_core::task::{Split, Task};
use lorimer_runtime::Prepared;
use serde::{Deserialize, Serialize};

pub use self::admit::{Draft, MOST_SECONDS, MOST_STEPS, Proposal};
pub use self::finish::{Closed, Ending, Tested};
pub use self::leaks::Screen;
pub use self::plan::test_power;
pub use self::records::{Candidate, Claim, Iteration, Standing, Status};
pub use self::start::PICKING_TRIAL;
use crate::archive::Outcome;
use crate::evaluate::means_by_name;
use crate::evolution::Round;
use crate::rollout::Order;
use crate::{Lab, LabError, Selection};

/// How candidates are measured.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rules {
    pub trials: u32,
    pub seed: u64,
    /// Off, every candidate is evaluated on every search task.
    pub race: bool,
    pub smoke: bool,
    /// Search on this many tasks that the baseline finds hard.
    pub hard: Option<usize>,
    pub search: Selection,
    pub test: Selection,
}

/// One run's candidates, from their admission to the test of the winner.
pub struct Contest<'a> {
    pub(crate) lab: &'a Lab,
    rules: Rules,
    /// About how many candidates there will be in all. `None`: as many as the budget buys.
    planned: Option<u64>,
    selected: Vec<&'a Task>,
    /// The search tasks in use.
    pub(crate) tasks: Vec<&'a Task>,
    test: Vec<&'a Task>,
    standing: Standing,
    pub(crate) field: Field,
    pub(crate) candidates: Vec<Candidate>,
    /// Those not yet decided.
    open: BTreeSet<usize>,
    /// The first candidate with each harness.
    pub(crate) seen: HashMap<Digest, usize>,
    ready: HashMap<usize, Arc<Prepared>>,
    costs: Vec<Cost>,
    editor_usd: f64,
    usd_aside: Cell<f64>,
    /// Rollouts kept for later stages.
    reserved: u64,
    /// How the baseline ended on the tasks where it did not simply finish.
    baseline_exits: HashMap<usize, Exit>,
    screen: Screen<'a>,
    /// Each candidate's latest rollout with no score.
    errors: HashMap<usize, Outcome>,
    /// Why a candidate was put off until the next resume, if an outage did that.
    outage: Option<String>,
    unsaved: BTreeSet<usize>,
    /// Candidates that have changed since an editor's view was last brought up to date.
    pub(crate) unshown: BTreeSet<usize>,
}

#[derive(Clone, Copy, Default)]
struct Cost {
    usd: f64,
    rollouts: u64,
}

impl<'a> Contest<'a> {
    /// Picks up the lab's run where it stands. Nothing is spent until [`Self::begin`].
    pub fn new(lab: &'a Lab, rules: Rules, planned: Option<u64>) -> Result<Self, LabError> {
        let selected = lab.project.select(Split::Search, &rules.search)?;
        let field = Field {
            weights: Vec::new(),
            trials: rules.trials,
            seed: rules.seed,
            entrants: Vec::new(),
            leader: 0,
        };
        let mut contest = Self {
            test: lab.project.select(Split::Test, &rules.test)?,
            screen: Screen::new(&lab.project),
            standing: lab.run.standing.clone().unwrap_or_default(),
            tasks: Vec::new(),
            candidates: Vec::new(),
            open: BTreeSet::new(),
            seen: HashMap::new(),
            ready: HashMap::new(),
            costs: Vec::new(),
            editor_usd: 0.0,
            usd_aside: Cell::default(),
            reserved: 0,
            baseline_exits: HashMap::new(),
            errors: HashMap::new(),
            outage: None,
            unsaved: BTreeSet::new(),
            unshown: BTreeSet::new(),
            lab,
            rules,
            planned,
            selected,
            field,
        };
        let mut candidates = lab.archive.candidates(lab.run.id)?;
        if candidates.is_empty() {
            lab.archive.put_harness(&lab.project.harness)?;
            let claim = Claim { name: "baseline".into(), ..Claim::default() };
            let harness = Some(lab.project.harness.id());
            candidates.push(Candidate {
                harness,
                claim,
                status: Status::Partial,
                led: true,
                ..Candidate::default()
            });
        }
        candidates.into_iter().for_each(|candidate| contest.enrol(candidate));
        contest.field.leader = contest.standing.leader;
        contest.load_scores()?;
        contest.unsaved.clear();
        Ok(contest)
    }

    pub fn leader(&self) -> &Candidate {
        &self.candidates[self.field.leader]
    }

    pub fn standing(&self) -> &Standing {
        &self.standing
    }

    /// How many iterations running have given nothing to evaluate.
    pub fn barren_iterations(&self) -> u32 {
        self.standing.iterations - self.standing.last_fruitful
    }

    pub fn harness(&self, number: usize) -> Result<Harness, LabError> {
        let id = self.candidates[number].harness;
        self.lab
            .archive
            .harness(id.ok_or_else(|| LabError::Fault(format!("candidate {number} has no files")))?)
    }

    fn enrol(&mut self, candidate: Candidate) {
        let number = candidate.number;
        if number > 0 && candidate.status.is_open() {
            self.open.insert(number);
        }
        if let Some(harness) = candidate.harness {
            self.seen.entry(harness).or_insert(number);
        }
        self.field.entrants.push(Entrant::new(candidate.parent, candidate.status.is_ranked()));
        self.costs.push(Cost::default());
        self.candidates.push(candidate);
        self.touch(number);
    }

    /// Takes the search tasks from the standing, and their scores from the archive. Rollouts that an outage took
    /// are left out, so that they are run again.
    fn load_scores(&mut self) -> Result<(), LabError> {
        self.tasks =
            self.standing.tasks.iter().filter_map(|&place| self.selected.get(place).copied()).collect();
        self.field.weights = stats::by_set(self.tasks.iter().map(|task| (&*task.set, 0.0)))
            .iter()
            .map(|it| it.weight)
            .collect();
        let places: HashMap<Digest, usize> =
            self.tasks.iter().enumerate().map(|(place, task)| (task.visible.id, place)).collect();
        let measured = self.candidates.iter().filter(|it| it.status != Status::Unchanged);
        let measured: Vec<_> = measured.filter_map(|it| Some((it.harness?, it.number))).collect();
        for (harness, entrant) in measured {
            for record in self.lab.archive.records(self.lab.run.id, harness)? {
                if let Some(&task) = places.get(&record.task)
                    && self.lab.is_final(harness, &record.outcome)
                    && record.trial != start::PICKING_TRIAL
                {
                    self.note(Heat { entrant, task, trial: record.trial }, &record.outcome);
                }
            }
        }
        Ok(())
    }

    fn note(&mut self, heat: Heat, outcome: &Outcome) {
        let Outcome { score, context_chars, replayed, usd, exit, .. } = *outcome;
        self.field.entrants[heat.entrant]
            .add(heat.task, Sample { trial: heat.trial, score, context_chars, replayed });
        if score.is_some() {
            let cost = &mut self.costs[heat.entrant];
            *cost = Cost { usd: cost.usd + usd, rollouts: cost.rollouts + 1 };
        } else {
            self.errors.insert(heat.entrant, outcome.clone());
        }
        if heat.entrant == 0 && exit != Exit::Done {
            self.baseline_exits.insert(heat.task, exit);
        }
        self.touch(heat.entrant);
    }

    fn touch(&mut self, number: usize) {
        self.unsaved.insert(number);
        self.unshown.insert(number);
    }

    pub(crate) fn prepared(&mut self, number: usize) -> Result<Arc<Prepared>, LabError> {
        if let Some(prepared) = self.ready.get(&number) {
            return Ok(prepared.clone());
        }
        let prepared = self.lab.prepare(&self.harness(number)?)??;
        self.ready.insert(number, prepared.clone());
        Ok(prepared)
    }

    /// Runs heats and notes what finished, even when the rest is stopped. Returns their outcomes.
    async fn run(&mut self, heats: &[Heat]) -> Result<Vec<Outcome>, LabError> {
        let mut orders = Vec::with_capacity(heats.len());
        for &Heat { entrant, task, trial } in heats {
            orders.push(Order::to_select(self.prepared(entrant)?, self.tasks[task], trial));
        }
        let batch = self.lab.run_all(&orders).await;
        for (&heat, outcome) in heats.iter().zip(&batch.outcomes) {
            outcome.iter().for_each(|outcome| self.note(heat, outcome));
        }
        batch.stop.map(|()| batch.outcomes.into_iter().flatten().collect())
    }

    /// What `entrant` has yet to run for a complete evaluation.
    fn remaining(&self, entrant: usize) -> Vec<Heat> {
        self.field.untried(entrant).into_iter().map(|(task, trial)| Heat { entrant, task, trial }).collect()
    }

    fn set_status(&mut self, number: usize, status: Status, reason: Option<String>) {
        (self.candidates[number].status, self.candidates[number].reason) = (status, reason);
        self.field.entrants[number].ranked = status.is_ranked();
        if !status.is_open() {
            self.open.remove(&number);
        }
        self.touch(number);
    }

    /// Works out the figures of the candidates that have changed, and saves them.
    fn save(&mut self, iteration: Option<&Iteration>) -> Result<(), LabError> {
        self.save_with(iteration, None)
    }

    fn save_with(&mut self, iteration: Option<&Iteration>, round: Option<&Round>) -> Result<(), LabError> {
        for &number in &self.unsaved {
            let (field, candidate) = (&self.field, &mut self.candidates[number]);
            let entrant = &field.entrants[number];
            if !candidate.status.is_estimated() {
                candidate.score = field.score(number);
                candidate.delta = candidate.challenged.and_then(|leader| field.gain(number, leader));
            }
            candidate.context_chars =
                candidate.score.filter(|_| entrant.tasks_scored() > 0).map(|_| entrant.context());
            (candidate.tasks, candidate.rollouts) = (entrant.tasks_scored(), entrant.all().count());
            let scores = self
                .tasks
                .iter()
                .enumerate()
                .filter_map(|(place, task)| Some((&*task.set, entrant.score_on(place)?)));
            candidate.by_set = means_by_name(scores);
        }
        self.standing.leader = self.field.leader;
        let changed = self.unsaved.iter().map(|&number| &self.candidates[number]);
        self.lab.archive.save_contest(self.lab.run.id, &self.standing, iteration, round, changed)?;
        self.unsaved.clear();
        self.ready.retain(|number, _| *number == self.field.leader || self.open.contains(number));
        Ok(())
    }
}

/// Whether a rollout has no score because the grader failed on its output. A judge that cannot be reached is an outage.
pub fn defeats_grader(outcome: &Outcome) -> bool {
    outcome.ungraded && !outcome.feedback.starts_with(lorimer_runtime::JUDGE_UNREACHABLE)
}

/// The ranked candidates that no other beats on both score and context cost, highest score first.
pub fn frontier(candidates: &[Candidate]) -> Vec<&Candidate> {
    let point = |it: &Candidate| {
        Some(Point { score: it.score?, cost: it.context_chars? }).filter(|_| it.status.is_ranked())
    };
    let (ranked, points): (Vec<&Candidate>, Vec<Point>) =
        candidates.iter().filter_map(|it| Some((it, point(it)?))).unzip();
    stats::frontier(&points).into_iter().map(|place| ranked[place]).collect()
}

/// The candidate that `word` names: by number, by name (the newest of that name), or by six or more digits of its hash.
pub fn find<'a>(candidates: &'a [Candidate], word: &str) -> Option<&'a Candidate> {
    let by_hash =
        |it: &Candidate| word.len() >= 6 && it.harness.is_some_and(|id| id.to_string().starts_with(word));
    let by_number = word.parse().ok().and_then(|number: usize| candidates.get(number));
    by_number
        .or_else(|| candidates.iter().rfind(|it| (!word.is_empty() && it.claim.name == word) || by_hash(it)))
}
