//! One trace: a rollout's, an editor's, or that of a step of `refine`. Long texts come in parts.

use lorimer_core::Digest;
use lorimer_core::rollout::{Execution, Exit};
use lorimer_core::text::clip;
use lorimer_engine::EngineError;
use serde_json::{Value, json};

use super::{DIFF_SHOWN, Subject, no_such, starting, steps};

/// The bytes of text that a page is sent at first, shared among its pieces within the bounds below.
const TEXT_SENT: usize = 1 << 20;
const PIECE_SENT: [usize; 2] = [400, 24_000];
/// The bytes that each request for more adds.
const MORE: usize = 60_000;

/// A trace, and what is known of how it went.
#[derive(Default)]
pub struct Found {
    pub label: String,
    pub execution: Execution,
    /// Texts that are no step, under their names: the input, the target, the grader's feedback.
    pub texts: Vec<(&'static str, String)>,
    /// Fields for the page.
    pub about: Value,
}

impl Subject<'_> {
    /// Traces are called `editor-ITERATION`, `step-TASK-KEY`, or `HARNESS-TASK-TRIAL`.
    fn find_trace(&self, name: &str) -> Result<Found, EngineError> {
        let found = match name.split('-').collect::<Vec<_>>()[..] {
            ["editor", number] => number.parse().ok().map(|number| self.editor_trace(number)),
            ["step", task, key] => {
                task.parse().ok().zip(starting(key)).map(|(task, key)| self.step_trace(task, key))
            }
            [harness, task, trial] => (starting(harness).zip(trial.parse().ok()))
                .map(|(harness, trial)| self.rollout_trace(harness, task, trial)),
            _ => None,
        };
        let mut found = found.transpose()?.flatten().ok_or_else(|| no_such("trace", name))?;
        found.texts.push(("output", std::mem::take(&mut found.execution.output)));
        found.texts.extend(found.execution.cause.take().map(|cause| ("cause", cause)));
        Ok(found)
    }

    fn editor_trace(&self, number: u32) -> Result<Option<Found>, EngineError> {
        Ok(self.archive.iteration(self.run.id, number)?.map(|it| {
            let exit = if it.failure.is_some() { Exit::Error } else { Exit::Done };
            let (trace, cause, millis) = (it.transcript, it.failure, it.editor_millis);
            let execution = Execution { trace, cause, millis, exit, ..Execution::default() };
            Found { label: format!("The editor in iteration {number}"), execution, ..Found::default() }
        }))
    }

    fn rollout_trace(
        &self,
        harness: impl Fn(Digest) -> bool,
        task: &str,
        trial: u32,
    ) -> Result<Option<Found>, EngineError> {
        let row = self.row(task)?;
        let trial =
            row.trials.iter().find(|it| it.number == trial && harness(self.sheet.harnesses[it.harness]));
        let Some(trial) = trial else { return Ok(None) };
        let Some((record, task)) = self.record(row, trial)?.zip(self.archive.task(row.id)?) else {
            return Ok(None);
        };
        let owner = self.owners()[trial.harness];
        let execution = self.archive.execution(&record)?;
        Ok(Some(Found {
            label: self.label(trial.harness, owner),
            about: json!({
                "task": row.id.short(),
                "page": format!("tasks/{}", row.id.short()),
                "split": row.split,
                "candidate": owner.map(|it| it.number),
                "trial": trial.number,
                "graded": true,
                "score": record.outcome.score,
                "outage": execution.is_none(),
            }),
            execution: execution.unwrap_or_default(),
            texts: vec![
                ("input", task.input),
                ("target", task.target),
                ("feedback", record.outcome.feedback),
            ],
        }))
    }

    pub(super) fn trace_page(&self, name: &str) -> Result<Value, EngineError> {
        let Found { label, execution, texts, about } = self.find_trace(name)?;
        let steps = steps::of(&execution.trace);
        let pieces = texts.len() + steps.iter().map(|step| step.pieces.len()).sum::<usize>();
        let (each, mut next) = ((TEXT_SENT / pieces).clamp(PIECE_SENT[0], PIECE_SENT[1]), 0);
        // Pieces are numbered in the order of `whole_piece`.
        let mut piece = |label: &str, text: &str| {
            let end = text.floor_char_boundary(each);
            next += 1;
            json!({"id": next - 1, "label": label, "text": &text[..end], "sent": end, "bytes": text.len()})
        };
        let mut page = json!({"name": name, "label": label, "about": about, "texts": {}});
        texts.iter().for_each(|(name, text)| page["texts"][name] = piece("", text));
        let drawn = steps.iter().map(|step| {
            let mut drawn = json!(step);
            drawn["sign"] = step.sign().into();
            drawn["pieces"] = step.pieces.iter().map(|(label, text)| piece(label, text)).collect();
            drawn
        });
        page["steps"] = drawn.collect();
        let Execution { exit, millis, produced, reward, .. } = &execution;
        (page["exit"], page["millis"], page["reward"]) = (json!(exit), json!(millis), json!(reward));
        page["files"] = json!({
            "written": produced.written,
            "deleted": produced.deleted,
            "left_out": produced.left_out,
            "diff": clip(&produced.diff, DIFF_SHOWN),
        });
        Ok(page)
    }

    pub fn whole_piece(&self, trace: &str, piece: usize) -> Result<String, EngineError> {
        let Found { execution, texts, .. } = self.find_trace(trace)?;
        let steps =
            steps::of(&execution.trace).into_iter().flat_map(|step| step.pieces).map(|(_, text)| text);
        let found = texts.into_iter().map(|(_, text)| text.into()).chain(steps).nth(piece);
        Ok(found.ok_or_else(|| no_such("piece", &piece.to_string()))?.into_owned())
    }

    pub(super) fn more_of_piece(&self, trace: &str, piece: &str, from: usize) -> Result<Value, EngineError> {
        let text = self.whole_piece(trace, piece.parse().map_err(|_| no_such("piece", piece))?)?;
        let [from, end] = [from, from.saturating_add(MORE)].map(|byte| text.floor_char_boundary(byte));
        Ok(json!({"text": &text[from..end], "sent": end}))
    }
}
