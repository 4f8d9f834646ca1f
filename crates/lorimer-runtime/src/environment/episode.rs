//! One task played against the environment, whichever runner plays it.

use std::collections::HashSet;
use std::sync::Arc;

use lorimer_core::chat::ToolSpec;
use lorimer_core::rollout::{Conclusion, Incidents};
use lorimer_core::task::Visible;
use lorimer_core::text::count;
use lorimer_gateway::Session;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Mutex;

use super::user::{self, MESSAGE_USER, User};
use super::{Environment, Process, failure};
use crate::hooks::Arguments;
use crate::{RunError, tools};

/// The one tool of an environment that declares none.
pub(crate) const ACT: &str = "act";
const MAX_TOOLS: usize = 128;
/// Providers take 64, and an agent CLI puts the server's name before it.
const MAX_NAME_CHARS: usize = 46;
const OVER: &str = "The episode is over.";

/// An environment's answer to one action.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub observation: String,
    /// The action was the agent's mistake, and had no effect.
    pub failed: bool,
    pub done: bool,
}

/// Clones share everything. Dropping the last ends the environment's process.
#[derive(Clone)]
pub struct Episode(Arc<Shared>);

struct Shared {
    environment: Arc<Environment>,
    observation: String,
    tools: Vec<ToolSpec>,
    /// It declared no tools, and takes plain actions.
    takes_actions: bool,
    has_user: bool,
    /// It is to be told when the episode is over.
    concludes: bool,
    play: Mutex<Play>,
}

/// What changes as the episode goes on.
struct Play {
    /// Gone once the episode is finished.
    process: Option<Process>,
    user: Option<User>,
    actions: u32,
    reward: f64,
    done: bool,
    /// A program may go on after a failure, but its rollout must not be scored.
    failure: Option<RunError>,
}

/// The reply to `reset`.
#[derive(Deserialize)]
pub(super) struct Opening {
    observation: String,
    reward: Option<f64>,
    /// With none given, it takes plain actions.
    tools: Option<Vec<ToolSpec>>,
    /// Instructions for a simulated user.
    user: Option<String>,
    #[serde(default)]
    concludes: bool,
}

/// The reply to `step` or `call`.
#[derive(Deserialize)]
struct Reply {
    observation: String,
    reward: Option<f64>,
    #[serde(default)]
    failed: bool,
    #[serde(default)]
    done: bool,
}

/// The reply to `conclude`.
#[derive(Deserialize)]
struct LastReply {
    reward: Option<f64>,
    #[serde(flatten)]
    conclusion: Conclusion,
}

/// What came of an episode.
pub(crate) struct Ending {
    pub reward: f64,
    pub conclusion: Option<Conclusion>,
    /// What befell the simulated user's calls.
    pub incidents: Incidents,
}

impl Episode {
    pub(super) fn new(
        environment: Arc<Environment>,
        process: Process,
        opening: Opening,
        task: &Visible,
    ) -> Result<Self, RunError> {
        let Opening { observation, reward, tools, user, concludes } = opening;
        let (takes_actions, has_user) = (tools.is_none(), user.is_some());
        let mut tools = tools.unwrap_or_else(|| vec![tools::act_spec()]);
        tools.extend(has_user.then(user::spec));
        check_tools(&tools).map_err(failure)?;
        let user = user.map(|instructions| User::new(&instructions, task, environment.settings.user_turns));
        let mut play =
            Play { process: Some(process), user, actions: 0, reward: 0.0, done: false, failure: None };
        play.pay(reward)?;
        let play = Mutex::new(play);
        Ok(Self(Arc::new(Shared {
            environment,
            observation,
            tools,
            takes_actions,
            has_user,
            concludes,
            play,
        })))
    }

    /// What the agent sees before its first action.
    pub fn observation(&self) -> &str {
        &self.0.observation
    }

    /// The task's last message, with that observation after it.
    pub(crate) fn first_message(&self, input: &str) -> String {
        format!("{input}\n\n{}", self.observation()).trim().to_owned()
    }

    /// All that an agent can do: the declared tools or else `act`, and `message_user` if there is a user.
    pub fn tools(&self) -> &[ToolSpec] {
        &self.0.tools
    }

    /// The tool that a reply with no tool call stands for, and its one parameter. With none, that reply is the answer.
    pub(crate) fn plain_tool(&self) -> Option<(&'static str, &'static str)> {
        let to_user = self.0.has_user.then_some((MESSAGE_USER, user::PARAMETER));
        to_user.or(self.0.takes_actions.then_some((ACT, "action")))
    }

    pub(super) fn has_user(&self) -> bool {
        self.0.has_user
    }

    pub(super) fn environment(&self) -> &Environment {
        &self.0.environment
    }

    /// What it has earned so far, from 0 to 1, and whether it is over.
    pub async fn progress(&self) -> (f64, bool) {
        let play = self.0.play.lock().await;
        (play.reward, play.done)
    }

    /// Calls one of its tools, for the agent whose session this is.
    pub async fn call(&self, session: &Session, name: &str, arguments: Arguments) -> Result<Step, RunError> {
        let (shared, session, name) = (self.0.clone(), session.clone(), name.to_owned());
        // A task of its own, so that an agent that runs out of time cannot leave a request half made.
        let call = tokio::spawn(async move {
            let mut play = shared.play.lock().await;
            let step = shared.take(&mut play, &session, &name, arguments).await;
            step.inspect_err(|error| (play.failure, play.done) = (Some(error.clone()), true))
        });
        call.await.map_err(|error| failure(format!("was cut short: {error}")))?
    }

    /// Ends it, given the agent's final answer.
    pub(crate) async fn finish(&self, answer: &str) -> Result<Ending, RunError> {
        let mut play = self.0.play.lock().await;
        play.done = true;
        play.failure.clone().map_or(Ok(()), Err)?;
        let mut conclusion = None;
        if let Some(mut process) = play.process.take() {
            if self.0.concludes {
                let last: LastReply = process.ask(&json!({ "op": "conclude", "answer": answer })).await?;
                play.pay(last.reward)?;
                conclusion = Some(last.conclusion);
            }
            self.0.environment.release(process);
        }
        let incidents = play.user.as_ref().map(User::incidents).unwrap_or_default();
        Ok(Ending { reward: play.reward, conclusion, incidents })
    }
}

impl Shared {
    async fn take(
        &self,
        play: &mut Play,
        session: &Session,
        name: &str,
        arguments: Arguments,
    ) -> Result<Step, RunError> {
        play.failure.clone().map_or(Ok(()), Err)?;
        let Some(process) = play.process.as_mut().filter(|_| !play.done) else {
            return Ok(Step { observation: OVER.to_owned(), failed: false, done: true });
        };
        let text = |key: &str| arguments.get(key).and_then(|it| it.as_str());
        let mistake = |observation| Reply { observation, reward: None, failed: true, done: false };
        let missing = |key: &str| mistake(format!("The argument `{key}` is required, and must be a string."));
        let reply = match (name, &mut play.user) {
            _ if self.tools.iter().all(|tool| tool.name != name) => {
                let names: Vec<&str> = self.tools.iter().map(|tool| tool.name.as_str()).collect();
                mistake(format!("There is no such tool. You can call: [{}].", names.join(", ")))
            }
            (MESSAGE_USER, Some(user)) => match text(user::PARAMETER) {
                Some(message) => {
                    let (observation, done) = user.hear(session, message).await?;
                    Reply { observation, reward: None, failed: false, done }
                }
                None => missing(user::PARAMETER),
            },
            (ACT, _) if self.takes_actions => match text("action") {
                Some(action) => process.ask(&json!({ "op": "step", "action": action })).await?,
                None => missing("action"),
            },
            _ => process.ask(&json!({ "op": "call", "name": name, "arguments": arguments })).await?,
        };
        let Reply { mut observation, reward, failed, done } = reply;
        play.pay(reward)?;
        (play.actions, play.done) = (play.actions + 1, done);
        if !done && self.environment.settings.steps.is_some_and(|steps| play.actions >= steps.get()) {
            observation += &format!("\n\n{OVER} It allows {}.", count(play.actions, "action"));
            play.done = true;
        }
        Ok(Step { observation, failed, done: play.done })
    }
}

impl Play {
    fn pay(&mut self, reward: Option<f64>) -> Result<(), RunError> {
        let reward = reward.unwrap_or(self.reward);
        if !(0.0..=1.0).contains(&reward) {
            return Err(failure(format!(
                "gave a reward of {reward}; give the episode's total so far, from 0 to 1"
            )));
        }
        self.reward = reward;
        Ok(())
    }
}

/// A provider would refuse any other, and the agent would get the blame. An error completes "the environment ...".
fn check_tools(tools: &[ToolSpec]) -> Result<(), String> {
    if tools.len() > MAX_TOOLS {
        return Err(format!("has {} tools, and may have {MAX_TOOLS}", tools.len()));
    }
    let mut names = HashSet::new();
    for ToolSpec { name, parameters, .. } in tools {
        let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-');
        if !is_word || !(1..=MAX_NAME_CHARS).contains(&name.len()) {
            return Err(format!(
                "has a tool called {name:?}. Use up to {MAX_NAME_CHARS} letters, digits, `_` and `-`"
            ));
        }
        if !names.insert(name) {
            return Err(format!("has two tools called `{name}`. Rename one"));
        }
        if parameters["type"] != "object" {
            return Err(format!("must give `{name}` a JSON Schema of type \"object\" as its `parameters`"));
        }
    }
    Ok(())
}
