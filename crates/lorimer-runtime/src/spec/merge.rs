//! Joins two harnesses, or says everything that stands in the way.

use std::fmt;

use lorimer_core::InputError;
use lorimer_core::harness::{Harness, SPEC_FILE};
use toml_edit::{Item, Table, TableLike};

use super::{Placing, ProcessorEntry, Spec, arrange, edit};
use crate::tools;

/// Something that two harnesses both have, and have differently.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Conflict {
    #[error("the file `{0}` differs")]
    File(String),
    #[error("the setting `{0}` differs")]
    Setting(String),
    #[error("each defines a tool `{0}`")]
    Tool(String),
    #[error("the group `{group}` allows one member, and would have `{left}` and `{right}`")]
    Group { group: String, left: String, right: String },
    #[error("the processor `{0}` differs")]
    Processor(String),
    #[error("{0}")]
    Order(String),
}

/// Why two harnesses cannot be joined.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum MergeError {
    /// One of the two does not load, or what they make together does not.
    Invalid(#[from] InputError),
    Conflicts(Vec<Conflict>),
}

impl fmt::Display for MergeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(error) => error.fmt(f),
            Self::Conflicts(conflicts) => {
                writeln!(f, "the two harnesses conflict:")?;
                conflicts.iter().try_for_each(|conflict| writeln!(f, "- {conflict}"))?;
                write!(f, "Make each of these alike in both, or remove it from one.")
            }
        }
    }
}

/// `left` with all that `right` adds. What both have alike is kept once; `left`'s layout is kept.
pub fn merge(left: &Harness, right: &Harness) -> Result<Harness, MergeError> {
    let (ours, theirs) = (Spec::of(left)?, Spec::of(right)?);
    let mut conflicts = Vec::new();

    let mut files = left.files().clone();
    for (path, file) in right.files().iter().filter(|(path, _)| *path != SPEC_FILE) {
        if files.entry(path.clone()).or_insert_with(|| file.clone()) != file {
            conflicts.push(Conflict::File(path.clone()));
        }
    }

    let mut document = edit::document(&ours)?;
    let mut settings: toml::Table = theirs.file.parse()?;
    settings.retain(|key, _| !["tools", "processors"].contains(&key));
    merge_settings(document.as_table_mut(), &ours.file.parse()?, &settings, "", &mut conflicts);
    if ours.runner != theirs.runner && !conflicts.contains(&Conflict::Setting("runner".into())) {
        conflicts.push(Conflict::Setting("runner".into()));
    }

    let taken: Vec<String> = ours.tools.iter().flat_map(|tool| tools::names_in(left, tool)).collect();
    for tool in theirs.tools.iter().filter(|tool| !ours.tools.contains(tool)) {
        let names = tools::names_in(right, tool).into_iter();
        conflicts.extend(names.filter(|name| taken.contains(name)).map(Conflict::Tool));
        edit::add_tool(&mut document, tool);
    }

    let mut placings: Vec<Placing> = ours.processors.iter().map(ProcessorEntry::placing).collect();
    for entry in theirs.processors.iter().filter(|entry| !ours.processors.contains(entry)) {
        match ours.processors.iter().find_map(|old| clash(old, entry)) {
            Some(conflict) => conflicts.push(conflict),
            None => {
                placings.push(entry.placing());
                edit::insert(&mut document, edit::table_of(entry));
            }
        }
    }
    conflicts.extend(arrange(&placings).err().map(|(_, flaw)| Conflict::Order(flaw.problem)));

    if !conflicts.is_empty() {
        return Err(MergeError::Conflicts(conflicts));
    }
    let merged = edit::save(&Harness::new(files), &document);
    Spec::of(&merged)?;
    Ok(merged)
}

fn clash(left: &ProcessorEntry, right: &ProcessorEntry) -> Option<Conflict> {
    match left.group().filter(|group| right.group() == Some(group)) {
        Some(group) => Some(Conflict::Group {
            group: group.to_owned(),
            left: left.to_string(),
            right: right.to_string(),
        }),
        None => (left.name() == right.name()).then(|| Conflict::Processor(left.name().to_owned())),
    }
}

fn merge_settings(
    into: &mut dyn TableLike,
    ours: &toml::Table,
    theirs: &toml::Table,
    prefix: &str,
    conflicts: &mut Vec<Conflict>,
) {
    for (key, value) in theirs {
        match (ours.get(key), value, into.get_mut(key).and_then(Item::as_table_like_mut)) {
            (Some(toml::Value::Table(ours)), toml::Value::Table(theirs), Some(into)) => {
                merge_settings(into, ours, theirs, &format!("{prefix}{key}."), conflicts);
            }
            (Some(old), ..) if old != value => conflicts.push(Conflict::Setting(format!("{prefix}{key}"))),
            (Some(_), ..) => {}
            (None, ..) => drop(into.insert(key, item_of(value))),
        }
    }
}

fn item_of(value: &toml::Value) -> Item {
    let toml::Value::Table(pairs) = value else { return edit::value_of(value).into() };
    let mut table: Table = pairs.iter().map(|(key, value)| (key, item_of(value))).collect();
    table.set_implicit(!pairs.is_empty());
    table.into()
}
