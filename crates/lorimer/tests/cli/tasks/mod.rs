//! Task files as people have them, from a bare `init` to a score.

mod checking;
mod conversations;
mod peers;
mod shapes;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use lorimer_testkit::{Act, Seen};
use serde_json::Value;

use crate::judging::judge::{by_last_word, is_judge};
use crate::rig::Rig;

/// One grey pixel.
pub const PNG: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNoAAAAggCBd81ytgAAAABJRU5ErkJggg==";

pub fn png() -> Vec<u8> {
    lorimer_core::attachment::Attachment::from_base64(PNG).unwrap().bytes()
}

fn jsonl(rows: impl IntoIterator<Item = Value>) -> String {
    rows.into_iter().map(|row| format!("{row}\n")).collect()
}

/// A project whose model knows a right and a wrong answer to each task, by some words of its question.
struct Quiz {
    rig: Rig,
    is_right: Arc<AtomicBool>,
}

impl Quiz {
    fn new(answers: &[[&str; 3]]) -> Self {
        let answers: Vec<[String; 3]> = answers.iter().map(|it| it.map(str::to_owned)).collect();
        let is_right = Arc::new(AtomicBool::new(true));
        let flag = is_right.clone();
        let rig = Rig::empty(move |seen: &Seen| {
            if is_judge(seen) {
                return by_last_word(seen);
            }
            let known = answers.iter().find(|[question, ..]| seen.last_user().contains(question));
            Act::text(
                &known.unwrap_or_else(|| panic!("{}", seen.last_user()))
                    [if flag.load(SeqCst) { 1 } else { 2 }],
            )
        });
        Self { rig, is_right }
    }

    /// Runs `init`, and puts every task in the search split. Returns the grader that it picked.
    fn init(&self, arguments: &str) -> String {
        let report = self
            .rig
            .ok(&format!("init {arguments} --model openai/quiz --base-url {}", self.rig.server.url()));
        let settings = self.rig.get("lorimer.toml").replace("\npath = ", "\nsearch = ");
        self.rig.put("lorimer.toml", settings);
        report["grader"].as_str().unwrap().to_owned()
    }

    /// Right answers score 1 and wrong ones 0, and `check` finds no fault.
    #[track_caller]
    fn grades_rightly(&self) {
        self.rig.ok("check --offline");
        assert_eq!(self.rig.ok("eval")["score"], 1.0, "{}", self.rig.ok("show --results"));
        self.is_right.store(false, SeqCst);
        assert_eq!(self.rig.ok("eval --new")["score"], 0.0, "{}", self.rig.ok("show --results"));
    }

    /// The first request whose last turn holds these words.
    fn request(&self, words: &str) -> Seen {
        self.rig.server.seen().into_iter().find(|seen| seen.last_user().contains(words)).unwrap()
    }
}
