//! Co-evolution: after each round the model learns from the rollouts that the round has paid for.

use std::collections::BTreeSet;

use lorimer_core::InputError;
use lorimer_core::config::Config;
use lorimer_core::spend::Role;
use lorimer_engine::contest::Contest;
use lorimer_engine::{Engine, EngineError};
use serde::{Deserialize, Serialize};

use super::Evolution;
use crate::train::checkpoints::{checkpointed_steps, model_folder, remove_model};
use crate::train::{
    Buffer, Learning, TrainFindings, Trainable, Trainer, TrainingStep, check_serving, prepare_examples,
};

const ROUNDS_IN_BUFFER: usize = 4;

/// How the model is trained between rounds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CoEvolution {
    #[serde(flatten)]
    pub learning: Learning,
    /// Training steps after each round.
    pub steps: u32,
    #[serde(skip)]
    pub processes: usize,
}

/// The rounds after which the weights changed. Their count is the version of the weights.
pub(super) fn trained_rounds(steps: &[TrainingStep]) -> BTreeSet<u32> {
    steps.iter().filter_map(|step| step.round).collect()
}

impl CoEvolution {
    pub(super) fn model(&self, config: &Config) -> Result<Trainable, InputError> {
        let model = Trainable::of(config, Role::Main)?;
        check_serving(&self.learning.tuning, model.server(None).as_ref())?;
        Ok(model)
    }

    async fn start<'a>(&self, engine: &'a Engine) -> Result<Trainer<'a>, EngineError> {
        let (model, from) =
            (self.model(&engine.project.config)?, checkpointed_steps(engine)?.last().map(|it| it.step));
        Trainer::start(engine, &model, &self.learning.tuning, self.processes, from).await
    }

    /// Before any rollout: puts trained weights back in service, and finds out whether the model can be trained at all.
    pub(super) async fn ready(&self, engine: &Engine) -> Result<(), EngineError> {
        self.put_in_service(engine, &mut self.start(engine).await?).await
    }

    /// Exports the last checkpoint, and routes rollouts of its version of the weights to it.
    async fn put_in_service(&self, engine: &Engine, trainer: &mut Trainer<'_>) -> Result<(), EngineError> {
        let steps = checkpointed_steps(engine)?;
        let Some(last) = steps.last() else { return Ok(()) };
        let version = trained_rounds(&steps).len() as u32;
        let folder = model_folder(engine, Some(version));
        if !folder.exists() {
            trainer.export(last.step, &folder).await?;
        }
        remove_model(engine, version - 1)?;
        let model = match self.model(&engine.project.config)?.server(None) {
            Some(server) => {
                // The name must be unique: projects may share a server, and replies are cached by the model's name.
                let name = |version: u32| {
                    let place = model_folder(engine, Some(version));
                    format!(
                        "lorimer-{}",
                        lorimer_core::Digest::of([place.as_os_str().as_encoded_bytes()]).short()
                    )
                };
                trainer.publish(last.step, &name(version), Some(&name(version - 1)), &server).await?;
                format!("openai/{}", name(version))
            }
            None => format!("local/{}", folder.display()),
        };
        engine.use_weights(version, model)
    }

    pub(super) fn findings(&self, engine: &Engine, contest: &Contest) -> Result<TrainFindings, EngineError> {
        let (curve, version) = (checkpointed_steps(engine)?, contest.search_state().weights);
        let last = curve.last().filter(|_| version > 0);
        Ok(TrainFindings {
            trained: "agent".into(),
            base_model: self.model(&engine.project.config)?.weights,
            path: last.map(|_| model_folder(engine, Some(version))).filter(|folder| folder.exists()),
            chosen_step: last.map(|it| it.step),
            training_tasks: contest.tasks().len(),
            curve,
            ..TrainFindings::default()
        })
    }
}

impl Evolution<'_, '_> {
    /// Trains on the buffer, once for each finished round. It runs no rollout.
    pub(super) async fn train(&mut self) -> Result<(), EngineError> {
        let (engine, number, settings) = (self.engine, self.round.number, &self.plan.settings);
        let Some(plan) = settings.co_evolve.as_ref().filter(|_| number > 0) else { return Ok(()) };
        let steps = checkpointed_steps(engine)?;
        if !trained_rounds(&steps).contains(&number) {
            let each_round = self.cluster_of.len() * self.trials() as usize * (settings.candidates + 1);
            let buffer = Buffer::new(
                crate::train::buffer::of_this_run(engine)?,
                plan.learning.buffer.unwrap_or(ROUNDS_IN_BUFFER * each_round),
            );
            if buffer.informative() == 0 {
                self.note(
                    "the weights stay as they are, since no task has both a better and a worse rollout.",
                );
                return Ok(());
            }
            // Started for each round, so that its memory is free while the rollouts run.
            let mut trainer = plan.start(engine).await?;
            let lessons =
                prepare_examples(engine, &mut trainer, &buffer, self.contest.search_state().weights).await?;
            if lessons.is_empty() {
                return Ok(());
            }
            let done = steps.last().map_or(0, |it| it.step);
            for step in 1..=plan.steps {
                lessons.step(engine, &mut trainer, (done + step, Some(number)), step == plan.steps).await?;
            }
            plan.put_in_service(engine, &mut trainer).await?;
        }
        if (self.contest.search_state().weights as usize) < trained_rounds(&checkpointed_steps(engine)?).len()
        {
            self.contest.next_weights_version();
            // New weights have no rollouts yet, so trials restart at 0, and the next digest and gates share them.
            self.round.roster.variants.iter_mut().for_each(|variant| variant.first_trial = 0);
            self.save()?;
        }
        Ok(())
    }
}
