//! Small things done to text in more than one place.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE, WINDOWS_1252};

/// For estimates, where no tokenizer is at hand.
pub const CHARS_IN_TOKEN: f64 = 4.0;

/// The text of a prompt or settings file, however an editor saved it, with `\n` line ends.
pub fn decode(bytes: &[u8]) -> String {
    let encoding = match (Encoding::for_bom(bytes), bytes) {
        (Some((encoding, _)), _) => Some(encoding),
        (None, [1..=255, 0, 1..=255, 0, ..]) => Some(UTF_16LE),
        (None, [0, 1..=255, 0, 1..=255, ..]) => Some(UTF_16BE),
        _ => None,
    };
    let text = match (encoding, str::from_utf8(bytes)) {
        (Some(encoding), _) => encoding.decode(bytes).0,
        (None, Ok(text)) => Cow::Borrowed(text),
        (None, Err(_)) => WINDOWS_1252.decode(bytes).0,
    };
    text.replace("\r\n", "\n").replace('\r', "\n")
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn saved_forms_decode_alike() {
        let utf16: Vec<u8> = "ab é\r\nc".encode_utf16().flat_map(u16::to_le_bytes).collect();
        let with_bom = [&[0xff, 0xfe][..], &utf16].concat();
        for bytes in [&b"\xef\xbb\xbfab \xc3\xa9\nc"[..], b"ab \xe9\rc", &utf16, &with_bom] {
            assert_eq!(decode(bytes), "ab é\nc");
        }
    }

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
