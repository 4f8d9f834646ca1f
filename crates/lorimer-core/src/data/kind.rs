//! Tells from some targets what kind of answer they are, and so how they should be graded.

use std::collections::{BTreeSet, HashMap, HashSet};

use regex::Regex;
use serde_json::Value;

use super::labels;
use super::text::{mostly, number};
use crate::answer::{self, essence, list_items, split_labels};

/// What marks the end of a worked answer.
const FINAL_ANSWERS: [&str; 2] = [r"####\s*(.+)", r"(?i)(?:final answer:|the answer is)\s*(.+?)\.?\s*$"];
/// A longer answer can be put in other words. The second limit is for scripts that have no spaces.
const SHORT_ANSWER_WORDS: usize = 4;
const SHORT_ANSWER_CHARS: usize = 15;
/// Words of a column's name that say what its lists are.
const NAMES_OF_ALTERNATIVES: [&str; 7] =
    ["ideal", "answers", "accepted", "acceptable", "aliases", "references", "synonyms"];
const NAMES_OF_SETS: [&str; 5] = ["labels", "tags", "categories", "intents", "topics"];

/// What a file's targets are.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Sorted, and drawn from the whole file.
    Labels(Vec<String>),
    /// Any number of labels, in any order.
    LabelSets,
    Choice,
    Number,
    Json,
    /// A short answer, or a list of acceptable ones.
    Text,
    /// Text whose case or punctuation is what the task is about.
    Verbatim,
    /// Sentences or code, for which other words would do, or a description of a good answer.
    Prose,
    /// promptfoo's. Some may need a judge.
    Assertions {
        needs_judge: bool,
    },
}

/// A row's question and its target, which is not blank.
pub struct Sample {
    pub input: String,
    pub target: String,
}

impl Kind {
    /// The kind, and the pattern that cuts the target out of a worked answer. `name` is the words of their column's name.
    pub(super) fn of(samples: &[Sample], name: &[String]) -> (Self, Option<String>) {
        for pattern in FINAL_ANSWERS.into_iter().filter_map(|pattern| Regex::new(pattern).ok()) {
            let cut = |it: &Sample| {
                let target = pattern.captures(&it.target)?.get(1)?.as_str().trim().to_owned();
                Some(Sample { input: it.input.clone(), target })
            };
            // A Markdown heading also starts with hashes, but more text follows it.
            let is_at_end =
                |it: &Sample| pattern.find(&it.target).is_some_and(|m| m.end() >= it.target.trim_end().len());
            if let Some(answers) = samples.iter().map(cut).collect::<Option<Vec<_>>>()
                && mostly(samples, is_at_end)
            {
                return (Self::of_answers(&answers, name), Some(pattern.as_str().to_owned()));
            }
        }
        (Self::of_answers(samples, name), None)
    }

    fn of_answers(samples: &[Sample], name: &[String]) -> Self {
        let is_named = |names: &[&str]| name.iter().any(|word| names.contains(&word.as_str()));
        let is_json = |it: &Sample| {
            it.target.starts_with(['{', '[']) && serde_json::from_str::<Value>(&it.target).is_ok()
        };
        if !is_named(&NAMES_OF_ALTERNATIVES) && are_label_sets(samples, is_named(&NAMES_OF_SETS)) {
            return Self::LabelSets;
        }
        if let Some(labels) = labels::of(samples.iter().map(|it| it.target.as_str())) {
            return Self::Labels(labels);
        }
        let are_lists = mostly(samples, |it| list_items(&it.target).is_some());
        if mostly(samples, is_json)
            && !(are_lists && (is_named(&NAMES_OF_ALTERNATIVES) || are_alternatives(samples)))
        {
            return Self::Json;
        }
        if mostly(samples, |it| answer::accepted(&it.target).iter().all(|it| number(it).is_some())) {
            return Self::Number;
        }
        if hang_on_form(samples) {
            return Self::Verbatim;
        }
        let is_letter_work = 2 * samples.iter().filter(|it| respells_input(it)).count() > samples.len();
        if !is_letter_work && 4 * samples.iter().filter(|it| is_prose(it)).count() >= samples.len() {
            Self::Prose
        } else {
            Self::Text
        }
    }
}

/// Whether some targets hold several labels, which other targets have in other company.
fn are_label_sets(samples: &[Sample], is_named_so: bool) -> bool {
    if samples
        .iter()
        .any(|it| it.target.contains(['\n', '{']) || number(&it.target).is_some() && it.target.contains(','))
    {
        return false;
    }
    let sets: Vec<BTreeSet<String>> =
        samples.iter().map(|it| split_labels(&it.target).into_iter().collect()).collect();
    let distinct: HashSet<&BTreeSet<String>> = sets.iter().collect();
    let mut uses = HashMap::<&str, usize>::new();
    distinct.iter().copied().flatten().for_each(|label| *uses.entry(label).or_default() += 1);
    let in_company: Vec<&String> = distinct.iter().copied().filter(|set| set.len() > 1).flatten().collect();
    let recurring = in_company.iter().filter(|label| uses[label.as_str()] > 1).count();
    let is_label =
        |label: &&str| label.split_whitespace().count() <= SHORT_ANSWER_WORDS && number(label).is_none();
    // Ordinary text has commas too, and few answers have a semicolon.
    let has_semicolons = samples.iter().any(|it| it.target.contains([';', '|']) && !it.target.ends_with(';'));
    let are_shared = if has_semicolons {
        uses.len() * 3 <= sets.iter().map(BTreeSet::len).sum::<usize>() * 2 || recurring > 0
    } else {
        5 * recurring >= 4 * in_company.len()
    };
    let are_rearranged = mostly(samples, is_from_input) && sets.iter().all(|set| set.len() > 1);
    !in_company.is_empty() && uses.keys().all(is_label) && (is_named_so || (are_shared && !are_rearranged))
}

/// Whether lists hold wordings of one answer. Numbers, and items picked out of the input, make up one answer together.
fn are_alternatives(samples: &[Sample]) -> bool {
    let has_several = |it: &&Sample| answer::accepted(&it.target).len() > 1;
    let is_one_answer = |it: &&Sample| {
        is_from_input(it) || answer::accepted(&it.target).iter().all(|item| number(item).is_some())
    };
    let several: Vec<&Sample> = samples.iter().filter(has_several).collect();
    samples.iter().all(|it| it.target != "[]")
        && 2 * several.iter().copied().filter(is_one_answer).count() <= several.len()
}

/// Whether every word of the target is in the input, as when the task is to sort or to quote.
fn is_from_input(sample: &Sample) -> bool {
    let given: HashSet<String> = answer::words(&sample.input).into_iter().collect();
    answer::words(&sample.target).iter().all(|word| given.contains(word))
}

/// Whether overlooking case and punctuation would pass an agent that repeats its input, or leave nothing to compare.
fn hang_on_form(samples: &[Sample]) -> bool {
    let hangs = |it: &&Sample| {
        let target = essence(&it.target);
        !target.chars().any(char::is_alphanumeric)
            || essence(&it.input).ends_with(&target) && 2 * it.target.len() > it.input.len()
    };
    2 * samples.iter().filter(hangs).count() > samples.len()
}

/// Whether the target's words are as long, one by one, as a run of the input's, read forwards or backwards. Such a
/// target is a cipher or a reversal, whose every letter counts.
fn respells_input(sample: &Sample) -> bool {
    let lengths = |text: &str| -> Vec<usize> {
        text.split_whitespace()
            .map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()).chars().count())
            .collect()
    };
    let target = answer::accepted(&sample.target).swap_remove(0);
    let (given, forwards) = (lengths(&sample.input), lengths(&target));
    let backwards: Vec<usize> = forwards.iter().rev().copied().collect();
    let is_in_input = |run: &[usize]| given.windows(run.len()).any(|window| window == run);
    forwards.len() > 2
        && !sample.input.contains(&target)
        && (is_in_input(&forwards) || is_in_input(&backwards))
}

fn is_prose(sample: &Sample) -> bool {
    let is_long = |answer: &String| {
        let unspaced =
            answer.split_whitespace().filter(|run| !run.is_ascii()).map(|run| answer::words(run).len());
        // A row of numbers or signs has no other wording.
        let words =
            answer.split_whitespace().filter(|word| word.chars().filter(|c| c.is_alphabetic()).count() > 1);
        (answer.split_whitespace().count() > SHORT_ANSWER_WORDS && words.count() > 2)
            || unspaced.sum::<usize>() > SHORT_ANSWER_CHARS
    };
    // A long quotation could begin or end elsewhere, but a rearrangement has one right form.
    let is_rearranged = is_from_input(sample)
        && !sample.input.contains(sample.target.trim_end_matches('.'))
        && 3 * sample.target.len() > sample.input.len();
    answer::accepted(&sample.target).iter().all(is_long) && !is_rearranged
}
