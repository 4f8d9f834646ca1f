//! Typed edits of `harness.toml` that keep its comments and layout.

use std::fmt;

use lorimer_core::InputError;
use lorimer_core::harness::{Harness, SPEC_FILE, SYSTEM_FILE};
use serde::{Deserialize, Serialize};
use toml_edit::{ArrayOfTables, DocumentMut, Item, RawString, Table, TableLike, Value};

use super::{ProcessorEntry, Spec};

/// One change to `harness.toml`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Edit {
    /// Adds a processor. Its name and its group must be free.
    Insert(ProcessorEntry),
    /// Takes the place of the processor with the same name or group, and is added if there is none.
    Replace(ProcessorEntry),
    /// Removes the processor with this name or group.
    Remove(String),
    /// Adds to `tools`, unless it is there.
    AddTool(String),
}

impl Edit {
    /// The edited harness, which is known to load.
    pub fn apply(&self, harness: &Harness) -> Result<Harness, InputError> {
        let spec = Spec::of(harness)?;
        let mut document = document(&spec)?;
        let position = |word: &str| spec.processors.iter().position(|old| old.answers_to(word));
        match self {
            Self::Insert(entry) => insert(&mut document, table_of(entry)),
            Self::Replace(entry) => match position(entry.name()).or_else(|| position(entry.group()?)) {
                Some(index) => replace(&mut document, index, &table_of(entry)),
                None => insert(&mut document, table_of(entry)),
            },
            Self::Remove(word) => {
                let index = position(word).ok_or_else(|| {
                    let names: Vec<&str> = spec.processors.iter().map(ProcessorEntry::name).collect();
                    let remedy = format!("Name one that it has: [{}].", names.join(", "));
                    spec.error("processors", format!("the harness has no processor `{word}`"), remedy)
                })?;
                remove(&mut document, index);
            }
            Self::AddTool(name) if spec.tools.contains(name) => {}
            Self::AddTool(name) => add_tool(&mut document, name),
        }
        let edited = save(harness, &document);
        Spec::of(&edited)?;
        Ok(edited)
    }
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Insert(entry) => write!(f, "add {entry}"),
            Self::Replace(entry) => write!(f, "set {entry}"),
            Self::Remove(name) => write!(f, "remove {name}"),
            Self::AddTool(name) => write!(f, "add the tool {name}"),
        }
    }
}

pub(super) fn document(spec: &Spec) -> Result<DocumentMut, InputError> {
    spec.file.text.parse().map_err(|error: toml_edit::TomlError| {
        InputError::new(error.message(), "Write this part in plain TOML 1.0.").in_file(SPEC_FILE)
    })
}

/// A file left with nothing to say is dropped, so that undoing an edit gives back the earlier hash.
pub(super) fn save(harness: &Harness, document: &DocumentMut) -> Harness {
    let text = document.to_string();
    if text.trim().is_empty() && harness.files().contains_key(SYSTEM_FILE) {
        let mut files = harness.files().clone();
        files.remove(SPEC_FILE);
        return Harness::new(files);
    }
    harness.with(SPEC_FILE, text)
}

pub(super) fn value_of(value: &toml::Value) -> Value {
    let text = value.to_string();
    text.parse().unwrap_or_else(|_| text.into())
}

pub(super) fn table_of(entry: &ProcessorEntry) -> Table {
    let words =
        [("use", &entry.builtin), ("script", &entry.script), ("name", &entry.name), ("group", &entry.group)];
    let words = words.into_iter().filter_map(|(key, word)| Some((key, Value::from(word.as_deref()?))));
    let order = entry.order.map(|order| ("order", order.into()));
    let after = (!entry.after.is_empty()).then(|| ("after", entry.after.iter().collect()));
    let options = entry.options.iter().map(|(key, value)| (key.as_str(), value_of(value)));
    words.chain(order).chain(after).chain(options).collect()
}

pub(super) fn add_tool(document: &mut DocumentMut, name: &str) {
    if let Some(tools) = document.entry("tools").or_insert(toml_edit::Array::new().into()).as_array_mut() {
        tools.push(name);
    }
}

pub(super) fn insert(document: &mut DocumentMut, mut table: Table) {
    if let Some(inline) = document.get_mut("processors").and_then(Item::as_array_mut) {
        return inline.push(table.into_inline_table());
    }
    // Comments at the end of the file stay above what is added.
    let closing = text_of(Some(document.trailing())).to_owned();
    if !closing.trim().is_empty() {
        table.decor_mut().set_prefix(format!("{}\n\n", closing.trim_end()));
        document.set_trailing("");
    }
    if let Some(tables) =
        document.entry("processors").or_insert(ArrayOfTables::new().into()).as_array_of_tables_mut()
    {
        tables.push(table);
    }
}

fn replace(document: &mut DocumentMut, index: usize, new: &Table) {
    let old: Option<&mut dyn TableLike> = match document.get_mut("processors") {
        Some(Item::ArrayOfTables(tables)) => tables.get_mut(index).map(|table| table as _),
        Some(Item::Value(Value::Array(inline))) => {
            inline.get_mut(index).and_then(Value::as_inline_table_mut).map(|table| table as _)
        }
        _ => None,
    };
    let Some(old) = old else { return };
    let gone: Vec<String> =
        old.iter().map(|(key, _)| key.to_owned()).filter(|key| !new.contains_key(key)).collect();
    for key in gone {
        old.remove(&key);
    }
    for (key, item) in new {
        match (old.get_mut(key).and_then(Item::as_value_mut), item.as_value()) {
            (Some(before), Some(after)) if meaning(before) == meaning(after) => {}
            (Some(before), Some(after)) => {
                let decor = before.decor().clone();
                *before = after.clone();
                *before.decor_mut() = decor;
            }
            _ => drop(old.insert(key, item.clone())),
        }
    }
}

/// A value apart from how it is written.
fn meaning(value: &Value) -> Option<toml::Value> {
    value.clone().decorated("", "").to_string().parse().ok()
}

fn remove(document: &mut DocumentMut, index: usize) {
    if let Some(inline) = document.get_mut("processors").and_then(Item::as_array_mut) {
        inline.remove(index);
    }
    let Some(tables) = document.get_mut("processors").and_then(Item::as_array_of_tables_mut) else { return };
    // The comment directly above a table goes with it. One set apart by a blank line is about something else.
    let above = text_of(tables.get(index).and_then(|table| table.decor().prefix()));
    let kept = above.rfind("\n\n").map_or("", |end| &above[..=end]).to_owned();
    let place = tables.get(index).and_then(Table::position);
    tables.remove(index);
    if kept.trim().is_empty() {
        return;
    }
    let all = document.iter_mut().flat_map(|(_, item)| match item {
        Item::Table(table) => vec![table],
        Item::ArrayOfTables(tables) => tables.iter_mut().collect(),
        _ => Vec::new(),
    });
    match all.filter(|table| table.position() > place).min_by_key(|table| table.position()) {
        Some(next) => {
            let prefix = format!("{kept}{}", text_of(next.decor().prefix()));
            next.decor_mut().set_prefix(prefix);
        }
        None => document.set_trailing(format!("{kept}{}", text_of(Some(document.trailing())))),
    }
}

fn text_of(raw: Option<&RawString>) -> &str {
    raw.and_then(RawString::as_str).unwrap_or_default()
}
