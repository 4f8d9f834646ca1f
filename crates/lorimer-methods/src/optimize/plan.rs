//! Which stages to run, and how many rollouts to reserve for each.

use std::collections::BTreeSet;

use lorimer_core::config::{EditorKind, ViewLevel};
use lorimer_core::harness::Changes;
use lorimer_core::spend::Role;
use lorimer_core::task::Split;
use lorimer_core::text::count;
use lorimer_core::{InputError, race};
use lorimer_engine::{EngineError, Project, brief, editor};
use lorimer_runtime::variants::Set;
use serde::Serialize;

use super::prune::{emptied, too_few_tasks};
use super::{Optimize, Stage, StageKind, State};
use crate::search::Goal;

pub(super) const ROUNDS: u32 = 3;
/// Pruning may take this many evaluations.
pub(super) const MAX_PRUNING: u64 = 20;
/// Shares of what the baseline and the test leave. Exploring gets the rest.
const PRUNING: f64 = 0.2;
const CONSOLIDATING: f64 = 0.25;
const SORTING: f64 = 0.1;

/// The plan as it looks before anything has run.
#[derive(Serialize)]
pub struct Estimate {
    pub plan: Vec<Stage>,
    pub rollouts: u64,
    /// `None` if the price is unknown.
    pub usd: Option<f64>,
    /// `None` until a rollout has been measured.
    pub seconds: Option<f64>,
    /// How many earlier rollouts those come from. With none, each rollout is priced as one short call.
    pub measured_rollouts: usize,
    /// The money and the time, in words.
    #[serde(skip)]
    pub cost: String,
}

/// The fewest rollouts worth consolidating with: two rounds, each with a seesaw and a check of what ships.
pub(super) fn least_to_consolidate(complete: u64) -> u64 {
    6 * complete
}

pub(super) const TOO_FEW: &str = "it needs about";

pub(super) fn too_few(needed: u64, left: u64) -> String {
    format!("{TOO_FEW} {}, and the budget leaves it {left}", count(needed, "rollout"))
}

impl Optimize {
    pub fn estimate(&self, project: &Project, jobs: usize) -> Result<Estimate, EngineError> {
        let (config, trials) = (&project.config, u64::from(self.rules.trials));
        if self.stages.contains(&StageKind::Explore) {
            editor::check_fit(project)?;
        }
        let tasks = project.select_search(&self.rules.search)?;
        if self.stages == [StageKind::Prune] {
            self.check_prunable(project, tasks.len() as u64 * trials)?;
        }
        let test = 2 * trials * project.select(Split::Test, &self.rules.test)?.len() as u64;
        let forecast = project.forecast(&tasks)?;
        let iterations = self.editor_calls(config).map_or(1, u64::from);
        let bought = config.budget.usd.and_then(|cap| forecast.buys(cap, iterations));
        let left = config.budget.rollouts.into_iter().chain(bought).min().map(|cap| cap.saturating_sub(test));
        let used = left
            .filter(|_| self.rules.race)
            .map(|left| race::affordable_tasks(tasks.len(), left / trials, self.planned(config)));
        let complete = trials * used.unwrap_or(tasks.len()) as u64;
        let plan = self.stages(project, complete, left.map(|left| left.saturating_sub(complete)));
        let rollouts = plan.iter().map(|stage| stage.rollouts).sum();
        Ok(Estimate {
            usd: forecast.usd(rollouts, iterations),
            seconds: forecast.seconds(rollouts, iterations, jobs),
            measured_rollouts: forecast.measured_rollouts,
            cost: forecast.describe(rollouts, iterations, jobs),
            plan,
            rollouts,
        })
    }

    /// Refuses to begin a pruning that has too few tasks to come to anything.
    fn check_prunable(&self, project: &Project, complete: u64) -> Result<(), InputError> {
        let whole = self.start.as_ref().unwrap_or(&project.harness);
        // Each variant of a set is pruned by itself.
        if Set::of(whole)?.is_some() {
            return Ok(());
        }
        let changes = Changes::between(&emptied(&project.harness, &self.trim, whole), whole);
        let Some(problem) = too_few_tasks(changes.list.len(), complete, self.rules.trials) else {
            return Ok(());
        };
        Err(InputError::new(
            problem,
            "Add search tasks, or name a shorter file to trim. A higher cap does not help.",
        ))
    }

    /// About how many candidates' worth of rollouts the run will make. `None` if only the budget limits it.
    pub(super) fn planned(&self, config: &lorimer_core::config::Config) -> Option<u64> {
        if self.stages.contains(&StageKind::Explore) {
            self.search().planned(config).map(|edits| edits + self.proposed.edits.len() as u64)
        } else {
            Some(2 * MAX_PRUNING)
        }
    }

    /// `complete` is the rollouts of one evaluation, and `free` what the cap leaves after the baseline and the test.
    pub(super) fn stages(&self, project: &Project, complete: u64, free: Option<u64>) -> Vec<Stage> {
        let (config, trials) = (&project.config, u64::from(self.rules.trials));
        let share = |part: f64, most: u64| free.map_or(most, |free| most.min((part * free as f64) as u64));
        let planned =
            |name, rollouts, note: String| Stage { name, state: State::Planned, note, rollouts, begun: None };
        let skipped =
            |name, reason: &str| Stage { state: State::Skipped, ..planned(name, 0, reason.to_owned()) };
        let (explores, scores) = (self.stages.contains(&StageKind::Explore), self.goal == Goal::Score);
        let exploring = self.planned(config).map(|count| {
            if self.rules.race {
                race::likely_rollouts(count, complete)
            } else {
                count.saturating_mul(complete)
            }
        });
        // Where rollouts are scarce, edits are tested together. That weighs each of them, so pruning needs no share.
        let is_scarce = explores
            && self.rules.race
            && free.is_some_and(|free| race::is_scarce(free, self.planned(config), complete));
        let exploring = exploring.filter(|_| !is_scarce);
        let pruning = match (explores, is_scarce) {
            (false, _) => share(1.0, MAX_PRUNING * complete),
            (true, false) => share(PRUNING, MAX_PRUNING * complete),
            (true, true) => 0,
        };
        let groups: BTreeSet<_> =
            project.search.iter().filter_map(|task| task.visible.group.as_ref()).collect();
        let only_raises = "it can only raise a score, which is not the goal";

        let least = least_to_consolidate(complete);
        // An editor with few iterations leaves more than the share.
        let spare = free
            .zip(exploring)
            .map_or(0, |(free, exploring)| free.saturating_sub(exploring.saturating_add(pruning)));
        let consolidating = share(if is_scarce { 0.0 } else { CONSOLIDATING }, u64::MAX)
            .max(spare)
            .min(least * u64::from(ROUNDS) / 2);
        let consolidate = match () {
            _ if !scores => skipped(StageKind::Consolidate, only_raises),
            _ if config.editor.kind == EditorKind::Manual => {
                skipped(StageKind::Consolidate, "it would wait for your edits in every round")
            }
            _ if config.editor.view != ViewLevel::Traces => {
                skipped(StageKind::Consolidate, "it needs an editor that may read traces")
            }
            _ if consolidating < least => skipped(StageKind::Consolidate, &too_few(least, consolidating)),
            _ => {
                let reader = brief::reader(config).map_or("code", |model| &model.model);
                let note =
                    format!("up to {ROUNDS} rounds through evolve's gates, with {reader} reading the traces");
                planned(StageKind::Consolidate, consolidating, note)
            }
        };
        let variants = match groups.len() {
            _ if !scores => skipped(StageKind::Variants, only_raises),
            _ if !config.include.is_empty() => {
                skipped(StageKind::Variants, "files that lie in your repository can hold only one harness")
            }
            0 | 1 => planned(
                StageKind::Variants,
                0,
                "only if tasks with different words turn out to want different harnesses".into(),
            ),
            groups => planned(
                StageKind::Variants,
                share(SORTING, 2 * complete),
                format!("if the {groups} groups want different harnesses"),
            ),
        };
        let patches = match config.models.get(Role::Patcher.name()) {
            _ if !scores => skipped(StageKind::Patches, only_raises),
            None => skipped(StageKind::Patches, "there is no [models.patcher]"),
            Some(model) => planned(
                StageKind::Patches,
                share(SORTING, 2 * complete),
                format!("if tasks disagree, a trial of a patch for each by {}", model.model),
            ),
        };
        let what = if self.trim.is_empty() {
            "each change".to_owned()
        } else {
            format!("each part of {}", self.trim.join(", "))
        };
        let when = if is_scarce { "with what exploring leaves, " } else { "" };
        let prune =
            planned(StageKind::Prune, pruning, format!("{when}take out {what}, and drop what does not help"));
        let mut later = vec![consolidate, variants, prune, patches];
        later.retain(|stage| self.stages.contains(&stage.name));

        let rest = free.map(|free| free.saturating_sub(later.iter().map(|stage| stage.rollouts).sum()));
        let by = match brief::reader(config).filter(|_| brief::edits_by_model(config)) {
            Some(model) => format!("{} as the editor", model.model),
            None => format!("the {:?} editor", config.editor.kind).to_lowercase(),
        };
        let explore = planned(
            StageKind::Explore,
            rest.into_iter().chain(exploring).min().unwrap_or(0),
            format!("search freely, with {by}"),
        );
        let baseline = planned(
            StageKind::Baseline,
            complete,
            format!("score your harness on {}", count(complete / trials, "search task")),
        );
        let held_out = project.select(Split::Test, &self.rules.test).map_or(0, |tasks| tasks.len()) as u64;
        let test = planned(
            StageKind::Test,
            2 * trials * held_out,
            format!(
                "the result against your harness, once, on {}, with more trials if scores vary",
                count(held_out, "held-out task")
            ),
        );
        [baseline].into_iter().chain(explores.then_some(explore)).chain(later).chain([test]).collect()
    }
}
