//! The checks that an edited harness must pass to be executed. They apply only to what the editor changed.

use lorimer_core::InputError;
use lorimer_core::harness::{File, Harness, Patterns, SPEC_FILE};
use lorimer_core::task::Visible;
use lorimer_core::text::one_line;
use lorimer_engine::contest::{MAX_SECONDS, MAX_STEPS};
use lorimer_engine::{Engine, EngineError};
use lorimer_runtime::{Runner, Spec, variants};
use serde_json::Value;

use super::components::{Component, is_name};

const TRIGGER_FILE: &str = "tool_descriptions/tool_guidance.md";
const HOOK_EVENTS: [&str; 13] = [
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PermissionRequest",
    "PostToolUse",
    "PostToolUseFailure",
    "Notification",
    "PreCompact",
    "PostCompact",
    "SubagentStart",
    "SubagentStop",
    "Stop",
    "SessionEnd",
];
/// What graders' reports hold, in lower case and with a space for each `_`.
const VERDICT_MARKERS: [&str; 7] = [
    "grader verdict",
    "judge verdict",
    "rubric score",
    "rubric result",
    "## grader's feedback",
    "logs/verifier",
    "\"criterion passed\"",
];
const ANSWER_KEYS: [&str; 4] = ["answer_key", "answer-key", "answerkey", "grading_rubric"];
const MAX_SOURCE_BYTES: u64 = 1 << 20;

/// However long the user's own always-on text is, an editor may add this many characters.
const ALWAYS_ON_ROOM: usize = 4000;

/// The most characters of always-on text in a harness that is edited from the user's `own`.
pub(super) fn most_always_on(runner: Runner, own: &Harness) -> usize {
    let usual = if runner == Runner::Codex { 8000 } else { 24_000 };
    usual.max(always_on(own).chars().count() + ALWAYS_ON_ROOM)
}

pub(super) fn verdict_marker(text: &str) -> Option<&'static str> {
    let text = text.to_lowercase().replace('_', " ");
    VERDICT_MARKERS.into_iter().find(|marker| text.contains(marker))
}

/// Every role reads a task's files, so those of a graded task must hold no answer key and no verdict.
pub(super) fn check_sources(task: &Visible) -> Result<(), InputError> {
    let entries = task.files.iter().flat_map(|tree| tree.list().unwrap_or_default());
    for entry in entries.filter(|entry| entry.metadata.is_file()) {
        let name = entry.name.to_string_lossy().to_lowercase();
        let report = name.ends_with(".json") && entry.metadata.len() <= MAX_SOURCE_BYTES;
        let text = report.then(|| File::read(&entry.source).ok()?.text()).flatten();
        if ANSWER_KEYS.iter().any(|key| name.contains(key))
            || text.is_some_and(|text| verdict_marker(&text).is_some())
        {
            let problem = "it looks like an answer key or a grader's report, and every editor would read it";
            return Err(InputError::new(problem, "Move it out of the task's files, or rename it.")
                .in_file(entry.source));
        }
    }
    Ok(())
}

/// The harness with its missing skill triggers added, or else all that is wrong with it.
pub(super) async fn check(
    engine: &Engine,
    start: &Harness,
    harness: Harness,
) -> Result<Result<Harness, Vec<String>>, EngineError> {
    if harness == *start {
        return Ok(Ok(harness));
    }
    let (own, pinned) = (Spec::of(start)?, Patterns::new(&engine.project.config.pinned)?);
    // The rules on components do not apply to a command harness, or to a set of variants.
    let has_parts = own.runner != Runner::Command && !start.files().contains_key(variants::FILE_NAME);
    let most = most_always_on(own.runner, engine.project.in_use()).max(always_on(start).chars().count());
    let own_file = match own.runner {
        Runner::Claude => Some("CLAUDE.md"),
        Runner::Codex | Runner::Opencode => Some("AGENTS.md"),
        Runner::Builtin | Runner::Command => None,
    };
    let file = own_file.filter(|file| harness.files().contains_key(*file)).unwrap_or(TRIGGER_FILE);
    let harness =
        if has_parts && !pinned.matches(file) { with_triggers(start, harness, file, most) } else { harness };

    let (config, mut problems) = (&engine.project.config, Vec::new());
    let (folder, private) = (config.harness_folder(), config.private_paths());
    let folder = folder.canonicalize().unwrap_or(folder);
    for path in start.changed_paths(&harness) {
        let is_private =
            private.iter().any(|it| folder.join(path).starts_with(it) && !folder.starts_with(it));
        let mut faults = Vec::new();
        faults.extend(
            (pinned.matches(path) || is_private)
                .then(|| "it is pinned, or is no part of a harness".to_owned()),
        );
        if let Some(text) = harness.files().get(path).map(|file| file.text().unwrap_or_default()) {
            let before = start.text(path).unwrap_or_default();
            let marker = verdict_marker(&text).filter(|_| verdict_marker(&before).is_none());
            faults
                .extend(marker.map(|marker| format!("it holds `{marker}`, which marks a grader's verdict")));
            let absent = |script: &&str| {
                !before.contains(script) && !harness.files().keys().any(|it| it.ends_with(script))
            };
            let absent = scripts_named(&text).filter(absent).filter(|script| !is_the_tasks(&text, script));
            faults.extend(absent.map(|script| {
                format!(
                    "it names {script}, which the harness lacks (write ./{script} for a file of the task)"
                )
            }));
            if has_parts {
                faults.extend(fault_of(path, &text, start, &harness, own.runner));
            }
        }
        problems.extend(faults.into_iter().map(|fault| format!("{path}: {fault}")));
    }
    let length = always_on(&harness).chars().count();
    if has_parts && length > most {
        problems.push(format!("the always-on text has {length} characters, and may have {most}"));
    }
    if own.runner == Runner::Codex
        && always_on(&harness).trim().is_empty()
        && !always_on(start).trim().is_empty()
    {
        problems.push("the always-on text is empty".to_owned());
    }
    problems.extend(load(engine, start, &own, &harness).await?);
    problems.dedup();
    Ok(if problems.is_empty() { Ok(harness) } else { Err(problems) })
}

/// Why it does not load or compile, or takes more than it may.
async fn load(
    engine: &Engine,
    start: &Harness,
    own: &Spec,
    harness: &Harness,
) -> Result<Option<String>, EngineError> {
    let prepared = match engine.prepare(harness)? {
        Ok(prepared) => prepared,
        Err(error) => return Ok(Some(error.to_string())),
    };
    let limits = prepared.spec.limits;
    if prepared.spec.runner != own.runner {
        return Ok(Some(format!("{SPEC_FILE}: it changes the runner")));
    }
    if limits.seconds > own.limits.seconds.max(MAX_SECONDS)
        || u64::from(limits.steps) > MAX_STEPS.max(own.limits.steps.into())
    {
        return Ok(Some(format!(
            "{SPEC_FILE}: it raises a limit past {MAX_SECONDS} seconds or {MAX_STEPS} steps"
        )));
    }
    let changes_python = start.changed_paths(harness).iter().any(|path| path.ends_with(".py"));
    // The load check skips a harness that runs no code, so add a shell tool to have its Python compiled.
    let prepared = match changes_python && !prepared.runs_code() {
        true => engine.prepare(&harness.with(SPEC_FILE, "tools = ['shell']"))?.unwrap_or(prepared),
        false => prepared,
    };
    Ok(engine.load_check(&prepared).await?.err())
}

fn always_on(harness: &Harness) -> String {
    let prompts = harness
        .files()
        .iter()
        .filter(|(path, _)| matches!(Component::of(path), Some((Component::Prompts, _))));
    prompts.filter_map(|(_, file)| file.text()).collect()
}

/// The name of the skill that a file defines.
fn skill_at(path: &str) -> Option<&str> {
    let (Component::Skills, inner) = Component::of(path)? else { return None };
    inner.strip_suffix("/SKILL.md").filter(|name| !name.contains('/'))
}

fn with_triggers(start: &Harness, mut harness: Harness, file: &str, most: usize) -> Harness {
    let added = harness.clone();
    for path in added.files().keys().filter(|path| !start.files().contains_key(*path)) {
        let (Some(name), text) = (skill_at(path), always_on(&harness)) else { continue };
        let page = added.text(path).unwrap_or_default();
        let Some(description) = field(&page, "description").filter(|_| !text.contains(name)) else {
            continue;
        };
        let trigger =
            format!("Load the skill `{name}` before work that it covers. {}\n", one_line(&description, 300));
        let before = harness.text(file).map(|text| format!("{}\n", text.trim_end())).unwrap_or_default();
        if text.chars().count() + trigger.chars().count() < most {
            harness = harness.with(file, before + &trigger);
        }
    }
    harness
}

/// One value of a page's front matter, with the indented lines that go on from it.
fn field(page: &str, key: &str) -> Option<String> {
    let matter = page.strip_prefix("---")?.lines().skip(1).take_while(|line| line.trim_end() != "---");
    let mut lines = matter.skip_while(|line| line.split_once(':').is_none_or(|(name, _)| name != key));
    let first = lines.next()?.split_once(':')?.1.trim().trim_start_matches(['>', '|', '-']);
    let value: Vec<&str> =
        std::iter::once(first).chain(lines.take_while(|line| line.starts_with(' '))).collect();
    Some(value.join(" ").trim().trim_matches(['"', '\'']).to_owned()).filter(|value| !value.is_empty())
}

/// What is wrong with one added or changed file, by the rules for its component.
fn fault_of(path: &str, text: &str, start: &Harness, harness: &Harness, runner: Runner) -> Option<String> {
    let is_new = !start.files().contains_key(path);
    let Some((component, inner)) = Component::of(path) else {
        // Settings may name a file anywhere, and a CLI reads its own instructions in any folder.
        let is_settings = |other: &&String| matches!(Component::of(other), Some((Component::Plugins, _)));
        let mut settings = harness.files().keys().filter(is_settings).filter_map(|other| harness.text(other));
        let named = settings.any(|text| text.contains(path))
            || (runner != Runner::Builtin && (path.ends_with("/AGENTS.md") || path.ends_with("/CLAUDE.md")));
        return (is_new && !named)
            .then(|| "it is in no place where a harness keeps a part, so it would do nothing".into());
    };
    let name = inner.split(['/', '.']).next().unwrap_or_default();
    let is_script = component == Component::Scripts && inner.ends_with(".py");
    if component == Component::Prompts || inner == "README.md" || inner.starts_with(['.', '_']) {
        return None;
    } else if is_new && (!is_name(name) || (is_script && name.contains('-'))) {
        let joiner = if is_script { "underscores" } else { "hyphens" };
        return Some(format!("`{name}` must be made of lower-case letters, digits and {joiner}"));
    }
    let is_agent = component == Component::SubAgents
        && (inner == format!("{name}/AGENT.md") || inner == format!("{name}.md"));
    let is_skill = skill_at(path).is_some();
    let fault = if (is_skill || is_agent) && field(text, "description").is_none() {
        "its front matter has no `description`"
    } else if is_skill && field(text, "name").as_deref() != Some(name) {
        "the `name` in its front matter is not its folder's"
    } else if is_skill && is_new && !always_on(harness).contains(name) {
        "the always-on text does not say when to load this skill, and has no room to"
    } else if is_agent && path.starts_with(".opencode/") && field(text, "mode").as_deref() != Some("subagent")
    {
        "its front matter lacks `mode: subagent`"
    } else if path.starts_with("plugin/")
        && (path.ends_with(".ts") || path.ends_with(".js"))
        && runner != Runner::Opencode
    {
        "only OpenCode loads this kind of plugin"
    } else if component == Component::Plugins && inner == "hooks.json" {
        return match runner {
            Runner::Codex | Runner::Claude => hooks_fault(text),
            _ => Some("only Codex and Claude Code load these hooks".to_owned()),
        };
    } else {
        return None;
    };
    Some(fault.to_owned())
}

fn hooks_fault(text: &str) -> Option<String> {
    const FORM: &str =
        r#"it is not of the form {"hooks": {"EVENT": [{"hooks": [{"type": "command", "command": "..."}]}]}}"#;
    let file: Value = match serde_json::from_str(text) {
        Ok(file) => file,
        Err(error) => return Some(format!("it is not JSON: {error}")),
    };
    let Some(events) = file["hooks"].as_object() else { return Some(FORM.to_owned()) };
    let is_command =
        |hook: &Value| hook["type"] == "command" && hook["command"].as_str().is_some_and(|it| !it.is_empty());
    let is_group =
        |group: &Value| group["hooks"].as_array().is_some_and(|hooks| hooks.iter().all(is_command));
    events.iter().find_map(|(event, groups)| match groups.as_array() {
        _ if !HOOK_EVENTS.contains(&event.as_str()) => {
            Some(format!("there is no event `{event}`. There are: {}", HOOK_EVENTS.join(", ")))
        }
        Some(groups) if groups.iter().all(is_group) => None,
        _ => Some(FORM.to_owned()),
    })
}

/// Each `scripts/NAME.py` in a text.
fn scripts_named(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices("scripts/").filter_map(|(place, folder)| {
        let rest = &text[place + folder.len()..];
        let name = rest.split(|c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c)).next()?;
        (!name.is_empty() && rest[name.len()..].starts_with(".py"))
            .then(|| &text[place..place + folder.len() + name.len() + 3])
    })
}

/// A script that is written as `./scripts/NAME.py` is among the task's files, and not the harness's.
fn is_the_tasks(text: &str, script: &str) -> bool {
    text.contains(&format!("./{script}"))
}
