//! The built-ins of every dimension but control, each shown to do its job.

use std::sync::Arc;

use lorimer_runtime::{Approver, Setting};
use lorimer_testkit::{Act, Protocol};
use serde_json::json;

use crate::rig::*;

fn with_second_model(acts: impl IntoIterator<Item = Act>) -> Rig {
    Rig::with(in_turn(acts), |server| server.model_toml("other", Protocol::Chat) + "for_harness = true")
}

fn models(rig: &Rig) -> String {
    rig.server
        .seen()
        .iter()
        .map(|seen| seen.model.trim_start_matches("scripted-").to_owned())
        .collect::<Vec<_>>()
        .join(" ")
}

fn long_results(count: usize) -> impl Iterator<Item = Act> {
    (0..count).map(|step| calculate(&format!("{step} {}", "x".repeat(400))))
}

#[tokio::test]
async fn route_model_keeps_a_task_for_the_main_model_unless_the_other_is_sure() {
    let routed = using("", "use = 'route_model', model = 'other'");
    for (confidence, expected) in
        [("0.9", "other other"), ("80%", "other other"), ("0.4", "other main"), ("Maybe", "other main")]
    {
        let rig = with_second_model([Act::text(confidence)]);
        compose(&routed).check(&rig.isolation).unwrap();
        rig.run(&routed, "task").await;
        assert_eq!(models(&rig), expected, "{confidence}");
    }
    holds(
        compose(&routed).check(&Rig::new([]).isolation).unwrap_err().to_string(),
        ["line 2", "for_harness = true"],
    );
}

#[tokio::test]
async fn fallback_model_takes_over_after_failures_or_an_empty_answer() {
    let harness = using("'calculator'", "use = 'fallback_model', model = 'other', failures = 2");
    let cases = [
        (vec![calculate("?"), calculate("??"), calculate("1")], "main main other other"),
        (vec![Act::text("")], "main other"),
    ];
    for (acts, expected) in cases {
        let rig = with_second_model(acts);
        assert_eq!((rig.run(&harness, "task").await.answer(), models(&rig).as_str()), ("done", expected));
    }
}

#[tokio::test]
async fn notes_and_templates_shape_the_prompt() {
    let harness = harness(
        "processors = [{ use = 'nearest_examples', count = 1 }, { use = 'wrap_task', template = 'Q: {task}' }, \
         { use = 'recall_notes', count = 2 }, { use = 'system_note', text = 'Cards!', when = 'card' }, \
         { use = 'system_note', name = 'other', text = 'Never.', when = 'parcel' }]",
    );
    let (rig, harness) =
        (Rig::new([]), harness.with("memory.md", "# Notes\n\n- Rain is wet.\n- A lost card is frozen.\n"));
    let session = rig.session();
    compose(&harness)
        .run(Setting { memory: Some("Any card has a PIN."), ..rig.setting("lost card", &session) })
        .await
        .unwrap();
    let last = rig.last();
    assert!(
        last.system.starts_with("Be useful.\n\nCards!\n\n")
            && last.system.ends_with(":\n- A lost card is frozen.\n- Any card has a PIN.")
    );
    assert_eq!([&last.messages[0].1, &last.messages[2].1], ["Q: my card is lost", "Q: lost card"]);
}

#[tokio::test]
async fn compaction_keeps_the_task_the_latest_messages_and_what_extract_notes_noted() {
    let steps = in_turn(long_results(5));
    let rig = Rig::with(
        move |seen| match seen.tools.is_empty() {
            true if seen.last_user().contains("List the facts") => Act::text("x is not a number"),
            true => Act::text("Tried some sums."),
            false => steps(seen),
        },
        |_| String::new(),
    );
    let harness = harness(
        "tools = ['calculator']\nprocessors = [{ use = 'compaction', messages = 9, keep = 3 }, \
         { use = 'extract_notes', tokens = 800 }, { use = 'nearest_examples', count = 1 }]",
    );
    let ran = rig.run(&harness, "task").await;
    assert_eq!(
        (ran.firings("compaction").len(), ran.notes("memory")),
        (1, vec![&json!("x is not a number")])
    );
    let last = rig.last();
    let roles: String = last.messages.iter().map(|(role, _)| &role[..1]).collect();
    assert_eq!((roles.as_str(), last.messages[2].1.as_str()), ("uauuatuat", "task"));
    holds(&last.messages[3].1, ["Tried some sums.", "x is not a number"]);
}

#[tokio::test]
async fn context_trim_empties_the_oldest_results() {
    let rig = Rig::new(long_results(5));
    rig.run(&using("'calculator'", "use = 'context_trim', window = 1200, keep = 4"), "task").await;
    let removed: Vec<bool> =
        rig.results().iter().map(|result| result.contains("removed to save room")).collect();
    assert_eq!(removed, [true, true, true, false, false]);
}

#[tokio::test]
async fn a_filtered_tool_is_neither_offered_nor_run() {
    let rig = Rig::new([shell("touch x")]);
    rig.run(
        &using(
            "'shell', 'glob', 'grep', 'read'",
            "use = 'tool_filter', allow = ['g*', 'shell'], deny = ['shell']",
        ),
        "task",
    )
    .await;
    assert_eq!((rig.last().tools, rig.get("x")), (vec!["glob".to_owned(), "grep".to_owned()], None));
    holds(&rig.results()[0], ["not available now"]);
}

#[tokio::test]
async fn approval_asks_a_person_and_refuses_when_there_is_none() {
    let agent = compose(&using("'shell'", r"use = 'approval', commands = ['touch \w']"));
    let approver: Approver =
        Arc::new(|call| Box::pin(async move { call.arguments["command"] == "touch ./c" }));
    for (approver, made) in [(None, [true, false, false]), (Some(&approver), [true, false, true])] {
        let rig = Rig::new([shell("touch a"), shell("touch a; touch b"), shell("touch ./c")]);
        agent.run(Setting { approver, ..rig.setting("task", &rig.session()) }).await.unwrap();
        assert_eq!(["a", "b", "c"].map(|name| rig.get(name).is_some()), made);
    }
}

#[tokio::test]
async fn coerce_arguments_fixes_types() {
    for (processor, result) in
        [("use = 'coerce_arguments'", "2\tb\n"), ("use = 'metrics'", "must be a string")]
    {
        let rig = Rig::new([Act::tool("read", json!({ "path": 7, "offset": " 2", "limit": 1.0 }))]);
        rig.put("7", "a\nb\n");
        rig.run(&using("'read'", processor), "task").await;
        holds(&rig.results()[0], [result]);
    }
}

#[tokio::test]
#[ignore = "slow"]
async fn a_harness_can_tighten_the_sandbox_and_cannot_loosen_it() {
    let rig = Rig::new([
        shell("touch a"),
        Act::tool("write", json!({ "path": "b", "content": "" })),
        shell("sleep 100"),
    ]);
    rig.run(&using("'shell', 'write'", "use = 'sandbox', read_only = true, command_seconds = 3"), "task")
        .await;
    assert_eq!((rig.get("a"), rig.get("b")), (None, None));
    holds(rig.results().concat(), ["Exit status 1", "read-only", "ran out of time"]);

    let hog = shell("python3 -c 'import time; x = b\"x\" * 400_000_000; time.sleep(60)'");
    let rig = Rig::with(in_turn([hog]), |_| "[sandbox]\nmemory_mb = 100".into());
    rig.run(&using("'shell'", "use = 'sandbox', memory_mb = 9000"), "task").await;
    holds(rig.results()[0].to_lowercase(), ["memory"]);

    let foreign = if cfg!(target_os = "macos") { "landlock" } else { "seatbelt" };
    let refusal =
        compose(&using("", &format!("use = 'sandbox', kinds = ['{foreign}']"))).check(&rig.isolation);
    holds(refusal.unwrap_err().problem, ["does not list"]);
}

#[tokio::test]
async fn model_judge_sends_a_poor_answer_back_with_its_reasons() {
    let rig = with_second_model(["5", "Too low. Score: 2", "7", "**Score:** 9/10"].map(Act::text));
    let ran = rig.run(&using("", "use = 'model_judge', model = 'other'"), "task").await;
    assert_eq!((ran.answer(), models(&rig).as_str()), ("7", "main other main other"));
    holds(rig.server.seen()[2].last_user(), ["Too low."]);
    assert_eq!(ran.notes("model_judge"), [&json!({ "score": 0.2 }), &json!({ "score": 0.9 })]);
}

#[tokio::test]
async fn observers_attach_figures_checkpoints_and_a_rewarded_trajectory() {
    let rig = Rig::new([shell("echo 1 > a; echo 2 > b"), shell("rm a; false"), Act::text("it's $(done)")]);
    let harness = harness(
        r#"tools = ['shell']
        processors = [{ use = 'trajectory' }, { use = 'journal' }, { use = 'metrics' }, { use = 'checkpoints', every = 1 },
            { use = 'step_rewards', success = 0.25, failure = -0.5 },
            { use = 'verifier', command = 'test -f b && echo "$LORIMER_ANSWER"' }]"#,
    );
    let ran = rig.run(&harness, "task").await;
    assert_eq!(ran.notes("verifier"), [&json!({ "passed": true, "output": "it's $(done)" })]);
    assert_eq!(ran.notes("metrics")[0]["tools"], json!({ "shell": { "calls": 2, "failures": 1 } }));
    holds(
        ran.notes("journal")[0].to_string(),
        ["2. shell(rm a; false) failed", "3. said: it's", "ended: done"],
    );
    let files: Vec<_> = ran.notes("checkpoint").iter().map(|note| note["files"].clone()).collect();
    assert_eq!(files, [json!({ "a": "1\n", "b": "2\n" }), json!({ "a": null }), json!({})]);
    assert_eq!(ran.notes("step_reward")[1], &json!({ "step": 2, "reward": -0.5 }));
    let steps = ran.notes("trajectory")[0]["steps"].as_array().unwrap();
    let returns: Vec<f64> = steps.iter().map(|step| step["return"].as_f64().unwrap()).collect();
    assert_eq!(
        (returns, &steps[1]["reply"]["tool_calls"][0]["name"]),
        (vec![0.75, 0.5, 1.0], &json!("shell"))
    );
}
