//! Rules that one agent is sent twice.

use std::collections::BTreeMap;

use lorimer_core::text::one_line;

use crate::agent_files::{AgentFiles, Document, Role};
use crate::edit::{Action, Edit};
use crate::finding::{Finding, Kind};
use crate::markdown::{Form, Passage};
use crate::tree;

/// Words that change nothing in a rule.
const FILLERS: [&str; 9] = ["the", "a", "an", "please", "always", "you", "must", "should", "important"];
/// One of these makes a sentence a rule, and no mere description.
const MODALS: [&str; 7] = ["always", "never", "must", "should", "not", "avoid", "prefer"];
/// And so does one of these at its start.
const IMPERATIVES: &str = "use run keep write add follow make ensure check update commit put format test include \
    document handle validate name import return ask read be only no all every indent lint sort wrap log raise throw \
    catch mark pin place store treat explain describe mention leave remove delete create define declare call start limit";
const FEWEST_WORDS: usize = 3;
const COPIED_RULES: usize = 4;

type Place<'a> = (&'a Document, &'a Passage);

pub(super) fn check(files: &AgentFiles) -> Vec<Finding> {
    let mut documents: Vec<&Document> = files.of_role(Role::Instructions).collect();
    // The copy to keep is the one that applies most widely.
    documents
        .sort_by_key(|it| (it.scope.as_ref().map_or(usize::MAX, String::len), usize::MAX - it.readers.len()));
    let mut rules: BTreeMap<Vec<String>, Vec<Place>> = BTreeMap::new();
    for document in documents {
        for passage in &document.passages {
            if let Some(words) = rule(document, passage) {
                rules.entry(words).or_default().push((document, passage));
            }
        }
    }
    let mut by_files: BTreeMap<Vec<String>, Vec<Finding>> = BTreeMap::new();
    for finding in rules.into_values().filter_map(|places| finding(&places)) {
        let mut files: Vec<String> = finding.evidence.iter().map(|it| it.file.clone()).collect();
        files.dedup();
        by_files.entry(files).or_default().push(finding);
    }
    by_files.into_iter().flat_map(|(files, findings)| as_copy(&files, findings)).collect()
}

/// Files that share many rules are one finding.
fn as_copy(files: &[String], findings: Vec<Finding>) -> Vec<Finding> {
    if files.len() == 1 || findings.len() < COPIED_RULES {
        return findings;
    }
    let summary = format!(
        "{} rules of `{}` are said again in `{}`.",
        findings.len(),
        files[0],
        files[1..].join("`, `")
    );
    let evidence = findings.iter().flat_map(|it| it.evidence.clone()).collect();
    vec![
        Finding::new(Kind::RepeatedRule, summary, evidence)
            .with_edits(findings.into_iter().flat_map(|it| it.edits)),
    ]
}

/// The words that matter in a passage, if it is a rule that stands by itself.
fn rule(document: &Document, passage: &Passage) -> Option<Vec<String>> {
    let text = document.text_of(passage);
    let stands_alone = matches!(passage.form, Form::Paragraph | Form::Item { is_step: false, depth: 1 })
        && !text.trim_end_matches(['*', '_']).ends_with(':')
        && !text.starts_with('`');
    let text = text.to_lowercase().replace('’', "'").replace("don't", "do not");
    let words = text.split_whitespace().map(|word| word.trim_matches(|c| "*_`.,;:!\"()".contains(c)));
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    let is_rule = words.iter().any(|word| MODALS.contains(word))
        || words.first().is_some_and(|first| IMPERATIVES.split_whitespace().any(|it| it == *first));
    let kept = words.iter().filter(|word| !FILLERS.contains(word)).map(|word| (*word).to_owned());
    Some(kept.collect::<Vec<_>>()).filter(|kept| stands_alone && is_rule && kept.len() >= FEWEST_WORDS)
}

fn finding(places: &[Place]) -> Option<Finding> {
    let repeats =
        |first: usize| places[first + 1..].iter().filter(move |later| is_sent_with(places[first].0, later.0));
    let first = (0..places.len()).find(|&first| repeats(first).next().is_some())?;
    let (kept, repeats) = (places[first], repeats(first).collect::<Vec<_>>());
    let cite = |(document, passage): &Place| document.cite(document.lines_of(passage).0, "");
    let removal = |(document, passage): &&Place| {
        let (first, last) = document.lines_of(passage);
        let has_children = document.passages.iter().any(|it| {
            passage.form != Form::Paragraph
                && it.lead_in.is_some_and(|at| std::ptr::eq(&document.passages[at], *passage))
        });
        // Another CLI may read only the copy.
        let is_safe = document.readers.is_subset(&kept.0.readers) && !has_children;
        is_safe.then(|| Edit::new(&document.path, Action::Remove { first, last }))
    };
    let summary =
        format!("\"{}\" is said {} times.", one_line(kept.0.text_of(kept.1), 80), repeats.len() + 1);
    let evidence = [&kept].into_iter().chain(repeats.iter().copied()).map(cite).collect();
    Some(Finding::new(Kind::RepeatedRule, summary, evidence).with_edits(repeats.iter().filter_map(removal)))
}

/// Whether some agent that is sent `later` has been sent `first` too.
fn is_sent_with(first: &Document, later: &Document) -> bool {
    let covers = |scope: &String| tree::ancestors(later.scope.as_deref().unwrap_or("")).any(|it| it == scope);
    std::ptr::eq(first, later)
        || (!first.readers.is_disjoint(&later.readers) && first.scope.as_ref().is_some_and(covers))
}
