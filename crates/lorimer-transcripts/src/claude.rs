//! Claude Code's sessions, as it keeps them under `projects/` or prints them with `--output-format stream-json`.
//!
//! A row holds one block of a message, and each block of a reply repeats that reply's tokens. A sub-agent has a file
//! of its own, or in a stream and in early versions, rows among its parent's.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};

use lorimer_core::atif::Source;
use lorimer_core::{Digest, InputError};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::find::MAX_DEPTH;
use crate::input::{Out, Session};
use crate::messages::{self, Piece, items, take, words};
use crate::records::{Record, Records};
use crate::steps::{Steps, meter};
use crate::transcript::time;

const AGENT: &str = "claude-code";
const WHAT: &str = "a row of a Claude Code session";
/// How the result of a call starts when the user declined it.
const DECLINED: &str = "The user doesn't want to";
/// What the user then typed comes after this.
const REASON: &str = "the user said:\n";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Row<'a> {
    #[serde(rename = "type", borrow, default)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    message: Option<&'a RawValue>,
    #[serde(borrow)]
    attachment: Option<&'a RawValue>,
    /// An attachment as the model was sent it.
    #[serde(borrow)]
    rendered: Option<&'a RawValue>,
    #[serde(borrow)]
    tool_use_result: Option<&'a RawValue>,
    uuid: Option<String>,
    session_id: Option<String>,
    /// In a fork, the session in which the reply was made.
    request_session_id: Option<String>,
    #[serde(borrow)]
    forked_from: Option<&'a RawValue>,
    #[serde(rename = "parent_tool_use_id")]
    parent_call: Option<String>,
    #[serde(default)]
    timestamp: Value,
    cwd: Option<String>,
    git_branch: Option<String>,
    #[serde(default)]
    version: Value,
    is_sidechain: Option<bool>,
    is_meta: Option<bool>,
    is_synthetic: Option<bool>,
    is_compact_summary: Option<bool>,
    is_api_error_message: Option<bool>,
    prompt_source: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Started {
    agent_id: Option<String>,
    agent_type: Option<String>,
    tool_use_id: Option<String>,
}

/// A sub-agent's file that no call has claimed yet, with what the file beside it says.
type Waiting<'a> = Vec<(&'a Session, Started)>;

/// One agent's rows so far.
struct Reader {
    steps: Steps,
    /// The id of the last reply.
    reply: Option<String>,
}

pub(crate) fn read(session: &Session, out: &mut Out) {
    let mut waiting: Waiting = session.children.iter().map(|child| (child, about(child))).collect();
    let mut steps = read_file(session, about(session), &mut waiting, 0, out);
    while !waiting.is_empty() {
        let (child, started) = waiting.remove(0);
        let helper = read_file(child, started, &mut waiting, 1, out);
        steps.emit_if_full(out);
        steps.embed(None, helper);
    }
    steps.emit(out);
}

fn about(session: &Session) -> Started {
    let record = Records::open(&session.path.with_extension("meta.json")).ok().and_then(|mut it| it.next());
    record.and_then(|record| record.ok()?.parse("").ok()).unwrap_or_default()
}

fn read_file(
    session: &Session,
    started: Started,
    waiting: &mut Waiting,
    depth: usize,
    out: &mut Out,
) -> Steps {
    let mut main =
        Reader::new(started.agent_type.as_deref().unwrap_or(AGENT), &session.id, session.is_sub_agent, out);
    // The sub-agents among its rows, by the call that started each.
    let (mut inner, mut seen) = (BTreeMap::<Option<String>, Reader>::new(), HashSet::new());
    out.each_record(&session.path, |record, out| {
        let row: Row = record.parse(WHAT)?;
        let is_step = matches!(&*row.kind, "user" | "assistant" | "attachment" | "system");
        // Compaction writes some rows a second time.
        if !is_step || row.uuid.as_ref().is_some_and(|uuid| !seen.insert(Digest::of([uuid]))) {
            return Ok(());
        }
        if !session.is_sub_agent && (row.parent_call.is_some() || row.is_sidechain == Some(true)) {
            let id = format!(
                "{}.{}",
                session.id,
                row.parent_call.as_ref().or(row.uuid.as_ref()).map_or("", |it| it)
            );
            let helper =
                inner.entry(row.parent_call.clone()).or_insert_with(|| Reader::new(AGENT, &id, true, out));
            return helper.add(record, row, out).map(drop);
        }
        // Early versions began a resumed session with the rows of the old one.
        if let Some(id) =
            row.session_id.as_ref().filter(|id| !session.is_sub_agent && **id != main.steps.session)
        {
            std::mem::replace(&mut main, Reader::new(AGENT, id, false, out)).steps.emit(out);
        }
        let result = row.tool_use_result.filter(|_| !waiting.is_empty());
        let agent = result.and_then(|it| serde_json::from_str::<Started>(it.get()).ok()?.agent_id);
        for call in main.add(record, row, out)? {
            let is_its = |(child, started): &(&Session, Started)| {
                started.tool_use_id.as_ref() == Some(&call) || agent.as_ref() == Some(&child.id)
            };
            if let Some(place) = waiting.iter().position(is_its).filter(|_| depth < MAX_DEPTH) {
                let (child, started) = waiting.remove(place);
                main.steps.embed(Some(&call), read_file(child, started, waiting, depth + 1, out));
            }
        }
        Ok(())
    });
    inner.into_iter().for_each(|(call, helper)| main.steps.embed(call.as_deref(), helper.steps));
    main.steps
}

impl Reader {
    fn new(agent: &str, id: &str, is_sub_agent: bool, out: &Out) -> Self {
        let mut steps = Steps::new(agent, id, out.source());
        steps.about.is_fragment = is_sub_agent;
        Self { steps, reply: None }
    }

    /// Returns the calls that the row answers.
    fn add(&mut self, record: &Record, mut row: Row, out: &mut Out) -> Result<Vec<String>, InputError> {
        let parse = |raw: Option<&RawValue>| {
            let value = raw.map_or(Ok(Value::Null), |raw| serde_json::from_str(raw.get()));
            value.map_err(|_| record.error("it nests more than the limit of 127 deep"))
        };
        let Steps { about, agent, .. } = &mut self.steps;
        about.folder = about.folder.take().or(row.cwd.take());
        about.branch =
            about.branch.take().or(row.git_branch.take().filter(|it| !it.is_empty() && it != "HEAD"));
        about.started = about.started.take().or_else(|| time(&row.timestamp));
        if agent.version.is_empty() {
            agent.version = words(row.version.take());
        }
        let answered = match &*row.kind {
            "assistant" => {
                self.add_reply(parse(row.message)?, &row, out);
                Vec::new()
            }
            "user" => self.add_turn(parse(row.message)?, &row),
            _ => {
                let is_queued = row.attachment.is_some_and(|it| it.get().contains("queued_command"));
                self.add_attachment(parse(row.attachment.filter(|_| is_queued))?, parse(row.rendered)?);
                Vec::new()
            }
        };
        let is_from_another = row.request_session_id.is_some() && row.request_session_id != row.session_id;
        if is_from_another || row.forked_from.is_some() {
            self.steps.mark_copied();
        }
        Ok(answered)
    }

    fn add_reply(&mut self, mut message: Value, row: &Row, out: &mut Out) {
        if row.is_api_error_message == Some(true) || message["model"] == "<synthetic>" {
            return self.steps.add(Piece::Text(Source::System, words(take(&mut message, "content"))));
        }
        let id = message["id"].as_str().map(str::to_owned);
        if id.is_none() || id != self.reply {
            self.steps.end_reply();
            self.steps.emit_if_full(out);
        }
        self.reply = id;
        self.steps.agent.model_name = message["model"].as_str().map(str::to_owned);
        let (usage, mut pieces) = (messages::usage(&message["usage"]), Vec::new());
        messages::read(message, Source::Agent, &mut pieces);
        pieces.into_iter().for_each(|piece| self.steps.add_within_reply(piece));
        let step = self.steps.reply();
        if !step.is_copied_context {
            meter(step, usage, None);
        }
    }

    fn add_turn(&mut self, message: Value, row: &Row) -> Vec<String> {
        let is_injected = [row.is_meta, row.is_synthetic, row.is_compact_summary].contains(&Some(true))
            || row.prompt_source.as_deref() == Some("system");
        let (mut pieces, mut answered) = (Vec::new(), Vec::new());
        messages::read(message, Source::User, &mut pieces);
        for piece in pieces {
            match piece {
                // A tool may end before the reply that called it does.
                Piece::Result { id, content, failed } => {
                    let is_declined = failed && content.starts_with(DECLINED);
                    let reason = content.split_once(REASON).filter(|_| is_declined);
                    let reason =
                        reason.map(|(_, said)| said.split("\n\nNote: ").next().unwrap_or(said).to_owned());
                    answered.push(id.clone());
                    self.steps.add_within_reply(Piece::Result {
                        id,
                        content,
                        failed: failed && !is_declined,
                    });
                    reason
                        .into_iter()
                        .for_each(|it| self.steps.add_within_reply(Piece::Text(Source::User, it)));
                }
                piece if is_injected => self.steps.add_within_reply(piece.injected()),
                piece => self.steps.add(piece),
            }
        }
        answered
    }

    /// `queued` is the attachment if it may be what the user typed while the agent was working.
    fn add_attachment(&mut self, mut queued: Value, rendered: Value) {
        let is_typed = queued["type"] == "queued_command"
            && queued["commandMode"].as_str().is_none_or(|mode| mode == "prompt")
            && queued["isMeta"] != true;
        let mut pieces = Vec::new();
        if is_typed {
            messages::read(words(take(&mut queued, "prompt")).into(), Source::User, &mut pieces);
        } else {
            items(rendered)
                .into_iter()
                .for_each(|message| messages::read(message, Source::System, &mut pieces));
        }
        for piece in pieces {
            if let Piece::Text(Source::System, text) = &piece
                && self.steps.about.commit.is_none()
                && text.contains("at the start of the conversation")
            {
                let commits = text.split_once("\nRecent commits:\n").map_or("", |(_, commits)| commits);
                let hash = commits.split(' ').next().filter(|it| it.len() >= 4);
                let hash = hash.filter(|hash| hash.chars().all(|c| c.is_ascii_hexdigit()));
                self.steps.about.commit = hash.map(str::to_owned);
            }
            self.steps.add_within_reply(piece);
        }
    }
}
