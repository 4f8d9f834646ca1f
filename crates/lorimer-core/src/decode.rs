//! The one place where bytes become text. A byte-order mark always decides, and lines end in `\n`.

use std::fs;
use std::path::Path;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};

use crate::InputError;
use crate::text::unix_lines;

/// How much, from the first byte that is not ASCII, an encoding is guessed from.
const SAMPLE_BYTES: usize = 256 << 10;

/// For prompts and settings, which are UTF-8.
pub fn strict(bytes: &[u8]) -> Result<String, InputError> {
    strict_as(bytes, UTF_8)
}

/// The same, from a file.
pub fn read(path: &Path) -> Result<String, InputError> {
    let bytes = fs::read(path).map_err(|error| InputError::unreadable(path, &error))?;
    strict(&bytes).map_err(|error| error.in_file(path))
}

/// For logs, and for files that are only searched.
pub fn lossy(bytes: &[u8]) -> String {
    unix_lines(&UTF_8.decode(bytes).0)
}

/// For documents, which come in any encoding.
pub fn guessing(bytes: &[u8]) -> String {
    unix_lines(&guess(bytes).decode(bytes).0)
}

pub(crate) fn guess(bytes: &[u8]) -> &'static Encoding {
    // The detector would say the same of it, far more slowly.
    if str::from_utf8(bytes).is_ok() {
        return UTF_8;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&bytes[..bytes.len().min(Encoding::ascii_valid_up_to(bytes) + SAMPLE_BYTES)], false);
    detector.guess(None, Utf8Detection::Allow)
}

pub(crate) fn strict_as(bytes: &[u8], encoding: &'static Encoding) -> Result<String, InputError> {
    let (text, encoding, is_damaged) = encoding.decode(bytes);
    let text = unix_lines(&text);
    let (problem, sign) = match (text.contains('\0'), is_damaged) {
        (true, _) => ("it is not text, or is UTF-16 with no byte-order mark: it holds NUL".to_owned(), '\0'),
        (_, true) => {
            (format!("it has bytes that are not valid {}", encoding.name()), char::REPLACEMENT_CHARACTER)
        }
        _ => return Ok(text),
    };
    let line = text.find(sign).map(|place| text[..place].matches('\n').count() + 1);
    Err(InputError::new(problem, "Save it as UTF-8.").at_line(line))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn utf16(text: &str) -> Vec<u8> {
        text.encode_utf16().flat_map(u16::to_le_bytes).collect()
    }

    #[test]
    fn a_byte_order_mark_decides() {
        for bytes in ["\u{feff}ab é\rc".as_bytes(), &utf16("\u{feff}ab é\r\nc")] {
            assert_eq!([strict(bytes).unwrap(), lossy(bytes), guessing(bytes)], ["ab é\nc"; 3]);
        }
    }

    #[test]
    fn one_bad_byte_is_an_error_in_a_prompt_and_one_bad_character_in_a_log() {
        let bytes = b"caf\xc3\xa9\r\nna\xefve";
        let error = strict(bytes).unwrap_err();
        assert_eq!((error.line, &*error.problem), (Some(2), "it has bytes that are not valid UTF-8"));
        assert_eq!(lossy(bytes), "café\nna\u{fffd}ve");
        assert!(strict(&utf16("ab")).unwrap_err().problem.contains("UTF-16 with no byte-order mark"));
    }
}
