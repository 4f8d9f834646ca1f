//! The user's environment program, which each task is played against in a sandbox apart from the agent's.

mod episode;
mod guide;
mod served;
mod user;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use lorimer_core::config::{Config, EnvironmentSettings};
use lorimer_core::spend::Role;
use lorimer_core::task::Task;
use lorimer_core::{Digest, InputError};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub(crate) use self::episode::ACT;
use self::episode::Opening;
pub use self::episode::{Episode, Step};
pub(crate) use self::served::offer;
use crate::agent::lock;
use crate::trusted::Trusted;
use crate::{Fault, Isolation, Lines, RunError, Workspace};

const REPLY_TIMEOUT: Duration = Duration::from_secs(120);

pub(crate) struct Environment {
    program: Trusted,
    settings: EnvironmentSettings,
    /// Those that have finished an episode and can be reset. There are never more than have run at once.
    idle: Mutex<Vec<Process>>,
    /// A hash of all that shapes an episode but its task and the agent.
    pub id: Digest,
}

/// One running copy of the program. Dropping it ends that.
struct Process {
    lines: Lines,
    _workspace: Workspace,
}

impl Environment {
    pub fn of(config: &Config, isolation: &Isolation) -> Result<Option<Arc<Self>>, InputError> {
        let Some(settings) = config.environment.clone() else { return Ok(None) };
        let program = Trusted::new(config, isolation, "environment", &settings.command, &settings.read)?;
        let user =
            config.models.contains_key(Role::User.name()).then(|| isolation.gateway().identity(Role::User));
        let id = match (settings.steps, settings.user_turns, user) {
            (None, None, None) => program.id,
            shaping => Digest::of([program.id, Digest::of([json!(shaping).to_string()])]),
        };
        Ok(Some(Arc::new(Self { program, settings, idle: Mutex::default(), id })))
    }

    pub async fn start(self: &Arc<Self>, isolation: &Isolation, task: &Task) -> Result<Episode, RunError> {
        let Task { visible, hidden, .. } = task;
        let reset =
            json!({ "op": "reset", "input": visible.input, "target": hidden.target, "row": hidden.row });
        let idle = lock(&self.idle).pop();
        // One that has died or gone bad since its last episode gives way to a new one.
        if let Some(mut process) = idle
            && let Ok(opening) = process.ask::<Opening>(&reset).await
        {
            return Episode::new(self.clone(), process, opening, visible);
        }
        let workspace = Workspace::new();
        let policy = self.program.policy(isolation, workspace.path()?);
        let lines = Lines::open(&**isolation.sandbox()?, &policy, self.program.argv()).await?;
        let mut process = Process { lines, _workspace: workspace };
        let opening = process.ask(&reset).await?;
        Episode::new(self.clone(), process, opening, visible)
    }

    fn release(&self, process: Process) {
        if self.settings.reuse {
            lock(&self.idle).push(process);
        }
    }
}

impl Process {
    async fn ask<T: DeserializeOwned>(&mut self, request: &Value) -> Result<T, RunError> {
        let reply =
            self.lines.ask_for(None, request, REPLY_TIMEOUT, None).await.map_err(|fault| match fault {
                Fault::Quit(what) => failure(format!(
                    "{what}\nIt must go on reading requests. In Python, end it by calling `serve()`."
                )),
                other => failure(other.to_string()),
            })?;
        let op = request["op"].as_str().unwrap_or_default();
        serde_json::from_value(reply)
            .map_err(|error| failure(format!("gave a reply to `{op}` that cannot be used: {error}")))
    }
}

/// The environment is the user's program, so any failure of it is an outage.
fn failure(what: String) -> RunError {
    RunError::Outage(format!("the environment {what}"))
}
