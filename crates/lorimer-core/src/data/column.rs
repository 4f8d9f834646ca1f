//! A column of a table, or a dotted path into one.

use serde_json::{Map, Value};

use super::text::{cell_text, clean_name, fold_name, names, quote};
use super::{Row, Table};
use crate::{InputError, nearest};

/// Where each row keeps one value.
#[derive(Clone)]
pub struct Column {
    /// The spellings that the file has for it, the exact one first. JSON rows may each have their own.
    spellings: Vec<String>,
    /// The dotted keys that lead on from the cell to the value. Often empty.
    path: String,
}

impl Column {
    /// `key` is the setting that named it.
    pub fn find(table: &Table, name: &str, key: &str) -> Result<Self, InputError> {
        let nested = |(dot, _)| {
            let column = Self { path: name[dot + 1..].to_owned(), ..Self::whole(table, &name[..dot])? };
            table.rows.iter().any(|row| !column.cell(row).is_null()).then_some(column)
        };
        Self::whole(table, name).or_else(|| name.match_indices('.').find_map(nested)).ok_or_else(|| {
            let inner = table.columns.iter().flat_map(|column| inner_names(table, column));
            let all: Vec<String> = table.columns.iter().cloned().chain(inner).collect();
            let near = nearest(name, all.iter().map(String::as_str)).unwrap_or_default();
            InputError::new(
                format!("it has no column {}", quote(name)),
                format!("Did you mean {}? Set `{key}` to one of its columns: {}.", quote(near), names(&all)),
            )
        })
    }

    fn whole(table: &Table, name: &str) -> Option<Self> {
        let (exact, folded) = (clean_name(name), fold_name(name));
        let mut spellings: Vec<_> =
            table.columns.iter().filter(|c| fold_name(c) == folded).cloned().collect();
        let shares_row = |row: &Row| spellings.iter().filter(|c| row.cells.contains_key(*c)).count() > 1;
        if spellings.len() > 1 && table.rows.iter().any(shares_row) {
            // Then they are different columns, and only the exact name tells them apart.
            spellings.retain(|spelling| *spelling == exact);
        }
        spellings.sort_by_key(|spelling| *spelling != exact);
        (!spellings.is_empty()).then(|| Self { spellings, path: String::new() })
    }

    /// As the file spells it.
    pub fn name(&self) -> String {
        if self.path.is_empty() {
            self.spellings[0].clone()
        } else {
            format!("{}.{}", self.spellings[0], self.path)
        }
    }

    /// The last key of its path, if it has one.
    pub fn inner_name(&self) -> Option<&str> {
        self.path.rsplit('.').next().filter(|name| !name.is_empty())
    }

    pub fn cell<'a>(&self, row: &'a Row) -> &'a Value {
        let cell = self.spellings.iter().find_map(|name| row.cells.get(name));
        cell.and_then(|cell| descend(cell, &self.path)).unwrap_or(&Value::Null)
    }

    pub fn text(&self, row: &Row) -> String {
        cell_text(self.cell(row))
    }
}

/// The dotted name of each key of the objects in a column.
pub fn inner_names(table: &Table, column: &str) -> Vec<String> {
    const MAX_KEYS: usize = 200;
    let mut keys = Vec::new();
    for key in table.rows.iter().filter_map(|row| row.cells.get(column)?.as_object()).flat_map(Map::keys) {
        if keys.len() < MAX_KEYS && !keys.contains(&key) {
            keys.push(key);
        }
    }
    keys.into_iter().map(|key| format!("{column}.{key}")).collect()
}

/// The value that a column's name, or a dotted path, picks out of a row.
pub fn cell_at<'a>(row: &'a Map<String, Value>, name: &str) -> Option<&'a Value> {
    let whole = |name: &str| {
        let alike = || row.iter().find(|(key, _)| key.eq_ignore_ascii_case(name.trim()));
        row.get(name).or_else(|| alike().map(|(_, value)| value))
    };
    let nested = |(dot, _)| descend(whole(&name[..dot])?, &name[dot + 1..]);
    whole(name).or_else(|| name.match_indices('.').find_map(nested))
}

/// A number picks an item of a list, counted from 0, or from the end if it is negative.
fn descend<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    if path.is_empty() {
        return Some(value);
    }
    let (key, rest) = path.split_once('.').unwrap_or((path, ""));
    match value {
        Value::Array(items) => {
            let index: isize = key.parse().ok()?;
            let index = if index < 0 { items.len().checked_add_signed(index)? } else { index.unsigned_abs() };
            descend(items.get(index)?, rest)
        }
        _ => value.get(path).or_else(|| descend(value.get(key)?, rest)),
    }
}
