//! A service's server: where it is, and one request to it.

use std::time::Duration;

use axum::body::Bytes;
use axum::http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, RETRY_AFTER};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use lorimer_core::config::{Config, Host, ServiceSettings};
use lorimer_core::{Digest, InputError, root_cause, text};
use reqwest::{Client, Url};

use super::credential::Credential;
use super::recording::Turns;
use super::{PLACEHOLDER, strip_hop};
use crate::model::Variables;

pub(super) const LARGEST_BODY: usize = 32 << 20;
const DEFAULT_TIMEOUT_SECONDS: u64 = 60;
const RETRIES: u32 = 2;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// With a range, a repeated credential could be fetched in pieces. An override makes a write of a read.
const NOT_SENT: &str = "host content-length expect range if-range x-http-method x-http-method-override \
                        x-method-override";
/// A cookie is a credential too.
const NOT_RETURNED: &str = "content-length set-cookie";

pub(super) struct Service {
    pub name: String,
    pub settings: ServiceSettings,
    /// Where a program finds its local address.
    pub variable: String,
    /// All that shapes what a program sees of it.
    pub id: Digest,
    /// What its recorded replies are filed under.
    pub recording: Digest,
    pub turns: Turns,
    url: Url,
    reads: GlobSet,
    credential: Option<Credential>,
    client: Client,
}

/// A program's request, addressed to the real service.
pub(super) struct Asked {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub writes: bool,
}

/// A service's answer, with its credential redacted.
pub(super) struct Answered {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

struct Failed {
    why: String,
    /// Whether the same request may be sent again.
    again: bool,
    pause: Option<Duration>,
}

impl Service {
    pub fn new(
        config: &Config,
        name: &str,
        settings: &ServiceSettings,
        variables: Variables,
    ) -> Result<Self, InputError> {
        let error = |key: &str, problem: &str, remedy: &str| {
            config.error(&format!("services.{name}.{key}"), problem, remedy)
        };
        let is_plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url.username().is_empty()
                && url.password().or(url.query()).or(url.fragment()).is_none()
        };
        let url = Url::parse(&settings.url).ok().filter(is_plain).ok_or_else(|| {
            let remedy =
                "Write it like \"https://example.com/api\", and name a credential's variable in `token_env`.";
            error("url", "`url` is not a web address without a password or a query", remedy)
        })?;
        let header =
            (settings.credential_header().map(str::parse::<HeaderName>).transpose()).map_err(|_| {
                error("header", "`header` is not a header's name", "Write it like \"X-API-Key\".")
            })?;
        let credential = settings.token_env.as_ref().map(|variable| {
            let remedy = format!("Run `export {variable}=...`, with the credential alone.");
            let fail = |what: &str| {
                error("token_env", &format!("{variable}, for the service `{name}`, {what}"), &remedy)
            };
            let secret =
                variables(variable).filter(|it| !it.trim().is_empty()).ok_or_else(|| fail("is not set"))?;
            Credential::new(header, secret.trim())
                .ok_or_else(|| fail("holds a character that no credential has"))
        });
        let mut reads = GlobSetBuilder::new();
        let no_pattern =
            |why: globset::Error| error("reads", &why.to_string(), "Write it like \"/*/query\".");
        // A search only reads, whatever its method.
        let patterns = || settings.reads.iter().map(String::as_str).chain(settings.search.map(|_| "/"));
        for pattern in patterns() {
            reads.add(GlobBuilder::new(pattern).literal_separator(true).build().map_err(no_pattern)?);
        }
        let timeout = Duration::from_secs(settings.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS));
        let client = crate::http::client(&url).timeout(timeout).build().map_err(|why| {
            let remedy = "Install the system's CA certificates, and check the proxy variables.";
            error("url", &format!("no connection can be set up: {}", root_cause(&why)), remedy)
        })?;

        // A server on this machine may come back on another port.
        let place = if host_of(&url).is_local() { url.path() } else { url.as_str() };
        let label = settings.recording.as_deref().unwrap_or_default();
        let recording = Digest::of(["service", name, place.trim_end_matches('/'), label]);
        let variable = settings.url_variable(name);
        let search = settings.search.map(|api| serde_json::json!(api).to_string());
        let shape = [settings.mode.name(), &variable].into_iter().chain(patterns()).chain(search.as_deref());
        Ok(Self {
            name: name.to_owned(),
            settings: settings.clone(),
            id: Digest::of([recording, Digest::of(shape)]),
            variable,
            recording,
            turns: Turns::default(),
            url,
            reads: reads.build().map_err(no_pattern)?,
            credential: credential.transpose()?,
            client,
        })
    }

    pub fn host(&self) -> Host {
        host_of(&self.url)
    }

    /// Its real address, to which a path can be added.
    pub fn base(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }

    /// The real address of `path`, unless a server could take that to lie outside the service.
    pub fn address(&self, path: &str, query: Option<&str>) -> Option<Url> {
        let decoded = [("%25", "%"), ("%2e", "."), ("%2f", "/"), ("%5c", "/"), ("\\", "/")]
            .iter()
            .fold(path.to_lowercase(), |path, (code, plain)| path.replace(code, plain));
        if decoded.split(['/', ';']).any(|segment| segment == "..") {
            return None;
        }
        let mut url = self.url.clone();
        if !path.is_empty() {
            url.set_path(&format!("{}{path}", self.url.path().trim_end_matches('/')));
        }
        url.set_query(query);
        Some(url)
    }

    pub fn is_write(&self, method: &Method, path: &str) -> bool {
        let path = if path.is_empty() { "/" } else { path };
        !(matches!(*method, Method::GET | Method::HEAD | Method::OPTIONS)
            || (method == Method::POST && self.reads.is_match(path)))
    }

    /// The error is an outage. A write is sent again only if it cannot have arrived.
    pub async fn send(&self, asked: &Asked) -> Result<Answered, String> {
        let mut tries = 0;
        loop {
            match self.try_once(asked).await {
                Ok(answered) => return Ok(answered),
                Err(Failed { again: true, pause, .. }) if tries < RETRIES => {
                    tokio::time::sleep(pause.unwrap_or(FIRST_PAUSE * 4u32.pow(tries)).min(LONGEST_PAUSE))
                        .await;
                    tries += 1;
                }
                Err(Failed { why, .. }) => return Err(format!("the service `{}` {why}", self.name)),
            }
        }
    }

    async fn try_once(&self, asked: &Asked) -> Result<Answered, Failed> {
        let broken = |error: reqwest::Error| {
            let again = error.is_connect() || !(asked.writes || error.is_timeout());
            let why = match (error.is_connect(), error.is_timeout()) {
                (true, _) => {
                    format!("cannot be reached at {}: {}", self.host(), root_cause(&error.without_url()))
                }
                (_, true) => "gave no reply within `timeout_seconds`".to_owned(),
                _ => format!("broke off: {}", root_cause(&error.without_url())),
            };
            Failed { why, again, pause: None }
        };
        let for_good = |why: String| Failed { why, again: false, pause: None };
        let request = self.client.request(asked.method.clone(), asked.url.clone());
        let request = request.headers(self.outgoing(&asked.headers)).body(asked.body.clone());
        let mut response = request.send().await.map_err(broken)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(broken)? {
            if body.len() + chunk.len() > LARGEST_BODY {
                return Err(for_good(format!("sent more than {} MiB", LARGEST_BODY >> 20)));
            }
            body.extend_from_slice(&chunk);
        }
        let is_packed = response.headers().get(CONTENT_ENCODING).is_some_and(|it| it != "identity");
        if is_packed && self.credential.is_some() {
            let why = "compressed its reply unasked, so its credential could not be redacted from it";
            return Err(for_good(why.to_owned()));
        }
        let (status, body) = (response.status(), self.redact(&body));
        let said = format!("answered {status}: {}", text::one_line(&String::from_utf8_lossy(&body), 200));
        match (status.as_u16(), &self.settings.token_env) {
            (401, Some(variable)) => Err(for_good(format!("{said}. Check the credential in {variable}."))),
            (code @ (408 | 429 | 500 | 502..), _) => {
                let seconds =
                    response.headers().get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
                Err(Failed {
                    why: said,
                    again: !asked.writes || code == 429,
                    pause: seconds.map(Duration::from_secs),
                })
            }
            _ => Ok(Answered { status, headers: self.incoming(response.headers()), body }),
        }
    }

    fn outgoing(&self, headers: &HeaderMap) -> HeaderMap {
        let holds_placeholder = |value: &HeaderValue| value.to_str().is_ok_and(|it| it.contains(PLACEHOLDER));
        let mut headers =
            without(headers, NOT_SENT, |value| (!holds_placeholder(value)).then(|| value.clone()));
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        if let Some(Credential { header, value, .. }) = &self.credential {
            headers.insert(header, value.clone());
        }
        headers
    }

    fn incoming(&self, headers: &HeaderMap) -> HeaderMap {
        without(headers, NOT_RETURNED, |value| HeaderValue::from_bytes(&self.redact(value.as_bytes())).ok())
    }

    fn redact(&self, bytes: &[u8]) -> Vec<u8> {
        self.credential.as_ref().map_or_else(|| bytes.to_vec(), |credential| credential.redact(bytes))
    }
}

/// The headers to pass on: none of `names`, and each as `change` gives it.
fn without(
    headers: &HeaderMap,
    names: &str,
    change: impl Fn(&HeaderValue) -> Option<HeaderValue>,
) -> HeaderMap {
    let kept = headers.iter().filter(|(name, _)| !names.split(' ').any(|listed| *name == listed));
    let mut headers = kept.filter_map(|(name, value)| Some((name.clone(), change(value)?))).collect();
    strip_hop(&mut headers);
    headers
}

fn host_of(url: &Url) -> Host {
    Host::new(url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default())
}
