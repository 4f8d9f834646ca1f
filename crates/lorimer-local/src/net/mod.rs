//! The transformer's forward pass, over tokens from many sequences at once.

mod attention;
mod axis;
mod config;
mod encoder;
mod history;
mod kernel;
mod linear;
mod ops;
#[cfg(test)]
mod tests;
mod weights;

use std::ops::Range;

use self::axis::Axis;
pub use self::config::Config;
pub use self::encoder::{EncoderConfig, EncoderNetwork};
pub use self::history::{History, common_prefix, distinct_bytes};
use self::kernel::{Floats, Matrix};
use self::linear::Linear;
use self::weights::Weights;
use crate::LocalError;
use crate::source::Source;

/// The next tokens of one sequence: at least one.
pub struct Chunk<'a> {
    pub history: &'a mut History,
    pub tokens: &'a [u32],
    /// Whether to compute the logits that follow the last token.
    pub wants_logits: bool,
}

impl Chunk<'_> {
    /// Where the tokens stand in their sequence, once the history includes them.
    fn positions(&self) -> Range<usize> {
        let end = self.history.tokens().len();
        end - self.tokens.len()..end
    }
}

/// A decoder's weights.
pub struct Network {
    config: Config,
    embeddings: Linear,
    layers: Vec<Layer>,
    norm: Vec<Floats>,
    /// `None` when the embeddings serve as the head.
    head: Option<Linear>,
}

struct Layer {
    attention_norm: Vec<Floats>,
    query: Linear,
    key: Linear,
    value: Linear,
    /// Qwen3 normalises each head of the queries and of the keys.
    head_norms: Option<[Vec<Floats>; 2]>,
    output: Linear,
    mlp_norm: Vec<Floats>,
    gate: Linear,
    up: Linear,
    down: Linear,
}

impl Network {
    pub fn read(source: &mut Source, config: Config) -> Result<Self, LocalError> {
        let weights = Weights::open(source)?;
        let hidden = Axis::plain(config.hidden_size);
        let table = |name| weights.linear(name, Axis::plain(config.vocab_size), hidden);
        let layers = (0..config.num_hidden_layers).map(|index| Layer::read(&weights, &config, index));
        Ok(Self {
            embeddings: table("model.embed_tokens")?,
            layers: layers.collect::<Result<_, _>>()?,
            norm: weights.vector("model.norm.weight", hidden)?,
            head: (!config.tie_word_embeddings).then(|| table("lm_head")).transpose()?,
            config,
        })
    }

    /// Adds each chunk to its history, and returns logits for those that want them, in order.
    pub fn forward(&self, chunks: &mut [Chunk]) -> Vec<Vec<f32>> {
        let config = &self.config;
        let (mut tokens, mut positions, mut wanted) = (Vec::new(), Vec::new(), Vec::new());
        for chunk in chunks.iter_mut() {
            chunk.history.extend(chunk.tokens, self.layers.len(), config.heads(config.kv_heads()).strips());
            tokens.extend(chunk.tokens);
            positions.extend(chunk.positions());
            wanted.extend(chunk.wants_logits.then_some(tokens.len() - 1));
        }
        if tokens.is_empty() {
            return Vec::new();
        }
        let pairs = Axis::plain(config.frequencies.len());
        let waves = [f32::cos, f32::sin].map(|wave| {
            Matrix::from_fn(tokens.len(), pairs.strips(), |row, strip| {
                let frequencies = pairs.strip(&config.frequencies, strip).0;
                Floats(frequencies.map(|frequency| wave(positions[row] as f32 * frequency)))
            })
        });
        let mut state = self.embeddings.embed(&tokens);
        for (index, layer) in self.layers.iter().enumerate() {
            let attended = layer.attention(config, index, &state, &waves, chunks);
            ops::add(&mut state, &attended);
            let input = ops::normalise(&state, &layer.mlp_norm, config.hidden_size, config.rms_norm_eps);
            ops::add(&mut state, &layer.down.apply(&layer.gate.apply_gated(&layer.up, &input)));
        }
        self.logits(&state, &wanted)
    }

    fn logits(&self, state: &Matrix, rows: &[usize]) -> Vec<Vec<f32>> {
        if rows.is_empty() {
            return Vec::new();
        }
        let last = Matrix::from_fn(rows.len(), state.width(), |row, strip| *state.at(rows[row], strip));
        let last = ops::normalise(&last, &self.norm, self.config.hidden_size, self.config.rms_norm_eps);
        let logits = self.head.as_ref().unwrap_or(&self.embeddings).apply(&last);
        (0..rows.len()).map(|row| logits.row(row, self.config.vocab_size)).collect()
    }
}

impl Layer {
    fn read(weights: &Weights, config: &Config, index: usize) -> Result<Self, LocalError> {
        let [hidden, inner] = [config.hidden_size, config.intermediate_size].map(Axis::plain);
        let [head, queries, keys] =
            [1, config.num_attention_heads, config.kv_heads()].map(|count| config.heads(count));
        let linear =
            |name, outputs, inputs| weights.linear(&format!("model.layers.{index}.{name}"), outputs, inputs);
        let norm = |name, axis| weights.vector(&format!("model.layers.{index}.{name}.weight"), axis);
        Ok(Self {
            attention_norm: norm("input_layernorm", hidden)?,
            query: linear("self_attn.q_proj", queries, hidden)?,
            key: linear("self_attn.k_proj", keys, hidden)?,
            value: linear("self_attn.v_proj", keys, hidden)?,
            head_norms: match config.model_type.as_str() {
                "qwen3" => Some([norm("self_attn.q_norm", head)?, norm("self_attn.k_norm", head)?]),
                _ => None,
            },
            output: linear("self_attn.o_proj", hidden, queries)?,
            mlp_norm: norm("post_attention_layernorm", hidden)?,
            gate: linear("mlp.gate_proj", inner, hidden)?,
            up: linear("mlp.up_proj", inner, hidden)?,
            down: linear("mlp.down_proj", hidden, inner)?,
        })
    }

    fn attention(
        &self,
        config: &Config,
        index: usize,
        state: &Matrix,
        [cos, sin]: &[Matrix; 2],
        chunks: &mut [Chunk],
    ) -> Matrix {
        let input = ops::normalise(state, &self.attention_norm, config.hidden_size, config.rms_norm_eps);
        let heads = |projection: &Linear, norm: usize| {
            let mut heads = projection.apply(&input);
            if let Some(norms) = &self.head_norms {
                heads = ops::normalise(&heads, &norms[norm], config.head_size(), config.rms_norm_eps);
            }
            ops::rotate(&mut heads, cos, sin);
            heads
        };
        let (queries, ()) = rayon::join(
            || heads(&self.query, 0),
            || {
                let (keys, values) = (heads(&self.key, 1), self.value.apply(&input));
                let mut rows = 0..;
                for chunk in chunks.iter_mut() {
                    for (position, row) in chunk.positions().zip(&mut rows) {
                        chunk.history.store(index, position, &keys, &values, row);
                    }
                }
            },
        );
        self.output.apply(&attention::attend(config, index, &queries, chunks))
    }
}
