//! The command's side: it sends jobs, lends them money, and bills what they spent.

mod packing;
mod remote_job;
mod watch;

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Once, OnceLock, mpsc};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use lorimer_core::Digest;
use lorimer_core::config::{ClusterSettings, Config};
use lorimer_core::harness::{Files, Harness};
use lorimer_core::task::Example;
use lorimer_engine::archive::{JobLedger, Memory};
use lorimer_engine::work::{Assignment, Executor, Performed};
use lorimer_engine::{EngineError, Halt, Options, Project};
use lorimer_gateway::{Gateway, Scope};
use lorimer_runtime::Prepared;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::packing::Packed;
use self::remote_job::{Following, Order, RemoteJob};
use self::watch::Queue;
use crate::job_message::{Outcome, Reply, unpack};
use crate::roster::Notice;
use crate::store::{self, Store};
use crate::temporal::Link;
use crate::{apart, fault, folders, lock, project_bundle, runtime};

/// How long sizing the first batch may wait for the list of workers.
const FIRST_LOOK: Duration = Duration::from_secs(3);

struct Driver {
    settings: ClusterSettings,
    config: Config,
    own: Harness,
    options: Options,
    job_ledger: JobLedger,
    gateway: Gateway,
    archive: Digest,
    bank: Option<String>,
    /// Made on first use, so that a command which the archive can answer needs no cluster.
    cluster: OnceCell<Result<Cluster, EngineError>>,
    packed: Packed,
    queues: Mutex<HashMap<String, Queue>>,
    remote_jobs: Mutex<HashMap<String, Arc<RemoteJob>>>,
    /// An earlier start's jobs, by their work, until that is asked for again.
    adopted: Mutex<HashMap<Digest, Following>>,
    /// Jobs whose results the caller has. They are forgotten only once it has had its turn to record them.
    handed_over: Mutex<Vec<String>>,
    following: TaskTracker,
    failure: OnceLock<Failure>,
    failed: CancellationToken,
    ended: CancellationToken,
    places: AtomicUsize,
    /// How many jobs are waiting for money.
    asking: AtomicUsize,
    first_look: Once,
    warnings: Mutex<Vec<String>>,
}

#[derive(Clone)]
struct Cluster {
    store: Store,
    link: Link,
}

/// Why no more can be sent.
struct Failure {
    error: EngineError,
    /// The workers may well be working, so their jobs are left for the next start.
    is_outage: bool,
}

struct Hired(Arc<Driver>);

pub fn executor_factory(
    project: &Project,
    job_ledger: JobLedger,
    gateway: Gateway,
    options: &Options,
) -> Result<Arc<dyn Executor>, EngineError> {
    let config = project.config.clone();
    project_bundle::check(&config)?;
    let archive = job_ledger.identity()?;
    // With the folder, so that a copy of a project does not answer for the original.
    let bank = Digest::of([
        &archive.0[..],
        &store::json(&job_ledger.run())?,
        config.root.as_os_str().as_encoded_bytes(),
    ]);
    let driver = Arc::new(Driver {
        settings: config.cluster.clone().unwrap_or_default(),
        bank: config.budget.usd.map(|_| format!("lorimer-bank-{bank}")),
        own: project.harness.clone(),
        options: options.clone(),
        cluster: OnceCell::new(),
        packed: Packed::default(),
        queues: Mutex::default(),
        remote_jobs: Mutex::default(),
        adopted: Mutex::default(),
        handed_over: Mutex::default(),
        following: TaskTracker::new(),
        failure: OnceLock::new(),
        failed: CancellationToken::new(),
        ended: CancellationToken::new(),
        places: AtomicUsize::new(0),
        asking: AtomicUsize::new(0),
        first_look: Once::new(),
        warnings: Mutex::default(),
        config,
        job_ledger,
        gateway,
        archive,
    });
    driver.adopt()?;
    Ok(Arc::new(Hired(driver)))
}

impl Driver {
    async fn cluster(self: &Arc<Self>) -> Result<Cluster, EngineError> {
        if let Some(opened) = self.cluster.get() {
            return opened.clone();
        }
        let this = self.clone();
        apart(async move { this.cluster.get_or_init(|| this.open()).await.clone() }).await
    }

    fn fail(&self, error: EngineError, is_outage: bool) {
        self.failure.get_or_init(|| Failure { error, is_outage });
        self.failed.cancel();
    }

    /// Has a worker carry it out, or takes the result of an earlier start's job for the same work.
    async fn carry_out(self: &Arc<Self>, order: Order) -> Result<(Outcome, Files), EngineError> {
        self.forget_handed_over()?;
        let adopted = lock(&self.adopted).remove(&order.work()?);
        let earlier = match adopted {
            Some(following) => following.await.map_err(fault)?.ok().filter(|ending| ending.is_sound),
            None => None,
        };
        let ending = match earlier {
            Some(ending) => ending,
            None => {
                if self.options.interrupt.is_cancelled() {
                    return Err(Halt::Interrupted.into());
                }
                self.failure.get().map_or(Ok(()), |failure| Err(failure.error.clone()))?;
                if self.config.is_signed_in("main") {
                    self.gateway.check_room().map_err(Halt::from)?;
                }
                self.dispatch(order)?.await.map_err(fault)??
            }
        };
        let store = self.cluster().await?.store;
        let (Reply { outcome, warnings }, files) = unpack(&store.get(ending.result).await?)?;
        lock(&self.warnings).extend(warnings);
        lock(&self.handed_over).push(ending.name);
        Ok((outcome?, files))
    }

    fn forget_handed_over(&self) -> Result<(), EngineError> {
        Ok(lock(&self.handed_over).drain(..).try_for_each(|name| self.job_ledger.forget(&name))?)
    }
}

impl Executor for Hired {
    fn perform<'a>(&'a self, assignment: Assignment<'a>) -> BoxFuture<'a, Result<Performed, EngineError>> {
        let perform = async move {
            let order = self.0.order_rollout(&assignment).await?;
            let (Outcome::Performed { performed, large_files }, files) = self.0.carry_out(order).await?
            else {
                return Err(fault("a worker answered a rollout with a memory"));
            };
            if let Some((list, folder)) = large_files.zip(assignment.large_files) {
                folders::fetch(&self.0.cluster().await?.store, list, &folder).await?;
            }
            Ok(Performed { files, ..*performed })
        };
        perform.boxed()
    }

    fn teach<'a>(
        &'a self,
        harness: &'a Prepared,
        examples: &'a [Example],
        scope: Scope,
    ) -> BoxFuture<'a, Result<Memory, EngineError>> {
        let teach = async move {
            match self.0.carry_out(self.0.order_lesson(harness, examples, scope).await?).await? {
                (Outcome::Taught(memory), _) => Ok(memory),
                _ => Err(fault("a worker answered a lesson with a rollout")),
            }
        };
        teach.boxed()
    }

    fn places(&self) -> usize {
        let driver = self.0.clone();
        self.0
            .first_look
            .call_once(|| wait(async move { tokio::time::timeout(FIRST_LOOK, driver.cluster()).await }));
        self.0.places.load(Relaxed)
    }

    fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.0.warnings))
    }

    fn wind_up(&self) {
        let driver = self.0.clone();
        // One that stays costs nothing: its result is only never asked for.
        let _ = driver.forget_handed_over();
        if lock(&driver.remote_jobs).is_empty() && lock(&driver.queues).is_empty() {
            return;
        }
        wait(async move {
            lock(&driver.remote_jobs).values().for_each(|remote_job| remote_job.stop.cancel());
            driver.following.close();
            driver.following.wait().await;
            driver.following.reopen();
            let queues = std::mem::take(&mut *lock(&driver.queues));
            if let Some(Ok(cluster)) = driver.cluster.get() {
                let removals = queues.keys().map(|queue| Notice::take_down(&cluster.store, queue));
                // A notice that stays goes stale by itself.
                let _ = tokio::time::timeout(FIRST_LOOK, futures::future::join_all(removals)).await;
            }
        });
    }
}

impl Drop for Hired {
    fn drop(&mut self) {
        self.0.ended.cancel();
    }
}

/// Blocks the command's thread, which the work does not need.
fn wait(work: impl Future + Send + 'static) {
    let (done, is_done) = mpsc::channel::<()>();
    if let Ok(runtime) = runtime() {
        runtime.spawn(async move {
            work.await;
            drop(done);
        });
        let _ = is_done.recv();
    }
}
