//! Resumes and opens rounds, and scores the variants in service.

use std::collections::{BTreeMap, BTreeSet};

use lorimer_core::race::PlannedTrial;
use lorimer_core::stats::{self, Observation};
use lorimer_engine::contest::{Contest, Status, defeats_grader};
use lorimer_engine::{Engine, EngineError, Halt};
use lorimer_runtime::variants::{Cues, Set};

use super::evidence::Attempt;
use super::seesaw::{GateTrial, Pair, Ruling, Seesaw, Weighing};
use super::{Evolution, Evolve, Figures, ROUNDS, Roster, Round, Stage, Variant, variants};

/// Trials from here up are used only to rerun suspected regressions. Each parent candidate has 100 of them.
const FIRST_RERUN: u32 = 1_000_000;

/// For each task, the scores of the variant that it is routed to.
pub(super) type Sheet = Vec<Vec<f64>>;

impl<'e, 'a> Evolution<'e, 'a> {
    pub(super) async fn resume(
        plan: &'e Evolve,
        engine: &'a Engine,
        contest: &'e mut Contest<'a>,
    ) -> Result<Self, EngineError> {
        let mut past = ROUNDS.all(&engine.archive, engine.run.id)?;
        let round = match past.pop() {
            Some(round) => round,
            None => Round { stage: Stage::Done, roster: first_roster(plan, contest)?, ..Round::default() },
        };
        let cluster_of = contest.tasks().iter().map(|task| round.roster.cluster_of(&task.visible)).collect();
        let mut it = Self { plan, engine, contest, past, round, cluster_of };
        if plan.settings.variants > 1 && it.cluster_of.iter().collect::<BTreeSet<_>>().len() < 2 {
            engine.warn(
                "no variant can be made, since neither groups nor words sort these tasks into kinds. Add tasks, or \
                 name a column with `group` under [tasks].",
            );
        }
        if it.round.number == 0 {
            it.save()?;
            let sheet = it.sheet(&it.round.roster.clone()).await?;
            it.round.figures = it.figures(&sheet);
            it.save()?;
        }
        Ok(it)
    }

    pub(super) async fn open_round(&mut self) -> Result<(), EngineError> {
        let roster = self.round.roster.clone();
        let sheet = self.sheet(&roster).await?;
        let need = |variant: &Variant| {
            let shortfall = |task: usize| 1.0 - stats::mean(sheet[task].iter().copied()).unwrap_or(1.0);
            let own = self.past.iter().chain([&self.round]).rev().filter(|round| round.variant == variant.id);
            let idle = own.take_while(|round| round.is_idle()).count() as u32;
            (self.tasks_of(&variant.clusters).into_iter().map(shortfall).sum(), idle)
        };
        let variant = &roster.variants[variants::neediest(roster.variants.iter().map(need))];
        // For round 1, `Contest::begin` has already checked the budget.
        if self.round.number > 0 {
            self.contest
                .check_room_for(self.tasks_of(&variant.clusters).len() as u64 * u64::from(self.trials()))?;
        }
        let next = Round {
            number: self.round.number + 1,
            iteration: self.contest.search_state().iterations + 1,
            variant: variant.id,
            figures: self.round.figures,
            regressions: self.round.regressions.clone(),
            billed: self.engine.spent()?.0,
            roster,
            ..Round::default()
        };
        self.past.push(std::mem::replace(&mut self.round, next));
        self.save()
    }

    pub(super) fn trials(&self) -> u32 {
        self.plan.settings.rules.trials
    }

    /// A set that the run began with keeps its size, whatever `--variants` says.
    pub(super) fn most_variants(&self) -> usize {
        self.plan.settings.variants.max(self.past.first().unwrap_or(&self.round).roster.variants.len())
    }

    /// What was in service when the round began.
    pub(super) fn before(&self) -> &Roster {
        &self.past.last().unwrap_or(&self.round).roster
    }

    /// The variant that the round works on, as it was when the round began.
    pub(super) fn parent(&self) -> &Variant {
        &self.before().variants[self.before().place_of(self.round.variant)]
    }

    pub(super) fn tasks_of(&self, clusters: &[usize]) -> Vec<usize> {
        (0..self.cluster_of.len()).filter(|&task| clusters.contains(&self.cluster_of[task])).collect()
    }

    pub(super) fn taker<'r>(&self, roster: &'r Roster, task: usize) -> &'r Variant {
        &roster.variants[roster.taker(self.cluster_of[task])]
    }

    /// For each task, the candidate that it is routed to.
    pub(super) fn takers(&self, roster: &Roster) -> Vec<usize> {
        (0..self.cluster_of.len()).map(|task| self.taker(roster, task).candidate).collect()
    }

    pub(super) fn name_of(&self, task: usize) -> String {
        self.contest.tasks()[task].visible.id.short()
    }

    /// The rollouts that show how a variant does on a task now.
    pub(super) fn attempts(&self, variant: &Variant, task: usize) -> Result<Vec<Attempt<'a>>, EngineError> {
        let trials = variant.first_trial..variant.first_trial + self.trials();
        trials.filter_map(|trial| self.attempt(variant.candidate, task, trial).transpose()).collect()
    }

    pub(super) async fn sheet(&mut self, roster: &Roster) -> Result<Sheet, EngineError> {
        let planned_trials_of = |task| {
            let &Variant { candidate: member, first_trial, .. } = self.taker(roster, task);
            (first_trial..first_trial + self.trials()).map(move |trial| PlannedTrial { member, task, trial })
        };
        let planned_trials: Vec<PlannedTrial> =
            (0..self.cluster_of.len()).flat_map(planned_trials_of).collect();
        let outcomes = self.contest.measure(&planned_trials).await?;
        let mut sheet = vec![Vec::new(); self.cluster_of.len()];
        planned_trials
            .iter()
            .zip(&outcomes)
            .for_each(|(planned_trial, outcome)| sheet[planned_trial.task].extend(outcome.score));
        match outcomes.into_iter().find(|outcome| outcome.score.is_none()) {
            Some(lost) if 2 * sheet.iter().filter(|it| it.is_empty()).count() > sheet.len() => {
                Err(Halt::Outage(lost.feedback).into())
            }
            _ => Ok(sheet),
        }
    }

    pub(super) fn figures(&self, sheet: &Sheet) -> Option<Figures> {
        let over_tasks = |figure: fn(&[f64]) -> f64| {
            let scored = self.contest.tasks().iter().zip(sheet).filter(|(_, scores)| !scores.is_empty());
            Observation::mean(&stats::by_set(scored.map(|(task, scores)| (&*task.set, figure(scores)))))
        };
        Some(Figures {
            score: over_tasks(|scores| scores.iter().sum::<f64>() / scores.len() as f64)?,
            pass_at_k: over_tasks(|scores| scores.iter().any(|score| *score >= 1.0).into())?,
            all_pass: over_tasks(|scores| scores.iter().all(|score| *score >= 1.0).into())?,
        })
    }

    /// The seesaw against `parent`. Each use in a round has its own `occasion`, 0 to 4, and so its own rerun trials.
    pub(super) fn seesaw(&self, parent: usize, occasion: u32) -> Seesaw {
        Seesaw {
            trials: self.trials(),
            first_trial: 0,
            first_rerun: FIRST_RERUN + 100 * parent as u32 + 20 * occasion,
            published: self.plan.settings.published,
        }
    }
}

/// Runs paired trials for the seesaw.
pub(super) struct PairedRunner<'r, 'a> {
    pub contest: &'r mut Contest<'a>,
    /// The candidate on each side, by task.
    pub before: &'r [usize],
    pub after: &'r [usize],
    pub trouble: &'r mut Trouble,
}

/// Why scores are missing.
#[derive(Default)]
pub(super) struct Trouble {
    /// The cause of the last missing score.
    pub cause: String,
    /// The tasks on which the grader failed for the second side alone, and whether the first side passed.
    ungraded: BTreeMap<usize, bool>,
    /// The tasks that lost a score in any other way.
    lost: BTreeSet<usize>,
}

impl Trouble {
    /// The tasks that lack a score because the grader fails on the edit's outputs. They count against the edit:
    /// ignoring them could hide a broken task, and treating them as an outage would stop the run on every resume.
    pub fn caused_by_edit(&self, Weighing { ruling, scores, .. }: &Weighing) -> Vec<usize> {
        let counts = |task: usize, solved: bool| match ruling {
            Ruling::Outage => self.ungraded.len() > self.lost.len(),
            Ruling::Passes | Ruling::NoGain => solved && scores.0.get(&task).is_none_or(Vec::is_empty),
            Ruling::Breaks(_) | Ruling::Ungraded(_) => false,
        };
        self.ungraded.iter().filter(|it| counts(*it.0, *it.1)).map(|it| *it.0).collect()
    }
}

impl PairedRunner<'_, '_> {
    pub async fn play(&mut self, gate_trials: &[GateTrial]) -> Result<Vec<Pair>, EngineError> {
        let planned_trials = |&(task, trial): &GateTrial| {
            [self.before, self.after].map(|side| PlannedTrial { member: side[task], task, trial })
        };
        let planned_trials: Vec<PlannedTrial> = gate_trials.iter().flat_map(planned_trials).collect();
        let outcomes = self.contest.measure(&planned_trials).await?;
        if let Some(lost) = outcomes.iter().rfind(|outcome| outcome.score.is_none()) {
            self.trouble.cause.clone_from(&lost.feedback);
        }
        for (&(task, _), both) in gate_trials.iter().zip(outcomes.chunks(2)) {
            match (both[0].score, both[1].score) {
                (Some(_), Some(_)) => {}
                (Some(before), None) if defeats_grader(&both[1]) => {
                    *self.trouble.ungraded.entry(task).or_default() |= before >= 1.0;
                }
                _ => {
                    self.trouble.lost.insert(task);
                }
            }
        }
        Ok(outcomes.chunks(2).map(|both| both[0].score.zip(both[1].score)).collect())
    }
}

/// The roster of round 0: the leader as a single variant, or its members if it is already a set of variants.
fn first_roster(plan: &Evolve, contest: &mut Contest) -> Result<Roster, EngineError> {
    let harness = contest.leader().number;
    let Some(Set { members, clusters, takers }) = Set::of(&contest.harness(harness)?)? else {
        let tasks: Vec<_> = contest.tasks().iter().map(|task| &task.visible).collect();
        let clusters = if plan.settings.variants > 1 {
            Cues::learn(&tasks, plan.settings.rules.seed)
        } else {
            Vec::new()
        };
        let all = (0..=clusters.len()).collect();
        let variants = vec![Variant { id: 1, candidate: harness, first_trial: 0, clusters: all }];
        return Ok(Roster { harness, variants, clusters });
    };
    let mut variants: Vec<Variant> = Vec::new();
    for (place, (folder, member)) in members.into_iter().enumerate() {
        // A variant keeps the number of its folder, so that the diff shows only what changes.
        let next = variants.iter().map(|it| it.id).max().unwrap_or(0) + 1;
        let numbered = folder.rsplit('/').next().and_then(|name| name.parse::<u16>().ok()).map(usize::from);
        let id = numbered.filter(|id| *id > 0 && variants.iter().all(|it| it.id != *id)).unwrap_or(next);
        let candidate = contest.assemble(member, format!("variant {id}"), harness, Status::Variant)?;
        let clusters = (0..takers.len()).filter(|&cluster| takers[cluster] == place).collect();
        variants.push(Variant { id, candidate, first_trial: 0, clusters });
    }
    Ok(Roster { harness, variants, clusters })
}
