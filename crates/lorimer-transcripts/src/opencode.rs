//! OpenCode's sessions, in its database `opencode.db` or as `opencode export` prints one.
//!
//! Both hold messages that are made of parts. The database also holds credentials, in tables that are never read.

use std::collections::HashMap;
use std::path::Path;

use lorimer_core::atif::{Call, Source};
use lorimer_core::chat::Usage;
use lorimer_core::{Digest, InputError};
use rusqlite::{Connection, OpenFlags};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use crate::find::MAX_DEPTH;
use crate::injected;
use crate::input::{Content, Out, Session};
use crate::messages::{Piece, items, take, take_any, words};
use crate::steps::{Steps, meter};
use crate::transcript::time;

#[derive(Deserialize)]
struct Export<'a> {
    info: Value,
    #[serde(borrow)]
    messages: Vec<&'a RawValue>,
}

/// Reads a sub-agent's session.
type Load<'a> = &'a dyn Fn(&Session, &mut Out) -> Steps;

struct Reader<'a> {
    steps: Steps,
    waiting: Vec<&'a Session>,
    load: Load<'a>,
    /// When the session was made, in milliseconds. A fork's older messages are copies.
    created: u64,
}

fn open(path: &Path) -> rusqlite::Result<Connection> {
    let flags =
        OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let name = path.to_string_lossy();
    // With no log beside it nobody has it open, and SQLite would leave a log of its own in the user's folder.
    let mode = if Path::new(&format!("{name}-wal")).exists() { "mode=ro" } else { "immutable=1" };
    let name = name.replace('%', "%25").replace('?', "%3f").replace('#', "%23");
    Connection::open_with_flags(format!("file:{name}?{mode}"), flags)
}

fn unreadable(path: &Path, error: &rusqlite::Error) -> InputError {
    let remedy = "If it is OpenCode's, save its sessions with `opencode export`, and give those.";
    InputError::new(format!("this database cannot be read: {error}"), remedy).in_file(path)
}

pub(crate) fn is_database(path: &Path) -> Result<bool, InputError> {
    let sql = "SELECT count(*) = 3 FROM sqlite_master WHERE name IN ('session', 'message', 'part')";
    open(path)
        .and_then(|db| db.query_row(sql, [], |row| row.get(0)))
        .map_err(|error| unreadable(path, &error))
}

/// Each session that is no sub-agent of another.
pub(crate) fn sessions(path: &Path) -> Result<Vec<Content>, InputError> {
    let sql = "SELECT id, (SELECT id FROM session AS parent WHERE parent.id = session.parent_id), parent_id NOT NULL,
                   id || time_updated
                   || (SELECT count(*) || ifnull(max(time_updated), '') FROM message WHERE session_id = session.id)
               FROM session ORDER BY time_created, id";
    let mut by_parent: HashMap<Option<String>, Vec<(String, bool, String)>> = HashMap::new();
    let mut list = || {
        let db = open(path)?;
        let mut statement = db.prepare(sql)?;
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            by_parent.entry(row.get(1)?).or_default().push((row.get(0)?, row.get(2)?, row.get(3)?));
        }
        Ok(())
    };
    list().map_err(|error| unreadable(path, &error))?;
    let roots = by_parent.get(&None).into_iter().flatten().map(|root| {
        let mut states = Vec::new();
        let session = family(path, root, &by_parent, 0, &mut states);
        Content::Row(session, Digest::of(states))
    });
    Ok(roots.collect())
}

/// A session with its sub-agents. Adds to `states` what tells when each last changed.
fn family<'a>(
    path: &Path,
    (id, is_sub_agent, state): &'a (String, bool, String),
    by_parent: &'a HashMap<Option<String>, Vec<(String, bool, String)>>,
    depth: usize,
    states: &mut Vec<&'a str>,
) -> Session {
    states.push(state);
    let children = by_parent.get(&Some(id.clone())).filter(|_| depth < MAX_DEPTH).into_iter().flatten();
    let children = children.map(|child| family(path, child, by_parent, depth + 1, states)).collect();
    Session { path: path.to_owned(), id: id.clone(), is_sub_agent: *is_sub_agent, children }
}

pub(crate) fn read_database(session: &Session, out: &mut Out) {
    if let Some(db) = out.check(open(&session.path).map_err(|error| unreadable(&session.path, &error))) {
        let mut steps = load_rows(&db, session, out);
        steps.about.source = format!("{} {}", out.source(), session.id);
        steps.emit(out);
    }
}

fn load_rows(db: &Connection, session: &Session, out: &mut Out) -> Steps {
    let load = |child: &Session, out: &mut Out| load_rows(db, child, out);
    let mut reader = Reader::new(session, &load, out);
    let mut read = || {
        let sql = "SELECT directory, version, time_created FROM session WHERE id = ?";
        reader.add_info(&db.query_row(sql, [&session.id], |row| {
            let (folder, version, created): (String, String, i64) = (row.get(0)?, row.get(1)?, row.get(2)?);
            Ok(json!({"directory": folder, "version": version, "time": {"created": created}}))
        })?);
        let mut messages =
            db.prepare("SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id")?;
        let mut parts = db.prepare("SELECT data FROM part WHERE message_id = ? ORDER BY id")?;
        let mut rows = messages.query([&session.id])?;
        while let Some(row) = rows.next()? {
            let (id, info): (String, String) = (row.get(0)?, row.get(1)?);
            let texts: Vec<String> = parts.query_map([&id], |row| row.get(0))?.collect::<Result<_, _>>()?;
            let mut values = [info].into_iter().chain(texts).map(|text| {
                let value = serde_json::from_str(&crate::records::without_half_characters(text));
                let damaged =
                    |_| InputError::new(format!("a part of message {id} is not JSON"), "Leave it out.");
                out.check(value.map_err(|error| damaged(error).in_file(&session.path))).unwrap_or_default()
            });
            let (info, parts) = (values.next().unwrap_or_default(), values.collect());
            reader.add(&info, parts, out);
        }
        Ok(())
    };
    if let Err(error) = read() {
        out.note(unreadable(&session.path, &error));
    }
    reader.finish(out)
}

pub(crate) fn read_export(session: &Session, out: &mut Out) {
    load_export(session, out).emit(out);
}

fn load_export(session: &Session, out: &mut Out) -> Steps {
    let mut reader = Reader::new(session, &load_export, out);
    out.each_record(&session.path, |record, out| {
        let export: Export = record.parse("an export of OpenCode")?;
        // Several exports may have been written to one file.
        if let Some(id) = export.info["id"].as_str().filter(|id| *id != reader.steps.session) {
            std::mem::replace(&mut reader.steps, Steps::new("opencode", id, out.source())).emit(out);
        }
        reader.add_info(&export.info);
        for message in export.messages {
            let message = serde_json::from_str(message.get());
            let mut message =
                message.map_err(|_| record.error("it nests more than the limit of 127 deep"))?;
            reader.add(&take(&mut message, "info"), items(take(&mut message, "parts")), out);
        }
        Ok(())
    });
    reader.finish(out)
}

/// What `opencode run --format json` prints: the agent's parts, without the prompt or the sub-agents.
pub(crate) fn read_events(path: &Path, out: &mut Out) {
    let session =
        Session { path: path.to_owned(), id: String::new(), is_sub_agent: false, children: Vec::new() };
    let mut reader = Reader::new(&session, &load_export, out);
    out.each_record(path, |record, out| {
        let mut event: Value = record.parse("an event of OpenCode")?;
        if let Some(id) = event["sessionID"].as_str().filter(|id| *id != reader.steps.session) {
            std::mem::replace(&mut reader.steps, Steps::new("opencode", id, out.source())).emit(out);
            reader.steps.about.started = time(&event["timestamp"]);
        }
        if !reader.steps.is_replying() {
            reader.steps.emit_if_full(out);
        }
        reader.add_agents(take(&mut event, "part"), out);
        Ok(())
    });
    reader.steps.emit(out);
}

impl<'a> Reader<'a> {
    fn new(session: &'a Session, load: Load<'a>, out: &Out) -> Self {
        let mut steps = Steps::new("opencode", &session.id, out.source());
        steps.about.is_fragment = session.is_sub_agent;
        Self { steps, waiting: session.children.iter().collect(), load, created: 0 }
    }

    fn add_info(&mut self, info: &Value) {
        self.steps.about.folder = info["directory"].as_str().map(str::to_owned);
        self.steps.about.started = time(&info["time"]["created"]);
        self.steps.agent.version = words(info["version"].clone());
        self.created = info["time"]["created"].as_u64().unwrap_or(0);
    }

    fn add(&mut self, info: &Value, parts: Vec<Value>, out: &mut Out) {
        self.steps.end_reply();
        self.steps.emit_if_full(out);
        if let Some(name) = info["agent"].as_str().filter(|_| self.steps.about.is_fragment) {
            name.clone_into(&mut self.steps.agent.name);
        }
        if info["role"] == "user" {
            parts.into_iter().for_each(|part| self.add_users(part));
        } else {
            self.steps.agent.model_name = info["modelID"].as_str().map(str::to_owned);
            parts.into_iter().for_each(|part| self.add_agents(part, out));
            // A reply that was cut off has no part that ends it.
            if self.steps.is_replying() {
                meter(self.steps.reply(), usage(&info["tokens"]), info["cost"].as_f64());
            }
            if let Some(error) = info["error"]["data"]["message"].as_str() {
                self.steps.add(Piece::Text(Source::System, error.to_owned()));
            }
        }
        if info["time"]["created"].as_u64().is_some_and(|created| created < self.created) {
            self.steps.mark_copied();
        }
    }

    fn add_users(&mut self, mut part: Value) {
        let text = match part["type"].as_str() {
            Some("text") if part["ignored"] != true => words(take(&mut part, "text")),
            Some("file") if part["mime"].as_str().is_some_and(|it| it.starts_with("image/")) => {
                "[image]".to_owned()
            }
            Some("subtask") => words(take(&mut part, "prompt")),
            _ => return,
        };
        // `opencode run` quotes an argument that has a space in it.
        let inner = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        let inner = inner.filter(|inner| inner.contains(' ') && !inner.replace("\\\"", "").contains('"'));
        let text = inner.map(|inner| inner.replace("\\\"", "\"")).unwrap_or(text);
        for (source, text) in injected::split(&text) {
            self.steps
                .add(Piece::Text(if part["synthetic"] == true { Source::System } else { source }, text));
        }
    }

    fn add_agents(&mut self, mut part: Value, out: &mut Out) {
        let text = words(take(&mut part, "text"));
        match part["type"].as_str().unwrap_or_default() {
            "text" if !text.is_empty() => self.steps.add(Piece::Text(Source::Agent, text)),
            "reasoning" if !text.is_empty() => self.steps.add(Piece::Reasoning(text)),
            "step-finish" => {
                meter(self.steps.reply(), usage(&part["tokens"]), part["cost"].as_f64());
                self.steps.end_reply();
            }
            "tool" => self.add_tool(part, out),
            _ => {}
        }
    }

    fn add_tool(&mut self, mut part: Value, out: &mut Out) {
        let (id, mut state) = (words(take(&mut part, "callID")), take(&mut part, "state"));
        let arguments = if let Value::Object(it) = take(&mut state, "input") { it } else { Map::new() };
        let function_name = words(take(&mut part, "tool"));
        self.steps.add(Piece::Call(Call { tool_call_id: id.clone(), function_name, arguments }));
        let content = words(take_any(&mut state, &["output", "error"]));
        let is_declined = content.starts_with("The user rejected permission");
        let feedback = content.split_once("with the following feedback: ").filter(|_| is_declined);
        let feedback = feedback.map(|(_, said)| Piece::Text(Source::User, said.to_owned()));
        let status = state["metadata"]["exit"].as_i64().unwrap_or(0);
        let failed = !is_declined && (state["status"] == "error" || status != 0);
        let result = Piece::Result { id: id.clone(), content, failed };
        [result].into_iter().chain(feedback).for_each(|piece| self.steps.add_within_reply(piece));
        if let Some(place) = self.waiting.iter().position(|child| state["metadata"]["sessionId"] == child.id)
        {
            let helper = (self.load)(self.waiting.remove(place), out);
            self.steps.embed(Some(&id), helper);
        }
    }

    fn finish(mut self, out: &mut Out) -> Steps {
        for child in self.waiting {
            self.steps.emit_if_full(out);
            self.steps.embed(None, (self.load)(child, out));
        }
        self.steps
    }
}

/// OpenCode counts cached and reasoning tokens apart from the others.
fn usage(tokens: &Value) -> Option<Usage> {
    let count = |value: &Value| value.as_u64().unwrap_or(0);
    let (read, written) = (count(&tokens["cache"]["read"]), count(&tokens["cache"]["write"]));
    Some(Usage {
        input_tokens: tokens["input"].as_u64()?.saturating_add(read).saturating_add(written),
        cached_tokens: read,
        cache_write_tokens: written,
        output_tokens: count(&tokens["output"]).saturating_add(count(&tokens["reasoning"])),
    })
}
