//! The eight components that mean the same under every runner, and how each is rendered.
//!
//! Four are always-on text. The others are skills, sub-agents, scripts and plugins.

use lorimer_core::InputError;
use lorimer_core::harness::{Harness, SPEC_FILE, SYSTEM_FILE, interpreter};
use serde::Deserialize;

pub use crate::tools::skills::{LISTED_CHARS, SKILL_FILE, is_one_skill, is_skill_listed};
use crate::tools::{Skill, frontmatter};

/// The always-on text, in the order in which it is sent. The first two both name the system prompt.
pub const ALWAYS_ON: [&str; 5] = [
    SYSTEM_FILE,
    "systemprompt.md",
    "guardrails.md",
    "tool_descriptions/tool_guidance.md",
    "LongTermMEMORY.md",
];
/// Hooks in the form that Codex and Claude Code share.
pub const HOOKS_FILE: &str = "plugin/hooks.json";

const MAX_SCRIPTS_LISTED: usize = 50;

/// A sub-agent, as far as every runner understands one.
pub(crate) struct Helper {
    pub name: String,
    pub description: String,
    pub prompt: String,
}

/// The always-on text. With `has_shell`, it ends with a list of the scripts that nothing else points to.
pub fn instructions(harness: &Harness, has_shell: bool) -> Result<String, InputError> {
    let mut parts = Vec::from_iter(Skill::whole(harness)?.map(|skill| skill.as_instructions()));
    for path in ALWAYS_ON {
        parts.extend(text_of(harness, path)?);
    }
    if has_shell {
        parts.extend(script_list(harness, &parts.concat()));
    }
    Ok(parts.join("\n\n"))
}

/// A file's text, unless it is absent or blank.
pub(crate) fn text_of(harness: &Harness, path: &str) -> Result<Option<String>, InputError> {
    Ok(harness.prompt(path)?.map(|text| text.trim_end().to_owned()).filter(|text| !text.is_empty()))
}

/// The files under `folder`, by their paths within it. A README at its top only holds the folder's place.
pub(crate) fn within<'a>(harness: &'a Harness, folder: &'a str) -> impl Iterator<Item = &'a str> {
    let inner = harness.files().keys().filter_map(move |path| path.strip_prefix(folder)?.strip_prefix('/'));
    inner.filter(|name| *name != "README.md")
}

/// The name and path of each sub-agent: `agents/NAME.md` or `sub_agents/NAME/AGENT.md`.
pub(crate) fn sub_agent_files(harness: &Harness) -> Result<Vec<(&str, String)>, InputError> {
    let mut found: Vec<(&str, String)> = Vec::new();
    for (folder, ending) in [("agents", ".md"), ("sub_agents", "/AGENT.md")] {
        let names = within(harness, folder).filter_map(|path| path.strip_suffix(ending));
        for name in names.filter(|name| !name.contains('/')) {
            let path = format!("{folder}/{name}{ending}");
            if let Some((_, other)) = found.iter().find(|(known, _)| *known == name) {
                let problem = format!("{other} is a sub-agent of the same name");
                return Err(InputError::new(problem, "Remove or rename one.").in_file(path));
            }
            found.push((name, path));
        }
    }
    Ok(found)
}

pub(crate) fn sub_agents(harness: &Harness) -> Result<Vec<Helper>, InputError> {
    #[derive(Deserialize)]
    struct Settings {
        name: Option<String>,
        description: String,
    }
    let read = |(name, path): (&str, String)| {
        let (Settings { name: given, description }, prompt) = frontmatter::read(harness, &path)?;
        frontmatter::check(harness, &path, name, given.as_deref().unwrap_or(name), &description)?;
        Ok(Helper { name: name.to_owned(), description, prompt })
    };
    sub_agent_files(harness)?.into_iter().map(read).collect()
}

fn script_list(harness: &Harness, said: &str) -> Option<String> {
    let wired = [SPEC_FILE, HOOKS_FILE].map(|path| harness.text(path).unwrap_or_default()).concat();
    let unknown =
        within(harness, "scripts").filter(|name| !name.contains('/') && !name.starts_with(['.', '_']));
    let lines: Vec<String> = (unknown.map(|name| format!("scripts/{name}")))
        .filter(|path| !wired.contains(path) && !said.contains(&format!("LORIMER_HARNESS/{path}")))
        .take(MAX_SCRIPTS_LISTED)
        .map(|path| {
            let program = interpreter(&path).filter(|_| !harness.files()[&path].is_runnable());
            let program = program.map(|program| format!("{program} ")).unwrap_or_default();
            let summary = harness.text(&path).as_deref().and_then(summary);
            let summary = summary.map(|summary| format!(": {summary}")).unwrap_or_default();
            format!("- `{program}$LORIMER_HARNESS/{path}`{summary}")
        })
        .collect();
    (!lines.is_empty()).then(|| format!("Scripts that you can run from the shell:\n{}", lines.join("\n")))
}

/// The first line of the comment or docstring that opens a script.
fn summary(source: &str) -> Option<String> {
    let mut lines = source.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("#!"));
    let first = lines.next()?;
    let rest = ["\"\"\"", "'''", "#", "//"].iter().find_map(|mark| first.strip_prefix(mark))?;
    let line = if rest.is_empty() { lines.next()? } else { rest };
    Some(lorimer_core::text::one_line(line.trim_end_matches("\"\"\"").trim_end_matches("'''"), 200))
}
