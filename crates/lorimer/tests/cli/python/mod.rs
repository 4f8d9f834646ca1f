//! The Python package's own tests, in `python/tests`, and the examples on real frameworks.

mod frameworks;

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use lorimer_testkit::{Act, SDK_VARIABLES, Seen};
use serde_json::json;

use crate::rig::*;

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// As an editor it adds "Be exact." to the prompt. As the agent's model it knows every order's status once it is told
/// that, and otherwise that of every fourth.
fn support_model(seen: &Seen) -> Act {
    let has_tool = |name: &str| seen.tools.iter().any(|tool| tool == name);
    if has_tool("shell") {
        let edit = "find candidates/1 -type f | xargs sed -i 's/the customer\\./& Be exact./'; grep -r '' candidates";
        let is_first = seen.tool_results().is_empty();
        return if is_first { Act::tool("shell", json!({"command": edit})) } else { Act::text("Done.") };
    }
    let said = seen.messages.iter().rev().find(|(role, _)| role == "user").map_or("", |(_, text)| text);
    let digits =
        said.split("order ").nth(1).and_then(|rest| rest.split(|c: char| !c.is_ascii_digit()).next());
    let order: Option<usize> = digits.and_then(|digits| digits.parse().ok());
    if has_tool("order_status") {
        return match seen.tool_results()[..] {
            [] => Act::tool("order_status", json!({"order": order})),
            [.., status] => Act::text(status),
        };
    }
    let is_marked = seen.system.contains("<reply>");
    let known = order.filter(|order| order % 4 == 0 || is_marked || seen.system.contains("Be exact."));
    let status = known.map_or("unsure", |order| ["shipped", "lost", "packed"][order % 3]);
    let act = Act::text(if is_marked { format!("<reply>\n{status}\n</reply>") } else { status.to_owned() });
    act.after(Duration::from_millis(if said.starts_with("slowly") { 400 } else { 0 }))
}

fn passes(python: &Path, module: &str) {
    let log = tempfile::NamedTempFile::new().unwrap();
    let file = File::options().append(true).open(log.path()).unwrap();
    let rig = Rig::empty(move |seen| {
        (&file).write_all(format!("{}\n", seen.body).as_bytes()).unwrap();
        support_model(seen)
    });
    let mut command = Command::new(python);
    command.args(["-B", "-m", "unittest", "-v", module]).current_dir(repository().join("python/tests"));
    for variable in SDK_VARIABLES {
        command.env_remove(variable);
    }
    command
        .env("PYTHONPATH", repository().join("python"))
        .env("LORIMER_COMMAND", env!("CARGO_BIN_EXE_lorimer"));
    command.env("SCRIPTED_URL", rig.server.url()).env("SCRIPTED_LOG", log.path()).env("OPENAI_API_KEY", KEY);
    Ran::from(command.output().unwrap()).exits(0).tells(" ... ok");
}

#[test]
#[ignore = "slow"]
fn python_creates_projects_from_functions_and_rows() {
    passes("python3".as_ref(), "test_creating");
}

#[test]
#[ignore = "slow"]
fn python_optimizes_shows_progress_stops_cleanly_and_raises_typed_errors() {
    passes("python3".as_ref(), "test_optimizing");
}

#[test]
#[ignore = "slow"]
fn python_serves_warm_agents_and_keeps_requests_apart() {
    passes("python3".as_ref(), "test_serving");
}

#[test]
#[ignore = "slow"]
fn python_examples_and_retrieval_work_outside_the_sandbox() {
    passes("python3".as_ref(), "test_examples");
}

#[test]
#[ignore = "needs the frameworks"]
fn python_works_with_pandas_and_numpy() {
    passes(&tool("frameworks/bin/python"), "test_frames");
}
