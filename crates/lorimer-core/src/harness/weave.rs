//! Every edit of a run, laid over the baseline so that any set of them can be written out as a harness.
//!
//! As in a version control system's weave, a file is one list of all the spans of text that it has ever had, each with
//! the edit that added it and those that removed it. Additions at one place follow each other in order of arrival.

use std::collections::{BTreeMap, BTreeSet};

use super::hunks::{self, Hunk};
use super::passages::Form;
use super::{Constraints, EditSet, File, Harness};
use crate::Digest;

pub struct Weave {
    baseline: Harness,
    /// For each file that has been edited: the baseline's version, and then one for each edit that replaced it whole.
    files: BTreeMap<String, Vec<Version>>,
    edits: BTreeMap<usize, Edit>,
}

struct Version {
    made_by: Option<usize>,
    file: Option<File>,
    spans: Vec<Span>,
}

#[derive(Clone, Default)]
struct Span {
    text: String,
    added_by: Option<usize>,
    removed_by: EditSet,
}

#[derive(Default)]
struct Edit {
    paths: BTreeSet<String>,
    /// The files that it adds, deletes or replaces whole.
    replaced: BTreeSet<String>,
    requires: EditSet,
    /// Earlier edits that changed the code or the line around one of its changes, or inside one.
    overlaps: EditSet,
    /// A hash of the text that it adds and removes, by which the same edit is known when it is proposed again.
    content: Digest,
    removed_bytes: usize,
    is_rewrite: bool,
}

impl Weave {
    pub fn new(baseline: Harness) -> Self {
        Self { baseline, files: BTreeMap::new(), edits: BTreeMap::new() }
    }

    /// Adds, as edit `number`, all that `harness` changes in the harness that holds `parent`.
    pub fn add(&mut self, number: usize, parent: &EditSet, harness: &Harness) {
        let (before, mut edit) = (self.harness(parent), Edit::default());
        for path in before.changed_paths(harness) {
            let (old, new, form) = (before.files().get(path), harness.files().get(path), Form::of(path));
            let versions = self.files.entry(path.to_owned());
            let versions =
                versions.or_insert_with(|| vec![Version::new(None, self.baseline.files().get(path))]);
            let current = versions.iter().rposition(|it| it.is_in(parent)).unwrap_or(0);
            let old_text = old.map_or_else(|| form.is_read_whole(path).then(String::new), text_of);
            let keeps_mode = |new: &&File| new.executable == old.is_some_and(|old| old.executable);
            let new_text = new.filter(keeps_mode).and_then(text_of).filter(|text| !text.is_empty());
            let texts = old_text.zip(new_text);
            // Code may call whatever its parent's edits defined in the same file.
            if texts.is_none() || form == Form::Code {
                let touches =
                    |other: &&usize| self.edits.get(other).is_some_and(|it| it.paths.contains(path));
                edit.requires.extend(parent.iter().filter(touches));
            }
            edit.paths.insert(path.to_owned());
            edit.requires.extend(versions[current].made_by);
            if let Some((old, new)) = texts {
                for hunk in hunks::between(&old, &new, form).iter().rev() {
                    edit.note(path, &old.as_bytes()[hunk.range.clone()], hunk.text.trim().as_bytes());
                    versions[current].apply(hunk, (number, &mut edit), parent, form);
                }
            } else {
                edit.note(path, old.map_or(&[], |it| &it.bytes), new.map_or(&[], |it| &it.bytes));
                edit.replaced.insert(path.to_owned());
                versions.push(Version::new(Some(number), new));
            }
        }
        let indirect =
            edit.requires.iter().filter_map(|other| self.edits.get(other)).flat_map(|it| &it.requires);
        edit.requires.extend(indirect.copied().collect::<EditSet>());
        let size: usize = before.files().values().map(|file| file.bytes.len()).sum();
        edit.is_rewrite = 2 * edit.removed_bytes > size;
        self.edits.insert(number, edit);
    }

    /// Whether an edit replaces most of the harness that it was made in.
    pub fn is_rewrite(&self, edit: usize) -> bool {
        self.edits.get(&edit).is_some_and(|it| it.is_rewrite)
    }

    /// The baseline with these edits. A file that they change ends in a line break.
    pub fn harness(&self, edits: &EditSet) -> Harness {
        let mut files = self.baseline.files().clone();
        for (path, versions) in &self.files {
            match versions.iter().rfind(|it| it.is_in(edits)).and_then(|version| version.file(edits)) {
                Some(file) => files.insert(path.clone(), file),
                None => files.remove(path),
            };
        }
        Harness::new(files)
    }

    /// What each of these edits builds on, and which pairs of them are alternatives.
    pub fn constraints(&self, edits: &EditSet) -> Constraints {
        let known = || edits.iter().filter_map(|number| Some((*number, self.edits.get(number)?)));
        let requires: BTreeMap<usize, EditSet> =
            known().map(|(number, it)| (number, it.requires.clone())).collect();
        let all: EditSet = requires.values().flatten().chain(requires.keys()).copied().collect();
        let mut forbidden = BTreeSet::new();
        for span in self.files.values().flatten().flat_map(|version| &version.spans) {
            let removers: Vec<usize> = span.removed_by.intersection(&all).copied().collect();
            for (place, &later) in removers.iter().enumerate() {
                forbidden.extend(removers[..place].iter().map(|&earlier| EditSet::from([earlier, later])));
            }
        }
        for &later in &all {
            let clashes =
                |earlier: &&usize| self.edits[&later].clashes_with(**earlier, &self.edits[*earlier]);
            forbidden
                .extend(all.range(..later).filter(clashes).map(|&earlier| EditSet::from([earlier, later])));
        }
        Constraints { requires, forbidden: forbidden.into_iter().collect() }
    }
}

impl Edit {
    fn note(&mut self, path: &str, removed: &[u8], added: &[u8]) {
        self.content = Digest::of([&self.content.0[..], path.as_bytes(), removed, added]);
        self.removed_bytes += removed.len();
    }

    fn clashes_with(&self, number: usize, earlier: &Self) -> bool {
        let replaces =
            !self.replaced.is_disjoint(&earlier.paths) || !earlier.replaced.is_disjoint(&self.paths);
        !self.requires.contains(&number)
            && (replaces || self.overlaps.contains(&number) || self.content == earlier.content)
    }
}

impl Version {
    fn new(made_by: Option<usize>, file: Option<&File>) -> Self {
        let spans = file.and_then(text_of).map(|text| Span { text, ..Span::default() });
        Self { made_by, file: file.cloned(), spans: spans.into_iter().collect() }
    }

    fn is_in(&self, edits: &EditSet) -> bool {
        self.made_by.is_none_or(|edit| edits.contains(&edit))
    }

    fn file(&self, edits: &EditSet) -> Option<File> {
        if self.spans.iter().all(|span| span.is_in(edits) == span.added_by.is_none()) {
            return self.file.clone();
        }
        let text: String =
            self.spans.iter().filter(|span| span.is_in(edits)).map(|span| &*span.text).collect();
        Some(File { executable: self.file.as_ref().is_some_and(|it| it.executable), ..File::new(text) })
    }

    /// Records a hunk of the text that `parent` has.
    fn apply(&mut self, hunk: &Hunk, (number, edit): (usize, &mut Edit), parent: &EditSet, form: Form) {
        let start = self.split_at(hunk.range.start, parent);
        let end = self.split_at(hunk.range.end, parent);
        let next = self.spans[start..].iter().position(|span| span.is_in(parent));
        let next = next.map_or(self.spans.len(), |skipped| start + skipped);
        for span in &mut self.spans[next.min(end)..end] {
            if span.is_in(parent) {
                span.removed_by.insert(number);
                edit.requires.extend(span.added_by);
            } else if form == Form::Code || !span.text.ends_with('\n') {
                edit.overlaps.extend(span.added_by.filter(|other| !parent.contains(other)));
            }
        }
        let before = start.checked_sub(1).map(|it| &self.spans[it]).filter(|_| hunk.range.is_empty());
        if let Some((before, after)) = before.zip(self.spans.get(next)) {
            let is_mid_line = !before.text.ends_with('\n');
            edit.requires
                .extend(before.added_by.filter(|_| is_mid_line || before.added_by == after.added_by));
            edit.overlaps.extend(
                before
                    .removed_by
                    .intersection(&after.removed_by)
                    .filter(|_| is_mid_line || form == Form::Code),
            );
        }
        // New text goes where the old began, so that what others added inside the old follows it. But a key must come
        // before any table that another edit adds, or it would belong to that table.
        let first = hunk.text.lines().map(str::trim).find(|line| !line.is_empty() && !line.starts_with('#'));
        let is_key = form == Form::Settings && first.is_some_and(|line| !line.starts_with('['));
        let place = if is_key && hunk.range.is_empty() { start } else { next };
        if !hunk.text.is_empty() {
            self.spans.insert(
                place,
                Span { text: hunk.text.to_owned(), added_by: Some(number), ..Span::default() },
            );
        }
    }

    /// Makes a span end `offset` bytes into the text that `edits` has, and returns the index after it.
    fn split_at(&mut self, mut offset: usize, edits: &EditSet) -> usize {
        let mut place = 0;
        while offset > 0 && place < self.spans.len() {
            let span = &mut self.spans[place];
            place += 1;
            if !span.is_in(edits) {
                continue;
            }
            if offset < span.text.len() {
                let text = span.text.split_off(offset);
                let rest = Span { text, added_by: span.added_by, removed_by: span.removed_by.clone() };
                self.spans.insert(place, rest);
                break;
            }
            offset -= span.text.len();
        }
        place
    }
}

impl Span {
    fn is_in(&self, edits: &EditSet) -> bool {
        self.added_by.is_none_or(|edit| edits.contains(&edit)) && self.removed_by.is_disjoint(edits)
    }
}

/// A UTF-8 file's text, with a line break at its end.
fn text_of(file: &File) -> Option<String> {
    let text = str::from_utf8(&file.bytes).ok().filter(|text| !text.contains('\0'))?;
    Some(if text.is_empty() || text.ends_with('\n') { text.to_owned() } else { format!("{text}\n") })
}
