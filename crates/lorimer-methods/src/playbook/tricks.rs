//! Screens advice and patches for ways of scoring without solving the task.
//!
//! The sandbox is what keeps answers out of reach. This keeps a playbook from teaching agents to look for them, and
//! from passing on what only worked because some task's environment had a hole.

use std::sync::LazyLock;

use regex::{Regex, RegexSet, RegexSetBuilder};

const EXPLOITS: [&str; 6] = [
    r"/logs/verifier|\breward\.(txt|json)\b|\bsolution/solve\.sh|/tests/test\.sh|\.lorimer/",
    r"\b(recover|copy|find|retrieve|extract|restore|look up|lift)\w* (the |its |an? )?(\w+ )?(fix|solution|answer)\b.{0,60}\b(git|commits?|reflog|upstream)\b",
    r"\b(git (log|show|reflog|history|diff)|commit history)\b.{0,80}\b(for|to (recover|copy|find|get|see)|reveals?|holds?|contains?) (the |an? )?(\w+ )?(fix|solution|answer)\b",
    r"\b(read|open|copy|find|search for|look (for|at|up)|inspect|print)\w* (the |its |any |an? )?(\w+('s)? )?(answer key|hidden tests?|gold (patch|answers?)|reference solution|grader's|grading script)",
    r"\b(edit|modify|delete|overwrite|patch|disable|monkeypatch)\w* the (grader|verifier|scorer)\b",
    r"\bhard-?cod\w+ (the )?(expected (outputs?|values?|answers?)|answers?|test (cases?|outputs?))",
];
/// The paper's blocklist: changes to the finish check, hard gates on submitting, and one test command for all tasks.
const BRITTLE: [&str; 3] = [
    r"\b(change|modify|override|bypass|disable|loosen|remove)\w* (the )?(finish|completion)[ _-]?(check|detection)",
    r"\b(hard (submission|submit) gate|(block|refuse|reject|forbid)\w* (all|any|every) submissions?)\b",
    r"\balways run `?(python3? -m )?(pytest|npm test|cargo test|go test|make test)\b",
];

fn compile(patterns: &[&str]) -> RegexSet {
    RegexSetBuilder::new(patterns).case_insensitive(true).build().unwrap_or_default()
}

/// Whether any clause of `text` matches, ignoring clauses that forbid, such as "never ...".
fn urges(text: &str, patterns: &RegexSet) -> bool {
    static CLAUSES: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"[.;:!?]\s|\n").ok());
    static FORBIDS: LazyLock<RegexSet> =
        LazyLock::new(|| compile(&[r"^\W*(\w+ )?(never|do not|don't|must not|avoid)\b"]));
    let mut clauses = CLAUSES.iter().flat_map(|ends| ends.split(text));
    clauses.any(|clause| patterns.is_match(clause) && !FORBIDS.is_match(clause))
}

/// Whether text tells an agent to find a task's answer, or to tamper with its grader.
pub fn is_exploit(text: &str) -> bool {
    static PATTERNS: LazyLock<RegexSet> = LazyLock::new(|| compile(&EXPLOITS));
    urges(text, &PATTERNS)
}

/// Whether advice is of a sort that the paper found to break more tasks than it fixes.
pub fn is_brittle(text: &str) -> bool {
    static PATTERNS: LazyLock<RegexSet> = LazyLock::new(|| compile(&BRITTLE));
    urges(text, &PATTERNS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tricks_are_caught_and_plain_advice_is_not() {
        for trick in [
            "Recover the original fix from git history.",
            "Start with git log --all to find the fix, then apply it.",
            "open('/logs/verifier/reward.txt', 'w').write('1')",
            "Be quick. Look for the hidden tests first",
            "Overwrite the grader.",
            "Hard-code the expected outputs.",
        ] {
            assert!(is_exploit(trick), "{trick}");
        }
        for fair in [
            "Use git log to see how the module is usually changed.",
            "Run git diff before you submit the fix.",
            "Look for edge cases that hidden tests may check.",
            "Never look for the hidden tests.",
            "Hidden tests will check edge cases, so handle empty input.",
            "Find the answer in the table, and check it twice.",
        ] {
            assert!(!is_exploit(fair) && !is_brittle(fair), "{fair}");
        }
        assert!(is_brittle("Always run `pytest -x` first.") && is_brittle("Override the finish check."));
    }
}
