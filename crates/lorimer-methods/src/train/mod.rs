//! GRPO, for the patcher and for the agent. What is sampled, what it earns and when to stop are decided here, and the
//! trainer's process takes the gradient steps.
//!
//! `patcher.rs` is the loop that trains a patcher, on samples from `episodes.rs`. `agent.rs` trains the agent's model
//! on stored rollouts from `buffer.rs`. `trainer.rs` talks to the Python process. Each [`TrainingStep`] is saved, and a
//! resumed run continues from the last checkpoint (`checkpoints.rs`).

mod agent;
pub(crate) mod buffer;
pub(crate) mod checkpoints;
mod collapse;
pub mod environment;
mod episodes;
mod model;
pub(crate) mod pages;
mod patcher;
mod records;
pub(crate) mod report;
mod trainer;

use lorimer_core::InputError;
use lorimer_core::text::count;
use lorimer_engine::report::Report;
use lorimer_engine::{Engine, EngineError, Options, Project};
use lorimer_viewer::pages::Pages;

pub(crate) use self::agent::{Buffer, prepare_examples};
pub use self::agent::{Learning, TrainAgent};
pub use self::model::{Server, Trainable, trained_patcher};
pub use self::patcher::{Schedule, TrainPatcher};
pub use self::records::*;
pub use self::report::how_to_serve;
pub use self::trainer::{Trainer, Tuning};
use crate::method::Method;

/// Whose weights to train.
pub enum Train {
    Patcher(Box<TrainPatcher>),
    Agent(TrainAgent),
}

impl Method for Train {
    const NAME: &'static str = "train";
    const PAGES: &'static dyn Pages = &pages::TrainPages;
    type Findings = TrainFindings;

    async fn run(self, project: Project, options: Options) -> Result<Report<TrainFindings>, EngineError> {
        match self {
            Self::Patcher(settings) => settings.run(project, options).await,
            Self::Agent(settings) => settings.run(project, options).await,
        }
    }
}

/// How long and on how many GPUs to train. Changing any of it resumes the same run.
#[derive(Clone, Debug)]
pub struct Pace {
    /// The total number of steps, including those already taken.
    pub steps: Option<u32>,
    pub checkpoint_every: u32,
    /// One for each GPU.
    pub processes: usize,
}

/// Refuses full fine-tuning with a server, which can load only LoRA adapters.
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
