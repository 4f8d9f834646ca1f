//! One job, from when it is sent until all that it spent is on the bill.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use lorimer_core::Digest;
use lorimer_engine::archive::OpenRemoteJob;
use lorimer_engine::{EngineError, Halt};
use lorimer_gateway::{Hold, Stop};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{Cluster, Driver};
use crate::job_message::{Ask, JobMessage};
use crate::journal::{Journal, Line};
use crate::roster::Notice;
use crate::{VERSION, fault, lock, random, runtime, store};

/// How long calls in flight may take to finish after an interrupt. It is within the time that the engine allows.
const GRACE: Duration = Duration::from_secs(12);
/// How often, while rollouts wait for money, the driver looks for leases that nobody is using.
const RECLAIMING: Duration = Duration::from_secs(3);

/// The archive keeps it while the job is open.
#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    #[serde(rename = "parcel")]
    pub job_message: JobMessage,
    pub notice: Notice,
}

impl Order {
    /// The same for two orders that ask for the same thing.
    pub fn work(&self) -> Result<Digest, EngineError> {
        let job_message = JobMessage { name: String::new(), ..self.job_message.clone() };
        Ok(Digest::of([store::json(&(job_message, &self.notice))?]))
    }
}

/// One piece of work that has been sent to a worker, as the archive keeps it.
pub struct RemoteJob {
    order: Order,
    pub queue: String,
    pub stop: CancellationToken,
    account: tokio::sync::Mutex<Account>,
}

#[derive(Default)]
struct Account {
    /// Lines of the journal.
    billed: u64,
    lease: Option<Hold>,
}

/// How one piece of remote work ended.
pub struct Ending {
    pub name: String,
    pub result: Digest,
    pub is_sound: bool,
}

/// A future that resolves when a piece of remote work has ended.
pub type Following = JoinHandle<Result<Ending, EngineError>>;

impl Driver {
    pub(super) fn dispatch(self: &Arc<Self>, mut order: Order) -> Result<Following, EngineError> {
        order.job_message.name =
            format!("lorimer-{}-{:016x}", order.job_message.scope.owner.short(), random());
        self.job_ledger.open(&order.job_message.name, &order)?;
        let remote_job = self.enter(order, Account::default())?;
        self.spawn(remote_job, false)
    }

    /// Takes up the jobs that an earlier start left. Their workers have gone on without it, within their leases.
    pub(super) fn adopt(self: &Arc<Self>) -> Result<(), EngineError> {
        let mut remote_jobs = Vec::new();
        for OpenRemoteJob { remote_job, billed, lease } in self.job_ledger.open_remote_jobs::<Value>()? {
            // One that this version cannot read stays on the bill at its whole lease.
            let Ok(order) = Order::deserialize(remote_job) else { continue };
            let remote_job =
                self.enter(order, Account { billed, lease: lease.map(|usd| self.gateway.hold_again(usd)) })?;
            if remote_job.order.job_message.bank != self.bank || remote_job.order.notice.version != VERSION {
                remote_job.stop.cancel();
            }
            remote_jobs.push(remote_job);
        }
        // Only now, since the first to be followed opens the bank, which must know them all.
        for remote_job in remote_jobs {
            lock(&self.adopted).insert(remote_job.order.work()?, self.spawn(remote_job, true)?);
        }
        Ok(())
    }

    fn enter(&self, order: Order, account: Account) -> Result<Arc<RemoteJob>, EngineError> {
        let queue = format!(
            "lorimer-{}",
            Digest::of([store::json(&(self.archive, self.job_ledger.run(), &order.notice))?])
        );
        let remote_job = Arc::new(RemoteJob {
            order,
            queue,
            stop: self.options.interrupt.child_token(),
            account: account.into(),
        });
        lock(&self.remote_jobs).insert(remote_job.order.job_message.name.clone(), remote_job.clone());
        Ok(remote_job)
    }

    fn spawn(
        self: &Arc<Self>,
        remote_job: Arc<RemoteJob>,
        is_adopted: bool,
    ) -> Result<Following, EngineError> {
        let this = self.clone();
        let follow = async move {
            let ending = this.follow(&remote_job, is_adopted).await;
            lock(&this.remote_jobs).remove(&remote_job.order.job_message.name);
            ending
        };
        Ok(self.following.spawn_on(follow, runtime()?.handle()))
    }

    /// An early return leaves it open in the archive, for the next start.
    async fn follow(
        self: &Arc<Self>,
        remote_job: &RemoteJob,
        is_adopted: bool,
    ) -> Result<Ending, EngineError> {
        let (cluster, name) = (self.cluster().await?, remote_job.order.job_message.name.clone());
        let journal = Journal::new(&cluster.store, self.archive, &name);
        // Nobody will ask for what was sent under other settings.
        let is_outdated = is_adopted
            && self
                .project_bundle(&cluster.store)
                .await
                .is_ok_and(|now| now != remote_job.order.notice.project_bundle);
        if is_outdated {
            remote_job.stop.cancel();
        }
        let is_over = is_adopted && journal.read(0, u64::MAX).await?.last().is_some_and(Line::is_last);
        let cut_short = if is_over { None } else { self.wait_for(&cluster, remote_job).await? };

        remote_job.stop.cancel();
        let mut account = remote_job.account.lock().await;
        let lines = journal.take_over(account.billed, Line::Closed).await?;
        self.settle(&journal, &name, &mut account, &lines).await?;
        if is_outdated || !matches!(lines.last(), Some(Line::Done { sound: true, .. })) {
            self.job_ledger.forget(&name)?;
        }
        match lines.last() {
            Some(&Line::Done { result, sound }) => Ok(Ending { name, result, is_sound: sound }),
            _ => Err(cut_short.unwrap_or_else(|| Halt::Outage("its worker gave no result".into()).into())),
        }
    }

    /// Returns what cut it short, if anything did.
    async fn wait_for(
        &self,
        cluster: &Cluster,
        remote_job: &RemoteJob,
    ) -> Result<Option<EngineError>, EngineError> {
        let Order { job_message, notice } = &remote_job.order;
        if remote_job.stop.is_cancelled() {
            cluster.link.cancel(&job_message.name).await;
            return Ok(Some(Halt::Interrupted.into()));
        }
        self.post(&cluster.store, &remote_job.queue, notice).await?;
        let mut sending =
            Box::pin(cluster.link.send(&remote_job.queue, &job_message.name, json!(job_message)));
        tokio::select! {
            sent = &mut sending => {
                Ok(sent?.err().map(|cause| Halt::Outage(format!("no worker finished it: {cause}")).into()))
            }
            () = remote_job.stop.cancelled() => {
                cluster.link.cancel(&job_message.name).await;
                let finishing = async {
                    // A worker that has only just joined may be making a call before the roster shows it.
                    if self.is_served(&remote_job.queue) || !cluster.link.is_idle(&job_message.name).await {
                        let _ = sending.await;
                    }
                };
                let _ = timeout(GRACE, finishing).await;
                Ok(Some(Halt::Interrupted.into()))
            }
            () = self.failed.cancelled() => {
                let failure = self.failure.get().ok_or_else(|| fault("a failure has no cause"))?;
                if failure.is_outage {
                    return Err(failure.error.clone());
                }
                cluster.link.cancel(&job_message.name).await;
                Ok(Some(failure.error.clone()))
            }
        }
    }

    async fn settle(
        &self,
        journal: &Journal,
        name: &str,
        account: &mut Account,
        lines: &[Line],
    ) -> Result<(), EngineError> {
        let statement = journal.statement(account.billed, lines).await?;
        self.job_ledger.settle(name, &statement)?;
        account.billed = statement.end;
        let costs = statement.answered.iter().map(|(.., recorded)| recorded.spend.usd);
        costs.filter(|usd| *usd > 0.0).for_each(|usd| self.gateway.note_cost(usd));
        account.lease.take().unwrap_or_else(|| self.gateway.hold_again(0.0)).settle(statement.usd());
        Ok(())
    }

    /// Bills what a job has spent, and gives it a new lease.
    pub(super) async fn lend(&self, cluster: &Cluster, ask: Ask) -> Result<Result<f64, Stop>, EngineError> {
        let called_off = Ok(Err(Stop::Ledger("its rollout was called off".into())));
        let Some(remote_job) = lock(&self.remote_jobs).get(&ask.remote_job).cloned() else {
            return called_off;
        };
        let mut account = remote_job.account.lock().await;
        if remote_job.stop.is_cancelled() || ask.lines < account.billed {
            return called_off;
        }
        if ask.lines > account.billed {
            let journal = Journal::new(&cluster.store, self.archive, &ask.remote_job);
            let lines = journal.read(account.billed, ask.lines).await?;
            if account.billed + (lines.len() as u64) < ask.lines {
                return Err(cluster.store.damaged(&format!("the journal of {}", ask.remote_job)));
            }
            self.settle(&journal, &ask.remote_job, &mut account, &lines).await?;
        }
        // A request that is delivered twice gets one answer.
        if let Some(lease) = &account.lease {
            return Ok(Ok(lease.usd()));
        }
        self.asking.fetch_add(1, Relaxed);
        let held = remote_job.stop.run_until_cancelled(self.gateway.hold(ask.need)).await;
        self.asking.fetch_sub(1, Relaxed);
        let lease = match held {
            Some(Ok(lease)) => lease,
            Some(Err(stop)) => return Ok(Err(stop)),
            None => return called_off,
        };
        self.job_ledger.lend(&ask.remote_job, lease.usd())?;
        Ok(Ok(account.lease.insert(lease).usd()))
    }

    /// A dead worker's job keeps its lease until it finds a place, and every place may be waiting for that money.
    pub(super) async fn reclaim_leases(&self, cluster: &Cluster) {
        loop {
            tokio::time::sleep(RECLAIMING).await;
            let remote_jobs: Vec<_> = lock(&self.remote_jobs).values().cloned().collect();
            for remote_job in remote_jobs.into_iter().take_while(|_| self.asking.load(Relaxed) > 0) {
                // An outage is for the watch to report.
                let _ = self.reclaim(cluster, &remote_job).await;
            }
        }
    }

    async fn reclaim(&self, cluster: &Cluster, remote_job: &RemoteJob) -> Result<(), EngineError> {
        let (name, Ok(mut account)) = (&remote_job.order.job_message.name, remote_job.account.try_lock())
        else {
            return Ok(());
        };
        if account.lease.is_some() && cluster.link.is_idle(name).await {
            // As a new delivery would, so that one which only seems dead can spend no more.
            let journal = Journal::new(&cluster.store, self.archive, name);
            let lines = journal.take_over(account.billed, Line::Begun).await?;
            self.settle(&journal, name, &mut account, &lines).await?;
        }
        Ok(())
    }
}
