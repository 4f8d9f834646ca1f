//! The seeded fault run. `LORIMER_KILLS=200` gives the full one, and `LORIMER_SEED` another draw of it.

use std::collections::HashMap;
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

use lorimer_testkit::{Act, Seen};
use serde_json::{Value, json};

use crate::rig::*;

const JOBS: usize = 4;
const SEARCH: &str = "search --iterations 1000 --candidates 2 --jobs 4";

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// Each call costs a tenth of a cent, and no more than that is reserved for it.
fn project(script: impl Fn(&Seen) -> Act + Send + Sync + 'static, settings: &str, rollouts: usize) -> Rig {
    let rig = Rig::new(24, 12, script);
    rig.replace(
        "lorimer.toml",
        "retries = 0\nprice = { input = 1, output = 1 }",
        "price = { input = 0, output = 1000 }\nmax_tokens = 1",
    );
    rig.set(settings).editor(&format!(
        "{TEACH_ALL}\nfor n in 1 2; do echo $n$LORIMER_ITERATION >> candidates/$n/system.md; done"
    ));
    rig.set(&format!("[budget]\nrollouts = {rollouts}\nusd = {}", rollouts as f64 * 0.003));
    rig
}

/// Fails 30% of calls, by error, stall, cut stream or garbage.
fn flaky() -> impl Fn(&Seen) -> Act + Send + Sync {
    let random = Mutex::new(fastrand::Rng::with_seed(setting("LORIMER_SEED", 1) as u64));
    move |seen| match random.lock().unwrap().u32(0..40) {
        0..3 => Act::status(503, "overloaded").header("retry-after-ms", 1),
        3..6 => Act::Stall,
        6..9 => Act::Cut,
        9..12 => Act::Garbage,
        _ => model(seen),
    }
}

/// Checks what must hold after any fault. `in_flight` is the most calls that kills can have cut off.
fn audit(rig: &Rig, report: &Value, rollouts: usize, in_flight: usize) {
    let count = |field: &str| report["spend"][field].as_u64().unwrap() as usize;
    let (calls, lost, answered) = (count("calls"), count("lost_calls"), rig.server.answered());
    assert!(
        count("rollouts") <= rollouts && report["spend"]["usd"].as_f64() <= Some(rollouts as f64 * 0.003)
    );
    // Each rollout is one call, so a finished call that was repeated would show as a surplus here.
    assert!(calls <= count("rollouts") + JOBS, "{}", report["spend"]);
    assert!(
        calls <= answered && answered - calls <= lost.min(in_flight),
        "{answered} answered, and {}",
        report["spend"]
    );
    assert!((report["spend"]["usd"].as_f64().unwrap() - 0.001 * (calls + lost) as f64).abs() < 1e-6);
    assert_eq!(pick(report, "verdict best.score best.failed"), json!(["better", 1.0, 0]));
    // The model is deterministic, so any other score would be an outage scored as a wrong answer.
    for candidate in rig.lineage().iter().filter(|it| it["tasks"] == 24) {
        assert!([json!(0.25), json!(1.0)].contains(&candidate["score"]), "{candidate}");
    }
}

fn kill_at_random(rig: &Rig, search: &str, kills: usize) {
    let mut random = fastrand::Rng::with_seed(setting("LORIMER_SEED", 1) as u64);
    for _ in 0..kills {
        let (before, mut child) = (rig.server.received(), rig.start(search));
        // Most kills come in mid-work, and the rest at any moment of starting up.
        let work = if random.u32(0..4) > 0 { random.usize(1..12) } else { 0 };
        while rig.server.received() < before + work && child.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_micros(200));
        }
        std::thread::sleep(Duration::from_micros(random.u64(0..if work == 0 { 60_000 } else { 3_000 })));
        assert_eq!(child.try_wait().unwrap(), None, "the run ended before the kills did");
        child.kill().unwrap();
        child.wait().unwrap();
        rig.ok("runs");
    }
}

#[test]
#[ignore = "slow"]
fn kills_at_random_moments_lose_only_the_calls_in_flight() {
    let kills = setting("LORIMER_KILLS", 12);
    let rollouts = 100 + 30 * kills;
    for flags in ["", " --no-race"] {
        let (rig, search) = (
            project(|seen| model(seen).after(Duration::from_millis(2)), "", rollouts),
            format!("{SEARCH}{flags}"),
        );
        kill_at_random(&rig, &search, kills);
        let report = rig.ok(&search);
        audit(&rig, &report, rollouts, kills * JOBS);
        let mut times: HashMap<String, usize> = HashMap::new();
        rig.server.seen().iter().for_each(|seen| *times.entry(seen.body.to_string()).or_default() += 1);
        let repeats: u64 = times.values().map(|&times| times as u64 - 1).sum();
        // A race's fresh trials repeat requests on purpose.
        assert!(flags.is_empty() || Some(repeats) <= report["spend"]["lost_calls"].as_u64());
        let bill = pick(&report["spend"], "rollouts calls lost_calls");
        println!(
            "{kills} kills{flags}: the server answered {}; rollouts, calls and lost calls {bill}",
            rig.server.answered()
        );
    }
}

#[test]
#[ignore = "slow"]
fn a_server_that_fails_three_calls_in_ten_costs_no_score() {
    let rig = project(flaky(), "timeout_seconds = 0.5", 110);
    kill_at_random(&rig, SEARCH, 3);
    let report = rig.ok(&SEARCH.replace("--jobs 4", "--jobs 32"));
    // A reply that a busy machine delays past the timeout is lost as one in flight is.
    audit(&rig, &report, 110, usize::MAX);
    assert!(rig.server.received() > rig.server.answered() + 20);
}

#[test]
#[ignore = "slow"]
fn a_full_disk_is_a_resumable_stop() {
    // A limit on the size of files fails each write past it, as a full disk does, and needs no privilege.
    let rig = project(model, "", 200);
    for blocks in [0, 60, 400, 1000, 2500] {
        let script = format!("trap '' XFSZ; ulimit -S -f {blocks}; exec \"$0\" {SEARCH} --json");
        let mut limited = Command::new("sh");
        limited
            .args(["-c", &script, env!("CARGO_BIN_EXE_lorimer")])
            .current_dir(rig.path(""))
            .env_remove("OPENAI_API_KEY");
        Ran::from(limited.output().unwrap()).exits(3).tells("free space");
        rig.ok("runs");
    }
    assert!(rig.server.received() > 0);
    audit(&rig, &rig.ok(SEARCH), 200, 5 * JOBS);
}

#[test]
#[ignore = "slow"]
fn two_processes_share_a_project_but_not_a_run() {
    let rig = project(|seen| model(seen).after(Duration::from_millis(10)), "", 200);
    let first = rig.start(SEARCH);
    wait_for(&rig.server, 30);
    signal(&first, "-STOP");
    let second = std::thread::scope(|scope| {
        let second = scope.spawn(|| rig.run(SEARCH));
        // It may have been paused in mid-write, and then the second waits its turn at the archive.
        (0..300)
            .take_while(|_| !second.is_finished())
            .for_each(|_| std::thread::sleep(Duration::from_millis(10)));
        signal(&first, "-CONT");
        second.join().unwrap()
    });
    second.exits(3).tells("another process");
    let other = rig.put("other/system.md", "know red.").ok("eval --harness other");
    let report = Ran::from(first.wait_with_output().unwrap()).exits(0).json();
    assert_eq!(pick(&other, "score spend.calls"), json!([0.5, 24]));
    assert_eq!(pick(&report, "verdict spend.calls"), json!(["better", rig.server.answered() - 24]));
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs bubblewrap"]
fn a_full_disk_under_a_workspace_is_no_wrong_answer() {
    let rig = Rig::new(2, 2, model);
    rig.put(
        "harness/harness.toml",
        "runner = 'command'\ncommand = ['sh', '-c', 'head -c 4000000 /dev/zero > big && echo yes']",
    );
    rig.put("small/.keep", "").set("[sandbox]\nkind = 'landlock'");
    let mut cramped = Command::new("bwrap");
    cramped
        .args(["--dev-bind", "/", "/", "--size", "2000000", "--tmpfs"])
        .arg(rig.path("small"))
        .env("TMPDIR", rig.path("small"));
    cramped.args([env!("CARGO_BIN_EXE_lorimer"), "eval", "--jobs", "1"]).current_dir(rig.path(""));
    Ran::from(cramped.output().unwrap()).exits(3).tells("is full");
    assert_eq!(rig.ok("eval")["score"], 1.0);
}
