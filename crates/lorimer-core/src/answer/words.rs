//! Whole words, in scripts with and without spaces.

use unicode_normalization::char::is_combining_mark;

use super::markup::with_plain_characters;

/// Each turns the Chinese or Japanese word after it into its opposite.
const NEGATING_PREFIXES: [char; 6] = ['不', '非', '无', '無', '未', '没'];

/// By way of upper case, so that "straße" and "STRASSE" meet.
pub fn fold_case(text: &str) -> String {
    text.chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect()
}

/// The words of `text`, in lower case. In a script without spaces, each character counts as one.
pub fn words(text: &str) -> Vec<String> {
    let mut spaced = String::new();
    for c in fold_case(&with_plain_characters(text)).chars() {
        match c {
            c if is_unspaced(c) => spaced.extend([' ', c, ' ']),
            c if is_in_word(c) => spaced.push(c),
            _ => spaced.push(' '),
        }
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

/// Whether `phrase` occurs in `text` other than as a piece of a longer word or number, or after "not".
pub(super) fn holds(text: &str, phrase: &str, case_sensitive: bool) -> bool {
    let normalise = |text: &str| {
        let text = with_plain_characters(text).split_whitespace().collect::<Vec<_>>().join(" ");
        if case_sensitive { text } else { fold_case(&text) }
    };
    places(&normalise(text), &normalise(phrase)).next().is_some()
}

/// Where `phrase` stands whole in `text`.
pub(super) fn places<'a>(text: &'a str, phrase: &'a str) -> impl Iterator<Item = usize> + 'a {
    text.match_indices(phrase).map(|(start, _)| start).filter(move |&start| {
        let (before, after) = (&text[..start], &text[start + phrase.len()..]);
        phrase.chars().next().is_some_and(|first| !continues_before(first, before))
            && phrase.chars().next_back().is_some_and(|last| !continues_after(last, after))
    })
}

fn continues_before(first: char, before: &str) -> bool {
    if before.strip_suffix("not ").is_some_and(|rest| !rest.ends_with(is_in_word)) {
        return true;
    }
    let mut outwards = before.chars().rev();
    match (outwards.next(), outwards.next()) {
        (Some('-'), beyond) if first.is_ascii_digit() => !beyond.is_some_and(is_in_word),
        (Some(next), _) if is_unspaced(first) && NEGATING_PREFIXES.contains(&next) => true,
        (Some(next), beyond) => joins(first, next, beyond),
        (None, _) => false,
    }
}

fn continues_after(last: char, after: &str) -> bool {
    let mut outwards = after.chars();
    match (outwards.next(), outwards.next()) {
        // Korean writes its particles on to the word.
        (Some('가'..='힣'), _) | (None, _) => false,
        // C++, C# and can't.
        (Some('+' | '#'), beyond) if last.is_alphabetic() => !beyond.is_some_and(is_in_word),
        (Some('\''), Some('t' | 'T')) => last.eq_ignore_ascii_case(&'n'),
        (Some(next), beyond) => joins(last, next, beyond),
    }
}

/// Whether the character at the `edge` of a phrase, the `next` one outside it and the one `beyond` are of one word.
fn joins(edge: char, next: char, beyond: Option<char>) -> bool {
    match next {
        '.' | ',' => edge.is_ascii_digit() && beyond.is_some_and(|c| c.is_ascii_digit()),
        '_' => is_in_word(edge) && beyond.is_some_and(is_in_word),
        _ if is_unspaced(edge) || is_unspaced(next) => is_katakana(edge) && is_katakana(next),
        _ => is_in_word(edge) && is_in_word(next),
    }
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || is_combining_mark(c)
}

fn is_katakana(c: char) -> bool {
    matches!(c, 'ァ'..='ヺ' | 'ー')
}

/// Thai, Lao, Burmese, Khmer, kana and Chinese characters.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e01}'..='\u{eff}' | '\u{1000}'..='\u{109f}' | '\u{1780}'..='\u{17d3}' | 'ぁ'..='ゖ' | '々')
        || matches!(c, '\u{3400}'..='\u{9fff}' | '\u{20000}'..='\u{3ffff}')
        || is_katakana(c)
}
