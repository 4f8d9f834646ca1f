//! The log of what `serve` answered, which `import` and `audit` read as they do any other.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::sync::{Arc, Mutex, PoisonError};

use lorimer_core::rollout::Execution;
use lorimer_core::task::Visible;
use lorimer_core::trace::Tracer;
use lorimer_transcripts::Transcript;
use serde_json::json;

use super::export::of_execution;
use crate::{EngineError, Question, Solver};

const FOLDER: &str = "served";

impl Solver {
    /// Answers a new task, and adds that to the run's log as a line of ATIF. The execution has its trace.
    pub async fn answer_and_log(&self, task: Visible) -> Result<Execution, EngineError> {
        let (input, events) = (task.input.clone(), Arc::new(Mutex::new(Vec::new())));
        let heard = events.clone();
        let tracer = Tracer::watched(Arc::new(move |event| {
            heard.lock().unwrap_or_else(PoisonError::into_inner).push(event.clone());
        }));
        let mut execution = self.answer(Question { task, tracer, ..Question::default() }).await?.execution;
        execution.trace = std::mem::take(&mut *events.lock().unwrap_or_else(PoisonError::into_inner));

        let name = self.engine.run.name();
        let id = format!("{name}-{:016x}", fastrand::u64(..));
        let mut transcript =
            Transcript { trajectory: of_execution(&id, &input, &execution), ..Transcript::default() };
        transcript.trajectory.extra["started"] =
            format!("{}Z", self.engine.archive.now()?.replace(' ', "T")).into();
        transcript.redact();
        let folder = self.engine.project.config.state_folder().join(FOLDER);
        let append = || -> io::Result<()> {
            fs::create_dir_all(&folder)?;
            let mut log =
                OpenOptions::new().create(true).append(true).open(folder.join(format!("{name}.jsonl")))?;
            log.write_all(format!("{}\n", json!(transcript.trajectory)).as_bytes())
        };
        // The answer is paid for, and is in the archive.
        if let Err(error) = append() {
            self.engine.warn(format!("the log in {} cannot be written: {error}", folder.display()));
        }
        Ok(execution)
    }
}
