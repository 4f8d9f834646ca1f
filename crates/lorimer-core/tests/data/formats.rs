//! YAML, Parquet and images: what is read, and what is refused past a limit.

use std::path::Path;
use std::sync::Arc;

use lorimer_core::attachment::{Attachment, AttachmentError};
use lorimer_core::data::{Kind, ReadOptions, Table, guess, read_table};
use parquet::basic::Compression;
use parquet::data_type::{ByteArray, ByteArrayType};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use serde_json::{Value, json};

fn with_file<T>(name: &str, content: impl AsRef<[u8]>, read: impl Fn(&Path) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(name), content).unwrap();
    read(&folder.path().join(name))
}

fn read(name: &str, content: impl AsRef<[u8]>) -> Result<Value, String> {
    let rows = |table: Table| table.rows.into_iter().map(|row| Value::from(row.cells)).collect();
    with_file(name, content, |path| {
        read_table(path, &ReadOptions::default()).map(rows).map_err(|it| it.to_string())
    })
}

fn parquet(inputs: &[ByteArray], compression: Compression) -> Vec<u8> {
    let schema =
        parquet::schema::parser::parse_message_type("message rows { required binary input (UTF8); }")
            .unwrap();
    let properties =
        WriterProperties::builder().set_compression(compression).set_dictionary_page_size_limit(1 << 24);
    let mut writer =
        SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::new(properties.build())).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<ByteArrayType>().write_batch(inputs, None, None).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn yaml_keeps_what_people_mean_as_text() {
    let text = "# cases\ncases:\n- {input: Norway, target: no}\n- {input: 007, target: 1_000}\n- {input: a, target: 12:30}\n\
                - {input: b, target: 2024-01-31}\n";
    let rows = json!([
        {"input": "Norway", "target": "no"},
        {"input": "007", "target": "1_000"},
        {"input": "a", "target": "12:30"},
        {"input": "b", "target": "2024-01-31"},
    ]);
    assert_eq!(read("a.yaml", text), Ok(rows));
    assert_eq!(read("a.yml", "input: a\n---\ninput: b\n"), Ok(json!([{"input": "a"}, {"input": "b"}])));
    assert!(
        read("a.yaml", "- input: 123456789012345678901234567890\n").unwrap_err().contains("out of range")
    );
    assert!(read("a.yaml", "- input: a\n  input: b\n").unwrap_err().contains("line 2"));
}

#[test]
fn one_line_that_holds_a_conversation_is_one_row() {
    let row = json!({"input": [{"role": "user", "content": "How many?"}], "target": "3"});
    assert_eq!(read("a.jsonl", row.to_string()), Ok(json!([row])));
}

#[test]
#[ignore = "slow"]
fn yaml_is_refused_past_its_limits() {
    let level = |n: usize| format!("l{n}: &l{n} [{}]\n", vec![format!("*l{}", n - 1); 9].join(", "));
    let laughs = format!("l0: &l0 [a]\n{}", (1..12).map(level).collect::<String>());
    let wide = format!("a: &a {}\nb: [{}]\n", "x".repeat(1 << 20), vec!["*a"; 2000].join(", "));
    let deep = format!("{}{}", "[".repeat(5000), "]".repeat(5000));
    for text in [laughs, wide, deep, format!("#{}", " ".repeat(17 << 20))] {
        let error = read("a.yaml", &text).unwrap_err();
        assert!(error.contains("limit"), "{error}");
    }
}

#[test]
#[ignore = "slow"]
fn parquet_is_read_and_refused_when_damaged_or_too_large() {
    for compression in
        [Compression::SNAPPY, Compression::ZSTD(Default::default()), Compression::GZIP(Default::default())]
    {
        let file = parquet(&["Café".into(), "b".into()], compression);
        assert_eq!(read("a.parquet", &file), Ok(json!([{"input": "Café"}, {"input": "b"}])));
        assert!(
            read("a.parquet", &file[..file.len() - 9]).unwrap_err().contains("cannot be read as Parquet")
        );
    }
    let repeated = parquet(&vec![ByteArray::from(vec![b'x'; 1 << 20]); 300], Compression::SNAPPY);
    assert!(read("a.parquet", repeated).unwrap_err().contains("more than the limit of 256 MiB"));
}

#[test]
fn an_image_is_known_by_its_content_and_refused_past_its_limits() {
    let png = |side: u32| {
        [&b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"[..], &side.to_be_bytes(), &side.to_be_bytes(), &[8, 0, 0, 0, 0]]
            .concat()
    };
    assert_eq!(Attachment::from_bytes(&png(100)).unwrap().media_type, "image/png");
    assert_eq!(Attachment::from_bytes(&png(20_000)), Err(AttachmentError::TooManyPixels));
    assert_eq!(Attachment::from_bytes(&[png(1), vec![0; 21 << 20]].concat()), Err(AttachmentError::TooLarge));
    assert_eq!(Attachment::from_bytes(b"<html>Not found</html>"), Err(AttachmentError::UnknownKind));
}

#[test]
fn the_kind_of_a_target_is_told_from_its_values() {
    let cases = [
        (json!([["Name the seat", ["sofa", "couch"]], ["Name the pet", ["cat"]]]), Kind::Text),
        (json!([["Sort b a", ["a", "b"]], ["Sort d c", ["c", "d"]]]), Kind::Json),
        (json!([["Count up", [1, 2]], ["Count down", [2, 1]]]), Kind::Json),
        (json!([["t1", ["a", "b"]], ["t2", ["b"]], ["t3", ["c", "a"]], ["t4", ["c"]]]), Kind::LabelSets),
        (json!([["t1", "Paris, France"], ["t2", "Lyon, France"], ["t3", "Rome, Italy"]]), Kind::Text),
        (json!([["hello there", "Hello there!"], ["its late", "It's late."]]), Kind::Verbatim),
        (json!([["Close ( [", "] )"], ["Close { (", ") }"]]), Kind::Verbatim),
        (json!([["Why?", "Because the air scatters blue light most."], ["How?", "Slowly"]]), Kind::Prose),
        (json!([["Reverse: the cat sat on a long mat", "tam gnol a no tas tac eht"]]), Kind::Text),
        (json!([["Run: 1 2 3 4 dup", "(stack 1 2 3 4 4)"]]), Kind::Text),
        (json!([["为什么？", "因为空气对蓝光的散射比对红光的散射更强。"], ["哪里？", "北京"]]), Kind::Prose),
    ];
    for (rows, kind) in cases {
        let rows: Value =
            rows.as_array().unwrap().iter().map(|row| json!({"input": row[0], "target": row[1]})).collect();
        let found =
            with_file("a.json", rows.to_string(), |path| guess(path, &ReadOptions::default()).unwrap().kind);
        assert_eq!(found, kind, "{rows}");
    }
}

#[test]
fn the_layouts_of_public_data_sets_give_no_answer_away_and_lose_no_option() {
    let cases = [
        (
            json!({"instruction": "Name it.", "output": "Oslo", "text": "Q: Name it. A: Oslo"}),
            "instruction -> output",
        ),
        (json!({"question": "Where?", "answer": "Rome", "ground_truth": "Oslo"}), "question -> ground_truth"),
        (
            json!({"question": "Where?", "correct_answer": "Oslo", "answer": "Rome"}),
            "question -> correct_answer",
        ),
        (
            json!({"question": "Where?", "answer": {"value": "Oslo", "aliases": ["Oslo", "Christiania"]}}),
            "question -> answer.aliases",
        ),
        (json!({"question": "Which?", "opa": "tea", "opb": "oil", "cop": 1}), "question opa opb -> cop"),
        (
            json!({"question": "Which?", "Option A": "tea", "Option B": "oil", "Correct Answer": "Option B"}),
            "question Option A Option B -> Correct Answer",
        ),
        (
            json!({"question": {"stem": "Which?", "choices": [{"label": "A", "text": "tea"}, {"label": "B", "text": "oil"}]}, "answerKey": "B"}),
            "question.stem question.choices -> answerKey",
        ),
        (
            json!({"vars": {"item": {"q": "Where?", "a": "Oslo"}}, "assert": [{"type": "equals", "value": "{{item.a}}"}]}),
            "vars.item.q -> ",
        ),
        (json!({"input": "Which?", "target_scores": {"tea": 1, "oil": 0}}), "refused"),
        (json!({"prompt": "Tidy up.", "scorers": [{"type": "regex"}]}), "refused"),
    ];
    for (row, expected) in cases {
        let it = with_file("a.json", json!([row, row]).to_string(), |path| {
            guess(path, &ReadOptions::default()).unwrap()
        });
        let found =
            format!("{} -> {}", [it.input, it.choices].concat().join(" "), it.target.unwrap_or_default());
        assert_eq!(if it.can_grade { &found } else { "refused" }, expected, "{row}");
    }
}

#[test]
fn form_is_forgiven_and_the_signs_of_a_formula_are_not() {
    use lorimer_core::answer::differs_only_in_form;
    for (reply, target) in [
        ("The Denver Broncos", "Denver Broncos"),
        ("B", "(B)"),
        ("$(3,-1)$", "(3, -1)"),
        ("claim", "[claim]"),
    ] {
        assert!(differs_only_in_form(reply, target), "{reply}");
    }
    for (reply, target) in [
        (r"\pi", r"-\pi"),
        ("x", "-x"),
        ("-x", "x"),
        ("(2,5]", "[2,5)"),
        ("5", "5!"),
        ("f(x)", "f'(x)"),
        ("a b", "b"),
    ] {
        assert!(!differs_only_in_form(reply, target), "{reply}");
    }
}
