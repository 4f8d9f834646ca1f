//! A repository on disk, and sessions in it as Claude Code records them.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use lorimer_archive::Archive;
use lorimer_audit::{Audit, Kind, Model, Survey, Target};
use lorimer_engine::Options;
use lorimer_engine::report::Report;
use serde_json::{Value, json};
use tempfile::TempDir;

/// At its listed price, each step of a session costs $0.0105.
pub const PRICED: &str = "claude-haiku-4-5";

pub struct Rig(TempDir);

impl Rig {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let rig = Self(tempfile::tempdir().unwrap());
        fs::create_dir(rig.path("")).unwrap();
        rig.git(&["init", "--quiet"]);
        for (path, text) in files {
            rig.put(path, text);
        }
        rig.commit();
        rig
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join("shop").join(name).components().collect()
    }

    pub fn put(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn get(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn git(&self, arguments: &[&str]) -> String {
        let mut git = Command::new("git");
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]).args(arguments);
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_AUTHOR_DATE", "2026-01-01T00:00:00Z");
        let output = git.current_dir(self.path("")).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn commit(&self) -> &Self {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message", "Work"]);
        self
    }

    /// A session in this repository.
    pub fn session(&self, request: &str) -> Session {
        let session =
            Session { folder: self.path("").display().to_string(), model: PRICED, rows: Vec::new() };
        session.user(request)
    }

    pub fn record(&self, name: impl ToString, session: Session) {
        let Session { folder, rows, .. } = session;
        let line = |(number, mut row): (usize, Value)| {
            row["sessionId"] = name.to_string().into();
            row["uuid"] = format!("{}-{number}", name.to_string()).into();
            (row["cwd"], row["timestamp"]) = (folder.as_str().into(), "2026-02-01T10:00:00Z".into());
            format!("{row}\n")
        };
        self.put(
            &format!("../logs/{}.jsonl", name.to_string()),
            rows.into_iter().enumerate().map(line).collect::<String>(),
        );
    }

    pub fn audit(&self) -> Audit {
        self.audit_with(None).findings
    }

    pub fn audit_with(&self, model: Option<Model>) -> Report<Audit> {
        let logs = Vec::from_iter(self.path("../logs").canonicalize().ok());
        let survey = Survey::take(Target::find(&self.path(""), None).unwrap(), &logs, model).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(survey.conclude(&Options::default())).unwrap()
    }

    /// Writes the newest audit's diff.
    pub fn apply(&self, numbers: Option<&str>) -> Result<(), String> {
        let archive = Archive::open(&self.path("")).unwrap();
        let change = lorimer_audit::change(&self.path(""), &archive.runs().unwrap()[0], numbers);
        change.and_then(|change| change.make(&archive)).map_err(|error| error.to_string())
    }
}

pub struct Session {
    pub folder: String,
    pub model: &'static str,
    rows: Vec<Value>,
}

impl Session {
    pub fn user(mut self, text: &str) -> Self {
        self.rows.push(json!({"type": "user", "message": {"role": "user", "content": text}}));
        self
    }

    fn reply(mut self, block: Value) -> Self {
        let usage = json!({"input_tokens": 10_000, "output_tokens": 100});
        let id = format!("msg_{}", self.rows.len());
        let message =
            json!({"id": id, "role": "assistant", "model": self.model, "content": [block], "usage": usage});
        self.rows.push(json!({"type": "assistant", "message": message}));
        self
    }

    pub fn says(self, text: &str) -> Self {
        self.reply(json!({"type": "text", "text": text}))
    }

    pub fn call(self, tool: &str, input: Value, output: &str, failed: bool) -> Self {
        let id = format!("toolu_{}", self.rows.len());
        let mut session = self.reply(json!({"type": "tool_use", "id": id, "name": tool, "input": input}));
        let result = json!({"type": "tool_result", "tool_use_id": id, "content": output, "is_error": failed});
        session.rows.push(json!({"type": "user", "message": {"role": "user", "content": [result]}}));
        session
    }

    pub fn runs(self, command: &str, output: &str) -> Self {
        self.call("Bash", json!({"command": command}), output, false)
    }

    pub fn fails(self, command: &str, output: &str) -> Self {
        self.call("Bash", json!({"command": command}), &format!("Exit code 1\n{output}"), true)
    }

    pub fn reads(self, path: &str) -> Self {
        let input = json!({"file_path": format!("{}/{path}", self.folder)});
        self.call("Read", input, "1 text", false)
    }

    pub fn edits(self, path: &str) -> Self {
        let input =
            json!({"file_path": format!("{}/{path}", self.folder), "old_string": "a", "new_string": "b"});
        self.call("Edit", input, "Done.", false)
    }
}

pub fn summaries(audit: &Audit) -> Vec<&str> {
    audit.findings.iter().map(|finding| finding.summary.as_str()).collect()
}

pub fn kinds(audit: &Audit) -> Vec<Kind> {
    audit.findings.iter().map(|finding| finding.kind).collect()
}
