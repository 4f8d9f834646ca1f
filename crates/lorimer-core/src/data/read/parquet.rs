//! Parquet, read row by row.

use std::panic::{AssertUnwindSafe, catch_unwind};

use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::Type;
use serde_json::Value;

use super::limits::{self, Tally};
use super::{Numbering, Row, Table};
use crate::InputError;
use crate::data::text::clean_name;
use crate::text::one_line;

pub const MAGIC: &[u8] = b"PAR1";

pub fn read(bytes: Vec<u8>) -> Result<Table, InputError> {
    // The library panics on some damage, and on types that it has no row form for.
    let read = catch_unwind(AssertUnwindSafe(|| read_rows(bytes)));
    read.unwrap_or_else(|_| Err(damaged("it has a kind of column that is not supported")))
}

fn read_rows(bytes: Vec<u8>) -> Result<Table, InputError> {
    let reader = SerializedFileReader::new(bytes::Bytes::from(bytes)).map_err(damaged)?;
    let metadata = reader.metadata();
    let schema = metadata.file_metadata().schema();
    // The footer says how much there is, so most large files are refused unread.
    if metadata.file_metadata().num_rows() > limits::ROWS as i64 {
        return Err(InputError { line: None, ..limits::too_many(limits::ROWS, "rows", 0) });
    }
    let unpacked =
        metadata.row_groups().iter().fold(0, |sum: i64, it| sum.saturating_add(it.total_byte_size()));
    if unpacked > limits::BYTES as i64 {
        return Err(limits::too_large("unpacks to"));
    }
    if is_deeper_than(schema, limits::DEPTH) {
        return Err(limits::too_deep());
    }
    let columns: Vec<String> = schema.get_fields().iter().map(|field| clean_name(field.name())).collect();
    limits::check_columns(columns.len(), 1)?;
    let mut table = Table { columns, numbering: Numbering::Items, ..Table::default() };
    let features = metadata
        .file_metadata()
        .key_value_metadata()
        .into_iter()
        .flatten()
        .find(|it| it.key == "huggingface");
    let features: Value =
        features.and_then(|it| serde_json::from_str(it.value.as_ref()?).ok()).unwrap_or_default();
    let mut tally = Tally::default();
    for (row, line) in reader.get_row_iter(None).map_err(damaged)?.zip(1..) {
        tally.row(line)?;
        let mut cells = serde_json::Map::new();
        for (name, field) in row.map_err(damaged)?.get_column_iter() {
            let cell = with_class_names(value_of(field), &features["info"]["features"][name]);
            count(&cell, &mut tally, line)?;
            if cells.insert(clean_name(name), cell).is_some() {
                return Err(InputError::new(format!("two columns are named `{name}`"), "Rename one."));
            }
        }
        table.rows.push(Row { line, cells });
    }
    Ok(table)
}

/// A Hugging Face data set stores a label as a number, and the names of its labels in the footer.
fn with_class_names(value: Value, feature: &Value) -> Value {
    match value {
        Value::Array(items) => {
            items.into_iter().map(|item| with_class_names(item, &feature["feature"])).collect()
        }
        // An unlabelled row has -1.
        Value::Number(number) if feature["names"].is_array() => {
            number.as_u64().map_or(Value::Null, |index| feature["names"][index as usize].clone())
        }
        other => other,
    }
}

fn value_of(field: &Field) -> Value {
    match field {
        // Widening would turn 0.1 into 0.10000000149.
        Field::Float(number) => number.to_string().parse::<f64>().map_or(Value::Null, Value::from),
        // Some writers do not mark text as text. No image is valid UTF-8.
        Field::Bytes(bytes) => bytes.as_utf8().map_or_else(|_| field.to_json_value(), Value::from),
        _ => field.to_json_value(),
    }
}

/// A dictionary stores a value once, however many rows have it.
fn count(value: &Value, tally: &mut Tally, line: usize) -> Result<(), InputError> {
    tally.cells(1, line)?;
    match value {
        Value::String(text) => tally.copied(text.len()),
        Value::Array(items) => items.iter().try_for_each(|item| count(item, tally, line)),
        Value::Object(fields) => fields.values().try_for_each(|field| count(field, tally, line)),
        _ => Ok(()),
    }
}

fn is_deeper_than(field: &Type, levels: usize) -> bool {
    field.is_group()
        && (levels == 0 || field.get_fields().iter().any(|inner| is_deeper_than(inner, levels - 1)))
}

fn damaged(cause: impl ToString) -> InputError {
    InputError::new(
        format!("it cannot be read as Parquet: {}", one_line(&cause.to_string(), 200)),
        "Copy it again. If it is whole, save it with Snappy, Zstandard or gzip compression, or as JSONL.",
    )
}
