//! Memory harnesses, as the engine teaches them.

use std::path::Path;

use lorimer_testkit::Act;
use serde_json::json;

use crate::rig::*;

pub fn example(name: &str) -> String {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(name).to_str().unwrap().to_owned()
}

#[test]
#[ignore = "slow"]
fn no_memory_has_seen_the_task_that_it_answers_or_any_test_task() {
    let rig = Rig::new(12, 4, |_| Act::text("yes"));
    let harness = example("few-shot");
    let eval = |split: &str| {
        Ran::from(rig.command(["eval", "--json", "--harness", &harness, "--split", split]).output().unwrap())
            .exits(0)
            .json()
    };
    assert_eq!(pick(&eval("search"), "score spend.rollouts"), json!([1.0, 12]));
    eval("test");
    for seen in rig.server.seen() {
        let text = seen.body.to_string();
        assert!(text.matches("question").count() >= 4 && text.matches(CANARY).count() <= 1, "{text}");
        for line in rig.get("search.jsonl").lines() {
            let input = line.split('"').nth(3).unwrap();
            let times = text
                .match_indices(input)
                .filter(|(at, _)| !text.as_bytes()[at + input.len()].is_ascii_digit());
            assert!(times.count() <= 1, "{input} is both example and task in {text}");
        }
    }
}

#[test]
#[ignore = "slow"]
fn online_learning_counts_against_the_cap_and_is_paid_for_once() {
    let rig = Rig::new(2, 2, |_| Act::text("yes"));
    rig.put("pool.jsonl", rows("example", 5)).replace(
        "lorimer.toml",
        "[tasks]",
        "[tasks]\nexamples = 'pool.jsonl'",
    );
    for entry in
        std::fs::read_dir(example("few-shot")).unwrap().map(Result::unwrap).filter(|it| it.path().is_file())
    {
        rig.put(&format!("harness/{}", entry.file_name().display()), std::fs::read(entry.path()).unwrap());
    }
    rig.replace("harness/harness.toml", "offline", "online").set("[budget]\nrollouts = 4");
    rig.run("eval").exits(3);
    assert_eq!(rig.server.received(), 0);
    rig.replace("lorimer.toml", "rollouts = 4", "rollouts = 40");
    assert_eq!(rig.ok("eval")["spend"]["rollouts"], 7);
    assert_eq!(rig.ok("eval --split test")["spend"]["rollouts"], 2);
}
