//! `evolve`, and acceptance checks 4 to 8 of HarnessX. Checks 1 to 3 are the runtime's and the gateway's.

mod gates;
mod instructions;
mod noise;
mod roles;
mod rounds;
mod variants;

use lorimer_testkit::{Act, Protocol, Seen, Server};
use serde_json::{Value, json};

use crate::rig::*;

const ONE_ROUND: &str = "evolve --iterations 1";

/// As `knows`, but a prompt can also break one kind of task.
fn conflicted(seen: &Seen) -> Act {
    let kind = seen.last_user().split(' ').next().unwrap();
    Act::text(if knows(seen) && !seen.system.contains(&format!("break {kind}")) { "yes" } else { "no" })
}

/// An editor's script that adds the n-th of `rules` to the first candidate in round n.
fn by_round(rules: &[&str]) -> String {
    let cases =
        (1..).zip(rules).map(|(n, rule)| format!("{n}) echo '{rule}' >> candidates/1/system.md ;;\n"));
    format!(
        "cp brief.md reports/brief-$LORIMER_ITERATION\ncase $LORIMER_ITERATION in\n{}esac",
        cases.collect::<String>()
    )
}

fn prompt(seen: &Seen) -> &str {
    &seen.messages[0].1
}

fn role(seen: &Seen) -> &str {
    prompt(seen).lines().next().unwrap().strip_prefix("# You are the ").unwrap_or("Evolver")
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    text.split_once(start).unwrap_or_else(|| panic!("no {start} in {text}")).1.split_once(end).unwrap().0
}

/// The first task that a prompt's digests name, and an anchor into it.
fn first_task(seen: &Seen) -> (&str, Value) {
    let anchor = between(prompt(seen), "\"anchor\":\"", "\"");
    (&anchor[..12], json!({"anchor": anchor, "snippet": "score:"}))
}

fn diagnosis(seen: &Seen) -> Value {
    let anchor = between(prompt(seen), "=== ", " ===");
    let finding = json!({"type": "format", "anchor": anchor, "snippet": "score:", "observation": "It is refused.", "severity": "high"});
    json!({"category": "unknown colour", "findings": [finding], "diverges_at": 1})
}

/// Accepts every candidate, in order.
fn review(seen: &Seen) -> Value {
    let ids: Vec<&str> = prompt(seen).lines().filter_map(|line| line.strip_prefix("## Candidate ")).collect();
    let accept = |id| json!({"candidate_id": id, "verdict": "accept", "reason": "Sound.", "evidence_anchors": [first_task(seen).1]});
    json!({"verdicts": ids.iter().map(accept).collect::<Vec<_>>(), "decision_type": "ship", "ship_ranking": ids})
}

/// The manifest of an edit to the prompt that predicts the first task.
fn manifest(seen: &Seen) -> Value {
    let (task, anchor) = first_task(seen);
    json!({
        "bucket": ["prompt"], "evidence": [anchor], "root_cause": "It lacks colours.", "fix": "Teach them.", "safety": "It only adds.",
        "file_changes": [{"path": "system.md", "action": "modify"}],
        "predicted_impact": {"tasks_will_unlock": [task]},
        "attribution_signature": {"type": "prompt_feature", "marker": "know red"},
    })
}

/// Writes files under `candidates/` in one reply, and then ends its turn.
fn write(seen: &Seen, files: &[(&str, &str)]) -> Act {
    let call = |(path, content): &(&str, &str)| {
        ("write", json!({"path": format!("candidates/{path}"), "content": content}))
    };
    if seen.tool_results().len() >= files.len() {
        return Act::text("Done.");
    }
    Act::tools(files.iter().map(call))
}

/// Plays all four roles well. As the Evolver it teaches every colour.
pub fn meta(seen: &Seen) -> Act {
    match role(seen) {
        "Digester" => Act::text(format!("Here it is {{as asked}}:\n```json\n{}\n```", diagnosis(seen))),
        "Planner" => Act::text(
            json!({"top_themes": [{"theme": "colours", "tasks": [first_task(seen).0]}]}).to_string(),
        ),
        "Critic" => Act::text(review(seen).to_string()),
        _ => write(
            seen,
            &[("1/system.md", "know red. know green. know blue."), ("1.json", &manifest(seen).to_string())],
        ),
    }
}

pub fn with_meta(rig: &Rig, script: impl Fn(&Seen) -> Act + Send + Sync + 'static) -> Server {
    let server = Server::start(script);
    rig.set(&server.model_toml("editor", Protocol::Chat))
        .set("retries = 0\nprice = { input = 1, output = 1 }");
    server
}

fn prompts_to(server: &Server, wanted: &str) -> Vec<String> {
    server.seen().iter().filter(|seen| role(seen) == wanted).map(|seen| seen.last_user().to_owned()).collect()
}

/// A round of the newest run.
fn round(rig: &Rig, number: usize) -> Value {
    rig.ok("show")["rounds"][number].clone()
}

/// The last gate that an edit met, and how that went.
fn last_gate(edit: &Value) -> Value {
    pick(edit["gates"].as_array().unwrap().last().unwrap(), "gate result")
}

#[track_caller]
fn assert_says(value: &Value, words: &str) {
    assert!(value.to_string().contains(words), "no {words:?} in {value:#}");
}
