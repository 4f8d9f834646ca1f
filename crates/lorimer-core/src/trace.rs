//! The typed record of one execution. Terminal output and editors' views are both drawn from it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::chat::{Message, Reply, Request, ToolCall, ToolSpec};
use crate::spend::Spend;

/// Archives store these: add variants and optional fields, and rename nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
#[expect(
    clippy::large_enum_variant,
    reason = "most events are calls, and boxing one would change a public type"
)]
pub enum Event {
    Call(Call),
    Tool {
        call: ToolCall,
        result: String,
        failed: bool,
        millis: u64,
    },
    /// A processor did something other than pass. `change` holds only what it altered.
    Processor {
        name: String,
        hook: String,
        outcome: String,
        change: Value,
    },
    SubAgent {
        name: String,
        task: String,
        events: Vec<Event>,
        spend: Spend,
    },
    /// Text from a program or from the runtime: standard error, a warning, the cause of a crash.
    Log {
        source: String,
        text: String,
    },
    /// Figures that a processor attached: metrics, a checkpoint, step rewards.
    Note {
        name: String,
        value: Value,
    },
}

/// One model call. It holds only the messages that are new, so a trace grows linearly with its steps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub model: String,
    /// Models that failed before `model` answered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub attempted_models: Vec<String>,
    /// The request began with this many messages of the previous call's request and reply.
    pub kept: usize,
    pub messages: Vec<Message>,
    /// The names of the tools on offer, when they differ from the previous call's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<String>>,
    /// Those tools in full. They are long, so they are kept only for a model that can be trained.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub definitions: Vec<ToolSpec>,
    pub reply: Reply,
    /// `None` when the price is unknown.
    pub usd: Option<f64>,
    /// Served from the record of another harness, and so not paid for again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replayed: bool,
    pub millis: u64,
}

/// Each call of a trace, with the whole list of messages that it sent.
pub fn requests(events: &[Event]) -> impl Iterator<Item = (Vec<Message>, &Call)> {
    let mut history: Vec<Message> = Vec::new();
    events.iter().filter_map(move |event| {
        let Event::Call(call) = event else { return None };
        history.truncate(call.kept);
        history.extend(call.messages.iter().cloned());
        let sent = history.clone();
        history.push(call.reply.message.clone());
        Some((sent, call))
    })
}

/// Is shown each event as it is recorded.
pub type Listener = Arc<dyn Fn(&Event) + Send + Sync>;

/// Collects one execution's events. Clones share the trace.
#[derive(Clone, Default)]
pub struct Tracer {
    state: Arc<Mutex<State>>,
    listener: Option<Listener>,
}

#[derive(Default)]
struct State {
    events: Vec<Event>,
    history: Vec<Message>,
    tools: Vec<String>,
}

impl Tracer {
    /// A tracer that also shows each event to `listener` as it happens.
    pub fn watched(listener: Listener) -> Self {
        Self { listener: Some(listener), ..Self::default() }
    }

    pub fn record(&self, event: Event) {
        if let Some(listener) = &self.listener {
            listener(&event);
        }
        self.state().events.push(event);
    }

    pub fn log(&self, source: impl Into<String>, text: impl Into<String>) {
        self.record(Event::Log { source: source.into(), text: text.into() });
    }

    /// Records `call`, filling in its `kept`, `messages` and `tools` from the request.
    pub fn record_call(&self, request: &Request, mut call: Call) {
        let mut state = self.state();
        call.kept = state.history.iter().zip(&request.messages).take_while(|(old, new)| old == new).count();
        call.messages = request.messages[call.kept..].to_vec();
        for attachment in call.messages.iter_mut().flat_map(|message| &mut message.attachments) {
            *attachment = attachment.without_data();
        }
        state.history.truncate(call.kept);
        state.history.extend(call.messages.iter().chain([&call.reply.message]).cloned());
        if !state.tools.iter().eq(request.tools.iter().map(|tool| &tool.name)) {
            state.tools = request.tools.iter().map(|tool| tool.name.clone()).collect();
            call.tools = Some(state.tools.clone());
        } else {
            call.definitions.clear();
        }
        if let Some(listener) = &self.listener {
            listener(&Event::Call(call.clone()));
        }
        // Pushed under the same lock, since `kept` refers to the call recorded just before.
        state.events.push(Event::Call(call));
    }

    pub fn events(&self) -> Vec<Event> {
        self.state().events.clone()
    }

    /// Hands over the trace and starts an empty one.
    pub fn take(&self) -> Vec<Event> {
        std::mem::take(&mut *self.state()).events
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trace_holds_each_message_once_and_gives_back_every_request() {
        let tracer = Tracer::default();
        let reply = Reply { message: Message::assistant("b"), ..Reply::default() };
        let sent = [
            vec![Message::system("s"), Message::user("a")],
            vec![Message::system("s"), Message::user("a"), Message::assistant("b"), Message::user("c")],
            vec![Message::system("s"), Message::user("compacted")],
        ];
        for messages in &sent {
            tracer.record_call(
                &Request::new(messages.clone()),
                Call { reply: reply.clone(), ..Call::default() },
            );
        }
        let events = tracer.take();
        let (rebuilt, stored): (Vec<_>, Vec<_>) =
            requests(&events).map(|(messages, call)| (messages, call.messages.len())).unzip();
        assert_eq!(rebuilt, sent);
        assert_eq!(stored, [2, 1, 1]);
    }
}
