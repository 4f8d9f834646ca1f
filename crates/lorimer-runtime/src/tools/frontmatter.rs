//! Markdown files that open with YAML between `---` lines: skills and sub-agents.

use std::collections::BTreeMap;

use lorimer_core::harness::Harness;
use lorimer_core::{InputError, yaml};
use serde::de::DeserializeOwned;

const MAX_BYTES: usize = 16 << 10;
const MAX_DESCRIPTION: usize = 1024;

/// The file's settings and its body.
pub(crate) fn read<T: DeserializeOwned>(harness: &Harness, path: &str) -> Result<(T, String), InputError> {
    let text = harness.prompt(path)?.unwrap_or_default();
    let Some((yaml, body)) = split(&text) else {
        let remedy =
            "Start the file with a line `---`, then `name: ...` and `description: ...`, then another `---`.";
        return Err(InputError::new("it has no front matter", remedy).in_file(path).at_line(1));
    };
    if yaml.len() > MAX_BYTES {
        return Err(
            InputError::new("its front matter is larger than 16 KiB", "Move text to the body.").in_file(path)
        );
    }
    let settings = yaml::documents(&yaml).and_then(|mut documents| {
        documents.pop().ok_or_else(|| {
            InputError::new("it cannot be read as YAML: it is empty", "Fill it in.").at_line(1)
        })
    });
    let settings = settings.map_err(|error| {
        let problem = error.problem.replace("it cannot be read as YAML", "its front matter is wrong");
        InputError { problem, ..error }.in_file(path)
    })?;
    Ok((settings, body))
}

/// The front matter and the body. The first line stays, blank, so that the parser's line numbers are the file's.
pub fn split(text: &str) -> Option<(String, String)> {
    let mut lines = text.lines();
    let is_rule = |line: &str| line.trim_end() == "---";
    if !lines.next().is_some_and(is_rule) || !lines.clone().any(is_rule) {
        return None;
    }
    let yaml = lines.by_ref().take_while(|line| !is_rule(line)).flat_map(|line| ["\n", line]).collect();
    Some((yaml, lines.collect::<Vec<_>>().join("\n").trim().to_owned()))
}

/// The text under one key, even where the front matter is not valid YAML, as when a description has a bare colon.
pub fn field(yaml: &str, key: &str) -> Option<String> {
    let mut lines = yaml.lines().skip_while(|line| !line.starts_with(&format!("{key}:")));
    let first = lines.next()?;
    let continued = lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t']));
    let entry: Vec<&str> = std::iter::once(first).chain(continued).collect();
    let parsed = yaml::documents::<BTreeMap<String, String>>(&entry.join("\n"))
        .ok()
        .and_then(|mut it| it.pop()?.remove(key));
    let as_written =
        || entry.iter().map(|line| line.trim()).collect::<Vec<_>>().join(" ")[key.len() + 1..].to_owned();
    Some(parsed.unwrap_or_else(as_written).trim().to_owned()).filter(|text| !text.is_empty())
}

/// An error about one key of a file's front matter.
pub(super) fn error(
    harness: &Harness,
    path: &str,
    key: &str,
    problem: String,
    remedy: impl Into<String>,
) -> InputError {
    let line =
        harness.text(path).unwrap_or_default().lines().position(|line| line.starts_with(&format!("{key}:")));
    InputError::new(problem, remedy).in_file(path).at_line(line.map(|index| index + 1))
}

/// `name` must be `expected`, which its file's place gives, and both it and `description` must be well formed.
pub(crate) fn check(
    harness: &Harness,
    path: &str,
    expected: &str,
    name: &str,
    description: &str,
) -> Result<(), InputError> {
    let plain =
        |word: &str| !word.is_empty() && word.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit());
    if name != expected {
        let problem = format!("`name` is `{name}`, but its place calls it `{expected}`");
        Err(error(harness, path, "name", problem, "Make the two the same."))
    } else if name.len() > 64 || !name.split('-').all(plain) {
        let remedy = "Use at most 64 lower-case letters, digits and single hyphens, as in `read-tables`.";
        Err(error(harness, path, "name", format!("`{name}` is not a valid name"), remedy))
    } else if description.trim().is_empty() || description.chars().count() > MAX_DESCRIPTION {
        let remedy = format!("Say what it does and when to use it, in 1 to {MAX_DESCRIPTION} characters.");
        Err(error(harness, path, "description", "`description` is empty or too long".to_owned(), remedy))
    } else {
        Ok(())
    }
}
