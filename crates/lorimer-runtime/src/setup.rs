//! The user's `setup` command, which installs an agent's dependencies once.
//!
//! Its result is a folder under `.lorimer/setup/`, named by the command and its files. A receipt beside the
//! folder is written last, so a folder without one is what a kill left, and is made again.

mod install;
mod registries;

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use lorimer_core::config::Config;
use lorimer_core::tree::Tree;
use lorimer_core::{Digest, InputError};
use lorimer_sandbox::{Policy, Toolchain};
use serde::{Deserialize, Serialize};

pub use self::install::REGISTRY_FILES;
use crate::isolation::prepend;
use crate::{Isolation, RunError};

const LOCK_INTERVAL: Duration = Duration::from_millis(100);

/// Where a setup's result is, or will be.
#[derive(Debug)]
pub(crate) struct Setup {
    id: Digest,
    folder: PathBuf,
    /// Relative both to the project and to `folder`.
    files: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Receipt {
    /// A virtual environment does not survive a move.
    folder: PathBuf,
    /// The interpreters that it was made with.
    read: Vec<PathBuf>,
}

impl Setup {
    /// It is decided by `lorimer.toml` and the user's files as they lie. No candidate has a say.
    pub fn of(config: &Config) -> Result<Option<Self>, InputError> {
        let Some(settings) = &config.setup else { return Ok(None) };
        let (files, mut parts) = (config.setup_files(), vec![Digest::of(&settings.command)]);
        for file in &files {
            let content = Tree::read(&[config.root.join(file)], &[])?.id;
            parts.push(Digest::of([file.as_os_str().as_encoded_bytes(), &content.0]));
        }
        let id = Digest::of(parts);
        Ok(Some(Self { id, folder: config.state_folder().join("setup").join(id.short()), files }))
    }

    /// Whether the result is whole, and can still work here.
    pub fn is_ready(&self) -> bool {
        self.receipt().is_some()
    }

    fn receipt(&self) -> Option<Receipt> {
        let receipt: Receipt = serde_json::from_slice(&fs::read(self.beside("json")).ok()?).ok()?;
        let holds = receipt.folder == self.folder && receipt.read.iter().all(|path| path.exists());
        (holds && self.folder.is_dir()).then_some(receipt)
    }

    fn beside(&self, extension: &str) -> PathBuf {
        self.folder.with_extension(extension)
    }

    /// The folders in which packages may have been installed, the outermost first.
    fn projects(&self) -> Vec<PathBuf> {
        let parents = self.files.iter().filter_map(|file| Some(self.folder.join(file).parent()?.to_owned()));
        let mut folders: Vec<PathBuf> = parents.chain([self.folder.clone()]).collect();
        folders.sort();
        folders.dedup();
        folders
    }

    /// The `node_modules` and `package.json` that it makes, if it is given the latter.
    pub fn node_files(&self) -> Option<Vec<PathBuf>> {
        let manifests = self.files.iter().filter(|file| file.ends_with("package.json"));
        let manifest = self.folder.join(manifests.min_by_key(|file| file.components().count())?);
        Some(vec![manifest.with_file_name("node_modules"), manifest])
    }

    /// Shows the result, read-only, with its programs ahead of all others.
    pub fn equip(&self, isolation: &Isolation, policy: &mut Policy) {
        let Some(Receipt { read, .. }) = self.receipt() else { return };
        isolation.equip(policy, &Toolchain { read, ..Toolchain::default() });
        policy.read.push(self.folder.clone().into());
        policy.env.push(("LORIMER_SETUP".to_owned(), text(&self.folder)));
        for project in self.projects().iter().rev() {
            for programs in ["node_modules/.bin", ".venv/bin"].map(|name| project.join(name)) {
                if programs.is_dir() {
                    prepend(policy, "PATH", &text(&programs));
                }
            }
            if project.join(".venv/pyvenv.cfg").is_file() {
                policy.env.push(("VIRTUAL_ENV".to_owned(), text(&project.join(".venv"))));
            }
        }
    }

    /// Held until it is dropped or the process ends.
    async fn lock(&self, root: &Path, say: &dyn Fn(&str)) -> io::Result<File> {
        fs::create_dir_all(lorimer_core::config::make_state_folder(root)?.join("setup"))?;
        let (lock, mut told) = (File::create(self.beside("lock"))?, false);
        loop {
            match lock.try_lock() {
                Err(TryLockError::WouldBlock) if told => tokio::time::sleep(LOCK_INTERVAL).await,
                Err(TryLockError::WouldBlock) => {
                    say("Waiting for another Lorimer, which is running `setup`.");
                    told = true;
                }
                taken => return Ok(taken.map(|()| lock)?),
            }
        }
    }
}

impl Isolation {
    /// A hash of the `setup` command and its files, if the project has one.
    pub fn setup_id(&self) -> Option<Digest> {
        Setup::of(self.config()).ok().flatten().map(|setup| setup.id)
    }

    /// Changes when the system's packages do, or `setup` installs again and may get newer ones.
    pub fn installation_id(&self) -> Digest {
        crate::readable::of_installation(Setup::of(self.config()).ok().flatten().map(|it| it.beside("json")))
    }
}

/// Runs it, unless its result is cached. The inner error is the command's own failure.
pub(crate) async fn ensure(
    isolation: &Isolation,
    say: &dyn Fn(&str),
) -> Result<Result<(), InputError>, RunError> {
    let config = isolation.config();
    let (settings, setup) = match (&config.setup, Setup::of(config)) {
        (Some(settings), Ok(Some(setup))) if !setup.is_ready() => (settings, setup),
        (_, found) => return Ok(found.map(drop)),
    };
    let _lock = match setup.lock(&config.root, say).await {
        Ok(lock) => lock,
        Err(error) => return Ok(Err(InputError::unwritable(&config.state_folder(), &error))),
    };
    if setup.is_ready() {
        return Ok(Ok(()));
    }
    if let Err(error) = isolation.sandbox() {
        return Ok(Err(error));
    }
    let read = match Box::pin(install::run(isolation, settings, &setup, say)).await? {
        Ok(read) => read,
        Err(error) => return Ok(Err(error)),
    };
    // One that is cut short does not parse, and so does not count.
    fs::write(
        setup.beside("json"),
        serde_json::json!(Receipt { folder: setup.folder.clone(), read }).to_string(),
    )?;
    Ok(Ok(()))
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}
