//! The scripted server, on a thread of its own so that it serves sync and async tests alike.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use axum::Json;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use futures::{StreamExt, stream};
use serde_json::json;
use tokio::net::TcpSocket;
use tokio::sync::oneshot;

use crate::cache::Cache;
use crate::prompt::Prompt;
use crate::{Act, Protocol, Said, Seen, reply, rules};

/// Stops when dropped.
pub struct Server {
    address: SocketAddr,
    stage: Arc<Stage>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

struct Stage {
    script: Box<dyn Fn(&Seen) -> Act + Send + Sync>,
    seen: Mutex<Vec<Seen>>,
    rejections: Mutex<Vec<String>>,
    cache: Cache,
    keep: AtomicBool,
    received: AtomicUsize,
    answered: AtomicUsize,
}

impl Server {
    /// `script` runs on the server's one thread, so it should delay with [`Act::after`] and not by sleeping.
    pub fn start(script: impl Fn(&Seen) -> Act + Send + Sync + 'static) -> Self {
        let _ = rlimit::increase_nofile_limit(16_384);
        let (seen, rejections, cache, received, answered) = Default::default();
        let script = Box::new(script);
        let stage =
            Arc::new(Stage { script, seen, rejections, cache, keep: true.into(), received, answered });
        let router = axum::Router::new().fallback(handle).with_state(stage.clone());
        let ((bound, address), (stop, stopped)) = (mpsc::channel(), oneshot::channel());
        let serve = async move {
            let socket = TcpSocket::new_v4()?;
            socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
            let listener = socket.listen(4096)?;
            let _ = bound.send(listener.local_addr()?);
            let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
            tokio::select! {
                outcome = axum::serve(listener, router) => outcome,
                _ = stopped => Ok(()),
            }
        };
        let thread = std::thread::spawn(|| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.and_then(|runtime| runtime.block_on(serve)).expect("the scripted server failed");
        });
        let address = address.recv().expect("the scripted server did not start");
        Self { address, stage, running: Some((stop, thread)) }
    }

    /// Keeps no requests, for benchmarks.
    pub fn keep_none(self) -> Self {
        self.stage.keep.store(false, SeqCst);
        self
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.stage.seen.lock().expect("no script runs under this lock").clone()
    }

    /// Why each request that broke the provider's rules was rejected.
    pub fn rejections(&self) -> Vec<String> {
        self.stage.rejections.lock().expect("no script runs under this lock").clone()
    }

    /// How many requests have arrived.
    pub fn received(&self) -> usize {
        self.stage.received.load(SeqCst)
    }

    /// How many requests got a model's reply, as against an error or a fault.
    pub fn answered(&self) -> usize {
        self.stage.answered.load(SeqCst)
    }

    /// A `[models.<table>]` for this server, with no price. Further settings can be added as lines at its end.
    pub fn model_toml(&self, table: &str, protocol: Protocol) -> String {
        self.named_toml(table, protocol, &format!("scripted-{table}"))
    }

    /// As [`Self::model_toml`], for a model of this name.
    pub fn named_toml(&self, table: &str, protocol: Protocol, name: &str) -> String {
        let (provider, api) = match protocol {
            Protocol::Chat => ("openai", ""),
            Protocol::Responses => ("openai", "api = \"responses\"\n"),
            Protocol::Messages => ("anthropic", ""),
            Protocol::Gemini => ("gemini", ""),
        };
        format!("[models.{table}]\nmodel = \"{provider}/{name}\"\nbase_url = \"{}\"\n{api}", self.url())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

async fn handle(State(stage): State<Arc<Stage>>, request: Request) -> Response {
    let (parts, body) = request.into_parts();
    let path = parts.uri.path();
    let protocol = match path.rsplit(['/', ':']).next() {
        Some("completions") => Protocol::Chat,
        Some("responses") => Protocol::Responses,
        Some("messages" | "streamRawPredict") => Protocol::Messages,
        Some("generateContent" | "streamGenerateContent") => Protocol::Gemini,
        // A script answers these two with `Act::status`.
        Some("embeddings") => Protocol::Chat,
        Some("batchEmbedContents") => Protocol::Gemini,
        // What vLLM adds. Any reply will do for them.
        Some("load_lora_adapter" | "unload_lora_adapter") => Protocol::Chat,
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    let bytes = to_bytes(body, usize::MAX).await.unwrap_or_default();
    let Ok(body) = serde_json::from_slice(&bytes) else { return StatusCode::BAD_REQUEST.into_response() };
    let headers =
        parts.headers.iter().map(|(name, value)| (name.to_string(), value.to_str().unwrap_or("").into()));
    let seen = Seen::read(protocol, path, headers.collect(), body);
    if stage.keep.load(SeqCst) {
        stage.seen.lock().expect("no script runs under this lock").push(seen.clone());
    }
    stage.received.fetch_add(1, SeqCst);

    let streamed = seen.body["stream"] == true || path.ends_with("streamGenerateContent");
    let kind = [("content-type", if streamed { "text/event-stream" } else { "application/json" })];
    let prompt = Prompt::of(&seen);
    if let Err(message) = rules::check(&seen, &prompt) {
        let error = json!({"type": "error", "error": {"type": "invalid_request_error", "message": message}});
        stage.rejections.lock().expect("no script runs under this lock").push(message);
        return (StatusCode::BAD_REQUEST, Json(error)).into_response();
    }
    match (stage.script)(&seen) {
        Act::Say(said) => {
            let input = stage.cache.take(&seen, &prompt);
            pause(said.delay).await;
            stage.answered.fetch_add(1, SeqCst);
            let (pieces, pace) = (reply::write(&said, &seen, (prompt, input), streamed), said.pace);
            if pace.is_zero() {
                return (kind, pieces.concat()).into_response();
            }
            let paced = stream::iter(pieces).then(move |piece| async move {
                pause(pace).await;
                Ok::<_, io::Error>(piece)
            });
            (kind, Body::from_stream(paced)).into_response()
        }
        Act::Raw(raw) => {
            pause(raw.delay).await;
            let response = Response::builder().status(raw.status);
            let response =
                raw.headers.iter().fold(response, |response, (name, value)| response.header(name, value));
            response.body(raw.body.into()).expect("the script gave a bad status or header")
        }
        Act::Stall => std::future::pending().await,
        Act::Cut => {
            let said = Said { text: "A reply cut".into(), ..Said::default() };
            let mut half =
                reply::write(&said, &seen, (prompt, Default::default()), streamed).concat().into_bytes();
            half.truncate(half.len() / 2);
            // The pause lets the first half leave before the connection breaks.
            let broken = async {
                pause(Duration::from_millis(1)).await;
                Err(io::Error::other("cut by the script"))
            };
            (kind, Body::from_stream(stream::iter([Ok(half)]).chain(stream::once(broken)))).into_response()
        }
        Act::Garbage => (kind, &b"<html>\xff\x00 not a reply"[..]).into_response(),
    }
}

/// Even a sleep of zero waits for the timer's next tick.
async fn pause(delay: Duration) {
    if !delay.is_zero() {
        tokio::time::sleep(delay).await;
    }
}
