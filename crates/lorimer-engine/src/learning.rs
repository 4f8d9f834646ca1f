//! Teaches memory harnesses, so that no task is answered from a memory that has seen it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::{Arc, Mutex};

use lorimer_archive::Memory;
use lorimer_core::Digest;
use lorimer_core::spend::Role;
use lorimer_core::task::{Example, Split, Task, canonical_input};
use lorimer_gateway::Scope;
use lorimer_runtime::Prepared;
use tokio::sync::OnceCell;

use crate::{Engine, EngineError, RolloutRequest, lock};

/// When search tasks are over a quarter of the pool, each is answered by a memory learned from the other folds.
const FOLDS: u64 = 4;
/// The most examples for a harness that answers each one as it learns, since each costs a rollout.
const MAX_ANSWERED: usize = 200;

/// The examples that one memory is taught.
pub(crate) struct MemoryExamples {
    pub id: Digest,
    examples: Vec<Example>,
}

impl MemoryExamples {
    /// As many of `examples` as `harness` is given to learn from.
    pub fn new<'a>(harness: &Prepared, examples: impl IntoIterator<Item = &'a Example>) -> Self {
        let most = if is_costly(harness) { MAX_ANSWERED } else { usize::MAX };
        let examples: Vec<Example> = examples.into_iter().take(most).cloned().collect();
        Self {
            id: Digest::of(examples.iter().flat_map(|example| [&example.input, &example.target])),
            examples,
        }
    }
}

/// Which runs' memories may be reused.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum LearnedBy {
    AnyRun,
    /// For a verdict, which takes no reply from an earlier run.
    ThisRun,
}

/// Whether its learning answers examples, and so costs rollouts.
pub(crate) fn is_costly(harness: &Prepared) -> bool {
    harness.predictions_to_learn(MAX_ANSWERED) > 0
}

/// One data set's lessons: one for its test tasks, and one for each fold of its search tasks.
struct FoldExamples {
    test: Arc<MemoryExamples>,
    folds: Vec<Arc<MemoryExamples>>,
}

type Learned = Arc<OnceCell<Result<Arc<Memory>, EngineError>>>;

#[derive(Default)]
pub(crate) struct Memories {
    /// By data set, and by whether learning costs rollouts.
    fold_examples: Mutex<HashMap<(String, bool), Arc<FoldExamples>>>,
    learned: Mutex<HashMap<(Digest, LearnedBy), Learned>>,
}

impl Engine {
    pub(crate) fn lesson_id(&self, harness: &Prepared, task: &Task, split: Split) -> Digest {
        self.lesson(harness, &task.set, (split == Split::Search).then_some(&task.visible.input)).id
    }

    /// The memory that answers the request, if the harness has one.
    pub(crate) async fn memory_for(
        &self,
        request: &RolloutRequest<'_>,
    ) -> Result<Option<Arc<Memory>>, EngineError> {
        let RolloutRequest { harness, task, split, purpose, .. } = request;
        if !harness.learns() {
            return Ok(None);
        }
        let lesson =
            self.lesson(harness, &task.set, (*split == Split::Search).then_some(&task.visible.input));
        let by = if purpose.pairing().is_some() { LearnedBy::ThisRun } else { LearnedBy::AnyRun };
        self.memory_of(harness, &lesson, by).await.map(Some)
    }

    /// The memory that test tasks and new tasks are answered from, if the harness has one.
    pub(crate) async fn memory(
        &self,
        harness: &Prepared,
        set: &str,
    ) -> Result<Option<Arc<Memory>>, EngineError> {
        if !harness.learns() {
            return Ok(None);
        }
        self.memory_of(harness, &self.lesson(harness, set, None), LearnedBy::AnyRun).await.map(Some)
    }

    /// Learns the baseline's memory for the final test now, if that costs rollouts: the test's reserve excludes them.
    pub(crate) async fn learn_ahead_of_test(
        &self,
        baseline: &Arc<Prepared>,
        test: &[&Task],
    ) -> Result<(), EngineError> {
        let sets: BTreeSet<&str> = test.iter().map(|task| task.set.as_str()).collect();
        for harness in baseline.members().iter().filter(|harness| is_costly(harness)) {
            for set in &sets {
                let lesson = self.lesson(harness, set, None);
                self.unless_interrupted(self.memory_of(harness, &lesson, LearnedBy::ThisRun)).await??;
            }
        }
        Ok(())
    }

    /// What `harness` learns from `lesson`. Concurrent callers share the work.
    pub(crate) async fn memory_of(
        &self,
        harness: &Prepared,
        lesson: &MemoryExamples,
        by: LearnedBy,
    ) -> Result<Arc<Memory>, EngineError> {
        let key = self.memory_key(harness, lesson);
        let cell = lock(&self.memories.learned).entry((key, by)).or_default().clone();
        let learned = cell.get_or_init(|| self.learn(harness, lesson, key, by)).await.clone();
        if learned.is_err() {
            // Those waiting now share the failure, and a later caller tries again.
            lock(&self.memories.learned).remove(&(key, by));
        }
        learned
    }

    /// A memory that the harness used on search tasks, if it has learned one.
    pub(crate) fn learned(&self, harness: &Prepared, task: &Task) -> Result<Option<Memory>, EngineError> {
        Ok(self
            .archive
            .memory(self.memory_key(harness, &self.lesson(harness, &task.set, Some(&task.visible.input))))?)
    }

    fn memory_key(&self, harness: &Prepared, lesson: &MemoryExamples) -> Digest {
        let parts = [self.setting, self.runtime.grader_id(), harness.harness.id(), lesson.id];
        Digest::of(parts.into_iter().chain(self.runtime.surroundings_id(harness)))
    }

    async fn learn(
        &self,
        harness: &Prepared,
        lesson: &MemoryExamples,
        key: Digest,
        by: LearnedBy,
    ) -> Result<Arc<Memory>, EngineError> {
        let will_do = |memory: &Memory| match memory.run == self.run.name() {
            true => memory.incidents.fallbacks.is_empty(),
            false => by == LearnedBy::AnyRun && memory.incidents.allow_reuse(),
        };
        if let Some(memory) = self.archive.memory(key)?.filter(will_do) {
            return Ok(Arc::new(memory));
        }
        let rollouts = harness.predictions_to_learn(lesson.examples.len()) as u64;
        let claim = self.allowance.claim(rollouts)?;
        let scope = Scope { role: Role::Main, record: self.in_run(key), owner: key };
        let memory = Memory { run: self.run.name(), ..self.teach(harness, &lesson.examples, scope).await? };
        self.archive.put_memory(self.run.id, key, &memory, rollouts)?;
        claim.keep();
        Ok(Arc::new(memory))
    }

    fn lesson(&self, harness: &Prepared, set: &str, search_input: Option<&str>) -> Arc<MemoryExamples> {
        let mut fold_examples = lock(&self.memories.fold_examples);
        let examples = fold_examples
            .entry((set.to_owned(), is_costly(harness)))
            .or_insert_with(|| Arc::new(self.folds_of(harness, set)));
        search_input
            .map_or(&examples.test, |input| {
                &examples.folds[fold_of(input, examples.folds.len() as u64) as usize]
            })
            .clone()
    }

    fn folds_of(&self, harness: &Prepared, set: &str) -> FoldExamples {
        let mut pool: Vec<&Example> = self.project.pool(set).examples().iter().collect();
        // Files are often sorted by label, which would be a poor order to learn in.
        pool.sort_by_cached_key(|example| Digest::of([&example.input, &example.target]));
        let searched: HashSet<String> =
            self.project.search.iter().map(|task| canonical_input(&task.visible.input)).collect();
        let is_searched = |example: &Example| searched.contains(&canonical_input(&example.input));
        let lesson = |keep: &dyn Fn(&Example) -> bool| {
            Arc::new(MemoryExamples::new(harness, pool.iter().copied().filter(|example| keep(example))))
        };
        let overlap = pool.iter().filter(|example| is_searched(example)).count() as u64;
        let count = if overlap * FOLDS <= pool.len() as u64 { 1 } else { FOLDS };
        let without =
            |fold: u64| lesson(&|example| !is_searched(example) || fold_of(&example.input, count) != fold);
        let folds: Vec<_> = (0..count).map(without).collect();
        // Where learning costs rollouts, the test uses a memory that the search has paid for.
        FoldExamples { test: if is_costly(harness) { folds[0].clone() } else { lesson(&|_| true) }, folds }
    }
}

fn fold_of(input: &str, folds: u64) -> u64 {
    Digest::of([canonical_input(input)]).to_u64() % folds
}
