//! The `[cluster]` table, which sends rollouts to `lorimer worker` processes.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::InputError;
use crate::toml_file::TomlFile;

/// Where the Temporal server and the shared store are.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ClusterSettings {
    /// The Temporal server, as `HOST:PORT`.
    pub temporal: String,
    /// `file:///FOLDER` that every machine mounts, or `s3://BUCKET/PREFIX`.
    pub store: String,
    pub namespace: String,
    /// The variable that holds Temporal's API key.
    pub api_key_env: Option<String>,
    /// By default it is on if there is an API key or any other `tls_` setting.
    pub tls: Option<bool>,
    /// A PEM file of the authorities to trust, in place of the system's.
    pub tls_ca: Option<PathBuf>,
    /// PEM files, for a server that asks for a client certificate.
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    /// The name in the server's certificate, if it is not the host's.
    pub tls_server_name: Option<String>,
    /// A rollout goes to another worker when its own has been silent for this long.
    pub heartbeat_seconds: u64,
    /// How long a command waits for a worker, the server or the store before it stops.
    pub wait_seconds: u64,
}

impl Default for ClusterSettings {
    fn default() -> Self {
        Self {
            temporal: String::new(),
            store: String::new(),
            namespace: "default".into(),
            api_key_env: None,
            tls: None,
            tls_ca: None,
            tls_cert: None,
            tls_key: None,
            tls_server_name: None,
            heartbeat_seconds: 20,
            wait_seconds: 30,
        }
    }
}

impl ClusterSettings {
    /// The table alone, from a file whose other settings need not work on this machine.
    pub fn read(file: &TomlFile) -> Result<Self, InputError> {
        #[derive(Deserialize)]
        struct Only {
            #[serde(default)]
            cluster: ClusterSettings,
        }
        Ok(file.parse::<Only>()?.cluster.beside(file.path.parent().unwrap_or(Path::new(""))))
    }

    pub(super) fn beside(mut self, root: &Path) -> Self {
        for path in [&mut self.tls_ca, &mut self.tls_cert, &mut self.tls_key].into_iter().flatten() {
            *path = root.join(&*path);
        }
        self
    }

    pub fn uses_tls(&self) -> bool {
        self.tls.unwrap_or(self.api_key_env.is_some() || self.has_tls_details())
    }

    fn has_tls_details(&self) -> bool {
        self.tls_ca.is_some() || self.tls_cert.is_some() || self.tls_server_name.is_some()
    }

    /// The store, if it is a folder.
    pub fn folder(&self) -> Option<&Path> {
        self.store.strip_prefix("file://").map(Path::new)
    }

    /// The store holds every task's answer.
    pub fn private_paths(&self) -> impl Iterator<Item = PathBuf> {
        self.folder().map(Path::to_owned).into_iter().chain(self.tls_key.clone())
    }

    /// An error's problem opens with its key. No value is repeated, since a wrong one may hold a secret.
    pub fn validate(&self) -> Result<(), InputError> {
        let fail = |key: &str, problem: &str, remedy: &str| {
            Err(InputError::new(format!("`cluster.{key}` {problem}"), remedy))
        };
        let is_address = self.temporal.rsplit_once(':').is_some_and(|(host, port)| {
            !host.is_empty() && !host.contains(['/', '@', ' ']) && port.parse::<u16>().is_ok()
        });
        if !is_address {
            let remedy = "Write it like \"127.0.0.1:7233\". For TLS, set tls = true.";
            return fail("temporal", "is missing, or is not a host and a port", remedy);
        }
        let bucket = self.store.strip_prefix("s3://").and_then(|rest| rest.split('/').next());
        let is_bucket = bucket.is_some_and(|name| !name.is_empty() && !name.contains(['@', ':', '?']));
        if !is_bucket && !self.folder().is_some_and(|it| it.is_absolute() && it.parent().is_some()) {
            let remedy = "Write it like \"file:///mnt/lorimer\" or \"s3://bucket/prefix\".";
            return fail("store", "is missing, or is neither a whole path nor a bucket", remedy);
        }
        if self.namespace.is_empty() {
            return fail("namespace", "is empty", "Name one, or remove the line.");
        }
        if !self.api_key_env.as_deref().is_none_or(super::outside::is_variable) {
            let remedy = "Give the name of the variable that holds the key, not the key.";
            return fail("api_key_env", "is not the name of an environment variable", remedy);
        }
        if self.tls_cert.is_some() != self.tls_key.is_some() {
            return fail("tls_cert", "and `tls_key` go together", "Give both, or neither.");
        }
        if self.has_tls_details() && !self.uses_tls() {
            return fail(
                "tls",
                "is off, so the other `tls_` settings would not be used",
                "Remove it, or them.",
            );
        }
        for (key, seconds) in
            [("heartbeat_seconds", self.heartbeat_seconds), ("wait_seconds", self.wait_seconds)]
        {
            if !(2..=86_400).contains(&seconds) {
                return fail(key, "is out of range", "Give a number from 2 to 86400.");
            }
        }
        Ok(())
    }
}
