//! Finds examples by what they mean, with `[models.embedding]`.

use lorimer_core::task::Example;
use lorimer_gateway::{CallError, Session};

use super::Pool;
use super::vote::{VOTERS, elect};

impl Pool {
    /// Each task is compared with every example, and all of their vectors are held in memory.
    pub const MOST_EMBEDDED: usize = 100_000;

    /// As [`Self::nearest`], or with `vote` as [`Self::likeliest`], by the cosine of embeddings.
    pub(crate) async fn by_meaning(
        &self,
        session: &Session,
        input: &str,
        k: usize,
        vote: bool,
    ) -> Result<Vec<&Example>, CallError> {
        let size = self.examples.len();
        if size == 0 {
            return Ok(Vec::new());
        } else if size > Self::MOST_EMBEDDED {
            let message = format!(
                "the pool has {size} examples, and `by = \"meaning\"` takes at most {}. Use fewer, or `by = \"words\"`.",
                Self::MOST_EMBEDDED
            );
            return Err(CallError::Rejected { context_overflow: false, message });
        }
        let inputs = || self.examples.iter().map(|example| example.input.as_str()).collect();
        let (all, task) =
            (session.shared_vectors(&self.vectors, inputs).await?, session.vector(input).await?);
        let scores = all.iter().map(|vector| vector.cosine(&task) as f32).collect();
        let nearest = self.best(scores, input, if vote { VOTERS.max(k) } else { k });
        let (examples, vectors): (Vec<_>, Vec<_>) = nearest.map(|at| (&self.examples[at], &all[at])).unzip();
        Ok(if vote { elect(&&task, &examples, &vectors, |a, b| a.cosine(b), k) } else { examples })
    }
}
