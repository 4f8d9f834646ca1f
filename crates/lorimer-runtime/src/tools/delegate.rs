//! Sub-agents: Markdown files under `agents/` or `sub_agents/`, each run on the same loop with a conversation of its own.

use futures::future::BoxFuture;
use lorimer_core::chat::ToolSpec;
use lorimer_core::harness::Harness;
use lorimer_core::rollout::Exit;
use lorimer_core::trace::{Event, Tracer};
use lorimer_core::{InputError, nearest};
use lorimer_gateway::Session;
use serde::Deserialize;

use super::arguments::Given;
use super::{DELEGATE, NAMES, SKILL, frontmatter, specs};
use crate::agent::{Plan, Rollout};
use crate::hooks::{Context, Fault};
use crate::portable;
use crate::spec::Limits;

/// How many sub-agents may stand between the main agent and the last.
pub(super) const MAX_DEPTH: u32 = 3;

#[derive(Clone)]
pub(crate) struct SubAgent {
    name: String,
    description: String,
    pub plan: Plan,
}

#[derive(Deserialize)]
struct Settings {
    name: Option<String>,
    description: String,
    tools: Option<Names>,
    steps: Option<u32>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Names {
    List(Vec<String>),
    Line(String),
}

impl SubAgent {
    /// `inherited` is what each has unless it says otherwise.
    pub fn all_in(harness: &Harness, inherited: &Plan) -> Result<Vec<Self>, InputError> {
        let files = portable::sub_agent_files(harness)?;
        files.into_iter().map(|(name, path)| Self::read(harness, name, path, inherited)).collect()
    }

    fn read(harness: &Harness, name: &str, path: String, inherited: &Plan) -> Result<Self, InputError> {
        let (Settings { name: given, description, tools, steps }, system) =
            frontmatter::read(harness, &path)?;
        frontmatter::check(harness, &path, name, given.as_deref().unwrap_or(name), &description)?;
        let steps = steps.unwrap_or(inherited.limits.steps);
        if !(1..=100_000).contains(&steps) {
            let problem = "`steps` is out of range".to_owned();
            return Err(frontmatter::error(
                harness,
                &path,
                "steps",
                problem,
                "Give a number from 1 to 100000.",
            ));
        }
        let mut tools = match tools {
            None => inherited.tools.clone(),
            Some(Names::List(names)) => names,
            Some(Names::Line(line)) => {
                line.split([',', ' ']).filter(|it| !it.is_empty()).map(str::to_owned).collect()
            }
        };
        let scripts = harness.files().keys().filter(|file| file.ends_with(".py"));
        let known =
            || scripts.clone().chain(&inherited.tools).map(String::as_str).chain(NAMES).chain([DELEGATE]);
        if let Some(tool) = tools.iter().find(|tool| !known().any(|name| name == *tool)) {
            let remedy = format!(
                "Did you mean `{}`? List built-in tools, Python files of tools, mcp:SERVER, or {DELEGATE}.",
                nearest(tool, known()).unwrap_or_default()
            );
            return Err(frontmatter::error(
                harness,
                &path,
                "tools",
                format!("there is no tool `{tool}`"),
                remedy,
            ));
        }
        if inherited.tools.iter().any(|tool| tool == SKILL) && !tools.iter().any(|tool| tool == SKILL) {
            tools.push(SKILL.to_owned());
        }
        let plan = Plan { system, tools, limits: Limits { steps, ..inherited.limits }, ..inherited.clone() };
        Ok(Self { name: name.to_owned(), description, plan })
    }
}

pub(super) fn spec(agents: &[SubAgent]) -> ToolSpec {
    let list: String =
        agents.iter().map(|agent| format!("\n- {}: {}", agent.name, agent.description.trim())).collect();
    specs::spec(
        DELEGATE,
        &format!(
            "Gives a task to another agent, and returns its answer. It shares your files, but sees nothing of this conversation.{list}"
        ),
        &[
            ("agent", "string", "The agent's name."),
            ("task", "string", "All that it needs to know, and what it should report."),
        ],
    )
}

/// Boxed, since the loop is calling itself.
pub(super) fn run<'a>(
    parent: &'a Context<'_>,
    given: &'a Given,
) -> BoxFuture<'a, Result<Result<String, String>, Fault>> {
    Box::pin(async move {
        let (name, task) = match (given.text("agent"), given.text("task")) {
            (Ok(name), Ok(task)) => (name, task),
            (Err(problem), _) | (_, Err(problem)) => return Ok(Err(problem)),
        };
        let agents = &parent.shared.agent.sub_agents;
        let Some(agent) = agents.iter().find(|agent| agent.name == name) else {
            let names: Vec<&str> = agents.iter().map(|agent| agent.name.as_str()).collect();
            return Ok(Err(format!("There is no agent `{name}`. The agents are: {}.", names.join(", "))));
        };
        let nest = Nest {
            parent: parent.session.tracer(),
            child: parent.session.child(Tracer::default()),
            name,
            task,
        };
        let mut context = Context::new(
            parent.shared.clone(),
            &agent.plan,
            nest.child.clone(),
            vec![lorimer_core::chat::Message::user(task)],
        );
        context.depth = parent.depth + 1;
        let ended = Rollout::new(context, None).run().await?;
        let cause = ended.cause.unwrap_or_default();
        match ended.exit {
            Exit::Done => Ok(Ok(ended.output)),
            // A script's crash fails the rollout, wherever it happens.
            _ if parent.shared.scripts_are_broken().await => {
                Err(Fault::error(format!("sub-agent `{name}`: {cause}")))
            }
            _ => {
                Ok(Err(format!("The agent did not finish: {cause}. Its last words were:\n{}", ended.output)))
            }
        }
    })
}

/// Puts a sub-agent's trace into its parent's, even when it is cut short.
struct Nest<'a> {
    parent: &'a Tracer,
    child: Session,
    name: &'a str,
    task: &'a str,
}

impl Drop for Nest<'_> {
    fn drop(&mut self) {
        let (events, spend) = (self.child.tracer().take(), self.child.tally().spend);
        self.parent.record(Event::SubAgent {
            name: self.name.to_owned(),
            task: self.task.to_owned(),
            events,
            spend,
        });
    }
}
