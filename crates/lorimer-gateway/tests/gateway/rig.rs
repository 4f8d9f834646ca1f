//! What every test starts from.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use lorimer_core::chat::{Message, Reply, Request, ToolSpec};
use lorimer_core::config::Config;
use lorimer_core::spend::Role;
use lorimer_core::toml_file::TomlFile;
use lorimer_core::trace::{Call, Event, Tracer};
use lorimer_core::{Digest, InputError};
use lorimer_gateway::{Cap, Gateway, Ledger, MemoryLedger, Pass, Scope, Session};
use lorimer_testkit::{Act, Protocol, Server};
use serde_json::{Value, json};

pub const KEY: &str = "sk-made-up/for-tests-0123456789";
/// A dollar a thousand tokens in, and two out.
pub const PRICE: &str = "price = { input = 1000.0, output = 2000.0 }\n";

pub struct Rig {
    pub gateway: Gateway,
    pub ledger: Arc<MemoryLedger>,
    pub session: Session,
}

pub fn config(toml: &str) -> Config {
    Config::parse(TomlFile::from_bytes("lorimer.toml", toml.as_bytes()).unwrap(), std::env::temp_dir())
        .unwrap()
}

pub fn gateway(toml: &str, ledger: Arc<dyn Ledger>, cap: Cap) -> Result<Gateway, InputError> {
    Gateway::with_keys(&config(toml), ledger, cap, |name| name.ends_with("_KEY").then(|| KEY.into()))
}

impl Rig {
    pub fn of(toml: &str, usd: Option<f64>) -> Self {
        let ledger = Arc::new(MemoryLedger::default());
        let gateway = gateway(toml, ledger.clone(), Cap { usd, spent: 0.0 }).unwrap();
        Self { session: session(&gateway, "task", "rollout"), gateway, ledger }
    }

    /// `main` on `server`, priced, with more `settings` and no cap.
    pub fn new(server: &Server, protocol: Protocol, settings: &str) -> Self {
        Self::of(&(server.model_toml("main", protocol) + PRICE + settings), None)
    }

    /// `main` on `server`, as the model of this name, at its listed price if it has one.
    pub fn named(server: &Server, protocol: Protocol, name: &str, settings: &str) -> Self {
        Self::of(&(server.named_toml("main", protocol, name) + settings), None)
    }

    /// Calls, and adds the reply to the request, with a result for each of its calls.
    pub async fn step(&self, request: &mut Request) -> Reply {
        let reply = self.session.call(request).await.unwrap();
        request.messages.push(reply.message.clone());
        request.messages.extend(reply.message.tool_calls.iter().map(|call| Message::tool(&call.id, "cold")));
        reply
    }

    pub async fn say(&self, text: &str) -> String {
        self.session.call(&ask(text)).await.unwrap().message.content
    }

    pub async fn guest(&self) -> Guest {
        let proxy = self.gateway.proxy().await.unwrap();
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
        Guest { pass: proxy.admit(&self.session), root: format!("http://{}/v1", proxy.address()), client }
    }
}

/// A program on the far side of the proxy.
pub struct Guest {
    pub pass: Pass,
    pub root: String,
    pub client: reqwest::Client,
}

impl Guest {
    pub fn request(&self, path: &str, body: &Value) -> reqwest::RequestBuilder {
        self.client.post(format!("{}/{path}", self.root)).bearer_auth(self.pass.token()).json(body)
    }

    /// The status and the body, which is a JSON string if it is a stream.
    pub async fn post(&self, path: &str, body: &Value) -> (u16, Value) {
        let response = self.request(path, body).send().await.unwrap();
        let status = response.status().as_u16();
        if status != 200 {
            assert_eq!(response.headers()["x-should-retry"], "false");
        }
        let text = response.text().await.unwrap();
        (status, serde_json::from_str(&text).unwrap_or(text.into()))
    }
}

/// The proxy's path and a plain request for each protocol that it serves, with `more` fields.
pub fn fronts(more: Value) -> [(Protocol, &'static str, Value); 3] {
    let messages = json!([{"role": "user", "content": "hi"}]);
    [
        (Protocol::Chat, "chat/completions", json!({"model": "any", "messages": messages})),
        (Protocol::Responses, "responses", json!({"model": "any", "input": "hi"})),
        (Protocol::Messages, "messages", json!({"model": "any", "messages": messages, "max_tokens": 500})),
    ]
    .map(|(protocol, path, body)| (protocol, path, with(body, more.clone())))
}

pub fn chat(more: Value) -> Value {
    let [(_, _, body), ..] = fronts(more);
    body
}

pub fn with(mut body: Value, more: Value) -> Value {
    body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    body
}

pub fn session(gateway: &Gateway, record: &str, owner: &str) -> Session {
    let scope = Scope { role: Role::Main, record: Digest::of([record]), owner: Digest::of([owner]) };
    gateway.session(scope, Tracer::default())
}

pub fn ask(text: &str) -> Request {
    Request::new(vec![Message::user(text)])
}

pub fn with_tool(request: Request) -> Request {
    let parameters = json!({"type": "object", "properties": {"city": {"type": "string"}}});
    Request {
        tools: vec![ToolSpec { name: "weather".into(), description: "Looks it up.".into(), parameters }],
        ..request
    }
}

/// A reply with words and a call of the tool that [`with_tool`] offers.
pub fn looks_up() -> Act {
    Act::tool("weather", json!({"city": "Oslo"})).saying("Looking.")
}

/// The body of the server's latest request.
pub fn last_body(server: &Server) -> Value {
    server.seen().pop().unwrap().body
}

/// A server that does each act in turn, and the last one for ever.
pub fn in_turn(acts: impl Into<Vec<Act>>) -> Server {
    let (acts, next) = (acts.into(), AtomicUsize::new(0));
    Server::start(move |_| acts[next.fetch_add(1, Ordering::SeqCst).min(acts.len() - 1)].clone())
}

/// An error that asks for no pause before the next try.
pub fn error(status: u16, message: &str) -> Act {
    Act::status(status, json!({"error": {"message": message}})).header("retry-after-ms", 0)
}

pub fn calls(session: &Session) -> Vec<Call> {
    let events = session.tracer().events().into_iter();
    events.filter_map(|event| if let Event::Call(call) = event { Some(call) } else { None }).collect()
}

/// Waits for something that is bound to happen.
pub async fn until(condition: impl Fn() -> bool) {
    let poll = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), poll).await.unwrap();
}

#[track_caller]
pub fn assert_near(left: f64, right: f64) {
    assert!((left - right).abs() < 1e-9, "{left} is not {right}");
}

#[track_caller]
pub fn assert_says(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "`{part}` is not in: {text}");
}
