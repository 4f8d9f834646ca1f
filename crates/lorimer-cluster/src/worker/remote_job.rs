//! One delivery of a job.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use lorimer_core::config::GraderKind;
use lorimer_core::harness::Files;
use lorimer_core::tree::Tree;
use lorimer_core::{Digest, InputError};
use lorimer_engine::work::{self, Assignment};
use lorimer_engine::{EngineError, Halt};
use lorimer_gateway::BudgetLease;
use lorimer_runtime::Runtime;
use lorimer_sandbox::TempFolder;
use tokio_util::sync::CancellationToken;

use super::Worker;
use super::account::Account;
use super::replica::Replica;
use crate::folders::{self, Sent};
use crate::job_message::{JobMessage, Outcome, Reply, pack};
use crate::journal::Line;

/// How long calls in flight may take to finish once the job is called off.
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
        job_message: JobMessage,
        cancel: CancellationToken,
    ) -> Result<(), EngineError> {
        let Some(account) = Account::open(self, queue, &job_message, cancel.clone()).await?.map(Arc::new)
        else {
            return Ok(());
        };
        let budget_lease = job_message.bank.as_ref().map(|_| account.clone() as Arc<dyn BudgetLease>);
        let gateway = replica.runtime.isolation().gateway().on_account(account.clone(), budget_lease);
        let runtime = replica.runtime.through(gateway.clone());
        let mut delivery = Delivery { worker: self, replica, runtime, cancel: &cancel, warnings: Vec::new() };
        let give_up = async {
            cancel.cancelled().await;
            tokio::time::sleep(GRACE).await;
        };
        let done = tokio::select! {
            done = Box::pin(delivery.run(&job_message)) => done,
            () = give_up => Err(Halt::Interrupted.into()),
        };
        let (outcome, files) = match done {
            Ok((outcome, files)) => (Ok(outcome), files),
            Err(error @ EngineError::Halt(Halt::Cluster { .. })) => return Err(error),
            Err(error) => (Err(self.sign(error)), Files::new()),
        };
        let sound = match &outcome {
            Ok(Outcome::Performed { performed, .. }) => !matches!(performed.graded, Some(Err(_))),
            other => other.is_ok(),
        };
        // Temporal also cancels a delivery that it has replaced, which must then leave the job to the new one.
        if cancel.is_cancelled() && !sound {
            return Err(Halt::Interrupted.into());
        }
        let reply = Reply { outcome, warnings: [delivery.warnings, gateway.take_warnings()].concat() };
        account.write(&Line::Done { result: self.store.put(pack(&reply, &files)?).await?, sound })?;
        self.finished.fetch_add(u64::from(sound), Relaxed);
        Ok(())
    }

    /// Says on which machine there is something to fix.
    fn sign(&self, error: EngineError) -> EngineError {
        use lorimer_gateway::Stop;
        let here = |text: String| format!("on the worker {}, {text}", self.offer.name);
        match error {
            EngineError::Input(error) => InputError { problem: here(error.problem), ..error }.into(),
            EngineError::Halt(Halt::Storage(cause)) => Halt::Storage(here(cause)).into(),
            EngineError::Halt(Halt::Model(Stop::Auth(cause))) => Halt::Model(Stop::Auth(here(cause))).into(),
            EngineError::Halt(Halt::Model(Stop::Agent(cause))) => {
                Halt::Model(Stop::Agent(here(cause))).into()
            }
            other => other,
        }
    }
}

impl Delivery<'_> {
    async fn run(&mut self, job_message: &JobMessage) -> Result<(Outcome, Files), EngineError> {
        let (replica, runtime, offer) = (self.replica, &self.runtime, &self.worker.offer);
        let ((harness, _folder), pool) =
            (replica.harness(job_message.harness).await?, replica.pool(job_message.pool).await?);
        let Some(rollout) = &job_message.rollout else {
            let memory = work::teach(runtime, &harness, pool.examples(), job_message.scope).await?;
            return Ok((Outcome::Taught(memory), Files::new()));
        };
        let task = replica.task(rollout.task).await?;
        if task.visible.task_environment.is_some() {
            let is_tested = runtime.isolation().config().grader.has(GraderKind::Harbor);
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
            scope: job_message.scope,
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

    async fn text(&self, id: Option<Digest>) -> Result<Option<String>, EngineError> {
        let Some(id) = id else { return Ok(None) };
        self.worker.store.get_json(id).await.map(Some)
    }
}
