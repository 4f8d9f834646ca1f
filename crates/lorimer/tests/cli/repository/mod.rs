//! `init` in a git repository.

mod adopting;
mod breaking;
mod drafting;
mod editing;
mod grading;
mod imported;
mod languages;

use std::os::unix::fs::symlink;
use std::process::Command;

use crate::rig::*;

impl Rig {
    /// An empty repository, whose commands see none of the user's git settings.
    fn repository(
        script: impl Fn(&lorimer_testkit::Seen) -> lorimer_testkit::Act + Send + Sync + 'static,
    ) -> Self {
        let rig = Self::empty(script);
        rig.git(&["init", "--quiet", "--initial-branch=main"]);
        rig
    }

    fn git(&self, arguments: &[&str]) -> String {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]).args(arguments);
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1").current_dir(self.path(""));
        Ran::from(git.output().unwrap()).exits(0).stdout
    }

    fn commit(&self, message: &str) -> &Self {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--message", message]);
        self
    }

    fn link(&self, name: &str, target: &str) -> &Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        symlink(target, self.path(name)).unwrap();
        self
    }

    /// Runs `init` on the scripted model. Its caches stay in the repository's own `.git`. It drafts from the history alone,
    /// unless `flags` say how many tasks, or which, are wanted.
    fn init(&self, flags: &[&str]) -> Command {
        let url = self.server.url();
        let mut init = self.command(["init", "--json", "--model", "openai/m", "--base-url", &url]);
        if !flags.iter().any(|flag| ["--only", "--tasks", "--gain"].contains(flag)) {
            init.args(["--only", "history"]);
        }
        init.args(flags).env("XDG_CACHE_HOME", self.path(".git/cache"));
        init
    }

    #[track_caller]
    fn drafts(&self, flags: &[&str]) -> Ran {
        Ran::from(self.init(flags).output().unwrap()).exits(0)
    }

    /// The folder of the task that a commit gave.
    #[track_caller]
    fn task_of(&self, commit: &str) -> String {
        let name = self.git(&["log", "-1", "--abbrev=10", "--format=%cs-%h", commit]);
        let places = ["search", "test"].map(|side| format!(".lorimer/tasks/{side}/{}", name.trim()));
        places.into_iter().find(|place| self.path(place).exists()).expect("it gave no task")
    }

    /// The mean score, on the search split, of an agent that runs this script.
    #[track_caller]
    fn score_of(&self, script: &str) -> f64 {
        self.put(".git/agent/harness.toml", "runner = 'command'\ncommand = ['sh', 'agent.sh']");
        let report = self.put(".git/agent/agent.sh", script).ok("eval --harness .git/agent");
        assert_eq!(report["errored"], 0);
        report["score"].as_f64().unwrap()
    }
}
