//! Finds answers and task-specific text that a candidate has copied from the search split.
//!
//! The held-out test is what makes copying pointless. This screen keeps a copy from using up the budget and taking the
//! lead, so it favours precision over recall: labels, shared wording and round numbers never count.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use lorimer_core::harness::Harness;
use lorimer_core::task::Task;

use crate::Project;

/// This many words in a row from a task are a copy.
const RUN: usize = 8;
/// The same for scripts with no spaces, where each character is taken as a word.
const UNSPACED_RUN: usize = 14;
/// A whole input or target is a copy from this many words up.
const WHOLE: usize = 5;
/// Wording found in more tasks than this belongs to their template.
const SHARED: usize = 2;
/// The most words between a `Cue` and its task's answer. `NEAR_CODE` is the same for a `Code`.
const NEAR_CUE: usize = 16;
const NEAR_CODE: usize = 3;

/// How strongly a phrase from a task indicates a leak.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum LeakStrength {
    /// A short number. It is a leak only with the task's answer right after it, and if chance is unlikely.
    Code,
    /// A phrase that identifies the task. It is a leak if the task's answer is nearby.
    Cue,
    /// A leak by itself.
    Copy,
}

/// An index of the search tasks' text, against which candidates are checked.
pub struct Screen<'a> {
    project: &'a Project,
    /// The search tasks that hold each phrase, by its hash. Made on first use.
    index: OnceCell<HashMap<u64, Vec<(usize, LeakStrength)>>>,
}

pub(super) struct Leak<'a> {
    pub file: String,
    pub text: String,
    pub task: &'a Task,
}

impl<'a> Screen<'a> {
    pub fn new(project: &'a Project) -> Self {
        Self { project, index: OnceCell::new() }
    }

    /// Whether a piece of advice would be a leak, were it in the harness.
    pub fn flags(&self, text: &str) -> bool {
        let own = &self.project.harness;
        self.find(own, &own.with("advice", text)).is_some()
    }

    /// The first leak in `candidate`. Text found in any file of the user's own `baseline` never counts.
    pub(super) fn find(&self, baseline: &Harness, candidate: &Harness) -> Option<Leak<'a>> {
        let own = OnceCell::new();
        let is_own = |phrase: &[String]| {
            let texts = || {
                baseline.files().values().filter_map(|file| Some(words(&file.text()?))).collect::<Vec<_>>()
            };
            own.get_or_init(texts).iter().any(|text| holds(text, phrase))
        };
        baseline.changed_paths(candidate).into_iter().find_map(|path| {
            let text = words(&candidate.text(path)?);
            let (phrase, task) = self.find_in(&text, is_own)?;
            Some(Leak { file: path.to_owned(), text: phrase.join(" "), task: &self.project.search[task] })
        })
    }

    fn find_in<'t>(
        &self,
        text: &'t [String],
        is_own: impl Fn(&[String]) -> bool,
    ) -> Option<(&'t [String], usize)> {
        let (index, mut coded) = (self.index.get_or_init(|| index(self.project)), HashSet::new());
        for length in [UNSPACED_RUN].into_iter().chain((1..=RUN).rev()) {
            for (start, phrase) in text.windows(length).enumerate() {
                for &(task, sign) in
                    index.get(&hash(phrase)).filter(|it| it.len() <= SHARED).into_iter().flatten()
                {
                    let answer = words(&self.project.search[task].hidden.target);
                    let after = |reach: usize| {
                        &text[start + length..text.len().min(start + length + reach + answer.len())]
                    };
                    let before = &text[start.saturating_sub(NEAR_CUE + answer.len())..start];
                    let leaks = match sign {
                        LeakStrength::Copy => true,
                        LeakStrength::Cue => holds(after(NEAR_CUE), &answer) || holds(before, &answer),
                        LeakStrength::Code if holds(after(0), &answer) && answer.concat().len() > 3 => true,
                        // One such pair may be chance. A table of answers has more.
                        LeakStrength::Code => {
                            holds(after(NEAR_CODE - 1), &answer) && coded.insert(task) && coded.len() > 1
                        }
                    };
                    if leaks && !is_own(phrase) {
                        return Some((phrase, task));
                    }
                }
            }
        }
        None
    }
}

fn index(project: &Project) -> HashMap<u64, Vec<(usize, LeakStrength)>> {
    let mut answers: HashMap<&str, usize> = HashMap::new();
    project.search.iter().for_each(|task| *answers.entry(&task.hidden.target).or_default() += 1);
    let mut index: HashMap<u64, Vec<(usize, LeakStrength)>> = HashMap::new();
    for (number, task) in project.search.iter().enumerate() {
        let mut add = |phrase: &[String], sign: LeakStrength| {
            let tasks = index.entry(hash(phrase)).or_default();
            match tasks.iter().position(|(task, _)| *task == number) {
                Some(place) => tasks[place].1 = sign.max(tasks[place].1),
                None if tasks.len() <= SHARED => tasks.push((number, sign)),
                None => {}
            }
        };
        let (input, target) = (words(&task.visible.input), &task.hidden.target);
        let is_label = answers[target.as_str()] > SHARED || project.pool(&task.set).labels().contains(target);
        let answer = words(if is_label { "" } else { target });
        for text in [&input, &answer] {
            let unspaced = text.iter().any(|word| word.chars().all(is_unspaced));
            let run = if unspaced { UNSPACED_RUN } else { RUN };
            text.windows(run).for_each(|phrase| add(phrase, LeakStrength::Copy));
            if (WHOLE..=RUN).contains(&text.len()) {
                add(text, LeakStrength::Copy);
            }
        }
        answer
            .windows(1)
            .filter(|word| is_identifier(&word[0]))
            .for_each(|word| add(word, LeakStrength::Copy));
        input
            .windows(2)
            .filter(|pair| is_identifier(&pair[1]))
            .for_each(|pair| add(pair, LeakStrength::Copy));
        for word in
            input.windows(1).filter(|word| word[0].len() >= 3 && has_digit(&word[0]) && !is_round(&word[0]))
        {
            add(word, if is_identifier(&word[0]) { LeakStrength::Cue } else { LeakStrength::Code });
        }
        // A few plain words beside a label are a keyword rule, which is a fair thing to write.
        if (2..WHOLE).contains(&input.len()) && (!is_label || input.iter().any(|word| has_digit(word))) {
            add(&input, LeakStrength::Cue);
        }
        // If the answer is distinctive, two words of the input beside it are enough for a leak.
        if answer.concat().len() >= 3 && !is_round(&answer.concat()) && !holds(&input, &answer) {
            let says_much = |word: &String| word.len() >= 4 || has_digit(word);
            input
                .windows(2)
                .filter(|pair| pair.iter().all(says_much))
                .for_each(|pair| add(pair, LeakStrength::Cue));
        }
    }
    index
}

/// Lower-case words. A decimal is one word, and so is each character of a script that has no spaces.
fn words(text: &str) -> Vec<String> {
    let (mut words, mut word, mut chars) = (Vec::new(), String::new(), text.chars().peekable());
    while let Some(c) = chars.next() {
        let in_number = c == '.'
            && word.ends_with(|c: char| c.is_ascii_digit())
            && chars.peek().is_some_and(char::is_ascii_digit);
        if in_number || (c.is_alphanumeric() && !is_unspaced(c)) {
            word.extend(c.to_lowercase());
        } else {
            words.extend([std::mem::take(&mut word), if is_unspaced(c) { c.into() } else { String::new() }]);
        }
    }
    words.into_iter().chain([word]).filter(|word| !word.is_empty()).collect()
}

/// Thai, Lao, kana and Han.
fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{e01}'..='\u{edf}' | '\u{3041}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}')
}

fn holds(text: &[String], phrase: &[String]) -> bool {
    !phrase.is_empty() && text.windows(phrase.len()).any(|part| part == phrase)
}

fn hash(phrase: &[String]) -> u64 {
    let mut hasher = DefaultHasher::new();
    phrase.hash(&mut hasher);
    hasher.finish()
}

fn has_digit(word: &str) -> bool {
    word.chars().any(|c| c.is_ascii_digit())
}

/// An order number or a code, as against a year, a limit, a constant, or a name such as `sha256`.
fn is_identifier(word: &str) -> bool {
    let digits = word.chars().filter(char::is_ascii_digit).count();
    let names_a_standard = word.starts_with("iso") || word.starts_with("rfc");
    word.len() >= 5 && digits >= 4 && !word.contains('.') && !is_round(word) && !names_a_standard
}

fn is_round(word: &str) -> bool {
    word.parse::<u64>().is_ok_and(|number| number.is_multiple_of(100) || number.is_power_of_two())
}
