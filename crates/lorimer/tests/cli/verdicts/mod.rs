//! Everyday events that could make a verdict false, pass a cap, or lose or expose something of the user's.

mod caps;
mod files;
mod held_out;
mod missing;
mod projects;
mod reuse;
mod shipping;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use lorimer_testkit::{Act, Seen};
use serde_json::json;

use crate::rig::*;

/// An editor's script that changes the prompt, and nothing that the model heeds.
const DO_NOTHING: &str = "echo \"Take care, $LORIMER_ITERATION.\" >> candidates/1/system.md";
const OPTIMIZE: &str = "optimize --iterations 1 --candidates 1";
const AGAINST_OLD: &str = "eval --against old --split test";

/// Something that a test turns on and off while a script runs.
#[derive(Clone, Default)]
struct Switch(Arc<AtomicBool>);

impl Switch {
    fn set(&self, on: bool) {
        self.0.store(on, SeqCst);
    }

    fn is_on(&self) -> bool {
        self.0.load(SeqCst)
    }
}

fn answer(is_right: bool) -> Act {
    Act::text(if is_right { "yes" } else { "no" }).usage(10, 1)
}

/// The number that ends a task's input. A request that is no task has none.
fn task_number(seen: &Seen) -> Option<usize> {
    seen.last_user().rsplit(' ').next()?.parse().ok()
}

/// Passes the even tasks.
fn weak(seen: &Seen) -> Act {
    answer(task_number(seen).is_some_and(|number| number % 2 == 0))
}

fn refusal(message: &str) -> Act {
    Act::status(400, json!({"error": {"type": "invalid_request_error", "message": message}}))
}

/// A project whose model passes half the tasks until the switch is on, and then all of them.
fn swappable() -> (Rig, Switch) {
    let is_strong = Switch::default();
    let switch = is_strong.clone();
    (Rig::new(24, 24, move |seen| if is_strong.is_on() { answer(true) } else { weak(seen) }), switch)
}

impl Rig {
    /// Keeps the harness as it is in `old/`, and adds a line to the project's own.
    fn edit_by_hand(&self, line: &str) -> &Self {
        let prompt = self.get("harness/system.md");
        self.put("old/system.md", &prompt).put("harness/system.md", format!("{prompt}{line}\n"))
    }

    fn eval_both_splits(&self) {
        self.ok("eval");
        self.ok("eval --split test");
    }

    #[track_caller]
    fn assert_no_winner(&self, line: &str) {
        let report = self.ok(line);
        assert!(["unchanged", "inconclusive"].contains(&report["verdict"].as_str().unwrap()), "{report:#}");
    }
}
