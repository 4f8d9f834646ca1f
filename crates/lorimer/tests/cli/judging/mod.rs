//! The `judge` and `tool_calls` graders, and trajectories in and out.

mod atif;
mod conventions;
mod crossing;
pub mod judge;
mod parts;
mod tool_calls;
mod trusting;

use lorimer_testkit::{Act, Seen};
use serde_json::Value;

use crate::rig::Rig;

/// A project with these search tasks, and these lines under `[grader]`.
fn project(rows: &[Value], grader: &str, script: impl Fn(&Seen) -> Act + Send + Sync + 'static) -> Rig {
    let rig = Rig::new(1, 1, script);
    rig.put("search.jsonl", rows.iter().map(|row| format!("{row}\n")).collect::<String>());
    let mut sealed = rows[0].clone();
    sealed["input"] = "A sealed task.".into();
    rig.put("test.jsonl", sealed.to_string()).set(&format!("[grader]\n{grader}"));
    rig
}

/// The rollouts of the newest `eval`, in the order of their outputs.
fn results(rig: &Rig) -> Vec<Value> {
    let mut results = rig.ok("show --results")["results"].as_array().unwrap().clone();
    results.sort_by_key(|result| result["output"].to_string());
    results
}

#[track_caller]
fn assert_says(text: &Value, part: &str) {
    assert!(text.as_str().unwrap().contains(part), "no {part:?} in: {text}");
}
