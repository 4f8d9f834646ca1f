//! A small project on disk, for tests that run the engine in their own process.

use std::path::PathBuf;
use std::{fs, io};

use serde_json::json;
use tempfile::TempDir;

use crate::{Act, Protocol, Seen, Server};

const COLOURS: [&str; 4] = ["plain", "red", "green", "blue"];

/// Tasks that each name a colour. The model passes the plain ones, and those whose colour its prompt says it knows.
pub struct Colours {
    folder: TempDir,
    pub model: Server,
}

impl Colours {
    /// Only test tasks hold the word `heldout`. `settings` is added to the end of `lorimer.toml`.
    pub fn new(search: usize, test: usize, settings: &str) -> io::Result<Self> {
        let project = Self { folder: tempfile::tempdir()?, model: Server::start(answer) };
        let row = |word: &str, n: usize| json!({"input": format!("{} {word} {n}", COLOURS[n % 4]), "target": "yes"});
        let rows = |word, count| (0..count).map(|n| format!("{}\n", row(word, n))).collect::<String>();
        fs::write(project.path("search.jsonl"), rows("question", search))?;
        fs::write(project.path("test.jsonl"), rows("heldout", test))?;
        fs::create_dir(project.path("harness"))?;
        fs::write(project.path("harness/system.md"), "Answer.\n")?;
        project.configure(settings)?;
        Ok(project)
    }

    /// Writes `lorimer.toml` again, with other settings at its end.
    pub fn configure(&self, settings: &str) -> io::Result<()> {
        let tasks = "[tasks]\nsearch = 'search.jsonl'\ntest = 'test.jsonl'";
        let model = self.model.model_toml("main", Protocol::Chat);
        let text = format!("{tasks}\n{model}retries = 0\nprice = {{ input = 1, output = 1 }}\n{settings}\n");
        fs::write(self.path("lorimer.toml"), text)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }
}

fn answer(seen: &Seen) -> Act {
    let colour = seen.last_user().split(' ').next().unwrap_or_default();
    let knows = colour == "plain" || seen.system.contains(&format!("know {colour}"));
    Act::text(if knows { "yes" } else { "no" }).usage(10, 1)
}
