//! The `[subscription]` table, which lets a vendor's own CLI use the user's sign-in in place of an API key.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Config, EditorKind, Provider};
use crate::InputError;

/// For each model that is reached this way, the file in which its CLI keeps the sign-in. Lorimer never opens it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SubscriptionSettings {
    pub main: Option<PathBuf>,
    pub editor: Option<PathBuf>,
}

impl Config {
    /// Whether `[models.<table>]` serves only its vendor's CLI, and so takes no call from the gateway.
    pub fn is_signed_in(&self, table: &str) -> bool {
        self.sign_in(table).is_some()
    }

    /// The sign-in file for `[models.<table>]`.
    pub fn sign_in(&self, table: &str) -> Option<PathBuf> {
        let path = match (self.subscription.as_ref()?, table) {
            (settings, "main") => settings.main.as_ref()?,
            (settings, "editor") => settings.editor.as_ref()?,
            _ => return None,
        };
        let in_home = path.strip_prefix("~").ok().zip(std::env::home_dir());
        Some(in_home.map_or_else(|| self.root.join(path), |(rest, home)| home.join(rest)))
    }
}

pub(super) fn validate(config: &Config) -> Result<(), InputError> {
    for table in ["main", "editor"] {
        let Some(file) = config.sign_in(table) else { continue };
        let key = format!("subscription.{table}");
        let fail =
            |problem: &str, remedy: &str| Err(config.error(&key, format!("`{key}` {problem}"), remedy));
        let Some(model) = config.models.get(table) else {
            return fail(
                "has no model",
                "Add [models.editor], or remove this line: the editor then uses `main`.",
            );
        };
        let (editor, sign_in) = match model.provider() {
            Some((Provider::OpenAi, _)) => {
                (EditorKind::Codex, "Run `codex login`, and name \"~/.codex/auth.json\".")
            }
            Some((Provider::Anthropic, _)) => (
                EditorKind::Claude,
                "Sign in with `claude`, and name \"~/.claude/.credentials.json\". On macOS, save the token that \
                 `claude setup-token` prints in a file of its own, and name that.",
            ),
            _ => {
                return fail("needs an openai/ or anthropic/ model", "Remove this line, and use an API key.");
            }
        };
        if table == "editor" && config.editor.kind != editor {
            let remedy = "Under [editor] set kind = \"codex\" for an openai/ model, or \"claude\" for an anthropic/ one.";
            return fail("serves only the vendor's own CLI", remedy);
        }
        let adds_to_calls = !model.headers.is_empty() || !model.extra_body.is_empty();
        let shapes_calls = model.max_tokens.is_some()
            || model.temperature.is_some()
            || model.effort.is_some()
            || model.token_command.is_some()
            || adds_to_calls;
        if shapes_calls || model.for_harness || !model.fallbacks.is_empty() {
            let remedy = "Remove `fallbacks`, `for_harness`, `max_tokens`, `temperature`, `effort`, `headers`, \
                          `extra_body` and `token_command` from its model.";
            return fail("takes calls past the gateway, which applies its model's settings", remedy);
        }
        // The value is not repeated, since it may be the token itself.
        let Some(real) = file.canonicalize().ok().filter(|real| real.is_file()) else {
            return fail("names no file", sign_in);
        };
        if real.starts_with(&config.root) {
            return fail(
                "is inside the project, where it could join a harness or a task",
                "Move the file out.",
            );
        }
    }
    Ok(())
}
