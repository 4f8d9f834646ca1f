//! Settings, columns, duplicates and warnings.

use std::path::Path;

use lorimer_core::data::TaskSettings;
use lorimer_core::task::Visible;

use crate::support::{Folder, assert_refused, assert_says, pairs};

const ONE: &str = "search = 'a.csv'\n";
const TWO: &str = "search = 'a.csv'\ntest = 'b.csv'\n";

fn csv(rows: &str) -> Folder {
    Folder::new().with("a.csv", format!("input,target\n{rows}"))
}

#[test]
fn bad_settings_name_their_key_and_no_file() {
    let cases = [
        ("", "path"),
        ("test = 'a.csv'", "test"),
        ("path = 'a.csv'", "path"),
        ("path = 'a.csv'\ntest = 'a.csv'", "path"),
        ("path = 'a.csv'\ntest_fraction = 30", "test_fraction"),
        ("path = 'a.csv'\ntest_fraction = nan", "test_fraction"),
        ("path = 'a.csv'\ntest_limit = 0", "test_limit"),
        ("path = 'a.csv'\ninput = []", "input"),
        ("path = 'a.csv'\ninput = ['input', 'Target']", "input"),
        ("path = 'a.csv'\ngroup = 'target'", "group"),
        ("path = 'a.csv'\ntarget_pattern = '('", "target_pattern"),
        ("path = 'a.csv'\ntarget_pattern = 'a'", "target_pattern"),
        ("path = 'a.csv'\nencoding = 'runes'", "encoding"),
        ("path = 'a.csv'\nseparator = '::'", "separator"),
        ("path = 'a.csv'\nheader_line = 0", "header_line"),
        ("path = 'a.csv'\nname = 'a'", "name"),
        ("[[sets]]\npath = 'a.csv'", "sets"),
        ("search = 'a.csv'\nsets = [{name = 'a'}, {name = 'a'}]", "sets"),
    ];
    for (settings, key) in cases {
        let error = csv("a,b\n").load(settings).unwrap_err();
        assert!(error.file.is_none() && error.problem.starts_with(&format!("`tasks.{key}` ")), "{error}");
    }
}

#[test]
fn toml_errors_keep_their_place() {
    for (text, bad) in [("[[sets]]\nname = 'a'\nsheeet = 'b'", "sheeet"), ("path = 'a'\ninput = 3", "3")] {
        let span = toml::from_str::<TaskSettings>(text).unwrap_err().span().unwrap();
        assert_eq!(&text[span], bad);
    }
}

#[test]
fn settings_round_trip_and_list_their_files() {
    let text = "examples = 'e'\ninput = 'q'\nsets = [{name = 'a', path = 'p'}, {name = 'b', search = 'e'}]";
    let settings: TaskSettings = toml::from_str(text).unwrap();
    assert_eq!(toml::from_str::<TaskSettings>(&toml::to_string(&settings).unwrap()).unwrap(), settings);
    assert_eq!(settings.files(Path::new("root")), [Path::new("root/e"), Path::new("root/p")]);
}

#[test]
fn a_missing_column_names_the_nearest() {
    let result = csv("a,b\n").load(&format!("{ONE}target = 'targte'"));
    assert_refused(
        result,
        None,
        "Did you mean `target`? Set `target` to one of its columns: `input`, `target`",
    );
}

#[test]
fn several_inputs_a_group_and_a_pattern() {
    let folder = Folder::new().with("a.csv", "BODY,Subject,Lang,target\nLost it,Card,en,\"So\n#### 72\"\n");
    let settings = format!("{ONE}input = ['subject', 'body']\ngroup = 'lang'\ntarget_pattern = '#### (.+)'");
    let task = folder.load(&settings).unwrap().search.remove(0);
    assert_eq!(task.visible, Visible::new("", "subject: Card\nbody: Lost it".into(), Some("en".into())));
    assert_eq!(
        (task.hidden.target.as_str(), task.hidden.row["target"].as_str()),
        ("72", Some("So\n#### 72"))
    );
    assert_refused(folder.load(&settings.replace("####", "=")), Some(2), "finds nothing");
}

#[test]
fn json_cells_become_text_and_code_keeps_its_padding() {
    let rows = r#"{"input": "  def f():\n    pass\n", "target": {"a": [1, true]}}
                  {"input": 7, "target": 12.0}"#;
    let data = Folder::new().with("a.jsonl", rows).load("search = 'a.jsonl'").unwrap();
    assert_eq!(pairs(&data.search), [("  def f():\n    pass\n", r#"{"a":[1,true]}"#), ("7", "12")]);
}

#[test]
fn only_a_command_grader_does_without_targets() {
    let folder = Folder::new().with("a.csv", "input,check\na,x\n");
    assert_refused(folder.load(ONE), None, "no column `target`");
    let data = folder.load_for_command(ONE).unwrap();
    assert_eq!((pairs(&data.search), data.pools[""].len(), data.warnings.len()), (vec![("a", "")], 0, 0));
}

#[test]
fn repeats_are_dropped_and_conflicts_kept() {
    let data = csv("a,x\na,x\nb,x\nb,y\n").load(ONE).unwrap();
    assert_eq!(pairs(&data.search), [("a", "x"), ("b", "x"), ("b", "y")]);
    assert_says(&data.warnings, "a.csv, line 3: Left out 1 repeat");
    assert_says(&data.warnings, "differ in target or group: (a.csv, lines 4, 5)");
    let ids =
        |rows| csv(rows).load(ONE).unwrap().search.iter().map(|task| task.visible.id).collect::<Vec<_>>();
    let (forwards, backwards) = (ids("b,x\nb,y\n"), ids("b,y\nb,x\n"));
    assert!(forwards == backwards && forwards[0] != forwards[1]);
}

#[test]
fn other_columns_tell_tasks_apart_for_a_command_grader() {
    let folder = Folder::new().with("a.csv", "input,target,check\na,x,one\na,x,two\n");
    assert_eq!(folder.load(ONE).unwrap().search.len(), 1);
    let data = folder.load_for_command(ONE).unwrap();
    assert_ne!(data.search[0].visible.id, data.search[1].visible.id);
    assert_eq!(data.pools[""].len(), 1);
}

#[test]
fn blanks_and_spellings_are_reported() {
    let data = csv("a,lost_card\nb,Lost card\nc,\n,fee\nd,fee \ne,A\nf,A-\n").load(ONE).unwrap();
    assert_eq!(
        data.warnings,
        [
            "a.csv, line 5: Left out 1 row with a blank input.",
            "a.csv, line 4: Left out 1 row with a blank target.",
            "a.csv, line 6: The padding around the target is ignored.",
            "Some targets are spelt in more than one way: `Lost card` (a.csv, line 3) and \
             `lost_card` (a.csv, line 2). Choose one spelling of each.",
        ]
    );
    assert_refused(csv("a,\n").load(ONE), Some(2), "target is blank");
}

#[test]
fn numbers_that_may_be_misgraded_are_reported() {
    let data = csv("a,\"12,5\"\nb,\"1.234,500\"\nc,\"1,000\"\nd,1000\n").load(ONE).unwrap();
    assert_eq!(data.warnings.len(), 1);
    assert_says(&data.warnings, "lines 2, 3: The target seems to have a decimal comma");
    let rows: String = (0..9).map(|n| format!("q{n},{}\n", ["1", "-1", "1.0"][n % 3])).collect();
    assert_says(&csv(&rows).load(ONE).unwrap().warnings, "one way: `1` (");
}

#[test]
fn warnings_stay_short() {
    let rows: String = (0..500).map(|n| format!("q{n},\nr{n},l{n}\nr{n},L{n}\n")).collect();
    let warnings = csv(&rows).load(ONE).unwrap().warnings;
    assert!(warnings.len() >= 3 && warnings.iter().all(|warning| warning.len() < 500), "{warnings:#?}");
}

#[test]
fn test_rows_are_kept_from_the_search_side_and_the_pool() {
    let folder = Folder::new()
        .with("a.csv", "input,target,who\nWhere  IS it,x,ann\nb,x,Bob\nc,x,cy\n")
        .with("b.csv", "input,target,who\nwhere is it,x,dee\nz,x,bob\n")
        .with("e.csv", "input,target,who\nZ,x,\nf,x,dee\ng,x,\n");
    let settings = format!("{TWO}keep_together = 'who'\ntest_limit = 1\n");
    let data = folder.load(&settings).unwrap();
    assert_eq!((pairs(&data.search), data.pools[""].len(), data.test.len()), (vec![("c", "x")], 1, 1));
    assert_says(
        &data.warnings,
        "a.csv, line 2: Left out 1 search row with the same or nearly the same input",
    );
    assert_says(&data.warnings, "a.csv, line 3: Left out 1 search row with the same `who`");
    let pool = &folder.load(&format!("{settings}examples = 'e.csv'")).unwrap().pools[""];
    assert_eq!(pool.iter().map(|example| example.input.as_str()).collect::<Vec<_>>(), ["g"]);
    assert_refused(folder.load("search = 'a.csv'\ntest = 'a.csv'"), None, "every search row");
}

#[test]
fn labels_come_from_the_search_side_alone() {
    let folder = csv("a,y\nb,y\nc,x\nd,x\n").with("b.csv", "input,target\ne,x\nf,secret\n");
    let data = folder.load(&format!("{TWO}search_limit = 1")).unwrap();
    assert_eq!((data.labels[""].join(" "), data.search.len(), data.pools[""].len()), ("x y".into(), 1, 4));
    assert_says(&data.warnings, "in test rows only: `secret`");
    assert_says(&data.warnings, "in no test row: `y`");
    assert!(csv("a,Paris\nb,Rome\nc,Oslo\n").load(ONE).unwrap().labels.is_empty());
}

#[test]
fn sets_inherit_take_turns_and_are_sealed_from_each_other() {
    let folder = Folder::new()
        .with("a.csv", "q,target\na,1\nb,2\nsealed,3\n")
        .with("b.csv", "q,other\na,4\nc,5\n")
        .with("c.csv", "q,other\nsealed,6\n");
    let settings = "input = 'q'\npath = 'unused.csv'\n[[sets]]\nname = 'one'\nsearch = 'a.csv'\n\
                    [[sets]]\nname = 'two'\nsearch = 'b.csv'\ntest = 'c.csv'\ntarget = 'other'";
    let data = folder.load(settings).unwrap();
    assert_eq!(
        data.search.iter().map(|task| task.set.as_str()).collect::<Vec<_>>(),
        ["one", "two", "one", "two"]
    );
    assert_eq!(pairs(&data.search), [("a", "1"), ("a", "4"), ("b", "2"), ("c", "5")]);
    assert_eq!((data.pools["one"].len(), data.pools["two"].len()), (2, 2));
}
