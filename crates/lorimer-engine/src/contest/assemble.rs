//! Enters combinations of edits as candidates, and gives the lead to the best.

use lorimer_core::harness::EditSet;
use lorimer_core::race::EditModel;
use lorimer_core::text::count;

use super::{Candidate, Claim, Contest, Draft, Status};
use crate::{EngineError, halt_of};

impl Contest<'_> {
    /// Gives the lead to the best set near `best`, if there are new scores. `ran` is how the waves ended.
    /// Until `is_last`, the leader is what the editor builds on, so it holds only edits that are safe.
    pub(super) async fn lead_with(
        &mut self,
        mut best: EditSet,
        ran: Result<(), EngineError>,
        is_last: bool,
    ) -> Result<(), EngineError> {
        if let Some(halt) = halt_of(ran)?.filter(|halt| !halt.is_budget()) {
            return Err(halt.into());
        }
        let state = &self.search_state.combining;
        let is_unweighed =
            |&edit: &usize| self.candidates[edit].worth.is_none() && self.candidates[edit].reason.is_none();
        let is_waiting = state.edits.last().is_some_and(is_unweighed);
        let scored = self.combined_rollouts().iter().filter(|it| it.score.is_some()).count();
        if scored <= state.weighed && !is_waiting && state.was_last >= is_last {
            return Ok(());
        }
        let mut fitted = self.fit(&best);
        loop {
            let choose = if is_last { EditModel::best } else { EditModel::safest };
            best = choose(&fitted.model, &fitted.constraints, &self.proven());
            if best == self.leader().edits || self.load_edits(&best).await?.is_some() {
                break;
            }
            self.find_unloadable(best, &fitted.constraints).await?;
            fitted = self.fit(&self.leader().edits);
        }
        let former = self.population.leader;
        if best != self.leader().edits {
            let number = self.candidate_with(&best)?;
            if !self.population.members[number].ranked {
                self.set_status(number, Status::Promoted, None);
            }
            self.set_leader(number);
            if self.candidates[former].status == Status::Promoted
                && self.search_state.combining.edits.contains(&former)
            {
                self.set_status(former, Status::LeftOut, None);
            }
        }
        fitted.model.set_leader(best);
        self.record_estimates(&fitted);
        self.retire(&fitted);
        self.search_state.combining.weighed = scored;
        self.search_state.combining.was_last = is_last;
        self.save()?;
        self.tell_of_combinations(former);
        Ok(())
    }

    /// The candidate that holds just these edits, which is entered if there is none.
    pub(super) fn candidate_with(&mut self, edits: &EditSet) -> Result<usize, EngineError> {
        let harness = self.harness_with(edits)?;
        if let Some(&number) = self.seen.get(&harness.id()).filter(|&&it| self.candidates[it].edits == *edits)
        {
            return Ok(number);
        }
        let numbers: Vec<String> = edits.iter().map(usize::to_string).collect();
        let claim = Claim {
            name: format!("{} together", count(edits.len(), "edit")),
            hypothesis: format!("It holds the edits of candidates {}.", numbers.join(", ")),
            ..Claim::default()
        };
        self.keep(&harness)?;
        let draft = Draft { harness: Ok(harness), parent: self.population.leader, claim };
        let number = self.enter(draft, self.search_state.iterations, None);
        (self.candidates[number].assembled, self.candidates[number].edits) = (true, edits.clone());
        Ok(number)
    }

    /// Where candidates raced alone: enters the leader with the edit of the best that beat its own parent and lost to a
    /// sibling. Returns false if there is none.
    pub(super) async fn enter_runner_up(&mut self) -> Result<bool, EngineError> {
        self.weave_new()?;
        let leader = self.leader().edits.clone();
        let gain = |it: &Candidate| self.population.gain(it.number, it.parent?).filter(|gain| *gain > 0.0);
        let is_runner_up = |it: &&Candidate| {
            matches!(it.status, Status::Evaluated | Status::Promoted | Status::RacedOut)
                && it.has_own_edit()
                && !leader.contains(&it.number)
        };
        let newest =
            self.candidates.iter().rev().take_while(|it| it.iteration == self.search_state.iterations);
        let mut gains: Vec<(f64, usize)> = (newest.filter(|it| it.iteration > 0).filter(is_runner_up))
            .filter_map(|it| Some((gain(it)?, it.number)))
            .collect();
        gains.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (_, edit) in gains.into_iter().filter(|_| !leader.is_empty()) {
            let constraints = self.constraints(&(&leader | &EditSet::from([edit])));
            let Some(both) = constraints.with(&leader, edit).filter(|both| both.is_superset(&leader)) else {
                continue;
            };
            if self.wave_room(0) >= self.complete()
                && !self.seen.contains_key(&self.harness_with(&both)?.id())
                && self.load_edits(&both).await?.is_some()
            {
                self.candidate_with(&both)?;
                return self.save().map(|()| true);
            }
        }
        Ok(false)
    }

    fn tell_of_combinations(&self, former: usize) {
        let (leader, edits) = (self.leader(), self.search_state.combining.edits.len());
        let standing = match leader.number {
            0 => "the baseline leads".to_owned(),
            number => format!(
                "candidate {number} {}, with {} and {}",
                if number == former { "still leads" } else { "takes the lead" },
                count(leader.edits.len(), "edit"),
                leader.shown_score()
            ),
        };
        let rollouts = count(self.combined_rollouts().len(), "rollout");
        self.engine
            .progress()
            .note(&format!("After {rollouts} on combinations of {}, {standing}.", count(edits, "edit")));
    }
}
