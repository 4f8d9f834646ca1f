//! Replays a passing rollout through an edit's processors.

use lorimer_core::rollout::Execution;
use lorimer_core::text;
use lorimer_engine::EngineError;
use lorimer_runtime::{Ended, Runner, Spec};

use super::Evolution;
use super::evidence::Attempt;

/// Whether a passing rollout still passes through an edit's processors.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Replayed {
    Holds,
    Breaks(String),
    /// The replay cannot tell: the edit diverges from the trace, or the parent does not reproduce it.
    Unknown,
}

impl Evolution<'_, '_> {
    /// Why no rollout of `parent` can be replayed through `edit`, if none can.
    pub fn why_no_replay(&self, parent: usize, edit: usize) -> Result<Option<&'static str>, EngineError> {
        let (before, after) = (self.contest.harness(parent)?, self.contest.harness(edit)?);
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

    /// Whether `attempt`, which `parent` passed, still passes when its replies go through `edit`'s processors.
    pub async fn replay(
        &self,
        parent: usize,
        edit: usize,
        attempt: &Attempt<'_>,
    ) -> Result<Replayed, EngineError> {
        let Execution { output, exit, .. } = &attempt.execution;
        let same = |ended: &Ended| ended.exit == *exit && ended.output == *output;
        let replay_through = async |candidate: usize| {
            let harness = self.contest.harness(candidate)?;
            self.engine.replay(&harness, attempt.task, &attempt.name(), &attempt.execution.trace).await
        };
        let Some(ended) = replay_through(edit).await? else {
            return Ok(Replayed::Unknown);
        };
        if same(&ended) {
            return Ok(Replayed::Holds);
        }
        if !replay_through(parent).await?.is_some_and(|ended| same(&ended)) {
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
        let grade = self.engine.grade_replay(attempt.task, &replayed).await?;
        Ok(match grade.score >= 1.0 {
            true => Replayed::Holds,
            false => {
                Replayed::Breaks(format!("its output {} becomes {}", quote(output), quote(&replayed.output)))
            }
        })
    }
}
