//! The patcher's one call, and the checks that a patched harness must pass.

use std::collections::BTreeMap;
use std::sync::Arc;

use lorimer_core::Digest;
use lorimer_core::chat::{Reply, Request};
use lorimer_core::harness::Harness;
use lorimer_core::spend::{Role, Spend};
use lorimer_core::task::Visible;
use lorimer_core::trace::Tracer;
use lorimer_gateway::{CallError, Scope};
use lorimer_runtime::processors::{Entry, OptionDoc};
use lorimer_runtime::variants::FILE_NAME as VARIANTS_FILE;
use lorimer_runtime::{Prepared, Runner, Spec};

use super::Adaptation;
use crate::report::Account;
use crate::{Engine, EngineError, Halt, Project, editor};

/// The patcher's reply or its outage, and what the call cost.
pub struct Asked {
    /// Or why there is none.
    pub reply: Result<Reply, String>,
    pub outage: bool,
    pub spend: Spend,
}

/// What a patcher needs to know of the harness's runner. A program's source speaks for itself.
pub fn guide(project: &Project, spec: &Spec) -> String {
    let line = |it: Entry| {
        let option = |it: &OptionDoc| {
            format!("{} = {}", it.name, it.default.as_ref().unwrap_or(&format!("<{}>", it.kind)))
        };
        let options: Vec<String> = it.options.iter().map(option).collect();
        let options =
            if options.is_empty() { String::new() } else { format!(" (`{}`)", options.join("`, `")) };
        // A table's keys cannot be guessed from its default.
        let tables = it
            .options
            .iter()
            .filter(|it| it.kind.contains("table"))
            .map(|it| format!(" `{}`: {}", it.name, it.doc));
        let needs = [(it.needs.tools, " Needs tools."), (it.needs.pool, " Needs examples.")];
        let more: String = tables.chain(needs.iter().filter(|it| it.0).map(|it| it.1.to_owned())).collect();
        format!("- `{}`{options}: {}{more}\n", it.name, it.summary.replace('\n', " "))
    };
    match spec.runner {
        Runner::Command => String::new(),
        Runner::Builtin => {
            let useful = editor::processors().into_iter().filter(|it| !it.observes && !it.needs.second_model);
            format!(
                "{}\n{}\n{}",
                editor::BUILTIN_GUIDE,
                useful.map(line).collect::<String>(),
                include_str!("example.md")
            )
        }
        Runner::Codex | Runner::Claude | Runner::Opencode => editor::guide(project),
    }
}

impl Engine {
    /// A reply that any run has paid for is not paid for again, but for a test task's, on which a verdict may rest.
    /// Another `seed` is another sample.
    pub async fn ask_patcher(
        &self,
        task: &Visible,
        request: &Request,
        seed: u64,
    ) -> Result<Asked, EngineError> {
        self.check_interrupt()?;
        let is_shared = self.options.replay && !self.project.test.iter().any(|it| it.visible.id == task.id);
        let run = if is_shared { String::new() } else { self.run.name() };
        let key = self.in_epoch(Digest::of([b"patch", &task.id.0[..], &seed.to_le_bytes(), run.as_bytes()]));
        let session =
            self.gateway.session(Scope { role: Role::Patcher, record: key, owner: key }, Tracer::default());
        let reply = self.unless_interrupted(session.call(request)).await?;
        let outage = matches!(reply, Err(CallError::Outage(_)));
        let reply = match reply {
            Err(CallError::Stop(stop)) => return Err(Halt::from(stop).into()),
            reply => reply.map_err(|error| error.to_string()),
        };
        self.pass_on_warnings();
        Ok(Asked { reply, outage, spend: session.tally().spend })
    }

    /// Holds a patched harness to the rules for any editor's, and sees that it loads. The inner error is its fault.
    pub async fn vet(
        &self,
        base: &Harness,
        patched: &Harness,
    ) -> Result<Result<Arc<Prepared>, String>, EngineError> {
        if let Some((_, reason, _)) = self.breach(base, patched)? {
            return Ok(Err(reason));
        }
        // Its members would escape the rules above.
        if patched.files().contains_key(VARIANTS_FILE) {
            return Ok(Err(format!("it writes {VARIANTS_FILE}")));
        }
        let loaded = match self.prepare(patched)? {
            Ok(prepared) => {
                self.unless_interrupted(self.runtime.load_check(&prepared)).await??.map(|()| prepared)
            }
            Err(error) => Err(error.to_string()),
        };
        self.check_interrupt()?;
        Ok(loaded.map_err(|cause| format!("it does not load: {cause}")))
    }

    /// Those that this run has kept.
    pub fn adaptations(&self) -> Result<Vec<Adaptation>, EngineError> {
        self.archive.adaptations(self.run.id)
    }

    pub fn keep_adaptation(&self, adaptation: &Adaptation) -> Result<(), EngineError> {
        self.archive.put_adaptation(self.run.id, adaptation)
    }

    /// What each of these runs cost. A playbook may name one of another project's.
    pub fn bills<'a>(
        &self,
        runs: impl IntoIterator<Item = &'a String>,
    ) -> Result<BTreeMap<String, Account>, EngineError> {
        let found = runs.into_iter().filter_map(|name| self.archive.run_named(name).ok());
        found.map(|run| Ok((run.name(), self.archive.bill(run.id)?.total))).collect()
    }
}
