//! Paired verdicts on what a task takes: dollars, steps and seconds.

use lorimer_archive::Outcome;
use lorimer_core::rollout::Exit;
use lorimer_core::stats::{self, Estimate, Observation, Verdict};
use serde::{Deserialize, Serialize};

use crate::Sheet;

/// What a task takes under two harnesses.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Costs {
    /// `None` if the model is free, or its price is unknown.
    pub usd: Option<CostChange>,
    pub tokens: Option<CostChange>,
    /// Calls of a model.
    pub steps: Option<CostChange>,
    pub seconds: Option<CostChange>,
}

/// One measure's means for a task. `better` means less.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CostChange {
    pub before: f64,
    pub after: f64,
    /// Of `after` less `before`.
    pub interval: [f64; 2],
    pub verdict: Verdict,
}

impl Costs {
    /// The sheets hold the same tasks and trials.
    pub(crate) fn of(sheets: &[Sheet; 2]) -> Self {
        Self {
            usd: change(sheets, |it| Some(it.usd)),
            tokens: change(sheets, |it| Some(it.tokens as f64)),
            steps: change(sheets, |it| Some(it.calls as f64)),
            // Replies from the record take no time.
            seconds: change(sheets, |it| (!it.replayed && !it.resumed).then(|| it.millis as f64 / 1e3)),
        }
    }
}

fn change([before, after]: &[Sheet; 2], measure: fn(&Outcome) -> Option<f64>) -> Option<CostChange> {
    // A crash is no saving.
    let of = |it: &Outcome| measure(it).filter(|_| it.score.is_some() && it.exit != Exit::Error);
    let means = before.0.iter().zip(&after.0).filter_map(|((task, before), (_, after))| {
        let pairs = || before.iter().zip(after).filter_map(|(before, after)| of(before).zip(of(after)));
        Some((*task, stats::mean(pairs().map(|it| it.0))?, stats::mean(pairs().map(|it| it.1))?))
    });
    let means: Vec<_> = means.collect();
    let before = Observation::mean(&stats::by_unit(means.iter().map(|&(task, before, _)| (task, before))))?;
    let differences = stats::by_unit(means.iter().map(|&(task, before, after)| (task, after - before)));
    let Estimate { mean, interval } = Estimate::of_differences(&differences)?;
    let verdict = match Verdict::of(&Estimate { mean: -mean, interval: [-interval[1], -interval[0]] }) {
        _ if differences.iter().all(|it| it.value == 0.0) => Verdict::Unchanged,
        verdict => verdict,
    };
    (before > 0.0 || mean > 0.0).then_some(CostChange { before, after: before + mean, interval, verdict })
}
