//! A project with one scripted model, in which a harness can be run.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use lorimer_core::Digest;
use lorimer_core::config::Config;
use lorimer_core::harness::Harness;
use lorimer_core::rollout::Exit;
use lorimer_core::spend::Role;
use lorimer_core::task::Example;
use lorimer_core::toml_file::TomlFile;
use lorimer_core::trace::{Event, Tracer};
use lorimer_gateway::{Cap, Gateway, MemoryLedger, Scope, Session};
use lorimer_runtime::{Agent, Ended, Isolation, Pool, RunError, Runtime, Setting, Workspace};
use lorimer_testkit::{Act, Protocol, Seen, Server};
use serde_json::{Value, json};

pub struct Rig {
    pub server: Server,
    pub config: Config,
    pub isolation: Isolation,
    pub pool: Pool,
    pub workspace: Workspace,
    pub project: Workspace,
    sessions: AtomicUsize,
}

pub struct Ran {
    pub ended: Ended,
    pub trace: Vec<Event>,
}

pub fn harness(toml: &str) -> Harness {
    Harness::from_texts([("system.md", "Be useful.\n"), ("harness.toml", toml)])
}

pub fn compose(harness: &Harness) -> Agent {
    Agent::new(harness).unwrap()
}

/// A harness with these tools and one processor, given as the inside of an inline table.
pub fn using(tools: &str, processor: &str) -> Harness {
    harness(&format!("tools = [{tools}]\nprocessors = [{{ {processor} }}]"))
}

pub fn shell(command: &str) -> Act {
    Act::tool("shell", json!({ "command": command }))
}

pub fn calculate(expression: &str) -> Act {
    Act::tool("calculator", json!({ "expression": expression }))
}

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// A script that plays these replies in turn, and then says "done".
pub fn in_turn(acts: impl IntoIterator<Item = Act>) -> impl Fn(&Seen) -> Act + Send + Sync + 'static {
    let (acts, next): (Vec<Act>, _) = (acts.into_iter().collect(), AtomicUsize::new(0));
    move |_| acts.get(next.fetch_add(1, Ordering::SeqCst)).cloned().unwrap_or(Act::text("done"))
}

impl Rig {
    pub fn new(acts: impl IntoIterator<Item = Act>) -> Self {
        Self::with(in_turn(acts), |_| String::new())
    }

    /// `more` gives the lines of `lorimer.toml` that follow the main model's.
    pub fn with(
        script: impl Fn(&Seen) -> Act + Send + Sync + 'static,
        more: impl Fn(&Server) -> String,
    ) -> Self {
        Self::configured(script, |server| server.model_toml("main", Protocol::Chat) + &more(server))
    }

    /// With today's reasoning model of this protocol.
    pub fn current(protocol: Protocol, script: impl Fn(&Seen) -> Act + Send + Sync + 'static) -> Self {
        Self::configured(script, |server| server.named_toml("main", protocol, protocol.current_model()))
    }

    fn configured(
        script: impl Fn(&Seen) -> Act + Send + Sync + 'static,
        settings: impl Fn(&Server) -> String,
    ) -> Self {
        let (server, project) = (Server::start(script), Workspace::new());
        let root = project.path().unwrap().to_owned();
        let text = settings(&server);
        std::fs::write(root.join("lorimer.toml"), &text).unwrap();
        let mut config = Config::parse(TomlFile { path: root.join("lorimer.toml"), text }, root).unwrap();
        // The same tests hold on every back end: LORIMER_TEST_SANDBOX=landlock runs them on that one.
        if let Ok(kind) = std::env::var("LORIMER_TEST_SANDBOX") {
            config.sandbox.kind = serde_json::from_value(kind.into()).unwrap();
        }
        let ledger = Arc::new(MemoryLedger::default());
        let gateway = Gateway::with_keys(&config, ledger, Cap::default(), |_| None).unwrap();
        let examples = [
            ("my card is lost", "lost_card"),
            ("where is my parcel", "delivery"),
            ("the card is late", "delivery"),
        ];
        let examples = examples.map(|(input, target)| Example { input: input.into(), target: target.into() });
        let pool = Pool::new(examples.into(), vec!["delivery".into(), "lost_card".into()]);
        let isolation = Isolation::new(&config, gateway, false);
        Self {
            server,
            config,
            isolation,
            pool,
            workspace: Workspace::new(),
            project,
            sessions: AtomicUsize::new(0),
        }
    }

    pub fn runtime(&self) -> Runtime {
        Runtime::new(&self.config, self.isolation.gateway().clone(), &harness(""), false).unwrap()
    }

    pub fn session(&self) -> Session {
        let record = Digest::of([self.sessions.fetch_add(1, Ordering::SeqCst).to_le_bytes()]);
        self.isolation.gateway().session(Scope { role: Role::Main, record, owner: record }, Tracer::default())
    }

    pub fn setting<'a>(&'a self, input: &'a str, session: &'a Session) -> Setting<'a> {
        Setting::new(input, &self.pool, session, &self.isolation, &self.workspace)
    }

    pub async fn run(&self, harness: &Harness, input: &str) -> Ran {
        self.run_agent(&compose(harness), input).await.unwrap()
    }

    pub async fn run_agent(&self, agent: &Agent, input: &str) -> Result<Ran, RunError> {
        let session = self.session();
        let ended = sendable(agent.run(self.setting(input, &session))).await?;
        Ok(Ran { ended, trace: session.tracer().take() })
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.workspace.path().unwrap().join(name)
    }

    pub fn put(&self, name: &str, text: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    pub fn get(&self, name: &str) -> Option<String> {
        std::fs::read_to_string(self.path(name)).ok()
    }

    pub fn last(&self) -> Seen {
        self.server.seen().pop().unwrap()
    }

    /// Every tool result in the last request.
    pub fn results(&self) -> Vec<String> {
        self.last().tool_results().into_iter().map(str::to_owned).collect()
    }
}

fn sendable<T: Send>(future: T) -> T {
    future
}

impl Ran {
    #[track_caller]
    pub fn answer(&self) -> &str {
        assert_eq!(self.ended.exit, Exit::Done, "{:?}", self.ended.cause);
        &self.ended.output
    }

    #[track_caller]
    pub fn cause(&self, exit: Exit) -> &str {
        assert_eq!(self.ended.exit, exit, "{:?}", self.ended);
        self.ended.cause.as_deref().unwrap()
    }

    /// `hook outcome`, for each time that this processor did something.
    pub fn firings(&self, processor: &str) -> Vec<String> {
        let of = |event: &Event| match event {
            Event::Processor { name, hook, outcome, .. } if name == processor => {
                Some(format!("{hook} {outcome}"))
            }
            _ => None,
        };
        self.trace.iter().filter_map(of).collect()
    }

    pub fn notes(&self, wanted: &str) -> Vec<&Value> {
        let notes = self.trace.iter().filter_map(|event| match event {
            Event::Note { name, value } if name == wanted => Some(value),
            _ => None,
        });
        notes.collect()
    }
}

/// Asserts that `text` holds each of the parts.
#[track_caller]
pub fn holds<const N: usize>(text: impl AsRef<str>, parts: [&str; N]) {
    for part in parts {
        assert!(text.as_ref().contains(part), "`{part}` is not in:\n{}", text.as_ref());
    }
}
