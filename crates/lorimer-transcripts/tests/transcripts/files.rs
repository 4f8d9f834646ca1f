use std::io::Write;

use lorimer_transcripts::log_format;
use serde_json::json;

use crate::clis::{text, user};
use crate::{Folder, lines, outline};

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let rows = [user("Zähl [\"{."), text("1", "7")];
    let (plain, folder) = (lines(&rows), Folder::new());
    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipped.write_all(plain.as_bytes()).unwrap();
    folder.put("plain.jsonl", &plain).put("unended.JSONL", plain.trim());
    folder.put("windows.jsonl", format!("\u{feff}\r\n{}", plain.replace('\n', "\r\n\r\n")));
    folder.put(
        "wide.jsonl",
        format!("\u{feff}{plain}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    folder.put("list.json", json!(rows).to_string()).put("pages.json", format!("[{}][{}]", rows[0], rows[1]));
    folder
        .put("pretty.json", format!("{:#}\n{:#}", rows[0], rows[1]))
        .put("tall.json", format!("\n {:#}", json!(rows)));
    folder.put("old.jsonl.1.gz", zipped.finish().unwrap());
    let all = folder.put("old.jsonl.zst", zstd::encode_all(plain.as_bytes(), 1).unwrap()).read("");
    assert_eq!(all.len(), 10);
    all.iter().for_each(|it| {
        assert_eq!(outline(&it.trajectory), ["User: Zähl [\"{.", "Agent: 7"], "{}", it.source)
    });
}

#[test]
fn a_damaged_line_is_named_and_spoils_no_other() {
    let (asked, half) =
        (user("Count."), text("1", "7 HALF").to_string().replace("HALF", r"\ud83d \ud83d\udc11 \\ud83d"));
    let deep = user("x").to_string().replace("\"x\"", &format!("{}{}", "[".repeat(500), "]".repeat(500)));
    let folder = Folder::new();
    folder.put("s.jsonl", format!("d\":1}}\n{asked}\n{deep}\n{half}\n{{\"type\":\"user\",\"mess"));
    let (all, unreadable) = folder.try_read("s.jsonl").unwrap();
    assert_eq!(outline(&all[0].trajectory), ["User: Count.", "Agent: 7 \u{fffd} 🐑 \\ud83d"]);
    let named: Vec<_> = unreadable.iter().map(|it| (it.line.unwrap(), it.problem.as_str())).collect();
    let expected = [
        (1, "it is not JSON: expected value"),
        (3, "it nests more than the limit of 127 deep"),
        (5, "it is not JSON: it is cut short"),
    ];
    assert_eq!(named, expected);
}

#[test]
fn a_folders_other_files_are_passed_over_and_a_named_one_is_refused() {
    let folder = Folder::new();
    folder.put("settings.json", "{\"a\": 1}").put("debug.log", "started").put("empty.jsonl", "");
    assert!(folder.try_read("").unwrap_err().problem.starts_with("it holds no transcript"));
    assert_eq!(folder.try_read("settings.json").unwrap_err().problem, "it holds no transcript");
    folder.put("s.jsonl", lines(&[user("Count."), text("1", "7")])).put("other.jsonl", "{\"event\": 1}\n");
    std::os::unix::fs::symlink(folder.path("s.jsonl"), folder.path("link.jsonl")).unwrap();
    let (all, unreadable) = folder.try_read("").unwrap();
    assert_eq!((all.len(), unreadable.len()), (1, 1));
    assert!(unreadable[0].file.as_ref().unwrap().ends_with("other.jsonl"));
}

#[test]
fn a_file_of_examples_is_no_log() {
    let [asked, answer] = ["user", "assistant"].map(|role| json!({"role": role, "content": "x"}));
    for (rows, is_log) in [
        (vec![json!({"messages": [asked, answer]})], false),
        (vec![json!({"messages": [asked, answer], "model": "m"})], false),
        (vec![json!({"messages": [asked], "response": "x"})], false),
        (vec![json!({"input": "x", "model": "m", "output": "y"})], false),
        (vec![json!({"request": "x", "response": "y"})], false),
        (vec![json!({"title": "x", "reviews": ["good"], "url": "y"})], false),
        (vec![json!({"type": "question", "session_id": "s", "message": "x"})], false),
        (vec![json!({"messages": [asked], "model": "m"})], true),
        (vec![json!({"request": {"messages": [asked]}})], true),
        (vec![asked.clone(), answer.clone()], true),
        (vec![user("Count.")], true),
    ] {
        let folder = Folder::new();
        assert_eq!(
            log_format(&folder.put("a.jsonl", lines(&rows)).path("a.jsonl")).is_some(),
            is_log,
            "{rows:?}"
        );
    }
}
