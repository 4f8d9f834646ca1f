//! Runs Lorimer's rollouts on many machines.
//!
//! The *driver* is the command that the user typed. It sends each rollout as an *job*: a Temporal workflow of one
//! activity, whose input is a few hashes. All that they name lies in the object store. So does the job's *journal*,
//! which alone says what it spent and how it ended, however often Temporal delivers it.

mod driver;
mod folders;
mod job_message;
mod journal;
mod memo;
mod project_bundle;
mod roster;
mod store;
mod temporal;
mod worker;

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use lorimer_core::config::ClusterSettings;
use lorimer_engine::{EngineError, Halt};
use tokio::runtime::{Builder, Runtime};

pub use crate::driver::executor_factory;
pub use crate::roster::Card;
pub use crate::worker::{Offer, work};

/// A driver and its workers must agree on this. Raise the second part when a release is unchanged but what they exchange is not.
const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "/2");

/// Tries the server and the store, and lists the workers.
pub async fn inspect(settings: &ClusterSettings) -> Result<Vec<Card>, EngineError> {
    let settings = settings.clone();
    apart(async move {
        let store = store::Store::open(&settings).await?;
        temporal::Link::open(&settings, "check").await?;
        roster::Board::default().workers(&store).await
    })
    .await
}

/// All traffic runs here, so that it goes on while the command's own thread waits for it.
fn runtime() -> Result<&'static Runtime, EngineError> {
    static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
        // This fails only when a provider is installed already.
        #[expect(deprecated, reason = "ring builds with a C compiler alone, and the rest of Lorimer uses it")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = Builder::new_multi_thread();
        // Each rollout of a worker has a thread, and a program may not outlive the thread that started it.
        builder.max_blocking_threads(16_384).thread_keep_alive(Duration::from_secs(1 << 30));
        builder.thread_stack_size(8 << 20).enable_all().build()
    });
    RUNTIME.as_ref().map_err(fault)
}

async fn apart<T: Send + 'static>(
    work: impl Future<Output = Result<T, EngineError>> + Send + 'static,
) -> Result<T, EngineError> {
    runtime()?.spawn(work).await.map_err(fault)?
}

/// As [`apart`], for work that blocks or cannot move between threads.
async fn on_a_thread<T: Send + 'static>(
    work: impl AsyncFnOnce() -> Result<T, EngineError> + Send + 'static,
) -> Result<T, EngineError> {
    let runtime = runtime()?;
    runtime.spawn_blocking(|| runtime.block_on(work())).await.map_err(fault)?
}

/// Waits for `work` where nothing can be awaited. Tokio's own `block_on` will not do: inside [`on_a_thread`] the two
/// share the thread's one wake-up, so a reply that came for the outer during this wait would never be read.
fn blocking<T>(work: impl Future<Output = T>) -> T {
    tokio::task::block_in_place(|| futures::executor::block_on(work))
}

fn fault(error: impl std::fmt::Display) -> EngineError {
    EngineError::Fault(format!("the cluster's code failed: {error}"))
}

/// A stop that is no fault of any rollout's.
fn trouble(problem: String, remedy: &str) -> EngineError {
    Halt::Cluster { problem, remedy: format!("{remedy} Then repeat the command to go on.") }.into()
}

/// On one line, since a server may have worded it.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    lorimer_core::text::one_line(&lorimer_core::root_cause(error), 500)
}

fn random() -> u64 {
    // The generator's own seed comes from the clock, which two machines can share.
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), std::process::id())
}

/// No lock here guards a change that a panic could leave half made.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn a_reply_that_arrives_during_a_blocking_wait_is_read() {
        let rollout = on_a_thread(async || {
            let (send, reply) = tokio::sync::oneshot::channel();
            let write_in_the_ledger = async {
                blocking(async {
                    send.send("reply").unwrap();
                    tokio::time::sleep(Duration::from_millis(20)).await;
                });
            };
            Ok(futures::future::join(reply, write_in_the_ledger).await.0)
        });
        let read = tokio::time::timeout(Duration::from_secs(30), rollout).await.expect("it was never read");
        assert_eq!(read.unwrap(), Ok("reply"));
    }
}
