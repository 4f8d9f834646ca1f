//! A run's steps, and the folders of weights that go with them.

use std::fs;
use std::path::{Path, PathBuf};

use lorimer_core::spend::Spend;

use super::{Trainer, TrainingStep};
use crate::archive::remove_path;
use crate::{Engine, EngineError};

pub(super) const MODEL: &str = "model";
const CHECKPOINTS: &str = "checkpoints";

impl Engine {
    pub(super) fn checkpoint_folder(&self, step: u32) -> PathBuf {
        self.archive.run_folder(self.run.id).join(CHECKPOINTS).join(step.to_string())
    }

    /// Where the trained model goes. A co-evolution has one for each version.
    pub fn model_folder(&self, version: Option<u32>) -> PathBuf {
        let name = version.map_or(MODEL.to_owned(), |version| format!("{MODEL}-{version}"));
        self.archive.run_folder(self.run.id).join(name)
    }

    pub fn has_checkpoint(&self, step: &TrainingStep) -> bool {
        step.checkpoint && self.checkpoint_folder(step.step).is_dir()
    }

    /// The steps up to the last checkpoint. Any after it went with the process that took them.
    pub fn lasting_steps(&self) -> Result<Vec<TrainingStep>, EngineError> {
        let mut steps = self.archive.training_steps(self.run.id)?;
        steps.truncate(steps.iter().rposition(|step| self.has_checkpoint(step)).map_or(0, |last| last + 1));
        Ok(steps)
    }

    /// Records a step, with what the trainer `sampled` for it. A checkpoint must have been saved first.
    pub fn keep_step(&self, step: &TrainingStep, sampled: Spend) -> Result<(), EngineError> {
        self.archive.put_training_step(self.run.id, step, sampled)
    }

    /// Removes every checkpoint but those of these steps.
    pub fn keep_checkpoints(&self, steps: &[u32]) -> Result<(), EngineError> {
        let kept: Vec<PathBuf> = steps.iter().map(|&step| self.checkpoint_folder(step)).collect();
        let Ok(entries) = fs::read_dir(self.archive.run_folder(self.run.id).join(CHECKPOINTS)) else {
            return Ok(());
        };
        let paths = entries.flatten().map(|entry| entry.path());
        Ok(paths.filter(|path| !kept.contains(path)).try_for_each(|path| remove_path(&path))?)
    }

    pub fn remove_model(&self, version: u32) -> Result<(), EngineError> {
        Ok(remove_path(&self.model_folder(Some(version)))?)
    }
}

impl Trainer<'_> {
    /// Whether it can still be asked for a checkpoint.
    pub fn is_sound(&self) -> bool {
        !self.is_lost
    }

    pub async fn save(&mut self, step: u32) -> Result<(), EngineError> {
        self.ask("save", serde_json::json!({"folder": self.engine.checkpoint_folder(step)})).await
    }

    /// Writes a checkpoint as an ordinary Hugging Face model.
    pub async fn export(&mut self, step: u32, folder: &Path) -> Result<(), EngineError> {
        self.ask(
            "export",
            serde_json::json!({"checkpoint": self.engine.checkpoint_folder(step), "folder": folder}),
        )
        .await
    }
}
