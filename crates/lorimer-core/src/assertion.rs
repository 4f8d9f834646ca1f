//! promptfoo's assertions, as a task's row holds them: a list under `assert`, or columns named `__expected`.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Map, Value, json};

use crate::InputError;
use crate::data::{cell_at, cell_text};

const SUPPORTED: &str = "equals, contains, icontains, contains-all, contains-any, icontains-all, icontains-any, \
                         starts-with, regex, is-json, contains-json, levenshtein, cost, latency, llm-rubric, \
                         factuality, model-graded-closedqa and g-eval";
/// In a CSV cell, these before a colon are an assertion's type. Any other text is the expected answer.
const UNSUPPORTED: &str = "javascript fn eval python ruby file webhook similar classifier moderation bleu gleu meteor \
                           rouge-n perplexity perplexity-score answer-relevance context-faithfulness context-recall \
                           context-relevance conversation-relevance is-xml contains-xml is-sql contains-sql is-html \
                           contains-html is-refusal is-valid-function-call is-valid-openai-function-call \
                           is-valid-openai-tools-call finish-reason select-best max-score guardrails search-rubric \
                           word-count tool-call-f1";
const DEFAULT_EDIT_DISTANCE: f64 = 5.0;

static VARIABLE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\{\{\s*([\w.-]+)\s*\}\}").ok());

/// All that one task's answer must satisfy.
#[derive(Clone, Debug, Default)]
pub struct Assertions {
    pub items: Vec<Assertion>,
    /// The weighted share that must hold. Without it, all must.
    pub threshold: Option<f64>,
}

/// One demand on an answer.
#[derive(Clone, Debug)]
pub struct Assertion {
    /// Its type and value, for feedback.
    pub label: String,
    pub check: Check,
    pub is_negated: bool,
    pub weight: f64,
}

/// What an assertion tests.
#[derive(Clone, Debug)]
pub enum Check {
    Equals(Value),
    Contains {
        texts: Vec<String>,
        needs_all: bool,
        case_sensitive: bool,
    },
    StartsWith(String),
    Regex(Regex),
    IsJson,
    ContainsJson,
    EditDistance {
        text: String,
        at_most: f64,
    },
    DollarsAtMost(f64),
    MillisAtMost(f64),
    /// A criterion for the judge.
    Rubric(String),
}

/// Whether a column of this name holds assertions.
pub fn is_column(name: &str) -> bool {
    name == "assert" || name.to_lowercase().starts_with("__expected")
}

/// The variables that `{{name}}` stands for in `text`.
pub fn variables_in(text: &str) -> impl Iterator<Item = &str> {
    let found = VARIABLE.iter().flat_map(move |pattern| pattern.captures_iter(text));
    found.filter_map(|found| Some(found.get(1)?.as_str()))
}

/// Whether a cell of `__expected` names a type of assertion, and so is not simply the answer.
pub fn is_typed(cell: &str) -> bool {
    typed_cell(cell).is_some()
}

/// A cell such as `not-icontains:sorry` or `levenshtein(3):text`, in the form that YAML gives an assertion.
fn typed_cell(cell: &str) -> Option<Value> {
    let (head, value) = cell.split_once(':').map_or((cell, None), |(head, value)| (head, Some(value.trim())));
    let (kind, threshold) =
        head.strip_suffix(')').and_then(|head| head.split_once('(')).unwrap_or((head, ""));
    let base = kind.trim_start_matches("not-");
    let mut known = SUPPORTED.split([',', ' ']).chain(UNSUPPORTED.split(' ')).chain(["grade"]);
    let is_type = !["", "and"].contains(&base) && known.any(|it| it == base);
    // A label such as "cost" is no assertion.
    let stands_alone = base.starts_with("is-") || base.starts_with("contains-") || !threshold.is_empty();
    (is_type && (value.is_some() || stands_alone))
        .then(|| json!({"type": kind, "value": value, "threshold": threshold.parse::<f64>().ok()}))
}

impl Assertions {
    pub fn of_row(row: &Map<String, Value>) -> Result<Self, InputError> {
        let is_set = |name: &str| cell_at(row, name).is_some_and(|cell| !cell_text(cell).is_empty());
        let altering = ["options.transform", "options.postprocess", "options.prefix", "options.suffix"];
        let mut refused = altering.into_iter().chain(["__prefix", "__suffix", "assertScoringFunction"]);
        if let Some(name) = refused.find(|name| is_set(name)) {
            let remedy = "Remove it. Text for every task belongs in the harness, and a transform in a `command` grader.";
            return Err(InputError::new(format!("`{name}` is not supported"), remedy));
        }
        let mut items = Vec::new();
        for (_, cell) in row.iter().filter(|(name, cell)| is_column(name) && !cell_text(cell).is_empty()) {
            let written = match cell {
                Value::Array(list) => list.clone(),
                Value::Object(_) => vec![cell.clone()],
                _ => {
                    let text = cell_text(cell);
                    vec![typed_cell(&text).unwrap_or_else(|| json!({"type": "equals", "value": text}))]
                }
            };
            for assertion in &written {
                items.push(Assertion::parse(assertion, row)?);
            }
        }
        let threshold =
            ["threshold", "__threshold"].iter().find_map(|name| cell_text(row.get(*name)?).parse().ok());
        Ok(Self { items, threshold })
    }

    pub fn needs_judge(&self) -> bool {
        self.items.iter().any(|it| matches!(it.check, Check::Rubric(_)))
    }
}

impl Assertion {
    fn parse(written: &Value, row: &Map<String, Value>) -> Result<Self, InputError> {
        let kind = &*written["type"].as_str().unwrap_or_default().trim().to_lowercase();
        let malformed = |fault: &str| {
            InputError::new(
                format!("the assertion `{kind}` {fault}"),
                "Correct it, or remove it from the test.",
            )
        };
        if kind.is_empty() {
            return Err(InputError::new(
                "an assertion has no `type`",
                format!("Give it one of: {SUPPORTED}."),
            ));
        }
        if !written["transform"].is_null() {
            return Err(unsupported(&format!("`transform`, in the assertion `{kind}`,")));
        }
        let base = kind.trim_start_matches("not-");
        let value = &written["value"];
        let filled = |value: &Value| match fill_in(&cell_text(value), row)? {
            text if text.starts_with("file://") => {
                Err(unsupported(&format!("a value in a file, in `{kind}`,")))
            }
            text if text.is_empty() => Err(malformed("has no value")),
            text => Ok(text),
        };
        let texts = || match value {
            Value::Array(items) => items.iter().map(filled).collect(),
            _ if base.ends_with("contains") => Ok(vec![filled(value)?]),
            _ => Ok::<Vec<_>, InputError>(filled(value)?.split(',').map(|it| it.trim().to_owned()).collect()),
        };
        let threshold = || written["threshold"].as_f64().or_else(|| cell_text(value).parse().ok());
        let limit = || threshold().ok_or_else(|| malformed("has no `threshold`"));
        let check = match base {
            "equals" if value.is_object() || value.is_array() => Check::Equals(value.clone()),
            "equals" => Check::Equals(filled(value)?.into()),
            "contains" | "icontains" | "contains-all" | "icontains-all" | "contains-any"
            | "icontains-any" => {
                let texts: Vec<String> = texts()?.into_iter().filter(|text| !text.is_empty()).collect();
                if texts.is_empty() {
                    return Err(malformed("has no value"));
                }
                Check::Contains {
                    texts,
                    needs_all: !base.ends_with("-any"),
                    case_sensitive: !base.starts_with('i'),
                }
            }
            "starts-with" => Check::StartsWith(filled(value)?),
            "regex" => Check::Regex(Regex::new(&filled(value)?).map_err(|error| {
                malformed(&format!(
                    "has a pattern that cannot be used ({})",
                    error.to_string().lines().last().unwrap_or_default()
                ))
            })?),
            "is-json" | "contains-json" if !cell_text(value).is_empty() => {
                return Err(unsupported(&format!("a schema, in the assertion `{kind}`,")));
            }
            "is-json" => Check::IsJson,
            "contains-json" => Check::ContainsJson,
            "levenshtein" => Check::EditDistance {
                text: filled(value)?,
                at_most: written["threshold"].as_f64().unwrap_or(DEFAULT_EDIT_DISTANCE),
            },
            "cost" => Check::DollarsAtMost(limit()?),
            "latency" => Check::MillisAtMost(limit()?),
            "llm-rubric" | "grade" | "model-graded-closedqa" | "g-eval" => Check::Rubric(filled(value)?),
            "factuality" | "model-graded-factuality" => Check::Rubric(format!(
                "The answer gives these facts, and contradicts none: {}",
                filled(value)?
            )),
            _ => return Err(unsupported(&format!("the assertion `{kind}`"))),
        };
        let weight = if written["weight"].is_null() { Some(1.0) } else { written["weight"].as_f64() };
        let weight =
            weight.filter(|it| *it >= 0.0).ok_or_else(|| malformed("has a weight that is not 0 or more"))?;
        let shown = filled(value).ok().or_else(|| Some(threshold()?.to_string())).unwrap_or_default();
        let label = format!("{kind} {shown}").trim().to_owned();
        Ok(Self { label, check, is_negated: base != kind, weight })
    }
}

/// Replaces each `{{name}}` with the test's variable.
fn fill_in(template: &str, row: &Map<String, Value>) -> Result<String, InputError> {
    let Some(pattern) = VARIABLE.as_ref() else { return Ok(template.to_owned()) };
    let variable = |name: &str| cell_at(row, &format!("vars.{name}")).or_else(|| cell_at(row, name));
    if let Some(name) = variables_in(template).find(|name| variable(name).is_none()) {
        let problem = format!("an assertion uses `{{{{{name}}}}}`, which the test does not have");
        return Err(InputError::new(problem, "Add that variable, or correct its name."));
    }
    if ["{{", "{%"].iter().any(|opening| pattern.replace_all(template, "").contains(opening)) {
        return Err(unsupported("a template with more than `{{name}}` in it"));
    }
    let filled = pattern
        .replace_all(template, |found: &Captures| variable(&found[1]).map(cell_text).unwrap_or_default());
    Ok(filled.into_owned())
}

fn unsupported(what: &str) -> InputError {
    InputError::new(
        format!("{what} is not supported"),
        format!(
            "Remove it, or check that with a `command` grader. Lorimer has {SUPPORTED}, each also with `not-`."
        ),
    )
}
