//! Checks on the model judge behind a verdict: its agreement with the user's labels, and length bias.

use lorimer_core::figures::{percent, points};
use lorimer_core::stats::{self, Verdict};
use lorimer_core::text::count;
use serde::{Deserialize, Serialize};

use crate::{Engine, EngineError, SealedTask};

/// An answer counts as longer than another above this ratio of lengths.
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
pub struct Judged<'a> {
    pub task: SealedTask<'a>,
    pub gain: f64,
    pub answer_chars: [f64; 2],
}

impl Engine {
    /// Whether a judge has a say in this task's score.
    pub fn calls_judge(&self, task: SealedTask) -> bool {
        self.runtime.calls_judge(task.whole)
    }

    /// `None` if no judge had a say in these tasks' scores.
    pub fn judge_check(&self, tasks: &[Judged], pairwise: bool) -> Result<Option<JudgeCheck>, EngineError> {
        if !tasks.iter().any(|it| self.calls_judge(it.task)) {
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

/// The grader against the user's labels.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Agreement {
    /// The labelled rollouts that the grader, as it is now set, has scored.
    pub labels: usize,
    /// The share of them on which the two agree, with each task counted once.
    pub share: f64,
    pub interval: [f64; 2],
    /// Of those that the user fails, how many the grader passes.
    pub false_passes: usize,
    pub user_fails: usize,
    /// Of those that the user passes, how many the grader fails.
    pub false_fails: usize,
    pub user_passes: usize,
}

impl Agreement {
    /// Completes a sentence that starts "The judge" or "The grader".
    pub fn sentence(&self) -> String {
        let Self { false_passes, user_fails, false_fails, user_passes, .. } = self;
        let [low, high] = self.interval.map(percent);
        let (agreed, labels, share) =
            (self.labels - false_passes - false_fails, count(self.labels, "label"), percent(self.share));
        let how_often = match percent(agreed as f64 / self.labels as f64) == share {
            true => format!("{share} of your {labels}"),
            false => format!("{agreed} of your {labels}, or {share} with each task counted once"),
        };
        format!(
            "agrees with {how_often} (95% interval {low} to {high}). It passes {false_passes} of the {user_fails} that \
             you fail, and fails {false_fails} of the {user_passes} that you pass."
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_that_weighs_tasks_is_not_stated_as_one_of_labels() {
        let (false_passes, user_fails, false_fails, user_passes) = (3, 5, 1, 11);
        let it = Agreement {
            labels: 16,
            share: 0.8,
            interval: [0.5, 0.9],
            false_passes,
            user_fails,
            false_fails,
            user_passes,
        };
        assert!(
            it.sentence()
                .starts_with("agrees with 12 of your 16 labels, or 80.0% with each task counted once")
        );
    }
}
