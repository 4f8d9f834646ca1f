//! An agent's tool calls in order, each with its result and its share of what its step cost.

use std::collections::HashMap;

use lorimer_core::atif::{Call, Source, Step, Trajectory};
use lorimer_core::config::{Config, Price};
use lorimer_gateway::Pricing;
use lorimer_transcripts::{calls, shell};

use super::Place;
use crate::finding::Loss;

/// How Claude Code starts the result of a call that the user declined.
const DECLINED: &str = "The user doesn't want to";

pub(super) struct Event<'a> {
    pub place: Place,
    pub call: &'a Call,
    pub output: &'a str,
    pub failed: bool,
    /// It has a result, which is no refusal by the user.
    pub has_run: bool,
    pub cost: Loss,
}

/// Models' prices: the user's own, or else the listed ones.
pub(super) struct Prices {
    given: HashMap<String, Price>,
    known: HashMap<String, Option<Pricing>>,
}

impl Prices {
    pub fn new<'a>(configs: impl Iterator<Item = &'a Config>) -> Self {
        let models = configs.flat_map(|config| config.models.values());
        let given = models.filter_map(|it| Some((it.provider()?.1.to_owned(), it.price?))).collect();
        Self { given, known: HashMap::new() }
    }

    pub fn of(&mut self, agent: &Trajectory, step: &Step) -> Option<Pricing> {
        let model = step.model_name.as_ref().or(agent.agent.model_name.as_ref())?;
        let given = self.given.get(model).or_else(|| self.given.get(model.split_once('/')?.1)).copied();
        *self.known.entry(model.clone()).or_insert_with(|| Pricing::of(model, given))
    }
}

pub(super) fn of<'a>(
    agent: &'a Trajectory,
    sub_agent: Option<String>,
    prices: &mut Prices,
) -> Vec<Event<'a>> {
    let mut events = Vec::new();
    let steps = agent
        .steps
        .iter()
        .zip(1..)
        .filter(|(step, _)| step.source == Source::Agent && !step.is_copied_context);
    for (step, number) in steps.filter(|(step, _)| !step.tool_calls.is_empty()) {
        let (usage, share) =
            (calls::usage(step).filter(|it| it.input_tokens > 0), step.tool_calls.len() as u64);
        // A CLI that does not know a model's price writes 0.
        let usd =
            calls::cost(step).filter(|usd| *usd > 0.0).or_else(|| Some(prices.of(agent, step)?.cost(usage?)));
        let tokens = usage.map(|it| it.input_tokens.saturating_add(it.output_tokens) / share);
        let cost = Loss { calls: 1, tokens, usd: usd.map(|usd| usd / share as f64) };
        events.extend(step.tool_calls.iter().map(|call| {
            let result = step.result_of(call);
            Event {
                place: Place { sub_agent: sub_agent.clone(), step: number },
                call,
                output: result.map_or("", calls::output),
                failed: result.is_some_and(calls::failed),
                has_run: result.is_some_and(|it| !it.content.starts_with(DECLINED)),
                cost,
            }
        }));
    }
    events
}

impl Event<'_> {
    /// Whether it changes files, by a tool or from the shell.
    pub fn is_edit(&self) -> bool {
        let Some(line) = calls::command(self.call) else {
            let name = self.call.function_name.to_lowercase();
            return !name.starts_with("todo")
                && ["edit", "write", "patch", "replace"].iter().any(|it| name.contains(it));
        };
        let writes = |words: &Vec<String>| match words[0].as_str() {
            "apply_patch" | "patch" | "tee" => true,
            "sed" | "perl" => words.iter().any(|word| word.starts_with("-i") || word == "-pi"),
            "cat" | "echo" | "printf" => line.replace("2>", "").contains('>'),
            _ => false,
        };
        line.contains("<<") || shell::commands(&line).iter().any(writes)
    }
}

pub(super) fn total(costs: impl IntoIterator<Item = Loss>) -> Loss {
    costs.into_iter().fold(Loss::default(), |mut total, cost| {
        total += cost;
        total
    })
}
