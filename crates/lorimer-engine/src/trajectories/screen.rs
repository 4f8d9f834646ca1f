//! Keeps the test split out of imported trajectories. A trajectory wrongly left out costs little, and a test task that
//! an editor has read voids the verdict, so this errs on the side of leaving out.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use lorimer_archive::Imported;
use lorimer_core::task::Task;
use serde_json::{Value, json};

use crate::Project;

/// Texts are compared by runs of this many words.
const RUN: usize = 8;
/// A shorter input turns up by chance, and counts only as a whole line.
const SHORTEST: usize = 3;
/// A run of words found in more test tasks than this belongs to their template.
const SHARED: usize = 2;

pub(super) struct Screen {
    /// For each input and long target of the test split, the hashes of the phrases specific to it.
    marks: Vec<Vec<u64>>,
    sought: HashSet<u64>,
    lengths: BTreeSet<usize>,
    inputs: HashSet<u64>,
}

impl Screen {
    pub fn new(project: &Project) -> Self {
        let texts = |task: &Task| [words(&task.visible.input), words(&task.hidden.target)];
        let runs = |task: &Task| -> HashSet<u64> {
            texts(task).iter().flat_map(|text| text.windows(RUN).map(hash)).collect()
        };
        let open: HashSet<u64> = project.search.iter().flat_map(runs).collect();
        let mut holders: HashMap<u64, usize> = HashMap::new();
        project.test.iter().flat_map(runs).for_each(|run| *holders.entry(run).or_default() += 1);

        let (mut marks, mut lengths, mut inputs) = (Vec::new(), BTreeSet::from([RUN]), HashSet::new());
        for [input, target] in project.test.iter().map(texts) {
            let own = |text: &[u64]| -> Vec<u64> {
                text.windows(RUN)
                    .map(hash)
                    .filter(|run| !open.contains(run) && holders[run] <= SHARED)
                    .collect()
            };
            let mut of_input = own(&input);
            if of_input.is_empty() && input.len() >= SHORTEST {
                of_input.push(hash(&input));
                lengths.insert(input.len());
            }
            marks.extend([of_input, own(&target)].into_iter().filter(|phrases| !phrases.is_empty()));
            inputs.extend((!input.is_empty()).then(|| hash(&input)));
        }
        Self { sought: marks.iter().flatten().copied().collect(), marks, lengths, inputs }
    }

    /// Whether a trajectory holds a test task's whole input, or half the phrases specific to its input or target.
    pub fn catches(&self, imported: &Imported) -> bool {
        let (whole, mut found) = (json!(imported), HashSet::new());
        let mut values = vec![&whole];
        while let Some(value) = values.pop() {
            match value {
                Value::Array(items) => values.extend(items),
                Value::Object(fields) => values.extend(fields.values()),
                Value::String(text) => {
                    if text
                        .lines()
                        .chain([text.as_str()])
                        .any(|line| self.inputs.contains(&hash(&words(line))))
                    {
                        return true;
                    }
                    let text = words(text);
                    let phrases = self.lengths.iter().flat_map(|&length| text.windows(length).map(hash));
                    found.extend(phrases.filter(|phrase| self.sought.contains(phrase)));
                }
                _ => {}
            }
        }
        let is_held =
            |phrases: &Vec<u64>| 2 * phrases.iter().filter(|it| found.contains(it)).count() >= phrases.len();
        !found.is_empty() && self.marks.iter().any(is_held)
    }
}

/// A hash of each word, in lower case. From Thai on, scripts may have no spaces, so there each character is a word.
fn words(text: &str) -> Vec<u64> {
    // A tool's output often holds text as JSON wrote it.
    let text = text.to_lowercase().replace("\\n", " ").replace("\\t", " ");
    let spaced = text.split(|c: char| !c.is_alphanumeric());
    let words =
        spaced.flat_map(|word| word.split_inclusive(|c| c >= '\u{e00}')).filter(|word| !word.is_empty());
    words.map(|word| BuildHasherDefault::<DefaultHasher>::default().hash_one(word)).collect()
}

fn hash(phrase: &[u64]) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(phrase)
}
