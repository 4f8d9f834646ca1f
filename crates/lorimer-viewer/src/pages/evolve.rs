//! The rounds of `evolve`: their digests, manifests, gates and variants.

use std::collections::BTreeMap;

use lorimer_engine::EngineError;
use lorimer_engine::evolution::{Edit, Round, RoundSummary, Variant};
use serde_json::{Value, json};

use super::{Subject, no_such};

/// The tasks whose words a round's page has in place of their ids.
const TASKS_NAMED: usize = 500;

fn variants(round: &Round) -> Value {
    let roster = &round.roster;
    let variant = |it: &Variant| json!({"id": it.id, "candidate": it.candidate, "takes": roster.labels(it)});
    roster.variants.iter().map(variant).collect()
}

impl Subject<'_> {
    pub(super) fn rounds_page(&self) -> Result<Value, EngineError> {
        let rounds = self.archive.rounds(self.run.id)?;
        let edit = |it: &Edit| json!({"id": it.id(), "fate": it.fate, "gates": it.gates});
        let round = |it: &Round| {
            let mut row = json!(RoundSummary::of(it));
            (row["edits"], row["alarms"]) = (it.edits.iter().map(edit).collect(), json!(it.alarms));
            row["leads_to"] = format!("rounds/{}", it.number).into();
            row
        };
        Ok(json!({
            "trials": self.run.settings["rules"]["trials"],
            "rounds": rounds.iter().map(round).collect::<Vec<_>>(),
            "variants": rounds.last().map(variants),
        }))
    }

    pub(super) fn round_page(&self, number: &str) -> Result<Value, EngineError> {
        let rounds = self.archive.rounds(self.run.id)?;
        let round = rounds
            .iter()
            .find(|it| it.number.to_string() == number)
            .ok_or_else(|| no_such("round", number))?;
        // Anchors point into the rollouts of the variant that was in service when the round began.
        let before = rounds.iter().rfind(|it| it.number < round.number).unwrap_or(round);
        let worked_on = before.roster.variants.iter().find(|it| it.id == round.variant);
        let harness = worked_on.and_then(|it| self.candidates.get(it.candidate)?.harness);
        let impacts = round.edits.iter().map(|it| &it.manifest.predicted_impact);
        let named = impacts.flat_map(|it| it.predicted().chain(&it.tasks_at_risk)).chain(&round.regressions);
        let iteration = self.archive.iteration(self.run.id, round.iteration)?.filter(|_| round.turns > 0);
        Ok(json!({
            "round": round,
            "outcome": RoundSummary::of(round).outcome,
            "trace": iteration.map(|it| format!("editor-{}", it.number)),
            "last": rounds.len() - 1,
            "variants": variants(round),
            "anchored": harness.map(|it| it.short()),
            "inputs": self.inputs(named.chain(round.digests.iter().map(|it| &it.task))),
        }))
    }

    /// The start of each task that these short ids name. A model may have made one up.
    fn inputs<'i>(&self, ids: impl Iterator<Item = &'i String>) -> BTreeMap<&'i str, String> {
        let named = |id: &'i String| Some((id.as_str(), self.input_line(self.row(id).ok()?.id).ok()?));
        ids.take(TASKS_NAMED).filter_map(named).collect()
    }

    /// The edit that a candidate is, and its round.
    pub(super) fn edit_of(&self, candidate: usize) -> Result<Option<Value>, EngineError> {
        let rounds = self.archive.rounds(self.run.id)?;
        Ok(rounds.iter().find_map(|round| {
            let edit = round.edits.iter().find(|edit| edit.candidate == Some(candidate))?;
            Some(json!({"round": round.number, "id": edit.id(), "fate": edit.fate, "gates": edit.gates}))
        }))
    }
}
