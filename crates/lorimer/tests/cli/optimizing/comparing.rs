use super::*;

#[test]
#[ignore = "slow"]
fn eval_compares_two_harnesses_and_fails_only_on_a_real_regression_and_only_if_asked() {
    let rig = Rig::new(32, 8, model);
    rig.put("old/system.md", "know red\n").put("same/system.md", "Answer.\n");
    let report = rig.ok("eval --against old");
    assert_eq!(
        pick(&report, "score against.score comparison.verdict comparison.gain"),
        json!([0.25, 0.5, "worse", -0.25])
    );
    rig.say("eval --against old --fail-on-regression").exits(4).prints("Verdict: worse. -25.0 points");
    assert_eq!(
        rig.ok("eval --against old --fail-on-regression --limit 8")["comparison"]["verdict"],
        "inconclusive"
    );
    assert_eq!(rig.ok("eval --against same --fail-on-regression")["comparison"]["verdict"], "unchanged");
    rig.run("eval --against absent").exits(2).tells("absent");

    let found = rig.editor(TEACH_ALL).ok(ONCE);
    let seen = rig.run(&format!("eval --from {} --against harness", found["run"].as_str().unwrap()));
    let comparison = &seen.exits(0).json()["comparison"];
    assert_eq!(
        (&comparison["verdict"], &comparison["seen_tasks"]),
        (&json!("inconclusive"), &comparison["test_tasks"])
    );
}

#[test]
#[ignore = "slow"]
fn transfer_tests_the_winner_on_other_models_and_tasks_under_one_cap() {
    let rig = Rig::new(16, 16, model);
    let stubborn = Server::start(|_| Act::text("no"));
    rig.editor(TEACH_ALL).ok(ONCE);
    rig.ok("apply");
    rig.put("new.jsonl", rows("fresh", 12) + &rows("question", 5))
        .put("theirs/harness/system.md", "Theirs.\n");
    rig.put("theirs/search.jsonl", rows("a", 4)).put("theirs/test.jsonl", rows("b", 8));
    rig.put(
        "theirs/lorimer.toml",
        "[tasks]\nsearch = 'search.jsonl'\ntest = 'test.jsonl'\n[models.main]\nmodel = 'openai/unused'\n",
    );
    rig.set("[budget]\nrollouts = 60");
    let line =
        &format!("transfer --model anthropic/other@{} --tasks new.jsonl --tasks theirs", stubborn.url());
    let stopped = rig.run(line).exits(3).json();
    assert_eq!(stopped["spend"]["rollouts"], 60);
    rig.replace("lorimer.toml", "rollouts = 60", "rollouts = 164");
    let report = rig.ok(line);
    let rows: Vec<Value> =
        report["rows"].as_array().unwrap().iter().map(|it| pick(it, "tasks gain test_tasks")).collect();
    let wanted = [("your test split", 16), ("new.jsonl", 12), ("theirs", 8)]
        .map(|(tasks, count)| [0.75, 0.0].map(|gain| json!([tasks, gain, count])));
    assert_eq!((rows, &report["spend"]["rollouts"]), (wanted.concat(), &json!(164)));
    rig.say(line).exits(0).prints("anthropic/other").tells("could read 5 tasks");
    rig.run("transfer --model nonsense").exits(2).tells("one of the tables: main");
}

#[test]
fn another_checkout_of_the_project_stands_for_its_harness() {
    let rig = Rig::new(32, 4, model);
    rig.put("before/lorimer.toml", rig.get("lorimer.toml")).put("before/harness/system.md", "know red");
    assert_eq!(rig.ok("eval --against before")["comparison"]["verdict"], "worse");
}
