//! The pages of `refine`: each task's probes, deliverables and selection, and the library.

use lorimer_core::Digest;
use lorimer_core::task::Split;
use lorimer_core::text::{clip, one_line};
use lorimer_engine::EngineError;
use lorimer_engine::unscored::library::Entry;
use lorimer_engine::unscored::{Attempt, Refinement};
use serde::Deserialize;
use serde_json::{Value, json};

use super::trace::Found;
use super::{LINE, Query, Subject, TEXT_SHOWN, no_such};

pub fn step_name(task: Digest, key: Digest) -> String {
    format!("step-{task}-{}", key.short())
}

impl Subject<'_> {
    /// The split that a `refine` worked on, unless it was given a task of its own.
    pub fn refined_split(&self) -> Option<Split> {
        Split::deserialize(&self.run.settings["plan"]["tasks"]["split"]["split"]).ok()
    }

    pub fn shows_refinements(&self) -> bool {
        self.shows_test || self.refined_split() != Some(Split::Test)
    }

    pub(super) fn refinements_page(&self, query: &Query) -> Result<Value, EngineError> {
        let (skip, size) = query.span();
        let (total, refinements) = self.archive.refinements_from(self.run.id, skip, size)?;
        let reported = self.report()["tasks"].as_array().map_or(&[][..], Vec::as_slice);
        let row = |it: &Refinement| {
            let id = it.task.to_string();
            let scores = reported.iter().find(|task| task["task"] == id.as_str());
            json!({
                "task": id,
                "input": one_line(&it.input, LINE),
                "leads_to": format!("refinements/{id}"),
                "domain": it.domain,
                "status": it.ending.status,
                "executions": it.executions.len(),
                "chosen": it.chosen().map(|chosen| &chosen.label),
                "lesson": it.entry.is_some(),
                "scores": scores.map(|it| [&it["base_score"], &it["score"]]),
            })
        };
        Ok(json!({"total": total, "size": size, "rows": refinements.iter().map(row).collect::<Vec<_>>()}))
    }

    pub(super) fn refinement_page(&self, task: &str) -> Result<Value, EngineError> {
        let arms =
            self.archive.refinements_of(self.run.id, task.parse().map_err(|_| no_such("task", task))?)?;
        let first = arms.first().ok_or_else(|| no_such("task", task))?;
        Ok(json!({
            "task": first.task.short(),
            "input": clip(&first.input, TEXT_SHOWN),
            "domain": first.domain,
            "arms": arms.iter().map(|it| self.arm(it)).collect::<Result<Vec<_>, _>>()?,
        }))
    }

    fn arm(&self, it: &Refinement) -> Result<Value, EngineError> {
        let traced = |mut step: Value, key: Digest| {
            step["trace"] = step_name(it.task, key).into();
            step
        };
        let execution = |attempt: &Attempt| {
            let mut step = traced(json!(attempt), attempt.key);
            step["score"] = json!(self.archive.step_grade(attempt.key)?.map(|grade| grade.score));
            step["delivered"] = attempt.delivered().into();
            Ok::<_, EngineError>(step)
        };
        let mut stages = Vec::new();
        for stage in &it.stages {
            let mut step = traced(json!(stage), stage.key);
            step["diff"] = self.diff(stage.parent, stage.harness)?.into();
            stages.push(step);
        }
        Ok(json!({
            "name": it.arm,
            "ending": it.ending,
            "entry": it.entry,
            "diff": it.chosen().map(|chosen| self.diff(it.base, chosen.harness)).transpose()?,
            "executions": it.executions.iter().map(execution).collect::<Result<Vec<_>, _>>()?,
            "stages": stages,
            "opinions": it.opinions.iter().map(|it| traced(json!(it), it.key)).collect::<Vec<_>>(),
        }))
    }

    pub(super) fn step_trace(
        &self,
        task: Digest,
        is_it: impl Fn(Digest) -> bool,
    ) -> Result<Option<Found>, EngineError> {
        for it in self.archive.refinements_of(self.run.id, task)? {
            let mut steps = (it.executions.iter().map(|it| (it.key, &it.label, it.part)))
                .chain(it.stages.iter().map(|it| (it.key, &it.label, it.part)))
                .chain(it.opinions.iter().map(|it| (it.key, &it.label, it.part)));
            let Some((key, label, part)) = steps.find(|(key, ..)| is_it(*key)) else { continue };
            let grade = self.archive.step_grade(key)?;
            return Ok(Some(Found {
                label: if label == part.name() {
                    label.clone()
                } else {
                    format!("{label} ({})", part.name())
                },
                execution: self.archive.step(key)?,
                about: json!({
                    "task": task.short(),
                    "page": format!("refinements/{task}"),
                    "graded": grade.is_some(),
                    "score": grade.as_ref().map(|grade| grade.score),
                }),
                texts: vec![("input", it.input.clone()), ("feedback", grade.unwrap_or_default().feedback)],
            }));
        }
        Ok(None)
    }

    /// The lessons that this run can see, its own first. An export has only those.
    pub(super) fn library_page(&self, query: &Query) -> Result<Value, EngineError> {
        let (name, (skip, size)) = (self.run.name(), query.span());
        let mut entries = self.archive.library(Some(&name))?;
        entries.extend(self.archive.library(None)?);
        entries.retain(|entry| query.rows.is_none() || entry.run == name);
        entries.sort_by_key(|entry| entry.run != name);
        let linked = |entry: &Entry| {
            let mut row = json!(entry);
            row["leads_to"] = json!((entry.run == name).then(|| format!("refinements/{}", entry.task)));
            row
        };
        let shown: Vec<_> = entries.iter().skip(skip).take(size).map(linked).collect();
        Ok(json!({"total": entries.len(), "size": size, "entries": shown}))
    }
}
