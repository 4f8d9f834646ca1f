//! Finds Python that does not compile, before a model is paid to find out.

use std::time::Duration;

use lorimer_core::harness::{Harness, SPEC_FILE};
use lorimer_sandbox::{Exit, Policy};

use crate::process::with_stderr;
use crate::python::is_python;
use crate::{Isolation, RunError};

const TIMEOUT: Duration = Duration::from_secs(30);
const COMPILE: &str = r#"
import json, os, sys, traceback
for name in json.load(sys.stdin):
    try:
        with open(os.path.join(os.environ["LORIMER_HARNESS"], name), "rb") as source:
            compile(source.read(), name, "exec")
    except (SyntaxError, ValueError) as error:
        print(name, "does not compile:")
        print("".join(traceback.format_exception_only(type(error), error)))
"#;

/// `policy` must show the harness. `program` is what starts it, if it is a command.
pub(crate) async fn compile_python(
    isolation: &Isolation,
    mut policy: Policy,
    program: Option<&str>,
    harness: &Harness,
    own: &Harness,
) -> Result<Result<(), String>, RunError> {
    // The user's own files may be templates or fixtures that never compiled, so only those in use are checked.
    let (changed, spec) = (harness.changed_paths(own), harness.text(SPEC_FILE).unwrap_or_default());
    let names = harness.files().keys().map(String::as_str).filter(|name| name.ends_with(".py"));
    let names: Vec<&str> = names.filter(|name| changed.contains(name) || spec.contains(name)).collect();
    if names.is_empty() {
        return Ok(Ok(()));
    }
    policy.limits.time = TIMEOUT;
    let python = program.filter(|program| is_python(program)).unwrap_or("python3");
    // Isolated, so that a harness's own `json.py` is compiled and not imported.
    let argv = [python, "-I", "-S", "-X", "utf8", "-c", COMPILE].map(str::to_owned);
    let names = serde_json::json!(names).to_string();
    let finished = lorimer_sandbox::run(&**isolation.sandbox()?, &policy, &argv, names.as_bytes()).await?;
    let faults = String::from_utf8_lossy(finished.stdout.trim_ascii());
    Ok(match finished.exit {
        Exit::Code(0) if faults.is_empty() => Ok(()),
        Exit::Code(0) => Err(lorimer_core::text::clip(&faults, 4000).into_owned()),
        // With no Python here, these files are not what it runs, or its first rollout will say so.
        Exit::Code(127) => Ok(()),
        exit => Err(with_stderr(format!("the check of its Python files {exit}"), &finished.stderr)),
    })
}
