//! The Critic: checks each edit's claims against the traces, and ranks those that may go to the gates.

use lorimer_core::text;
use lorimer_engine::EngineError;
use lorimer_engine::brief::{describe_grader, render};
use lorimer_engine::contest::{Claim, Draft, Status};
use minijinja::context;

use super::instructions::{self, Instructions, listing};
use super::planner::{lines, with_background};
use super::{
    Decision, Edit, Evolution, Fate, Opinion, Pathology, Review, Role, Stage, Stance, edits_by_model, quoted,
};

const MANIFEST_CHARS: usize = 20_000;
const STEPS_CITED: usize = 4;
const STEP_CHARS: usize = 3000;

impl Evolution<'_, '_> {
    pub(super) async fn criticise(&mut self) -> Result<(), EngineError> {
        // Unreadable edits skip the Critic. The structure gate rejects them.
        let readable: Vec<&Edit> = self.round.edits.iter().filter(|edit| edit.unreadable.is_none()).collect();
        if !self.has_judges() || readable.is_empty() {
            self.round.stage = Stage::Gate;
            return self.submit_all();
        }
        let may_ask = self.round.reviews.is_empty() && edits_by_model(self.config());
        let prompt = self.critic_prompt(&readable, may_ask)?;
        let review = match self.engine.consult(&prompt, |review| self.check_review(review, &readable)).await?
        {
            Ok(review) => review,
            Err(fault) => {
                self.fault(Role::Critic, &fault);
                return self.end_without_change("the Critic's reply could not be used");
            }
        };
        for opinion in review.verdicts.iter().filter(|opinion| opinion.reward_hacking) {
            let detail = format!(
                "the Critic says of {}: {}",
                opinion.candidate_id,
                text::one_line(&opinion.reason, 300)
            );
            self.alarm(Pathology::RewardHacking, detail);
        }
        self.round.reviews.push(review.clone());
        if may_ask && review.verdicts.iter().any(|opinion| opinion.verdict == Stance::AskMore) {
            self.round.stage = Stage::Evolve;
            return Ok(());
        }
        let ships = review.decision_type == Decision::Ship;
        let ranked = |edit: &Edit| ships && review.ship_ranking.iter().any(|id| id == edit.id());
        let reason = |edit: &Edit| {
            let opinion = review.verdicts.iter().find(|opinion| opinion.candidate_id == edit.id());
            format!("the Critic: {}", opinion.map_or("it was not ranked", |opinion| &opinion.reason))
        };
        self.reject(|edit| edit.unreadable.is_none() && !ranked(edit), reason)?;
        let addressed = |task: &&String| {
            let predicts = |edit: &Edit| edit.manifest.predicted_impact.predicted().any(|it| it == *task);
            review.justified_regressions.contains_key(*task)
                || self.round.edits.iter().any(|it| ranked(it) && predicts(it))
        };
        match self.open_regressions().into_iter().find(|task| !addressed(task)).cloned() {
            _ if !ships => self.end_without_change("the Critic let nothing through"),
            Some(task) => self.end_without_change(format!(
                "the regression on task {task} is neither addressed nor justified"
            )),
            None => {
                self.round.stage = Stage::Gate;
                Ok(())
            }
        }
    }

    fn check_review(&self, review: &Review, edits: &[&Edit]) -> Result<(), String> {
        let opinion_of = |id: &str| review.verdicts.iter().find(|opinion| opinion.candidate_id == id);
        let mut named =
            review.verdicts.iter().map(|opinion| &opinion.candidate_id).chain(&review.ship_ranking);
        if let Some(id) = named.find(|id| edits.iter().all(|edit| edit.id() != *id)) {
            return Err(format!("there is no candidate `{id}`"));
        } else if let Some(edit) = edits.iter().find(|edit| opinion_of(edit.id()).is_none()) {
            return Err(format!("it gives no verdict on {}", edit.id()));
        }
        let accepts = |opinion: &Opinion| opinion.verdict == Stance::Accept && !opinion.reward_hacking;
        if let Some(id) = review.ship_ranking.iter().find(|id| !opinion_of(id).is_some_and(accepts)) {
            return Err(format!("{id} is ranked, though it is not accepted or is marked as reward hacking"));
        } else if review.decision_type == Decision::Ship && review.ship_ranking.is_empty() {
            return Err("the decision is `ship`, and `ship_ranking` is empty".to_owned());
        }
        for opinion in &review.verdicts {
            if accepts(opinion) && opinion.evidence_anchors.is_empty() {
                return Err(format!("{} is accepted with no evidence anchor", opinion.candidate_id));
            }
            for anchor in &opinion.evidence_anchors {
                self.check_anchor(self.parent().candidate, anchor).map_err(|error| error.to_string())??;
            }
        }
        Ok(())
    }

    fn critic_prompt(&self, edits: &[&Edit], may_ask: bool) -> Result<String, EngineError> {
        let parent = self.contest.harness(self.parent().candidate)?;
        let mut candidates = Vec::new();
        for edit in edits {
            let diff =
                instructions::diff(&parent, &self.engine.archive.harness(edit.harness.unwrap_or_default())?);
            let mut cited = String::new();
            for anchor in edit.manifest.evidence.iter().take(STEPS_CITED) {
                let step = match self.step_at(self.parent().candidate, anchor)? {
                    Some((attempt, step)) => Instructions::of(&parent, &[attempt]).shorten(&step, STEP_CHARS),
                    None => "There is no such step.".to_owned(),
                };
                cited += &format!("=== {} ===\n{step}\n\n", anchor.anchor);
            }
            candidates.push(context! {
                id => edit.id(),
                derived => edit.manifest.derived,
                manifest => text::fence(&text::clip(&serde_json::json!(edit.manifest).to_string(), MANIFEST_CHARS)),
                diff,
                cited => text::fence(&cited),
            });
        }
        let values = context! {
            candidates,
            may_ask,
            round => self.round.number,
            earlier => self.round.reviews.first().map(|review| quoted(&review.verdicts)),
            grader => describe_grader(self.config()),
            harness => listing(&parent),
            digests => lines(&self.shown_digests()),
            ..self.background()
        };
        render(&with_background(include_str!("critic.md")), values)
    }

    /// Enters the round's edits in the contest, which checks them against the editing rules and for leaks.
    fn submit_all(&mut self) -> Result<(), EngineError> {
        for place in 0..self.round.edits.len() {
            let edit = &self.round.edits[place];
            if edit.candidate.is_none() {
                let harness = edit.harness.map(|id| self.engine.archive.harness(id)).transpose()?;
                let harness = harness.ok_or_else(|| edit.unreadable.clone().unwrap_or_default());
                let draft = Draft { harness, parent: self.parent().candidate, claim: claim_of(edit) };
                self.round.edits[place].candidate = Some(self.contest.submit(draft, self.round.iteration)?);
            }
        }
        Ok(())
    }

    /// Rejects the pending edits that `which` picks, before any gate.
    pub(super) fn reject(
        &mut self,
        which: impl Fn(&Edit) -> bool,
        reason: impl Fn(&Edit) -> String,
    ) -> Result<(), EngineError> {
        self.submit_all()?;
        for place in 0..self.round.edits.len() {
            let edit = &self.round.edits[place];
            if edit.fate == Fate::Pending && which(edit) {
                self.settle(place, Fate::Rejected, "it was rejected before the gates", reason(edit));
            }
        }
        Ok(())
    }

    /// Records the end of an edit that does not ship. `summary` quotes no task or trace, and `reason` may.
    pub(super) fn settle(&mut self, place: usize, fate: Fate, summary: &str, reason: String) {
        let edit = &mut self.round.edits[place];
        let reason = text::clip(&reason, 2000).into_owned();
        (edit.fate, edit.reason) = (fate, Some(reason.clone()));
        let (number, id) = (edit.candidate.unwrap_or_default(), edit.id().to_owned());
        let status = match fate {
            Fate::PassedOver => Status::PassedOver,
            Fate::RolledBack => Status::RolledBack,
            _ => Status::Rejected,
        };
        // Keep a status from the contest's own checks, since `apply` uses it to refuse the candidate.
        if !matches!(
            self.contest.candidates()[number].status,
            Status::Void | Status::Flagged | Status::Failed
        ) {
            self.contest.decide(number, status, Some(summary.to_owned()), Some(reason.clone()));
        }
        self.note(&format!("{id} is {}: {reason}", fate.name()));
    }
}

pub(super) fn claim_of(edit: &Edit) -> Claim {
    let manifest = &edit.manifest;
    Claim {
        name: if manifest.name.is_empty() { edit.id().to_owned() } else { manifest.name.clone() },
        hypothesis: text::one_line(&manifest.fix, 2000),
        axis: None,
        components: manifest.bucket.iter().map(|bucket| bucket.name().to_owned()).collect(),
    }
}
