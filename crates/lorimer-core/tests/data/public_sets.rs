//! The public data sets in `../shared/data`, beside the repository.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use lorimer_core::data::{self, Data, Guess, Kind, ReadOptions};
use lorimer_core::task::canonical_input;

use crate::support::assert_says;

fn shared(set: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data").join(set);
    assert!(folder.is_dir(), "{} is missing", folder.display());
    folder
}

fn load(folder: &Path, settings: &str, needs_target: bool) -> Data {
    data::load(&toml::from_str(settings).unwrap(), folder, needs_target).unwrap()
}

#[track_caller]
fn guess(file: &Path, input: &str, target: &str, rows: usize) -> Guess {
    let guess = data::guess(file, &ReadOptions::default()).unwrap();
    assert_eq!(
        (guess.input.join(" ").as_str(), guess.target.as_deref(), guess.rows),
        (input, Some(target), rows)
    );
    assert_eq!((&guess.group, &guess.keep_together), (&None, &None));
    guess
}

#[test]
#[ignore = "needs the shared data"]
fn banking77() {
    let folder = shared("banking77");
    let settings = "search = 'train.csv'\ntest = 'test.csv'\ninput = 'text'\ntarget = 'category'\n\
                    search_limit = 154\ntest_limit = 200";
    let data = load(&folder, settings, true);
    assert_eq!((data.search.len(), data.test.len(), data.labels[""].len()), (154, 200, 77));
    for split in [&data.search, &data.test] {
        assert_eq!(split.iter().map(|task| &task.hidden.target).collect::<BTreeSet<_>>().len(), 77);
    }
    let pool: BTreeSet<_> = data.pools[""].iter().map(|example| canonical_input(&example.input)).collect();
    // Of its training rows, 136 are near copies of test rows, and 4 are repeats.
    assert_eq!(pool.len(), 10_003 - 136 - 4);
    assert!(data.test.iter().all(|t| !pool.contains(&canonical_input(&t.visible.input))));
    assert_says(&data.warnings, "to keep the test sealed");
    let guess = guess(&folder.join("train.csv"), "text", "category", 10_003);
    assert_eq!(guess.kind, Kind::Labels(data.labels[""].clone()));
}

#[test]
#[ignore = "needs the shared data"]
fn gsm8k() {
    let folder = shared("gsm8k");
    let guess = guess(&folder.join("test.jsonl"), "question", "answer", 1319);
    assert_eq!(guess.kind, Kind::Number);
    let settings = format!(
        "search = 'train-first-1000.jsonl'\ntest = 'test.jsonl'\ninput = 'question'\ntarget = 'answer'\n\
         target_pattern = '{}'",
        guess.target_pattern.unwrap()
    );
    let data = load(&folder, &settings, true);
    assert_eq!(
        (data.search.len(), data.test.len(), data.labels.len(), data.warnings.len()),
        (1000, 1319, 0, 0)
    );
    assert!(data.test.iter().all(|task| task.hidden.target.replace(',', "").parse::<i64>().is_ok()));
}

#[test]
#[ignore = "needs the shared data"]
fn bbh() {
    let folder = shared("bbh");
    let kinds = [
        ("boolean_expressions", Kind::Labels(vec!["False".into(), "True".into()])),
        ("multistep_arithmetic_two", Kind::Number),
        ("object_counting", Kind::Number),
        ("word_sorting", Kind::Text),
    ];
    let mut settings = String::new();
    for (name, kind) in kinds {
        assert_eq!(guess(&folder.join(format!("{name}.json")), "input", "target", 250).kind, kind);
        settings += &format!("[[sets]]\nname = '{name}'\npath = '{name}.json'\n");
    }
    let data = load(&folder, &settings, true);
    assert_eq!((data.search.len() + data.test.len(), data.pools.len()), (1000, 4));
    assert_eq!(data.labels.keys().collect::<Vec<_>>(), ["boolean_expressions"]);
}

#[test]
#[ignore = "needs the shared data"]
fn humaneval() {
    let folder = shared("humaneval");
    guess(&folder.join("HumanEval.jsonl.gz"), "prompt", "canonical_solution", 164);
    let data = load(&folder, "search = 'HumanEval.jsonl.gz'\ninput = 'prompt'", false);
    assert_eq!(data.search.len(), 164);
    assert!(data.search.iter().all(|task| task.hidden.row["prompt"] == task.visible.input));
}
