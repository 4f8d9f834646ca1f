//! Tells what a person wrote from what an agent CLI sent in their name.

use lorimer_core::atif::Source;

/// The tags in which the CLIs wrap what they add to a user's turn.
const TAGS: [&str; 24] = [
    "system-reminder",
    "task-notification",
    "teammate-message",
    "user-prompt-submit-hook",
    "user-memory-input",
    "local-command-caveat",
    "local-command-stdout",
    "local-command-stderr",
    "bash-input",
    "bash-stdout",
    "bash-stderr",
    "ide_opened_file",
    "ide_selection",
    "ide_diagnostics",
    "environment_context",
    "user_instructions",
    "user_shell_command",
    "user_action",
    "subagent_notification",
    "turn_aborted",
    "hook_prompt",
    "recommended_plugins",
    "goal_context",
    "skill",
];
/// How a text starts that is wholly the CLI's. `<command-name>` first is a command that no model is asked about.
const OPENINGS: [&str; 8] = [
    "# AGENTS.md instructions",
    "<command-name>",
    "[Request interrupted by user",
    "Caveat: The messages below were generated",
    "Base directory for this skill: ",
    "This session is being continued from a previous conversation",
    "Another language model started to solve this problem",
    "Called the Read tool with the following input",
];
/// Codex's editor extension lists the open files before this heading.
const IDE_REQUEST: &str = "## My request for Codex:\n";

/// The parts of a text in a user's turn, each with who it is from.
pub(crate) fn split(text: &str) -> Vec<(Source, String)> {
    let (mut rest, mut parts, mut after) = (text.trim(), Vec::new(), Vec::new());
    while let Some(end) = TAGS.iter().find_map(|tag| leading(rest, tag)) {
        parts.push((Source::System, rest[..end].to_owned()));
        rest = rest[end..].trim_start();
    }
    while let Some(start) =
        rest.strip_suffix("</system-reminder>").and_then(|it| it.rfind("<system-reminder>"))
    {
        after.push((Source::System, rest[start..].to_owned()));
        rest = rest[..start].trim_end();
    }
    if rest.starts_with("# Context from my IDE")
        && let Some((context, request)) = rest.split_once(IDE_REQUEST)
    {
        parts.push((Source::System, context.to_owned()));
        rest = request.trim_start();
    }
    if OPENINGS.iter().any(|opening| rest.starts_with(opening)) {
        parts.push((Source::System, rest.to_owned()));
    } else if let Some(name) = inside(rest, "command-name").filter(|_| rest.starts_with("<command-message>"))
    {
        let typed = format!("{name} {}", inside(rest, "command-args").unwrap_or_default());
        parts.push((Source::User, typed.trim_end().to_owned()));
    } else if !rest.is_empty() {
        parts.push((Source::User, rest.to_owned()));
    }
    parts.extend(after.into_iter().rev());
    parts
}

/// Where the element ends with which `text` starts, if it has this tag.
fn leading(text: &str, tag: &str) -> Option<usize> {
    text.strip_prefix('<')?.strip_prefix(tag).filter(|rest| rest.starts_with(['>', ' ']))?;
    let close = format!("</{tag}>");
    Some(text.find(&close)? + close.len())
}

fn inside<'a>(text: &'a str, tag: &str) -> Option<&'a str> {
    Some(text.split_once(&format!("<{tag}>"))?.1.split_once(&format!("</{tag}>"))?.0.trim())
}
