//! Gives a workspace a git repository with one commit, of its starting files. It is made for each rollout and never
//! stored, so it takes no room among the tasks, and can hold nothing that the files do not.

use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use lorimer_core::task::Visible;

use super::produced::{Delta, Kind};
use crate::process::with_stderr;
use crate::{Isolation, RunError, Workspace};

/// A task folder asks for a repository by setting this under `[environment.env]`.
pub const GIT_VARIABLE: &str = "LORIMER_GIT";

/// Whether a task asks for a repository, as those drafted from one do.
pub fn wants_git(task: &Visible) -> bool {
    let place = task.task_environment.as_ref();
    task.files.is_some()
        && place.is_some_and(|it| it.environment.env.get(GIT_VARIABLE).is_some_and(|it| it == "1"))
}

/// Runs in the sandbox, so that it is the agent's own git, with none of the user's settings. `isolation` is staged.
pub(crate) async fn start(
    isolation: &Isolation,
    task: &Visible,
    workspace: &Workspace,
) -> Result<(), RunError> {
    if !wants_git(task) || workspace.container.is_some() {
        return Ok(());
    }
    let argv = ["sh", "-c", include_str!("git.sh")].map(String::from);
    let mut policy = isolation.policy(workspace.path()?);
    policy.limits.file_mb = policy.limits.file_mb.max(2 * (lorimer_core::tree::MAX_BYTES >> 20));
    let finished = lorimer_sandbox::run(&**isolation.sandbox()?, &policy, &argv, &[]).await?;
    match finished.exit.success() {
        true => Ok(()),
        false => Err(RunError::Outage(with_stderr(
            format!("git {} in the workspace", finished.exit),
            &finished.stderr,
        ))),
    }
}

/// Takes out of `delta` what is not the agent's work: the repository, and new files that the `.gitignore` at the top of
/// `start` names, such as a report of coverage. `is_old` says whether a file was there at the start.
pub(super) fn set_aside(delta: &mut Delta, start: &Path, is_old: impl Fn(&str) -> bool) {
    let mut rules = GitignoreBuilder::new("");
    rules.add(start.join(".gitignore"));
    let rules = rules.build().unwrap_or_else(|_| Gitignore::empty());
    if start.join(".git").symlink_metadata().is_err() {
        delta.touched.retain(|(name, _)| !name.starts_with(".git/"));
    }
    for (name, kind) in delta.touched.iter_mut().filter(|(name, _)| !is_old(name)) {
        if let Some(path) = outermost_ignored(&rules, name) {
            let bytes = if let Kind::File { bytes } = *kind { bytes } else { 0 };
            (*name, *kind) = (path, Kind::Ignored { bytes });
        }
    }
}

fn outermost_ignored(rules: &Gitignore, name: &str) -> Option<String> {
    let mut paths = name.match_indices('/').map(|(end, _)| &name[..=end]).chain([name]);
    paths
        .find(|path| rules.matched(path.trim_end_matches('/'), path.ends_with('/')).is_ignore())
        .map(str::to_owned)
}
