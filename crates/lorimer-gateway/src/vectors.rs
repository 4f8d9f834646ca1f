//! Vectors of texts for Lorimer's own retrieval: small to keep, and paid for once.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures::future::join_all;
use lorimer_core::trace::Tracer;
use lorimer_core::{Digest, text};
use tokio::sync::OnceCell;

use crate::call::unused_key;
use crate::wire::Embedding;
use crate::{CallError, Scope, Session};

/// These two keep a request within the usual limits of providers and of embedding servers.
const MAX_CHARS: usize = 2_000;
const MAX_IN_CALL: usize = 32;
const CALLS_AT_ONCE: usize = 4;

/// Any text will do. Two models' vectors for it have next to nothing in common, and one model's barely vary.
const FINGERPRINT: &str = "1024";
const SAME_MODEL_COSINE: f64 = 0.98;
const MAX_MODELS: u32 = 100;

/// Whose the calls for shared vectors are, in the record.
pub(crate) fn everyone() -> Digest {
    Digest::of(["shared vectors"])
}

/// A direction, at a byte for each dimension. That moves a cosine by a few thousandths.
#[derive(Clone, Debug, PartialEq)]
pub struct Vector {
    parts: Vec<i8>,
    length: f64,
}

/// Those of a list of texts that many rollouts share, fetched when the first asks.
#[derive(Debug, Default)]
pub struct Vectors {
    record: OnceCell<Digest>,
    all: OnceCell<Vec<Vector>>,
}

impl Vector {
    pub fn cosine(&self, other: &Self) -> f64 {
        dot(&self.parts, &other.parts) / (self.length * other.length)
    }

    pub(crate) fn pack(numbers: &[f64]) -> String {
        let largest = numbers.iter().fold(f64::MIN_POSITIVE, |largest, number| number.abs().max(largest));
        let byte = |number: &f64| ((number / largest * 127.0).round() as i8).cast_unsigned();
        STANDARD.encode(numbers.iter().map(byte).collect::<Vec<_>>())
    }

    fn unpack(packed: &str) -> Option<Self> {
        let parts: Vec<i8> = STANDARD.decode(packed).ok()?.into_iter().map(u8::cast_signed).collect();
        Some(Self { length: dot(&parts, &parts).sqrt().max(1.0), parts })
    }
}

fn dot(a: &[i8], b: &[i8]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| i64::from(i16::from(a) * i16::from(b))).sum::<i64>() as f64
}

/// One text that the server will not take would otherwise make every answer a wrong one.
fn no_fault_of_the_harness(error: CallError) -> CallError {
    match error {
        CallError::Rejected { message, .. } => CallError::Outage(format!(
            "[models.embedding] refused the examples: {message}. It must take {MAX_IN_CALL} texts of {MAX_CHARS} \
             characters at once"
        )),
        other => other,
    }
}

impl Session {
    /// By `[models.embedding]`. What it costs is this session's.
    pub async fn vector(&self, text: &str) -> Result<Vector, CallError> {
        Ok(self.vectors(&[text]).await?.remove(0))
    }

    /// Fills `kept` with a vector for each text, unless it is filled. The calls are capped, billed and recorded,
    /// but they are no part of this session's tally or time: whoever came first would look dearer than it is.
    pub async fn shared_vectors<'a, 't>(
        &self,
        kept: &'a Vectors,
        texts: impl FnOnce() -> Vec<&'t str>,
    ) -> Result<&'a [Vector], CallError> {
        let fetch = async {
            let texts = texts();
            let record = kept.record.get_or_try_init(|| self.record_of_serving_model()).await;
            let record = *record.map_err(no_fault_of_the_harness)?;
            let scope = Scope { role: self.role(), record, owner: everyone() };
            // Cut where the texts say, so that an added or a removed one changes only the calls beside it.
            let ends_a_run = |text: &&str| Digest::of([text]).to_u64().is_multiple_of(2 * MAX_IN_CALL as u64);
            let call =
                |texts| async move { self.gateway().session(scope, Tracer::default()).vectors(texts).await };
            let calls: Vec<_> =
                texts.split_inclusive(ends_a_run).flat_map(|run| run.chunks(MAX_IN_CALL)).map(call).collect();
            // Each ends before an error is returned, since one that is cut off would be billed as lost.
            let mut vectors = Vec::new();
            let mut calls = calls.into_iter().peekable();
            while calls.peek().is_some() {
                for some in join_all(calls.by_ref().take(CALLS_AT_ONCE)).await {
                    vectors.extend(some.map_err(no_fault_of_the_harness)?);
                }
            }
            Ok(vectors)
        };
        let _wait = self.wait();
        kept.all.get_or_try_init(|| fetch).await.map(Vec::as_slice)
    }

    /// The record that holds the vectors of the model that is answering now. Another may have had its address before.
    async fn record_of_serving_model(&self) -> Result<Digest, CallError> {
        let fingerprint = async |record, owner| {
            let scope = Scope { role: self.role(), record, owner };
            self.gateway().session(scope, Tracer::default()).vector(FINGERPRINT).await
        };
        let now = fingerprint(unused_key(), Digest::default()).await?;
        for number in 0..MAX_MODELS {
            let record = Digest::of([&everyone().0[..], &number.to_le_bytes()]);
            if fingerprint(record, everyone()).await?.cosine(&now) > SAME_MODEL_COSINE {
                return Ok(record);
            }
        }
        Err(CallError::Outage("[models.embedding] gives one text another vector each time".into()))
    }

    async fn vectors(&self, texts: &[&str]) -> Result<Vec<Vector>, CallError> {
        // Servers refuse an empty text.
        let fit =
            |text: &&str| text::clip(if text.trim().is_empty() { "-" } else { text }, MAX_CHARS).into_owned();
        let answer = self.embed(&Embedding::coarse(&texts.iter().map(fit).collect::<Vec<_>>())).await?;
        let packed = answer.native.as_ref().and_then(|it| it.as_array()).filter(|it| it.len() == texts.len());
        let vectors = packed.and_then(|all| all.iter().map(|it| Vector::unpack(it.as_str()?)).collect());
        vectors.ok_or_else(|| CallError::Outage("the recorded embeddings are damaged".into()))
    }
}
