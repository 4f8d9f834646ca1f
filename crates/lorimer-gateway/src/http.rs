//! A model's server: where it is, and one try at it.

use std::error::Error;
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use lorimer_core::InputError;
use lorimer_core::config::{Api, Config, EMBEDDING, ModelSettings, Provider};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Client, Response, Url};
use serde_json::Value;

use crate::fault::{Fault, Kind, is_error};
use crate::model::Variables;
use crate::secrets::Secrets;
use crate::wire::{Dialect, Protocol, sse};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const ANTHROPIC_VERSION: &str = "2023-06-01";
const LARGEST_REPLY: usize = 64 << 20;
const LARGEST_ERROR: usize = 1 << 20;

pub(crate) struct Endpoint {
    pub protocol: Protocol,
    url: Url,
    headers: HeaderMap,
    client: Client,
    /// What to tell the user when the key is refused.
    pub key_advice: String,
    old_limit_field: AtomicBool,
    no_encrypted_reasoning: AtomicBool,
}

impl Endpoint {
    pub fn new(
        config: &Config,
        table: &str,
        settings: &ModelSettings,
        (provider, name): (Provider, &str),
        variables: Variables,
        secrets: &mut Secrets,
    ) -> Result<Self, InputError> {
        let error = |key: &str, problem: String, remedy: &str| {
            config.error(&format!("models.{table}.{key}"), problem, remedy)
        };
        let (own_url, usual_variable, key_header) = match provider {
            Provider::Anthropic => ("https://api.anthropic.com", "ANTHROPIC_API_KEY", "x-api-key"),
            Provider::Gemini => {
                ("https://generativelanguage.googleapis.com", "GEMINI_API_KEY", "x-goog-api-key")
            }
            Provider::OpenAi | Provider::Local => {
                ("https://api.openai.com/v1", "OPENAI_API_KEY", "authorization")
            }
        };
        let protocol = match (provider, settings.api, &settings.base_url) {
            (Provider::Anthropic, ..) => Protocol::Messages,
            (Provider::Gemini, ..) => Protocol::Gemini,
            (_, Some(Api::Responses), _) | (_, None, None) => Protocol::Responses,
            _ => Protocol::Chat,
        };
        let url = address(
            settings.base_url.as_deref().unwrap_or(own_url),
            protocol,
            name,
            table == EMBEDDING,
        )
        .map_err(|why| {
            let remedy =
                "Write it like \"http://127.0.0.1:8080/v1\", and name a key's variable in `api_key_env`.";
            error("base_url", format!("`base_url` cannot be used: {why}"), remedy)
        })?;
        let own_host = Url::parse(own_url).is_ok_and(|own| own.host() == url.host());

        let variable = settings.api_key_env.as_deref().unwrap_or(usual_variable);
        let key_setting = if settings.api_key_env.is_some() { "api_key_env" } else { "model" };
        let key = variables(variable).map(|key| key.trim().to_owned()).filter(|key| !key.is_empty());
        let mut headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        if let Some(key) = &key {
            secrets.add(key);
            let text = if key_header == "authorization" { format!("Bearer {key}") } else { key.clone() };
            let mut value = HeaderValue::from_str(&text).map_err(|_| {
                let problem = format!("{variable} holds a character that no key has");
                error(key_setting, problem, "Set it again, to the key alone.")
            })?;
            value.set_sensitive(true);
            headers.insert(key_header, value);
        } else if own_host && !config.is_signed_in(table) {
            let problem = format!("{} needs a key, and {variable} is not set", settings.model);
            let remedy = format!("Run `export {variable}=...`, or name another variable in `api_key_env`.");
            return Err(error(key_setting, problem, &remedy));
        }
        if protocol == Protocol::Messages {
            let version =
                HeaderValue::from_str(settings.anthropic_version.as_deref().unwrap_or(ANTHROPIC_VERSION))
                    .map_err(|_| {
                        error(
                            "anthropic_version",
                            "`anthropic_version` is not a date".into(),
                            "Write \"2023-06-01\".",
                        )
                    })?;
            headers.insert("anthropic-version", version);
        }

        let timeout = settings.timeout_seconds.map_or(DEFAULT_TIMEOUT, Duration::from_secs_f64);
        let client = client(&url, timeout).map_err(|cause| {
            let remedy = "Install the system's CA certificates, and check the proxy variables.";
            error("model", format!("no connection can be set up: {}", causes(cause)), remedy)
        })?;
        let key_advice = match key {
            Some(_) => format!("Check the key in {variable}."),
            None => format!("Set {variable}, which is empty."),
        };
        Ok(Self {
            protocol,
            url,
            headers,
            client,
            key_advice,
            // Compatible servers all know `max_tokens`, and some ignore the newer field without a word.
            old_limit_field: AtomicBool::new(!own_host),
            no_encrypted_reasoning: AtomicBool::new(false),
        })
    }

    /// Its address without the query, which may hold a secret.
    pub fn place(&self) -> String {
        format!("{}{}", self.url.origin().ascii_serialization(), self.url.path())
    }

    /// Its whole address, to be hashed into a model's identity. The port or the query may be what picks the model.
    pub fn identity(&self) -> String {
        self.url.to_string()
    }

    pub fn dialect(&self) -> Dialect {
        Dialect {
            old_limit_field: self.old_limit_field.load(Relaxed),
            no_encrypted_reasoning: self.no_encrypted_reasoning.load(Relaxed),
        }
    }

    /// Whether `fault` refused a field that we chose. If so, later requests are written the other way.
    pub fn adapt(&self, sent: Dialect, fault: &Fault) -> bool {
        let message = fault.message.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
        let unknown =
            ["unsupported", "not supported", "unknown", "unrecognized", "extra", "unexpected", "instead"];
        match self.protocol {
            _ if fault.kind != Kind::Rejected => return false,
            Protocol::Chat if says(&[sent.limit_field()]) && says(&unknown) => {
                self.old_limit_field.store(!sent.old_limit_field, Relaxed);
            }
            Protocol::Responses if says(&["encrypted"]) && says(&unknown) => {
                self.no_encrypted_reasoning.store(true, Relaxed);
            }
            _ => return false,
        }
        true
    }

    /// Sends `body` once. Gives the whole reply, gathered if it came as a stream, with every key struck out.
    pub async fn send(&self, body: String, beta: Option<&str>, secrets: &Secrets) -> Result<Value, Fault> {
        let mut request = self.client.post(self.url.clone()).headers(self.headers.clone()).body(body);
        if let Some(beta) = beta {
            request = request.header("anthropic-beta", beta);
        }
        let mut response = request.send().await.map_err(|error| self.broken(error))?;
        let status = response.status();
        if status.is_redirection() {
            let message = format!("HTTP {}: a redirect, which is not followed with a key", status.as_u16());
            return Err(Fault::new(Kind::Missing, message));
        }
        if !status.is_success() {
            let bytes = self.read(&mut response, LARGEST_ERROR).await.unwrap_or_default();
            let mut body =
                serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
            secrets.strike_json(&mut body);
            return Err(Fault::status(status.as_u16(), response.headers(), &body));
        }
        let bytes = self.read(&mut response, LARGEST_REPLY).await?;
        let text = String::from_utf8_lossy(&bytes);
        let mut body = match serde_json::from_str(&text) {
            Ok(body) => body,
            Err(_) => sse::gather(self.protocol, &text).map_err(Fault::lost)?,
        };
        secrets.strike_json(&mut body);
        if is_error(&body["error"]) {
            return Err(Fault::embedded(&body));
        }
        Ok(body)
    }

    async fn read(&self, response: &mut Response, limit: usize) -> Result<Vec<u8>, Fault> {
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.broken(error))? {
            if bytes.len() + chunk.len() > limit {
                return Err(Fault::lost(format!("the reply is larger than {} MiB", limit >> 20)));
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }

    fn broken(&self, error: reqwest::Error) -> Fault {
        if error.is_connect() {
            Fault::new(Kind::Transient, format!("cannot connect to {}: {}", self.place(), causes(error)))
        } else if error.is_timeout() {
            Fault::lost("no reply within `timeout_seconds`")
        } else {
            Fault::lost(format!("the connection broke: {}", causes(error)))
        }
    }
}

fn address(base: &str, protocol: Protocol, name: &str, embeds: bool) -> Result<Url, String> {
    let mut url = Url::parse(base).map_err(|error| error.to_string())?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("it holds a user name or a password".into());
    }
    let path = url.path().trim_end_matches('/');
    let versioned = |version: &str| match path.rsplit('/').next() {
        Some("v1" | "v1beta" | "v1alpha") => path.to_owned(),
        _ => format!("{path}/{version}"),
    };
    let openai = if path.is_empty() { "/v1" } else { path };
    let path = match protocol {
        Protocol::Gemini => {
            let method = if embeds { "batchEmbedContents" } else { "generateContent" };
            format!("{}/models/{}:{method}", versioned("v1beta"), name.trim_start_matches("models/"))
        }
        _ if embeds => format!("{}/embeddings", openai.trim_end_matches("/embeddings")),
        Protocol::Chat => format!("{}/chat/completions", openai.trim_end_matches("/chat/completions")),
        Protocol::Responses => format!("{}/responses", openai.trim_end_matches("/responses")),
        Protocol::Messages => format!("{}/messages", versioned("v1")),
    };
    url.set_path(&path);
    Ok(url)
}

/// Whether a server's address is a loopback one.
pub fn is_on_this_machine(base_url: &str) -> bool {
    Url::parse(base_url).is_ok_and(|url| is_loopback(&url))
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs no long C build")]
pub(crate) fn cryptography() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

pub(crate) fn client(url: &Url, timeout: Duration) -> reqwest::Result<Client> {
    // This fails only when a provider is installed already.
    let _ = cryptography().install_default();
    let mut builder = Client::builder()
        .user_agent(concat!("lorimer/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .timeout(timeout);
    if is_loopback(url) {
        builder = builder.no_proxy();
        if url.scheme() == "http" {
            // Loading the system's certificates is slow, and fails where there are none.
            builder = builder.tls_certs_only([]);
        }
    }
    builder.build()
}

/// The deepest cause, which is the one that says what happened.
fn causes(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_base_url_works_with_or_without_its_version() {
        for (base, protocol, path) in [
            ("", Protocol::Chat, "/v1/chat/completions"),
            ("/api/v3/", Protocol::Chat, "/api/v3/chat/completions"),
            ("/v1/chat/completions", Protocol::Chat, "/v1/chat/completions"),
            ("/v1?api-version=1", Protocol::Responses, "/v1/responses?api-version=1"),
            ("", Protocol::Messages, "/v1/messages"),
            ("/claude/v1/", Protocol::Messages, "/claude/v1/messages"),
            ("/", Protocol::Gemini, "/v1beta/models/m:generateContent"),
            ("/v1", Protocol::Gemini, "/v1/models/m:generateContent"),
        ] {
            let url = address(&format!("http://localhost{base}"), protocol, "m", false).unwrap();
            assert_eq!(url.as_str(), format!("http://localhost{path}"));
        }
    }
}
