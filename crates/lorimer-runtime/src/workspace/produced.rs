//! Decides what is kept of the changes in a workspace, wherever it lies.

use std::collections::BTreeSet;

use lorimer_core::harness::{Files, Harness};
use lorimer_core::rollout::Produced;
use lorimer_core::text::clip;
use serde::{Deserialize, Serialize};

pub(crate) const MAX_BYTES: u64 = 16 << 20;
const MAX_FILES: usize = 10_000;
const MAX_LEFT_OUT: usize = 50;
const DIFF_CHARS: usize = 200_000;
/// Nothing depends on these, so they pass without a word.
const CACHES: [&str; 4] = ["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"];
const MADE_BY_TOOLS: [&str; 4] = [".git", "node_modules", ".venv", ".tox"];
/// The usual mark of a build folder, such as cargo's.
const CACHE_TAG: &str = "/CACHEDIR.TAG";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kind {
    File {
        bytes: u64,
    },
    /// A new file that git ignores. It goes by the name of the outermost folder that is ignored, if one is.
    Ignored {
        bytes: u64,
    },
    EmptyFolder,
    Other,
}

/// By path. A folder's ends in a slash.
#[derive(Default)]
pub(crate) struct Delta {
    /// What may have been added or changed.
    pub touched: Vec<(String, Kind)>,
    pub deleted: Vec<String>,
    /// There was too much to list.
    pub is_cut: bool,
}

#[derive(Default)]
pub(crate) struct Kept {
    pub produced: Produced,
    pub files: Files,
    /// The size of all that was written, kept or not.
    pub bytes: u64,
}

pub(crate) struct Chosen {
    pub written: Vec<String>,
    pub deleted: Vec<String>,
    left_out: BTreeSet<String>,
    bytes: u64,
}

impl Delta {
    pub fn choose(mut self) -> Chosen {
        let size =
            |kind: &Kind| if let Kind::File { bytes } | Kind::Ignored { bytes } = kind { *bytes } else { 0 };
        // Small files first, so that one large one does not crowd them out.
        self.touched.sort_by(|a, b| (size(&a.1), &a.0).cmp(&(size(&b.1), &b.0)));
        let tagged: BTreeSet<&str> =
            self.touched.iter().filter_map(|it| it.0.strip_suffix(CACHE_TAG)).collect();
        let mut left_out =
            BTreeSet::from_iter(self.is_cut.then(|| "the rest (too many files to list)".to_owned()));
        let mut is_work = |name: &str| {
            for (end, _) in name.match_indices('/') {
                let (folder, last) = (&name[..end], name[..end].rsplit('/').next().unwrap_or_default());
                if CACHES.contains(&last) {
                    return false;
                } else if MADE_BY_TOOLS.contains(&last) || tagged.contains(folder) {
                    left_out.insert(format!("{folder}/ (made by a tool)"));
                    return false;
                }
            }
            true
        };
        self.deleted.retain(|name| is_work(name));
        self.deleted.sort();
        let work: Vec<_> = self.touched.iter().filter(|(name, _)| is_work(name)).collect();
        let (mut written, mut room) = (Vec::new(), MAX_BYTES);
        for (name, kind) in work {
            let reason = match *kind {
                Kind::File { bytes } if bytes <= room && written.len() < MAX_FILES => {
                    room -= bytes;
                    written.push(name.clone());
                    continue;
                }
                Kind::File { .. } => "past the limit on size",
                Kind::Ignored { .. } => "ignored by git",
                Kind::EmptyFolder => "an empty folder",
                Kind::Other => "not a plain file",
            };
            left_out.insert(format!("{name} ({reason})"));
        }
        if self.deleted.len() > MAX_FILES {
            left_out.insert(format!(
                "{} more deletions (too many to list)",
                self.deleted.split_off(MAX_FILES).len()
            ));
        }
        let bytes = self.touched.iter().fold(0, |sum: u64, it| sum.saturating_add(size(&it.1)));
        Chosen { written, deleted: self.deleted, left_out, bytes }
    }
}

impl Chosen {
    /// `before` and `after` hold as many of the chosen files as could be read, from the start and from the end.
    pub fn keep(mut self, mut before: Files, mut after: Files) -> Kept {
        let unread = self.written.iter().filter(|name| !after.contains_key(*name));
        for name in unread {
            self.left_out.insert(format!("{name} (unreadable)"));
            before.remove(name);
        }
        after.retain(|name, file| before.get(name) != Some(file) || before.remove(name).is_none());
        let mut left_out: Vec<String> = self.left_out.into_iter().collect();
        if left_out.len() > MAX_LEFT_OUT {
            let more = left_out.split_off(MAX_LEFT_OUT).len();
            left_out.push(format!("{more} more (too many to list)"));
        }
        let diff = clip(&Harness::new(before).diff(&Harness::new(after.clone())), DIFF_CHARS).into_owned();
        let produced =
            Produced { written: after.keys().cloned().collect(), deleted: self.deleted, left_out, diff };
        Kept { produced, files: after, bytes: self.bytes }
    }
}
