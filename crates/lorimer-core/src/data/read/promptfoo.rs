//! A promptfoo configuration, as a row for each of its tests.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::{ReadOptions, Table, json};
use crate::data::text::quote;
use crate::{InputError, assertion, decode, yaml};

/// One test with a list for a variable stands for a test with each item.
const MAX_COMBINATIONS: usize = 10_000;

/// Whether a document is a configuration, or a bare list of tests.
pub fn is_config(document: &Value) -> bool {
    let is_test = |test: &Value| test["vars"].is_object() || test["assert"].is_array();
    let has_tests = |list: &Value| list.as_array().is_some_and(|tests| tests.iter().any(is_test));
    let has_settings = ["prompts", "providers", "defaultTest"].iter().any(|key| !document[*key].is_null());
    has_tests(document) || has_tests(&document["tests"]) || (has_settings && !document["tests"].is_null())
}

/// `folder` is where the files that it names are.
pub fn read(config: &Value, folder: &Path) -> Result<Table, InputError> {
    for key in ["scenarios", "extensions"] {
        if !config[key].is_null() {
            let remedy = "Write the tests out under `tests`, and remove it.";
            return Err(InputError::new(format!("promptfoo's `{key}` is not supported"), remedy));
        }
    }
    let defaults = match config["defaultTest"].as_str() {
        Some(name) => document_at(&path_of(name, folder))?,
        None => config["defaultTest"].clone(),
    };
    let mut rows = Vec::new();
    for entry in entries(config) {
        let tests = match entry.as_str() {
            Some(name) => tests_in(name, folder)?,
            None => vec![entry.clone()],
        };
        for test in &tests {
            rows.extend(each_combination(with_defaults(test, &defaults, config, folder)?)?);
        }
    }
    let mut table = json::read(&Value::from(rows).to_string(), false, &ReadOptions::default())?;
    table.numbering = super::Numbering::Items;
    table.prompt = first_prompt(config, folder, &mut table.notes)?;
    Ok(table)
}

/// The files of tests and assertions that a configuration names.
pub fn included_files(config: &Value, folder: &Path) -> Vec<PathBuf> {
    let names = entries(config).iter().chain([&config["defaultTest"]]).filter_map(Value::as_str);
    names.map(|name| path_of(name, folder)).collect()
}

fn entries(config: &Value) -> &[Value] {
    one_or_many(config.get("tests").unwrap_or(config))
}

fn one_or_many(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

fn path_of(name: &str, folder: &Path) -> PathBuf {
    folder.join(name.trim_start_matches("file://"))
}

pub fn document_at(path: &Path) -> Result<Value, InputError> {
    let text = decode::strict(&super::bytes::read(path)?).map_err(|error| error.in_file(path))?;
    Ok(yaml::documents(&text).map_err(|error| error.in_file(path))?.pop().unwrap_or_default())
}

fn tests_in(name: &str, folder: &Path) -> Result<Vec<Value>, InputError> {
    let path = path_of(name, folder);
    match path
        .extension()
        .and_then(|it| it.to_str())
        .filter(|_| !name.contains('*') && !name.starts_with("http"))
    {
        Some("yaml" | "yml" | "json") => Ok(entries(&document_at(&path)?).to_vec()),
        Some("csv" | "jsonl" | "xlsx") => {
            let as_test = |row: super::Row| {
                if row.cells.contains_key("vars") {
                    return Value::from(row.cells);
                }
                let (mut test, vars): (Map<_, _>, Map<_, _>) = row
                    .cells
                    .into_iter()
                    .partition(|(name, _)| name.starts_with("__") || assertion::is_column(name));
                test.insert("vars".to_owned(), vars.into());
                test.into()
            };
            Ok(super::read_table(&path, &ReadOptions::default())?.rows.into_iter().map(as_test).collect())
        }
        _ => Err(InputError::new(
            format!("its tests come from {}, which is not one file of rows", quote(name)),
            "Name each CSV, YAML, JSON, JSONL or xlsx file. Lorimer runs no generator, and downloads nothing.",
        )),
    }
}

/// A test with what `defaultTest` adds to it, and with each `$ref` replaced by the assertion that it points to.
fn with_defaults(test: &Value, defaults: &Value, config: &Value, folder: &Path) -> Result<Value, InputError> {
    let Some(own) = test.as_object() else {
        return Err(InputError::new(
            format!("{} is not a test", quote(&test.to_string())),
            "Give each test `vars` and `assert`.",
        ));
    };
    let mut row = own.clone();
    for key in ["vars", "options"] {
        let mut merged = Map::new();
        for part in [&defaults[key], &test[key]] {
            let part =
                part.as_str().map_or_else(|| Ok(part.clone()), |name| document_at(&path_of(name, folder)))?;
            merged.extend(part.as_object().cloned().unwrap_or_default());
        }
        row.insert(key.to_owned(), merged.into());
    }
    let inherited =
        if test["options"]["disableDefaultAsserts"] == true { &[] } else { one_or_many(&defaults["assert"]) };
    let resolve = |assertion: &Value| match assertion["$ref"].as_str() {
        None => Ok(assertion.clone()),
        Some(place) => {
            place.strip_prefix('#').and_then(|place| config.pointer(place)).cloned().ok_or_else(|| {
                InputError::new(
                    format!("`$ref` points to {}, which is not in this file", quote(place)),
                    "Correct it.",
                )
            })
        }
    };
    // A set with no threshold of its own only gathers assertions that must all hold.
    let is_plain_set = |it: &Value| it["type"] == "assert-set" && it["threshold"].is_null();
    let written = inherited.iter().chain(one_or_many(&test["assert"]));
    let assertions =
        written.flat_map(|it| one_or_many(if is_plain_set(it) { &it["assert"] } else { it })).map(resolve);
    row.insert("assert".to_owned(), assertions.collect::<Result<_, _>>()?);
    if let Some(threshold) = defaults.get("threshold") {
        row.entry("threshold").or_insert(threshold.clone());
    }
    Ok(row.into())
}

fn each_combination(test: Value) -> Result<Vec<Value>, InputError> {
    let mut tests = vec![test.clone()];
    let variables = test["vars"].as_object().filter(|_| test["options"]["disableVarExpansion"] != true);
    for (name, value) in variables.into_iter().flatten() {
        let Some(items) = value.as_array().filter(|items| items.first().is_some_and(Value::is_string)) else {
            continue;
        };
        if tests.len() * items.len() > MAX_COMBINATIONS {
            let problem =
                format!("one test's variables have more than the limit of {MAX_COMBINATIONS} combinations");
            return Err(InputError::new(
                problem,
                "Shorten the lists, or set `disableVarExpansion` under its `options`.",
            ));
        }
        let with_item = |test: &Value, item: &Value| {
            let mut test = test.clone();
            test["vars"][name] = json!(item);
            test
        };
        tests = tests.iter().flat_map(|test| items.iter().map(|item| with_item(test, item))).collect();
    }
    Ok(tests)
}

/// The text of the first prompt, unless that is a program.
fn first_prompt(
    config: &Value,
    folder: &Path,
    notes: &mut Vec<String>,
) -> Result<Option<String>, InputError> {
    let prompts = one_or_many(&config["prompts"]);
    let text_of = |prompt: &'_ Value| {
        [prompt, &prompt["raw"], &prompt["id"]].iter().find_map(|it| it.as_str().map(str::to_owned))
    };
    let Some(prompt) = prompts.first().and_then(text_of) else { return Ok(None) };
    let is_name = !prompt.contains(char::is_whitespace) && !prompt.contains("{{") && prompt.contains('.');
    let path = path_of(&prompt, folder);
    let text = match path.extension().and_then(|it| it.to_str()) {
        _ if !is_name => prompt,
        // A line of dashes parts one prompt from the next.
        Some("txt" | "md" | "j2") if path.is_file() => crate::text::unix_lines(&decode::read(&path)?)
            .split("\n---\n")
            .next()
            .unwrap_or_default()
            .to_owned(),
        Some("json" | "yaml" | "yml") if path.is_file() => {
            let turns = document_at(&path).unwrap_or_default();
            let turns = one_or_many(&turns);
            let has_examples = turns.iter().any(|turn| turn["role"] == "assistant");
            let text_of = |turn: &Value| match (turn["role"].as_str()?, turn["content"].as_str()?) {
                (role, content) if has_examples && role != "system" => Some(format!("[{role}]\n{content}")),
                (_, content) => Some(content.to_owned()),
            };
            turns.iter().filter_map(text_of).collect::<Vec<_>>().join("\n\n")
        }
        _ => String::new(),
    };
    // Nothing would run a template's loops and conditions.
    let text = if text.contains("{%") { String::new() } else { text };
    Ok(Some(text.trim().to_owned()).filter(|text| !text.is_empty()).or_else(|| {
        notes.push(
            "Its prompt is a program or has `{% %}` in it, so it is not used. Write its instructions in the harness."
                .to_owned(),
        );
        None
    }))
}
