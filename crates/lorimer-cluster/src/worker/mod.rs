//! `lorimer worker`: it reads the drivers' notices, and serves each queue that it can.

mod abilities;
mod account;
mod remote_job;
mod replica;

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use futures::FutureExt;
use lorimer_core::config::ClusterSettings;
use lorimer_core::{Digest, InputError, text};
use lorimer_engine::{EngineError, Progress};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{Notify, Semaphore};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use self::abilities::Abilities;
use self::replica::Replica;
use crate::roster::{Board, Card, Notice, ROUND, other_version};
use crate::store::Store;
use crate::temporal::{Handler, Link};
use crate::{VERSION, apart, fault, lock, on_a_thread};

/// How long a drained worker waits for Temporal to take its leave.
const LEAVING: Duration = Duration::from_secs(10);

/// How a worker is set up: its name, its limits and what it may run.
pub struct Offer {
    pub settings: ClusterSettings,
    pub name: String,
    pub jobs: usize,
    pub no_sandbox: bool,
    pub no_containers: bool,
    /// Models from the hub that it may download.
    pub local_models: Vec<String>,
    pub progress: Arc<dyn Progress>,
}

struct Worker {
    offer: Offer,
    abilities: Abilities,
    store: Store,
    link: Link,
    /// Shared by all its queues.
    places: Semaphore,
    replicas: Mutex<HashMap<Digest, Weak<Replica>>>,
    /// When each queue's driver last gave a sign of life.
    heard_from: Mutex<HashMap<String, Instant>>,
    changed: Notify,
    finished: AtomicU64,
}

/// One queue that the worker has looked at.
struct Post {
    queue: String,
    stop: CancellationToken,
    /// Once it is decided: whether it is served, or else why not.
    verdict: Arc<Mutex<Option<Result<(), String>>>>,
    task: JoinHandle<()>,
}

/// Works until `drain` is cancelled and the rollouts in hand are done. Returns how many it finished.
pub async fn work(offer: Offer, drain: CancellationToken) -> Result<u64, EngineError> {
    let abilities = Abilities::find(&offer).await;
    apart(async move {
        let link = Link::open(&offer.settings, &offer.name).await?;
        let (store, places) = (Store::open(&offer.settings).await?, Semaphore::new(offer.jobs));
        let (replicas, heard_from, changed, finished) = Default::default();
        let worker = Arc::new(Worker {
            offer,
            abilities,
            store,
            link,
            places,
            replicas,
            heard_from,
            changed,
            finished,
        });
        tokio::select! {
            () = worker.run(drain) => {}
            () = worker.follow_server() => {}
        }
        Ok(worker.finished.load(Relaxed))
    })
    .await
}

impl Worker {
    async fn run(self: &Arc<Self>, drain: CancellationToken) {
        let (mut board, mut posts, mut card) = (Board::default(), Vec::<Post>::new(), self.card(&[], false));
        self.offer.progress.note(&format!("Worker {}. Waiting for work.", card.describe()));
        let (mut is_cut_off, mut last_busy) = (false, Instant::now());
        loop {
            let is_draining = drain.is_cancelled();
            if !is_draining || self.places.available_permits() < self.offer.jobs {
                last_busy = Instant::now();
            }
            posts.retain(|post| !post.task.is_finished() || (post.is_refused() && !post.stop.is_cancelled()));
            if is_draining && (posts.is_empty() || last_busy.elapsed() > LEAVING) {
                // A card that stays goes stale by itself.
                let _ = card.take_down(&self.store).await;
                return;
            }
            let old = std::mem::replace(&mut card, self.card(&posts, is_draining));
            let notices = board.notices(&self.store, &card).await;
            if old != card {
                let _ = old.take_down(&self.store).await;
            }
            match &notices {
                Ok(notices) => {
                    posts
                        .iter()
                        .filter(|post| !notices.contains_key(&post.queue))
                        .for_each(|post| post.stop.cancel());
                    let mut heard_from = lock(&self.heard_from);
                    heard_from.retain(|_, when| when.elapsed() < self.patience());
                    for (queue, notice) in *notices {
                        heard_from.insert(queue.clone(), Instant::now());
                        if !is_draining
                            && !posts.iter().any(|post| post.queue == *queue && !post.stop.is_cancelled())
                        {
                            posts.push(self.take_up(queue.clone(), notice.clone(), drain.child_token()));
                        }
                    }
                }
                // Every delivery would fail at once, and use up what other workers could do.
                Err(error) => {
                    posts.iter().for_each(|post| post.stop.cancel());
                    if !is_cut_off {
                        self.complain(error);
                    }
                }
            }
            is_cut_off = notices.is_err();
            tokio::select! {
                () = tokio::time::sleep(ROUND) => {}
                () = self.changed.notified() => {}
                () = drain.cancelled(), if !is_draining => {}
            }
        }
    }

    /// A development server is another one after a restart, and the card must say so.
    async fn follow_server(&self) {
        loop {
            tokio::time::sleep(10 * ROUND).await;
            let _ = self.link.ping().await;
        }
    }

    fn card(&self, posts: &[Post], is_draining: bool) -> Card {
        let mut card = Card {
            name: self.offer.name.clone(),
            version: VERSION.to_owned(),
            jobs: if is_draining { 0 } else { self.offer.jobs },
            abilities: self.abilities.describe(),
            namespace_id: self.link.namespace_id(),
            ..Card::default()
        };
        for post in posts {
            match lock(&post.verdict).clone() {
                Some(Ok(())) => drop(card.serving.insert(post.queue.clone())),
                Some(Err(reason)) => drop(card.refused.insert(post.queue.clone(), reason)),
                None => {}
            }
        }
        card
    }

    fn take_up(self: &Arc<Self>, queue: String, notice: Value, stop: CancellationToken) -> Post {
        let (this, verdict) = (self.clone(), Arc::new(Mutex::new(None)));
        let (name, own_stop, own_verdict) = (queue.clone(), stop.clone(), verdict.clone());
        let serve = async move || {
            let decide = |verdict| {
                *lock(&own_verdict) = Some(verdict);
                this.changed.notify_one();
            };
            match this.serve(&name, &notice, own_stop, || decide(Ok(()))).await {
                Err(EngineError::Input(error)) => {
                    let reason = text::one_line(&format!("{}. {}", error.problem, error.remedy), 600);
                    this.offer.progress.warn(&format!("refusing the work of {name}: {reason}"));
                    decide(Err(reason));
                }
                // The post ends, and is taken up again.
                Err(error) => {
                    this.complain(&error);
                    decide(Err(text::one_line(&error.to_string(), 600)));
                    tokio::time::sleep(5 * ROUND).await;
                    *lock(&own_verdict) = None;
                }
                Ok(()) => {}
            }
            Ok(())
        };
        Post { queue, stop, verdict, task: tokio::spawn(on_a_thread(serve).map(drop)) }
    }

    /// An error of input is a refusal.
    async fn serve(
        self: &Arc<Self>,
        queue: &str,
        notice: &Value,
        stop: CancellationToken,
        accept: impl Fn(),
    ) -> Result<(), EngineError> {
        let version = notice["version"].as_str().unwrap_or("an unknown version");
        if version != VERSION {
            return Err(InputError::new(other_version(VERSION, version), "").into());
        }
        let notice = Notice::deserialize(notice).map_err(fault)?;
        let known = lock(&self.replicas).get(&notice.project_bundle).and_then(Weak::upgrade);
        let replica = match known {
            Some(replica) => replica,
            None => Arc::new(Replica::fetch(self, notice.project_bundle).await?),
        };
        self.abilities.check(&notice, &replica)?;
        lock(&self.replicas).retain(|_, replica| replica.strong_count() > 0);
        lock(&self.replicas).insert(notice.project_bundle, Arc::downgrade(&replica));
        // Before the set-up, which may take longer than a driver waits for a worker.
        accept();
        self.offer.progress.note(&format!("Serving {queue}."));
        replica.runtime.set_up(&|text| self.offer.progress.note(text)).await??;

        let (this, name) = (self.clone(), queue.to_owned());
        let handler: Handler = Arc::new(move |job_message, cancel| {
            let (this, replica, queue) = (this.clone(), replica.clone(), name.clone());
            let answer = async move {
                let _place = this.places.acquire().await;
                let (worker, job_message) =
                    (this.clone(), serde_json::from_value(job_message).map_err(fault)?);
                on_a_thread(async move || worker.carry_out(&replica, queue, job_message, cancel).await)
                    .await?;
                Ok(Value::Null)
            };
            answer.boxed()
        });
        self.link.serve(queue, self.offer.jobs, handler, stop).await
    }

    fn patience(&self) -> Duration {
        Duration::from_secs(self.offer.settings.wait_seconds)
    }

    fn complain(&self, error: &EngineError) {
        let text = error.to_string();
        self.offer.progress.warn(&format!("{}. Trying again.", text.lines().next().unwrap_or_default()));
    }
}

impl Post {
    fn is_refused(&self) -> bool {
        matches!(*lock(&self.verdict), Some(Err(_)))
    }
}
