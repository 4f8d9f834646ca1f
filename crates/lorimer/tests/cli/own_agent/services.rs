use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use super::world::*;
use crate::rig::*;

/// A counter that each write raises.
fn counter() -> Site {
    let count = AtomicUsize::new(0);
    Site::start(move |got| {
        count.fetch_add(usize::from(got.line.starts_with("POST")), SeqCst);
        ok(count.load(SeqCst).to_string())
    })
}

#[test]
fn the_credential_is_added_outside_and_struck_from_all_that_comes_back() {
    let site = Site::start(|got| {
        let key = got.header("x-key");
        let body = match &*got.line {
            "GET /api/json" => format!("{{\"key\": \"\\u0063{}\"}}", key[1..].replace('/', "\\/")),
            "GET /api/url" => key.replace('/', "%2F").replace('+', "%2b"),
            "GET /api/moved" => return ("302 Found\r\nlocation: /api/url".to_owned(), String::new()),
            _ => key.to_owned(),
        };
        (format!("200 OK\r\nx-echo: {key}\r\nset-cookie: session=1"), body)
    });
    let rig = puppet(&format!("{}\nheader = 'X-Key'\nurl_env = 'ORDERS'", site.as_crm("replay")));
    let shown = rig.shows(&[
        "call(os.environ['ORDERS'] + '/plain', Authorization='Bearer ' + os.environ['CRM_TOKEN'], Range='bytes=0-3')",
        "call(os.environ['ORDERS'] + '/json')",
        "call(os.environ['ORDERS'] + '/moved')",
        "urllib.request.urlopen(os.environ['ORDERS']).headers.items(), os.environ",
    ]);
    assert!(shown.iter().all(|it| it.contains("[credential removed]")), "{shown:?}");
    assert!(!shown[3].contains("session=1"));
    let first = &site.got()[0];
    assert_eq!(["x-key", "authorization", "range"].map(|it| first.header(it)), [TOKEN, "", ""]);
    assert!(!(shown.concat() + &all_text(&rig.path(".lorimer"))).contains("must-stay-outside"));
}

#[test]
fn a_read_only_service_gets_only_reads_and_only_below_its_own_path() {
    let site = Site::echo();
    let rig = puppet(&format!("{}\nreads = ['/*/search']", site.as_crm("read_only")));
    let shown = rig.shows(&[
        "call(CRM + '/orders?id=1')",
        "call(CRM + '/orders/search', 'POST', 'red')",
        "call(CRM + '/orders', 'POST', 'new')",
        "call(CRM + '/orders/search', 'DELETE')",
        "call(CRM + '/../admin')",
        "call(CRM + '/%2e%2e%2fadmin')",
        "call(CRM.replace('sk-lorimer-', 'sk-other-'))",
    ]);
    assert_eq!(shown[..2], ["200 GET /api/orders?id=1", "200 POST /api/orders/search red"]);
    assert!(shown[2..].iter().all(|it| it.starts_with("403")) && shown[2].contains("`reads`"), "{shown:?}");
    assert_eq!(
        site.got().iter().map(|got| got.header("authorization")).collect::<Vec<_>>(),
        [&format!("Bearer {TOKEN}"); 2]
    );
}

#[test]
#[ignore = "slow"]
fn a_recorded_service_is_sent_each_request_once_across_runs_and_keeps_reads_and_writes_in_order() {
    let site = counter();
    let rig = puppet(&site.as_crm("replay"));
    let steps = ["call(CRM)", "call(CRM, 'POST', 'a')", "call(CRM)", "call(CRM, 'POST', 'a')"];
    for _ in 0..2 {
        assert_eq!(rig.shows(&steps), ["200 0", "200 1", "200 1", "200 2"]);
        assert_eq!(site.got().len(), 4);
    }
    rig.only_task("print(call(CRM, 'POST', 'b'))", "200 3");
    assert_eq!(rig.out("eval --json --trials 6").exits(0).json()["passed"], 6);
    assert_eq!(site.got().len(), 5);
    assert_eq!(rig.set("recording = 'second'").shows(&steps[..1]), ["200 3"]);
}

#[test]
#[ignore = "slow"]
fn what_met_a_live_service_is_reused_within_its_run_only_and_its_model_calls_are_not_paid_for_again() {
    let site = counter();
    let rig = puppet(&site.as_crm("live"));
    rig.only_task("__import__('lorimer').chat('easy question'); print(call(CRM, 'POST', 'a'))", "200 1");
    for (command, passed, writes) in
        [("eval --json", 1, 1), ("eval --json", 1, 1), ("eval --json --limit 1", 0, 2)]
    {
        assert_eq!(rig.out(command).exits(0).json()["passed"], passed);
        assert_eq!((site.got().len(), rig.server.received()), (writes, 1));
    }
}

#[test]
#[ignore = "slow"]
fn a_services_outage_is_never_a_wrong_answer_and_is_not_recorded() {
    let status = Arc::new(AtomicUsize::new(0));
    let now = status.clone();
    let site = Site::start(move |_| (format!("{} X\r\nretry-after: 0", now.load(SeqCst)), "text"));
    let rig = puppet(&site.as_crm("replay"));
    rig.only_task("print(call(CRM))", "404 text");
    for (code, cause) in
        [(503, "answered 503"), (429, "answered 429"), (401, "Check the credential in CRM_TOKEN")]
    {
        status.store(code, SeqCst);
        let report = rig.out("eval --json").tells(cause).json();
        assert_eq!(pick(&report, "failed errored"), json!([0, 1]), "{code}");
    }
    status.store(404, SeqCst);
    assert_eq!(rig.out("eval --json").exits(0).json()["passed"], 1);
}

#[test]
#[ignore = "slow"]
fn a_program_that_gives_up_on_a_stalled_service_has_met_an_outage() {
    let site = Site::start(|_| -> (String, &str) {
        loop {
            std::thread::park();
        }
    });
    let rig = puppet(&site.as_crm("read_only"));
    rig.only_task("print(call(CRM, timeout=3))", "anything");
    let report = rig.out("eval --json").tells("had not answered").json();
    assert_eq!(pick(&report, "failed errored"), json!([0, 1]));
}

#[test]
fn a_failed_read_is_tried_again_and_a_failed_write_is_left_to_the_program() {
    let count = AtomicUsize::new(0);
    let site = Site::start(move |_| match count.fetch_add(1, SeqCst) % 2 {
        0 => ("503 Busy\r\nretry-after: 0".to_owned(), "busy"),
        _ => ok("fine"),
    });
    let shown = puppet(&site.as_crm("live")).shows(&[
        "call(CRM)",
        "call(CRM, 'POST', 'a')",
        "call(CRM, 'POST', 'a')",
    ]);
    assert_eq!(shown.iter().map(|it| &it[..3]).collect::<Vec<_>>(), ["200", "503", "200"]);
}

#[test]
fn check_sends_no_write_and_warns_that_a_search_would_repeat_it() {
    let site = counter();
    let rig = puppet(&site.as_crm("live"));
    rig.only_task("call(CRM); print(call(CRM + '/refunds', 'POST', 'a'))", "200 1");
    rig.out("check")
        .exits(0)
        .prints("tried to write: POST /refunds")
        .prints("a search repeats the agent's writes");
    assert_eq!(site.lines(), ["GET /api"]);
    rig.out("check --offline").exits(0).prints("a search repeats the agent's writes");
}
