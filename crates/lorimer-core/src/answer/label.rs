//! The label, or the option's letter, that a reply names.

use std::cmp::Reverse;

use super::marked::marks;
use super::markup::without_markup;
use super::words::{fold_case, places, words};
use crate::chat::without_thinking;
use crate::task::Choice;

/// How alike, by edit distance, a phrase and a label must be to count as a slip of spelling.
const LIKENESS: f64 = 0.8;
/// Slips are looked for in short replies only: in a long one, some phrase is always like some label.
const SLIP_WORDS: usize = 24;
const AROUND_A_LABEL: [char; 11] = ['"', '\'', '.', '。', '$', '(', ')', '[', ']', '_', ' '];
/// After these, "A" or "I" is an option, and no article or pronoun.
const AFTER_AN_OPTION: [&str; 8] = ["is", "seems", "fits", "because", "since", "as", "and", "or"];

/// The label that is marked or has a line to itself, or else the first that the reply names.
pub fn label<'a>(reply: &str, labels: &'a [String]) -> Option<&'a str> {
    let reply = without_thinking(reply).trim();
    let marks = marks(reply);
    let marked = || marks.iter().find_map(|mark| named(mark.text, labels));
    let on_line = |line: Option<&str>| alone(&without_markup(line?), labels);
    (labels.iter().find(|label| *label == reply).map(String::as_str))
        // A small model may answer, and then go on to invent further examples.
        .or_else(|| on_line(reply.lines().next()).filter(|_| !marks.iter().any(|mark| mark.is_explicit())))
        .or_else(marked)
        .or_else(|| on_line(reply.lines().next_back()))
        .or_else(|| named(reply, labels))
}

/// The option that a reply picks, by its name or by its text.
pub fn choice<'a>(reply: &str, choices: &'a [Choice]) -> Option<&'a Choice> {
    let reply = without_thinking(reply).trim();
    let names: Vec<String> = choices.iter().map(|it| it.name.clone()).collect();
    let texts: Vec<String> = choices.iter().map(|it| it.text.clone()).collect();
    let with_name = |name: &str| choices.iter().find(|it| it.name == name);
    let with_text = |text: &str| choices.iter().find(|it| it.text == text);
    // An option's text may hold another's name, as "Vitamin A" does.
    let whole = |answer: &str| {
        let answer = without_markup(answer);
        alone(&answer, &names).and_then(with_name).or_else(|| alone(&answer, &texts).and_then(with_text))
    };
    let answer = marks(reply).first().map_or(reply, |mark| mark.text);
    let is_name = |word: &&String| names.iter().any(|name| fold_case(name) == **word);
    let said = words(answer);
    let is_a_list = said.iter().filter(is_name).count() > 1
        && said.iter().all(|word| is_name(&word) || word.len() == 1 || word == "or" || word == "and");
    // "1. 2" is an option with its text, and "A, B" picks none.
    let with_both = |it: &&Choice| said == words(&format!("{} {}", it.name, it.text));
    if let Some(option) = choices.iter().find(with_both) {
        return Some(option);
    }
    if is_a_list && whole(answer).is_none() {
        return None;
    }
    whole(reply)
        .or_else(|| whole(answer))
        .or_else(|| label(reply, &names).and_then(with_name))
        .or_else(|| label(reply, &texts).and_then(with_text))
}

/// `target` and its rivals, if it is an option's letter, a yes or a no. Such words occur in any explanation.
pub(super) fn options_beside(target: &str) -> Option<Vec<String>> {
    let is_target = |option: &str| option.eq_ignore_ascii_case(target);
    let rivals: Vec<String> = match target.as_bytes() {
        [b'A'..=b'Z'] => ('A'..='Z').filter(|letter| *letter != 'I').map(String::from).collect(),
        [b'a'..=b'z'] => ('a'..='z').map(String::from).collect(),
        _ => [["yes", "no"], ["true", "false"]]
            .into_iter()
            .find(|pair| pair.iter().any(|it| is_target(it)))?
            .map(String::from)
            .into(),
    };
    Some(rivals.into_iter().filter(|rival| !is_target(rival)).chain([target.to_owned()]).collect())
}

/// Labels such as C and C++ differ only in what `words` drops.
fn alone<'a>(text: &str, labels: &'a [String]) -> Option<&'a str> {
    let bare = |text: &str| fold_case(text.trim().trim_matches(AROUND_A_LABEL));
    let (exact, said) = (labels.iter().find(|label| *label == text.trim()), bare(text));
    exact.or_else(|| labels.iter().find(|label| !said.is_empty() && bare(label) == said)).map(String::as_str)
}

/// Where `letter` first stands in its own case, other than as the article or the pronoun.
fn letter_place(text: &str, letter: &str) -> Option<usize> {
    places(text, letter).find(|&start| {
        let (before, after) = (text[..start].trim_end_matches(' '), &text[start + letter.len()..]);
        let may_be_word = match letter {
            "A" => before.is_empty() || before.ends_with(['.', '!', '?', '\n']),
            _ => ["I", "a"].contains(&letter),
        };
        let next_word =
            after.strip_prefix(' ').and_then(|rest| rest.split(|c: char| !c.is_lowercase()).next());
        let reads_as_word =
            next_word.is_some_and(|word| !word.is_empty() && !AFTER_AN_OPTION.contains(&word));
        let is_contraction = before.ends_with('\'') != after.starts_with('\'');
        !(is_contraction || (may_be_word && reads_as_word))
    })
}

fn named<'a>(text: &str, labels: &'a [String]) -> Option<&'a str> {
    let plain = without_markup(text);
    if let Some(label) = alone(text, labels).or_else(|| alone(&plain, labels)) {
        return Some(label);
    }
    let said = words(&plain);
    let known: Vec<(&str, Vec<String>)> = labels
        .iter()
        .map(|label| (label.as_str(), words(label)))
        .filter(|(_, words)| !words.is_empty())
        .collect();
    let whole = said.concat();
    if let Some((label, _)) = known.iter().find(|(_, parts)| whole.len() > 1 && parts.concat() == whole) {
        return Some(label);
    }
    let mentions = known.iter().filter_map(|(label, parts)| {
        let place = match &parts[..] {
            [word] if word.len() == 1 => {
                letter_place(&plain, label).map(|start| words(&plain[..start]).len())
            }
            _ => {
                (0..said.len()).find(|&place| said[place..].starts_with(parts) && !is_denied(&said[..place]))
            }
        };
        Some((place?, Reverse(parts.len()), *label))
    });
    let mentions: Vec<_> = mentions.collect();
    let mention = mentions.iter().min().copied();
    // "billing or technical" names neither.
    if let Some(end) = mention.map(|(place, Reverse(length), _)| place + length)
        && said.get(end).is_some_and(|word| word == "or" || word == "and")
        && mentions.iter().any(|(place, ..)| *place == end + 1)
        && !known.iter().any(|(_, parts)| parts.contains(&said[end]))
    {
        return None;
    }
    if said.len() > SLIP_WORDS {
        return mention.map(|(_, _, label)| label);
    }
    // A slip in a long label beats a clean mention of a shorter one inside it.
    // In a sentence, a word that is like a one-word label is usually another word.
    let least_words =
        mention.map_or(if said.len() > 2 { 2 } else { 1 }, |(_, Reverse(length), _)| length + 1);
    misspelt(&said, &known, least_words).or(mention.map(|(_, _, label)| label))
}

/// The label, of at least `least_words` words, that some run of the words `said` is nearly a spelling of.
fn misspelt<'a>(said: &[String], known: &[(&'a str, Vec<String>)], least_words: usize) -> Option<&'a str> {
    let likenesses = known.iter().filter(|(_, parts)| parts.len() >= least_words).map(|(label, parts)| {
        let wanted = parts.concat();
        let phrases = said.windows(parts.len()).map(<[String]>::concat).chain([said.concat()]);
        let alike =
            phrases.filter(|phrase| phrase.len() < 2 * wanted.len() && is_slip_possible(phrase, &wanted));
        let likeness = alike.map(|phrase| strsim::normalized_damerau_levenshtein(&phrase, &wanted));
        (likeness.fold(0.0, f64::max), *label)
    });
    let best = likenesses.filter(|(likeness, _)| *likeness >= LIKENESS).max_by(|a, b| a.0.total_cmp(&b.0));
    best.map(|(_, label)| label)
}

/// Whether the words before a label end in "not" or "not a".
fn is_denied(before: &[String]) -> bool {
    let mut backwards = before.iter().rev().skip_while(|word| ["a", "an", "the"].contains(&word.as_str()));
    backwards.next().is_some_and(|word| word == "not")
}

/// A short label is a slip away from many words, and a prefix, as in "irrelevant", makes another word.
fn is_slip_possible(phrase: &str, label: &str) -> bool {
    label.chars().count() > 5 && !phrase.ends_with(label) && !label.ends_with(phrase)
}
