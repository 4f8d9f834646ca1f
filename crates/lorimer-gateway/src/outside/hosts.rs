//! An HTTP and CONNECT proxy that leads to the open hosts, and nowhere else.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::http::header::{HOST, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;

use lorimer_core::config::Host;
use lorimer_core::{Digest, root_cause};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;

use super::{Contact, Visitor, refusal, strip_hop};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// A name's next address is tried after this long, since the first may be of a kind that this machine lacks.
const HEAD_START: Duration = Duration::from_millis(250);
const LONGEST_NAME: usize = 253;

enum Route {
    Direct(Vec<SocketAddr>),
    Onward(Box<Intercept>),
}

enum Failure {
    Blocked(String),
    Unreachable(String),
}

impl<E: std::error::Error + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Unreachable(root_cause(&error))
    }
}

/// The password of a proxy's `Basic` credentials.
pub(super) fn token(headers: &HeaderMap) -> Option<String> {
    let encoded = headers.get(PROXY_AUTHORIZATION)?.to_str().ok()?.split_whitespace().next_back()?;
    let pair = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    Some(pair.split_once(':')?.1.to_owned())
}

/// Some clients, such as git, send their credentials only when they are asked.
pub(super) fn challenge() -> Response {
    let text = "Lorimer's proxy needs the credentials that are in HTTPS_PROXY.";
    let mut response = refusal(StatusCode::PROXY_AUTHENTICATION_REQUIRED, text);
    response.headers_mut().insert(PROXY_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"lorimer\""));
    response
}

pub(super) async fn relay(visitor: &Arc<Visitor>, request: Request) -> Response {
    let uri = request.uri();
    let usual = if uri.scheme_str() == Some("http") { 80 } else { 443 };
    let host = Host::new(uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(usual));
    if host.name.is_empty() || host.name.len() > LONGEST_NAME {
        return refusal(StatusCode::BAD_REQUEST, "Lorimer's proxy was not given the name of a host.");
    }
    let trouble = Digest::of([host.to_string()]);
    match carry(visitor, &host, request).await {
        Ok(response) => {
            visitor.session.set_trouble(trouble, None);
            response
        }
        Err(Failure::Blocked(why)) => {
            let text = format!("Lorimer blocked {}: {why}", host.entry());
            visitor.note_once(&host, &Contact::BlockedHost { host: host.entry(), why });
            refusal(StatusCode::FORBIDDEN, &text)
        }
        Err(Failure::Unreachable(why)) => {
            let text = format!("the host {host} cannot be reached: {why}");
            visitor.note(&Contact::UnreachableHost { host: host.entry(), why });
            // Under a pattern, it is as likely that the program made the name up.
            if visitor.hosts.names(&host) {
                visitor.session.set_trouble(trouble, Some(text.clone()));
            }
            refusal(StatusCode::BAD_GATEWAY, &text)
        }
    }
}

async fn carry(visitor: &Arc<Visitor>, host: &Host, mut request: Request) -> Result<Response, Failure> {
    let tunnels = request.method() == Method::CONNECT;
    let is_home = host.address() == Some(visitor.home.ip()) && host.port == visitor.home.port();
    let route =
        if is_home { Route::Direct(vec![visitor.home]) } else { route(visitor, host, tunnels).await? };
    if !tunnels && request.uri().scheme_str() != Some("http") {
        let text = "Lorimer's proxy carries HTTPS through CONNECT only, which this client did not use.";
        return Ok(refusal(StatusCode::BAD_REQUEST, text));
    }
    let place = visitor.places.clone().acquire_owned().await?;
    let stream = tokio::time::timeout(CONNECT_TIMEOUT, connect(&route)).await??;
    stream.set_nodelay(true)?;
    if !is_home {
        visitor.note_once(host, &Contact::ReachedHost { host: host.entry() });
    }

    let near = hyper::upgrade::on(&mut request);
    let onward = match route {
        Route::Direct(_) if tunnels => return Ok(splice(visitor, near, stream, place)),
        Route::Direct(_) => None,
        Route::Onward(proxy) => Some(proxy),
    };
    readdress(&mut request, host, onward.as_deref())?;
    let mut response = send(visitor, stream, request).await?;
    if response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED
        || (tunnels && !response.status().is_success())
    {
        return Err(Failure::Unreachable(format!("this machine's own proxy answered {}", response.status())));
    }
    if tunnels {
        return Ok(splice(visitor, near, TokioIo::new(hyper::upgrade::on(response).await?), place));
    }
    strip_hop(response.headers_mut());
    Ok(response.map(Body::new))
}

/// A name is looked up only if it is open, and only once, so that the addresses used are those that were checked.
async fn route(visitor: &Visitor, host: &Host, tunnels: bool) -> Result<Route, Failure> {
    let add = format!("add \"{}\" to `hosts` under [network] in lorimer.toml", host.entry());
    if !visitor.hosts.opens(host) {
        return Err(Failure::Blocked(match visitor.services().find(|service| service.host() == *host) {
            Some(service) => {
                format!("it is the service `{}`. Call it at ${}.", service.name, service.variable)
            }
            None => format!("it is not open. To open it, {add}."),
        }));
    }
    let uri: Uri = format!("{}://{host}", if tunnels { "https" } else { "http" }).parse()?;
    let onward = visitor.outside().onward.intercept(&uri).filter(|_| !host.is_local());
    let onward = onward.map(|proxy| Route::Onward(Box::new(proxy)));
    let found = match onward {
        Some(onward) if visitor.hosts.names(host) => return Ok(onward),
        _ => resolve(host).await,
    };
    let mut addresses = match (found, onward.is_some()) {
        // Behind a proxy, often only the proxy can look names up.
        (Err(_), true) => Vec::new(),
        (found, _) => found?,
    };
    let before = addresses.len();
    addresses.retain(|address| visitor.hosts.allows(host, address.ip()));
    if addresses.len() < before && (addresses.is_empty() || onward.is_some()) {
        return Err(Failure::Blocked(format!(
            "it is not a public address, so no pattern opens it. To name it, {add}."
        )));
    }
    Ok(onward.unwrap_or(Route::Direct(addresses)))
}

async fn resolve(host: &Host) -> io::Result<Vec<SocketAddr>> {
    if host.is_local() && host.address().is_none() {
        return Ok(vec![(Ipv4Addr::LOCALHOST, host.port).into(), (Ipv6Addr::LOCALHOST, host.port).into()]);
    }
    Ok(tokio::net::lookup_host((host.name.as_str(), host.port)).await?.collect())
}

async fn connect(route: &Route) -> io::Result<TcpStream> {
    let addresses = match route {
        Route::Direct(addresses) => addresses.clone(),
        Route::Onward(proxy) if proxy.uri().scheme_str() == Some("http") => {
            resolve(&Host::new(proxy.uri().host().unwrap_or_default(), proxy.uri().port_u16().unwrap_or(80)))
                .await?
        }
        Route::Onward(_) => return Err(io::Error::other("this machine's own proxy is not an http:// one")),
    };
    let try_one = |(address, place): (SocketAddr, u32)| async move {
        if place > 0 {
            tokio::time::sleep(HEAD_START * place).await;
        }
        TcpStream::connect(address).await
    };
    let mut tries: FuturesUnordered<_> = addresses.into_iter().zip(0..).map(try_one).collect();
    let mut first_error = None;
    while let Some(tried) = tries.next().await {
        match tried {
            Ok(stream) => return Ok(stream),
            Err(error) => drop(first_error.get_or_insert(error)),
        }
    }
    Err(first_error.unwrap_or_else(|| io::Error::other("its name has no address")))
}

/// Writes a request as its next receiver expects it, without the program's token.
fn readdress(request: &mut Request, host: &Host, onward: Option<&Intercept>) -> Result<(), Failure> {
    let tunnels = request.method() == Method::CONNECT;
    let authority = host.to_string();
    let authority = authority.strip_suffix(":80").filter(|_| !tunnels).unwrap_or(&authority);
    let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
    *request.uri_mut() = match onward {
        None => path.parse()?,
        Some(_) if tunnels => authority.parse()?,
        Some(_) => format!("http://{authority}{path}").parse()?,
    };
    let headers = request.headers_mut();
    strip_hop(headers);
    // The program's own could name another site on the same server.
    headers.insert(HOST, authority.parse()?);
    headers.extend(onward.and_then(Intercept::basic_auth).map(|value| (PROXY_AUTHORIZATION, value.clone())));
    Ok(())
}

async fn send(
    visitor: &Arc<Visitor>,
    stream: TcpStream,
    request: Request,
) -> hyper::Result<Response<Incoming>> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let visitor = visitor.clone();
    tokio::spawn(async move { visitor.while_alive(connection.with_upgrades()).await });
    sender.send_request(request).await
}

/// Joins the program's connection to `far`, once it has our answer and for as long as its pass lasts.
fn splice(
    visitor: &Arc<Visitor>,
    near: OnUpgrade,
    mut far: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    place: OwnedSemaphorePermit,
) -> Response {
    let visitor = visitor.clone();
    tokio::spawn(async move {
        let copy =
            async { tokio::io::copy_bidirectional(&mut TokioIo::new(near.await.ok()?), &mut far).await.ok() };
        visitor.while_alive(copy).await;
        drop(place);
    });
    StatusCode::OK.into_response()
}
