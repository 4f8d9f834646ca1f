//! What can be found from the repository alone.
//!
//! A false finding costs more than a missed one, so each check passes over whatever has an innocent reading.

mod commands;
mod context;
mod diagram;
mod mentions;
mod path_names;
mod paths;
mod repeats;
pub(crate) mod skills;
pub(crate) mod tokens;

use std::ops::Range;

use crate::agent_files::{AgentFiles, Document};
use crate::edit::{Action, Edit};
use crate::finding::Finding;
use crate::markdown::{Form, Passage};
use crate::tree::Tree;

/// A line with more words than this before what it names says more than where that is.
const POINTER_WORDS: usize = 6;
/// A command with one of these does more than one thing.
const JOINERS: [char; 4] = ['&', '|', ';', '\\'];
/// A comment with one of these says more than what its command does.
const RULE_WORDS: [&str; 7] = ["always", "never", "must", "not", "don't", "only", "before"];
/// Of one file.
const MAX_MENTIONS: usize = 3000;

/// A harness folder's text is about its tasks' files, which are not here, so its paths and commands are not checked.
pub(crate) fn check(
    tree: &Tree,
    files: &AgentFiles,
    is_harness: bool,
    warnings: &mut Vec<String>,
) -> Vec<Finding> {
    let mut findings =
        [skills::check(tree, files), tokens::cut_off(tree, files), repeats::check(files)].concat();
    findings.extend(paths::broken_links(tree, files));
    if !is_harness {
        let mut mentions = Vec::new();
        for document in &files.documents {
            let own = mentions::of(document);
            if own.len() > MAX_MENTIONS {
                warnings.push(format!(
                    "only the first {MAX_MENTIONS} code spans, links and commands of {} are checked",
                    document.path
                ));
            }
            mentions.extend(own.into_iter().take(MAX_MENTIONS));
        }
        findings.extend(commands::check(tree, &mentions));
        findings.extend(paths::check(tree, &mentions));
        findings.extend(paths::missing_hooks(tree));
    }
    findings
}

/// Whether the words around a command tell the reader to run it, and do not warn of it.
pub(crate) fn is_recommended(document: &Document, passage: &Passage, range: Range<usize>) -> bool {
    context::stance(document, passage, range) >= context::Stance::Named
}

/// Takes out a line that does nothing but point to the thing at `offset`. Any other is left for a person to reword.
fn removal(document: &Document, passage: &Passage, offset: usize) -> Option<Edit> {
    let (line, text) = (document.line_at(offset), &document.text);
    let is_alone = if passage.is_code() {
        let (code, comment) = document.line(line).split_once(" #").unwrap_or((document.line(line), ""));
        let comment = comment.to_lowercase();
        let is_rule = comment.split_whitespace().count() > POINTER_WORDS
            || comment.split([' ', ',', '(']).any(|word| RULE_WORDS.contains(&word));
        let is_continued = line > 1 && document.line(line - 1).ends_with('\\');
        let is_only_line = document.text_of(passage).trim().lines().count() == 1;
        !(code.contains(JOINERS) || is_rule || is_continued || is_only_line)
    } else {
        let prose = passage.prose(text, passage.range.clone());
        let is_lead_in = |other: &Passage| {
            other.lead_in.is_some_and(|lead_in| std::ptr::eq(&document.passages[lead_in], passage))
                && (passage.form != Form::Paragraph || prose.ends_with(':'))
        };
        let outer = passage.spans.iter().filter(|span| !span.range.contains(&offset));
        let inner = passage.spans.iter().find(|span| span.range.contains(&offset));
        let others = outer.filter(|span| inner.is_none_or(|inner| !inner.range.contains(&span.range.start)));
        matches!(passage.form, Form::Paragraph | Form::Item { is_step: false, .. } | Form::Row)
            && document.lines_of(passage) == (line, line)
            && others.count() == 0
            && inner.is_none_or(|inner| !inner.text.contains(JOINERS))
            && !prose.trim_end().contains(". ")
            && passage.prose(text, 0..offset).split_whitespace().count() <= POINTER_WORDS
            && !document.passages.iter().any(is_lead_in)
    };
    is_alone.then(|| Edit::new(&document.path, Action::Remove { first: line, last: line }))
}
