//! Which weights a model's table stands for, and which version of them answers a rollout.

use std::path::PathBuf;
use std::sync::Arc;

use lorimer_core::config::{Config, ModelSettings, Provider};
use lorimer_core::spend::Role;
use lorimer_core::{Digest, InputError};
use lorimer_gateway::{MemoryLedger, StandIn};
use serde::{Deserialize, Serialize};

use super::TrainFindings;
use crate::archive::Archive;
use crate::{Engine, EngineError, Project, lock};

/// Each version of the weights has this many trial numbers, so a trial says which version answered it.
pub const TRIALS_FOR_EACH_VERSION: u32 = 20_000_000;

/// A model whose weights can be trained.
#[derive(Clone, Debug, Serialize)]
pub struct Trainable {
    /// A Hugging Face name, or a whole path.
    pub weights: String,
    #[serde(skip)]
    pub settings: ModelSettings,
}

/// A vLLM server of the user's.
#[derive(Clone, Debug, Serialize)]
pub struct Server {
    pub url: String,
    pub key_variable: String,
}

impl Trainable {
    /// The role's model, or `main` if it has none. Refuses one whose weights the user does not have.
    pub fn of(config: &Config, role: Role) -> Result<Self, InputError> {
        let table = if config.models.contains_key(role.name()) { role } else { Role::Main }.name();
        let settings = config.models.get(table).cloned().unwrap_or_default();
        let name = match (settings.provider(), &settings.weights) {
            (Some((Provider::Local, name)), _) => name,
            (_, Some(weights)) => weights,
            _ => {
                let problem =
                    format!("{} cannot be trained, since you do not have its weights", settings.model);
                let remedy = format!(
                    "Under [models.{}] name an open model, as local/NAME. If this is one that you serve yourself, \
                     add weights = \"its Hugging Face name or folder\".",
                    role.name()
                );
                return Err(config.error(&format!("models.{table}.model"), problem, remedy));
            }
        };
        let weights =
            config.model_folder(name).map_or(name.to_owned(), |it| it.to_string_lossy().into_owned());
        Ok(Self { weights, settings })
    }

    /// The server at `url`, or else the one that the table names, if any.
    pub fn server(&self, url: Option<&str>) -> Option<Server> {
        let url = url.or(self.settings.base_url.as_deref())?.to_owned();
        // The table's key goes only to the table's server.
        let is_own = Some(&url) == self.settings.base_url.as_ref();
        let own = self.settings.api_key_env.clone().filter(|_| is_own);
        Some(Server { url, key_variable: own.unwrap_or_else(|| "VLLM_API_KEY".into()) })
    }
}

impl Project {
    /// A hash of every setting that shapes the replies that `role` gets.
    pub fn model_id(&self, role: Role) -> Result<Digest, InputError> {
        Ok(self.gateway(Arc::new(MemoryLedger::default()), 0.0)?.identity(role))
    }
}

impl Engine {
    /// From here on, `model` answers the trials of this version in the place of `main`.
    pub fn use_weights(&self, version: u32, model: String) -> Result<(), EngineError> {
        *lock(&self.trained) = Some((version, self.gateway.stand_in(&self.project.config, model)?));
        Ok(())
    }

    /// `None` for the user's own model.
    pub(crate) fn weights_at(&self, trial: u32) -> Result<Option<StandIn>, EngineError> {
        match (trial / TRIALS_FOR_EACH_VERSION, &*lock(&self.trained)) {
            (0, _) => Ok(None),
            (wanted, Some((version, weights))) if wanted == *version => Ok(Some(weights.clone())),
            (wanted, _) => Err(EngineError::Fault(format!("version {wanted} of the weights is not loaded"))),
        }
    }
}

/// The named run of `train patcher`, or the newest that finished: its name, its folder and its findings.
pub fn trained_patcher(
    config: &Config,
    name: Option<&str>,
) -> Result<(String, PathBuf, TrainFindings), EngineError> {
    let missing = || {
        let problem = name
            .map_or("no patcher has been trained".into(), |name| format!("{name} left no trained patcher"));
        InputError::new(problem, "Run `lorimer train patcher` to its end.")
    };
    let archive = Archive::find(&config.root)?.ok_or_else(missing)?;
    let runs = name.map_or_else(|| archive.runs(), |name| Ok(vec![archive.run_named(name)?]))?;
    let found = runs.into_iter().filter(|run| run.command == "train").find_map(|run| {
        let findings =
            TrainFindings::deserialize(run.report.as_ref()?).ok().filter(|it| it.trained == "patcher")?;
        // The project may have been moved since.
        let own = archive.run_folder(run.id).join(super::checkpoints::MODEL);
        let folder = [findings.path.clone()?, own].into_iter().find(|folder| folder.is_dir())?;
        Some((run.name(), folder, findings))
    });
    Ok(found.ok_or_else(missing)?)
}
