//! The summaries that an editor gets in place of traces, under `view = "summaries"`.

use lorimer_core::chat::{Message, Request};
use lorimer_core::spend::Role;
use lorimer_core::task::Example;
use lorimer_core::trace::Tracer;
use lorimer_core::{Digest, text};
use lorimer_gateway::{CallError, Scope};
use minijinja::context;

use super::facts::{Facts, Sampled, sample};
use crate::brief::{reader, render};
use crate::contest::Contest;
use crate::{EngineError, Halt, transcript};

const FAILING_SHOWN: usize = 8;
const PASSING_SHOWN: usize = 2;
const CHARS_EACH: usize = 5000;

/// The editor model's summary of a candidate's rollouts. With no such model, code's counts stand in.
pub(super) async fn summarise(contest: &Contest<'_>, number: usize) -> Result<String, EngineError> {
    let (engine, facts) = (contest.engine, Facts::of(contest, number)?);
    let counts = format!(
        "Counts made by code. All but the first two count only rollouts that fell short.\n\n{}\n",
        text::fence(&format!("{:#}", serde_json::json!(facts)))
    );
    if reader(&engine.project.config).is_none() {
        engine.warn("there is no [models.editor] that Lorimer can call, so counts made by code stand in for the summaries");
        return Ok(counts);
    }
    let (passing, failing): (Vec<_>, Vec<_>) =
        sample(contest, number)?.into_iter().partition(|it| it.1.outcome.score >= Some(1.0));
    let show = |(task, record, execution): &Sampled| {
        let task = Example { input: task.visible.input.clone(), target: task.hidden.target.clone() };
        text::fence(&text::clip(&transcript::rollout(record, &task, Some(execution)), CHARS_EACH))
    };
    let rollouts: Vec<_> =
        failing.iter().take(FAILING_SHOWN).chain(passing.iter().take(PASSING_SHOWN)).map(show).collect();
    let request =
        Request::new(vec![Message::user(render(include_str!("summary.md"), context! { facts, rollouts })?)]);
    let key = Digest::of(["summary"]);
    let session =
        engine.gateway.session(Scope { role: Role::Editor, record: key, owner: key }, Tracer::default());
    match engine.unless_interrupted(session.call(&request)).await? {
        Ok(reply) => Ok(format!("A model's summary:\n\n{}\n\n{counts}", text::fence(&reply.message.content))),
        Err(CallError::Rejected { .. }) => Ok(counts),
        Err(CallError::Outage(cause)) => Err(Halt::Outage(cause).into()),
        Err(CallError::Stop(stop)) => Err(Halt::from(stop).into()),
    }
}
