//! What editors and the manual are told about each built-in.

use std::fmt::Write;

use serde::Serialize;

use super::BUILTINS;
use crate::spec::ProcessorEntry;

/// The aspect of an agent that a processor changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Dimension {
    Model,
    Context,
    Memory,
    Tools,
    Environment,
    Evaluation,
    Control,
    Observability,
    Training,
}

/// What a built-in cannot work without.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Needs {
    /// Tools, or an interactive environment: a rollout of several steps.
    pub tools: bool,
    pub pool: bool,
    /// A `[models.*]` table with `for_harness = true`, named by its `model` option.
    pub second_model: bool,
    pub sandbox: bool,
    /// A file, or with `/` at its end a folder, that the harness must have.
    pub file: Option<&'static str>,
}

impl Needs {
    pub(super) const NOTHING: Self =
        Self { tools: false, pool: false, second_model: false, sandbox: false, file: None };
    pub(super) const TOOLS: Self = Self { tools: true, ..Self::NOTHING };
    pub(super) const SECOND_MODEL: Self = Self { second_model: true, ..Self::NOTHING };
    pub(super) const POOL: Self = Self { pool: true, ..Self::NOTHING };
}

/// The description of one built-in processor.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Entry {
    pub name: &'static str,
    pub dimension: Dimension,
    pub summary: String,
    /// `None` when a harness may list it several times, under different names.
    pub group: Option<&'static str>,
    pub order: i64,
    pub needs: Needs,
    /// It only adds to the trace, so it cannot change a score.
    pub observes: bool,
    /// Sub-agents run it too.
    pub guards: bool,
    pub options: Vec<OptionDoc>,
    /// Ready-made settings that are worth a try.
    pub trials: Vec<ProcessorEntry>,
}

/// The description of one of a processor's options.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct OptionDoc {
    pub name: String,
    /// Such as `integer, 1 to 100`.
    pub kind: String,
    /// As TOML. `None` when it is unset by default.
    pub default: Option<String>,
    pub doc: String,
    pub range: Option<(f64, f64)>,
}

/// Every built-in processor, by dimension.
pub fn catalog() -> Vec<Entry> {
    let mut entries: Vec<Entry> = BUILTINS.iter().map(|builtin| builtin.entry.clone()).collect();
    entries.sort_by_key(|entry| entry.dimension);
    entries
}

/// Each built-in's name, with a JSON Schema of its options.
pub(crate) fn schemas() -> impl Iterator<Item = (&'static str, &'static serde_json::Value)> {
    BUILTINS.iter().map(|builtin| (builtin.entry.name, &builtin.schema))
}

/// The catalog as Markdown, with headings from the second level down.
pub fn reference() -> String {
    let mut page = String::new();
    for dimension in catalog().chunk_by(|a, b| a.dimension == b.dimension) {
        let _ = writeln!(page, "## {:?}\n", dimension[0].dimension);
        dimension.iter().for_each(|entry| page += &section(entry));
    }
    page.trim_end().to_owned() + "\n"
}

fn section(entry: &Entry) -> String {
    let Needs { tools, pool, second_model, sandbox, file } = entry.needs;
    let facts = [
        (tools, " Needs tools."),
        (pool, " Needs the example pool."),
        (second_model, " Needs a second model."),
        (sandbox, " Needs a sandbox."),
        (file.is_some(), &format!(" Needs `{}`.", file.unwrap_or_default())),
        (entry.guards, " Sub-agents run it too."),
        (entry.observes, " Changes only the trace."),
        (entry.group.is_none(), " May be listed more than once, each with its own `name`."),
    ];
    let facts: String = facts.iter().filter(|fact| fact.0).map(|fact| fact.1).collect();
    let mut text = format!("### `{}`\n\n{}\n\nOrder {}.{facts}\n\n", entry.name, entry.summary, entry.order);
    if !entry.options.is_empty() {
        text += "| Option | Type | Default | Meaning |\n|---|---|---|---|\n";
        for OptionDoc { name, kind, default, doc, .. } in &entry.options {
            let default = default.as_ref().map_or("unset".to_owned(), |value| format!("`{value}`"));
            let _ = writeln!(
                text,
                "| `{name}` | {kind} | {} | {} |",
                default.replace('|', "\\|"),
                doc.replace('|', "\\|")
            );
        }
        text += "\n";
    }
    text
}
