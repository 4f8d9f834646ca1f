//! The GitHub Action's script, on real repositories, with the variables and files that a runner gives it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use lorimer_testkit::{Act, SDK_VARIABLES, Seen};
use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::json;

use crate::rig::{KEY, Ran, Rig, model, rows};

const TOKEN: &str = "ghs-token-of-the-job";
const GOOD: &str = "know red. know green. know blue.\n";
const PROMPT: &str = "agent/harness/system.md";
/// It tries to close a code span, a fence and a table's cell, and then to be markup and a command.
const HOSTILE: &str =
    "` `` \\| | ```\n````\n<img src=x> [a](https://example.com)\n# pwned\n::add-mask::a\r##[error]b";

/// A repository `origin` with a project in `agent/`, on the branch of a pull request.
struct Repository(Rig);

/// What a job leaves behind.
struct Job {
    status: i32,
    log: String,
    summary: String,
    output: String,
}

impl Repository {
    fn new(script: impl Fn(&Seen) -> Act + Send + Sync + 'static) -> Self {
        let it = Self(Rig::new(0, 0, script));
        it.put("agent/lorimer.toml", &format!("{}[budget]\nusd = 1\n", it.0.get("lorimer.toml")));
        it.put("agent/search.jsonl", &rows("question", 12)).put("agent/test.jsonl", &rows("heldout", 16));
        it.put(PROMPT, GOOD).git("origin", "init -q -b main");
        it.commit().git("origin", "checkout -q -b proposal");
        it
    }

    fn put(&self, name: &str, content: &str) -> &Self {
        self.0.put(&format!("origin/{name}"), content);
        self
    }

    fn link(&self, name: &str, target: impl AsRef<Path>) -> &Self {
        symlink(target, self.0.path(&format!("origin/{name}"))).unwrap();
        self
    }

    fn git(&self, folder: &str, line: &str) -> String {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=A", "-c", "user.email=a@example.com"]).args(line.split(' '));
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").current_dir(self.0.path(folder));
        Ran::from(git.output().unwrap()).exits(0).stdout.trim().to_owned()
    }

    fn commit(&self) -> &Self {
        self.git("origin", "add -A");
        self.git("origin", "commit -q --allow-empty -m change");
        self
    }

    /// Commits to the base, and goes back to the pull request's branch, which does not get the change.
    fn on_base(&self, change: impl Fn(&Self) -> &Self) -> &Self {
        self.commit().git("origin", "checkout -q main");
        change(self).commit().git("origin", "checkout -q proposal");
        self
    }

    fn catch_up(&self) -> &Self {
        self.commit().git("origin", "merge -q main");
        self
    }

    fn settings(&self) -> String {
        self.0.get("origin/agent/lorimer.toml")
    }

    /// The job for a pull request from a fork.
    fn job(&self) -> Job {
        self.job_with("main", true, "test")
    }

    fn job_with(&self, checked_out: &str, is_fork: bool, split: &str) -> Job {
        let rig = &self.0;
        self.commit();
        let _ = fs::remove_dir_all(rig.path("work"));
        let server = format!("file://{}", rig.path("").display());
        self.git("", &format!("clone -q --depth 1 -b {checked_out} {server}origin work"));
        let side = |branch, id| json!({"sha": self.git("origin", &format!("rev-parse {branch}")), "repo": {"id": id}});
        let request = json!({"base": side("main", 1), "head": side("proposal", 1 + u8::from(is_fork))});
        rig.put("runner/event.json", json!({"pull_request": request}).to_string());
        rig.put("runner/summary", "").put("runner/output", "");
        // Runners come with a filter that a repository's attributes can name.
        let filter = format!("[filter \"lfs\"]\nsmudge = touch {}\n", rig.path("escaped").display());
        rig.put("runner/gitconfig", filter);

        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.github/actions/compare");
        let action = fs::read_to_string(folder.join("action.yml")).unwrap();
        let step = action.split_once("      run: ").unwrap().1;
        assert!(!step.contains("${{"), "GitHub would paste text into the script");
        let programs = Path::new(env!("CARGO_BIN_EXE_lorimer")).parent().unwrap();
        let mut bash = Command::new("bash");
        for variable in SDK_VARIABLES {
            bash.env_remove(variable);
        }
        bash.args(["-c", step])
            .current_dir(rig.path("work"))
            .env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()))
            .env("GIT_CONFIG_GLOBAL", rig.path("runner/gitconfig"))
            .env("GITHUB_ACTION_PATH", folder)
            .env("GITHUB_EVENT_PATH", rig.path("runner/event.json"))
            .env("GITHUB_STEP_SUMMARY", rig.path("runner/summary"))
            .env("GITHUB_OUTPUT", rig.path("runner/output"))
            .env("GITHUB_WORKSPACE", rig.path("work"))
            .env("RUNNER_TEMP", rig.path("runner"))
            .envs([("GITHUB_SERVER_URL", server.trim_end_matches('/')), ("GITHUB_REPOSITORY", "origin")])
            .envs([("INPUT_PROJECT", "agent"), ("INPUT_SPLIT", split), ("INPUT_TRIALS", "1")])
            .envs([("INPUT_TOKEN", TOKEN), ("OPENAI_API_KEY", KEY), ("CRM_TOKEN", KEY)]);
        let Ran { status, stdout: log, stderr } = bash.output().unwrap().into();
        assert_eq!(stderr, "");
        assert!(!rig.path("escaped").exists(), "{log}");
        let job = Job { status, log, summary: rig.get("runner/summary"), output: rig.get("runner/output") };
        job.check_text();
        job
    }
}

impl Job {
    #[track_caller]
    fn ends(&self, status: i32, verdict: &str, text: &str) -> &Self {
        let expected = (status, format!("verdict={verdict}\n"));
        assert_eq!((self.status, self.output.clone()), expected, "{}\n{}", self.log, self.summary);
        assert!(self.summary.contains(text), "no {text:?} in:\n{}", self.summary);
        self
    }

    /// No secret is shown, the runner is given no command but ours, and quoted text makes no markup.
    fn check_text(&self) {
        let Self { log, summary, .. } = self;
        assert!(![KEY, TOKEN].iter().any(|secret| log.contains(secret) || summary.contains(secret)));
        let marker = log.lines().next().unwrap().strip_prefix("::stop-commands::").unwrap();
        let obeyed = log.split_once(&format!("\n::{marker}::\n")).expect(log).1;
        assert_eq!(obeyed.lines().count(), usize::from(self.status != 0), "{log}");
        assert!(obeyed.lines().all(|line| line.starts_with("::error title=Lorimer::")), "{log}");
        let mut is_fenced = false;
        for event in Parser::new_ext(summary, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { .. } | Tag::Image { .. })
                | Event::Html(_)
                | Event::InlineHtml(_) => {
                    panic!("{event:?} in:\n{summary}")
                }
                Event::Text(text) => assert!(is_fenced || !text.contains("pwned"), "{summary}"),
                event => is_fenced = matches!(event, Event::Start(Tag::CodeBlock(_))),
            }
        }
    }
}

#[test]
#[ignore = "slow"]
fn a_regression_fails_the_job_whatever_the_pull_request_does_to_the_tasks_and_settings() {
    let it = Repository::new(model);
    it.put(PROMPT, "forget\n").put("agent/test.jsonl", &rows("heldout", 16).replace("yes", "no"));
    let grader = format!("touch {}; echo 1", it.0.path("escaped").display());
    it.put("agent/grade.sh", &grader).put(".gitattributes", "* filter=lfs\n");
    it.put(
        "agent/lorimer.toml",
        &(it.settings() + "[grader]\nkind = 'command'\ncommand = ['sh', 'grade.sh']\n"),
    );
    it.job().ends(
        4,
        "worse",
        "## The harness is worse than the other, by 100.0 points on 16 held-out tasks.",
    );
    assert_eq!(it.0.server.received(), 32);
}

#[test]
#[ignore = "slow"]
fn without_a_regression_the_job_passes_and_a_stale_branch_is_not_blamed() {
    let it = Repository::new(model);
    it.on_base(|it| it.put(PROMPT, "Answer.\n")).catch_up().put(PROMPT, GOOD);
    it.job().ends(0, "better", "better than the other, by 75.0 points").ends(0, "better", "### The bill");

    it.put(PROMPT, "Answer.\n").put("README.md", "Hello.\n").on_base(|it| it.put(PROMPT, GOOD));
    let calls = it.0.server.received();
    it.job().ends(0, "unchanged", "leaves the harness as it is");
    assert_eq!(it.0.server.received(), calls);

    it.catch_up().put(PROMPT, &format!("{GOOD}Be brief.\n"));
    it.job().ends(0, "inconclusive", "cannot be told apart");
    it.on_base(|it| it.put(PROMPT, "Be long.\n")).job().ends(2, "", "Resolve its conflicts.");
}

#[test]
#[ignore = "slow"]
fn a_forks_program_reads_no_secret_and_what_it_prints_stays_text() {
    let it = Repository::new(model);
    it.0.put("secret.txt", KEY);
    let [secret, tasks, summary] = ["secret.txt", "work/agent/test.jsonl", "runner/summary"]
        .map(|name| it.0.path(name).display().to_string());
    let script = format!(
        "echo '# pwned' >> {summary}; touch {escaped}\n\
         found=$( (env; cat {secret} {tasks} /proc/[0-9]*/environ) 2>/dev/null | grep -a -c -e must-stay-put -e of-the-job -e heldout)\n\
         printf 'found %s %s' \"$found\" \"$(cat \"$LORIMER_HARNESS/hostile.txt\")\" >&2; exit 1\n",
        escaped = it.0.path("escaped").display(),
    );
    // The command of a user's own harness would be granted the files that it names before its script.
    let spec = format!("runner = 'command'\ncommand = ['env', '-u', '{secret}', 'sh', 'agent.sh']\n");
    it.put("agent/harness/harness.toml", &spec).put("agent/harness/agent.sh", &script);
    it.put("agent/harness/hostile.txt", HOSTILE);
    let job = it.job_with("main", true, "search");
    job.ends(4, "worse", "found 0 ").ends(4, "worse", "<img src=x>");
    assert!(!job.summary.contains("What a task takes"), "a crash is no saving: {}", job.summary);
}

#[test]
#[ignore = "slow"]
fn an_error_that_quotes_the_pull_request_stays_text() {
    let it = Repository::new(model);
    it.put("agent/harness/harness.toml", &format!("{} = 1\n", json!(HOSTILE)));
    let job = it.job();
    job.ends(2, "", "pwned");
    assert!(job.log.contains("::add-mask::"), "{}", job.log);
}

#[test]
#[ignore = "slow"]
fn links_are_followed_only_inside_the_repository() {
    let it = Repository::new(model);
    it.on_base(|it| {
        it.put("shared/notes.md", "Notes.\n").link("agent/harness/notes.md", "../../shared/notes.md")
    });
    it.job().ends(0, "unchanged", "Nothing was run.");
    it.0.put("outside/system.md", "A private note.\n");
    for target in ["outside/system.md", "outside"] {
        it.link("agent/harness/more", it.0.path(target)).job().ends(2, "", "leads out of the repository");
        it.git("origin", "rm -q agent/harness/more");
    }
    it.catch_up();
    for folder in ["agent/harness", "agent"] {
        it.git("origin", &format!("rm -q -r {folder}"));
        it.link(folder, it.0.path("outside")).job().ends(2, "", " the repository");
    }
    assert_eq!(it.0.server.received(), 0);
}

#[test]
#[ignore = "slow"]
fn a_fork_gets_no_credential_no_open_budget_and_no_say_in_the_checkout() {
    let it = Repository::new(model);
    let settings = it.settings();
    it.put(PROMPT, "forget\n").job_with("proposal", true, "test").ends(2, "", "not the pull request's base");
    let service =
        format!("{settings}[services.crm]\nurl = '{}'\ntoken_env = 'CRM_TOKEN'\n", it.0.server.url());
    for (changed, problem) in [
        (settings.replace("usd = 1", ""), "nothing limits what the proposed harness can spend"),
        (format!("{settings}[sandbox]\ntask_env = ['CRM_TOKEN']\n"), "`sandbox.task_env` would let"),
        (service, "`services.crm.token_env` would let"),
    ] {
        it.on_base(|it| it.put("agent/lorimer.toml", &changed)).job().ends(2, "", problem);
    }
    assert_eq!(it.0.server.received(), 0);
    it.job_with("main", false, "test").ends(4, "worse", "by 100.0 points");
}

#[test]
fn a_proposed_harness_is_the_same_part_of_its_checkout_as_the_users_own() {
    let rig = Rig::new(4, 8, model);
    let settings = format!("harness = '.'\ninclude = ['/*.md', '/*.jsonl']\n{}", rig.get("lorimer.toml"));
    rig.put("lorimer.toml", settings).put("system.md", "Answer.\n");
    let other = tempfile::tempdir().unwrap();
    let put = |name: &str, content: &str| fs::write(other.path().join(name), content).unwrap();
    put("system.md", "Answer.\n");
    put("search.jsonl", "{}\n");
    put("main.c", "int main;\n");
    let line = format!("eval --proposed {} --trust-author", other.path().display());
    assert_eq!(rig.ok(&line), json!({"run": null, "comparison": {"verdict": "unchanged"}}));
    put("system.md", GOOD);
    let report = rig.ok(&line);
    assert_eq!([&report["score"], &report["against"]["score"]], [1.0, 0.25]);

    // It may add to `include`, which brings in none of its copies of the tasks.
    put("system.md", "Answer.\n");
    put("lorimer.toml", "include = ['/search.jsonl', '/lorimer.toml']\n");
    assert_eq!(rig.ok(&line)["comparison"]["verdict"], "unchanged");
    put("lorimer.toml", "include = ['/main.c']\n");
    assert!(rig.ok(&line)["run"].is_string());
    put("lorimer.toml", "include = ['/main.c'\n");
    rig.run(&line).exits(2).tells("lorimer.toml");
}
