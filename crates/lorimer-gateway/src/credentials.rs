//! What goes with each call to a server: its key or token, and the headers and fields that the user adds.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use lorimer_core::InputError;
use lorimer_core::config::{Config, ModelSettings, Provider};
use lorimer_core::text::one_line;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;
use tokio::process::Command;
use tokio::sync::Mutex;

use crate::address::{Address, Vendor};
use crate::model::Variables;
use crate::secrets::Secrets;

/// A table that sets one of these gives its own credential.
const CREDENTIAL_HEADERS: [&str; 4] = ["authorization", "api-key", "x-api-key", "x-goog-api-key"];
/// Well within the life of the clouds' tokens, which is 15 minutes or more.
const TOKEN_LIFE: Duration = Duration::from_secs(300);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct Credentials {
    pub headers: HeaderMap,
    /// `extra_body`, with its variables filled in.
    pub extra_body: Value,
    pub token_command: Option<TokenCommand>,
    /// Where the credential comes from, as in "the key in OPENAI_API_KEY".
    pub source: String,
    /// What to tell the user when it is refused.
    pub advice: String,
}

/// Reads one model's table.
pub(crate) struct CredentialReader<'a> {
    pub config: &'a Config,
    pub table: &'a str,
    pub settings: &'a ModelSettings,
    pub variables: Variables<'a>,
    pub secrets: &'a Secrets,
}

impl CredentialReader<'_> {
    pub fn error(&self, key: &str, problem: impl Into<String>, remedy: impl Into<String>) -> InputError {
        self.config.error(&format!("models.{}.{key}", self.table), problem.into(), remedy.into())
    }

    pub fn read(&self, provider: Provider, address: &Address) -> Result<Credentials, InputError> {
        let vendor = Vendor::of(provider);
        let mut headers = if address.is_sdks { self.sdk_headers(vendor)? } else { HeaderMap::new() };
        let own_header = self.settings.headers.keys().find(|name| is_credential(name));
        let token_command = self.settings.token_command.clone().map(|argv| TokenCommand {
            argv,
            folder: self.config.root.clone(),
            token: Mutex::default(),
        });
        let (source, advice) = match (&token_command, own_header) {
            (Some(_), _) => (
                "a token from `token_command`".to_owned(),
                "Check that `token_command` prints a token for this service, and sign in again.".to_owned(),
            ),
            (None, Some(name)) if self.settings.api_key_env.is_none() => {
                (format!("the header `{name}`"), format!("Check the header `{name}`, and its variable."))
            }
            _ => self.add_key(&mut headers, vendor, address)?,
        };
        for (name, template) in &self.settings.headers {
            add(&mut headers, name, &self.fill("headers", template)?).ok_or_else(|| {
                let problem =
                    format!("the header `{}` has a character that HTTP forbids", one_line(name, 60));
                self.error("headers", problem, "Use ASCII on one line, with no space in the name.")
            })?;
        }
        let mut extra_body = Value::Object(self.settings.extra_body.clone());
        self.fill_all(&mut extra_body)?;
        Ok(Credentials { headers, extra_body, token_command, source, advice })
    }

    /// Returns the credential's source and advice.
    fn add_key(
        &self,
        headers: &mut HeaderMap,
        vendor: &Vendor,
        address: &Address,
    ) -> Result<(String, String), InputError> {
        let (usual_variable, usual_header) = (vendor.usual_key, vendor.keys[0].1);
        let named = self.settings.api_key_env.as_deref();
        let (setting, variable) = named.map_or(("model", usual_variable), |name| ("api_key_env", name));
        let withheld_for = address.key_is_for.filter(|_| named.is_none());
        let candidates = match named {
            _ if withheld_for.is_some() => Vec::new(),
            Some(name) => {
                let known = vendor.keys.iter().find(|(known, _)| *known == name);
                vec![(name, known.map_or(usual_header, |(_, header)| header))]
            }
            None => vendor.keys.to_vec(),
        };
        let found =
            candidates.iter().find_map(|(name, header)| Some((name, *header, (self.variables)(name)?)));
        let Some((variable, header, key)) = found else {
            let (why, advice) = match withheld_for {
                Some(redirect) => (
                    format!("{variable} is taken to be for the server in {redirect}"),
                    "Name the variable that holds this server's key in `api_key_env`.".to_owned(),
                ),
                None => (
                    format!("{variable} is not set"),
                    format!("Run `export {variable}=...`, or name another variable in `api_key_env`."),
                ),
            };
            if address.is_vendors && !self.config.is_signed_in(self.table) {
                return Err(self.error(
                    setting,
                    format!("{} needs a key, and {why}", self.settings.model),
                    advice,
                ));
            }
            return Ok(("no key".to_owned(), format!("No key was sent, since {why}. {advice}")));
        };
        self.secrets.add(&key);
        // Anthropic's SDK used to send its key in `x-api-key`, and now sends a bearer token. A gateway may know only one.
        if header == "x-api-key" && address.is_sdks && !address.is_vendors {
            add(headers, "authorization", &format!("Bearer {key}"));
        }
        let added = match header == "authorization" || (address.is_vertex() && named.is_some()) {
            true => add(headers, "authorization", &format!("Bearer {key}")),
            false => add(headers, header, &key),
        };
        added.ok_or_else(|| {
            let problem = format!("{variable} holds a character that no key has");
            self.error(setting, problem, "Set it again, to the key alone.")
        })?;
        Ok((format!("the key in {variable}"), format!("Check the key in {variable}.")))
    }

    fn sdk_headers(&self, vendor: &Vendor) -> Result<HeaderMap, InputError> {
        let mut headers = HeaderMap::new();
        let mut add_from = |variable: &str, name: &str, value: &str| {
            add(&mut headers, name, value).ok_or_else(|| {
                self.error(
                    "model",
                    format!("{variable} holds a character that HTTP forbids"),
                    "Set it again.",
                )
            })
        };
        for (variable, header) in vendor.header_variables {
            (self.variables)(variable).map(|value| add_from(variable, header, &value)).transpose()?;
        }
        if let Some(variable) = vendor.header_list_variable {
            let list = (self.variables)(variable).unwrap_or_default();
            for (name, value) in list.lines().filter_map(|line| line.split_once(':')) {
                self.secrets.add_unless_plain(name, value.trim().trim_start_matches("Bearer "));
                add_from(variable, name.trim(), value.trim())?;
            }
        }
        Ok(headers)
    }

    /// `template` with each `${NAME}` replaced. The values may be secrets.
    fn fill(&self, key: &str, template: &str) -> Result<String, InputError> {
        let (mut filled, mut rest) = (String::new(), template);
        while let Some((before, after)) = rest.split_once("${") {
            let (variable, after) = after.split_once('}').ok_or_else(|| {
                self.error(
                    key,
                    format!("`{key}` has a `${{` with no `}}`"),
                    "Write a variable as \"${NAME}\".",
                )
            })?;
            let value = (self.variables)(variable).ok_or_else(|| {
                let problem = format!("`{key}` uses {variable}, which is not set");
                self.error(key, problem, format!("Run `export {variable}=...`."))
            })?;
            self.secrets.add_unless_plain(variable, &value);
            filled.extend([before, &value]);
            rest = after;
        }
        Ok(filled + rest)
    }

    fn fill_all(&self, value: &mut Value) -> Result<(), InputError> {
        match value {
            Value::String(text) => *text = self.fill("extra_body", text)?,
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.fill_all(item))?,
            Value::Object(fields) => fields.values_mut().try_for_each(|field| self.fill_all(field))?,
            _ => {}
        }
        Ok(())
    }
}

fn is_credential(header: &str) -> bool {
    CREDENTIAL_HEADERS.iter().any(|name| name.eq_ignore_ascii_case(header))
}

fn add(headers: &mut HeaderMap, name: &str, value: &str) -> Option<()> {
    let mut value = HeaderValue::from_str(value).ok()?;
    value.set_sensitive(true);
    headers.insert(HeaderName::try_from(name).ok()?, value);
    Some(())
}

/// The user's own program, so it runs outside the sandbox, as a shell of theirs would run it.
pub(crate) struct TokenCommand {
    argv: Vec<String>,
    folder: PathBuf,
    /// The latest token, and when it was fetched. Calls queue here, so that the program runs once for all.
    token: Mutex<Option<(String, Instant)>>,
}

impl TokenCommand {
    /// Puts a token in `headers`, and returns it. It is a new one if the latest is old, or is the one `refused`.
    pub async fn authorize(
        &self,
        headers: &mut HeaderMap,
        refused: Option<&str>,
        secrets: &Secrets,
    ) -> Result<String, String> {
        let mut latest = self.token.lock().await;
        let token = match &*latest {
            Some((token, fetched)) if fetched.elapsed() < TOKEN_LIFE && refused != Some(token) => {
                token.clone()
            }
            _ => {
                let token = self.run().await.map_err(|why| format!("`token_command` {why}"))?;
                secrets.add(&token);
                latest.insert((token, Instant::now())).0.clone()
            }
        };
        add(headers, AUTHORIZATION.as_str(), &format!("Bearer {token}"))
            .ok_or("`token_command` printed a character that no token has")?;
        Ok(token)
    }

    async fn run(&self) -> Result<String, String> {
        let mut command = Command::new(&self.argv[0]);
        command.args(&self.argv[1..]).current_dir(&self.folder).stdin(Stdio::null()).kill_on_drop(true);
        let output = tokio::time::timeout(COMMAND_TIMEOUT, command.output())
            .await
            .map_err(|_| format!("did not end within {} s", COMMAND_TIMEOUT.as_secs()))?
            .map_err(|error| format!("cannot start `{}`: {error}", self.argv[0]))?;
        if !output.status.success() {
            let said = one_line(String::from_utf8_lossy(&output.stderr).trim(), 300);
            return Err(format!("failed ({}): {said}", output.status));
        }
        match String::from_utf8_lossy(&output.stdout).split_whitespace().collect::<Vec<_>>()[..] {
            [token] | ["Bearer", token] => Ok(token.to_owned()),
            [] => Err("printed nothing".to_owned()),
            _ => Err("printed more than a token".to_owned()),
        }
    }
}
