//! `eval --labels`: how far the grader agrees with the user.

use std::fmt::Write;

use lorimer_core::figures::percent;
use lorimer_core::text::{count, one_line};
use lorimer_engine::calibration::Calibration;
use lorimer_engine::report::Report;
use lorimer_viewer::document::terminal::bill;

const DISAGREEMENTS_SHOWN: usize = 20;

const LABELS_WANTED: usize = 10;

pub fn calibration(report: &Report<Calibration>) -> String {
    let Calibration { agreement, disagreements, unusable_labels } = &report.findings;
    let mut text = match agreement {
        Some(agreement) => format!("The grader {}\n", agreement.sentence()),
        None => "No labelled rollout has a grade.\n".to_owned(),
    };
    if agreement.as_ref().is_some_and(|it| it.user_fails.min(it.user_passes) < LABELS_WANTED) {
        let _ = writeln!(
            text,
            "Label at least {LABELS_WANTED} passes and {LABELS_WANTED} failures: a grader that always says the same agrees with labels that do."
        );
    }
    if *unusable_labels > 0 {
        let _ = writeln!(
            text,
            "Left out: {}, whose task is gone or which could not be graded.",
            count(*unusable_labels, "label")
        );
    }
    for it in disagreements.iter().take(DISAGREEMENTS_SHOWN) {
        let _ = writeln!(
            text,
            "\nRollout {}: you {} it, and the grader gave {}.\n  Task {}: {}\n  {}",
            it.rollout,
            if it.user_passes { "pass" } else { "fail" },
            percent(it.score),
            it.task.short(),
            one_line(&it.input, 100),
            one_line(&it.feedback, 400),
        );
    }
    if disagreements.len() > DISAGREEMENTS_SHOWN {
        let _ = writeln!(text, "\n--json lists all {} disagreements.", disagreements.len());
    }
    text + "\n" + &bill(&report.spend)
}
