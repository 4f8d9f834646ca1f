//! The report of `eval --labels`: how far the grader agrees with the user.

use lorimer_core::figures::percent;
use lorimer_core::text::{count, one_line};
use lorimer_engine::calibration::Calibration;
use lorimer_engine::report::Report;

use super::{Describe, Document, Tone};

const DISAGREEMENTS_SHOWN: usize = 20;
const LABELS_WANTED: usize = 10;

impl Describe for Calibration {
    fn describe(report: &Report<Self>, document: &mut Document) {
        let Self { agreement, disagreements, unusable_labels } = &report.findings;
        let said = match agreement {
            Some(agreement) => format!("The grader {}", agreement.sentence()),
            None => "No labelled rollout has a grade.".to_owned(),
        };
        document.local(&said);
        let (sentence, detail) = said.split_at(said.find(". ").map_or(said.len(), |stop| stop + 1));
        document.state(sentence, detail.trim());
        if agreement.as_ref().is_some_and(|it| it.user_fails.min(it.user_passes) < LABELS_WANTED) {
            let advice = format!(
                "Label at least {LABELS_WANTED} passes and {LABELS_WANTED} failures: a grader that always says the same agrees with labels that do."
            );
            document.note(Tone::Warn, advice);
        }
        if *unusable_labels > 0 {
            let labels = count(*unusable_labels, "label");
            document.note(
                Tone::Warn,
                format!("Left out: {labels}, whose task is gone or which could not be graded."),
            );
        }
        // Labels may be on test tasks, so only the terminal quotes them.
        for it in disagreements.iter().take(DISAGREEMENTS_SHOWN) {
            document.local(format!(
                "\nRollout {}: you {} it, and the grader gave {}.\n  Task {}: {}\n  {}",
                it.rollout,
                if it.user_passes { "pass" } else { "fail" },
                percent(it.score),
                it.task.short(),
                one_line(&it.input, 100),
                one_line(&it.feedback, 400),
            ));
        }
        if disagreements.len() > DISAGREEMENTS_SHOWN {
            document.local(format!("\n--json lists all {} disagreements.", disagreements.len()));
        }
        document.local("");
    }
}
