//! The pages of `optimize` and `prune`. The stage that consolidates is an evolution, and has its pages.

use std::collections::BTreeMap;

use lorimer_engine::EngineError;
use lorimer_engine::archive::{Archive, Run};
use lorimer_viewer::document::Document;
use lorimer_viewer::pages::{Asked, Pages, Query, Shown, ShownPart, Subject};
use serde_json::Value;

use super::{COURSE, report};
use crate::evolve::ROUNDS;
use crate::evolve::pages::EvolvePages;

pub(super) struct OptimizePages;

impl Pages for OptimizePages {
    fn tabs(&self, subject: &Subject) -> Vec<&'static str> {
        let has_rounds = ROUNDS.count(subject.archive, subject.run.id).is_ok_and(|rounds| rounds > 0);
        if has_rounds { EvolvePages.tabs(subject) } else { Vec::new() }
    }

    fn page(&self, subject: &Subject, path: &[&str], query: &Query) -> Result<Option<Value>, EngineError> {
        EvolvePages.page(subject, path, query)
    }

    fn about_candidate(&self, subject: &Subject, number: usize) -> Result<Value, EngineError> {
        EvolvePages.about_candidate(subject, number)
    }

    fn describe_progress(&self, subject: &Subject, document: &mut Document) -> Result<(), EngineError> {
        let course = COURSE.get(subject.archive, subject.run.id, "")?.unwrap_or_default();
        report::changes(&course.changes, document);
        report::stages(&course.stages, "", document);
        Ok(())
    }

    fn editing_costs(&self, subject: &Subject) -> Result<BTreeMap<u32, f64>, EngineError> {
        EvolvePages.editing_costs(subject)
    }

    fn show(&self, archive: &Archive, run: &Run, asked: &Asked) -> Result<Option<Shown>, EngineError> {
        EvolvePages.show(archive, run, asked)
    }

    fn add_to_shown(
        &self,
        archive: &Archive,
        run: &Run,
        part: ShownPart,
        shown: &mut Shown,
    ) -> Result<(), EngineError> {
        match part {
            ShownPart::Candidate(_) => EvolvePages.add_to_shown(archive, run, part, shown),
            _ => Ok(()),
        }
    }
}
