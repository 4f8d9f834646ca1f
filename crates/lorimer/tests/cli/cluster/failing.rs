//! Workers, drivers and servers that end in mid-run.

use std::collections::HashSet;

use lorimer_testkit::Seen;

use super::*;

/// Each rollout makes two calls, and each call costs a dollar. `trouble` may take a call's place.
pub fn dear(tasks: usize, cap: u32, trouble: impl Fn(&Seen) -> Option<Act> + Send + Sync + 'static) -> Rig {
    let rig = Rig::new(tasks, 0, move |seen| {
        let usual = match seen.tool_results().len() {
            0 => Act::tool("calculator", json!({"expression": "1 + 1"})),
            _ => Act::text("yes"),
        };
        trouble(seen).unwrap_or(usual.usage(0, 100).after(Duration::from_millis(400)))
    });
    rig.put("harness/harness.toml", "tools = ['calculator']").replace(
        "lorimer.toml",
        "test = 'test.jsonl'\n",
        "",
    );
    rig.replace("lorimer.toml", "input = 1, output = 1", "input = 0, output = 10000");
    rig.set(&format!("max_tokens = 100\n[budget]\nusd = {cap}"));
    rig
}

/// Every task passed and was recorded once, the only calls made twice are billed as lost, and the bill is whole.
#[track_caller]
fn is_whole(rig: &Rig, report: &Value, tasks: usize, cap: usize) {
    assert_eq!(pick(report, "passed errored spend.rollouts"), json!([tasks, 0, tasks]), "{report}");
    assert_eq!(rig.ok("show --results")["results"].as_array().unwrap().len(), tasks);
    let (sent, lost) = (rig.server.received(), report["spend"]["lost_calls"].as_u64().unwrap() as usize);
    let distinct: HashSet<_> = rig.server.seen().iter().map(|seen| seen.body.to_string()).collect();
    let billed = report["spend"]["usd"].as_f64().unwrap() as usize;
    assert!(distinct.len() == 2 * tasks && sent <= 2 * tasks + lost, "{sent} sent: {report}");
    assert!((sent..=cap).contains(&billed), "{sent} sent: {report}");
}

#[test]
#[ignore = "needs Temporal"]
fn a_killed_workers_rollout_goes_to_another_and_only_the_call_in_flight_is_lost() {
    let cluster = Cluster::start();
    let stalled = AtomicBool::new(false);
    let rig = dear(6, 13, move |seen| {
        (seen.tool_results().len() == 1 && !stalled.swap(true, SeqCst)).then_some(Act::Stall)
    });
    cluster.serve(&rig);
    let (doomed, driver) = (cluster.worker("--jobs 1 --no-containers"), rig.start("eval"));
    wait_for(&rig.server, 2);
    drop(doomed);
    let _heir = cluster.worker("--no-containers");
    let report = Ran::from(driver.wait_with_output().unwrap()).exits(0).json();
    is_whole(&rig, &report, 6, 13);
    assert_eq!(pick(&report, "spend.lost_calls spend.usd"), json!([1, 13.0]));
}

#[test]
#[ignore = "needs Temporal"]
fn a_dead_workers_lease_is_taken_back_when_every_place_is_waiting_for_it() {
    let cluster = Cluster::start();
    let stalled = AtomicBool::new(false);
    let rig = dear(2, 5, move |_| (!stalled.swap(true, SeqCst)).then_some(Act::Stall));
    cluster.serve(&rig);
    let (doomed, driver) = (cluster.worker("--jobs 1 --no-containers"), rig.start("eval --jobs 2"));
    wait_for(&rig.server, 1);
    drop(doomed);
    let _heir = cluster.worker("--jobs 1 --no-containers");
    is_whole(&rig, &Ran::from(driver.wait_with_output().unwrap()).exits(0).json(), 2, 5);
}

#[test]
#[ignore = "needs Temporal"]
fn a_killed_driver_loses_nothing_and_takes_up_what_its_workers_did_meanwhile() {
    let cluster = Cluster::start();
    // The second has no dollar cap, so its workers need nothing from the driver.
    for budget in ["usd = 24", "rollouts = 12"] {
        let rig = dear(12, 24, |_| None);
        cluster.serve(rig.replace("lorimer.toml", "usd = 24", budget));
        let worker = cluster.worker("--jobs 3 --no-containers");
        for calls in [2, 11] {
            let mut driver = rig.start("eval");
            wait_for(&rig.server, calls);
            driver.kill().unwrap();
            driver.wait().unwrap();
        }
        let report = rig.ok("eval");
        is_whole(&rig, &report, 12, 24);
        assert_eq!((report["spend"]["lost_calls"].as_u64(), worker.drain()), (Some(0), 12));
    }
}

#[test]
#[ignore = "needs Temporal"]
fn what_was_sent_under_other_settings_is_called_off_and_forgotten() {
    let cluster = Cluster::start();
    let rig = dear(8, 30, |_| None);
    cluster.serve(&rig);
    let (_worker, driver) = (cluster.worker("--jobs 2 --no-containers"), Running(rig.start("eval")));
    wait_for(&rig.server, 3);
    drop(driver);
    let report = rig.replace("lorimer.toml", "max_tokens", "concurrency = 7\nmax_tokens").ok("eval");
    is_whole(&rig, &report, 8, 30);
    let count =
        "import sqlite3; print(*sqlite3.connect('.lorimer/archive.sqlite').execute('SELECT * FROM errands'))";
    let left = Command::new("python3").args(["-c", count]).current_dir(rig.path("")).output().unwrap();
    assert_eq!(Ran::from(left).exits(0).stdout, "\n");
}

#[test]
#[ignore = "needs Temporal"]
fn a_run_outlasts_a_restart_of_the_server_even_one_that_forgets_everything() {
    let mut cluster = Cluster::start();
    let rig = dear(16, 44, |_| None);
    cluster.serve(&rig);
    rig.set("wait_seconds = 120");
    let (worker, driver) = (cluster.worker("--jobs 3 --no-containers"), rig.start("eval"));
    for (calls, forgets) in [(4, false), (16, true)] {
        wait_for(&rig.server, calls);
        cluster.server = None;
        if forgets {
            fs::remove_dir_all(cluster.path("temporal")).unwrap();
        }
        cluster.start_server();
    }
    is_whole(&rig, &Ran::from(driver.wait_with_output().unwrap()).exits(0).json(), 16, 44);
    assert_eq!(worker.drain(), 16, "a rollout that is delivered twice is finished once");
}

#[test]
#[ignore = "needs Temporal"]
fn a_worker_that_only_seemed_dead_spends_no_more_on_what_another_has_taken_over() {
    let cluster = Cluster::start();
    let rig = dear(1, 3, |_| None);
    cluster.serve(&rig);
    let (frozen, driver) = (cluster.worker("--no-containers"), rig.start("eval"));
    wait_for(&rig.server, 1);
    signal(&frozen.process.0, "-STOP");
    let heir = cluster.worker("--no-containers");
    let report = Ran::from(driver.wait_with_output().unwrap()).exits(0).json();
    signal(&frozen.process.0, "-CONT");
    assert_eq!((frozen.drain(), heir.drain()), (0, 1));
    is_whole(&rig, &report, 1, 3);
}

#[test]
#[ignore = "needs Temporal"]
fn sigterm_drains_a_worker_and_an_interrupt_calls_off_a_drivers_errands() {
    let cluster = Cluster::start();
    let rig = dear(12, 24, |_| None);
    cluster.serve(&rig);
    let (first, driver) = (cluster.worker("--jobs 2 --no-containers"), rig.start("eval"));
    wait_for(&rig.server, 1);
    let finished = first.drain() as usize;
    assert!((1..12).contains(&finished) && rig.server.received() == 2 * finished, "{finished}");

    let _second = cluster.worker("--jobs 2 --no-containers");
    wait_for(&rig.server, 2 * finished + 1);
    signal(&driver, "-INT");
    let stopped = Ran::from(driver.wait_with_output().unwrap()).exits(3).tells("interrupted").json();
    let sent = rig.server.received();
    assert_eq!(pick(&stopped, "spend.calls spend.lost_calls"), json!([sent, 0]));
    assert!(sent < 24);
    is_whole(&rig, &rig.ok("eval"), 12, 24);
}
