//! A model's server, and one try at it.

use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use lorimer_core::config::{EMBEDDING, Provider};
use lorimer_core::{InputError, root_cause};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue, SERVER};
use reqwest::{Client, ClientBuilder, Response, Url};
use serde_json::Value;

use crate::address::{Address, BadAddress, is_loopback};
use crate::credentials::{CredentialReader, Credentials};
use crate::fault::{Fault, Kind, is_error};
use crate::lock;
use crate::profile::{Family, Profile};
use crate::secrets::Secrets;
use crate::wire::dialect::{Dialect, Feature};
use crate::wire::{Protocol, merge_into, sse};

/// Some models send nothing while they think.
pub(crate) const DEFAULT_SILENCE: Duration = Duration::from_secs(600);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const ANTHROPIC_VERSION: &str = "2023-06-01";
const VERTEX_ANTHROPIC_VERSION: &str = "vertex-2023-10-16";
/// A stream takes some hundreds of bytes for each token.
const LARGEST_REPLY: usize = 128 << 20;
const LARGEST_ERROR: usize = 1 << 20;

pub(crate) struct Endpoint {
    pub address: Address,
    pub credentials: Credentials,
    embeds: bool,
    /// Claude on Vertex takes its version in the body.
    version_field: Option<String>,
    client: Client,
    /// Opens a connection for each call. It takes over once the server is seen to close those that it offers to keep.
    unpooled: OnceLock<Option<Client>>,
    silence: Duration,
    dialect: Mutex<Dialect>,
}

impl Endpoint {
    pub fn new(reader: &CredentialReader, provider: Provider, profile: &Profile) -> Result<Self, InputError> {
        let settings = reader.settings;
        let address = Address::of(settings, reader.variables).map_err(|BadAddress(why, variable)| {
            let remedy =
                "Write it like \"http://127.0.0.1:8080/v1\", and name a key's variable in `api_key_env`.";
            match variable {
                Some(variable) => reader.error("model", format!("{variable} cannot be used: {why}"), remedy),
                None => reader.error("base_url", format!("`base_url` cannot be used: {why}"), remedy),
            }
        })?;
        let mut credentials = reader.read(provider, &address)?;
        credentials.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let mut version_field = None;
        let version = settings.anthropic_version.as_deref();
        if provider == Provider::Anthropic && address.is_vertex() {
            version_field = Some(version.unwrap_or(VERTEX_ANTHROPIC_VERSION).to_owned());
        } else if provider == Provider::Anthropic {
            let version = HeaderValue::from_str(version.unwrap_or(ANTHROPIC_VERSION)).map_err(|_| {
                reader.error(
                    "anthropic_version",
                    "`anthropic_version` is not a date",
                    "Write \"2023-06-01\".",
                )
            })?;
            credentials.headers.entry("anthropic-version").or_insert(version);
        }

        let silence = settings.timeout_seconds.map_or(DEFAULT_SILENCE, Duration::from_secs_f64);
        let client = client(address.base()).read_timeout(silence).build().map_err(|cause| {
            let remedy = "Install the system's CA certificates, and check the proxy variables.";
            reader.error("model", format!("no connection can be set up: {}", root_cause(&cause)), remedy)
        })?;
        let omitted = [
            (Feature::CacheHints, settings.prompt_caching == Some(false)),
            (Feature::StopSequences, profile.is_reasoning_gpt()),
            (Feature::EncryptedReasoning, profile.family == Family::Gpt && !profile.is_reasoning_gpt()),
        ];
        let dialect = Dialect {
            protocol: address.protocol(settings.api),
            may_switch: address.chosen_protocol(settings.api).is_none() && !address.is_vendors,
            // Compatible servers all know `max_tokens`, and some ignore the newer field without a word.
            old_limit_field: !address.is_vendors && !profile.is_reasoning_gpt(),
            max_output: profile.max_output,
            room: None,
            binds_thinking: profile.binds_thinking,
            omitted: omitted
                .into_iter()
                .filter_map(|(feature, is_omitted)| is_omitted.then_some(feature))
                .collect(),
        };
        let embeds = reader.table == EMBEDDING;
        let (unpooled, dialect) = (OnceLock::new(), Mutex::new(dialect));
        Ok(Self { address, credentials, embeds, version_field, client, unpooled, silence, dialect })
    }

    /// Its whole address. The port or the query may be what picks the model.
    pub fn url(&self, protocol: Protocol) -> Url {
        self.address.url(protocol, self.embeds)
    }

    /// Its address without the query, which may hold a secret.
    pub fn place(&self, protocol: Protocol) -> String {
        let url = self.url(protocol);
        format!("{}{}", url.origin().ascii_serialization(), url.path())
    }

    pub fn dialect(&self) -> Dialect {
        lock(&self.dialect).clone()
    }

    /// Later requests are written as this one was.
    pub fn learn(&self, worked: &Dialect) {
        lock(&self.dialect).learn(worked);
    }

    /// Adds what this server, and the user's table, want in every body.
    pub fn complete(&self, body: &mut Value) {
        if let (Some(version), Some(fields)) = (&self.version_field, body.as_object_mut()) {
            fields.shift_remove("model");
            fields.insert("anthropic_version".to_owned(), version.as_str().into());
        }
        merge_into(body, &self.credentials.extra_body);
    }

    /// Sends `body` once. Gives the whole reply, gathered if it came as a stream, with every key redacted.
    /// `forwarded` are a client's own headers.
    pub async fn send(
        &self,
        protocol: Protocol,
        body: String,
        forwarded: &HeaderMap,
        secrets: &Secrets,
    ) -> Result<Value, Fault> {
        let mut headers = self.credentials.headers.clone();
        for (name, value) in forwarded {
            headers.append(name, value.clone());
        }
        let Some(command) = &self.credentials.token_command else {
            return self.post(protocol, body, headers, secrets).await;
        };
        let no_token = |why| Fault::new(Kind::Auth, why);
        let token = command.authorize(&mut headers, None, secrets).await.map_err(no_token)?;
        match self.post(protocol, body.clone(), headers.clone(), secrets).await {
            // The token may have expired early.
            Err(fault) if matches!(fault.kind, Kind::Auth | Kind::Forbidden) && !fault.lost => {
                command.authorize(&mut headers, Some(&token), secrets).await.map_err(no_token)?;
                self.post(protocol, body, headers, secrets).await
            }
            outcome => outcome,
        }
    }

    async fn post(
        &self,
        protocol: Protocol,
        body: String,
        headers: HeaderMap,
        secrets: &Secrets,
    ) -> Result<Value, Fault> {
        let client = self.unpooled.get().and_then(Option::as_ref).unwrap_or(&self.client);
        let sent = client.post(self.url(protocol)).headers(headers).body(body).send().await;
        let closes_connections = match &sent {
            // It does so after each stream.
            Ok(response) => response.headers().get(SERVER).is_some_and(|name| name == "llama.cpp"),
            Err(error) => !error.is_connect() && !error.is_timeout(),
        };
        if closes_connections {
            self.stop_pooling();
        }
        let mut response = sent.map_err(|error| self.broken(protocol, error))?;
        let status = response.status();
        if status.is_redirection() {
            let message = format!("HTTP {}: a redirect, which is not followed with a key", status.as_u16());
            return Err(Fault::new(Kind::Missing, message));
        }
        if !status.is_success() {
            let bytes = self.read(protocol, &mut response, LARGEST_ERROR).await.unwrap_or_default();
            let mut body =
                serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
            secrets.redact_json(&mut body);
            // Gemini's streaming endpoint may put its error in a list.
            return Err(Fault::status(status.as_u16(), response.headers(), body.get(0).unwrap_or(&body)));
        }
        let bytes = self.read(protocol, &mut response, LARGEST_REPLY).await?;
        let text = String::from_utf8_lossy(&bytes);
        let (mut body, had_output) = match serde_json::from_str(&text) {
            Ok(body) => (body, true),
            Err(_) => sse::gather(protocol, &text).map_err(Fault::lost)?,
        };
        secrets.redact_json(&mut body);
        if is_error(&body["error"]) {
            return Err(Fault::embedded(&body, had_output));
        }
        Ok(body)
    }

    /// A request on a connection that is being closed is lost, and nothing shows whether the server took it.
    fn stop_pooling(&self) {
        let builder = || client(self.address.base()).read_timeout(self.silence).pool_max_idle_per_host(0);
        self.unpooled.get_or_init(|| builder().build().ok());
    }

    async fn read(
        &self,
        protocol: Protocol,
        response: &mut Response,
        limit: usize,
    ) -> Result<Vec<u8>, Fault> {
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.broken(protocol, error))? {
            if bytes.len() + chunk.len() > limit {
                return Err(Fault::lost(format!("the reply is larger than {} MiB", limit >> 20)));
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }

    fn broken(&self, protocol: Protocol, error: reqwest::Error) -> Fault {
        if error.is_connect() {
            Fault::new(
                Kind::Transient,
                format!("cannot connect to {}: {}", self.place(protocol), cause(error)),
            )
        } else if error.is_timeout() {
            Fault::lost("the server was silent for `timeout_seconds`")
        } else {
            Fault::lost(format!("the connection broke: {}", cause(error)))
        }
    }
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs no long C build")]
pub(crate) fn cryptography() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// A client for `url`, with no limit yet on the time of a reply.
pub fn client(url: &Url) -> ClientBuilder {
    // This fails only when a provider is installed already.
    let _ = cryptography().install_default();
    let mut builder = Client::builder()
        .user_agent(concat!("lorimer/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT);
    if is_loopback(url) {
        builder = builder.no_proxy();
        if url.scheme() == "http" {
            // Loading the system's certificates is slow, and fails where there are none.
            builder = builder.tls_certs_only([]);
        }
    }
    builder
}

/// Without the address, which may hold a key.
fn cause(error: reqwest::Error) -> String {
    root_cause(&error.without_url())
}
