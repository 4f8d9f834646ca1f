//! Trained weights that answer in the place of the user's model.

use lorimer_gateway::StandIn;

use crate::{Engine, EngineError, lock};

impl Engine {
    /// From here on, `model` replaces `main` for rollouts that ask for this version of the weights.
    pub fn use_weights(&self, version: u32, model: String) -> Result<(), EngineError> {
        *lock(&self.trained) = Some((version, self.gateway.stand_in(&self.project.config, model)?));
        Ok(())
    }

    /// `None` for the user's own model.
    pub(crate) fn weights_at(&self, version: u32) -> Result<Option<StandIn>, EngineError> {
        match (version, &*lock(&self.trained)) {
            (0, _) => Ok(None),
            (wanted, Some((version, weights))) if wanted == *version => Ok(Some(weights.clone())),
            (wanted, _) => Err(EngineError::Fault(format!("version {wanted} of the weights is not loaded"))),
        }
    }
}
