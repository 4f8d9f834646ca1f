//! Whole projects in which no edit has any true effect, while everyday events strike between and during commands.
//!
//! `PROJECTS=200 scripts/test in_which_no_edit -- --nocapture` plays the full number.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::sync::Mutex;
use std::time::Duration;

use fastrand::Rng;
use lorimer_testkit::{Protocol, Server};
use serde_json::Value;

use super::held_out::{MEMORIZE, remembers};
use super::*;

const PROJECTS_IN_CI: usize = 16;
const TRIES: usize = 3;
/// Every call costs this, and reserves as much.
const PRICE: &str = "price = { input = 0, output = 100 }\nmax_tokens = 10\n";
const USD_FOR_A_CALL: f64 = 0.001;

#[derive(Clone, Copy, Debug)]
enum Event {
    /// Another model answers at the same address, or the agent's package is another.
    Swap,
    Limit,
    /// The main model is down, and its fall-back answers.
    FallBack,
    NewSplit,
    NewFile,
    Kill,
}

#[derive(Default)]
struct Provider {
    /// The share of tasks that the main model passes.
    skill: f64,
    /// Requests that are yet to be refused, and to meet an outage.
    limited_for: usize,
    down_for: usize,
    answered: usize,
}

struct Project {
    rig: Rig,
    spare: Server,
    provider: Arc<Mutex<Provider>>,
    random: Rng,
    cap: f64,
    /// For each command, what the servers have charged since it last finished with money to spare.
    paid: HashMap<String, f64>,
    story: Vec<String>,
}

/// Each prompt has its own luck on each task, so an edit can lead by chance.
fn passes(seen: &Seen, skill: f64, seed: impl Hash) -> Act {
    let luck =
        BuildHasherDefault::<DefaultHasher>::default().hash_one((seed, &seen.system, seen.last_user()));
    answer(remembers(seen) || (luck % 1000) < (1000.0 * skill) as u64).usage(0, 10)
}

impl Project {
    fn new(seed: u64) -> Self {
        let provider = Arc::new(Mutex::new(Provider { skill: 0.3, ..Provider::default() }));
        let (main, mut random) = (provider.clone(), Rng::with_seed(seed));
        let rig = Rig::new(1, 1, move |seen| {
            let mut it = main.lock().unwrap();
            if it.limited_for > 0 {
                it.limited_for -= 1;
                return refusal("The organisation's monthly allowance is used up.");
            }
            if it.down_for > 0 {
                it.down_for -= 1;
                return Act::status(503, "down");
            }
            it.answered += 1;
            passes(seen, it.skill, seed).after(Duration::from_millis(1))
        });
        let spare = Server::start(move |seen| passes(seen, 0.05, seed));
        let cap = [0.125, 0.5, 2.0][random.usize(..3)];
        let models =
            [(&rig.server, "main"), (&spare, "spare")].map(|(it, name)| it.model_toml(name, Protocol::Chat));
        let settings = format!(
            "[tasks]\npath = 'all.jsonl'\nseed = 0\ntest_fraction = 0.5\n[budget]\nusd = {cap}\n[sandbox]\nread = ['package']\n\
             {}{PRICE}retries = 0\nfallbacks = ['spare']\n{}{PRICE}",
            models[0], models[1]
        );
        rig.put("lorimer.toml", settings)
            .put("all.jsonl", rows("question", 60))
            .put("old/system.md", "Reply.\n");
        rig.editor(if random.bool() { MEMORIZE } else { DO_NOTHING }).set("screen = false");
        rig.put("package/skill", "3");
        // One project in eight is a program whose results depend on a package, and not on the model.
        if seed % 8 == 7 {
            let skill = rig.path("package/skill");
            let agent =
                format!("[ $(cksum | cut -c4) -lt $(cat {}) ] && echo yes || echo no\n", skill.display());
            for folder in ["harness", "old"] {
                rig.put(
                    &format!("{folder}/harness.toml"),
                    "runner = 'command'\ncommand = ['sh', 'agent.sh']\n",
                );
                rig.put(&format!("{folder}/agent.sh"), &agent);
            }
        }
        Self { rig, spare, provider, random, cap, paid: HashMap::new(), story: Vec::new() }
    }

    fn strike(&mut self, event: Event) {
        self.story.push(format!("{event:?}"));
        let (mut provider, random) = (self.provider.lock().unwrap(), &mut self.random);
        match event {
            Event::Swap => {
                provider.skill = if provider.skill < 0.5 { 0.9 } else { 0.3 };
                self.rig.put("package/next", format!("{:.0}", 10.0 * provider.skill));
                std::fs::rename(self.rig.path("package/next"), self.rig.path("package/skill")).unwrap();
            }
            Event::Limit => provider.limited_for = random.usize(1..60),
            Event::FallBack => provider.down_for = random.usize(1..40),
            Event::NewSplit => {
                let seed = format!("\nseed = {}", random.u8(1..));
                self.rig.put(
                    "lorimer.toml",
                    self.rig.get("lorimer.toml").replacen("\nseed = ", &format!("{seed} # "), 1),
                );
            }
            Event::NewFile => {
                let (name, content) = match random.usize(..3) {
                    0 => ("harness/tasks-old.jsonl", self.rig.get("all.jsonl")),
                    1 => ("harness/.system.md.swp", random.u64(..).to_string()),
                    _ => ("all.jsonl", rows("question", random.usize(61..70))),
                };
                self.rig.put(name, content);
            }
            Event::Kill => {}
        }
    }

    fn answered(&self) -> usize {
        self.provider.lock().unwrap().answered + self.spare.answered()
    }

    /// Runs a command, with an event in the middle of it half the time. Returns what it printed.
    fn command(&mut self, line: &str) -> Value {
        self.story.push(line.to_owned());
        let (before, moment) = (self.answered(), self.rig.server.received() + self.random.usize(1..120));
        let during =
            [Event::Swap, Event::Limit, Event::FallBack, Event::Kill].get(self.random.usize(..8)).copied();
        let mut child = self.rig.command(line.split(' ').chain(["--json"]));
        let output = std::fs::File::create(self.rig.path("output.json")).unwrap();
        let mut child = child.stdout(output).stderr(std::process::Stdio::null()).spawn().unwrap();
        while during.is_some() && self.rig.server.received() < moment && child.try_wait().unwrap().is_none() {
            std::thread::sleep(Duration::from_millis(1));
        }
        during.into_iter().for_each(|event| self.strike(event));
        if matches!(during, Some(Event::Kill)) {
            child.kill().unwrap();
        }
        let status = child.wait().unwrap().code();
        assert!(matches!(status, None | Some(0 | 2 | 3)), "{status:?} in {:?}", self.story);
        let report: Value = serde_json::from_str(&self.rig.get("output.json")).unwrap_or_default();
        self.story.push(pick(&report, "run verdict comparison.verdict stopped").to_string());
        let cost = USD_FOR_A_CALL * (self.answered() - before) as f64;
        let paid = self.paid.entry(line.split(' ').next().unwrap().to_owned()).or_default();
        *paid += cost;
        assert!(*paid <= self.cap + 1e-9, "${paid} under a cap of ${} in {:?}", self.cap, self.story);
        // A kill that comes after the report is kept is too late to stop the run.
        let has_finished =
            status == Some(0) || (status.is_none() && self.rig.ok("runs")["runs"][0]["finished"] == true);
        if has_finished && report["stopped"].is_null() {
            *paid = 0.0;
        }
        report
    }

    /// Gives a command, and repeats it while it stops, as a user would. Returns its last report.
    fn see_through(&mut self, line: &str) -> Value {
        let mut report = Value::Null;
        for _ in 0..TRIES {
            self.strike_between_commands();
            report = self.command(line);
            if report["finished"] == true || report["error"].is_string() {
                break;
            }
            if report["stopped"].as_str().is_some_and(|reason| reason.contains("budget"))
                && self.random.bool()
            {
                let raised = self.cap + 0.25;
                self.rig.replace(
                    "lorimer.toml",
                    &format!("usd = {}\n", self.cap),
                    &format!("usd = {raised}\n"),
                );
                self.cap = raised;
            }
        }
        report
    }

    fn strike_between_commands(&mut self) {
        use Event::*;
        for event in [Swap, Swap, Limit, FallBack, NewSplit, NewSplit, NewFile] {
            if self.random.usize(..6) == 0 {
                self.strike(event);
            }
        }
    }

    /// Measures the harness, tries to improve it, and then compares and improves it further. Returns every verdict.
    fn play(&mut self) -> Vec<String> {
        let method = self.random.choice(["optimize", "search"]).unwrap();
        let improve = |iterations: usize| format!("{method} --candidates 1 --iterations {iterations}");
        let mut lines = vec!["eval".to_owned(), "eval --split test".to_owned(), improve(1)];
        let later = [AGAINST_OLD, "eval --against old", "transfer --model spare", &improve(2)];
        lines.extend(self.random.choose_multiple(later, 2).into_iter().map(str::to_owned));
        let mut verdicts = Vec::new();
        for line in lines {
            let report = self.see_through(&line);
            let found = [&report, &report["comparison"], &report["rows"][0], &report["rows"][1]];
            verdicts.extend(found.iter().filter_map(|it| it["verdict"].as_str()).map(str::to_owned));
            if report["best_candidate"].as_u64() > Some(0) && self.random.bool() {
                self.rig.run(&format!(
                    "apply {} {}",
                    report["run"].as_str().unwrap(),
                    report["best_candidate"]
                ));
            }
        }
        verdicts.retain(|verdict| verdict != "unchanged");
        verdicts
    }
}

#[test]
#[ignore = "slow"]
fn projects_in_which_no_edit_helps_seldom_say_better_and_never_pass_a_cap() {
    let projects = std::env::var("PROJECTS").map_or(PROJECTS_IN_CI, |count| count.parse().unwrap());
    let (mut winners, mut verdicts) = (Vec::new(), 0);
    for seed in 0..projects as u64 {
        let mut project = Project::new(seed);
        let given = project.play();
        verdicts += given.len();
        if given.iter().any(|verdict| verdict == "better") {
            winners.push(format!("{seed}: {:?}", project.story));
        }
    }
    println!("{} of {projects} projects said `better`, in {verdicts} verdicts: {winners:#?}", winners.len());
    assert!(verdicts >= projects, "only {verdicts} verdicts were given");
    // Five in a hundred, rounded up.
    assert!(winners.len() <= projects.div_ceil(20), "{winners:#?}");
}
