//! What failing tests print, cut down to what tells of the failure.

use std::collections::HashSet;

use lorimer_core::text;

use crate::interface::is_match;

const MAX_CHARS: usize = 4000;
const LINE_CHARS: usize = 300;
/// An error's lines past this many come after the other errors.
const ERROR_LINES: usize = 25;
/// So many lines before and after an error say where it arose.
const NEAR: usize = 2;
/// Of a list of the tests that failed, so many lines are kept.
const LISTED: usize = 5;

/// Lines of a test run that say nothing of the failure.
const NOISE: &str = r"(?x)
    ^\s*(?:Compiling|Finished|Running|Locking|Adding|Blocking|platform|rootdir:|configfile:|testpaths:|plugins:|cachedir:
        |collect(?:ed|ing)|===\ RUN|---\ PASS|duration_ms|\#\ duration_ms|ok\ \d+|✔|✓|√|↓|○|ℹ|RUN\ +v\d|Start\ at|Duration
        |Time:|Type\ Errors|Test\ Files|Test\ Suites:|Tests:?\ +\d|Snapshots:|PASS|PASSED|SKIPPED|XFAIL)(?:\W|$)
    | ^\S+::.*\ (?:PASSED|SKIPPED|XFAIL)\b | \.\.\.\ (?:ok|skipped\ .*)$ | ^test\ result:\ ok | ^running\ \d+\ tests?$
    | ^(?:\S+\.py\ )?[.sxXFE]+\s*(?:\[\s*\d+%\])$ | ^Ran\ \d+\ tests?\ in | ^=+\ .*\ =+$ | ^[-=]{20,}$ | ^⎯+\[\d+/\d+\]⎯$
    | ^[\s|]*[~^]+$ | Use\ -v\ to | RUST_BACKTRACE | node:internal | \(node:\w+: | ^\s*(?:at|❯)\ .*node_modules/";
/// What opens the report of one test.
const HEADING: &str =
    r"^_+ .* _+$|^ ?FAIL  \S|^(?:FAIL|ERROR): \S|^---- .* ----$|^\s*--- FAIL: |^\s*[●✖] |^  \d+\) ";
/// One line for one test, in a list of those that failed.
const LISTING: &str =
    r"^(?:FAILED|ERROR) \S|^\s*[×✕→] |^ ?FAIL  \S|^\S+::.* FAILED\b| \.\.\. (?:FAIL|FAILED|ERROR)$";
const ERROR: &str = r"(?x) ^E(?:\ |$) | ^\s*[\w.]*(?:Error|Exception|Warning)\b | ^error\b | panicked | ^\s*assertion | ^[-+?]\x20
    | ^\s*(?:Expected|Received|left:|right:|expected:|actual:|expect\() | _test\.go:\d+:";

/// The output `before` a fix, less the tests that fail `after` it too. Nobody is asked to mend those.
pub(crate) fn mended(before: &str, after: &str) -> String {
    let untimed =
        |line: &'_ str| line.trim_end_matches("ms").trim_end_matches(|c: char| c.is_ascii_digit()).to_owned();
    let still: HashSet<String> = after
        .lines()
        .filter(|line| is_match(HEADING, line) || is_match(LISTING, line))
        .map(untimed)
        .collect();
    let (mut kept, mut is_skipped, mut was_heading) = (String::new(), false, false);
    for line in before.lines() {
        let (is_heading, is_still) = (is_match(HEADING, line), still.contains(&untimed(line)));
        // Tests that fail alike may share one report, under several headings.
        if is_heading {
            is_skipped = is_still && (is_skipped || !was_heading);
        } else if line.starts_with("=====") {
            is_skipped = false;
        }
        was_heading = is_heading;
        kept.extend((!is_skipped && !is_still).then_some([line, "\n"]).into_iter().flatten());
    }
    kept
}

/// The lines that fit, in their order. Each error that is not a repeat comes first, with its test and its place.
pub(super) fn shortened<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let (mut kept, mut listed, mut is_in_warnings) = (Vec::<String>::new(), 0, false);
    // pytest lists the warnings of every test, those that pass too.
    let is_report = |line: &&str| {
        if line.starts_with("==") {
            is_in_warnings = line.contains(" warnings summary ");
        }
        !is_in_warnings
    };
    for line in lines.filter(is_report).map(str::trim_end).filter(|line| !is_match(NOISE, line)) {
        listed = if is_match(LISTING, line) { listed + 1 } else { 0 };
        let line = if listed > LISTED { "[...]".to_owned() } else { cut(line) };
        if kept.last().is_none_or(|last| *last != line) {
            kept.push(line);
        }
    }
    let ranks = ranks(&kept);
    let mut order: Vec<usize> = (0..kept.len()).collect();
    order.sort_by_key(|place| ranks[*place]);
    let (mut is_shown, mut room) = (vec![false; kept.len()], MAX_CHARS);
    let fits = kept.iter().map(|line| line.len() + 1).sum::<usize>() <= MAX_CHARS;
    if fits || ranks.iter().all(|rank| *rank > Rank::Again) {
        return text::clip(kept.join("\n").trim_matches('\n'), MAX_CHARS).into_owned();
    }
    // Scraps of what came before the first failure would only confuse.
    let is_worth = |place: &usize| ranks[*place] < Rank::Other;
    for place in order.iter().copied().filter(is_worth) {
        let Some(rest) = room.checked_sub(kept[place].len() + 1) else { break };
        (is_shown[place], room) = (true, rest);
    }
    let mut lines: Vec<&str> = (kept.iter().zip(is_shown))
        .filter(|(line, is_shown)| *is_shown || !line.is_empty())
        .map(|(line, is_shown)| if is_shown { line.as_str() } else { "[...]" })
        .collect();
    lines.dedup_by(|a, b| *a == "[...]" && a == b);
    lines.join("\n").trim_matches('\n').to_owned()
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// An error that has not come before, and what says where it arose.
    First,
    /// An error that has, and the rest of a long one.
    Again,
    /// The rest of a failed test's report.
    Report,
    Other,
}

fn ranks(lines: &[String]) -> Vec<Rank> {
    let mut ranks = vec![Rank::Other; lines.len()];
    let (mut seen, mut heading, mut place) = (HashSet::new(), None, 0);
    while let Some(line) = lines.get(place) {
        if !is_match(ERROR, line) {
            heading = if is_match(HEADING, line) { Some(place) } else { heading };
            ranks[place] = ranks[place].min(if heading.is_some() { Rank::Report } else { Rank::Other });
            place += 1;
            continue;
        }
        // A difference has lines that both sides share, between those that they do not.
        let mut end = place + 1;
        while let Some(next) = lines[end..]
            .iter()
            .take(4)
            .take_while(|it| !is_match(HEADING, it))
            .position(|it| is_match(ERROR, it))
        {
            end += next + 1;
        }
        let rank = if seen.insert(&lines[place..end]) { Rank::First } else { Rank::Again };
        let after = lines[end..].iter().take(NEAR).take_while(|it| !is_match(HEADING, it)).count();
        for near in (place.saturating_sub(NEAR).max(heading.unwrap_or(0))..end + after).chain(heading) {
            ranks[near] = ranks[near].min(if near < place + ERROR_LINES { rank } else { Rank::Again });
        }
        place = end;
    }
    ranks
}

fn cut(line: &str) -> String {
    match line.char_indices().nth(LINE_CHARS) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(name: &str, error: &str) -> String {
        let frames = "lib/deep.py:9: in inner\n    call(again)\n".repeat(30);
        format!("______ {name} ______\n{frames}tests/a.py:3: in {name}\n    check()\nE   {error}\n")
    }

    #[test]
    fn long_output_keeps_its_errors_and_not_the_tests_that_passed() {
        let passed = |form: &str| (0..300).map(|n| form.replace('N', &n.to_string())).collect::<String>();
        let output = [
            passed("tests/a.py::test_N[x y] PASSED  [ 12%]\n"),
            passed("a log line, number N\n"),
            (0..40).map(|n| report(&format!("test_same_{n}"), "KeyError: 'id'")).collect(),
            report("test_last", "assert 3 == 4"),
            passed("PASSED tests/a.py::test_N\n"),
            passed(" ✓ a.test.ts > case N 1ms\n"),
            passed("FAILED tests/a.py::test_N\n"),
        ];
        let shown = shortened(output.concat().lines());
        assert!(
            shown.contains("test_same_0 _") && shown.contains("    check()\nE   KeyError: 'id'"),
            "{shown}"
        );
        assert!(shown.contains("_ test_last _") && shown.contains("E   assert 3 == 4"), "{shown}");
        assert!(
            ["PASSED", "✓", "log line"].iter().all(|it| !shown.contains(it)) && shown.len() < 5000,
            "{shown}"
        );
    }

    #[test]
    fn the_summary_of_warnings_is_left_out() {
        let output = "E   assert 0\n=== warnings summary ===\na.py::test_fine\n  a.py:1: DeprecationWarning: old\n\
                      === short test summary info ===\nFAILED a.py::test_new";
        assert_eq!(shortened(output.lines()), "E   assert 0\nFAILED a.py::test_new");
    }

    #[test]
    fn a_test_that_fails_with_the_fix_too_is_left_out() {
        let old = format!(
            "{}===== summary =====\nFAILED a.py::test_old\n",
            report("test_old", "OSError: no pager")
        );
        let shown = mended(&format!("{}{old}FAILED a.py::test_new\n", report("test_new", "assert 0")), &old);
        assert!(shown.contains("E   assert 0") && shown.contains("FAILED a.py::test_new"), "{shown}");
        assert!(!shown.contains("test_old") && !shown.contains("pager"), "{shown}");
    }
}
