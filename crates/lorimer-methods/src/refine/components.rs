//! The eight components of a harness, told apart by their paths. `Prompts` stands for four of them.

use std::collections::{BTreeMap, BTreeSet};

use lorimer_core::harness::{Harness, SPEC_FILE};
use serde::{Deserialize, Serialize};

/// A kind of file in a harness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Component {
    /// The four kinds of always-on text: system prompt, guardrails, tool guidance and memory.
    Prompts,
    Skills,
    SubAgents,
    Scripts,
    /// Hooks into the agent's loop, and the settings that switch them on.
    Plugins,
}

/// Where each component may be: in the portable form, in the built-in runner's, and in each agent CLI's own.
const FOLDERS: [(Component, &[&str]); 4] = [
    (
        Component::Skills,
        &["skills/", ".agents/skills/", ".codex/skills/", ".claude/skills/", ".opencode/skills/"],
    ),
    (
        Component::SubAgents,
        &[
            "sub_agents/",
            "agents/",
            ".codex/agents/",
            ".claude/agents/",
            ".opencode/agent/",
            ".opencode/agents/",
        ],
    ),
    (Component::Scripts, &["scripts/", "tools/"]),
    (Component::Plugins, &["plugin/", "processors/", ".codex/", ".claude/", ".opencode/"]),
];
const OWN_PROMPTS: [&str; 2] = ["AGENTS.md", "CLAUDE.md"];

impl Component {
    pub fn name(self) -> &'static str {
        match self {
            Self::Prompts => "prompts",
            Self::Skills => "skills",
            Self::SubAgents => "sub-agents",
            Self::Scripts => "scripts",
            Self::Plugins => "plugins",
        }
    }

    /// The component that a file belongs to, and its path within that component's folder.
    pub fn of(path: &str) -> Option<(Self, &str)> {
        if lorimer_runtime::portable::ALWAYS_ON.contains(&path) || OWN_PROMPTS.contains(&path) {
            return Some((Self::Prompts, path));
        }
        if [SPEC_FILE, "opencode.json", "opencode.jsonc", ".mcp.json"].contains(&path) {
            return Some((Self::Plugins, path));
        }
        let within = |(component, folders): &(Self, &[&str])| {
            Some((*component, folders.iter().find_map(|folder| path.strip_prefix(folder))?))
        };
        FOLDERS.iter().find_map(within)
    }

    /// `adopted`, with this component put back as `base` has it. A skill's own scripts count as scripts too.
    pub fn strip(self, adopted: &Harness, base: &Harness) -> Harness {
        let goes = |path: &str| match Self::of(path) {
            Some((Self::Skills, inner)) if self == Self::Scripts => inner.contains("/scripts/"),
            found => found.is_some_and(|(component, _)| component == self),
        };
        let kept = adopted.files().iter().filter(|(path, _)| !goes(path));
        let restored = base.files().iter().filter(|(path, _)| goes(path));
        Harness::new(kept.chain(restored).map(|(path, file)| (path.clone(), file.clone())).collect())
    }
}

/// How many of each component a harness has.
pub fn count(harness: &Harness) -> BTreeMap<Component, usize> {
    let found = harness.files().keys().filter_map(|path| Component::of(path));
    let found = found.filter(|(_, inner)| !["README.md", SPEC_FILE].contains(inner));
    let names: BTreeSet<_> = found.map(|(component, inner)| (component, inner.split('/').next())).collect();
    let mut counts = BTreeMap::new();
    names.into_iter().for_each(|(component, _)| *counts.entry(component).or_default() += 1);
    counts
}

pub(super) fn is_name(name: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.len() <= 64 && name.starts_with(plain) && name.chars().all(|c| plain(c) || "_-".contains(c))
}
