//! Lists that a grader takes from `lorimer.toml`, from a task's own cell, or from both.

use lorimer_core::config::{Config, GraderSettings};
use lorimer_core::data::cell_at;
use lorimer_core::task::Hidden;
use lorimer_core::{InputError, nearest};
use serde_json::Value;

use super::quote;

/// More would not fit in a judge's reply, or in feedback.
const MAX_ITEMS: usize = 200;

pub(super) trait Item: Sized + Clone {
    /// How to write one.
    const REMEDY: &str;
    /// The error goes on from "item 3".
    fn parse(value: &Value) -> Result<Self, String>;
    /// The items of a cell that is plain text.
    fn split(text: &str) -> Vec<&str>;
}

pub(super) struct Listed<T> {
    shared: Vec<T>,
    column: Option<String>,
}

impl<T: Item> Listed<T> {
    /// `key` is the dotted setting that holds `shared`.
    pub fn new(
        config: &Config,
        key: &str,
        shared: &[Value],
        column: &Option<String>,
    ) -> Result<Self, InputError> {
        let shared = parse_all(shared).map_err(|(place, fault)| {
            config.error(&format!("{key}.{place}"), format!("in `{key}`, {fault}"), T::REMEDY)
        })?;
        Ok(Self { shared, column: column.clone() })
    }

    /// Those of every task, and then this task's own.
    pub fn of(&self, hidden: &Hidden) -> Result<Vec<T>, InputError> {
        let own = self.column.as_ref().and_then(|name| Some((name, cell_at(&hidden.row, name)?)));
        let own = own.map(|(name, cell)| parse_cell(name, cell)).transpose()?.unwrap_or_default();
        Ok(self.shared.iter().cloned().chain(own).collect())
    }
}

fn parse_all<T: Item>(values: &[Value]) -> Result<Vec<T>, (usize, String)> {
    if values.len() > MAX_ITEMS {
        return Err((0, format!("there are more than {MAX_ITEMS} items")));
    }
    let parse =
        |(place, value)| T::parse(value).map_err(|fault| (place, format!("item {} {fault}", place + 1)));
    values.iter().enumerate().map(parse).collect()
}

/// A cell holds JSON, as a value or as text, or else plain text.
pub(super) fn parse_cell<T: Item>(column: &str, cell: &Value) -> Result<Vec<T>, InputError> {
    let refuse = |fault: String| InputError::new(format!("in the column `{column}`, {fault}"), T::REMEDY);
    let values = match cell {
        Value::Null => Vec::new(),
        Value::Array(values) => values.clone(),
        Value::String(text) if is_meant_as_json(text) => {
            let not_json = |error| refuse(format!("{} is not JSON ({error})", quote(text)));
            return parse_cell(column, &serde_json::from_str(text).map_err(not_json)?);
        }
        Value::String(text) => {
            T::split(text).into_iter().filter(|it| !it.is_empty()).map(Value::from).collect()
        }
        one => vec![one.clone()],
    };
    parse_all(&values).map_err(|(_, fault)| refuse(fault))
}

/// A line of a checklist may open with a bracket too.
fn is_meant_as_json(text: &str) -> bool {
    let text = text.trim();
    let inside = text.strip_prefix('[').map(str::trim_start);
    text.starts_with('{') || inside.is_some_and(|it| it == "]" || it.starts_with(['{', '"', '\'', '“']))
}

/// A misspelt column must not pass for an empty one. In JSON, some rows may leave it out.
pub(crate) fn check_columns(settings: &GraderSettings, rows: &[&Hidden]) -> Result<(), InputError> {
    let is_missing = |name: &&String| rows.iter().all(|hidden| cell_at(&hidden.row, name).is_none());
    let Some((name, first)) = settings.columns().into_iter().find(is_missing).zip(rows.first()) else {
        return Ok(());
    };
    let like = nearest(name, first.row.keys().map(String::as_str)).unwrap_or_default();
    Err(InputError::new(
        format!("no task has the column `{name}`, which [grader] names"),
        format!("Did you mean `{like}`?"),
    ))
}
