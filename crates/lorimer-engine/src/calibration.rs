//! How far the grader agrees with the user's own labels.

use std::collections::HashMap;
use std::path::Path;

use futures::StreamExt;
use lorimer_archive::Label;
use lorimer_core::data::{self, ReadOptions, cell_at, cell_text};
use lorimer_core::stats::{self, Estimate};
use lorimer_core::task::Task;
use lorimer_core::text::one_line;
use lorimer_core::{Digest, InputError};
use serde::{Deserialize, Serialize};

use crate::judged::Agreement;
use crate::report::Report;
use crate::{Engine, EngineError, Purpose, halt_of};

/// What the archive calls a run of `eval --labels`.
pub const COMMAND: &str = "calibrate";
/// A score or a label from here up counts as a pass.
pub const PASS_MARK: f64 = 0.5;
const REMEDY: &str =
    "Write the rollouts out with `lorimer export csv FILE`, and fill in `label` with pass or fail.";

/// A rollout that the user and the grader see differently.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Disagreement {
    pub rollout: i64,
    pub task: Digest,
    pub input: String,
    pub user_passes: bool,
    pub score: f64,
    pub feedback: String,
}

/// What `eval --labels` reports.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    pub agreement: Option<Agreement>,
    pub disagreements: Vec<Disagreement>,
    /// Labels whose task is gone, or whose rollout could not be graded again.
    pub unusable_labels: usize,
}

impl Engine {
    /// Stores any labels in `file`, grades the labelled rollouts that lack a current grade, and reports agreement.
    pub async fn calibrate(&self, file: Option<&Path>) -> Result<Report<Calibration>, EngineError> {
        match file {
            Some(file) => self.archive.put_labels(&self.read_labels(file)?)?,
            None if self.archive.labels()?.is_empty() => {
                let remedy = "Mark some grades under Review in `lorimer view`, or give --labels a file.";
                return Err(InputError::new("no rollout has been labelled", remedy).into());
            }
            None => {}
        }
        self.stage("Grading the labelled rollouts");
        let labelled = self.labelled()?;
        let grading = futures::stream::iter(&labelled).map(|(task, label)| self.grade_again(task, label));
        let graded: Vec<_> = grading.buffer_unordered(self.options.jobs).collect().await;
        let halt = halt_of(graded.into_iter().collect())?;
        self.conclude(self.calibration()?, None, halt)
    }

    /// The agreement according to the grades already in the archive. It calls no model.
    pub(crate) fn calibration(&self) -> Result<Calibration, EngineError> {
        let mut by_task: HashMap<Digest, (&Task, Vec<f64>)> = HashMap::new();
        let mut disagreements = Vec::new();
        let (mut labels, mut user_passes) = (0, 0);
        for (task, label) in self.labelled()? {
            let Some(grade) = self.archive.grade_of(label.execution, self.grader_id(task))? else { continue };
            let agrees = (grade.score >= PASS_MARK) == label.passes;
            by_task.entry(label.task).or_insert((task, Vec::new())).1.push(f64::from(agrees));
            labels += 1;
            user_passes += usize::from(label.passes);
            disagreements.extend((!agrees).then(|| Disagreement {
                rollout: label.record,
                task: label.task,
                input: one_line(task.visible.last_message(), 200),
                user_passes: label.passes,
                score: grade.score,
                feedback: grade.feedback,
            }));
        }
        let shares = by_task.into_values().filter_map(|(task, agreed)| Some((task, stats::mean(agreed)?)));
        let false_fails = disagreements.iter().filter(|it| it.user_passes).count();
        let agreement = Estimate::of_scores(&stats::by_unit(shares)).map(|estimate| Agreement {
            labels,
            share: estimate.mean,
            interval: estimate.interval,
            false_passes: disagreements.len() - false_fails,
            user_fails: labels - user_passes,
            false_fails,
            user_passes,
        });
        Ok(Calibration { agreement, disagreements, unusable_labels: self.archive.labels()?.len() - labels })
    }

    /// Each label whose task the project still has.
    fn labelled(&self) -> Result<Vec<(&Task, Label)>, EngineError> {
        let tasks: HashMap<Digest, &Task> =
            self.project.tasks().map(|task| (task.visible.id, task)).collect();
        Ok(self
            .archive
            .labels()?
            .into_iter()
            .filter_map(|label| Some((*tasks.get(&label.task)?, label)))
            .collect())
    }

    async fn grade_again(&self, task: &Task, label: &Label) -> Result<(), EngineError> {
        let grader = self.grader_id(task);
        let is_graded = self.archive.grade_of(label.execution, grader)?.is_some();
        let record = self.archive.record_by_id(label.record)?.filter(|_| !is_graded);
        let Some(record) = record else { return Ok(()) };
        let Some((execution, workspace)) = self.restore(task, &record).await? else { return Ok(()) };
        match self.grade(task, &execution, &workspace, Purpose::Score).await? {
            Ok(grade) if grade.fallbacks.is_empty() => {
                self.archive.put_grade(label.execution, grader, &grade)?
            }
            Ok(_) => self.warn("a fall-back model judged some rollouts, which are left out."),
            Err(cause) => self.warn(format!("a labelled rollout could not be graded: {cause}")),
        }
        Ok(())
    }

    fn read_labels(&self, file: &Path) -> Result<Vec<Label>, EngineError> {
        let options =
            ReadOptions { columns: vec!["rollout".into(), "label".into()], ..ReadOptions::default() };
        let mut labels = Vec::new();
        for row in data::read_table(file, &options)?.rows {
            let cell = |name: &str| cell_at(&row.cells, name).map(cell_text).unwrap_or_default();
            let refuse = |problem: String| InputError::new(problem, REMEDY).in_file(file).at_line(row.line);
            let (rollout, label) = (cell("rollout"), cell("label"));
            if label.is_empty() {
                continue;
            }
            let passes = read_label(&label).ok_or_else(|| {
                refuse(format!(
                    "the label {:?} is not pass, fail or a number from 0 to 1",
                    one_line(&label, 40)
                ))
            })?;
            let record = rollout.parse().ok().map(|id| self.archive.record_by_id(id)).transpose()?.flatten();
            // Rollout ids repeat across projects, so check the task's hash too, unless a spreadsheet made it a number.
            let task = cell("task");
            let is_hash = task.len() == Digest::default().short().len() && task.parse::<f64>().is_err();
            let found = record.filter(|record| !is_hash || record.task.short() == task);
            let Some((execution, record)) = found.and_then(|record| Some((record.execution?, record))) else {
                return Err(refuse(format!(
                    "this project has no such rollout as {:?}",
                    one_line(&rollout, 40)
                ))
                .into());
            };
            labels.push(Label { execution, record: record.id, task: record.task, passes });
        }
        if labels.is_empty() {
            return Err(InputError::new("no row has a `label`", REMEDY).in_file(file).into());
        }
        Ok(labels)
    }
}

fn read_label(text: &str) -> Option<bool> {
    match text.to_lowercase().as_str() {
        "pass" | "passed" | "yes" | "y" | "true" | "good" => Some(true),
        "fail" | "failed" | "no" | "n" | "false" | "bad" => Some(false),
        other => other
            .replace(',', ".")
            .parse()
            .ok()
            .filter(|score| (0.0..=1.0).contains(score))
            .map(|score: f64| score >= PASS_MARK),
    }
}
