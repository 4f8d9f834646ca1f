//! Codex's sessions, as it keeps them under `sessions/`.
//!
//! A row is an item of the Responses API, or an event that tells of one. A sub-agent has a file of its own.

use std::borrow::Cow;

use lorimer_core::InputError;
use lorimer_core::atif::{Call, Source};
use lorimer_core::chat::Usage;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::calls;
use crate::input::{Out, Session};
use crate::messages::{self, Piece, take, words};
use crate::records::Record;
use crate::steps::{Steps, meter};
use crate::transcript::time;

const WHAT: &str = "a row of a Codex session";
/// The events that say something which no item does.
const EVENTS: [&str; 3] = ["item_completed", "exec_command_end", "token_count"];

#[derive(Deserialize)]
struct Row<'a> {
    #[serde(rename = "type", borrow, default)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    payload: Option<&'a RawValue>,
    ordinal: Option<u64>,
    metadata: Option<Metadata>,
}

#[derive(Default, Deserialize)]
struct Metadata {
    history_sequence: Option<u64>,
    /// What Codex itself adds to the history has none.
    user_input_order: Option<u64>,
    /// The item was taken over from the session that this one is a fork of.
    inherited_user_message: Option<bool>,
}

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(rename = "type", borrow, default)]
    kind: Cow<'a, str>,
}

struct Reader<'a> {
    steps: Steps,
    waiting: Vec<&'a Session>,
    has_meta: bool,
    /// The rows before this one are a sub-agent's copy of its parent's.
    first_own_row: u64,
    /// It has a row for the tokens of each call, so the running counts that early versions have alone are not needed.
    has_usage_rows: bool,
    last_total: Value,
    /// Tokens that were counted before their reply was written.
    early_usage: Option<Usage>,
    /// The last call of `exec`, whose JavaScript calls the other tools.
    script: Option<String>,
}

pub(crate) fn read(session: &Session, out: &mut Out) {
    read_file(session, out).emit(out);
}

fn read_file(session: &Session, out: &mut Out) -> Steps {
    let mut reader = Reader {
        steps: Steps::new("codex", &session.id, out.source()),
        waiting: session.children.iter().collect(),
        has_meta: false,
        first_own_row: 0,
        has_usage_rows: false,
        last_total: Value::Null,
        early_usage: None,
        script: None,
    };
    reader.steps.about.is_fragment = session.is_sub_agent;
    out.each_record(&session.path, |record, out| reader.add(record, out));
    for child in reader.waiting {
        reader.steps.emit_if_full(out);
        reader.steps.embed(None, read_file(child, out));
    }
    reader.steps
}

impl Reader<'_> {
    fn add(&mut self, record: &Record, out: &mut Out) -> Result<(), InputError> {
        let row: Row = record.parse(WHAT)?;
        let is_own = row.ordinal.is_none_or(|ordinal| ordinal >= self.first_own_row);
        let Some(raw) = row.payload.filter(|_| is_own).map(RawValue::get) else { return Ok(()) };
        let payload = || -> Result<Value, InputError> {
            serde_json::from_str(raw).map_err(|_| record.error("it nests more than the limit of 127 deep"))
        };
        match &*row.kind {
            "session_meta" if !self.has_meta => self.add_meta(&payload()?),
            "turn_context" => self.steps.agent.model_name = payload()?["model"].as_str().map(str::to_owned),
            "response_item" => self.add_item(payload()?, &row.metadata.unwrap_or_default(), out),
            "compacted" => {
                let summary = words(take(&mut payload()?, "message"));
                self.steps.add(Piece::Text(Source::System, format!("[compacted]\n{summary}")));
            }
            "token_usage_record" => {
                self.has_usage_rows = true;
                meter(self.steps.reply(), messages::usage(&payload()?["usage"]), None);
                self.steps.end_reply();
            }
            "event_msg" if serde_json::from_str(raw).is_ok_and(|it: Event| EVENTS.contains(&&*it.kind)) => {
                self.add_event(payload()?, out);
            }
            _ => {}
        }
        Ok(())
    }

    fn add_meta(&mut self, meta: &Value) {
        let (text, Steps { about, agent, .. }) =
            (|value: &Value| value.as_str().map(str::to_owned), &mut self.steps);
        (about.folder, about.started) = (text(&meta["cwd"]), time(&meta["timestamp"]));
        (about.commit, about.branch) = (text(&meta["git"]["commit_hash"]), text(&meta["git"]["branch"]));
        agent.version = text(&meta["cli_version"]).unwrap_or_default();
        if let Some(role) = text(&meta["agent_role"]) {
            agent.name = role;
        }
        self.has_meta = true;
        self.first_own_row = meta["subagent_history_start_ordinal"].as_u64().unwrap_or(0);
    }

    fn add_item(&mut self, mut item: Value, metadata: &Metadata, out: &mut Out) {
        let is_injected = metadata.history_sequence.is_some() && metadata.user_input_order.is_none();
        if item["type"] == "agent_message" {
            // A message between agents. One from above is a sub-agent's task.
            let [author, recipient] = ["author", "recipient"].map(|key| words(take(&mut item, key)));
            let source = if recipient.starts_with(&author) { Source::User } else { Source::System };
            return self.steps.add(Piece::Text(source, words(take(&mut item, "content"))));
        }
        let mut pieces = Vec::new();
        messages::read(item, Source::System, &mut pieces);
        for piece in pieces {
            if piece.is_agents() && !self.steps.is_replying() {
                self.steps.emit_if_full(out);
                meter(self.steps.reply(), self.early_usage.take(), None);
            }
            let mut started = None;
            match &piece {
                Piece::Call(call) if call.function_name == "exec" => {
                    self.script = Some(call.tool_call_id.clone())
                }
                Piece::Result { id, content, .. } => {
                    let child =
                        self.waiting.iter().find(|child| content.len() < 500 && content.contains(&child.id));
                    started = child.map(|child| (id.clone(), child.id.clone()));
                }
                _ => {}
            }
            self.steps.add(if is_injected { piece.injected() } else { piece });
            started.into_iter().for_each(|(call, child)| self.embed(&call, &child, out));
        }
        if metadata.inherited_user_message == Some(true) {
            self.steps.mark_copied();
        }
    }

    fn add_event(&mut self, mut event: Value, out: &mut Out) {
        if event["type"] == "token_count" {
            return self.add_count(take(&mut event, "info"));
        }
        let mut item = if event["type"] == "item_completed" { take(&mut event, "item") } else { event };
        let id = words(messages::take_any(&mut item, &["call_id", "id"]));
        let failed =
            item["status"] == "failed" || item["exit_code"].as_i64().is_some_and(|status| status != 0);
        let (name, arguments, content) = match item["type"].as_str().unwrap_or_default() {
            "SubAgentActivity" => return self.embed(&id, &words(take(&mut item, "agent_thread_id")), out),
            "CommandExecution" | "exec_command_end" => {
                let arguments = Map::from_iter([("cmd".to_owned(), take(&mut item, "command"))]);
                let call = Call { function_name: "exec_command".to_owned(), arguments, ..Call::default() };
                let command = calls::command(&call).unwrap_or_default();
                ("exec_command".to_owned(), json!({"cmd": command}), take(&mut item, "aggregated_output"))
            }
            "FileChange" => {
                let printed = ["stdout", "stderr"].map(|key| words(take(&mut item, key))).concat();
                ("apply_patch".to_owned(), json!({"changes": take(&mut item, "changes")}), printed.into())
            }
            "McpToolCall" => {
                let content = take(&mut take(&mut item, "result"), "content");
                (words(take(&mut item, "tool")), take(&mut item, "arguments"), content)
            }
            _ => return,
        };
        if self.steps.has_call(&id) {
            // Its output is in an item. A long command's status is only here, since its call returned early.
            self.steps.add_within_reply(Piece::Result { id, content: String::new(), failed });
        } else if let Some(script) = &self.script {
            let arguments = if let Value::Object(arguments) = arguments { arguments } else { Map::new() };
            self.steps
                .add_inner_call(script, Call { tool_call_id: id.clone(), function_name: name, arguments });
            self.steps.add_within_reply(Piece::Result { id, content: words(content), failed });
        }
    }

    /// A running count. It is repeated when nothing new was used.
    fn add_count(&mut self, mut info: Value) {
        let total = take(&mut info, "total_token_usage");
        if self.has_usage_rows || total.is_null() || total == self.last_total {
            return;
        }
        self.last_total = total;
        let usage = messages::usage(&info["last_token_usage"]);
        match self
            .steps
            .steps
            .last_mut()
            .filter(|step| step.source == Source::Agent && step.metrics.is_none())
        {
            Some(step) => meter(step, usage, None),
            None => self.early_usage = usage,
        }
    }

    fn embed(&mut self, call: &str, child: &str, out: &mut Out) {
        if let Some(place) = self.waiting.iter().position(|waiting| waiting.id == child) {
            let helper = read_file(self.waiting.remove(place), out);
            self.steps.embed(Some(call), helper);
        }
    }
}
