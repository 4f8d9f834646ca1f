//! Does a piece of work once, however many ask for it at the same time.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use lorimer_core::Digest;
use lorimer_engine::EngineError;
use tokio::sync::OnceCell;

use crate::lock;

/// It starts afresh once it holds `MOST` values. A failure is not kept.
pub struct Memo<T, const MOST: usize>(Mutex<HashMap<Digest, Arc<OnceCell<T>>>>);

impl<T, const MOST: usize> Default for Memo<T, MOST> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone, const MOST: usize> Memo<T, MOST> {
    pub async fn get(
        &self,
        key: Digest,
        make: impl Future<Output = Result<T, EngineError>>,
    ) -> Result<T, EngineError> {
        let cell = {
            let mut cells = lock(&self.0);
            if cells.len() >= MOST && !cells.contains_key(&key) {
                cells.clear();
            }
            cells.entry(key).or_default().clone()
        };
        cell.get_or_try_init(|| make).await.cloned()
    }
}
