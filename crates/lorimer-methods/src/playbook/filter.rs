//! Decides what enters the playbook, and counts its evidence.

use lorimer_core::text::one_line;
use lorimer_engine::EngineError;

use super::tricks::is_brittle;
use super::{Draft, Entry, Evidence, Playbook, Study, is_exploit};

const MAX_CONDITIONS: usize = 5;
const MAX_NOTES: usize = 20;
const LONGEST_TEXT: usize = 1000;

impl Study<'_> {
    /// Why a piece of text may not be passed on, if it may not.
    pub(super) fn objection(&self, text: &str) -> Option<&'static str> {
        if is_exploit(text) {
            Some("exploits the environment")
        } else if self.engine.project.config.editor.screen && self.screen.flags(text) {
            Some("leaks a task or its answer")
        } else {
            None
        }
    }

    /// As [`Self::objection`], for a model's advice, which unlike a recorded edit has not been measured.
    pub(super) fn objection_to_advice(&self, text: &str) -> Option<&'static str> {
        self.objection(text).or_else(|| is_brittle(text).then_some("is on the blocklist"))
    }

    pub(super) async fn filter(
        &mut self,
        drafts: Vec<Draft>,
        notes: Vec<String>,
    ) -> Result<Playbook, EngineError> {
        let mut playbook = Playbook::default();
        for mut draft in drafts {
            let (helpful, harmful) = draft.tally();
            let condition = draft.conditions[..draft.conditions.len().min(MAX_CONDITIONS)].join("; ");
            let said = format!("{condition}\n{}", draft.strategy);
            let is_written = self.metadata.curator_model.is_some();
            let objection =
                (if is_written { self.objection_to_advice(&said) } else { self.objection(&said) })
                    .or_else(|| self.objection(&draft.patch.as_ref()?.added()))
                    .or((condition.trim().is_empty() || draft.strategy.trim().is_empty())
                        .then_some("has no condition or no strategy"))
                    .or((helpful + harmful < self.plan.min_evidence).then_some("has too little evidence"));
            if let Some(reason) = objection {
                self.leave_out(reason);
                continue;
            }
            let warns = draft.warns || harmful > helpful;
            let patch = draft.patch.take().filter(|_| !warns);
            let fits = match patch.as_ref().map(|patch| patch.applied_to(&self.base)) {
                Some(Ok(patched)) => self.engine.vet(&self.base, &patched).await?.is_ok(),
                _ => false,
            };
            if patch.is_some() && !fits {
                self.leave_out("is a ready patch that does not apply or load");
            }
            let (list, letter) =
                if warns { (&mut playbook.anti_patterns, 'a') } else { (&mut playbook.entries, 's') };
            let agreeing = if warns { harmful } else { helpful };
            let counted = (100.0 * (agreeing + 1) as f64 / (helpful + harmful + 2) as f64).round() / 100.0;
            let rollouts = draft.witnesses.into_values().flat_map(|it| it.rollouts).collect();
            list.push(Entry {
                strategy_id: format!("{letter}{}", list.len() + 1),
                condition: one_line(&condition, LONGEST_TEXT),
                strategy: one_line(&draft.strategy, LONGEST_TEXT),
                strategy_type: draft.strategy_type,
                patch: patch
                    .filter(|_| fits)
                    .map(|it| it.to_string().lines().map(str::to_owned).collect())
                    .unwrap_or_default(),
                confidence: draft.confidence.or(Some(counted)),
                evidence: Evidence { helpful, harmful, rollouts },
            });
        }
        for note in notes.iter().take(MAX_NOTES) {
            match self.objection_to_advice(note) {
                Some(reason) => self.leave_out(reason),
                None => playbook.general_notes.push(one_line(note, LONGEST_TEXT)),
            }
        }
        Ok(playbook)
    }
}
