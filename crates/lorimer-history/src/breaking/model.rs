//! A model's two parts in breaking code: proposing breaks, and wording their reports. Code checks both.

use std::cell::Cell;

use lorimer_core::chat::{Message, Request};
use lorimer_core::spend::Role;
use lorimer_core::trace::Tracer;
use lorimer_core::{Digest, answer, text};
use lorimer_engine::EngineError;
use lorimer_engine::brief::render;
use lorimer_gateway::{CallError, Gateway, Scope};
use minijinja::context;
use serde::Deserialize;

use super::edits::Edit;
use super::functions::Function;
use super::original::Source;
use super::report::{Place, Report};
use crate::Pass;

const MAX_PROPOSALS: usize = 3;
const MAX_LINES: usize = 10;
const MAX_FUNCTION_BYTES: usize = 12_000;
const EVIDENCE_CHARS: usize = 6000;

#[derive(Deserialize)]
struct Proposal {
    old: String,
    new: String,
}

pub(super) struct Model<'a> {
    pass: &'a Pass<'a>,
    has_stopped: Cell<bool>,
}

impl<'a> Model<'a> {
    pub fn new(pass: &'a Pass<'a>) -> Self {
        Self { pass, has_stopped: Cell::new(false) }
    }

    /// Breaks of one function, if the user offered a model for that and it has not been asked about `unit` before.
    pub async fn propose(
        &self,
        source: &Source,
        function: &Function,
        unit: &str,
    ) -> Result<Vec<Edit>, EngineError> {
        let code = &source.text[function.span.clone()];
        let is_wanted = |_: &&Gateway| {
            code.len() <= MAX_FUNCTION_BYTES
                && !self.has_stopped.get()
                && self.pass.record.borrow_mut().ask(unit)
        };
        let Some(gateway) = self.pass.drafting.break_with.as_ref().filter(is_wanted) else {
            return Ok(Vec::new());
        };
        let values = context! { most => MAX_PROPOSALS, lines => MAX_LINES, path => source.path, code => text::fence(code) };
        let reply = self.ask(gateway, render(include_str!("propose.md"), values)?).await?.unwrap_or_default();
        let proposals: Vec<Proposal> =
            answer::json(&reply).and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
        let comments = |text: &str| [source.language.comment(), "/*"].map(|mark| text.matches(mark).count());
        let edit = |Proposal { old, new }: Proposal| {
            let is_small = old.lines().count().max(new.lines().count()) <= MAX_LINES;
            let adds_comment = comments(&new).iter().zip(comments(&old)).any(|(new, old)| *new > old);
            let is_fit =
                is_small && !adds_comment && old != new && !old.is_empty() && code.matches(&old).count() == 1;
            let start = function.span.start + code.find(&old).filter(|_| is_fit)?;
            Some(Edit { range: start..start + old.len(), text: new })
        };
        Ok(proposals.into_iter().take(MAX_PROPOSALS).filter_map(edit).collect())
    }

    /// Opens the report in a user's words. The model is shown what the tests print, and never the break.
    pub async fn describe(
        &self,
        report: &mut Report,
        output: &str,
        place: &Place<'_>,
    ) -> Result<(), EngineError> {
        let Some(gateway) = &self.pass.drafting.reword else { return Ok(()) };
        let evidence =
            text::fence(&format!("{}\n\n{}", report.cases.join("\n"), text::clip(output, EVIDENCE_CHARS)));
        let reply = self.ask(gateway, render(include_str!("describe.md"), context! { evidence })?).await?;
        report.words = reply.filter(|it| !place.is_named_in(it)).map(|it| text::printable(it.trim()));
        Ok(())
    }

    /// `None` if there is no whole reply. Drafting then goes on without one.
    async fn ask(&self, gateway: &Gateway, prompt: String) -> Result<Option<String>, EngineError> {
        if self.has_stopped.get() {
            return Ok(None);
        }
        let key = Digest::of(["break"]);
        let session =
            gateway.session(Scope { role: Role::Editor, record: key, owner: key }, Tracer::default());
        let reply = session.call(&Request::new(vec![Message::user(prompt)])).await;
        self.pass.charge(session.tally().spend, gateway)?;
        if let Err(error) = &reply {
            self.has_stopped.set(matches!(error, CallError::Stop(_)));
            let next =
                if self.has_stopped.get() { "\nCode is broken without a model from here on." } else { "" };
            self.pass.drafting.progress.warn(&format!("the model gave no reply: {error}{next}"));
        }
        Ok(reply.ok().filter(|it| it.ending.is_complete()).map(|it| it.message.content))
    }
}
