//! A back end, a scratch folder with a workspace in it, and a policy to adjust.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use lorimer_sandbox::{
    Choice, Exit, Finished, Mount, Policy, Sandbox, open, open_oldest_landlock, run, toolchain,
};
use tempfile::TempDir;

pub struct Rig {
    pub sandbox: Arc<dyn Sandbox>,
    pub policy: Policy,
    pub root: PathBuf,
    _folder: TempDir,
}

impl Rig {
    pub fn new(backend: &str) -> Self {
        let opened = match backend {
            "oldest_landlock" => open_oldest_landlock(),
            name => open(serde_json::from_value::<Choice>(name.into()).unwrap()),
        };
        let sandbox = opened.unwrap();
        // Not under `/tmp`, where bubblewrap's private one would let stray writes seem to succeed.
        let folder = tempfile::tempdir_in("/var/tmp").unwrap();
        let root = folder.path().canonicalize().unwrap();
        fs::create_dir(root.join("work")).unwrap();
        let mut policy = Policy::new(Mount::aliased(root.join("work"), "/workspace"));
        policy.env.push(("ROOT".into(), root.display().to_string()));
        policy.limits.time = Duration::from_secs(90);
        Self { sandbox, policy, root, _folder: folder }
    }

    /// Writes an executable file below the root, which programs know as `$ROOT`.
    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        write(&self.root.join(name), text)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.root.join(name)).unwrap()
    }

    pub async fn run(&self, argv: &[&str]) -> Finished {
        run(&*self.sandbox, &self.policy, &words(argv), b"").await.unwrap()
    }

    pub async fn sh(&self, script: &str) -> Finished {
        self.run(&["sh", "-c", script]).await
    }

    /// Runs a command of the user's, relative to `project/`, with what its toolchain asks for.
    pub async fn command(&self, argv: &[&str]) -> Finished {
        let project = self.root.join("project");
        fs::create_dir_all(&project).unwrap();
        let tools = toolchain(&words(argv), &project).unwrap();
        let mut policy = self.policy.clone();
        policy.read.extend(tools.read.into_iter().map(Mount::from));
        policy.env.extend(tools.env);
        run(&*self.sandbox, &policy, &tools.argv, b"").await.unwrap()
    }

    /// In the code, `works(f)` says whether `f()` gets by without an `OSError`.
    pub async fn python(&self, code: &str) -> Finished {
        const PRELUDE: &str = "import os, socket, sys, time\n\
            def works(f):\n try: f(); return True\n except OSError: return False\n";
        self.command(&["python3", "-c", &format!("{PRELUDE}{code}")]).await
    }

    pub async fn assert_refused(&self, scripts: &[&str]) {
        for script in scripts {
            let finished = self.sh(script).await;
            assert!(matches!(finished.exit, Exit::Code(1 | 2)), "`{script}`: {}", describe(&finished));
            assert_eq!(finished.stdout, b"", "`{script}`");
        }
    }

    /// The processes of this rig's programs, found by the name `linger-FOLDER` in their command lines.
    pub fn survivors(&self) -> usize {
        carriers(&self.root)
    }
}

pub fn carriers(root: &Path) -> usize {
    let mark = format!("linger-{}", root.file_name().unwrap().display());
    let command_lines =
        fs::read_dir("/proc").unwrap().flatten().flat_map(|entry| fs::read(entry.path().join("cmdline")));
    command_lines.filter(|line| String::from_utf8_lossy(line).contains(&mark)).count()
}

pub fn write(path: &Path, text: &str) -> PathBuf {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
    path.to_owned()
}

pub fn words(argv: &[&str]) -> Vec<String> {
    argv.iter().map(|&word| word.to_owned()).collect()
}

/// The standard output of a program that must have succeeded.
#[track_caller]
pub fn output(finished: Finished) -> String {
    assert_eq!(finished.exit, Exit::Code(0), "{}", describe(&finished));
    String::from_utf8(finished.stdout).unwrap()
}

fn describe(finished: &Finished) -> String {
    let [stdout, stderr] = [&finished.stdout, &finished.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    format!("{}\n{stdout}\n{stderr}", finished.exit)
}

pub async fn eventually(what: &str, holds: impl Fn() -> bool) {
    for _ in 0..3000 {
        if holds() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    panic!("never happened: {what}");
}

/// Runs the current test again in a process of its own, for checks that change or kill that process.
pub fn this_test_again() -> std::process::Command {
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    command
        .args(["--include-ignored", "--exact", std::thread::current().name().unwrap()])
        .stdout(std::process::Stdio::null());
    command
}
