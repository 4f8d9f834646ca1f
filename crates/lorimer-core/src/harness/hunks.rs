//! The stretches of a text that an edit replaces, cut so that unrelated edits do not touch.

use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

use super::passages::{self, Form};

/// Replaces some bytes of the old text. An insertion has an empty range.
pub(super) struct Hunk<'t> {
    pub range: Range<usize>,
    pub text: &'t str,
}

/// In order. Both texts are empty, or end in a line break.
pub(super) fn between<'t>(old: &str, new: &'t str, form: Form) -> Vec<Hunk<'t>> {
    let (before, after) = (passages::split(old, form), passages::split(new, form));
    let deadline = Some(Instant::now() + Duration::from_secs(2));
    let (mut hunks, mut old_at, mut new_at) = (Vec::new(), 0, 0);
    for op in capture_diff_slices_deadline(Algorithm::Patience, &before, &after, deadline) {
        let length = |parts: &[&str]| parts.iter().map(|part| part.len()).sum::<usize>();
        let gone = &old[old_at..old_at + length(&before[op.old_range()])];
        let come = &new[new_at..new_at + length(&after[op.new_range()])];
        if op.tag() != DiffTag::Equal {
            let [start, end] = shared_ends(gone, come, form);
            let range = old_at + start..old_at + gone.len() - end;
            hunks.push(Hunk { range, text: &come[start..come.len() - end] });
        }
        old_at += gone.len();
        new_at += come.len();
    }
    hunks
}

/// How many bytes at the start of a replaced stretch, and at its end, are not really replaced.
fn shared_ends(old: &str, new: &str, form: Form) -> [usize; 2] {
    // A key belongs to its table, so a table is replaced whole.
    if form == Form::Settings {
        return [0, 0];
    }
    let lines = |text| str::split_inclusive(text, '\n');
    let shared = |pairs: &mut dyn Iterator<Item = (&str, &str)>| -> usize {
        pairs.take_while(|(a, b)| a == b).map(|(line, _)| line.len()).sum()
    };
    let start = shared(&mut lines(old).zip(lines(new)));
    let (old, new) = (&old[start..], &new[start..]);
    let end = shared(&mut lines(old).rev().zip(lines(new).rev()));
    let (old, new) = (&old[..old.len() - end], &new[..new.len() - end]);
    // A sentence added at the end of a line leaves the line's other sentences alone.
    let kept = old.trim_end();
    let is_extended = form == Form::Prose
        && kept.ends_with(['.', '!', '?', '。'])
        && new.strip_prefix(kept).is_some_and(|rest| rest.ends_with(&old[kept.len()..]));
    if is_extended { [start + kept.len(), end + old.len() - kept.len()] } else { [start, end] }
}
