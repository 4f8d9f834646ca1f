//! Runs a Lorimer harness from Rust, with processors of your own.
//!
//! The `lorimer` command is the way to improve a harness. This library is the way to embed one.
//! `examples/own_processor.rs` shows all of it.

use std::path::Path;
use std::sync::Arc;

pub use async_trait::async_trait;
pub use lorimer_core::InputError;
use lorimer_core::config::Config;
pub use lorimer_core::harness::Harness;
pub use lorimer_core::rollout::Exit;
use lorimer_core::spend::Role;
pub use lorimer_core::spend::Spend;
use lorimer_core::toml_file::TomlFile;
pub use lorimer_core::trace::Event;
use lorimer_core::{Digest, trace};
use lorimer_gateway::{Cap, Gateway, Ledger, LedgerError, Recorded, Scope, Settlement};
pub use lorimer_runtime::spec::{Conflict, MergeError, merge};
pub use lorimer_runtime::{Edit, ProcessorEntry, RunError, hooks};
use lorimer_runtime::{Isolation, Pool, Runner, Setting, Spec, Workspace};

/// Call this first in `main`, if a harness may run code. The sandbox starts your program again to supervise it.
pub fn init() {
    lorimer_sandbox::init();
    lorimer_runtime::init_container_requests();
}

/// A harness for the built-in runner, with its models.
pub struct Agent {
    agent: lorimer_runtime::Agent,
    isolation: Isolation,
    /// The harness's files, for its tools and scripts.
    folder: Workspace,
}

/// What an agent did with one task.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Answer {
    pub output: String,
    pub exit: Exit,
    /// Why it ended, for any exit but [`Exit::Done`].
    pub cause: Option<String>,
    pub trace: Vec<Event>,
    pub spend: Spend,
}

impl Agent {
    /// `settings` is the text of a `lorimer.toml`. It needs only `[models.main]`, and `usd` under `[budget]`
    /// caps all of this agent's answers together.
    pub fn new(harness: &Harness, settings: &str) -> Result<Self, InputError> {
        let root = std::env::current_dir().map_err(|error| InputError::unreadable(Path::new("."), &error))?;
        let config = Config::parse(TomlFile::from_bytes("settings", settings.as_bytes())?, root)?;
        let gateway = Gateway::new(&config, Arc::new(NoRecord), Cap { usd: config.budget.usd, spent: 0.0 })?;
        let spec = Spec::of(harness)?;
        if spec.runner != Runner::Builtin {
            return Err(spec.error(
                "runner",
                "the library runs built-in harnesses alone",
                "Use `lorimer run` or `lorimer serve`.",
            ));
        }
        let folder = Workspace::restore(harness.files())
            .map_err(|error| InputError::unwritable(&std::env::temp_dir(), &error))?;
        let (agent, isolation) =
            (lorimer_runtime::Agent::compose(harness, &spec)?, Isolation::new(&config, gateway, false));
        agent.check(&isolation)?;
        Ok(Self { agent, isolation, folder })
    }

    /// Adds a processor after the harness's own of ordinary order. Each task gets a fresh clone of it.
    pub fn with_processor(self, name: &str, processor: impl hooks::Processor + Clone + 'static) -> Self {
        Self { agent: self.agent.with_processor(name, processor), ..self }
    }

    /// Runs one task in a fresh workspace. The harness's own failure is an answer, and an outage is an error.
    pub async fn run(&self, task: &str) -> Result<Answer, RunError> {
        let scope = Scope { role: Role::Main, record: Digest::default(), owner: Digest::default() };
        let session = self.isolation.gateway().session(scope, trace::Tracer::default());
        let (pool, workspace) = (Pool::default(), Workspace::new());
        let setting = Setting {
            folder: Some(self.folder.path()?),
            ..Setting::new(task, &pool, &session, &self.isolation, &workspace)
        };
        let ended = self.agent.run(setting).await?;
        let (trace, spend) = (session.tracer().take(), session.tally().spend);
        Ok(Answer { output: ended.output, exit: ended.exit, cause: ended.cause, trace, spend })
    }
}

/// An embedded agent keeps no archive, so nothing is replayed and memory does not grow with use.
struct NoRecord;

impl Ledger for NoRecord {
    fn lookup(&self, _: Digest) -> Result<Option<Recorded>, LedgerError> {
        Ok(None)
    }

    fn reserve(&self, _: Role, _: f64) -> Result<u64, LedgerError> {
        Ok(0)
    }

    fn settle(&self, _: u64, _: Settlement) -> Result<(), LedgerError> {
        Ok(())
    }
}
