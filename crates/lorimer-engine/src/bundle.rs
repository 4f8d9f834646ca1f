//! A harness with all that it needs to answer as it did when tested: its examples and its learned memory.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use lorimer_core::config::{self, Config};
use lorimer_core::data::TaskSettings;
use lorimer_core::task::Example;
use lorimer_core::tree::Tree;
use lorimer_core::{Digest, InputError, decode};
use lorimer_runtime::{Prepared, variants};
use serde::{Deserialize, Serialize};

use crate::{EngineError, Solver};

const FORMAT: u32 = 1;
const FILE_NAME: &str = "learned.json";
/// The tables of `lorimer.toml` that running a harness needs.
const TABLES: [&str; 7] = ["models", "mcp", "sandbox", "budget", "network", "services", "setup"];

#[derive(Serialize, Deserialize)]
pub(crate) struct Learned {
    format: u32,
    /// The harness that `memory` belongs to.
    pub harness: Digest,
    pub labels: Vec<String>,
    pub examples: Vec<Example>,
    pub memory: Option<String>,
    /// How a row's columns become a task.
    #[serde(default)]
    pub inputs: TaskSettings,
}

impl Learned {
    pub fn of(config: &Config) -> Result<Option<Self>, InputError> {
        let Some(path) = config.learned.as_ref().map(|path| config.root.join(path)) else { return Ok(None) };
        if config.tasks.is_some() {
            let problem = "`learned` stands in for [tasks], and this file has both";
            return Err(config.error("learned", problem, "Remove one of them."));
        }
        let text = decode::read(&path)?;
        let learned: Self = serde_json::from_str(&text).map_err(|error| {
            InputError::new(error.to_string(), "Export the bundle again.")
                .in_file(&path)
                .at_line(error.line())
        })?;
        if learned.format > FORMAT {
            return Err(InputError::new("a newer Lorimer wrote it", "Install that one.").in_file(path));
        }
        Ok(Some(learned))
    }
}

/// The settings by which a row of the data set `set` becomes a task, in a project or in its bundle.
pub fn input_settings(config: &Config, set: &str) -> Result<TaskSettings, InputError> {
    Ok(match &config.tasks {
        Some(tasks) => tasks.of_inputs(set),
        None => Learned::of(config)?.map(|learned| learned.inputs).unwrap_or_default(),
    })
}

impl Solver {
    /// Writes a project into `folder` that `run` and `serve` work in, with no task files and no archive.
    /// If that very bundle is there already, nothing changes.
    pub fn write_bundle(&self, folder: &Path) -> Result<(), EngineError> {
        let (project, harness) = (&self.engine.project, &self.prepared.harness);
        let pool = Some(project.pool(&self.set)).filter(|_| self.prepared.uses_pool());
        let learned = Learned {
            format: FORMAT,
            harness: harness.id(),
            labels: pool.map(|pool| pool.labels().to_vec()).unwrap_or_default(),
            examples: pool.map(|pool| pool.examples().to_vec()).unwrap_or_default(),
            memory: pack(&self.memories, &self.prepared),
            inputs: self.input_settings()?,
        };
        let mut tables: toml::Table = project.config.file.parse()?;
        tables.retain(|name, _| TABLES.contains(&name));
        if let Some(models) = tables.get_mut("models").and_then(toml::Value::as_table_mut) {
            let all = &project.config.models;
            // Left out where it cannot be called, since a declared model needs its key.
            let embeds = self.prepared.embeds() || self.prepared.runs_code();
            let direct = |name: &str| {
                name == "main"
                    || (embeds && name == config::EMBEDDING)
                    || all.get(name).is_some_and(|model| model.for_harness)
            };
            models.retain(|name, _| {
                direct(name)
                    || all.iter().any(|(other, it)| direct(other) && it.fallbacks.iter().any(|it| it == name))
            });
        }
        // A search's count of rollouts is no limit for a service. Its cap on dollars still is.
        tables
            .get_mut("budget")
            .and_then(toml::Value::as_table_mut)
            .and_then(|budget| budget.remove("rollouts"));
        // The files that `setup` names are copied, so its paths stay relative.
        let anchored = tables.iter_mut().filter(|(name, _)| *name != "setup");
        anchored.for_each(|(name, value)| anchor(name, value, &project.config.root));
        let files = [
            (FILE_NAME, format!("{:#}\n", serde_json::json!(learned))),
            (config::FILE_NAME, format!("harness = \"harness\"\nlearned = \"{FILE_NAME}\"\n\n{tables}")),
        ];
        if is_bundle(folder) {
            let holds = |path: PathBuf, bytes: &[u8]| fs::read(path).is_ok_and(|it| it == bytes);
            let is_copied = |name: &_| {
                fs::read(project.config.root.join(name)).is_ok_and(|it| holds(folder.join(name), &it))
            };
            let in_harness = folder.join("harness");
            let is_same = files.iter().all(|(name, text)| holds(folder.join(name), text.as_bytes()))
                && harness.files().iter().all(|(name, file)| holds(in_harness.join(name), &file.bytes))
                && project.config.setup_files().iter().all(is_copied);
            let another =
                InputError::new("it holds another bundle", "Give another name, or remove it first.");
            return if is_same { Ok(()) } else { Err(another.in_file(folder).into()) };
        }
        let write = || {
            for file in project.config.setup_files() {
                let (from, to) = (project.config.root.join(&file), folder.join(&file));
                let into = if from.is_dir() { &to } else { to.parent().unwrap_or(folder) };
                Tree::read(&[from], &[]).map_err(std::io::Error::other)?.copy_to(into)?;
            }
            harness.write_to(&folder.join("harness"))?;
            files.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))
        };
        Ok(write().map_err(|error| InputError::unwritable(folder, &error))?)
    }
}

pub fn is_bundle(folder: &Path) -> bool {
    folder.join(FILE_NAME).exists()
}

pub(crate) fn is_set(prepared: &Prepared) -> bool {
    prepared.harness.files().contains_key(variants::FILE_NAME)
}

/// A set's memory is a JSON object of its variants' memories, by their hashes.
fn pack(memories: &BTreeMap<Digest, String>, prepared: &Prepared) -> Option<String> {
    let one = memories.values().next()?;
    Some(if is_set(prepared) { serde_json::json!(memories).to_string() } else { one.clone() })
}

/// The memories that a bundle holds for this harness or its variants.
pub(crate) fn unpack(bundled: Option<&(Digest, String)>, prepared: &Prepared) -> BTreeMap<Digest, String> {
    match bundled.filter(|(learner, _)| *learner == prepared.harness.id()) {
        Some((_, state)) if is_set(prepared) => serde_json::from_str(state).unwrap_or_default(),
        own => own.cloned().into_iter().collect(),
    }
}

/// Makes the paths in a setting absolute, since they are relative to the project and the bundle lives elsewhere.
fn anchor(key: &str, value: &mut toml::Value, root: &Path) {
    match value {
        toml::Value::Table(table) => table.iter_mut().for_each(|(key, value)| anchor(key, value, root)),
        toml::Value::Array(items) => items.iter_mut().for_each(|item| anchor(key, item, root)),
        toml::Value::String(text) if ["read", "command", "model"].contains(&key) => {
            let prefix = if key == "model" { "local/" } else { "" };
            if let Some(path) = text
                .strip_prefix(prefix)
                .map(|path| root.join(path))
                .filter(|path| path.exists() && (key != "command" || path.is_file() || text.contains('/')))
            {
                *text = format!("{prefix}{}", path.display());
            }
        }
        _ => {}
    }
}
