//! An audit in `show`, and the page of its findings with their evidence.

use std::collections::BTreeMap;
use std::path::Path;

use lorimer_archive::{Archive, Run};
use lorimer_core::text::clip;
use lorimer_engine::EngineError;
use lorimer_engine::report::Report;
use lorimer_viewer::Summary;
use lorimer_viewer::pages::{Asked, Pages, Query, Shown, Subject};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::report::{PRESENTER, describe_loss};
use crate::{Audit, Evidence, Finding, text};

const EVIDENCE_SENT: usize = 50;
const QUOTE_SENT: usize = 2000;

pub(crate) struct AuditPages;

impl Pages for AuditPages {
    fn script(&self) -> &'static str {
        include_str!("pages.js")
    }

    fn tabs(&self, subject: &Subject) -> Vec<&'static str> {
        Vec::from_iter(subject.report()["findings"].get(0).map(|_| "findings"))
    }

    fn page(&self, subject: &Subject, path: &[&str], query: &Query) -> Result<Option<Value>, EngineError> {
        Ok((path == ["findings"]).then(|| findings_page(subject, query)))
    }

    fn show(&self, archive: &Archive, run: &Run, _: &Asked) -> Result<Option<Shown>, EngineError> {
        let report = run.report.as_ref().and_then(|report| Report::<Audit>::deserialize(report).ok());
        let Some(report) = report else { return Ok(None) };
        let summary = Summary::whole(archive, run, PRESENTER, &[]);
        Ok(Some(Shown { text: text(&report, true), object: summary.object(&summary.document()?)? }))
    }
}

fn findings_page(subject: &Subject, query: &Query) -> Value {
    let mut findings = Vec::<Finding>::deserialize(&subject.report()["findings"]).unwrap_or_default();
    let mut counts = BTreeMap::new();
    findings.iter().for_each(|it| *counts.entry(it.kind).or_insert(0) += 1);
    findings.retain(|it| query.only.as_deref().is_none_or(|only| only == it.kind.name()));
    // An export may be shared, so it must not carry the paths of this machine.
    let is_export = query.rows.is_some();
    let evidence = |it: &Evidence| {
        let name = Path::new(&it.file).file_name().filter(|_| is_export && it.session.is_some());
        let file = name.map_or(it.file.clone(), |name| name.to_string_lossy().into_owned());
        json!({"place": Evidence { file, ..it.clone() }.place(), "quote": clip(&it.quote, QUOTE_SENT)})
    };
    let row = |it: &Finding| {
        json!({
            "number": it.number,
            "kind": it.kind.name(),
            "summary": it.summary,
            "loss": it.loss.map(describe_loss),
            "evidence": it.evidence.iter().take(EVIDENCE_SENT).map(evidence).collect::<Vec<_>>(),
            "places": it.evidence.len(),
            "edits": it.edits,
        })
    };
    let (skip, size) = query.span();
    json!({
        "counts": counts.into_iter().map(|(kind, count)| (kind.name(), count)).collect::<Vec<_>>(),
        "total": findings.len(),
        "size": size,
        "rows": findings.iter().skip(skip).take(size).map(row).collect::<Vec<_>>(),
    })
}
