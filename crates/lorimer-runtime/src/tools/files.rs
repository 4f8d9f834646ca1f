//! The `read`, `write` and `edit` tools.

use std::fmt::Write;
use std::io;
use std::path::Path;

use lorimer_core::{decode, nearest, text};

use super::arguments::Given;
use super::disk::{Access, Disk, MAX_FILE_BYTES};

const PAGE_LINES: usize = 2000;
const PAGE_CHARS: usize = 50_000;
const LINE_CHARS: usize = 5000;

pub(super) fn read(disk: &Disk, given: &Given) -> Result<String, String> {
    let path = given.text("path")?;
    let real = disk.resolve(path, Access::Read)?;
    let first = given.number("offset")?.unwrap_or(1).max(1);
    let limit = given.number("limit")?.unwrap_or(PAGE_LINES).max(1);
    let column = given.number("column")?.unwrap_or(1).max(1);
    let (content, numbered) = match disk.read(&real) {
        Err(error) if error.kind() == io::ErrorKind::IsADirectory => (listing(disk, path, &real)?, false),
        Err(error) => return Err(explain(disk, path, &real, &error)),
        Ok(bytes) => (as_text(&bytes).ok_or_else(|| binary(path, &bytes))?, true),
    };
    let total = content.lines().count();
    if total == 0 {
        return Ok(format!("{path} is empty."));
    } else if first > total {
        return Err(format!(
            "{path} has only {}, so offset {first} is past its end.",
            text::count(total, "line")
        ));
    }
    let (mut page, mut last) = (String::new(), first);
    for (number, line) in (1..).zip(content.lines()).skip(first - 1).take(limit) {
        if page.len() >= PAGE_CHARS {
            break;
        }
        if numbered {
            let _ = write!(page, "{number}\t");
        }
        // One line asked for by itself may fill the page.
        let room = if limit == 1 { PAGE_CHARS } else { LINE_CHARS };
        let mut chars = line.chars().skip(column - 1);
        page.extend(chars.by_ref().take(room));
        let rest = chars.count();
        if rest > 0 {
            let next = column + room;
            let _ =
                write!(page, " [{rest} more characters: read with offset={number}, limit=1, column={next}]");
        }
        page.push('\n');
        last = number;
    }
    if last < total {
        let _ = write!(page, "[Lines {first}-{last} of {total}. For more, read with offset={}.]", last + 1);
    }
    Ok(page)
}

fn listing(disk: &Disk, path: &str, real: &Path) -> Result<String, String> {
    let entries = disk.list(real).map_err(|error| explain(disk, path, real, &error))?;
    let lines = entries.iter().map(|entry| {
        let name = entry.path.file_name().unwrap_or_default().to_string_lossy();
        format!("{name}{}\n", if entry.is_folder { "/" } else { "" })
    });
    Ok(lines.collect())
}

pub(super) fn write(disk: &Disk, given: &Given) -> Result<String, String> {
    let (path, content) = (given.text("path")?, given.text("content")?);
    let real = disk.resolve(path, Access::Write)?;
    let verb = if real.exists() { "Replaced" } else { "Created" };
    disk.write(&real, content.as_bytes()).map_err(|error| explain(disk, path, &real, &error))?;
    Ok(format!("{verb} {path}: {}.", text::count(content.lines().count(), "line")))
}

pub(super) fn edit(disk: &Disk, given: &Given) -> Result<String, String> {
    let (path, old, new) = (given.text("path")?, given.text("old")?, given.text("new")?);
    let real = disk.resolve(path, Access::Write)?;
    let bytes = disk.read(&real).map_err(|error| explain(disk, path, &real, &error))?;
    let content = String::from_utf8(bytes).map_err(|_| {
        format!("{path} is not UTF-8 text, so it cannot be edited. Use write to replace it whole.")
    })?;
    // `read` shows every line end as \n, so that is how the model quotes them.
    let windows = content.contains("\r\n") && !content.replace("\r\n", "").contains('\n');
    let [old, new] = [old, new]
        .map(|text| if windows { text.replace("\r\n", "\n").replace('\n', "\r\n") } else { text.into() });
    if old.is_empty() {
        return Err("`old` is empty. Quote the text to replace, or use write to set the whole file.".into());
    } else if old == new {
        return Err("`old` and `new` are the same, so nothing was changed.".into());
    }
    let places: Vec<usize> = content.match_indices(&old).map(|(offset, _)| offset).collect();
    let line_at = |offset: usize| 1 + content[..offset].matches('\n').count();
    let Some(&first) = places.first() else {
        return Err(format!("Nothing was changed: `old` is not in {path}. {}", near_miss(&content, &old)));
    };
    if places.len() > 1 && !given.flag("all")? {
        let lines: Vec<String> = places.iter().take(10).map(|&offset| line_at(offset).to_string()).collect();
        return Err(format!(
            "Nothing was changed: `old` occurs {} times in {path}, at lines {}. Quote more of the text around it \
             to pick one, or pass all=true to replace them all.",
            places.len(),
            lines.join(", ")
        ));
    } else if (content.len() + places.len() * new.len()) as u64 > 2 * MAX_FILE_BYTES {
        return Err(format!("Nothing was changed: {path} would become too large."));
    }
    let edited = content.replace(&old, &new);
    disk.write(&real, edited.as_bytes()).map_err(|error| explain(disk, path, &real, &error))?;
    let around = excerpt(&edited, line_at(first).saturating_sub(2).max(1), new.lines().count().min(20) + 4);
    Ok(format!("Edited {path} in {}. It now reads:\n{around}", text::count(places.len(), "place")))
}

/// What the model probably meant to quote.
fn near_miss(content: &str, old: &str) -> String {
    let squeeze = |text: &str| text.split_whitespace().collect::<String>();
    let (squeezed, wanted) = (squeeze(content), squeeze(old));
    let length = old.trim().lines().count();
    if let Some(found) = squeezed.find(&wanted).filter(|_| !wanted.is_empty()) {
        let ends = content.lines().scan(0, |end, line| {
            *end += squeeze(line).len();
            Some(*end)
        });
        let line = 1 + ends.take_while(|&end| end <= found).count();
        return format!(
            "The text at line {line} differs from it only in whitespace (spaces, tabs or line breaks). Copy it \
             exactly, without the line numbers:\n{}",
            excerpt(content, line, length)
        );
    }
    let lines: Vec<&str> = content.lines().map(str::trim).collect();
    let quoted = old.trim().lines().map(str::trim).enumerate().filter(|(_, line)| !line.is_empty()).take(50);
    let anchors = quoted.filter_map(|(place, line)| {
        Some((line.len(), lines.iter().position(|other| *other == line)?.saturating_sub(place)))
    });
    match anchors.max() {
        Some((_, start)) => format!(
            "Part of it matches near line {}. Copy the text exactly, without the line numbers:\n{}",
            start + 1,
            excerpt(content, start + 1, length)
        ),
        None => "Read the file again, and copy the text exactly, without the line numbers.".to_owned(),
    }
}

fn excerpt(content: &str, first: usize, length: usize) -> String {
    let lines = (1..).zip(content.lines()).skip(first - 1).take(length.clamp(1, 60));
    lines.map(|(number, line): (usize, _)| format!("{number}\t{}\n", text::clip(line, 1000))).collect()
}

pub(super) fn as_text(bytes: &[u8]) -> Option<String> {
    if bytes.contains(&0) {
        return Some(decode::lossy(bytes))
            .filter(|text| bytes.starts_with(b"\xff\xfe") && !text.contains('\0'));
    }
    // Line numbers must agree with other programs', so a lone \r is left as it is.
    Some(String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').to_owned())
}

fn binary(path: &str, bytes: &[u8]) -> String {
    format!("{path} is a binary file of {}, which cannot be shown as text.", text::count(bytes.len(), "byte"))
}

pub(super) fn explain(disk: &Disk, path: &str, real: &Path, error: &io::Error) -> String {
    match error.kind() {
        io::ErrorKind::NotFound => {
            let folder =
                real.ancestors().skip(1).find_map(|folder| disk.list(folder).ok()).unwrap_or_default();
            let names: Vec<String> = folder.iter().take(1000).map(|entry| disk.show(&entry.path)).collect();
            match nearest(&disk.show(real), names.iter().map(String::as_str)) {
                Some(best) => format!("{path} does not exist. The nearest name is {best}."),
                None => format!("{path} does not exist."),
            }
        }
        io::ErrorKind::IsADirectory => format!("{path} is a folder, not a file."),
        io::ErrorKind::NotADirectory => format!("{path} treats a file as if it were a folder."),
        io::ErrorKind::FileTooLarge => {
            format!("{path} is larger than {} MiB, which is too large for this tool.", MAX_FILE_BYTES >> 20)
        }
        _ => format!("{path} cannot be used: {error}."),
    }
}
