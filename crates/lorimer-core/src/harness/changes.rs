//! The difference between two harnesses, as changes that can each be left out.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::decode;
use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

use super::passages::{self, Form};
use super::{File, Harness};

/// Past this many, neighbours are joined, since no budget could tell so many apart.
const MAX_CHANGES: usize = 64;

/// One part of a diff that can be kept or left out by itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Change {
    /// The first is where it is mainly made.
    pub paths: Vec<String>,
    pub added: String,
    pub removed: String,
}

/// All the changes from one harness to another.
pub struct Changes {
    pub list: Vec<Change>,
    from: Harness,
    to: Harness,
    layouts: BTreeMap<String, Layout>,
}

enum Layout {
    /// The file is as it was, or as it became.
    Whole(usize),
    Pieces(Vec<Piece>),
}

enum Piece {
    Same(String),
    /// An added heading, which stays for as long as anything is under it.
    Heading(usize, String),
    Edit {
        change: usize,
        old: String,
        new: String,
    },
}

impl Changes {
    pub fn between(from: &Harness, to: &Harness) -> Self {
        let mut it = Self { list: Vec::new(), from: from.clone(), to: to.clone(), layouts: BTreeMap::new() };
        let mut whole = Vec::new();
        for path in from.changed_paths(to) {
            // UTF-8 is taken as it stands, so that what is kept keeps its bytes.
            let text = |file: &File| {
                let decoded = decode::strict(&file.bytes).ok()?;
                Some(String::from_utf8(file.bytes.to_vec()).unwrap_or(decoded))
            };
            let form = Form::of(path);
            let old = from.files().get(path).map_or(form.is_read_whole(path).then(String::new), text);
            match old.zip(to.files().get(path).and_then(text)).filter(|(old, new)| old != new) {
                Some((old, new)) => it.split(path, form, &old, &new),
                None => whole.push(path),
            }
        }
        whole.into_iter().for_each(|path| it.add_whole(path));
        it.join_neighbours();
        it
    }

    /// The first harness with the changes that are `kept`.
    pub fn with(&self, kept: &[bool]) -> Harness {
        let mut files = self.from.files().clone();
        for (path, layout) in &self.layouts {
            let own: Vec<bool> = match layout {
                Layout::Whole(change) => vec![kept[*change]],
                Layout::Pieces(pieces) => pieces.iter().filter_map(|it| Some(kept[it.change()?])).collect(),
            };
            match (self.to.files().get(path), layout) {
                (None, _) if own[0] => drop(files.remove(path)),
                (Some(file), _) if own.iter().all(|it| *it) => drop(files.insert(path.clone(), file.clone())),
                (Some(file), Layout::Pieces(pieces)) if own.contains(&true) => {
                    files.insert(
                        path.clone(),
                        File { executable: file.executable, ..File::new(join(pieces, kept)) },
                    );
                }
                _ => {}
            }
        }
        Harness::new(files)
    }

    fn split(&mut self, path: &str, form: Form, old: &str, new: &str) {
        let [old, new] = [old, new].map(|text| passages::split(text, form));
        let [bare_old, bare_new] =
            [&old, &new].map(|side| side.iter().map(|it| it.trim()).collect::<Vec<_>>());
        let (deadline, mut pieces) = (Some(Instant::now() + Duration::from_secs(2)), Vec::new());
        for op in capture_diff_slices_deadline(Algorithm::Patience, &bare_old, &bare_new, deadline) {
            let (gone, come) = (&old[op.old_range()], &new[op.new_range()]);
            if op.tag() == DiffTag::Equal {
                pieces.push(Piece::Same(come.concat()));
                continue;
            }
            // Neighbouring lines of code make no sense apart.
            let pairs: Vec<(String, String)> = match form {
                Form::Code => vec![(gone.concat(), come.concat())],
                _ => {
                    let at =
                        |side: &[&str], place: usize| side.get(place).copied().unwrap_or_default().to_owned();
                    (0..gone.len().max(come.len())).map(|place| (at(gone, place), at(come, place))).collect()
                }
            };
            for (old, new) in pairs {
                pieces.push(
                    match passages::heading_level(&new).filter(|_| old.is_empty() && form == Form::Prose) {
                        Some(level) => Piece::Heading(level, new),
                        None if old.trim().is_empty() && new.trim().is_empty() => Piece::Same(new),
                        None => {
                            self.list.push(Change {
                                paths: vec![path.to_owned()],
                                added: new.clone(),
                                removed: old.clone(),
                            });
                            Piece::Edit { change: self.list.len() - 1, old, new }
                        }
                    },
                );
            }
        }
        self.layouts.insert(path.to_owned(), Layout::Pieces(pieces));
    }

    /// A file goes with the first change that names it, or with the rest of its skill.
    fn add_whole(&mut self, path: &str) {
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
        let module = name.strip_suffix(".py").map(|stem| [format!("import {stem}"), format!("from {stem} ")]);
        let skill = folder
            .split_once("skills/")
            .map(|(above, rest)| format!("{above}skills/{}/", rest.split('/').next().unwrap_or(rest)));
        let belongs = |it: &Change| {
            let said = [&it.added, &it.removed];
            said.iter()
                .any(|text| text.contains(path) || module.iter().flatten().any(|line| text.contains(line)))
                || skill.as_ref().is_some_and(|skill| it.paths[0].starts_with(skill))
        };
        let change = self.list.iter().position(belongs).unwrap_or_else(|| {
            let [removed, added] = [&self.from, &self.to].map(|side| side.text(path).unwrap_or_default());
            self.list.push(Change { paths: Vec::new(), added, removed });
            self.list.len() - 1
        });
        self.list[change].paths.push(path.to_owned());
        self.layouts.insert(path.to_owned(), Layout::Whole(change));
    }

    fn join_neighbours(&mut self) {
        let size = self.list.len().div_ceil(MAX_CHANGES).max(1);
        let join = |parts: &[Change]| {
            let mut paths: Vec<String> = parts.iter().flat_map(|it| it.paths.clone()).collect();
            paths.dedup();
            let (added, removed) = parts.iter().map(|it| (it.added.as_str(), it.removed.as_str())).collect();
            Change { paths, added, removed }
        };
        self.list = self.list.chunks(size).map(join).collect();
        for layout in self.layouts.values_mut() {
            match layout {
                Layout::Whole(change) => *change /= size,
                Layout::Pieces(pieces) => {
                    for piece in pieces {
                        if let Piece::Edit { change, .. } = piece {
                            *change /= size;
                        }
                    }
                }
            }
        }
    }
}

impl Change {
    /// Whether it is text that a model reads as it stands.
    pub fn is_prose(&self) -> bool {
        self.paths.iter().all(|path| Form::of(path) == Form::Prose)
    }
}

impl Piece {
    fn change(&self) -> Option<usize> {
        if let Self::Edit { change, .. } = self { Some(*change) } else { None }
    }
}

fn join(pieces: &[Piece], kept: &[bool]) -> String {
    // Backwards, since a heading depends on what follows it. `filled[n]`: a heading of level n would have text under it.
    let (mut texts, mut filled) = (Vec::new(), [false; 7]);
    for piece in pieces.iter().rev() {
        let text = match piece {
            Piece::Heading(level, text) => {
                let stays = filled[*level];
                filled[*level..].fill(false);
                texts.extend(stays.then_some(text));
                continue;
            }
            Piece::Same(text) => text,
            Piece::Edit { change, old, new } => {
                if kept[*change] {
                    new
                } else {
                    old
                }
            }
        };
        if !text.trim().is_empty() {
            filled.fill(true);
        }
        texts.push(text);
    }
    texts.into_iter().rev().filter(|text| !text.is_empty()).fold(String::new(), |mut whole, text| {
        if !whole.is_empty() && !whole.ends_with('\n') {
            whole.push('\n');
        }
        whole + text
    })
}
