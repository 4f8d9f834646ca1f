//! Finds near copies: texts that differ only in case, punctuation, a greeting or sign-off, or one typing slip.
//!
//! A word put in the place of another is never a slip, so rows that differ in a name or a number stay distinct.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use unicode_normalization::UnicodeNormalization;

use crate::Digest;
use crate::task::canonical_input;

/// A greeting and a sign-off together have at most this many words, and at most a third of the text's.
const MAX_ADDED_WORDS: usize = 4;
/// Shorter texts differ by a word or a letter too easily.
const MIN_WORDS: usize = 5;
const MIN_LETTERS: usize = 4;
/// Rows from one template can all have the same initials, and comparing every pair would take quadratic time.
const MAX_COMPARED: usize = 32;
const PUNCTUATION: &str = ".,;:!?\"`¿¡«»“”„。、「」।؟،";
const APOSTROPHES: &str = "'’‘";

/// An index of texts. Each comes with a hash of its task's files, since the same words on other files are another task.
#[derive(Default)]
pub struct Copies {
    words: Vec<Vec<Word>>,
    whole: HashMap<u64, Vec<usize>>,
    trimmed: HashMap<u64, Vec<usize>>,
    by_initials: HashMap<u64, Vec<usize>>,
}

struct Word {
    text: String,
    hash: u64,
    /// It was written in lower-case letters alone, so it is no number and probably no name.
    is_plain: bool,
    /// Punctuation follows it.
    ends_clause: bool,
}

impl Copies {
    pub fn of<'a>(texts: impl IntoIterator<Item = (&'a str, Digest)>) -> Self {
        let mut copies = Self::default();
        for (index, (text, files)) in texts.into_iter().enumerate() {
            let words = words(text);
            copies.whole.entry(key(&words, files)).or_default().push(index);
            for part in trimmings(&words) {
                copies.trimmed.entry(key(part, files)).or_default().push(index);
            }
            copies.by_initials.entry(initials(&words, files)).or_default().push(index);
            copies.words.push(words);
        }
        copies
    }

    /// The indexed texts of which `text` is a near copy, by their place in the index. One may be listed twice.
    pub fn find(&self, text: &str, files: Digest) -> Vec<usize> {
        fn listed(index: &HashMap<u64, Vec<usize>>, key: u64) -> impl Iterator<Item = usize> {
            index.get(&key).into_iter().flatten().copied()
        }
        let words = words(text);
        let whole = key(&words, files);
        let shorter = trimmings(&words).flat_map(|part| listed(&self.whole, key(part, files)));
        let mistyped = listed(&self.by_initials, initials(&words, files))
            .take(MAX_COMPARED)
            .filter(|&index| differ_by_a_slip(&words, &self.words[index]));
        listed(&self.whole, whole)
            .chain(listed(&self.trimmed, whole))
            .chain(shorter)
            .chain(mistyped)
            .collect()
    }
}

/// The text without its case, spacing and punctuation. Archives store hashes of it.
pub fn normal_form(text: &str) -> String {
    words(text).into_iter().map(|word| word.text).collect::<Vec<_>>().join(" ")
}

fn words(text: &str) -> Vec<Word> {
    let text: String = if text.is_ascii() { text.to_owned() } else { text.nfkc().collect() };
    let word = |written: &str, bare: String| Word {
        hash: hash(bare.to_lowercase()),
        is_plain: bare.chars().all(char::is_lowercase),
        ends_clause: written.ends_with(|letter| PUNCTUATION.contains(letter)),
        text: bare.to_lowercase(),
    };
    let words = text.split_whitespace().map(|written| word(written, without_punctuation(written)));
    let words: Vec<Word> = words.filter(|word| !word.text.is_empty()).collect();
    if words.is_empty() { vec![word(&text, canonical_input(&text))] } else { words }
}

fn without_punctuation(word: &str) -> String {
    let is_kept = |&(place, letter): &(usize, char)| match letter {
        _ if letter.is_alphanumeric() => true,
        // As in `1.5`, `a.txt` and `!=`.
        '.' | ',' | ':' | '!' => {
            word[place + 1..].starts_with(|next: char| next.is_ascii_alphanumeric() || next == '=')
        }
        // Emoji.
        '\u{2600}'..='\u{27bf}' | '\u{fe0f}' | '\u{1f000}'..='\u{1faff}' => false,
        _ => !(PUNCTUATION.contains(letter) || APOSTROPHES.contains(letter)),
    };
    word.char_indices().filter(is_kept).map(|(_, letter)| letter).collect()
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

fn key(words: &[Word], files: Digest) -> u64 {
    words.iter().fold(files.to_u64(), |key, word| {
        (key.rotate_left(23) ^ word.hash).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    })
}

/// The text without a few words at its start, its end or both. None of those words holds a digit, and a name
/// that ends a sentence is no sign-off.
fn trimmings(words: &[Word]) -> impl Iterator<Item = &[Word]> {
    let most = MAX_ADDED_WORDS.min(words.len() / 3).min(words.len().saturating_sub(MIN_WORDS));
    let is_spare = |word: &&Word| !word.text.chars().any(char::is_numeric);
    let at_start = words.iter().take(most).take_while(is_spare).count();
    let at_end = words.iter().rev().take(most).take_while(is_spare).count();
    let is_sign_off = |end: usize| {
        end == 0 || words[words.len() - end].is_plain || words[words.len() - end - 1].ends_clause
    };
    let cuts = (0..=at_start).flat_map(move |start| (0..=at_end).map(move |end| (start, end)));
    cuts.filter(move |&(start, end)| (1..=most).contains(&(start + end)) && is_sign_off(end))
        .map(|(start, end)| &words[start..words.len() - end])
}

/// A hash that a slip after a word's first letter does not change.
fn initials(words: &[Word], files: Digest) -> u64 {
    let initial = |word: &Word| match word.text.chars().all(char::is_alphabetic) {
        true => word.text.chars().next().map_or(0, u64::from),
        false => word.hash,
    };
    hash((files, words.iter().map(initial).collect::<Vec<_>>()))
}

/// Whether one word has a letter too many or too few, or two letters the wrong way round, and all else is the same.
fn differ_by_a_slip(ours: &[Word], theirs: &[Word]) -> bool {
    let mut differing = ours.iter().zip(theirs).filter(|(our, their)| our.hash != their.hash);
    let (Some((our, their)), None) = (differing.next(), differing.next()) else { return false };
    let is_long = |word: &Word| word.is_plain && word.text.chars().count() >= MIN_LETTERS;
    ours.len() >= MIN_WORDS
        && is_long(our)
        && is_long(their)
        && strsim::osa_distance(&our.text, &their.text) == 1
        && strsim::hamming(&our.text, &their.text) != Ok(1)
}
