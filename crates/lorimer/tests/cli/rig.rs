//! A project on disk, a scripted model, and the binary.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::Duration;

pub use lorimer_testkit::tool;
use lorimer_testkit::{Act, Protocol, SDK_VARIABLES, Seen, Server};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const KEY: &str = "sk-test-key-that-must-stay-put";
/// In every test task, and nowhere else.
pub const CANARY: &str = "heldout";
/// Tasks take turns at these. The model knows the first, and any that its prompt says it knows.
pub const KINDS: [&str; 4] = ["easy", "red", "green", "blue"];
/// An editor's script that teaches the first candidate every kind.
pub const TEACH_ALL: &str = "echo 'know red. know green. know blue.' >> candidates/1/system.md";
pub const ONCE: &str = "search --iterations 1 --candidates 1";

pub fn knows(seen: &Seen) -> bool {
    let kind = seen.last_user().split(' ').next().unwrap();
    !seen.system.contains("forget") && (kind == "easy" || seen.system.contains(&format!("know {kind}")))
}

pub fn model(seen: &Seen) -> Act {
    Act::text(if knows(seen) { "yes" } else { "no" }).usage(10, 1)
}

/// The number that ends a task's input.
pub fn number(seen: &Seen) -> usize {
    seen.last_user().rsplit(' ').next().unwrap().parse().unwrap()
}

pub fn rows(word: &str, count: usize) -> String {
    (0..count)
        .map(|n| format!("{}\n", json!({"input": format!("{} {word} {n}", KINDS[n % 4]), "target": "yes"})))
        .collect()
}

pub struct Rig {
    folder: TempDir,
    pub server: Server,
}

pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Rig {
    /// A project with `search` and `test` tasks, a one-line prompt, and no retries.
    pub fn new(search: usize, test: usize, script: impl Fn(&Seen) -> Act + Send + Sync + 'static) -> Self {
        let rig = Self::empty(script);
        rig.put("search.jsonl", rows("question", search)).put("test.jsonl", rows(CANARY, test));
        rig.put("harness/system.md", "Answer.\n");
        let model = rig.server.model_toml("main", Protocol::Chat);
        let tasks = "[tasks]\nsearch = 'search.jsonl'\ntest = 'test.jsonl'\n";
        rig.put("lorimer.toml", format!("{tasks}{model}retries = 0\nprice = {{ input = 1, output = 1 }}\n"));
        rig
    }

    pub fn empty(script: impl Fn(&Seen) -> Act + Send + Sync + 'static) -> Self {
        Self { folder: tempfile::tempdir().unwrap(), server: Server::start(script) }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(name)
    }

    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn get(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// Adds to the end of `lorimer.toml`, which at first is `[models.main]`.
    pub fn set(&self, lines: &str) -> &Self {
        self.put("lorimer.toml", format!("{}{lines}\n", self.get("lorimer.toml")))
    }

    pub fn replace(&self, name: &str, old: &str, new: &str) -> &Self {
        assert!(self.get(name).contains(old), "{name} lacks {old}");
        self.put(name, self.get(name).replace(old, new))
    }

    /// Makes every model today's reasoning model of this protocol, on the server that it has. Call it last.
    pub fn speak(&self, protocol: Protocol) -> &Self {
        let mut settings: toml::Table = self.get("lorimer.toml").parse().unwrap();
        let current: toml::Table =
            self.server.named_toml("it", protocol, protocol.current_model()).parse().unwrap();
        for (_, table) in settings["models"].as_table_mut().unwrap().iter_mut() {
            table.as_table_mut().unwrap().remove("api");
            table["model"] = current["models"]["it"]["model"].clone();
        }
        self.put("lorimer.toml", settings.to_string())
    }

    /// Sets a `command` editor that runs this shell script.
    pub fn editor(&self, script: &str) -> &Self {
        self.put("edit.sh", format!("set -e\n{script}\n"))
            .set("[editor]\nkind = 'command'\ncommand = ['sh', 'edit.sh']")
    }

    pub fn command<'a>(&self, arguments: impl IntoIterator<Item = &'a str>) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_lorimer"));
        command.args(arguments).current_dir(self.folder.path()).env_remove("LORIMER_TOKEN");
        for variable in SDK_VARIABLES {
            command.env_remove(variable);
        }
        command.envs(["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"].map(|name| (name, KEY)));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn start(&self, line: &str) -> Child {
        self.command(line.split(' ').chain(["--json"])).spawn().unwrap()
    }

    /// Runs a command for its text.
    pub fn say(&self, line: &str) -> Ran {
        self.command(line.split(' ')).output().unwrap().into()
    }

    /// Runs a command for its JSON.
    pub fn run(&self, line: &str) -> Ran {
        self.start(line).wait_with_output().unwrap().into()
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> Value {
        self.run(line).exits(0).json()
    }

    /// The candidates of the newest search, the baseline first.
    pub fn lineage(&self) -> Vec<Value> {
        self.ok("show")["lineage"].as_array().unwrap().clone()
    }

    pub fn statuses(&self) -> Vec<String> {
        self.lineage()[1..].iter().map(|it| it["status"].as_str().unwrap().to_owned()).collect()
    }

    /// The first run's editor folder.
    pub fn editor_folder(&self) -> PathBuf {
        self.path(".lorimer/runs/1/editor")
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: output.status.code().unwrap_or(-1),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn tells(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in:\n{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no {text:?} in:\n{}", self.stdout);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}:\n{}\n{}", self.stdout, self.stderr))
    }
}

pub fn signal(child: &Child, name: &str) {
    assert!(Command::new("kill").args([name, &child.id().to_string()]).status().unwrap().success());
}

/// The text of every file under `folder`, end to end.
pub fn all_text(folder: &Path) -> String {
    let read = |path: PathBuf| match path.is_dir() {
        true => all_text(&path),
        false => String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned(),
    };
    fs::read_dir(folder).unwrap().map(|entry| read(entry.unwrap().path())).collect()
}

/// Some fields of an object, to compare at once.
pub fn pick(object: &Value, fields: &str) -> Value {
    fields.split(' ').map(|field| field.split('.').fold(object, |value, key| &value[key]).clone()).collect()
}

/// Waits until `server` has had `count` requests.
pub fn wait_for(server: &Server, count: usize) {
    for _ in 0..12_000 {
        if server.received() >= count {
            return;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    panic!("the server never saw {count} requests");
}
