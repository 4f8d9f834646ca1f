//! A sentence encoder, as the sentence-transformers library saves one: from texts to vectors.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use lorimer_core::Digest;
use lorimer_core::config::POOLING;
use rayon::prelude::*;
use serde_json::Value;
use tokenizers::{Tokenizer, TruncationParams};

use crate::net::{EncoderConfig, EncoderNetwork};
use crate::source::{Source, read_json};
use crate::{LocalError, on_a_thread};

/// Enough short texts to fill the kernel's rows, and few enough that their states stay in the processor's cache.
const TEXTS_AT_ONCE: usize = 8;
/// No token is longer, so the rest of a huge text need not be read.
const CHARS_IN_TOKEN: usize = 100;

/// A loaded encoder. Clones share it.
#[derive(Clone)]
pub struct LocalEncoder(Arc<Parts>);

struct Parts {
    tokenizer: Tokenizer,
    most_tokens: usize,
    pooling: Pooling,
    network: EncoderNetwork,
}

/// Which tokens' states make the vector.
enum Pooling {
    All,
    First,
}

/// A vector of unit length for each text, and how many tokens were read.
#[derive(Clone, Debug, PartialEq)]
pub struct Encoded {
    pub vectors: Vec<Vec<f32>>,
    pub tokens: u64,
}

impl LocalEncoder {
    /// Loads a folder, or else a Hugging Face model by name, downloading it on first use.
    pub async fn load(name_or_folder: &str) -> Result<Self, LocalError> {
        let name = name_or_folder.to_owned();
        on_a_thread(move || Parts::read(&mut Source::find(&name)?)).await.map(|parts| Self(Arc::new(parts)))
    }

    /// A hash of the weights and settings in `folder`, since a change to either changes the vectors.
    pub fn identity(folder: &Path) -> Option<Digest> {
        let mut files: Vec<_> = fs::read_dir(folder).ok()?.flatten().map(|entry| entry.path()).collect();
        files.retain(|path| path.extension().is_some_and(|it| it == "safetensors" || it == "json"));
        files.sort();
        files.push(folder.join(POOLING));
        Some(Digest::of(files.iter().filter_map(|path| fs::read(path).ok())))
    }

    /// A text is cut to the model's limit. Its vector does not depend on the texts beside it.
    pub async fn encode(&self, texts: Vec<String>) -> Result<Encoded, LocalError> {
        let parts = self.0.clone();
        on_a_thread(move || {
            let texts: Vec<_> = texts.iter().map(|text| parts.tokens(text)).collect::<Result<_, _>>()?;
            let vectors = texts.par_chunks(TEXTS_AT_ONCE).flat_map_iter(|some| parts.vectors(some)).collect();
            Ok(Encoded { vectors, tokens: texts.iter().map(|text| text.len() as u64).sum() })
        })
        .await
    }
}

impl Parts {
    /// Reads the small files first, so that an unsupported model is refused before its weights download.
    fn read(source: &mut Source) -> Result<Self, LocalError> {
        let config = EncoderConfig::read(source)?;
        let pooling = Pooling::read(source)?;
        let settings = source.optional("sentence_bert_config.json")?.map(|path| read_json::<Value>(&path));
        let stated = settings.transpose()?.and_then(|settings| settings["max_seq_length"].as_u64());
        let most_tokens = config.max_position_embeddings.min(stated.map_or(usize::MAX, |most| most as usize));
        // Two mark the start and the end.
        if most_tokens < 3 {
            return Err(source.unsupported(format!("it reads only {most_tokens} tokens")));
        }
        let truncation = TruncationParams { max_length: most_tokens, ..TruncationParams::default() };
        let tokenizer = source.tokenizer(config.vocab_size, Some(truncation))?;
        Ok(Self { tokenizer, most_tokens, pooling, network: EncoderNetwork::read(source, config)? })
    }

    fn tokens(&self, text: &str) -> Result<Vec<u32>, LocalError> {
        let start: String = text.trim().chars().take(self.most_tokens * CHARS_IN_TOKEN).collect();
        match self.tokenizer.encode_fast(start, true) {
            Ok(encoding) if !encoding.is_empty() => Ok(encoding.get_ids().to_vec()),
            Ok(_) => Err(LocalError::BadPrompt { reason: "a text has no tokens".into() }),
            Err(error) => Err(LocalError::BadPrompt { reason: error.to_string() }),
        }
    }

    fn vectors(&self, texts: &[Vec<u32>]) -> Vec<Vec<f32>> {
        let mut states = self.network.forward(texts).into_iter();
        let vector = |text: &Vec<u32>| {
            let states: Vec<_> = states.by_ref().take(text.len()).collect();
            let pooled = match self.pooling {
                Pooling::All => &states[..],
                Pooling::First => &states[..1],
            };
            let sum: Vec<f32> = (0..states[0].len()).map(|i| pooled.iter().map(|it| it[i]).sum()).collect();
            let length = sum.iter().map(|x| x * x).sum::<f32>().sqrt().max(f32::MIN_POSITIVE);
            sum.into_iter().map(|x| x / length).collect()
        };
        texts.iter().map(vector).collect()
    }
}

impl Pooling {
    fn read(source: &mut Source) -> Result<Self, LocalError> {
        let Some(path) = source.optional("modules.json")? else { return Ok(Self::All) };
        for module in read_json::<Vec<Value>>(&path)? {
            let kind = module["type"].as_str().and_then(|kind| kind.rsplit('.').next()).unwrap_or("nameless");
            if !["Transformer", "Pooling", "Normalize"].contains(&kind) {
                return Err(source.unsupported(format!("it has a {kind} module")));
            }
        }
        let settings: Value = read_json(&source.required(POOLING)?)?;
        // Older files have a switch for each way, and newer ones name it.
        let switched = settings.as_object().into_iter().flatten().filter(|(_, is_on)| **is_on == true);
        let switched = switched.filter_map(|(key, _)| key.strip_prefix("pooling_mode_"));
        match switched.chain(settings["pooling_mode"].as_str()).collect::<Vec<_>>()[..] {
            ["mean_tokens" | "mean"] => Ok(Self::All),
            ["cls_token" | "cls"] => Ok(Self::First),
            _ => Err(source.unsupported("it pools by neither the mean nor the first token")),
        }
    }
}
