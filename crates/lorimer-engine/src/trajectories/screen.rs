//! Keeps the test split out of imported trajectories. A trajectory wrongly left out costs little, and a test task that
//! an editor has read voids the verdict, so this errs on the side of leaving out.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs;

use lorimer_core::atif::Source;
use lorimer_core::decode;
use lorimer_core::task::Task;
use lorimer_transcripts::{Format, Transcript};
use serde_json::Value;

use super::words::Words;
use crate::Project;

/// Texts are compared by runs of this many words.
const RUN: usize = 8;
/// A shorter input turns up by chance, and counts only as a whole line.
const SHORTEST: usize = 3;
/// A run of words found in more test tasks than this belongs to their template.
const SHARED: usize = 2;
/// A larger file of a solution was generated.
const MAX_SOLUTION_BYTES: u64 = 1 << 20;
/// The top bits of a hash that pick its place in [`Screen::may_be_sought`].
const FILTER_BITS: u32 = 20;

pub(super) struct Screen {
    /// For each input and long target of the test split, the hashes of the phrases specific to it.
    marks: Vec<Vec<u64>>,
    /// The same for each file that a test task's solution changes. Only what the agent wrote is held against these:
    /// any later session may have read that file.
    fixes: Vec<Vec<u64>>,
    sought: HashSet<u64>,
    /// Answers for nearly every phrase of a transcript, far sooner than `sought` would.
    may_be_sought: Vec<bool>,
    lengths: BTreeSet<usize>,
    inputs: HashSet<u64>,
}

impl Screen {
    pub fn new(project: &Project) -> Self {
        let texts = |task: &Task| [Words::of(&task.visible.input), Words::of(&task.hidden.target)];
        let runs =
            |task: &Task| -> HashSet<u64> { texts(task).iter().flat_map(|text| text.runs(RUN)).collect() };
        let open: HashSet<u64> = project.search.iter().flat_map(runs).collect();
        let mut holders: HashMap<u64, usize> = HashMap::new();
        project.test.iter().flat_map(runs).for_each(|run| *holders.entry(run).or_default() += 1);

        let (mut marks, mut lengths, mut inputs) = (Vec::new(), BTreeSet::from([RUN]), HashSet::new());
        for [input, target] in project.test.iter().map(texts) {
            let own = |text: &Words| -> Vec<u64> {
                text.runs(RUN).filter(|run| !open.contains(run) && holders[run] <= SHARED).collect()
            };
            let (mut of_input, whole) = (own(&input), input.whole());
            if of_input.is_empty() && input.count() >= SHORTEST {
                of_input.extend(whole);
                lengths.insert(input.count());
            }
            marks.extend([of_input, own(&target)].into_iter().filter(|phrases| !phrases.is_empty()));
            inputs.extend(whole);
        }
        let fixes: Vec<Vec<u64>> = project.test.iter().filter_map(fixes).flatten().collect();
        let sought: HashSet<u64> = marks.iter().chain(&fixes).flatten().copied().collect();
        let mut may_be_sought = vec![false; 1 << FILTER_BITS];
        sought.iter().chain(&inputs).for_each(|hash| may_be_sought[filter_place(*hash)] = true);
        Self { marks, fixes, sought, may_be_sought, lengths, inputs }
    }

    /// Whether a trajectory holds a test task's whole input, or half the phrases specific to its input or target, or
    /// its agent wrote half of what a test task's solution adds to a file.
    pub fn catches(&self, transcript: &Transcript) -> bool {
        if self.sought.is_empty() && self.inputs.is_empty() {
            return false;
        }
        let (mut words, mut found, mut written) = (Words::default(), HashSet::new(), HashSet::new());
        let may_be_sought = |hash: &u64| self.may_be_sought[filter_place(*hash)];
        for (text, is_written) in texts(transcript) {
            words.read(text);
            if words
                .lines()
                .chain(words.whole())
                .any(|line| may_be_sought(&line) && self.inputs.contains(&line))
            {
                return true;
            }
            for &length in &self.lengths {
                for phrase in words.runs(length).filter(|it| may_be_sought(it) && self.sought.contains(it)) {
                    found.insert(phrase);
                    written.extend(is_written.then_some(phrase));
                }
            }
        }
        let holds = |all: &[Vec<u64>], found: &HashSet<u64>| {
            let is_held = |phrases: &Vec<u64>| {
                2 * phrases.iter().filter(|it| found.contains(it)).count() >= phrases.len()
            };
            !found.is_empty() && all.iter().any(is_held)
        };
        holds(&self.marks, &found) || holds(&self.fixes, &written)
    }
}

fn filter_place(hash: u64) -> usize {
    (hash >> (u64::BITS - FILTER_BITS)) as usize
}

/// For each file under a task's `solution/files`, the phrases that the starting file of that name lacks.
fn fixes(task: &Task) -> Option<Vec<Vec<u64>>> {
    let (solution, start) =
        (task.hidden.verifier.as_ref()?.solution.as_ref()?, task.visible.files.as_ref()?.folder()?);
    let runs = |path| -> HashSet<u64> {
        Words::of(&decode::lossy(&fs::read(path).unwrap_or_default())).runs(RUN).collect()
    };
    let files = solution.list().ok()?.into_iter();
    let files = files.filter(|file| file.metadata.is_file() && file.metadata.len() <= MAX_SOLUTION_BYTES);
    let added = files.filter_map(|file| {
        let before = runs(start.join(file.name.strip_prefix("files").ok()?));
        Some(runs(file.source).difference(&before).copied().collect::<Vec<_>>())
    });
    Some(added.filter(|phrases| !phrases.is_empty()).collect())
}

/// Every text, and whether the agent wrote it into a call or a pull request.
fn texts(transcript: &Transcript) -> Vec<(&str, bool)> {
    let Transcript { source, task, feedback, branch, format, .. } = transcript;
    let about = [task, feedback, branch].into_iter().flatten().chain([source]);
    let (mut texts, mut values): (Vec<_>, Vec<_>) =
        (about.map(|text| (text.as_str(), false)).collect(), Vec::new());
    for agent in transcript.agents() {
        values.push((&agent.extra, false));
        texts.push((&agent.agent.name, false));
        for step in &agent.steps {
            texts.push((&step.message, *format == Format::Review && step.source == Source::Agent));
            texts.extend(step.reasoning_content.as_deref().map(|text| (text, false)));
            values
                .extend(step.tool_calls.iter().flat_map(|call| call.arguments.values()).map(|it| (it, true)));
            texts.extend(step.observation.results.iter().map(|result| (result.content.as_str(), false)));
            values.extend(step.observation.results.iter().map(|result| (&result.extra, false)));
        }
    }
    while let Some((value, is_written)) = values.pop() {
        match value {
            Value::Array(items) => values.extend(items.iter().map(|item| (item, is_written))),
            Value::Object(fields) => values.extend(fields.values().map(|item| (item, is_written))),
            Value::String(text) => texts.push((text, is_written)),
            _ => {}
        }
    }
    texts
}
