//! The `[mcp.*]` tables: servers that the user opens to harnesses.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Config;
use crate::InputError;

/// One MCP server, reached at an address or started by a command.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct McpSettings {
    /// A server that speaks streamable HTTP.
    pub url: Option<String>,
    /// The variable that holds its bearer token.
    pub token_env: Option<String>,
    /// Or a program that speaks over its standard streams. It runs in the sandbox.
    pub command: Vec<String>,
}

pub(super) fn validate(config: &Config) -> Result<(), InputError> {
    for (name, McpSettings { url, token_env, command }) in &config.mcp {
        let fail = |key: &str, problem: &str, remedy: &str| {
            Err(config.error(&format!("mcp.{name}.{key}"), problem, remedy))
        };
        if url.is_some() != command.is_empty() {
            return fail(
                "command",
                "an MCP server needs one of `url` and `command`, and not both",
                "Give exactly one.",
            );
        }
        if url.as_ref().is_some_and(|url| !url.starts_with("http://") && !url.starts_with("https://")) {
            return fail(
                "url",
                "`url` is not a web address",
                "Write it in full: \"http://127.0.0.1:8000/mcp\".",
            );
        }
        if token_env.is_some() && url.is_none() {
            return fail(
                "token_env",
                "`token_env` would not be used",
                "Remove it: no secret enters the sandbox.",
            );
        }
        // The value is not repeated, since it may be the token itself.
        if token_env
            .as_ref()
            .is_some_and(|it| it.is_empty() || !it.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
        {
            let remedy = "Give the name of the variable that holds the token, not the token.";
            return fail("token_env", "`token_env` is not the name of an environment variable", remedy);
        }
    }
    Ok(())
}
