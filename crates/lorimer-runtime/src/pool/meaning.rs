//! Finds examples by what they mean, with `[models.embedding]`.

use lorimer_core::task::Example;
use lorimer_gateway::{CallError, Session, Vector};

use super::Pool;
use super::vote::{VOTERS, elect};

impl Pool {
    /// Each task is compared with every example, and all of their vectors are held in memory.
    pub const MAX_EMBEDDED: usize = 100_000;

    /// A vector for each example. Only the first to ask waits for them.
    pub(crate) async fn embed(&self, session: &Session) -> Result<&[Vector], CallError> {
        if self.examples.len() > Self::MAX_EMBEDDED {
            let message = format!(
                "the pool has {} examples, and `by = \"meaning\"` takes at most {}. Use fewer, or `by = \"words\"`.",
                self.examples.len(),
                Self::MAX_EMBEDDED
            );
            return Err(CallError::Rejected { context_overflow: false, message });
        }
        session
            .shared_vectors(&self.vectors, || self.examples.iter().map(|it| it.input.as_str()).collect())
            .await
    }

    /// As [`Self::nearest`], or with `vote` as [`Self::likeliest`], by the cosine of embeddings.
    pub(crate) async fn by_meaning(
        &self,
        session: &Session,
        input: &str,
        k: usize,
        vote: bool,
    ) -> Result<Vec<&Example>, CallError> {
        let all = self.embed(session).await?;
        if all.is_empty() {
            return Ok(Vec::new());
        }
        let task = session.vector(input).await?;
        let scores = all.iter().map(|vector| vector.cosine(&task) as f32).collect();
        let nearest = self.best(scores, input, if vote { VOTERS.max(k) } else { k });
        let (examples, vectors): (Vec<_>, Vec<_>) = nearest.map(|at| (&self.examples[at], &all[at])).unzip();
        Ok(if vote { elect(&&task, &examples, &vectors, |a, b| a.cosine(b), k) } else { examples })
    }
}
