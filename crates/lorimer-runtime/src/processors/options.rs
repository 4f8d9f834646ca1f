//! Turns a built-in's option type into its catalog entry, and checks a table against it.
//!
//! A built-in is one struct. Its doc comment is its summary, its fields are its options, and the fields
//! that serde skips are its state for one rollout.

use std::borrow::Cow;
use std::sync::Arc;

use lorimer_core::harness::Harness;
use lorimer_core::nearest;
use regex::Regex;
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::catalog::{Dimension, Entry, Needs, OptionDoc};
use crate::Isolation;
use crate::agent::Factory;
use crate::hooks::Processor;
use crate::spec::{Flaw, ProcessorEntry};

pub(super) trait Builtin: Processor + Clone + DeserializeOwned + JsonSchema + 'static {
    const NAME: &'static str;
    const DIMENSION: Dimension;
    const ORDER: i64 = 50;
    const NEEDS: Needs = Needs::NOTHING;
    /// A harness may list it more than once.
    const REPEATS: bool = false;
    const OBSERVES: bool = false;
    const GUARDS: bool = false;
    /// The options of each ready-made entry, as TOML.
    const TRIALS: &'static [&'static str] = &[""];

    /// Checks what ranges cannot, and reads what it needs from the harness.
    fn prepare(&mut self, _: &Harness) -> Result<(), Flaw> {
        Ok(())
    }

    /// Checks it against the project.
    fn fits(&self, _: &Isolation) -> Result<(), Flaw> {
        Ok(())
    }
}

pub(crate) struct Registered {
    pub(super) fits: fn(&toml::Table, &Isolation) -> Result<(), Flaw>,
    pub entry: Entry,
    /// Of its options.
    pub(super) schema: Value,
    pub(super) build: fn(&Entry, &toml::Table, &Harness) -> Result<Factory, Flaw>,
}

pub(super) fn register<B: Builtin>() -> Registered {
    let generator =
        SchemaSettings::default().with(|settings| settings.inline_subschemas = true).into_generator();
    let schema = generator.into_root_schema_for::<B>().to_value();
    let options = schema["properties"].as_object().into_iter().flatten().map(|(name, schema)| OptionDoc {
        name: name.clone(),
        kind: kind_of(schema),
        default: toml::Value::try_from(&schema["default"]).ok().map(|value| value.to_string()),
        doc: doc_of(schema),
        range: range_of(schema),
    });
    let trials = B::TRIALS.iter().filter_map(|options| options.parse().ok());
    let entry = Entry {
        name: B::NAME,
        dimension: B::DIMENSION,
        summary: doc_of(&schema),
        group: (!B::REPEATS).then_some(B::NAME),
        order: B::ORDER,
        needs: B::NEEDS,
        observes: B::OBSERVES,
        guards: B::GUARDS,
        options: options.collect(),
        trials: trials
            .map(|options| ProcessorEntry { options, ..ProcessorEntry::builtin(B::NAME) })
            .collect(),
    };
    let fits = |options: &toml::Table, isolation: &Isolation| {
        options.clone().try_into().map_or(Ok(()), |it: B| it.fits(isolation))
    };
    Registered { schema, entry, build: build::<B>, fits }
}

fn build<B: Builtin>(entry: &Entry, options: &toml::Table, harness: &Harness) -> Result<Factory, Flaw> {
    let read = |table: toml::Table| table.try_into::<B>().map_err(|error| error.message().to_owned());
    // One key at a time, so that a complaint can name its line.
    for (key, value) in options {
        let Some(option) = entry.options.iter().find(|option| option.name == *key) else {
            return Err(unknown(entry, key));
        };
        let remedy = format!("It takes: {}.", option.kind);
        read(toml::Table::from_iter([(key.clone(), value.clone())]))
            .map_err(|why| Flaw::new(key, format!("`{key}` of `{}` is wrong: {why}", B::NAME), &remedy))?;
        let number = value.as_float().or(value.as_integer().map(|whole| whole as f64));
        if option.range.zip(number).is_some_and(|((least, most), number)| !(least..=most).contains(&number)) {
            return Err(Flaw::new(key, format!("`{key}` of `{}` is out of range", B::NAME), remedy));
        }
    }
    let mut builtin = read(options.clone()).map_err(|why| Flaw::new("use", why, "Correct its options."))?;
    builtin.prepare(harness)?;
    Ok(Arc::new(move || Box::new(builtin.clone())))
}

fn unknown(entry: &Entry, key: &str) -> Flaw {
    let options: Vec<&str> = entry.options.iter().map(|option| option.name.as_str()).collect();
    let best =
        nearest(key, options.iter().copied().chain(["name", "group", "order", "after"])).unwrap_or_default();
    let remedy =
        format!("Did you mean `{best}`? The options of `{}` are: [{}].", entry.name, options.join(", "));
    Flaw::new(key, format!("unknown key `{key}`"), remedy)
}

/// The complaint about an option that has no useful default.
pub(super) fn missing(key: &str, example: &str) -> Flaw {
    Flaw::new(key, format!("`{key}` is missing or empty"), format!("Add a line such as {key} = {example}."))
}

/// A `pattern` must be given exactly when the `kind` is `pattern`.
pub(super) fn check_pattern(wanted: bool, pattern: &Option<Pattern>) -> Result<(), Flaw> {
    match (wanted, pattern) {
        (true, None) => Err(missing("pattern", r"'Total: (\d+)'")),
        (false, Some(_)) => Err(Flaw::new(
            "pattern",
            "`pattern` would not be used",
            "Set kind = \"pattern\", or remove the line.",
        )),
        _ => Ok(()),
    }
}

/// The gateway would quietly answer any other name with the main model.
pub(super) fn declared(model: &str, isolation: &Isolation) -> Result<(), Flaw> {
    let open =
        isolation.config().models.iter().filter(|(name, settings)| settings.for_harness || *name == "main");
    let names: Vec<&str> = open.map(|(name, _)| name.as_str()).collect();
    if names.contains(&model) {
        return Ok(());
    }
    let remedy = format!(
        "Name one of [{}], or add [models.{model}] to lorimer.toml with for_harness = true.",
        names.join(", ")
    );
    Err(Flaw::new("model", format!("no model `{model}` is open to harnesses"), remedy))
}

fn doc_of(schema: &Value) -> String {
    schema["description"].as_str().unwrap_or_default().split_whitespace().collect::<Vec<_>>().join(" ")
}

fn range_of(schema: &Value) -> Option<(f64, f64)> {
    schema["minimum"].as_f64().zip(schema["maximum"].as_f64())
}

fn kind_of(schema: &Value) -> String {
    if let Some(values) = schema["enum"].as_array() {
        let values: Vec<String> =
            values.iter().filter(|value| value.is_string()).map(Value::to_string).collect();
        return format!("one of {}", values.join(", "));
    }
    // An optional value's type is a list that ends in "null".
    let kind = schema["type"].as_str().or(schema["type"][0].as_str()).unwrap_or_default();
    match (kind, range_of(schema)) {
        ("string", _) if schema["format"] == "regex" => "regex".to_owned(),
        ("array", _) => match kind_of(&schema["items"]) {
            item if item.starts_with("one of") => format!("list, each {item}"),
            item => format!("list, each a {item}"),
        },
        ("object", _) => "table".to_owned(),
        (kind, Some((least, most))) => format!("{kind}, {least} to {most}"),
        (kind, None) => kind.to_owned(),
    }
}

/// A regular expression, compiled when the harness loads.
#[derive(Clone, Debug)]
pub(super) struct Pattern(pub Arc<Regex>);

impl Pattern {
    /// The same pattern, matching only a whole text.
    pub fn anchored(&self, key: &str) -> Result<Self, Flaw> {
        let whole = Regex::new(&format!("^(?:{})$", self.0));
        whole
            .map(|regex| Self(regex.into()))
            .map_err(|error| Flaw::new(key, error.to_string(), "Simplify the pattern."))
    }
}

impl Serialize for Pattern {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.0.as_str())
    }
}

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Regex::new(&String::deserialize(deserializer)?)
            .map(|regex| Self(regex.into()))
            .map_err(D::Error::custom)
    }
}

impl JsonSchema for Pattern {
    fn schema_name() -> Cow<'static, str> {
        "Pattern".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "format": "regex" })
    }
}
