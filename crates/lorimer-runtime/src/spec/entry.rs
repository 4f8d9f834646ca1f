//! One `[[processors]]` table.

use std::fmt;

use lorimer_core::harness::Harness;
use lorimer_core::nearest;
use serde::{Deserialize, Serialize};

use super::{Flaw, Placing};
use crate::processors;

/// Where a processor runs when neither it nor its table says otherwise.
pub(super) const NORMAL: i64 = 50;

/// A built-in or a script, with its options and its place in the order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProcessorEntry {
    /// A built-in's name.
    #[serde(rename = "use", skip_serializing_if = "Option::is_none")]
    pub builtin: Option<String>,
    /// Or the path of a Python file in the harness.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// A harness holds at most one processor of each group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    /// From 0, first, to 100, last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<i64>,
    /// Names or groups that must run before it, if the harness has them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<String>,
    #[serde(flatten)]
    pub options: toml::Table,
}

impl ProcessorEntry {
    pub fn builtin(name: impl Into<String>) -> Self {
        Self { builtin: Some(name.into()), ..Self::default() }
    }

    pub fn script(path: impl Into<String>) -> Self {
        Self { script: Some(path.into()), ..Self::default() }
    }

    /// A copy with one option set.
    pub fn with(mut self, option: &str, value: impl Into<toml::Value>) -> Self {
        self.options.insert(option.to_owned(), value.into());
        self
    }

    /// What traces and edits call it: its `name`, or the built-in's, or the script's without folder and `.py`.
    pub fn name(&self) -> &str {
        let file = self.script.as_deref().and_then(|path| path.rsplit('/').next());
        let stem = file.map(|file| file.trim_end_matches(".py"));
        self.name.as_deref().or(self.builtin.as_deref()).or(stem).unwrap_or_default()
    }

    /// Its `group`, or else the built-in's own.
    pub fn group(&self) -> Option<&str> {
        self.group.as_deref().or_else(|| processors::find(self.builtin.as_deref()?)?.entry.group)
    }

    /// Whether `word` is its name or its group.
    pub fn answers_to(&self, word: &str) -> bool {
        self.name() == word || self.group() == Some(word)
    }

    pub(crate) fn placing(&self) -> Placing {
        let builtin = self.builtin.as_deref().and_then(processors::find);
        Placing {
            name: self.name().to_owned(),
            group: self.group().map(str::to_owned),
            order: self.order.or(builtin.map(|builtin| builtin.entry.order)).unwrap_or(NORMAL),
            after: self.after.clone(),
        }
    }

    pub(super) fn check(&self, harness: &Harness) -> Result<(), Flaw> {
        if !self.order.is_none_or(|order| (0..=100).contains(&order)) {
            return Err(Flaw::new(
                "order",
                "`order` is out of range",
                "Give a number from 0, first, to 100, last.",
            ));
        }
        match (&self.builtin, &self.script) {
            (Some(name), None) => processors::build(name, &self.options, harness).map(drop),
            (None, Some(path)) => check_script(harness, path),
            _ => Err(Flaw::new(
                "script",
                "a processor needs one of `use` and `script`, and not both",
                "Write use = \"loop_guard\" for a built-in, or script = \"processors/check.py\" for your own.",
            )),
        }
    }
}

pub(super) fn check_script(harness: &Harness, path: &str) -> Result<(), Flaw> {
    if !path.ends_with(".py") {
        return Err(Flaw::new(
            "script",
            format!("`{path}` is not a Python file"),
            "Name a file that ends in .py.",
        ));
    }
    if harness.files().contains_key(path) {
        return Ok(());
    }
    let scripts = harness.files().keys().map(String::as_str).filter(|file| file.ends_with(".py"));
    let hint = nearest(path, scripts).map(|file| format!("Did you mean `{file}`? ")).unwrap_or_default();
    let remedy =
        format!("{hint}Give its path from the harness folder, and see that no ignore pattern matches it.");
    Err(Flaw::new("script", format!("the harness has no file `{path}`"), remedy))
}

/// `nearest_examples { count = 5 }`.
impl fmt::Display for ProcessorEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())?;
        if self.options.is_empty() {
            Ok(())
        } else {
            write!(f, " {}", toml::Value::from(self.options.clone()))
        }
    }
}
