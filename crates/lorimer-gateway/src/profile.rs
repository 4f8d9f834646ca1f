//! What a vendor's model accepts, told from its name.
//!
//! A version newer than any listed here is taken to behave as the newest. Of a name that says nothing, such as a
//! gateway's alias, nothing is assumed, and the [`Dialect`](crate::wire::dialect::Dialect) is learnt from its refusals.

use std::sync::LazyLock;

use lorimer_core::config::Effort::{self, High, Low, Max, Medium, Minimal, Xhigh};
use regex::Regex;

const OFF: Effort = Effort::None;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Family {
    Claude,
    Gpt,
    Gemini,
    #[default]
    Unknown,
}

/// When a model takes `temperature` and `top_p`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Sampling {
    #[default]
    Always,
    UnlessThinking,
    Never,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Profile {
    pub family: Family,
    /// The longest reply that it can write, where that is known.
    pub max_output: Option<u64>,
    /// The levels that it takes, lowest first. A known model with none does not reason.
    efforts: &'static [Effort],
    pub thinks_by_default: bool,
    /// It takes a number of thinking tokens in place of a level.
    pub takes_budget: bool,
    sampling: Sampling,
    pub rejects_forced_tool: bool,
    /// A thinking block is valid only after the very conversation in which it was written.
    pub binds_thinking: bool,
    /// Chat Completions refuses it, at least with tools.
    pub needs_responses: bool,
    /// Writing to its prompt cache costs more than plain input, so requests mark what is worth it.
    pub bills_cache_writes: bool,
}

/// A major and a minor number, which compare in order.
type Version = (u32, u32);

impl Profile {
    /// `name` may have a reseller's prefix, as in `us.anthropic.claude-opus-5-6` or `openai/gpt-6-sol`.
    pub fn of(name: &str) -> Self {
        static NAME: LazyLock<Option<Regex>> = LazyLock::new(|| {
            let version = r"(?:(\d{1,2})(?:[.-](\d))?(?:\D|$))?";
            Regex::new(&format!(r"(?:^|[/.:])(claude-(?:[a-z]+-)?|gpt-|gemini-|o){version}")).ok()
        });
        let name = name.to_lowercase();
        for found in NAME.iter().flat_map(|pattern| pattern.captures_iter(&name)) {
            let number = |group| found.get(group).and_then(|digits| digits.as_str().parse().ok());
            let version = number(2).map(|major| (major, number(3).unwrap_or(0)));
            match (&found[1], version) {
                ("gpt-", Some(version)) => return Self::gpt(&name, version),
                ("gemini-", _) => return Self::gemini(&name, version.unwrap_or((4, 0))),
                ("o", Some((1 | 3 | 4, _))) => return Self::gpt_reasoning(&[Low, Medium, High], true),
                (prefix, Some(version)) if prefix.starts_with("claude") => {
                    return Self::claude(&name, version);
                }
                _ => {}
            }
        }
        Self::default()
    }

    fn claude(name: &str, version: Version) -> Self {
        let is_top_tier = name.contains("fable") || name.contains("mythos");
        let is_haiku = name.contains("haiku");
        let can_stop_thinking = !is_top_tier && (version < (5, 5) || (is_haiku && version == (5, 5)));
        let is_strict = version >= if is_top_tier { (5, 1) } else { (5, 5) };
        Self {
            family: Family::Claude,
            max_output: Some(match version {
                _ if version >= (4, 6) => 128_000,
                (4, 0 | 1) if name.contains("opus") => 32_000,
                _ if version >= (3, 7) => 64_000,
                (3, 5) => 8192,
                _ => 4096,
            }),
            efforts: match version {
                _ if !can_stop_thinking => &[Low, Medium, High, Xhigh, Max],
                _ if version >= (4, 7) => &[OFF, Low, Medium, High, Xhigh, Max],
                (4, 6) => &[OFF, Low, Medium, High, Max],
                _ if version >= (3, 7) => &[OFF, Minimal, Low, Medium, High],
                _ => &[],
            },
            thinks_by_default: version >= (5, 0),
            takes_budget: version < (4, 6),
            sampling: if version >= (4, 7) { Sampling::Never } else { Sampling::UnlessThinking },
            rejects_forced_tool: is_strict && !(is_haiku && version == (5, 5)),
            binds_thinking: is_strict,
            needs_responses: false,
            bills_cache_writes: true,
        }
    }

    fn gpt(name: &str, version: Version) -> Self {
        let is = |variant: &str| name.contains(variant);
        // Azure writes 3.5 as `35`.
        if version < (5, 0) || version.0 == 35 || (version == (5, 0) && is("-chat")) {
            let max_output = match version {
                (4, 1) => 32_768,
                _ if is("gpt-4o") || version == (5, 0) => 16_384,
                _ => 4096,
            };
            return Self { family: Family::Gpt, max_output: Some(max_output), ..Self::default() };
        }
        let (efforts, thinks_by_default): (&'static [Effort], _) = match version {
            (5, 0) if is("-pro") => (&[High], true),
            _ if is("-pro") => (&[Medium, High, Xhigh], true),
            _ if is("-chat") => (&[Medium], true),
            (5, 0 | 1) if is("-codex") => (&[Low, Medium, High], true),
            (5, 0) => (&[Minimal, Low, Medium, High], true),
            (5, 1) => (&[OFF, Low, Medium, High], false),
            (5, 2..=5) => (&[OFF, Low, Medium, High, Xhigh], version == (5, 5)),
            (5, _) => (&[OFF, Low, Medium, High, Xhigh, Max], true),
            (6, 0 | 1) if is("-terra") || is("-luna") => (&[OFF, Low, Medium, High, Xhigh, Max], true),
            (6, 0) if is("-sol") => (&[OFF, Low, Medium, High, Xhigh, Max], true),
            _ => (&[Low, Medium, High, Xhigh, Max], true),
        };
        Self {
            max_output: Some(if is("-chat") { 16_384 } else { 128_000 }),
            needs_responses: version >= (5, 4) || is("-pro") || is("-codex"),
            bills_cache_writes: version >= (5, 6),
            ..Self::gpt_reasoning(efforts, thinks_by_default)
        }
    }

    fn gpt_reasoning(efforts: &'static [Effort], thinks_by_default: bool) -> Self {
        Self {
            family: Family::Gpt,
            efforts,
            thinks_by_default,
            sampling: Sampling::UnlessThinking,
            ..Self::default()
        }
    }

    fn gemini(name: &str, version: Version) -> Self {
        let is = |variant: &str| name.contains(variant);
        let efforts: &'static [Effort] = match version {
            _ if version < (2, 5) => &[],
            (2, _) if is("-pro") => &[Minimal, Low, Medium, High],
            (2, _) => &[OFF, Minimal, Low, Medium, High],
            (3, 0) if is("-pro") => &[Low, High],
            (3, 0..=6) if is("-flash") => &[Minimal, Low, Medium, High],
            _ if is("-helium") => &[Minimal, Low, Medium, High, Xhigh],
            _ if is("-hydrogen") || is("-neon") => &[Low, Medium, High, Xhigh],
            _ => &[Low, Medium, High],
        };
        Self {
            family: Family::Gemini,
            max_output: Some(if version < (2, 5) { 8192 } else { 65_535 }),
            efforts,
            thinks_by_default: version >= (2, 5) && !is("flash-lite"),
            takes_budget: version < (3, 0),
            ..Self::default()
        }
    }

    pub fn is_known(&self) -> bool {
        self.family != Family::Unknown
    }

    /// The level to send in place of `wanted`, or `None` for a model that does not reason.
    pub fn nearest_effort(&self, wanted: Effort) -> Option<Effort> {
        if !self.is_known() {
            return Some(wanted);
        }
        self.efforts.iter().find(|level| **level >= wanted).or(self.efforts.last()).copied()
    }

    /// One of OpenAI's reasoning models, which take neither `stop` nor `max_tokens` on Chat Completions.
    pub fn is_reasoning_gpt(&self) -> bool {
        self.family == Family::Gpt && !self.efforts.is_empty()
    }

    pub fn thinks(&self, effort: Option<Effort>) -> bool {
        effort.map_or(self.thinks_by_default, |effort| effort != OFF)
    }

    pub fn takes_sampling(&self, effort: Option<Effort>) -> bool {
        match self.sampling {
            Sampling::Always => true,
            Sampling::UnlessThinking => !self.thinks(effort),
            Sampling::Never => false,
        }
    }

    pub fn takes_forced_tool(&self, effort: Option<Effort>) -> bool {
        let has_budget = self.family == Family::Claude && self.takes_budget && self.thinks(effort);
        !self.rejects_forced_tool && !has_budget
    }
}

/// The smallest budget that Claude takes.
pub(crate) const MIN_THINKING: u64 = 1024;

/// The thinking tokens that stand for each level, for models and clients that count them.
const BUDGETS: [(Effort, u64); 5] = [(OFF, 0), (Minimal, 1024), (Low, 2048), (Medium, 8192), (High, 16_000)];

pub(crate) fn budget_of(effort: Effort) -> u64 {
    BUDGETS.iter().rfind(|(level, _)| *level <= effort).map_or(0, |(_, tokens)| *tokens)
}

pub(crate) fn effort_of(budget: u64) -> Effort {
    BUDGETS.iter().find(|(_, tokens)| *tokens >= budget).map_or(High, |(level, _)| *level)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_known_under_any_resellers_spelling() {
        for name in ["claude-opus-5-6", "anthropic/claude-opus-5.6", "us.anthropic.claude-opus-5-6-v1:0"] {
            assert!(Profile::of(name).binds_thinking, "{name}");
        }
        for (name, max_output) in [
            ("claude-3-5-haiku-20241022", 8192),
            ("claude-opus-4-20250514", 32_000),
            ("claude-haiku-4-5@20251001", 64_000),
            ("gpt-4o-mini", 16_384),
            ("gpt-35-turbo", 4096),
            ("gpt-4-0613", 4096),
            ("models/gemini-2.0-flash", 8192),
        ] {
            assert_eq!(Profile::of(name).max_output, Some(max_output), "{name}");
        }
        assert!(Profile::of("openai/gpt-6.2-sol").needs_responses);
        assert!(!Profile::of("gpt-5-2025-08-07").needs_responses);
        assert!(Profile::of("openai/o3-mini").is_reasoning_gpt());
        for name in ["openai/gpt-oss-120b", "olmo-3", "Qwen/Qwen3.5-9B", "claude-fast", "smart"] {
            assert_eq!(Profile::of(name).family, Family::Unknown, "{name}");
        }
    }
}
