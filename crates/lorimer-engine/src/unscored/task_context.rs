//! One arm's work on one task: the record that each step joins as it ends.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use lorimer_core::Digest;
use lorimer_core::harness::{Files, Harness};
use lorimer_core::task::{Example, Task, Visible, canonical_input};
use lorimer_runtime::Pool;

use super::library::Entry;
use super::{Ending, Part, REFINE, Refinement, Roles, Status, UnscoredRun, components, handover};
use crate::EngineError;
use crate::archive::refinements::Step;
use crate::editor::EditorProcess;

/// All that a method may do with one task. It gives no way to a target or a score.
pub struct TaskContext<'a> {
    pub(super) unscored_run: &'a UnscoredRun,
    pub(super) editor_process: &'a EditorProcess<'a>,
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

impl<'a> TaskContext<'a> {
    /// `None` for a baseline, when the task itself is not yet refined.
    pub(super) fn open(
        unscored_run: &'a UnscoredRun,
        editor_process: &'a EditorProcess<'a>,
        task: &'a Task,
        domain: &'a str,
        arm: &str,
    ) -> Result<Option<Self>, EngineError> {
        let (engine, id) = (&unscored_run.engine, task.visible.id);
        let (archive, run) = (&engine.archive, engine.run.id);
        let main = if arm == REFINE { None } else { archive.refinement(run, id, REFINE)? };
        if arm != REFINE && main.as_ref().is_none_or(|main| main.ending.status == Status::Unfinished) {
            return Ok(None);
        }
        let shelf = unscored_run.shelf().unwrap_or_default();
        let recipe = Digest::of([unscored_run.recipe, id, Digest::of([domain, arm, shelf.as_str()])]);
        let mut record = archive.refinement(run, id, arm)?;
        if record.is_none()
            && arm == REFINE
            && let Some(earlier) = archive.completed(recipe)?
            && unscored_run.can_reuse(&earlier, task)?
        {
            archive.take_over(run, recipe, &earlier)?;
            record = Some(earlier);
        }
        let mut record = record.unwrap_or(Refinement {
            task: id,
            input: task.visible.input.clone(),
            domain: domain.to_owned(),
            arm: arm.to_owned(),
            base: unscored_run.base().id(),
            sample: main
                .as_ref()
                .map_or(Digest::of([engine.run.name().as_bytes(), &id.0]), |main| main.sample),
            library_mark: archive.library_mark()?,
            executions: Vec::new(),
            stages: Vec::new(),
            opinions: Vec::new(),
            ending: Ending::default(),
            entry: None,
        });
        if arm == REFINE {
            handover::take_in_alterations(unscored_run, recipe, &mut record)?;
        }
        let (record, (sources, library, pages, left)) = (record.into(), Default::default());
        Ok(Some(Self {
            unscored_run,
            editor_process,
            task,
            domain,
            recipe,
            record,
            main,
            sources,
            library,
            pages,
            left,
        }))
    }

    pub fn task(&self) -> &Visible {
        &self.task.visible
    }

    pub fn domain(&self) -> &str {
        self.domain
    }

    pub fn roles(&self) -> &Roles {
        &self.unscored_run.roles
    }

    pub fn has_sources(&self) -> bool {
        self.task.visible.files.is_some()
    }

    pub fn base(&self) -> Digest {
        self.unscored_run.base().id()
    }

    /// For a baseline: the harness that refining adopted.
    pub fn adopted(&self) -> Option<Digest> {
        Some(self.main.as_ref()?.chosen()?.harness)
    }

    pub fn harness(&self, id: Digest) -> Result<Harness, EngineError> {
        self.unscored_run.engine.archive.harness(id)
    }

    pub fn keep(&self, harness: &Harness) -> Result<Digest, EngineError> {
        self.unscored_run.engine.archive.put_harness(harness).map(|()| harness.id())
    }

    /// What this arm remembers of the task most like this one, among those before it in its domain.
    pub fn nearest_memories(&self) -> Result<Vec<String>, EngineError> {
        let (unscored_run, arm) = (self.unscored_run, self.record.borrow().arm.clone());
        let (mut earlier, mut memories) = (Vec::new(), Vec::new());
        let before =
            unscored_run.tasks.iter().take_while(|(task, _)| task.visible.id != self.task.visible.id);
        for (task, _) in before.filter(|(_, domain)| domain == self.domain) {
            let record =
                unscored_run.engine.archive.refinement(unscored_run.engine.run.id, task.visible.id, &arm)?;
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
        self.unscored_run.folder_of(self.task.visible.id)
    }

    /// Saves a step that has ended, with the change that it makes to the record.
    pub(super) fn add(&self, step: Step, change: impl FnOnce(&mut Refinement)) -> Result<(), EngineError> {
        let (engine, mut record) = (&self.unscored_run.engine, self.record.borrow_mut());
        change(&mut record);
        engine.archive.save_refinement(engine.run.id, self.recipe, &record, Some(step))
    }

    /// A baseline always goes through its steps again, which is free unless the refinement under it has changed.
    pub(super) fn is_finished(&self) -> bool {
        self.main.is_none()
            && matches!(self.record.borrow().ending.status, Status::Complete | Status::Partial)
    }

    pub(super) fn finish(&self, ending: Ending) -> Result<(), EngineError> {
        let (unscored_run, engine, mut record) =
            (self.unscored_run, &self.unscored_run.engine, self.record.borrow_mut());
        record.ending = ending;
        let order = |part: Part, label: &str| (part, label.len(), label.to_owned());
        record.executions.sort_by_cached_key(|it| order(it.part, &it.label));
        record.stages.sort_by_cached_key(|it| order(it.part, &it.label));
        let entry = self.entry_of(&record)?;
        record.entry = entry.as_ref().map(|entry| entry.id.clone());
        if record.arm == REFINE {
            handover::clear(unscored_run, record.task)?;
        }
        let shelf = unscored_run.shelf().unwrap_or_default();
        engine.archive.end_refinement(
            engine.run.id,
            self.recipe,
            &record,
            entry.as_ref().map(|entry| (&*shelf, entry)),
        )
    }

    fn entry_of(&self, record: &Refinement) -> Result<Option<Entry>, EngineError> {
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
            run: self.unscored_run.engine.run.name(),
            task: record.task,
            label: chosen.label.clone(),
            why: choice.why.clone(),
            harness: chosen.harness,
            components: components::count(&self.harness(chosen.harness)?),
        }))
    }

    /// Whether its roles could read the targets of search tasks: as examples in a trace, or from an earlier entry.
    fn saw_search_targets(&self, record: &Refinement) -> Result<bool, EngineError> {
        if self.entries(record.library_mark)?.iter().any(|entry| entry.saw_search_targets) {
            return Ok(true);
        }
        let (unscored_run, pool) = (self.unscored_run, self.unscored_run.pool(self.task));
        if unscored_run.plan.is_of_search_split() || !unscored_run.used_examples(record)? {
            return Ok(false);
        }
        let rows: HashSet<String> = unscored_run
            .engine
            .project
            .search
            .iter()
            .map(|task| canonical_input(&task.visible.input))
            .collect();
        Ok(pool.into_iter().flat_map(Pool::examples).any(|it| rows.contains(&canonical_input(&it.input))))
    }

    /// Hands the task's files over, and only now grades it.
    pub(super) async fn close(self) -> Result<(), EngineError> {
        let (record, left) = (self.record.into_inner(), self.left.into_inner());
        if record.arm == REFINE {
            handover::write(self.unscored_run, &record)?;
        }
        self.unscored_run.grade(self.task, &record, left).await
    }
}

impl UnscoredRun {
    /// The run whose own the library is, unless it is the one that lasts.
    pub(super) fn shelf(&self) -> Option<String> {
        self.plan.isolated.then(|| self.engine.run.name())
    }
}
