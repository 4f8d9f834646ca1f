//! Worksheets, with each cell as text.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Cursor, Read};

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Xlsx};
use zip::ZipArchive;

use super::bytes::SAVE_AS;
use super::grid::{self, Origin, Record};
use super::limits::{self, Tally};
use super::{ReadOptions, Table, header};
use crate::InputError;
use crate::data::text::{fold_name, names, quote};
use crate::text::unix_lines;

type Workbook<'a> = Xlsx<Cursor<&'a [u8]>>;

pub fn read(bytes: &[u8], options: &ReadOptions) -> Result<Table, InputError> {
    check_archive(bytes)?;
    let mut workbook = Xlsx::new(Cursor::new(bytes)).map_err(damaged)?;
    let mut tally = Tally::default();
    let mut sheets = Vec::new();
    for name in candidates(&workbook, options.sheet.as_deref())? {
        let records = records(&mut workbook, &name, &mut tally)?;
        if !records.is_empty() {
            sheets.push((name, records));
        }
    }
    let several = sheets.len() > 1;
    let best = sheets.iter().map(|(_, records)| fit(records, options)).max();
    sheets.retain(|(_, records)| Some(fit(records, options)) == best);
    if sheets.len() > 1 {
        let problem = format!("several sheets could hold the tasks: {}", names(sheets.iter().map(|s| &s.0)));
        return Err(InputError::new(problem, "Choose one with `sheet` under [tasks]."));
    }
    let (name, records) = sheets.pop().unwrap_or_default();
    let mut table = grid::table(records, Origin::Sheet, options)?;
    if several {
        table.notes.insert(0, format!("Only the sheet {} is read. Set `sheet` for another.", quote(&name)));
    }
    Ok(table)
}

/// The cells of every sheet, hidden ones too, a line for each.
pub fn all_text(bytes: &[u8]) -> Result<String, InputError> {
    check_archive(bytes)?;
    let mut workbook = Xlsx::new(Cursor::new(bytes)).map_err(damaged)?;
    let (mut tally, mut text) = (Tally::default(), String::new());
    for name in workbook.sheet_names() {
        for record in records(&mut workbook, &name, &mut tally).unwrap_or_default() {
            text.extend(record.cells.iter().flat_map(|cell| [cell, "\n"]));
        }
    }
    Ok(text)
}

fn damaged(error: impl Display) -> InputError {
    InputError::new(
        format!("the workbook is damaged: {error}"),
        "Open it in a spreadsheet and save it again.",
    )
}

fn check_archive(bytes: &[u8]) -> Result<(), InputError> {
    let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
    let mut left = limits::BYTES as u64;
    let mut is_workbook = false;
    for index in 0..archive.len() {
        let part = archive.by_index(index).map_err(damaged)?;
        is_workbook |= part.name_raw().to_ascii_lowercase().ends_with(b"workbook.xml");
        // The stated size refuses most at once; it may be false, so the part is unpacked too.
        let size = match part.size() {
            stated if stated > left => stated,
            _ => io::copy(&mut part.take(left + 1), &mut io::sink()).map_err(damaged)?,
        };
        left = left.checked_sub(size).ok_or_else(|| limits::too_large("unpacks to"))?;
    }
    if !is_workbook {
        return Err(InputError::new("it is a zip archive or another kind of document, not xlsx", SAVE_AS));
    }
    Ok(())
}

/// The sheet that the user chose, or else all that are visible.
fn candidates(workbook: &Workbook, chosen: Option<&str>) -> Result<Vec<String>, InputError> {
    let sheets: Vec<_> =
        workbook.sheets_metadata().iter().filter(|s| s.typ == SheetType::WorkSheet).collect();
    let Some(chosen) = chosen else {
        return Ok(sheets
            .iter()
            .filter(|s| s.visible == SheetVisible::Visible)
            .map(|s| s.name.clone())
            .collect());
    };
    let by_number = || sheets.get(chosen.parse::<usize>().ok()?.checked_sub(1)?);
    match sheets.iter().find(|sheet| fold_name(&sheet.name) == fold_name(chosen)).or_else(by_number) {
        Some(sheet) => Ok(vec![sheet.name.clone()]),
        None => Err(InputError::new(
            format!("it has no sheet {}", quote(chosen)),
            format!("Set `sheet` to one of {}.", names(sheets.iter().map(|sheet| &sheet.name))),
        )),
    }
}

/// How many of the wanted columns a sheet has, and whether it is a table rather than a page of notes.
fn fit(records: &[Record], options: &ReadOptions) -> (usize, bool) {
    let header = &records[header::find(records, &options.columns)];
    (header::hits(header, &options.columns), records.iter().filter(|r| r.filled() > 1).nth(1).is_some())
}

/// Streams the cells, since a stray one in a far corner would make a dense range huge.
fn records(workbook: &mut Workbook, name: &str, tally: &mut Tally) -> Result<Vec<Record>, InputError> {
    let mut sheet = Sheet { rows: BTreeMap::new(), tally };
    let mut has_empty_cells = false;
    let mut reader = workbook.worksheet_cells_reader(name).map_err(damaged)?;
    while let Some((cell, style)) = reader.next_cell_with_style_id().map_err(damaged)? {
        let format = reader.styles().get(style).and_then(|style| style.number_format.as_ref());
        let value = cell.get_value();
        has_empty_cells |= matches!(value, DataRef::Empty);
        let text = cell_text(value, format.map_or("", |format| &format.format_code));
        sheet.set(cell.get_position(), text, matches!(value, DataRef::Error(_)))?;
    }
    drop(reader);
    if has_empty_cells {
        // Programs that write workbooks leave formulas uncalculated, which would read as blank.
        let mut reader = workbook.worksheet_cells_reader(name).map_err(damaged)?;
        while let Some(cell) = reader.next_cell_with_formula().map_err(damaged)? {
            if let (DataRef::Empty, Some(formula)) = (&cell.value, &cell.formula) {
                sheet.set(cell.pos, format!("={formula}"), true)?;
            }
        }
    }
    for merged in workbook.merge_cells_by_sheet_name(name).map_err(damaged)? {
        sheet.fill_down(merged.start, merged.end.0)?;
    }
    Ok(sheet.rows.into_values().collect())
}

struct Sheet<'a> {
    rows: BTreeMap<u32, Record>,
    tally: &'a mut Tally,
}

impl Sheet<'_> {
    fn set(&mut self, (row, column): (u32, u32), text: String, failed: bool) -> Result<(), InputError> {
        if text.trim().is_empty() {
            return Ok(());
        }
        let (line, column) = (row as usize + 1, column as usize);
        limits::check_cell(text.len(), line)?;
        limits::check_columns(column + 1, line)?;
        self.tally.copied(text.len())?;
        if !self.rows.is_empty() && !self.rows.contains_key(&row) {
            self.tally.row(line)?;
        }
        let record = self.rows.entry(row).or_insert_with(|| Record { line, ..Record::default() });
        let width = record.cells.len().max(column + 1);
        self.tally.cells((width - record.cells.len()).max(1), line)?;
        record.cells.resize(width, String::new());
        record.cells[column] = text;
        record.failed.extend(failed.then_some(column));
        Ok(())
    }

    /// A cell merged down several rows is stored in the first, and belongs to them all.
    fn fill_down(&mut self, (top, column): (u32, u32), bottom: u32) -> Result<(), InputError> {
        let Some(record) = self.rows.get(&top).filter(|_| top < bottom) else { return Ok(()) };
        let text = record.cells.get(column as usize).filter(|text| !text.is_empty()).cloned();
        let Some(text) = text else { return Ok(()) };
        let failed = record.failed.contains(&(column as usize));
        let rows: Vec<_> = self.rows.range(top + 1..=bottom).map(|(row, _)| *row).collect();
        rows.into_iter().try_for_each(|row| self.set((row, column), text.clone(), failed))
    }
}

/// A cell as a spreadsheet shows it, given its number format.
pub fn cell_text(value: &DataRef, format: &str) -> String {
    match value {
        DataRef::Empty => String::new(),
        DataRef::String(text) | DataRef::DurationIso(text) => unix_lines(text),
        DataRef::SharedString(text) => unix_lines(text),
        DataRef::Int(value) => value.to_string(),
        DataRef::Float(value) => number(*value, format),
        DataRef::Bool(value) => value.to_string(),
        DataRef::DateTime(moment) => date(moment),
        DataRef::DateTimeIso(text) => {
            let text = text.trim_end_matches('Z').trim_end_matches(".000");
            text.trim_end_matches("T00:00:00").replace('T', " ")
        }
        DataRef::Error(error) => error.to_string(),
    }
}

/// Of the formats, only percentages and leading zeros change what a number says.
fn number(value: f64, format: &str) -> String {
    // Spreadsheets show 15 digits, which hides the error in 0.1 + 0.2.
    let shown = |value: f64| match value.fract() {
        0.0 => value + 0.0,
        _ => format!("{value:.14e}").parse().unwrap_or(value),
    };
    if format.ends_with("0%") {
        format!("{}%", shown(value * 100.0))
    } else if value.fract() == 0.0 && format.len() <= 32 && format.bytes().all(|byte| byte == b'0') {
        format!("{:0width$}", shown(value), width = format.len())
    } else {
        shown(value).to_string()
    }
}

fn date(moment: &ExcelDateTime) -> String {
    let days = moment.as_f64();
    if moment.is_duration() || days < 1.0 {
        let seconds = (days.abs() * 86_400.0).round() as u64;
        let sign = if days < 0.0 { "-" } else { "" };
        return format!("{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    }
    match moment.to_ymd_hms_milli() {
        (year, month, day, 0, 0, 0, _) => format!("{year:04}-{month:02}-{day:02}"),
        (year, month, day, h, m, s, _) => format!("{year:04}-{month:02}-{day:02} {h:02}:{m:02}:{s:02}"),
    }
}
