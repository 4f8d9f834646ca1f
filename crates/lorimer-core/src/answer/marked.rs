//! The ways in which a reply marks its answer.

use std::cmp::Reverse;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::json::json_at;

static LABEL: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let doubt = r"(?<doubt>\b(?:find|get|compute|calculate) the )?";
    let word =
        r"\b(?:answer(?:[*_ ]*is)?|respuesta|réponse|resposta|risposta|antwort|ответ)|答案[是为]?|答え|정답";
    Regex::new(&format!(r"(?i){doubt}(?:{word})[*_ ]*[:：]")).ok()
});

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
    /// `the answer is …`, the line under a heading `Answer`, or a field such as `"label": …`.
    Implied,
    /// The only bold text in the last line, or else in the reply.
    Bold,
}

impl Mark<'_> {
    pub fn is_explicit(&self) -> bool {
        matches!(self.style, Style::Enclosed | Style::Line)
    }
}

/// The last mark of each kind, the latest first. Bold text is the weakest, and comes after them all.
pub(super) fn marks(reply: &str) -> Vec<Mark<'_>> {
    static TAG: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?is)<(?:final_)?answer>(.*?)</(?:final_)?answer>").ok());
    // A Markdown heading starts with hashes too, but more text follows it.
    static HASHES: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"####[ \t]*(\S[^\n]*)\s*\z").ok());
    static HEADING: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?im)^[#* ]*(?:final )?answer[* ]*\n\s*(\S.*)").ok());
    static FIELD: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let name = "(?:(?:final_)?answer|label|category|class|classification|intent|sentiment|verdict)";
        Regex::new(&format!(r#"(?im)(?:"{name}"|^[#* ]*{name}\**): *\** *("[^"\n]*"|[^"}}\n]+)"#)).ok()
    });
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
        mark(last(&HEADING, reply), Style::Implied),
        // An answer line is such a field too, and is read as a line.
        mark(last(&FIELD, reply).filter(|found| last(&LABEL, &found[0]).is_none()), Style::Implied),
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

/// A match with a group named `doubt` asserts nothing, and is passed over.
fn last<'a>(pattern: &Option<Regex>, text: &'a str) -> Option<Captures<'a>> {
    pattern.as_ref()?.captures_iter(text).filter(|found| found.name("doubt").is_none()).last()
}

fn line(reply: &str) -> Option<Mark<'_>> {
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
        let doubt =
            r"(?<doubt>\b(?:(?:if|whether) [^.\n]{0,80}?|(?:wrong|incorrect|tempting|intuitive|naive) ))?";
        let opening = r"\b(?:answer|(?:best|correct) (?:option|choice)) (?:is|must be)\b";
        Regex::new(&format!(r"(?i){doubt}(?:{opening}|答案[是为])")).ok()
    });
    let opening = last(&OPENING, reply)?.get_match();
    let rest = reply[opening.end()..].lines().next()?.trim_start_matches([':', '：']);
    let text = rest.split(". ").next()?.trim();
    let is_asserted = !text.is_empty() && !text.starts_with("not ");
    is_asserted.then_some(Mark { start: opening.start(), text, style: Style::Implied })
}

fn boxed(reply: &str) -> Option<Mark<'_>> {
    // Boxes that are listed together are one answer.
    static OPENING: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(
            r"(?<listed>(?:\\boxed\{[^{}\n]*\}[$\\) ]*(?:, and|,|and|or)[$\\( ]*)+)?\\(?:boxed|fbox)\s*\{",
        )
        .ok()
    });
    let found = last(&OPENING, reply)?;
    let opening = found.get_match();
    let mut depth = 1;
    let length = reply[opening.end()..].find(|c| {
        depth += i64::from(c == '{') - i64::from(c == '}');
        depth == 0
    })?;
    let text =
        reply[found.name("listed").map_or(opening.end(), |it| it.start())..opening.end() + length].trim();
    (!text.is_empty()).then_some(Mark { start: opening.start(), text, style: Style::Enclosed })
}

fn bold(reply: &str) -> Option<Mark<'_>> {
    static BOLD: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"\*\*([^*\n]+)\*\*").ok());
    let reply = reply.trim_end();
    let mark = |found: Captures<'_>| {
        let (whole, text) = (found.get_match(), &reply[found.get(1)?.range()]);
        let opens_line = whole.start() == 0 || reply[..whole.start()].ends_with('\n');
        let is_heading = text.ends_with(':') || (opens_line && text.ends_with('.') && text.len() <= 3);
        (!is_heading).then_some(Mark { start: whole.start(), text, style: Style::Bold })
    };
    let mut marks: Vec<Mark<'_>> = BOLD.as_ref()?.captures_iter(reply).filter_map(mark).collect();
    let last_line = reply.rfind('\n').unwrap_or(0);
    if marks.len() > 1 {
        marks.retain(|mark| mark.start >= last_line);
    }
    marks.pop().filter(|_| marks.is_empty())
}
