//! What the archive keeps of training. Add fields with defaults, and rename none.

use std::path::PathBuf;

use lorimer_engine::archive::Collection;
use serde::{Deserialize, Serialize};

/// By step.
pub(crate) const STEPS: Collection<TrainingStep> = Collection::new("training_step");

/// One point of the curves. Step 0 is where GRPO began.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TrainingStep {
    pub step: u32,
    /// In a co-evolution, the round that it followed.
    pub round: Option<u32>,
    /// The mean over its samples, or over the buffer.
    pub reward: Option<f64>,
    #[serde(flatten)]
    pub update: Option<Update>,
    /// Its samples or rollouts, those of them that had an advantage, and those that an outage left with no reward.
    pub samples: usize,
    pub informative: usize,
    pub missing: usize,
    /// For a patcher: the shares of its samples that abstained, and that could not be used.
    pub abstention: Option<f64>,
    pub unusable: Option<f64>,
    /// For a patcher: how many different harnesses its samples made.
    pub harnesses: Option<usize>,
    /// For a patcher: the score on the validation tasks, and at step 0 the supervised steps that came first.
    pub validation: Option<f64>,
    pub warm_start: Option<u32>,
    /// Its weights were saved.
    pub checkpoint: bool,
    pub millis: u64,
}

/// Means over the tokens of one gradient step.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Update {
    pub loss: f64,
    /// The KL divergence from the weights that GRPO began with. With no KL term, from those that wrote each reply.
    pub kl: f64,
    pub entropy: f64,
    /// The share whose gradient was lost to clipping.
    pub clipped: f64,
    pub gradient_norm: f64,
    pub tokens: u64,
}

/// The device that was trained on, and the size of the model.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    /// `cpu` or `cuda`.
    pub device: String,
    pub processes: usize,
    pub parameters: u64,
    /// How many of the parameters are trainable.
    pub trained: u64,
}

/// What `train` reports.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TrainFindings {
    /// `patcher` or `agent`.
    pub trained: String,
    pub base_model: String,
    /// A Hugging Face folder, once training has finished.
    pub path: Option<PathBuf>,
    /// The step whose weights are there.
    pub chosen_step: Option<u32>,
    pub machine: Option<Machine>,
    pub curve: Vec<TrainingStep>,
    pub training_tasks: usize,
    pub validation_tasks: usize,
    /// Tasks, or for an agent calls, that are too long to train on.
    pub dropped: usize,
    /// For a patcher: a hash of all that it was shown but the task.
    pub briefing: Option<lorimer_core::Digest>,
    /// For a patcher: it only picks ready patches.
    pub pick_only: bool,
}
