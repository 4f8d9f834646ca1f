//! Zip archives, which Office documents are.

use std::collections::BTreeMap;
use std::io::{self, Cursor, Read};

use lorimer_core::{decode, text};
use quick_xml::events::{BytesStart, Event};
use zip::ZipArchive;

use super::{Page, office, sheets};

const MAX_UNPACKED: u64 = 256 << 20;

pub(super) struct Package<'a>(ZipArchive<Cursor<&'a [u8]>>);

/// Where one part of a document points to another.
pub(super) struct Link {
    /// The last word of its type, such as `notesSlide`.
    pub kind: String,
    pub part: String,
}

pub(super) fn read(bytes: &[u8], page: &mut Page) -> Result<(), String> {
    let mut package = Package(ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?);
    let main = package.links("").into_values().find(|link| link.kind == "officeDocument");
    let main = main.map(|link| link.part).unwrap_or_default();
    match main.split('/').next() {
        Some("word") => office::document(&mut package, &main, page),
        Some("ppt") => office::slides(&mut package, &main, page),
        Some("xl") => package.check_size().and_then(|()| sheets::read(bytes, page)),
        _ => package.list(page),
    }
}

pub(super) fn damaged(error: impl ToString) -> String {
    format!("it is damaged ({})", error.to_string())
}

fn too_large() -> String {
    format!("it unpacks to more than {} MiB", MAX_UNPACKED >> 20)
}

impl Package<'_> {
    pub fn part(&mut self, name: &str) -> Result<String, String> {
        let part = self.0.by_name(name).map_err(damaged)?;
        if part.size() > MAX_UNPACKED {
            return Err(too_large());
        }
        // The stated size may be false.
        let mut bytes = Vec::new();
        part.take(MAX_UNPACKED + 1).read_to_end(&mut bytes).map_err(damaged)?;
        if bytes.len() as u64 > MAX_UNPACKED {
            return Err(too_large());
        }
        Ok(decode::lossy(&bytes))
    }

    /// The links of the part `from`, by their ids. Those of the whole package come from "".
    pub fn links(&mut self, from: &str) -> BTreeMap<String, Link> {
        let (folder, name) = from.rsplit_once('/').unwrap_or(("", from));
        let xml = self.part(&resolve(folder, &format!("_rels/{name}.rels"))).unwrap_or_default();
        let link = |tag: BytesStart| {
            let kind = attribute(&tag, "Type")?.rsplit('/').next()?.to_owned();
            Some((attribute(&tag, "Id")?, Link { kind, part: resolve(folder, &attribute(&tag, "Target")?) }))
        };
        tags(&xml, "Relationship").filter_map(link).collect()
    }

    /// For a library that unpacks whatever it is given.
    fn check_size(&mut self) -> Result<(), String> {
        let mut left = MAX_UNPACKED;
        for index in 0..self.0.len() {
            let part = self.0.by_index(index).map_err(damaged)?;
            let size = match part.size() {
                stated if stated > left => stated,
                _ => io::copy(&mut part.take(left + 1), &mut io::sink()).map_err(damaged)?,
            };
            left = left.checked_sub(size).ok_or_else(too_large)?;
        }
        Ok(())
    }

    fn list(&mut self, page: &mut Page) -> Result<(), String> {
        page.mark("A zip archive, whose files are listed and not shown");
        for index in 0..self.0.len() {
            let part = self.0.by_index_raw(index).map_err(damaged)?;
            let name = text::one_line(&String::from_utf8_lossy(part.name_raw()), 200);
            page.push(&format!("{name} ({} bytes)\n", part.size()));
        }
        Ok(())
    }
}

fn resolve(folder: &str, target: &str) -> String {
    let start = if target.starts_with('/') { "" } else { folder };
    let mut parts = Vec::new();
    for part in start.split('/').chain(target.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

/// The tags of one name, as far as the XML is well formed.
pub(super) fn tags<'a>(xml: &'a str, name: &'a str) -> impl Iterator<Item = BytesStart<'a>> {
    let mut reader = quick_xml::Reader::from_str(xml);
    std::iter::from_fn(move || reader.read_event().ok().filter(|event| *event != Event::Eof)).filter_map(
        move |event| match event {
            Event::Start(tag) | Event::Empty(tag) if tag.local_name().as_ref() == name => Some(tag),
            _ => None,
        },
    )
}

/// The value of an attribute. One with a prefix comes first, as `r:id` does before `id`.
pub(super) fn attribute(tag: &BytesStart, name: &str) -> Option<String> {
    let named = tag.attributes().flatten().filter(|it| it.key.local_name().as_ref() == name);
    let value = named.max_by_key(|it| it.key.prefix().is_some())?.value;
    Some(quick_xml::escape::unescape(&value).ok()?.into_owned())
}
