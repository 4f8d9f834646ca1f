//! One `[models.*]` table, resolved, with what has been learnt of its server.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use lorimer_core::chat::Usage;
use lorimer_core::config::{Config, EMBEDDING, Effort, ModelSettings, Provider};
use lorimer_core::{Digest, InputError};
use serde_json::json;

use crate::Stop;
use crate::budget::Need;
use crate::credentials::CredentialReader;
use crate::http::Endpoint;
use crate::limiter::Limiter;
use crate::local::Local;
use crate::price::Rates;
use crate::profile::Profile;
use crate::secrets::Secrets;
use crate::wire::caching::Prefixes;

/// Enough to fill a local model's batches. The rest wait in our queue, which is not held against a harness.
const LOCAL_CONCURRENCY: usize = 16;

/// Room to think and then answer, where nobody has set a limit.
const DEFAULT_LIMIT: u64 = 32_000;
/// The same, at the highest efforts.
const LONG_LIMIT: u64 = 64_000;

/// A server may add a prompt of its own, or ignore a tight limit. Until it has reported once, a call is taken to be
/// able to use this many times its input, and this many times the first [`TIGHT_LIMIT`] tokens of its output.
const UNPROVEN_FACTOR: u64 = 50;
const TIGHT_LIMIT: u64 = 100;

/// Reads an environment variable that is not blank.
pub(crate) type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(crate) struct Model {
    pub table: String,
    /// The provider's own name for it.
    pub name: String,
    pub settings: ModelSettings,
    pub profile: Profile,
    pub backend: Backend,
    pub rates: Option<Rates>,
    /// A hash of the settings that shape its replies.
    pub identity: Digest,
    pub limiter: Limiter,
    /// Set once its key is refused or its credit is gone.
    pub disabled: OnceLock<Stop>,
    pub prefixes: Prefixes,
    reported: Reported,
}

pub(crate) enum Backend {
    Http(Box<Endpoint>),
    Local(Box<Local>),
}

/// The most tokens that a try should be able to use.
#[derive(Clone, Copy, Default)]
pub(crate) struct Bound {
    pub input: u64,
    pub output: u64,
}

/// The most by which the server's counts have passed our bounds, as when it adds a prompt of its own.
#[derive(Default)]
struct Reported {
    ever: AtomicBool,
    extra_input: AtomicU64,
    extra_output: AtomicU64,
}

impl Model {
    pub fn new(
        config: &Config,
        table: &str,
        settings: &ModelSettings,
        variables: Variables,
        secrets: &Secrets,
    ) -> Result<Self, InputError> {
        let (provider, name) = settings.provider().ok_or_else(|| {
            config.error(&format!("models.{table}.model"), "`model` names no provider", "Write openai/NAME.")
        })?;
        let profile = if provider == Provider::Local { Profile::default() } else { Profile::of(name) };
        let (backend, shape, rates, concurrency) = if provider == Provider::Local {
            let local = Local::new(config, name);
            let weights = if table == EMBEDDING { local.encoder_identity() } else { local.identity() };
            let shape = json!([settings.model, weights, settings.temperature, settings.max_tokens]);
            let concurrency = settings.concurrency.or(Some(LOCAL_CONCURRENCY));
            (Backend::Local(Box::new(local)), shape, Rates::of(settings, None, false), concurrency)
        } else {
            let reader = CredentialReader { config, table, settings, variables, secrets };
            let endpoint = Endpoint::new(&reader, provider, &profile)?;
            // Variables stand here by their names, so that a new secret starts no new run.
            let shape = json!([
                settings.model,
                endpoint.url(endpoint.dialect().protocol).as_str(),
                settings.weights,
                settings.temperature,
                settings.max_tokens,
                default_limit(settings.effort),
                settings.effort,
                settings.headers,
                settings.extra_body,
            ]);
            let bills_cache_writes = profile.bills_cache_writes || provider == Provider::Anthropic;
            let rates = Rates::of(settings, Some(endpoint.address.base().as_str()), bills_cache_writes);
            (Backend::Http(Box::new(endpoint)), shape, rates, settings.concurrency)
        };
        Ok(Self {
            table: table.to_owned(),
            name: name.to_owned(),
            settings: settings.clone(),
            profile,
            backend,
            rates,
            identity: Digest::of([shape.to_string()]),
            limiter: Limiter::new(concurrency),
            disabled: OnceLock::new(),
            prefixes: Prefixes::default(),
            reported: Reported::default(),
        })
    }

    pub fn endpoint(&self) -> Option<&Endpoint> {
        match &self.backend {
            Backend::Http(endpoint) => Some(endpoint),
            Backend::Local(_) => None,
        }
    }

    /// Whether it reasons before it answers. An alias of Anthropic's or Google's is taken for a current model.
    pub fn thinks(&self) -> bool {
        let effort = self.settings.effort.and_then(|effort| self.profile.nearest_effort(effort));
        let is_alias = !self.profile.is_known()
            && matches!(self.settings.provider(), Some((Provider::Anthropic | Provider::Gemini, _)));
        self.profile.thinks(effort) || (is_alias && effort.is_none())
    }

    /// What one reply can cost at most, if its price is known.
    pub fn worst_reply_usd(&self) -> Option<f64> {
        let usual = default_limit(self.settings.effort).min(self.profile.max_output.unwrap_or(u64::MAX));
        self.rates.map(|rates| rates.worst_case(0, self.settings.max_tokens.unwrap_or(usual)))
    }

    /// How messages name it.
    pub fn label(&self) -> String {
        format!("{} (models.{})", self.settings.model, self.table)
    }

    pub fn need(&self, bound: Bound) -> Need {
        let proven = self.reported.ever.load(SeqCst);
        let input = bound.input.saturating_add(self.reported.extra_input.load(SeqCst));
        let output = bound.output.saturating_add(self.reported.extra_output.load(SeqCst));
        let cost = |input, output| self.rates.map_or(0.0, |rates| rates.worst_case(input, output));
        let usd = cost(input, output);
        let unproven_output = output.max(output.min(TIGHT_LIMIT) * UNPROVEN_FACTOR);
        let unproven_usd = cost(input.saturating_mul(UNPROVEN_FACTOR), unproven_output);
        Need { usd, margin: if proven || usd == 0.0 { 1.0 } else { unproven_usd / usd } }
    }

    pub fn learn(&self, bound: Bound, usage: Option<Usage>) {
        let usage = usage.unwrap_or_default();
        // The bound's slack on a long prompt may be absent on the next, so all that was reported is allowed for.
        if usage.input_tokens > bound.input {
            self.reported.extra_input.fetch_max(usage.input_tokens, SeqCst);
        }
        if usage.output_tokens > bound.output {
            self.reported.extra_output.fetch_max(usage.output_tokens, SeqCst);
        }
        self.reported.ever.store(true, SeqCst);
    }
}

pub(crate) fn default_limit(effort: Option<Effort>) -> u64 {
    if effort >= Some(Effort::Xhigh) { LONG_LIMIT } else { DEFAULT_LIMIT }
}
