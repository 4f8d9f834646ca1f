//! Reads a data file, in any of its saved forms, into one shape of table.

mod bytes;
mod delimited;
mod encoding;
mod grid;
mod header;
mod json;
mod limits;
mod parquet;
mod promptfoo;
mod xlsx;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Map, Value};

pub(super) use self::grid::ERROR_VALUES;
pub use self::xlsx::cell_text;
use super::text::{list, quote};
use crate::InputError;

/// What the user says about a file. Whatever is left out is found from its content.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReadOptions {
    /// The name of the worksheet, or its number counted from 1.
    pub sheet: Option<String>,
    /// The JSON key that holds the rows; `a.b` looks inside `a`.
    pub key: Option<String>,
    pub encoding: Option<String>,
    /// One character, or `tab`.
    pub separator: Option<String>,
    /// Counted from 1.
    pub header_line: Option<usize>,
    /// The columns that we hope to find. They point to the header, the sheet and the JSON key.
    pub columns: Vec<String>,
}

/// The rows of a file. There is at least one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Table {
    pub columns: Vec<String>,
    pub rows: Vec<Row>,
    /// What was assumed or skipped, each as a sentence for the user.
    pub notes: Vec<String>,
    pub numbering: Numbering,
    /// The line of a last row of totals.
    pub totals: Option<usize>,
    /// The template that a promptfoo configuration puts its variables in.
    pub prompt: Option<String>,
}

/// One row of a data file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    /// Where the row starts, counted from 1.
    pub line: usize,
    /// Cells of JSON keep their type; all others are text.
    pub cells: Map<String, Value>,
}

/// What [`Row::line`] counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Numbering {
    #[default]
    Lines,
    /// The rows of YAML or Parquet, or the items of a JSON array that is written on one line.
    Items,
}

impl Numbering {
    /// Such as "lines 3, 8, 9".
    pub(super) fn places(self, lines: &[usize]) -> String {
        let unit = if self == Self::Lines { "line" } else { "item" };
        let plural = if lines.len() == 1 { "" } else { "s" };
        format!("{unit}{plural} {}", list(lines.iter().map(usize::to_string), 8))
    }

    pub(super) fn locate(self, error: InputError, line: usize) -> InputError {
        match self {
            Self::Lines => error.at_line(line),
            Self::Items => InputError { problem: format!("in item {line}, {}", error.problem), ..error },
        }
    }
}

/// Reads JSONL, JSON, YAML, CSV, TSV, Parquet or xlsx, plain or gzipped.
pub fn read_table(path: &Path, options: &ReadOptions) -> Result<Table, InputError> {
    options.check()?;
    read(path, options).map_err(|error| if error.file.is_some() { error } else { error.in_file(path) })
}

/// The other files that a data file takes rows from.
pub(super) fn included_files(path: &Path) -> Vec<PathBuf> {
    let may_include = is_yaml(&extension(path)) || path.to_string_lossy().ends_with("promptfooconfig.json");
    let config =
        may_include.then(|| promptfoo::document_at(path).ok()).flatten().filter(promptfoo::is_config);
    config.map(|config| promptfoo::included_files(&config, folder_of(path))).unwrap_or_default()
}

fn extension(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.trim_end_matches(".gz").rsplit('.').next().unwrap_or_default().to_owned()
}

fn is_yaml(extension: &str) -> bool {
    matches!(extension, "yaml" | "yml")
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("."))
}

/// All the text that a file of any of those formats holds, with JSON's escapes undone. Empty if it holds none.
pub(super) fn all_text(file: &[u8]) -> String {
    static ESCAPES: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?:\\u[0-9a-fA-F]{4})+|\\[\\bfnrt]").ok());
    // A database is no table to Lorimer, but its text may lie there for anyone to read.
    let bytes = bytes::unpack(file.to_vec()).unwrap_or_else(|_| file.to_vec());
    if let Some(Ok(table)) = is_parquet(&bytes).then(|| parquet::read(bytes.clone())) {
        let rows: Value = table.rows.into_iter().map(|row| Value::from(row.cells)).collect();
        return all_text(rows.to_string().as_bytes());
    }
    if bytes.starts_with(b"PK\x03\x04") {
        let members = || bytes::members(&bytes).iter().map(|member| all_text(member) + "\n").collect();
        return xlsx::all_text(&bytes).unwrap_or_else(|_| members());
    }
    let text = crate::decode::guessing(&bytes).replace('\0', "");
    let unescape = |found: &Captures| serde_json::from_str::<String>(&format!("\"{}\"", &found[0]));
    match ESCAPES.as_ref().filter(|escapes| escapes.is_match(&text)) {
        // The file may not be JSON, so what it says as it stands counts too.
        Some(escapes) => {
            format!(
                "{text}\n{}",
                escapes.replace_all(&text, |it: &Captures| unescape(it).unwrap_or_default())
            )
        }
        None => text,
    }
}

fn read(path: &Path, options: &ReadOptions) -> Result<Table, InputError> {
    let bytes = bytes::read(path)?;
    let table = if bytes.starts_with(b"PK\x03\x04") {
        xlsx::read(&bytes, options)?
    } else if is_parquet(&bytes) {
        parquet::read(bytes)?
    } else {
        let (text, notes) = encoding::decode(&bytes, options.encoding.as_deref())?;
        drop(bytes);
        let mut table = read_text(&text, path, options)?;
        table.notes.splice(0..0, notes);
        table
    };
    if table.rows.is_empty() {
        return Err(InputError::new("it has no rows", "Add a row for each task."));
    }
    Ok(table)
}

/// A table of text could open with the same four letters, but holds no NUL.
fn is_parquet(bytes: &[u8]) -> bool {
    bytes.starts_with(parquet::MAGIC) && bytes.contains(&0)
}

/// Rows are found in YAML as they are in JSON. Several documents are a row each.
fn read_yaml(text: &str, path: &Path, options: &ReadOptions) -> Result<Table, InputError> {
    let mut documents: Vec<Value> = crate::yaml::documents(text)?;
    let document = if documents.len() == 1 { documents.remove(0) } else { documents.into() };
    if promptfoo::is_config(&document) {
        return promptfoo::read(&document, folder_of(path));
    }
    let table = json::read(&document.to_string(), false, options);
    let table = table.map_err(|error| InputError { line: None, ..error })?;
    Ok(Table { numbering: Numbering::Items, ..table })
}

fn read_text(text: &str, path: &Path, options: &ReadOptions) -> Result<Table, InputError> {
    let extension = &*extension(path);
    let text = without_fence(text);
    let start = text.trim_start();
    if start.is_empty() {
        return Err(InputError::new("it is empty", "Export it again, with a row for each task."));
    }
    if start.starts_with("version https://git-lfs") {
        return Err(InputError::new("it is a Git LFS pointer, not the data", "Run `git lfs pull`."));
    }
    let opening = start.chars().take(9).collect::<String>().to_lowercase();
    if ["<!doctype", "<html", "<?xml", "<table"].iter().any(|tag| opening.starts_with(tag)) {
        return Err(InputError::new("it is a web page or XML, not a table", bytes::SAVE_AS));
    }
    if is_yaml(extension) || path.to_string_lossy().ends_with("promptfooconfig.json") {
        return read_yaml(text, path, options);
    }
    let named_json = matches!(extension, "json" | "jsonl" | "ndjson");
    let opens_row = |text: &str| text.trim_start().starts_with(['{', '[', ']']);
    if start.starts_with('{')
        || start.strip_prefix('[').is_some_and(|rest| named_json || opens_row(rest))
        || (named_json && start.lines().any(opens_row))
    {
        json::read(text, extension != "json" && named_json, options)
    } else {
        delimited::read(text, matches!(extension, "tsv" | "tab"), options)
    }
}

/// Drops the code fence of text copied from a chat. Its line end stays, so that line numbers hold.
fn without_fence(text: &str) -> &str {
    let inside = text.strip_prefix("```").and_then(|rest| rest.trim_end().strip_suffix("\n```"));
    inside.and_then(|inside| inside.find('\n').map(|end| &inside[end..])).unwrap_or(text)
}

impl ReadOptions {
    fn check(&self) -> Result<(), InputError> {
        if let Some(name) = self.encoding.as_deref().filter(|name| encoding::named(name).is_none()) {
            return Err(InputError::new(
                format!("`tasks.encoding` is {}, which is not a known encoding", quote(name)),
                "Use a name such as utf-8, utf-16le, windows-1252 or shift_jis.",
            ));
        }
        if let Some(name) = self.separator.as_deref().filter(|name| delimited::named(name).is_none()) {
            return Err(InputError::new(
                format!("`tasks.separator` is {}, which cannot separate cells", quote(name)),
                "Give one ASCII character other than a quote or a line end, or \"tab\".",
            ));
        }
        if self.header_line == Some(0) {
            return Err(InputError::new("`tasks.header_line` is 0", "Lines are counted from 1."));
        }
        Ok(())
    }
}
