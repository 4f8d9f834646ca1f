//! The keys, kept so that they can be struck from whatever a provider sends back.

use serde_json::Value;

/// Anything shorter is a placeholder such as `none`, and striking it would damage honest replies.
const SHORTEST_KEY: usize = 8;
const MARK: &str = "[key removed]";

#[derive(Clone, Default)]
pub(crate) struct Secrets(Vec<String>);

impl Secrets {
    pub fn add(&mut self, key: &str) {
        if key.len() >= SHORTEST_KEY {
            self.0.push(key.to_owned());
            // One key may hold another.
            self.0.sort_by_key(|key| std::cmp::Reverse(key.len()));
        }
    }

    pub fn strike(&self, text: &mut String) {
        for key in &self.0 {
            if text.contains(key) {
                *text = text.replace(key, MARK);
            }
        }
    }

    /// Works on parsed JSON, where neither an escape nor a stream's chunks can hide a key.
    pub fn strike_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.strike(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.strike_json(item)),
            Value::Object(fields) => {
                fields.retain(|name, _| !self.0.iter().any(|key| name.contains(key)));
                fields.values_mut().for_each(|field| self.strike_json(field));
            }
            _ => {}
        }
    }
}
