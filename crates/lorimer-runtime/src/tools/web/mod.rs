//! `web_fetch` and `web_search`. They run in our own process, but every request goes through the gateway's proxy on a
//! pass like a sandboxed program's, so they reach what the user has opened and never hold a credential.

mod fetch;
mod html;
mod search;

use std::sync::Mutex;

use lorimer_core::InputError;
use lorimer_core::config::{Config, OpenHosts, SearchApi};
use lorimer_gateway::{Access, Pass, Session};
use reqwest::{Client, Proxy, Response};

use crate::{Isolation, Reach, RunError};

pub(super) const FETCH: &str = "web_fetch";
pub(super) const SEARCH: &str = "web_search";
const MAX_BYTES: usize = 10 << 20;

/// One rollout's way to the web.
pub(crate) struct Web {
    session: Session,
    client: Client,
    /// Only for wording a refusal. The proxy decides.
    hosts: OpenHosts,
    /// The search service's API and local address.
    service: Option<(SearchApi, String)>,
    /// The address that was last asked for and its text, so that each further part is of the same page.
    last_page: Mutex<Option<(String, String)>>,
    _pass: Pass,
}

/// Refuses a web tool that could do nothing under these settings.
pub(crate) fn check(tool: &str, config: &Config) -> Result<(), InputError> {
    match tool {
        FETCH if config.network.hosts.is_empty() && !config.sandbox.task_network => Err(InputError::new(
            "`web_fetch` has no host to fetch from",
            "List `hosts` under [network] in lorimer.toml, or take the tool out.",
        )),
        SEARCH if config.services.values().all(|service| service.search.is_none()) => Err(InputError::new(
            "`web_search` has no service to search with",
            "Declare one in lorimer.toml, with `search` and `url` under [services.NAME], or take the tool out.",
        )),
        _ => Ok(()),
    }
}

impl Web {
    pub async fn open(isolation: &Isolation, session: &Session) -> Result<Self, RunError> {
        let (config, Reach { declared, hosts }) = (isolation.config(), isolation.reach());
        let proxy = isolation.gateway().proxy().await?;
        let pass = proxy.admit_to(session, Access { model: false, declared: *declared, hosts });
        let client = Proxy::all(format!("http://{}", proxy.address())).and_then(|door| {
            super::mcp::client_builder()
                .proxy(door.basic_auth("lorimer", pass.token()))
                .user_agent(concat!("lorimer/", env!("CARGO_PKG_VERSION")))
                .build()
        });
        let service = config.services.iter().find_map(|(name, settings)| {
            let address = pass.service_env().into_iter().find(|it| it.0 == settings.url_variable(name))?;
            Some((settings.search?, address.1))
        });
        Ok(Self {
            session: session.clone(),
            client: client
                .map_err(|error| RunError::Outage(format!("no web client can be made: {error}")))?,
            hosts: OpenHosts::new(config.network.hosts.iter().filter(|_| *declared).chain(hosts)),
            service,
            last_page: Mutex::default(),
            _pass: pass,
        })
    }
}

/// As much of the body as may be read, and whether there was more.
async fn read_body(mut response: Response) -> Result<(Vec<u8>, bool), String> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(describe)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_BYTES {
            body.truncate(MAX_BYTES);
            return Ok((body, true));
        }
    }
    Ok((body, false))
}

/// Without the address, which for a service holds the pass's token.
fn describe(error: reqwest::Error) -> String {
    format!("The request failed: {}.", lorimer_core::root_cause(&error.without_url()))
}
