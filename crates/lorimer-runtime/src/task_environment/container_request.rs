//! Small jobs on a container's files. This same executable does them inside, so that they need nothing of the image,
//! and nothing that an agent left there can stand in for them.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use lorimer_core::harness::{File, Files};
use lorimer_core::tree::{MAX_ENTRIES, Tree};
use lorimer_sandbox::container::Container;
use lorimer_sandbox::{Mount, Policy, Sandbox};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::reward;
use crate::hooks::Arguments;
use crate::process::with_stderr;
use crate::workspace::changes;
use crate::workspace::produced::Kind;
use crate::{RunError, Workspace, tools};

/// The variable that tells this executable to run a request.
const MARKER: &str = "LORIMER_ERRAND";
const OUTPUT_BYTES: usize = 128 << 20;

#[derive(Serialize, Deserialize)]
pub(crate) enum ContainerRequest {
    /// A [`Listing`] of the working directory.
    List,
    /// Some of its files.
    Read(Vec<String>),
    /// Removes whatever is at each first path, and puts there a copy of the second, or else an empty folder for anyone.
    Replace(Vec<(PathBuf, Option<PathBuf>)>),
    /// Which of these paths are files or folders, and not links.
    Find(Vec<String>),
    Rewards,
    /// One of the built-in file tools.
    Tool(String, Arguments),
}

/// Each entry's kind, and its mode and the time that it was last written. A folder's name ends in a slash.
pub(crate) type Listing = BTreeMap<String, (Kind, [i64; 3])>;

/// Call this at the start of `main`. In a process that was started for a request, it runs that and exits.
pub fn init() {
    if std::env::var_os(MARKER).is_some() {
        let container_request =
            serde_json::from_reader::<_, ContainerRequest>(io::stdin().lock()).map_err(io::Error::from);
        let done = container_request.and_then(ContainerRequest::run).and_then(|(reply, bytes)| {
            let mut out = io::stdout().lock();
            writeln!(out, "{reply}").and_then(|()| out.write_all(&bytes)).and_then(|()| out.flush())
        });
        let _ = done.as_ref().map_err(|error| writeln!(io::stderr(), "{error}"));
        std::process::exit(i32::from(done.is_err()));
    }
}

impl ContainerRequest {
    /// Runs it in `container` as root.
    pub async fn ask<T: DeserializeOwned>(self, container: &Arc<Container>) -> Result<T, RunError> {
        Ok(self.send_as_root(container).await?.0)
    }

    async fn send_as_root<T: DeserializeOwned>(
        self,
        container: &Arc<Container>,
    ) -> Result<(T, Vec<u8>), RunError> {
        let stand_in = Workspace::new();
        let mut policy = Policy::new(Mount::aliased(stand_in.path()?, container.workdir()));
        policy.limits.file_mb = u32::MAX.into();
        self.send(container, &*container.as_user(Some("0")), policy).await
    }

    pub async fn read(container: &Arc<Container>, names: Vec<String>) -> Result<Files, RunError> {
        let (heads, bytes): (Vec<(String, bool, usize)>, _) =
            Self::Read(names).send_as_root(container).await?;
        let mut rest = &bytes[..];
        let file = |(name, executable, length)| {
            Some((name, File { executable, ..File::new(rest.split_off(..length)?) }))
        };
        Ok(heads.into_iter().map_while(file).collect())
    }

    /// Its reply is a line of JSON, and then any bytes.
    pub async fn send<T: DeserializeOwned>(
        self,
        container: &Container,
        door: &dyn Sandbox,
        mut policy: Policy,
    ) -> Result<(T, Vec<u8>), RunError> {
        policy
            .env
            .extend([(MARKER, "1"), ("LD_PRELOAD", "")].map(|(name, value)| (name.into(), value.into())));
        policy.limits.output_bytes = OUTPUT_BYTES;
        let input = serde_json::to_vec(&self).map_err(io::Error::from)?;
        let mut finished = lorimer_sandbox::run(door, &policy, container.own_command(), &input).await?;
        let line = finished.stdout.iter().position(|byte| *byte == b'\n').filter(|_| finished.exit.success());
        let reply = line.and_then(|end| {
            let bytes = finished.stdout.split_off(end + 1);
            Some((serde_json::from_slice(&finished.stdout).ok()?, bytes))
        });
        let what =
            || format!("the container's files could not be reached: the program for that {}", finished.exit);
        reply.ok_or_else(|| RunError::Outage(with_stderr(what(), &finished.stderr)))
    }

    fn run(self) -> io::Result<(Value, Vec<u8>)> {
        let reply = match self {
            Self::List => json!(list()),
            Self::Read(names) => {
                let files = changes::read(names.iter().map(|name| (name, name.into())));
                let heads: Vec<_> =
                    files.iter().map(|(name, file)| (name, file.executable, file.bytes.len())).collect();
                return Ok((
                    json!(heads),
                    files.values().map(|file| &*file.bytes).collect::<Vec<_>>().concat(),
                ));
            }
            Self::Replace(pairs) => {
                json!(pairs.iter().try_for_each(|(path, with)| replace(path, with.as_deref()))?)
            }
            Self::Find(paths) => {
                let is_there = |path| fs::symlink_metadata(path).is_ok_and(|it| it.is_file() || it.is_dir());
                paths.iter().map(is_there).collect()
            }
            Self::Rewards => json!(reward::read(Path::new(reward::FOLDER))),
            Self::Tool(name, arguments) => {
                json!(tools::on_whole_disk(&name, arguments, &std::env::current_dir()?))
            }
        };
        Ok((reply, Vec::new()))
    }
}

/// It stops soon after [`MAX_ENTRIES`].
fn list() -> Listing {
    let (mut listing, mut folders) = (Listing::new(), vec![String::new()]);
    while let Some(folder) = folders.pop().filter(|_| listing.len() <= MAX_ENTRIES) {
        for entry in fs::read_dir(format!("./{folder}")).into_iter().flatten().flatten() {
            let (name, Ok(facts)) = (format!("{folder}{}", entry.file_name().display()), entry.metadata())
            else {
                continue;
            };
            if facts.is_dir() {
                folders.push(format!("{name}/"));
                listing.insert(format!("{name}/"), (Kind::EmptyFolder, [0; 3]));
            } else {
                let kind = if facts.is_file() { Kind::File { bytes: facts.len() } } else { Kind::Other };
                listing.insert(name, (kind, [facts.mode().into(), facts.mtime(), facts.mtime_nsec()]));
            }
        }
    }
    listing
}

fn replace(path: &Path, with: Option<&Path>) -> io::Result<()> {
    // A working directory or a mount cannot be removed, but it can be emptied.
    if fs::remove_file(path).or_else(|_| fs::remove_dir_all(path)).is_err() && path.is_dir() {
        fs::read_dir(path)?.try_for_each(|entry| {
            let path = entry?.path();
            fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path))
        })?;
    }
    // An agent may have put a file where a parent folder belongs.
    let parents =
        path.ancestors().skip(1).filter(|parent| parent.symlink_metadata().is_ok() && !parent.is_dir());
    parents.into_iter().try_for_each(fs::remove_file)?;
    match with {
        Some(file) if file.is_file() => File::read(file)?.write_to(path),
        Some(folder) => Tree::read(&[folder.to_owned()], &[]).map_err(io::Error::other)?.copy_to(path),
        None => {
            fs::create_dir_all(path).and_then(|()| fs::set_permissions(path, Permissions::from_mode(0o777)))
        }
    }
}
