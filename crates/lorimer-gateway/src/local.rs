//! The in-process model, loaded on first use.

use std::fs;
use std::path::Path;

use lorimer_core::chat::{Ending, Message, Reply, Request, Speaker, Usage};
use lorimer_core::config::{Config, ModelSettings};
use lorimer_core::spend::Role;
use lorimer_local::{LocalEncoder, LocalError, LocalModel, Prompt, Turn};
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::CallError;
use crate::call::PendingCall;
use crate::fault::{Fault, Kind};
use crate::wire::{Embedding, Extras};

/// A small model that fails to stop would otherwise run for minutes.
const DEFAULT_LIMIT: u64 = 256;
/// An editor writes whole files, and a judge gives reasons.
const LONG_LIMIT: u64 = 4096;
/// The trainer writes it beside the weights.
const WEIGHTS_HASH: &str = "weights.sha256";

pub(crate) struct Local {
    source: String,
    model: OnceCell<Result<LocalModel, LocalError>>,
    encoder: OnceCell<Result<LocalEncoder, LocalError>>,
}

/// Refuses what a local model cannot do, before it is loaded.
pub(crate) fn accept(request: &Request, extras: Option<&Extras>) -> Result<(), CallError> {
    if !request.tools.is_empty() {
        return Err(CallError::rejected(
            "a local/ model has no tool calls of its own. Use the harness's text tool format, or serve the model \
             over HTTP.",
        ));
    }
    if request.attachments().next().is_some() {
        return Err(CallError::rejected("a local/ model reads text alone. Leave out images and files."));
    }
    if extras.is_some_and(|extras| extras.format.is_some()) {
        return Err(CallError::rejected(
            "a local/ model takes no JSON response format. Ask for JSON in the prompt.",
        ));
    }
    Ok(())
}

impl Local {
    pub fn new(config: &Config, name: &str) -> Self {
        let source =
            config.model_folder(name).map_or(name.to_owned(), |it| it.to_string_lossy().into_owned());
        Self { source, model: OnceCell::new(), encoder: OnceCell::new() }
    }

    /// Tells one set of trained weights from the next in the same folder, so that no reply outlives those that gave
    /// it. Empty for any other model.
    pub fn identity(&self) -> String {
        fs::read_to_string(Path::new(&self.source).join(WEIGHTS_HASH)).unwrap_or_default()
    }

    /// Tells an encoder in a folder from the next that is put there, since their vectors cannot be compared.
    pub fn encoder_identity(&self) -> String {
        LocalEncoder::identity(Path::new(&self.source)).map(|it| it.to_string()).unwrap_or_default()
    }

    pub async fn load(&self, embeds: bool) -> Result<(), &LocalError> {
        if embeds { self.encoder().await.map(drop) } else { self.model().await.map(drop) }
    }

    async fn model(&self) -> Result<&LocalModel, &LocalError> {
        self.model.get_or_init(|| LocalModel::load(&self.source)).await.as_ref()
    }

    async fn encoder(&self) -> Result<&LocalEncoder, &LocalError> {
        self.encoder.get_or_init(|| LocalEncoder::load(&self.source)).await.as_ref()
    }

    /// The vectors, and what they took.
    pub async fn embed(&self, embedding: &Embedding) -> Result<(Value, Option<Usage>), Fault> {
        let texts = embedding.plain_texts().ok_or_else(|| {
            Fault::new(
                Kind::Rejected,
                "a local/ model embeds texts, with no token numbers and no `dimensions`",
            )
        })?;
        let encoded =
            self.encoder().await.map_err(fault)?.encode(texts).await.map_err(|error| fault(&error))?;
        Ok((json!(encoded.vectors), Some(Usage { input_tokens: encoded.tokens, ..Usage::default() })))
    }

    /// The call's key seeds sampling, so that trials and repeats differ and a rerun does not.
    pub async fn complete(
        &self,
        pending_call: &PendingCall<'_>,
        settings: &ModelSettings,
    ) -> Result<Reply, Fault> {
        let PendingCall { request, key, .. } = *pending_call;
        let writes_much = matches!(pending_call.scope.role, Role::Editor | Role::Judge);
        let limit = request.max_tokens.into_iter().chain(settings.max_tokens).min();
        let turns = request.messages.iter().map(|message| {
            let role = if message.role == Speaker::Tool { Speaker::User } else { message.role };
            Turn { role: role.name().to_owned(), content: message.content.clone() }
        });
        let prompt = Prompt {
            turns: turns.collect(),
            max_tokens: limit.unwrap_or(if writes_much { LONG_LIMIT } else { DEFAULT_LIMIT }) as usize,
            temperature: request.temperature.or(settings.temperature).unwrap_or(0.0),
            top_p: pending_call.inbound.and_then(|inbound| inbound.extras.top_p),
            stop: request.stop.clone(),
            seed: key.to_u64(),
        };
        let model = self.model().await.map_err(fault)?;
        let completion = model.complete(prompt).await.map_err(|error| fault(&error))?;
        let usage = Usage {
            input_tokens: completion.prompt_tokens,
            cached_tokens: completion.cached_tokens,
            cache_write_tokens: 0,
            output_tokens: completion.output_tokens,
        };
        let ending = match completion.truncated {
            true => Ending::CutOff,
            false if completion.text.trim().is_empty() => Ending::Empty,
            false => Ending::Complete,
        };
        Ok(Reply { message: Message::assistant(completion.text), ending, detail: None, usage: Some(usage) })
    }
}

/// Why the model in `folder` cannot run in process, if it cannot.
pub fn local_obstacle(folder: &Path) -> Option<String> {
    match lorimer_local::check(&folder.to_string_lossy()).err()? {
        LocalError::Unsupported { reason, .. } => Some(reason),
        other => Some(other.to_string()),
    }
}

fn fault(error: &LocalError) -> Fault {
    let kind = match error {
        LocalError::ContextOverflow { .. } => Kind::Overflow,
        LocalError::BadPrompt { .. } => Kind::Rejected,
        _ => Kind::Missing,
    };
    Fault::new(kind, error.to_string())
}
