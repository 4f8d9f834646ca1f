//! Puts what a job needs into the store, each thing once.

use std::sync::{Arc, OnceLock};

use futures::{StreamExt, TryStreamExt, stream};
use lorimer_core::config::{ModelSettings, Provider};
use lorimer_core::task::{Example, Task};
use lorimer_core::{Digest, InputError};
use lorimer_engine::EngineError;
use lorimer_engine::work::Assignment;
use lorimer_gateway::{Scope, StandIn};
use lorimer_runtime::{Prepared, Runner};

use super::Driver;
use super::remote_job::Order;
use crate::folders::{self, Sent};
use crate::job_message::{JobMessage, Rollout, Weights, WholeTask, pack};
use crate::journal::Journal;
use crate::memo::Memo;
use crate::project_bundle::{ProjectBundle, send_weights};
use crate::roster::{Notice, Place};
use crate::store::{Store, json};
use crate::{VERSION, lock, on_a_thread};

const NO_SETUP: &str = "each worker runs your program with its own packages, and one that it lacks scores as a wrong \
                        answer. To have the same on all, install them with [setup].";

/// What this driver has already put into the store.
#[derive(Default)]
pub struct Packed {
    /// Each blob's hash, by a cheaper name for it.
    blobs: Memo<Digest, 1_000_000>,
    pieces: Sent,
    packages_warning: OnceLock<()>,
}

impl Driver {
    pub(super) async fn order_rollout(self: &Arc<Self>, it: &Assignment<'_>) -> Result<Order, EngineError> {
        let store = &self.cluster().await?.store;
        let rollout = Rollout {
            task: self.task(store, it.task).await?,
            preface: self.text(store, Some(it.preface).filter(|text| !text.is_empty())).await?,
            memory: self.text(store, it.memory).await?,
            weights: self.weights(store, it.weights.as_ref()).await?,
            offline: it.offline,
            is_edit: it.is_edit,
            grading: it.grading,
            judge_record: it.judge_record,
            keeps_large_files: it.large_files.is_some(),
        };
        let pool = self.once("pool", it.pool.id(), async {
            store.put(json(&(it.pool.examples(), it.pool.labels()))?).await
        });
        let place = match &it.task.visible.task_environment {
            None => Place::Anywhere,
            Some(task_environment)
                if task_environment.environment.image.is_some() || self.config.sandbox.image.is_some() =>
            {
                Place::Container
            }
            Some(_) => Place::Bubblewrap,
        };
        let mut order = self.order(store, it.harness, pool.await?, it.scope).await?;
        (order.notice.place, order.job_message.rollout) = (place, Some(rollout));
        Ok(order)
    }

    pub(super) async fn order_lesson(
        self: &Arc<Self>,
        harness: &Prepared,
        examples: &[Example],
        scope: Scope,
    ) -> Result<Order, EngineError> {
        let store = &self.cluster().await?.store;
        let pool = store.put(json(&(examples, [""; 0]))?).await?;
        self.order(store, harness, pool, scope).await
    }

    async fn order(
        self: &Arc<Self>,
        store: &Store,
        prepared: &Prepared,
        pool: Digest,
        scope: Scope,
    ) -> Result<Order, EngineError> {
        let harness = &prepared.harness;
        if prepared.spec.runner == Runner::Command && self.config.setup.is_none() {
            self.packed.packages_warning.get_or_init(|| lock(&self.warnings).push(NO_SETUP.to_owned()));
        }
        let notice = Notice {
            version: VERSION.to_owned(),
            project_bundle: self.project_bundle(store).await?,
            runs_code: prepared.runs_code(),
            no_sandbox: self.options.no_sandbox,
            place: Place::Anywhere,
            cli: prepared.cli().map(|program| (program.cli.name().to_owned(), program.id)),
        };
        let harness = self
            .once("harness", harness.id(), async { store.put(pack(&(), harness.files())?).await })
            .await?;
        let (archive, bank) = (self.archive, self.bank.clone());
        Ok(Order {
            job_message: JobMessage {
                name: String::new(),
                archive,
                bank,
                harness,
                pool,
                scope,
                rollout: None,
            },
            notice,
        })
    }

    pub(super) async fn project_bundle(self: &Arc<Self>, store: &Store) -> Result<Digest, EngineError> {
        let (this, store) = (self.clone(), store.clone());
        let ship = async move || {
            // Workers cannot read the archive, and a write that a service has had must not be sent again.
            let journal = Journal::new(&store, this.archive, "");
            for owner in this.gateway.recordings() {
                let share = async |(key, recorded)| journal.record(key, &recorded).await;
                let recorded = stream::iter(this.job_ledger.recorded_by(owner)?);
                recorded.map(share).buffer_unordered(32).try_collect::<()>().await?;
            }
            ProjectBundle::send(&store, &this.packed.pieces, &this.config, &this.own).await
        };
        self.once("shipment", Digest::default(), on_a_thread(ship)).await
    }

    async fn once(
        &self,
        kind: &str,
        id: Digest,
        send: impl Future<Output = Result<Digest, EngineError>>,
    ) -> Result<Digest, EngineError> {
        self.packed.blobs.get(Digest::of([kind.as_bytes(), &id.0]), send).await
    }

    async fn text(&self, store: &Store, text: Option<&str>) -> Result<Option<Digest>, EngineError> {
        let Some(text) = text else { return Ok(None) };
        self.once("text", Digest::of([text]), async { store.put(json(&text)?).await }).await.map(Some)
    }

    async fn task(&self, store: &Store, task: &Task) -> Result<Digest, EngineError> {
        let mut whole = WholeTask::of(task);
        let id = Digest::of([json(&whole)?]);
        let send = async {
            let trees: Vec<_> = whole.trees_mut().into_iter().map(|tree| tree.clone()).collect();
            for tree in trees {
                let send = async {
                    let unreadable =
                        |error| InputError::unreadable(tree.folder().unwrap_or(&self.config.root), &error);
                    folders::send(store, &self.packed.pieces, tree.list().map_err(unreadable)?).await
                };
                whole.lists.insert(tree.id, self.once("tree", tree.id, send).await?);
            }
            store.put(json(&whole)?).await
        };
        self.once("task", id, send).await
    }

    async fn weights(&self, store: &Store, weights: Option<&StandIn>) -> Result<Option<Digest>, EngineError> {
        let Some(weights) = weights else { return Ok(None) };
        let send = async {
            let settings = ModelSettings { model: weights.model().to_owned(), ..ModelSettings::default() };
            let folder = match settings.provider() {
                Some((Provider::Local, name)) => {
                    send_weights(store, &self.packed.pieces, &self.config, name).await?
                }
                _ => None,
            };
            let weights: Weights = (settings.model, folder);
            store.put(json(&weights)?).await
        };
        self.once("weights", weights.identity(), send).await.map(Some)
    }
}
