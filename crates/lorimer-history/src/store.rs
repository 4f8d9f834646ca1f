//! Puts a commit's files on disk. Tasks share most of theirs, so each content is kept once and hard-linked.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::git::{Entry, Mode, Repository};

/// A larger file is data, and is not read for its words.
const MAX_TEXT_BYTES: u64 = 512 << 10;
const TELLING_WORDS: usize = 12;

pub(crate) struct Store {
    folder: PathBuf,
    /// For each content that has been asked about.
    words: RefCell<HashMap<String, String>>,
}

impl Store {
    pub fn new(history_folder: &Path) -> Self {
        Self { folder: history_folder.join("files"), words: RefCell::default() }
    }

    pub fn place<'a>(
        &self,
        repository: &Repository,
        entries: impl IntoIterator<Item = &'a Entry>,
        folder: &Path,
    ) -> io::Result<()> {
        let mut entries: Vec<&Entry> = entries.into_iter().filter(|it| it.mode != Mode::Submodule).collect();
        let missing =
            entries.iter().map(|entry| (self.path(entry), *entry)).filter(|(path, _)| !path.exists());
        let missing: Vec<&Entry> = missing.collect::<BTreeMap<_, _>>().into_values().collect();
        fs::create_dir_all(&self.folder)?;
        repository.contents(&missing, |entry, content| {
            let partial = self.folder.join("partial");
            io::copy(content, &mut fs::File::create(&partial)?)?;
            let mode = if entry.mode == Mode::Executable { 0o755 } else { 0o644 };
            fs::set_permissions(&partial, fs::Permissions::from_mode(mode))?;
            fs::rename(partial, self.path(entry))
        })?;
        // Every folder is made before any link, so nothing is ever written through one.
        fs::create_dir_all(folder)?;
        entries
            .iter()
            .try_for_each(|it| folder.join(&it.path).parent().map_or(Ok(()), fs::create_dir_all))?;
        entries.sort_by_key(|entry| entry.mode == Mode::Link);
        for entry in entries {
            let (kept, path) = (self.path(entry), folder.join(&entry.path));
            if entry.mode == Mode::Link {
                symlink(OsStr::from_bytes(&fs::read(kept)?), path)?;
            } else if fs::hard_link(&kept, &path).is_err() && !path.exists() {
                fs::copy(kept, path)?;
            }
        }
        Ok(())
    }

    /// The content of a file that has been placed, if it is text of a modest size.
    pub fn text(&self, entry: &Entry) -> Option<String> {
        let is_file = matches!(entry.mode, Mode::Plain | Mode::Executable) && entry.bytes <= MAX_TEXT_BYTES;
        is_file.then(|| fs::read_to_string(self.path(entry)).ok())?.filter(|text| !text.contains('\0'))
    }

    /// Some words from all over such a file. Most outlast any honest edit, and none outlasts an overwriting.
    pub fn telling_words(&self, entry: &Entry) -> String {
        let pick = || {
            let (text, mut seen) = (self.text(entry).unwrap_or_default(), BTreeSet::new());
            let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
            let mut words: Vec<&str> =
                words.filter(|it| (3..60).contains(&it.len()) && seen.insert(*it)).collect();
            let share = words.len().div_ceil(TELLING_WORDS).max(1);
            words = words
                .chunks(share)
                .filter_map(|part| part.iter().copied().max_by_key(|it| it.len()))
                .collect();
            words.join(" ")
        };
        self.words.borrow_mut().entry(entry.object.clone()).or_insert_with(pick).clone()
    }

    /// Removes what no task links to.
    pub fn sweep(&self) {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        for entry in entries.filter(|entry| entry.metadata().is_ok_and(|metadata| metadata.nlink() == 1)) {
            let _ = fs::remove_file(entry.path());
        }
    }

    fn path(&self, entry: &Entry) -> PathBuf {
        self.folder.join(format!("{}{}", entry.object, if entry.mode == Mode::Executable { "x" } else { "" }))
    }
}
