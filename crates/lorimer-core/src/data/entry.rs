//! Picks the input, target and other named columns out of a file's rows.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use regex::Regex;
use serde_json::Value;

use super::files::Starts;
use super::read::ERROR_VALUES;
use super::text::{cell_text, clean_name, count, fold_name, has_decimal_comma, list, names, quote, raw_text};
use super::{Numbering, Row, Table, TaskSettings, folder, labels, normal_form, read_table};
use crate::task::{Hidden, Task, Visible, canonical_input};
use crate::{Digest, InputError, nearest};

/// A data file, as messages name it.
pub struct Source {
    pub path: PathBuf,
    name: String,
    numbering: Numbering,
    /// For task folders: the name of each, which a task's `line` picks.
    folders: Vec<String>,
}

impl Source {
    pub fn folders(path: PathBuf, folders: Vec<String>) -> Self {
        Self { path, name: String::new(), numbering: Numbering::default(), folders }
    }

    /// Such as "a.csv, lines 3, 8".
    pub fn places(&self, lines: &[usize]) -> String {
        if !self.folders.is_empty() {
            return list(lines.iter().filter_map(|line| self.folders.get(*line).cloned()), 4);
        }
        format!("{}, {}", self.name, self.numbering.places(lines))
    }
}

/// A task on its way into a split.
pub struct Entry {
    pub task: Task,
    /// The canonical input.
    pub question: String,
    /// The canonical `keep_together` value, unless it is blank.
    pub bond: Option<String>,
    pub source: Rc<Source>,
}

impl Entry {
    pub fn new(mut task: Task, question: String, bond: Option<String>, source: &Rc<Source>) -> Self {
        task.unit = match &bond {
            Some(bond) => Digest::of(["keep_together", bond]),
            None => Digest::of([normal_form(&task.visible.input).as_bytes(), &task.visible.workspace_id().0]),
        };
        Self { task, question, bond, source: Rc::clone(source) }
    }

    pub fn place(&self) -> String {
        self.source.places(&[self.task.line])
    }

    pub fn target(&self) -> &str {
        &self.task.hidden.target
    }
}

/// Where some entries of one file are.
pub fn places(entries: &[&Entry]) -> String {
    let mut lines: Vec<_> = entries.iter().map(|entry| entry.task.line).collect();
    lines.sort_unstable();
    entries.first().map(|entry| entry.source.places(&lines)).unwrap_or_default()
}

/// The spellings that a file has for one column, the exact one first. JSON rows may each have their own.
pub struct Column(Vec<String>);

impl Column {
    pub fn find(table: &Table, name: &str, key: &str) -> Result<Self, InputError> {
        let (exact, folded) = (clean_name(name), fold_name(name));
        let mut spellings: Vec<_> =
            table.columns.iter().filter(|c| fold_name(c) == folded).cloned().collect();
        let shares_row = |row: &Row| spellings.iter().filter(|c| row.cells.contains_key(*c)).count() > 1;
        if spellings.len() > 1 && table.rows.iter().any(shares_row) {
            // Then they are different columns, and only the exact name tells them apart.
            spellings.retain(|spelling| *spelling == exact);
        }
        spellings.sort_by_key(|spelling| *spelling != exact);
        if !spellings.is_empty() {
            return Ok(Self(spellings));
        }
        let near = nearest(name, table.columns.iter().map(String::as_str)).unwrap_or_default();
        let all = names(&table.columns);
        Err(InputError::new(
            format!("it has no column {}", quote(name)),
            format!("Did you mean {}? Set `{key}` to one of its columns: {all}.", quote(near)),
        ))
    }

    pub fn name(&self) -> &str {
        &self.0[0]
    }

    fn cell<'a>(&self, row: &'a Row) -> &'a Value {
        self.0.iter().find_map(|name| row.cells.get(name)).unwrap_or(&Value::Null)
    }

    pub fn text(&self, row: &Row) -> String {
        cell_text(self.cell(row))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Tasks { needs_target: bool },
    Examples,
}

/// Reads a table that has no targets, keeping every row in order. Beside it is each row's input, unless blank.
pub fn read_inputs(path: &Path, settings: &TaskSettings) -> Result<(Table, Vec<Option<String>>), InputError> {
    let mut table = read_table(path, &settings.read_options())?;
    let layout = Layout::new(settings, &table, Purpose::Tasks { needs_target: false }, &mut Vec::new());
    let layout = layout.map_err(|error| error.in_file(path))?;
    let inputs = table.rows.iter().map(|row| layout.input(row)).collect();
    table.notes.iter_mut().for_each(|note| *note = format!("{}: {note}", path.display()));
    Ok((table, inputs))
}

/// Reads one of a set's files. Rows that cannot be used are left out, with a warning.
pub fn read(
    set: &TaskSettings,
    root: &Path,
    file: &Path,
    purpose: Purpose,
    warnings: &mut Vec<String>,
) -> Result<Vec<Entry>, InputError> {
    let path = root.join(file);
    if path.is_dir() {
        let remedy = match purpose {
            Purpose::Tasks { needs_target: false } => return folder::read(set, root, file, warnings),
            Purpose::Tasks { .. } => "For task folders, set kind = \"harbor\" under [grader].",
            Purpose::Examples => "Name a file of rows.",
        };
        return Err(InputError::new("it is a folder, so it gives no targets", remedy).in_file(path));
    }
    let table = read_table(&path, &set.read_options())?;
    let mut starts = Starts::new([path.parent().unwrap_or(root), root], &set.private);
    let name = match &set.sheet {
        Some(sheet) => format!("{} (sheet {})", file.display(), quote(sheet)),
        None => file.display().to_string(),
    };
    let mut notes = table.notes.clone();
    let layout = Layout::new(set, &table, purpose, &mut notes).map_err(|error| error.in_file(&path))?;
    warnings.extend(notes.iter().map(|note| format!("{name}: {note}")));
    let source =
        Rc::new(Source { path: path.clone(), name, numbering: table.numbering, folders: Vec::new() });

    let needs_target = purpose != Purpose::Tasks { needs_target: false };
    let (mut no_input, mut no_target, mut padded) = (Vec::new(), Vec::new(), Vec::new());
    let mut entries = Vec::new();
    for row in table.rows.into_iter().filter(|row| Some(row.line) != table.totals) {
        let Some(input) = layout.input(&row) else {
            no_input.push(row.line);
            continue;
        };
        let locate = |error| source.numbering.locate(error, row.line).in_file(&source.path);
        let target = layout.target(&row).map_err(locate)?;
        if needs_target && target.is_empty() {
            no_target.push(row.line);
            continue;
        }
        if needs_target && labels::is_short(&target) && layout.target_is_padded(&row) {
            padded.push(row.line);
        }
        let optional =
            |column: &Option<Column>| column.as_ref().map(|c| c.text(&row)).filter(|t| !t.is_empty());
        let mut bond = optional(&layout.bond).map(|value| canonical_input(&value));
        let mut question = canonical_input(&input);
        let mut visible = Visible::new(set.set_name(), input, optional(&layout.group));
        let named = optional(&layout.files).unwrap_or_default();
        if let Some(files) = starts.read(&named).map_err(locate)? {
            // It is split by its files' names, so that mending one never moves it to the other side.
            bond = bond.or_else(|| set.path.as_ref().map(|_| format!("{question} {named}")));
            question = format!("{question} {}", files.id);
            visible = visible.starting_from(files);
        }
        let hidden = Hidden { target, row: row.cells, verifier: None };
        let task = Task { set: set.set_name().to_owned(), line: row.line, ..Task::new(visible, hidden) };
        entries.push(Entry::new(task, question, bond, &source));
    }
    if entries.is_empty() {
        let (key, lines) = if no_target.is_empty() { ("input", no_input) } else { ("target", no_target) };
        let remedy = format!("Fill that column in, or set `{key}` to another.");
        let error = InputError::new(format!("the {key} is blank here, and no row is complete"), remedy);
        return Err(source.numbering.locate(error, lines[0]).in_file(&source.path));
    }
    for (what, lines) in [("input", no_input), ("target", no_target)] {
        if !lines.is_empty() {
            let rows = count(lines.len(), "row");
            warnings.push(format!("{}: Left out {rows} with a blank {what}.", source.places(&lines)));
        }
    }
    let commas: Vec<_> = entries.iter().filter(|entry| has_decimal_comma(entry.target())).collect();
    if !commas.is_empty() {
        let at = places(&commas);
        warnings.push(format!("{at}: The target seems to have a decimal comma. Write numbers as 1234.5."));
    }
    if !padded.is_empty() {
        warnings.push(format!("{}: The padding around the target is ignored.", source.places(&padded)));
    }
    Ok(entries)
}

/// The columns of one file.
struct Layout {
    /// With the names that the settings give them, so that a header's letter case changes no task.
    inputs: Vec<(String, Column)>,
    target: Option<Column>,
    pattern: Option<Regex>,
    group: Option<Column>,
    bond: Option<Column>,
    files: Option<Column>,
}

impl Layout {
    fn new(
        set: &TaskSettings,
        table: &Table,
        purpose: Purpose,
        notes: &mut Vec<String>,
    ) -> Result<Self, InputError> {
        let input = |name: String| Column::find(table, &name, "input").map(|column| (name, column));
        let inputs = set.inputs().into_iter().map(input).collect::<Result<_, _>>()?;
        let mut find = |name: Option<&str>, key: &str, required: bool| {
            let Some(name) = name else { return Ok(None) };
            match Column::find(table, name, key) {
                Err(_) if !required => {
                    notes.push(format!("It has no column {}, so `{key}` is not applied to it.", quote(name)));
                    Ok(None)
                }
                found => found.map(Some),
            }
        };
        let for_tasks = purpose != Purpose::Examples;
        let needs_target = purpose != Purpose::Tasks { needs_target: false };
        let target = if needs_target || set.target.is_some() {
            find(Some(set.target_name()), "target", needs_target)?
        } else {
            Column::find(table, set.target_name(), "target").ok()
        };
        // An agent may see the group, so a column of that name is not taken for it when it holds the answer.
        let unnamed =
            || Column::find(table, "group", "group").ok().filter(|_| fold_name(set.target_name()) != "group");
        let group = find(set.group.as_deref().filter(|_| for_tasks), "group", true)?
            .or_else(unnamed)
            .filter(|_| for_tasks);
        let bond = find(set.keep_together.as_deref(), "keep_together", for_tasks)?;
        let files = find(set.files.as_deref().filter(|_| for_tasks), "files", true)?;
        Ok(Self { inputs, target, pattern: set.pattern()?, group, bond, files })
    }

    /// `None` when every input column is blank.
    fn input(&self, row: &Row) -> Option<String> {
        let mut texts: Vec<_> = self.inputs.iter().map(|(_, column)| column.text(row)).collect();
        if texts.iter().all(String::is_empty) {
            return None;
        }
        if texts.len() == 1 {
            return texts.pop();
        }
        let lines = self.inputs.iter().zip(texts).map(|((name, _), text)| format!("{name}: {text}"));
        Some(lines.map(|line| line.trim_end().to_owned()).collect::<Vec<_>>().join("\n"))
    }

    fn target(&self, row: &Row) -> Result<String, InputError> {
        // A formula that failed gives no answer to grade by.
        let text = self.target.as_ref().map(|column| column.text(row));
        let text = text.filter(|text| !ERROR_VALUES.contains(&text.as_str())).unwrap_or_default();
        let Some(pattern) = self.pattern.as_ref().filter(|_| !text.is_empty()) else { return Ok(text) };
        match pattern.captures(&text).and_then(|groups| groups.get(1)) {
            Some(group) => Ok(group.as_str().trim().to_owned()),
            None => Err(InputError::new(
                format!("`target_pattern` finds nothing in the target {}", quote(&text)),
                "Mend the target, or the pattern.",
            )),
        }
    }

    fn target_is_padded(&self, row: &Row) -> bool {
        let raw = self.target.as_ref().map(|column| raw_text(column.cell(row))).unwrap_or_default();
        self.pattern.is_none() && raw.trim().len() < raw.len()
    }
}
