//! The ways in which a reply marks its answer.

use std::cmp::Reverse;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::json::json_at;

pub(super) struct Mark<'a> {
    /// Where the mark itself begins in the reply.
    pub start: usize,
    pub text: &'a str,
    pub style: Style,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    /// `\boxed{…}` or `<answer>…</answer>`.
    Enclosed,
    /// `Answer: …` or `#### …`.
    Line,
    /// `the answer is …`.
    Sentence,
    /// The only bold text in the last line.
    Bold,
}

/// The last mark of each kind, the latest first. Bold text is the weakest, and comes after them all.
pub(super) fn marks(reply: &str) -> Vec<Mark<'_>> {
    static TAG: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?is)<(?:final_)?answer>(.*?)</(?:final_)?answer>").ok());
    // A Markdown heading starts with hashes too, but more text follows it.
    static HASHES: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"####[ \t]*(\S[^\n]*)\s*\z").ok());
    let mark = |found: Option<Captures<'_>>, style| {
        let found = found?;
        Some(Mark { start: found.get_match().start(), text: reply[found.get(1)?.range()].trim(), style })
    };
    let found = [
        boxed(reply),
        mark(last(&TAG, reply), Style::Enclosed),
        mark(last(&HASHES, reply), Style::Line),
        line(reply),
        sentence(reply),
    ];
    let mut marks: Vec<Mark<'_>> = found.into_iter().flatten().collect();
    marks.sort_by_key(|mark| Reverse(mark.start));
    marks.extend(bold(reply));
    marks
}

/// What follows the last `Answer:`, on its line or else the next.
pub fn answer_line(reply: &str) -> Option<&str> {
    line(reply).map(|mark| mark.text)
}

fn last<'a>(pattern: &Option<Regex>, text: &'a str) -> Option<Captures<'a>> {
    pattern.as_ref()?.captures_iter(text).last()
}

fn line(reply: &str) -> Option<Mark<'_>> {
    static LABEL: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?i)(?:\banswer[*_ ]*(?:is[*_ ]*)?|答案[是为]?[*_ ]*)[:：]").ok());
    let label = last(&LABEL, reply)?.get_match();
    let mark = |text| Some(Mark { start: label.start(), text, style: Style::Line });
    let rest = reply[label.end()..].trim_start_matches(['*', '_']).trim();
    // Code and JSON run over several lines.
    if let Some(fenced) = rest.strip_prefix("```") {
        return mark(fenced.split_once('\n')?.1.split("```").next()?.trim_end());
    } else if let Some(value) = json_at(rest) {
        return mark(value);
    }
    let line = rest.lines().next()?.trim();
    let line =
        line.strip_suffix('.').filter(|rest| !rest.contains(". ") && !rest.ends_with('.')).unwrap_or(line);
    mark(Some(line.trim_matches(['*', '`']).trim()).filter(|line| !line.is_empty())?)
}

fn sentence(reply: &str) -> Option<Mark<'_>> {
    static OPENING: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let doubt = r"(?<doubt>\b(?:if|whether|wrong|incorrect|tempting) (?:the )?)?";
        let opening = r"\b(?:answer|correct (?:option|choice)) (?:is|would be|must be)\b";
        Regex::new(&format!(r"(?i){doubt}(?:{opening}|答案[是为])(?<denial> not\b)?")).ok()
    });
    let is_asserted = |found: &Captures<'_>| found.name("doubt").or(found.name("denial")).is_none();
    let opening = OPENING.as_ref()?.captures_iter(reply).filter(is_asserted).last()?.get_match();
    let rest = reply[opening.end()..].lines().next()?.trim_start_matches([':', '：']);
    let text = rest.split(". ").next()?.trim();
    (!text.is_empty()).then_some(Mark { start: opening.start(), text, style: Style::Sentence })
}

fn boxed(reply: &str) -> Option<Mark<'_>> {
    static OPENING: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\\(?:boxed|fbox)\s*\{").ok());
    let opening = last(&OPENING, reply)?.get_match();
    let rest = &reply[opening.end()..];
    let mut depth = 1;
    let length = rest.find(|c| {
        depth += i64::from(c == '{') - i64::from(c == '}');
        depth == 0
    })?;
    let text = rest[..length].trim();
    (!text.is_empty()).then_some(Mark { start: opening.start(), text, style: Style::Enclosed })
}

fn bold(reply: &str) -> Option<Mark<'_>> {
    let reply = reply.trim_end();
    let start = reply.rfind('\n').map_or(0, |end| end + 1);
    match reply[start..].splitn(4, "**").collect::<Vec<_>>()[..] {
        // What opens a line in bold is a heading.
        [before, text, _] if before.contains(char::is_alphabetic) => {
            Some(Mark { start: start + before.len(), text, style: Style::Bold })
        }
        _ => None,
    }
}
