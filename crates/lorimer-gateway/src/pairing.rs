//! Whether an agent program can run on a role's models.

use lorimer_core::InputError;
use lorimer_core::config::ModelSettings;
use lorimer_core::spend::Role;

use crate::Gateway;
use crate::address::{Address, from_environment};
use crate::model::Backend;
use crate::wire::Protocol;

/// The protocol that a program speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Client {
    Chat,
    Responses,
    Messages,
}

impl Client {
    /// The model's own protocol, or Chat Completions where the proxy does not serve that.
    pub fn nearest_to(model: &ModelSettings) -> Self {
        match Address::of(model, &from_environment).map(|address| address.protocol(model.api)) {
            Ok(Protocol::Messages) => Self::Messages,
            Ok(Protocol::Responses) => Self::Responses,
            _ => Self::Chat,
        }
    }
}

impl Gateway {
    /// Says how `program`, which needs tool calls, is served in `role`. The error names the model or fall-back that
    /// cannot serve it, and `Config::locate` gives it its line.
    pub fn pairing(&self, role: Role, client: Client, program: &str) -> Result<String, InputError> {
        let route = self.0.route(role, None);
        let spoken = match client {
            Client::Chat => Protocol::Chat,
            Client::Responses => Protocol::Responses,
            Client::Messages => Protocol::Messages,
        };
        let mut ways = Vec::new();
        for model in std::iter::once(&route.first).chain(&route.fallbacks) {
            let Backend::Http(endpoint) = &model.backend else {
                return Err(InputError::new(
                    format!(
                        "`models.{}.model` is {}, which cannot serve {program}: a local/ model makes no tool calls",
                        model.table, model.settings.model
                    ),
                    "Serve the model with llama.cpp, Ollama or vLLM, and name it as openai/NAME with `base_url`.",
                ));
            };
            ways.push(match endpoint.dialect().protocol {
                same if same == spoken => format!("{}, in its own protocol", model.label()),
                other => {
                    format!("{}, translated from {} to {}", model.label(), spoken.title(), other.title())
                }
            });
        }
        Ok(format!("{program} on {}", ways.join("; then ")))
    }
}
