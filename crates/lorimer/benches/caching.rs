//! What prompt caching saves on a 40-step run of the `agent` editor, at Anthropic's published rates. The model is
//! scripted, and its server keeps a cache by Anthropic's rules.
//!
//! Run `cargo test --bench caching`.
#![allow(clippy::unwrap_used, clippy::print_stdout)]

use std::fs;
use std::process::Command;

use lorimer_testkit::{Act, Protocol, Seen, Server};
use serde_json::{Value, json};

const STEPS: usize = 40;
/// With the call and its framing, a result of this size makes the last prompt about 85,000 tokens.
const RESULT_BYTES: usize = 8000;
const TARGET: f64 = 5.0;
/// Each with its rate for output, in dollars for a million tokens. They read from a cache at a twentieth and at a
/// tenth of their rates for input.
const MODELS: [(&str, f64); 2] = [("claude-sonnet-5-6", 10.0), ("claude-sonnet-5", 10.0)];

fn editor(seen: &Seen) -> Act {
    match seen.tool_results().len() + 1 {
        STEPS => Act::text("No edit is needed."),
        step => Act::tool(
            "shell",
            json!({"command": format!("yes step-{step} | tr '\\n' ' ' | head -c {RESULT_BYTES}")}),
        ),
    }
}

/// The editor's part of the bill, and the tokens of its first and last prompts.
fn search(model: &str, prompt_caching: bool) -> (Value, [u64; 2]) {
    let (main, editor) = (Server::start(|_| Act::text("no")), Server::start(editor));
    let folder = tempfile::tempdir().unwrap();
    let tasks: String =
        (0..8).map(|n| format!("{}\n", json!({"input": format!("task {n}"), "target": "yes"}))).collect();
    let settings = format!(
        "[tasks]\npath = 'tasks.jsonl'\n[editor]\nsteps = {STEPS}\n{}{}prompt_caching = {prompt_caching}\n",
        main.model_toml("main", Protocol::Chat),
        editor.named_toml("editor", Protocol::Messages, model),
    );
    fs::create_dir(folder.path().join("harness")).unwrap();
    for (name, text) in
        [("tasks.jsonl", &*tasks), ("lorimer.toml", &settings), ("harness/system.md", "Answer.")]
    {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let lorimer = |line: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lorimer"));
        command.args(line.split(' ')).arg("--json").current_dir(&folder);
        let output = command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice::<Value>(&output.stdout).unwrap()
    };
    let bill = lorimer("search --iterations 1 --candidates 1")["spend"]["by_role"]["editor"].take();
    assert_eq!((editor.answered(), editor.rejections()), (STEPS, vec![]));
    let seen = editor.seen();
    (bill, [seen[0].tokens(), seen[STEPS - 1].tokens()])
}

fn main() {
    println!(
        "| Model | First prompt | Last prompt | Input, caching off | Caching on | Read from the cache | Times less |"
    );
    for (model, output_rate) in MODELS {
        let [(off, _), (on, [first, last])] =
            [false, true].map(|prompt_caching| search(model, prompt_caching));
        let figure = |bill: &Value, name: &str| bill[name].as_f64().unwrap();
        let [dear, cheap] =
            [&off, &on].map(|it| figure(it, "usd") - figure(it, "output_tokens") * output_rate / 1e6);
        let (share, ratio) =
            (100.0 * figure(&on, "cached_tokens") / figure(&on, "input_tokens"), dear / cheap);
        println!("| {model} | {first} | {last} | ${dear:.2} | ${cheap:.2} | {share:.1}% | {ratio:.1} |");
        assert!(ratio >= TARGET);
    }
}
