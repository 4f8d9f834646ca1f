//! Server-sent events, gathered whole so that a cut stream can be retried.

use serde_json::{Value, json};

use super::Protocol;
use crate::fault::is_error;

/// Events that a server sends before its model has written anything.
const OPENINGS: [&str; 6] = [
    "message_start",
    "ping",
    "response.created",
    "response.queued",
    "response.in_progress",
    "response.failed",
];

/// The body that a stream adds up to, or `{"error": ...}` if it reported one, and whether any output came.
pub(crate) fn gather(protocol: Protocol, stream: &str) -> Result<(Value, bool), &'static str> {
    let mut had_output = false;
    let mut events = Vec::new();
    let mut data = String::new();
    for line in stream.lines().chain([""]) {
        if let Some(more) = line.strip_prefix("data:") {
            data.push_str(more.trim());
        } else if line.is_empty() && !data.is_empty() {
            if data != "[DONE]" {
                let event: Value =
                    serde_json::from_str(&data).map_err(|_| "the stream broke off or is not JSON")?;
                match &event["error"] {
                    error if is_error(error) => return Ok((json!({"error": error}), had_output)),
                    _ if event["type"] == "error" => return Ok((json!({"error": event}), had_output)),
                    _ => had_output |= !OPENINGS.contains(&super::text(&event["type"])),
                }
                events.push(event);
            }
            data.clear();
        }
    }
    if events.is_empty() {
        return Err("the reply is neither JSON nor a stream of events");
    }
    Ok((protocol.wire().fold(events).ok_or("the stream ended before the reply did")?, had_output))
}

/// Events that are named after their `type`.
pub(super) fn named(events: impl IntoIterator<Item = Value>) -> String {
    events
        .into_iter()
        .map(|event| format!("event: {}\ndata: {event}\n\n", super::text(&event["type"])))
        .collect()
}
