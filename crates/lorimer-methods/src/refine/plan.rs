//! Which tasks a run takes, and what its roles are told of the project.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use lorimer_core::config::{Config, EditorKind, GraderSettings, STATE_FOLDER};
use lorimer_core::harness::{Harness, SPEC_FILE, SYSTEM_FILE};
use lorimer_core::spend::Role;
use lorimer_core::task::{Split, Task, canonical_input};
use lorimer_core::{Digest, InputError};
use lorimer_engine::{EngineError, Project, SealedTask, Selection};
use lorimer_runtime::{Pool, Runner, Spec};
use serde::Serialize;

use super::library::Entry;
use super::{handover, validate};

pub const DEFAULT_DOMAIN: &str = "general";
const PLAIN_TOOLS: &str = "tools = [\"shell\", \"read\", \"write\", \"edit\", \"glob\", \"grep\"]\n";

/// Whether a run takes one job from the command line, or a split of the project.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Tasks {
    /// One task of the user's, which has no grader.
    #[serde(serialize_with = "visible_part")]
    Job(Box<Task>),
    Split {
        split: Split,
        selection: Selection,
    },
}

fn visible_part<S: serde::Serializer>(task: &Task, serializer: S) -> Result<S::Ok, S::Error> {
    task.visible.serialize(serializer)
}

/// The tasks of a run, and what its roles may know.
#[derive(Serialize)]
pub struct Plan {
    pub tasks: Tasks,
    /// One domain for every task, in place of each task's group.
    pub domain: Option<String>,
    /// 0 takes tasks in the order of their file, and any other shuffles them.
    pub seed: u64,
    /// The library starts empty, and belongs to this run alone.
    pub isolated: bool,
    /// No task sees an entry that came from itself.
    pub leave_one_out: bool,
    /// Editors see the names of the files that an execution made, and not their text.
    pub names_only: bool,
    /// More entries, for this run alone.
    #[serde(skip)]
    pub imported: Vec<(Entry, Harness)>,
    /// A folder to copy the chosen deliverables to.
    #[serde(skip)]
    pub output: Option<PathBuf>,
}

/// What briefs may say of the project.
#[derive(Clone, Debug, Serialize)]
pub struct Roles {
    pub model: String,
    pub runner: &'static str,
    pub editor: EditorKind,
    /// The model that edits or judges, if any does.
    pub editor_model: Option<String>,
    /// No model selects or reflects.
    pub code_stands_in: bool,
    pub steps: u32,
    pub minutes: u64,
    pub pinned: Vec<String>,
    /// Where the harness is part of a repository: the only paths that `apply` can write.
    pub include: Vec<String>,
    pub most_always_on: usize,
}

impl Roles {
    pub(super) fn of(project: &Project) -> Result<Self, InputError> {
        let (config, runner) = (&project.config, Spec::of(project.in_use())?.runner);
        let model = |role: Role| config.models.get(role.name()).map(|settings| settings.model.clone());
        let modelless =
            matches!(config.editor.kind, EditorKind::Command | EditorKind::Catalog | EditorKind::Manual);
        let editor_model = model(Role::Editor).or(model(Role::Main).filter(|_| !modelless));
        Ok(Self {
            model: model(Role::Main).unwrap_or_default(),
            runner: match runner {
                Runner::Builtin => "builtin",
                Runner::Command => "command",
                Runner::Codex => "codex",
                Runner::Claude => "claude",
                Runner::Opencode => "opencode",
            },
            editor: config.editor.kind,
            code_stands_in: editor_model.is_none() || !can_consult(config),
            editor_model,
            steps: config.editor.steps,
            minutes: config.editor.seconds.div_ceil(60),
            pinned: config.pinned.clone(),
            include: config.include.clone(),
            most_always_on: validate::most_always_on(runner, project.in_use()),
        })
    }
}

/// Whether the editor's model can be called. One that is reached by subscription answers only its vendor's CLI.
pub fn can_consult(config: &Config) -> bool {
    let role = if config.models.contains_key(Role::Editor.name()) { Role::Editor } else { Role::Main };
    !config.is_signed_in(role.name())
}

/// Loads a project that may have no harness, no grader and no targets. Also says whether it has a grader.
pub fn load(config: Config) -> Result<(Project, bool), EngineError> {
    let (mut project, graded) = load_as_it_is(config)?;
    let (spec, config) = (Spec::of(&project.harness)?, &mut project.config);
    // A server at an address is network too, and an editor could otherwise name any that is declared.
    let remote: Vec<_> = config.mcp.extract_if(.., |_, server| server.url.is_some()).collect();
    if let Some((name, _)) = remote.iter().find(|(name, _)| spec.mcp.contains_key(name)) {
        let problem =
            format!("the harness uses the MCP server `{name}`, and `refine` gives its executions no network");
        let remedy = "Start the server with a `command`, or take it out of the harness.";
        return Err(config.error(&format!("mcp.{name}.url"), problem, remedy).into());
    }
    if !config.network.hosts.is_empty() || !config.services.is_empty() {
        project.warnings.push(
            "`refine` gives its executions no network, so [network] and [services] stay closed".to_owned(),
        );
    }
    // Nor may a harness reach them while it learns from the examples.
    config.network.hosts.clear();
    config.services.clear();
    Ok((project, graded))
}

fn load_as_it_is(mut config: Config) -> Result<(Project, bool), EngineError> {
    if config.harness == Path::new("harness") && handover::check_empty(&config.harness_folder()).is_ok() {
        config.harness = Path::new(STATE_FOLDER).join("plain-harness");
        let plain = Harness::from_texts([(SYSTEM_FILE, include_str!("plain.md")), (SPEC_FILE, PLAIN_TOOLS)]);
        if !config.harness_folder().join(SYSTEM_FILE).exists() {
            plain.write_to(&config.harness_folder())?;
        }
    }
    let refused = match Project::load(config.clone()) {
        Ok(project) => return Ok((project, true)),
        Err(error) if config.file.line_of("grader").is_some() => return Err(error.into()),
        Err(error) => error,
    };
    // A grader that needs no target lets the rows load. It is never run.
    config.grader = GraderSettings::anything();
    let project = Project::load(config)?;
    if project.has_targets() { Err(refused.into()) } else { Ok((project, false)) }
}

impl Plan {
    pub(super) fn tasks_of<'a>(
        &'a self,
        project: &'a Project,
    ) -> Result<Vec<(SealedTask<'a>, String)>, InputError> {
        let mut tasks = match &self.tasks {
            Tasks::Job(task) => vec![SealedTask::from(&**task)],
            Tasks::Split { split, selection } => project.select(*split, selection)?,
        };
        match self.seed {
            0 => tasks.sort_by(|a, b| (&a.set, a.line).cmp(&(&b.set, b.line))),
            seed => {
                tasks.sort_by_cached_key(|task| Digest::of([&task.visible.id.0[..], &seed.to_le_bytes()]))
            }
        }
        let placed = tasks.into_iter().map(|task| {
            let named = [self.domain.as_deref(), task.visible.group.as_deref(), Some(task.set)];
            let domain = named.into_iter().flatten().find(|name| !name.trim().is_empty());
            let domain = domain.unwrap_or(DEFAULT_DOMAIN).trim().to_owned();
            (task, domain)
        });
        Ok(placed.collect())
    }

    pub(super) fn is_of_search_split(&self) -> bool {
        matches!(self.tasks, Tasks::Split { split: Split::Search, .. })
    }

    /// Editors read traces, and an edited harness could print its whole pool, so no row of the split is in it.
    pub(super) fn pools(&self, project: &Project) -> BTreeMap<String, Pool> {
        let rows = project.search.iter().filter(|_| self.is_of_search_split());
        let rows: HashSet<String> = rows.map(|task| canonical_input(&task.visible.input)).collect();
        let pool = |set: &str| {
            let (mut examples, mut labels) =
                (project.pool(set).examples().to_vec(), project.pool(set).labels().to_vec());
            examples.retain(|example| !rows.contains(&canonical_input(&example.input)));
            let targets: HashSet<&String> = examples.iter().map(|example| &example.target).collect();
            labels.retain(|label| targets.contains(label));
            (set.to_owned(), Pool::new(examples, labels))
        };
        project.sets().map(pool).collect()
    }
}
