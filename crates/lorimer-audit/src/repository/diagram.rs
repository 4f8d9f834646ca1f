//! Reads a drawn tree of folders, as `tree` prints it.

use std::ops::Range;

const BRANCHES: [&str; 6] = ["├──", "└──", "├─", "└─", "|--", "`--"];

/// Each entry's name as a range, with its path from below the tree's root. A root is kept if it ends in a slash and
/// has one inside, since a single word may be the repository's own name.
pub(super) fn entries(drawing: &str, mut offset: usize) -> Vec<(Range<usize>, String)> {
    let (mut entries, mut root) = (Vec::new(), String::new());
    let mut open: Vec<(usize, &str)> = Vec::new();
    for line in drawing.split_inclusive('\n') {
        let start = offset;
        offset += line.len();
        let Some((indent, rest)) = BRANCHES.iter().find_map(|branch| line.split_once(branch)) else {
            if let Some(word) =
                line.split_whitespace().next().filter(|word| !word.starts_with(['│', '|', '#']))
            {
                let is_path = word.trim_matches('/').contains('/') && word.ends_with('/');
                root = if is_path { word.trim_start_matches('/').to_owned() } else { String::new() };
                open.clear();
            }
            continue;
        };
        let rest = rest.trim_start_matches(['─', '-', ' ']);
        let (column, name) = (indent.chars().count(), rest.split_whitespace().next().unwrap_or_default());
        open.retain(|(above, _)| *above < column);
        let folders: String =
            open.iter().flat_map(|(_, folder)| [folder.trim_end_matches('/'), "/"]).collect();
        let at = start + line.len() - rest.len();
        entries.push((at..at + name.len(), format!("{root}{folders}{name}")));
        open.push((column, name));
    }
    entries
}

/// Whether a drawing shows how any such folder is laid out, and no particular one.
pub(super) fn is_template(drawing: &str) -> bool {
    let mut names =
        drawing.lines().filter_map(|line| line.split(' ').find(|word| word.contains(char::is_alphabetic)));
    let marks = ["<", "{", "-name", "_name", "your-", "your_", "my-"];
    names.any(|name| marks.iter().any(|mark| name.contains(mark)))
}
