//! `assertions`: the output meets the promptfoo assertions of its task's row.

use lorimer_core::assertion::{Assertion, Assertions, Check};
use lorimer_core::rollout::{Execution, Grade};
use lorimer_core::task::{Hidden, Task};
use lorimer_core::text::one_line;
use lorimer_core::{InputError, answer};
use lorimer_gateway::Session;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::judge::Judge;
use super::text::normalise;
use super::{Work, fail, json, pass, quote};
use crate::RunError;

pub(super) fn of(hidden: &Hidden) -> Result<Assertions, InputError> {
    let assertions = Assertions::of_row(&hidden.row)?;
    if assertions.items.iter().all(|it| it.weight == 0.0) {
        let remedy = "Add one under `assert`, or in a column named `__expected`.";
        return Err(InputError::new(
            "this task has no assertion that counts, so any output would pass",
            remedy,
        ));
    }
    Ok(assertions)
}

/// All or nothing, as promptfoo passes a test: a wrong answer often meets a `not-contains`.
pub(super) async fn grade(
    judge: &Judge,
    session: &Session,
    task: &Task,
    work: Work<'_>,
) -> Result<Grade, RunError> {
    let Assertions { items, threshold } = of(&task.hidden)?;
    let criteria = items
        .iter()
        .filter_map(|it| if let Check::Rubric(text) = &it.check { Some(text.as_str()) } else { None });
    let criteria: Vec<&str> = criteria.collect();
    let verdicts =
        if criteria.is_empty() { Vec::new() } else { judge.verdicts(session, &criteria, task, work).await? };
    let reasons: String =
        verdicts.iter().map(|it| format!(" Judge: {}", one_line(&it.reason, 500))).collect();
    let mut verdicts = verdicts.into_iter();
    let mut failures: Vec<(&Assertion, String)> = Vec::new();
    for assertion in &items {
        let verdict = matches!(assertion.check, Check::Rubric(_)).then(|| verdicts.next()).flatten();
        let is_true = verdict.as_ref().map_or_else(|| holds(assertion, work.execution), |it| it.met);
        if is_true == assertion.is_negated && assertion.weight > 0.0 {
            let reason = verdict.map(|it| format!(" Judge: {}", one_line(&it.reason, 500)));
            failures.push((assertion, reason.unwrap_or_default()));
        }
    }
    let total: f64 = items.iter().map(|it| it.weight).sum();
    let lost: f64 = failures.iter().map(|(assertion, _)| assertion.weight).sum();
    if failures.is_empty() || threshold.is_some_and(|threshold| (total - lost) / total >= threshold) {
        return Ok(Grade::new(1.0, pass().feedback + &reasons));
    }
    let lines =
        failures.iter().map(|(it, reason)| format!("- Failed: {}{reason}\n", one_line(&it.label, 300)));
    Ok(fail(format!("{}The output was {}.", lines.collect::<String>(), quote(&work.execution.output))))
}

fn holds(assertion: &Assertion, execution: &Execution) -> bool {
    let output = normalise(&execution.output, true);
    match &assertion.check {
        Check::Equals(Value::String(text)) => output == normalise(text, true),
        Check::Equals(value) => json::grade(value, &output).score == 1.0,
        Check::Contains { texts, needs_all, case_sensitive } => {
            let output = normalise(&output, *case_sensitive);
            // What is forbidden, such as the start of a card's number, is looked for everywhere.
            let is_there = |text: String| {
                if assertion.is_negated { output.contains(&text) } else { occurs(&text, &output) }
            };
            let mut found = texts.iter().map(|text| is_there(normalise(text, *case_sensitive)));
            if *needs_all { found.all(|it| it) } else { found.any(|it| it) }
        }
        Check::StartsWith(text) => output.starts_with(text),
        Check::Regex(pattern) => pattern.is_match(&output),
        Check::IsJson => serde_json::from_str::<IgnoredAny>(&output).is_ok(),
        Check::ContainsJson => answer::json(&output).is_some(),
        Check::EditDistance { text, at_most } => {
            let least = output.chars().count().abs_diff(text.chars().count());
            least as f64 <= *at_most && strsim::levenshtein(&output, text) as f64 <= *at_most
        }
        Check::DollarsAtMost(usd) => execution.spend.usd <= *usd,
        Check::MillisAtMost(millis) => execution.millis as f64 <= *millis,
        Check::Rubric(_) => false,
    }
}

/// Authors write stems such as `apolog`, so a word may go on. But `safe` is not in `unsafe`, nor `gate 4` in `gate 45`.
fn occurs(text: &str, output: &str) -> bool {
    let is_word = |letter: char| letter.is_ascii_alphanumeric();
    let is_digit = |letter: char| letter.is_ascii_digit();
    output.match_indices(text).any(|(start, _)| {
        let begins_inside = text.starts_with(is_word) && output[..start].ends_with(is_word);
        let is_whole_number = text.ends_with(is_digit) && !text.trim_end_matches(is_digit).ends_with('.');
        let ends_inside = is_whole_number && output[start + text.len()..].starts_with(is_digit);
        !begins_inside && !ends_inside
    })
}
