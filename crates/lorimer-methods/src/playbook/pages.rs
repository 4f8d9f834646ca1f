//! The playbook's page, with the evidence for each entry.

use lorimer_core::task::Split;
use lorimer_engine::EngineError;
use lorimer_viewer::pages::{Pages, Query, Subject};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Entry, Playbook};

pub(crate) struct PlaybookPages;

impl Pages for PlaybookPages {
    fn script(&self) -> &'static str {
        include_str!("pages.js")
    }

    fn tabs(&self, _: &Subject) -> Vec<&'static str> {
        vec!["playbook"]
    }

    fn page(&self, subject: &Subject, path: &[&str], _: &Query) -> Result<Option<Value>, EngineError> {
        (path == ["playbook"]).then(|| playbook_page(subject)).transpose()
    }
}

/// The most rollouts cited for each entry.
const ROLLOUTS_CITED: usize = 24;

fn playbook_page(subject: &Subject) -> Result<Value, EngineError> {
    let Ok(playbook) = Playbook::deserialize(&subject.report()["playbook"]) else {
        return Ok(json!({"playbook": null}));
    };
    let cited =
        |entries: &[Entry]| entries.iter().map(|it| entry(subject, it)).collect::<Result<Vec<_>, _>>();
    Ok(json!({"playbook": {
        "entries": cited(&playbook.entries)?,
        "anti_patterns": cited(&playbook.anti_patterns)?,
        "notes": playbook.general_notes,
        "source": playbook.metadata.source,
        "curator": playbook.metadata.curator_model,
    }}))
}

/// An entry, with the rollouts that it cites gathered by task.
fn entry(subject: &Subject, entry: &Entry) -> Result<Value, EngineError> {
    let mut found = Vec::new();
    for citation in entry.evidence.rollouts.iter().take(ROLLOUTS_CITED) {
        let record = subject.archive.cited(citation)?.filter(|it| it.split == Split::Search);
        found.extend(record.map(|record| (citation.split('/').next(), record)));
    }
    let mut witnesses = Vec::new();
    for cited in found.chunk_by(|a, b| a.1.task == b.1.task) {
        // A playbook cites the edited harness's rollout first, and the page shows it last.
        let rollouts = cited
            .iter()
            .rev()
            .map(|(run, it)| json!({"run": run, "name": it.name(), "score": it.outcome.score}));
        witnesses.push(
            json!({"input": subject.input_line(cited[0].1.task)?, "rollouts": rollouts.collect::<Vec<_>>()}),
        );
    }
    Ok(json!({
        "id": entry.strategy_id,
        "condition": entry.condition,
        "strategy": entry.strategy,
        "patch": entry.patch.join("\n"),
        "confidence": entry.confidence,
        "helpful": entry.evidence.helpful,
        "harmful": entry.evidence.harmful,
        "picked": subject.report()["picks"][&entry.strategy_id],
        "witnesses": witnesses,
        "has_more": entry.evidence.rollouts.len() > ROLLOUTS_CITED,
    }))
}
