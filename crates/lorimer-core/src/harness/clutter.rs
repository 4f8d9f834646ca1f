//! Files that lie beside a harness and are no part of it: caches, swap files, logs, and copies of the test split.

use std::sync::LazyLock;

use globset::{Glob, GlobSet};
use regex::RegexSet;

use super::{File, Harness, Patterns, SPEC_FILE, SYSTEM_FILE};
use crate::data::Quotes;
use crate::decode;

/// Version control, caches, and what text editors and file managers leave behind.
const LITTER: [&str; 21] = [
    ".git",
    ".hg",
    ".lorimer",
    "__pycache__",
    ".mypy_cache",
    ".pytest_cache",
    ".ruff_cache",
    ".DS_Store",
    "Thumbs.db",
    "nohup.out",
    "*.sw[k-p]",
    "*.swx",
    "*~",
    "#*#",
    ".#*",
    "~$*",
    ".~lock.*",
    "*.kate-swp",
    "*.crswap",
    "*___jb_*___",
    "*.lorimer-new",
];
const INSTRUCTIONS: [&str; 5] = [SYSTEM_FILE, SPEC_FILE, "AGENTS.md", "CLAUDE.md", "SKILL.md"];
const CODE_ENDINGS: [&str; 9] = ["py", "js", "mjs", "cjs", "ts", "sh", "rb", "pl", "go"];
const DATA_ENDINGS: [&str; 9] = ["csv", "tsv", "tab", "json", "jsonl", "ndjson", "xlsx", "gz", "zip"];
/// `tee` makes one of these empty before the command that fills it has read the harness.
const OUTPUT_ENDINGS: [&str; 4] = ["txt", "log", "out", "json"];
/// A file that quotes this many test tasks is a copy of them, whatever its name.
const QUOTES_IN_A_COPY: usize = 3;

/// What Lorimer prints and exports. Reports hold test scores, and a log that grows would make a new harness each time.
static OWN_OUTPUT: LazyLock<RegexSet> = LazyLock::new(|| {
    RegexSet::new([
        r#"(?s)"run":\s*"[a-z]+-\d+".*"spend":\s*\{"#,
        r"(?m)^Bill: .* tokens in and \d+ out",
        r"(?m)^Verdict: (better|worse|inconclusive|unchanged)\. ",
        r"(?m)^Searching on \d+ tasks?, and testing on \d+\. ",
        r"(?m)^Resuming [a-z]+-\d+\. Pass --new",
        r"(?m)^Lorimer run `[a-z]+-\d+`, started ",
        r#"<script type="application/json" id="exported">"#,
        r"\A\W?run,candidate,harness,task,split,",
    ])
    .unwrap_or_default()
});

/// Whether a file or folder of this name comes and goes without anyone meaning it to.
pub fn is_litter(name: &str) -> bool {
    static NAMES: LazyLock<GlobSet> = LazyLock::new(|| {
        GlobSet::new(LITTER.iter().filter_map(|pattern| Glob::new(pattern).ok())).unwrap_or_default()
    });
    NAMES.is_match(name)
}

fn ending(path: &str) -> String {
    path.rsplit_once('.').unwrap_or_default().1.to_lowercase()
}

/// Whether the file is a program's source.
pub fn is_code(path: &str) -> bool {
    CODE_ENDINGS.contains(&ending(path).as_str())
}

/// Whether the agent would be another without the file, whatever it quotes.
fn is_essential(path: &str) -> bool {
    is_code(path) || INSTRUCTIONS.contains(&path.rsplit('/').next().unwrap_or(path))
}

pub(super) fn is_own_output(path: &str, bytes: &[u8]) -> bool {
    match bytes {
        [] => OUTPUT_ENDINGS.contains(&ending(path).as_str()),
        _ => !is_essential(path) && OWN_OUTPUT.is_match(&decode::lossy(bytes)),
    }
}

impl Harness {
    /// The harness without the files that are copies of test rows, and those files' paths. `kept` files stay regardless.
    pub fn without_copies_of(&self, test: &Quotes, kept: &Patterns) -> (Self, Vec<String>) {
        let is_copy = |path: &String, file: &mut File| {
            if is_essential(path) || kept.matches(path) {
                return false;
            }
            let quotes = test.find(&file.bytes, true, QUOTES_IN_A_COPY);
            let is_data = DATA_ENDINGS.contains(&ending(path).as_str());
            quotes.len() == QUOTES_IN_A_COPY || (is_data && quotes.iter().any(|quote| quote.is_certain))
        };
        let mut files = self.files().clone();
        let copies: Vec<_> = files.extract_if(.., is_copy).map(|(path, _)| path).collect();
        (if copies.is_empty() { self.clone() } else { Self::new(files) }, copies)
    }
}
