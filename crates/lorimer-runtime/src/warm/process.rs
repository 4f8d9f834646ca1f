//! One sandboxed Python that has a program loaded. `warm_server.py` is the other end, and describes the protocol.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use lorimer_core::Digest;
use lorimer_core::harness::{File, Files};
use lorimer_core::spend::Role;
use lorimer_core::trace::Tracer;
use lorimer_gateway::{Scope, Session};
use lorimer_sandbox::{Exit, Finished, Mount, Policy};
use serde_json::{Map, Value, json};

use crate::process::Allowance;
use crate::python::is_python;
use crate::{Fault, Isolation, Lines, RunError, Workspace};

const SERVER: &str = "warm_server.py";
const SOURCES: [(&str, &str); 4] = [
    (SERVER, include_str!("warm_server.py")),
    ("warm_program.py", include_str!("warm_program.py")),
    ("warm_random.py", include_str!("warm_random.py")),
    ("warm_state.py", include_str!("warm_state.py")),
];
/// Getting ready may mean importing what the last request imported late.
const READY_TIMEOUT: Duration = Duration::from_secs(120);
const REHEARSAL_TIMEOUT: Duration = Duration::from_secs(60);
/// Well short of the time after which its sandbox would end it.
const LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
/// A reply holds two streams, and JSON may take six bytes for each of theirs.
const REPLY_GROWTH: usize = 13;
/// Each new httpx client parses a whole file of certificates, for itself and for each proxy, at 20 ms a time. Given a
/// folder, it reads one only when it needs it. That changes whom it trusts, so it is for a sandbox with no open host.
const CERTIFICATES: &str = "/etc/ssl/certs";

/// How to start a program's processes.
pub(crate) struct Launch {
    isolation: Isolation,
    /// It has no gateway yet, and each process has a workspace of its own.
    policy: Policy,
    argv: Vec<String>,
    /// Off once a rehearsal has proved unsafe or useless.
    rehearses: AtomicBool,
    /// What `policy` shows.
    _folders: [Workspace; 2],
}

impl Launch {
    /// `None` unless `argv` runs a Python script. `inputs` is a folder that `policy` shows.
    pub fn new(
        isolation: &Isolation,
        mut policy: Policy,
        argv: &[String],
        inputs: Workspace,
    ) -> Result<Option<Self>, RunError> {
        let is_env = |word: &&String| *word == "env" || word.ends_with("/env") || word.contains('=');
        let python = argv.iter().take_while(is_env).count();
        if !matches!(&argv[python..], [program, script, ..] if is_python(program) && script.ends_with(".py"))
        {
            return Ok(None);
        }
        // These two are put back after each request, so they must be the sandbox's own.
        if argv[..python].iter().any(|word| word.starts_with("HOME=") || word.starts_with("TMPDIR=")) {
            return Ok(None);
        }
        let sandbox = isolation.sandbox()?;
        let sources =
            Workspace::restore(&Files::from(SOURCES.map(|(name, text)| (name.into(), File::new(text)))))?;
        let mount = Mount::aliased(sources.path()?, "/lorimer/warm");
        let mut argv = argv.to_vec();
        argv.insert(python + 1, sandbox.inside(&mount).join(SERVER).to_string_lossy().into_owned());
        policy.read.push(mount);
        let is_confined = sandbox.name() != "none";
        if is_confined && !isolation.has_hosts() {
            policy.env.insert(0, ("SSL_CERT_DIR".into(), CERTIFICATES.into()));
        }
        // Unconfined, a made-up task could have real effects.
        let rehearses = AtomicBool::new(is_confined);
        Ok(Some(Self { isolation: isolation.clone(), policy, argv, rehearses, _folders: [sources, inputs] }))
    }

    /// For calls that belong to no request.
    fn session(&self) -> Session {
        let key = Digest(fastrand::u128(..).to_le_bytes());
        self.isolation
            .gateway()
            .session(Scope { role: Role::Main, record: key, owner: key }, Tracer::default())
    }
}

pub(super) struct WarmProcess {
    lines: Lines,
    workspace: Workspace,
    /// The links that loading made in the workspace, by their paths.
    links: BTreeMap<PathBuf, Option<PathBuf>>,
    /// What the clients that it made while loading send. It is valid only while the process has a request.
    token: String,
    born: Instant,
    is_spent: bool,
}

impl WarmProcess {
    pub async fn start(launch: &Launch) -> Result<Self, String> {
        loop {
            let (mut process, loaded) = Self::load(launch).await?;
            if loaded["forks"] != true || !launch.rehearses.load(Relaxed) {
                return if process.is_ready().await { Ok(process) } else { Err(process.why_unready()) };
            }
            if process.rehearse(launch, &loaded["fields"]).await.is_some() {
                return Ok(process);
            }
            launch.rehearses.store(false, Relaxed);
        }
    }

    async fn load(launch: &Launch) -> Result<(Self, Value), String> {
        let (session, workspace, mut policy) = (launch.session(), Workspace::new(), launch.policy.clone());
        let output_bytes = policy.limits.output_bytes;
        let opening = async {
            let sandbox = launch.isolation.sandbox()?;
            policy.workspace.host = workspace.path()?.to_owned();
            policy.limits.output_bytes = output_bytes.saturating_mul(REPLY_GROWTH);
            let pass = launch.isolation.admit(&mut policy, &session).await?;
            // Under any other back end, /dev/shm is the machine's own or is closed.
            let folders = Vec::from_iter((sandbox.name() == "bubblewrap").then_some("/dev/shm"));
            Ok::<_, RunError>((Lines::open(&**sandbox, &policy, &launch.argv).await?, pass, folders))
        };
        let (mut lines, pass, folders) = opening.await.map_err(|error| error.to_string())?;
        let settings = json!({"folders": folders, "output_bytes": output_bytes});
        let loaded =
            lines.ask(&settings, launch.policy.limits.time).await.map_err(|what| format!("it {what}"))?;
        RunError::check(&session).map_err(|error| error.to_string())?;
        if loaded["loaded"] != true {
            return Err(loaded["cause"].as_str().unwrap_or_default().to_owned());
        }
        let (token, born) = (pass.token().to_owned(), Instant::now());
        let mut process = Self { lines, workspace, links: BTreeMap::new(), token, born, is_spent: false };
        process.links = process.entries().unwrap_or_default();
        process.links.retain(|_, target| target.is_some());
        Ok((process, loaded))
    }

    /// Has the process that requests are forked from answer a made-up task, with no model, host or service, since a
    /// library's first call is many times slower than its second. `None` if the process must not be used afterwards:
    /// on another made-up task, it has to do exactly what it did before.
    async fn rehearse(&mut self, launch: &Launch, fields: &Value) -> Option<()> {
        let run = json!({"op": "run", "input": made_up_task("Hello 2", fields), "env": {}});
        let before = self.try_out(launch, &run).await?;
        if before.1.is_empty() {
            launch.rehearses.store(false, Relaxed);
            return Some(());
        }
        self.try_out(launch, &json!({"op": "rehearse", "input": made_up_task("Hello 1", fields)})).await?;
        (self.try_out(launch, &run).await? == before).then_some(())
    }

    /// How the program ended, and the requests that it made.
    async fn try_out(&mut self, launch: &Launch, request: &Value) -> Option<([Value; 2], Vec<Value>)> {
        let pass = launch.isolation.gateway().proxy().await.ok()?.rehearse(&launch.session(), &self.token);
        let reply = self.lines.ask(request, REHEARSAL_TIMEOUT).await.ok()?;
        let tried = ([reply["status"].clone(), reply["stdout"].clone()], pass.rehearsed());
        drop(pass);
        self.is_ready().await.then_some(tried)
    }

    /// Whether it can give a request a clean start.
    pub async fn is_ready(&mut self) -> bool {
        !self.is_spent
            && self.born.elapsed() < LIFETIME
            && self.lines.ask_for(Some("ready"), &json!({"op": "ready"}), READY_TIMEOUT, None).await.is_ok()
            && !self.has_written()
    }

    fn why_unready(&self) -> String {
        let why = if self.has_written() { "it writes to its working folder" } else { "it ends" };
        format!("{why} while it is imported")
    }

    fn entries(&self) -> Option<BTreeMap<PathBuf, Option<PathBuf>>> {
        let entries = fs::read_dir(self.workspace.path().ok()?).ok()?;
        entries.map(|entry| entry.ok().map(|it| (it.path(), fs::read_link(it.path()).ok()))).collect()
    }

    fn has_written(&self) -> bool {
        self.entries().as_ref() != Some(&self.links)
    }

    pub async fn answer(
        &mut self,
        launch: &Launch,
        input: &str,
        workspace: &Workspace,
        allowance: Allowance<'_>,
    ) -> Result<Finished, RunError> {
        let mut given = Policy::new(launch.policy.workspace.clone());
        let passes = [
            launch.isolation.admit(&mut given, allowance.session).await?,
            launch.isolation.readmit(&self.token, allowance.session).await?,
        ];
        // A variable that the command sets with `env` stays as it is there.
        let is_set =
            |name: &str| launch.argv.iter().any(|word| word.split_once('=').is_some_and(|it| it.0 == name));
        let env: BTreeMap<_, _> = given.env.into_iter().filter(|(name, _)| !is_set(name)).collect();
        let request = json!({"op": "run", "input": input, "env": env});
        let reply =
            self.lines.ask_for(Some("status"), &request, launch.policy.limits.time, Some(allowance)).await;
        drop(passes);
        self.is_spent = reply.is_err() || self.has_written();
        if self.is_spent {
            // Its files are read only once nothing can change them.
            self.lines.kill().await;
            self.workspace.keep_at(workspace.path()?)?;
        }
        let failed =
            |exit, stderr: String| Finished { exit, stdout: Vec::new(), stderr: stderr.into_bytes() };
        match reply {
            Ok(reply) => Ok(finished(&reply)),
            Err(Fault::Hung(_) | Fault::Overspent(_)) => Ok(failed(Exit::TimedOut, String::new())),
            Err(Fault::Broke(what) | Fault::Quit(what)) => {
                Ok(failed(Exit::Code(1), format!("The process {what}")))
            }
            Err(Fault::Sandbox(error)) => Err(error.into()),
        }
    }
}

/// A program's standard input. A function that takes named fields gets `text` for each.
fn made_up_task(text: &str, fields: &Value) -> String {
    let names = fields.as_array().into_iter().flatten().filter_map(Value::as_str);
    let fields: Map<String, Value> = names.map(|name| (name.to_owned(), text.into())).collect();
    let input = if fields.is_empty() { text.to_owned() } else { Value::from(fields).to_string() };
    format!("{}\n", json!({"input": input}))
}

fn finished(reply: &Value) -> Finished {
    let bytes = |stream: &str| reply[stream].as_str().unwrap_or_default().into();
    let exit = match reply["status"].as_i64().and_then(|status| i32::try_from(status).ok()).unwrap_or(1) {
        _ if reply["flooded"] == true => Exit::OutputLimit,
        signal @ ..0 => Exit::Signal(signal.saturating_neg()),
        code => Exit::Code(code),
    };
    Finished { exit, stdout: bytes("stdout"), stderr: bytes("stderr") }
}
