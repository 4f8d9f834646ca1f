//! What each part of the agent files adds to every call.

use lorimer_core::text::{CHARS_IN_TOKEN, count, one_line};
use lorimer_runtime::clis::Cli;
use lorimer_runtime::frontmatter;
use serde::{Deserialize, Serialize};

use super::skills::{self, Skill};
use crate::agent_files::{AgentFiles, Document, Role};
use crate::finding::{Finding, Kind};
use crate::markdown::Form;
use crate::tree::Tree;

/// Codex's `project_doc_max_bytes`, unless its settings give another.
const CODEX_BYTES: usize = 32 << 10;

/// A section of instructions, or what lists a skill or a sub-agent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Part {
    pub file: String,
    pub line: usize,
    pub title: String,
    /// Estimated from its length.
    pub tokens: u64,
    /// The CLIs that send it with every call.
    pub sent_by: Vec<String>,
}

fn tokens(text: &str) -> u64 {
    // A character outside ASCII takes about a token for each three of its bytes.
    let ascii = text.bytes().filter(u8::is_ascii).count();
    (ascii as f64 / CHARS_IN_TOKEN + (text.len() - ascii) as f64 / 3.0).ceil() as u64
}

/// The costliest first.
pub(crate) fn parts(tree: &Tree, files: &AgentFiles) -> Vec<Part> {
    let instructions = files.documents.iter().filter(|it| it.is_always_on());
    let mut parts: Vec<Part> = instructions.flat_map(|it| sections(tree, it)).collect();
    for skill in skills::all(tree, files) {
        let (codex, others): (Vec<&str>, Vec<&str>) =
            skill.listed_by.iter().partition(|it| **it == Cli::Codex.name());
        for readers in [codex, others].into_iter().filter(|readers| !readers.is_empty()) {
            let title = format!("skill {}", skill.name);
            parts.push(part(skill.document, 1, &title, listing_tokens(&skill, readers[0]), readers));
        }
    }
    for agent in files.of_role(Role::SubAgent) {
        let yaml = frontmatter::split(&agent.text).unwrap_or_default().0;
        let owners = [(".claude/", Cli::Claude), (".opencode/", Cli::Opencode)];
        let readers = owners.iter().filter(|(folder, _)| agent.names.iter().any(|it| it.starts_with(folder)));
        let description = frontmatter::field(&yaml, "description").unwrap_or_default();
        parts.push(part(
            agent,
            1,
            "sub-agent",
            tokens(&description),
            readers.map(|(_, cli)| cli.name()).collect(),
        ));
    }
    parts.retain(|part| part.tokens > 0 && !part.sent_by.is_empty());
    parts.sort_by_key(|part| std::cmp::Reverse(part.tokens));
    parts
}

/// What it takes for `reader` to tell the model of a skill. Codex sends its path in place of its description.
pub(crate) fn listing_tokens(skill: &Skill, reader: &str) -> u64 {
    let about = if reader == Cli::Codex.name() { &skill.document.path } else { &skill.description };
    tokens(&format!("- {}: {about}\n", skill.name))
}

fn part(document: &Document, line: usize, title: &str, tokens: u64, readers: Vec<&str>) -> Part {
    let sent_by = readers.into_iter().map(str::to_owned).collect();
    Part { file: document.path.clone(), line, title: one_line(title, 60), tokens, sent_by }
}

/// Cut at each heading of the first two levels.
fn sections(tree: &Tree, document: &Document) -> Vec<Part> {
    let headings = document.passages.iter().filter(|it| matches!(it.form, Form::Heading(1 | 2)));
    let mut starts = vec![(1, "")];
    starts.extend(headings.map(|it| (document.line_at(it.range.start), document.text_of(it))));
    let lines: Vec<&str> = document.text.split_inclusive('\n').collect();
    let ends = starts.iter().skip(1).map(|(line, _)| *line).chain([lines.len() + 1]);
    let cut = codex_cut(tree, document).unwrap_or(usize::MAX);
    let section = |(&(start, title), end): (&(usize, &str), usize)| {
        let is_sent = |reader: &&str| start < cut || *reader != Cli::Codex.name();
        let readers = document.readers.iter().copied().filter(is_sent).collect();
        part(document, start, title, tokens(&lines[start - 1..end - 1].concat()), readers)
    };
    starts.iter().zip(ends).map(section).collect()
}

/// The first line of the top `AGENTS.md` that Codex does not send whole.
fn codex_cut(tree: &Tree, document: &Document) -> Option<usize> {
    let settings = tree.text(".codex/config.toml").parse::<toml::Table>().unwrap_or_default();
    let limit = settings.get("project_doc_max_bytes").and_then(|it| usize::try_from(it.as_integer()?).ok());
    let limit = limit.unwrap_or(CODEX_BYTES);
    let is_cut = document.readers.contains(Cli::Codex.name()) && document.text.trim_end().len() > limit;
    is_cut.then(|| document.line_at(limit))
}

pub(super) fn cut_off(tree: &Tree, files: &AgentFiles) -> Vec<Finding> {
    let finding = |document: &Document| {
        let cut = codex_cut(tree, document)?;
        let lost: Vec<(&str, usize)> = document.text.lines().zip(1..).skip(cut - 1).collect();
        let summary = format!(
            "Codex never reads the last {} of `{}`, which is longer than its `project_doc_max_bytes` (32 KiB by default).",
            count(lost.len(), "line"),
            document.path
        );
        let (_, first) = lost.iter().find(|(line, _)| !line.trim().is_empty())?;
        Some(Finding::new(Kind::CutOff, summary, vec![document.cite(*first, "")]))
    };
    files.documents.iter().filter(|it| it.is_always_on()).filter_map(finding).collect()
}
