//! The agent CLIs that the project uses: each is installed, starts, suits its model and takes its harness.

use lorimer_core::Digest;
use lorimer_core::rollout::Exit;
use lorimer_core::spend::Role;
use lorimer_core::text::count;
use lorimer_core::trace::{Event, Tracer};
use lorimer_engine::Project;
use lorimer_gateway::Scope;
use lorimer_runtime::clis::{Cli, Installed};
use lorimer_runtime::{Pool, Prepared, Runtime, Setting, Workspace};

use super::{Checks, Level};

const TASK: &str = "This is only a test of your connection. Use no tool, and reply with the one word: ready";

pub(super) async fn check(
    checks: &mut Checks,
    project: &Project,
    runtime: &Runtime,
    prepared: &Prepared,
    offline: bool,
) {
    let isolation = runtime.isolation();
    if prepared.spec.runner.cli().is_some() {
        let installed = Installed::new(isolation, &project.harness, &prepared.spec);
        match installed {
            Ok(installed) => try_cli(checks, runtime, &installed, Role::Main, offline).await,
            Err(error) => checks.add("runner", Level::Failed, error),
        }
    }
    // One that cannot be had is among the editor's findings already.
    let editor = Cli::of_editor(project.config.editor.kind).filter(|_| !project.search.is_empty());
    if let Some(Ok(installed)) = editor.map(|cli| Installed::editor(isolation, cli, "You edit files.")) {
        try_cli(checks, runtime, &installed, Role::Editor, offline).await;
    }
}

async fn try_cli(checks: &mut Checks, runtime: &Runtime, installed: &Installed, role: Role, offline: bool) {
    let (isolation, cli) = (runtime.isolation(), installed.program().cli);
    let name = if role == Role::Main { "runner" } else { "editor" };
    let (package, tested) = cli.package();
    match installed.program().version(isolation).await.unwrap_or_else(|outage| Err(outage.to_string())) {
        Ok(version) if version == tested => checks.add(name, Level::Ok, format!("{} {version}", cli.title())),
        Ok(version) => {
            let advice = format!("If it misbehaves, run `npm install -g {package}@{tested}`.");
            checks.add(
                name,
                Level::Warning,
                format!("{} {version}, and Lorimer is tested with {tested}\n{advice}", cli.title()),
            );
        }
        Err(cause) => return checks.add(name, Level::Failed, cause),
    }
    checks.add(name, Level::Ok, installed.pairing());
    if offline || checks.findings.iter().any(|finding| finding.status == Level::Failed) {
        return;
    }

    let key = Digest::of([TASK]);
    let session = isolation.gateway().session(Scope { role, record: key, owner: key }, Tracer::default());
    let (pool, workspace) = (Pool::default(), Workspace::new());
    let ended = installed.work(Setting::new(TASK, &pool, &session, isolation, &workspace)).await;
    let spend = session.tally().spend;
    checks.spend += spend;
    checks.rollouts += u64::from(role == Role::Main);
    match ended {
        Ok(ended) if ended.exit == Exit::Done => {
            let (calls, tokens) = (count(spend.calls, "call"), count(spend.input_tokens, "input token"));
            checks.add(name, Level::Ok, format!("a one-word task took {calls} and {tokens}"));
        }
        Ok(ended) => checks.add(name, Level::Failed, ended.cause.unwrap_or_default()),
        Err(error) => checks.add(name, Level::Failed, error),
    }
    for event in session.tracer().take() {
        match event {
            Event::Log { source, text } if source == "lorimer" => checks.add(name, Level::Warning, text),
            _ => {}
        }
    }
}
