//! The keys, kept so that they can be redacted from whatever a provider sends back.

use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::lock;

/// Anything shorter is a placeholder such as `none`, and striking it would damage honest replies.
const SHORTEST_KEY: usize = 8;
const LONGEST_WORD: usize = 16;
const MARK: &str = "[key removed]";

/// Clones share the list, which grows as tokens are fetched.
#[derive(Clone, Default)]
pub(crate) struct Secrets(Arc<Mutex<Vec<String>>>);

impl Secrets {
    pub fn add(&self, key: &str) {
        let mut keys = lock(&self.0);
        if key.len() >= SHORTEST_KEY && !keys.iter().any(|known| known == key) {
            keys.push(key.to_owned());
            // One key may hold another.
            keys.sort_by_key(|key| std::cmp::Reverse(key.len()));
        }
    }

    /// For a value that may be a key, or may be something like a team's name, which an honest reply can hold too.
    pub fn add_unless_plain(&self, name: &str, value: &str) {
        let name = name.to_lowercase();
        let is_named_secret =
            ["key", "token", "secret", "auth", "pass", "cookie"].iter().any(|it| name.contains(it));
        let is_word = value.len() <= LONGEST_WORD && value.chars().all(char::is_alphabetic);
        if is_named_secret || !is_word {
            self.add(value);
        }
    }

    pub fn redact(&self, text: &mut String) {
        for key in lock(&self.0).iter() {
            if text.contains(key) {
                *text = text.replace(key, MARK);
            }
        }
    }

    /// Works on parsed JSON, where neither an escape nor a stream's chunks can hide a key.
    pub fn redact_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.redact(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_json(item)),
            Value::Object(fields) => {
                fields.retain(|name, _| !lock(&self.0).iter().any(|key| name.contains(key)));
                fields.values_mut().for_each(|field| self.redact_json(field));
            }
            _ => {}
        }
    }
}
