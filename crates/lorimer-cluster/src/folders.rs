//! Folders in the store. Each piece of each file is kept by its hash, so tasks that share files send them once.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Component, Path};

use futures::{StreamExt, TryStreamExt, stream};
use lorimer_core::tree::Entry;
use lorimer_core::{Digest, InputError};
use lorimer_engine::EngineError;
use serde::{Deserialize, Serialize};

use crate::memo::Memo;
use crate::store::{Store, json};

const PIECE_BYTES: u64 = 4 << 20;
const FILES_AT_ONCE: usize = 16;

#[derive(Serialize, Deserialize)]
enum Item {
    Folder,
    Link(OsString),
    File { mode: u32, pieces: Vec<Digest> },
}

/// The pieces that this process has sent.
pub type Sent = Memo<Digest, 1_000_000>;

/// Returns the hash of its list.
pub async fn send(store: &Store, sent: &Sent, entries: Vec<Entry>) -> Result<Digest, EngineError> {
    let send_one = |Entry { name, source, metadata }| async move {
        let unreadable = |error| InputError::unreadable(&source, &error);
        let item = if metadata.is_dir() {
            Item::Folder
        } else if metadata.is_symlink() {
            Item::Link(fs::read_link(&source).map_err(unreadable)?.into())
        } else {
            let (file, mut pieces) = (File::open(&source).map_err(unreadable)?, Vec::new());
            loop {
                let mut piece = Vec::new();
                if (&file).take(PIECE_BYTES).read_to_end(&mut piece).map_err(unreadable)? == 0 {
                    break Item::File { mode: metadata.mode() & 0o777, pieces };
                }
                pieces.push(sent.get(Digest::of([&piece]), store.put(piece)).await?);
            }
        };
        Ok::<_, EngineError>((name.into_os_string(), item))
    };
    let list: Vec<_> = stream::iter(entries).map(send_one).buffered(FILES_AT_ONCE).try_collect().await?;
    store.put(json(&list)?).await
}

pub async fn fetch(store: &Store, id: Digest, folder: &Path) -> Result<(), EngineError> {
    let list: Vec<(OsString, Item)> = store.get_json(id).await?;
    if !list
        .iter()
        .flat_map(|(name, _)| Path::new(name).components())
        .all(|it| matches!(it, Component::Normal(_)))
    {
        return Err(store.damaged(&id.to_string()));
    }
    fs::create_dir_all(folder)?;
    let mut links = Vec::new();
    let mut files = Vec::new();
    for (name, item) in list {
        let path = folder.join(name);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        match item {
            Item::Folder => fs::create_dir_all(path)?,
            Item::Link(target) => links.push((target, path)),
            Item::File { mode, pieces } => files.push((path, mode, pieces)),
        }
    }
    let fetch_one = |(path, mode, pieces): (_, u32, Vec<Digest>)| async move {
        let mut file = File::create(path)?;
        for piece in pieces {
            file.write_all(&store.get(piece).await?)?;
        }
        Ok::<_, EngineError>(file.set_permissions(Permissions::from_mode(mode | 0o600))?)
    };
    stream::iter(files).map(fetch_one).buffer_unordered(FILES_AT_ONCE).try_collect::<()>().await?;
    // Last, so that nothing is written through one. A folder may stand there, for a file that was named through the link.
    Ok(links
        .into_iter()
        .filter(|(_, path)| !path.is_dir())
        .try_for_each(|(target, path)| symlink(target, path))?)
}
