//! Makes a table of the records of a delimited file or a worksheet.

use std::collections::HashMap;

use serde_json::Value;

use super::limits::Tally;
use super::{Numbering, ReadOptions, Row, Table, header};
use crate::InputError;
use crate::data::text::{clean_name, commonest, count, fold_name, names, quote};

pub const ERROR_VALUES: [&str; 8] =
    ["#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"];
const NAME_THE_HEADER: &str = "Put a row of column names above the data, or give its line as `header_line`.";

/// A line of cells, of which at least one is filled.
#[derive(Default)]
pub struct Record {
    pub line: usize,
    pub cells: Vec<String>,
    /// The indexes of worksheet cells whose formula gave no value.
    pub failed: Vec<usize>,
}

impl Record {
    pub fn filled(&self) -> usize {
        self.values().count()
    }

    fn values(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|cell| cell.trim()).filter(|cell| !cell.is_empty())
    }

    fn has(&self, index: usize) -> bool {
        self.cells.get(index).is_some_and(|cell| !cell.trim().is_empty())
    }

    /// The number of cells up to the last filled one.
    fn extent(&self) -> usize {
        self.cells.iter().rposition(|cell| !cell.trim().is_empty()).map_or(0, |last| last + 1)
    }
}

/// Whether records come from delimited text or from a worksheet.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// A cell's column is found by counting separators, so a row of another length may be shifted.
    Text,
    Sheet,
}

pub fn table(mut records: Vec<Record>, origin: Origin, options: &ReadOptions) -> Result<Table, InputError> {
    let mut notes = Vec::new();
    let header = take_header(&mut records, options, &mut notes)?;
    let titles: Vec<_> = header.values().map(fold_name).collect();
    let repeats_header = |record: &Record| {
        // The cheap test comes first, since it is made of every row.
        record.values().next().is_some_and(|first| first.len() <= 4 * titles[0].len())
            && record.values().map(fold_name).eq(titles.iter().cloned())
    };
    records.retain(|record| !repeats_header(record));
    let is_rule = |cell: &str| cell.len() >= 3 && cell.trim_matches([':', '-']).is_empty();
    if records.first().is_some_and(|first| first.values().all(is_rule)) {
        records.remove(0);
    }
    if origin == Origin::Text {
        check_lengths(&header, &records, &mut notes)?;
    }
    let columns = columns(&header, &records)?;
    check_formulas(&columns, &records, options, &mut notes)?;
    let is_totals = |last: &&Record| {
        let word = last.values().next().map(fold_name).unwrap_or_default();
        matches!(word.trim_end_matches(':'), "total" | "totals" | "grand total" | "sum")
    };
    let totals = records.last().filter(is_totals).map(|last| last.line);
    notes.extend(
        totals.map(|line| format!("Line {line} looks like a row of totals, so it is not used as a task.")),
    );

    let mut tally = Tally::default();
    tally.cells(records.len() * columns.len(), header.line)?;
    tally.copied(records.len() * columns.iter().map(|(_, name)| name.len()).sum::<usize>())?;
    let rows = records.into_iter().map(|mut record| {
        let mut take = |index: usize| record.cells.get_mut(index).map(std::mem::take).unwrap_or_default();
        let cells = columns.iter().map(|(index, name)| (name.clone(), Value::String(take(*index)))).collect();
        Row { line: record.line, cells }
    });
    let rows = rows.collect();
    let columns = columns.into_iter().map(|(_, name)| name).collect();
    Ok(Table { columns, rows, notes, numbering: Numbering::Lines, totals, prompt: None })
}

/// Removes the header and all above it.
fn take_header(
    records: &mut Vec<Record>,
    options: &ReadOptions,
    notes: &mut Vec<String>,
) -> Result<Record, InputError> {
    let index = match options.header_line {
        Some(line) => records.iter().position(|record| record.line == line).ok_or_else(|| {
            InputError::new("`header_line` names this line, but it is empty", NAME_THE_HEADER).at_line(line)
        })?,
        None if records.is_empty() => return Err(InputError::new("it is empty", "Add a row for each task.")),
        None => header::find(records, &options.columns),
    };
    let header = records.drain(..=index).next_back().unwrap_or_default();
    if options.header_line.is_none() {
        if header::is_doubtful(&header, &options.columns) {
            let problem = format!("this row reads like data, not column names: {}", names(header.values()));
            return Err(InputError::new(problem, NAME_THE_HEADER).at_line(header.line));
        }
        if index > 0 {
            let line = header.line;
            notes.push(format!("Line {line} is taken as the header, and what is above it is skipped."));
        }
    }
    Ok(header)
}

fn check_lengths(header: &Record, records: &[Record], notes: &mut Vec<String>) -> Result<(), InputError> {
    let named = header.extent();
    let usual = commonest(records.iter().map(|record| record.cells.len())).max(header.cells.len());
    // Where the last column may be blank, a spare blank cell may be that one, pushed along.
    let last_may_be_blank = records.iter().any(|record| !record.has(named - 1));
    let too_long = |r: &&Record| r.extent() > named || (last_may_be_blank && r.cells.len() > usual);
    if let Some(record) = records.iter().find(too_long) {
        let cells = if record.extent() > named { record.extent() } else { record.cells.len() };
        return Err(InputError::new(
            format!("this row has {cells} cells, but the header on line {} names {named}", header.line),
            "Put double quotes around each cell that holds the separator, or name the extra column. \
             If the header or separator was mistaken, set `header_line` or `separator`.",
        )
        .at_line(record.line));
    }
    let short: Vec<_> = records.iter().filter(|r| r.cells.len() < named).map(|r| r.line).collect();
    if !short.is_empty() {
        notes.push(format!(
            "Cells are missing from {} ({}), and are read as blank. A cell with a line break needs quotes.",
            count(short.len(), "row"),
            Numbering::Lines.places(&short),
        ));
    }
    Ok(())
}

/// The index and name of each column that has a name or a value.
fn columns(header: &Record, records: &[Record]) -> Result<Vec<(usize, String)>, InputError> {
    let width = records.iter().chain([header]).map(Record::extent).max().unwrap_or(0);
    let mut columns = Vec::new();
    let mut seen = HashMap::new();
    for index in 0..width {
        let name = match header.cells.get(index).map(|cell| clean_name(cell)) {
            Some(name) if !name.is_empty() => name,
            _ if records.iter().any(|record| record.has(index)) => format!("column {}", index + 1),
            _ => continue,
        };
        if let Some(first) = seen.insert(fold_name(&name), index) {
            let problem = format!("columns {} and {} are both named {}", first + 1, index + 1, quote(&name));
            return Err(InputError::new(problem, "Rename or remove one of them.").at_line(header.line));
        }
        columns.push((index, name));
    }
    Ok(columns)
}

/// A failed formula is refused in a column that is wanted. Text that only looks like one gets a note.
fn check_formulas(
    columns: &[(usize, String)],
    records: &[Record],
    options: &ReadOptions,
    notes: &mut Vec<String>,
) -> Result<(), InputError> {
    let wanted: Vec<_> = options.columns.iter().map(|name| fold_name(name)).collect();
    let mut lines = Vec::new();
    for record in records {
        for (index, name) in columns.iter().filter(|(index, _)| record.failed.contains(index)) {
            if wanted.is_empty() || wanted.contains(&fold_name(name)) {
                let cell = quote(&record.cells[*index]);
                return Err(InputError::new(
                    format!("the formula in column {} has no value: {cell}", quote(name)),
                    "Open the workbook, fix the formula or type its value, and save it again. \
                     If you do not need this column, name the ones that you do.",
                )
                .at_line(record.line));
            }
        }
        if !record.failed.is_empty() || record.values().any(|cell| ERROR_VALUES.contains(&cell)) {
            lines.push(record.line);
        }
    }
    if !lines.is_empty() {
        let places = Numbering::Lines.places(&lines);
        notes.push(format!("Failed formulas, such as #N/A, are read as text on {places}."));
    }
    Ok(())
}
