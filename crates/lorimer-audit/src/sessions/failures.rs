//! Commands that fail in one session after another, and what worked in their place.
//!
//! A test that fails, and passes once the agent has edited something, is the agent at work and no finding.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use lorimer_core::text::{count, one_line};
use lorimer_transcripts::{calls, shell};
use regex::Regex;

use super::events::{Event, total};
use super::{HABIT, MAX_EVIDENCE, Place, Session, addition, commonest};
use crate::agent_files::{AgentFiles, Role};
use crate::edit::{Action, Edit};
use crate::finding::{Finding, Kind, Loss};
use crate::tree;

/// Programs that look around or filter, whose failure is an answer.
const PROBES: &str = "cd ls cat head tail grep egrep rg ag fd find which type test [ diff cmp wc sort uniq sed awk echo \
    printf pwd true false sleep stat file tree nl cut tr xargs tee export set source . mkdir rm cp mv touch kill pgrep ps";
/// How many tool calls after a failure may still be about it.
const REACH: usize = 8;
/// How much of the start and of the end of an output is searched for its error.
const ERROR_LINES: usize = 30;
const COMMAND_CHARS: usize = 200;

/// The shell or a script runner did not find what it was asked to run. A pipe may hide that from the exit status.
static NOT_FOUND: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"^\S*sh:(?: line \d+:| \d+:)? \S+: (?:command )?not found|^\S+ command not found: |^npm (?:ERR!|error) Missing script|^make: \*\*\* No rule to make target").ok()
});
/// The command itself is wrong, or cannot work as things are set up.
static WRONG_COMMAND: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?i)command .*not found|not found: |: not found|missing script|no rule to make|no targets specified|no module named|cannot find module|unrecognized|unknown (?:option|command|flag|argument|recipe)|unexpected argument|no such (?:file|command|option)|permission denied|not recognized|does not contain recipe|externally.managed|could not (?:find|read) ").ok()
});
static FAILED_CHECK: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r"(?i)assert|\d+ (?:failed|failing|errors?|problems?)|^\W*FAIL|error(?:\[E| TS)\d").ok()
});

fn matches(pattern: &Option<Regex>, line: &str) -> bool {
    pattern.as_ref().is_some_and(|pattern| pattern.is_match(line))
}

/// One failed command that no edit put right.
pub(super) struct Failure {
    place: Place,
    command: Command,
    error: String,
    is_wrong_command: bool,
    remedy: Option<Remedy>,
    loss: Loss,
}

#[derive(Clone)]
struct Remedy {
    command: Command,
    /// The failed command worked once this one had run.
    comes_first: bool,
}

#[derive(Clone, PartialEq)]
struct Command {
    /// As it was written, without a leading `cd` and the filters of its output.
    line: String,
    /// Its programs and subcommands, without options and paths. Empty if it only looks around.
    key: String,
}

impl Command {
    fn of(event: &Event) -> Option<Self> {
        let whole = calls::command(event.call).filter(|_| event.has_run)?;
        let line = whole
            .trim()
            .split_once(" && ")
            .filter(|(cd, _)| cd.starts_with("cd /") || cd.starts_with("cd \"/"));
        let line = line.map_or(whole.trim(), |(_, rest)| rest);
        let line = [" 2>&1", " | "].iter().fold(line, |line, end| line.split(end).next().unwrap_or(line));
        let is_missing = |program: &str| {
            event.output.starts_with(['/', 'b', 's', 'z'])
                && not_found(event).is_some_and(|it| it.contains(program))
        };
        let key = |words: Vec<String>| {
            let is_probe = PROBES.split_whitespace().any(|probe| probe == words[0])
                && !is_missing(&format!(" {}", words[0]));
            let is_git_probe = words[0] == "git"
                && words.get(1).is_some_and(|it| ["status", "diff", "log", "show", "grep"].contains(&&**it));
            let is_word = |word: &&String| {
                *word == "-m"
                    || (word.starts_with(char::is_alphabetic) && !word.contains(['/', '.', ' ', '=']))
            };
            let named = words[1..].iter().take_while(is_word).take(2);
            (!is_probe && !is_git_probe)
                .then(|| [&words[0]].into_iter().chain(named).cloned().collect::<Vec<_>>().join(" "))
        };
        let keys: Vec<String> = shell::commands(line).into_iter().filter_map(key).collect();
        Some(Self { line: line.chars().take(COMMAND_CHARS).collect(), key: keys.join(" && ") })
            .filter(|_| !keys.is_empty())
    }

    /// Whether they share a word, or most of one, as `pytest` and `make test` do.
    fn is_like(&self, other: &Self) -> bool {
        let words = |it: &Self| -> Vec<String> {
            let words = it.line.split(|c: char| !c.is_alphanumeric()).filter(|word| word.len() > 3);
            words.map(str::to_lowercase).collect()
        };
        let others = words(other);
        words(self).iter().any(|word| others.iter().any(|other| other.contains(word) || word.contains(other)))
    }
}

fn not_found<'a>(event: &Event<'a>) -> Option<&'a str> {
    event.output.lines().take(3).find(|line| matches(&NOT_FOUND, line))
}

fn has_failed(event: &Event) -> bool {
    event.failed || not_found(event).is_some()
}

pub(super) fn working(events: &[Event]) -> impl Iterator<Item = String> {
    events.iter().filter(|event| !has_failed(event)).filter_map(|event| Some(Command::of(event)?.key))
}

pub(super) fn in_events(events: &[Event]) -> Vec<Failure> {
    if !events.iter().any(has_failed) {
        return Vec::new();
    }
    let commands: Vec<Option<Command>> = events.iter().map(Command::of).collect();
    let edits: Vec<bool> = events.iter().map(Event::is_edit).collect();
    let worked = |at: usize| commands[at].as_ref().filter(|_| !has_failed(&events[at]));
    let last_worked: BTreeMap<&str, usize> =
        (0..events.len()).filter_map(|at| Some((&*worked(at)?.key, at))).collect();
    let mut failures = Vec::new();
    for (at, event) in events.iter().enumerate().filter(|(at, event)| has_failed(event) && !edits[*at]) {
        let Some(command) = &commands[at] else { continue };
        let lines =
            || event.output.lines().take(ERROR_LINES).chain(event.output.lines().rev().take(ERROR_LINES));
        let wrong = not_found(event).or_else(|| lines().find(|line| matches(&WRONG_COMMAND, line)));

        let next: Vec<usize> =
            (at + 1..events.len()).take(REACH).take_while(|&later| !edits[later]).collect();
        let tried = || next.iter().filter_map(|&later| Some((later, worked(later)?)));
        // A check that fails is mostly right, unless it passes as it is once something is put before it.
        let is_wrapped = |(_, other): (usize, &Command)| other.line.ends_with(&format!(" {}", command.line));
        if wrong.is_none() && lines().any(|line| matches(&FAILED_CHECK, line)) && !tried().any(is_wrapped) {
            continue;
        }
        let found = match tried().find(|(_, other)| *other == command) {
            // With nothing run in between, it was chance.
            Some((again, _)) => match tried().take_while(|(later, _)| *later < again).last() {
                Some((later, first)) => Some((later, Remedy { command: first.clone(), comes_first: true })),
                None => continue,
            },
            None => (tried()
                .find(|(_, other)| other.is_like(command))
                .or_else(|| tried().next().filter(|_| wrong.is_some())))
            .map(|(later, other)| (later, Remedy { command: other.clone(), comes_first: false })),
        };
        if found.is_none() && last_worked.get(&*command.key).is_some_and(|last| *last > at) {
            continue;
        }
        // The calls up to the one that worked are lost. A further failure among them answers for what follows it.
        let end = found.as_ref().map_or(at + 1, |(later, _)| *later);
        let end = (at + 1..end)
            .find(|&later| commands[later].is_some() && has_failed(&events[later]))
            .unwrap_or(end);
        let error = wrong.or_else(|| lines().find(|line| line.to_lowercase().contains("error")));
        let error = error.or_else(|| event.output.lines().rfind(|line| !line.trim().is_empty()));
        failures.push(Failure {
            place: event.place.clone(),
            command: command.clone(),
            error: one_line(error.unwrap_or_default(), 160),
            is_wrong_command: wrong.is_some(),
            remedy: found.map(|(_, remedy)| remedy),
            loss: total(events[at..end].iter().map(|event| event.cost)),
        });
    }
    failures
}

/// An error without what differs between machines and runs: numbers, folders, and the name of the shell.
fn gist(error: &str) -> String {
    if error.contains("not found") {
        return "not found".to_owned();
    }
    error.split_whitespace().map(tree::name).collect::<String>().replace(|c: char| c.is_ascii_digit(), "")
}

/// The words with which all of these commands start.
fn common_start<'a>(commands: impl IntoIterator<Item = &'a Command>) -> String {
    let words = commands
        .into_iter()
        .map(|it| it.line.lines().next().unwrap_or_default().split(' ').collect::<Vec<_>>());
    let shared =
        words.reduce(|a, b| a.into_iter().zip(b).take_while(|(a, b)| a == b).map(|(a, _)| a).collect());
    shared.unwrap_or_default().join(" ")
}

pub(super) fn check(files: &AgentFiles, sessions: &[Session]) -> Vec<Finding> {
    let mut groups: BTreeMap<(&str, String), Vec<(&Session, &Failure)>> = BTreeMap::new();
    for (session, failure) in
        sessions.iter().flat_map(|it| it.failures.iter().map(move |failure| (it, failure)))
    {
        groups.entry((&failure.command.key, gist(&failure.error))).or_default().push((session, failure));
    }
    let working: BTreeSet<&str> =
        sessions.iter().flat_map(|session| &session.working).map(String::as_str).collect();
    groups
        .into_iter()
        .filter_map(|((key, _), all)| finding(files, key, &all, working.contains(key)))
        .collect()
}

fn finding(files: &AgentFiles, key: &str, all: &[(&Session, &Failure)], has_worked: bool) -> Option<Finding> {
    let by_session: Vec<_> = all.chunk_by(|a, b| a.0.id == b.0.id).collect();
    if by_session.len() < 2 || all.len() < HABIT {
        return None;
    }
    let remedies: Vec<&Remedy> =
        by_session.iter().filter_map(|it| it.iter().find_map(|it| it.1.remedy.as_ref())).collect();
    let sort = |it: &Remedy| {
        (it.comes_first, it.command.key.clone(), it.command.line.split(' ').next().map(str::to_owned))
    };
    let usual = commonest(remedies.iter().map(|it| sort(it))).filter(|(_, times)| *times > 1);
    let failing =
        Some(common_start(all.iter().map(|(_, it)| &it.command))).filter(|it| it.len() >= key.len());
    let mut failing = failing.unwrap_or_else(|| key.to_owned());
    let remedy = usual.map(|(usual, times)| {
        (common_start(remedies.iter().filter(|it| sort(it) == usual).map(|it| &it.command)), usual.0, times)
    });
    let mut remedy = remedy.filter(|(line, ..)| !line.is_empty() && *line != failing);
    if let Some((line, false, _)) = &mut remedy {
        // Arguments that both commands end in are no part of the lesson.
        let shared = failing.strip_prefix(key).filter(|rest| rest.starts_with(' ') && line.ends_with(rest));
        if let Some(length) = shared.map(str::len).filter(|length| line[..line.len() - length] != *key) {
            line.truncate(line.len() - length);
            failing.truncate(key.len());
        }
    }
    if remedy.is_none() && has_worked && !all[0].1.is_wrong_command {
        return None;
    }
    let (times, sessions, error) =
        (count(all.len(), "time"), count(by_session.len(), "session"), &all[0].1.error);
    let mut summary = format!("`{failing}` failed {times} in {sessions}");
    summary += &if error.is_empty() { ".".to_owned() } else { format!(", with \"{error}\".") };
    let mut edits = Vec::new();
    if let Some((line, comes_first, times)) = &remedy {
        let how = if *comes_first {
            format!("It worked after `{line}`")
        } else {
            format!("`{line}` worked instead")
        };
        summary += &format!(" {how} in {times} of them.");
        let item = match comes_first {
            true => format!("Run `{line}` before `{failing}`."),
            false => format!("Run `{line}`, not `{failing}`, which fails here."),
        };
        let is_code = !line.contains('`') && !failing.contains('`');
        let sessions = all.iter().map(|(session, _)| *session);
        edits.extend(
            addition(files, sessions, ("Commands that work here", item), &[line, &failing])
                .filter(|_| is_code),
        );
        if !edits.is_empty() && !comes_first {
            edits.extend(corrections(files, &failing, line));
        }
    }
    let evidence =
        by_session.iter().take(MAX_EVIDENCE).map(|it| it[0].0.cite_at(&it[0].1.place, &it[0].1.command.line));
    let loss = Some(total(all.iter().map(|(_, failure)| failure.loss)));
    Some(Finding {
        loss,
        ..Finding::new(Kind::FailingCommand, summary, evidence.collect()).with_edits(edits)
    })
}

/// Where the instructions themselves give the failing command.
fn corrections(files: &AgentFiles, failing: &str, working: &str) -> Vec<Edit> {
    let mut edits = Vec::new();
    for document in files.of_role(Role::Instructions).filter(|it| it.is_always_on()) {
        let spans = document
            .passages
            .iter()
            .flat_map(|passage| passage.spans.iter().map(move |span| (passage, span)));
        for (passage, span) in spans.filter(|(_, span)| !span.is_link && span.text == failing) {
            if crate::repository::is_recommended(document, passage, span.range.clone()) {
                let (old, new) = (format!("`{failing}`"), format!("`{working}`"));
                edits.push(Edit::new(
                    &document.path,
                    Action::Replace { line: document.line_at(span.range.start), old, new },
                ));
            }
        }
    }
    edits
}
