//! The patcher's one call, and what earlier runs cost.

use std::collections::BTreeMap;

use lorimer_core::Digest;
use lorimer_core::chat::{Reply, Request};
use lorimer_core::spend::{Role, Spend};
use lorimer_core::task::Visible;
use lorimer_core::trace::Tracer;
use lorimer_engine::archive::Account;
use lorimer_engine::{Engine, EngineError, Halt};
use lorimer_gateway::{CallError, Scope};

/// The patcher's reply or its outage, and what the call cost.
pub struct Asked {
    /// The reply, or why there is none.
    pub reply: Result<Reply, String>,
    pub outage: bool,
    pub spend: Spend,
}

/// Calls the patcher. Replies are reused across runs, except for test tasks, on which a verdict may rest. A different
/// `seed` gives a new sample.
pub async fn ask_patcher(
    engine: &Engine,
    task: &Visible,
    request: &Request,
    seed: u64,
) -> Result<Asked, EngineError> {
    engine.check_interrupt()?;
    let is_shared = engine.replays() && !engine.project.is_test_task(task.id);
    let run = if is_shared { String::new() } else { engine.run.name() };
    let key = engine.in_epoch(Digest::of([b"patch", &task.id.0[..], &seed.to_le_bytes(), run.as_bytes()]));
    let session =
        engine.gateway.session(Scope { role: Role::Patcher, record: key, owner: key }, Tracer::default());
    let reply = engine.unless_interrupted(session.call(request)).await?;
    let outage = matches!(reply, Err(CallError::Outage(_)));
    let reply = match reply {
        Err(CallError::Stop(stop)) => return Err(Halt::from(stop).into()),
        reply => reply.map_err(|error| error.to_string()),
    };
    engine.pass_on_warnings();
    Ok(Asked { reply, outage, spend: session.tally().spend })
}

/// What each of these runs cost. Unknown names are skipped, since a playbook may come from another project.
pub fn bills<'a>(
    engine: &Engine,
    runs: impl IntoIterator<Item = &'a String>,
) -> Result<BTreeMap<String, Account>, EngineError> {
    let found = runs.into_iter().filter_map(|name| engine.archive.run_named(name).ok());
    found.map(|run| Ok((run.name(), engine.archive.bill(run.id)?.total))).collect()
}
