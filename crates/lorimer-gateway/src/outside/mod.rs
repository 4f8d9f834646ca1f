//! The way out of a sandbox to anything but a model: the hosts that are open, and the services that we front.

mod credential;
mod hosts;
mod recording;
mod service;
mod upstream;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{CONNECTION, CONTENT_TYPE};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use hyper::ext::ReasonPhrase;
use hyper_util::client::proxy::matcher::Matcher;
use lorimer_core::config::{Config, Host, OpenHosts};
use lorimer_core::trace::Event;
use lorimer_core::{Digest, InputError};
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, watch};

use self::recording::History;
use self::upstream::Service;
use crate::model::Variables;
use crate::{Gateway, Session, lock};

/// Each open connection or request of a program holds memory of ours. Its further ones wait.
const PLACES: usize = 128;
/// A program that loops cannot flood its trace.
const MAX_NOTES: usize = 500;
/// What a program finds in the variable that holds a credential outside.
const PLACEHOLDER: &str = "added-by-lorimer";
const SERVICES: &str = "/services/";

/// What a pass opens.
#[derive(Clone, Copy, Debug, Default)]
pub struct Access<'a> {
    pub model: bool,
    /// The hosts and services of `lorimer.toml`.
    pub declared: bool,
    /// Further hosts, written as there.
    pub hosts: &'a [String],
}

/// What a trace says of the outside. It is stored as a note.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "name", content = "value", rename_all = "snake_case")]
pub enum Contact {
    /// Once for each host, as `hosts` would list it.
    ReachedHost {
        host: String,
    },
    BlockedHost {
        host: String,
        why: String,
    },
    /// It is open, and no connection could be made.
    UnreachableHost {
        host: String,
        why: String,
    },
    Service(ServiceCall),
}

/// One request to a declared service, as the trace records it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServiceCall {
    pub service: String,
    pub method: String,
    /// With its query.
    pub path: String,
    pub writes: bool,
    pub fate: Fate,
    pub status: u16,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub request: String,
    pub response: String,
}

/// What became of a request to a service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    Sent,
    Replayed,
    /// By us, and not by the service.
    Refused,
    Outage,
}

impl Contact {
    pub fn all(trace: &[Event]) -> Vec<Self> {
        let of = |event: &Event| match event {
            Event::Note { name, value } => {
                Vec::from_iter(serde_json::from_value(serde_json::json!({"name": name, "value": value})).ok())
            }
            Event::SubAgent { events, .. } => Self::all(events),
            _ => Vec::new(),
        };
        trace.iter().flat_map(of).collect()
    }
}

/// What `lorimer.toml` opens.
pub(crate) struct Outside {
    hosts: Vec<String>,
    services: BTreeMap<String, Service>,
    /// The proxy that this machine itself must use, if any.
    onward: Matcher,
    holds_writes: AtomicBool,
}

impl Outside {
    pub fn new(config: &Config, variables: Variables) -> Result<Self, InputError> {
        let services = (config.services.iter())
            .map(|(name, settings)| Ok((name.clone(), Service::new(config, name, settings, variables)?)))
            .collect::<Result<_, InputError>>()?;
        let (hosts, onward) = (config.network.hosts.clone(), Matcher::from_system());
        Ok(Self { hosts, services, onward, holds_writes: AtomicBool::new(false) })
    }
}

impl Gateway {
    /// From now on no service is sent a write, whatever its mode.
    pub fn hold_writes(&self) {
        self.0.outside.holds_writes.store(true, Relaxed);
    }

    /// The owners under which the ledger keeps what every rollout shares: services' replies, and the pool's vectors.
    pub fn recordings(&self) -> Vec<Digest> {
        let vectors =
            self.0.routes.contains_key(lorimer_core::config::EMBEDDING).then(crate::vectors::everyone);
        self.0.outside.services.values().map(|service| service.recording).chain(vectors).collect()
    }

    /// A hash of the hosts and services that are open, if any is.
    pub fn outside_id(&self) -> Option<Digest> {
        let Outside { hosts, services, .. } = &*self.0.outside;
        let hosts: BTreeSet<_> = hosts.iter().map(|host| Digest::of([host])).collect();
        (hosts.len() + services.len() > 0)
            .then(|| Digest::of(hosts.into_iter().chain(services.values().map(|service| service.id))))
    }
}

/// By the hash of their tokens.
pub(crate) type Visitors = Arc<Mutex<HashMap<Digest, Arc<Visitor>>>>;

/// One program's dealings with the outside.
pub(crate) struct Visitor {
    session: Session,
    /// Closed when the pass is dropped.
    alive: watch::Receiver<()>,
    hosts: OpenHosts,
    has_services: bool,
    /// The proxy's own address, and the program's token for it.
    home: SocketAddr,
    token: String,
    places: Arc<Semaphore>,
    noted: Mutex<(usize, BTreeSet<Host>)>,
    history: History,
}

impl Visitor {
    /// `None` if `access` opens the model alone. One that opens nothing at all still notes which hosts are wanted.
    pub fn new(
        session: &Session,
        access: Access,
        home: SocketAddr,
        token: &str,
        alive: watch::Receiver<()>,
    ) -> Option<Self> {
        let declared = session.gateway().0.outside.hosts.iter().filter(|_| access.declared);
        (access.declared || !access.hosts.is_empty() || !access.model).then(|| Self {
            session: session.clone(),
            alive,
            hosts: OpenHosts::new(declared.chain(access.hosts)),
            has_services: access.declared,
            home,
            token: token.to_owned(),
            places: Arc::new(Semaphore::new(PLACES)),
            noted: Mutex::default(),
            history: History::default(),
        })
    }

    /// The variables that lead the usual clients to the proxy.
    pub fn proxy_env(&self) -> Vec<(String, String)> {
        let proxy = format!("http://lorimer:{}@{}", self.token, self.home);
        // Inside, these names mean the program's own servers, unless the user has opened one outside.
        let own = ["localhost", "127.0.0.1", "::1", "0.0.0.0"]
            .into_iter()
            .filter(|name| !self.hosts.mentions(name));
        let direct = own.map(str::to_owned).chain([self.home.to_string()]).collect::<Vec<_>>().join(",");
        let both =
            [("HTTP_PROXY", &proxy), ("HTTPS_PROXY", &proxy), ("NO_PROXY", &direct)].into_iter().flat_map(
                |(name, value)| [name.to_owned(), name.to_lowercase()].map(|name| (name, value.clone())),
            );
        both.chain([("NODE_USE_ENV_PROXY".to_owned(), "1".to_owned())]).collect()
    }

    /// Each service's local address, and something for a program that insists on having its credential.
    pub fn service_env(&self) -> Vec<(String, String)> {
        let variables = self.services().flat_map(|service| {
            let token = service.settings.token_env.clone().map(|name| (name, PLACEHOLDER.to_owned()));
            token.into_iter().chain([(service.variable.clone(), self.local_url(service))])
        });
        variables.collect()
    }

    fn outside(&self) -> &Outside {
        &self.session.gateway().0.outside
    }

    fn services(&self) -> impl Iterator<Item = &Service> {
        self.outside().services.values().filter(|_| self.has_services)
    }

    fn local_url(&self, service: &Service) -> String {
        format!("http://{}{SERVICES}{}/{}", self.home, self.token, service.name)
    }

    /// Gives `None` if the pass is dropped first.
    async fn while_alive<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut alive = self.alive.clone();
        tokio::select! {
            biased;
            _ = alive.changed() => None,
            done = work => Some(done),
        }
    }

    fn note(&self, contact: &Contact) {
        let count = {
            let mut noted = lock(&self.noted);
            noted.0 += 1;
            noted.0
        };
        let (tracer, mut note) = (self.session.tracer(), serde_json::json!(contact));
        if count <= MAX_NOTES {
            let name = note["name"].as_str().unwrap_or_default().to_owned();
            tracer.record(Event::Note { name, value: note["value"].take() });
        } else if count == MAX_NOTES + 1 {
            tracer.log(
                "gateway",
                format!("Hosts and service calls after the first {MAX_NOTES} are not listed."),
            );
        }
    }

    fn note_once(&self, host: &Host, contact: &Contact) {
        let is_new = {
            let mut noted = lock(&self.noted);
            noted.0 <= MAX_NOTES && noted.1.insert(host.clone())
        };
        if is_new {
            self.note(contact);
        }
    }
}

/// Answers a request that is meant for the outside, and hands any other back.
pub(crate) async fn handle(
    visitors: &Visitors,
    home: SocketAddr,
    request: Request,
) -> Result<Response, Request> {
    let find = |token: &str| lock(visitors).get(&Digest::of([token])).cloned();
    // Not every client can be told to go straight to one port, so calls for ourselves may come this way too.
    let elsewhere = request.uri().authority().is_some_and(|authority| *authority != *home.to_string());
    let answer = if elsewhere || request.method() == Method::CONNECT {
        let Some(visitor) = hosts::token(request.headers()).and_then(|token| find(&token)) else {
            return Ok(hosts::challenge());
        };
        visitor.while_alive(hosts::relay(&visitor, request)).await
    } else if let Some(rest) = request.uri().path().strip_prefix(SERVICES) {
        let (token, rest) = rest.split_once('/').unwrap_or((rest, ""));
        let (name, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (visitor, path) = (find(token), path.to_owned());
        match visitor.as_ref().and_then(|it| Some((it, it.services().find(|it| it.name == name)?))) {
            Some((visitor, service)) => {
                visitor.while_alive(service::call(visitor, service, &path, request)).await
            }
            None => None,
        }
    } else {
        return Err(request);
    };
    let unknown =
        "Lorimer does not, or does not any longer, serve this address. Use the one in your environment.";
    Ok(answer.unwrap_or_else(|| refusal(StatusCode::FORBIDDEN, unknown)))
}

/// The text is in the status line too, which is all that most clients show.
fn refusal(status: StatusCode, text: &str) -> Response {
    let mut response =
        (status, [(CONTENT_TYPE, "text/plain")], Body::from(format!("{text}\n"))).into_response();
    if let Ok(reason) = ReasonPhrase::try_from(text.as_bytes()) {
        response.extensions_mut().insert(reason);
    }
    response
}

/// Removes the headers that concern one connection alone.
fn strip_hop(headers: &mut HeaderMap) {
    let listed = headers.get_all(CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed: Vec<String> =
        listed.flat_map(|value| value.split(',')).map(|name| name.trim().into()).collect();
    let always = "connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer \
                  transfer-encoding upgrade";
    for name in listed.iter().map(String::as_str).chain(always.split(' ')) {
        headers.remove(name);
    }
}
