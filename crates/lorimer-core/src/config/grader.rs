//! The `[grader]` table.

use std::collections::HashSet;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Config;
use crate::InputError;
use crate::data::Targets;
use crate::harness::Patterns;

const MAX_PARTS: usize = 20;

/// One grader, or several as `parts`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GraderSettings {
    pub kind: GraderKind,
    pub command: Vec<String>,
    /// More files that the command may read. Agents and editors cannot.
    pub read: Vec<PathBuf>,
    /// The command may call the judge's model through the gateway.
    pub calls_judge: bool,
    pub case_sensitive: Option<bool>,
    /// For `number`: the largest difference that still passes.
    pub tolerance: Option<f64>,
    /// For `regex`: one pattern for every task, in place of each row's target.
    pub pattern: Option<String>,
    pub seconds: Option<u64>,
    /// For `judge`: the criteria of every task. Each is a text, or a table with its weight.
    pub rubric: Vec<Value>,
    /// The column that holds a task's own criteria.
    pub rubric_column: Option<String>,
    /// For `judge`, in place of a rubric: a copy of the team's instructions, whose rules the work must follow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conventions: Option<PathBuf>,
    /// What else the judge should know.
    pub guidance: Option<String>,
    /// What the judge reads. By default, everything.
    pub evidence: Option<Vec<Evidence>>,
    /// The most characters of evidence in one judgement.
    pub max_chars: Option<usize>,
    /// In a comparison, the judge sets the two answers side by side, and the verdict rests on which it prefers.
    pub pairwise: bool,
    /// For `tool_calls`: the calls of every task. Each is a name, or a table with its arguments.
    pub required: Vec<Value>,
    pub forbidden: Vec<Value>,
    /// The columns that hold a task's own.
    pub required_column: Option<String>,
    pub forbidden_column: Option<String>,
    /// The required calls must come in their order.
    pub ordered: bool,
    /// What reports call a part. By default, its kind.
    pub name: Option<String>,
    /// A part's weight in the mean. By default, 1.
    pub weight: Option<f64>,
    /// Unless this part gives a full score, the task scores 0.
    pub must_pass: bool,
    /// Several graders, each with the keys of this table.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parts: Vec<GraderSettings>,
    /// Its place among the parts, if it is one.
    #[serde(skip)]
    place: Option<usize>,
    /// The Python modules that the command imports, which it may read too.
    #[serde(skip)]
    pub imports: Vec<PathBuf>,
}

/// Something of a rollout that a judge can be shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    Answer,
    Files,
    Trace,
}

/// How a rollout is scored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GraderKind {
    #[default]
    Exact,
    /// The answer is the target, but for its case, punctuation and markup.
    Match,
    /// The answer picks the target's option.
    Choice,
    /// The answer has the target's labels, in any order.
    Labels,
    Number,
    Contains,
    Regex,
    Json,
    /// The answer meets the row's promptfoo assertions.
    Assertions,
    Command,
    /// What the interactive environment paid.
    Reward,
    /// Each task folder's own `tests/test.sh`.
    Harbor,
    /// A model, by a rubric.
    Judge,
    ToolCalls,
}

impl GraderKind {
    /// As `lorimer.toml` writes it.
    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().to_owned()
    }
}

impl GraderSettings {
    /// One that passes any output but a blank one.
    pub fn anything() -> Self {
        Self { kind: GraderKind::Regex, pattern: Some(".".into()), ..Self::default() }
    }

    /// Its parts, or else itself alone.
    pub fn each(&self) -> &[Self] {
        if self.parts.is_empty() { std::slice::from_ref(self) } else { &self.parts }
    }

    pub fn has(&self, kind: GraderKind) -> bool {
        self.each().iter().any(|it| it.kind == kind)
    }

    /// What reports call it.
    pub fn label(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.kind.name())
    }

    /// The dotted key of its table in `lorimer.toml`.
    pub fn table(&self) -> String {
        self.place.map_or("grader".to_owned(), |place| format!("grader.parts.{place}"))
    }

    /// Whether every row must have a target.
    pub fn needs_target(&self) -> bool {
        self.each().iter().any(|it| match it.kind {
            GraderKind::Command | GraderKind::Reward | GraderKind::Harbor | GraderKind::Assertions => false,
            GraderKind::Judge => it.rubric.is_empty() && it.columns().is_empty() && it.conventions.is_none(),
            GraderKind::ToolCalls => {
                it.required.is_empty() && it.forbidden.is_empty() && it.columns().is_empty()
            }
            _ => it.pattern.is_none(),
        })
    }

    pub(super) fn targets(&self) -> Targets {
        use GraderKind::*;
        match () {
            () if self.has(Labels) => Targets::LabelSets,
            () if self.each().iter().all(|it| it.kind == Assertions) => Targets::Assertions,
            () if [Exact, Match, Contains, Number].into_iter().any(|kind| self.has(kind)) => Targets::Answers,
            () => Targets::Values,
        }
    }

    /// The columns that hold each task's own criteria or calls.
    pub fn columns(&self) -> Vec<&String> {
        let named =
            self.each().iter().flat_map(|it| [&it.rubric_column, &it.required_column, &it.forbidden_column]);
        named.flatten().collect()
    }

    /// What it reads, besides the files that its command names.
    pub fn readable(&self) -> Vec<PathBuf> {
        self.each()
            .iter()
            .flat_map(|it| it.read.iter().chain(&it.imports).chain(&it.conventions))
            .cloned()
            .collect()
    }

    /// Whether grading can call the judge's model.
    pub fn may_call_judge(&self) -> bool {
        self.has(GraderKind::Judge)
            || self.has(GraderKind::Assertions)
            || self.each().iter().any(|it| it.calls_judge)
    }

    pub fn shows_judge(&self, evidence: Evidence) -> bool {
        match self.kind {
            GraderKind::Judge => self.evidence.as_ref().is_none_or(|shown| shown.contains(&evidence)),
            kind => kind == GraderKind::Assertions && evidence == Evidence::Answer,
        }
    }

    /// Whether a score can depend on the files that the agent left.
    pub fn reads_files(&self) -> bool {
        let judges_files = self.each().iter().any(|it| it.shows_judge(Evidence::Files));
        self.has(GraderKind::Command) || self.has(GraderKind::Harbor) || judges_files
    }

    /// Whether a score can depend on columns other than the target.
    pub fn reads_row(&self) -> bool {
        self.has(GraderKind::Command) || self.has(GraderKind::Assertions) || !self.columns().is_empty()
    }

    /// The same, with each part told its place and what its command imports.
    pub(super) fn completed(&self, config: &Config) -> Self {
        let part = |(place, part): (usize, &Self)| Self { place: Some(place), ..part.completed(config) };
        let parts = self.parts.iter().enumerate().map(part).collect();
        Self { imports: config.imports(&self.command), parts, ..self.clone() }
    }

    fn refuse(&self, config: &Config, key: &str, problem: &str, remedy: &str) -> Result<(), InputError> {
        let key = format!("{}.{key}", self.table());
        Err(config.error(&key, format!("`{key}` {problem}"), remedy))
    }

    fn validate_parts(&self, config: &Config) -> Result<(), InputError> {
        if self.parts.is_empty() {
            let of_parts = [
                ("name", self.name.is_some()),
                ("weight", self.weight.is_some()),
                ("must_pass", self.must_pass),
            ];
            let Some((key, _)) = of_parts.iter().find(|(_, is_given)| *is_given) else { return Ok(()) };
            return self.refuse(
                config,
                key,
                "is for one of several graders",
                "Move it under [[grader.parts]].",
            );
        }
        if *self != (Self { parts: self.parts.clone(), ..Self::default() }) {
            return self.refuse(
                config,
                "parts",
                "stands beside other keys",
                "Move each into the part that it is for.",
            );
        }
        if self.parts.len() > MAX_PARTS {
            return self.refuse(config, "parts", &format!("has more than {MAX_PARTS} graders"), "Join some.");
        }
        let mut labels = HashSet::new();
        for part in &self.parts {
            if !part.parts.is_empty() {
                return part.refuse(config, "parts", "is inside a part", "List each under [[grader.parts]].");
            }
            if !labels.insert(part.label()) {
                return part.refuse(
                    config,
                    "name",
                    "is that of another part",
                    "Give each part its own name.",
                );
            }
            if !(0.0..=1e9).contains(&part.weight.unwrap_or(1.0)) {
                return part.refuse(config, "weight", "is negative or not a number", "Give 0 or more.");
            }
            if part.pairwise {
                return part.refuse(
                    config,
                    "pairwise",
                    "would overrule the other parts",
                    "Use it on a judge that grades alone.",
                );
            }
        }
        if self.parts.iter().all(|part| part.weight == Some(0.0)) {
            return self.refuse(config, "parts", "has no weight above 0", "Raise the weight of one.");
        }
        Ok(())
    }

    fn validate_conventions(&self, config: &Config) -> Result<(), InputError> {
        let Some(path) = &self.conventions else { return Ok(()) };
        if !self.rubric.is_empty() || self.rubric_column.is_some() || self.pairwise {
            let remedy = "Give each its own judge under [[grader.parts]].";
            return self.refuse(config, "conventions", "stands beside a rubric or `pairwise`", remedy);
        }
        let real = |path: PathBuf| path.canonicalize().unwrap_or(path);
        let (file, folder) = (real(config.root.join(path)), real(config.harness_folder()));
        let is_edited = match file.strip_prefix(&folder) {
            Err(_) => false,
            Ok(_) if file.starts_with(real(config.state_folder())) => false,
            Ok(name) => {
                config.include.is_empty() || Patterns::new(&config.include)?.matches(&name.to_string_lossy())
            }
        };
        if is_edited {
            let remedy = format!("Copy {} to .lorimer/conventions.md, and name that.", path.display());
            return self.refuse(
                config,
                "conventions",
                "is part of the harness, which editors change",
                &remedy,
            );
        }
        Ok(())
    }

    fn validate_options(&self, config: &Config) -> Result<(), InputError> {
        let refuse = |key: &str, problem: &str, remedy: &str| self.refuse(config, key, problem, remedy);
        if self.kind == GraderKind::Reward && config.environment.is_none() {
            return refuse("kind", "is `reward`, but there is no environment", "Add an [environment] table.");
        }
        if self.kind == GraderKind::Command && self.command.is_empty() {
            return refuse(
                "command",
                "is missing or empty",
                "Add a line such as command = [\"python3\", \"script.py\"].",
            );
        }
        let options = [
            ("command", !self.command.is_empty(), GraderKind::Command),
            ("calls_judge", self.calls_judge, GraderKind::Command),
            ("pattern", self.pattern.is_some(), GraderKind::Regex),
            ("tolerance", self.tolerance.is_some(), GraderKind::Number),
            ("rubric", !self.rubric.is_empty(), GraderKind::Judge),
            ("rubric_column", self.rubric_column.is_some(), GraderKind::Judge),
            ("conventions", self.conventions.is_some(), GraderKind::Judge),
            ("guidance", self.guidance.is_some(), GraderKind::Judge),
            ("evidence", self.evidence.is_some(), GraderKind::Judge),
            ("max_chars", self.max_chars.is_some(), GraderKind::Judge),
            ("pairwise", self.pairwise, GraderKind::Judge),
            ("required", !self.required.is_empty(), GraderKind::ToolCalls),
            ("forbidden", !self.forbidden.is_empty(), GraderKind::ToolCalls),
            ("required_column", self.required_column.is_some(), GraderKind::ToolCalls),
            ("forbidden_column", self.forbidden_column.is_some(), GraderKind::ToolCalls),
            ("ordered", self.ordered, GraderKind::ToolCalls),
        ];
        if let Some((key, _, kind)) =
            options.into_iter().find(|(_, is_given, kind)| *is_given && *kind != self.kind)
        {
            return refuse(
                key,
                "would not be used",
                &format!("Set kind = \"{}\", or remove the line.", kind.name()),
            );
        }
        self.validate_conventions(config)?;
        if let Some(Err(error)) = self.pattern.as_deref().map(regex::Regex::new) {
            return refuse(
                "pattern",
                &format!("is not a regular expression: {error}"),
                "Correct the pattern.",
            );
        }
        if !self.tolerance.is_none_or(|amount| amount.is_finite() && amount >= 0.0) {
            return refuse("tolerance", "is negative or not a number", "Give 0 or more.");
        }
        if self.seconds.is_some_and(|seconds| !(1..=super::sections::MAX_SECONDS).contains(&seconds)) {
            return refuse(
                "seconds",
                "is out of range",
                &format!("Give a number from 1 to {}.", super::sections::MAX_SECONDS),
            );
        }
        if self.evidence.as_ref().is_some_and(Vec::is_empty) {
            return refuse("evidence", "is empty", "List some of \"answer\", \"files\" and \"trace\".");
        }
        if self.max_chars.is_some_and(|chars| !(1000..=4_000_000).contains(&chars)) {
            return refuse("max_chars", "is out of range", "Give a number from 1000 to 4000000.");
        }
        Ok(())
    }
}

pub(super) fn validate(config: &Config) -> Result<(), InputError> {
    config.grader.validate_parts(config)?;
    config.grader.each().iter().try_for_each(|grader| grader.validate_options(config))
}
