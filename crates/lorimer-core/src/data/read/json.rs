//! JSON and JSONL. Values are taken apart as slices of the text, which keeps their lines and digits.

use std::collections::HashSet;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Number, Value};

use super::limits::{self, Tally};
use super::{Numbering, ReadOptions, Row, Table};
use crate::InputError;
use crate::data::conversation::turns_in;
use crate::data::text::{clean_name, fold_name, names, quote};

const SHAPE: &str = "Write one object for each task, such as {\"input\": \"...\", \"target\": \"...\"}.";

pub fn read(text: &str, named_jsonl: bool, options: &ReadOptions) -> Result<Table, InputError> {
    let mut reader = Reader { text, offset: 0, line: 1, tally: Tally::default(), notes: Vec::new() };
    let mut values = Vec::new();
    let mut stream = serde_json::Deserializer::from_str(text).into_iter::<&RawValue>();
    while values.len() <= limits::ROWS {
        let start = text.len() - text[stream.byte_offset()..].trim_start().len();
        match stream.next() {
            Some(Ok(value)) => values.push(value),
            Some(Err(error)) => return Err(syntax(&error, reader.line_at(start), !values.is_empty())),
            None => break,
        }
    }
    if let [document] = values[..] {
        values = reader.rows_of(document, named_jsonl, options)?;
    }
    reader.table(&values)
}

/// `start` is the line on which the broken value begins.
fn syntax(error: &serde_json::Error, start: usize, in_stream: bool) -> InputError {
    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or_default();
    let (line, place) = if error.is_eof() {
        (start, "the value that starts here is cut short".to_owned())
    } else if in_stream && error.line() > start {
        (start, format!("{cause} on line {}, in the value that starts here", error.line()))
    } else {
        (error.line(), format!("{cause} at column {}", error.column()))
    };
    InputError::new(
        format!("it is not valid JSON: {place}"),
        "Fix it. JSON has double quotes, and no comments, trailing commas or NaN.",
    )
    .at_line(line)
}

struct Reader<'a> {
    text: &'a str,
    /// The last place whose line was counted, so that counting all rows takes one pass.
    offset: usize,
    line: usize,
    tally: Tally,
    notes: Vec<String>,
}

impl<'a> Reader<'a> {
    fn line_at(&mut self, offset: usize) -> usize {
        if offset < self.offset {
            (self.offset, self.line) = (0, 1);
        }
        self.line += self.text[self.offset..offset].matches('\n').count();
        self.offset = offset;
        self.line
    }

    fn line_of(&mut self, value: &RawValue) -> usize {
        self.line_at(value.get().as_ptr().addr() - self.text.as_ptr().addr())
    }

    fn parse<T: Deserialize<'a>>(&mut self, value: &'a RawValue) -> Result<T, InputError> {
        serde_json::from_str(value.get()).map_err(|error| {
            let line = self.line_of(value);
            if error.is_data() {
                return limits::too_many(limits::ROWS, "rows or items", line);
            }
            syntax(&error, line, false).at_line(line + error.line().saturating_sub(1))
        })
    }

    fn parts(&mut self, value: &'a RawValue) -> Result<Vec<(String, &'a RawValue)>, InputError> {
        Ok(self.parse::<Parts>(value)?.0)
    }

    fn items(&mut self, array: &'a RawValue) -> Result<Vec<&'a RawValue>, InputError> {
        Ok(self.parts(array)?.into_iter().map(|(_, item)| item).collect())
    }

    /// The rows of a file that is one value: an array, an array under a key, or a single row.
    fn rows_of(
        &mut self,
        document: &'a RawValue,
        named_jsonl: bool,
        options: &ReadOptions,
    ) -> Result<Vec<&'a RawValue>, InputError> {
        if !is_object(document) {
            return if is_array(document) { self.items(document) } else { Ok(vec![document]) };
        }
        let members = self.parts(document)?;
        if let Some(key) = &options.key {
            return self.under_key(members, key);
        }
        let hits = |members: &[(String, &RawValue)]| {
            let keys: Vec<_> = members.iter().map(|(key, _)| fold_name(key)).collect();
            let outermost = |name: &str| fold_name(name.split('.').next().unwrap_or(name));
            let is_here = |name: &&String| keys.contains(&fold_name(name)) || keys.contains(&outermost(name));
            options.columns.iter().filter(is_here).count()
        };
        let mut arrays = Vec::new();
        for (key, value) in members.iter().filter(|(_, value)| is_array(value)) {
            let items = self.items(value)?;
            let is_conversation =
                || serde_json::from_str(value.get()).is_ok_and(|turns| turns_in(&turns).is_some());
            if let Some(first) =
                items.first().filter(|first| is_object(first) && !(named_jsonl && is_conversation()))
            {
                arrays.push((hits(&self.parts(first)?), key, items));
            }
        }
        let best = arrays.iter().map(|array| array.0).max();
        let has_scalars = members.iter().any(|(_, value)| !is_array(value) && !is_object(value));
        let names_columns = hits(&members) > best.unwrap_or(0);
        if (names_columns && (has_scalars || named_jsonl)) || (named_jsonl && best.is_none()) {
            return Ok(vec![document]);
        }
        let several = arrays.len() > 1;
        arrays.retain(|array| Some(array.0) == best);
        if arrays.len() > 1 {
            let problem = format!("several keys could hold the tasks: {}", names(arrays.iter().map(|a| a.1)));
            return Err(InputError::new(problem, "Choose one with `key` under [tasks]."));
        }
        let Some((_, key, items)) = arrays.pop() else {
            return Err(InputError::new(
                format!("no key holds an array of objects; it has {}", names(members.iter().map(|m| &m.0))),
                format!("{SHAPE} If the array lies deeper, set `key`, as in key = \"data.rows\"."),
            ));
        };
        if several {
            self.notes.push(format!("Only the rows under {} are read. Set `key` for others.", quote(key)));
        }
        Ok(items)
    }

    fn under_key(
        &mut self,
        mut members: Vec<(String, &'a RawValue)>,
        key: &str,
    ) -> Result<Vec<&'a RawValue>, InputError> {
        let mut rest = key;
        loop {
            let find = |name: &str| members.iter().find(|(key, _)| key == name).map(|(_, value)| *value);
            if let Some(array) = find(rest).filter(|value| is_array(value)) {
                return self.items(array);
            }
            let inner = rest.split_once('.').and_then(|(outer, rest)| Some((find(outer)?, rest)));
            let Some((object, inner)) = inner.filter(|(value, _)| is_object(value)) else {
                return Err(InputError::new(
                    format!("it has no array under the key {}", quote(key)),
                    format!("Correct `key`. The keys there are {}.", names(members.iter().map(|m| &m.0))),
                ));
            };
            (members, rest) = (self.parts(object)?, inner);
        }
    }

    fn table(mut self, values: &[&'a RawValue]) -> Result<Table, InputError> {
        let mut table = Table::default();
        let mut lines = Vec::new();
        for value in values {
            let line = self.line_of(value);
            self.tally.row(line)?;
            lines.push(line);
        }
        if lines.len() > 1 && lines.first() == lines.last() {
            table.numbering = Numbering::Items;
        }
        let mut known = HashSet::new();
        for (index, (value, line)) in values.iter().zip(lines).enumerate() {
            let place = if table.numbering == Numbering::Items { index + 1 } else { line };
            let cells = self.row(value, line).map_err(|error| table.numbering.locate(error, place))?;
            for name in cells.keys() {
                if !known.contains(name) {
                    known.insert(name.clone());
                    table.columns.push(name.clone());
                }
            }
            limits::check_columns(table.columns.len(), line)?;
            if !cells.is_empty() {
                table.rows.push(Row { line: place, cells });
            }
        }
        table.notes = self.notes;
        Ok(table)
    }

    fn row(&mut self, value: &'a RawValue, line: usize) -> Result<Map<String, Value>, InputError> {
        if !is_object(value) {
            return Err(InputError::new(format!("{} is not an object", quote(value.get())), SHAPE));
        }
        let mut cells = Map::new();
        for (key, cell) in self.parts(value)? {
            limits::check_cell(cell.get().len(), line)?;
            insert(&mut cells, clean_name(&key), self.value(cell, 1, line)?)?;
        }
        Ok(cells)
    }

    fn value(&mut self, raw: &'a RawValue, depth: usize, line: usize) -> Result<Value, InputError> {
        self.tally.cells(1, line)?;
        if raw.get().starts_with(|c: char| c == '-' || c.is_ascii_digit()) {
            return Ok(number(raw.get()));
        }
        if !is_array(raw) && !is_object(raw) {
            return self.parse(raw);
        }
        if depth > limits::DEPTH {
            return Err(limits::too_deep());
        }
        let (mut items, mut members) = (Vec::new(), Map::new());
        for (key, part) in self.parts(raw)? {
            let part = self.value(part, depth + 1, line)?;
            if is_array(raw) { items.push(part) } else { insert(&mut members, key, part)? }
        }
        Ok(if is_array(raw) { Value::Array(items) } else { Value::Object(members) })
    }
}

fn insert(object: &mut Map<String, Value>, key: String, value: Value) -> Result<(), InputError> {
    if object.contains_key(&key) {
        let problem = format!("an object has the key {} twice", quote(&key));
        return Err(InputError::new(problem, "Rename or remove one of them."));
    }
    object.insert(key, value);
    Ok(())
}

/// A number that 64 bits cannot hold stays text, so that no digit is lost.
fn number(text: &str) -> Value {
    let digits = |text: &str| {
        let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
        mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
    };
    let float = || {
        let value = text.parse::<f64>().ok().filter(|_| text.contains(['.', 'e', 'E']))?;
        Number::from_f64(value).filter(|_| digits(&format!("{value:e}")) == digits(text))
    };
    let whole = text.parse::<i64>().map(Number::from).or_else(|_| text.parse::<u64>().map(Number::from));
    whole.ok().or_else(float).map_or_else(|| Value::String(text.to_owned()), Value::Number)
}

fn is_object(value: &RawValue) -> bool {
    value.get().starts_with('{')
}

fn is_array(value: &RawValue) -> bool {
    value.get().starts_with('[')
}

/// An object's members, or an array's items under empty keys: unparsed, in order, and with repeats.
struct Parts<'a>(Vec<(String, &'a RawValue)>);

impl<'de> Deserialize<'de> for Parts<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Parts<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.push(member)?;
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut seq: A) -> Result<Self, A::Error> {
        while let Some(item) = seq.next_element()? {
            self.push((String::new(), item))?;
        }
        Ok(self)
    }
}

impl<'a> Parts<'a> {
    fn push<E: serde::de::Error>(&mut self, part: (String, &'a RawValue)) -> Result<(), E> {
        if self.0.len() == limits::ROWS {
            return Err(E::custom("too many items"));
        }
        self.0.push(part);
        Ok(())
    }
}
