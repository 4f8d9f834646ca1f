//! Makes one trace of two records: the gateway's, which has every model call, and the CLI's, which knows how
//! each tool call went.

use std::collections::HashSet;

use lorimer_core::chat::{Message, Request, Speaker, ToolCall, ToolSpec};
use lorimer_core::spend::Spend;
use lorimer_core::trace::{Call, Event, Tracer, requests};

use super::report::{Report, Used, text};

const NO_RESULT: &str = "(It ended before this call had a result.)";

/// One conversation: the main agent's, or a sub-agent's.
#[derive(Default)]
struct Thread {
    /// The message that set it to work.
    opening: String,
    tracer: Tracer,
    spend: Spend,
}

struct Step<'a> {
    request: Request,
    call: &'a Call,
}

/// `events` are what the gateway recorded while the CLI ran.
pub(super) fn weave(events: &[Event], report: &Report) -> Vec<Event> {
    let mut tools = Vec::new();
    let steps: Vec<Step> = requests(events)
        .map(|(messages, call)| {
            if let Some(names) = &call.tools {
                tools =
                    names.iter().map(|name| ToolSpec { name: name.clone(), ..ToolSpec::default() }).collect();
            }
            Step { request: Request { tools: tools.clone(), ..Request::new(messages) }, call }
        })
        .collect();
    let asked = || steps.iter().flat_map(|step| &step.call.reply.message.tool_calls);
    // What a script of the model's ran, as in Codex's code mode, only the CLI knows of.
    let names: HashSet<&str> = asked().map(|call| call.name.as_str()).collect();
    let (mut known, unasked): (Vec<&Used>, Vec<&Used>) =
        report.tools.iter().partition(|used| names.iter().any(|name| name.contains(&used.call.name)));
    let mut unasked = unasked.into_iter().peekable();

    let main = Tracer::default();
    let mut helpers: Vec<(&ToolCall, Thread)> = Vec::new();
    for (index, Step { request, call }) in steps.iter().enumerate() {
        let task = opening(&request.messages);
        let is_main = task == opening(&steps[0].request.messages);
        if !is_main && !helpers.iter().any(|(_, thread)| thread.opening == task) {
            let earlier = steps[..index].iter().flat_map(|step| &step.call.reply.message.tool_calls);
            let starter =
                earlier.rev().find(|call| delegated(call).is_some_and(|given| task.contains(given)));
            helpers
                .extend(starter.map(|call| (call, Thread { opening: task.to_owned(), ..Thread::default() })));
        }
        let tracer = match helpers.iter_mut().find(|(_, thread)| thread.opening == task) {
            Some((_, thread)) => {
                thread.spend += Spend::of(&call.reply, call.usd);
                &thread.tracer
            }
            None => &main,
        };
        tracer.record_call(request, Call { tools: None, ..(*call).clone() });
        while let Some(used) = unasked.next_if(|used| used.after <= index as u64 + 1) {
            main.record(reported(used));
        }
        for asked in &call.reply.message.tool_calls {
            let used = known
                .iter()
                .position(|used| used.call.id == asked.id && used.call.name == asked.name)
                .map(|place| known.remove(place));
            tracer.record(tool(asked, request, &steps[index + 1..], used));
        }
    }
    unasked.for_each(|used| main.record(reported(used)));

    let mut woven = main.take();
    for (starter, thread) in helpers {
        let place =
            woven.iter().position(|event| matches!(event, Event::Tool { call, .. } if call == starter));
        let kind = ["subagent_type", "agent_type"].iter().find_map(|key| starter.arguments[*key].as_str());
        let event = Event::SubAgent {
            name: kind.unwrap_or("default").to_owned(),
            task: delegated(starter).unwrap_or_default().to_owned(),
            events: thread.tracer.take(),
            spend: thread.spend,
        };
        woven.insert(place.unwrap_or(woven.len()), event);
    }
    woven.extend(events.iter().filter(|event| !matches!(event, Event::Call(_))).cloned());
    woven
}

/// The last thing that the model was told before it first spoke.
fn opening(messages: &[Message]) -> &str {
    let before = messages.iter().take_while(|message| message.role != Speaker::Assistant);
    before.filter(|message| message.role == Speaker::User).last().map_or("", |message| &message.content)
}

/// The task that a call gives to a sub-agent.
fn delegated(call: &ToolCall) -> Option<&str> {
    let key = match call.name.as_str() {
        "Agent" | "Task" | "task" => "prompt",
        name if name.ends_with("spawn_agent") => "message",
        _ => return None,
    };
    Some(text(&call.arguments[key]).trim()).filter(|task| !task.is_empty())
}

/// A call that the reply to `request` asked for, with the result that a `later` request of its thread carried.
fn tool(call: &ToolCall, request: &Request, later: &[Step], used: Option<&Used>) -> Event {
    let answers = |message: &&Message| message.tool_call_id.as_ref() == Some(&call.id);
    let mut thread = (later.iter().map(|step| &step.request.messages))
        .filter(|later| opening(later) == opening(&request.messages));
    let sent = thread.find_map(|messages| messages.iter().skip(request.messages.len()).find(answers));
    let result =
        sent.map(|message| message.content.as_str()).or(used.and_then(|used| used.result.as_deref()));
    let failed =
        result.is_none_or(|result| used.map_or_else(|| reads_as_failure(result), |used| used.failed));
    Event::Tool { call: call.clone(), result: result.unwrap_or(NO_RESULT).to_owned(), failed, millis: 0 }
}

fn reported(used: &Used) -> Event {
    let result = used.result.as_deref().unwrap_or(NO_RESULT).to_owned();
    Event::Tool { call: used.call.clone(), result, failed: used.failed || used.result.is_none(), millis: 0 }
}

/// Codex's events do not say which call they belong to, but its results begin with how the call went.
fn reads_as_failure(result: &str) -> bool {
    let status = result.lines().take(4).find_map(|line| {
        ["Process exited with code ", "Exit code: "].iter().find_map(|words| line.strip_prefix(words))
    });
    let openings =
        ["Script failed", "unsupported call", "failed to parse", "exec_command failed", "Command blocked"];
    status.is_some_and(|code| code != "0")
        || openings.iter().any(|words| result.starts_with(words))
        || super::diagnose::is_denial(result)
}
