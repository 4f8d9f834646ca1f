//! The calls of a trace, each with all that the model was sent.

use lorimer_core::chat::{Message, ToolSpec};
use lorimer_core::trace::{self, Event};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

/// One call. Its reply is `tokens` if the trainer sampled it.
#[derive(Clone, Debug, Default)]
pub struct Exchange {
    pub messages: Vec<Message>,
    pub tools: Vec<ToolSpec>,
    pub reply: Option<Message>,
    pub tokens: Vec<u32>,
    pub truncated: bool,
}

/// Each call of a trace, and then of its sub-agents, with the model that answered it and all that it was sent.
pub fn exchanges(events: &[Event]) -> Vec<(&str, Exchange)> {
    let mut tools: &[ToolSpec] = &[];
    let own = trace::requests(events).map(|(messages, call)| {
        tools = if call.tools.is_some() { &call.definitions } else { tools };
        let (reply, truncated) = (Some(call.reply.message.clone()), call.reply.is_cut_off());
        (
            call.model.as_str(),
            Exchange { messages, tools: tools.to_vec(), reply, tokens: Vec::new(), truncated },
        )
    });
    let inner = events.iter().flat_map(|event| match event {
        Event::SubAgent { events, .. } => exchanges(events),
        _ => Vec::new(),
    });
    own.chain(inner).collect()
}

/// In the form that chat templates and TRL take.
impl Serialize for Exchange {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let tools: Vec<_> =
            self.tools.iter().map(|tool| json!({"type": "function", "function": tool})).collect();
        let (messages, reply) = (turns(&self.messages), self.reply.as_ref().map(turn));
        json!({"messages": messages, "tools": tools, "reply": reply, "tokens": self.tokens, "truncated": self.truncated})
            .serialize(serializer)
    }
}

/// Messages as chat templates take them.
pub fn turns(messages: &[Message]) -> Vec<Value> {
    messages.iter().map(turn).collect()
}

fn turn(message: &Message) -> Value {
    let mut turn = json!({"role": message.role, "content": message.content});
    if !message.tool_calls.is_empty() {
        let calls = message.tool_calls.iter().map(|call| {
            json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}})
        });
        turn["tool_calls"] = calls.collect();
    }
    if let Some(id) = &message.tool_call_id {
        turn["tool_call_id"] = json!(id);
    }
    turn
}
