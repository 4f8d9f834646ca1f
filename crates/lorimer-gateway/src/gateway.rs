//! The configured models, and which of them each role may reach.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::sync::{Arc, Mutex};

use lorimer_core::config::{Config, EMBEDDING, ModelSettings, Price};
use lorimer_core::spend::Role;
use lorimer_core::trace::Tracer;
use lorimer_core::{Digest, InputError};
use tokio::sync::OnceCell;

use crate::address::{Vendor, from_environment, non_blank};
use crate::budget::Budget;
use crate::model::Model;
use crate::outside::Outside;
use crate::secrets::Secrets;
use crate::{Cap, Ledger, Proxy, Scope, Session, lock};

/// Each call in flight is an open socket, and the usual soft limit is 1,024.
const OPEN_FILES: u64 = 16_384;

/// Clones share the cap, the queues and the proxy.
#[derive(Clone)]
pub struct Gateway(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    main: Route,
    pub routes: BTreeMap<String, Route>,
    pub budget: Budget,
    pub secrets: Secrets,
    pub outside: Arc<Outside>,
    warnings: Arc<Mutex<Warnings>>,
    proxy: OnceCell<Proxy>,
}

/// A model, and the fall-backs to try after it.
#[derive(Clone)]
pub(crate) struct Route {
    pub first: Arc<Model>,
    pub fallbacks: Vec<Arc<Model>>,
    pub identity: Digest,
}

/// `[models.main]` with other weights.
#[derive(Clone)]
pub struct StandIn(pub(crate) Route);

impl StandIn {
    pub fn identity(&self) -> Digest {
        self.0.identity
    }

    /// Its `model` line.
    pub fn model(&self) -> &str {
        &self.0.first.settings.model
    }
}

#[derive(Default)]
struct Warnings {
    given: HashSet<(String, &'static str)>,
    /// Each with its model's table.
    unread: Vec<(String, String)>,
}

impl Gateway {
    /// Keys are read from the environment here, and nowhere else.
    pub fn new(config: &Config, ledger: Arc<dyn Ledger>, cap: Cap) -> Result<Self, InputError> {
        Self::with_keys(config, ledger, cap, |variable| std::env::var(variable).ok())
    }

    /// For work that calls no model, and so must not need a key.
    pub fn keyless(config: &Config) -> Result<Self, InputError> {
        let (ledger, cap) = (Arc::new(crate::MemoryLedger::default()), Cap { usd: None, spent: 0.0 });
        let placeholder = |variable: &str| (!Vendor::is_setting(variable)).then(|| "unused".to_owned());
        Self::with_keys(config, ledger, cap, |variable| {
            placeholder(variable).or_else(|| from_environment(variable))
        })
    }

    /// As [`new`](Self::new), with `keys` in the place of the environment.
    pub fn with_keys(
        config: &Config,
        ledger: Arc<dyn Ledger>,
        cap: Cap,
        keys: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, InputError> {
        let keys = |variable: &str| keys(variable).and_then(non_blank);
        let secrets = Secrets::default();
        let mut models = BTreeMap::new();
        for (table, settings) in &config.models {
            let model = Model::new(config, table, settings, &keys, &secrets)?;
            if cap.usd.is_some() && model.rates.is_none() {
                return Err(config.error(
                    &format!("models.{table}.model"),
                    format!("the price of {} is unknown, so the dollar cap cannot be kept", settings.model),
                    format!(
                        "Under [models.{table}] add price = {{ input = 2.0, cached_input = 0.2, output = 10.0 }}, with \
                         its own rates in US dollars for a million tokens."
                    ),
                ));
            }
            models.insert(table.clone(), Arc::new(model));
        }
        let routes: BTreeMap<_, _> =
            models.iter().map(|(table, model)| (table.clone(), Route::new(model, &models))).collect();
        let main = routes.get(Role::Main.name()).cloned().ok_or_else(|| {
            config.error("models", "there is no `[models.main]`", "Add that table, with a `model` line.")
        })?;
        // Where the limit cannot be raised, calls beyond it fail to connect and are retried.
        let _ = rlimit::increase_nofile_limit(OPEN_FILES);
        let budget = Budget::new(cap, ledger);
        let outside = Arc::new(Outside::new(config, &keys)?);
        let (warnings, proxy) = Default::default();
        Ok(Self(Arc::new(Shared { main, routes, budget, secrets, outside, warnings, proxy })))
    }

    pub(crate) fn with_budget(&self, budget: Budget) -> Self {
        let Shared { main, routes, secrets, outside, warnings, .. } = &*self.0;
        let (main, routes, secrets) = (main.clone(), routes.clone(), secrets.clone());
        let (outside, warnings, proxy) = (outside.clone(), warnings.clone(), OnceCell::new());
        Self(Arc::new(Shared { main, routes, budget, secrets, outside, warnings, proxy }))
    }

    /// Keeps part of the cap from every call, until it is set back to 0.
    pub fn set_aside(&self, usd: f64) {
        self.0.budget.set_aside(usd);
    }

    /// Dollars used, earlier starts and lost calls included, and calls in flight left out.
    pub fn spent(&self) -> f64 {
        self.0.budget.spent()
    }

    /// Whether the cap has refused a call since this gateway was made.
    pub fn has_met_cap(&self) -> bool {
        self.0.budget.has_refused()
    }

    /// A hash of every setting that shapes the replies that `role` can get.
    pub fn identity(&self, role: Role) -> Digest {
        let named =
            self.0.for_harness().map(|route| Digest::of([route.first.table.as_bytes(), &route.identity.0]));
        let embedding = self.0.routes.get(EMBEDDING).map(|route| route.identity);
        Digest::of(std::iter::once(self.0.route(role, None).identity).chain(named).chain(embedding))
    }

    pub fn price(&self, role: Role) -> Option<Price> {
        self.0.route(role, None).first.rates.map(|rates| rates.base)
    }

    /// Whether the role's model reasons before it answers.
    pub fn thinks(&self, role: Role) -> bool {
        self.0.route(role, None).first.thinks()
    }

    /// What one reply of the role's model can cost at most. `None` if the price is unknown.
    pub fn worst_reply_usd(&self, role: Role) -> Option<f64> {
        self.0.route(role, None).first.worst_reply_usd()
    }

    pub fn session(&self, scope: Scope, tracer: Tracer) -> Session {
        self.session_with(scope, tracer, None)
    }

    /// A session in which `stand_in` answers for `main`.
    pub fn session_with(&self, scope: Scope, tracer: Tracer, stand_in: Option<StandIn>) -> Session {
        Session::new(self.clone(), scope, tracer, stand_in)
    }

    /// `main` with its `model` line changed. It has no fall-backs, which would not have the new weights.
    pub fn stand_in(&self, config: &Config, model: String) -> Result<StandIn, InputError> {
        let main = &self.0.main.first;
        let settings = ModelSettings { model, fallbacks: Vec::new(), ..main.settings.clone() };
        let model = Model::new(config, &main.table, &settings, &from_environment, &self.0.secrets)?;
        Ok(StandIn(Route::new(&Arc::new(model), &BTreeMap::new())))
    }

    /// The door for sandboxed programs, started on first use.
    pub async fn proxy(&self) -> io::Result<&Proxy> {
        self.0.proxy.get_or_try_init(|| async { Proxy::start() }).await
    }

    /// What the user should know about the servers. Each kind is given once for each model.
    pub fn take_warnings(&self) -> Vec<String> {
        self.0.take_warnings(|_| true)
    }
}

impl Shared {
    pub fn for_harness(&self) -> impl Iterator<Item = &Route> + Clone {
        self.routes.values().filter(|route| route.first.settings.for_harness)
    }

    /// The model that a caller in `role` gets when it asks for `name`.
    pub fn route(&self, role: Role, name: Option<&str>) -> &Route {
        let own = self.routes.get(role.name()).unwrap_or(&self.main);
        let Some(name) = name else { return own };
        let mut allowed = std::iter::once(own).chain(self.for_harness());
        (allowed.clone().find(|route| route.first.table == name))
            .or_else(|| allowed.find(|route| route.is_named(name)))
            .unwrap_or(own)
    }

    pub fn warn(&self, model: &Model, kind: &'static str, text: impl FnOnce() -> String) {
        let mut warnings = lock(&self.warnings);
        if warnings.given.insert((model.table.clone(), kind)) {
            warnings.unread.push((model.table.clone(), format!("{} {}", model.label(), text())));
        }
    }

    pub fn take_warnings(&self, of_table: impl Fn(&str) -> bool) -> Vec<String> {
        let mut warnings = lock(&self.warnings);
        warnings.unread.extract_if(.., |(table, _)| of_table(table)).map(|(_, text)| text).collect()
    }
}

impl Route {
    /// Whether `name` is its table's, or its first model's own.
    pub fn is_named(&self, name: &str) -> bool {
        [&self.first.table, &self.first.name, &self.first.settings.model].iter().any(|own| *own == name)
    }

    /// A fall-back's own fall-backs are not followed, so the list that the user wrote is the whole order.
    fn new(first: &Arc<Model>, models: &BTreeMap<String, Arc<Model>>) -> Self {
        let fallbacks: Vec<_> =
            first.settings.fallbacks.iter().filter_map(|table| models.get(table).cloned()).collect();
        let identity = Digest::of(std::iter::once(first).chain(&fallbacks).map(|model| model.identity));
        Self { first: first.clone(), fallbacks, identity }
    }
}
