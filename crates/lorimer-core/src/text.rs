//! Small things done to text in more than one place.

use std::borrow::Cow;

use unicode_normalization::UnicodeNormalization;

/// For estimates, where no tokenizer is at hand.
pub const CHARS_IN_TOKEN: f64 = 4.0;

pub fn unix_lines(text: &str) -> String {
    if !text.contains('\r') {
        return text.to_owned();
    }
    text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n")
}

/// Composed accents and plain spaces, so that what looks the same is the same, however it was typed or pasted.
pub fn as_typed(text: &str) -> String {
    if text.is_ascii() {
        return text.to_owned();
    }
    text.nfc().map(|c| if matches!(c, '\u{a0}' | '\u{202f}') { ' ' } else { c }).collect()
}

/// At most `limit` characters of `text`, from its start and its end, with a mark where the rest was.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    let length = text.chars().count();
    if length <= limit {
        return Cow::Borrowed(text);
    }
    let offset = |chars: usize| text.char_indices().nth(chars).map_or(text.len(), |(offset, _)| offset);
    let (head, tail) = (&text[..offset(limit - limit / 3)], &text[offset(length - limit / 3)..]);
    Cow::Owned(format!("{head}\n[... {} characters left out ...]\n{tail}", length - limit))
}

/// The start of `text` on one line, safe to print in a terminal.
pub fn one_line(text: &str, limit: usize) -> String {
    let words = text.split_whitespace().flat_map(|word| std::iter::once(' ').chain(word.chars())).skip(1);
    let mut chars = words.map(printable_char);
    let mut line: String = chars.by_ref().take(limit).collect();
    if chars.next().is_some() {
        line.push('…');
    }
    line
}

/// `text` without the control characters by which it could drive a terminal.
pub fn printable(text: &str) -> String {
    text.replace("\r\n", "\n").chars().map(printable_char).collect()
}

fn printable_char(c: char) -> char {
    if c.is_control() && c != '\n' && c != '\t' { char::REPLACEMENT_CHARACTER } else { c }
}

/// `text` in a Markdown fence that nothing inside it can close.
pub fn fence(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let marks = "`".repeat(longest.max(2) + 1);
    format!("{marks}text\n{}\n{marks}", text.trim_end_matches('\n'))
}

/// `1 task`, `2 tasks`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

/// The same text, with its first letter a capital.
pub fn capital(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quoted_text_cannot_close_its_fence() {
        assert_eq!(fence("a\n````\nb"), "`````text\na\n````\nb\n`````");
    }

    #[test]
    fn clipping_keeps_both_ends_and_says_what_is_missing() {
        assert_eq!(clip("ééééé12345", 6), "éééé\n[... 4 characters left out ...]\n45");
        assert_eq!(one_line("a\n b\x1b[2J cdef", 9), "a b\u{fffd}[2J c…");
    }
}
