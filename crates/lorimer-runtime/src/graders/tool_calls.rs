//! `tool_calls`: the agent made the calls that it should, and none that it should not.

use lorimer_core::atif::{Call, Trajectory};
use lorimer_core::config::{Config, GraderSettings};
use lorimer_core::rollout::{Execution, Grade};
use lorimer_core::task::Hidden;
use lorimer_core::text::one_line;
use lorimer_core::{Digest, InputError};
use regex::Regex;
use serde_json::{Map, Value, json};

use super::listed::{Item, Listed, parse_cell};
use super::text;

const SHOWN_CALLS: usize = 20;

pub(super) struct ToolCalls {
    required: Listed<Rule>,
    forbidden: Listed<Rule>,
    /// No call is listed anywhere else, so each target holds the required ones.
    in_target: bool,
    ordered: bool,
    pub id: Digest,
}

/// Describes some calls.
#[derive(Clone)]
pub(super) struct Rule {
    name: Regex,
    arguments: Map<String, Value>,
    patterns: Vec<(String, Regex)>,
    /// For feedback.
    label: String,
}

impl Item for Rule {
    const REMEDY: &str = "Write each call as a tool's name, or as {\"name\": \"...\", \"arguments\": {...}, \
                          \"patterns\": {...}}; in lorimer.toml, { name = \"...\", arguments = { ... } }.";

    fn parse(value: &Value) -> Result<Self, String> {
        // A call may be copied as it is from an OpenAI reply.
        let value = value.get("function").unwrap_or(value);
        let name = value.get("name").unwrap_or(value).as_str().map(str::trim).filter(|name| !name.is_empty());
        let name = name.ok_or("has no `name`")?;
        if name.contains(|c: char| c.is_whitespace() || "(){}\"".contains(c)) {
            return Err(format!("is {:?}, which is not a tool's name", one_line(name, 80)));
        }
        let mut keys = value.as_object().into_iter().flat_map(Map::keys);
        if let Some(key) = keys.find(|key| !["name", "arguments", "patterns"].contains(&key.as_str())) {
            return Err(format!("has the unknown key `{key}`"));
        }
        let table = |key: &str| -> Result<Map<String, Value>, String> {
            match &value[key] {
                Value::Null => Some(Map::new()),
                Value::String(text) => serde_json::from_str(text).ok(),
                other => other.as_object().cloned(),
            }
            .ok_or(format!("has `{key}` that are not a table of names and values"))
        };
        let (arguments, mut patterns) = (table("arguments")?, Vec::new());
        let mut label =
            if arguments.is_empty() { name.to_owned() } else { format!("{name} {}", json!(arguments)) };
        for (argument, pattern) in table("patterns")? {
            let pattern =
                pattern.as_str().ok_or(format!("has a pattern for `{argument}` that is not text"))?;
            label += &format!(", with {argument} matching /{pattern}/");
            let compiled =
                text::pattern(pattern, true).map_err(|fault| format!("has a pattern that {fault}"))?;
            patterns.push((argument, compiled));
        }
        let name = text::pattern(&format!("^{}$", regex::escape(name).replace("\\*", ".*")), true)?;
        Ok(Self { name, arguments, patterns, label: one_line(&label, 300) })
    }

    fn split(text: &str) -> Vec<&str> {
        text.split([',', ';', '\n']).map(str::trim).collect()
    }
}

impl Rule {
    fn matches(&self, call: &Call) -> bool {
        let fits = |(argument, pattern): &(String, Regex)| match call.arguments.get(argument) {
            Some(Value::String(text)) => pattern.is_match(text),
            other => other.is_some_and(|value| pattern.is_match(&value.to_string())),
        };
        self.name.is_match(&call.function_name)
            && holds_all(&call.arguments, &self.arguments)
            && self.patterns.iter().all(fits)
    }
}

fn holds_all(got: &Map<String, Value>, wanted: &Map<String, Value>) -> bool {
    wanted.iter().all(|(key, wanted)| got.get(key).is_some_and(|got| holds(got, wanted)))
}

fn holds(got: &Value, wanted: &Value) -> bool {
    match (got, wanted) {
        (Value::Object(got), Value::Object(wanted)) => holds_all(got, wanted),
        (Value::Array(got), Value::Array(wanted)) => {
            got.len() == wanted.len() && got.iter().zip(wanted).all(|(got, wanted)| holds(got, wanted))
        }
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        _ => got == wanted,
    }
}

impl ToolCalls {
    pub fn new(config: &Config, settings: &GraderSettings) -> Result<Self, InputError> {
        let GraderSettings { required, forbidden, required_column, forbidden_column, ordered, .. } = settings;
        let key = |name: &str| format!("{}.{name}", settings.table());
        Ok(Self {
            id: Digest::of([
                json!([required, forbidden, required_column, forbidden_column, ordered]).to_string()
            ]),
            required: Listed::new(config, &key("required"), required, required_column)?,
            forbidden: Listed::new(config, &key("forbidden"), forbidden, forbidden_column)?,
            in_target: settings.needs_target(),
            ordered: *ordered,
        })
    }

    /// A task's required and forbidden calls.
    pub fn rules(&self, hidden: &Hidden) -> Result<(Vec<Rule>, Vec<Rule>), InputError> {
        let required = match self.in_target {
            true => parse_cell("target", &hidden.target.as_str().into())?,
            false => self.required.of(hidden)?,
        };
        let forbidden = self.forbidden.of(hidden)?;
        if required.is_empty() && forbidden.is_empty() {
            return Err(InputError::new(
                "this task requires no call and forbids none, so any agent would pass",
                "List a call. To demand that no tool is called, forbid \"*\".",
            ));
        }
        Ok((required, forbidden))
    }

    pub fn grade(&self, hidden: &Hidden, execution: &Execution) -> Result<Grade, InputError> {
        let (required, forbidden) = self.rules(hidden)?;
        let trajectory = Trajectory::of_trace("", "", "", &execution.trace, execution.spend);
        let calls = made(&trajectory, false);
        let show = |call: &Call| one_line(&format!("{} {}", call.function_name, json!(call.arguments)), 200);

        let mut lines = Vec::new();
        for rule in &forbidden {
            let call = calls.iter().find(|call| rule.matches(call));
            lines.extend(call.map(|call| format!("Forbidden: {}. It called {}", rule.label, show(call))));
        }
        let allowed = lines.is_empty();
        let fits: Vec<Vec<bool>> =
            required.iter().map(|rule| calls.iter().map(|call| rule.matches(call)).collect()).collect();
        let met = if self.ordered { in_order(&fits, calls.len()) } else { in_any_order(&fits, calls.len()) };
        for (place, rule) in required.iter().enumerate().filter(|(place, _)| !met.contains(place)) {
            let why = if self.ordered && fits[place].contains(&true) { "Out of order" } else { "Missing" };
            lines.push(format!("{why}: {}", rule.label));
        }
        if lines.is_empty() {
            return Ok(super::pass());
        }
        lines.push(format!("Calls made: {}.", calls.len()));
        lines.extend(calls.iter().take(SHOWN_CALLS).map(|call| format!("- {}", show(call))));
        let score = if allowed { met.len() as f64 / required.len() as f64 } else { 0.0 };
        Ok(Grade::new(score, lines.join("\n")))
    }
}

/// Every call, sub-agents' included. A processor's side requests are traced as sub-agents too, and what their replies
/// propose never runs, so there a call counts only with its result.
fn made(trajectory: &Trajectory, is_nested: bool) -> Vec<&Call> {
    let mut calls = Vec::new();
    for step in trajectory.steps.iter().filter(|step| !step.is_copied_context) {
        calls.extend(step.tool_calls.iter().filter(|call| !is_nested || step.result_of(call).is_some()));
        let helpers = step.observation.results.iter().flat_map(|result| trajectory.sub_agents(result));
        calls.extend(helpers.flat_map(|helper| made(helper, true)));
    }
    calls
}

/// The most rules that can each have a call of their own. `fits[rule][call]` says which could.
fn in_any_order(fits: &[Vec<bool>], calls: usize) -> Vec<usize> {
    // A loose rule must give up a call that a stricter one needs, if it can have another.
    fn seat(rule: usize, fits: &[Vec<bool>], holder: &mut [Option<usize>], tried: &mut [bool]) -> bool {
        for call in (0..holder.len()).filter(|&call| fits[rule][call]) {
            if !std::mem::replace(&mut tried[call], true)
                && holder[call].is_none_or(|other| seat(other, fits, holder, tried))
            {
                holder[call] = Some(rule);
                return true;
            }
        }
        false
    }
    let mut holder = vec![None; calls];
    (0..fits.len()).filter(|&rule| seat(rule, fits, &mut holder, &mut vec![false; calls])).collect()
}

/// The same, with the calls in the rules' order: a longest common subsequence.
fn in_order(fits: &[Vec<bool>], calls: usize) -> Vec<usize> {
    let mut best = vec![vec![0; calls + 1]; fits.len() + 1];
    for (rule, call) in (0..fits.len()).rev().flat_map(|rule| (0..calls).rev().map(move |call| (rule, call)))
    {
        let with = if fits[rule][call] { 1 + best[rule + 1][call + 1] } else { 0 };
        best[rule][call] = with.max(best[rule + 1][call]).max(best[rule][call + 1]);
    }
    let (mut rule, mut call, mut met) = (0, 0, Vec::new());
    while best[rule][call] > 0 {
        if fits[rule][call] {
            met.push(rule);
            (rule, call) = (rule + 1, call + 1);
        } else if best[rule][call + 1] == best[rule][call] {
            call += 1;
        } else {
            rule += 1;
        }
    }
    met
}
