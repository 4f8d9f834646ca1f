//! From settings to sealed splits and example pools.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::Path;

use super::entry::{Entry, places};
use super::layout::Purpose;
use super::settings::setting;
use super::text::{count, list, names, quote};
use super::{Copies, Targets, TaskSettings, labels, normal_form, split};
use crate::task::{Example, Task};
use crate::{InputError, answer};

const MAX_WARNINGS: usize = 30;

/// A project's tasks. Maps are keyed by the name of the set, which is empty for a lone one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Data {
    /// In a seeded order in which the sets take turns, so that any prefix is a fair sample.
    pub search: Vec<Task>,
    pub test: Vec<Task>,
    pub pools: BTreeMap<String, Vec<Example>>,
    /// For sets of label tasks: the sorted targets of the search rows and the pool, never of test rows.
    pub labels: BTreeMap<String, Vec<String>>,
    /// For the user alone: they may name the labels of test rows.
    pub warnings: Vec<String>,
}

/// Reads and splits every data set. `needs_target` is false when the grader reads whole rows.
pub fn load(settings: &TaskSettings, root: &Path, needs_target: bool) -> Result<Data, InputError> {
    let mut data = Data::default();
    let warnings = &mut data.warnings;
    let mut sets = Vec::new();
    for set in settings.resolve()? {
        sets.push(Set::read(&set, root, needs_target, warnings).map_err(|error| set.blame(error))?);
    }
    // Editors see every set at once, so one set's test inputs are kept out of all.
    let tests: Vec<_> = sets.iter_mut().map(|set| std::mem::take(&mut set.test)).collect();
    let sealed = Sealed::new(tests.iter().flatten().collect());
    for (set, test) in sets.iter_mut().zip(&tests) {
        set.seal(&sealed, test, warnings).map_err(|error| set.settings.blame(error))?;
    }

    let (mut searches, mut samples) = (Vec::new(), Vec::new());
    for (Set { settings, search, examples, .. }, test) in sets.into_iter().zip(tests) {
        let (name, seed) = (settings.set_name(), settings.seed.unwrap_or_default());
        let search = split::distinct(search, seed, !needs_target, warnings);
        let test = split::distinct(test, seed, !needs_target, warnings);
        let examples = examples.map(|examples| split::distinct(examples, seed, false, &mut Vec::new()));
        let pool = examples.as_ref().unwrap_or(&search);
        let labels = labels::of(labelled(search.iter().chain(pool)).map(Entry::target))
            .filter(|_| settings.targets != Targets::LabelSets);
        warnings.extend(labels::check_spelling(search.iter().chain(pool).chain(&test), labels.is_some()));
        if let Some(labels) = labels {
            warnings.extend(one_sided_labels(&settings, &labels, &test));
            data.labels.insert(name.to_owned(), labels);
        }
        let example = |entry: &Entry| Example {
            input: entry.task.visible.input.clone(),
            target: match settings.targets {
                Targets::Answers => answer::accepted(entry.target()).swap_remove(0),
                _ => entry.target().to_owned(),
            },
        };
        // An example is text, and would mislead without its image.
        let textual = labelled(pool).filter(|entry| entry.task.visible.attachments().next().is_none());
        data.pools.insert(name.to_owned(), textual.map(example).collect());
        searches.push(split::sample(search, settings.search_limit, seed, true));
        samples.push(split::sample(test, settings.test_limit, seed, false));
    }
    (data.search, data.test) = (in_turns(searches), in_turns(samples));

    let mut seen = HashSet::new();
    warnings.retain(|warning| seen.insert(warning.clone()));
    if warnings.len() > MAX_WARNINGS {
        let more = warnings.split_off(MAX_WARNINGS - 1).len();
        warnings.push(format!("There are {more} more warnings about the data."));
    }
    Ok(data)
}

/// The test rows of every set.
struct Sealed<'a> {
    rows: Vec<&'a Entry>,
    copies: Copies,
}

impl<'a> Sealed<'a> {
    fn new(rows: Vec<&'a Entry>) -> Self {
        let inputs =
            rows.iter().map(|row| (row.task.visible.input.as_str(), row.task.visible.workspace_id()));
        Self { copies: Copies::of(inputs), rows }
    }

    /// The test row that `entry` would give away. One that is only like it, and has another answer, gives nothing away.
    fn twin(&self, entry: &Entry) -> Option<&'a Entry> {
        let found = self.copies.find(&entry.task.visible.input, entry.task.visible.workspace_id());
        let mut rows = found.into_iter().map(|index| self.rows[index]);
        rows.find(|row| {
            row.question == entry.question || normal_form(row.target()) == normal_form(entry.target())
        })
    }
}

struct Set {
    settings: TaskSettings,
    search: Vec<Entry>,
    test: Vec<Entry>,
    examples: Option<Vec<Entry>>,
}

impl Set {
    fn read(
        settings: &TaskSettings,
        root: &Path,
        needs_target: bool,
        warnings: &mut Vec<String>,
    ) -> Result<Self, InputError> {
        let mut read = |file: Option<&Path>, purpose| {
            file.map(|file| super::entries::read(settings, root, file, purpose, warnings)).transpose()
        };
        let tasks = Purpose::Tasks { needs_target };
        let (search, test) = match read(settings.path.as_deref(), tasks)? {
            Some(all) => divide(settings, all)?,
            None => (
                read(settings.search.as_deref(), tasks)?.unwrap_or_default(),
                read(settings.test.as_deref(), tasks)?.unwrap_or_default(),
            ),
        };
        let examples = read(settings.examples.as_deref(), Purpose::Examples)?;
        Ok(Self { settings: settings.clone(), search, test, examples })
    }

    /// Removes from the search side and the examples whatever would give a test row away.
    fn seal(
        &mut self,
        sealed: &Sealed,
        test: &[Entry],
        warnings: &mut Vec<String>,
    ) -> Result<(), InputError> {
        let bonds: HashMap<_, _> =
            test.iter().filter_map(|entry| Some((entry.bond.as_deref()?, entry))).collect();
        let same_bond =
            format!("the same {}", quote(self.settings.keep_together.as_deref().unwrap_or_default()));
        let file = self.search.first().map(|entry| entry.source.path.clone()).unwrap_or_default();
        for (entries, noun) in [(Some(&mut self.search), "search row"), (self.examples.as_mut(), "example")] {
            let Some(entries) = entries else { continue };
            warnings.extend(remove(entries, noun, "the same or nearly the same input", |entry| {
                sealed.twin(entry)
            }));
            warnings.extend(remove(entries, noun, &same_bond, |entry| {
                bonds.get(entry.bond.as_deref()?).copied()
            }));
        }
        if self.search.is_empty() {
            return Err(InputError::new(
                "every search row shares its input or its `keep_together` value with a test row",
                "Give different rows to `search` and `test`, or name one file as `path` to have it split.",
            )
            .in_file(file));
        }
        Ok(())
    }
}

/// Splits one file into its search and test rows.
fn divide(settings: &TaskSettings, all: Vec<Entry>) -> Result<(Vec<Entry>, Vec<Entry>), InputError> {
    let (seed, rows) = (settings.seed.unwrap_or_default(), count(all.len(), "row"));
    let (test, search): (Vec<_>, Vec<_>) =
        all.into_iter().partition(|entry| split::is_test(entry, seed, settings.fraction()));
    if !search.is_empty() && !test.is_empty() {
        return Ok((search, test));
    }
    let empty = if test.is_empty() { "test" } else { "search" };
    let more =
        if settings.keep_together.is_some() { "rows with other `keep_together` values" } else { "rows" };
    Err(setting(
        "path",
        format!("has {rows}, and none falls in the {empty} split"),
        format!("Add {more}, change `seed` or `test_fraction`, or give `search` and `test` files."),
    ))
}

/// Removes the entries for which `twin` finds a test row, and says which they were.
fn remove<'t>(
    entries: &mut Vec<Entry>,
    noun: &str,
    shared: &str,
    twin: impl Fn(&Entry) -> Option<&'t Entry>,
) -> Option<String> {
    let removed: Vec<_> = entries.extract_if(.., |entry| twin(entry).is_some()).collect();
    let twins = removed.iter().filter_map(&twin).map(|entry| format!("({})", entry.place()));
    (!removed.is_empty()).then(|| {
        format!(
            "{}: Left out {} with {shared} as a test row, to keep the test sealed. See {}.",
            places(&removed.iter().collect::<Vec<_>>()),
            count(removed.len(), noun),
            list(twins, 3),
        )
    })
}

/// Each pair of input and target once, without those that have no target.
fn labelled<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> impl Iterator<Item = &'a Entry> {
    let mut seen = HashSet::new();
    let entries = entries.into_iter().filter(|entry| !entry.target().is_empty());
    entries.filter(move |&entry| seen.insert((&entry.task.visible.input, entry.target())))
}

fn one_sided_labels(settings: &TaskSettings, labels: &[String], test: &[Entry]) -> Vec<String> {
    let known: BTreeSet<_> = labels.iter().map(String::as_str).collect();
    let tested: BTreeSet<_> = labelled(test).map(Entry::target).collect();
    let set = settings.name.as_deref().map(|name| format!(" of the set {}", quote(name))).unwrap_or_default();
    let sides = [(&tested - &known, "in test rows only"), (&known - &tested, "in no test row")];
    let uneven = sides.into_iter().filter(|(labels, _)| !labels.is_empty() && !tested.is_empty());
    uneven.map(|(labels, side)| format!("Some labels{set} are {side}: {}.", names(labels))).collect()
}

/// One task from each set in turn.
fn in_turns(sets: Vec<Vec<Task>>) -> Vec<Task> {
    let mut tasks: Vec<_> = sets.into_iter().flat_map(|set| set.into_iter().enumerate()).collect();
    tasks.sort_by_key(|(turn, _)| *turn);
    tasks.into_iter().map(|(_, task)| task).collect()
}
