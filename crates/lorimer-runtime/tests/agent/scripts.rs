//! Processors and tools that are Python files.

use lorimer_core::harness::Harness;
use lorimer_core::rollout::Exit;
use lorimer_core::trace::Event;
use lorimer_runtime::{RunError, Workspace};
use lorimer_testkit::Act;
use serde_json::json;

use crate::rig::*;

fn scripted(source: &str) -> Harness {
    harness("tools = ['calculator']\nprocessors = [{ script = 'processors/check.py' }, { use = 'metrics', order = 90 }]")
        .with("processors/check.py", format!("import os, time, lorimer\nfrom lorimer.hooks import *\n{source}"))
}

const EVERY_HOOK: &str = r#"
def task_start(event, context):
    print("starting")
    return event.append(f"{context.labels()} {context.nearest(1)[0]['target']} {len(context.nearest(9, 'card'))}")
def step_start(event, context):
    if context.step == 1:
        return event.change(splice=(0, 0, [("user", "q"), ("assistant", "a")]), require_tool=True)
def before_model(event, context):
    return event.replace(event.prompt.upper())
def after_model(event, context):
    return event.replace_calls([ToolCall("calculator", {"expression": "0"})]) if context.step == 1 else event.replace("é!")
def before_tool(event, context):
    return event.split([{"expression": "1+1"}, {"expression": "2+2"}])
def after_tool(event, context):
    return event.replace(f"<{event.result}>")
def step_end(event, context):
    context.note("roles", [message.role[0] for message in context.messages()])
def task_end(event, context):
    context.note("end", [event.output, event.exit, context.spend()["calls"]])
"#;

#[tokio::test]
async fn a_script_can_use_every_hook() {
    let rig = Rig::new([]);
    let ran = rig.run(&scripted(EVERY_HOOK), "the card is late").await;
    assert_eq!((ran.answer(), rig.results()), ("é!", vec!["<2>\n\n<4>".to_owned()]));
    // Two of the pool's three: the task is left out, whatever the query.
    assert_eq!(rig.last().system, "Be useful.\n\n['delivery', 'lost_card'] lost_card 2");
    assert_eq!(rig.last().last_user(), "THE CARD IS LATE");
    assert_eq!(
        (ran.notes("roles")[0], ran.notes("end")[0]),
        (&json!(["u", "a", "u", "a", "t"]), &json!(["é!", "done", 2]))
    );
    assert!(ran.trace.contains(&Event::Log { source: "check".into(), text: "starting".into() }));
}

#[tokio::test]
#[ignore = "slow"]
async fn a_forbidden_change_fails_at_every_hook_naming_the_processor_and_the_hook() {
    let cases = [
        ("task_start", "return Outcome('task_start', 'intercept', 'x')"),
        ("step_start", "return event.change(splice=(0, 0, [('system', 'x')]))"),
        ("before_model", "return TaskStart('').replace('a new system prompt')"),
        ("after_model", "event.content = 'x'"),
        ("before_tool", "event.arguments['expression'] = '2'"),
        ("after_tool", "return {'result': 'x'}"),
        ("step_end", "return Outcome('step_end', 'transform', {'append': 'x'})"),
        ("task_end", "return Outcome('task_end', 'transform', {'output': 'x'})"),
    ];
    for (hook, body) in cases {
        let ran = Rig::new([calculate("1")])
            .run(&scripted(&format!("def {hook}(event, context): {body}")), "task")
            .await;
        println!("{}", ran.cause(Exit::Error));
        holds(ran.cause(Exit::Error), [&format!("processor `check` at {hook}"), "contract"]);
    }
}

#[tokio::test]
#[ignore = "slow"]
async fn a_crash_hang_or_flood_fails_that_rollout_and_keeps_its_trace() {
    let cases = [
        ("1 / 0", "File \"processors/check.py\", line 3"),
        ("os._exit(7)", "exited with status 7"),
        ("time.sleep(1000)", "did not answer within"),
        ("[print('x' * 9999) for _ in range(9999)]", "limit on output"),
        ("[context.note('n', 1) for _ in range(9999)]", "more than 1000 times"),
    ];
    let rig = Rig::with(
        |seen| if seen.tools.is_empty() { Act::text("fine") } else { calculate("6*7") },
        |_| String::new(),
    );
    for (body, cause) in cases {
        let harness =
            scripted(&format!("def after_tool(event, context): {body}\ndef task_end(event, context): pass"));
        let seconds = if body.contains("sleep") { 10 } else { 60 };
        let toml = format!("{}\nlimits.script_seconds = {seconds}", harness.text("harness.toml").unwrap());
        let ran = rig.run(&harness.with("harness.toml", toml), "task").await;
        holds(ran.cause(Exit::Error), ["processor `check` at after_tool: processors/check.py", cause]);
        assert!(matches!(&ran.trace[..2], [Event::Call(_), Event::Tool { result, .. }] if result == "42"));
        assert_eq!(ran.notes("metrics")[0]["steps"], 1);
    }
    assert_eq!(rig.run(&harness(""), "task").await.answer(), "fine");
}

const TOOLS: &str = r#"
import os
from typing import Annotated, Literal, Optional
from lorimer.hooks import ToolError, tool

@tool
def pid(times: Annotated[int, "How many."], kind: Literal["a", "b"] = "a", tags: Optional[list[str]] = None):
    """Says who runs it."""
    if times == 0:
        raise ToolError("Not none.")
    return [os.getpid()] * (1 // (times % 2))
"#;

#[tokio::test]
async fn tools_and_processors_share_one_process_and_a_tools_arguments_are_checked() {
    let calls = [
        json!({ "times": 1, "tags": null }),
        json!({ "times": 0 }),
        json!({ "times": "1" }),
        json!({}),
        json!({ "times": 1, "kind": "c" }),
    ];
    let rig = Rig::new([
        Act::tools(calls.map(|arguments| ("pid", arguments))),
        Act::tool("pid", json!({ "times": 2 })),
    ]);
    let harness = harness("tools = ['t.py']\nprocessors = [{ script = 'p.py' }]")
        .with("t.py", TOOLS)
        .with("p.py", "import os\ndef task_start(event, context): return event.replace(f'[{os.getpid()}]')");
    let ran = rig.run(&harness, "task").await;
    let results = rig.results();
    assert_eq!(results[0], rig.last().system);
    holds(
        results[1..].join("|"),
        [
            "Error: Not none.",
            "`times` must be of type integer",
            "`times` is required",
            "one of [\"a\", \"b\"]",
        ],
    );
    let spec = &rig.last().body["tools"][0]["function"];
    assert_eq!(
        (&spec["description"], &spec["parameters"]["required"]),
        (&json!("Says who runs it."), &json!(["times"]))
    );
    assert_eq!(
        spec["parameters"]["properties"]["times"],
        json!({ "type": "integer", "description": "How many." })
    );
    holds(ran.cause(Exit::Error), ["tool `pid`: t.py", "ZeroDivisionError"]);
}

const ASKS: &str = "
def before_model(event, context):
    try:
        return event.append(lorimer.chat('a hint, please'))
    except lorimer.ModelError:
        return None
";

#[tokio::test]
async fn a_script_calls_the_model_through_the_gateway_and_cannot_hide_an_outage() {
    let rig = Rig::new([Act::text("Use a map.")]);
    let ran = rig.run(&scripted(ASKS), "task").await;
    assert_eq!(rig.last().last_user(), "task\n\nUse a map.");
    assert!(
        matches!(&ran.trace[0], Event::SubAgent { name, spend, .. } if name == "check" && spend.calls == 1)
    );
    assert_eq!(ran.notes("metrics")[0]["spend"]["calls"], 2);

    let rig = Rig::with(in_turn([Act::status(503, "down")]), |_| "retries = 0".into());
    assert!(matches!(rig.run_agent(&compose(&scripted(ASKS)), "task").await, Err(RunError::Outage(_))));
}

#[tokio::test]
async fn a_script_is_confined() {
    let rig = Rig::new([]);
    let settings = rig.project.path().unwrap().join("lorimer.toml");
    let ran = rig
        .run(&scripted(&format!("def task_start(event, context): open({settings:?}).read()[0]")), "task")
        .await;
    holds(ran.cause(Exit::Error), ["raised an exception", "lorimer.toml"]);
}

#[tokio::test]
#[ignore = "slow"]
async fn the_load_check_imports_scripts_and_calls_no_model() {
    let rig = Rig::new([]);
    let runtime = rig.runtime();
    let cases = [
        (scripted("def step_end(event, context): pass"), None),
        (scripted("import no_such_package"), Some("No module named 'no_such_package'")),
        (scripted("def after_tools(event, context): pass"), Some("Did you mean `after_tool`")),
        (scripted(""), Some("defines no hook")),
        (harness("tools = ['t.py']").with("t.py", "def look(): pass"), Some("t.py defines no tool")),
    ];
    for (harness, complaint) in cases {
        let folder = Workspace::restore(harness.files()).unwrap();
        let prepared = runtime.prepare(&harness, folder.path().unwrap()).unwrap();
        match (runtime.load_check(&prepared).await.unwrap(), complaint) {
            (Err(cause), Some(complaint)) => holds(cause, [complaint]),
            (checked, _) => assert_eq!((checked, complaint), (Ok(()), None)),
        }
    }
    assert_eq!(rig.server.received(), 0);
}

#[tokio::test]
async fn scripts_cannot_call_the_model_without_end() {
    let looping = harness("limits.steps = 2\nprocessors = [{ script = 'ask.py' }]")
        .with("ask.py", "import lorimer\ndef task_start(event, context):\n while True: lorimer.chat('more')");
    let ran = Rig::new([]).run(&looping, "task").await;
    holds(ran.cause(Exit::Error), ["`ask` at task_start", "more than 100 model calls"]);
    assert!(matches!(&ran.trace[0], Event::SubAgent { spend, .. } if spend.calls > 100));
}
