//! Facts that the agent hunts for in one session after another, though nobody asked about them.

use std::collections::{BTreeMap, BTreeSet};

use lorimer_core::text::count;
use lorimer_transcripts::calls;

use super::belonging::relative;
use super::events::{Event, total};
use super::{HABIT, MAX_EVIDENCE, Place, Session, addition, commonest};
use crate::agent_files::AgentFiles;
use crate::finding::{Finding, Kind, Loss};
use crate::tree::{self, Tree};

/// Words of a pattern that say what sort of thing is sought, and not which.
const GENERIC: &str = "def class function func fn const let var pub export import from async struct enum interface type impl \
    use return todo fixme src lib test tests spec agents claude readme json yaml yml toml tsx jsx txt java html css cpp mjs";
const MAX_TERMS: usize = 20;

/// Searches that follow each other, and the file in which they ended.
pub(super) struct Hunt {
    searches: Vec<Search>,
    found: Option<String>,
    /// The agent only read that file, so it held a fact and was not the work itself.
    is_reference: bool,
}

struct Search {
    place: Place,
    pattern: String,
    /// The names in its pattern.
    terms: Vec<String>,
    cost: Loss,
}

/// The words of a pattern that matter, for each of its alternatives.
fn terms(pattern: &str) -> Vec<String> {
    let plain =
        ["\\b", "\\s", "\\w", "\\d"].iter().fold(pattern.to_owned(), |text, class| text.replace(class, " "));
    let term = |alternative: &str| {
        let words = alternative
            .split(|c: char| !c.is_alphanumeric() && !"_-".contains(c))
            .map(|it| it.trim_matches('-'));
        let is_telling = |word: &&str| {
            word.len() > 2 && !GENERIC.split_whitespace().any(|it| it.eq_ignore_ascii_case(word))
        };
        Some(words.filter(is_telling).collect::<Vec<_>>().join(" ")).filter(|term| term.len() > 3)
    };
    plain.split('|').filter_map(term).take(MAX_TERMS).collect()
}

/// `asked` is what the user wrote, in lower case.
pub(super) fn in_events(events: &[Event], asked: &str, folder: Option<&str>, tree: &Tree) -> Vec<Hunt> {
    let (mut hunts, mut searches, mut outputs) = (Vec::new(), Vec::new(), Vec::new());
    let edited: Vec<String> =
        events.iter().filter(|it| it.is_edit()).map(|it| format!("{:?}", it.call.arguments)).collect();
    let in_tree = |path: &str| {
        let path = relative(path, folder)?;
        let mut same = tree.ending_in(&path).filter(|it| tree.files.contains(*it));
        if tree.files.contains(&path) {
            Some(path.clone())
        } else {
            same.next().filter(|_| same.next().is_none()).map(str::to_owned)
        }
    };
    for event in events.iter().map(Some).chain([None]) {
        if let Some((event, patterns)) =
            event.map(|it| (it, calls::searches(it.call))).filter(|it| !it.1.is_empty())
        {
            let mut terms: Vec<String> = patterns.iter().flat_map(|pattern| terms(pattern)).collect();
            let is_for_task = terms.iter().any(|term| {
                term.split(' ').all(|word| asked.contains(&word.to_lowercase())) && is_name(term)
            });
            terms.dedup();
            if !terms.is_empty() && !is_for_task {
                let pattern = patterns[0].chars().take(200).collect();
                searches.push(Search { place: event.place.clone(), pattern, terms, cost: event.cost });
                outputs.push(event.output);
            }
            continue;
        }
        // A guess at a path that is not there does not end a hunt.
        if searches.is_empty() || event.is_some_and(|it| it.failed) {
            continue;
        }
        let read =
            event.into_iter().flat_map(|it| calls::files_read(it.call)).filter_map(|path| in_tree(&path));
        let mut read = read.filter(|path| outputs.iter().any(|output| output.contains(tree::name(path))));
        let found = read.next().or_else(|| {
            let lines = outputs.last()?.lines().take(50);
            let listed: BTreeSet<String> =
                lines.filter_map(|line| in_tree(line.split(':').next()?.trim())).collect();
            listed.first().cloned().filter(|_| listed.len() == 1)
        });
        let is_reference = found.as_deref().map(tree::name).is_some_and(|name| {
            !asked.contains(&name.to_lowercase()) && !edited.iter().any(|arguments| arguments.contains(name))
        });
        hunts.push(Hunt { searches: std::mem::take(&mut searches), found, is_reference });
        outputs.clear();
    }
    hunts
}

/// A request that holds such a term names the very thing, and does not just share a word with it.
fn is_name(term: &str) -> bool {
    term.len() > 4 || term.contains('_')
}

/// What several hunts have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Sought<'a> {
    /// In lower case.
    Term(String),
    File(&'a str),
}

type Sighting<'a> = (&'a Session, &'a Hunt, &'a Search);

pub(super) fn check(tree: &Tree, files: &AgentFiles, sessions: &[Session]) -> Vec<Finding> {
    let mut groups: BTreeMap<Sought, Vec<Sighting>> = BTreeMap::new();
    for (session, hunt) in sessions.iter().flat_map(|it| it.hunts.iter().map(move |hunt| (it, hunt))) {
        // One search that leads to a file is how any file is found.
        let file = hunt.found.as_deref().filter(|_| hunt.is_reference && hunt.searches.len() > 1);
        for search in &hunt.searches {
            let terms: BTreeSet<String> = search.terms.iter().map(|term| term.to_lowercase()).collect();
            for sought in terms.into_iter().map(Sought::Term).chain(file.map(Sought::File)) {
                groups.entry(sought).or_default().push((session, hunt, search));
            }
        }
    }
    let spread = |all: &[Sighting]| all.chunk_by(|a, b| a.0.id == b.0.id).count();
    let mut groups: Vec<_> = groups.into_iter().filter(|(_, all)| spread(all) >= HABIT).collect();
    groups.sort_by_key(|(_, all)| std::cmp::Reverse((spread(all), all.len())));
    // Each search is charged to one finding.
    let (mut charged, mut findings) = (BTreeSet::new(), Vec::new());
    for (sought, mut all) in groups {
        all.retain(|(_, _, search)| !charged.contains(&std::ptr::from_ref(*search)));
        if spread(&all) >= HABIT {
            charged.extend(all.iter().map(|(_, _, search)| std::ptr::from_ref(*search)));
            findings.push(finding(tree, files, &sought, &all));
        }
    }
    findings
}

fn finding(tree: &Tree, files: &AgentFiles, sought: &Sought, all: &[Sighting]) -> Finding {
    let by_session: Vec<_> = all.chunk_by(|a, b| a.0.id == b.0.id).collect();
    let found = commonest(
        by_session.iter().filter_map(|it| it.iter().find_map(|(_, hunt, _)| hunt.found.as_deref())),
    );
    let found = found.filter(|(_, times)| 2 * times >= by_session.len()).map(|(file, _)| file);
    let held = found.map(|file| format!("{file}\n{}", tree.text(file)).to_lowercase()).unwrap_or_default();
    let is_held = |term: &str| term.split(' ').all(|word| held.contains(&word.to_lowercase()));
    let terms = all.iter().flat_map(|(_, _, search)| &search.terms).map(String::as_str);
    let terms =
        terms.filter(|term| if let Sought::Term(own) = sought { term.to_lowercase() == *own } else { true });
    let term = commonest(terms.clone().filter(|term| is_held(term)))
        .or_else(|| commonest(terms))
        .map_or("", |it| it.0);
    let what = if matches!(sought, Sought::File(_)) {
        format!("`{term}` and the like")
    } else {
        format!("`{term}`")
    };
    let (times, sessions) = (count(all.len(), "time"), count(by_session.len(), "session"));
    let place = found.map(|file| format!(", and found it in `{file}`")).unwrap_or_default();
    let summary = format!("The agent searched for {what} {times} in {sessions}{place}.");
    // The file may have changed since, so what is proposed is checked against today's.
    let edit = found.filter(|file| is_held(term) && !file.contains('`')).and_then(|file| {
        let item = format!("For `{term}`, look in `{file}`.");
        addition(files, all.iter().map(|it| it.0), ("Where things are", item), &[file])
    });
    let evidence =
        by_session.iter().take(MAX_EVIDENCE).map(|it| it[0].0.cite_at(&it[0].2.place, &it[0].2.pattern));
    let loss = Some(total(all.iter().map(|(_, _, search)| search.cost)));
    Finding { loss, ..Finding::new(Kind::RepeatedSearch, summary, evidence.collect()).with_edits(edit) }
}
