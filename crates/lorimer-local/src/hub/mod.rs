//! Model files from the Hugging Face hub, kept in the cache layout that its other clients share.
//!
//! The hf-hub crate would do this too, but it brings the Xet storage client and a second TLS library, which
//! is a long build for two kinds of request.

mod client;
mod progress;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use self::client::{Client, Failure, Remote};
use self::progress::Progress;
use crate::LocalError;

#[derive(Clone)]
pub(crate) struct Settings {
    /// `None` when there is no home folder to put it in.
    cache: Option<PathBuf>,
    endpoint: String,
    token: Option<String>,
    offline: bool,
}

impl Settings {
    pub fn from_env() -> Self {
        Self::from_variables(|name| std::env::var(name).ok(), std::env::home_dir())
    }

    pub fn offline(self) -> Self {
        Self { offline: true, ..self }
    }

    /// Every model of which the cache holds anything.
    pub fn cached(&self) -> Vec<String> {
        let entries = self.cache.iter().flat_map(fs::read_dir).flatten().flatten();
        let name = |entry: fs::DirEntry| {
            Some(entry.file_name().to_str()?.strip_prefix("models--")?.replacen("--", "/", 1))
        };
        entries.filter_map(name).collect()
    }

    fn from_variables(variable: impl Fn(&str) -> Option<String>, home: Option<PathBuf>) -> Self {
        let text = |name| variable(name).filter(|value| !value.is_empty());
        let path = |name| {
            text(name).map(|value| match (value.strip_prefix("~/"), &home) {
                (Some(rest), Some(home)) => home.join(rest),
                _ => PathBuf::from(value),
            })
        };
        let caches = path("XDG_CACHE_HOME").or_else(|| Some(home.as_ref()?.join(".cache")));
        let root = path("HF_HOME").or_else(|| Some(caches?.join("huggingface")));
        let is_on = |value: String| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str());
        // `hf auth login` saves it there.
        let token_file = path("HF_TOKEN_PATH").or_else(|| Some(root.as_ref()?.join("token")));
        let saved_token = || Some(fs::read_to_string(token_file?).ok()?.trim().to_owned());
        Self {
            cache: path("HF_HUB_CACHE").or_else(|| Some(root?.join("hub"))),
            endpoint: text("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into()),
            token: text("HF_TOKEN").or_else(saved_token).filter(|token| !token.is_empty()),
            offline: text("HF_HUB_OFFLINE").is_some_and(is_on),
        }
    }
}

pub(crate) struct Repository {
    name: String,
    settings: Settings,
    folder: PathBuf,
    locks: PathBuf,
    /// The first answer pins it, so that all files come from one version of the model.
    commit: Option<String>,
    /// Made on the first miss: a cached model needs no network.
    client: Option<Client>,
}

impl Repository {
    pub fn open(name: &str, settings: Settings) -> Result<Self, LocalError> {
        let not_found = |reason: &str| LocalError::NotFound { model: name.into(), reason: reason.into() };
        if name.split('/').count() > 2 || !name.split('/').all(is_plain_name) {
            return Err(not_found("give a folder that exists, or a Hugging Face name as OWNER/MODEL"));
        }
        let cache =
            settings.cache.as_ref().ok_or_else(|| not_found("there is no home folder; set HF_HOME"))?;
        let entry = format!("models--{}", name.replace('/', "--"));
        let (folder, locks) = (cache.join(&entry), cache.join(".locks").join(&entry));
        let commit = fs::read_to_string(folder.join("refs/main")).ok();
        let commit = commit.map(|text| text.trim().to_owned()).filter(|commit| is_plain_name(commit));
        Ok(Self { name: name.into(), settings, folder, locks, commit, client: None })
    }

    pub fn is_offline(&self) -> bool {
        self.settings.offline
    }

    /// Whether the hub has said before that the model has no such file, and nothing has fetched it since.
    pub fn lacks(&self, file: &str) -> bool {
        let exists = |kind| self.entry(kind, file).is_some_and(|path| path.exists());
        exists(".no_exist") && !exists("snapshots")
    }

    /// The cached path of a file, downloaded if need be, or `None` if the model has no such file.
    pub fn file(&mut self, file: &str) -> Result<Option<PathBuf>, LocalError> {
        if let Some(path) = self.entry("snapshots", file).filter(|path| path.is_file()) {
            return Ok(Some(path));
        }
        if self.settings.offline {
            return Ok(None);
        }
        self.fetch(file).map_err(|failure| match failure {
            Failure::Denied(status) => LocalError::NotFound {
                model: self.name.clone(),
                reason: format!(
                    "it is not a folder, and the hub answered {status}; check the name, and for a gated or \
                     private model run `hf auth login` or set HF_TOKEN"
                ),
            },
            Failure::Passing(reason) | Failure::Lasting(reason) => {
                LocalError::Download { model: self.name.clone(), reason: format!("{file}: {reason}") }
            }
        })
    }

    fn entry(&self, kind: &str, file: &str) -> Option<PathBuf> {
        Some(self.folder.join(kind).join(self.commit.as_ref()?).join(file))
    }

    fn fetch(&mut self, file: &str) -> Result<Option<PathBuf>, Failure> {
        let client = self.client.take().map_or_else(|| Client::new(&self.settings), Ok)?;
        let revision = self.commit.as_deref().unwrap_or("main");
        let outcome = match client.describe(&self.name, revision, file)? {
            Some(remote) => Some(self.download(&client, &remote, file)?),
            None => {
                if let Some(marker) = self.entry(".no_exist", file) {
                    create_parent(&marker)?;
                    File::create(marker)?;
                }
                None
            }
        };
        self.client = Some(client);
        Ok(outcome)
    }

    /// Every step either is a rename or can be repeated, so a kill at any point leaves a sound cache.
    fn download(&mut self, client: &Client, remote: &Remote, file: &str) -> Result<PathBuf, Failure> {
        let label = format!("{}/{file}", self.name);
        let _lock = lock(&self.locks.join(format!("{}.lock", remote.etag)), &label)?;
        let blob = self.folder.join("blobs").join(&remote.etag);
        if !blob.is_file() {
            let partial = blob.with_added_extension("incomplete");
            create_parent(&partial)?;
            client.download(remote, &partial, &mut Progress::new(label, remote.size))?;
            if !is_intact(&partial, remote)? {
                fs::remove_file(&partial)?;
                return Err(Failure::Lasting("what arrived does not match its size or checksum".into()));
            }
            fs::rename(partial, &blob)?;
        }
        if self.commit.is_none() {
            let draft = self.folder.join("refs/main.incomplete");
            create_parent(&draft)?;
            fs::write(&draft, &remote.commit)?;
            fs::rename(draft, self.folder.join("refs/main"))?;
        }
        let commit = self.commit.get_or_insert_with(|| remote.commit.clone());
        let path = self.folder.join("snapshots").join(commit).join(file);
        if !path.is_file() {
            create_parent(&path)?;
            // A link may be left from a blob that was deleted.
            let _ = fs::remove_file(&path);
            let blobs = "../".repeat(1 + file.split('/').count()) + "blobs";
            link(&blob, &Path::new(&blobs).join(&remote.etag), &path)?;
        }
        Ok(path)
    }
}

/// Whether the text is safe as one segment of a path or a URL.
pub(crate) fn is_plain_name(text: &str) -> bool {
    !text.is_empty()
        && !text.starts_with('.')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

fn create_parent(path: &Path) -> io::Result<()> {
    let Some(parent) = path.parent() else { return Ok(()) };
    fs::create_dir_all(parent)
        .map_err(|error| io::Error::other(format!("cannot create {} ({error})", parent.display())))
}

/// The system releases the lock when its holder dies, so none goes stale.
fn lock(path: &Path, label: &str) -> io::Result<File> {
    create_parent(path)?;
    let file = File::create(path)?;
    if file.try_lock().is_err() {
        progress::say(&format!("Waiting for another download of {label}"));
        file.lock()?;
    }
    Ok(file)
}

/// `way` leads from the link's folder to the blob.
fn link(blob: &Path, way: &Path, path: &Path) -> io::Result<()> {
    #[cfg(unix)]
    if std::os::unix::fs::symlink(way, path).is_ok() {
        return Ok(());
    }
    fs::hard_link(blob, path)
}

/// The hub tags a large file with its SHA-256, and a small one with its Git hash.
fn is_intact(path: &Path, remote: &Remote) -> io::Result<bool> {
    let mut file = File::open(path)?;
    let size = file.metadata()?.len();
    if remote.size.is_some_and(|expected| expected != size) {
        return Ok(false);
    }
    if remote.etag.len() != 64 {
        return Ok(true);
    }
    let mut digest = ring::digest::Context::new(&ring::digest::SHA256);
    let mut buffer = vec![0; 1 << 20];
    while let count @ 1.. = file.read(&mut buffer)? {
        digest.update(&buffer[..count]);
    }
    Ok(digest.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect::<String>() == remote.etag)
}
