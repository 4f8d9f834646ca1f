//! A project in a temporary folder, with a scripted model.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use lorimer_core::config::{Config, SandboxKind};
use lorimer_core::harness::{self, Filter, Harness};
use lorimer_core::rollout::{Execution, Grade};
use lorimer_core::spend::Role;
use lorimer_core::task::{Example, Hidden, Task, Visible};
use lorimer_core::trace::{Event, Tracer};
use lorimer_core::{Digest, InputError};
use lorimer_gateway::{Cap, Gateway, MemoryLedger, Scope, Session};
use lorimer_runtime::{Finished, Job, Pool, Prepared, RunError, Runtime};
use lorimer_sandbox::Choice;
use lorimer_testkit::{Act, Protocol, Seen, Server};
use tempfile::TempDir;

pub const PYTHON: &str = "runner = \"command\"\ncommand = [\"python3\", \"agent.py\"]\n";

pub struct Project {
    pub root: PathBuf,
    pub server: Server,
    pub runtime: Runtime,
    sessions: AtomicU64,
    _folder: TempDir,
}

/// A project's folder, before its runtime is made.
pub struct Draft {
    pub root: PathBuf,
    sandbox: SandboxKind,
    folder: TempDir,
}

impl Draft {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        Harness::from_texts(files.iter().copied()).write_to(&root).unwrap();
        fs::create_dir_all(root.join("harness")).unwrap();
        Self { root, sandbox: SandboxKind::Auto, folder }
    }

    /// `settings` go on from the end of `[models.main]`.
    pub fn open(
        self,
        settings: &str,
        script: impl Fn(&Seen) -> Act + Send + Sync + 'static,
    ) -> Result<Project, InputError> {
        let (Self { root, sandbox, folder }, server) = (self, Server::start(script));
        fs::write(root.join("lorimer.toml"), server.model_toml("main", Protocol::Chat) + settings).unwrap();
        let mut config = Config::load(&root.join("lorimer.toml"))?;
        config.sandbox.kind = sandbox;
        let cap = Cap { usd: config.budget.usd, spent: 0.0 };
        let gateway = Gateway::with_keys(&config, Arc::new(MemoryLedger::default()), cap, |_| None)?;
        let runtime = Runtime::new(&config, gateway, &load(&config.harness_folder()), false)?;
        Ok(Project { root, server, runtime, sessions: AtomicU64::new(0), _folder: folder })
    }
}

impl Project {
    pub fn new(settings: &str, files: &[(&str, &str)]) -> Self {
        Draft::new(files).open(settings, echo).unwrap()
    }

    /// One for each sandbox that works here, since they differ in where files appear.
    pub fn in_each_sandbox(settings: &str, files: &[(&str, &str)]) -> Vec<Self> {
        let mut kinds = vec![SandboxKind::Auto];
        match lorimer_sandbox::open(Choice::Landlock) {
            Ok(_) => kinds.push(SandboxKind::Landlock),
            Err(error) => eprintln!("skipped Landlock: {error}"),
        }
        kinds
            .into_iter()
            .map(|sandbox| Draft { sandbox, ..Draft::new(files) }.open(settings, echo).unwrap())
            .collect()
    }

    pub fn scripted(script: impl Fn(&Seen) -> Act + Send + Sync + 'static) -> Self {
        Draft::new(&[]).open("", script).unwrap()
    }

    /// Each has a record of its own, so that every call reaches the server.
    pub fn session(&self) -> Session {
        let id = Digest::of([self.sessions.fetch_add(1, Ordering::Relaxed).to_le_bytes()]);
        let scope = Scope { role: Role::Main, record: id, owner: id };
        self.runtime.isolation().gateway().session(scope, Tracer::default())
    }

    /// Keeps the harness in the archive's folder, as a search does.
    pub fn prepare(&self, harness: &Harness) -> Result<Arc<Prepared>, InputError> {
        let folder = self.root.join(".lorimer/harnesses").join(harness.id().short());
        harness.write_to(&folder).unwrap();
        self.runtime.prepare(harness, &folder)
    }

    pub fn own(&self) -> Arc<Prepared> {
        self.prepare(&load(&self.root.join("harness"))).unwrap()
    }

    pub fn candidate(&self, files: &[(&str, &str)]) -> Arc<Prepared> {
        self.prepare(&Harness::from_texts(files.iter().copied())).unwrap()
    }

    /// A harness of one `agent.py`, with `more` in its `harness.toml`.
    pub fn python(&self, more: &str, code: &str) -> Arc<Prepared> {
        self.candidate(&[("harness.toml", &format!("{PYTHON}{more}")), ("agent.py", code)])
    }

    pub async fn execute(&self, prepared: &Prepared, job: Job<'_>) -> Result<Finished, RunError> {
        self.runtime.execute(prepared, job, &self.session()).await
    }

    pub async fn run(&self, prepared: &Prepared, input: &str) -> Execution {
        self.recall(prepared, None, input).await
    }

    pub async fn recall(&self, prepared: &Prepared, memory: Option<&str>, input: &str) -> Execution {
        let (task, pool) = (task(input, ""), Pool::default());
        self.execute(prepared, Job { memory, ..Job::new(&task.visible, &pool) }).await.unwrap().execution
    }

    pub async fn learn(&self, prepared: &Prepared, examples: &[Example]) -> Result<String, String> {
        self.runtime.learn(prepared, examples, &self.session()).await.unwrap()
    }

    /// Runs one whole rollout.
    pub async fn score(&self, prepared: &Prepared, task: &Task) -> Result<Grade, RunError> {
        let (pool, episode) = (Pool::default(), self.runtime.episode(task).await?);
        let finished = self.execute(prepared, Job { episode, ..Job::new(&task.visible, &pool) }).await?;
        self.runtime.grade(task, &finished.execution, &finished.workspace, Default::default()).await
    }

    /// The last user message of each request so far.
    pub fn prompts(&self) -> Vec<String> {
        self.server.seen().iter().map(|seen| seen.last_user().to_owned()).collect()
    }
}

fn echo(seen: &Seen) -> Act {
    Act::text(format!("echo {}", seen.last_user()))
}

pub fn load(folder: &Path) -> Harness {
    harness::load(folder, &Filter::default()).unwrap().harness
}

pub fn example_folder(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(name)
}

pub fn task(input: &str, target: &str) -> Task {
    let hidden = Hidden { target: target.to_owned(), ..Hidden::default() };
    Task { line: 7, ..Task::new(Visible::new("", input.to_owned(), None), hidden) }
}

pub fn examples(pairs: &[(&str, &str)]) -> Vec<Example> {
    pairs.iter().map(|&(input, target)| Example { input: input.into(), target: target.into() }).collect()
}

pub fn logs(execution: &Execution) -> String {
    let texts = execution.trace.iter().filter_map(|event| match event {
        Event::Log { text, .. } => Some(text.as_str()),
        _ => None,
    });
    texts.collect::<Vec<_>>().join("\n")
}

pub fn outage<T: std::fmt::Debug>(result: Result<T, RunError>) -> String {
    match result {
        Err(RunError::Outage(message)) => message,
        other => panic!("expected an outage, got {other:?}"),
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}
