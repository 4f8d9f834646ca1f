//! The loop: its limits, its failures, checkpoints, text-format calls and interactive environments.

use std::time::Duration;

use lorimer_core::rollout::Exit;
use lorimer_core::task::{Hidden, Task, Visible};
use lorimer_core::trace::Event;
use lorimer_runtime::hooks::{Context, Message, Outcome, Processor, Reaction, StepChange, StepStart};
use lorimer_runtime::{Job, RunError, Setting, Workspace};
use lorimer_testkit::{Act, Protocol, Server};
use serde_json::json;

use crate::rig::*;

fn with_fallback(server: &Server) -> String {
    format!("retries = 0\nfallbacks = ['spare']\n{}retries = 0\n", server.model_toml("spare", Protocol::Chat))
}

#[tokio::test]
async fn a_rate_limit_falls_back_and_a_context_overflow_does_not() {
    let failing = |failure: Act| {
        Rig::with(
            move |seen| {
                if seen.model == "scripted-main" && seen.last_user() == "task" {
                    failure.clone()
                } else {
                    Act::text("spare")
                }
            },
            with_fallback,
        )
    };
    let ran = failing(Act::status(429, json!({ "error": { "message": "slow down" } })))
        .run(&harness(""), "task")
        .await;
    assert_eq!(ran.answer(), "spare");
    assert!(matches!(&ran.trace[0], Event::Call(call) if call.attempted_models.len() == 1));

    let overflow =
        json!({ "error": { "code": "context_length_exceeded", "message": "maximum context length is 8" } });
    let rig = failing(Act::status(400, overflow));
    holds(rig.run(&harness(""), "task").await.cause(Exit::Error), ["maximum context length"]);
    assert!(rig.server.seen().iter().all(|seen| seen.model == "scripted-main"));
}

#[tokio::test]
async fn an_outage_is_not_an_ending() {
    let rig = Rig::with(|_| Act::status(503, "down"), |_| "retries = 0".into());
    assert!(matches!(rig.run_agent(&compose(&harness("")), "task").await, Err(RunError::Outage(_))));
}

#[tokio::test]
#[ignore = "slow"]
async fn the_limits_on_steps_and_seconds_end_it_and_keep_what_was_said() {
    let rig = Rig::with(|_| calculate("1").saying("so far"), |_| String::new());
    let ran = rig.run(&harness("tools = ['calculator']\nlimits.steps = 3"), "task").await;
    holds(ran.cause(Exit::BudgetExceeded), ["steps, 3"]);
    assert_eq!((ran.ended.output.as_str(), rig.server.received()), ("so far", 3));

    let ran = Rig::new([shell("sleep 100").saying("wait")])
        .run(&harness("tools = ['shell']\nlimits.seconds = 2"), "task")
        .await;
    holds(ran.cause(Exit::TimedOut), ["seconds, 2"]);
    assert!(matches!(ran.trace[..], [Event::Call(_)]));
}

#[tokio::test]
#[ignore = "slow"]
async fn time_spent_backing_off_is_not_counted() {
    let rig = Rig::new([Act::status(429, "{}").header("retry-after", 6)]);
    assert_eq!(rig.run(&harness("limits.seconds = 5"), "task").await.answer(), "done");
}

#[tokio::test]
async fn bad_calls_get_an_error_and_a_cut_off_reply_runs_none_of_its_calls() {
    let write = |path: &str| ("write", json!({ "path": path, "content": "x" }));
    let rig = Rig::new([
        Act::tool("write", json!("{\"path\": \"a\", \"cont")),
        Act::tools([write("b"), write("c")]).truncated(),
        Act::tool("shell", json!({ "command": "touch d" })),
    ]);
    let ran = rig.run(&harness("tools = ['write']"), "task").await;
    assert!(ran.answer() == "done" && !ran.ended.truncated);
    for (result, part) in rig.results().iter().zip([
        "not a valid JSON",
        "length limit",
        "length limit",
        "does not exist. You can call: [write]",
    ]) {
        holds(result, ["Error: ", part]);
    }
    assert_eq!(std::fs::read_dir(rig.path("")).unwrap().count(), 0);
}

#[tokio::test]
async fn a_trace_grows_linearly_even_with_side_calls() {
    let size = async |steps: usize| {
        let rig = Rig::with(
            |seen| if seen.tools.is_empty() { Act::text("Score: 0") } else { Act::text("an answer") },
            |_| String::new(),
        );
        let judged = using("'calculator'", &format!("use = 'model_judge', revisions = {}", steps - 1));
        serde_json::to_vec(&rig.run(&judged, "task").await.trace).unwrap().len() as f64
    };
    let (short, long) = (size(5).await, size(20).await);
    assert!((3.5..4.5).contains(&(long / short)), "{short} and {long} bytes");
}

#[tokio::test]
async fn a_killed_rollout_resumes_from_its_checkpoint_and_a_finished_one_is_not_run_again() {
    let rig = Rig::new([calculate("6*7"), shell("touch started; sleep 100")]);
    let (agent, folder) = (compose(&harness("tools = ['calculator', 'shell']")), Workspace::new());
    let checkpoint = folder.path().unwrap().join("state/conversation.json");
    let run = async || {
        let session = rig.session();
        agent.run(Setting { checkpoint: Some(&checkpoint), ..rig.setting("task", &session) }).await.unwrap()
    };
    let started = async {
        while rig.get("started").is_none() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::select! {
        ended = run() => panic!("{ended:?}"),
        () = started => {}
    }
    assert_eq!(run().await.output, "done");
    assert_eq!((rig.results()[0].as_str(), rig.last().system.as_str()), ("42", "Be useful."));
    holds(&rig.results()[1], ["interrupted"]);
    assert_eq!((run().await.output.as_str(), rig.server.received()), ("done", 3));
}

#[tokio::test]
async fn text_format_calls_need_no_native_support() {
    let call = r#"<tool_call>[{"name": "calculator", "arguments": {"expression": "6*7"}}]</tool_call>"#;
    let replies = [
        format!("{call}<tool_response>99</tool_response>"),
        r#"<tool_call>[{"name": "calculator", "argu"#.to_owned(),
        "<tool_call>[]</tool_call> It is 42.".to_owned(),
    ];
    let rig = Rig::new(replies.map(Act::text));
    let ran = rig.run(&harness("tools = ['calculator']\ntool_format = 'text'"), "task").await;
    assert_eq!(ran.answer(), "It is 42.");
    let last = rig.last();
    assert!(last.tools.is_empty());
    holds(
        &last.system,
        ["Be useful.", r#"<tools>[{"type": "function", "function": {"name": "calculator", "#],
    );
    assert_eq!(
        last.messages[1..3],
        [("assistant".into(), call.into()), ("user".into(), "Result of calculator: 42".into())]
    );
    holds(last.last_user(), ["not a valid JSON"]);
}

const DOOR: &str = r#"
from lorimer import Environment, Step
class Door(Environment):
    def reset(self, text, target, row):
        return "A locked door."
    def step(self, action):
        return {"take key": Step("Taken.", 0.25), "open door": Step("Out!", 1.0, True)}.get(action, Step("No."))
Door().serve()
"#;

#[tokio::test]
async fn an_environment_is_played_by_tool_calls_or_by_plain_text() {
    let script = in_turn([Act::tool("act", json!({ "action": "take key" })), Act::text(" open door\n")]);
    let rig = Rig::with(script, |_| "[environment]\ncommand = ['python3', 'door.py']".into());
    std::fs::write(rig.project.path().unwrap().join("door.py"), DOOR).unwrap();
    let (runtime, folder) = (rig.runtime(), Workspace::new());
    let prepared =
        runtime.prepare(&using("", "use = 'trajectory', discount = 0.5"), folder.path().unwrap()).unwrap();
    let task = Task::new(Visible::new("", "Escape.".into(), None), Hidden::default());
    let job = Job { episode: runtime.episode(&task).await.unwrap(), ..Job::new(&task.visible, &rig.pool) };
    let execution = runtime.execute(&prepared, job, &rig.session()).await.unwrap().execution;
    assert_eq!((execution.exit, execution.reward, rig.server.received()), (Exit::Done, Some(1.0), 2));
    assert_eq!(
        (rig.last().last_user(), &rig.last().tools[..]),
        ("Escape.\n\nA locked door.", &["act".to_owned()][..])
    );
    let Some(Event::Note { value, .. }) = execution.trace.last() else { panic!("no trajectory") };
    let figures =
        [0, 1].map(|step| ["reward", "return"].map(|key| value["steps"][step][key].as_f64().unwrap()));
    assert_eq!(figures, [[0.25, 0.625], [0.75, 0.75]]);
}

#[tokio::test]
async fn a_local_model_is_offered_its_tools_in_text_unless_the_harness_says_otherwise() {
    // Native tools are refused before the model loads. Text gets as far as loading, which an empty folder fails.
    let empty = Workspace::new();
    let table =
        format!("[models.small]\nmodel = 'local/{}'\nfor_harness = true", empty.path().unwrap().display());
    let rig = Rig::with(|_| Act::text("1"), |_| table.clone());
    let run = async |format: &str| {
        let agent = compose(&harness(&format!("tools = ['calculator']\n{format}")));
        rig.run_agent(&agent.with_processor("small", UseSmall), "task").await
    };
    holds(run("tool_format = 'native'").await.unwrap().cause(Exit::Error), ["no tool calls of its own"]);
    assert!(matches!(run("").await, Err(RunError::Stop(_))));

    rig.run(&harness("tools = ['calculator']"), "task").await;
    assert_eq!(rig.last().tools, ["calculator"]);
}

#[derive(Clone)]
struct UseSmall;

#[async_trait::async_trait]
impl Processor for UseSmall {
    async fn step_start(&mut self, _: &StepStart, _: &Context<'_>) -> Reaction<StepStart> {
        Ok(Outcome::Transform(StepChange { model: Some("small".into()), ..StepChange::default() }))
    }
}

#[tokio::test]
async fn a_callers_system_message_joins_the_system_prompt() {
    let (rig, agent) = (Rig::new([]), compose(&using("", "use = 'nearest_examples', count = 1")));
    let history = [Message::system("Be brief."), Message::user("hello"), Message::assistant("hi")];
    let session = rig.session();
    agent.run(Setting { history: &history, ..rig.setting("lost card", &session) }).await.unwrap();
    let sent = rig.last();
    assert_eq!((sent.system.as_str(), sent.last_user()), ("Be useful.\n\nBe brief.", "lost card"));
    let roles: Vec<_> = sent.body["messages"].as_array().unwrap().iter().map(|it| &it["role"]).collect();
    assert_eq!(roles, ["system", "user", "assistant", "user", "assistant", "user"]);
}
