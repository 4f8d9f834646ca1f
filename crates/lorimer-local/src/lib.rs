//! Lorimer's in-process models, on the CPU: Llama and Qwen checkpoints, and BERT sentence encoders.
//!
//! A language model lives on one worker thread, which runs the tokens of all prompts in flight through each
//! matrix product together and reuses the work already done on a shared prefix.

mod chat;
mod encoder;
mod engine;
mod error;
mod hub;
mod net;
mod prefix;
mod sample;
mod score;
mod sequence;
mod source;

use std::sync::{Arc, mpsc};

use tokio::sync::oneshot;

use crate::chat::Chat;
pub use crate::encoder::{Encoded, LocalEncoder};
use crate::engine::Engine;
pub use crate::error::LocalError;
use crate::net::{Config, EncoderConfig, Network};
pub use crate::score::log_probabilities;
use crate::sequence::Job;
use crate::source::Source;

/// One message of a conversation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Turn {
    /// `system`, `user` or `assistant`.
    pub role: String,
    pub content: String,
}

/// A conversation to continue, and how to sample the reply.
#[derive(Clone, Debug, PartialEq)]
pub struct Prompt {
    pub turns: Vec<Turn>,
    pub max_tokens: usize,
    /// 0 is greedy.
    pub temperature: f64,
    pub top_p: Option<f64>,
    /// The reply ends before the first of these strings.
    pub stop: Vec<String>,
    pub seed: u64,
}

/// The model's reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Completion {
    pub text: String,
    /// Includes `cached_tokens`.
    pub prompt_tokens: u64,
    pub cached_tokens: u64,
    /// Includes the token that ended the turn.
    pub output_tokens: u64,
    /// The reply was cut short by `max_tokens` or by the end of the context window.
    pub truncated: bool,
}

/// A loaded model. Clones share it, and its memory is freed when the last one is dropped.
#[derive(Clone)]
pub struct LocalModel {
    chat: Arc<Chat>,
    jobs: mpsc::Sender<Job>,
}

impl LocalModel {
    /// Loads a folder, or else a Hugging Face model by name, downloading it on first use.
    pub async fn load(name_or_folder: &str) -> Result<Self, LocalError> {
        let name = name_or_folder.to_owned();
        let (chat, network) = on_a_thread(move || open(&name)).await?;
        let (jobs, inbox) = mpsc::channel();
        let model = Self { chat: chat.clone(), jobs };
        spawn(move || Engine::new(network, chat).serve(&inbox))?;
        Ok(model)
    }

    /// Writes the assistant's next turn. Dropping the future cancels the work.
    pub async fn complete(&self, prompt: Prompt) -> Result<Completion, LocalError> {
        prompt.check()?;
        let chat = self.chat.clone();
        let encoding = tokio::task::spawn_blocking(move || (chat.encode(&prompt.turns), prompt));
        let (tokens, prompt) = encoding.await.map_err(|_| LocalError::Stopped)?;
        let (reply, completion) = oneshot::channel();
        self.jobs.send(Job { tokens: tokens?, prompt, reply }).map_err(|_| LocalError::Stopped)?;
        completion.await.map_err(|_| LocalError::Stopped)?
    }

    /// How many tokens a prompt and its reply may hold together.
    pub fn context_tokens(&self) -> usize {
        self.chat.context()
    }
}

impl std::fmt::Debug for LocalModel {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("LocalModel").finish_non_exhaustive()
    }
}

/// Whether a model could be loaded, as far as its small files tell.
pub fn check(name_or_folder: &str) -> Result<(), LocalError> {
    let mut source = Source::find(name_or_folder)?;
    let config = Config::read(&mut source)?;
    Chat::read(&mut source, &config).map(drop)
}

/// The models in the Hugging Face cache whose architecture is known.
pub fn cached() -> Vec<String> {
    let is_known = |source: &mut Source| Config::read(source).is_ok() || EncoderConfig::read(source).is_ok();
    Source::cached().filter_map(|(name, mut source)| is_known(&mut source).then_some(name)).collect()
}

/// Not on the runtime's blocking pool, which would hold up shutdown until a download ended.
async fn on_a_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, LocalError> + Send + 'static,
) -> Result<T, LocalError> {
    let (done, result) = oneshot::channel();
    spawn(move || drop(done.send(work())))?;
    result.await.map_err(|_| LocalError::Stopped)?
}

fn spawn(work: impl FnOnce() + Send + 'static) -> Result<(), LocalError> {
    std::thread::Builder::new()
        .name("local-model".into())
        .spawn(work)
        .map(drop)
        .map_err(|_| LocalError::Stopped)
}

/// Reads the small files first, so that an unsupported model is refused before its weights download.
fn open(name: &str) -> Result<(Arc<Chat>, Network), LocalError> {
    let mut source = Source::find(name)?;
    let config = Config::read(&mut source)?;
    let chat = Chat::read(&mut source, &config)?;
    Ok((Arc::new(chat), Network::read(&mut source, config)?))
}

impl Prompt {
    fn check(&self) -> Result<(), LocalError> {
        let stranger = self.turns.iter().find(|turn| !["system", "user", "assistant"].contains(&&*turn.role));
        let reason = if let Some(turn) = stranger {
            format!("the role {:?} is unknown; use system, user or assistant", turn.role)
        } else if self.turns.is_empty() {
            "it has no messages; send at least one".into()
        } else if self.max_tokens == 0 {
            "max_tokens is 0; allow at least 1".into()
        } else if !(self.temperature.is_finite() && self.temperature >= 0.0) {
            format!("the temperature is {}; use 0 or more", self.temperature)
        } else if let Some(top_p) = self.top_p.filter(|top_p| !(0.0..=1.0).contains(top_p)) {
            format!("top_p is {top_p}; use a value from 0 to 1")
        } else {
            return Ok(());
        };
        Err(LocalError::BadPrompt { reason })
    }
}
