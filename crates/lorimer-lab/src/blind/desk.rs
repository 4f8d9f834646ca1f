//! One arm's work on one task: the record that each step joins as it ends.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use lorimer_core::Digest;
use lorimer_core::harness::{Files, Harness};
use lorimer_core::task::{Example, Task, Visible, canonical_input};
use lorimer_runtime::Pool;

use super::library::Entry;
use super::{Ending, Part, REFINE, Refinement, Roles, Status, Stream, components, handover};
use crate::LabError;
use crate::archive::refinements::Step;
use crate::editor::Hand;

/// All that a method may do with one task. It gives no way to a target or a score.
pub struct Desk<'a> {
    pub(super) stream: &'a Stream,
    pub(super) hand: &'a Hand<'a>,
    /// Its hidden part goes to an environment and to the grader, and nowhere else.
    pub(super) task: &'a Task,
    domain: &'a str,
    recipe: Digest,
    pub(super) record: RefCell<Refinement>,
    /// For a baseline: the refinement of the same task, whose base executions it shares.
    pub(super) main: Option<Refinement>,
    pub(super) sources: OnceCell<Files>,
    pub(super) library: OnceCell<Files>,
    /// Deliverables as text, by execution, since reading a document takes time.
    pub(super) pages: RefCell<HashMap<Digest, String>>,
    /// By execution: those that a grader may want to look into.
    pub(super) left: RefCell<HashMap<Digest, super::grade::Left>>,
}

impl<'a> Desk<'a> {
    /// `None` for a baseline, when the task itself is not yet refined.
    pub(super) fn open(
        stream: &'a Stream,
        hand: &'a Hand<'a>,
        task: &'a Task,
        domain: &'a str,
        arm: &str,
    ) -> Result<Option<Self>, LabError> {
        let (lab, id) = (&stream.lab, task.visible.id);
        let (archive, run) = (&lab.archive, lab.run.id);
        let main = if arm == REFINE { None } else { archive.refinement(run, id, REFINE)? };
        if arm != REFINE && main.as_ref().is_none_or(|main| main.ending.status == Status::Unfinished) {
            return Ok(None);
        }
        let shelf = stream.shelf().unwrap_or_default();
        let recipe = Digest::of([stream.recipe, id, Digest::of([domain, arm, shelf.as_str()])]);
        let mut record = archive.refinement(run, id, arm)?;
        if record.is_none()
            && arm == REFINE
            && let Some(earlier) = archive.completed(recipe)?
            && stream.can_reuse(&earlier, task)?
        {
            archive.take_over(run, recipe, &earlier)?;
            record = Some(earlier);
        }
        let mut record = record.unwrap_or(Refinement {
            task: id,
            input: task.visible.input.clone(),
            domain: domain.to_owned(),
            arm: arm.to_owned(),
            base: stream.base().id(),
            sample: main.as_ref().map_or(Digest::of([lab.run.name().as_bytes(), &id.0]), |main| main.sample),
            library_mark: archive.library_mark()?,
            executions: Vec::new(),
            stages: Vec::new(),
            opinions: Vec::new(),
            ending: Ending::default(),
            entry: None,
        });
        if arm == REFINE {
            handover::take_in_alterations(stream, recipe, &mut record)?;
        }
        let (record, (sources, library, pages, left)) = (record.into(), Default::default());
        Ok(Some(Self { stream, hand, task, domain, recipe, record, main, sources, library, pages, left }))
    }

    pub fn task(&self) -> &Visible {
        &self.task.visible
    }

    pub fn domain(&self) -> &str {
        self.domain
    }

    pub fn roles(&self) -> &Roles {
        &self.stream.roles
    }

    pub fn has_sources(&self) -> bool {
        self.task.visible.files.is_some()
    }

    pub fn base(&self) -> Digest {
        self.stream.base().id()
    }

    /// For a baseline: the harness that refining adopted.
    pub fn adopted(&self) -> Option<Digest> {
        Some(self.main.as_ref()?.chosen()?.harness)
    }

    pub fn harness(&self, id: Digest) -> Result<Harness, LabError> {
        self.stream.lab.archive.harness(id)
    }

    pub fn keep(&self, harness: &Harness) -> Result<Digest, LabError> {
        self.stream.lab.archive.put_harness(harness).map(|()| harness.id())
    }

    /// What this arm remembers of the task most like this one, among those before it in its domain.
    pub fn nearest_memories(&self) -> Result<Vec<String>, LabError> {
        let (stream, arm) = (self.stream, self.record.borrow().arm.clone());
        let (mut earlier, mut memories) = (Vec::new(), Vec::new());
        let before = stream.tasks.iter().take_while(|(task, _)| task.visible.id != self.task.visible.id);
        for (task, _) in before.filter(|(_, domain)| domain == self.domain) {
            let record = stream.lab.archive.refinement(stream.lab.run.id, task.visible.id, &arm)?;
            if let Some(record) = record.filter(|record| !record.ending.memories.is_empty()) {
                earlier.push(Example { input: record.input, target: memories.len().to_string() });
                memories.push(record.ending.memories);
            }
        }
        let pool = Pool::new(earlier, Vec::new());
        let place = pool.nearest(&self.task.visible.input, 1).first().and_then(|it| it.target.parse().ok());
        Ok(place.map(|place| memories.swap_remove(place)).unwrap_or_default())
    }

    pub(super) fn key(&self, label: &str, parts: impl IntoIterator<Item = Digest>) -> Digest {
        Digest::of([self.record.borrow().sample, Digest::of([label])].into_iter().chain(parts))
    }

    pub(super) fn folder(&self) -> PathBuf {
        self.stream.folder_of(self.task.visible.id)
    }

    /// Saves a step that has ended, with the change that it makes to the record.
    pub(super) fn add(&self, step: Step, change: impl FnOnce(&mut Refinement)) -> Result<(), LabError> {
        let (lab, mut record) = (&self.stream.lab, self.record.borrow_mut());
        change(&mut record);
        lab.archive.save_refinement(lab.run.id, self.recipe, &record, Some(step))
    }

    /// A baseline always goes through its steps again, which is free unless the refinement under it has changed.
    pub(super) fn is_finished(&self) -> bool {
        self.main.is_none()
            && matches!(self.record.borrow().ending.status, Status::Complete | Status::Partial)
    }

    pub(super) fn finish(&self, ending: Ending) -> Result<(), LabError> {
        let (stream, lab, mut record) = (self.stream, &self.stream.lab, self.record.borrow_mut());
        record.ending = ending;
        let order = |part: Part, label: &str| (part, label.len(), label.to_owned());
        record.executions.sort_by_cached_key(|it| order(it.part, &it.label));
        record.stages.sort_by_cached_key(|it| order(it.part, &it.label));
        let entry = self.entry_of(&record)?;
        record.entry = entry.as_ref().map(|entry| entry.id.clone());
        if record.arm == REFINE {
            handover::clear(stream, record.task)?;
        }
        let shelf = stream.shelf().unwrap_or_default();
        lab.archive.end_refinement(
            lab.run.id,
            self.recipe,
            &record,
            entry.as_ref().map(|entry| (&*shelf, entry)),
        )
    }

    fn entry_of(&self, record: &Refinement) -> Result<Option<Entry>, LabError> {
        let Ending { reflection: Some(reflection), selection: Some(choice), .. } = &record.ending else {
            return Ok(None);
        };
        let experience = reflection.experience.clone().filter(|experience| experience.is_whole());
        let Some((experience, chosen)) = experience.zip(record.chosen()) else { return Ok(None) };
        // Another project may have a run of this name on this task, and its entries may be imported here.
        let content = serde_json::json!([experience, chosen.harness]).to_string();
        Ok(Some(Entry {
            id: Digest::of([&record.sample.0[..], content.as_bytes()]).short(),
            saw_search_targets: self.saw_search_targets(record)?,
            domain: record.domain.clone(),
            experience,
            edits: reflection.edits.clone(),
            run: self.stream.lab.run.name(),
            task: record.task,
            label: chosen.label.clone(),
            why: choice.why.clone(),
            harness: chosen.harness,
            components: components::count(&self.harness(chosen.harness)?),
        }))
    }

    /// Whether its roles could read the targets of search tasks: as examples in a trace, or from an earlier entry.
    fn saw_search_targets(&self, record: &Refinement) -> Result<bool, LabError> {
        if self.entries(record.library_mark)?.iter().any(|entry| entry.saw_search_targets) {
            return Ok(true);
        }
        let (stream, pool) = (self.stream, self.stream.pool(self.task));
        if stream.plan.is_of_search_split() || !stream.used_examples(record)? {
            return Ok(false);
        }
        let rows: HashSet<String> =
            stream.lab.project.search.iter().map(|task| canonical_input(&task.visible.input)).collect();
        Ok(pool.into_iter().flat_map(Pool::examples).any(|it| rows.contains(&canonical_input(&it.input))))
    }

    /// Hands the task's files over, and only now grades it.
    pub(super) async fn close(self) -> Result<(), LabError> {
        let (record, left) = (self.record.into_inner(), self.left.into_inner());
        if record.arm == REFINE {
            handover::write(self.stream, &record)?;
        }
        self.stream.grade(self.task, &record, left).await
    }
}

impl Stream {
    /// The run whose own the library is, unless it is the one that lasts.
    pub(super) fn shelf(&self) -> Option<String> {
        self.plan.isolated.then(|| self.lab.run.name())
    }
}
