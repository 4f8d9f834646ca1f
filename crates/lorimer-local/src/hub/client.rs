//! The two requests that a download needs. They block, and run on the model's own thread.

use std::error::Error;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use reqwest::header::{HeaderMap, LOCATION, RANGE};
use reqwest::{Method, Response, StatusCode, Url};

use super::progress::Progress;
use super::{Settings, is_plain_name};

const ATTEMPTS: u32 = 4;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const MAX_REDIRECTS: usize = 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Long, because a caching mirror may fetch a whole file before it answers.
const READ_TIMEOUT: Duration = Duration::from_secs(300);

/// Why a download failed, and whether another try could help.
pub enum Failure {
    /// The hub hides both missing and private models behind these statuses.
    Denied(StatusCode),
    /// Worth another try.
    Passing(String),
    Lasting(String),
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::Lasting(error.to_string())
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        // The address may be a signed one, and the cause is in the innermost error.
        let error = error.without_url();
        let cause = error.source().map(lorimer_core::root_cause);
        Self::Passing(cause.map_or_else(|| error.to_string(), |cause| format!("{error} ({cause})")))
    }
}

/// A file on the hub.
pub struct Remote {
    url: Url,
    pub commit: String,
    pub etag: String,
    pub size: Option<u64>,
}

/// A connection to a model hub.
pub struct Client {
    http: reqwest::Client,
    runtime: tokio::runtime::Runtime,
    endpoint: Url,
    token: Option<String>,
}

impl Client {
    pub fn new(settings: &Settings) -> Result<Self, Failure> {
        let endpoint = Url::parse(&format!("{}/", settings.endpoint.trim_end_matches('/')))
            .map_err(|error| Failure::Lasting(format!("HF_ENDPOINT is not a URL ({error})")))?;
        // This fails only when a provider is already installed.
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs no long C build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http = reqwest::Client::builder()
            .user_agent(concat!("lorimer/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(READ_TIMEOUT)
            .build()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { http, runtime, endpoint, token: settings.token.clone() })
    }

    pub fn describe(&self, model: &str, revision: &str, file: &str) -> Result<Option<Remote>, Failure> {
        let url = join(&self.endpoint, &format!("{model}/resolve/{revision}/{file}"))?;
        self.retry(async || {
            let response = self.send(Method::HEAD, &url, 0).await?;
            let (status, headers) = (response.status(), response.headers());
            if status == StatusCode::NOT_FOUND {
                return Ok(None);
            }
            if !status.is_success() && !status.is_redirection() {
                return Err(refusal(status));
            }
            // These two become file names.
            let name = |header: &str| {
                let value = text(headers, header)?.trim_start_matches("W/").trim_matches('"');
                is_plain_name(value).then(|| value.to_owned())
            };
            let (Some(commit), Some(etag)) = (name("x-repo-commit"), name("x-linked-etag").or(name("etag")))
            else {
                return Err(Failure::Lasting(
                    "the answer names no commit or no checksum; check HF_ENDPOINT".into(),
                ));
            };
            let length = text(headers, "content-length").filter(|_| status.is_success());
            let size = text(headers, "x-linked-size").or(length).and_then(|size| size.parse().ok());
            let url = join(&self.endpoint, &format!("{model}/resolve/{commit}/{file}"))?;
            Ok(Some(Remote { url, commit, etag, size }))
        })
    }

    /// Completes the file at `path`, going on from the bytes that it has.
    pub fn download(&self, remote: &Remote, path: &Path, progress: &mut Progress) -> Result<(), Failure> {
        let mut file = File::options().create(true).append(true).open(path)?;
        self.retry(async || {
            // Without a size there is no telling a part from the whole.
            let mut have = if remote.size.is_some() { file.metadata()?.len() } else { 0 };
            if remote.size.is_some_and(|size| have >= size) {
                return Ok(());
            }
            let mut response = self.send(Method::GET, &remote.url, have).await?;
            match response.status() {
                StatusCode::PARTIAL_CONTENT => {}
                StatusCode::OK => have = 0,
                status => return Err(refusal(status)),
            }
            file.set_len(have)?;
            while let Some(bytes) = response.chunk().await? {
                file.write_all(&bytes)?;
                have += bytes.len() as u64;
                progress.reach(have);
                if remote.size.is_some_and(|size| have > size) {
                    break;
                }
            }
            if remote.size.is_some_and(|size| have < size) {
                return Err(Failure::Passing("the connection closed early".into()));
            }
            Ok(())
        })?;
        Ok(file.sync_all()?)
    }

    fn retry<T>(&self, mut attempt: impl AsyncFnMut() -> Result<T, Failure>) -> Result<T, Failure> {
        for failures in 0..ATTEMPTS - 1 {
            match self.runtime.block_on(attempt()) {
                Err(Failure::Passing(_)) => std::thread::sleep(FIRST_PAUSE * 3u32.pow(failures)),
                outcome => return outcome,
            }
        }
        self.runtime.block_on(attempt())
    }

    /// Follows redirects itself, to keep the token from other hosts and to read the hub's own headers.
    async fn send(&self, method: Method, url: &Url, from: u64) -> Result<Response, Failure> {
        let mut url = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let mut request = self.http.request(method.clone(), url.clone());
            if let Some(token) = self.token.as_ref().filter(|_| url.origin() == self.endpoint.origin()) {
                request = request.bearer_auth(token.trim());
            }
            if from > 0 {
                request = request.header(RANGE, format!("bytes={from}-"));
            }
            let response = request.send().await?;
            let described = method == Method::HEAD && response.headers().contains_key("x-linked-size");
            match text(response.headers(), LOCATION.as_str()) {
                Some(next) if response.status().is_redirection() && !described => url = join(&url, next)?,
                _ => return Ok(response),
            }
        }
        Err(Failure::Lasting("too many redirects".into()))
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn join(base: &Url, path: &str) -> Result<Url, Failure> {
    base.join(path).map_err(|error| Failure::Lasting(format!("bad address ({error})")))
}

fn refusal(status: StatusCode) -> Failure {
    match status.as_u16() {
        401 | 403 => Failure::Denied(status),
        408 | 429 | 500.. => Failure::Passing(format!("the hub answered {status}")),
        _ => Failure::Lasting(format!("the hub answered {status}")),
    }
}
