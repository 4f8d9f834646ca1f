//! What people keep having to tell the agent.

use std::fmt::Write;

use lorimer_core::text::{count, fence, one_line};
use lorimer_engine::{EngineError, brief};
use minijinja::context;
use serde::Deserialize;

use super::{Consultant, Rules, stands_in};
use crate::agent_files::AgentFiles;
use crate::finding::{Finding, Kind};
use crate::sessions::{MAX_EVIDENCE, Session, addition};

/// How much of people's messages the model is shown, the newest sessions' first.
const MAX_CHARS: usize = 80_000;
const MESSAGE_CHARS: usize = 400;

#[derive(Deserialize)]
struct Answer {
    corrections: Vec<Correction>,
}

#[derive(Deserialize)]
struct Correction {
    instruction: String,
    messages: Vec<Cited>,
    /// The rule that says so already.
    rule: Option<usize>,
}

#[derive(Deserialize)]
struct Cited {
    message: usize,
    quote: String,
}

/// Something that a person wrote once the agent had begun.
struct Message<'a> {
    session: &'a Session,
    step: usize,
    text: String,
}

pub(super) async fn find(
    consultant: &Consultant<'_>,
    rules: &Rules<'_>,
    files: &AgentFiles,
    sessions: &[Session],
) -> Result<Vec<Finding>, EngineError> {
    let (mut messages, mut listing, mut shown) = (Vec::new(), String::new(), 0);
    for session in sessions.iter().filter(|session| !session.follow_ups().is_empty()) {
        if listing.len() > MAX_CHARS {
            break;
        }
        shown += 1;
        let _ = writeln!(listing, "\n=== Session {shown} ===");
        for (step, text) in session.follow_ups() {
            let text = one_line(text, MESSAGE_CHARS);
            let _ = writeln!(listing, "[{}] {text}", messages.len() + 1);
            messages.push(Message { session, step: *step, text });
        }
    }
    if shown < 2 {
        return Ok(Vec::new());
    }
    let values = context! { rules => (rules.len() > 0).then_some(&rules.listing), messages => fence(listing.trim_start()) };
    let answer: Option<Answer> =
        consultant.ask("repeated corrections", &brief::render(include_str!("corrections.md"), values)?).await;
    let finding = |correction: Correction| {
        let quoted = correction.messages.iter().map(|Cited { message, quote }| {
            let cited = messages.get(message.checked_sub(1)?).filter(|it| stands_in(quote, &it.text))?;
            Some((*message, cited, quote))
        });
        let mut quoted = consultant.checked(quoted.collect::<Option<Vec<_>>>())?;
        quoted.sort_by_key(|(number, ..)| *number);
        quoted.dedup_by(|a, b| std::ptr::eq(a.1.session, b.1.session));
        let (instruction, said) =
            (one_line(&correction.instruction, 300), correction.rule.and_then(|it| rules.cite(it, None)));
        let mut summary =
            format!("People corrected the agent alike in {}: {instruction}", count(quoted.len(), "session"));
        summary.extend(said.as_ref().map(|rule| format!(" {} says so already.", rule.place())));
        let sessions = quoted.iter().map(|(_, message, _)| message.session);
        let edit = addition(files, sessions, ("Conventions", instruction.clone()), &[&instruction])
            .filter(|_| said.is_none());
        let evidence = quoted
            .iter()
            .take(MAX_EVIDENCE)
            .map(|(_, it, quote)| it.session.cite(it.step, quote))
            .chain(said);
        let is_repeated = quoted.len() > 1 && !instruction.is_empty();
        is_repeated
            .then(|| Finding::new(Kind::RepeatedCorrection, summary, evidence.collect()).with_edits(edit))
    };
    Ok(answer.into_iter().flat_map(|answer| answer.corrections).filter_map(finding).collect())
}
