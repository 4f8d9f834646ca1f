//! A CLI that calls its vendor itself, on the user's subscription.
//!
//! The sign-in file is mounted for it and never opened here. The mount is read-only and the hosts that renew tokens
//! stay closed, since a renewal in a sandbox would be lost with it, and would sign the user out.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use lorimer_core::InputError;
use lorimer_core::config::{Config, ModelSettings, Provider};
use lorimer_core::text::one_line;
use lorimer_gateway::{Pass, Session, Stop};
use lorimer_sandbox::{Mount, Policy};
use regex::bytes::Regex;

use super::Cli;
use super::report::Failure;
use crate::{Isolation, RunError};

/// The shapes of both vendors' tokens.
static TOKEN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?-u)sk-ant-[\w-]+|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*|\brt[_.][\w.-]{20,}").ok()
});

pub(super) struct SignIn {
    file: PathBuf,
    /// The one that its calls go to.
    host: String,
}

impl SignIn {
    /// The sign-in for `[models.<table>]`, if it has one. `cli` is what is to use that model.
    pub fn of(config: &Config, table: &str, cli: Option<Cli>) -> Result<Option<Self>, InputError> {
        let Some((file, model)) = config.sign_in(table).zip(config.models.get(table)) else {
            return Ok(None);
        };
        let (vendors, host) = match model.provider() {
            Some((Provider::Anthropic, _)) => (Cli::Claude, "api.anthropic.com"),
            _ => (Cli::Codex, "chatgpt.com"),
        };
        if cli != Some(vendors) {
            let problem = format!("the sign-in for {} serves only {}", model.model, vendors.title());
            let remedy = format!(
                "Use \"{}\" as the harness's `runner` and the editor's `kind`, or give the other one a model with an \
                 API key.",
                vendors.name()
            );
            return Err(config.error(&format!("subscription.{table}"), problem, remedy));
        }
        Ok(Some(Self { file, host: own_host(model).unwrap_or(host).to_owned() }))
    }

    /// Opens the vendor's host and shows the file. Returns where the CLI sees it.
    pub async fn admit(
        &self,
        isolation: &Isolation,
        policy: &mut Policy,
        session: &Session,
    ) -> Result<(Option<Pass>, PathBuf), RunError> {
        isolation.gateway().check_room().map_err(RunError::Stop)?;
        let mut reach = isolation.reach().clone();
        reach.hosts.push(self.host.clone());
        let pass = isolation.reaching(reach).connect(policy, session).await?;
        let name = if is_json(&self.file) { "/lorimer/sign-in.json" } else { "/lorimer/sign-in" };
        let mount = Mount::aliased(&self.file, name);
        let inside = isolation.sandbox()?.inside(&mount);
        policy.read.push(mount);
        Ok((pass, inside))
    }
}

/// A CLI's own file, as against a bare token.
pub(super) fn is_json(file: &Path) -> bool {
    file.extension().is_some_and(|ending| ending == "json")
}

fn own_host(model: &ModelSettings) -> Option<&str> {
    model.base_url.as_deref()?.split('/').nth(2)
}

/// An agent can read its own sign-in, and may print it.
pub(super) fn redact(line: &[u8]) -> Cow<'_, [u8]> {
    TOKEN.as_ref().map_or(Cow::Borrowed(line), |token| token.replace_all(line, &b"[token]"[..]))
}

/// With no gateway in between, only the CLI's words tell whose fault a failure is. `None`: the harness's.
pub(super) fn blame(cli: Cli, failure: &Failure) -> Option<RunError> {
    let (title, said) = (cli.title(), one_line(&failure.message, 400));
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| said.to_lowercase().contains(phrase));
    let stop = |text| Some(RunError::Stop(Stop::Agent(text)));
    if matches!(failure.status, Some(402 | 429))
        || says(&["usage limit", "hit your", "quota", "credit", "status: 429"])
    {
        stop(format!(
            "{title}'s subscription has reached a usage limit: {said}\nRepeat the command once that has reset. What is \
             finished is kept."
        ))
    } else if matches!(failure.status, Some(401 | 403))
        || says(&["oauth", "token could not", "unauthorized", "login", "logged in", "sign in"])
    {
        stop(format!(
            "{title}'s sign-in was refused, or has expired: {said}\nStart `{}` yourself, which renews it, and repeat the \
             command to go on.",
            cli.name()
        ))
    } else if failure.status == Some(404)
        || says(&["model is not supported", "model_not_found", "status 404"])
    {
        stop(format!("{title} cannot use this model: {said}\nCorrect `model`, and repeat the command."))
    } else if matches!(failure.status, Some(400 | 413))
        || says(&["context window", "too long", "invalid_request"])
    {
        None
    } else {
        Some(RunError::Outage(format!("{title} got no answer from its vendor: {said}")))
    }
}
