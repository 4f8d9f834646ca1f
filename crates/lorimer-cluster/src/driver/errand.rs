//! One errand, from when it is sent until all that it spent is on the bill.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use lorimer_core::Digest;
use lorimer_gateway::{Hold, Stop};
use lorimer_lab::archive::OpenErrand;
use lorimer_lab::{Halt, LabError};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{Cluster, Driver};
use crate::journal::{Journal, Line};
use crate::parcel::{Ask, Parcel};
use crate::roster::Notice;
use crate::{VERSION, fault, lock, random, runtime, store};

/// How long calls in flight may take to finish after an interrupt. It is within the time that the lab allows.
const GRACE: Duration = Duration::from_secs(12);
/// How often, while rollouts wait for money, the driver looks for leases that nobody is using.
const RECLAIMING: Duration = Duration::from_secs(3);

/// The archive keeps it while the errand is open.
#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    pub parcel: Parcel,
    pub notice: Notice,
}

impl Order {
    /// The same for two orders that ask for the same thing.
    pub fn work(&self) -> Result<Digest, LabError> {
        let parcel = Parcel { name: String::new(), ..self.parcel.clone() };
        Ok(Digest::of([store::json(&(parcel, &self.notice))?]))
    }
}

/// One piece of work that has been sent to a worker, as the archive keeps it.
pub struct Errand {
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
pub type Following = JoinHandle<Result<Ending, LabError>>;

impl Driver {
    pub(super) fn dispatch(self: &Arc<Self>, mut order: Order) -> Result<Following, LabError> {
        order.parcel.name = format!("lorimer-{}-{:016x}", order.parcel.scope.owner.short(), random());
        self.books.open(&order.parcel.name, &order)?;
        let errand = self.enter(order, Account::default())?;
        self.spawn(errand, false)
    }

    /// Takes up the errands that an earlier start left. Their workers have gone on without it, within their leases.
    pub(super) fn adopt(self: &Arc<Self>) -> Result<(), LabError> {
        let mut errands = Vec::new();
        for OpenErrand { errand, billed, lease } in self.books.open_errands::<Value>()? {
            // One that this version cannot read stays on the bill at its whole lease.
            let Ok(order) = Order::deserialize(errand) else { continue };
            let errand =
                self.enter(order, Account { billed, lease: lease.map(|usd| self.gateway.hold_again(usd)) })?;
            if errand.order.parcel.bank != self.bank || errand.order.notice.version != VERSION {
                errand.stop.cancel();
            }
            errands.push(errand);
        }
        // Only now, since the first to be followed opens the bank, which must know them all.
        for errand in errands {
            lock(&self.adopted).insert(errand.order.work()?, self.spawn(errand, true)?);
        }
        Ok(())
    }

    fn enter(&self, order: Order, account: Account) -> Result<Arc<Errand>, LabError> {
        let queue = format!(
            "lorimer-{}",
            Digest::of([store::json(&(self.archive, self.books.run(), &order.notice))?])
        );
        let errand = Arc::new(Errand {
            order,
            queue,
            stop: self.options.interrupt.child_token(),
            account: account.into(),
        });
        lock(&self.errands).insert(errand.order.parcel.name.clone(), errand.clone());
        Ok(errand)
    }

    fn spawn(self: &Arc<Self>, errand: Arc<Errand>, is_adopted: bool) -> Result<Following, LabError> {
        let this = self.clone();
        let follow = async move {
            let ending = this.follow(&errand, is_adopted).await;
            lock(&this.errands).remove(&errand.order.parcel.name);
            ending
        };
        Ok(self.following.spawn_on(follow, runtime()?.handle()))
    }

    /// An early return leaves it open in the archive, for the next start.
    async fn follow(self: &Arc<Self>, errand: &Errand, is_adopted: bool) -> Result<Ending, LabError> {
        let (cluster, name) = (self.cluster().await?, errand.order.parcel.name.clone());
        let journal = Journal::new(&cluster.store, self.archive, &name);
        // Nobody will ask for what was sent under other settings.
        let is_outdated = is_adopted
            && self.shipment(&cluster.store).await.is_ok_and(|now| now != errand.order.notice.shipment);
        if is_outdated {
            errand.stop.cancel();
        }
        let is_over = is_adopted && journal.read(0, u64::MAX).await?.last().is_some_and(Line::is_last);
        let cut_short = if is_over { None } else { self.wait_for(&cluster, errand).await? };

        errand.stop.cancel();
        let mut account = errand.account.lock().await;
        let lines = journal.take_over(account.billed, Line::Closed).await?;
        self.settle(&journal, &name, &mut account, &lines).await?;
        if is_outdated || !matches!(lines.last(), Some(Line::Done { sound: true, .. })) {
            self.books.forget(&name)?;
        }
        match lines.last() {
            Some(&Line::Done { result, sound }) => Ok(Ending { name, result, is_sound: sound }),
            _ => Err(cut_short.unwrap_or_else(|| Halt::Outage("its worker gave no result".into()).into())),
        }
    }

    /// Returns what cut it short, if anything did.
    async fn wait_for(&self, cluster: &Cluster, errand: &Errand) -> Result<Option<LabError>, LabError> {
        let Order { parcel, notice } = &errand.order;
        if errand.stop.is_cancelled() {
            cluster.link.cancel(&parcel.name).await;
            return Ok(Some(Halt::Interrupted.into()));
        }
        self.post(&cluster.store, &errand.queue, notice).await?;
        let mut sending = Box::pin(cluster.link.send(&errand.queue, &parcel.name, json!(parcel)));
        tokio::select! {
            sent = &mut sending => {
                Ok(sent?.err().map(|cause| Halt::Outage(format!("no worker finished it: {cause}")).into()))
            }
            () = errand.stop.cancelled() => {
                cluster.link.cancel(&parcel.name).await;
                if self.is_served(&errand.queue) {
                    let _ = timeout(GRACE, sending).await;
                }
                Ok(Some(Halt::Interrupted.into()))
            }
            () = self.failed.cancelled() => {
                let failure = self.failure.get().ok_or_else(|| fault("a failure has no cause"))?;
                if failure.is_outage {
                    return Err(failure.error.clone());
                }
                cluster.link.cancel(&parcel.name).await;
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
    ) -> Result<(), LabError> {
        let statement = journal.statement(account.billed, lines).await?;
        self.books.settle(name, &statement)?;
        account.billed = statement.end;
        let costs = statement.answered.iter().map(|(.., recorded)| recorded.spend.usd);
        costs.filter(|usd| *usd > 0.0).for_each(|usd| self.gateway.note_cost(usd));
        account.lease.take().unwrap_or_else(|| self.gateway.hold_again(0.0)).settle(statement.usd());
        Ok(())
    }

    /// Bills what an errand has spent, and gives it a new lease.
    pub(super) async fn lend(&self, cluster: &Cluster, ask: Ask) -> Result<Result<f64, Stop>, LabError> {
        let called_off = Ok(Err(Stop::Ledger("its rollout was called off".into())));
        let Some(errand) = lock(&self.errands).get(&ask.errand).cloned() else { return called_off };
        let mut account = errand.account.lock().await;
        if errand.stop.is_cancelled() || ask.lines < account.billed {
            return called_off;
        }
        if ask.lines > account.billed {
            let journal = Journal::new(&cluster.store, self.archive, &ask.errand);
            let lines = journal.read(account.billed, ask.lines).await?;
            if account.billed + (lines.len() as u64) < ask.lines {
                return Err(cluster.store.damaged(&format!("the journal of {}", ask.errand)));
            }
            self.settle(&journal, &ask.errand, &mut account, &lines).await?;
        }
        // A request that is delivered twice gets one answer.
        if let Some(lease) = &account.lease {
            return Ok(Ok(lease.usd()));
        }
        self.asking.fetch_add(1, Relaxed);
        let held = errand.stop.run_until_cancelled(self.gateway.hold(ask.need)).await;
        self.asking.fetch_sub(1, Relaxed);
        let lease = match held {
            Some(Ok(lease)) => lease,
            Some(Err(stop)) => return Ok(Err(stop)),
            None => return called_off,
        };
        self.books.lend(&ask.errand, lease.usd())?;
        Ok(Ok(account.lease.insert(lease).usd()))
    }

    /// A dead worker's errand keeps its lease until it finds a place, and every place may be waiting for that money.
    pub(super) async fn reclaim_leases(&self, cluster: &Cluster) {
        loop {
            tokio::time::sleep(RECLAIMING).await;
            let errands: Vec<_> = lock(&self.errands).values().cloned().collect();
            for errand in errands.into_iter().take_while(|_| self.asking.load(Relaxed) > 0) {
                // An outage is for the watch to report.
                let _ = self.reclaim(cluster, &errand).await;
            }
        }
    }

    async fn reclaim(&self, cluster: &Cluster, errand: &Errand) -> Result<(), LabError> {
        let (name, Ok(mut account)) = (&errand.order.parcel.name, errand.account.try_lock()) else {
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
