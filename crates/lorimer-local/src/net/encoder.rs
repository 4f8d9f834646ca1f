//! BERT's forward pass, in which every token of a text sees all the others.

use serde::Deserialize;
use serde_json::Value;

use super::attention::blend;
use super::axis::Axis;
use super::config::check_size;
use super::kernel::{Floats, Matrix};
use super::linear::Linear;
use super::weights::Weights;
use super::{History, ops};
use crate::LocalError;
use crate::source::{Source, read_json};

/// The shape of an encoder.
#[derive(Deserialize)]
pub struct EncoderConfig {
    pub vocab_size: usize,
    pub max_position_embeddings: usize,
    type_vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    layer_norm_eps: f32,
}

/// An encoder's weights.
pub struct EncoderNetwork {
    config: EncoderConfig,
    /// Of words, of positions and of the two kinds of sentence.
    tables: [Linear; 3],
    norm: Norm,
    layers: Vec<Layer>,
}

struct Layer {
    query: Linear,
    key: Linear,
    value: Linear,
    output: Linear,
    attention_norm: Norm,
    up: Linear,
    down: Linear,
    mlp_norm: Norm,
}

struct Norm {
    weight: Vec<Floats>,
    bias: Vec<Floats>,
}

impl EncoderConfig {
    pub fn read(source: &mut Source) -> Result<Self, LocalError> {
        let path = source.required("config.json")?;
        let raw: Value = read_json(&path)?;
        for (key, what, default, known) in [
            ("model_type", "architecture", "not named", "bert"),
            ("hidden_act", "activation", "gelu", "gelu"),
            ("position_embedding_type", "position embedding", "absolute", "absolute"),
        ] {
            let found = raw[key].as_str().unwrap_or(default);
            if found != known {
                return Err(source.unsupported(format!("its {what} is {found}, and embeddings need {known}")));
            }
        }
        let it = Self::deserialize(&raw).map_err(|error| LocalError::bad_file(&path, error))?;
        let sizes = [
            ("vocab_size", it.vocab_size, 1),
            ("max_position_embeddings", it.max_position_embeddings, 1),
            ("type_vocab_size", it.type_vocab_size, 1),
            ("intermediate_size", it.intermediate_size, 1),
            ("num_hidden_layers", it.num_hidden_layers, 1),
            ("num_attention_heads", it.num_attention_heads, 1),
            ("hidden_size", it.hidden_size, it.num_attention_heads),
        ];
        sizes.into_iter().try_for_each(check_size).map_err(|reason| source.unsupported(reason))?;
        Ok(it)
    }

    fn head_size(&self) -> usize {
        self.hidden_size / self.num_attention_heads
    }
}

impl EncoderNetwork {
    pub fn read(source: &mut Source, config: EncoderConfig) -> Result<Self, LocalError> {
        let weights = Weights::open(source)?;
        let [hidden, inner] = [config.hidden_size, config.intermediate_size].map(Axis::plain);
        let heads = Axis::runs(config.num_attention_heads, config.head_size());
        let norm = |name: &str| {
            let part = |part| weights.vector(&format!("{name}.LayerNorm.{part}"), hidden);
            Ok::<_, LocalError>(Norm { weight: part("weight")?, bias: part("bias")? })
        };
        let table =
            |name, rows| weights.linear(&format!("embeddings.{name}_embeddings"), Axis::plain(rows), hidden);
        let layer = |index| {
            let name = |part| format!("encoder.layer.{index}.{part}");
            Ok::<_, LocalError>(Layer {
                query: weights.linear(&name("attention.self.query"), heads, hidden)?,
                key: weights.linear(&name("attention.self.key"), heads, hidden)?,
                value: weights.linear(&name("attention.self.value"), heads, hidden)?,
                output: weights.linear(&name("attention.output.dense"), hidden, heads)?,
                attention_norm: norm(&name("attention.output"))?,
                up: weights.linear(&name("intermediate.dense"), inner, hidden)?,
                down: weights.linear(&name("output.dense"), hidden, inner)?,
                mlp_norm: norm(&name("output"))?,
            })
        };
        Ok(Self {
            tables: [
                table("word", config.vocab_size)?,
                table("position", config.max_position_embeddings)?,
                table("token_type", config.type_vocab_size)?,
            ],
            norm: norm("embeddings")?,
            layers: (0..config.num_hidden_layers).map(layer).collect::<Result<_, _>>()?,
            config,
        })
    }

    /// The last state of each token, text after text. There is a text, and each has a token.
    pub fn forward(&self, texts: &[Vec<u32>]) -> Vec<Vec<f32>> {
        let [words, positions, kinds] = &self.tables;
        let places: Vec<u32> = texts.iter().flat_map(|text| 0..text.len() as u32).collect();
        let mut state = words.embed(&texts.concat());
        ops::add(&mut state, &kinds.embed(&vec![0; places.len()]));
        state = self.settle(state, &positions.embed(&places), &self.norm);
        for layer in &self.layers {
            let attended = layer.output.apply(&self.attend(layer, &state, texts));
            state = self.settle(state, &attended, &layer.attention_norm);
            let mut inner = layer.up.apply(&state);
            ops::gelu(&mut inner);
            state = self.settle(state, &layer.down.apply(&inner), &layer.mlp_norm);
        }
        (0..state.rows).map(|row| state.row(row, self.config.hidden_size)).collect()
    }

    /// Adds `change` to the state, and normalises each token's.
    fn settle(&self, mut state: Matrix, change: &Matrix, norm: &Norm) -> Matrix {
        ops::add(&mut state, change);
        ops::centre(&mut state, self.config.hidden_size);
        state = ops::normalise(&state, &norm.weight, self.config.hidden_size, self.config.layer_norm_eps);
        for (strips, bias) in state.strips.chunks_mut(change.rows).zip(&norm.bias) {
            ops::add_bias(strips, bias);
        }
        state
    }

    fn attend(&self, layer: &Layer, state: &Matrix, texts: &[Vec<u32>]) -> Matrix {
        let [mut queries, keys, values] = [&layer.query, &layer.key, &layer.value].map(|it| it.apply(state));
        let (size, mut start) = (self.config.head_size(), 0);
        let width = Axis::plain(size).strips();
        for text in texts {
            let (mut history, end) = (History::default(), text.len());
            history.extend(text, 1, keys.width());
            (0..end).for_each(|position| history.store(0, position, &keys, &values, start + position));
            for first in (0..keys.width()).step_by(width) {
                let head = Matrix::from_fn(end, width, |row, strip| *queries.at(start + row, first + strip));
                let blended = blend(&head, history.layer(0, keys.width(), end), first, size, |_| end);
                // A head's queries are not needed again, so its output takes their place.
                for (strip, rows) in blended.strips.chunks(end).enumerate() {
                    queries.strips[(first + strip) * state.rows + start..][..end].copy_from_slice(rows);
                }
            }
            start += end;
        }
        queries
    }
}
