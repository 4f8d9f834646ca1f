//! `command`: the user's own program judges the output and the finished workspace.

use std::time::Duration;

use lorimer_core::rollout::{Execution, Grade};
use lorimer_core::task::Task;
use lorimer_core::text::clip;
use lorimer_sandbox::{Exit, Finished};
use serde_json::{Value, json};

use super::quote;
use crate::process::with_stderr;
use crate::trusted::Trusted;
use crate::{Confine, RunError, Workspace};

const FEEDBACK_CHARS: usize = 8000;

pub(super) async fn grade(
    program: &Trusted,
    time: Duration,
    confine: &Confine,
    task: &Task,
    execution: &Execution,
    workspace: &Workspace,
) -> Result<Grade, RunError> {
    let mut policy = program.policy(confine, workspace.path()?);
    policy.limits.time = time;
    let input = json!({
        "input": task.visible.input,
        "target": task.hidden.target,
        "output": execution.output,
        "row": task.hidden.row,
        "trace": execution.trace,
    });
    let input = format!("{input}\n");
    let finished =
        lorimer_sandbox::run(&**confine.sandbox()?, &policy, program.argv(), input.as_bytes()).await?;
    verdict(&finished)
        .map_err(|what| RunError::Outage(with_stderr(format!("the grader {what}"), &finished.stderr)))
}

/// An error says how the grader itself failed.
fn verdict(finished: &Finished) -> Result<Grade, String> {
    let (stdout, stderr) =
        (String::from_utf8_lossy(&finished.stdout), String::from_utf8_lossy(&finished.stderr));
    let (stdout, stderr) = (stdout.trim(), stderr.trim());
    // 126 and 127 mean that a program could not be started, and a shell reports signal N as 128 + N.
    let Exit::Code(code @ (0..=125 | 160..)) = finished.exit else { return Err(finished.exit.to_string()) };
    if stdout.is_empty() {
        if code != 0 && is_python_crash(stderr) {
            return Err("crashed before it gave a verdict".to_owned());
        }
        let feedback =
            if stderr.is_empty() { format!("The grader {}.", finished.exit) } else { stderr.to_owned() };
        return Ok(Grade::new(f64::from(code == 0), clip(&feedback, FEEDBACK_CHARS).into_owned()));
    }
    // Code under test may print, so the verdict need only come last.
    let last_line = stdout.lines().next_back().unwrap_or_default();
    let printed: Value =
        serde_json::from_str(stdout).or_else(|_| serde_json::from_str(last_line)).unwrap_or_default();
    let Some(score) = printed["score"].as_f64().or(printed["score"].as_bool().map(f64::from)) else {
        return Err(format!(
            "printed {}. It must end with {{\"score\": 0..1, \"feedback\": \"...\"}}, or print nothing and pass \
             by exit status 0. Send other text to standard error",
            quote(stdout)
        ));
    };
    if !(0.0..=1.0).contains(&score) {
        return Err(format!("gave a score of {score}, which is not from 0 to 1"));
    }
    let feedback = match &printed["feedback"] {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    Ok(Grade::new(score, clip(&feedback, FEEDBACK_CHARS).into_owned()))
}

/// Whether standard error *ends* in an uncaught exception. A test runner also prints tracebacks, but then
/// goes on to its summary.
fn is_python_crash(stderr: &str) -> bool {
    let last_line = stderr.lines().next_back().unwrap_or_default();
    // A script that does not compile gets no heading.
    let unparsed =
        ["SyntaxError:", "IndentationError:", "TabError:"].iter().any(|name| last_line.starts_with(name));
    // A failed `assert` is the grader's way to say no.
    let said_no =
        last_line.starts_with("FAILED (") || stderr.lines().any(|line| line.starts_with("AssertionError"));
    unparsed || (stderr.contains("Traceback (most recent call last):") && !said_no)
}
