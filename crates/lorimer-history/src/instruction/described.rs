//! Whether the harness tells of a commit's fix. Every task is run with today's agent files, and those often describe
//! what was done since. To cut that text out for one task would measure a harness that nobody uses, so the task goes.

use std::collections::HashSet;

use lorimer_core::harness::{self, Filter};
use lorimer_core::{InputError, text};

use super::source::Source;
use super::{Secrets, squeeze, stems};
use crate::Drafting;
use crate::change::{Text, joined};
use crate::git::{Commit, Mode};
use crate::interface::{Interface, found, is_code_word, new_names, words};
use crate::paths::Purpose;

/// This many words in a row are the same text, even in a passage that has been edited since.
const RUN: usize = 6;
const MAX_FILE_BYTES: u64 = 1 << 20;

/// The agent files of three moments.
struct AgentText {
    /// At the commit's parent.
    before: String,
    /// The lines that the commit adds.
    added: String,
    today: String,
}

/// Says what today's harness tells of the fix, if it tells anything that the agent files of that day did not.
pub(crate) fn in_harness(
    drafting: &Drafting,
    commit: &Commit,
    text: &Text,
) -> Result<Option<String>, InputError> {
    let (repository, config) = (drafting.repository, drafting.runtime.isolation().config());
    let filter = Filter { exclude: config.exclude.clone(), private: config.private_paths(), trusted: true };
    let harness = harness::load_included(&config.harness_folder(), &filter, &config.include)?.harness;
    let today: Vec<String> = harness.files().values().filter_map(|file| file.text()).collect();
    let mut agent = AgentText { before: String::new(), added: String::new(), today: today.join("\n") };

    let parent = &commit.parents[0];
    for entry in repository.tree(parent)? {
        if Purpose::of(&entry.path) == Purpose::Agent
            && entry.mode != Mode::Submodule
            && entry.bytes <= MAX_FILE_BYTES
        {
            agent.before.extend([repository.text(&entry)?.as_str(), "\n"]);
        }
    }
    for file in repository.changes(parent, &commit.hash)? {
        if Purpose::of(&file.path) == Purpose::Agent {
            agent.added.extend([repository.added(parent, &commit.hash, &file.path)?.as_str(), "\n"]);
        }
    }
    Ok(agent.telling(commit, text))
}

impl AgentText {
    fn telling(&self, commit: &Commit, text: &Text) -> Option<String> {
        let (old_lines, old_words) = (squeeze(&self.before), words(&self.before));
        let written = &runs(&self.added) - &runs(&self.before);
        let mut names = new_names(text);
        names.retain(|name| !old_words.contains(name.as_str()));
        let (secrets, marks) = (Secrets::of(text), marks(commit, text));
        let subject = stems(&super::without_clutter(commit.subject()));
        let tells_subject = |sentence: &str| {
            let shared = stems(sentence).intersection(&subject).count();
            shared >= 3 && 4 * shared >= 3 * subject.len()
        };
        let why = |line: &str| {
            // A name such as `clamp` is also a word, so it counts only where it is written as code.
            let as_code = found(r"`(?:[\w.]*\.)?(\w+)[`(<]|(\w+)\(", line);
            let is_name =
                |word: &&str| names.contains(*word) && (is_code_word(word) || as_code.contains(word));
            Some(match () {
                () if !runs(line).is_disjoint(&written) => "the commit wrote it".to_owned(),
                () if let Some(name) = words(line).into_iter().filter(is_name).min() => {
                    format!("the commit adds `{name}`")
                }
                () if secrets.has_line_in(line) => "it holds a line of the fix".to_owned(),
                () if let Some(mark) = marks.iter().find(|mark| holds(line, mark)) => {
                    format!("it cites {mark}")
                }
                () if line.split(". ").any(tells_subject) => {
                    "it says what the commit's subject does".to_owned()
                }
                () => return None,
            })
        };
        let mut new = self.today.lines().filter(|line| !old_lines.contains(&squeeze(line)));
        new.find_map(|line| {
            Some(format!("The harness tells of this fix ({}):\n{}\n", why(line)?, text::one_line(line, 2000)))
        })
    }
}

/// What only this commit is called by: its pull request, its hash, its new files and its new tests.
fn marks(commit: &Commit, text: &Text) -> Vec<String> {
    let numbers = found(r"(#\d{2,})", commit.subject()).into_iter().map(str::to_owned);
    let files = text
        .code
        .iter()
        .filter(|file| file.before.is_empty() && !Source::of(&file.path, &file.after).bare.trim().is_empty());
    let old_tests = joined(&text.tests, |file| &file.before);
    let is_telling = |name: &String| name.split([' ', '_']).count() >= 4 && !old_tests.contains(name);
    let tests = Interface::of(text).tests.into_iter().filter(is_telling);
    let hash = commit.hash.get(..7).map(str::to_owned);
    numbers.chain(hash).chain(files.map(|file| file.path.clone())).chain(tests).collect()
}

/// Whether `line` holds `mark`, and not only a longer number that begins with it.
fn holds(line: &str, mark: &str) -> bool {
    let goes_on =
        |end: usize| mark.starts_with('#') && line[end..].starts_with(|c: char| c.is_ascii_alphanumeric());
    line.match_indices(mark).any(|(start, _)| !goes_on(start + mark.len()))
}

/// Each run of words that lies within one line.
fn runs(text: &str) -> HashSet<Vec<&str>> {
    let of_line = |line| {
        let words: Vec<&str> =
            str::split(line, |c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty()).collect();
        words.windows(RUN).map(<[_]>::to_vec).collect::<Vec<_>>()
    };
    text.lines().flat_map(of_line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::instruction::tests::{commit, text};

    #[test]
    fn what_was_written_of_a_fix_then_or_later_is_found_and_other_advice_is_not() {
        let code = "def trim(parts):\n    while parts and not parts[-1]: parts.pop()\ndef split_route(p): trim(split_path(p))\n";
        let text = text("def split_path(p): pass\n", code, "def test_two_slashes_are_one(): pass\n");
        let commit = commit("fix: canonicalize empty segments in patterns (#195)");
        let before = "Run the tests before you finish.\n";
        let added = "Trailing gaps go when a route is first registered.\n";
        let cases = [
            ("Note that gaps go when a route is first seen.", true),
            ("Prefer split_route.", true),
            ("See `trim()`.", true),
            ("It does `while parts and not parts[-1]: parts.pop()`.", true),
            ("As decided in #195.", true),
            ("Pinned by test_two_slashes_are_one.", true),
            ("We canonicalize any empty segment of a pattern.", true),
            ("Always trim your output, as #1950 asks.", false),
            ("`split_path` is on the hot path, and segments are never copied.", false),
            ("", false),
        ];
        for (line, is_telling) in cases {
            let agent =
                AgentText { before: before.into(), added: added.into(), today: format!("{before}{line}") };
            assert_eq!(agent.telling(&commit, &text).is_some(), is_telling, "{line}");
        }
        // What the team's agent was told on that day is fair.
        let told = "We plan to add split_route.";
        let agent = AgentText {
            before: told.into(),
            added: String::new(),
            today: format!("{told}\nUse split_route."),
        };
        assert_eq!(agent.telling(&commit, &text), None);
    }
}
