//! A lasting copy of the code on which breaks are tried. Its caches outlive each run, which makes a try far cheaper than
//! grading. Nothing of it ever reaches a task.

use std::cell::Cell;
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};
use std::{fs, iter};

use lorimer_core::decode;
use lorimer_core::tree::Tree;
use lorimer_engine::EngineError;
use lorimer_runtime::{RunError, Workspace};
use lorimer_sandbox::{Exit, Mount, Toolchain};

use crate::Pass;
use crate::command::quote;
use crate::outcome::Outcome;

/// For the shell to read a run's output, after the run's own time is up.
const GRACE: Duration = Duration::from_secs(30);

/// A file's new text for one run, and the text that it gets back.
pub(super) struct Swap<'a> {
    pub path: &'a str,
    pub text: String,
    pub original: &'a str,
}

pub(super) struct Bench<'a> {
    pass: &'a Pass<'a>,
    workspace: Workspace,
    home: Workspace,
    /// Python takes a file of the same size and second for the same file, so each writing has a later second.
    written: Cell<SystemTime>,
}

impl<'a> Bench<'a> {
    /// A copy of `files`, with `helpers` in its home folder.
    pub fn new(pass: &'a Pass<'a>, files: &Path, helpers: &[(&str, &str)]) -> Result<Self, EngineError> {
        let (workspace, home) = (Workspace::new(), Workspace::new());
        Tree::read(&[files.to_owned()], &[])?.copy_to(workspace.path()?)?;
        helpers.iter().try_for_each(|(name, text)| fs::write(home.path()?.join(name), text))?;
        Ok(Self { pass, workspace, home, written: Cell::new(SystemTime::now()) })
    }

    pub async fn test(
        &self,
        swaps: &[Swap<'_>],
        command: &str,
        time: Duration,
    ) -> Result<Outcome, EngineError> {
        self.run(swaps, &format!("run {} {}", time.as_secs() + 1, quote(command)), time).await
    }

    pub async fn lint(&self, swaps: &[Swap<'_>], time: Duration) -> Result<Outcome, EngineError> {
        let linters = &self.pass.runner.linters;
        let lines = linters.iter().map(|it| format!("lint {} {}\n", time.as_secs() + 1, quote(it)));
        self.run(swaps, &lines.collect::<String>(), time * linters.len() as u32).await
    }

    /// Runs a script, which may call the functions of `run.sh`.
    pub async fn run(
        &self,
        swaps: &[Swap<'_>],
        script: &str,
        time: Duration,
    ) -> Result<Outcome, EngineError> {
        let isolation = self.pass.drafting.runtime.isolation();
        let (sandbox, mut policy) = (isolation.sandbox()?, isolation.policy(self.workspace.path()?));
        let home = Mount::aliased(self.home.path()?, "/bench");
        let inside = sandbox.inside(&home).to_string_lossy().into_owned();
        let caches = [
            ("PYTHONDONTWRITEBYTECODE", String::new()),
            ("PYTHONPYCACHEPREFIX", format!("{inside}/python")),
            ("NODE_COMPILE_CACHE", format!("{inside}/node")),
            ("HOME", inside),
        ];
        let env = self.pass.drafting.tooling.env.clone().into_iter();
        let env = env.chain(caches.map(|(name, value)| (name.to_owned(), value))).collect();
        isolation.equip(&mut policy, &Toolchain { env, ..Toolchain::default() });
        policy.write.push(home);
        policy.limits.time = time + GRACE;
        let script = self.pass.runner.functions()? + script;
        let argv: Vec<String> =
            ["bash", "-c"].map(String::from).into_iter().chain(iter::once(script)).collect();

        self.write(swaps.iter().map(|swap| (swap.path, swap.text.as_str())))?;
        let finished = lorimer_sandbox::run(&**sandbox, &policy, &argv, &[]).await.map_err(RunError::from)?;
        self.write(swaps.iter().map(|swap| (swap.path, swap.original)))?;
        let outcome = Outcome::read(&decode::lossy(&finished.stdout));
        Ok(Outcome { is_slow: outcome.is_slow || !matches!(finished.exit, Exit::Code(_)), ..outcome })
    }

    fn write<'t>(&self, files: impl Iterator<Item = (&'t str, &'t str)>) -> io::Result<()> {
        let root = self.workspace.path()?.canonicalize()?;
        for (number, (name, text)) in files.enumerate() {
            if number == 0 {
                self.written.set(SystemTime::now().max(self.written.get() + Duration::from_secs(1)));
            }
            // Code that ran here may have left links, and nothing is written through one.
            let path = root.join(name);
            if !path.parent().and_then(|it| it.canonicalize().ok()).is_some_and(|it| it.starts_with(&root)) {
                continue;
            }
            let permissions =
                path.symlink_metadata().ok().filter(|it| it.is_file()).map(|it| it.permissions());
            lorimer_engine::archive::remove_path(&path)?;
            let mut file = fs::File::create_new(&path)?;
            file.write_all(text.as_bytes())?;
            permissions.into_iter().try_for_each(|it| file.set_permissions(it))?;
            file.set_modified(self.written.get())?;
        }
        Ok(())
    }
}
