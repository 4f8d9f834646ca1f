//! Built-ins that shape the final answer. Their orders make them agree however they are listed: the draft
//! is checked, then its answer line is taken, then that is reduced.

use async_trait::async_trait;
use lorimer_core::answer::{self, Number};
use lorimer_core::harness::Harness;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::options::{Pattern, check_pattern};
use super::review::{is_verdict, only_agrees};
use super::{Builtin, Dimension};
use crate::hooks::*;
use crate::spec::Flaw;

const REVIEW: &str = "Check your answer against the task. If it is right, give it again unchanged. If it is wrong, \
                      give the corrected answer. Keep to the format that the task asks for, and do not mention this check.";
const REASON: &str = "Think it through step by step. Then give the answer alone on the last line, in the form\n\
                      Answer: <your answer>";

/// For a model that reasons by itself. Some of those refuse a request to show it.
const CONCLUDE: &str = "Take care to get this right. Give the answer alone on the last line, in the form\n\
                        Answer: <your answer>";

/// Puts `answer` in place of the reply, if there is one and it differs.
fn reduce(event: &AfterModel, answer: impl FnOnce(&str) -> Option<String>) -> Reaction<AfterModel> {
    Ok(match event.is_final().then(|| answer(&event.content)).flatten() {
        Some(answer) if answer != event.content => Outcome::Transform(ReplyChange::Content(answer)),
        _ => Outcome::Pass,
    })
}

/// Has the model review its draft in a second call, and confirm or correct it. The draft stands if the review
/// is empty or only says that it is right. The review takes a step.
#[derive(Clone, Deserialize, JsonSchema)]
pub(super) struct SecondCheck {
    #[serde(skip)]
    draft: Option<String>,
}

impl Builtin for SecondCheck {
    const NAME: &'static str = "second_check";
    const DIMENSION: Dimension = Dimension::Evaluation;
    const ORDER: i64 = 60;
}

#[async_trait]
impl Processor for SecondCheck {
    async fn after_model(&mut self, event: &AfterModel, context: &Context<'_>) -> Reaction<AfterModel> {
        if !event.is_final() {
            return Ok(Outcome::Pass);
        }
        let Some(draft) = self.draft.take() else {
            self.draft = (context.steps_left() > 0).then(|| event.content.clone());
            return Ok(if self.draft.is_some() {
                Outcome::Intercept(REVIEW.to_owned())
            } else {
                Outcome::Pass
            });
        };
        // Where "yes" may be the answer itself, it is not a confirmation.
        let is_label = |text: &str| context.labels().iter().any(|it| it.eq_ignore_ascii_case(text.trim()));
        let confirms = |review: &str| only_agrees(review) && !is_label(review) && !is_verdict(&draft);
        reduce(event, |review| (review.trim().is_empty() || confirms(review)).then(|| draft.clone()))
    }
}

/// Asks the model to reason first and to end with an `Answer:` line, and returns that line's answer. A reply
/// without one is left as it is. A reasoning model is asked only for the line.
#[derive(Clone, Deserialize, JsonSchema)]
pub(super) struct StepByStep {}

impl Builtin for StepByStep {
    const NAME: &'static str = "step_by_step";
    const DIMENSION: Dimension = Dimension::Context;
    const ORDER: i64 = 70;
}

#[async_trait]
impl Processor for StepByStep {
    async fn before_model(&mut self, _: &BeforeModel, context: &Context<'_>) -> Reaction<BeforeModel> {
        // Beside the task, since there it outweighs examples that show bare answers.
        Ok(if context.step() == 1 {
            Outcome::Transform(TextChange::Append(
                if context.model_thinks() { CONCLUDE } else { REASON }.to_owned(),
            ))
        } else {
            Outcome::Pass
        })
    }

    async fn after_model(&mut self, event: &AfterModel, _: &Context<'_>) -> Reaction<AfterModel> {
        reduce(event, |reply| answer::answer_line(reply).map(str::to_owned))
    }
}

/// Reduces the final reply to the answer in it. A reply in which none is found is left as it is.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct ExtractAnswer {
    /// `label` is the pool's label that the reply names, forgiving case, separators and slips of spelling;
    /// `number` the marked number, or else the last; `json` the last JSON object or array; `pattern` the last match.
    kind: Kind,
    /// For kind `pattern`. The answer is its first group, or else the whole match.
    pattern: Option<Pattern>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Label,
    Number,
    #[default]
    LastLine,
    FirstLine,
    Json,
    Pattern,
}

impl Builtin for ExtractAnswer {
    const NAME: &'static str = "extract_answer";
    const DIMENSION: Dimension = Dimension::Evaluation;
    const ORDER: i64 = 80;
    const TRIALS: &'static [&'static str] = &["kind = 'label'", "kind = 'number'"];

    fn prepare(&mut self, _: &Harness) -> Result<(), Flaw> {
        check_pattern(self.kind == Kind::Pattern, &self.pattern)
    }
}

#[async_trait]
impl Processor for ExtractAnswer {
    async fn after_model(&mut self, event: &AfterModel, context: &Context<'_>) -> Reaction<AfterModel> {
        reduce(event, |reply| {
            let mut lines =
                reply.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with("```"));
            match self.kind {
                Kind::Label => answer::label(reply, context.labels()).map(str::to_owned),
                Kind::Number => Number::of_reply(reply).ok().map(|number| number.to_string()),
                Kind::LastLine => lines.next_back().map(str::to_owned),
                Kind::FirstLine => lines.next().map(str::to_owned),
                Kind::Json => answer::json(reply).map(str::to_owned),
                Kind::Pattern => {
                    let found = self.pattern.as_ref()?.0.captures_iter(reply).last()?;
                    Some(found.get(1).or(found.get(0))?.as_str().trim().to_owned())
                }
            }
        })
    }
}
