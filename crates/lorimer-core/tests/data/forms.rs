//! A file as people save it gives the same tasks as a clean one.

use encoding_rs::{GBK, SHIFT_JIS, WINDOWS_1251, WINDOWS_1252};
use lorimer_core::data::{Numbering, ReadOptions};
use serde_json::json;

use crate::support::{Folder, assert_says, column, gzip, pairs, read, usual};

const HEADER: &str = "input,target\n";
const ROWS: &str = "\"Déjà vu, café; thé\",drink\n\"Say \"\"hi\"\"\nnow\",greet\nSix times 7,42\n";
const TASKS: [(&str, &str); 3] =
    [("Déjà vu, café; thé", "drink"), ("Say \"hi\"\nnow", "greet"), ("Six times 7", "42")];
const OBJECTS: [&str; 3] = [
    r#"{"input": "Déjà vu, café; thé", "target": "drink"}"#,
    r#"{"target": "greet", "input": "Say \"hi\"\nnow"}"#,
    r#"{"input": "Six times 7", "target": 42}"#,
];

fn clean() -> String {
    format!("{HEADER}{ROWS}")
}

/// The clean file with each cell quoted, and with `before` and `after` around each row.
fn separated(before: &str, separator: &str, after: &str) -> String {
    let quoted = |cell: &str| format!("\"{}\"", cell.replace('"', "\"\""));
    let rows = [("input", "target")].into_iter().chain(TASKS);
    rows.map(|(input, target)| format!("{before}{}{separator}{}{after}\n", quoted(input), quoted(target)))
        .collect()
}

#[track_caller]
fn assert_clean(name: &str, content: impl AsRef<[u8]>) {
    let shown = String::from_utf8_lossy(content.as_ref()).into_owned();
    let data = Folder::new().with(name, content).load(&format!("search = '{name}'"));
    assert_eq!(pairs(&data.unwrap_or_else(|error| panic!("{error}\n{shown}")).search), TASKS, "{shown}");
}

#[test]
fn encodings() {
    let utf16 =
        |text: &str, order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect::<Vec<_>>();
    assert_clean("a.csv", format!("\u{feff}{}", clean()));
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        assert_clean("a.csv", utf16(&format!("\u{feff}{}", clean()), order));
        assert_clean("a.txt", utf16(&format!("\u{feff}{}", separated("", "\t", "\r")), order));
        assert_clean("a.jsonl", utf16(&format!("\u{feff}{}", OBJECTS.join("\r\n")), order));
    }
    assert_clean("a.csv", WINDOWS_1252.encode(&clean()).0);
    assert_clean("a.csv", clean().replace('é', "e\u{301}"));
    assert_clean("a.csv", clean().replace(' ', "\u{a0}"));
    assert_clean("a.csv", clean() + "\u{1a}");
}

#[test]
fn a_guessed_code_page_is_reported_and_can_be_overridden() {
    let texts = [
        (WINDOWS_1251, "Где моя новая карта"),
        (SHIFT_JIS, "カードが届きません"),
        (GBK, "我的银行卡还没有到"),
    ];
    for (encoding, text) in texts {
        let bytes = encoding.encode(&format!("{HEADER}{text},a\n")).0.into_owned();
        let table = read("a.csv", bytes, &usual()).unwrap();
        assert_eq!(column(&table, "input"), [text]);
        assert_says(&table.notes, &format!("read as {}: line 2", encoding.name()));
    }
    let options = ReadOptions { encoding: Some("cp1253".into()), ..usual() };
    let table = read("a.csv", b"input,target\n\xe1,a\n", &options).unwrap();
    assert_eq!((column(&table, "input"), table.notes.len()), (vec!["α"], 0));
}

#[test]
fn separators_are_found_whatever_the_name() {
    for separator in [",", ";", "\t", "|", ", "] {
        for name in ["a.csv", "a.TSV", "a.txt", "a"] {
            assert_clean(name, separated("", separator, ""));
        }
        let table = read("a.csv", separated("", separator, ""), &ReadOptions::default()).unwrap();
        assert_eq!(table.columns, ["input", "target"]);
    }
    assert_clean("a.csv", format!("sep=^\n{}", separated("", "^", "")));
    let options = ReadOptions { separator: Some("~".into()), ..usual() };
    assert_eq!(column(&read("a.csv", "input~target\na, b~c", &options).unwrap(), "input"), ["a, b"]);
    let decimals = read("a.csv", "Frage;Wert\na;1,5\nb;2,5\n", &ReadOptions::default()).unwrap();
    assert_eq!(column(&decimals, "Wert"), ["1,5", "2,5"]);
}

#[test]
fn line_ends_are_one_kind_and_lines_are_true() {
    for end in ["\n", "\r\n", "\r", "\r\r\n"] {
        let text = clean().replace('\n', end);
        assert_clean("a.csv", &text);
        let lines: Vec<_> = read("a.csv", text, &usual()).unwrap().rows.iter().map(|row| row.line).collect();
        assert_eq!(lines, [2, 3, 5]);
        assert_clean("a.jsonl", OBJECTS.join(end));
    }
}

#[test]
fn what_lies_around_the_table_is_skipped() {
    for above in ["Support tickets\n\n", "Tickets, March\n", "Exported,2024-03-01\nRows,3\n,\n", "Q,A\n"] {
        let text = format!("{above}{}", clean());
        assert_clean("a.csv", &text);
        let table = read("a.csv", text, &ReadOptions::default()).unwrap();
        assert_eq!(table.columns, ["input", "target"]);
        assert_says(&table.notes, "is taken as the header");
    }
    assert_clean("a.csv", format!("\n{HEADER}\n  \n,\n{ROWS},\n\n"));
    assert_clean("a.csv", separated(",", ",,", ","));
    assert_clean("a.csv", clean().replacen("Six", "\u{feff}Input , Target\nSix", 1));
    assert_clean("a.csv", format!("```csv\n{}```\n", clean()));
    assert_clean("a.csv", format!(" INPUT\u{a0},Target \n{ROWS}"));
    let markdown = read("a.md", "| input | target |\n|---|:--|\n| a | b |\n", &usual()).unwrap();
    assert_eq!(markdown.rows.len(), 1);
}

#[test]
fn a_named_header_line_wins() {
    let options = ReadOptions { header_line: Some(2), ..ReadOptions::default() };
    let table = read("a.csv", "\"input,target\n2023,2024\na,b\n", &options).unwrap();
    assert_eq!((table.columns.join(" "), table.rows[0].line), ("2023 2024".into(), 3));
}

#[test]
fn a_value_is_not_mistaken_for_the_header() {
    let table = read("a.csv", "Body,Kind\nWhy?,target\nHello,other\n", &usual()).unwrap();
    assert_eq!(table.columns, ["Body", "Kind"]);
}

#[test]
fn tab_separated_text_may_hold_bare_quotes() {
    let table = read("a.tsv", "input\ttarget\n\"Stop\" she said\ta\nA 5\" disk\tb\n", &usual()).unwrap();
    assert_eq!(column(&table, "input"), ["\"Stop\" she said", "A 5\" disk"]);
    let joined = read("a.tsv", "input\ttarget\n\"Stop\ta\nSize 5\"\tb\n", &usual()).unwrap();
    assert_says(&joined.notes, "stray quote");
}

#[test]
fn doubtful_rows_get_a_note() {
    let table = read("a.csv", "input,target\nhalf\na,#REF!\nTotal,9\n", &usual()).unwrap();
    assert_says(&table.notes, "missing from 1 row (line 2)");
    assert_says(&table.notes, "read as text on line 3");
    assert_says(&table.notes, "Line 4 looks like a row of totals");
}

#[test]
fn json_shapes() {
    let array = format!("[{}]", OBJECTS.join(",\n"));
    for name in ["a.json", "a.jsonl", "a.txt"] {
        assert_clean(name, OBJECTS.join("\n\n"));
        assert_clean(name, &array);
        assert_clean(name, format!(r#"{{"canary": "x", "tags": ["a"], "examples": {array}}}"#));
        assert_clean(name, format!(r#"{{"authors": [{{"name": "x"}}], "rows": {array}}}"#));
    }
    assert_clean("a.jsonl", OBJECTS.join("\n").replacen("input", " Input", 1));
    let options = ReadOptions { key: Some("data.rows".into()), ..usual() };
    assert_eq!(
        read("a.json", format!(r#"{{"data": {{"rows": {array}}}}}"#), &options).unwrap().rows.len(),
        3
    );
    let lone = read("a.jsonl", r#"{"input": "a", "target": [{"x": 1}, {"x": 2}]}"#, &usual()).unwrap();
    assert_eq!(lone.columns, ["input", "target"]);
}

#[test]
fn json_on_one_line_is_numbered_by_item() {
    let table = read("a.json", format!("[{}]", OBJECTS.join(",")), &usual()).unwrap();
    assert_eq!((table.numbering, table.rows[2].line), (Numbering::Items, 3));
}

#[test]
fn json_numbers_lose_no_digit() {
    let row = r#"{"a": 9007199254740993, "b": 123456789012345678901234567890, "c": 0.1, "d": [1e999, 2.50]}"#;
    let cells = read("a.jsonl", row, &usual()).unwrap().rows.remove(0).cells;
    let expected = json!({"a": 9_007_199_254_740_993_u64, "b": "123456789012345678901234567890", "c": 0.1, "d": ["1e999", 2.5]});
    assert_eq!(json!(cells), expected);
}

#[test]
fn gzip_is_found_by_content() {
    assert_clean("a.csv.gz", gzip(clean().as_bytes()));
    assert_clean("a.csv", [gzip(HEADER.as_bytes()), gzip(ROWS.as_bytes())].concat());
    assert_clean("a.jsonl.gz", gzip(OBJECTS.join("\n").as_bytes()));
}
