//! A file as a stream of JSON values: one on each line, several one after another, or the items of a list.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::LazyLock;

use encoding_rs_io::DecodeReaderBytesBuilder;
use lorimer_core::InputError;
use lorimer_core::text::one_line;
use regex::{Captures, Regex};
use serde::Deserialize;
use serde::de::IgnoredAny;

const MAX_RECORD_BYTES: usize = 64 << 20;
const REMEDY: &str = "Mend it, or leave it out.";

/// JavaScript cuts strings in the middle of an emoji, and writes the half that is left. The group is such a half.
static SURROGATES: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?i)\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})").ok()
});

/// The text of one value, which may not be valid.
pub(crate) struct Record {
    pub text: String,
    /// Where it starts, counted from 1.
    pub line: usize,
    pub path: Rc<PathBuf>,
}

impl Record {
    /// `what` is what it should have been, as in "an ATIF trajectory".
    pub fn parse<'a, T: Deserialize<'a>>(&'a self, what: &str) -> Result<T, InputError> {
        serde_json::from_str(&self.text).map_err(|error| {
            let (what, cause) = (if error.is_data() { what } else { "JSON" }, error.to_string());
            let cause = match error.is_eof() {
                true => "it is cut short".to_owned(),
                // The cause quotes the value that was found.
                false => lorimer_core::harness::secrets::redact(cause.split(" at line").next().unwrap_or("")),
            };
            let problem = format!("it is not {what}: {}", one_line(&cause, 200));
            self.error(problem).at_line(self.line + error.line().saturating_sub(1))
        })
    }

    pub fn error(&self, problem: impl Into<String>) -> InputError {
        InputError::new(problem, REMEDY).in_file(&*self.path).at_line(self.line)
    }
}

pub(crate) struct Records {
    reader: Box<dyn BufRead>,
    path: Rc<PathBuf>,
    /// Each line is a value, so a damaged one spoils no other.
    is_lines: bool,
    is_in_list: bool,
    is_done: bool,
    /// The line that the reader is in.
    line: usize,
}

impl Records {
    pub fn open(path: &Path) -> Result<Self, InputError> {
        let unreadable = |error| InputError::unreadable(path, &error);
        // Look before opening: opening a pipe waits for a writer.
        if !fs::metadata(path).map_err(unreadable)?.is_file() {
            return Err(InputError::new("it is not a plain file", "Save it as one first.").in_file(path));
        }
        let (reader, is_lines) = reader(path).map_err(unreadable)?;
        Ok(Self {
            reader,
            is_lines,
            path: Rc::new(path.to_owned()),
            is_in_list: false,
            is_done: false,
            line: 1,
        })
    }

    /// The next line that is not blank, with its number.
    fn next_line(&mut self) -> io::Result<Option<(usize, Vec<u8>)>> {
        loop {
            let (line, mut bytes) = (self.line, Vec::new());
            if read_line(&mut self.reader, &mut bytes)? == 0 {
                return Ok(None);
            }
            if bytes.len() > MAX_RECORD_BYTES && !bytes.ends_with(b"\n") {
                self.reader.skip_until(b'\n')?;
            }
            self.line += 1;
            if !bytes.trim_ascii().is_empty() {
                bytes.truncate(bytes.len().min(MAX_RECORD_BYTES + 1) - usize::from(bytes.ends_with(b"\n")));
                return Ok(Some((line, bytes)));
            }
        }
    }

    /// The next value, found by counting brackets. What is not JSON ends the file, since nothing tells where to go on.
    fn next_value(&mut self) -> io::Result<Option<(usize, Vec<u8>)>> {
        let (mut value, mut start, mut depth) = (Vec::new(), self.line, 0_usize);
        let (mut is_in_text, mut is_escaped) = (false, false);
        loop {
            let buffer = self.reader.fill_buf()?;
            if buffer.is_empty() || value.len() > MAX_RECORD_BYTES {
                self.is_done = true;
                let is_cut = depth > 0 || self.is_in_list;
                return Ok(is_cut.then_some((start, value)));
            }
            let (mut from, mut end) = (0, None);
            for (place, &byte) in buffer.iter().enumerate() {
                self.line += usize::from(byte == b'\n');
                match byte {
                    _ if is_escaped => is_escaped = false,
                    b'\\' if is_in_text => is_escaped = true,
                    b'"' if depth > 0 => is_in_text = !is_in_text,
                    _ if is_in_text => {}
                    b'[' if depth == 0 && !self.is_in_list => self.is_in_list = true,
                    b']' if depth == 0 && self.is_in_list => self.is_in_list = false,
                    b'{' | b'[' if depth == 0 => (from, start, depth) = (place, self.line, 1),
                    b'{' | b'[' => depth += 1,
                    b'}' | b']' if depth > 1 => depth -= 1,
                    b'}' | b']' if depth == 1 => end = Some(place + 1),
                    _ if depth > 0 || byte == b',' || byte.is_ascii_whitespace() => {}
                    _ => (from, start, end, self.is_done) = (place, self.line, Some(buffer.len()), true),
                }
                if end.is_some() {
                    break;
                }
            }
            let taken = end.unwrap_or(buffer.len());
            if depth > 0 || end.is_some() {
                value.extend_from_slice(&buffer[from..taken]);
            }
            self.reader.consume(taken);
            if end.is_some() {
                return Ok(Some((start, value)));
            }
        }
    }
}

impl Iterator for Records {
    type Item = Result<Record, InputError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.is_done {
            return None;
        }
        let next = if self.is_lines { self.next_line() } else { self.next_value() };
        let (line, bytes) = match next {
            Ok(next) => next?,
            Err(error) => {
                self.is_done = true;
                return Some(Err(InputError::unreadable(&self.path, &error).at_line(self.line)));
            }
        };
        let record = |text| Record { text, line, path: self.path.clone() };
        if bytes.len() > MAX_RECORD_BYTES {
            let problem = format!("it has a value of more than the limit of {} MiB", MAX_RECORD_BYTES >> 20);
            return Some(Err(record(String::new()).error(problem)));
        }
        let text =
            String::from_utf8(bytes).unwrap_or_else(|it| String::from_utf8_lossy(it.as_bytes()).into_owned());
        Some(Ok(record(without_half_characters(text))))
    }
}

/// The file as UTF-8, and whether it has a value on each line.
fn reader(path: &Path) -> io::Result<(Box<dyn BufRead>, bool)> {
    let file = File::open(path)?;
    let bytes: Box<dyn Read> = match path.extension().and_then(|extension| extension.to_str()) {
        Some("gz") => Box::new(flate2::read::MultiGzDecoder::new(file)),
        Some("zst") => Box::new(zstd::Decoder::new(file)?),
        _ => Box::new(file),
    };
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    let (mut reader, mut head) = (BufReader::with_capacity(64 << 10, text), Vec::new());
    // The decoder hands over the three bytes in which it looked for a mark by themselves.
    if reader.fill_buf()?.trim_ascii_start().starts_with(b"[") {
        return Ok((Box::new(reader), false));
    }
    while head.trim_ascii().is_empty() && head.len() < 1024 && read_line(&mut reader, &mut head)? > 0 {}
    let (first, is_list) = (head.len(), head.trim_ascii_start().starts_with(b"["));
    let is_whole = serde_json::from_slice::<IgnoredAny>(&head).is_ok();
    let is_lines = !is_list
        && (is_whole || {
            read_line(&mut reader, &mut head)?;
            head[first..].starts_with(b"{\"") && head[first..].trim_ascii_end().ends_with(b"}")
        });
    Ok((Box::new(Cursor::new(head).chain(reader)), is_lines))
}

/// Reads up to a line's end, or to just past the limit.
fn read_line(reader: &mut impl BufRead, bytes: &mut Vec<u8>) -> io::Result<usize> {
    reader.take(MAX_RECORD_BYTES as u64 + 1).read_until(b'\n', bytes)
}

pub(crate) fn without_half_characters(text: String) -> String {
    let Some(surrogates) = SURROGATES.as_ref().filter(|_| text.contains("\\ud")) else { return text };
    let mend =
        |found: &Captures| if found.get(1).is_some() { r"\ufffd".to_owned() } else { found[0].to_owned() };
    surrogates.replace_all(&text, mend).into_owned()
}
