//! The flags for drafting tasks, and the sharing of that work among repositories.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use lorimer_core::InputError;
use lorimer_engine::EngineError;
use lorimer_gateway::Gateway;
use lorimer_history::{Discussions, Drafted, Drafting, Limits, Origin, Repository, Tooling};
use lorimer_runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};

use super::size;
use crate::context::{Context, between};

const TASKS: usize = 120;
const MINUTES: usize = 20;
/// More test runs at once than this would want more memory than most machines have.
const MAX_JOBS: usize = 8;

#[derive(clap::Args)]
#[command(next_help_heading = "Drafting tasks from a repository")]
pub struct Flags {
    /// The shell command that runs the tests. {tests} in it stands for some test files
    /// [default: the last one given, or else detected]
    #[arg(long, value_name = "COMMAND", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    test: Option<String>,
    /// Stop at this many tasks. 0 only adopts the agent files [default: 120]
    #[arg(long, value_name = "N", value_parser = between(0, 10_000))]
    tasks: Option<usize>,
    /// Draft as many tasks as it takes to detect a gain of this many points
    #[arg(long, value_name = "POINTS", conflicts_with = "tasks", value_parser = between(3, 80))]
    gain: Option<usize>,
    /// Stop after this long [default: 20, or more for more than 120 tasks]
    #[arg(long, value_name = "N", value_parser = between(1, 10_080))]
    minutes: Option<usize>,
    /// Draft one kind of task alone
    #[arg(long, value_name = "KIND")]
    only: Option<Kind>,
    /// Look no further back than this many commits
    #[arg(long, default_value_t = 1000, value_name = "N", value_parser = between(1, 1_000_000))]
    commits: usize,
    /// Pass over a commit that changes more lines of code than this
    #[arg(long, default_value_t = 400, value_name = "N", value_parser = between(1, 1_000_000))]
    lines: usize,
    /// Draft from this repository too, now and from now on. May be given more than once
    #[arg(long, value_name = "FOLDER")]
    pool: Vec<PathBuf>,
    /// What `gh pr list --json` printed, for the instructions of new tasks. May be given more than once
    #[arg(long, value_name = "FILE")]
    pull_requests: Vec<PathBuf>,
    /// What `gh issue list --json` printed, for the same
    #[arg(long, value_name = "FILE")]
    issues: Vec<PathBuf>,
    /// Try again the commits and breaks that gave no task, or whose task you deleted
    #[arg(long)]
    new: bool,
    /// Have the editor's model write each new instruction, at one call a task
    #[arg(long)]
    reword: bool,
    /// Have the editor's model propose ways to break the code, at one call a function
    #[arg(long)]
    model_breaks: bool,
}

/// Where a task comes from.
#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    History,
    BrokenCode,
}

impl Flags {
    pub fn is_asked_for(&self) -> bool {
        let has_paths = [&self.pool, &self.pull_requests, &self.issues].iter().any(|it| !it.is_empty());
        let has_values = self.test.is_some() || self.gain.is_some() || self.only.is_some();
        has_paths || has_values || self.new || self.reword || self.model_breaks
    }

    pub fn uses_model(&self) -> bool {
        self.reword || self.model_breaks
    }

    pub fn discussions(&self) -> Result<Discussions, InputError> {
        Discussions::read(&self.pull_requests, &self.issues)
    }

    pub fn tasks(&self) -> usize {
        self.tasks.or(self.gain.map(size::tasks_to_detect)).unwrap_or(TASKS)
    }

    fn time(&self) -> Duration {
        Duration::from_secs(60 * self.minutes.unwrap_or(MINUTES * self.tasks().max(TASKS) / TASKS) as u64)
    }

    /// The repositories to draft from, each with its tools. The project's own is last, and makes up for the others.
    pub fn sources(
        &self,
        own: &Repository,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<(Repository, Tooling)>, InputError> {
        let mut sources: Vec<(Repository, Tooling)> = Vec::new();
        if self.tasks() == 0 {
            return Ok(sources);
        }
        let (earlier, gone): (Vec<_>, Vec<_>) =
            lorimer_history::pooled(own.root()).into_iter().partition(|it| it.exists());
        warnings.extend(gone.iter().map(|it| format!("{} was pooled, and does not exist", it.display())));
        for folder in earlier.iter().chain(&self.pool) {
            let refuse = |problem: &str, remedy: &str| InputError::new(problem, remedy).in_file(folder);
            let real = folder.canonicalize().map_err(|error| InputError::unreadable(folder, &error))?;
            let repository = Repository::around(&real)?.filter(|it| it.root() == real);
            let repository = repository.ok_or_else(|| {
                refuse("it is not the top of a git repository", "Give --pool the folder of a clone.")
            })?;
            if real == own.root() || sources.iter().any(|(it, _)| it.root() == real) {
                continue;
            }
            let remedy = "Run `lorimer init --test COMMAND --tasks 1` there first.";
            let tooling = Tooling::find(&repository, lorimer_history::last_command(&real).as_deref())?;
            sources.push((
                repository,
                tooling.ok_or_else(|| refuse("it is not clear how its tests are run", remedy))?,
            ));
        }
        let command = self.test.clone().or_else(|| lorimer_history::last_command(own.root()));
        sources.extend(Tooling::find(own, command.as_deref())?.map(|tooling| (own.clone(), tooling)));
        warnings.extend(sources.iter().flat_map(|(_, tooling)| tooling.warnings.clone()));
        Ok(sources)
    }

    /// Shares the tasks and the time evenly. What one repository leaves goes to those after it.
    pub async fn draft(
        &self,
        sources: &[(Repository, Tooling)],
        discussions: &Discussions,
        runtime: &Runtime,
        gateway: Option<Gateway>,
        context: &Context,
    ) -> Result<Vec<Drafted>, EngineError> {
        let (project, end) = (&runtime.isolation().config().root, Instant::now() + self.time());
        let project = &project.canonicalize()?;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let mut all: Vec<Drafted> = Vec::new();
        for (repository, tooling) in sources {
            let (stop, left, is_own) =
                (interruption(), sources.len() - all.len(), repository.root() == project);
            context.terminal.tell(&format!(
                "Drafting tasks from {} with `{}`. Ctrl-C stops, and the same command goes on.",
                if is_own { "this repository".to_owned() } else { repository.name() },
                tooling.command
            ));
            let limits = Limits {
                commits: self.commits,
                tasks: self.tasks().saturating_sub(all.iter().map(Drafted::tasks).sum()).div_ceil(left),
                lines: self.lines,
                time: end.saturating_duration_since(Instant::now()) / left as u32,
                // A compiler uses every core by itself.
                jobs: cores.min(if tooling.memory_mb().is_some() { 2 } else { MAX_JOBS }),
            };
            let drafting = Drafting {
                project,
                repository,
                tooling,
                runtime,
                limits,
                only: self.only.map(|kind| match kind {
                    Kind::History => Origin::History,
                    Kind::BrokenCode => Origin::BrokenCode,
                }),
                retry: self.new,
                // Their numbers mean something else in another repository.
                discussions: if is_own { discussions } else { &Discussions::default() },
                reword: gateway.clone().filter(|_| self.reword),
                break_with: gateway.clone().filter(|_| self.model_breaks),
                progress: &*context.terminal,
            };
            all.push(drafting.run(stop).await?);
            if all.iter().any(|it| it.is_interrupted) {
                break;
            }
        }
        Ok(all)
    }
}

/// Ends at the first Ctrl-C or request to terminate from now on.
fn interruption() -> impl Future<Output = ()> {
    let signals = signal(SignalKind::interrupt()).ok().zip(signal(SignalKind::terminate()).ok());
    async move {
        let Some((mut ctrl_c, mut terminate)) = signals else { return std::future::pending().await };
        tokio::select! { _ = ctrl_c.recv() => {}, _ = terminate.recv() => {} }
    }
}
