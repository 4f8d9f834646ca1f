//! What the viewer's server answers, and what it refuses.

use std::fs;

use super::*;

#[test]
fn it_answers_only_reads_under_a_name_of_this_machine() {
    let rig = Rig::new(4, 4, model);
    rig.ok("eval");
    let archive = || fs::read(rig.path(".lorimer/archive.sqlite")).unwrap();
    let (before, mut viewer) = (archive(), Viewer::start(&rig));
    assert!(viewer.address().starts_with("127.0.0.1:"));
    for (line, host, status) in [
        ("GET /", "localhost:1", 200),
        ("GET /api/runs/eval-1/tasks", viewer.address(), 200),
        ("GET /", "[::1]:1", 200),
        ("GET /", "foreign.example", 403),
        ("GET /api/runs", "localhost.foreign.example:1", 403),
        ("GET /api/runs", "127.0.0.1.foreign.example", 403),
        ("POST /api/runs", "localhost", 405),
        ("DELETE /api/runs/eval-1", "localhost", 405),
        ("GET /../lorimer.toml", "localhost", 404),
    ] {
        let reply = viewer.send(line, host);
        assert!(reply.starts_with(&format!("HTTP/1.1 {status}")), "{line} to {host}: {reply}");
        assert!(reply.contains("content-security-policy: default-src 'none'; script-src 'self';"), "{reply}");
    }
    signal(&viewer.child, "-INT");
    assert!(viewer.child.wait().unwrap().success());
    assert!(archive() == before);
}

#[test]
fn a_bad_address_run_or_port_is_told_what_to_do() {
    let rig = Rig::new(4, 4, model);
    rig.run("view search-1").exits(2).tells("lorimer search");
    let viewer = Viewer::start(&rig);
    assert_eq!(viewer.data("runs")["runs"], json!([]));
    assert!(!rig.path(".lorimer").exists());
    rig.ok("eval");
    rig.run("view search-1").exits(2).tells("lorimer runs");
    rig.run(&format!("view --port {}", viewer.address().rsplit(':').next().unwrap()))
        .exits(2)
        .tells("--port");
    for (path, words) in [
        ("eval-2", "no run `eval-2`"),
        ("eval-1/candidates/0", "no candidate"),
        ("eval-1/tasks/zz", "no task"),
        ("eval-1/traces/--0", "no trace"),
        ("eval-1/tasks?sort=height", "Sort by"),
        ("eval-1/tasks?page=-1", "Correct the address"),
        ("eval-1/tasks?of=7", "no candidate"),
    ] {
        let reply = viewer.data(&format!("runs/{path}"));
        assert!(reply["error"].as_str().is_some_and(|error| error.contains(words)), "{path}: {reply}");
    }
    assert_eq!(viewer.data(&format!("runs/eval-1/tasks?page={}", usize::MAX))["rows"], json!([]));
}

#[test]
fn a_long_list_of_tasks_comes_a_page_at_a_time_and_is_searched_whole() {
    let rig = Rig::new(130, 1, model);
    rig.replace("search.jsonl", "question 128", "CAFÉ_128").replace(
        "search.jsonl",
        "question 124",
        "cafe 124",
    );
    rig.ok("eval");
    let viewer = Viewer::start(&rig);
    let inputs = |query: &str| -> Vec<Value> {
        let page = viewer.data(&format!("runs/eval-1/tasks?{query}"));
        page["rows"].as_array().unwrap().iter().map(|row| row["input"].clone()).collect()
    };
    let (first, second) = (inputs(""), inputs("page=2"));
    assert_eq!((first.len(), second.len()), (100, 30));
    assert!(second.iter().all(|input| !first.contains(input)));
    assert_eq!(inputs("q=QUESTION+129"), ["red question 129"]);
    assert_eq!([inputs("q=caf%C3%A9"), inputs("q=_12")], [["easy CAFÉ_128"]; 2]);
    assert_eq!((inputs("show=always").len(), inputs("q=%25").len()), (33, 0));
}

#[test]
fn held_out_tasks_stay_sealed_until_there_is_a_verdict() {
    let rig = Rig::new(12, 12, |seen| match seen.last_user().contains(CANARY) && number(seen) > 5 {
        true => Act::Stall,
        false => model(seen),
    });
    let mut search = rig.editor(TEACH_ALL).start(ONCE);
    let viewer = Viewer::start(&rig);
    while viewer.data("runs/search-1/tasks")["sealed"] != true {
        assert!(search.try_wait().unwrap().is_none());
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    assert_eq!(viewer.data("runs/search-1")["run"]["state"], "running");
    let _ = (search.kill(), search.wait());
    assert_eq!(pick(&viewer.data("runs/search-1"), "run.state finding.verdict"), json!(["killed", null]));
    for path in ["tasks?split=test", "candidates/1"] {
        assert!(!viewer.data(&format!("runs/search-1/{path}")).to_string().contains(CANARY), "{path}");
    }
    assert!(!rig.say("export csv --with-test").exits(0).stdout.contains(CANARY));
}

#[test]
fn an_archive_of_an_older_format_is_read_and_left_as_it_is() {
    let rig = crate::upgrading::restored("format-3-evolve");
    let before = fs::read(rig.path(".lorimer/archive.sqlite")).unwrap();
    rig.say("export html").exits(0).prints("cannot be told apart").prints("\"rounds/1\":");
    assert!(fs::read(rig.path(".lorimer/archive.sqlite")).unwrap() == before);
}

#[test]
fn an_archive_that_is_deleted_and_made_again_is_followed() {
    let rig = Rig::new(4, 4, model);
    rig.ok("eval");
    let viewer = Viewer::start(&rig);
    assert_eq!(viewer.data("runs/eval-1/tasks")["total"], 4);
    fs::remove_dir_all(rig.path(".lorimer")).unwrap();
    rig.ok("eval --limit 2");
    assert_eq!(viewer.data("runs/eval-1/tasks")["total"], 2);
}

#[test]
fn nothing_is_served_without_the_secret_in_the_printed_address() {
    let rig = Rig::new(4, 4, model);
    rig.ok("eval");
    let (viewer, other) = (Viewer::start(&rig), Viewer::start(&rig));
    let others_secret = other.url.split('/').nth(3).unwrap();
    for path in
        ["/".to_owned(), "/api/runs".into(), "/text/eval-1/a/0".into(), format!("/{others_secret}/api/runs")]
    {
        let reply = viewer.send_as_it_is(&format!("GET {path}"), "localhost");
        assert!(reply.starts_with("HTTP/1.1 403") && !reply.contains("eval-1"), "{reply}");
    }
    assert_eq!(viewer.data("runs")["runs"][0]["name"], "eval-1");
}
