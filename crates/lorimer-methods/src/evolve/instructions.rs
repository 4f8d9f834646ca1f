//! The user's instructions in the roles' prompts. They are what an edit changes, so other text is clipped in their place.

use std::collections::HashSet;

use lorimer_core::chat::Speaker;
use lorimer_core::harness::{Harness, is_code};
use lorimer_core::text;
use lorimer_core::trace::Event;
use lorimer_runtime::clis::Cli;
use lorimer_runtime::portable::{ALWAYS_ON, SKILL_FILE};

use super::evidence::Attempt;

/// Room for the files that may hold instructions: skills, sub-agents, and a program's prompts and code.
const WHOLE_CHARS: usize = 120_000;
/// Room for the other files, of which each gets at most a third.
const CLIPPED_CHARS: usize = 24_000;
const DIFF_CHARS: usize = 20_000;
/// A line this long that is both in a file and in a trace shows that the model was sent the file.
const TELLING_LINE: usize = 30;
/// A shorter text is left where it stands in a step.
const WORTH_MOVING: usize = 500;

/// How much a file's text matters to what the model is told, most first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    /// Sent with every task.
    Instructions,
    Prose,
    Code,
    Other,
}

fn kind_of(path: &str) -> Kind {
    let name = path.rsplit('/').next().unwrap_or(path);
    let of_cli =
        [Cli::Codex, Cli::Claude, Cli::Opencode].iter().any(|it| it.instruction_files().contains(&name));
    let endings = [".md", ".txt", ".prompt", ".j2", ".jinja", ".jinja2", ".yaml", ".yml"];
    match () {
        () if of_cli
            || ALWAYS_ON.contains(&path)
            || path == SKILL_FILE
            || path.starts_with(".claude/rules/") =>
        {
            Kind::Instructions
        }
        () if endings.iter().any(|ending| name.ends_with(ending)) => Kind::Prose,
        () if is_code(path) => Kind::Code,
        () => Kind::Other,
    }
}

/// Each text file that `wanted` picks, with whether there is room for it whole. Instructions always have room.
fn by_importance(harness: &Harness, wanted: impl Fn(Kind, &str) -> bool) -> Vec<(&str, String, bool)> {
    let texts = harness.files().iter().filter_map(|(path, file)| Some((kind_of(path), path, file.text()?)));
    let mut texts: Vec<_> = texts.filter(|(kind, _, content)| wanted(*kind, content)).collect();
    texts.sort_by_key(|(kind, path, _)| (*kind, path.matches('/').count()));
    let (mut room, mut files) = (WHOLE_CHARS, Vec::new());
    for (kind, path, content) in texts {
        let fits = matches!(kind, Kind::Prose | Kind::Code) && content.len() <= room;
        room -= if fits { content.len() } else { 0 };
        files.push((path.as_str(), content, fits || kind == Kind::Instructions));
    }
    files
}

/// A harness as text for a prompt. Files that there is no room for are only named.
pub(super) fn listing(harness: &Harness) -> String {
    let (mut page, mut room, mut shown) = (String::new(), CLIPPED_CHARS, HashSet::new());
    for (path, content, is_whole) in by_importance(harness, |_, _| true) {
        if is_whole || room > 0 {
            let content = text::clip(&content, if is_whole { usize::MAX } else { CLIPPED_CHARS / 3 });
            room = room.saturating_sub(if is_whole { 0 } else { path.len() + content.len() });
            page += &format!("==> {path} <==\n{content}\n\n");
            shown.insert(path);
        }
    }
    let unshown: Vec<&str> =
        harness.files().keys().map(String::as_str).filter(|it| !shown.contains(it)).collect();
    if !unshown.is_empty() {
        page += &format!("Not shown: {}", text::one_line(&unshown.join(", "), 2000));
    }
    text::fence(&page)
}

/// An edit's diff, in which changes to instructions are whole.
pub(super) fn diff(parent: &Harness, edited: &Harness) -> String {
    let part = |kinds: &[Kind], limit| {
        let [old, new] = [parent, edited].map(|harness| {
            let files = harness.files().iter().filter(|(path, _)| kinds.contains(&kind_of(path)));
            Harness::new(files.map(|(path, file)| (path.clone(), file.clone())).collect())
        });
        text::clip(&old.diff(&new), limit).into_owned()
    };
    let parts = [
        part(&[Kind::Instructions], usize::MAX),
        part(&[Kind::Prose, Kind::Code], WHOLE_CHARS),
        part(&[Kind::Other], DIFF_CHARS),
    ];
    text::fence(&parts.concat())
}

/// What some attempts were told by their harness, to be shown once, apart from their steps.
pub(super) struct Instructions {
    /// Each text with its name.
    texts: Vec<(String, String)>,
    /// An agent CLI's own system messages, which no edit can change.
    boilerplate: Vec<String>,
}

impl Instructions {
    pub fn of(harness: &Harness, attempts: &[Attempt]) -> Self {
        let calls = attempts.iter().flat_map(|it| &it.execution.trace).filter_map(|event| match event {
            Event::Call(call) => Some(call),
            _ => None,
        });
        let (mut sent, mut system) = (HashSet::new(), Vec::<String>::new());
        for message in calls.flat_map(|call| &call.messages) {
            sent.extend(message.content.lines().map(str::trim).filter(|line| line.len() >= TELLING_LINE));
            let content = message.content.trim();
            if message.role == Speaker::System && system.iter().all(|known| known != content) {
                system.push(content.to_owned());
            }
        }
        let (mut texts, mut boilerplate) = (Vec::new(), Vec::new());
        if Cli::of_harness(harness).is_some() {
            boilerplate = system;
        } else {
            texts.extend(system.into_iter().take(1).map(|content| ("the system prompt".to_owned(), content)));
        }
        let was_sent = |kind, content: &str| {
            kind == Kind::Instructions || content.lines().any(|line| sent.contains(line.trim()))
        };
        for (path, content, is_whole) in by_importance(harness, was_sent) {
            if is_whole && !texts.iter().any(|(_, known)| known.contains(content.trim())) {
                texts.push((path.to_owned(), content.trim().to_owned()));
            }
        }
        Self { texts, boilerplate }
    }

    /// A step in at most `limit` characters. If it is longer, the instructions and the boilerplate go first.
    pub fn shorten(&self, step: &str, limit: usize) -> String {
        let mut step = step.trim().to_owned();
        if step.chars().count() > limit {
            for content in self.boilerplate.iter().filter(|it| it.len() >= WORTH_MOVING) {
                step = step.replace(content, "[... the agent's own system prompt is left out ...]");
            }
            for (name, content) in self.texts.iter().filter(|(_, it)| it.len() >= WORTH_MOVING) {
                step = step.replace(content, &format!("[... {name}, as given above ...]"));
            }
        }
        text::clip(&step, limit).into_owned()
    }

    /// Those that `shown` does not already hold whole, in a fence.
    pub fn apart_from(&self, shown: &str) -> Option<String> {
        let missing = self.texts.iter().filter(|(_, content)| !shown.contains(content));
        let page: String = missing.map(|(name, content)| format!("==> {name} <==\n{content}\n\n")).collect();
        (!page.is_empty()).then(|| text::fence(&page))
    }
}
