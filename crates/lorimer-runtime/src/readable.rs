//! A fingerprint of what a sandboxed program can read besides its harness: interpreters, packages and granted files.

use std::collections::BTreeSet;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use lorimer_core::Digest;
use lorimer_core::harness::is_litter;

/// A smaller folder is known by its content, so that `touch` or a checkout changes nothing. A larger one would take too
/// long to read, and is known by its files' sizes and times.
const MAX_READ_BYTES: u64 = 16 << 20;
const MAX_READ_FILES: usize = 1000;
/// One of these changes whenever the system's own programs and libraries do.
const PACKAGE_DATABASES: [&str; 5] = [
    "/var/lib/dpkg/status",
    "/var/lib/rpm/rpmdb.sqlite",
    "/usr/lib/sysimage/rpm/rpmdb.sqlite",
    "/lib/apk/db/installed",
    "/var/lib/pacman/local",
];

/// Changes when a file at or below one of `roots` does, unless it is `hidden`, a cache or a swap file.
pub(crate) fn fingerprint(roots: impl IntoIterator<Item = PathBuf>, hidden: &[PathBuf]) -> Digest {
    let mut roots: BTreeSet<PathBuf> =
        roots.into_iter().filter_map(|root| root.canonicalize().ok()).collect();
    let all = roots.clone();
    roots.retain(|root| !root.ancestors().skip(1).any(|above| all.contains(above)));
    let each: BTreeSet<Digest> = roots.iter().map(|root| of_tree(root, hidden)).collect();
    Digest::of(each)
}

/// Changes when the system's packages do, or one of `files` is written again.
pub(crate) fn of_installation(files: impl IntoIterator<Item = PathBuf>) -> Digest {
    let paths = PACKAGE_DATABASES.iter().map(PathBuf::from).chain(files);
    Digest::of(paths.filter_map(|path| fs::metadata(path).ok()).map(|metadata| stamp(&metadata)))
}

fn of_tree(root: &Path, hidden: &[PathBuf]) -> Digest {
    let mut files = Vec::new();
    list(root, hidden, &mut files);
    files.sort_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
    let bytes: u64 = files.iter().map(|(_, metadata)| metadata.len()).sum();
    let is_small = files.len() <= MAX_READ_FILES && bytes <= MAX_READ_BYTES;
    let prefix = root.as_os_str().len();
    Digest::of(files.iter().flat_map(|(path, metadata)| {
        let content = is_small.then(|| fs::read(path).ok()).flatten();
        [path.as_os_str().as_encoded_bytes()[prefix..].to_vec(), content.unwrap_or_else(|| stamp(metadata))]
    }))
}

/// Links to files are followed. Links to folders are not, since they can form loops.
fn list(path: &Path, hidden: &[PathBuf], files: &mut Vec<(PathBuf, Metadata)>) {
    if hidden.iter().any(|it| it.as_os_str() == path.as_os_str()) {
        return;
    }
    match fs::metadata(path) {
        Ok(metadata) if metadata.is_file() => files.push((path.to_owned(), metadata)),
        Ok(_) if !path.is_symlink() => {
            for entry in fs::read_dir(path).into_iter().flatten().flatten() {
                if !is_litter(&entry.file_name().to_string_lossy()) {
                    list(&entry.path(), hidden, files);
                }
            }
        }
        _ => {}
    }
}

fn stamp(metadata: &Metadata) -> Vec<u8> {
    [metadata.len() as i64, metadata.mtime(), metadata.mtime_nsec()].map(i64::to_le_bytes).concat()
}
