//! A worker's copy of one project, which lasts as long as its queues are served.

use std::sync::Arc;

use lorimer_core::harness::Harness;
use lorimer_core::task::Task;
use lorimer_core::tree::Tree;
use lorimer_core::{Digest, InputError, config};
use lorimer_engine::EngineError;
use lorimer_gateway::{Cap, Gateway, MemoryLedger, StandIn};
use lorimer_runtime::{Pool, Prepared, Runtime, Workspace};
use lorimer_sandbox::TempFolder;

use super::Worker;
use crate::job_message::{Weights, WholeTask, unpack};
use crate::memo::Memo;
use crate::project_bundle::ProjectBundle;
use crate::store::Store;
use crate::{folders, random};

/// A worker's runtime for one project, with what it has fetched for that.
pub struct Replica {
    pub runtime: Runtime,
    store: Store,
    trees: Memo<Tree, { usize::MAX }>,
    /// Each with the folder that holds its files.
    harnesses: Memo<(Arc<Prepared>, Arc<Workspace>), 128>,
    weights: Memo<(StandIn, Arc<TempFolder>), 2>,
    pools: Memo<Arc<Pool>, 64>,
    /// Tasks' files, their tests among them. No agent may read it.
    tasks: TempFolder,
    _project: TempFolder,
}

impl Replica {
    /// It fails for a key that the worker lacks, as a command would.
    pub(super) async fn fetch(worker: &Worker, project_bundle: Digest) -> Result<Self, EngineError> {
        let (store, project, tasks) = (worker.store.clone(), TempFolder::new()?, TempFolder::new()?);
        let project_bundle: ProjectBundle = store.get_json(project_bundle).await?;
        let mut from_the_hub = project_bundle.local_models.iter().filter(|(_, folder)| folder.is_none());
        from_the_hub.try_for_each(|(name, _)| worker.abilities.check_model(name))?;
        let (mut config, own) = project_bundle.unpack(&store, project.path()).await?;
        let own_files =
            [".env", config::FILE_NAME].into_iter().filter_map(|name| std::fs::canonicalize(name).ok());
        config.also_private.extend(worker.offer.settings.private_paths().chain(own_files));
        config.also_private.push(tasks.path().to_owned());
        // Each job calls on an account of its own, so nothing is written to this ledger.
        let gateway = Gateway::new(&config, Arc::new(MemoryLedger::default()), Cap::default())?;
        let runtime = Runtime::new(&config, gateway, &own, worker.offer.no_sandbox)?;
        let (trees, harnesses, weights, pools) = Default::default();
        Ok(Self { runtime, store, trees, harnesses, weights, pools, tasks, _project: project })
    }

    pub async fn harness(&self, id: Digest) -> Result<(Arc<Prepared>, Arc<Workspace>), EngineError> {
        let fetch = async {
            let harness = Harness::new(unpack::<()>(&self.store.get(id).await?)?.1);
            let folder = Workspace::restore(harness.files())?;
            Ok((self.runtime.prepare(&harness, folder.path()?)?, Arc::new(folder)))
        };
        self.harnesses.get(id, fetch).await
    }

    pub async fn pool(&self, id: Digest) -> Result<Arc<Pool>, EngineError> {
        let fetch = async {
            self.store.get_json(id).await.map(|(examples, labels)| Arc::new(Pool::new(examples, labels)))
        };
        self.pools.get(id, fetch).await
    }

    pub async fn task(&self, id: Digest) -> Result<Task, EngineError> {
        let mut whole: WholeTask = self.store.get_json(id).await?;
        let lists = std::mem::take(&mut whole.lists);
        for tree in whole.trees_mut() {
            let fetch = async {
                let folder = self.tasks.inner(&format!("{:x}", random()))?;
                folders::fetch(&self.store, lists.get(&tree.id).copied().unwrap_or_default(), &folder)
                    .await?;
                let copy = Some(Tree::read(&[folder], &[])?).filter(|copy| copy.id == tree.id);
                Ok(copy.ok_or_else(|| {
                    InputError::new("a task's files changed while the command ran", "Repeat the command.")
                })?)
            };
            *tree = self.trees.get(tree.id, fetch).await?;
        }
        Ok(whole.into_task())
    }

    pub async fn weights(&self, id: Digest) -> Result<(StandIn, Arc<TempFolder>), EngineError> {
        let fetch = async {
            let ((model, list), folder): (Weights, _) = (self.store.get_json(id).await?, TempFolder::new()?);
            let mut config = self.runtime.isolation().config().clone();
            if let Some(list) = list {
                folders::fetch(&self.store, list, folder.path()).await?;
                config.moved.insert(
                    model.strip_prefix("local/").unwrap_or(&model).to_owned(),
                    folder.path().to_owned(),
                );
            }
            Ok((self.runtime.isolation().gateway().stand_in(&config, model)?, Arc::new(folder)))
        };
        self.weights.get(id, fetch).await
    }
}
