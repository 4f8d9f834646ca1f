//! The object store: a shared folder, or a bucket.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use lorimer_core::Digest;
use lorimer_core::config::ClusterSettings;
use lorimer_engine::EngineError;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{BackoffConfig, Error, ObjectStore, ObjectStoreExt, PutMode, RetryConfig};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{apart, fault, root_cause, trouble};

/// Clones share one client.
#[derive(Clone)]
pub struct Store {
    objects: Arc<dyn ObjectStore>,
    url: Arc<str>,
    /// A share that has gone away may never answer. A bucket's client has limits of its own.
    patience: Duration,
}

/// An object's last name, and when it was written, in seconds by the store's own clock.
pub struct Listed {
    pub name: String,
    pub written: i64,
}

impl Store {
    /// Fails unless it can be written, and refuses to make one object twice.
    pub async fn open(settings: &ClusterSettings) -> Result<Self, EngineError> {
        let url: Arc<str> = settings.store.as_str().into();
        let objects = connect(settings).map_err(|error| unusable(&url, &root_cause(&*error)))?;
        let seconds = if settings.folder().is_some() { settings.wait_seconds.max(10) } else { u64::MAX };
        let store = Self { objects, url, patience: Duration::from_secs(seconds) };
        store.create("probe".into(), Vec::new()).await?;
        if store.create("probe".into(), Vec::new()).await? {
            let problem =
                format!("the store {} ignores conditional writes, on which the cap depends", store.url);
            return Err(trouble(problem, "Use one that honours If-None-Match."));
        }
        Ok(store)
    }

    async fn call<T: Send + 'static, F: Future<Output = Result<T, Error>> + Send + 'static>(
        &self,
        path: String,
        request: impl FnOnce(Arc<dyn ObjectStore>, Path) -> F,
    ) -> Result<T, EngineError> {
        let (request, url) = (request(self.objects.clone(), path.into()), self.url.clone());
        let patience = self.patience;
        apart(async move {
            let answer = tokio::time::timeout(patience, request).await;
            answer
                .map_err(|_| unusable(&url, "it does not answer"))?
                .map_err(|error| unusable(&url, &root_cause(&error)))
        })
        .await
    }

    pub async fn write(&self, path: String, bytes: Vec<u8>) -> Result<(), EngineError> {
        self.call(path, |objects, path| async move { objects.put(&path, bytes.into()).await.map(drop) }).await
    }

    /// False if it exists already. Of any who try at once, one succeeds.
    pub async fn create(&self, path: String, bytes: Vec<u8>) -> Result<bool, EngineError> {
        self.call(path, |objects, path| async move {
            match objects.put_opts(&path, bytes.into(), PutMode::Create.into()).await {
                Err(Error::AlreadyExists { .. }) => Ok(false),
                other => other.map(|_| true),
            }
        })
        .await
    }

    async fn bytes(&self, path: String) -> Result<Option<Vec<u8>>, EngineError> {
        self.call(path, |objects, path| async move {
            if_there(async { Ok(objects.get(&path).await?.bytes().await?.into()) }.await)
        })
        .await
    }

    pub async fn read<T: DeserializeOwned>(&self, path: String) -> Result<Option<T>, EngineError> {
        let parse = |bytes: Vec<u8>| serde_json::from_slice(&bytes).map_err(|_| self.damaged(&path));
        self.bytes(path.clone()).await?.map(parse).transpose()
    }

    /// When it was written, if it exists.
    pub async fn written(&self, path: String) -> Result<Option<i64>, EngineError> {
        self.call(path, |objects, path| async move {
            if_there(objects.head(&path).await.map(|it| it.last_modified.timestamp()))
        })
        .await
    }

    pub async fn list(&self, folder: &str) -> Result<Vec<Listed>, EngineError> {
        self.call(folder.to_owned(), |objects, path| {
            let listed = objects.list(Some(&path)).map_ok(|it| Listed {
                name: it.location.filename().unwrap_or_default().to_owned(),
                written: it.last_modified.timestamp(),
            });
            listed.try_collect()
        })
        .await
    }

    pub async fn remove(&self, path: String) -> Result<(), EngineError> {
        self.call(path, |objects, path| async move { if_there(objects.delete(&path).await).map(drop) }).await
    }

    /// Keeps bytes under their hash.
    pub async fn put(&self, bytes: Vec<u8>) -> Result<Digest, EngineError> {
        /// Below this, asking whether it is there costs as much as sending it.
        const SMALL: usize = 64 << 10;
        let id = Digest::of([&bytes]);
        if bytes.len() < SMALL || self.written(place("blobs", id)).await?.is_none() {
            self.write(place("blobs", id), bytes).await?;
        }
        Ok(id)
    }

    pub async fn get(&self, id: Digest) -> Result<Vec<u8>, EngineError> {
        let bytes = self.bytes(place("blobs", id)).await?;
        bytes.filter(|bytes| Digest::of([bytes]) == id).ok_or_else(|| self.damaged(&place("blobs", id)))
    }

    pub async fn get_json<T: DeserializeOwned>(&self, id: Digest) -> Result<T, EngineError> {
        serde_json::from_slice(&self.get(id).await?).map_err(|_| self.damaged(&place("blobs", id)))
    }

    pub fn damaged(&self, path: &str) -> EngineError {
        let problem = format!("{path} in the store {} is missing or damaged", self.url);
        trouble(
            problem,
            "Check that every machine names the same store, and that nothing empties it during a run.",
        )
    }
}

/// Spread over subfolders, since a file system is slow with millions of files in one.
pub fn place(folder: &str, id: Digest) -> String {
    format!("{folder}/{:02x}/{id}", id.0[0])
}

pub fn json(value: &impl Serialize) -> Result<Vec<u8>, EngineError> {
    serde_json::to_vec(value).map_err(fault)
}

fn if_there<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}

fn connect(
    settings: &ClusterSettings,
) -> Result<Arc<dyn ObjectStore>, Box<dyn std::error::Error + Send + Sync>> {
    if let Some(folder) = settings.folder() {
        // Not its parents: a missing one is more likely a share that is not mounted.
        match std::fs::create_dir(folder) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error.into()),
            _ => return Ok(Arc::new(LocalFileSystem::new_with_prefix(folder)?)),
        }
    }
    let rest = settings.store.trim_start_matches("s3://");
    let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
    let retry = RetryConfig {
        backoff: BackoffConfig { max_backoff: Duration::from_secs(2), ..BackoffConfig::default() },
        max_retries: 1000,
        retry_timeout: Duration::from_secs(settings.wait_seconds),
    };
    let builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_retry(retry);
    let endpoint = builder.get_config_value(&AmazonS3ConfigKey::Endpoint);
    let is_plain = endpoint.is_some_and(|url| url.starts_with("http://"));
    let builder = if is_plain { builder.with_allow_http(true) } else { builder };
    Ok(Arc::new(PrefixStore::new(builder.build()?, prefix)))
}

fn unusable(url: &str, cause: &str) -> EngineError {
    let remedy = match url.starts_with("s3://") {
        true => "Check `store` under [cluster], that the bucket exists, and the AWS_ variables.",
        false => "Check `store` under [cluster], and that the folder is mounted and can be written.",
    };
    trouble(format!("the store {url} cannot be used: {cause}"), remedy)
}
