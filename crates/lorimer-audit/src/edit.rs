//! Proposed edits. Each names lines of a file as it was audited, so any set of them can be made together.

use lorimer_core::harness::{File, Harness};
use serde::{Deserialize, Serialize};

const BYTE_ORDER_MARK: char = '\u{feff}';

/// One change to one file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edit {
    pub file: String,
    #[serde(flatten)]
    pub action: Action,
}

/// What an edit does. Lines count from 1.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Action {
    /// Wherever `old` stands as a whole word or path.
    Replace {
        line: usize,
        old: String,
        new: String,
    },
    Remove {
        first: usize,
        last: usize,
    },
    /// Whole lines, before `line`.
    Insert {
        line: usize,
        text: String,
    },
    /// An item at the end of the section with this heading, which is added if need be.
    Append {
        heading: String,
        item: String,
    },
    RemoveByteOrderMark,
    Move {
        to: String,
    },
}

impl Edit {
    pub(crate) fn new(file: &str, action: Action) -> Self {
        Self { file: file.to_owned(), action }
    }
}

/// `files` with the edits made. Each file keeps its line endings.
pub(crate) fn make<'a>(files: &Harness, edits: impl IntoIterator<Item = &'a Edit>) -> Harness {
    let mut edits: Vec<&Edit> = edits.into_iter().collect();
    edits.sort_by_key(|edit| &edit.file);
    let mut edited = files.files().clone();
    for edits in edits.chunk_by(|a, b| a.file == b.file) {
        let mut path = &edits[0].file;
        let old = edited.remove(path).unwrap_or_else(|| File::new(""));
        let actions: Vec<&Action> = edits.iter().map(|edit| &edit.action).collect();
        for action in &actions {
            if let Action::Move { to } = action {
                path = to;
            }
        }
        let text = edit_text(&String::from_utf8_lossy(&old.bytes), &actions);
        edited.insert(path.clone(), File { executable: old.executable, ..File::new(text) });
    }
    Harness::new(edited)
}

fn edit_text(text: &str, actions: &[&Action]) -> String {
    let ending = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let body = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
    let keeps_mark = body.len() < text.len() && !actions.contains(&&Action::RemoveByteOrderMark);
    let (mut lines, mut is_after_removal) = (Vec::<String>::new(), false);
    for (original, number) in body.split_inclusive('\n').zip(1..) {
        let (mut kept, mut is_removed) = (original.to_owned(), false);
        for action in actions {
            match action {
                Action::Replace { line, old, new } if *line == number => kept = replace(&kept, old, new),
                Action::Remove { first, last } => is_removed |= (*first..=*last).contains(&number),
                Action::Insert { line, text } if *line == number => {
                    lines.extend(text.lines().map(|line| format!("{line}{ending}")));
                }
                _ => {}
            }
        }
        // A paragraph takes one of the blank lines around it away with it.
        let is_second_blank =
            is_after_removal && is_blank(&kept) && lines.last().is_none_or(|it| is_blank(it));
        is_after_removal = is_removed;
        lines.extend((!is_removed && !is_second_blank).then_some(kept));
    }
    for action in actions {
        if let Action::Append { heading, item } = action {
            append(&mut lines, &format!("## {heading}"), item, ending);
        }
    }
    keeps_mark.then_some(BYTE_ORDER_MARK).into_iter().collect::<String>() + &lines.concat()
}

fn append(lines: &mut Vec<String>, heading: &str, item: &str, ending: &str) {
    if let Some(last) = lines.last_mut().filter(|last| !last.ends_with('\n')) {
        last.push_str(ending);
    }
    let item = format!("- {item}{ending}");
    let Some(start) = lines.iter().position(|line| line.trim_end() == heading) else {
        lines.extend(lines.last().is_some_and(|last| !is_blank(last)).then(|| ending.to_owned()));
        return lines.extend([format!("{heading}{ending}"), ending.to_owned(), item]);
    };
    let is_in_list = |line: &&String| is_blank(line) || line.starts_with(['-', ' ']);
    let list = &lines[start + 1..][..lines[start + 1..].iter().take_while(is_in_list).count()];
    let end = list.iter().rposition(|line| !is_blank(line)).map_or(list.len(), |last| last + 1);
    lines.insert(start + 1 + end, item);
}

fn is_blank(line: &str) -> bool {
    line.trim().is_empty()
}

fn replace(line: &str, old: &str, new: &str) -> String {
    let (mut replaced, mut done) = (String::new(), 0);
    for (start, _) in line.match_indices(old).filter(|(start, _)| stands_alone(line, *start, old)) {
        replaced.extend([&line[done..start], new]);
        done = start + old.len();
    }
    replaced + &line[done..]
}

/// Whether `words` stand in `text` whole, and not only as part of a longer name or path.
pub(crate) fn contains_whole(text: &str, words: &str) -> bool {
    text.match_indices(words).any(|(start, _)| stands_alone(text, start, words))
}

fn stands_alone(text: &str, start: usize, words: &str) -> bool {
    let is_inner = |c: char| c.is_alphanumeric() || "_-/".contains(c);
    let after = &text[start + words.len()..];
    let goes_on = after.strip_prefix([':', '.']).is_some_and(|rest| rest.starts_with(char::is_alphabetic));
    !(text[..start].ends_with(is_inner) || after.starts_with(is_inner) || goes_on)
}
