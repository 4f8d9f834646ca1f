//! Teaches memory harnesses, so that no task is answered from a memory that has seen it.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use lorimer_core::Digest;
use lorimer_core::spend::Role;
use lorimer_core::task::{Example, Split, Task, canonical_input};
use lorimer_gateway::Scope;
use lorimer_runtime::Prepared;
use tokio::sync::OnceCell;

use crate::archive::Memory;
use crate::{Lab, LabError, lock};

/// When search tasks are much of the pool, each is answered by a memory of the other three quarters.
const FOLDS: u64 = 4;
/// Learning that answers examples costs a rollout for each, so it gets no more than this many.
const MOST_ANSWERED: usize = 200;

/// The examples that one memory is taught.
struct Lesson {
    id: Digest,
    examples: Vec<Example>,
}

/// For one data set: what its test tasks are answered from, and what each fold of its search tasks is.
struct Course {
    test: Arc<Lesson>,
    folds: Vec<Arc<Lesson>>,
}

type Learned = Arc<OnceCell<Result<Arc<Memory>, LabError>>>;

#[derive(Default)]
pub(crate) struct Memories {
    /// By data set, and by whether learning costs rollouts.
    courses: Mutex<HashMap<(String, bool), Arc<Course>>>,
    learned: Mutex<HashMap<Digest, Learned>>,
}

impl Lab {
    pub(crate) fn lesson_id(&self, harness: &Prepared, task: &Task, split: Split) -> Digest {
        self.lesson(harness, &task.set, (split == Split::Search).then_some(&task.visible.input)).id
    }

    /// The memory that answers `task`, if the harness has one.
    pub(crate) async fn memory_for(
        &self,
        harness: &Prepared,
        task: &Task,
        split: Split,
    ) -> Result<Option<Arc<Memory>>, LabError> {
        self.memory(harness, &task.set, (split == Split::Search).then_some(&task.visible.input)).await
    }

    /// The memory for one search input, or else the one that test tasks and new tasks are answered from.
    pub(crate) async fn memory(
        &self,
        harness: &Prepared,
        set: &str,
        search_input: Option<&str>,
    ) -> Result<Option<Arc<Memory>>, LabError> {
        if !harness.learns() {
            return Ok(None);
        }
        let lesson = self.lesson(harness, set, search_input);
        let key = self.memory_key(harness, &lesson);
        let cell = lock(&self.memories.learned).entry(key).or_default().clone();
        let learned = cell.get_or_init(|| self.learn(harness, &lesson, key)).await.clone();
        if learned.is_err() {
            // Those waiting now share the failure, and a later caller tries again.
            lock(&self.memories.learned).remove(&key);
        }
        learned.map(Some)
    }

    /// A memory that the harness used on search tasks, if it has learned one.
    pub(crate) fn learned(&self, harness: &Prepared, task: &Task) -> Result<Option<Memory>, LabError> {
        self.archive
            .memory(self.memory_key(harness, &self.lesson(harness, &task.set, Some(&task.visible.input))))
    }

    fn memory_key(&self, harness: &Prepared, lesson: &Lesson) -> Digest {
        Digest::of([self.world, self.runtime.grader_id(), harness.harness.id(), lesson.id])
    }

    async fn learn(&self, harness: &Prepared, lesson: &Lesson, key: Digest) -> Result<Arc<Memory>, LabError> {
        if let Some(memory) = self.archive.memory(key)? {
            return Ok(Arc::new(memory));
        }
        let rollouts = harness.predictions_to_learn(lesson.examples.len()) as u64;
        let claim = self.allowance.claim(rollouts)?;
        let memory = self
            .teach(harness, &lesson.examples, Scope { role: Role::Main, record: key, owner: key })
            .await?;
        self.archive.put_memory(self.run.id, key, &memory, rollouts)?;
        claim.keep();
        Ok(Arc::new(memory))
    }

    fn lesson(&self, harness: &Prepared, set: &str, search_input: Option<&str>) -> Arc<Lesson> {
        let costly = harness.predictions_to_learn(MOST_ANSWERED) > 0;
        let mut courses = lock(&self.memories.courses);
        let course =
            courses.entry((set.to_owned(), costly)).or_insert_with(|| Arc::new(self.course(set, costly)));
        search_input
            .map_or(&course.test, |input| &course.folds[fold_of(input, course.folds.len() as u64) as usize])
            .clone()
    }

    fn course(&self, set: &str, costly: bool) -> Course {
        let mut pool: Vec<&Example> = self.project.pool(set).examples().iter().collect();
        // Files are often sorted by label, which would be a poor order to learn in.
        pool.sort_by_cached_key(|example| Digest::of([&example.input, &example.target]));
        let searched: HashSet<String> =
            self.project.search.iter().map(|task| canonical_input(&task.visible.input)).collect();
        let is_searched = |example: &Example| searched.contains(&canonical_input(&example.input));
        let lesson = |keep: &dyn Fn(&Example) -> bool| {
            let kept = pool.iter().copied().filter(|example| keep(example));
            let examples: Vec<Example> =
                kept.take(if costly { MOST_ANSWERED } else { usize::MAX }).cloned().collect();
            let id = Digest::of(examples.iter().flat_map(|example| [&example.input, &example.target]));
            Arc::new(Lesson { id, examples })
        };
        let overlap = pool.iter().filter(|example| is_searched(example)).count() as u64;
        let count = if overlap * FOLDS <= pool.len() as u64 { 1 } else { FOLDS };
        let without =
            |fold: u64| lesson(&|example| !is_searched(example) || fold_of(&example.input, count) != fold);
        let folds: Vec<_> = (0..count).map(without).collect();
        // Where learning costs rollouts, the test uses a memory that the search has paid for.
        Course { test: if costly { folds[0].clone() } else { lesson(&|_| true) }, folds }
    }
}

fn fold_of(input: &str, folds: u64) -> u64 {
    Digest::of([canonical_input(input)]).to_u64() % folds
}
