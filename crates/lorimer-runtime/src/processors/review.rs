//! Reads what a model says of a draft.

use std::sync::LazyLock;

use lorimer_core::answer::{answer_line, words};
use regex::Regex;

/// A judge's `Score: 7` or `Score: 7/10`, as a fraction.
pub(super) fn score(review: &str) -> Option<f64> {
    static SCORE: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?i)\bscore[*_ ]*:[*_ ]*([0-9]+(?:\.[0-9]+)?)").ok());
    let score: f64 = SCORE.as_ref()?.captures_iter(review).last()?[1].parse().ok()?;
    (score <= 10.0).then_some(score / 10.0)
}

/// Whether a review says that the draft is right, and nothing else.
pub(super) fn only_agrees(review: &str) -> bool {
    const AGREEING: [&str; 6] = ["yes", "correct", "right", "confirmed", "unchanged", "ok"];
    const FILLER: [&str; 12] =
        ["the", "my", "answer", "is", "was", "it", "that", "this", "s", "and", "previous", "indeed"];
    let said = words(review);
    let agrees = |word: &String| AGREEING.contains(&word.as_str());
    said.iter().any(agrees) && said.iter().all(|word| agrees(word) || FILLER.contains(&word.as_str()))
}

/// Whether an answer is itself a yes or a no.
pub(super) fn is_verdict(answer: &str) -> bool {
    const VERDICTS: [&str; 7] = ["yes", "no", "correct", "incorrect", "right", "wrong", "left"];
    let said = words(answer_line(answer).unwrap_or(answer));
    said.first().is_some_and(|word| VERDICTS.contains(&word.as_str()))
}
