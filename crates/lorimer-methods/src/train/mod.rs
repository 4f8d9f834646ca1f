//! GRPO, for the patcher and for the agent. What is sampled, what it earns and when to stop are decided here, and the
//! trainer's process takes the gradient steps.

mod agent;
mod collapse;
mod episodes;
mod patcher;

use lorimer_core::InputError;
use lorimer_core::text::count;
use lorimer_engine::Engine;
use lorimer_engine::training::{Server, Trainer, TrainingStep, Tuning};

pub(crate) use self::agent::{Buffer, learn};
pub use self::agent::{Learning, TrainAgent};
pub use self::patcher::{Schedule, TrainPatcher};

/// How training is carried out. Changing any of it goes on with the same run.
#[derive(Clone, Debug)]
pub struct Pace {
    /// In all.
    pub steps: Option<u32>,
    pub checkpoint_every: u32,
    /// One for each GPU.
    pub processes: usize,
}

/// A server is handed adapters, and cannot take whole weights.
pub(crate) fn check_serving(tuning: &Tuning, server: Option<&Server>) -> Result<(), InputError> {
    match server.filter(|_| tuning.full) {
        Some(Server { url, .. }) => Err(InputError::new(
            format!("the server at {url} can be handed LoRA adapters, and not full weights"),
            "Leave out --full, or name the model as local/NAME.",
        )),
        None => Ok(()),
    }
}

fn announce(engine: &Engine, trainer: &Trainer) {
    let machine = &trainer.machine;
    let [trained, all] = [machine.trained, machine.parameters].map(|it| it as f64 / 1e6);
    let processes = if machine.processes > 1 {
        format!(", in {}", count(machine.processes, "worker"))
    } else {
        String::new()
    };
    engine.progress().note(&format!(
        "Training {trained:.1} of {all:.1} million parameters on {}{processes}.",
        machine.device
    ));
}

fn log(engine: &Engine, step: &TrainingStep) {
    let update = step.update.as_ref();
    let figures = [
        ("reward", step.reward),
        ("KL", update.map(|it| it.kl)),
        ("entropy", update.map(|it| it.entropy)),
        ("abstention", step.abstention),
        ("unusable", step.unusable),
        ("validation", step.validation),
    ];
    let known = figures.iter().filter_map(|(name, value)| Some(format!("{name} {:.3}", (*value)?)));
    let known = known.collect::<Vec<_>>().join(", ");
    engine.progress().note(&format!(
        "Step {}: {}.",
        step.step,
        if known.is_empty() { "no figures" } else { &known }
    ));
}
