//! Lets a sandboxed program reach the gateway, and through it whatever else is open to it.

use lorimer_gateway::{Access, Pass, Proxy, Session};
use lorimer_sandbox::Policy;

use crate::{Isolation, RunError};

/// What a program may reach besides the model.
#[derive(Clone, Debug, Default)]
pub struct Reach {
    /// The hosts and services of `lorimer.toml`.
    pub declared: bool,
    /// Further hosts. `*` is every public one.
    pub hosts: Vec<String>,
}

impl Isolation {
    /// Opens the gateway to the program, on `session`'s account, for as long as the pass is kept.
    pub async fn admit(&self, policy: &mut Policy, session: &Session) -> Result<Pass, RunError> {
        self.issue(policy, session, true).await
    }

    /// As [`Self::admit`], for a program that may not call the model. `None` if nothing is open to it.
    pub async fn connect(&self, policy: &mut Policy, session: &Session) -> Result<Option<Pass>, RunError> {
        let has_services = self.reach().declared && !self.config().services.is_empty();
        if !has_services && !self.has_hosts() {
            return Ok(None);
        }
        self.issue(policy, session, false).await.map(Some)
    }

    /// As [`Self::connect`], but with nothing open the session's trace still notes which hosts are wanted.
    pub(crate) async fn watch(&self, policy: &mut Policy, session: &Session) -> Result<Pass, RunError> {
        self.issue(policy, session, false).await
    }

    /// As [`Self::admit`], for a program that still holds the token of an earlier pass.
    pub(crate) async fn readmit(&self, token: &str, session: &Session) -> Result<Pass, RunError> {
        let Reach { declared, hosts } = self.reach();
        Ok(self.proxy().await?.readmit(session, Access { model: true, declared: *declared, hosts }, token))
    }

    async fn proxy(&self) -> Result<&Proxy, RunError> {
        let proxy = self.gateway().proxy().await;
        proxy.map_err(|error| RunError::Outage(format!("the gateway cannot listen: {error}")))
    }

    pub(crate) fn has_hosts(&self) -> bool {
        let Reach { declared, hosts } = self.reach();
        !hosts.is_empty() || (*declared && !self.config().network.hosts.is_empty())
    }

    async fn issue(&self, policy: &mut Policy, session: &Session, model: bool) -> Result<Pass, RunError> {
        let proxy = self.proxy().await?;
        let Reach { declared, hosts } = self.reach();
        let pass = proxy.admit_to(session, Access { model, declared: *declared, hosts });
        policy.gateway = Some(proxy.address());
        // With nothing open, the proxy still learns which hosts were wanted. Unconfined, it would only be in the way.
        if self.has_hosts() || self.sandbox().is_ok_and(|sandbox| sandbox.name() != "none") {
            policy.env.extend(pass.proxy_env());
        }
        policy.env.extend(pass.service_env());
        if model {
            policy.env.extend(pass.env());
        }
        Ok(pass)
    }
}
