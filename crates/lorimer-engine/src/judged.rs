//! What a verdict that rests on a judge says about that judge.

use lorimer_core::stats::{self, Verdict};
use lorimer_core::task::Task;
use lorimer_core::text::count;
use serde::{Deserialize, Serialize};

use crate::calibration::Agreement;
use crate::figures::points;
use crate::{Engine, EngineError};

/// An answer is longer than another from this many times its length.
const LONGER: f64 = 1.2;
/// Fewer tasks than this say nothing of whether a gain holds on them.
const MIN_TASKS: usize = 5;

/// How far the judge behind a verdict can be trusted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JudgeCheck {
    /// `None` if the user has labelled no rollout that this judge has scored.
    pub agreement: Option<Agreement>,
    /// The verdict rests on which answer the judge preferred, and not on their scores.
    pub pairwise: bool,
    /// The mean length of the answers of the side that leads, over that of the other's.
    pub length_ratio: Option<f64>,
    /// The tasks on which the leader's answer is not longer, and its lead on those.
    pub tasks_not_longer: usize,
    pub lead_not_longer: Option<f64>,
}

/// One task of a comparison. The baseline's length comes first.
pub(crate) struct Judged<'a> {
    pub task: &'a Task,
    pub gain: f64,
    pub answer_chars: [f64; 2],
}

impl Engine {
    /// `None` if no judge had a say in these tasks' scores.
    pub(crate) fn judge_check(
        &self,
        tasks: &[Judged],
        pairwise: bool,
    ) -> Result<Option<JudgeCheck>, EngineError> {
        if !tasks.iter().any(|it| self.runtime.calls_judge(it.task)) {
            return Ok(None);
        }
        let is_loss = tasks.iter().map(|it| it.gain).sum::<f64>() < 0.0;
        let (leader, other) = if is_loss { (0, 1) } else { (1, 0) };
        let total = |side: usize| tasks.iter().map(|it| it.answer_chars[side]).sum::<f64>();
        let not_longer = tasks.iter().filter(|it| it.answer_chars[leader] <= LONGER * it.answer_chars[other]);
        let leads: Vec<f64> = not_longer.map(|it| if is_loss { -it.gain } else { it.gain }).collect();
        Ok(Some(JudgeCheck {
            agreement: self.calibration()?.agreement,
            pairwise,
            length_ratio: (total(other) > 0.0).then(|| total(leader) / total(other)),
            tasks_not_longer: leads.len(),
            lead_not_longer: stats::mean(leads),
        }))
    }
}

impl JudgeCheck {
    pub fn sentences(&self, verdict: Option<Verdict>) -> Vec<String> {
        let pairwise = "The judge compared each pair of answers blind, in both orders. The points are the share of pairs \
                        won, less the share lost.";
        let checked = match &self.agreement {
            Some(agreement) => format!("The judge {}", agreement.sentence()),
            None => "This rests on a judge that has not been checked against your own labels. `lorimer eval --labels` does that."
                .to_owned(),
        };
        let leader =
            if matches!(verdict, Some(Verdict::Better | Verdict::Worse)) { "winner" } else { "leader" };
        let length = self.length_ratio.map(|ratio| {
            if ratio <= LONGER {
                return format!("The {leader}'s answers are not merely longer: they are {ratio:.1} times the other's length.");
            }
            let held = match self.lead_not_longer.filter(|_| self.tasks_not_longer >= MIN_TASKS) {
                Some(lead) => format!("On the {} where they are not longer, it leads by {} points.", count(self.tasks_not_longer, "task"), points(lead)),
                None => "Too few are as short to tell quality from length, so read some.".to_owned(),
            };
            format!("The {leader}'s answers are {ratio:.1} times as long, which a judge may favour. {held}")
        });
        self.pairwise.then(|| pairwise.to_owned()).into_iter().chain([checked]).chain(length).collect()
    }
}
