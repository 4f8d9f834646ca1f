use std::fs;

use lorimer_testkit::{Act, Protocol, Seen, Server};
use serde_json::json;

use super::setup::index;
use super::world::*;
use crate::rig::*;

const SUPPORT_AGENT: &str = r#"
import json, os, urllib.request
from lorimer import chat
from shouting import shout

async def answer(question):
    print("looking up", question)
    os.environ["LOG_LEVEL"] = "quiet"
    headers = {"Authorization": "Bearer " + os.environ["CRM_TOKEN"]}
    request = urllib.request.Request(os.environ["CRM_URL"] + "/orders/" + question.split()[-1], headers=headers)
    order = json.load(urllib.request.urlopen(request))
    print(order, os.environ)
    return shout(chat(f"{question}\n{order['item']}", system=open("prompts/system.md").read()))
"#;

fn status(order: &str) -> &'static str {
    ["shipped", "lost", "packed"][order.parse::<usize>().unwrap() % 3]
}

/// Finds in a trace that the service returns a status, and has the agent pass it on.
fn editing_model(seen: &Seen) -> Act {
    let edit =
        json!({"path": "candidates/1/src/support/core.py", "old": "order['item']", "new": "order['status']"});
    match seen.tool_results()[..] {
        [] => Act::tool(
            "shell",
            json!({"command": "env; cat $(ls archive/candidates/0000/traces/*.md | head -1)"}),
        ),
        [trace] if trace.contains("Note service") && trace.contains("status") => Act::tool("edit", edit),
        _ => Act::text("Done."),
    }
}

fn init(rig: &Rig, more: &str) -> Ran {
    rig.out(&format!(
        "init --model openai/m --base-url {}/v1 {more}",
        rig.server.url().trim_end_matches("/v1")
    ))
}

#[test]
#[ignore = "slow"]
fn a_search_improves_a_python_agent_with_a_pip_package_and_a_service_whose_token_stays_outside() {
    let crm = Site::start(|got| match got.header("authorization").strip_prefix("Bearer ") {
        Some(TOKEN) => {
            let status = status(got.line.rsplit('/').next().unwrap());
            ok(json!({"item": "lamp", "status": status, "asked_by": TOKEN}).to_string())
        }
        _ => ("401 Unauthorized".to_owned(), String::new()),
    });
    let (index, editor) = (index(), Server::start(editing_model));
    let rig = Rig::empty(|seen| Act::text(seen.last_user().lines().next_back().unwrap()));
    let rows = (0..24).map(|n| format!("where is order {n},{}\n", status(&n.to_string()).to_uppercase()));
    rig.put("data.csv", format!("question,answer\n{}", rows.collect::<String>()));
    rig.put("src/support/__init__.py", "").put("src/support/core.py", SUPPORT_AGENT);
    rig.put("prompts/system.md", "Give the order's status.").put("requirements.txt", "shouting==1.0\n");
    rig.put(".env", format!("CRM_TOKEN={TOKEN}"));

    init(&rig, "data.csv --function support.core:answer")
        .exits(0)
        .tells("the agent reads CRM_TOKEN, CRM_URL, and");
    rig.set(&crm.as_crm("live")).set(&editor.model_toml("editor", Protocol::Chat));
    let mut search = rig.outside(ONCE.split(' ').chain(["--json"]));
    let ran = Ran::from(
        search.env("PIP_INDEX_URL", format!("http://127.0.0.1:{}/simple", index.port)).output().unwrap(),
    );
    let report = ran.json();
    assert_eq!(
        pick(&report, "verdict baseline.score best.score"),
        json!(["better", 0.0, 1.0]),
        "{}",
        ran.stderr
    );
    let place = |text| ran.stderr.find(text).unwrap_or_else(|| panic!("no {text} in {}", ran.stderr));
    assert!(place("a search repeats the agent's writes") < place("The baseline scores"));
    assert_eq!(index.lines().iter().filter(|line| line.ends_with(".whl")).count(), 1);

    let bodies = |server: &Server| server.seen().iter().map(|seen| seen.body.to_string()).collect::<String>();
    let (kept, edited) = (all_text(&rig.path(".lorimer/runs")), bodies(&editor));
    assert!(kept.contains("[credential removed]") && edited.contains("[credential removed]"));
    let archive =
        fs::read_dir(rig.path(".lorimer")).unwrap().filter_map(|entry| fs::read(entry.unwrap().path()).ok());
    let archive = String::from_utf8_lossy(&archive.flatten().collect::<Vec<_>>()).into_owned();
    for text in [kept, edited, archive, bodies(&rig.server), ran.stdout, ran.stderr] {
        assert!(!text.contains("must-stay-outside"));
    }
    rig.out("apply").exits(0);
    assert!(rig.get("src/support/core.py").contains("order['status']"));
}

#[test]
#[ignore = "slow"]
fn the_adapter_runs_functions_of_every_usual_shape_and_keeps_what_they_print_out_of_the_answer() {
    let source = "import os, dataclasses, helpers\nprint('loading')\n\
        def plain(task):\n    os.system('echo noise')\n    return helpers.twice(task)\n\
        async def stream(task):\n    for piece in (task, '!'):\n        yield piece\n\
        @dataclasses.dataclass\nclass Bot:\n    size: int = 1\n    def run(self, task):\n        return self\n";
    for (file, function, answer) in [
        ("agent.py", "agent:plain", "éé"),
        ("src/agent.py", "agent:stream", "é!"),
        ("apps/one/agent.py", "apps/one/agent.py:Bot.run", "{\"size\": 1}"),
    ] {
        let rig = Rig::empty(model);
        rig.put(file, format!("\u{feff}{}", source.replace('\n', "\r\n")));
        rig.put(&file.replace("agent", "helpers"), "def twice(text):\n    return text * 2\n")
            .put("unused.py", "");
        init(&rig, &format!("--function {function}")).exits(0);
        assert_eq!(rig.out("run é").exits(0).stdout.trim(), answer);
        assert!(!rig.get("lorimer.toml").contains("unused"));
    }
}

#[test]
fn init_writes_the_setup_for_the_lockfile_that_it_finds() {
    let dependencies = "[project]\ndependencies = ['shouting>=1']";
    for (files, command, listed) in [
        (&[("uv.lock", ""), ("pyproject.toml", "")][..], "uv sync --frozen", "uv.lock pyproject.toml"),
        (
            &[("poetry.lock", ""), ("pyproject.toml", "")],
            "poetry install --no-root",
            "poetry.lock pyproject.toml",
        ),
        (
            &[("requirements.txt", "-r more/base.txt"), ("more/base.txt", "more")],
            "pip install",
            "requirements.txt more/base.txt",
        ),
        (&[("requirements.txt", "-e .\n"), ("pyproject.toml", dependencies)], "pip install shouting>=1", ""),
    ] {
        let rig = Rig::empty(model);
        files.iter().for_each(|(name, text)| drop(rig.put(name, text).get(name)));
        init(rig.put("agent.py", "answer = str"), "--function agent:answer").exits(0);
        let settings: toml::Table = rig.get("lorimer.toml").parse().unwrap();
        let words = |key: &str| settings["setup"][key].clone().try_into::<Vec<String>>().unwrap().join(" ");
        assert!(words("command").starts_with(command) && words("files") == listed, "{settings}");
    }
}

#[test]
fn with_no_model_named_init_still_chooses_an_editor_that_can_change_a_function() {
    let rig = Rig::empty(model);
    rig.put("agent.py", "answer = str").put("data.jsonl", rows("question", 12));
    rig.say("init data.jsonl --function agent:answer").exits(0).tells("Set `model`");
    rig.ok("optimize --dry-run");
}

#[test]
fn init_names_a_wrong_function_and_overwrites_nothing() {
    let rig = Rig::empty(model);
    rig.put("agent.py", "def answer(task): ...\nclass Bot: ...\n").put("harness.toml", "mine");
    for (function, complaint) in [
        ("agent", "Write it like"),
        ("other:answer", "there is no module `other`"),
        ("agent:anwser", "Did you mean agent:answer?"),
        ("agent:Bot", "Name the method too"),
        ("agent:answer", "harness.toml: it already exists"),
    ] {
        init(&rig, &format!("--function {function}")).exits(2).tells(complaint);
    }
    assert_eq!(
        (fs::read_dir(rig.path("")).unwrap().count(), rig.get("harness.toml")),
        (2, "mine".to_owned())
    );
}

#[test]
fn check_runs_the_agent_and_names_a_missing_package() {
    let rig = puppet("");
    rig.only_task("import not_installed", "x").out("check").exits(2).tells("not_installed").tells("[setup]");
}
