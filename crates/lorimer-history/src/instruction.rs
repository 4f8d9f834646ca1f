//! What an agent is told: the goal and the symptoms, as a colleague's report would give them, and never the cure.
//!
//! A commit's message is written afterwards, and mostly says how. So only its subject is used, and only the part
//! of that which says what. The tests, which cannot know how, supply the rest.

use std::collections::BTreeSet;
use std::path::Path;

use lorimer_core::text;
use lorimer_engine::EngineError;
use lorimer_engine::brief::render;
use regex::Regex;
use serde::Serialize;

use super::change::{Text, joined};
use super::git::Commit;
use super::interface::{Interface, found, private_names, words};

const FAILURE_CHARS: usize = 4000;
/// A shorter line of a fix, such as `return None`, turns up by chance.
const TELLING_CHARS: usize = 12;

const HASH: &str = r"\b([0-9a-f]{7,64})\b";
/// Tags, and pointers to what an agent cannot look up.
const CLUTTER: &str = r"(?ix)
    ^\s*(?:\[[^\]]*\]\s*|(?:fixup|squash)!\s*|(?:fix|feat|bug|bugfix|chore|perf|refactor|test)(?:\([^)]*\))?!?:\s*)+
    | [(\[]?(?:\b(?:fix(?:es)?|closes?|resolves?|refs?|see|for|issue):?\s+)?(?:\#\d+|\bgh-\d+|https?://\S+)[)\]]?:?";
/// From here on a subject says how, or why the fault arose.
const HOW: &str =
    r"(?i)[,:]?\s+(?:by\s+(?:\w+ly\s+|not\s+)?\w+ing|using|via|because|(?:caused|due)\s+(?:by|to))\b.*";
/// A subject that opens with one of these is about the code, and not about what it does.
const EDIT: &str = r"(?ix)^(?:use|replace|switch|swap|call|cast|wrap|move|rename|inline|extract
    |revert|refactor|test|document
    |initiali[sz]e|guard|change|flip|invert|set|pass|check|add\s+(?:a\s+|an\s+)?(?:missing|\w*\s*check|guard))\b";
const CODE: &str = r"[<>!=]=|&&|\|\||//|\w\(\S+\)|\w\[\S*\]|\s[-+*/%=<>]\s";
/// Lines of a test run that say nothing of the failure.
const NOISE: &str = r"(?x)
    ^\s*(?:Compiling|Finished|Running|Locking|Adding|Blocking|platform|rootdir:|configfile:|plugins:|cachedir:
        |collect(?:ed|ing)|===\ RUN|---\ PASS|duration_ms|\#\ duration_ms|ok\ \d+|✔|✓)(?:\W|$)
    | \.\.\.\ ok$ | ^test\ result:\ ok | ^running\ \d+\ tests?$ | test\ session\ starts | RUST_BACKTRACE
    | ^[-=]{20,}$ | node:internal | \(node:\w+:";

#[derive(Serialize)]
pub(crate) struct Instruction {
    pub goal: Option<String>,
    pub interface: Interface,
    /// Fenced, or empty.
    pub failure: String,
    #[serde(skip)]
    pub secrets: Secrets,
}

/// What would give the fix away.
pub(crate) struct Secrets {
    lines: Vec<String>,
    names: BTreeSet<String>,
}

impl Instruction {
    /// `output` is that of the tests before the fix.
    pub fn new(commit: &Commit, text: &Text, output: &str, root: &Path) -> Self {
        let secrets = Secrets::of(text);
        let output = replace(r"\x1b\[[0-9;]*[A-Za-z]", output).replace(&format!("{}/", root.display()), "");
        let noise = Regex::new(NOISE).ok();
        let is_shown = |line: &&str| {
            !noise.as_ref().is_some_and(|noise| noise.is_match(line)) && !secrets.has_line_in(line)
        };
        let mut lines: Vec<&str> = output.lines().filter(is_shown).map(str::trim_end).collect();
        lines.dedup();
        let report = text::printable(lines.join("\n").trim_matches('\n'));
        let failure =
            if report.is_empty() { report } else { text::fence(&text::clip(&report, FAILURE_CHARS)) };
        Self { goal: goal(commit.subject(), &secrets), interface: Interface::of(text), failure, secrets }
    }

    /// Whether someone who had only this and the code could tell what is wanted.
    pub fn says_enough(&self) -> bool {
        let Interface { tests, declared, .. } = &self.interface;
        self.goal.is_some() || !tests.is_empty() || !declared.is_empty() || self.failure.lines().count() > 4
    }

    pub fn render(&self) -> Result<String, EngineError> {
        render(include_str!("instruction.md"), self)
    }
}

impl Secrets {
    fn of(text: &Text) -> Self {
        let known = squeeze(&(joined(&text.code, |it| &it.before) + &joined(&text.tests, |it| &it.after)));
        let lines = text.code.iter().flat_map(|file| file.added.lines()).map(squeeze);
        let lines = lines.filter(|line| line.len() >= TELLING_CHARS && !known.contains(line));
        Self { lines: lines.collect(), names: private_names(text) }
    }

    fn has_line_in(&self, text: &str) -> bool {
        let text = squeeze(text);
        self.lines.iter().any(|line| text.contains(line))
    }

    /// Whether `text` holds a line of the fix, a name that only the fix uses, or a commit's hash.
    pub fn are_in(&self, text: &str) -> bool {
        self.has_line_in(text)
            || words(text).iter().any(|word| self.names.contains(*word))
            || found(HASH, text).into_iter().any(is_hash)
    }
}

/// The part of a subject that says what is wanted, if it has one.
fn goal(subject: &str, secrets: &Secrets) -> Option<String> {
    let whole = replace(CLUTTER, subject);
    // In "when using a proxy" the word belongs to the symptom.
    let is_whole = |cut: &String| {
        !["when", "while", "if", "after", "on"].iter().any(|it| cut.ends_with(&format!(" {it}")))
    };
    let goal = Some(replace(HOW, &whole)).filter(is_whole).unwrap_or(whole);
    let goal = goal.split_whitespace().collect::<Vec<_>>().join(" ");
    let goal = text::printable(goal.trim_end_matches(['.', ',', ':', ' ']));
    let is = |pattern| Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(&goal));
    let is_fit = goal.split(' ').count() >= 3 && !is(EDIT) && !is(CODE) && !secrets.are_in(&goal);
    is_fit.then(|| format!("{goal}."))
}

fn is_hash(word: &str) -> bool {
    word.contains(|c: char| c.is_ascii_digit()) && word.contains(|c: char| c.is_ascii_alphabetic())
}

fn squeeze(text: &str) -> String {
    text.split_whitespace().collect()
}

fn replace(pattern: &str, text: &str) -> String {
    Regex::new(pattern).map_or_else(|_| text.to_owned(), |pattern| pattern.replace_all(text, "").into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::change::Edited;

    #[test]
    fn a_goal_says_what_and_never_how() {
        let fix = Edited { added: "retry_count = read_limit()".into(), ..Edited::default() };
        let tests = Edited { after: "read_limit()".into(), ..Edited::default() };
        let secrets = Secrets::of(&Text { code: vec![fix], tests: vec![tests] });
        let cases = [
            ("feat(cli)!: Let read_limit take a default (fixes #41)", Some("Let read_limit take a default.")),
            ("[core] Keep long names whole, by not splitting them", Some("Keep long names whole.")),
            ("Fix a hang when using a proxy", Some("Fix a hang when using a proxy.")),
            ("Fix a hang caused by the lock", Some("Fix a hang.")),
            ("Sort the rows by date", Some("Sort the rows by date.")),
            ("Use a set for the names", None),
            ("Add missing lock around the cache", None),
            ("Stop when retry_count is spent", None),
            ("Stop when tries >= limit", None),
            ("Fix what 1a2b3c4d broke", None),
            ("wip", None),
        ];
        for (subject, expected) in cases {
            assert_eq!(goal(subject, &secrets).as_deref(), expected, "{subject}");
        }
    }
}
