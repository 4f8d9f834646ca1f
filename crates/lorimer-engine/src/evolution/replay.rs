//! Replays a passing rollout through an edit's processors.

use lorimer_core::harness::Harness;
use lorimer_core::rollout::Execution;
use lorimer_core::spend::Role;
use lorimer_core::trace::Tracer;
use lorimer_core::{Digest, text};
use lorimer_gateway::Scope;
use lorimer_runtime::{Agent, Ended, Runner, Setting, Spec, Workspace};

use super::Attempt;
use crate::EngineError;
use crate::contest::Contest;

/// Whether a passing rollout still passes through an edit's processors.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Replayed {
    Holds,
    Breaks(String),
    /// The record cannot say, since the edit leaves it or the parent does not reproduce it.
    Unknown,
}

impl Contest<'_> {
    /// Why no rollout of `parent` can be replayed through `edit`, if none can.
    pub fn why_no_replay(&self, parent: usize, edit: usize) -> Result<Option<&'static str>, EngineError> {
        let (before, after) = (self.harness(parent)?, self.harness(edit)?);
        let (old, new) = (Spec::of(&before)?, Spec::of(&after)?);
        let scripts_differ = new.processors.iter().any(|it| it.script.is_some())
            && before.changed_paths(&after).iter().any(|path| path.ends_with(".py"));
        Ok(if old.runner != Runner::Builtin || new.runner != Runner::Builtin {
            Some("this runner has a loop of its own, with no processors to replay a trace through")
        } else if old.processors == new.processors && !scripts_differ {
            Some("the edit changes no processor")
        } else if self.engine.project.config.environment.is_some() {
            Some("an interactive environment cannot be replayed")
        } else {
            None
        })
    }

    /// Whether `attempt`, which `parent` passed, ends as well when its replies go through `edit`'s processors.
    pub async fn replay(
        &self,
        parent: usize,
        edit: usize,
        attempt: &Attempt<'_>,
    ) -> Result<Replayed, EngineError> {
        let Execution { output, exit, .. } = &attempt.execution;
        let same = |ended: &Ended| ended.exit == *exit && ended.output == *output;
        let Some(ended) = self.play(&self.harness(edit)?, attempt).await? else {
            return Ok(Replayed::Unknown);
        };
        if same(&ended) {
            return Ok(Replayed::Holds);
        }
        if !self.play(&self.harness(parent)?, attempt).await?.is_some_and(|ended| same(&ended)) {
            return Ok(Replayed::Unknown);
        }
        let quote = |text: &str| format!("{:?}", text::one_line(text, 120));
        if ended.exit != *exit {
            let cause = text::one_line(&ended.cause.unwrap_or_default(), 400);
            return Ok(Replayed::Breaks(format!("it now ends with `{}`: {cause}", ended.exit.name())));
        }
        // No tool ran, so the files that such a grader reads are not there.
        if self.engine.project.config.grader.reads_files() {
            return Ok(Replayed::Unknown);
        }
        let replayed = Execution { output: ended.output, ..attempt.execution.clone() };
        let grade = self
            .engine
            .runtime
            .grade(
                attempt.task,
                &replayed,
                &Workspace::new(),
                self.engine.judge_record(crate::Purpose::Selection),
            )
            .await?;
        Ok(match grade.score >= 1.0 {
            true => Replayed::Holds,
            false => {
                Replayed::Breaks(format!("its output {} becomes {}", quote(output), quote(&replayed.output)))
            }
        })
    }

    async fn play(&self, harness: &Harness, attempt: &Attempt<'_>) -> Result<Option<Ended>, EngineError> {
        let (engine, task, workspace) = (self.engine, attempt.task, Workspace::new());
        let key = Digest::of(["replay", &attempt.name()]);
        let session =
            engine.gateway.session(Scope { role: Role::Main, record: key, owner: key }, Tracer::default());
        let (agent, folder) = (Agent::new(harness)?, engine.archive.harness_folder(harness)?);
        let pool = engine.project.pool(&task.set);
        let setting = Setting::of_task(&task.visible, pool, &session, engine.runtime.isolation(), &workspace);
        let playing = agent.replay(&attempt.execution.trace, Setting { folder: Some(&folder), ..setting });
        let ended = engine.unless_interrupted(playing).await??;
        engine.check_interrupt()?;
        Ok(ended)
    }
}
