//! Writes and removes the user's files, and puts them back with their modes, owners and links.

use std::collections::BTreeSet;
use std::fs::{self, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, lchown, symlink};
use std::path::Path;

use lorimer_archive::Original;
use lorimer_core::InputError;
use lorimer_core::harness::{File, Harness};

/// The metadata of each of `paths` that exists, and of its parent folders. A folder comes before its contents.
pub(super) fn originals(root: &Path, paths: &[String]) -> Vec<Original> {
    let all: BTreeSet<&Path> = paths.iter().flat_map(|path| Path::new(path).ancestors()).collect();
    let original = |path: &Path| {
        let metadata = fs::metadata(root.join(path)).ok()?;
        Some(Original {
            path: path.to_owned(),
            link: fs::read_link(root.join(path)).ok(),
            is_folder: metadata.is_dir(),
            mode: metadata.mode(),
            owner: owner(&metadata),
        })
    };
    all.into_iter().filter(|path| !path.as_os_str().is_empty()).filter_map(original).collect()
}

/// Recreates a removed file, folder or link. A file starts empty, and private until its mode is restored.
fn recreate(original: &Original, place: &Path) -> io::Result<()> {
    match &original.link {
        _ if place.symlink_metadata().is_ok() => Ok(()),
        Some(target) => symlink(target, place),
        None if original.is_folder => fs::create_dir(place),
        None => private_file(place).map(drop),
    }
}

fn restore(original: &Original, place: &Path) -> io::Result<()> {
    let (place, (user, group)) = (place.canonicalize()?, original.owner);
    if owner(&fs::metadata(&place)?) != original.owner {
        // Only root can change a file's owner. For anyone else the failure is ignored, so the file is still restored.
        let _ = lchown(&place, Some(user), Some(group)).or_else(|_| lchown(&place, None, Some(group)));
    }
    match fs::metadata(&place)?.mode() == original.mode {
        true => Ok(()),
        false => fs::set_permissions(&place, Permissions::from_mode(original.mode)),
    }
}

/// Writes or removes each of `paths` to match `harness`, and restores the links, modes and owners in `originals`.
pub(super) fn write(
    root: &Path,
    paths: &[String],
    harness: &Harness,
    originals: &[Original],
) -> Result<(), InputError> {
    let at = |path: &Path, change: &dyn Fn(&Path) -> io::Result<()>| {
        let place = root.join(path);
        change(&place).map_err(|error| InputError::unwritable(&place, &error))
    };
    // Removals come first, since a file may be giving way to a folder of the same name.
    for path in paths.iter().filter(|path| !harness.files().contains_key(*path)) {
        at(path.as_ref(), &|place| remove(place, root))?;
    }
    originals.iter().try_for_each(|original| at(&original.path, &|place| recreate(original, place)))?;
    for (path, file) in paths.iter().filter_map(|path| harness.files().get_key_value(path)) {
        at(path.as_ref(), &|place| replace(place, file))?;
    }
    originals.iter().try_for_each(|original| at(&original.path, &|place| restore(original, place)))
}

fn owner(metadata: &Metadata) -> (u32, u32) {
    (metadata.uid(), metadata.gid())
}

fn private_file(place: &Path) -> io::Result<fs::File> {
    fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(place)
}

/// A link of the user's stays a link, and what it points to is changed. The file keeps its mode and its owner.
fn replace(place: &Path, file: &File) -> io::Result<()> {
    let Ok(old) = fs::metadata(place) else { return file.write_to(place) };
    if File::read(place).is_ok_and(|found| found == *file) {
        return Ok(());
    }
    let mode = match (file.executable, old.mode() & 0o100 != 0) {
        (true, false) => old.mode() | (old.mode() & 0o444) >> 2,
        (false, true) => old.mode() & !0o111,
        _ => old.mode(),
    };
    let place = place.canonicalize()?;
    let draft = place.with_added_extension("lorimer-new");
    let written = private_file(&draft).and_then(|mut draft| draft.write_all(&file.bytes));
    if written.is_ok() && old.nlink() == 1 && lchown(&draft, Some(old.uid()), Some(old.gid())).is_ok() {
        fs::set_permissions(&draft, Permissions::from_mode(mode))?;
        return fs::rename(draft, place);
    }
    // Write in place: a rename would lose the file's owner, or break its hard links.
    let _ = fs::remove_file(draft);
    written?;
    fs::write(&place, &file.bytes)?;
    if mode == old.mode() { Ok(()) } else { fs::set_permissions(place, Permissions::from_mode(mode)) }
}

fn remove(place: &Path, root: &Path) -> io::Result<()> {
    if place.symlink_metadata().is_ok_and(|metadata| !metadata.is_dir()) {
        fs::remove_file(place)?;
    }
    // Folders that this leaves empty go too.
    let _ = place.ancestors().skip(1).take_while(|folder| *folder != root).try_for_each(fs::remove_dir);
    Ok(())
}
