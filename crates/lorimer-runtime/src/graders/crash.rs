//! Tells a grader that crashed from one that failed the work, when it has printed no verdict.
//!
//! Most languages end with the same status either way, so what tells them apart is how standard error ends.

use std::path::Path;
use std::sync::LazyLock;

use regex::{Regex, RegexSet};

/// Raise this when a change here could turn a score into a failure, or the reverse.
pub(super) const VERSION: &str = "crashes 1";
/// A test runner also prints stack traces, but then goes on to its summary.
const LAST_LINES: usize = 40;

/// A failed assertion is a grader's way to say no, and so is a test runner's summary.
static SAID_NO: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let said = r"(?m)^\S*Assert\w*(Error|Exception)|java\.lang\.AssertionError|^assertion\b.*failed|assertion failed|^FAILED \(|^test result: FAILED|^(---\s)?FAIL\b|^not ok |^# fail [1-9]|\b[1-9]\d* (failed|failing|failures?)\b";
    Regex::new(said).ok()
});
/// How runtimes report an uncaught error: Node, Deno and Bun, Rust, Go, the JVM, .NET, PHP, R, jq and awk.
static UNCAUGHT: LazyLock<Option<RegexSet>> = LazyLock::new(|| {
    RegexSet::new([
        r"(?m)^(Node\.js|Bun) v\d|^error: Uncaught",
        r"(?m)^thread '.*'.* panicked at",
        r"(?m)^goroutine \d+ \[running\]",
        r"(?m)^Exception in thread |^Unhandled [eE]xception",
        r"(?m)Fatal error: |Parse error: |^Execution halted",
        r"(?m)^jq: error|^[gm]?awk: ",
    ])
    .ok()
});
/// What a shell says of its own script. Its other complaints, such as a missing file, may be the agent's doing.
const SHELL_FAULTS: [&str; 4] = ["syntax error", "unbound variable", "parameter not set", "bad substitution"];

/// `argv` is the grader's command, which has ended with a status other than 0.
pub(super) fn has_crashed(argv: &[String], stderr: &str) -> bool {
    let last_line = stderr.lines().next_back().unwrap_or_default();
    // A Python script that does not compile gets no traceback.
    if ["SyntaxError:", "IndentationError:", "TabError:"].iter().any(|name| last_line.starts_with(name)) {
        return true;
    }
    if SAID_NO.as_ref().is_some_and(|said_no| said_no.is_match(stderr)) {
        return false;
    }
    let ending = stderr.lines().rev().take(LAST_LINES).collect::<Vec<_>>().join("\n");
    let scripts = || argv.iter().filter(|word| word.starts_with('/') && Path::new(word).is_file());
    let is_shell_word = |word: &String| {
        word.ends_with(".sh")
            || ["sh", "bash", "dash", "zsh"].contains(&word.rsplit('/').next().unwrap_or_default())
    };
    let is_shell = argv.iter().take(2).any(is_shell_word);
    // A shell script may have run the agent's program, whose crash is a wrong answer.
    let is_own = match is_shell {
        true => ending.lines().any(|line| {
            let is_the_scripts = argv.iter().any(|word| line.starts_with(&format!("{word}:")));
            is_the_scripts && SHELL_FAULTS.iter().any(|fault| line.to_lowercase().contains(fault))
        }),
        false => {
            UNCAUGHT.as_ref().is_some_and(|uncaught| uncaught.is_match(&ending))
                || scripts().any(|script| points_at_a_line(&ending, script))
        }
    };
    let is_misused = !is_shell && stderr.starts_with("usage: ") && last_line.contains(": error: ");
    is_own || is_misused || stderr.contains("Traceback (most recent call last):")
}

/// For a grader that ended with status 0: whether it only logged an error of its own, as `.catch(console.error)` does.
pub(super) fn has_logged_a_crash(argv: &[String], stderr: &str) -> bool {
    let is_error = |line: &str| {
        line.starts_with("Exception in thread")
            || line.starts_with("TypeError: ")
            || line.starts_with("ReferenceError: ")
    };
    stderr.lines().next().is_some_and(is_error)
        && argv.iter().any(|word| word.starts_with('/') && stderr.contains(word.as_str()))
}

/// Whether `text` gives a place in the script, as Ruby, Perl, Lua and most other interpreters do.
fn points_at_a_line(text: &str, script: &str) -> bool {
    text.match_indices(script).any(|(start, _)| {
        let rest = &text[start + script.len()..];
        let number = [":", " line ", " on line ", "("].iter().find_map(|joint| rest.strip_prefix(joint));
        number.is_some_and(|number| number.starts_with(|letter: char| letter.is_ascii_digit()))
    })
}

#[cfg(test)]
mod tests {
    use super::has_crashed;

    #[test]
    fn an_uncaught_error_is_a_crash_in_any_language_and_a_failed_test_is_not() {
        let script = tempfile::NamedTempFile::new().unwrap();
        let path = script.path().to_str().unwrap();
        for (program, stderr, is_crash) in [
            ("node", "TypeError: x is not a function\n    at main (SCRIPT:3:1)\n\nNode.js v22.1.0", true),
            ("ruby", "SCRIPT:2:in `<main>': undefined method `x' for nil (NoMethodError)", true),
            ("perl", "Illegal division by zero at SCRIPT line 4.", true),
            ("lua", "lua: SCRIPT:1: attempt to index a nil value", true),
            ("./grade", "thread 'main' (7) panicked at src/main.rs:2:5:\nindex out of bounds", true),
            ("./grade", "panic: nil map\n\ngoroutine 1 [running]:\nmain.main()", true),
            ("java", "Exception in thread \"main\" java.lang.NullPointerException", true),
            ("bash", "SCRIPT: line 3: syntax error near unexpected token `fi'", true),
            ("sh", "SCRIPT: 2: wanted: parameter not set", true),
            ("node", "AssertionError [ERR_ASSERTION]: 1 == 2\n    at SCRIPT:3:1\n\nNode.js v22.1.0", false),
            (
                "cargo",
                "thread 'adds' panicked at src/lib.rs:9:5:\nboom\ntest result: FAILED. 0 passed; 1 failed",
                false,
            ),
            ("sh", "thread 'main' panicked at src/main.rs:2:5:\nthe agent's program", false),
            ("bash", "SCRIPT: line 3: out.txt: No such file or directory", false),
            ("ruby", "the total is wrong", false),
        ] {
            let argv = [program.to_owned(), path.to_owned()];
            assert_eq!(has_crashed(&argv, &stderr.replace("SCRIPT", path)), is_crash, "{stderr}");
        }
    }
}
