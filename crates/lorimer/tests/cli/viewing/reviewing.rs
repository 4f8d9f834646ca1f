//! A person's marks and notes: who may write them, and where they go.

use super::*;
use crate::judging::judge::{by_last_word, is_judge};

const COPY_BRIEF: &str = "cp brief.md reports/brief-$LORIMER_ITERATION.md";

impl Viewer {
    /// The status of a write to `path`, with these further headers.
    fn post(&self, path: &str, headers: &str, body: &Value) -> u16 {
        let (mut stream, mut reply) = (TcpStream::connect(self.address()).unwrap(), String::new());
        let (host, body) = (self.address(), body.to_string());
        let head =
            format!("Host: {host}\r\nConnection: close\r\nContent-Length: {}\r\n{headers}", body.len());
        write!(stream, "POST {path} HTTP/1.1\r\n{head}\r\n\r\n{body}").unwrap();
        stream.read_to_string(&mut reply).unwrap();
        reply[9..12].parse().unwrap()
    }

    /// The path at which to write of the rollout of the task that has these words.
    fn rollout_path(&self, run: &str, split: &str, words: &str) -> String {
        let grid = self.data(&format!("runs/{run}/tasks?split={split}&q={}", words.replace(' ', "+")));
        let name = grid["rows"][0]["cells"][0]["traces"][0].as_str().unwrap_or_else(|| panic!("{grid}"));
        format!("/{}/review/{run}/{name}", self.url.split('/').nth(3).unwrap())
    }

    #[track_caller]
    fn remark(&self, run: &str, split: &str, words: &str, remark: Value) {
        assert_eq!(
            self.post(&self.rollout_path(run, split, words), "Content-Type: application/json", &remark),
            200
        );
    }
}

#[test]
fn a_write_needs_the_secret_and_refuses_other_origins() {
    let rig = Rig::new(4, 4, model);
    rig.ok("eval");
    let viewer = Viewer::start(&rig);
    let (path, mark) = (viewer.rollout_path("eval-1", "search", "red"), json!({"grade_is_right": false}));
    let json = "Content-Type: application/json";
    let without_secret = format!("/{}", path.splitn(3, '/').nth(2).unwrap());
    for (path, headers, body, status) in [
        (&without_secret, json.to_owned(), &mark, 403),
        (&format!("/{}{without_secret}", "0".repeat(32)), json.to_owned(), &mark, 403),
        (&path, format!("{json}\r\nOrigin: http://foreign.example"), &mark, 403),
        (&path, format!("{json}\r\nOrigin: http://127.0.0.1:1"), &mark, 403),
        (&path, format!("{json}\r\nOrigin: null"), &mark, 403),
        (&path, format!("{json}\r\nSec-Fetch-Site: same-site"), &mark, 403),
        (&path, "Content-Type: text/plain".to_owned(), &mark, 415),
        (&path, json.to_owned(), &json!({"score": 1}), 422),
        (&path, json.to_owned(), &json!({"note": "n".repeat(2001)}), 404),
        (&format!("{path}7"), json.to_owned(), &mark, 404),
    ] {
        assert_eq!(viewer.post(path, &headers, body), status, "{path} {headers}");
    }
    rig.run("eval --labels").exits(2).tells("lorimer view");
    assert_eq!(viewer.post(&path, &format!("{json}\r\nOrigin: http://{}", viewer.address()), &mark), 200);
    assert_eq!(viewer.data("runs/eval-1/review")["marked"], 1);
}

#[test]
fn marks_measure_the_grader_and_alter_no_finished_verdict() {
    let rig = Rig::new(12, 12, model);
    let finished = rig.editor(TEACH_ALL).ok(ONCE);
    let viewer = Viewer::start(&rig);
    let (shown, page, calls) = (rig.ok("show"), viewer.data("runs/search-1"), rig.server.received());
    for (words, is_right) in [("easy heldout 0", false), ("red heldout 5", false), ("blue heldout 3", true)] {
        viewer.remark("search-1", "test", words, json!({"grade_is_right": is_right}));
    }
    viewer.remark("search-1", "search", "green question 2", json!({"grade_is_right": false}));
    viewer.remark("search-1", "search", "green question 2", json!({"grade_is_right": null}));
    viewer.remark("search-1", "search", "green question 2", json!({"note": "Green is hard."}));
    assert_eq!((rig.ok("show"), viewer.data("runs/search-1")), (shown, page));
    let verdict = "verdict gain interval baseline best";
    assert_eq!(pick(&rig.ok(ONCE), verdict), pick(&finished, verdict));
    let agreement = &rig.ok("eval --labels")["agreement"];
    assert_eq!(pick(agreement, "labels false_passes false_fails user_fails"), json!([3, 1, 1, 2]));
    assert_eq!(rig.server.received(), calls);
    let sentence = &viewer.data("runs/calibrate-2")["headline"]["sentence"];
    assert!(
        sentence.as_str().unwrap().starts_with("The grader agrees with 33.3% of your 3 labels"),
        "{sentence}"
    );
    assert!(!rig.say("export html").stdout.contains(CANARY));
    rig.say("export csv").exits(0).prints("search-1,");
}

#[test]
fn marks_reach_the_next_verdict_that_rests_on_a_judge() {
    let rig = Rig::new(4, 4, |seen| if is_judge(seen) { by_last_word(seen) } else { model(seen) });
    rig.set("[grader]\nkind = 'judge'\nrubric = ['Says yes']").put("old/system.md", "forget").ok("eval");
    Viewer::start(&rig).remark("eval-1", "search", "red", json!({"grade_is_right": false}));
    let judge = &rig.ok("eval --against old")["comparison"]["judge"];
    assert_eq!(pick(judge, "agreement.labels agreement.share"), json!([1, 0.0]));
}

#[test]
fn notes_on_search_tasks_reach_editors_and_none_on_a_held_out_task_ever_does() {
    let rig = Rig::new(8, 8, model);
    let long = "red heldout with words enough to be known by 8";
    rig.put("test.jsonl", format!("{}{}\n", rig.get("test.jsonl"), json!({"input": long, "target": "yes"})));
    rig.editor(&format!("{COPY_BRIEF}; {TEACH_ALL}"));
    rig.ok("eval");
    rig.ok("eval --split test");
    let viewer = Viewer::start(&rig);
    viewer.remark(
        "eval-1",
        "search",
        "red question 1",
        json!({"note": "note-stays ```\n# Red is a colour."}),
    );
    viewer.remark("eval-1", "search", "red question 1", json!({"grade_is_right": true}));
    viewer.remark("eval-1", "search", "green question 2", json!({"note": "note-leaves"}));
    viewer.remark("eval-1", "search", "blue question 3", json!({"note": format!("note-quotes {long}")}));
    viewer.remark("eval-2", "test", "red heldout 5", json!({"note": "note-held-out"}));
    let read_by_editor = |command: &str| {
        let run = rig.ok(command)["run"].as_str().unwrap().rsplit('-').next().unwrap().to_owned();
        let folder = format!(".lorimer/runs/{run}/editor");
        let texts =
            ["reports/brief-1.md", "archive/notes.jsonl"].map(|name| rig.get(&format!("{folder}/{name}")));
        let all = all_text(&rig.path(&folder));
        let notes = ["stays", "leaves", "quotes", "held-out"].into_iter();
        let notes: Vec<&str> = notes.filter(|it| all.contains(&format!("note-{it}"))).collect();
        assert!(
            notes.iter().all(|it| texts.iter().all(|text| text.contains(&format!("note-{it}")))),
            "{texts:?}"
        );
        assert!(texts[0].contains("gave 0.0%, which the user marked as right:"), "{}", texts[0]);
        notes
    };
    assert_eq!(read_by_editor(ONCE), ["stays", "leaves"]);

    // The two tasks change places, and the note on the one that was held out is edited from its new split.
    rig.replace("search.jsonl", "green question 2", "red heldout 5");
    rig.replace("test.jsonl", "red heldout 5", "green question 2");
    assert_eq!(read_by_editor(ONCE), ["stays"]);
    viewer.remark("search-4", "search", "red heldout 5", json!({"note": "note-held-out, and more"}));
    assert_eq!(read_by_editor("evolve --iterations 1"), ["stays"]);
}

#[test]
fn an_editor_that_may_read_no_task_gets_no_note() {
    let rig = Rig::new(8, 8, model);
    rig.editor(&format!("{COPY_BRIEF}; {TEACH_ALL}")).set("view = 'scores'").ok("eval");
    Viewer::start(&rig).remark("eval-1", "search", "red question 1", json!({"note": "note-stays"}));
    rig.ok(ONCE);
    assert!(!all_text(&rig.path(".lorimer/runs/2/editor")).contains("note-stays"));
}

#[test]
#[ignore = "needs Python packages, Chromium"]
fn a_person_marks_grades_and_writes_notes_by_keyboard() {
    let rig = super::failures::with_every_cause();
    rig.ok("eval");
    let viewer = Viewer::start(&rig);
    in_browser(&rig, "answers.review", &[&format!("{}#/eval-1", viewer.url)]);
    assert_eq!(pick(&rig.ok("eval --labels")["agreement"], "labels false_fails"), json!([3, 2]));
}
