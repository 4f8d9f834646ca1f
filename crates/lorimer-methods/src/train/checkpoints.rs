//! A run's steps, and the folders of weights that go with them.

use std::fs;
use std::path::{Path, PathBuf};

use lorimer_core::spend::{Role, Spend};
use lorimer_engine::archive::remove_path;
use lorimer_engine::{Engine, EngineError};

use super::{STEPS, Trainer, TrainingStep};

pub(super) const MODEL: &str = "model";
const CHECKPOINTS: &str = "checkpoints";

pub(super) fn checkpoint_folder(engine: &Engine, step: u32) -> PathBuf {
    engine.archive.run_folder(engine.run.id).join(CHECKPOINTS).join(step.to_string())
}

/// Where the trained model goes. A co-evolution has one for each version.
pub fn model_folder(engine: &Engine, version: Option<u32>) -> PathBuf {
    let name = version.map_or(MODEL.to_owned(), |version| format!("{MODEL}-{version}"));
    engine.archive.run_folder(engine.run.id).join(name)
}

pub fn has_checkpoint(engine: &Engine, step: &TrainingStep) -> bool {
    step.checkpoint && checkpoint_folder(engine, step.step).is_dir()
}

/// The steps up to the last checkpoint. Later ones were lost when the trainer's process ended.
pub fn checkpointed_steps(engine: &Engine) -> Result<Vec<TrainingStep>, EngineError> {
    let mut steps = STEPS.all(&engine.archive, engine.run.id)?;
    steps.truncate(steps.iter().rposition(|step| has_checkpoint(engine, step)).map_or(0, |last| last + 1));
    Ok(steps)
}

/// Records a step, with what the trainer `sampled` for it. A checkpoint must have been saved first.
pub fn keep_step(engine: &Engine, step: &TrainingStep, sampled: Spend) -> Result<(), EngineError> {
    let run = engine.run.id;
    Ok(engine.archive.transact(|transaction| {
        // Drop stale records of this step and later ones, whose weights were lost to a kill.
        transaction.truncate(&STEPS, run, step.step)?;
        transaction.put(&STEPS, run, step.step, step)?;
        if sampled.calls > 0 { transaction.charge(run, Role::Patcher, sampled) } else { Ok(()) }
    })?)
}

/// Removes every checkpoint but those of these steps.
pub fn keep_checkpoints(engine: &Engine, steps: &[u32]) -> Result<(), EngineError> {
    let kept: Vec<PathBuf> = steps.iter().map(|&step| checkpoint_folder(engine, step)).collect();
    let Ok(entries) = fs::read_dir(engine.archive.run_folder(engine.run.id).join(CHECKPOINTS)) else {
        return Ok(());
    };
    let paths = entries.flatten().map(|entry| entry.path());
    Ok(paths.filter(|path| !kept.contains(path)).try_for_each(|path| remove_path(&path))?)
}

pub fn remove_model(engine: &Engine, version: u32) -> Result<(), EngineError> {
    Ok(remove_path(&model_folder(engine, Some(version)))?)
}

impl Trainer<'_> {
    /// Whether it can still be asked for a checkpoint.
    pub fn is_sound(&self) -> bool {
        !self.is_lost
    }

    pub async fn save(&mut self, step: u32) -> Result<(), EngineError> {
        self.ask("save", serde_json::json!({"folder": checkpoint_folder(self.engine, step)})).await
    }

    /// Writes a checkpoint as an ordinary Hugging Face model.
    pub async fn export(&mut self, step: u32, folder: &Path) -> Result<(), EngineError> {
        self.ask(
            "export",
            serde_json::json!({"checkpoint": checkpoint_folder(self.engine, step), "folder": folder}),
        )
        .await
    }
}
