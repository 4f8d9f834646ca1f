//! One delivery of an errand.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use lorimer_core::config::GraderKind;
use lorimer_core::harness::Files;
use lorimer_core::tree::Tree;
use lorimer_core::{Digest, InputError};
use lorimer_gateway::Purse;
use lorimer_lab::work::{self, Assignment};
use lorimer_lab::{Halt, LabError};
use lorimer_runtime::Runtime;
use lorimer_sandbox::TempFolder;
use tokio_util::sync::CancellationToken;

use super::Worker;
use super::account::Account;
use super::replica::Replica;
use crate::folders::{self, Sent};
use crate::journal::Line;
use crate::parcel::{Outcome, Parcel, Reply, pack};

/// How long calls in flight may take to finish once the errand is called off.
const GRACE: Duration = Duration::from_secs(15);

struct Delivery<'a> {
    worker: &'a Worker,
    replica: &'a Replica,
    runtime: Runtime,
    cancel: &'a CancellationToken,
    warnings: Vec<String>,
}

impl Worker {
    /// Whatever becomes of the rollout goes into the journal. An error here has Temporal deliver it again.
    pub(super) async fn carry_out(
        self: &Arc<Self>,
        replica: &Replica,
        queue: String,
        parcel: Parcel,
        cancel: CancellationToken,
    ) -> Result<(), LabError> {
        let Some(account) = Account::open(self, queue, &parcel, cancel.clone()).await?.map(Arc::new) else {
            return Ok(());
        };
        let purse = parcel.bank.as_ref().map(|_| account.clone() as Arc<dyn Purse>);
        let gateway = replica.runtime.confine().gateway().on_account(account.clone(), purse);
        let runtime = replica.runtime.through(gateway.clone());
        let mut delivery = Delivery { worker: self, replica, runtime, cancel: &cancel, warnings: Vec::new() };
        let give_up = async {
            cancel.cancelled().await;
            tokio::time::sleep(GRACE).await;
        };
        let done = tokio::select! {
            done = Box::pin(delivery.run(&parcel)) => done,
            () = give_up => Err(Halt::Interrupted.into()),
        };
        let (outcome, files) = match done {
            Ok((outcome, files)) => (Ok(outcome), files),
            Err(error @ LabError::Halt(Halt::Cluster { .. })) => return Err(error),
            Err(error) => (Err(self.sign(error)), Files::new()),
        };
        let sound = match &outcome {
            Ok(Outcome::Performed { performed, .. }) => !matches!(performed.graded, Some(Err(_))),
            other => other.is_ok(),
        };
        // Temporal also cancels a delivery that it has replaced, which must then leave the errand to the new one.
        if cancel.is_cancelled() && !sound {
            return Err(Halt::Interrupted.into());
        }
        let reply = Reply { outcome, warnings: [delivery.warnings, gateway.take_warnings()].concat() };
        account.write(&Line::Done { result: self.store.put(pack(&reply, &files)?).await?, sound })?;
        self.finished.fetch_add(u64::from(sound), Relaxed);
        Ok(())
    }

    /// Says on which machine there is something to mend.
    fn sign(&self, error: LabError) -> LabError {
        use lorimer_gateway::Stop;
        let here = |text: String| format!("on the worker {}, {text}", self.offer.name);
        match error {
            LabError::Input(error) => InputError { problem: here(error.problem), ..error }.into(),
            LabError::Halt(Halt::Storage(cause)) => Halt::Storage(here(cause)).into(),
            LabError::Halt(Halt::Model(Stop::Auth(cause))) => Halt::Model(Stop::Auth(here(cause))).into(),
            LabError::Halt(Halt::Model(Stop::Agent(cause))) => Halt::Model(Stop::Agent(here(cause))).into(),
            other => other,
        }
    }
}

impl Delivery<'_> {
    async fn run(&mut self, parcel: &Parcel) -> Result<(Outcome, Files), LabError> {
        let (replica, runtime, offer) = (self.replica, &self.runtime, &self.worker.offer);
        let ((harness, _folder), pool) =
            (replica.harness(parcel.harness).await?, replica.pool(parcel.pool).await?);
        let Some(rollout) = &parcel.rollout else {
            let memory = work::teach(runtime, &harness, pool.examples(), parcel.scope).await?;
            return Ok((Outcome::Taught(memory), Files::new()));
        };
        let task = replica.task(rollout.task).await?;
        if task.visible.site.is_some() {
            let is_tested = runtime.confine().config().grader.has(GraderKind::Harbor);
            let verifier = task.hidden.verifier.as_deref().filter(|_| is_tested);
            self.warnings =
                runtime.ready(&[(&task.visible, verifier)], &|text| offer.progress.note(text)).await?;
        }
        let (preface, memory) = (self.text(rollout.preface).await?, self.text(rollout.memory).await?);
        let weights = match rollout.weights {
            Some(id) => Some(replica.weights(id).await?),
            None => None,
        };
        let large = rollout.keeps_large_files.then(TempFolder::new).transpose()?;
        let assignment = Assignment {
            harness: &harness,
            task: &task,
            preface: preface.as_deref().unwrap_or_default(),
            pool: &pool,
            memory: memory.as_deref(),
            scope: parcel.scope,
            weights: weights.as_ref().map(|(weights, _)| weights.clone()),
            offline: rollout.offline,
            is_edit: rollout.is_edit,
            grading: rollout.grading,
            judge_record: rollout.judge_record,
            large_files: large.as_ref().map(|folder| folder.path().to_owned()),
        };
        let mut performed = work::perform(runtime, assignment, self.cancel).await?;
        if let Some(workspace) = performed.workspace.take() {
            if !runtime.can_restore(&task.visible, &performed.execution.produced) {
                performed.graded = Some(
                    work::grade(
                        runtime,
                        &task,
                        &performed.execution,
                        &workspace,
                        rollout.judge_record,
                        self.cancel,
                    )
                    .await,
                );
            }
            workspace.close().await;
        }
        performed.full_disk = performed.full_disk.map(|disk| format!("{disk} on the worker {}", offer.name));
        let kept = match &large {
            Some(folder) => Tree::read(&[folder.path().to_owned()], &[])?.list()?,
            None => Vec::new(),
        };
        let large_files = match kept.is_empty() {
            true => None,
            false => Some(folders::send(&self.worker.store, &Sent::default(), kept).await?),
        };
        let files = std::mem::take(&mut performed.files);
        Ok((Outcome::Performed { performed: Box::new(performed), large_files }, files))
    }

    async fn text(&self, id: Option<Digest>) -> Result<Option<String>, LabError> {
        let Some(id) = id else { return Ok(None) };
        self.worker.store.get_json(id).await.map(Some)
    }
}
