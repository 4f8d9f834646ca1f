//! Folders stored by content, and the record of those applied to the user's own.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use lorimer_core::Digest;
use lorimer_core::harness::{File, Files, Harness};
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use crate::{Archive, ArchiveError, Json, digest, execute, json};

/// One change that `apply` made to the user's folder.
pub struct Application {
    pub number: i64,
    pub before: Digest,
    pub after: Digest,
    pub originals: Vec<Original>,
}

/// Each file's path, its content's hash, and whether it is executable.
type Listing = Vec<(String, Digest, bool)>;

impl Archive {
    pub fn put_harness(&self, harness: &Harness) -> Result<(), ArchiveError> {
        Ok(self.write(|db| put_tree(db, harness))?)
    }

    pub fn harness(&self, id: Digest) -> Result<Harness, ArchiveError> {
        let missing = || ArchiveError::Fault(format!("the archive lacks the files of {}", id.short()));
        let listing =
            self.one("SELECT json FROM trees WHERE id = ?", [id.0], |row| json::<Listing>(row, 0))?;
        let mut files = Files::new();
        for (path, blob, executable) in listing.ok_or_else(missing)? {
            let bytes =
                self.one("SELECT bytes FROM blobs WHERE id = ?", [blob.0], |row| row.get::<_, Vec<u8>>(0))?;
            files.insert(path, File { bytes: bytes.ok_or_else(missing)?.into(), executable });
        }
        Ok(Harness::new(files))
    }

    /// A folder with exactly the harness's bytes. One that has been changed or deleted is written again.
    pub fn harness_folder(&self, harness: &Harness) -> Result<PathBuf, ArchiveError> {
        let parent = self.folder.join("harnesses");
        let folder = parent.join(harness.id().to_string());
        if !holds_exactly(&folder, harness) {
            fs::create_dir_all(&parent)?;
            // Another process may be writing it, or already running from it.
            let turn = fs::File::open(&parent)?;
            turn.lock()?;
            if !holds_exactly(&folder, harness) {
                remove_path(&folder)?;
                harness.write_to(&folder)?;
            }
        }
        Ok(folder)
    }

    /// Notes, before any file changes, that `folder` is going from `before` to `after`.
    pub fn push_application(
        &self,
        folder: &Path,
        before: &Harness,
        after: &Harness,
        originals: &[Original],
    ) -> Result<i64, ArchiveError> {
        Ok(self.write(|db| {
            put_tree(db, before)?;
            put_tree(db, after)?;
            let values = params![folder.to_string_lossy(), before.id().0, after.id().0, Json(originals)];
            execute(
                db,
                "INSERT INTO applications (folder, before, after, originals) VALUES (?, ?, ?, ?)",
                values,
            )?;
            Ok(db.last_insert_rowid())
        })?)
    }

    /// The newest application to `folder` that has not been undone.
    pub fn last_application(&self, folder: &Path) -> Result<Option<Application>, ArchiveError> {
        let sql =
            "SELECT id, before, after, originals FROM applications WHERE folder = ? ORDER BY id DESC LIMIT 1";
        Ok(self.one(sql, [folder.to_string_lossy()], |row| {
            Ok(Application {
                number: row.get(0)?,
                before: digest(row, 1)?,
                after: digest(row, 2)?,
                originals: json(row, 3)?,
            })
        })?)
    }

    pub fn pop_application(&self, number: i64) -> Result<(), ArchiveError> {
        self.write(|db| execute(db, "DELETE FROM applications WHERE id = ?", [number]))?;
        Ok(())
    }
}

pub(crate) fn put_tree(db: &Connection, tree: &Harness) -> rusqlite::Result<()> {
    let mut listing = Listing::new();
    for (path, file) in tree.files() {
        let blob = Digest::of([&file.bytes]);
        execute(db, "INSERT OR IGNORE INTO blobs VALUES (?, ?)", params![blob.0, &*file.bytes])?;
        listing.push((path.clone(), blob, file.executable));
    }
    execute(db, "INSERT OR IGNORE INTO trees VALUES (?, ?)", params![tree.id().0, Json(listing)]).map(drop)
}

fn holds_exactly(folder: &Path, harness: &Harness) -> bool {
    fn count_files(folder: &Path) -> io::Result<usize> {
        let count = |entry: fs::DirEntry| {
            if entry.file_type()?.is_dir() { count_files(&entry.path()) } else { Ok(1) }
        };
        fs::read_dir(folder)?.map(|entry| count(entry?)).sum()
    }
    count_files(folder).is_ok_and(|count| count == harness.files().len())
        && harness
            .files()
            .iter()
            .all(|(path, file)| File::read(&folder.join(path)).is_ok_and(|found| found == *file))
}

/// Removes whatever is at `path`, following no link, even if a sandboxed program took away its permissions.
pub fn remove_path(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            fs::set_permissions(path, fs::Permissions::from_mode(0o700))?;
            fs::read_dir(path)?.try_for_each(|entry| remove_path(&entry?.path()))?;
            fs::remove_dir(path)
        }),
        _ => fs::remove_file(path),
    }
}

/// The metadata of one of the user's files or folders, which a harness does not record and an undo must restore.
#[derive(Serialize, Deserialize)]
pub struct Original {
    /// Relative to the harness folder.
    pub path: PathBuf,
    /// Where it points, if it is a symbolic link. The rest is then about what it points to.
    pub link: Option<PathBuf>,
    pub is_folder: bool,
    pub mode: u32,
    pub owner: (u32, u32),
}
