//! A file's bytes, unpacked, within the limit of size.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;

use super::limits;
use crate::InputError;

pub const SAVE_AS: &str = "Save it as CSV, TSV, JSON, JSONL, YAML, Parquet or xlsx, plain or gzipped.";

const OTHER_FORMATS: [(&[u8], &str); 7] = [
    (b"\xd0\xcf\x11\xe0", "an old .xls workbook, or a workbook with a password"),
    (b"%PDF-", "a PDF"),
    (b"SQLite format 3\0", "an SQLite database"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd"),
    (b"\xfd7zXZ", "compressed with xz"),
    (b"BZh91AY", "compressed with bzip2"),
    (b"\x1f\x8b", "gzipped twice"),
];

pub fn read(path: &Path) -> Result<Vec<u8>, InputError> {
    let unreadable = |error| InputError::unreadable(path, &error);
    // Look before opening: opening a pipe waits for a writer.
    let metadata = fs::metadata(path).map_err(unreadable)?;
    if metadata.is_dir() {
        return Err(InputError::new("it is a folder, not a file of rows", "Name the data file inside it."));
    }
    if !metadata.is_file() {
        return Err(InputError::new("it is a pipe or a device, not a file", "Save the rows to a file."));
    }
    if metadata.len() > limits::BYTES as u64 {
        return Err(limits::too_large("is"));
    }
    unpack(File::open(path).and_then(bounded).map_err(unreadable)?.ok_or_else(|| limits::too_large("is"))?)
}

/// Takes a file's bytes out of gzip, and refuses formats that cannot be read.
pub fn unpack(mut bytes: Vec<u8>) -> Result<Vec<u8>, InputError> {
    if bytes.starts_with(b"\x1f\x8b") {
        let damaged = |error| {
            InputError::new(
                format!("its gzip data is damaged or cut short: {error}"),
                "Copy or pack it again.",
            )
        };
        bytes = bounded(MultiGzDecoder::new(bytes.as_slice()))
            .map_err(damaged)?
            .ok_or_else(|| limits::too_large("unpacks to"))?;
    }
    match OTHER_FORMATS.iter().find(|(magic, _)| bytes.starts_with(magic)) {
        Some((_, what)) => Err(InputError::new(format!("it is {what}"), SAVE_AS)),
        None => Ok(bytes),
    }
}

/// The files in a zip archive, up to the limit on size. Archives inside it are passed over, unless they are workbooks.
pub fn members(zip: &[u8]) -> Vec<Vec<u8>> {
    let (mut members, mut room) = (Vec::new(), limits::BYTES as u64);
    let Ok(mut archive) = zip::ZipArchive::new(io::Cursor::new(zip)) else { return members };
    for index in 0..archive.len() {
        let mut bytes = Vec::new();
        let _ = archive.by_index(index).map(|member| member.take(room).read_to_end(&mut bytes));
        room -= bytes.len() as u64;
        if bytes.starts_with(b"PK\x03\x04") {
            bytes = super::xlsx::all_text(&bytes).unwrap_or_default().into_bytes();
        }
        // Unpacking gzip too could go on for ever.
        members.extend((!bytes.starts_with(b"\x1f\x8b")).then_some(bytes));
    }
    members
}

fn bounded(reader: impl Read) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    reader.take(limits::BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() <= limits::BYTES).then_some(bytes))
}
