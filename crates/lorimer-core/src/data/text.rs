//! Small helpers for comparing the user's text and quoting it in messages of bounded length.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;

use crate::text::as_typed;

const QUOTED_CHARS: usize = 60;
const LISTED_NAMES: usize = 20;

/// A column name without padding, invisible marks or odd spaces.
pub fn clean_name(name: &str) -> String {
    let visible: String = name.nfc().filter(|c| !matches!(c, '\u{feff}' | '\u{200b}')).collect();
    visible.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The form in which two names of a column or sheet are the same name.
pub fn fold_name(name: &str) -> String {
    clean_name(name).nfkc().collect::<String>().to_lowercase()
}

/// A cell as the file has it, as text.
pub fn raw_text(cell: &Value) -> String {
    match cell {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
        other => other.to_string(),
    }
}

/// A cell as a task holds it. Text of several lines keeps its padding, which matters in code.
pub fn cell_text(cell: &Value) -> String {
    let raw = raw_text(cell);
    as_typed(if raw.trim().contains('\n') { &raw } else { raw.trim() })
}

/// The value of a number as people write it, such as `-$1,250.50` or `12%`.
pub fn number(text: &str) -> Option<f64> {
    let bare: String = text.chars().filter(|c| !matches!(c, ',' | '$' | '€' | '£' | '%')).collect();
    bare.trim().parse().ok().filter(|value: &f64| value.is_finite())
}

/// Such as `12,5` or `1.234,50`. Three digits after a lone comma are taken as thousands.
pub fn has_decimal_comma(text: &str) -> bool {
    let Some((whole, fraction)) = text.trim_start_matches('-').split_once(',') else { return false };
    let digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let grouped = whole.contains(['.', ' ']);
    digits(&whole.replace(['.', ' '], ""))
        && digits(fraction)
        && (fraction.len() != 3 || grouped || whole == "0")
}

pub fn is_date(text: &str) -> bool {
    static DATE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let day = r"[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}|[0-9]{1,2}[ -][A-Za-z]{3,9}[ -][0-9]{2,4}";
        Regex::new(&format!(r"^({day})([ T][0-9:.+ ZAPM-]+)?$")).ok()
    });
    DATE.as_ref().is_some_and(|date| date.is_match(text.trim()))
}

/// Text in backticks, cut short, with nothing that a terminal would act on.
pub fn quote(text: &str) -> String {
    let mut shown = String::from("`");
    for c in text.chars().take(QUOTED_CHARS) {
        if c.is_control() || c == '\u{a0}' { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    if text.chars().nth(QUOTED_CHARS).is_some() {
        shown.push('…');
    }
    shown + "`"
}

/// The first `most` items, and how many more there are.
pub fn list(items: impl IntoIterator<Item = String>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(most).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

pub fn names<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    list(names.into_iter().map(|name| quote(name.as_ref())), LISTED_NAMES)
}

pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// The commonest of some sizes; the larger on a tie.
pub fn commonest(sizes: impl IntoIterator<Item = usize>) -> usize {
    let mut counts = std::collections::BTreeMap::<usize, usize>::new();
    for size in sizes {
        *counts.entry(size).or_default() += 1;
    }
    counts.into_iter().max_by_key(|&(size, count)| (count, size)).map_or(0, |(size, _)| size)
}

/// `customerID`, `customer_id` and `Customer ID 2` are all "customer" and "id".
pub fn name_words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lower = false;
    for c in name.chars() {
        if c.is_uppercase() && after_lower {
            spaced.push(' ');
        }
        spaced.push(if c.is_alphabetic() { c } else { ' ' });
        after_lower = c.is_lowercase();
    }
    spaced.to_lowercase().split_whitespace().map(str::to_owned).collect()
}

/// Whether at least 19 in 20 pass, which leaves room for a slip of the keyboard.
pub fn mostly<T>(values: &[T], test: impl Fn(&T) -> bool) -> bool {
    !values.is_empty() && values.iter().filter(|value| !test(value)).nth(values.len() / 20).is_none()
}
