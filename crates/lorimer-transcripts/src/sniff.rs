//! Tells a file's format from its first records.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use lorimer_core::InputError;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::records::{Record, Records};
use crate::{Format, chat, opencode};

/// A file whose format is not clear after this many records has none.
const MAX_RECORDS: usize = 40;

/// What the start of a file says of it.
#[derive(Default)]
pub(crate) struct Head {
    pub format: Format,
    /// The session, or the sub-agent, that it holds.
    pub id: Option<String>,
    /// The session that started it.
    pub parent: Option<String>,
    /// It holds one request, so its conversation may go on in the next file.
    pub is_one_request: bool,
    /// It holds finished conversations and nothing else, as a file of examples does.
    pub may_be_examples: bool,
    pub is_database: bool,
    /// It is what Codex or OpenCode printed as it ran.
    pub is_events: bool,
}

/// The format of a file that records what an agent or a model did, and so is not a file of examples.
pub fn log_format(path: &Path) -> Option<Format> {
    sniff(path).ok().flatten().filter(|head| !head.may_be_examples).map(|head| head.format)
}

/// `None` for JSON of another kind, and an error if no record could be read.
pub(crate) fn sniff(path: &Path) -> Result<Option<Head>, InputError> {
    let mut magic = [0; 16];
    if path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == *b"SQLite format 3\0"
    {
        let head = Head { format: Format::OpenCode, is_database: true, ..Head::default() };
        return Ok(opencode::is_database(path)?.then_some(head));
    }
    let (mut records, mut damage, mut is_json) = (Records::open(path)?.take(MAX_RECORDS), None, false);
    let (mut has_user, mut has_assistant) = (false, false);
    while let Some(record) = records.next() {
        let fields = record.as_ref().map_err(Clone::clone).and_then(|it| it.parse("a JSON object"));
        let (Ok(record), Ok(fields)) = (&record, fields.as_ref()) else {
            damage = damage.or(fields.err());
            continue;
        };
        is_json = true;
        let fields = Fields(fields);
        if let Some(mut head) = head(record, &fields) {
            head.is_one_request = head.format == Format::Chat && records.next().is_none();
            return Ok(Some(head));
        }
        let role = fields.text("role").filter(|_| fields.has("content"));
        has_user |= role.as_deref() == Some("user");
        has_assistant |= role.as_deref() == Some("assistant");
        if has_user && has_assistant {
            return Ok(Some(Head { format: Format::Chat, ..Head::default() }));
        }
    }
    damage.filter(|_| !is_json).map_or(Ok(None), Err)
}

/// A record's fields, unparsed.
struct Fields<'a>(&'a HashMap<String, &'a RawValue>);

impl Fields<'_> {
    fn raw(&self, name: &str) -> &str {
        self.0.get(name).map_or("", |value| value.get())
    }

    fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    fn value(&self, name: &str) -> Value {
        serde_json::from_str(self.raw(name)).unwrap_or_default()
    }

    fn text(&self, name: &str) -> Option<String> {
        serde_json::from_str(self.raw(name)).ok()
    }
}

fn head(record: &Record, fields: &Fields) -> Option<Head> {
    let of = |format| Some(Head { format, ..Head::default() });
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let kind = fields.text("type").unwrap_or_default();
    if fields.raw("schema_version").starts_with("\"ATIF-") || (fields.has("agent") && fields.has("steps")) {
        return of(Format::Atif);
    }
    if fields.has("resourceSpans") || fields.has("resource_spans") {
        return of(Format::Otel);
    }
    if kind == "session_meta" {
        let meta = fields.value("payload");
        let spawn = &meta["source"]["subagent"]["thread_spawn"];
        let parent = text(&meta["parent_thread_id"]).or(text(&spawn["parent_thread_id"]));
        return Some(Head { format: Format::Codex, id: text(&meta["id"]), parent, ..Head::default() });
    }
    if kind == "thread.started" && fields.has("thread_id") {
        return Some(Head { format: Format::Codex, is_events: true, ..Head::default() });
    }
    if fields.has("sessionID") && fields.has("part") {
        return Some(Head { format: Format::OpenCode, is_events: true, ..Head::default() });
    }
    if let Some(session) = fields.text("sessionId").or(fields.text("session_id"))
        && !kind.is_empty()
    {
        let is_turn = matches!(&*kind, "user" | "assistant") && fields.raw("message").starts_with('{');
        if is_turn || fields.has("parentUuid") || fields.has("leafUuid") || kind == "queue-operation" {
            let (id, parent) = match fields.text("agentId").filter(|_| fields.raw("isSidechain") == "true") {
                Some(agent) => (Some(agent), Some(session)),
                // What it printed has its sub-agents' rows already.
                None if fields.has("session_id") => (Some(format!("{session}-printed")), None),
                None => (Some(session), None),
            };
            return Some(Head { format: Format::ClaudeCode, id, parent, ..Head::default() });
        }
    }
    let info = fields.value("info");
    if fields.has("messages") && info["id"].as_str().is_some_and(|id| id.starts_with("ses")) {
        let (id, parent) = (text(&info["id"]), text(&info["parentID"]));
        return Some(Head { format: Format::OpenCode, id, parent, ..Head::default() });
    }
    let is_by_gh =
        |name| ["\"authorAssociation\"", "\"submittedAt\""].iter().any(|it| fields.raw(name).contains(it));
    let is_of_pull = |name| fields.raw(name).contains("/pull/") && fields.has("body");
    if ["reviews", "latestReviews", "comments"].into_iter().any(is_by_gh)
        || ["pull_request_url", "headRefName", "diff_hunk"].into_iter().any(|name| fields.has(name))
        || (fields.has("reviews") && fields.has("title") && fields.has("number"))
        || (is_of_pull("html_url") && fields.has("user"))
        || (is_of_pull("url") && fields.has("title"))
    {
        return of(Format::Review);
    }
    let may_be_request = chat::REQUEST_KEYS.iter().chain(&["messages", "input"]).any(|name| fields.has(name));
    let may_be_examples = chat::may_be_example(may_be_request.then(|| record.parse("").ok())??)?;
    Some(Head { format: Format::Chat, may_be_examples, ..Head::default() })
}
