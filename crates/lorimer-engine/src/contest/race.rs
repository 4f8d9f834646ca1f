//! Checks each new candidate, then races it against the leader.

use std::collections::BTreeSet;

use futures::future::join_all;
use lorimer_core::race::{Patience, PlannedTrial, Step};
use lorimer_core::rollout::Exit;
use lorimer_core::text::{self, count};

use super::{Contest, Status};
use crate::{EngineError, Halt};

/// A candidate is postponed once this many of its rollouts, and most of them, have no score.
const ERRORS_TO_PUT_OFF: usize = 8;
/// An editor is not asked for more when fewer rollouts than this are left.
const WORTH_ASKING: u64 = 4;

impl Contest<'_> {
    /// Fails if the budget could not measure another proposal, or if the user has interrupted.
    pub fn check_room(&self) -> Result<(), Halt> {
        self.set_aside(true);
        self.check_left(WORTH_ASKING.min(self.tasks.len() as u64 / 2).max(1))
    }

    /// Decides every open candidate. A stop leaves the undecided ones partial, to go on from there.
    pub async fn race(&mut self) -> Result<(), EngineError> {
        let raced = self.race_open().await;
        if raced.is_err() {
            for number in self.open.clone() {
                let (member, whole) =
                    (&self.population.members[number], self.population.untried(number).is_empty());
                if self.candidates[number].status != Status::Pending {
                    let reason = format!(
                        "stopped with {} of {} tasks scored",
                        member.tasks_scored(),
                        self.tasks.len()
                    );
                    let ranked = whole && !self.lost_too_much(number);
                    self.set_status(
                        number,
                        if ranked { Status::Unconfirmed } else { Status::Partial },
                        Some(reason),
                    );
                }
            }
        }
        self.revise_forecast();
        let saved = self.save();
        raced.and(saved)
    }

    async fn race_open(&mut self) -> Result<(), EngineError> {
        let is_together = self.should_combine();
        let spares_prose = is_together && self.is_short_of_rollouts();
        self.set_aside(true);
        self.vet(spares_prose).await?;
        if self.combinations.is_some() {
            self.weave_new()?;
        }
        if is_together {
            self.enter_combinations()?;
        }
        self.race_alone().await?;
        if self.is_combining() {
            return self.combine().await;
        }
        while self.combinations.is_some() && self.enter_runner_up().await? {
            self.vet(false).await?;
            self.race_alone().await?;
        }
        self.choose_test_trials();
        Ok(())
    }

    async fn race_alone(&mut self) -> Result<(), EngineError> {
        let mut stop = Ok(());
        while !self.open.is_empty() {
            // It may take a race's fresh trials to show that scores vary.
            if self.combinations.is_some()
                && self.open.len() > 1
                && !self.is_combining()
                && self.scores_vary()
                && self.should_combine()
            {
                self.enter_combinations()?;
            }
            self.set_aside(true);
            let (patience, mut planned_trials) = (self.patience(), BTreeSet::new());
            let mut wanted = Vec::new();
            for number in self.open.clone() {
                wanted.push((number, self.advance(number, patience)?));
            }
            wanted.retain(|(_, planned_trials)| !planned_trials.is_empty());
            // If the budget cannot finish them all, spend it on the most promising candidate alone.
            let needed: usize =
                wanted.iter().map(|&(number, _)| self.population.needs(number, patience)).sum();
            if self.rules.race && self.search_left().is_some_and(|left| left < needed as u64) {
                let promise =
                    |number: usize| self.population.gain(number, self.population.leader).unwrap_or(0.0);
                wanted.sort_by(|a, b| promise(b.0).total_cmp(&promise(a.0)));
                wanted.truncate(1);
            }
            planned_trials.extend(wanted.into_iter().flat_map(|(_, planned_trials)| planned_trials));
            // A stop is returned one pass late, so that the rollouts that did finish can still decide candidates.
            if !planned_trials.is_empty() {
                stop?;
            }
            stop = self.run(&planned_trials.into_iter().collect::<Vec<_>>()).await.map(drop);
        }
        Ok(())
    }

    /// Load-checks each pending candidate and smoke-tests it on one task. That rollout counts in its evaluation.
    /// Prose cannot crash, so with `spares_prose` an edit of prose alone gets no such rollout.
    async fn vet(&mut self, spares_prose: bool) -> Result<(), EngineError> {
        let (engine, mut loading) = (self.engine, Vec::new());
        for number in self.open.clone() {
            if self.candidates[number].status == Status::Pending {
                match engine.prepare(&self.harness(number)?)? {
                    Ok(prepared) => loading.push((number, prepared)),
                    Err(error) => self.fail(number, format!("it does not load: {error}"), None),
                }
            }
        }
        let checks = join_all(loading.iter().map(|(_, prepared)| engine.runtime.load_check(prepared)));
        let checks = engine.unless_interrupted(checks).await?;
        engine.check_interrupt()?;
        let mut smoke = Vec::new();
        for ((number, prepared), check) in loading.into_iter().zip(checks) {
            let parent =
                self.candidates[number].parent.filter(|&parent| self.candidates[parent].status.is_sound());
            let is_spared =
                spares_prose && self.harness(parent.unwrap_or(0))?.differs_only_in_prose(&prepared.harness);
            self.ready.insert(number, prepared);
            match check? {
                Err(cause) => self.fail(number, format!("it does not load: {cause}"), None),
                Ok(()) => match self.smoke_planned_trial(number).filter(|_| !is_spared) {
                    Some(planned_trial) => smoke.push(planned_trial),
                    None => self.set_status(number, Status::Racing, None),
                },
            }
        }
        // Where the baseline runs out of time too, doing so is no sign of a hang.
        let slow = self.baseline_exits.values().any(|exit| *exit == Exit::TimedOut);
        for (planned_trial, outcome) in smoke.iter().zip(self.run(&smoke).await?) {
            let task = self.tasks[planned_trial.task].visible.id.short();
            match (outcome.exit, outcome.score) {
                (Exit::Error, Some(_)) => self.fail(
                    planned_trial.member,
                    format!("it crashed on task {task}"),
                    Some(outcome.feedback),
                ),
                (Exit::TimedOut, Some(0.0)) if !slow => {
                    self.fail(planned_trial.member, format!("it timed out on task {task}"), None)
                }
                _ => self.set_status(planned_trial.member, Status::Racing, None),
            }
        }
        Ok(())
    }

    /// The trial for a smoke test: one that the race needs anyway, on a task where the baseline did not crash.
    fn smoke_planned_trial(&self, number: usize) -> Option<PlannedTrial> {
        let opening = match self.step(number, Patience::FULL) {
            Step::Run(planned_trials) if self.rules.smoke => planned_trials,
            _ => return None,
        };
        let fair = |planned_trial: &PlannedTrial| {
            planned_trial.member == number
                && self.baseline_exits.get(&planned_trial.task) != Some(&Exit::Error)
        };
        opening.into_iter().find(fair)
    }

    fn fail(&mut self, number: usize, reason: String, detail: Option<String>) {
        self.set_status(number, Status::Failed, Some(text::clip(&reason, 2000).into_owned()));
        self.candidates[number].detail = detail;
        self.tell(number);
    }

    fn step(&self, number: usize, patience: Patience) -> Step {
        if self.rules.race {
            return self.population.next(number, patience);
        }
        match self.remaining(number) {
            planned_trials if !planned_trials.is_empty() => Step::Run(planned_trials),
            _ if self.population.outscores_leader(number) => Step::Leads,
            _ => Step::Trails,
        }
    }

    /// Takes one step of a candidate's race. Returns the trials that it needs, or none once it is decided.
    fn advance(&mut self, number: usize, patience: Patience) -> Result<Vec<PlannedTrial>, EngineError> {
        let member = &self.population.members[number];
        let (scored, errors) = (member.tasks_scored(), member.all().filter(|it| it.score.is_none()).count());
        let whole = self.population.untried(number).is_empty();
        if member.keeps_erring(ERRORS_TO_PUT_OFF) || (whole && self.lost_too_much(number)) {
            let error = self.errors.remove(&number).unwrap_or_default();
            if super::defeats_grader(&error) {
                self.fail(
                    number,
                    format!("the grader failed on {errors} of its outputs"),
                    Some(error.feedback),
                );
                return Ok(Vec::new());
            }
            self.put_off(number, format!("{} met an outage", count(errors, "rollout")));
            self.outage = Some(format!("candidate {number} is unfinished: {}", error.feedback));
        } else if !self.can_afford_to_test(number) {
            self.put_off(number, "it costs too much to be tested within the cap".into());
        } else {
            let step = self.step(number, patience);
            if !matches!(step, Step::Run(_)) {
                self.search_state.last_fruitful =
                    self.search_state.last_fruitful.max(self.candidates[number].iteration);
                if !whole {
                    self.candidates[number].challenged = Some(self.population.leader);
                    self.candidates[number].score = None;
                }
            }
            match step {
                Step::Run(planned_trials) => return Ok(planned_trials),
                Step::RacedOut { chance } => {
                    let reason = format!(
                        "after {}, its chance of a useful gain was {:.0}%",
                        count(scored, "task"),
                        100.0 * chance
                    );
                    self.set_status(number, Status::RacedOut, Some(reason));
                }
                Step::Trails => self.set_status(number, Status::Evaluated, None),
                Step::Leads => {
                    self.set_status(number, if whole { Status::Evaluated } else { Status::Promoted }, None);
                    (self.population.leader, self.candidates[number].led) = (number, true);
                }
            }
        }
        self.save()?;
        self.tell(number);
        Ok(Vec::new())
    }

    /// Leaves a candidate partial until the run is next resumed.
    fn put_off(&mut self, number: usize, reason: String) {
        self.set_status(number, Status::Partial, Some(reason));
        self.open.remove(&number);
    }

    /// Whether the candidate has scores on under three quarters as many tasks as the baseline.
    pub(super) fn lost_too_much(&self, number: usize) -> bool {
        4 * self.population.members[number].tasks_scored() < 3 * self.population.members[0].tasks_scored()
    }

    /// Tells the user what became of a candidate.
    pub(super) fn tell(&self, number: usize) {
        let it = &self.candidates[number];
        let fate = match (&it.reason, it.delta) {
            (Some(reason), _) => {
                let detail = it.detail.as_ref().map(|detail| format!(" ({detail})")).unwrap_or_default();
                format!(
                    "{}: {}",
                    it.status.name().replace('_', " "),
                    text::one_line(&format!("{reason}{detail}"), 300)
                )
            }
            (None, delta) => {
                let (score, gain, tasks) =
                    (100.0 * it.score.unwrap_or(0.0), 100.0 * delta.unwrap_or(0.0), count(it.tasks, "task"));
                let fate = if it.led { "takes the lead" } else { "evaluated" };
                match it.is_estimated() {
                    true => format!("{fate}: about {gain:+.0} points, judging by {tasks}"),
                    false => format!("{fate}: {score:.1}% on {tasks}, {gain:+.1} points"),
                }
            }
        };
        let name = if it.claim.name.is_empty() {
            String::new()
        } else {
            format!(" ({})", text::one_line(&it.claim.name, 60))
        };
        self.engine.progress().note(&format!("Candidate {number}{name} {fate}"));
    }
}
