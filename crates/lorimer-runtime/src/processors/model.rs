//! Built-ins that choose the model. Falling back when a provider is down is the gateway's job.

use async_trait::async_trait;
use lorimer_core::answer::Number;
use lorimer_core::text;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::options::declared;
use super::{Builtin, Dimension, Needs};
use crate::Isolation;
use crate::hooks::*;
use crate::spec::Flaw;

fn switch_to(model: &str) -> Outcome<StepStart> {
    Outcome::Transform(StepChange { model: Some(model.to_owned()), ..StepChange::default() })
}

/// Asks a cheaper model how sure it is that it can do the task, and gives it the task if it is sure enough.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct RouteModel {
    /// The cheaper model's table under `[models]`.
    model: String,
    /// How sure it must be.
    #[schemars(range(min = 0, max = 1))]
    confidence: f64,
}

impl Default for RouteModel {
    fn default() -> Self {
        Self { model: "small".into(), confidence: 0.7 }
    }
}

impl Builtin for RouteModel {
    const NAME: &'static str = "route_model";
    const DIMENSION: Dimension = Dimension::Model;
    const ORDER: i64 = 0;
    const NEEDS: Needs = Needs::SECOND_MODEL;
    const TRIALS: &'static [&'static str] = &["confidence = 0.7", "confidence = 0.9"];

    fn fits(&self, isolation: &Isolation) -> Result<(), Flaw> {
        declared(&self.model, isolation)
    }
}

#[async_trait]
impl Processor for RouteModel {
    async fn step_start(&mut self, _: &StepStart, context: &Context<'_>) -> Reaction<StepStart> {
        if context.step() > 1 {
            return Ok(Outcome::Pass);
        }
        let question = format!(
            "Here are an agent's instructions and a task. Do not solve the task.\n\nInstructions:\n{}\n\nTask:\n{}\n\n\
             How likely are you to get this task fully right? Reply with one number from 0 to 1, and nothing else.",
            text::fence(&text::clip(context.system(), 4000)),
            text::fence(&text::clip(context.input(), 8000))
        );
        let reply =
            context.ask(Self::NAME, Some(&self.model), &Request::new(vec![Message::user(question)])).await?;
        let said = &reply.message.content;
        let number = Number::of_reply(said).ok().map(|number| number.value);
        let sure = number
            .map(|it| if said.contains('%') { it / 100.0 } else { it })
            .filter(|it| (0.0..=1.0).contains(it));
        context.note(Self::NAME, json!({ "confidence": sure }));
        Ok(if sure.is_some_and(|sure| sure >= self.confidence) {
            switch_to(&self.model)
        } else {
            Outcome::Pass
        })
    }
}

/// Hands the rest of the task to another model when the current one gives an empty answer, or makes several
/// failing tool calls in a row.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct FallbackModel {
    /// The other model's table under `[models]`.
    model: String,
    /// How many failing calls in a row.
    #[schemars(range(min = 1, max = 100))]
    failures: u32,
    #[serde(skip)]
    streak: u32,
    #[serde(skip)]
    switched: bool,
}

impl Default for FallbackModel {
    fn default() -> Self {
        Self { model: "large".into(), failures: 3, streak: 0, switched: false }
    }
}

impl Builtin for FallbackModel {
    const NAME: &'static str = "fallback_model";
    const DIMENSION: Dimension = Dimension::Model;
    const ORDER: i64 = 5;
    const NEEDS: Needs = Needs::SECOND_MODEL;

    fn fits(&self, isolation: &Isolation) -> Result<(), Flaw> {
        declared(&self.model, isolation)
    }
}

#[async_trait]
impl Processor for FallbackModel {
    async fn step_start(&mut self, _: &StepStart, _: &Context<'_>) -> Reaction<StepStart> {
        if self.switched || self.streak < self.failures {
            return Ok(Outcome::Pass);
        }
        self.switched = true;
        Ok(switch_to(&self.model))
    }

    async fn after_model(&mut self, event: &AfterModel, context: &Context<'_>) -> Reaction<AfterModel> {
        if self.switched || !event.is_final() || !event.content.trim().is_empty() || context.steps_left() == 0
        {
            return Ok(Outcome::Pass);
        }
        self.streak = self.failures;
        Ok(Outcome::Intercept("The last reply was empty. Carry on with the task.".to_owned()))
    }

    async fn after_tool(&mut self, event: &AfterTool, _: &Context<'_>) -> Reaction<AfterTool> {
        self.streak = if event.failed { self.streak + 1 } else { 0 };
        Ok(Outcome::Pass)
    }
}
