//! What an agent is told: the goal and the symptoms, as a colleague's report would give them, and never the cure.
//!
//! A commit's message is written afterwards, and mostly says how. So only its subject is used, and only the part
//! of that which says what. The tests, which cannot know how, supply the rest.

pub(crate) mod described;
pub(crate) mod failure;
pub(crate) mod source;

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use lorimer_core::text;
use lorimer_engine::EngineError;
use lorimer_engine::brief::render;
use serde::Serialize;

use self::source::Source;
use super::change::{Edited, Text, joined};
use super::git::Commit;
use super::interface::{Interface, compiled, found, is_match, private_names, words};
use super::paths::named;

const EXAMPLE_CHARS: usize = 6000;
/// A fix of so few lines can be said in a few words.
const SMALL_FIX_LINES: usize = 3;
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
const CODE: &str = r"[<>!=]=|&&|\|\||//|\w\(\S+\)|\w\[\S*\]|\s[-+*/%=<>]\s|\b(?:self|this)\.\w";
/// Files that hold the exact output that a test expects.
const SNAPSHOT_NAMES: [&str; 6] =
    ["*snapshot*", "*.snap", "*.ambr", "*golden*", "*.expected", "*.approved.*"];
/// How Vitest and Jest say that an output is not the one that was recorded.
const SNAPSHOT_FAILURE: &str = r"Snapshot .* mismatched|Snapshot name:";
/// Words that say nothing of what a subject is about, as their stems.
const COMMON: &str =
    "the and for with when from into that this are not all any its add fix now make supp allo hand";

#[derive(Serialize)]
pub(crate) struct Instruction {
    pub goal: Option<String>,
    pub interface: Interface,
    /// Fenced, or empty.
    pub failure: String,
    /// The new tests' code, fenced, where they call what does not exist yet. Their failure then shows no behaviour.
    examples: String,
    #[serde(skip)]
    pub secrets: Secrets,
    /// The tests need some exact text that there is no fair way to give.
    #[serde(skip)]
    needs_guess: bool,
}

/// What would give the fix away.
pub(crate) struct Secrets {
    lines: Vec<String>,
    names: BTreeSet<String>,
}

impl Instruction {
    /// `output` is that of the tests before the fix.
    pub fn new(commit: &Commit, text: &Text, output: &str, root: &Path) -> Self {
        let (secrets, mut interface) = (Secrets::of(text), Interface::of(text));
        interface.tests.retain(|name| !secrets.are_in(name));
        let output = without_colours(output).replace(&format!("{}/", root.display()), "");
        // A runner quotes the lines around a failure, whose comments may explain the fix.
        let comments = comments(&text.tests);
        let is_shown =
            |line: &&str| !secrets.has_line_in(line) && !comments.iter().any(|it| line.contains(it));
        let failure = fenced(&failure::shortened(output.lines().filter(is_shown)));
        let examples = if interface.has_new_code { fenced(&examples(text, &secrets)) } else { String::new() };
        let shown = squeeze(&format!("{failure}{examples}"));
        let needs_guess =
            interface.is_cut || recorded(text, &output).iter().any(|line| !shown.contains(line));
        let goal = goal(commit.subject(), &secrets).filter(|goal| !spells_out(goal, text));
        Self { goal, interface, failure, examples, secrets, needs_guess }
    }

    /// Whether someone who had only this and the code could tell what is wanted.
    pub fn says_enough(&self) -> bool {
        let Interface { tests, declared, .. } = &self.interface;
        let has_symptom = self.failure.lines().count() > 4;
        !self.needs_guess && (self.goal.is_some() || !tests.is_empty() || !declared.is_empty() || has_symptom)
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
    let whole = without_clutter(subject);
    // In "when using a proxy" the word belongs to the symptom.
    let is_whole = |cut: &String| {
        !["when", "while", "if", "after", "on"].iter().any(|it| cut.ends_with(&format!(" {it}")))
    };
    let goal = Some(replace(HOW, &whole)).filter(is_whole).unwrap_or(whole);
    let goal = goal.split_whitespace().collect::<Vec<_>>().join(" ");
    let goal = text::printable(goal.trim_end_matches(['.', ',', ':', ' ']));
    let is = |pattern| is_match(pattern, &goal);
    let is_fit = goal.split(' ').count() >= 3 && !is(EDIT) && !is(CODE) && !secrets.are_in(&goal);
    let starts_with_word = goal.split(' ').next().is_some_and(|it| it.chars().all(char::is_lowercase));
    is_fit.then(|| format!("{}.", if starts_with_word { text::capital(&goal) } else { goal.clone() }))
}

/// In the lines of an assertion, a colour is part of the values that differ, and so is written out.
fn without_colours(output: &str) -> String {
    let plain = |line: &str| match line.starts_with("E ") {
        true => line.replace('\x1b', r"\x1b"),
        false => replace(r"\x1b\[[0-9;]*[A-Za-z]", line),
    };
    output.split_inclusive('\n').map(plain).collect()
}

fn without_clutter(subject: &str) -> String {
    replace(CLUTTER, subject)
}

/// Whether a goal is a small fix put into words: it holds a word or a number that the fix brings in, and the tests do not.
fn spells_out(goal: &str, text: &Text) -> bool {
    let (fix, after) = (Source::added(&text.code).code, Source::after(&text.code).code);
    if fix.lines().filter(|line| line.contains(char::is_alphanumeric)).count() > SMALL_FIX_LINES {
        return false;
    }
    let (before, kept) = (Source::before(&text.code).code, after.lines().collect::<HashSet<_>>());
    let removed: Vec<&str> = before.lines().filter(|line| !kept.contains(line)).collect();
    // A variable tends to be named for the symptom.
    let variables = found(r"(\w+) = ", &fix).join(" ");
    let known = stems(&[removed.join("\n"), variables, Source::added(&text.tests).code].join("\n"));
    let (said, brought) = (stems(goal), &stems(&fix) - &known);
    !said.is_disjoint(&brought) || goal.contains(" instead of ") || goal.contains(" rather than ")
}

/// The words and numbers of prose or code, in a form in which `sorts`, `Sorting` and `sorted_rows` meet.
fn stems(text: &str) -> HashSet<String> {
    let parts = found(r"([A-Z]?[a-z]{3,}|[A-Z]{3,}|\d{2,})", text).into_iter();
    let stem = |part: &str| part.to_lowercase().trim_end_matches('s').chars().take(4).collect::<String>();
    parts.map(stem).filter(|stem| !COMMON.split(' ').any(|it| it.trim_end_matches('s') == stem)).collect()
}

/// The start of each comment that a commit adds to these files.
fn comments(files: &[Edited]) -> Vec<String> {
    let (all, code) = (joined(files, |file| &file.added), Source::added(files).code);
    let comments = found(r"(?m)(?:^|\s)(?:#|//|\*)\s(.{12,40})", &all).into_iter();
    comments.map(str::trim_end).filter(|it| !code.contains(it)).map(str::to_owned).collect()
}

/// The code that a commit adds to its tests.
fn examples(text: &Text, secrets: &Secrets) -> String {
    let tests = text.tests.iter().filter(|file| !is_snapshot(file));
    let code: String = tests.map(|file| Source::added(std::slice::from_ref(file)).code).collect();
    let lines = code.lines().map(str::trim_end).filter(|line| !line.is_empty() && !secrets.has_line_in(line));
    text::clip(&lines.collect::<Vec<_>>().join("\n"), EXAMPLE_CHARS).into_owned()
}

/// The new lines of recorded output that the tests compare with, without their spaces.
fn recorded(text: &Text, output: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for file in text.tests.iter().filter(|file| is_snapshot(file)) {
        let old: HashSet<String> = file.before.lines().map(squeeze).collect();
        lines.extend(file.added.lines().map(squeeze).filter(|line| !old.contains(line)));
    }
    // One that lies within a test shows only in the difference that the runner prints.
    if is_match(SNAPSHOT_FAILURE, output) {
        lines.extend(found(r"(?m)^ {0,4}- (.+)", output).into_iter().map(squeeze));
    }
    lines.retain(|line| line.contains(char::is_alphanumeric));
    lines
}

fn is_snapshot(file: &Edited) -> bool {
    let name = file.path.rsplit('/').next().unwrap_or_default();
    let is_test =
        named(name, &["test_*.py", "*_test.*", "*.test.*", "*.spec.*", "*.rs"]) && !name.ends_with(".snap");
    named(&file.path, &SNAPSHOT_NAMES) && !is_test
}

fn fenced(text: &str) -> String {
    if text.is_empty() { String::new() } else { text::fence(&text::printable(text)) }
}

fn is_hash(word: &str) -> bool {
    word.contains(|c: char| c.is_ascii_digit()) && word.contains(|c: char| c.is_ascii_alphabetic())
}

fn squeeze(text: &str) -> String {
    text.split_whitespace().collect()
}

fn replace(pattern: &str, text: &str) -> String {
    compiled(pattern).map_or_else(|| text.to_owned(), |pattern| pattern.replace_all(text, "").into_owned())
}

#[cfg(test)]
mod tests;
