//! Targets and answers that list several things.

use std::collections::BTreeSet;

use serde_json::Value;

use super::marked::marks;
use super::markup::without_markup;
use super::words::fold_case;
use crate::chat::without_thinking;

/// The items of a list of texts or numbers, written as JSON or as Python prints one.
pub fn list_items(text: &str) -> Option<Vec<String>> {
    let text = Some(text.trim()).filter(|text| text.starts_with('['))?;
    let as_python = || text.starts_with("['").then(|| crate::yaml::documents(text).ok()?.pop())?;
    let items: Vec<Value> = serde_json::from_str(text).ok().or_else(as_python)?;
    let text_of = |item: Value| match item {
        Value::String(text) => Some(text.trim().to_owned()),
        Value::Number(_) | Value::Bool(_) => Some(item.to_string()),
        _ => None,
    };
    items.into_iter().map(text_of).collect()
}

/// Each answer that a target accepts: the items of a list, or else the target itself.
pub fn accepted(target: &str) -> Vec<String> {
    let mut items = list_items(target).unwrap_or_default();
    items.retain(|item| !item.is_empty());
    if items.is_empty() { vec![target.to_owned()] } else { items }
}

/// The labels of a set: a list, or text between semicolons, bars or line ends, or failing those between commas.
pub fn split_labels(text: &str) -> Vec<String> {
    let between = || {
        let strong = [';', '|', '\n', '；'];
        let separators = if text.trim().contains(strong) { &strong[..] } else { &[',', '，', '、'] };
        text.split(separators).map(|label| label.trim().to_owned()).collect()
    };
    let mut labels = list_items(text).unwrap_or_else(between);
    labels.retain(|label| !label.is_empty());
    labels
}

/// The form in which two sets of labels are compared.
pub fn label_set(text: &str) -> BTreeSet<String> {
    let bare = |label: &str| {
        let label = without_markup(label.trim().trim_start_matches("- ").trim_start_matches("* "));
        fold_case(label.trim_start_matches("and ").trim_matches([' ', '"', '\'', '.', '[', ']']))
    };
    // A label may hold a comma, and an answer may use commas where its target has semicolons.
    let pieces =
        split_labels(text).into_iter().flat_map(|label| label.split(',').map(bare).collect::<Vec<_>>());
    pieces.filter(|label| !label.is_empty()).collect()
}

/// The set of labels that a reply gives: on its marked line, as a JSON list, or as all that it says.
pub fn labels_given(reply: &str) -> BTreeSet<String> {
    let reply = without_thinking(reply).trim();
    let marked = marks(reply).into_iter().find(|mark| mark.is_explicit()).map(|mark| mark.text);
    let listed = || super::json(reply).filter(|json| list_items(json).is_some());
    label_set(marked.or_else(listed).unwrap_or(reply))
}
