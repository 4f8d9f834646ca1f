//! Whether the words around a path or a command say that it exists.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::agent_files::Document;
use crate::markdown::{Form, Passage};

/// How far on each side of a mention its sentence is read.
const REACH: usize = 400;

/// What a text says of the thing that it names, the weakest claim first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Stance {
    /// It is gone, forbidden, optional, elsewhere, or yet to be made.
    Absent,
    /// It illustrates something, and may be invented.
    Example,
    Named,
    /// The reader is sent to it.
    Directed,
}

fn words(pattern: &str) -> Option<Regex> {
    Regex::new(&format!(r"(?i)\b(?:{pattern})(?:\b|\s|$)")).ok()
}

/// In a heading or a lead-in, or anywhere in the sentence.
static ABSENT: LazyLock<Option<Regex>> = LazyLock::new(|| {
    words(
        r"removed|deleted|retired|dropped|gone|no longer|former(?:ly)?|previous(?:ly)?|used to (?:be|live)|renamed|replaced|replaces|superseded|merged into|moved|obsolete|deprecated|histor(?:y|ical)|changelog|recent changes|(?:does|do|did|may)(?: not|n[’']t) (?:yet )?exist|not yet|(?:if|when|where|unless)(?: \S+){0,3} (?:exists?|present|available|missing|absent|needed)|optional(?:ly)?|planned|proposed|future|roadmap|todo|to be (?:created|added|written)|will (?:be|live|go|contain|hold)|git-?ignored|untracked|not (?:committed|tracked|checked in)|local[- ]only|upstream|downstream|sibling|(?:other|another|separate|external|their|that|private|parent|target|consumer|consuming|user[’']?s?|generated|scaffolded) (?:\S+ )?(?:repo|repos|repository|project|projects|checkout)|_ (?:repo|repository|branch)",
    )
});
/// Before the mention.
static FORBIDDEN_OR_MADE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    words(
        r"no|not|never|don[’']t|avoid|instead|rather than|without|was|were|old|legacy|creat(?:e|es|ed|ing)|add(?:ing)? (?:a|an|new)|new|generat(?:e|es|ed|ing)|writ(?:e|es|ten|ing)|sav(?:e|es|ed|ing)|outputs?|emits?|produc(?:e|es|ed)|scaffolds?|mkdir|touch|cop(?:y|ies|ied)|renam(?:e|ing)|mov(?:e|ing)|split|extract|branch(?:es)?",
    )
});
/// Just after it.
static MADE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    words(
        r"(?:auto-?)?generated|created|written (?:by|at|on)|produced by|build (?:output|artifacts?)|at runtime|was|were|would",
    )
});
static EXAMPLE: LazyLock<Option<Regex>> = LazyLock::new(|| {
    words(
        r"e\.g\.?,?|eg|i\.e\.|ex:|examples?|for instance|such as|like|say|suppose|samples?|templates?|naming|named|becomes?|maps? to|good|bad|wrong|put|place|go(?:es)? (?:in|under|to)|belongs?|add|adding",
    )
});
static DIRECTED: LazyLock<Option<Regex>> = LazyLock::new(|| {
    words(
        r"see|read|run|consult|refer to|check|follow|open|edit|update|lives?|located|defined|documented|described|(?:is|are) (?:in|at|under)",
    )
});

fn has(pattern: &Option<Regex>, text: &str) -> bool {
    pattern.as_ref().is_some_and(|pattern| pattern.is_match(text))
}

/// Of the mention at `range`, in `passage`.
pub(super) fn stance(document: &Document, passage: &Passage, range: Range<usize>) -> Stance {
    let text = &document.text;
    let (before, after) = if passage.is_code() {
        // Only a comment on the line, or the nearest one above, speaks of it.
        let line = document.line_at(range.start);
        let above = (document.lines_of(passage).0..line).rev().take(3).map(|line| document.line(line).trim());
        let above = above.take_while(|line| !line.is_empty()).find(|line| line.starts_with('#'));
        let after = text[range.end..].lines().next().unwrap_or_default();
        let after = after.split_once(['#', '←', '(']).map_or("", |(_, comment)| comment);
        (above.unwrap_or_default().to_owned(), after.to_owned())
    } else {
        let start = text.floor_char_boundary(range.start.saturating_sub(REACH));
        let before = passage.prose(text, start..range.start);
        let after = passage.prose(text, range.end..text.floor_char_boundary(range.end + REACH));
        (sentences(&before).pop().unwrap_or_default(), sentences(&after).swap_remove(0))
    };
    let lead_in = passage.lead_in.map(|place| &document.passages[place]).filter(|it| !it.is_code());
    let lead_in = lead_in.map(|it| (it, it.prose(text, it.range.clone())));
    let lead_in = lead_in
        .filter(|(it, prose)| it.form != Form::Paragraph || prose.trim_end_matches('*').ends_with(':'));
    let lead_in = lead_in.and_then(|(_, prose)| sentences(&prose).pop()).unwrap_or_default();
    // The title speaks of the whole project.
    let headings = passage.headings[usize::from(passage.headings.len() > 1)..].join(". ");
    let near: String = after.split_whitespace().take(6).flat_map(|word| [word, " "]).collect();

    // A comment such as "Generate the client" says what a command does, and nothing of whether it exists.
    // In "Before you write code, read …", only the last clause is about the mention.
    let clause = before.rsplit([',', ';']).next().filter(|clause| has(&DIRECTED, clause)).unwrap_or(&before);
    let is_made =
        !passage.is_code() && (has(&FORBIDDEN_OR_MADE, clause) || has(&FORBIDDEN_OR_MADE, &lead_in));
    if is_made
        || has(&MADE, &near)
        || [&before, &after, &lead_in, &headings].iter().any(|it| has(&ABSENT, it))
    {
        Stance::Absent
    } else if [&before, &lead_in, &headings].iter().any(|it| has(&EXAMPLE, it))
        || [&before, &near].iter().any(|it| it.contains(['❌', '✅', '→']) || it.contains("->"))
    {
        Stance::Example
    } else if has(&DIRECTED, &before) {
        Stance::Directed
    } else {
        Stance::Named
    }
}

/// At least one, which may be empty.
fn sentences(prose: &str) -> Vec<String> {
    let prose = prose.replace('\n', " ").replace("e.g. ", "e.g., ").replace("E.g. ", "e.g., ");
    prose.replace("i.e. ", "").replace("etc. ", "").split(". ").map(str::to_owned).collect()
}
