//! Workers, against a real Temporal server and a real S3 server.

mod failing;
mod kinds;
mod reaching;

use std::fs::{self, File};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::{Duration, Instant};

use lorimer_testkit::Act;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::rig::*;

/// The driver has another.
const WORKER_KEY: &str = "sk-the-key-of-the-workers";

/// Ended when it is dropped.
struct Running(Child);

impl Running {
    /// Starts a server and waits for it. If it ends or never gets ready, the failure quotes its log.
    #[track_caller]
    fn server(command: &mut Command, is_ready: impl Fn() -> bool) -> Self {
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut server = Self(command.stderr(log.reopen().unwrap()).spawn().unwrap());
        let mut has_ended = || server.0.try_wait().unwrap().is_some();
        let is_up = happens(|| has_ended() || is_ready()) && !has_ended();
        assert!(is_up, "{command:?} did not start:\n{}", fs::read_to_string(log.path()).unwrap());
        server
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Cluster {
    port: u16,
    store: String,
    server: Option<Running>,
    folder: TempDir,
}

pub struct Worker {
    process: Running,
    folder: TempDir,
}

/// A port that stays free until a server takes it. One from binding port 0 does not: the system may give it out
/// again at once. So these lie below the system's own range, and each is given once. Each process starts elsewhere.
fn free_port() -> u16 {
    static GIVEN: AtomicU32 = AtomicU32::new(0);
    let next = || (10_000 + (std::process::id() % 200 * 100 + GIVEN.fetch_add(1, SeqCst)) % 20_000) as u16;
    // Asked by connecting: a listener of ours could live on for a moment in a child that another test is starting.
    std::iter::repeat_with(next).find(|port| !is_listening(*port)).unwrap()
}

fn is_listening(port: u16) -> bool {
    TcpStream::connect(("127.0.0.1", port)).is_ok()
}

fn happens(mut is_so: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while began.elapsed() < Duration::from_secs(180) {
        std::thread::sleep(Duration::from_millis(50));
        if is_so() {
            return true;
        }
    }
    false
}

#[track_caller]
fn until(what: &str, is_so: impl Fn() -> bool) {
    assert!(happens(is_so), "it never happened that {what}");
}

/// With none of our environment, so it finds no credential.
fn bare(program: &Path, home: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("HOME", home).current_dir(home);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

impl Cluster {
    pub fn start() -> Self {
        let mut cluster = Self::idle();
        cluster.start_server();
        cluster
    }

    fn idle() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = format!("file://{}/store", folder.path().display());
        Self { port: free_port(), store, server: None, folder }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn temporal(&self, line: &str) -> Command {
        fs::create_dir_all(self.path("temporal")).unwrap();
        let mut command = bare(&tool("servers/bin/temporal"), &self.path("temporal"));
        command.args(line.split(' '));
        command
    }

    fn start_server(&mut self) {
        let port = self.port;
        let line = format!(
            "server start-dev --headless --ip 127.0.0.1 --port {port} --db-filename state --sqlite-pragma synchronous=off"
        );
        let ask = format!("operator namespace describe --namespace default --address 127.0.0.1:{port}");
        let answers = || is_listening(port) && self.temporal(&ask).status().unwrap().success();
        self.server = Some(Running::server(&mut self.temporal(&line), answers));
    }

    fn table(&self) -> String {
        format!(
            "[cluster]\ntemporal = '127.0.0.1:{}'\nstore = '{}'\nheartbeat_seconds = 4",
            self.port, self.store
        )
    }

    /// From here on, the project's rollouts run on workers.
    pub fn serve(&self, rig: &Rig) {
        rig.set(&self.table());
    }

    pub fn worker(&self, flags: &str) -> Worker {
        self.worker_with(flags, |_| {})
    }

    /// It starts in an empty folder.
    pub fn worker_with(&self, flags: &str, change: impl FnOnce(&mut Command)) -> Worker {
        let folder = tempfile::tempdir().unwrap();
        let mut command = bare(Path::new(env!("CARGO_BIN_EXE_lorimer")), folder.path());
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("OPENAI_API_KEY", WORKER_KEY);
        command.args([
            "worker",
            "--json",
            "--temporal",
            &format!("127.0.0.1:{}", self.port),
            "--store",
            &self.store,
        ]);
        command.args(flags.split_whitespace());
        command.stdout(File::create(folder.path().join("out")).unwrap());
        change(command.stderr(File::create(folder.path().join("log")).unwrap()));
        let worker = Worker { process: Running(command.spawn().unwrap()), folder };
        worker.wait_to_say("Waiting for work");
        worker
    }
}

impl Worker {
    fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    #[track_caller]
    fn wait_to_say(&self, words: &str) {
        until(&format!("a worker said {words}"), || {
            self.log().contains(words) || self.log().contains("Stopped:")
        });
        assert!(self.log().contains(words), "{}", self.log());
    }

    /// Returns how many rollouts it finished.
    pub fn drain(mut self) -> u64 {
        signal(&self.process.0, "-TERM");
        assert!(self.process.0.wait().unwrap().success(), "{}", self.log());
        let report: Value =
            serde_json::from_slice(&fs::read(self.folder.path().join("out")).unwrap()).unwrap();
        report["rollouts"].as_u64().unwrap()
    }
}

#[test]
#[ignore = "needs Temporal"]
fn a_search_on_two_workers_gives_what_it_gives_on_one_machine() {
    let cluster = Cluster::start();
    let [alone, spread] = [(); 2].map(|()| {
        let rig = Rig::new(16, 12, |seen| model(seen).after(Duration::from_millis(100)));
        let edits = "echo 'know red' >> candidates/1/system.md; echo 'know green. know blue' >> candidates/2/system.md";
        rig.set("max_tokens = 10\n[budget]\nusd = 1").editor(edits).set(&format!("# the old key was {KEY}"));
        rig
    });
    cluster.serve(&spread);
    let workers =
        ["ash", "elm"].map(|name| cluster.worker(&format!("--name {name} --jobs 3 --no-containers")));
    spread.say("check --offline").exits(0).prints("ash takes 3 rollouts at once").prints("no containers");

    let line = "search --iterations 2 --candidates 2";
    let (expected, report) = (alone.ok(line), spread.run(line).exits(0).tells("That makes 2 workers").json());
    let fields = "verdict gain interval test_tasks candidates baseline.score best.harness best.score stopped \
                  spend.rollouts spend.calls spend.input_tokens spend.lost_calls spend.saved.calls";
    assert_eq!(pick(&report, fields), pick(&expected, fields));
    assert_eq!(report["verdict"], "better");
    let [usd, expected_usd] = [&report, &expected].map(|it| it["spend"]["usd"].as_f64().unwrap());
    assert!((usd - expected_usd).abs() < 1e-12, "{usd} {expected_usd}");
    let [lineage, expected] = [&spread, &alone]
        .map(|rig| rig.lineage().iter().map(|it| pick(it, "harness status score tasks")).collect::<Value>());
    assert_eq!(lineage, expected);

    let shares = workers.map(Worker::drain);
    assert!(shares.iter().all(|share| *share > 0), "{shares:?}");
    assert_eq!(json!(shares.iter().sum::<u64>()), report["spend"]["rollouts"]);
    assert_eq!(spread.server.received(), alone.server.received());
    assert!(spread.server.seen().iter().all(|seen| format!("{:?}", seen.headers).contains(WORKER_KEY)));
    let (store, history) = (all_text(&cluster.path("store")), all_text(&cluster.path("temporal")));
    assert!(store.contains(CANARY) && history.contains("LorimerRemoteJob"));
    assert!(![KEY, WORKER_KEY].iter().any(|key| store.contains(key) || history.contains(key)));
    assert!(
        ![CANARY, "know red"].iter().any(|text| history.contains(text)),
        "Temporal carries only references"
    );

    // What the archive holds needs no cluster.
    drop(cluster);
    assert_eq!(spread.ok(line)["spend"], report["spend"]);
}

#[test]
#[ignore = "needs Temporal"]
fn one_cap_covers_all_workers_and_a_raised_one_goes_on() {
    let cluster = Cluster::start();
    let rig = failing::dear(12, 5, |_| None);
    cluster.serve(&rig);
    let _workers = [cluster.worker("--no-containers"), cluster.worker("--no-containers")];
    assert_eq!(rig.run("eval").exits(3).tells("Raise `usd`").json()["spend"]["usd"], 5.0);
    assert_eq!(rig.server.received(), 5);
    rig.replace("lorimer.toml", "usd = 5", "usd = 24\nrollouts = 7");
    assert_eq!(rig.run("eval").exits(3).tells("Raise `rollouts`").json()["spend"]["rollouts"], 7);
    rig.replace("lorimer.toml", "rollouts = 7", "");
    assert_eq!(
        pick(&rig.ok("eval"), "passed spend.usd spend.calls spend.rollouts"),
        json!([12, 24.0, 24, 12])
    );
    assert_eq!(rig.server.received(), 24);
}

#[test]
#[ignore = "needs Temporal"]
fn under_a_tight_cap_calls_go_out_together_once_one_has_been_answered() {
    let cluster = Cluster::start();
    let answered = AtomicBool::new(false);
    let rig = failing::dear(4, 20, move |_| answered.swap(true, SeqCst).then_some(Act::Stall));
    cluster.serve(&rig);
    let (_worker, _driver) = (cluster.worker("--no-containers"), Running(rig.start("eval")));
    until("every rollout had a call open", || rig.server.received() == 5);
}
