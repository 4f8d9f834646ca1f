//! Finds the answer in a model's reply. Graders and processors share it, so that they never disagree.

mod json;
mod label;
mod lists;
mod marked;
mod markup;
mod number;
mod words;

pub use self::json::{fenced_code, json};
pub use self::label::{choice, label};
pub use self::lists::{accepted, label_set, labels_given, list_items, split_labels};
pub use self::marked::answer_line;
use self::marked::marks;
use self::markup::without_markup;
pub use self::number::{Number, NumberError};
pub use self::words::{fold_case, words};
use crate::chat::without_thinking;

/// Raise this when a change here could change what is read, so that nothing archived rests on the old reading.
pub const VERSION: &str = "answers 1";

const SHORT_ANSWER_WORDS: usize = 6;

/// Whether `reply` gives `target`, in whole words. Where it marks its answer, only that counts.
pub fn contains(reply: &str, target: &str, case_sensitive: bool) -> bool {
    let (reply, target) = (without_thinking(reply), target.trim());
    if let Some(options) = label::options_beside(target) {
        let is_written_so = !case_sensitive || words::holds(reply, target, true);
        return label(reply, &options) == Some(target) && is_written_so;
    }
    // A target with a mark of its own is a whole reply.
    let answer = if marks(target).is_empty() { marked_passage(reply).unwrap_or(reply) } else { reply };
    let is_grouped_otherwise = || {
        let expected = Number::alone(target).filter(|number| number.value.abs() >= 1000.0);
        expected.is_some_and(|expected| Number::all(answer).any(|it| it.to_string() == expected.to_string()))
    };
    words::holds(answer, target, case_sensitive)
        || words::holds(&without_markup(answer), target, case_sensitive)
        || is_grouped_otherwise()
}

/// From an explicit mark to the end of its line, or to the end of the reply if it only opens a long answer.
fn marked_passage(reply: &str) -> Option<&str> {
    let mark = marks(reply).into_iter().find(|mark| mark.is_explicit())?;
    let rest = &reply[mark.start..];
    if mark.text.ends_with(':') || mark.text.split_whitespace().nth(SHORT_ANSWER_WORDS).is_some() {
        return Some(rest);
    }
    let end = rest.find(mark.text)? + mark.text.len();
    Some(rest[end..].find('\n').map_or(rest, |length| &rest[..end + length]))
}

/// Whether `reply`, or the answer that it marks, is `target` but for case, spacing, punctuation and markup.
pub fn differs_only_in_form(reply: &str, target: &str) -> bool {
    let reply = without_thinking(reply);
    if let Some(expected) = Number::alone(target) {
        let is_clear = |_: &Number| Number::of_target(reply).is_ok() || !marks(reply).is_empty();
        return Number::of_reply(reply)
            .ok()
            .filter(is_clear)
            .is_some_and(|it| it.agrees_with(&expected, 0.0));
    }
    let essence = if is_formula(target) { formula } else { essence };
    let expected = essence(target);
    let marked = marks(reply).into_iter().next();
    !expected.is_empty()
        && (essence(reply) == expected || marked.is_some_and(|mark| essence(mark.text) == expected))
}

/// Whether brackets, primes and factorials are part of what `target` says, as in `[2, 5)`. `(B)` is no formula.
fn is_formula(target: &str) -> bool {
    let has_word = target
        .split(|c: char| !c.is_alphabetic() && c != '\\')
        .any(|run| !run.starts_with('\\') && run.len() > 3);
    let inside = target.trim().trim_start_matches(['(', '[']).trim_end_matches([')', ']']);
    target.contains(['(', '[', '!', '\'']) && !has_word && !inside.chars().all(char::is_alphanumeric)
}

fn formula(text: &str) -> String {
    let plain = without_markup(text).replace("\\left", "").replace("\\right", "");
    fold_case(&plain).trim().trim_end_matches('.').replace([' ', '$'], "")
}

/// Letters and digits, with the signs that tell `C++` from `C`, `A-` from `A` and `x<1.5` from `x>15`.
pub(crate) fn essence(text: &str) -> String {
    let plain = fold_case(&without_markup(text));
    let plain = plain.trim().trim_end_matches('.');
    // Before a letter, "a" is an option's name or a variable.
    let without_article = ["the ", "an ", "a "].iter().find_map(|article| plain.strip_prefix(article));
    let is_word = |rest: &&str| rest.chars().take_while(|c| c.is_alphabetic()).count() > 2;
    let chars: Vec<char> = without_article.filter(is_word).unwrap_or(plain).chars().collect();
    let counts = |&(place, c): &(usize, &char)| match (c, chars.get(place + 1)) {
        ('-', None) => true,
        ('-', Some(next)) if place == 0 => !next.is_whitespace(),
        ('-' | '.' | '/' | ',', Some(next)) => next.is_ascii_digit(),
        _ => c.is_alphanumeric() || "+#<>=^√".contains(*c),
    };
    chars.iter().enumerate().filter(counts).map(|(_, c)| c).collect()
}
