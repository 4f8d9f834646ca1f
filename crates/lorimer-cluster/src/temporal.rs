//! All that is asked of Temporal: to hand a small message to someone who is alive, until one of them answers.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::BoxFuture;
use lorimer_core::InputError;
use lorimer_core::config::ClusterSettings;
use lorimer_engine::EngineError;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use temporalio_client::errors::{ClientConnectError, WorkflowGetResultError, WorkflowStartError};
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::{Code, Request, Status};
use temporalio_client::{
    Client, ClientOptions, ClientTlsOptions, Connection, ConnectionOptions, RetryOptions, RetryPolicy,
    TlsOptions, UntypedWorkflow, Url, WorkflowCancelOptions, WorkflowGetResultOptions,
    WorkflowIdConflictPolicy, WorkflowStartOptions,
};
use temporalio_common::protos::temporal::api::common::v1::WorkflowExecution;
use temporalio_common::protos::temporal::api::enums::v1::PendingActivityState;
use temporalio_common::protos::temporal::api::workflowservice::v1::{
    DescribeNamespaceRequest, DescribeWorkflowExecutionRequest,
};
use temporalio_common::worker::WorkerDeploymentOptions;
use temporalio_macros::{activities, workflow, workflow_methods};
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use temporalio_sdk::runtime::RuntimeOptions;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use temporalio_sdk::{
    ActivityCancellationType, ActivityOptions, Runtime, Worker, WorkerOptions, WorkflowContext,
    WorkflowResult,
};
use tokio_util::sync::CancellationToken;

use crate::{VERSION, fault, lock, random, root_cause, trouble};

/// A rollout that has ended this many workers, or outlived as many outages, is given up as missing.
const MAX_DELIVERIES: u32 = 6;
/// Longer than any time limit that a task can have. What a run left behind is dropped after it.
const LONGEST: Duration = Duration::from_secs(30 * 24 * 3600);
const PAUSE: Duration = Duration::from_millis(500);
const CONNECTING: Duration = Duration::from_secs(10);

/// Answers a message, unless the token is cancelled. After an error it is delivered again.
pub type Handler =
    Arc<dyn Fn(Value, CancellationToken) -> BoxFuture<'static, Result<Value, EngineError>> + Send + Sync>;

/// A message for a worker, with how often the worker must show that it is alive.
#[derive(Clone, Serialize, Deserialize)]
pub struct Envelope {
    heartbeat_seconds: u64,
    message: Value,
}

/// One for each message, so no history is longer than a dozen events, however long the run.
#[workflow]
#[derive(Default)]
pub struct LorimerRemoteJob;

#[workflow_methods]
impl LorimerRemoteJob {
    #[run]
    pub async fn run(context: &mut WorkflowContext<Self>, envelope: Envelope) -> WorkflowResult<Value> {
        let options = ActivityOptions::with_start_to_close_timeout(LONGEST)
            .heartbeat_timeout(Duration::from_secs(envelope.heartbeat_seconds))
            .retry_policy(RetryPolicy::builder().maximum_attempts(MAX_DELIVERIES).build())
            .cancellation_type(ActivityCancellationType::WaitCancellationCompleted);
        Ok(context.execute_activity(Lorimer::answer, envelope.message, options.build()).await?)
    }
}

/// The Temporal activity that hands a message to its handler.
pub struct Lorimer(Handler);

#[activities]
impl Lorimer {
    #[activity]
    pub async fn answer(
        self: Arc<Self>,
        context: ActivityContext,
        message: Value,
    ) -> Result<Value, ActivityError> {
        let cancel = CancellationToken::new();
        let mut answering = (self.0)(message, cancel.clone());
        // The SDK sends only as many as are needed.
        let mut beat = tokio::time::interval(PAUSE);
        let answer = loop {
            tokio::select! {
                answer = &mut answering => break answer,
                _ = beat.tick() => context.record_heartbeat(()).await?,
                () = context.cancelled(), if !cancel.is_cancelled() => cancel.cancel(),
            }
        };
        answer.map_err(|error| if cancel.is_cancelled() { ActivityError::cancelled() } else { error.into() })
    }
}

/// A connection to the Temporal server.
#[derive(Clone)]
pub struct Link {
    client: Client,
    settings: Arc<ClusterSettings>,
    /// Each that the namespace has had, the latest last. They tell servers apart whatever their addresses.
    namespace_ids: Arc<Mutex<Vec<String>>>,
}

impl Link {
    pub async fn open(settings: &ClusterSettings, identity: &str) -> Result<Self, EngineError> {
        let scheme = if settings.uses_tls() { "https" } else { "http" };
        let url = Url::parse(&format!("{scheme}://{}", settings.temporal));
        let options =
            ConnectionOptions::new(url.map_err(|error| out_of_reach(settings, &error.to_string()))?)
                .identity(identity.to_owned())
                .maybe_tls_options(tls(settings)?)
                .maybe_api_key(api_key(settings)?)
                .connect_timeout(CONNECTING)
                .retry_options(RetryOptions::builder().max_interval(PAUSE).max_retries(3).build());
        let connection =
            match tokio::time::timeout(2 * CONNECTING, Connection::connect(options.build())).await {
                Ok(Ok(connection)) => connection,
                Ok(Err(ClientConnectError::SystemInfoCallError(status))) => {
                    return Err(explain(settings, &status));
                }
                Ok(Err(error)) => return Err(out_of_reach(settings, &root_cause(&error))),
                Err(_) => return Err(out_of_reach(settings, "it does not answer")),
            };
        let client =
            Client::new(connection, ClientOptions::new(&settings.namespace).build()).map_err(fault)?;
        let link = Self { client, settings: Arc::new(settings.clone()), namespace_ids: Arc::default() };
        link.ping().await?;
        Ok(link)
    }

    pub async fn ping(&self) -> Result<(), EngineError> {
        let request =
            DescribeNamespaceRequest { namespace: self.settings.namespace.clone(), ..Default::default() };
        let mut client = self.client.clone();
        let asking = WorkflowService::describe_namespace(&mut client, Request::new(request));
        let answer = tokio::time::timeout(CONNECTING, asking).await;
        let answer = answer.map_err(|_| out_of_reach(&self.settings, "it does not answer"))?;
        let described = answer.map_err(|status| explain(&self.settings, &status))?.into_inner();
        let mut ids = lock(&self.namespace_ids);
        ids.push(described.namespace_info.unwrap_or_default().id);
        ids.dedup();
        Ok(())
    }

    pub fn namespace_id(&self) -> String {
        lock(&self.namespace_ids).last().cloned().unwrap_or_default()
    }

    pub fn knows(&self, namespace_id: &String) -> bool {
        lock(&self.namespace_ids).contains(namespace_id)
    }

    /// Sends a message, or joins the one that has this name. It waits out any outage of the server, so the caller must
    /// set a limit. The inner error is why nobody answered.
    pub async fn send(
        &self,
        queue: &str,
        name: &str,
        message: Value,
    ) -> Result<Result<Value, String>, EngineError> {
        let envelope = Envelope { heartbeat_seconds: self.settings.heartbeat_seconds, message };
        loop {
            let options = WorkflowStartOptions::new(queue, name)
                .id_conflict_policy(WorkflowIdConflictPolicy::UseExisting)
                .task_timeout(Duration::from_secs(envelope.heartbeat_seconds.min(10)))
                .execution_timeout(LONGEST);
            let handle = match self
                .client
                .start_workflow(LorimerRemoteJob::run, envelope.clone(), options.build())
                .await
            {
                Ok(handle) => handle,
                Err(WorkflowStartError::Rpc(status)) => {
                    self.wait_out(&status).await?;
                    continue;
                }
                Err(error) => return Err(fault(error)),
            };
            loop {
                match handle.get_result(WorkflowGetResultOptions::default()).await {
                    Ok(answer) => return Ok(Ok(answer)),
                    Err(WorkflowGetResultError::Rpc(status)) => self.wait_out(&status).await?,
                    // A development server forgets everything when it is restarted.
                    Err(WorkflowGetResultError::NotFound(_)) => break,
                    Err(error) => return Ok(Err(root_cause(&error))),
                }
            }
        }
    }

    async fn wait_out(&self, status: &Status) -> Result<(), EngineError> {
        if matches!(status.code(), Code::Unauthenticated | Code::PermissionDenied | Code::InvalidArgument) {
            return Err(explain(&self.settings, status));
        }
        tokio::time::sleep(PAUSE).await;
        Ok(())
    }

    /// Whether Temporal says that nobody is answering this message.
    pub async fn is_idle(&self, name: &str) -> bool {
        let request = DescribeWorkflowExecutionRequest {
            namespace: self.settings.namespace.clone(),
            execution: Some(WorkflowExecution { workflow_id: name.to_owned(), ..Default::default() }),
        };
        let mut client = self.client.clone();
        let asking = WorkflowService::describe_workflow_execution(&mut client, Request::new(request));
        let Ok(Ok(answer)) = tokio::time::timeout(CONNECTING, asking).await else { return false };
        answer.get_ref().pending_activities.iter().all(|it| it.state() == PendingActivityState::Scheduled)
    }

    /// A failure is harmless, since whoever gets the message will find its journal closed.
    pub async fn cancel(&self, name: &str) {
        let handle = self.client.get_workflow_handle::<UntypedWorkflow>(name);
        let _ = tokio::time::timeout(4 * PAUSE, handle.cancel(WorkflowCancelOptions::default())).await;
    }

    /// Answers a queue's messages, `places` at once. After `stop` it takes no more, and returns when those in hand are done.
    pub async fn serve(
        &self,
        queue: &str,
        places: usize,
        handler: Handler,
        stop: CancellationToken,
    ) -> Result<(), EngineError> {
        let options = RuntimeOptions::builder().heartbeat_interval(None).build().map_err(fault)?;
        let runtime = Runtime::from_current_tokio(options).map_err(fault)?;
        let tuner = TunerHolder::builder()
            .activity_task_slot_supplier(FixedSizeSlotSupplier::new(places))
            .workflow_task_slot_supplier(FixedSizeSlotSupplier::new(100))
            .local_activity_task_slot_supplier(FixedSizeSlotSupplier::new(1))
            .nexus_task_slot_supplier(FixedSizeSlotSupplier::new(1));
        let options = WorkerOptions::new(queue)
            // Unique, so that a queue can be taken up again while its last rollouts drain.
            .deployment_options(WorkerDeploymentOptions::from_build_id(format!("{VERSION}/{:x}", random())))
            // So no job is tied to a process that may be gone.
            .max_cached_workflows(0)
            // A cancellation arrives only as the answer to a heartbeat.
            .max_heartbeat_throttle_interval(Duration::from_secs(self.settings.heartbeat_seconds) / 4)
            .tuner(tuner.build())
            .register_workflow::<LorimerRemoteJob>()
            .map_err(fault)?
            .register_activities(Lorimer(handler));
        let mut worker = Worker::new(&runtime, self.client.clone(), options.build()).map_err(fault)?;
        let shut_down = worker.shutdown_handle();
        let mut running = std::pin::pin!(worker.run());
        let ended = match stop.run_until_cancelled(&mut running).await {
            Some(ended) => ended,
            None => {
                shut_down();
                running.await
            }
        };
        ended.map_err(|error| out_of_reach(&self.settings, &root_cause(&error)))
    }
}

fn tls(settings: &ClusterSettings) -> Result<Option<TlsOptions>, InputError> {
    let read = |path: Option<&Path>| {
        path.map(|path| std::fs::read(path).map_err(|error| InputError::unreadable(path, &error))).transpose()
    };
    let pair = read(settings.tls_cert.as_deref())?.zip(read(settings.tls_key.as_deref())?);
    let client =
        pair.map(|(cert, key)| ClientTlsOptions::builder().client_cert(cert).client_private_key(key).build());
    let options = TlsOptions::builder()
        .maybe_server_root_ca_cert(read(settings.tls_ca.as_deref())?)
        .maybe_domain(settings.tls_server_name.clone())
        .maybe_client_tls_options(client);
    Ok(settings.uses_tls().then(|| options.build()))
}

fn api_key(settings: &ClusterSettings) -> Result<Option<String>, InputError> {
    let Some(variable) = &settings.api_key_env else { return Ok(None) };
    let key = std::env::var(variable).map(|key| key.trim().to_owned()).ok().filter(|key| !key.is_empty());
    key.map(Some).ok_or_else(|| {
        InputError::new(
            format!("Temporal needs a key, and {variable} is not set"),
            format!("Run `export {variable}=...`."),
        )
    })
}

fn explain(settings: &ClusterSettings, status: &Status) -> EngineError {
    let (server, said) = (&settings.temporal, lorimer_core::text::one_line(status.message(), 300));
    match status.code() {
        Code::NotFound => trouble(
            format!("Temporal at {server} has no namespace `{}`", settings.namespace),
            "Create it, or correct `namespace` under [cluster].",
        ),
        Code::Unauthenticated | Code::PermissionDenied | Code::InvalidArgument => trouble(
            format!("Temporal at {server} refuses us: {said}"),
            "Check `namespace`, and the key or the certificate, under [cluster].",
        ),
        _ => out_of_reach(settings, &said),
    }
}

fn out_of_reach(settings: &ClusterSettings, cause: &str) -> EngineError {
    trouble(
        format!("Temporal at {} cannot be reached: {cause}", settings.temporal),
        "Start it, or check `temporal` and `tls` under [cluster].",
    )
}
