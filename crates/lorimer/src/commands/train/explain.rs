//! A training as text.

use std::fmt::Write;
use std::path::Path;

use lorimer_core::text::count;
use lorimer_engine::report::Report;
use lorimer_engine::training::{TrainFindings, TrainingStep};

use crate::render::{self, percent, table};

const ROWS_SHOWN: usize = 20;

pub fn report(report: &Report<TrainFindings>) -> String {
    let it = &report.findings;
    let tasks = match it.validation_tasks {
        0 => count(it.training_tasks, "search task"),
        kept => format!(
            "{}, with {kept} more kept to choose the checkpoint",
            count(it.training_tasks, "search task")
        ),
    };
    let steps = count(it.curve.last().map_or(0, |it| it.step), "step");
    let mut text = format!("Trained {} as the {}, for {steps} on {tasks}.\n", it.base_model, it.trained);
    if let Some(steps) = it.curve.first().and_then(|it| it.warm_start).filter(|steps| *steps > 0) {
        let steps = count(steps, "supervised step");
        let _ = writeln!(text, "Step 0 is after a warm start of {steps}, on the form of a reply alone.");
    }
    if it.dropped > 0 {
        let unit = if it.trained == "patcher" { "task" } else { "call" };
        let _ = writeln!(text, "Left out as too long: {}.", count(it.dropped, unit));
    }
    if let Some(reason) = report.stopped.as_ref().filter(|_| report.finished) {
        let _ = writeln!(text, "It ended because {reason}.");
    }
    text + &outcome(it) + &render::bill(&report.spend)
}

/// The curve, and how to use the weights.
pub fn outcome(it: &TrainFindings) -> String {
    let every = it.curve.len().div_ceil(ROWS_SHOWN).max(1) as u32;
    let is_shown = |step: &&TrainingStep| step.step.is_multiple_of(every) || step.validation.is_some();
    let row = |it: &TrainingStep| {
        let figures = [it.reward, it.update.map(|it| it.kl), it.update.map(|it| it.entropy)];
        let [reward, kl, entropy] =
            figures.map(|value| value.map_or("-".into(), |value| format!("{value:.3}")));
        [
            it.step.to_string(),
            reward,
            kl,
            entropy,
            percent(it.abstention),
            percent(it.unusable),
            percent(it.validation),
        ]
    };
    let rows = it.curve.iter().filter(is_shown).map(row);
    let curve = match it.trained.as_str() {
        _ if it.curve.is_empty() => return String::new(),
        "patcher" => table(["step", "reward", "KL", "entropy", "abstained", "unusable", "validation"], rows),
        _ => table(["step", "buffer's reward", "KL", "entropy"], rows.map(|[a, b, c, d, ..]| [a, b, c, d])),
    };
    let (Some(step), Some(folder)) = (it.chosen_step, &it.path) else { return format!("\n{curve}\n") };
    let next = match (lorimer_gateway::local_obstacle(folder), it.trained.as_str()) {
        (None, "patcher") => {
            "`lorimer adapt --trained --split test --compare` tests them on held-out tasks.".to_owned()
        }
        (None, _) => format!(
            "To use them, set model = {:?} under [models.main].",
            format!("local/{}", folder.display())
        ),
        (Some(_), "patcher") => how_to_serve(folder, "patcher"),
        (Some(_), _) => how_to_serve(folder, "main"),
    };
    format!("\n{curve}\nThe weights of step {step} are in {}.\n{next}\n", folder.display())
}

/// For trained weights that cannot run in process.
pub fn how_to_serve(folder: &Path, table: &str) -> String {
    format!(
        "Serve it with `vllm serve {folder:?} --served-model-name trained`, and under [models.{table}] set \
         model = \"openai/trained\", base_url = \"http://127.0.0.1:8000/v1\" and weights = {folder:?}."
    )
}
