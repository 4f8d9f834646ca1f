//! Which tasks are held out from a harness: those that no editor behind it could ever read.
//!
//! Each run that edits records what its editors could read. A harness descends from a run if it is one that the run
//! made, if it holds anything that the run's editors wrote, or if the run's work has been applied and not undone.

use std::collections::{HashMap, HashSet};

use lorimer_archive::{ArchiveError, ExposedTask, Exposure, RunId};
use lorimer_core::Digest;
use lorimer_core::atif::Source;
use lorimer_core::data::{Copies, Quotes, input_cells, normal_form};
use lorimer_core::harness::{File, Harness};
use lorimer_core::task::{Example, Split, Task};

use crate::{Engine, EngineError, SealedTask};

const PHRASE_WORDS: usize = 3;

impl Engine {
    /// Records that this run's editors can read the search tasks, the examples and the imported trajectories.
    pub fn expose_search_tasks(&self) -> Result<(), EngineError> {
        let project = &self.project;
        Ok(self.archive.put_exposure(
            self.run.id,
            project.in_use().id(),
            self.search_list()?,
            true,
            || {
                let examples = project.sets().flat_map(|set| project.pool(set).examples());
                let mut tasks = exposed(&project.search, examples);
                self.each_shown_import(|transcript| {
                    let requests =
                        transcript.trajectory.steps.into_iter().filter(|step| step.source == Source::User);
                    tasks.extend(
                        requests.map(|step| ExposedTask { input: step.message, ..ExposedTask::default() }),
                    );
                    Ok::<_, ArchiveError>(())
                })?;
                Ok(tasks)
            },
        )?)
    }

    /// Records that some of this run's edits were drawn from sessions in which people made these requests.
    pub fn expose_requests(&self, requests: &[String]) -> Result<(), EngineError> {
        let list = Digest::of(["requests"].into_iter().chain(requests.iter().map(String::as_str)));
        let task = |input: &String| ExposedTask { input: input.clone(), ..ExposedTask::default() };
        let tasks = || Ok(requests.iter().map(task).collect());
        Ok(self.archive.put_exposure(self.run.id, self.project.in_use().id(), list, false, tasks)?)
    }

    /// Records that this run's editors can read these tasks' inputs, and these examples.
    pub fn expose<'a>(
        &self,
        tasks: &[SealedTask<'a>],
        examples: impl IntoIterator<Item = &'a Example>,
    ) -> Result<(), EngineError> {
        let list = self.in_run(Digest::default());
        Ok(self.archive.put_exposure(self.run.id, self.project.in_use().id(), list, false, || {
            Ok(exposed(tasks.iter().map(|task| task.whole), examples))
        })?)
    }

    /// Lets this run's editors read what an earlier run's wrote, unless that could tell of a task that is a test task
    /// now. Returns whether it did. The tasks behind that run's work then count as read by this one too.
    pub(crate) fn expose_work_of(&self, run: RunId) -> Result<bool, EngineError> {
        let mut exposures = self.archive.exposures()?;
        exposures.retain(|exposure| exposure.run <= run);
        let (own, older) = exposures.split_at(exposures.partition_point(|exposure| exposure.run == run));
        if own.is_empty() {
            return Ok(false);
        }
        let mut lists: HashSet<Digest> = own.iter().map(|exposure| exposure.list).collect();
        let candidates = self.archive.candidates(run)?;
        for given in candidates.iter().filter(|it| it.iteration == 0).filter_map(|it| it.harness) {
            lists.extend(self.lists_behind(&self.archive.harness(given)?, older)?);
        }
        exposures.retain(|exposure| lists.remove(&exposure.list));
        if self.units_read(&exposures, Split::Test)?.values().any(|units| !units.is_empty()) {
            return Ok(false);
        }
        for Exposure { list, has_targets, .. } in exposures {
            // The list is already stored.
            self.archive.put_exposure(self.run.id, self.project.in_use().id(), list, has_targets, || {
                Ok(Vec::new())
            })?;
        }
        Ok(true)
    }

    /// The id of the task list that [`Self::expose_search_tasks`] records.
    fn search_list(&self) -> Result<Digest, EngineError> {
        let units = Digest::of(self.project.search.iter().map(|task| task.unit));
        Ok(Digest::of([self.project.data_id(), units].into_iter().chain(self.archive.imports_state()?)))
    }

    /// The project's tasks that cannot show that `harness` is better than `baseline`: those that its editors could
    /// read, those that either harness quotes, and all in the same unit as one of those.
    pub fn seen_tasks(
        &self,
        harness: &Harness,
        baseline: &Harness,
        split: Split,
    ) -> Result<HashSet<Digest>, EngineError> {
        let exposures = self.archive.exposures()?;
        let mut units = self.units_read(&exposures, split)?;
        if units.values().any(|units| !units.is_empty()) {
            let lists = self.lists_behind(harness, &exposures)?;
            units.retain(|list, _| lists.contains(list));
        }
        Ok(self.tasks_of(
            units.into_values().flatten().chain(self.units_quoted([harness, baseline], split)),
            split,
        ))
    }

    /// As [`Self::seen_tasks`], for `harness` with additions that can draw on any run that used scores.
    pub fn seen_tasks_of_all_runs(
        &self,
        harness: &Harness,
        split: Split,
    ) -> Result<HashSet<Digest>, EngineError> {
        let mut exposures = self.archive.exposures()?;
        exposures.retain(|exposure| exposure.has_targets);
        let mut seen = self.tasks_of(self.units_read(&exposures, split)?.into_values().flatten(), split);
        seen.extend(self.seen_tasks(harness, harness, split)?);
        Ok(seen)
    }

    fn tasks_of(&self, units: impl Iterator<Item = Digest>, split: Split) -> HashSet<Digest> {
        let units: HashSet<Digest> = units.collect();
        self.project
            .split(split)
            .iter()
            .filter(|task| units.contains(&task.unit))
            .map(|task| task.visible.id)
            .collect()
    }

    /// For each list of exposed tasks, the units of `split` that have a task in it, exactly or as a near copy.
    fn units_read(
        &self,
        exposures: &[Exposure],
        split: Split,
    ) -> Result<HashMap<Digest, HashSet<Digest>>, EngineError> {
        let mut lists: HashSet<Digest> = exposures.iter().map(|exposure| exposure.list).collect();
        // Loading the project keeps test tasks out of the current list, unless that holds imported requests too.
        if split == Split::Test && self.archive.import_count()? == 0 {
            lists.remove(&self.search_list()?);
        }
        if lists.is_empty() {
            return Ok(HashMap::new());
        }
        let tasks = self.project.split(split);
        // The `input` columns may have changed since, so a task is also matched by its row and by each of its cells.
        let texts =
            |task: &Task| [vec![task.visible.input.clone()], input_cells(task).unwrap_or_default()].concat();
        let texts: Vec<(String, &Task)> =
            tasks.iter().flat_map(|task| texts(task).into_iter().map(move |text| (text, task))).collect();
        let copies =
            Copies::of(texts.iter().map(|(text, task)| (text.as_str(), task.visible.workspace_id())));
        let ids =
            tasks.iter().flat_map(|task| [task.visible.id, task.hidden.row_id()].map(|id| (id, task.unit)));
        let by_id: HashMap<Digest, Digest> = ids.collect();
        let ours: HashSet<Digest> = by_id.values().copied().collect();
        let units_of = |read: &ExposedTask| {
            let copied = copies.find(&read.input, read.workspace.unwrap_or_default());
            let same = read.id.into_iter().chain(read.row).filter_map(|id| by_id.get(&id).copied());
            let grouped = read.unit.filter(|unit| ours.contains(unit));
            copied.into_iter().map(|index| texts[index].1.unit).chain(same).chain(grouped)
        };
        lists
            .into_iter()
            .map(|list| Ok((list, self.archive.task_list(list)?.iter().flat_map(units_of).collect())))
            .collect()
    }

    fn units_quoted(&self, harnesses: [&Harness; 2], split: Split) -> Vec<Digest> {
        let tasks = self.project.split(split);
        let quotes = Quotes::of(tasks);
        let added =
            harnesses[1].files().iter().filter(|(path, file)| harnesses[0].files().get(*path) != Some(file));
        let files = harnesses[0].files().iter().chain(added);
        files
            .flat_map(|(_, file)| quotes.find(&file.bytes, false, usize::MAX))
            .map(|quote| tasks[quote.task].unit)
            .collect()
    }

    /// The lists of the runs that `harness` descends from, however many runs lie between.
    fn lists_behind(
        &self,
        harness: &Harness,
        newest_first: &[Exposure],
    ) -> Result<HashSet<Digest>, EngineError> {
        let (mut ancestors, mut lists, applied) =
            (vec![harness.clone()], HashSet::new(), self.archive.applied()?);
        let mut oldest = harness.id();
        for exposures in newest_first.chunk_by(|a, b| a.run == b.run) {
            let Exposure { run, base: Some(base), .. } = exposures[0] else { continue };
            let candidates = self.archive.candidates(run)?;
            let mut made: HashSet<Digest> = self.archive.edited_harnesses(run)?.into_iter().collect();
            made.remove(&base);
            let was_applied = oldest != base && applied.iter().any(|id| made.contains(id));
            if was_applied || self.holds_work(&ancestors, base, &made)? {
                lists.extend(exposures.iter().map(|exposure| exposure.list));
                let given = candidates.iter().filter(|it| it.iteration == 0).filter_map(|it| it.harness);
                for id in given.chain([base]).collect::<HashSet<_>>() {
                    ancestors.push(self.archive.harness(id)?);
                }
                oldest = base;
            }
        }
        Ok(lists)
    }

    /// Whether any of `harnesses` is in `made`, or holds a file or most of a line that one of `made` added to `base`.
    fn holds_work(
        &self,
        harnesses: &[Harness],
        base: Digest,
        made: &HashSet<Digest>,
    ) -> Result<bool, EngineError> {
        if harnesses.iter().any(|harness| made.contains(&harness.id())) {
            return Ok(true);
        }
        let harnesses: Vec<&Harness> = harnesses.iter().filter(|harness| harness.id() != base).collect();
        if harnesses.is_empty() || made.is_empty() {
            return Ok(false);
        }
        let base = self.archive.harness(base)?;
        let (old, ours) = (all_text(&[&base]), all_text(&harnesses));
        for &id in made {
            for (path, file) in self.archive.harness(id)?.files() {
                if base.files().get(path) == Some(file) {
                    continue;
                }
                let text = file.text().unwrap_or_default();
                if harnesses.iter().any(|harness| harness.files().get(path) == Some(file))
                    || text.lines().any(|line| is_carried_over(line, &old, &ours))
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

/// Whether `ours` has at least half of the phrases that `line` adds to `old`. This catches lightly edited copies.
fn is_carried_over(line: &str, old: &str, ours: &str) -> bool {
    let line = normal_form(line);
    let words: Vec<&str> = line.split(' ').filter(|_| line.contains(char::is_alphanumeric)).collect();
    let phrases =
        words.windows(words.len().clamp(1, PHRASE_WORDS)).map(|words| format!(" {} ", words.join(" ")));
    let new: Vec<String> = phrases.filter(|phrase| !old.contains(phrase)).collect();
    !new.is_empty() && 2 * new.iter().filter(|phrase| ours.contains(*phrase)).count() >= new.len()
}

/// The harnesses' text, normalised so that line wrapping makes no difference.
fn all_text(harnesses: &[&Harness]) -> String {
    let texts = harnesses.iter().flat_map(|harness| harness.files().values()).filter_map(File::text);
    texts.map(|text| format!(" {} \n", normal_form(&text))).collect()
}

fn exposed<'a>(
    tasks: impl IntoIterator<Item = &'a Task>,
    examples: impl IntoIterator<Item = &'a Example>,
) -> Vec<ExposedTask> {
    let task = |Task { visible, hidden, unit, .. }: &Task| ExposedTask {
        input: visible.input.clone(),
        id: Some(visible.id),
        row: (!hidden.row.is_empty()).then(|| hidden.row_id()),
        unit: Some(*unit),
        workspace: Some(visible.workspace_id()),
    };
    let tasks: Vec<ExposedTask> = tasks.into_iter().map(task).collect();
    let listed: HashSet<&str> = tasks.iter().map(|task| task.input.as_str()).collect();
    let examples = examples.into_iter().filter(|example| !listed.contains(example.input.as_str()));
    let examples: Vec<_> =
        examples.map(|it| ExposedTask { input: it.input.clone(), ..ExposedTask::default() }).collect();
    tasks.into_iter().chain(examples).collect()
}

impl Engine {
    /// The first run in which an editor proposed this harness.
    pub fn found_by(&self, harness: Digest) -> Result<Option<String>, EngineError> {
        for run in self.archive.runs()?.iter().rev() {
            if self.archive.candidates(run.id)?.iter().skip(1).any(|it| it.harness == Some(harness)) {
                return Ok(Some(run.name()));
            }
        }
        Ok(None)
    }
}
