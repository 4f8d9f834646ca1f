//! Embeddings: asked for in OpenAI's protocol, and got from a server of that protocol or from Gemini.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use lorimer_core::Digest;
use lorimer_core::chat::Usage;
use serde_json::{Value, json};

use super::inbound::positive;
use super::{Protocol, count, list, set};
use crate::Vector;

pub(crate) struct Embedding {
    /// Each is a text, or a list of token numbers.
    inputs: Vec<Value>,
    dimensions: Option<u64>,
    packed: bool,
    /// It is for Lorimer's own use, which needs no more than a [`Vector`] holds.
    pub coarse: bool,
}

impl Embedding {
    pub fn coarse(texts: &[impl AsRef<str>]) -> Self {
        let inputs = texts.iter().map(|text| text.as_ref().into()).collect();
        Self { inputs, dimensions: None, packed: false, coarse: true }
    }

    pub fn parse(body: &Value) -> Result<Self, String> {
        let is_tokens = |value: &Value| !list(value).is_empty() && list(value).iter().all(Value::is_u64);
        let is_input = |value: &Value| value.is_string() || is_tokens(value);
        let inputs = match &body["input"] {
            one if is_input(one) => vec![one.clone()],
            Value::Array(many) if !many.is_empty() && many.iter().all(is_input) => many.clone(),
            _ => return Err("`input` must be a text, or a list of texts".to_owned()),
        };
        Ok(Self {
            inputs,
            dimensions: positive(body, "dimensions")?,
            packed: body["encoding_format"] == "base64",
            coarse: false,
        })
    }

    pub fn count(&self) -> usize {
        self.inputs.len()
    }

    pub fn chars(&self) -> u64 {
        self.inputs.iter().filter_map(Value::as_str).map(|text| text.chars().count() as u64).sum()
    }

    /// Names the request for the record.
    pub fn digest(&self) -> Digest {
        let kind = if self.coarse { "coarse embeddings" } else { "embeddings" };
        Digest::of([json!([kind, self.inputs, self.dimensions]).to_string()])
    }

    /// `None` if it asks for more than the model's own vectors of texts.
    pub fn plain_texts(&self) -> Option<Vec<String>> {
        let texts = self.inputs.iter().map(|input| input.as_str().map(str::to_owned));
        self.dimensions.is_none().then(|| texts.collect())?
    }

    /// The vectors in the form that the record holds.
    pub fn as_kept(&self, vectors: Value) -> Value {
        let pack = |vector| Vector::pack(&list(vector).iter().filter_map(Value::as_f64).collect::<Vec<_>>());
        if self.coarse { list(&vectors).iter().map(pack).collect() } else { vectors }
    }

    /// The error names what the protocol cannot express.
    pub fn write(&self, protocol: Protocol, model: &str) -> Result<Value, &'static str> {
        if protocol != Protocol::Gemini {
            let mut body = json!({"model": model, "input": self.inputs, "encoding_format": "float"});
            set(&mut body, "dimensions", self.dimensions);
            return Ok(body);
        }
        let model = format!("models/{}", model.trim_start_matches("models/"));
        let requests = self.inputs.iter().map(|input| {
            let text = input.as_str().ok_or("input as token numbers")?;
            let mut request = json!({"model": model, "content": {"parts": [{"text": text}]}});
            set(&mut request, "outputDimensionality", self.dimensions);
            Ok(request)
        });
        Ok(json!({"requests": requests.collect::<Result<Vec<_>, &str>>()?}))
    }

    /// A vector for each input, in their order, and the tokens if the server counted them.
    pub fn read(&self, protocol: Protocol, body: &Value) -> Result<(Value, Option<Usage>), &'static str> {
        let (items, field, tokens) = match protocol {
            Protocol::Gemini => (&body["embeddings"], "values", &body["usageMetadata"]["promptTokenCount"]),
            _ => (&body["data"], "embedding", &body["usage"]["prompt_tokens"]),
        };
        let mut items: Vec<_> = list(items).iter().collect();
        items.sort_by_key(|item| item["index"].as_u64());
        let is_vector = |value: &Value| !list(value).is_empty() && list(value).iter().all(Value::is_number);
        if items.len() != self.inputs.len() || !items.iter().all(|item| is_vector(&item[field])) {
            return Err("the reply does not hold one vector for each input");
        }
        let usage = count(tokens).filter(|tokens| *tokens > 0);
        let usage = usage.map(|input_tokens| Usage { input_tokens, ..Usage::default() });
        Ok((items.into_iter().map(|item| item[field].clone()).collect(), usage))
    }

    pub fn answer(&self, vectors: &Value, model: &str, usage: Option<Usage>) -> Value {
        let data = list(vectors).iter().enumerate().map(|(index, vector)| {
            let numbers = list(vector).iter().filter_map(Value::as_f64);
            let bytes = numbers.flat_map(|number| (number as f32).to_le_bytes());
            let vector =
                if self.packed { STANDARD.encode(bytes.collect::<Vec<_>>()).into() } else { vector.clone() };
            json!({"object": "embedding", "index": index, "embedding": vector})
        });
        let tokens = usage.unwrap_or_default().input_tokens;
        json!({
            "object": "list", "data": data.collect::<Vec<_>>(), "model": model,
            "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
        })
    }
}
