//! What a driver and a worker send each other.

use std::collections::BTreeMap;
use std::sync::Arc;

use lorimer_core::Digest;
use lorimer_core::harness::{File, Files};
use lorimer_core::task::{Hidden, Task, Visible};
use lorimer_core::task_environment::{TaskEnvironment, Verifier};
use lorimer_core::tree::Tree;
use lorimer_engine::EngineError;
use lorimer_engine::archive::Memory;
use lorimer_engine::work::{Grading, Performed};
use lorimer_gateway::{Need, Scope};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::fault;
use crate::store::json;

/// A job as Temporal carries it. It holds no text of a task, a harness or a model's.
#[derive(Clone, Serialize, Deserialize)]
pub struct JobMessage {
    pub name: String,
    pub archive: Digest,
    /// The queue on which the driver lends money. With no dollar cap there is none.
    pub bank: Option<String>,
    pub harness: Digest,
    /// Examples, and their labels.
    pub pool: Digest,
    pub scope: Scope,
    /// With none, the harness is to learn from the examples.
    pub rollout: Option<Rollout>,
}

/// All that a worker needs to run and grade one rollout.
#[derive(Clone, Serialize, Deserialize)]
pub struct Rollout {
    pub task: Digest,
    pub preface: Option<Digest>,
    pub memory: Option<Digest>,
    pub weights: Option<Digest>,
    pub offline: bool,
    pub is_edit: bool,
    pub grading: Grading,
    pub judge_record: Digest,
    pub keeps_large_files: bool,
}

/// A `model` line that stands in for `main`'s, with its folder if it is one.
pub type Weights = (String, Option<Digest>);

/// A worker's request for more of the budget.
#[derive(Serialize, Deserialize)]
pub struct Ask {
    pub remote_job: String,
    /// How long its journal is. No call is in flight.
    pub lines: u64,
    pub need: Need,
}

/// What a worker sends back when it is done.
#[derive(Serialize, Deserialize)]
pub struct Reply {
    pub outcome: Result<Outcome, EngineError>,
    pub warnings: Vec<String>,
}

/// The result of a rollout, or of teaching a memory.
#[derive(Serialize, Deserialize)]
pub enum Outcome {
    Performed { performed: Box<Performed>, large_files: Option<Digest> },
    Taught(Memory),
}

/// A task with the parts that it does not serialise.
#[derive(Serialize, Deserialize)]
pub struct WholeTask {
    visible: Visible,
    hidden: Hidden,
    set: String,
    files: Option<Tree>,
    task_environment: Option<TaskEnvironment>,
    verifier: Option<Verifier>,
    /// Each tree's list in the store.
    pub lists: BTreeMap<Digest, Digest>,
}

impl WholeTask {
    pub fn of(task: &Task) -> Self {
        let Task { visible, hidden, set, .. } = task.clone();
        let (files, task_environment) =
            (visible.files.as_deref().cloned(), visible.task_environment.as_deref().cloned());
        Self {
            verifier: hidden.verifier.as_deref().cloned(),
            visible,
            hidden,
            set,
            files,
            task_environment,
            lists: BTreeMap::new(),
        }
    }

    pub fn trees_mut(&mut self) -> Vec<&mut Tree> {
        let image = self
            .task_environment
            .as_mut()
            .and_then(|task_environment| task_environment.environment.tree_mut());
        self.files
            .iter_mut()
            .chain(image)
            .chain(self.verifier.iter_mut().flat_map(Verifier::trees_mut))
            .collect()
    }

    pub fn into_task(self) -> Task {
        let visible = Visible {
            files: self.files.map(Arc::new),
            task_environment: self.task_environment.map(Arc::new),
            ..self.visible
        };
        let hidden = Hidden { verifier: self.verifier.map(Arc::new), ..self.hidden };
        Task { set: self.set, ..Task::new(visible, hidden) }
    }
}

/// A line of JSON, and then the files end to end.
pub fn pack(head: &impl Serialize, files: &Files) -> Result<Vec<u8>, EngineError> {
    let index: Vec<_> = files.iter().map(|(path, file)| (path, file.executable, file.bytes.len())).collect();
    let mut bytes = json(&(head, index))?;
    bytes.push(b'\n');
    files.values().for_each(|file| bytes.extend_from_slice(&file.bytes));
    Ok(bytes)
}

pub fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<(T, Files), EngineError> {
    let mut parts = bytes.splitn(2, |byte| *byte == b'\n');
    let (line, mut rest) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let (head, index): (T, Vec<(String, bool, usize)>) = serde_json::from_slice(line).map_err(fault)?;
    let mut files = Files::new();
    for (path, executable, length) in index {
        let bytes = rest.split_off(..length).ok_or_else(|| fault("a parcel is cut short"))?;
        files.insert(path, File { executable, ..File::new(bytes) });
    }
    Ok((head, files))
}
