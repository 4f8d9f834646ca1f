//! Files on disk that belong to a task, identified by their content and read where they lie.

use std::fs;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::STATE_FOLDER;
use crate::harness::secrets;
use crate::{Digest, InputError};

pub const MAX_ENTRIES: usize = 200_000;
pub const MAX_BYTES: u64 = 4 << 30;

/// One folder's contents, or several files and folders, each under its own name.
/// Serialised, it has no files, so the receiver must put a copy of its own in its place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tree {
    pub id: Digest,
    pub entries: usize,
    pub bytes: u64,
    #[serde(skip)]
    sources: Vec<PathBuf>,
    #[serde(skip)]
    left_out: Vec<PathBuf>,
    /// The one owner of every entry, if each is writable by that owner and nothing is left out.
    #[serde(skip)]
    owner: Option<u32>,
}

/// One file, folder or link of a tree.
pub struct Entry {
    /// Relative to the tree.
    pub name: PathBuf,
    pub source: PathBuf,
    /// Of a link itself, not of what it leads to.
    pub metadata: fs::Metadata,
}

impl Tree {
    /// Whatever lies at a path of `private` is no part of it.
    pub fn read(sources: &[PathBuf], private: &[PathBuf]) -> Result<Self, InputError> {
        let real = |path: &PathBuf| path.canonicalize().map_err(|error| InputError::unreadable(path, &error));
        let sources: Vec<PathBuf> = sources.iter().map(real).collect::<Result<_, _>>()?;
        for (place, source) in sources.iter().enumerate() {
            let refuse = |problem: &str, remedy: &str| Err(InputError::new(problem, remedy).in_file(source));
            if private.contains(source) {
                return refuse(
                    "it holds answers or settings, so no task can start from it",
                    "Name other files.",
                );
            }
            if sources[..place].iter().any(|earlier| earlier.file_name() == source.file_name()) {
                return refuse(
                    "two of a task's files have this name",
                    "Put them in a folder, and name that.",
                );
            }
        }
        let inside = |path: &&PathBuf| sources.iter().any(|it| path.starts_with(it));
        let left_out = private.iter().filter(inside).cloned().collect();
        let first = sources.first().cloned().unwrap_or_default();
        let mut tree = Self { id: Digest::default(), entries: 0, bytes: 0, sources, left_out, owner: None };
        let entries = tree.list().map_err(|error| InputError::unreadable(&first, &error))?;
        tree.entries = entries.len();
        tree.bytes = entries.iter().filter(|it| it.metadata.is_file()).map(|it| it.metadata.len()).sum();
        if tree.entries > MAX_ENTRIES || tree.bytes > MAX_BYTES {
            let problem = format!("a task's files pass the limit of {MAX_ENTRIES} entries or 4 GiB");
            return Err(InputError::new(problem, "Name a smaller folder.").in_file(first));
        }
        let parts =
            entries.iter().map(|it| it.id().map_err(|error| InputError::unreadable(&it.source, &error)));
        tree.id = Digest::of(parts.collect::<Result<Vec<_>, _>>()?);
        let owner = entries.first().map(|it| it.metadata.uid()).filter(|_| tree.left_out.is_empty());
        let is_theirs = |it: &Entry| Some(it.metadata.uid()) == owner && it.metadata.mode() & 0o200 != 0;
        tree.owner = owner.filter(|_| entries.iter().all(is_theirs));
        Ok(tree)
    }

    /// The folder that it is, if it is one.
    pub fn folder(&self) -> Option<&Path> {
        match &self.sources[..] {
            [only] if only.is_dir() => Some(only),
            _ => None,
        }
    }

    /// Its folder, if `user` would find that no different from a copy.
    pub fn usable_in_place(&self, user: u32) -> Option<&Path> {
        self.folder().filter(|_| self.owner == Some(user))
    }

    /// The entries of one of its folders. Empty if it has no such folder.
    pub fn entries_in(&self, name: &Path) -> io::Result<Vec<Entry>> {
        let sources = match self.source_of(name) {
            _ if name.as_os_str().is_empty() && self.folder().is_none() => self.sources.clone(),
            Some(folder) if fs::symlink_metadata(&folder).is_ok_and(|it| it.is_dir()) => {
                fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?
            }
            _ => Vec::new(),
        };
        let mut entries = Vec::new();
        for source in sources.into_iter().filter(|source| !self.left_out.contains(source)) {
            let metadata = fs::symlink_metadata(&source)?;
            if metadata.is_file() || metadata.is_dir() || metadata.is_symlink() {
                entries.push(Entry {
                    name: name.join(source.file_name().unwrap_or_default()),
                    source,
                    metadata,
                });
            }
        }
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    fn source_of(&self, name: &Path) -> Option<PathBuf> {
        if let Some(folder) = self.folder() {
            return Some(folder.join(name));
        }
        let within = |source: &PathBuf| Some(source.join(name.strip_prefix(source.file_name()?).ok()?));
        self.sources.iter().find_map(within).map(|path| path.components().collect())
    }

    /// Every entry, each folder before what it holds. It stops soon after [`MAX_ENTRIES`].
    pub fn list(&self) -> io::Result<Vec<Entry>> {
        let mut entries = self.entries_in(Path::new(""))?;
        let mut next = 0;
        while next < entries.len() && entries.len() <= MAX_ENTRIES {
            if entries[next].metadata.is_dir() {
                entries.extend(self.entries_in(&entries[next].name)?);
            }
            next += 1;
        }
        Ok(entries)
    }

    /// Copies it into `folder`, where every file is writable and every link is still a link.
    pub fn copy_to(&self, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        for Entry { name, source, metadata } in self.list()? {
            let path = folder.join(name);
            if metadata.is_dir() {
                fs::create_dir_all(path)?;
            } else if metadata.is_symlink() {
                std::os::unix::fs::symlink(fs::read_link(source)?, path)?;
            } else {
                fs::copy(source, &path)?;
                fs::set_permissions(&path, fs::Permissions::from_mode(metadata.mode() & 0o777 | 0o600))?;
            }
        }
        Ok(())
    }
}

impl Entry {
    fn id(&self) -> io::Result<Digest> {
        let mut content = blake3::Hasher::new();
        let kind = if self.metadata.is_dir() {
            b"d"
        } else if self.metadata.is_symlink() {
            content.update(fs::read_link(&self.source)?.as_os_str().as_encoded_bytes());
            b"l"
        } else {
            content.update_reader(fs::File::open(&self.source)?)?;
            if self.metadata.mode() & 0o100 != 0 { b"x" } else { b"-" }
        };
        Ok(Digest::of([self.name.as_os_str().as_encoded_bytes(), kind, content.finalize().as_bytes()]))
    }
}

impl Tree {
    /// As [`Self::read`], without the keys and the other projects' archives that lie inside. One that the user names
    /// itself stays.
    pub fn read_without_keys(sources: &[PathBuf], private: &[PathBuf]) -> Result<Self, InputError> {
        let tree = Self::read(sources, private)?;
        let entries = tree.list().unwrap_or_default().into_iter();
        let inner = entries.filter(|it| tree.folder().is_some() || it.name.components().count() > 1);
        // A folder called `.env` is a Python environment.
        let is_secret = |it: &Entry| match it.metadata.is_dir() {
            true => it.name.ends_with(STATE_FOLDER),
            false => secrets::is_key_store(&it.name.file_name().unwrap_or_default().to_string_lossy()),
        };
        let secret: Vec<PathBuf> = inner.filter(is_secret).map(|it| it.source).collect();
        if secret.is_empty() { Ok(tree) } else { Self::read(sources, &[private, &secret].concat()) }
    }
}
