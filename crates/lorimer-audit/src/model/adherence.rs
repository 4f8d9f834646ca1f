//! How often each rule was followed, in the sessions where it applied.

use std::collections::{BTreeMap, BTreeSet};

use futures::StreamExt;
use lorimer_core::atif::{Source, Step, Trajectory};
use lorimer_core::text::{clip, count, fence, one_line};
use lorimer_engine::{EngineError, brief};
use lorimer_transcripts::calls;
use minijinja::context;
use serde::{Deserialize, Serialize};

use super::{Consultant, ModelReading, Rules, stands_in};
use crate::agent_files::AgentFiles;
use crate::finding::{Evidence, Finding, Kind};
use crate::sessions::Session;

/// About how much of one session the model is shown. Each step gets an equal share, within these bounds.
const SESSION_CHARS: usize = 40_000;
const STEP_CHARS: (usize, usize) = (200, 2000);
/// A rule that is broken in this many sessions is a finding.
const BROKEN: usize = 2;

/// One rule's record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Adherence {
    pub rule: Evidence,
    /// Sessions.
    pub applied: usize,
    pub followed: usize,
}

/// A session's steps as the model is shown them, by their numbers.
pub(crate) struct Excerpt(BTreeMap<usize, String>);

#[derive(Deserialize)]
struct Answer {
    rules: Vec<Observation>,
}

#[derive(Deserialize)]
struct Observation {
    rule: usize,
    followed: bool,
    step: usize,
    quote: String,
}

impl Excerpt {
    /// `None` if the agent did nothing. Of a very long session, the start and the end are kept.
    pub fn of(agent: &Trajectory) -> Option<Self> {
        let steps = agent
            .steps
            .iter()
            .zip(1..)
            .filter(|(step, _)| step.source != Source::System && !step.is_copied_context);
        let mut steps: Vec<(&Step, usize)> = steps.collect();
        let most = SESSION_CHARS / STEP_CHARS.0;
        if steps.len() > most {
            steps.drain(most / 2..steps.len() - most / 2);
        }
        let share = (SESSION_CHARS / steps.len().max(1)).clamp(STEP_CHARS.0, STEP_CHARS.1);
        let has_acted = steps.iter().any(|(step, _)| step.source == Source::Agent);
        has_acted
            .then(|| Self(steps.into_iter().map(|(step, number)| (number, describe(step, share))).collect()))
    }
}

fn describe(step: &Step, chars: usize) -> String {
    let who = if step.source == Source::User { "The user wrote" } else { "The agent wrote" };
    let said = Some(step.message.trim()).filter(|message| !message.is_empty());
    let share = chars / (step.tool_calls.len() + usize::from(said.is_some())).max(1);
    let mut lines = Vec::from_iter(said.map(|message| format!("{who}: {}", clip(message, share))));
    for call in &step.tool_calls {
        let argument = |(name, value): (&String, &serde_json::Value)| match value.as_str() {
            Some(text) => format!("{name}: {text}"),
            None => format!("{name}: {value}"),
        };
        let arguments = call.arguments.iter().map(argument).collect::<Vec<_>>().join("; ");
        lines.push(format!(
            "The agent called {}, with {}",
            call.function_name,
            clip(&arguments, share.max(STEP_CHARS.0))
        ));
        if let Some(result) = step.result_of(call) {
            let ending = if calls::failed(result) { "It failed" } else { "It gave" };
            lines.push(format!("{ending}: {}", one_line(calls::output(result), share / 4)));
        }
    }
    lines.join("\n")
}

pub(super) async fn find(
    consultant: &Consultant<'_>,
    rules: &Rules<'_>,
    files: &AgentFiles,
    sessions: &[Session],
) -> Result<(Vec<Finding>, ModelReading), EngineError> {
    let mut asked = Vec::new();
    for (session, Excerpt(steps)) in
        sessions.iter().filter(|_| rules.len() > 0).filter_map(|it| Some((it, it.excerpt.as_ref()?)))
    {
        let shown: String =
            steps.iter().map(|(number, text)| format!("=== Step {number} ===\n{text}\n")).collect();
        let values = context! { rules => rules.listing, steps => fence(&shown) };
        asked.push((session, steps, brief::render(include_str!("adherence.md"), values)?));
    }
    let asking = asked.iter().map(|(_, _, prompt)| consultant.ask::<Answer>("a session", prompt));
    let answers: Vec<Option<Answer>> =
        futures::stream::iter(asking).buffered(consultant.options.jobs).collect().await;

    let mut reading = ModelReading { sessions: answers.iter().flatten().count(), ..ModelReading::default() };
    let mut records: BTreeMap<usize, (usize, Vec<Evidence>)> = BTreeMap::new();
    for ((session, steps, _), answer) in asked.iter().zip(answers) {
        let (mut observations, mut counted) =
            (answer.map(|it| it.rules).unwrap_or_default(), BTreeSet::new());
        // A rule that was both kept and broken in one session was broken.
        observations.sort_by_key(|it| it.followed);
        for Observation { rule, followed, step, quote } in observations {
            let is_quoted = steps.get(&step).is_some_and(|text| stands_in(&quote, text));
            let Some(document) = consultant.checked(rules.document(rule).filter(|_| is_quoted)) else {
                continue;
            };
            let cli = session.cli.filter(|cli| files.clis.contains(cli));
            if cli.is_none_or(|cli| document.readers.contains(cli.name())) && counted.insert(rule) {
                let (applied, breaches) = records.entry(rule).or_default();
                *applied += 1;
                breaches.extend((!followed).then(|| session.cite(step, &quote)));
            }
        }
    }
    let mut findings = Vec::new();
    for (rule, (applied, breaches)) in
        records.into_iter().filter_map(|(rule, it)| Some((rules.cite(rule, None)?, it)))
    {
        let followed = applied - breaches.len();
        if breaches.len() >= BROKEN {
            let (words, sessions) = (one_line(&rule.quote, 100), count(applied, "session"));
            let summary =
                format!("\"{words}\" was followed in {followed} of the {sessions} where it applied.");
            findings.push(Finding::new(Kind::BrokenRule, summary, [vec![rule.clone()], breaches].concat()));
        }
        reading.rules.push(Adherence { rule, applied, followed });
    }
    reading.rules.sort_by_key(|it| std::cmp::Reverse((it.applied - it.followed, it.applied)));
    Ok((findings, reading))
}
