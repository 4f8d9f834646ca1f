//! Built-ins that show the model what the example pool holds.

use async_trait::async_trait;
use lorimer_core::config::EMBEDDING;
use lorimer_core::task::Example;
use lorimer_core::trace::Event;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Builtin, Dimension, Needs};
use crate::Isolation;
use crate::agent::fault_of;
use crate::hooks::*;
use crate::spec::{Flaw, ProcessorEntry};

/// Shows the pool's examples that are most like the task as earlier turns of the chat, with the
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
    /// How likeness is judged. `words` uses BM25. `meaning` also finds paraphrases, and needs `[models.embedding]`.
    by: Likeness,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Likeness {
    Words,
    Meaning,
}

impl Default for NearestExamples {
    fn default() -> Self {
        Self { count: 5, vote: false, by: Likeness::Words }
    }
}

impl Builtin for NearestExamples {
    const NAME: &'static str = "nearest_examples";
    const DIMENSION: Dimension = Dimension::Context;
    const ORDER: i64 = 20;
    const NEEDS: Needs = Needs::POOL;
    const TRIALS: &'static [&'static str] = &["count = 5", "count = 12"];

    fn fits(&self, isolation: &Isolation) -> Result<(), Flaw> {
        if self.by == Likeness::Words || isolation.config().models.contains_key(EMBEDDING) {
            return Ok(());
        }
        let remedy = "Use by = \"words\", or add [models.embedding] to lorimer.toml. With \
                      model = \"local/sentence-transformers/all-MiniLM-L6-v2\" it needs no key.";
        Err(Flaw::new("by", "`by = \"meaning\"` needs an embedding model, and none is declared", remedy))
    }
}

#[async_trait]
impl Processor for NearestExamples {
    async fn step_start(&mut self, _: &StepStart, context: &Context<'_>) -> Reaction<StepStart> {
        if context.step() > 1 {
            return Ok(Outcome::Pass);
        }
        let (pool, task) = (context.shared.pool, context.shared.task);
        let examples = match self.by {
            Likeness::Words if self.vote => pool.likeliest(task, self.count),
            Likeness::Words => pool.nearest(task, self.count),
            Likeness::Meaning => {
                let found = pool.by_meaning(&context.session, task, self.count, self.vote).await;
                let found = found.map_err(fault_of)?;
                if let Some(first) = found.first().filter(|_| !pool.labels().is_empty()) {
                    context.note(Self::NAME, json!({ "label": first.target }));
                }
                found
            }
        };
        let template = context.slots().template.clone().unwrap_or_else(|| "{task}".to_owned());
        // What an example's conversation shares with this one, such as a system message, is sent once.
        let opening = task.strip_suffix(context.input()).unwrap_or_default();
        let pair = |it: &Example| {
            [
                Turn::User(template.replace("{task}", it.input.strip_prefix(opening).unwrap_or(&it.input))),
                Turn::Assistant(it.target.clone()),
            ]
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

/// Whether it finds examples by meaning.
pub fn embeds(entry: &ProcessorEntry) -> bool {
    entry.builtin.as_deref() == Some(NearestExamples::NAME)
        && entry.options.get("by").is_some_and(|by| by.as_str() == Some("meaning"))
}

/// The label that examples found by meaning pointed to. It cannot be worked out again without a model.
pub fn retrieved_label(trace: &[Event]) -> Option<&str> {
    trace.iter().find_map(|event| match event {
        Event::Note { name, value } if name == NearestExamples::NAME => value["label"].as_str(),
        _ => None,
    })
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
