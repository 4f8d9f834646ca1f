//! Picks the rollouts that are worth reading. No model is involved.

use std::collections::HashMap;

use lorimer_core::Digest;
use lorimer_core::text::clip;
use lorimer_engine::EngineError;
use serde::Serialize;

use super::Study;
use super::file::write_rows;
use super::past::{HarnessResult, Tried};

const TRAJECTORY_KEPT: usize = 12_000;
const DIFF_KEPT: usize = 4000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Contrast {
    Contrastive,
    AllFail,
    AllPass,
}

/// A row of `experiences.jsonl`.
#[derive(Serialize)]
pub(super) struct Experience {
    #[serde(skip)]
    pub place: usize,
    pub instance_id: String,
    pub kind: String,
    pub problem_statement: String,
    pub contrast_type: Contrast,
    pub pass_harness: Option<Digest>,
    pub fail_harness: Option<Digest>,
    pub pass_trajectory: Option<String>,
    pub fail_trajectory: Option<String>,
    pub pass_steps: Option<u64>,
    pub fail_steps: Option<u64>,
    pub fail_status: Option<&'static str>,
    /// From the failing harness to the passing one.
    pub harness_diff: Option<String>,
    pub rollouts: Vec<String>,
}

/// The latest harness that did best and the earliest that did worst, or just one where all did alike.
fn pair(tried: &Tried) -> (Contrast, Option<&HarnessResult>, Option<&HarnessResult>) {
    let by_score = |a: &&HarnessResult, b: &&HarnessResult| a.score().total_cmp(&b.score());
    let (best, worst) = (tried.results.iter().max_by(by_score), tried.results.iter().min_by(by_score));
    match (best.map(HarnessResult::score), worst.map(HarnessResult::score)) {
        (high, low) if high > low => (Contrast::Contrastive, best, worst),
        (high, _) if high >= Some(1.0) => (Contrast::AllPass, best, None),
        _ => (Contrast::AllFail, None, best),
    }
}

impl Contrast {
    fn name(self) -> &'static str {
        match self {
            Self::Contrastive => "contrastive",
            Self::AllFail => "all_fail",
            Self::AllPass => "all_pass",
        }
    }
}

impl Study<'_> {
    /// Picks the tasks to reflect on: contrastive ones first, alternating kinds, so a limit cuts the least useful.
    pub(super) fn extract(&mut self) -> Result<Vec<Experience>, EngineError> {
        let (mut chosen, mut turns) = (Vec::new(), HashMap::new());
        for (place, tried) in self.past.tasks.iter().enumerate() {
            let (contrast, pass, fail) = pair(tried);
            *self.findings.experiences.entry(contrast.name().to_owned()).or_default() += 1;
            let gap = pass.zip(fail).map_or(0.0, |(pass, fail)| pass.score() - fail.score());
            if self.plan.min_gap.is_none_or(|least| gap > 0.0 && gap >= least) {
                let turn: &mut usize = turns.entry((contrast.name(), self.kinds.of_task[place])).or_default();
                *turn += 1;
                chosen.push((contrast, *turn, place));
            }
        }
        chosen.sort();
        let mut taken = HashMap::new();
        chosen.retain(|&(_, _, place)| {
            let so_far: &mut usize = taken.entry(self.kinds.of_task[place]).or_default();
            *so_far += 1;
            self.plan.per_kind.is_none_or(|most| *so_far <= most)
        });
        let experiences = chosen.iter().take(self.plan.limit).map(|&(_, _, place)| self.experience(place));
        let experiences = experiences.collect::<Result<Vec<_>, _>>()?;
        write_rows(self.engine, "experiences.jsonl", &experiences)?;
        Ok(experiences)
    }

    fn experience(&self, place: usize) -> Result<Experience, EngineError> {
        let (past, tried) = (self.past, &self.past.tasks[place]);
        let (contrast_type, pass, fail) = pair(tried);
        let trajectory = |result: Option<&HarnessResult>| {
            let text = result.map(|result| past.transcript(&tried.task, result)).transpose()?;
            Ok::<_, EngineError>(text.map(|text| clip(&text, TRAJECTORY_KEPT).into_owned()))
        };
        let diff = |(pass, fail): (&HarnessResult, &HarnessResult)| {
            let diff = past.harness(fail.harness)?.diff(&past.harness(pass.harness)?);
            Ok::<_, EngineError>(clip(&diff, DIFF_KEPT).into_owned())
        };
        Ok(Experience {
            place,
            instance_id: tried.task.visible.id.short(),
            kind: self.kinds.name(self.kinds.of_task[place]),
            problem_statement: tried.task.visible.input.clone(),
            contrast_type,
            pass_harness: pass.map(|it| it.harness),
            fail_harness: fail.map(|it| it.harness),
            pass_trajectory: trajectory(pass)?,
            fail_trajectory: trajectory(fail)?,
            pass_steps: pass.map(|it| it.record().outcome.calls),
            fail_steps: fail.map(|it| it.record().outcome.calls),
            fail_status: fail.map(|it| it.record().outcome.exit.name()),
            harness_diff: pass.zip(fail).map(diff).transpose()?,
            rollouts: pass.into_iter().chain(fail).map(HarnessResult::link).collect(),
        })
    }
}
