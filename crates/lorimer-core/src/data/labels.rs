//! Tells labels from other targets, and finds those that are spelt in several ways.

use std::collections::{BTreeMap, BTreeSet};

use unicode_normalization::UnicodeNormalization;

use super::entry::Entry;
use super::text::{list, number, quote};

const MAX_LABELS: usize = 1000;
/// More whole numbers than this are quantities, not a scale such as 1 to 5.
const MAX_NUMERIC_LABELS: usize = 10;
const LONGEST_LABEL: usize = 100;

pub fn is_short(target: &str) -> bool {
    target.chars().nth(LONGEST_LABEL).is_none() && !target.contains('\n') && !target.starts_with(['{', '['])
}

/// The sorted distinct targets, if they are few, short and repeated.
pub fn of<'a>(targets: impl IntoIterator<Item = &'a str>) -> Option<Vec<String>> {
    let targets: Vec<_> = targets.into_iter().filter(|target| !target.is_empty()).collect();
    let distinct: BTreeSet<_> = targets.iter().copied().collect();
    let numbers: Vec<_> = distinct.iter().filter_map(|target| number(target)).collect();
    let plausible = if numbers.len() * 10 >= distinct.len() * 9 {
        distinct.len() <= MAX_NUMERIC_LABELS
            && distinct.len() * 3 <= targets.len()
            && numbers.iter().all(|number| number.fract() == 0.0)
    } else {
        distinct.len() <= MAX_LABELS && distinct.len() * 3 <= targets.len() * 2
    };
    (plausible && distinct.len() >= 2 && distinct.iter().all(|target| is_short(target)))
        .then(|| distinct.into_iter().map(str::to_owned).collect())
}

/// Warns of short targets that differ only in letter case, separators or a last full stop.
/// Numbers count only if they are labels, since `1000` and `1,000` are one quantity.
pub fn check_spelling<'a>(entries: impl IntoIterator<Item = &'a Entry>, are_labels: bool) -> Option<String> {
    let mut firsts = BTreeMap::new();
    for entry in entries {
        firsts.entry(entry.target()).or_insert(entry);
    }
    let mut spellings = BTreeMap::<String, Vec<&Entry>>::new();
    for (target, entry) in firsts {
        if !target.is_empty() && is_short(target) && (are_labels || number(target).is_none()) {
            spellings.entry(skeleton(target)).or_default().push(entry);
        }
    }
    let describe = |entries: &Vec<&Entry>| {
        let each =
            entries.iter().take(3).map(|entry| format!("{} ({})", quote(entry.target()), entry.place()));
        each.collect::<Vec<_>>().join(" and ")
    };
    let clashes = list(spellings.values().filter(|entries| entries.len() > 1).map(describe), 4);
    (!clashes.is_empty()).then(|| {
        format!("Some targets are spelt in more than one way: {clashes}. Choose one spelling of each.")
    })
}

fn skeleton(label: &str) -> String {
    if let Some(number) = number(label) {
        return number.to_string();
    }
    let label = label.nfkc().collect::<String>().to_lowercase();
    let label = label.trim_end_matches('.');
    // A last hyphen is no separator: `A-` is not `A`.
    let sign = if label.ends_with('-') { "-" } else { "" };
    label.replace(|c: char| c.is_whitespace() || matches!(c, '_' | '-' | '/' | '\u{200b}'), "") + sign
}
