//! Built-ins that show the model what the example pool holds.

use async_trait::async_trait;
use lorimer_core::task::Example;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Builtin, Dimension, Needs};
use crate::hooks::*;

/// Shows the pool's examples that are most like the task, by BM25, as earlier turns of the chat, with the
/// nearest last. The task itself is never among them.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct NearestExamples {
    /// How many to show.
    #[schemars(range(min = 1, max = 200))]
    count: usize,
    /// Lets the 50 nearest vote on the answer, and shows each answer's examples in proportion to its votes, with
    /// the likeliest last. It suits labels.
    vote: bool,
}

impl Default for NearestExamples {
    fn default() -> Self {
        Self { count: 5, vote: false }
    }
}

impl Builtin for NearestExamples {
    const NAME: &'static str = "nearest_examples";
    const DIMENSION: Dimension = Dimension::Context;
    const ORDER: i64 = 20;
    const NEEDS: Needs = Needs::POOL;
    const TRIALS: &'static [&'static str] = &["count = 5", "count = 12"];
}

#[async_trait]
impl Processor for NearestExamples {
    async fn step_start(&mut self, _: &StepStart, context: &Context<'_>) -> Reaction<StepStart> {
        if context.step() > 1 {
            return Ok(Outcome::Pass);
        }
        let (pool, task) = (context.shared.pool, context.shared.task);
        let examples =
            if self.vote { pool.likeliest(task, self.count) } else { pool.nearest(task, self.count) };
        let template = context.slots().template.clone().unwrap_or_else(|| "{task}".to_owned());
        let pair = |it: &Example| {
            [Turn::User(template.replace("{task}", &it.input)), Turn::Assistant(it.target.clone())]
        };
        let turns: Vec<Turn> = examples.into_iter().rev().flat_map(pair).collect();
        if turns.is_empty() {
            return Ok(Outcome::Pass);
        }
        Ok(Outcome::Transform(StepChange {
            splice: Some(Splice { start: 0, end: 0, turns }),
            ..StepChange::default()
        }))
    }
}

/// Adds the pool's labels to the system prompt. It does nothing when the targets are not labels.
#[derive(Clone, Deserialize, JsonSchema)]
pub(super) struct LabelList {}

impl Builtin for LabelList {
    const NAME: &'static str = "label_list";
    const DIMENSION: Dimension = Dimension::Context;
    const ORDER: i64 = 20;
    const NEEDS: Needs = Needs::POOL;
}

#[async_trait]
impl Processor for LabelList {
    async fn task_start(&mut self, _: &TaskStart, context: &Context<'_>) -> Reaction<TaskStart> {
        Ok(match context.labels() {
            [] => Outcome::Pass,
            labels => Outcome::Transform(TextChange::Append(format!(
                "The answer is exactly one of these labels, spelt as it is here:\n{}",
                labels.join("\n")
            ))),
        })
    }
}
