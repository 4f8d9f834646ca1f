//! Graders. Each gives a score, and feedback that tells an editor what went wrong.

mod assertions;
mod case;
mod command;
mod conventions;
mod crash;
mod evidence;
pub(crate) mod harbor;
mod json;
mod judge;
mod listed;
mod number;
mod part;
mod proof;
mod rubric;
mod text;
mod tool_calls;

use lorimer_core::config::Config;
use lorimer_core::rollout::{Execution, Exit, Grade};
use lorimer_core::spend::Role;
use lorimer_core::task::Task;
use lorimer_core::text::clip;
use lorimer_core::trace::Tracer;
use lorimer_core::{Digest, InputError};
use lorimer_gateway::{Scope, Session};

pub use self::case::JUDGE_UNREACHABLE;
pub(crate) use self::listed::check_columns;
use self::part::Part;
pub use self::proof::{Flaw, Proof};
pub use self::text::WRONG_FORM;
use crate::{Isolation, RunError, Workspace};

const QUOTED_CHARS: usize = 300;
/// Shared among the parts, so that a long test log does not crowd out the others.
const FEEDBACK_CHARS: usize = 7500;

/// The project's grader: one part, or several whose scores are combined.
pub(crate) struct Grader {
    parts: Vec<Part>,
    is_combined: bool,
    pub id: Digest,
}

/// What an agent did, and the workspace that it left.
#[derive(Clone, Copy)]
pub struct Work<'a> {
    pub execution: &'a Execution,
    pub workspace: &'a Workspace,
}

impl Grader {
    pub fn new(config: &Config, isolation: &Isolation) -> Result<Self, InputError> {
        let parts = config.grader.each().iter().map(|settings| Part::new(config, settings, isolation));
        let parts = parts.collect::<Result<Vec<_>, _>>()?;
        let is_combined = !config.grader.parts.is_empty();
        let with_share = |part: &Part| {
            let share = serde_json::json!([part.settings.label(), part.weight(), part.settings.must_pass]);
            Digest::of([&part.id.0[..], share.to_string().as_bytes()])
        };
        let id = if is_combined { Digest::of(parts.iter().map(with_share)) } else { parts[0].id };
        Ok(Self { parts, is_combined, id })
    }

    /// Whether a task could ever be graded.
    pub fn validate_task(&self, task: &Task) -> Result<(), InputError> {
        self.parts.iter().try_for_each(|part| part.validate_task(task))
    }

    /// Whether a model has a say in this task's score.
    pub fn calls_judge(&self, task: &Task) -> bool {
        self.parts.iter().any(|part| part.calls_judge(task))
    }

    pub async fn grade(
        &self,
        isolation: &Isolation,
        task: &Task,
        work: Work<'_>,
        record: Digest,
    ) -> Result<Grade, RunError> {
        let execution = work.execution;
        if execution.exit == Exit::Error {
            let cause = execution.cause.as_deref().unwrap_or("no cause was recorded");
            let parts =
                self.parts.iter().filter(|_| self.is_combined).map(|part| (part.settings.label(), 0.0));
            return Ok(Grade { parts: parts.collect(), ..fail(format!("The harness failed: {cause}")) });
        }
        let mut grades = Vec::new();
        for part in &self.parts {
            let graded = part.grade(isolation, task, work, record).await;
            grades.push(graded.map_err(|error| match error {
                RunError::Outage(cause) if self.is_combined => {
                    RunError::Outage(format!("{cause}\nThat was in the part `{}`.", part.settings.label()))
                }
                other => other,
            })?);
        }
        let mut grade = if self.is_combined { self.combine(grades) } else { grades.swap_remove(0) };
        if let Some(cause) = &execution.cause {
            grade.feedback =
                format!("{}\nHow the harness ended ({}): {cause}", grade.feedback, execution.exit.name());
        }
        Ok(grade)
    }

    /// The weighted mean, or 0 if a part that must pass did not.
    fn combine(&self, grades: Vec<Grade>) -> Grade {
        let mut graded: Vec<(&Part, Grade)> = self.parts.iter().zip(grades).collect();
        let earned: f64 = graded.iter().map(|(part, grade)| part.weight() * grade.score).sum();
        let most: f64 = self.parts.iter().map(Part::weight).sum();
        let vetoes = |(part, grade): &(&Part, Grade)| part.settings.must_pass && grade.score < 1.0;
        let score = if graded.iter().any(vetoes) { 0.0 } else { earned / most };
        // What cost points comes first, since long feedback is clipped.
        graded.sort_by_key(|it| (!vetoes(it), it.1.score >= 1.0));
        let room = FEEDBACK_CHARS / graded.len();
        let section = |it: &(&Part, Grade)| {
            let (part, grade) = it;
            let veto = if vetoes(it) { " It must pass, so the task scores 0." } else { "" };
            let (label, weight) = (part.settings.label(), part.weight());
            format!(
                "{label} (weight {weight}): {}.{veto}\n{}",
                grade.score as f32,
                clip(grade.feedback.trim(), room)
            )
        };
        Grade {
            score,
            feedback: graded.iter().map(section).collect::<Vec<_>>().join("\n\n"),
            parts: graded.iter().map(|(part, grade)| (part.settings.label(), grade.score)).collect(),
            fallbacks: graded.into_iter().flat_map(|(_, grade)| grade.fallbacks).collect(),
        }
    }

    /// How far the judge prefers the second piece of work to the first: 1, 0, or a half for neither.
    pub async fn prefer(
        &self,
        isolation: &Isolation,
        task: &Task,
        works: [Work<'_>; 2],
        record: Digest,
    ) -> Result<f64, RunError> {
        match works.map(|work| work.execution.exit == Exit::Error) {
            [true, true] => return Ok(0.5),
            [true, false] => return Ok(1.0),
            [false, true] => return Ok(0.0),
            [false, false] => {}
        }
        let judge = self.parts.iter().find_map(Part::judge);
        let judge =
            judge.ok_or_else(|| RunError::Outage("only a judge can compare two answers".to_owned()))?;
        judge.prefer(&judge_session(isolation, record), task, works).await
    }
}

fn judge_session(isolation: &Isolation, record: Digest) -> Session {
    isolation.gateway().session(Scope { role: Role::Judge, record, owner: record }, Tracer::default())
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
