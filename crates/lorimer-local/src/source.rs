//! Where a model's files come from: a folder, or the Hugging Face hub.

use std::path::{Path, PathBuf};

use lorimer_core::decode;
use serde::de::DeserializeOwned;
use tokenizers::{Tokenizer, TruncationParams};

use crate::LocalError;
use crate::hub::{Repository, Settings};

pub(crate) struct Source {
    name: String,
    /// `None` when the name is a folder.
    repository: Option<Repository>,
}

impl Source {
    pub fn find(name: &str) -> Result<Self, LocalError> {
        let repository =
            if Path::new(name).is_dir() { None } else { Some(Repository::open(name, Settings::from_env())?) };
        Ok(Self { name: name.to_owned(), repository })
    }

    /// The hub's models that the cache holds. These download nothing.
    pub fn cached() -> impl Iterator<Item = (String, Self)> {
        let settings = Settings::from_env().offline();
        settings.cached().into_iter().filter_map(move |name| {
            let repository = Some(Repository::open(&name, settings.clone()).ok()?);
            Some((name.clone(), Self { name, repository }))
        })
    }

    /// The path of a file, or `None` if the model has no such file.
    pub fn optional(&mut self, file: &str) -> Result<Option<PathBuf>, LocalError> {
        if self.repository.as_ref().is_some_and(|repository| repository.lacks(file)) {
            return Ok(None);
        }
        self.file(file)
    }

    fn file(&mut self, file: &str) -> Result<Option<PathBuf>, LocalError> {
        match &mut self.repository {
            Some(repository) => repository.file(file),
            None => Ok(Some(Path::new(&self.name).join(file)).filter(|path| path.is_file())),
        }
    }

    /// Asks the hub even if it lacked the file before, so that a mirror's passing fault does not stick.
    pub fn required(&mut self, file: &str) -> Result<PathBuf, LocalError> {
        self.file(file)?.ok_or_else(|| {
            let reason = if self.repository.as_ref().is_some_and(Repository::is_offline) {
                format!("{file} is not in the cache; unset HF_HUB_OFFLINE to download it")
            } else {
                format!("it has no {file}; check the name, and use a model saved as safetensors")
            };
            LocalError::NotFound { model: self.name.clone(), reason }
        })
    }

    /// It pads nothing, and gives only tokens below `vocab_size`.
    pub fn tokenizer(
        &mut self,
        vocab_size: usize,
        truncation: Option<TruncationParams>,
    ) -> Result<Tokenizer, LocalError> {
        let path = self.required("tokenizer.json")?;
        let unreadable = |error| LocalError::bad_file(&path, error);
        let mut tokenizer = Tokenizer::from_bytes(read_text(&path)?).map_err(unreadable)?;
        tokenizer.with_padding(None).with_truncation(truncation).map_err(unreadable)?;
        if tokenizer.get_vocab(true).values().any(|&id| id as usize >= vocab_size) {
            return Err(LocalError::bad_file(&path, "it has more tokens than config.json's vocab_size"));
        }
        Ok(tokenizer)
    }

    pub fn unsupported(&self, reason: impl Into<String>) -> LocalError {
        LocalError::Unsupported { model: self.name.clone(), reason: reason.into() }
    }
}

/// People edit a model's settings and its template by hand.
pub(crate) fn read_text(path: &Path) -> Result<String, LocalError> {
    let bytes = std::fs::read(path).map_err(|error| LocalError::bad_file(path, error))?;
    decode::strict(&bytes).map_err(|error| LocalError::bad_file(path, error))
}

pub(crate) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T, LocalError> {
    serde_json::from_str(&read_text(path)?).map_err(|error| LocalError::bad_file(path, error))
}
