//! Reports as text.

use std::fmt::Write;

use lorimer_core::stats::{LabelReport, Verdict};
use lorimer_core::task::Split;
use lorimer_core::text::{count, one_line};
use lorimer_engine::calibration::Calibration;
use lorimer_engine::contest::{Candidate, Status};
pub use lorimer_engine::figures::{dollars, percent, points};
use lorimer_engine::report::{
    Account, Bill, Comparison, EvalFindings, Measured, Report, Scores, SearchFindings,
};

const LABELS_SHOWN: usize = 5;
const DISAGREEMENTS_SHOWN: usize = 20;
const LABELS_WANTED: usize = 10;
const DIFF_LINES_SHOWN: usize = 200;

/// Rows under a header, in columns as wide as their widest cell.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let rows: Vec<[String; N]> = std::iter::once(header.map(str::to_owned)).chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("  {cell:width$}")).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

pub fn candidates<'a>(candidates: impl IntoIterator<Item = &'a Candidate>) -> String {
    let row = |it: &Candidate| {
        [
            it.number.to_string(),
            it.parent.map_or("-".into(), |parent| parent.to_string()),
            it.status.name().replace('_', " "),
            format!("{}{}", if it.status.is_estimated() { "~" } else { "" }, percent(it.score)),
            points(it.delta),
            it.tasks.to_string(),
            it.context_chars.map_or("-".into(), |chars| format!("{chars:.0}")),
            one_line(if it.claim.name.is_empty() { &it.claim.hypothesis } else { &it.claim.name }, 50),
        ]
    };
    table(
        ["candidate", "parent", "status", "score", "delta", "tasks", "context", "name"],
        candidates.into_iter().map(row),
    )
}

pub fn eval(report: &Report<EvalFindings>) -> String {
    let EvalFindings {
        measured: measured @ Measured { split, scores, .. }, no_model_score, test_uses, ..
    } = &report.findings;
    let mut text = match (scores.score, scores.interval) {
        (Some(score), Some([low, high])) => format!(
            "Score: {} on {} (95% interval {} to {}), with {}\n",
            percent(score),
            count(scores.tasks, &format!("{} task", split.name())),
            percent(low),
            percent(high),
            report.model
        ),
        _ => "No task has a score.\n".to_owned(),
    };
    let Scores { passed, failed, errored, .. } = scores;
    let _ = writeln!(
        text,
        "Rollouts: {passed} passed, {failed} failed, {errored} errored (an outage or a failing grader; not scored)"
    );
    text += &wrong_form(scores);
    text += &provenance(measured);
    if let Some(score) = no_model_score {
        let _ = writeln!(text, "With no model, the nearest examples' label scores {}.", percent(*score));
    }
    if let Some(uses) = test_uses {
        text += &test_uses_line(*uses);
    }
    text + &details(scores) + "\n" + &bill(&report.spend)
}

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

/// The diff, the verdict, and the two harnesses' scores.
pub fn outcome(it: &SearchFindings, run: &str) -> String {
    let mut text = String::new();
    if !it.diff.is_empty() {
        it.diff.lines().take(DIFF_LINES_SHOWN).for_each(|line| text += &format!("{line}\n"));
        if it.diff.lines().count() > DIFF_LINES_SHOWN {
            let _ = writeln!(text, "[... `lorimer diff {run}` prints the rest ...]");
        }
        text += "\n";
    }
    text += &verdict(&it.comparison, &beaten_by_no_model(&it.best, it.no_model_score));
    text += "\n";
    text += &sides(&it.baseline, (it.best_candidate, &it.best), it.no_model_score);
    let mut best = it.best.scores.clone();
    let parts = std::mem::take(&mut best.by_part);
    if !parts.is_empty() {
        let before = |name: &str| percent(it.baseline.scores.by_part.get(name).copied());
        let rows = parts.iter().map(|(name, score)| [one_line(name, 40), before(name), percent(*score)]);
        text += &format!("\n{}", table(["grader", "baseline", "best"], rows));
    }
    text + &wrong_form(&best) + &details(&best)
}

pub fn search(report: &Report<SearchFindings>) -> String {
    let it = &report.findings;
    let mut text = outcome(it, &report.run);
    let statuses: Vec<String> =
        it.statuses.iter().map(|(status, number)| format!("{number} {}", status.replace('_', " "))).collect();
    let _ = writeln!(
        text,
        "\nSearch: {} in {} on {}, with {}{}{}.",
        count(it.candidates, "candidate"),
        count(it.iterations, "iteration"),
        count(it.search_tasks, "task"),
        report.model,
        if statuses.is_empty() { "" } else { ": " },
        statuses.join(", ")
    );
    if let Some(reason) = report.stopped.as_ref().filter(|_| report.finished) {
        let _ = writeln!(text, "It ended because {reason}.");
        if it.statuses.contains_key(Status::Partial.name()) {
            text += "Raise the budget and repeat the command to finish the partial candidates.\n";
        }
    }
    text + &bill(&report.spend)
}

fn wrong_form(scores: &Scores) -> String {
    match scores.wrong_form {
        0 => String::new(),
        answers => format!(
            "Right but for their form: {answers} of the {} that failed. Ask for the bare answer, or add the \
             `extract_answer` processor.\n",
            scores.failed
        ),
    }
}

/// Lines that say what of a score did not come from the main model just now.
pub fn provenance(measured: &Measured) -> String {
    let mut text = String::new();
    if let Some(time) = measured.measured_at.as_ref().filter(|_| measured.is_from_archive) {
        let _ = writeln!(
            text,
            "Taken from the archive: measured at {time} UTC, or since. --new measures afresh."
        );
    }
    if measured.scores.by_fallback > 0 {
        let _ = writeln!(
            text,
            "A fall-back model answered in {}.",
            count(measured.scores.by_fallback, "rollout")
        );
    }
    text
}

/// What the verdict's line goes on to say, if answering with no model beats the harness.
pub fn beaten_by_no_model(measured: &Measured, no_model_score: Option<f64>) -> String {
    let score = measured.scores.score;
    let beating = no_model_score.filter(|no_model| score < Some(*no_model));
    beating
        .map(|it| format!(" Answering with no model beats it, {} to {}.", percent(it), percent(score)))
        .unwrap_or_default()
}

/// `caveat` ends its first line.
pub fn verdict(comparison: &Comparison, caveat: &str) -> String {
    let Comparison { tasks_won, tasks_lost, .. } = comparison;
    let (verdict, [low, high]) = match comparison.verdict.zip(comparison.interval) {
        None => return "No verdict yet: the run stopped before its test was done.\n".to_owned(),
        Some((Verdict::Unchanged, _)) => {
            return "Verdict: unchanged. No candidate was shown to beat the baseline, so the test split was not used.\n"
                .to_owned();
        }
        Some(found) => found,
    };
    let mut text = format!(
        "Verdict: {}. {} points on {} (95% interval {} to {}); {tasks_won} won, {tasks_lost} lost.{caveat}\n",
        verdict.name(),
        points(comparison.gain),
        comparison.tasks("held-out"),
        points(low),
        points(high)
    );
    if verdict == Verdict::Inconclusive && comparison.seen_tasks < comparison.test_tasks {
        text += "The interval includes zero, so this may be luck. More test tasks would narrow it.\n";
    }
    comparison.caveats().iter().for_each(|sentence| text += &format!("{sentence}\n"));
    if !comparison.lost_labels.is_empty() {
        let _ = writeln!(
            text,
            "Labels that the baseline got right and this never does: {}.",
            comparison.lost_labels.join(", ")
        );
    }
    text + &test_uses_line(comparison.test_uses)
}

fn test_uses_line(uses: usize) -> String {
    match uses {
        0 | 1 => "This is the first use of these test tasks.\n".to_owned(),
        _ => format!(
            "These test tasks have been used {uses} times. The best of several looks is likelier to be luck.\n"
        ),
    }
}

/// The baseline and one candidate side by side.
pub fn sides(baseline: &Measured, (number, best): (usize, &Measured), no_model_score: Option<f64>) -> String {
    let row = |name: String, it: &Scores| {
        let context = it.context_chars.map_or("-".into(), |chars| format!("{chars:.0}"));
        [
            name,
            percent(it.score),
            it.passed.to_string(),
            it.failed.to_string(),
            it.errored.to_string(),
            context,
        ]
    };
    let mut rows = vec![row("baseline".into(), &baseline.scores)];
    if number != 0 {
        rows.push(row(format!("candidate {number}"), &best.scores));
    }
    if let Some(score) = no_model_score {
        let blank = String::new;
        rows.push([
            "no model: nearest examples' label".into(),
            percent(score),
            blank(),
            blank(),
            blank(),
            blank(),
        ]);
    }
    let heading = if best.split == Split::Test { "on the test split" } else { "on the search split" };
    table([heading, "score", "passed", "failed", "errored", "context"], rows) + &provenance(baseline)
}

fn details(scores: &Scores) -> String {
    let mut text = String::new();
    for (kind, means) in
        [("grader", &scores.by_part), ("data set", &scores.by_set), ("group", &scores.by_group)]
    {
        if (2..=30).contains(&means.len()) {
            text += "\n";
            text += &table(
                [kind, "score"],
                means.iter().map(|(name, score)| [one_line(name, 40), percent(*score)]),
            );
        }
    }
    text += &scores.labels.as_ref().map(labels).unwrap_or_default();
    for (cause, times) in scores.troubles.iter().take(5) {
        let _ = writeln!(text, "{}: {cause}", count(*times, "rollout"));
    }
    text
}

fn labels(report: &LabelReport) -> String {
    if report.confusions.is_empty() {
        return String::new();
    }
    let recall = report
        .recall
        .iter()
        .take(LABELS_SHOWN)
        .map(|it| [one_line(&it.label, 50), percent(it.recall), it.rollouts.to_string()]);
    let confusions = report.confusions.iter().take(LABELS_SHOWN);
    let confusions =
        confusions.map(|it| [one_line(&it.target, 50), format!("{:?}", it.output), it.count.to_string()]);
    format!(
        "\n{}\n{}",
        table(["lowest recall", "", "of"], recall),
        table(["top confusions", "answered", "times"], confusions)
    )
}

pub fn bill(bill: &Bill) -> String {
    let line = |it: &Account| {
        let spend = it.spend;
        let cost = match spend.unpriced_calls {
            0 => dollars(spend.usd),
            all if all == spend.calls => "price unknown".to_owned(),
            some => format!("{} and {} of unknown price", dollars(spend.usd), count(some, "call")),
        };
        let rollouts =
            if it.rollouts > 0 { format!("{}, ", count(it.rollouts, "rollout")) } else { String::new() };
        format!(
            "{cost}; {rollouts}{}, {} tokens in and {} out",
            count(spend.calls, "call"),
            spend.input_tokens,
            spend.output_tokens
        )
    };
    let mut text = format!("Bill: {}.\n", line(&bill.total));
    for (role, account) in bill.by_role.iter().filter(|_| bill.by_role.len() > 1) {
        let _ = writeln!(text, "  {role}: {}", line(account));
    }
    if bill.lost_calls > 0 {
        let (calls, usd) = (count(bill.lost_calls, "call"), dollars(bill.lost_usd));
        let _ = writeln!(
            text,
            "  It includes {usd} reserved for {calls} lost to a kill, a stall or a broken reply."
        );
    }
    bill.notes().iter().for_each(|note| text += &format!("  {note}\n"));
    if bill.inherited != Account::default() {
        let _ = writeln!(text, "Spent under the same cap by other runs: {}.", line(&bill.inherited));
    }
    if bill.saved != Account::default() {
        let _ = writeln!(text, "Saved by replay from the archive: {}.", line(&bill.saved));
    }
    text
}
