//! Reads a folder while an editor may be changing it.
//!
//! A path that has been checked can be swapped for a link before it is opened. So each step here is opened from the
//! descriptor of the folder above it, and refuses a link.

use std::fs;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use lorimer_core::harness::{File, Files, is_litter};
use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags};

const MAX_DEPTH: usize = 32;
const MAX_ENTRIES: usize = 20_000;
/// Without `NONBLOCK`, opening a named pipe would wait for a writer.
const FLAGS: OFlags = OFlags::RDONLY.union(OFlags::NOFOLLOW).union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

pub(super) struct LiveFolder(OwnedFd);

/// What a folder held when it was read.
#[derive(Default)]
pub(super) struct Snapshot {
    pub files: Files,
    pub links: Vec<String>,
    /// Something was left out, for its size or because it could not be read.
    pub is_partial: bool,
    bytes_left: u64,
    entries: usize,
}

impl LiveFolder {
    /// Opens `root`, which no editor can replace, and then each folder of `path` below it.
    pub fn open(root: &Path, path: &[&str]) -> io::Result<Self> {
        path.iter().try_fold(Self(fs::File::open(root)?.into()), |folder, name| folder.folder(name))
    }

    fn folder(&self, name: &str) -> io::Result<Self> {
        Ok(Self(rustix::fs::openat(&self.0, name, FLAGS | OFlags::DIRECTORY, Mode::empty())?))
    }

    /// In order.
    pub fn names(&self) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in Dir::read_from(&self.0)?.take(MAX_ENTRIES) {
            names.push(entry?.file_name().to_string_lossy().into_owned());
        }
        names.retain(|name| name != "." && name != "..");
        names.sort_unstable();
        Ok(names)
    }

    /// A plain file of at most `limit` bytes.
    pub fn file(&self, name: &str, limit: u64) -> io::Result<File> {
        let file = fs::File::from(rustix::fs::openat(&self.0, name, FLAGS, Mode::empty())?);
        let (metadata, mut bytes) = (file.metadata()?, Vec::new());
        if !metadata.is_file() || metadata.len() > limit {
            return Err(io::ErrorKind::InvalidData.into());
        }
        file.take(limit).read_to_end(&mut bytes)?;
        Ok(File { executable: metadata.permissions().mode() & 0o100 != 0, ..File::new(bytes) })
    }

    /// As many of the files below it as fit in `limit` bytes.
    pub fn snapshot(&self, limit: u64) -> Snapshot {
        let mut snapshot = Snapshot { bytes_left: limit, ..Snapshot::default() };
        snapshot.is_partial |= self.add_to(&mut snapshot, "").is_err();
        snapshot
    }

    fn add_to(&self, snapshot: &mut Snapshot, prefix: &str) -> io::Result<()> {
        for name in self.names()?.iter().filter(|name| !is_litter(name)) {
            snapshot.entries += 1;
            if snapshot.entries > MAX_ENTRIES || prefix.matches('/').count() > MAX_DEPTH {
                return Err(io::ErrorKind::InvalidData.into());
            }
            snapshot.is_partial |= self.add_entry(snapshot, name, format!("{prefix}{name}")).is_err();
        }
        Ok(())
    }

    fn add_entry(&self, snapshot: &mut Snapshot, name: &str, path: String) -> io::Result<()> {
        let mode = rustix::fs::statat(&self.0, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode;
        match FileType::from_raw_mode(mode) {
            FileType::Directory => self.folder(name)?.add_to(snapshot, &format!("{path}/"))?,
            FileType::Symlink => snapshot.links.push(path),
            FileType::RegularFile => {
                let file = self.file(name, snapshot.bytes_left)?;
                snapshot.bytes_left -= file.bytes.len() as u64;
                snapshot.files.insert(path, file);
            }
            _ => {}
        }
        Ok(())
    }
}

impl Snapshot {
    /// Writes it out. Each link is still a link, and leads nowhere.
    pub fn write_to(&self, folder: &Path) -> io::Result<()> {
        self.files.iter().try_for_each(|(path, file)| file.write_to(&folder.join(path)))?;
        for link in self.links.iter().map(|path| folder.join(path)) {
            fs::create_dir_all(link.parent().unwrap_or(folder))?;
            std::os::unix::fs::symlink("/dev/null/nowhere", link)?;
        }
        Ok(())
    }
}
