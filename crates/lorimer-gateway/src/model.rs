//! One `[models.*]` table, resolved, with what has been learnt of its server.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use lorimer_core::chat::Usage;
use lorimer_core::config::{Config, EMBEDDING, ModelSettings, Provider};
use lorimer_core::{Digest, InputError};
use serde_json::json;

use crate::Stop;
use crate::budget::Need;
use crate::http::Endpoint;
use crate::limiter::Limiter;
use crate::local::Local;
use crate::price::Rates;
use crate::secrets::Secrets;
use crate::wire::Protocol;

/// Enough to fill a local model's batches. The rest wait in our queue, which is not held against a harness.
const LOCAL_CONCURRENCY: usize = 16;

/// Reads an environment variable.
pub(crate) type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(crate) struct Model {
    pub table: String,
    /// The provider's own name for it.
    pub name: String,
    pub settings: ModelSettings,
    pub backend: Backend,
    pub rates: Option<Rates>,
    /// A hash of the settings that shape its replies.
    pub identity: Digest,
    pub limiter: Limiter,
    /// Set once its key is refused or its credit is gone.
    pub disabled: OnceLock<Stop>,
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
        is_capped: bool,
        variables: Variables,
        secrets: &mut Secrets,
    ) -> Result<Self, InputError> {
        let (provider, name) = settings.provider().ok_or_else(|| {
            config.error(&format!("models.{table}.model"), "`model` names no provider", "Write openai/NAME.")
        })?;
        let (backend, place, concurrency) = if provider == Provider::Local {
            let concurrency = settings.concurrency.or(Some(LOCAL_CONCURRENCY));
            let local = Local::new(config, name);
            let place = if table == EMBEDDING { local.encoder_identity() } else { local.identity() };
            (Backend::Local(Box::new(local)), place, concurrency)
        } else {
            let endpoint = Endpoint::new(config, table, settings, (provider, name), variables, secrets)?;
            let mut place = endpoint.identity() + settings.weights.as_deref().unwrap_or_default();
            // A cap needs a limit on each reply, so one is sent where otherwise none would be.
            if is_capped
                && settings.max_tokens.is_none()
                && endpoint.protocol != Protocol::Messages
                && table != EMBEDDING
            {
                place += " with the default limit";
            }
            (Backend::Http(Box::new(endpoint)), place, settings.concurrency)
        };
        let shape = json!([settings.model, place, settings.temperature, settings.max_tokens]);
        Ok(Self {
            table: table.to_owned(),
            name: name.to_owned(),
            settings: settings.clone(),
            backend,
            rates: Rates::of(settings, provider, name),
            identity: Digest::of([shape.to_string()]),
            limiter: Limiter::new(concurrency),
            disabled: OnceLock::new(),
            reported: Reported::default(),
        })
    }

    /// How messages name it.
    pub fn label(&self) -> String {
        format!("{} (models.{})", self.settings.model, self.table)
    }

    pub fn need(&self, bound: Bound) -> Need {
        let proven = self.reported.ever.load(SeqCst);
        let input = bound.input.saturating_add(self.reported.extra_input.load(SeqCst));
        let output = bound.output.saturating_add(self.reported.extra_output.load(SeqCst));
        Need { usd: self.rates.map_or(0.0, |rates| rates.worst_case(input, output)), proven }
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
