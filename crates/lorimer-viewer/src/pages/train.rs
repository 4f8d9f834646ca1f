//! The curves of `train`, and of an `evolve` that trains the model too.

use lorimer_core::text::count;
use lorimer_engine::EngineError;
use lorimer_engine::figures::percent;
use lorimer_engine::training::TrainFindings;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Subject;
use super::verdict::{Finding, Tone};

impl Finding {
    pub(super) fn train(&mut self, it: TrainFindings) {
        let is_patcher = it.trained == "patcher";
        let steps = count(it.curve.last().map_or(0, |it| it.step), "step");
        let (whom, test) = match is_patcher {
            true => ("patcher", "lorimer adapt --trained --split test --compare"),
            false => ("agent's model", "lorimer eval --split test"),
        };
        self.sentence =
            format!("It trained the {whom} for {steps}, on {}.", count(it.training_tasks, "search task"));
        self.detail = format!(
            "Nothing was tested on held-out tasks, so no gain is claimed. `{test}` tests the weights."
        );
        let validated = |step: u32| it.curve.iter().find(|it| it.step == step)?.validation;
        if let Some((step, score)) = it.chosen_step.and_then(|step| Some((step, validated(step)?))) {
            let (tasks, before) = (count(it.validation_tasks, "validation task"), percent(validated(0)));
            let text =
                format!("On {tasks}, which chose them, the weights of step {step} score {}.", percent(score));
            self.note(Tone::Plain, format!("{text} Those of step 0 score {before}."));
        }
        if it.dropped > 0 {
            let dropped = count(it.dropped, if is_patcher { "task" } else { "call" });
            self.note(Tone::Warn, format!("It left out {dropped} as too long."));
        }
        let missing = it.curve.iter().map(|it| it.missing).sum::<usize>();
        if missing > 0 {
            self.note(Tone::Warn, format!("An outage left {} with no reward.", count(missing, "sample")));
        }
    }
}

impl Subject<'_> {
    pub(super) fn trains(&self) -> bool {
        self.run.command == "train" || self.run.settings["co_evolve"].is_object()
    }

    pub(super) fn training_page(&self) -> Result<Value, EngineError> {
        let report = if self.run.command == "train" { self.report() } else { &self.report()["training"] };
        // The archive's steps are there while it runs, and the report's are not.
        let findings =
            TrainFindings::deserialize(report).ok().map(|it| TrainFindings { curve: Vec::new(), ..it });
        Ok(json!({"steps": self.archive.training_steps(self.run.id)?, "findings": findings}))
    }
}
