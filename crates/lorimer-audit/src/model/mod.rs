//! What a model finds: rules that conflict, rules that are broken, and corrections that people repeat.
//!
//! The model only points. Each claim quotes the place that it rests on, and is dropped unless the quote stands there.

mod adherence;
mod conflicts;
mod corrections;
mod rules;

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use lorimer_core::chat::Request;
use lorimer_core::config::Config;
use lorimer_core::spend::Role;
use lorimer_core::trace::Tracer;
use lorimer_core::{Digest, InputError};
use lorimer_engine::editor::ask_for_json;
use lorimer_engine::{EngineError, Halt, Options};
use lorimer_gateway::{Cap, Gateway, Ledger, MemoryLedger, Scope};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::adherence::Adherence;
pub(crate) use self::adherence::Excerpt;
use self::rules::Rules;
use crate::agent_files::AgentFiles;
use crate::finding::Finding;
use crate::sessions::Sessions;

/// The model reads this many sessions, the newest.
pub(crate) const SESSIONS_READ: usize = 30;
/// How long calls in flight may take after an interrupt.
const GRACE: Duration = Duration::from_secs(15);
/// A shorter quote could stand anywhere.
const SHORTEST_QUOTE: usize = 4;

/// The model that an audit consults, which is the editor's of these settings, and the most that it may spend.
pub struct Model {
    pub(crate) config: Config,
    /// `None` for a model that is taken to be free.
    pub usd: Option<f64>,
}

/// What the model read, and what came of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ModelReading {
    pub sessions: usize,
    /// Claims whose quotes are not in the places that they cite.
    pub dropped: usize,
    /// The rules that applied in some session, the most often broken first.
    pub rules: Vec<Adherence>,
}

#[derive(Default)]
pub(crate) struct Consulted {
    pub findings: Vec<Finding>,
    pub reading: Option<ModelReading>,
    pub warnings: Vec<String>,
    pub halt: Option<Halt>,
}

impl Model {
    /// Fails if its key is missing, or if there is a cap and its price is unknown.
    pub fn new(config: Config, usd: Option<f64>) -> Result<Self, InputError> {
        let model = Self { config, usd };
        model.gateway(Arc::new(MemoryLedger::default()), 0.0)?;
        Ok(model)
    }

    pub fn name(&self) -> String {
        self.config.model(Role::Editor).map(|settings| settings.model.clone()).unwrap_or_default()
    }

    pub(crate) fn gateway(&self, ledger: Arc<dyn Ledger>, spent: f64) -> Result<Gateway, InputError> {
        Gateway::new(&self.config, ledger, Cap { usd: self.usd, spent })
    }
}

/// Puts questions to the model, and keeps count of what goes wrong.
struct Consultant<'a> {
    gateway: &'a Gateway,
    record: Digest,
    options: &'a Options,
    dropped: Cell<usize>,
    warnings: RefCell<Vec<String>>,
    halt: RefCell<Option<Halt>>,
}

impl Consultant<'_> {
    /// `None` if there is no usable answer. After a stop, nothing more is asked.
    async fn ask<T: DeserializeOwned>(&self, about: &str, prompt: &str) -> Option<T> {
        if self.halt.borrow().is_some() {
            return None;
        }
        let scope = Scope { role: Role::Editor, record: self.record, owner: self.record };
        let (session, interrupt) = (&self.gateway.session(scope, Tracer::default()), &self.options.interrupt);
        let call = |request: Request| async move {
            let give_up = async {
                interrupt.cancelled().await;
                tokio::time::sleep(GRACE).await;
            };
            tokio::select! { reply = session.call(&request) => Ok(reply), () = give_up => Err(Halt::Interrupted) }
        };
        match ask_for_json(call, prompt, |_: &T| Ok(())).await {
            Ok(Ok(answer)) => return Some(answer),
            Ok(Err(fault)) => {
                self.warnings.borrow_mut().push(format!("the model's answer on {about} is left out: {fault}"))
            }
            Err(halt) => {
                self.halt.borrow_mut().get_or_insert(if interrupt.is_cancelled() {
                    Halt::Interrupted
                } else {
                    halt
                });
            }
        }
        None
    }

    /// Counts a claim that its evidence does not bear out.
    fn checked<T>(&self, claim: Option<T>) -> Option<T> {
        self.dropped.set(self.dropped.get() + usize::from(claim.is_none()));
        claim
    }
}

/// Whether `quote` stands in `text`, however its lines are wrapped.
fn stands_in(quote: &str, text: &str) -> bool {
    let plain = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    quote.trim().chars().count() >= SHORTEST_QUOTE && plain(text).contains(&plain(quote))
}

/// Replies are kept under `record`. A stop leaves what was found before it.
pub(crate) async fn consult(
    gateway: &Gateway,
    record: Digest,
    files: &AgentFiles,
    sessions: &Sessions,
    options: &Options,
) -> Result<Consulted, EngineError> {
    let (dropped, warnings, halt) = Default::default();
    let consultant = Consultant { gateway, record, options, dropped, warnings, halt };
    let rules = Rules::of(files, &mut consultant.warnings.borrow_mut());
    options.progress.stage("Reading the rules, and what people corrected");
    let (conflicts, corrections) = futures::join!(
        conflicts::find(&consultant, &rules),
        corrections::find(&consultant, &rules, files, &sessions.all)
    );
    options.progress.stage("Reading sessions");
    let (broken, mut reading) = adherence::find(&consultant, &rules, files, &sessions.all).await?;
    reading.dropped = consultant.dropped.get();
    Ok(Consulted {
        findings: [conflicts?, corrections?, broken].concat(),
        reading: Some(reading),
        warnings: consultant.warnings.into_inner(),
        halt: consultant.halt.into_inner(),
    })
}
