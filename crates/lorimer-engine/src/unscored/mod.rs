//! Executions and editing with no grader in reach.
//!
//! A method is given a [`UnscoredRun`], and a [`TaskContext`] for each task. Neither has a way to a target, a grader or a score:
//! a task is graded only after the method has let go of its task context, and grades go to the report alone.

mod catalog;
mod components;
mod estimate;
mod evidence;
mod execute;
mod grade;
pub mod handover;
pub mod library;
mod pages;
mod plan;
mod records;
pub mod report;
mod stage;
mod task_context;
mod validate;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Instant;

use futures::StreamExt;
use lorimer_core::harness::Harness;
use lorimer_core::spend::Role;
use lorimer_core::task::{Split, Task};
use lorimer_core::{Digest, text};
use lorimer_runtime::{Pool, Prepared};
use serde::Serialize;
use serde_json::json;
use tokio::sync::{Semaphore, SemaphorePermit};

pub use self::components::Component;
pub use self::estimate::Shape;
pub use self::evidence::{Evidence, Tried};
pub use self::pages::trajectory;
pub use self::plan::{DEFAULT_DOMAIN, Plan, Roles, Tasks, can_consult, load};
pub use self::records::*;
pub(crate) use self::stage::is_real;
pub use self::task_context::TaskContext;
use crate::editor::{self, EditorProcess};
use crate::learning::Lesson;
use crate::{Engine, EngineError, Halt, Options};

/// This many tasks in a row lost to outages mean that the rest would be lost too.
const OUTAGES_IN_A_ROW: u32 = 3;

/// One run over some tasks.
pub struct UnscoredRun {
    engine: Engine,
    plan: Plan,
    roles: Roles,
    /// In the order in which they are taken, each with its domain.
    tasks: Vec<(Task, String)>,
    graded: bool,
    /// By data set: the examples that are not among the tasks.
    pools: BTreeMap<String, Pool>,
    /// A hash of all that shapes the work on any task.
    recipe: Digest,
    turns: Semaphore,
    /// Why no further step may start.
    stop: RefCell<Option<EngineError>>,
    outage: RefCell<Option<String>>,
    awaited: RefCell<Vec<PathBuf>>,
    estimate: report::Estimate,
    started: Instant,
}

impl UnscoredRun {
    /// Resumes or starts the run. `shape` is what `method` does for each task, and `beside` what its baselines add.
    pub fn open(
        (project, graded): (crate::Project, bool),
        plan: Plan,
        method: &impl Serialize,
        [shape, beside]: [Shape; 2],
        options: Options,
    ) -> Result<Self, EngineError> {
        let tasks = plan.tasks_of(&project)?;
        let graded = graded && matches!(plan.tasks, Tasks::Split { .. });
        if graded {
            tasks.iter().try_for_each(|(task, _)| validate::check_sources(&task.visible))?;
        }
        shape.check_budget(&project.config)?;
        let imported: Vec<_> = plan.imported.iter().map(|(entry, _)| entry).collect();
        let imported = Digest::of([json!(imported).to_string()]);
        let editor = editor::identity(&project.config);
        let manner = json!([method, editor, imported, plan.seed, plan.leave_one_out, plan.names_only]);
        let settings = json!({"method": method, "manner": Digest::of([manner.to_string()]), "plan": plan});
        let engine = Engine::open(project, "refine", &settings, options)?;
        let turns = Semaphore::new(engine.places());
        EditorProcess::new(&engine)?;
        let shared = [engine.setting, engine.gateway.identity(Role::Editor), engine.project.in_use().id()];
        let roles = Roles::of(&engine.project)?;
        Ok(Self {
            recipe: Digest::of(shared.into_iter().chain([Digest::of([manner.to_string()])])),
            estimate: estimate::of(&engine, &roles, &tasks, shape + beside)?,
            pools: plan.pools(&engine.project),
            stop: RefCell::default(),
            outage: RefCell::default(),
            awaited: RefCell::default(),
            started: Instant::now(),
            engine,
            plan,
            roles,
            tasks,
            graded,
            turns,
        })
    }

    pub fn estimate(&self) -> &report::Estimate {
        &self.estimate
    }

    /// Makes every check that needs no model, and readies what the tasks run in.
    pub async fn begin(&self) -> Result<(), EngineError> {
        let (engine, name) = (&self.engine, self.engine.run.name());
        handover::check_output(self)?;
        let base = engine.prepare_own(self.base()).await?;
        engine.ready(&self.tasks.iter().map(|(task, _)| &task.visible).collect::<Vec<_>>()).await?;
        engine.archive.add_entries(Some(&name), &self.plan.imported)?;
        let has_files = self.tasks.iter().any(|(task, _)| task.visible.files.is_some());
        if has_files && !base.runs_code() && base.spec.tools.is_empty() {
            engine.warn("the harness has no tools, so it cannot open the task's files until an editor gives it some. To start with them, put tools = [\"shell\", \"read\", \"write\"] in its harness.toml.");
        }
        let shrunk =
            |(set, pool): (&String, &Pool)| pool.examples().len() < engine.project.pool(set).examples().len();
        if base.uses_pool() && self.pools.iter().any(shrunk) {
            engine.warn("rows of the split being refined are left out of the harness's examples, since editors would read their targets. Give `examples` under [tasks], or pass --split test.");
        }
        if self.graded && matches!(self.plan.tasks, Tasks::Split { split: Split::Test, .. }) {
            engine
                .use_test(self.base().id(), &self.tasks.iter().map(|(task, _)| task).collect::<Vec<_>>())?;
        }
        engine
            .expose(self.tasks.iter().map(|(task, _)| task), self.pools.values().flat_map(Pool::examples))?;
        engine.progress().expect(self.estimate.executions.saturating_sub(engine.allowance.used()));
        Ok(())
    }

    /// Has `work` do each task for one arm. With `in_order`, a task waits for the one before it in its domain.
    pub async fn each_task(
        &self,
        arm: &str,
        in_order: bool,
        work: impl AsyncFn(&TaskContext<'_>) -> Result<Ending, EngineError>,
    ) -> Result<(), EngineError> {
        let (editor_process, mut lanes) = (EditorProcess::new(&self.engine)?, BTreeMap::<_, Vec<_>>::new());
        for (place, (task, domain)) in self.tasks.iter().enumerate() {
            let lane = if in_order { (0, domain.as_str()) } else { (place, "") };
            lanes.entry(lane).or_default().push((task, domain.as_str()));
        }
        let (done, outages) = (Cell::new(0), Cell::new(0));
        let one = async |task: &Task, domain: &str| {
            if let Some(task_context) = TaskContext::open(self, &editor_process, task, domain, arm)? {
                if !task_context.is_finished() {
                    let total = self.tasks.len();
                    self.engine.progress().stage(&format!("Task {} of {total}, {arm}", done.get() + 1));
                    task_context.finish(work(&task_context).await?)?;
                }
                task_context.close().await?;
            }
            Ok(())
        };
        let lane = async |tasks: Vec<(&Task, &str)>| {
            for (task, domain) in tasks {
                if self.stop.borrow().is_some() {
                    return;
                }
                match one(task, domain).await {
                    Ok(()) => outages.set(0),
                    Err(EngineError::Halt(Halt::Outage(cause))) if outages.get() + 1 < OUTAGES_IN_A_ROW => {
                        outages.set(outages.get() + 1);
                        self.outage.replace(Some(cause));
                    }
                    Err(error) => drop(self.stop.borrow_mut().get_or_insert(error)),
                }
                done.set(done.get() + 1);
                // Reading the archive never waits, and signals must get their turn.
                tokio::task::consume_budget().await;
            }
        };
        futures::stream::iter(lanes.into_values()).for_each_concurrent(self.width(), lane).await;
        self.stop.borrow().clone().map_or(Ok(()), Err)
    }

    /// Tasks in hand at once. Where a cap may come first, it should not find many half done.
    fn width(&self) -> usize {
        let (engine, estimate) = (&self.engine, &self.estimate);
        let short_of_rollouts =
            engine.project.config.budget.rollouts.is_some_and(|cap| cap < estimate.executions);
        let short_of_dollars = engine.dollars_left().zip(estimate.usd).is_some_and(|(left, usd)| left < usd);
        let by_hand = self.roles.editor == lorimer_core::config::EditorKind::Manual;
        let at_once = (estimate.executions as usize / self.tasks.len().max(1)).div_ceil(2).max(1);
        if short_of_rollouts || short_of_dollars || by_hand { 1 } else { (engine.places() / at_once).max(1) }
    }

    fn base(&self) -> &Harness {
        self.engine.project.in_use()
    }

    /// The examples that a harness gets for a task. A job has those of the project's only data set.
    fn pool(&self, task: &Task) -> Option<&Pool> {
        self.pools.get(&task.set).or(self.pools.values().next().filter(|_| self.pools.len() == 1))
    }

    /// What a memory harness learns from for a task.
    fn lesson(&self, harness: &Prepared, task: &Task) -> Option<Lesson> {
        harness.learns().then(|| Lesson::new(harness, self.pool(task).into_iter().flat_map(Pool::examples)))
    }

    /// A hash of all that shapes what a harness does with a task. `None` if it does not load.
    fn execution_id(&self, harness: Digest, task: &Task) -> Result<Option<Digest>, EngineError> {
        let Ok(harness) = self.engine.prepare(&self.engine.archive.harness(harness)?)? else {
            return Ok(None);
        };
        let (harness, no_pool) = (harness.route(&task.visible), Pool::default());
        let lesson = self.lesson(harness, task).map(|lesson| lesson.id);
        Ok(Some(self.engine.execution_id(harness, task, 0, self.pool(task).unwrap_or(&no_pool), lesson)))
    }

    /// Whether each of an earlier run's executions is one that this run could have made.
    fn can_reuse(&self, earlier: &Refinement, task: &Task) -> Result<bool, EngineError> {
        for attempt in &earlier.executions {
            if !attempt.incidents.allow_reuse()
                || attempt.identity != self.execution_id(attempt.harness, task)?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether any of a refinement's executions was given the examples.
    fn used_examples(&self, record: &Refinement) -> Result<bool, EngineError> {
        for id in record.executions.iter().map(|attempt| attempt.harness).collect::<BTreeSet<_>>() {
            if self.engine.prepare(&self.engine.archive.harness(id)?)?.is_ok_and(|it| it.uses_pool()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Runs one step when it is its turn. A failure that would meet every step keeps the rest from starting.
    async fn step<T>(&self, step: impl Future<Output = Result<T, EngineError>>) -> Result<T, EngineError> {
        let _turn: Option<SemaphorePermit> = self.turns.acquire().await.ok();
        self.engine.check_interrupt()?;
        self.stop.borrow().clone().map_or(Ok(()), Err)?;
        let done = Box::pin(step).await;
        self.engine.pass_on_warnings();
        if let Err(error) = &done
            && !matches!(error, EngineError::Halt(Halt::Outage(_) | Halt::AwaitingEdits(_)))
        {
            self.stop.borrow_mut().get_or_insert(error.clone());
        }
        done
    }

    fn folder_of(&self, task: Digest) -> PathBuf {
        self.engine.archive.run_folder(self.engine.run.id).join("tasks").join(task.short())
    }

    fn warn_of(&self, task: Digest, what: &str) {
        self.engine.warn(format!("task {}: {}", task.short(), text::clip(what, 1000)));
    }
}

/// Runs steps at the same time. When one fails the others still finish, so that nothing paid for is lost.
pub async fn all<T>(
    steps: impl IntoIterator<Item = impl Future<Output = Result<T, EngineError>>>,
) -> Result<Vec<T>, EngineError> {
    futures::future::join_all(steps).await.into_iter().collect()
}

/// What a reply holds between its last `<name>` and the `</name>` after it.
pub fn tagged<'a>(reply: &'a str, name: &str) -> Option<&'a str> {
    let (before, _) = reply.rsplit_once(&format!("</{name}>"))?;
    Some(before.rsplit_once(&format!("<{name}>"))?.1.trim())
}
