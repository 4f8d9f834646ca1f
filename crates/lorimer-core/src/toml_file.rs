//! Reads a TOML file so that every complaint can name its line.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};

use crate::{InputError, decode, nearest};

const MAX_BYTES: u64 = 1 << 20;

/// A TOML file's path and text.
#[derive(Clone, Debug, Default)]
pub struct TomlFile {
    pub path: PathBuf,
    pub text: String,
}

impl TomlFile {
    pub fn read(path: &Path) -> Result<Self, InputError> {
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| InputError::unreadable(path, &error))?;
        Self::from_bytes(path, &bytes)
    }

    pub fn from_bytes(path: impl Into<PathBuf>, bytes: &[u8]) -> Result<Self, InputError> {
        let path = path.into();
        if bytes.len() as u64 > MAX_BYTES {
            return Err(InputError::new("it is larger than 1 MiB", "Move long text to a file of its own.")
                .in_file(path));
        }
        let text = decode::strict(bytes).map_err(|error| error.in_file(&path))?;
        Ok(Self { path, text })
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, InputError> {
        toml::from_str(&self.text).map_err(|error| {
            let line = error.span().map(|span| self.line_at(span.start));
            explain(error.message()).in_file(&self.path).at_line(line)
        })
    }

    /// An error about the setting at a dotted `key`, such as `models.main.price` or `processors.2.use`.
    pub fn error(&self, key: &str, problem: impl Into<String>, remedy: impl Into<String>) -> InputError {
        InputError::new(problem, remedy).in_file(&self.path).at_line(self.line_of(key))
    }

    /// The line of `key`, or of as much of it as the file has.
    pub fn line_of(&self, key: &str) -> Option<usize> {
        let root = DeValue::Table(DeTable::parse(&self.text).ok()?.into_inner());
        let (mut value, mut offset) = (&root, None);
        for part in key.split('.') {
            let found = match value {
                DeValue::Table(table) => table
                    .iter()
                    .find(|(name, _)| name.get_ref() == part)
                    .map(|(name, child)| (name.span(), child)),
                DeValue::Array(items) => part
                    .parse()
                    .ok()
                    .and_then(|index: usize| items.get(index))
                    .map(|child| (child.span(), child)),
                _ => None,
            };
            let Some((span, child)) = found else { break };
            (value, offset) = (child.get_ref(), Some(span.start));
        }
        offset.map(|offset| self.line_at(offset))
    }

    fn line_at(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }
}

/// Turns a deserialiser's message into a problem and a remedy.
pub fn explain(message: &str) -> InputError {
    let message = message.trim();
    let mut quoted = message.split('`').skip(1).step_by(2);
    let first = quoted.next().unwrap_or_default();
    let options: Vec<&str> = quoted.collect();
    let choices = |kind: &str| match nearest(first, options.iter().copied()) {
        Some(best) => format!("Did you mean `{best}`? The {kind} here are: {}.", options.join(", ")),
        None => "Remove it.".to_owned(),
    };
    if message.starts_with("unknown field") {
        InputError::new(format!("unknown key `{first}`"), choices("keys"))
    } else if message.starts_with("unknown variant") {
        InputError::new(format!("unknown value `{first}`"), choices("values"))
    } else if message.starts_with("missing field") {
        InputError::new(format!("the key `{first}` is missing"), format!("Add `{first}` to this table."))
    } else if message.contains("escape") || message.contains("unicode") {
        InputError::new(message, "Put text that has backslashes, such as a Windows path, in 'single quotes'.")
    } else {
        InputError::new(
            message,
            "Correct this line. Text goes in \"straight quotes\" and lists in [brackets].",
        )
    }
}
