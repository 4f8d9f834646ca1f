//! `harness.toml`: what it may say, and how it is edited and merged.

mod edit;
mod entry;
mod merge;
mod order;
pub mod schema;

use std::collections::BTreeMap;

use lorimer_core::harness::{Harness, SPEC_FILE};
use lorimer_core::toml_file::TomlFile;
use lorimer_core::{InputError, nearest};
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::edit::Edit;
pub use self::entry::ProcessorEntry;
pub use self::merge::{Conflict, MergeError, merge};
pub(crate) use self::order::{Placing, arrange};
use crate::clis::{self, Cli};
use crate::{portable, tools};

const MAX_PROCESSORS: usize = 100;
/// A program's default for `steps`. Every call of its own counts, so it needs more than the built-in loop.
const PROGRAM_STEPS: u32 = 500;
/// A week, which keeps every deadline within what a clock can hold.
const MAX_SECONDS: u64 = 7 * 24 * 3600;

/// A harness's `harness.toml`, checked.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Spec {
    pub runner: Runner,
    pub command: Vec<String>,
    /// Built-in tools by name, and Python files of tools by path.
    pub tools: Vec<String>,
    pub tool_format: ToolFormat,
    pub limits: Limits,
    pub memory: Option<MemorySpec>,
    pub mcp: BTreeMap<String, McpSpec>,
    /// As listed, which is not always the order in which they run.
    #[schemars(with = "Vec<serde_json::Value>")]
    pub processors: Vec<ProcessorEntry>,
    #[serde(skip)]
    pub(crate) file: TomlFile,
}

/// What runs a harness.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Runner {
    #[default]
    Builtin,
    Command,
    Codex,
    Claude,
    Opencode,
}

impl Runner {
    pub fn cli(self) -> Option<Cli> {
        match self {
            Self::Builtin | Self::Command => None,
            Self::Codex => Some(Cli::Codex),
            Self::Claude => Some(Cli::Claude),
            Self::Opencode => Some(Cli::Opencode),
        }
    }
}

/// How tools are offered to the model, and how it calls them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ToolFormat {
    /// `Text` for a `local/` model, and otherwise `Native`.
    #[default]
    Auto,
    Native,
    Text,
}

/// How much one rollout may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// Model calls: those of the conversation or, for a program, all that it makes.
    pub steps: u32,
    /// Time spent waiting for a turn at the model does not count.
    pub seconds: u64,
    /// The limit on each reply.
    pub max_tokens: Option<u64>,
    /// The limit on each call of a script or an MCP server.
    pub script_seconds: u64,
}

impl Limits {
    /// How many model calls a rollout's scripts may make between them.
    pub(crate) fn script_calls(&self) -> u64 {
        10 * u64::from(self.steps.max(10))
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { steps: 50, seconds: 600, max_tokens: None, script_seconds: 60 }
    }
}

/// How a harness with a memory learns from the examples.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MemorySpec {
    pub mode: MemoryMode,
    pub epochs: usize,
    pub batch: usize,
}

impl Default for MemorySpec {
    fn default() -> Self {
        Self { mode: MemoryMode::default(), epochs: 1, batch: 1 }
    }
}

/// Whether a memory predicts each example before it is shown the answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MemoryMode {
    /// Predicts each example before it learns the answer.
    #[default]
    Online,
    /// Is given the answers outright.
    Offline,
}

/// An MCP server. With no `command`, it is the one that `lorimer.toml` declares under the same name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct McpSpec {
    pub command: Vec<String>,
    /// The server's tools to offer. Empty means all.
    pub tools: Vec<String>,
}

impl Spec {
    /// Reads and checks a harness's `harness.toml`. A harness without one has the defaults.
    pub fn of(harness: &Harness) -> Result<Self, InputError> {
        let Some(source) = harness.files().get(SPEC_FILE) else {
            if portable::is_one_skill(harness) {
                // A skill expects to read its own files, and to run its scripts.
                let file = TomlFile { path: SPEC_FILE.into(), text: String::new() };
                return Ok(Self { file, tools: vec!["shell".to_owned()], ..Self::default() });
            }
            if (portable::ALWAYS_ON.iter().chain(&[crate::variants::FILE_NAME]))
                .any(|name| harness.files().contains_key(*name))
            {
                let file = TomlFile { path: SPEC_FILE.into(), text: String::new() };
                return Ok(Self { file, ..Self::default() });
            }
            let problem = match harness.files().len() {
                0 => "the harness folder is empty",
                _ => "the harness folder has neither system.md nor harness.toml",
            };
            let remedy = "Put the agent's instructions in system.md. To run a program of your own, add a \
                          harness.toml with runner = \"command\" and command = [\"python3\", \"agent.py\"].";
            let for_cli = "Add a harness.toml that says which program reads it: runner = \"codex\", \"claude\" or \
                           \"opencode\".";
            let is_for_cli =
                ["AGENTS.md", "CLAUDE.md"].iter().any(|name| harness.files().contains_key(*name));
            return Err(InputError::new(problem, if is_for_cli { for_cli } else { remedy }));
        };
        let file = TomlFile::from_bytes(SPEC_FILE, &source.bytes)?;
        let mut spec = Self { file: file.clone(), ..file.parse().map_err(explain_address)? };
        let gives_steps =
            |table: toml::Table| table.get("limits").is_some_and(|it| it.get("steps").is_some());
        if spec.runner != Runner::Builtin && !gives_steps(file.parse()?) {
            spec.limits.steps = PROGRAM_STEPS;
        }
        spec.check_runner()?;
        spec.check_ranges()?;
        spec.check_tools(harness)?;
        if let Some(cli) = spec.runner.cli() {
            clis::check(cli, harness)?;
        }
        for (index, entry) in spec.processors.iter().enumerate() {
            entry.check(harness).map_err(|fault| spec.in_processor(index, fault))?;
        }
        let placings: Vec<Placing> = spec.processors.iter().map(ProcessorEntry::placing).collect();
        arrange(&placings).map_err(|(index, fault)| spec.in_processor(index, fault))?;
        Ok(spec)
    }

    /// An error about the setting at a dotted `key`.
    pub fn error(&self, key: &str, problem: impl Into<String>, remedy: impl Into<String>) -> InputError {
        self.file.error(key, problem, remedy)
    }

    pub(crate) fn in_processor(&self, index: usize, fault: Flaw) -> InputError {
        self.error(&format!("processors.{index}.{}", fault.key), fault.problem, fault.remedy)
    }

    fn check_runner(&self) -> Result<(), InputError> {
        let (unused, remedy) = match self.runner {
            Runner::Codex | Runner::Claude | Runner::Opencode => (
                vec![
                    ("command", !self.command.is_empty()),
                    ("memory", self.memory.is_some()),
                    ("tools", !self.tools.is_empty()),
                    ("tool_format", self.tool_format != ToolFormat::Auto),
                    ("mcp", !self.mcp.is_empty()),
                    ("processors", !self.processors.is_empty()),
                    ("limits.max_tokens", self.limits.max_tokens.is_some()),
                ],
                "Remove it. An agent CLI takes its tools, hooks and MCP servers from its own settings files.",
            ),
            Runner::Builtin => (
                vec![("command", !self.command.is_empty()), ("memory", self.memory.is_some())],
                "Set runner = \"command\", or remove it.",
            ),
            Runner::Command if self.command.is_empty() => {
                let remedy = "Add a line such as command = [\"python3\", \"agent.py\"].";
                return Err(self.error("runner", "`command` is missing or empty", remedy));
            }
            Runner::Command => (
                vec![
                    ("tools", !self.tools.is_empty()),
                    ("tool_format", self.tool_format != ToolFormat::Auto),
                    ("mcp", !self.mcp.is_empty()),
                    ("processors", !self.processors.is_empty()),
                ],
                "It belongs to the built-in runner. Remove it, or set runner = \"builtin\".",
            ),
        };
        match unused.into_iter().find(|(_, present)| *present) {
            Some((key, _)) => {
                Err(self.error(key, format!("`{key}` would not be used by this runner"), remedy))
            }
            None => Ok(()),
        }
    }

    fn check_ranges(&self) -> Result<(), InputError> {
        if self.processors.len() > MAX_PROCESSORS {
            let problem = format!("there are more than {MAX_PROCESSORS} processors");
            return Err(self.error("processors", problem, "Remove some, or join several into one script."));
        }
        let ranges = [
            ("limits.steps", Some(self.limits.steps.into()), 100_000),
            ("limits.seconds", Some(self.limits.seconds), MAX_SECONDS),
            ("limits.script_seconds", Some(self.limits.script_seconds), MAX_SECONDS),
            ("limits.max_tokens", self.limits.max_tokens, 1_000_000),
            ("memory.epochs", self.memory.map(|memory| memory.epochs as u64), 100),
            ("memory.batch", self.memory.map(|memory| memory.batch as u64), 10_000),
        ];
        match ranges
            .into_iter()
            .find(|(_, value, most)| value.is_some_and(|value| value < 1 || value > *most))
        {
            Some((key, _, most)) => Err(self.error(
                key,
                format!("`{key}` is out of range"),
                format!("Give a number from 1 to {most}."),
            )),
            None => Ok(()),
        }
    }

    fn check_tools(&self, harness: &Harness) -> Result<(), InputError> {
        let mut taken = Vec::new();
        for (index, name) in self.tools.iter().enumerate() {
            let key = format!("tools.{index}");
            let names = tools::names_in(harness, name);
            let twice = self.tools[..index].contains(name).then_some(name);
            if let Some(twice) = twice.or(names.iter().find(|name| taken.contains(*name))) {
                return Err(self.error(
                    &key,
                    format!("the tool `{twice}` is listed twice"),
                    "Remove or rename one.",
                ));
            }
            taken.extend(names);
            if name.ends_with(".py") {
                entry::check_script(harness, name)
                    .map_err(|flaw| self.error(&key, flaw.problem, flaw.remedy))?;
            } else if !tools::NAMES.contains(&name.as_str()) {
                let remedy = format!(
                    "Did you mean `{}`? The built-in tools are: {}. For tools of your own, give the path of a \
                     Python file, such as \"tools/lookup.py\".",
                    nearest(name, tools::NAMES).unwrap_or_default(),
                    tools::NAMES.join(", ")
                );
                return Err(self.error(&key, format!("there is no tool `{name}`"), remedy));
            }
        }
        let is_plain = |name: &str| {
            (1..=32).contains(&name.len())
                && name.bytes().all(|c| c.is_ascii_alphanumeric() || b"_-".contains(&c))
        };
        match self.mcp.keys().find(|name| !is_plain(name)) {
            Some(name) => Err(self.error(
                &format!("mcp.{name}"),
                format!("`{name}` cannot name an MCP server"),
                "Use at most 32 letters, digits, hyphens and underscores.",
            )),
            None => Ok(()),
        }
    }
}

/// An address is network access, which a harness cannot give itself.
fn explain_address(error: InputError) -> InputError {
    if ["unknown key `url`", "unknown key `token_env`"].contains(&error.problem.as_str()) {
        let remedy = "A harness cannot open the network. Declare the server as [mcp.NAME] in lorimer.toml, and \
                      leave a bare [mcp.NAME] here.";
        return InputError { remedy: remedy.to_owned(), ..error };
    }
    error
}

/// What is wrong with one key of a processor's table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Flaw {
    pub key: String,
    pub problem: String,
    pub remedy: String,
}

impl Flaw {
    pub fn new(key: &str, problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { key: key.to_owned(), problem: problem.into(), remedy: remedy.into() }
    }
}
