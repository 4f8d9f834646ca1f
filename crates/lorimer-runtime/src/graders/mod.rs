//! Graders. Each gives a score, and feedback that tells an editor what went wrong.

mod command;
mod evidence;
pub(crate) mod harbor;
mod json;
mod judge;
mod listed;
mod number;
mod rubric;
mod text;
mod tool_calls;

use std::time::Duration;

use lorimer_core::answer::{self, Number};
use lorimer_core::config::{Config, GraderKind, GraderSettings};
use lorimer_core::rollout::{Execution, Exit, Grade};
use lorimer_core::spend::Role;
use lorimer_core::task::Task;
use lorimer_core::text::clip;
use lorimer_core::trace::Tracer;
use lorimer_core::{Digest, InputError};
use lorimer_gateway::Scope;

pub use self::judge::JUDGE_UNREACHABLE;
pub use self::text::WRONG_FORM;
use regex::Regex;

use self::judge::Judge;
use self::tool_calls::ToolCalls;
use crate::trusted::Trusted;
use crate::{Confine, RunError, Workspace};

/// Raise this when a change here could change a score, so that archived outputs are graded again.
const VERSION: &str = "1";
const DEFAULT_SECONDS: u64 = 120;
const QUOTED_CHARS: usize = 300;

pub(crate) struct Grader {
    settings: GraderSettings,
    /// `grader.pattern`, compiled once.
    pattern: Option<Regex>,
    program: Option<Trusted>,
    judge: Option<Judge>,
    tool_calls: Option<ToolCalls>,
    pub id: Digest,
}

impl Grader {
    pub fn new(config: &Config, confine: &Confine) -> Result<Self, InputError> {
        let settings = config.grader.clone();
        let GraderSettings { kind, command, read, case_sensitive, tolerance, pattern, .. } = &settings;
        let program =
            (*kind == GraderKind::Command).then(|| Trusted::new(config, confine, "grader", command, read));
        let program = program.transpose()?;
        // The time limit is left out: a grader that runs out of time gives no score at all.
        let mut options = serde_json::json!([VERSION, kind, case_sensitive, tolerance, pattern]).to_string();
        if matches!(kind, GraderKind::Exact | GraderKind::Contains | GraderKind::Regex | GraderKind::Number) {
            options += answer::VERSION;
        }
        let judge =
            (*kind == GraderKind::Judge).then(|| Judge::new(config, confine.gateway())).transpose()?;
        let tool_calls = (*kind == GraderKind::ToolCalls).then(|| ToolCalls::new(config)).transpose()?;
        let own = (program.as_ref().map(|it| it.id))
            .or(judge.as_ref().map(|it| it.id))
            .or(tool_calls.as_ref().map(|it| it.id));
        let id = Digest::of([options.as_bytes(), own.as_ref().map_or(&[], |own| own.as_ref())]);
        let pattern = pattern.as_ref().map(|pattern| text::pattern(pattern, case_sensitive.unwrap_or(true)));
        let pattern = pattern.transpose().map_err(|fault| {
            config.error("grader.pattern", format!("`grader.pattern` {fault}"), "Correct the pattern.")
        })?;
        Ok(Self { settings, pattern, program, judge, tool_calls, id })
    }

    /// Whether a task could ever be graded.
    pub fn validate_task(&self, task: &Task) -> Result<(), InputError> {
        let hidden = &task.hidden;
        listed::check_columns(&self.settings, hidden)?;
        match (&self.judge, &self.tool_calls) {
            (Some(judge), _) => judge.rubric.of(hidden).map(drop),
            (_, Some(tool_calls)) => tool_calls.rules(hidden).map(drop),
            _ => self.compare(&hidden.target, "").map(drop),
        }
    }

    pub async fn grade(
        &self,
        confine: &Confine,
        task: &Task,
        execution: &Execution,
        workspace: &Workspace,
        record: Digest,
    ) -> Result<Grade, RunError> {
        if execution.exit == Exit::Error {
            let cause = execution.cause.as_deref().unwrap_or("no cause was recorded");
            return Ok(fail(format!("The harness failed: {cause}")));
        }
        let mut grade = if let Some(program) = &self.program {
            let time = Duration::from_secs(self.settings.seconds.unwrap_or(DEFAULT_SECONDS));
            command::grade(program, time, confine, task, execution, workspace).await?
        } else if let Some(judge) = &self.judge {
            let scope = Scope { role: Role::Judge, record, owner: record };
            let session = confine.gateway().session(scope, Tracer::default());
            let grade = judge.grade(&session, task, execution, workspace).await?;
            Grade { fallbacks: session.incidents().fallbacks, ..grade }
        } else if let Some(tool_calls) = &self.tool_calls {
            tool_calls.grade(&task.hidden, execution)?
        } else if self.settings.kind == GraderKind::Harbor {
            harbor::grade(confine, task, workspace).await?
        } else if self.settings.kind == GraderKind::Reward {
            let missing =
                || RunError::Outage("this rollout was not played against the environment".to_owned());
            let score = execution.reward.ok_or_else(missing)?;
            Grade::new(score, format!("The environment paid {score} of 1."))
        } else {
            self.compare(&task.hidden.target, &execution.output)?
        };
        if let Some(cause) = &execution.cause {
            grade.feedback =
                format!("{}\nHow the harness ended ({}): {cause}", grade.feedback, execution.exit.name());
        }
        Ok(grade)
    }

    fn compare(&self, target: &str, output: &str) -> Result<Grade, InputError> {
        let GraderSettings { kind, case_sensitive, tolerance, .. } = self.settings;
        let unusable = |remedy: &'static str| {
            move |fault: String| InputError::new(format!("the target {:?} {fault}", clip(target, 80)), remedy)
        };
        let is_blank = target.trim().is_empty();
        Ok(match (kind, &self.pattern) {
            (_, Some(pattern)) => text::matches(pattern, output),
            (GraderKind::Contains | GraderKind::Regex, _) if is_blank => {
                return Err(InputError::new("the target is blank, so any output would pass", "Fill it in."));
            }
            (GraderKind::Exact, _) => text::exact(target, output, case_sensitive.unwrap_or(false)),
            (GraderKind::Contains, _) => text::contains(target, output, case_sensitive.unwrap_or(false)),
            (GraderKind::Regex, _) => {
                let remedy = "Correct the pattern. For plain text, use the `contains` grader.";
                let pattern =
                    text::pattern(target, case_sensitive.unwrap_or(true)).map_err(unusable(remedy))?;
                text::matches(&pattern, output)
            }
            (GraderKind::Number, _) => {
                let remedy =
                    "Write one number, such as -1234.5, alone or after `####`; or choose another grader.";
                let expected =
                    Number::of_target(target).map_err(|error| unusable(remedy)(error.to_string()))?;
                number::grade(&expected, output, tolerance.unwrap_or(0.0))
            }
            (GraderKind::Json, _) => {
                let remedy =
                    "Write it as JSON, with \"double quotes\" around text; or choose another grader.";
                json::grade(&json::target(target).map_err(unusable(remedy))?, output)
            }
            // These make no demand of a target, and `grade` does not send them here.
            (
                GraderKind::Command
                | GraderKind::Reward
                | GraderKind::Harbor
                | GraderKind::Judge
                | GraderKind::ToolCalls,
                _,
            ) => Grade::default(),
        })
    }
}

fn pass() -> Grade {
    Grade::new(1.0, "Correct.".to_owned())
}

fn fail(feedback: String) -> Grade {
    Grade::new(0.0, feedback)
}

fn quote(text: &str) -> String {
    match text.trim() {
        "" => "nothing".to_owned(),
        text => format!("{:?}", clip(text, QUOTED_CHARS)),
    }
}
