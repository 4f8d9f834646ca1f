//! Which agent CLI a repository is set up for, and which model goes with it.

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

use lorimer_core::decode;
use serde_json::Value;

const ANTHROPIC_MODEL: &str = "anthropic/claude-sonnet-5-5";
const OPENAI_MODEL: &str = "openai/gpt-6.1-sol";

/// What `--runner` can name.
#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Runner {
    Codex,
    Claude,
    Opencode,
    Builtin,
}

/// An agent CLI that `init` can set up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cli {
    Codex,
    Claude,
    Opencode,
}

impl Runner {
    pub fn cli(self) -> Option<Cli> {
        match self {
            Self::Codex => Some(Cli::Codex),
            Self::Claude => Some(Cli::Claude),
            Self::Opencode => Some(Cli::Opencode),
            Self::Builtin => None,
        }
    }
}

impl Cli {
    /// The one that most of the agent files belong to. Of equals, one that is installed.
    pub fn fitting(root: &Path, found: &BTreeSet<String>) -> Self {
        let all = [Self::Codex, Self::Claude, Self::Opencode];
        let weight = |cli: Self, name: &str| match name {
            _ if !found.contains(name) => 0,
            // Several CLIs read these. A link to them shows that its own CLI is in use too.
            "AGENTS.md" | ".agents" => 1,
            "CLAUDE.md" if root.join(name).is_symlink() => 1,
            _ => 2 + usize::from(cli == Self::Opencode),
        };
        let fit = |cli: &Self| {
            let own: usize = cli.own().iter().map(|name| weight(*cli, name)).sum();
            (own, cli.is_installed())
        };
        all.into_iter().rev().max_by_key(fit).unwrap_or(Self::Codex)
    }

    /// As a runner, an editor and a command.
    pub fn name(self) -> &'static str {
        match self {
            Self::Codex => "codex",
            Self::Claude => "claude",
            Self::Opencode => "opencode",
        }
    }

    /// Where it reads first, and so where an editor may start a file. Its instructions come first.
    pub fn own(self) -> &'static [&'static str] {
        match self {
            Self::Codex => &["AGENTS.md", ".agents", ".codex"],
            Self::Claude => &["CLAUDE.md", ".claude", ".mcp.json"],
            Self::Opencode => &["AGENTS.md", ".opencode", "opencode.json"],
        }
    }

    /// What else it reads.
    pub fn borrowed(self) -> &'static [&'static str] {
        match self {
            Self::Codex => &[],
            Self::Claude => &["AGENTS.md"],
            Self::Opencode => &["CLAUDE.md", "opencode.jsonc", ".agents", ".claude"],
        }
    }

    /// Where it keeps a sign-in that it may use in place of a key.
    pub fn sign_in(self) -> Option<&'static str> {
        match self {
            Self::Codex => Some("~/.codex/auth.json"),
            Self::Claude => Some("~/.claude/.credentials.json"),
            Self::Opencode => None,
        }
    }

    /// Its `harness.toml`.
    pub fn spec(self) -> String {
        format!("runner = \"{}\"\n", self.name())
    }

    pub fn is_installed(self) -> bool {
        env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|it| it.join(self.name()).is_file())
    }

    /// The model that the repository's own settings name, or else the vendor's everyday one.
    pub fn model(self, root: &Path) -> String {
        let read = |path: &str| decode::lossy(&fs::read(root.join(path)).unwrap_or_default());
        let in_json = |path: &str| {
            let settings: Value = serde_json::from_str(&read(path)).ok()?;
            settings["model"].as_str().map(str::to_owned)
        };
        let named = match self {
            Self::Codex => (read(".codex/config.toml").parse::<toml::Table>().ok())
                .filter(|settings| !settings.contains_key("model_provider"))
                .and_then(|settings| Some(format!("openai/{}", settings.get("model")?.as_str()?))),
            Self::Claude => in_json(".claude/settings.json")
                .filter(|name| name.starts_with("claude-"))
                .map(|name| format!("anthropic/{}", name.split('[').next().unwrap_or(&name))),
            Self::Opencode => in_json("opencode.json")
                .map(|name| name.replace("google/", "gemini/"))
                .filter(|name| ["openai/", "anthropic/", "gemini/"].iter().any(|it| name.starts_with(it))),
        };
        let prefers_openai =
            self == Self::Codex || (self == Self::Opencode && env::var_os("ANTHROPIC_API_KEY").is_none());
        named.unwrap_or_else(|| if prefers_openai { OPENAI_MODEL } else { ANTHROPIC_MODEL }.to_owned())
    }
}
