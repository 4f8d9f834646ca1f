//! What `optimize` and `prune` add to a search's finding.

use lorimer_core::stats::Verdict;
use lorimer_engine::figures::{percent, points};
use lorimer_engine::optimization::{Alternative, OptimizeFindings, Saving};

use super::verdict::{Finding, Tone};

impl Finding {
    pub(super) fn optimize(&mut self, it: &OptimizeFindings) {
        it.saving.iter().for_each(|saving| self.saving(saving));
        it.alternative.iter().for_each(|alternative| self.alternative(alternative));
        if it.changes.iter().any(|change| !change.kept) {
            self.note(Tone::Plain, "Pruning drops whatever no task calls on, so read what it dropped.");
        }
    }

    /// The goal was to save, so that leads, and the score follows.
    fn saving(&mut self, it: &Saving) {
        let what = match it.unit.as_str() {
            "usd" => "cost",
            "seconds" => "time",
            _ => "tokens",
        };
        let (share, loss) =
            (percent(1.0 - it.after / it.before), format!("a loss of {:.1} points", 100.0 * it.tolerance));
        let sentence = match it.met {
            true => format!("It saves {share} of a task's {what}, and the test rules out {loss}."),
            false if it.after >= it.before => format!("It saves none of a task's {what}."),
            false => format!("It saves {share} of a task's {what}, but the test does not rule out {loss}."),
        };
        let about_score = std::mem::replace(&mut self.sentence, sentence);
        if let Some([low, high]) = self.interval.map(|ends| ends.map(points)) {
            self.detail = format!("{about_score} The 95% interval runs from {low} to {high} points.");
        }
        self.is_worth_applying |= it.met;
    }

    fn alternative(&mut self, it: &Alternative) {
        let opening = format!("It costs {:.1} times as much to run as the baseline", it.cost_ratio);
        let Some(comparison) = &it.comparison else {
            return self
                .note(Tone::Plain, format!("{opening}, and {}.", it.note.as_deref().unwrap_or_default()));
        };
        let (tone, outcome) = match comparison.verdict {
            Some(Verdict::Better) => (Tone::Good, "which it still beats"),
            _ => (Tone::Warn, "which it is not shown to beat"),
        };
        let (tries, vote) = (it.tries, percent(it.vote));
        self.note(
            tone,
            format!("{opening}. The baseline's commonest answer of {tries} scores {vote}, {outcome}."),
        );
    }
}
