//! Runs the project's editor in a folder: the built-in agent, an agent CLI or a command.

use std::path::{Path, PathBuf};
use std::time::Duration;

use lorimer_core::chat::Message;
use lorimer_core::config::{Config, EditorKind, EditorSettings, ModelSettings, Provider};
use lorimer_core::harness::Harness;
use lorimer_core::rollout::Exit;
use lorimer_core::spend::Role;
use lorimer_core::trace::{Event, Tracer};
use lorimer_core::{Digest, InputError, text};
use lorimer_gateway::{Scope, Session};
use lorimer_runtime::clis::{self, Installed};
use lorimer_runtime::{Agent, Ended, Isolation, Pool, RunError, Setting, Workspace};
use lorimer_sandbox::Toolchain;

use crate::{Engine, EngineError, Project};
pub use lorimer_runtime::clis::Cli;

const INSTRUCTIONS: &str = include_str!("system.md");
const OUTPUT_KEPT: usize = 20_000;
/// The end of the editor agent's `harness.toml`. It compacts by size alone, since each compaction invalidates the
/// prompt cache. The limit is below 200,000 tokens, past which some models overflow and others cost more.
pub(crate) const COMPACTION: &str =
    "[[processors]]\nuse = 'compaction'\ntokens = 120000\nmessages = 100000\n";

/// A program that works on files. The catalog and a person are not programs, so their callers deal with them.
pub struct EditorProcess<'a> {
    engine: &'a Engine,
    worker: Worker,
}

/// What does the editing.
pub enum Worker {
    Agent,
    Command(Toolchain),
    Cli(Box<Installed>),
}

/// One piece of work for the editor: a folder and a brief.
pub struct Assignment<'a> {
    /// The only folder that the editor can see. It must already hold the brief as `brief.md`.
    pub folder: &'a Path,
    pub brief: &'a str,
    /// Paths in the folder that it can read and not change.
    pub protect: &'a [PathBuf],
    /// Outside the folder: where the built-in agent notes how far it has come.
    pub checkpoint: Option<&'a Path>,
    /// A call that was answered under this key is not paid for again.
    pub key: Digest,
    /// Variables for a command.
    pub env: Vec<(String, String)>,
    /// Says what is wrong with the work, if anything is. A model then gets one chance to fix it.
    pub review: Option<&'a dyn Fn() -> Option<String>>,
}

/// How the editor's work ended.
#[derive(Default)]
pub struct Worked {
    /// Its last message, or what a command printed.
    pub reply: String,
    /// Why its work cannot be used, if it cannot.
    pub failure: Option<String>,
    pub transcript: Vec<Event>,
}

/// Checks that the editor can change a harness of this kind. It needs no key and no sandbox.
pub fn check_fit(project: &Project) -> Result<(), InputError> {
    let config = &project.config;
    if config.editor.kind == EditorKind::Catalog {
        if let Some(cli) = Cli::of_harness(&project.harness) {
            let problem = format!(
                "the `catalog` editor only adds and tunes the built-in runner's processors. It cannot write the \
                 instructions, skills or hooks that {} reads",
                cli.title()
            );
            let remedy = format!("Use kind = \"{}\", \"agent\", \"command\" or \"manual\".", cli.name());
            return Err(config.error("editor.kind", problem, remedy));
        }
        super::catalog::check(project)?;
    }
    Ok(())
}

/// Checks that the editor can start.
pub fn check(project: &Project, isolation: &Isolation) -> Result<Worker, InputError> {
    let config = &project.config;
    check_fit(project)?;
    if !matches!(config.editor.kind, EditorKind::Catalog | EditorKind::Manual) {
        isolation.sandbox()?;
    }
    let cost = isolation.gateway().worst_reply_usd(Role::Editor).unwrap_or(0.0);
    if config.editor.kind == EditorKind::Agent && config.budget.usd.is_some_and(|cap| cost > cap) {
        let problem = format!("this budget buys no proposal: one reply of the editor may cost ${cost:.2}");
        return Err(config.error(
            "budget.usd",
            problem,
            "Raise `usd`, or lower `max_tokens` for the editor's model.",
        ));
    }
    if let Some(cli) = Cli::of_editor(config.editor.kind) {
        return Ok(Worker::Cli(Box::new(Installed::editor(isolation, cli, INSTRUCTIONS)?)));
    }
    if config.editor.kind == EditorKind::Agent {
        clis::check_agent_editor(config)?;
    }
    if config.editor.kind != EditorKind::Command {
        return Ok(Worker::Agent);
    }
    let toolchain = isolation.toolchain(&config.editor.command);
    let mut toolchain =
        toolchain.map_err(|error| config.error("editor.command", error.problem, error.remedy))?;
    toolchain.read.extend(config.imports(&config.editor.command));
    Ok(Worker::Command(toolchain))
}

fn is_local(config: &Config) -> bool {
    config
        .model(Role::Editor)
        .and_then(ModelSettings::provider)
        .is_some_and(|(provider, _)| provider == Provider::Local)
}

impl<'a> EditorProcess<'a> {
    /// The `catalog` and `manual` editors get the built-in agent, for use by roles that only read.
    pub fn new(engine: &'a Engine) -> Result<Self, EngineError> {
        let config = &engine.project.config;
        let worker = check(&engine.project, engine.runtime.isolation())?;
        if config.editor.kind == EditorKind::Agent && is_local(config) {
            engine.warn("a small local model rarely writes a useful edit. Add [models.editor], or set kind = \"catalog\" under [editor].");
        }
        Ok(Self { engine, worker })
    }

    /// The built-in agent on the editor's model, whatever the project's editor is.
    pub fn agent(engine: &'a Engine) -> Self {
        Self { engine, worker: Worker::Agent }
    }

    pub async fn work(&self, assignment: Assignment<'_>) -> Result<Worked, EngineError> {
        let (engine, key) = (self.engine, assignment.key);
        let session =
            engine.gateway.session(Scope { role: Role::Editor, record: key, owner: key }, Tracer::default());
        let working = async {
            match &self.worker {
                Worker::Agent => {
                    let agent = self.builtin_agent()?;
                    self.run_model(async |setting| agent.run(setting).await, assignment, &session).await
                }
                Worker::Cli(cli) => {
                    self.run_model(async |setting| cli.work(setting).await, assignment, &session).await
                }
                Worker::Command(command) => self.run_command(command, assignment, &session).await,
            }
        };
        let worked = engine.unless_interrupted(Box::pin(working)).await??;
        if worked.failure.is_some() {
            engine.check_interrupt()?;
        }
        engine.pass_on_warnings();
        Ok(Worked { transcript: session.tracer().take(), ..worked })
    }

    fn builtin_agent(&self) -> Result<Agent, InputError> {
        let config = &self.engine.project.config;
        let EditorSettings { steps, seconds, .. } = config.editor;
        let format = if is_local(config) { "text" } else { "native" };
        let spec = format!(
            "tools = ['read', 'glob', 'grep', 'write', 'edit', 'shell']\ntool_format = '{format}'\n\
             limits = {{ steps = {steps}, seconds = {seconds} }}\n{COMPACTION}"
        );
        let harness = Harness::from_texts([("system.md", INSTRUCTIONS), ("harness.toml", &spec)]);
        Agent::new(&harness)
    }

    /// `run` is the built-in agent or a CLI.
    async fn run_model(
        &self,
        run: impl AsyncFn(Setting<'_>) -> Result<Ended, RunError>,
        assignment: Assignment<'_>,
        session: &Session,
    ) -> Result<Worked, RunError> {
        let Assignment { folder, brief, protect, checkpoint, review, .. } = assignment;
        let isolation = self.engine.runtime.isolation();
        let (pool, workspace) = (Pool::default(), Workspace::at(folder));
        let setting = Setting::new(brief, &pool, session, isolation, &workspace);
        let ended = run(Setting { protect, checkpoint, ..setting }).await?;
        let whole = ended.exit == Exit::Done && !ended.truncated;
        if let Some(faults) = review.filter(|_| whole).and_then(|review| review()) {
            let history = [
                Message::user(brief),
                Message::assistant(format!("{}\n\nThe candidates are written.", ended.output).trim()),
            ];
            let again = Setting::new(&faults, &pool, session, isolation, &workspace);
            run(Setting { protect, history: &history, ..again }).await?;
        }
        let failure = match ended.exit {
            _ if ended.truncated => {
                Some("the editor's reply was cut off. Raise `max_tokens` for its model.".to_owned())
            }
            // An editor that runs out of steps has still been paid for, so its partial work is checked as usual.
            Exit::Done | Exit::BudgetExceeded => None,
            _ => Some(format!("the editor failed: {}", ended.cause.unwrap_or_default())),
        };
        Ok(Worked { reply: ended.output, failure, ..Worked::default() })
    }

    async fn run_command(
        &self,
        command: &Toolchain,
        assignment: Assignment<'_>,
        session: &Session,
    ) -> Result<Worked, RunError> {
        let isolation = self.engine.runtime.isolation();
        let mut policy = isolation.policy(assignment.folder);
        isolation.equip(&mut policy, command);
        policy.protect.extend_from_slice(assignment.protect);
        policy.limits.time = Duration::from_secs(self.engine.project.config.editor.seconds);
        policy.env.extend(assignment.env);
        let pass = isolation.admit(&mut policy, session).await?;
        let finished = lorimer_sandbox::run(&**isolation.sandbox()?, &policy, &command.argv, &[]).await?;
        drop(pass);
        RunError::check(session)?;
        let [stdout, stderr] =
            [&finished.stdout, &finished.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        for (source, output) in
            [("stdout", &stdout), ("stderr", &stderr)].into_iter().filter(|it| !it.1.is_empty())
        {
            session.tracer().log(source, text::clip(output, OUTPUT_KEPT));
        }
        let failure = (!finished.exit.success())
            .then(|| format!("the editor's command {}. {}", finished.exit, text::clip(stderr.trim(), 400)));
        Ok(Worked {
            reply: text::clip(stdout.trim(), OUTPUT_KEPT).into_owned(),
            failure,
            ..Worked::default()
        })
    }
}
