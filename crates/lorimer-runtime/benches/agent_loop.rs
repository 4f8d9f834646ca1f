//! What the agent loop itself costs, and how a trace grows. The models here are scripted.
#![allow(clippy::print_stdout)]

use std::error::Error;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use lorimer_core::Digest;
use lorimer_core::chat::ToolCall;
use lorimer_core::config::Config;
use lorimer_core::harness::Harness;
use lorimer_core::rollout::Exit;
use lorimer_core::spend::Role;
use lorimer_core::toml_file::TomlFile;
use lorimer_core::trace::{Event, Tracer};
use lorimer_gateway::{Cap, Gateway, MemoryLedger, Scope};
use lorimer_runtime::hooks::{AfterModel, BeforeModel, Context, Outcome, Processor, Reaction, ReplyChange};
use lorimer_runtime::{Agent, Isolation, Pool, Setting, Workspace};
use lorimer_testkit::{Act, Protocol, Server};
use serde_json::{Value, json};

const TEN_PROCESSORS: &str = "
tools = ['calculator']
limits = { steps = 1000 }
processors = [
    { use = 'loop_guard' },
    { use = 'failure_limit' },
    { use = 'repeated_edits' },
    { use = 'cost_cap', tokens = 1000000000 },
    { use = 'context_trim' },
    { use = 'coerce_arguments' },
    { use = 'approval' },
    { use = 'reminder', step = 5, text = 'Keep going.' },
    { use = 'metrics' },
    { use = 'journal' },
]";
const ROUNDS: usize = 51;

fn arguments(step: usize) -> Value {
    json!({ "expression": format!("({step} + 1000) * 3") })
}

/// Takes the model's place, so that no time goes to the gateway or the network. Its own cost is counted.
#[derive(Clone)]
struct StandIn {
    steps: u32,
}

#[async_trait]
impl Processor for StandIn {
    async fn before_model(&mut self, _: &BeforeModel, _: &Context<'_>) -> Reaction<BeforeModel> {
        Ok(Outcome::Intercept("I will work out the next figure.".to_owned()))
    }

    async fn after_model(&mut self, _: &AfterModel, context: &Context<'_>) -> Reaction<AfterModel> {
        if context.step() == self.steps {
            return Ok(Outcome::Pass);
        }
        let call = ToolCall {
            id: String::new(),
            name: "calculator".into(),
            arguments: arguments(context.step() as usize),
        };
        Ok(Outcome::Transform(ReplyChange::ToolCalls(vec![call])))
    }
}

/// One rollout of `steps` steps, checked to have made them all. Gives its trace and microseconds a step.
async fn rollout(
    agent: &Agent,
    isolation: &Isolation,
    steps: u32,
) -> Result<(Vec<Event>, f64), Box<dyn Error>> {
    let (pool, workspace, input) = (Pool::default(), Workspace::new(), steps.to_string());
    let record = Digest::of([&input]);
    let session =
        isolation.gateway().session(Scope { role: Role::Main, record, owner: record }, Tracer::default());
    let start = Instant::now();
    let ended = agent.run(Setting::new(&input, &pool, &session, isolation, &workspace)).await?;
    let micros = start.elapsed().as_secs_f64() * 1e6 / f64::from(steps);
    let trace = session.tracer().take();
    let calls = trace.iter().filter(|event| matches!(event, Event::Tool { failed: false, .. })).count();
    if ended.exit != Exit::Done || calls + 1 != steps as usize {
        return Err(format!("{calls} tool calls, then {ended:?}").into());
    }
    Ok((trace, micros))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    // The task is the number of steps to take.
    let server = Server::start(|seen| match seen.tool_results().len() + 1 {
        step if seen.messages[0].1 == step.to_string() => Act::text("That is all."),
        step => Act::tool("calculator", arguments(step)).saying("I will work out the next figure."),
    })
    .keep_none();
    let file = TomlFile { path: "lorimer.toml".into(), text: server.model_toml("main", Protocol::Chat) };
    let config = Config::parse(file, std::env::temp_dir())?;
    let gateway = Gateway::with_keys(&config, Arc::new(MemoryLedger::default()), Cap::default(), |_| None)?;
    let isolation = Isolation::new(&config, gateway, false);
    let agent = Agent::new(&Harness::from_texts([
        ("system.md", "Add things up."),
        ("harness.toml", TEN_PROCESSORS),
    ]))?;

    let profile = if cfg!(debug_assertions) { "dev" } else { "release" };
    println!("Ten built-in processors and one calculator call a step; {profile} profile; scripted model.\n");
    println!(
        "| Steps | Loop alone, µs a step (median of {ROUNDS}) | Over HTTP, µs a step | Trace, bytes | Bytes a step |"
    );
    println!("|---|---|---|---|---|");
    for steps in [10, 25, 50, 100, 200] {
        let alone = agent.clone().with_processor("stand_in", StandIn { steps });
        let mut times = Vec::new();
        for _ in 0..ROUNDS {
            times.push(rollout(&alone, &isolation, steps).await?.1);
        }
        times.sort_by(f64::total_cmp);
        let (trace, over_http) = rollout(&agent, &isolation, steps).await?;
        let bytes = serde_json::to_vec(&trace)?.len();
        println!(
            "| {steps} | {:.1} | {over_http:.0} | {bytes} | {} |",
            times[ROUNDS / 2],
            bytes / steps as usize
        );
    }
    Ok(())
}
