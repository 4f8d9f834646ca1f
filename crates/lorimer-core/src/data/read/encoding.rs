//! A table's encoding: the one that is named, or else a guess.

use encoding_rs::{Encoding, UTF_8};

use crate::data::text::quote;
use crate::{InputError, decode};

const REMEDY: &str = "Save it as CSV or JSONL in UTF-8, or name its encoding with `encoding` under [tasks].";

/// Takes the web's names for encodings, and those that Python and Windows use.
pub fn named(name: &str) -> Option<&'static Encoding> {
    let name = name.trim().to_lowercase();
    let label = match name.as_str() {
        "utf-8-sig" => "utf-8",
        "utf-16-le" => "utf-16le",
        "utf-16-be" => "utf-16be",
        "latin-1" => "latin1",
        "mac-roman" | "macroman" => "macintosh",
        "cp874" => "windows-874",
        "cp932" => "shift_jis",
        "cp936" => "gbk",
        "cp949" => "euc-kr",
        "cp950" => "big5",
        other => other,
    };
    Encoding::for_label_no_replacement(label.as_bytes())
}

/// The text, and notes on what was assumed.
pub fn decode(bytes: &[u8], name: Option<&str>) -> Result<(String, Vec<String>), InputError> {
    let known = Encoding::for_bom(bytes).map(|(encoding, _)| encoding).or_else(|| name.and_then(named));
    let encoding = known.unwrap_or_else(|| decode::guess(bytes));
    let text =
        decode::strict_as(bytes, encoding).map_err(|error| InputError { remedy: REMEDY.into(), ..error })?;
    // Joined files repeat the byte-order mark, and DOS programs end a file with Ctrl-Z.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}').replace("\n\u{feff}", "\n");
    let mut notes = Vec::new();
    if known.is_none()
        && encoding != UTF_8
        && let Some((index, line)) = text.lines().enumerate().find(|(_, line)| !line.is_ascii())
    {
        let word = line.split([' ', ',', ';', '\t']).find(|word| !word.is_ascii()).unwrap_or(line);
        notes.push(format!(
            "It is not UTF-8, and was read as {}: line {} has {}. If that is wrong, set `encoding`.",
            encoding.name(),
            index + 1,
            quote(word),
        ));
    }
    Ok((text, notes))
}
