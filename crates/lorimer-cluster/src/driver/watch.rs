//! Connects, and then keeps an eye on the server, the store and the workers, so that nobody is left waiting on them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures::FutureExt;
use lorimer_core::text::count;
use lorimer_engine::EngineError;
use serde_json::json;

use super::{Cluster, Driver};
use crate::roster::{Board, Card, Notice, ROUND};
use crate::store::Store;
use crate::temporal::{Handler, Link};
use crate::{fault, lock, on_a_thread, trouble};

/// A worker takes about this long to find a new queue.
const FINDING: Duration = Duration::from_secs(5);
const MAX_NAMED: usize = 5;
/// Every rollout in flight may be asking for money at once.
const BANK_PLACES: usize = 10_000;

/// One of the driver's task queues, and whether any worker serves it.
pub struct Queue {
    notice: Notice,
    /// Since when it has had jobs and no worker.
    unserved: Option<Instant>,
    is_reported: bool,
}

impl Cluster {
    async fn workers(&self, board: &mut Board) -> Result<Vec<Card>, EngineError> {
        let mut cards = board.workers(&self.store).await?;
        cards.iter_mut().filter(|card| !self.link.knows(&card.namespace_id)).for_each(Card::disown);
        Ok(cards)
    }
}

impl Driver {
    pub(super) async fn open(self: &Arc<Self>) -> Result<Cluster, EngineError> {
        let link = Link::open(&self.settings, "driver").await?;
        let cluster = Cluster { link, store: Store::open(&self.settings).await? };
        let (mut board, mut known) = (Board::default(), BTreeSet::new());
        self.review(&cluster.workers(&mut board).await?, &mut known);

        let (this, own) = (self.clone(), cluster.clone());
        tokio::spawn(async move {
            let watching = async {
                tokio::join!(
                    this.watch_workers(&own, board, known),
                    this.watch_server(&own.link),
                    this.reclaim_leases(&own)
                )
            };
            this.ended.run_until_cancelled(watching).await;
        });
        if let Some(queue) = self.bank.clone() {
            tokio::spawn(self.clone().keep_bank(cluster.clone(), queue));
        }
        Ok(cluster)
    }

    async fn keep_bank(self: Arc<Self>, cluster: Cluster, queue: String) {
        let (this, own) = (self.clone(), cluster.clone());
        let lend: Handler = Arc::new(move |ask, _| {
            let (this, cluster) = (this.clone(), own.clone());
            async move { Ok(json!(this.lend(&cluster, serde_json::from_value(ask).map_err(fault)?).await?)) }
                .boxed()
        });
        let ended = self.ended.clone();
        if let Err(error) =
            on_a_thread(async move || cluster.link.serve(&queue, BANK_PLACES, lend, ended).await).await
        {
            self.fail(error, true);
        }
    }

    pub(super) async fn post(&self, store: &Store, name: &str, notice: &Notice) -> Result<(), EngineError> {
        if lock(&self.queues).contains_key(name) {
            return Ok(());
        }
        let queue = Queue { notice: notice.clone(), unserved: Some(Instant::now()), is_reported: false };
        lock(&self.queues).insert(name.to_owned(), queue);
        notice.post(store, name).await
    }

    /// It may be, for all that is known.
    pub(super) fn is_served(&self, queue: &str) -> bool {
        let is_new = |since: Instant| since.elapsed() < FINDING && self.places.load(Relaxed) > 0;
        lock(&self.queues).get(queue).is_some_and(|queue| queue.unserved.is_none_or(is_new))
    }

    fn patience(&self) -> Duration {
        Duration::from_secs(self.settings.wait_seconds)
    }

    async fn watch_server(&self, link: &Link) {
        let mut reached = Instant::now();
        loop {
            tokio::time::sleep(ROUND).await;
            self.note_contact(link.ping().await, &mut reached);
        }
    }

    async fn watch_workers(&self, cluster: &Cluster, mut board: Board, mut known: BTreeSet<String>) {
        let mut reached = Instant::now();
        loop {
            tokio::time::sleep(ROUND).await;
            let round = async {
                let notices: Vec<_> =
                    lock(&self.queues).iter().map(|(name, it)| (name.clone(), it.notice.clone())).collect();
                for (queue, notice) in notices {
                    notice.post(&cluster.store, &queue).await?;
                }
                self.review(&cluster.workers(&mut board).await?, &mut known);
                Ok(())
            };
            self.note_contact(round.await, &mut reached);
        }
    }

    fn note_contact(&self, contact: Result<(), EngineError>, reached: &mut Instant) {
        match contact {
            Ok(()) => *reached = Instant::now(),
            Err(error) if reached.elapsed() >= self.patience() => self.fail(error, true),
            Err(_) => {}
        }
    }

    /// `known` are the workers that the user has been told of.
    fn review(&self, cards: &[Card], known: &mut BTreeSet<String>) {
        let wanted: BTreeSet<_> =
            lock(&self.remote_jobs).values().map(|remote_job| remote_job.queue.clone()).collect();
        let (mut queues, progress) = (lock(&self.queues), &self.options.progress);
        let serves = |card: &&Card| queues.keys().any(|queue| card.serving.contains(queue));
        let refuses = |card: &&Card| queues.keys().any(|queue| card.refused.contains_key(queue));
        let able = cards.iter().filter(|card| card.is_compatible() && (serves(card) || !refuses(card)));
        self.places.store(able.map(|card| card.jobs).sum(), Relaxed);

        let serving: BTreeSet<_> = cards.iter().filter(serves).map(|card| card.name.clone()).collect();
        if !queues.is_empty() && serving != *known {
            progress.workers(serving.len());
            for (what, names) in [("Joined", serving.difference(known)), ("Left", known.difference(&serving))]
            {
                if names.clone().next().is_some() {
                    progress.note(&format!(
                        "{what}: {}. That makes {}.",
                        some_of(names),
                        count(serving.len(), "worker")
                    ));
                }
            }
            *known = serving;
        }
        for (name, queue) in queues.iter_mut() {
            let is_waiting = wanted.contains(name) && !cards.iter().any(|card| card.serving.contains(name));
            queue.unserved = is_waiting.then(|| queue.unserved.unwrap_or_else(Instant::now));
            let waited = queue.unserved.map(|since| since.elapsed()).unwrap_or_default();
            if waited >= self.patience().max(FINDING) {
                let remedy = "Start `lorimer worker` on a machine that can, with the same `temporal`, `namespace` and `store`.";
                self.fail(trouble(self.nobody(cards, name), remedy), false);
            } else if waited >= FINDING && !queue.is_reported {
                let left = self.patience().saturating_sub(waited).as_secs();
                progress.warn(&format!(
                    "{}\nWaiting {} more for one.",
                    self.nobody(cards, name),
                    count(left, "second")
                ));
            }
            queue.is_reported = waited >= FINDING;
        }
    }

    fn nobody(&self, cards: &[Card], queue: &str) -> String {
        let mut by_reason: BTreeMap<String, Vec<&String>> = BTreeMap::new();
        for card in cards {
            let reason = match card.refused.get(queue) {
                Some(reason) => reason.clone(),
                None if !card.is_compatible() => crate::roster::other_version(&card.version, crate::VERSION),
                None => "it has not taken the work up".to_owned(),
            };
            by_reason.entry(reason).or_default().push(&card.name);
        }
        let reasons = by_reason
            .into_iter()
            .map(|(reason, names)| format!("\n  {}: {reason}", some_of(names.into_iter())));
        match cards {
            [] => {
                format!("no worker can take the work: none is running on the store {}", self.settings.store)
            }
            _ => format!("no worker can take the work:{}", reasons.take(MAX_NAMED).collect::<String>()),
        }
    }
}

fn some_of<'a>(mut names: impl Iterator<Item = &'a String>) -> String {
    let first: Vec<&str> = names.by_ref().take(MAX_NAMED).map(String::as_str).collect();
    match names.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}
