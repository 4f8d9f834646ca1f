//! A model's `config.json`.

use std::f32::consts::TAU;

use serde::Deserialize;
use serde_json::Value;

use super::axis::Axis;
use crate::LocalError;
use crate::source::{Source, read_json};

/// Far above any real size, and low enough that sizes multiply without overflow.
const MAX_SIZE: usize = 1 << 20;

/// The shape of a decoder.
#[derive(Deserialize)]
pub struct Config {
    pub model_type: String,
    pub vocab_size: usize,
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_hidden_layers: usize,
    pub num_attention_heads: usize,
    pub max_position_embeddings: usize,
    pub rms_norm_eps: f32,
    #[serde(default)]
    pub tie_word_embeddings: bool,
    #[serde(default)]
    pub eos_token_id: Value,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    /// The angle that each pair of a head's columns turns by, from one position to the next.
    #[serde(skip)]
    pub frequencies: Vec<f32>,
}

#[derive(Deserialize)]
struct Llama3Scaling {
    factor: f32,
    low_freq_factor: f32,
    high_freq_factor: f32,
    original_max_position_embeddings: f32,
}

impl Config {
    pub fn read(source: &mut Source) -> Result<Self, LocalError> {
        let path = source.required("config.json")?;
        let raw: Value = read_json(&path)?;
        check_features(&raw).map_err(|reason| source.unsupported(reason))?;
        let mut config = Self::deserialize(&raw).map_err(|error| LocalError::bad_file(&path, error))?;
        config.check_sizes().map_err(|reason| source.unsupported(reason))?;
        config.frequencies =
            frequencies(&raw, config.head_size()).map_err(|reason| source.unsupported(reason))?;
        Ok(config)
    }

    pub fn kv_heads(&self) -> usize {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }

    pub fn head_size(&self) -> usize {
        self.head_dim.unwrap_or(self.hidden_size / self.num_attention_heads.max(1))
    }

    /// The columns of `count` heads side by side.
    pub(super) fn heads(&self, count: usize) -> Axis {
        Axis::heads(count, self.head_size())
    }

    fn check_sizes(&self) -> Result<(), String> {
        [
            ("vocab_size", self.vocab_size, 1),
            ("hidden_size", self.hidden_size, 1),
            ("intermediate_size", self.intermediate_size, 1),
            ("num_hidden_layers", self.num_hidden_layers, 1),
            ("num_key_value_heads", self.kv_heads(), 1),
            ("num_attention_heads", self.num_attention_heads, self.kv_heads()),
            // Rotary embedding turns columns in pairs.
            ("head_dim", self.head_size(), 2),
        ]
        .into_iter()
        .try_for_each(check_size)
    }
}

/// The size that `name` gives must be a multiple of `unit`.
pub(super) fn check_size((name, size, unit): (&str, usize, usize)) -> Result<(), String> {
    if !(1..=MAX_SIZE).contains(&size) {
        Err(format!("its {name} is {size}, outside 1 to {MAX_SIZE}"))
    } else if !size.is_multiple_of(unit) {
        Err(format!("its {name} is {size}, not a multiple of {unit}"))
    } else {
        Ok(())
    }
}

fn check_features(raw: &Value) -> Result<(), String> {
    let architecture = raw["model_type"].as_str().unwrap_or("not named");
    if !["llama", "qwen2", "qwen3"].contains(&architecture) {
        Err(format!("its architecture is {architecture}, not llama, qwen2 or qwen3"))
    } else if let Some(activation) = raw["hidden_act"].as_str().filter(|&name| name != "silu") {
        Err(format!("its activation is {activation}, not silu"))
    } else if !raw["quantization_config"].is_null() {
        Err("its weights are quantised".into())
    } else if raw["use_sliding_window"] == true {
        Err("it uses sliding-window attention".into())
    } else {
        Ok(())
    }
}

fn frequencies(raw: &Value, head_size: usize) -> Result<Vec<f32>, String> {
    // Newer files gather `rope_theta` and `rope_scaling` under one key.
    let rope = raw.get("rope_parameters").filter(|rope| rope.is_object()).unwrap_or(&raw["rope_scaling"]);
    let theta = rope["rope_theta"].as_f64().or(raw["rope_theta"].as_f64()).unwrap_or(10_000.0);
    let plain = (0..head_size).step_by(2).map(|i| theta.powf(-(i as f64) / head_size as f64) as f32);
    match rope["rope_type"].as_str().or(rope["type"].as_str()) {
        None | Some("default") => Ok(plain.collect()),
        Some("llama3") => {
            let scaling = Llama3Scaling::deserialize(rope)
                .map_err(|error| format!("its rope scaling has a {error}"))?;
            Ok(plain.map(|frequency| scaling.apply(frequency)).collect())
        }
        Some(other) => Err(format!("its rope scaling is {other}, not llama3")),
    }
}

impl Llama3Scaling {
    /// Slows the long waves by `factor`, keeps the short ones, and blends those between.
    fn apply(&self, frequency: f32) -> f32 {
        let turns = self.original_max_position_embeddings * frequency / TAU;
        let kept =
            ((turns - self.low_freq_factor) / (self.high_freq_factor - self.low_freq_factor)).clamp(0.0, 1.0);
        frequency * (kept + (1.0 - kept) / self.factor)
    }
}
