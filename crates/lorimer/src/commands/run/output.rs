//! The file that `run --tasks` writes. Once anyone else has changed it, only its blank answers are ever filled in.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use lorimer_core::data::Table;
use lorimer_core::{Digest, InputError, config};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The format of an output table.
#[derive(Clone, Copy)]
pub enum Format {
    Separated(char),
    Lines,
    Array,
}

/// An output file, with the record of what was last written to it.
pub struct Output {
    pub path: PathBuf,
    /// Where the receipt is kept.
    place: PathBuf,
    pub receipt: Option<Receipt>,
}

/// What was last written to an output file.
#[derive(Serialize, Deserialize)]
pub struct Receipt {
    pub run: String,
    /// The inputs that the file has been given rows for. One that has no row now was deleted on purpose.
    pub inputs: BTreeSet<Digest>,
    pub column: String,
    /// The inputs that have had an answer. One that is blank now was cleared on purpose.
    pub answered: BTreeSet<Digest>,
    /// A hash of the file, if all of it was this run's own work.
    pub bytes: Option<Digest>,
}

impl Output {
    /// Refuses a file that is there already, unless it was written for some of these `inputs`.
    pub fn claim(path: &Path, root: &Path, inputs: &BTreeSet<Digest>) -> Result<Self, InputError> {
        let path = std::path::absolute(path).map_err(|error| InputError::unwritable(path, &error))?;
        let name = Digest::of([path.as_os_str().as_encoded_bytes()]);
        let place = root.join(config::STATE_FOLDER).join("outputs").join(format!("{name}.json"));
        let receipt = fs::read(&place).ok().and_then(|bytes| serde_json::from_slice::<Receipt>(&bytes).ok());
        let receipt = receipt.filter(|receipt| !receipt.inputs.is_disjoint(inputs) && path.exists());
        let output = Self { path, place, receipt };
        if output.path.exists() && output.receipt.is_none() {
            return Err(output.exists());
        }
        if !output.path.parent().is_some_and(Path::is_dir) {
            return Err(InputError::new("its folder does not exist", "Make it, or give another name.")
                .in_file(&output.path));
        }
        Ok(output)
    }

    pub fn exists(&self) -> InputError {
        InputError::new("it already exists", "Give another name, or remove it first.").in_file(&self.path)
    }

    /// Whether the file holds anything but what `run` would write again.
    pub fn is_edited(&self, run: &str) -> bool {
        let bytes = fs::read(&self.path).ok().map(|bytes| Digest::of([bytes]));
        let is_own = |receipt: &Receipt| receipt.run == run && receipt.bytes == bytes;
        bytes.is_some() && !self.receipt.as_ref().is_some_and(is_own)
    }

    /// Keeps a copy of the file as it is, since reading it as a table passes over titles and the like. Returns where.
    pub fn back_up(&self) -> Result<PathBuf, InputError> {
        let bytes = fs::read(&self.path).map_err(|error| InputError::unreadable(&self.path, &error))?;
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let copy = self.place.with_file_name(format!("{}-{name}", Digest::of([&bytes]).short()));
        fs::write(&copy, bytes).map_err(|error| InputError::unwritable(&copy, &error))?;
        Ok(copy)
    }

    /// The receipt goes first, so that a kill between the two leaves a file that counts as edited, and is not refused.
    pub fn write(&self, bytes: &[u8], receipt: &Receipt) -> Result<(), InputError> {
        let kept = self.place.parent().map_or(Ok(()), fs::create_dir_all);
        kept.and_then(|()| fs::write(&self.place, json!(receipt).to_string()))
            .map_err(|error| InputError::unwritable(&self.place, &error))?;
        fs::write(&self.path, bytes).map_err(|error| InputError::unwritable(&self.path, &error))
    }
}

impl Format {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_lowercase().as_str() {
            "csv" => Some(Self::Separated(',')),
            "tsv" => Some(Self::Separated('\t')),
            "jsonl" | "ndjson" => Some(Self::Lines),
            "json" => Some(Self::Array),
            _ => None,
        }
    }

    /// Text that a spreadsheet will show, and never run as a formula.
    pub fn inert(self, text: &str) -> String {
        let is_formula =
            text.trim_start().starts_with(['=', '+', '-', '@']) && text.trim().parse::<f64>().is_err();
        if is_formula && matches!(self, Self::Separated(_)) { format!("'{text}") } else { text.to_owned() }
    }

    /// Each cell of text goes through `guard`.
    pub fn write(self, table: &Table, guard: impl Fn(&str) -> String) -> String {
        let rows = table.rows.iter().map(|row| &row.cells);
        match self {
            Self::Lines => rows.map(|cells| format!("{}\n", json!(cells))).collect(),
            Self::Array => format!("{:#}\n", json!(rows.collect::<Vec<_>>())),
            Self::Separated(separator) => {
                let line = |cells: Vec<String>| {
                    let cells: Vec<_> = cells.iter().map(|text| quoted(guard(text), separator)).collect();
                    cells.join(&separator.to_string()) + "\n"
                };
                let text = |value: Option<&Value>| match value {
                    None | Some(Value::Null) => String::new(),
                    Some(Value::String(text)) => text.clone(),
                    Some(other) => other.to_string(),
                };
                let rows =
                    rows.map(|cells| table.columns.iter().map(|column| text(cells.get(column))).collect());
                std::iter::once(table.columns.clone()).chain(rows).map(line).collect()
            }
        }
    }

    /// A file's bytes. Without a byte-order mark, Excel reads UTF-8 as a code page.
    pub fn encode(self, text: &str) -> Vec<u8> {
        let mark = if matches!(self, Self::Separated(_)) && !text.is_ascii() { "\u{feff}" } else { "" };
        [mark, text].concat().into_bytes()
    }
}

fn quoted(text: String, separator: char) -> String {
    if text.contains([separator, ';', '\t', '"', '\n', '\r']) {
        format!("\"{}\"", text.replace('"', "\"\""))
    } else {
        text
    }
}
