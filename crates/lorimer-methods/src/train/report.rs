//! What a training says of its findings.

use std::path::Path;

use lorimer_core::figures::percent;
use lorimer_core::text::count;
use lorimer_engine::report::Report;
use lorimer_viewer::document::Column::Figure;
use lorimer_viewer::document::{Describe, Document, Tone};

use super::{TrainFindings, TrainingStep};

const ROWS_SHOWN: usize = 20;

impl Describe for TrainFindings {
    fn describe(report: &Report<Self>, document: &mut Document) {
        let it = &report.findings;
        let is_patcher = it.trained == "patcher";
        let steps = count(it.curve.last().map_or(0, |it| it.step), "step");
        let tasks = count(it.training_tasks, "search task");
        let (whom, test) = match is_patcher {
            true => ("patcher", "lorimer adapt --trained --split test --compare"),
            false => ("agent's model", "lorimer eval --split test"),
        };
        document.state(
            format!("It trained the {whom} for {steps}, on {tasks}."),
            format!(
                "Nothing was tested on held-out tasks, so no gain is claimed. `{test}` tests the weights."
            ),
        );
        let kept = match it.validation_tasks {
            0 => String::new(),
            kept => format!(", with {kept} more kept to choose the checkpoint"),
        };
        document
            .local(format!("Trained {} as the {}, for {steps} on {tasks}{kept}.", it.base_model, it.trained));
        if let Some(steps) = it.curve.first().and_then(|it| it.warm_start).filter(|steps| *steps > 0) {
            let steps = count(steps, "supervised step");
            document.note(
                Tone::Plain,
                format!("Step 0 is after a warm start of {steps}, on the form of a reply alone."),
            );
        }
        let validated = |step: u32| it.curve.iter().find(|it| it.step == step)?.validation;
        if let Some((step, score)) = it.chosen_step.and_then(|step| Some((step, validated(step)?))) {
            let (tasks, before) = (count(it.validation_tasks, "validation task"), percent(validated(0)));
            let text =
                format!("On {tasks}, which chose them, the weights of step {step} score {}.", percent(score));
            document.note(Tone::Plain, format!("{text} Those of step 0 score {before}."));
        }
        if it.dropped > 0 {
            let dropped = count(it.dropped, if is_patcher { "task" } else { "call" });
            document.note(Tone::Warn, format!("Left out as too long: {dropped}."));
        }
        let missing = it.curve.iter().map(|it| it.missing).sum::<usize>();
        if missing > 0 {
            document.note(Tone::Warn, format!("An outage left {} with no reward.", count(missing, "sample")));
        }
        weights(it, document);
    }
}

/// The curve, and how to use the weights.
pub(crate) fn weights(it: &TrainFindings, document: &mut Document) {
    let is_patcher = it.trained == "patcher";
    let every = it.curve.len().div_ceil(ROWS_SHOWN).max(1) as u32;
    let is_shown = |step: &&TrainingStep| step.step.is_multiple_of(every) || step.validation.is_some();
    let rows = it.curve.iter().filter(is_shown).map(|it| {
        let figures = [it.reward, it.update.map(|it| it.kl), it.update.map(|it| it.entropy)];
        let [reward, kl, entropy] =
            figures.map(|value| value.map_or("-".into(), |value| format!("{value:.3}")));
        let [abstained, unusable, validation] = [it.abstention, it.unusable, it.validation].map(percent);
        [it.step.to_string(), reward, kl, entropy, abstained, unusable, validation]
    });
    if is_patcher {
        let headings = ["step", "reward", "KL", "entropy", "abstained", "unusable", "validation"];
        document.table("Steps of training", headings.map(|name| (Figure, name)), rows);
    } else {
        let headings = ["step", "buffer's reward", "KL", "entropy"];
        let rows = rows.map(|[step, reward, kl, entropy, ..]| [step, reward, kl, entropy]);
        document.table("Steps of training", headings.map(|name| (Figure, name)), rows);
    }
    let (Some(step), Some(folder)) = (it.chosen_step, &it.path) else { return };
    document.local(format!("The weights of step {step} are in {}.", folder.display()));
    document.local(match (lorimer_gateway::local_obstacle(folder), is_patcher) {
        (None, true) => {
            "`lorimer adapt --trained --split test --compare` tests them on held-out tasks.".to_owned()
        }
        (None, false) => format!(
            "To use them, set model = {:?} under [models.main].",
            format!("local/{}", folder.display())
        ),
        (Some(_), _) => how_to_serve(folder, if is_patcher { "patcher" } else { "main" }),
    });
}

/// For trained weights that cannot run in process.
pub fn how_to_serve(folder: &Path, table: &str) -> String {
    format!(
        "Serve it with `vllm serve {folder:?} --served-model-name trained`, and under [models.{table}] set \
         model = \"openai/trained\", base_url = \"http://127.0.0.1:8000/v1\" and weights = {folder:?}."
    )
}
