//! Checks what a model's table adds to its calls: `effort`, `headers`, `extra_body` and `token_command`.

use serde_json::{Map, Value};

use super::{EMBEDDING, ModelSettings, Provider};
use crate::InputError;
use crate::config::Config;

/// Fields on which the meter, the cap or the conversation depends.
const RESERVED_FIELDS: [&str; 17] = [
    "model",
    "messages",
    "input",
    "contents",
    "tools",
    "stream",
    "stream_options",
    "background",
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "maxOutputTokens",
    "n_predict",
    "n",
    "best_of",
    "candidateCount",
    "candidate_count",
];
/// Fields that can raise the price of a token above the listed one.
const PRICED_FIELDS: [&str; 5] = ["service_tier", "serviceTier", "speed", "inference_geo", "models"];
const RESERVED_HEADERS: [&str; 4] = ["host", "content-length", "content-type", "transfer-encoding"];
/// How the name of a header or a field that holds a credential ends.
const SECRET_ENDINGS: [&str; 10] = [
    "authorization",
    "cookie",
    "password",
    "secret",
    "token",
    "apikey",
    "accesskey",
    "secretkey",
    "subscriptionkey",
    "virtualkey",
];

pub(super) fn validate(config: &Config, table: &str, settings: &ModelSettings) -> Result<(), InputError> {
    let fail = |key: &str, problem: &str, remedy: &str| {
        Err(config.error(&format!("models.{table}.{key}"), format!("`{key}` {problem}"), remedy))
    };
    let given = [
        ("effort", settings.effort.is_some()),
        ("headers", !settings.headers.is_empty()),
        ("extra_body", !settings.extra_body.is_empty()),
        ("token_command", settings.token_command.is_some()),
    ];
    if let Some((key, _)) = given.iter().find(|(_, is_given)| *is_given)
        && matches!(settings.provider(), Some((Provider::Local, _)))
    {
        return fail(key, "does not apply to a local/ model", "Remove it.");
    }
    if table == EMBEDDING && settings.effort.is_some() {
        return fail("effort", "does not apply to an embedding model", "Remove it.");
    }
    if let Some(command) = &settings.token_command {
        if command.first().is_none_or(|program| program.trim().is_empty()) {
            let remedy = "Write it like [\"gcloud\", \"auth\", \"print-access-token\"].";
            return fail("token_command", "names no program", remedy);
        }
        if settings.api_key_env.is_some() {
            return fail("token_command", "and `api_key_env` both give the credential", "Remove one.");
        }
    }
    // The value is not repeated, since it may be the secret itself.
    let use_a_variable = "Put the secret in an environment variable, and write \"${NAME}\" in its place.";
    for (name, value) in &settings.headers {
        if RESERVED_HEADERS.contains(&name.to_lowercase().as_str()) {
            return fail(
                "headers",
                &format!("sets `{name}`, which Lorimer sets itself"),
                "Remove that header.",
            );
        }
        if is_written_secret(name, value) {
            return fail("headers", &format!("holds a secret, in `{name}`"), use_a_variable);
        }
    }
    if let Some(name) = written_secret(&settings.extra_body) {
        return fail("extra_body", &format!("holds a secret, in `{name}`"), use_a_variable);
    }
    let nested = ["generationConfig", "generation_config"].map(|name| settings.extra_body.get(name));
    let nested = nested.into_iter().flatten().filter_map(Value::as_object).flatten();
    for (name, _) in settings.extra_body.iter().chain(nested) {
        if RESERVED_FIELDS.contains(&name.as_str()) {
            let remedy = "Remove it. To limit replies, set `max_tokens` in the model's table.";
            return fail("extra_body", &format!("sets `{name}`, which Lorimer sets itself"), remedy);
        }
        if PRICED_FIELDS.contains(&name.as_str()) && settings.price.is_none() {
            let remedy = "Add `price` to the table, with the rates that you pay with it.";
            return fail("extra_body", &format!("sets `{name}`, which changes what tokens cost"), remedy);
        }
    }
    Ok(())
}

fn is_written_secret(name: &str, value: &str) -> bool {
    let name = name.to_lowercase().replace(['-', '_'], "");
    // A model's special tokens, such as `eos_token`, are written in angle brackets.
    let is_literal = !value.contains("${") && !value.starts_with('<');
    let looks_secret = value.starts_with("Bearer ") || value.starts_with("sk-");
    is_literal && (looks_secret || SECRET_ENDINGS.iter().any(|ending| name.ends_with(ending)))
}

fn written_secret(fields: &Map<String, Value>) -> Option<&str> {
    fields.iter().find_map(|(name, value)| match value {
        Value::String(text) if is_written_secret(name, text) => Some(name.as_str()),
        Value::Object(inner) => written_secret(inner),
        _ => None,
    })
}
