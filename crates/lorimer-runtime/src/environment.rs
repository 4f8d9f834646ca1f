//! One task played against the user's environment program, in a sandbox apart from the agent's.

use std::time::Duration;

use lorimer_core::task::Task;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::trusted::Trusted;
use crate::{Isolation, Lines, RunError, Workspace};

const REPLY_TIMEOUT: Duration = Duration::from_secs(120);

/// An environment's answer to one action.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub observation: String,
    pub done: bool,
}

/// The environment is the user's program, so any failure of it is an outage. Dropping this ends it.
#[derive(Debug)]
pub struct Episode {
    lines: Lines,
    opening: String,
    reward: f64,
    done: bool,
    _workspace: Workspace,
}

#[derive(Deserialize)]
struct Reply {
    observation: String,
    reward: Option<f64>,
    #[serde(default)]
    done: bool,
}

impl Episode {
    pub(crate) async fn start(
        program: &Trusted,
        isolation: &Isolation,
        task: &Task,
    ) -> Result<Self, RunError> {
        let workspace = Workspace::new();
        let policy = program.policy(isolation, workspace.path()?);
        let lines = Lines::open(&**isolation.sandbox()?, &policy, program.argv()).await?;
        let mut episode =
            Self { lines, opening: String::new(), reward: 0.0, done: false, _workspace: workspace };
        let Task { visible, hidden, .. } = task;
        let reset =
            json!({ "op": "reset", "input": visible.input, "target": hidden.target, "row": hidden.row });
        episode.opening = episode.ask(&reset).await?;
        Ok(episode)
    }

    /// What the agent sees before its first action.
    pub fn observation(&self) -> &str {
        &self.opening
    }

    pub async fn step(&mut self, action: &str) -> Result<Step, RunError> {
        let observation = if self.done {
            "The episode is over.".to_owned()
        } else {
            self.ask(&json!({ "op": "step", "action": action })).await?
        };
        Ok(Step { observation, done: self.done })
    }

    /// What it has earned so far, from 0 to 1.
    pub fn reward(&self) -> f64 {
        self.reward
    }

    pub fn done(&self) -> bool {
        self.done
    }

    async fn ask(&mut self, request: &Value) -> Result<String, RunError> {
        let failed = |what: String| RunError::Outage(format!("the environment {what}"));
        let reply = self.lines.ask(request, REPLY_TIMEOUT).await.map_err(failed)?;
        let reply: Reply = serde_json::from_value(reply).map_err(|error| {
            failed(format!("must reply with {{\"observation\", \"reward\", \"done\"}}: {error}"))
        })?;
        let reward = reply.reward.unwrap_or(self.reward);
        if !(0.0..=1.0).contains(&reward) {
            return Err(failed(format!(
                "gave a reward of {reward}; give the episode's total so far, from 0 to 1"
            )));
        }
        (self.reward, self.done) = (reward, reply.done);
        Ok(reply.observation)
    }
}
