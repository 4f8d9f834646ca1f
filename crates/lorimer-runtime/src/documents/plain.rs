//! Text in any usual encoding, and a description of what is not text.

use lorimer_core::decode;
use lorimer_core::text::{clip, printable};

/// Of a longer file, this much is decoded.
const MAX_BYTES: usize = 16 << 20;
const SAMPLE_BYTES: usize = 64 << 10;

const KINDS: [(&[u8], &str); 8] = [
    (b"\x89PNG", "A PNG image"),
    (b"\xff\xd8\xff", "A JPEG image"),
    (b"GIF87a", "A GIF image"),
    (b"GIF89a", "A GIF image"),
    (b"\x1f\x8b", "A gzip archive"),
    (b"\x7fELF", "A compiled program"),
    (b"SQLite format 3\0", "An SQLite database"),
    (b"\xd0\xcf\x11\xe0", "An Office document, in an old format or with a password,"),
];

pub(super) fn read(bytes: &[u8], limit: usize) -> String {
    let describe = |kind: &str| format!("[{kind} of {} bytes, which cannot be shown as text.]", bytes.len());
    if let Some((_, kind)) = KINDS.iter().find(|(magic, _)| bytes.starts_with(magic)) {
        return describe(kind);
    }
    let (start, rest) = bytes.split_at(bytes.len().min(MAX_BYTES));
    let text = decode::guessing(start);
    let sample = || text.chars().take(SAMPLE_BYTES);
    let odd = sample().filter(|c| c.is_control() && !c.is_whitespace() && *c != '\x1b').count();
    if odd * 20 > sample().count() {
        return describe("A binary file");
    }
    let shown = printable(&clip(&text, limit));
    match rest.len() {
        0 => shown,
        more => format!("{shown}\n[... {more} more bytes left out ...]"),
    }
}
