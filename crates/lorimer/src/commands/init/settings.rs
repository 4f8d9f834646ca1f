//! The text of a new `lorimer.toml`.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use lorimer_core::InputError;
use lorimer_core::config::Config;
use lorimer_core::harness::File;
use lorimer_core::spend::Role;
use lorimer_core::toml_file::TomlFile;
use lorimer_gateway::{Gateway, is_on_this_machine};
use toml::Value;
use toml_edit::DocumentMut;

use super::adopt::Adoption;
use super::runner::Cli;

pub const DOLLARS: f64 = 20.0;
const ROLLOUTS: usize = 2000;
/// A rollout of an agent CLI is many calls on a large model.
const CLI_DOLLARS: f64 = 50.0;
const CLI_ROLLOUTS: usize = 400;

/// A cap cannot be kept without a price, and one that is too high errs on the safe side.
const UNKNOWN_PRICE: &str = "# This model's price is not known, so the cap counts on a high one. Put in its own, in US dollars for a million tokens.\n\
                             price = { input = 15.0, output = 75.0 }\n";

pub struct Settings {
    pub text: String,
}

impl Settings {
    pub fn with_harness_folder() -> Self {
        Self { text: "harness = \"harness\"\n".to_owned() }
    }

    pub fn adopting(adoption: &Adoption) -> Self {
        let list = |patterns: &[String]| -> String {
            patterns.iter().map(|pattern| format!("    {},\n", Value::from(pattern.as_str()))).collect()
        };
        let text = format!(
            "# The harness is the agent files where they lie. Patterns are as in .gitignore.\n\
             harness = \".\"\ninclude = [\n{}]\n\
             # No editor changes these: a search would not test the change, or your own {} would not get it.\n\
             pinned = [\n{}]\n",
            list(&adoption.include),
            adoption.cli.name(),
            list(&adoption.pinned)
        );
        Self { text }
    }

    /// Adds a table, less the keys that have no value.
    pub fn table(&mut self, name: &str, keys: Vec<(&str, Option<Value>)>) {
        let _ = writeln!(self.text, "\n[{name}]");
        for (key, value) in keys.into_iter().filter_map(|(key, value)| Some((key, value?))) {
            let _ = writeln!(self.text, "{key} = {value}");
        }
    }

    pub fn model(&mut self, model: &str, base_url: &Option<String>, max_tokens: Option<usize>) {
        let keys = vec![
            ("model", Some(model.into())),
            ("base_url", word(base_url)),
            ("max_tokens", number(max_tokens)),
        ];
        self.table("models.main", keys);
    }

    /// The editor and the budget, where no agent CLI runs. The catalog can change only the built-in runner.
    pub fn search_with(
        &mut self,
        model: &str,
        is_builtin: bool,
        path: &Path,
        root: &Path,
    ) -> Result<(), InputError> {
        let local = model.starts_with("local/");
        let kind = if local && is_builtin { "catalog" } else { "agent" };
        self.table("editor", vec![("kind", Some(kind.into()))]);
        self.budget(DOLLARS, Some(ROLLOUTS), path, root)?;
        if is_builtin {
            self.text += "\n# [models.embedding]    # lets a harness find examples by meaning, and not only by their words\n\
                          # model = \"local/sentence-transformers/all-MiniLM-L6-v2\"    # English; 90 MB; no key\n";
        }
        Ok(())
    }

    /// The editor and the budget for an agent CLI, once the model is written.
    pub fn search_with_cli(&mut self, cli: Cli, path: &Path, root: &Path) -> Result<(), InputError> {
        self.table("editor", vec![("kind", Some(cli.name().into()))]);
        self.budget(CLI_DOLLARS, Some(CLI_ROLLOUTS), path, root)
    }

    /// The budget, once the model is written. A hosted model always gets a cap in dollars.
    pub fn budget(
        &mut self,
        usd: f64,
        rollouts: Option<usize>,
        path: &Path,
        root: &Path,
    ) -> Result<(), InputError> {
        let config = self.load(path, root)?;
        let main = config.model(Role::Main).cloned().unwrap_or_default();
        let is_priced = Gateway::keyless(&config)?.price(Role::Main).is_some();
        let is_here = main.model.starts_with("local/")
            || (!is_priced && main.base_url.as_deref().is_some_and(is_on_this_machine));
        if !is_here && !is_priced {
            let header = "[models.main]\n";
            self.text = self.text.replacen(header, &format!("{header}{UNKNOWN_PRICE}"), 1);
        }
        if !is_here || rollouts.is_some() {
            self.table(
                "budget",
                vec![("usd", (!is_here).then_some(usd.into())), ("rollouts", number(rollouts))],
            );
        }
        Ok(())
    }

    /// What is written has been loaded first, so a project that `init` leaves is one that runs.
    pub fn load(&self, path: &Path, root: &Path) -> Result<Config, InputError> {
        let config = Config::parse(TomlFile::from_bytes(path, self.text.as_bytes())?, root.to_owned());
        config.map_err(
            |error| if path.exists() { error } else { InputError { file: None, line: None, ..error } },
        )
    }

    /// Changes some tables, and keeps the rest as the user wrote it.
    pub fn edit(&mut self, change: impl FnOnce(&mut DocumentMut)) {
        // Text that does not parse is reported when it is loaded.
        if let Ok(mut document) = self.text.parse() {
            change(&mut document);
            self.text = document.to_string();
        }
    }

    pub fn write(&self, path: &Path) -> Result<(), InputError> {
        if TomlFile::read(path).is_ok_and(|file| file.text == self.text) {
            return Ok(());
        }
        fs::write(path, &self.text).map_err(|error| InputError::unwritable(path, &error))
    }
}

pub fn put(path: &Path, text: &str) -> Result<(), InputError> {
    File::new(text).write_to(path).map_err(|error| InputError::unwritable(path, &error))
}

pub fn word(text: &Option<String>) -> Option<Value> {
    text.clone().map(Value::from)
}

pub fn number(number: Option<usize>) -> Option<Value> {
    number.map(|number| Value::from(number as i64))
}

/// A path of the user's, from the project's folder if it lies there.
pub fn relative(path: &Path, root: &Path) -> Value {
    let path = std::path::absolute(path).unwrap_or_default();
    let real = path.parent().and_then(|folder| folder.canonicalize().ok()).zip(path.file_name());
    let path = real.map_or(path.clone(), |(folder, name)| folder.join(name));
    path.strip_prefix(root).unwrap_or(&path).to_string_lossy().as_ref().into()
}
