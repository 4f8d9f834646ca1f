//! What is broken, ambiguous or too large is refused with its file, line and cause.

use std::fs::File;

use lorimer_core::data::{ReadOptions, read_table};

use crate::support::{Folder, assert_refused, gzip, read, usual};

#[track_caller]
fn refused(name: &str, content: impl AsRef<[u8]>, line: Option<usize>, words: &str) {
    assert_refused(read(name, content, &usual()), line, words);
}

#[test]
fn broken_quotes() {
    refused("a.csv", "input,target\na,b\n\"open,c\nd,e\n", Some(3), "never closes");
    refused("a.csv", "input,target\n\"open,c\nd,e\n\"f\",g\n", Some(2), "next one, on line 4");
    refused("a.csv", "input,target\n\"Stop\" she said,c\n", Some(2), "after its closing quote");
    refused("a.csv", "input,target\n\"a \\\"b\\\"\",c\n", Some(2), "written as \\\"");
}

#[test]
fn rows_that_may_be_shifted() {
    refused("a.csv", "input,target\na,b\nHello, world,greet\n", Some(3), "3 cells, but the header on line 1");
    refused("a.csv", "input,target,\na,b,\nHello, world,greet,\n", Some(3), "3 cells");
    refused("a.csv", "input,target,note\na,b,\nc,d,\nHello, world,greet,\n", Some(4), "4 cells");
}

#[test]
fn bad_headers() {
    refused("a.csv", "input,target,Target \na,b,c\n", Some(1), "columns 2 and 3 are both named");
    refused("a.csv", "Two and two,4\nTwo and one,3\n", Some(1), "reads like data");
    let options = ReadOptions { header_line: Some(9), ..usual() };
    assert_refused(read("a.csv", "input\na\n", &options), Some(9), "`header_line`");
}

#[test]
fn nothing_to_read() {
    refused("a.csv", "", None, "is empty");
    refused("a.csv", ",,\n", None, "is empty");
    refused("a.csv", "input,target\n", None, "no rows");
    refused("a.json", "[]", None, "no rows");
}

#[test]
fn broken_json() {
    refused("a.jsonl", "{\"input\": 1}\n{\"input\": 2,}\n", Some(2), "not valid JSON");
    refused("a.jsonl", "{\"input\": 1}\n{\"input\": 2\n{\"input\": 3}\n", Some(2), "not valid JSON");
    refused("a.jsonl", "{\"input\": 1}\n{\"input\": \"cut", Some(2), "cut short");
    refused("a.jsonl", "// rows\n{\"input\": 1}\n", Some(1), "no comments");
    refused("a.jsonl", "{\"input\": 1}\n[1, 2]\n", Some(2), "not an object");
    refused("a.jsonl", "{\"input\": 1}\n{\"input\": 1, \"input\": 2}\n", Some(2), "twice");
    refused("a.jsonl", "{\"input\": 1}\n{\"input\": \"\\ud800\"}\n", Some(2), "not valid JSON");
    refused("a.json", "[{\"input\": 1}, 2]", None, "in item 2");
}

#[test]
fn ambiguous_json() {
    let two = r#"{"train": [{"input": 1}], "test": [{"input": 2}]}"#;
    refused("a.json", two, None, "several keys could hold the tasks: `train`, `test`");
    refused(
        "a.json",
        r#"{"input": ["a", "b"], "target": ["c", "d"]}"#,
        None,
        "no key holds an array of objects",
    );
    let key = |key: &str| read("a.json", two, &ReadOptions { key: Some(key.into()), ..usual() });
    assert_eq!(key("test").unwrap().rows[0].cells["input"], 2);
    assert_refused(key("dev"), None, "The keys there are `train`, `test`");
}

#[test]
fn damaged_text() {
    refused("a.csv", b"\xef\xbb\xbfinput,target\ncaf\xc3\xa9,a\ncaf\xe9,b\n", Some(3), "not valid UTF-8");
    refused("a.csv", b"a\0,\0b\0\n\0c\0,\0d\0", Some(1), "UTF-16 with no byte-order mark");
    refused("a.csv", b"\xff\xfea\0\n\0b", Some(2), "not valid UTF-16LE");
    refused("a.csv.gz", &gzip(b"input,target\na,b\n")[..20], None, "damaged or cut short");
}

#[test]
fn other_kinds_of_file() {
    refused("a.xls", b"\xd0\xcf\x11\xe0\xa1\xb1", None, "old .xls");
    refused("a.csv", b"PAR1\x15\x04\x15\0", None, "Parquet");
    refused("a.csv", "<!DOCTYPE html>\n<p>Sign in</p>", None, "web page");
    refused("a.csv", "version https://git-lfs.github.com/spec/v1\nsize 9\n", None, "git lfs pull");
    refused("a.csv", (0..=255).cycle().take(2000).collect::<Vec<u8>>(), Some(1), "not text");
    refused("a.xlsx", b"PK\x03\x04 cut", None, "damaged");
}

#[test]
fn what_is_not_a_file() {
    let folder = Folder::new();
    assert_refused(read_table(&folder.path("missing.csv"), &usual()), None, "does not exist");
    assert_refused(read_table(&folder.path(""), &usual()), None, "folder");
    #[cfg(unix)]
    {
        let pipe = folder.path("pipe.csv");
        assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
        assert_refused(read_table(&pipe, &usual()), None, "a pipe or a device");
    }
}

#[test]
#[ignore = "slow"]
fn limits_of_size() {
    let folder = Folder::new();
    File::create(folder.path("a.csv")).unwrap().set_len(257 << 20).unwrap();
    assert_refused(read_table(&folder.path("a.csv"), &usual()), None, "limit of 256 MiB");
    refused("a.csv.gz", gzip(&vec![b'a'; 1 << 20]).repeat(257), None, "unpacks to more than");
}

#[test]
fn limits_of_shape() {
    let long = "a".repeat((4 << 20) + 1);
    refused("a.csv", format!("input\n\"{long}\"\n"), Some(2), "limit of 4 MiB");
    refused("a.jsonl", format!("{{\"input\": \"{long}\"}}"), Some(1), "limit of 4 MiB");
    refused("a.csv", format!("input{}\n", ",a".repeat(1000)), Some(1), "1000 columns");
    let nested = |depth| format!("{{\"input\": {}{}}}", "[".repeat(depth), "]".repeat(depth));
    assert!(read("a.jsonl", nested(64), &usual()).is_ok());
    refused("a.jsonl", nested(65), Some(1), "limit of 64 levels");
    refused("a.jsonl", nested(5_000), Some(1), "limit of 64 levels");
}

#[test]
#[ignore = "slow"]
fn limit_of_rows() {
    refused("a.csv", format!("input\n{}", "a\n".repeat(1_000_001)), Some(1_000_002), "1000000 rows");
    refused("a.json", format!("[{}1]", "1,".repeat(1_000_000)), Some(1), "1000000 rows");
}
