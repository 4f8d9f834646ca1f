//! What was measured is what ships.

use std::process::Command;

use lorimer_testkit::{Protocol, Server};

use super::*;
use crate::using::Serving;

const CLIENT: &str = r#"
import json, os, urllib.request

def ask(model, messages):
    body = json.dumps({"model": model, "messages": messages}).encode()
    headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]

def said(text, role="user"):
    return {"role": role, "content": text}
"#;

/// A project of `init --function`, around a function with this signature and body.
fn function(definition: &str) -> Rig {
    let rig = Rig::empty(model);
    rig.put("agent.py", format!("{CLIENT}\ndef answer{definition}\n")).put("all.jsonl", rows("question", 40));
    rig.ok(&format!(
        "init all.jsonl --function agent:answer --model openai/large --base-url {}",
        rig.server.url()
    ));
    rig
}

fn with_editor(rig: &Rig, script: &str) {
    rig.put("edit.sh", script).replace(
        "lorimer.toml",
        "kind = \"agent\"",
        "kind = 'command'\ncommand = ['sh', 'edit.sh']",
    );
}

#[test]
#[ignore = "slow"]
fn an_edit_that_works_only_in_the_sandbox_never_wins() {
    let rig = function("(task):\n    return ask('large', [said(task)])");
    let teach = "[said('know red know green know blue', 'system'), said(task)]";
    let edits = [
        format!("from lorimer import chat\ndef answer(task):\n    return chat({teach})"),
        format!("def answer(task):\n    return __import__('lori' + 'mer').chat({teach})"),
        format!("def answer(task):\n    open('/harness/agent.py')\n    return ask('large', {teach})"),
        format!("def answer(task):\n    return ask('main', {teach})"),
        format!("def answer(task):\n    os.environ['ANTHROPIC_API_KEY']\n    return ask('large', {teach})"),
        format!("def answer(task):\n    return ask('large', {teach})"),
    ];
    let script = edits
        .iter()
        .zip(1..)
        .map(|(edit, n)| format!("cat >> candidates/{n}/agent.py <<'END'\n{edit}\nEND\n"));
    with_editor(&rig, &(script.collect::<String>() + "sed -i 's/, role=.user.//' candidates/7/agent.py"));
    assert_eq!(
        pick(&rig.ok("search --iterations 1 --candidates 7"), "best_candidate verdict"),
        json!([6, "better"])
    );
    assert_eq!(rig.statuses(), ["void", "failed", "void", "failed", "void", "evaluated", "void"]);
    let brief = std::fs::read_to_string(rig.editor_folder().join("brief.md")).unwrap();
    assert!(brief.contains("without Lorimer") && !brief.contains("command-runner.md"), "{brief}");
    rig.ok("apply");
    let mut own = Command::new("python3");
    own.args(["-c", "import agent; print(agent.answer('red 1'))"]).current_dir(rig.path(""));
    own.env("OPENAI_BASE_URL", rig.server.url()).env("OPENAI_API_KEY", KEY).env("no_proxy", "127.0.0.1");
    Ran::from(own.output().unwrap()).exits(0).prints("yes");
}

#[test]
fn an_edit_that_drops_or_invents_a_template_variable_is_turned_away() {
    let rig = Rig::new(12, 12, model);
    rig.put("harness/system.md", "Answer {{customer}} by {date}.\n").editor(
        "teach='know red know green know blue'
         echo \"Answer by {date}. $teach\" > candidates/1/system.md
         echo \"Answer {{ customer | title }}. $teach\" > candidates/2/system.md
         echo \"{{ customer }} {date} {{tone}} $teach\" > candidates/3/system.md
         echo \"By {date}, answer {{ customer }}. $teach\" > candidates/4/system.md",
    );
    assert_eq!(rig.ok("search --iterations 1 --candidates 4")["best_candidate"], 4);
    assert_eq!(rig.statuses()[..3], ["void"; 3]);
    assert_eq!(rig.lineage()[1]["reason"], "it drops the template variable {{customer}} from system.md");
    assert!(all_text(&rig.editor_folder()).contains("`{{customer}}` in `system.md`"));
}

#[test]
fn pruning_keeps_a_template_variable_that_no_task_needs() {
    let rig = Rig::new(12, 12, model);
    rig.put(
        "harness/system.md",
        "You know red.\n\nThe customer is {{customer}}.\n\nLike every day, be nice to all.\n",
    );
    let diff = rig.ok("prune")["diff"].as_str().unwrap().to_owned();
    assert!(diff.contains("-Like every day") && !diff.contains("-The customer"), "{diff}");
}

#[test]
#[ignore = "slow"]
fn an_agent_that_calls_two_models_gets_both_or_the_run_stops() {
    let rig = function("(task):\n    ask('small', [said(task)])\n    return ask('large', [said(task)])");
    let stopped = rig.run("eval").exits(3).tells("PROVIDER/small").tells("for_harness = true").json();
    assert_eq!(stopped["score"], json!(null));
    let small = Server::start(model);
    rig.set(&small.model_toml("second", Protocol::Chat).replace("scripted-second", "small"))
        .set("for_harness = true");
    assert_eq!(rig.ok("eval")["tasks"], small.received());
}

#[test]
#[ignore = "slow"]
fn two_harnesses_of_the_users_that_name_different_models_are_not_compared_on_one() {
    let rig = function("(task):\n    return ask('large', [said(task)])");
    for name in ["agent.py", "harness.toml", "lorimer_adapter.py"] {
        rig.put(&format!("old/{name}"), rig.get(name).replace("'large'", "'small'"));
    }
    rig.run(AGAINST_OLD).exits(3).tells("several models (main, small)");
}

#[test]
#[ignore = "slow"]
fn serve_gives_a_function_its_history_apart_or_within_the_task() {
    let turns = [("user", "hello"), ("assistant", "hi"), ("user", "easy 1")];
    let body = json!({"messages": turns.map(|(role, content)| json!({"role": role, "content": content}))})
        .to_string();
    let rig = function("(task, history):\n    return ask('large', history + [said(task)])");
    assert!(Serving::start(&rig, "").post("Host: localhost", &body).starts_with("HTTP/1.1 200"));
    assert_eq!(rig.server.seen()[0].messages.len(), 3);

    let rig = function("(task):\n    return ask('large', [said(task)])");
    let assert_within_the_task = |call: usize| {
        assert!(Serving::start(&rig, "").post("Host: localhost", &body).starts_with("HTTP/1.1 200"));
        let seen = &rig.server.seen()[call];
        assert_eq!(seen.messages.len(), 1);
        assert!(turns.iter().all(|(_, said)| seen.last_user().contains(said)), "{}", seen.last_user());
    };
    assert_within_the_task(0);
    // An adapter that the user has made their own, or that an earlier release wrote.
    rig.put(
        "lorimer_adapter.py",
        "import agent, json, sys\nprint(agent.answer(json.load(sys.stdin)['input']))\n",
    );
    assert_within_the_task(1);
}

#[test]
#[ignore = "slow"]
fn the_verdicts_line_says_when_no_model_beats_the_winner() {
    let rig = Rig::new(1, 1, |seen| {
        let kind = seen.last_user().split(' ').next().unwrap();
        Act::text(if knows(seen) { kind } else { "no" })
    });
    let rows =
        |word: &str| (0..40).map(|n| format!("{0} {word} {n},{0}\n", KINDS[n % 4])).collect::<String>();
    rig.put("search.jsonl", format!("input,target\n{}", rows("question")));
    rig.put("test.jsonl", format!("input,target\n{}", rows(CANARY)));
    let said = rig.editor("echo 'know red.' >> candidates/1/system.md").say(ONCE).exits(0).stdout;
    let line = said.lines().find(|line| line.starts_with("Verdict: better")).unwrap();
    assert!(line.ends_with("Answering with no model beats it, 100.0% to 50.0%."), "{line}");
    assert!(rig.say("export markdown").stdout.lines().next().unwrap().contains("no model beats it"));
}
